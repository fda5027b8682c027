// SPDX-License-Identifier: MIT

/** A call failed. A command that fails is a result instead. */
export class SbxError extends Error {
  code = "internal";

  /** `hint` says how to fix it, and may be empty. The message ends with it. */
  constructor(
    message: string,
    readonly hint = "",
  ) {
    super(hint ? `${message} (hint: ${hint})` : message);
    this.name = new.target.name;
  }
}

/** A bad argument or policy. */
export class InvalidError extends SbxError {
  code = "invalid";
}

/** The sandbox's policy refuses it. */
export class PolicyDeniedError extends SbxError {
  code = "policy_denied";
}

/** The system refuses it, as for a missing file or a full disk. */
export class InputOutputError extends SbxError {
  code = "io";
}

export class ProtocolError extends SbxError {
  code = "protocol";
}

export class TimedOutError extends SbxError {
  code = "timeout";
}

export class LimitError extends SbxError {
  code = "limit";
}

export class UnimplementedError extends SbxError {
  code = "unimplemented";
}

export class NotFoundError extends SbxError {
  code = "not_found";
}

/** The agent does not serve this caller. */
export class ForbiddenError extends SbxError {
  code = "forbidden";
}

/** The host cannot enforce the policy. */
export class UnenforceableError extends SbxError {
  code = "unenforceable";
}

/** A file has changed both in an overlay and outside it. */
export class ConflictError extends SbxError {
  code = "conflict";
}

/** The agent or the sandbox is gone. */
export class UnavailableError extends SbxError {
  code = "unavailable";
}

/** `sbxctl serve` cannot be reached. It ends the sandboxes that were not kept. */
export class ConnectionLostError extends UnavailableError {
  code = "connection_lost";
}

/** There is no `sbxctl`, or no program to connect with. */
export class NotInstalledError extends UnavailableError {
  code = "not_installed";
}

// SPDX-License-Identifier: MIT
// The process that runs `sbxctl serve`, and the lines and bytes that go to it and come from it.
import { spawn, type ChildProcess } from "node:child_process";
import type { Socket } from "node:net";

import { ConnectionLostError, LimitError, NotInstalledError, type SbxError } from "./errors.js";
import type { Json } from "./types.js";

const INSTALL_HINT =
  "install sbx: in its source, run `scripts/deps build && make && sudo make install`. " +
  "If it is installed, put sbxctl on the PATH or name it in the variable SBXCTL";
const LINE_MAX = 64 << 20;
const SAID_MAX = 2000;
/** Pings in the time after which a silent server counts as lost. */
const TICKS = 4;
const EXIT_NOT_FOUND = 127;
const EXIT_PATIENCE_MS = 5000;
const STDERR_PATIENCE_MS = 100;

export interface Message {
  id?: number | null;
  method?: string;
  params?: Json;
  result?: unknown;
  error?: { code: number; message: string; data?: { code?: string; hint?: string } };
}

export class Transport {
  /** Resolves with the reason, once the process is gone. */
  readonly ended: Promise<SbxError>;
  readonly #child: ChildProcess;
  readonly #pipes: Socket[];
  readonly #onMessage: (message: Message, data: Buffer) => void;
  #line: Buffer[] = [];
  #bytes: Buffer[] = [];
  #bytesDue = 0;
  #said = "";
  #greeted = false;
  #silentTicks = 0;
  #fault?: SbxError;

  constructor(
    argv: readonly string[],
    lostAfterMs: number | undefined,
    onMessage: (message: Message, data: Buffer) => void,
  ) {
    // In a session of its own, so that a program that handles Ctrl-C keeps its sandboxes.
    this.#child = spawn(argv[0], argv.slice(1), { detached: true });
    this.#pipes = this.#child.stdio as unknown as Socket[];
    this.#onMessage = onMessage;
    this.#child.stdin?.on("error", () => {}); // Reading will find the end.
    this.#child.stdout?.on("data", (data: Buffer) => this.#receive(data));
    this.#child.stderr?.setEncoding("utf8").on("data", (text: string) => this.#note(text));
    // Counting ticks, not time, so that a busy event loop does not look like a loss.
    const timer = lostAfterMs
      ? setInterval(() => this.#tick(lostAfterMs), lostAfterMs / TICKS).unref()
      : undefined;

    this.ended = this.#awaitEnd(argv).finally(() => {
      clearInterval(timer);
      this.#pipes.forEach((pipe) => pipe.destroy());
    });
  }

  /** Never waits. Calls' windows limit what is queued here. */
  send(message: Message, data?: Uint8Array): void {
    const line = JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n";
    const [input] = this.#pipes;

    if (Buffer.byteLength(line) > LINE_MAX) {
      throw new LimitError("a call's arguments may take 64 MiB");
    }
    if (!input.writable) {
      return;
    }
    input.cork();
    if (data?.length) {
      input.write(`#${data.length}\n`);
      input.write(data);
    }
    input.write(line);
    input.uncork();
  }

  /** Whether it keeps this program from exiting. */
  hold(isNeeded: boolean): void {
    for (const handle of [this.#child, ...this.#pipes]) {
      handle[isNeeded ? "ref" : "unref"]();
    }
  }

  /** The server then ends its sandboxes, and exits. */
  hangUp(): void {
    this.#pipes[0].end();
  }

  #note(text: string): void {
    this.#said = (this.#said + text).slice(-SAID_MAX);
  }

  #takeLine(line: string): void {
    if (!this.#greeted && !line.startsWith("{")) {
      this.#note(line + "\n"); // such as a login script's output
    } else if (line.startsWith("#")) {
      this.#bytesDue = Number(line.slice(1));
    } else {
      this.#greeted = true;
      this.#onMessage(JSON.parse(line) as Message, Buffer.concat(this.#bytes.splice(0)));
    }
  }

  /** Takes raw bytes, or a line or its start. Returns the rest. */
  #takePiece(data: Buffer): Buffer {
    if (this.#bytesDue) {
      const piece = data.subarray(0, this.#bytesDue);

      this.#bytes.push(piece);
      this.#bytesDue -= piece.length;
      return data.subarray(piece.length);
    }
    const end = data.indexOf("\n");

    this.#line.push(end < 0 ? data : data.subarray(0, end));
    if (end >= 0) {
      this.#takeLine(Buffer.concat(this.#line.splice(0)).toString());
    }
    return data.subarray(end < 0 ? data.length : end + 1);
  }

  #receive(data: Buffer): void {
    this.#silentTicks = 0;
    try {
      while (data.length) {
        data = this.#takePiece(data);
      }
    } catch (cause) {
      this.#fault = new ConnectionLostError(`sbxctl serve is not understood: ${String(cause)}`);
      this.#pipes[1].destroy();
    }
  }

  #tick(lostAfterMs: number): void {
    if (++this.#silentTicks <= TICKS) {
      this.send({ id: 0, method: "ping" });
      return;
    }
    this.#fault = new ConnectionLostError(
      `the connection to sbxctl serve is lost: silent for ${lostAfterMs / 1000} s`,
    );
    this.#child.kill("SIGKILL");
    this.#pipes[1].destroy();
  }

  #explain(name: string): SbxError {
    const status = this.#child.exitCode ?? this.#child.signalCode;
    const said = this.#said.replace(/[\s\p{C}]+/gu, " ").trim();
    const cause = `${name} ended with status ${status}${said && ": "}${said}`;

    if (this.#greeted) {
      return new ConnectionLostError(`the connection to sbxctl serve is lost: ${cause}`);
    }
    if (status === EXIT_NOT_FOUND) {
      return new NotInstalledError(`cannot start sbxctl serve: ${cause}`, INSTALL_HINT);
    }
    return new ConnectionLostError(`cannot reach sbxctl serve: ${cause}`);
  }

  async #awaitEnd(argv: readonly string[]): Promise<SbxError> {
    const [, output, errors] = this.#pipes;
    const exited = new Promise((resolve) => this.#child.once("exit", resolve));
    const heard = new Promise((resolve) => errors.once("close", resolve));
    const failure = await new Promise<NodeJS.ErrnoException | undefined>((resolve) => {
      this.#child.on("error", resolve);
      output.on("error", () => {}).once("close", () => resolve(undefined));
    });

    if (failure) {
      const isSbxctl = argv[0].includes("sbxctl") || argv.slice(1).join() === "serve";

      return new NotInstalledError(
        `cannot run ${argv[0]}: ${failure.code}`,
        isSbxctl ? INSTALL_HINT : "",
      );
    }
    this.hangUp();
    const killer = setTimeout(() => this.#child.kill("SIGKILL"), EXIT_PATIENCE_MS);

    await exited;
    clearTimeout(killer);
    // A process that it has left behind may hold its stderr.
    const closer = setTimeout(() => errors.destroy(), STDERR_PATIENCE_MS);

    await heard;
    clearTimeout(closer);
    return this.#fault ?? this.#explain(argv[0]);
  }
}

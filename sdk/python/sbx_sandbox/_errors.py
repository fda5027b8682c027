# SPDX-License-Identifier: MIT
"""An exception for each of sbx's error codes."""
from __future__ import annotations

from typing import Any


class SbxError(Exception):
    """A call failed. A command that fails is a result instead. `hint` may be empty."""

    code = "internal"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message


class InvalidError(SbxError):
    """A bad argument or policy."""

    code = "invalid"


class PolicyDeniedError(SbxError):
    """The sandbox's policy refuses it."""

    code = "policy_denied"


class InputOutputError(SbxError):
    """The system refuses it, as for a missing file or a full disk."""

    code = "io"


class ProtocolError(SbxError):
    code = "protocol"


class TimedOutError(SbxError):
    code = "timeout"


class LimitError(SbxError):
    code = "limit"


class UnimplementedError(SbxError):
    code = "unimplemented"


class NotFoundError(SbxError):
    code = "not_found"


class ForbiddenError(SbxError):
    """The agent does not serve this caller."""

    code = "forbidden"


class UnenforceableError(SbxError):
    """The host cannot enforce the policy."""

    code = "unenforceable"


class ConflictError(SbxError):
    """A file has changed both in an overlay and outside it."""

    code = "conflict"


class UnavailableError(SbxError):
    """The agent or the sandbox is gone."""

    code = "unavailable"


class ConnectionLostError(UnavailableError):
    """`sbxctl serve` cannot be reached. It ends the sandboxes that were not kept."""

    code = "connection_lost"


class NotInstalledError(UnavailableError):
    """There is no `sbxctl`, or no program to connect with."""

    code = "not_installed"


_BY_CODE = {kind.code: kind for kind in SbxError.__subclasses__()}
_BY_NUMBER = {-32601: "unimplemented", -32602: "invalid"}


def error_from(reply: dict[str, Any]) -> SbxError:
    """For the "error" of a JSON-RPC reply."""
    data = reply.get("data") or {}
    code = str(data.get("code") or _BY_NUMBER.get(reply["code"], "protocol"))
    error = _BY_CODE.get(code, SbxError)(reply["message"], data.get("hint", ""))
    error.code = code
    return error

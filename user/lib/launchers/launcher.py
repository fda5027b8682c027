# SPDX-License-Identifier: MIT
"""Runs a snippet as `python3 -c` would, and is the module `sbx` through which it calls tools."""

from __future__ import annotations

import sys

# Imports come from the current folder, not from the one that this file is in.
if sys.path and __file__.startswith(sys.path[0] + "/sbx-"):
    sys.path[0] = ""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any


class Error(Exception):
    """A call that was refused or failed. `code` is such as "policy_denied" or "not_found"."""

    def __init__(self, message: str, code: str = "io") -> None:
        super().__init__(message)
        self.code = code


def _ask(request: dict[str, Any]) -> Any:
    # Imported here, so that a snippet that calls nothing does not wait for them.
    import json
    import os
    import socket

    path = os.environ.get("SBX_TOOLS")
    if not path:
        raise Error("this command has no tools: its policy has no tools section", "policy_denied")
    line = json.dumps(request, separators=(",", ":"), allow_nan=False) + "\n"
    try:
        with socket.socket(socket.AF_UNIX) as host, host.makefile("rb") as replies:
            host.connect(path)
            try:
                host.sendall(line.encode(), socket.MSG_NOSIGNAL)
            except ConnectionError:
                pass  # The host stops reading a request that it refuses, and says why.
            reply = json.loads(replies.readline())
    except (OSError, ValueError) as cause:
        raise Error(f"the host did not answer: {cause}", "unavailable") from None
    if reply["kind"] == "error":
        raise Error(reply["message"], reply["code"])
    return reply["result"]


def call(server: str, tool: str, arguments: dict[str, Any] | None = None, /, **more: Any) -> Any:
    """Calls a tool, and returns its result."""
    return _ask({"server": server, "tool": tool, "arguments": {**(arguments or {}), **more}})


def read(server: str, uri: str) -> Any:
    """Reads a resource."""
    return _ask({"server": server, "resource": uri})


def tools(server: str) -> Any:
    """Lists the server's tools that the policy allows."""
    return _ask({"server": server})["tools"]


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    while trace and trace.tb_frame.f_code.co_filename == __file__:
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def _launch() -> None:
    del sys.argv[0]
    helper = sys.modules["sbx"] = sys.modules["__main__"]
    main = sys.modules["__main__"] = type(sys)("__main__")
    helper.__name__ = Error.__module__ = "sbx"
    vars(main).update(__file__=sys.argv[0], sbx=helper)
    sys.excepthook = _report
    with open(sys.argv[0], "rb") as file:
        code = compile(file.read(), sys.argv[0], "exec", dont_inherit=True)
    exec(code, vars(main))


_launch()

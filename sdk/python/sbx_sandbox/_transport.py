# SPDX-License-Identifier: MIT
"""The process that runs `sbxctl serve`, and the one thread that reads from it.

Ctrl-C is raised only in the main thread, so it cannot leave a message half read or half written.
"""
from __future__ import annotations

import json
import os
import select
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from ._errors import ConnectionLostError, LimitError, NotInstalledError, SbxError
from ._types import Json

INSTALL_HINT = (
    "install sbx: in its source, run `scripts/deps build && make && sudo make install`. "
    "If it is installed, put sbxctl on the PATH or name it in the variable SBXCTL"
)
LINE_MAX = 64 << 20
READ_SIZE = 65536
SMALL = 2048  # A socket takes this much whole or not at all.
SAID_MAX = 2000
TICKS = 4  # pings in the time after which a silent server counts as lost
PING = b'{"jsonrpc":"2.0","id":0,"method":"ping"}\n'
EXIT_NOT_FOUND = 127


def _as_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")


encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_json).encode


class Transport:
    """Calls ON_MESSAGE for each message, and at last ON_END, both on its own thread."""

    def __init__(
        self,
        argv: Sequence[str],
        lost_after: float | None,
        on_message: Callable[[Json, bytes], None],
        on_end: Callable[[SbxError], None],
    ) -> None:
        self._name, self._lost_after = argv[0], lost_after
        self._on_message, self._on_end = on_message, on_end
        self._socket, theirs = socket.socketpair()
        try:
            # In a session of its own, where the terminal's Ctrl-C does not end it.
            self._process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as cause:
            self._socket.close()
            hint = INSTALL_HINT if "sbxctl" in argv[0] or argv[1:] == ["serve"] else ""
            raise NotInstalledError(f"cannot run {argv[0]}: {cause.strerror}", hint) from None
        finally:
            theirs.close()
        assert self._process.stderr
        self._stderr = self._process.stderr
        self._waker, self._wakes = socket.socketpair()
        for fd in (self._socket.fileno(), self._stderr.fileno(), self._waker.fileno()):
            os.set_blocking(fd, False)
        self._lock = threading.Lock()
        self._outbox: deque[memoryview] = deque()
        self._pid = os.getpid()
        self._line: list[bytes] = []
        self._bytes: list[bytes] = []
        self._bytes_due = 0
        self._said = b""
        self._greeted = False
        self._silent_ticks = 0

    def start(self) -> None:
        threading.Thread(target=self._run, name="sbx-sandbox", daemon=True).start()

    def send(self, message: Json, data: bytes | memoryview = b"") -> None:
        """Never blocks. Calls' windows limit what waits here."""
        line = encode({"jsonrpc": "2.0", **message}).encode() + b"\n"
        if len(line) > LINE_MAX:
            raise LimitError("a call's arguments may take 64 MiB")
        if os.getpid() != self._pid:
            raise ConnectionLostError("this connection belongs to the process that made it")
        self._send([b"#%d\n" % len(data), data, line] if data else [line])

    def _send(self, parts: list[bytes | memoryview]) -> None:
        with self._lock:
            if not self._outbox and sum(map(len, parts)) <= SMALL:
                whole = b"".join(parts)
                with suppress(OSError):
                    whole = whole[self._socket.send(whole) :]
                if not whole:
                    return
                parts = [whole]
            self._outbox.extend([memoryview(part) for part in parts])
            with suppress(OSError):
                self._waker.send(b".")

    def hang_up(self) -> None:
        """The server then ends its sandboxes, and exits."""
        with self._lock, suppress(OSError):
            if os.getpid() == self._pid:
                self._socket.shutdown(socket.SHUT_WR)

    def _write(self) -> None:
        try:
            while self._outbox:
                part = self._outbox[0]
                sent = self._socket.send(part)
                if sent < len(part):
                    self._outbox[0] = part[sent:]
                    return
                self._outbox.popleft()
        except BlockingIOError:
            pass
        except OSError:
            self._outbox.clear()  # Reading will find the end.

    def _take_line(self, line: bytes) -> None:
        if not self._greeted and not line.startswith(b"{"):
            self._note(line + b"\n")  # such as a login script's output
        elif line.startswith(b"#"):
            self._bytes_due = int(line[1:])
        else:
            self._greeted = True
            data, self._bytes = b"".join(self._bytes), []
            self._on_message(json.loads(line.decode()), data)

    def _read(self) -> bool:
        try:
            data = self._socket.recv(self._bytes_due or READ_SIZE)
        except BlockingIOError:
            return True
        except OSError:
            return False
        self._silent_ticks = at = 0
        while at < len(data):
            if self._bytes_due:
                self._bytes.append(data[at : at + self._bytes_due])
                self._bytes_due -= len(self._bytes[-1])
                at += len(self._bytes[-1])
            elif (end := data.find(b"\n", at)) >= 0:
                line, self._line = b"".join([*self._line, data[at:end]]), []
                self._take_line(line)
                at = end + 1
            else:
                self._line.append(data[at:])
                break
        return bool(data)

    def _note(self, text: bytes) -> None:
        self._said = (self._said + text)[-SAID_MAX:]

    def _read_stderr(self) -> bool:
        with suppress(BlockingIOError):
            text = os.read(self._stderr.fileno(), READ_SIZE)
            self._note(text)
            return bool(text)
        return True

    def _exchange(self) -> bool:
        """Returns True at the end of the server's output, and False if it has gone silent."""
        poller = select.poll()
        for fd in (self._socket.fileno(), self._stderr.fileno(), self._wakes.fileno()):
            poller.register(fd, select.POLLIN)
        # Counting ticks, not time, so that a pause of this process does not look like a loss.
        tick = self._lost_after and self._lost_after / TICKS
        due = time.monotonic() + (tick or 0)
        while self._silent_ticks <= TICKS:
            poller.modify(self._socket, select.POLLIN | (select.POLLOUT if self._outbox else 0))
            ready = dict(poller.poll(max(0, due - time.monotonic()) * 1000 if tick else None))
            if self._wakes.fileno() in ready:
                self._wakes.recv(READ_SIZE)
            if self._stderr.fileno() in ready and not self._read_stderr():
                poller.unregister(self._stderr)
            self._write()
            if ready.get(self._socket.fileno(), 0) & ~select.POLLOUT and not self._read():
                return True
            if tick and time.monotonic() >= due:
                due = time.monotonic() + tick
                self._silent_ticks += 1
                self._send([PING])
        return False

    def _reap(self, patience: float) -> int:
        self.hang_up()
        try:
            return self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def _explain(self, status: int) -> SbxError:
        self._read_stderr()
        text = self._said.decode(errors="replace")
        said = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        cause = f"{self._name} ended with status {status}" + (f": {said}" if said else "")
        if self._greeted:
            return ConnectionLostError(f"the connection to sbxctl serve is lost: {cause}")
        if status == EXIT_NOT_FOUND:
            return NotInstalledError(f"cannot start sbxctl serve: {cause}", INSTALL_HINT)
        return ConnectionLostError(f"cannot reach sbxctl serve: {cause}")

    def _run(self) -> None:
        try:
            if self._exchange():
                error = self._explain(self._reap(5))
            else:
                self._reap(0)
                error = ConnectionLostError(
                    f"the connection to sbxctl serve is lost: silent for {self._lost_after:g} s"
                )
        except Exception as cause:
            self._reap(5)
            error = ConnectionLostError(f"sbxctl serve is not understood: {cause!r}")
        with self._lock:
            self._stderr.close()
            for end in (self._socket, self._waker, self._wakes):
                end.close()
        self._on_end(error)

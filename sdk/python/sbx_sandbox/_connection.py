# SPDX-License-Identifier: MIT
"""Calls to `sbxctl serve`, with their input and their events.

Both forms of the API run these coroutines. They wait only in Waitable.until() and
Connection.offload(), which for the blocking form block instead of suspending.
"""
from __future__ import annotations

import asyncio
import copy
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ._callbacks import Callbacks
from ._errors import InvalidError, LimitError, ProtocolError, SbxError, UnavailableError, error_from
from ._transport import Transport
from ._types import Data, Json, T

PROTOCOL = 1
WINDOW = 4 << 20
PIECE = 512 << 10
ITEMS_MAX = 100_000
CANCEL_PATIENCE = 2


class Event(NamedTuple):
    kind: str
    data: bytes
    params: Json


Sink = Callable[[Event], object]


def milliseconds(seconds: float | None) -> int | None:
    if seconds is None:
        return None
    if not 0 <= seconds < 1e12:
        raise InvalidError(f"{seconds} is no time in seconds")
    return max(1, math.ceil(seconds * 1000))


def is_in_memory(data: Data) -> bool:
    return isinstance(data, (str, bytes, bytearray, memoryview))


def pieces(data: Data) -> Iterator[bytes | memoryview]:
    if isinstance(data, str):
        data = data.encode(errors="surrogateescape")
    if isinstance(data, (bytes, bytearray, memoryview)):
        view = memoryview(bytes(data))
        yield from (view[at : at + PIECE] for at in range(0, len(view), PIECE))
        return
    read: Any = getattr(data, "read", None)
    for chunk in iter(lambda: read(PIECE) or None, None) if read else data:
        if not is_in_memory(chunk):
            raise TypeError(f"data is made of bytes or text, not of {type(chunk).__name__}")
        yield from pieces(chunk)


class Waitable:
    """Something that the connection's thread changes, and that others wait for."""

    def __init__(self, blocking: bool) -> None:
        self.blocking = blocking
        self._wakers: set[Callable[[], object]] = set()

    def wake(self) -> None:
        for waker in self._wakers.copy():
            with suppress(RuntimeError):  # It is awake already, or its loop is closed.
                waker()

    async def until(self, ready: Callable[[], object], timeout: float | None = None) -> None:
        """TIMEOUT counts from the last change."""
        if ready():
            return
        waker: Callable[[], object]
        if self.blocking:
            gate = threading.Lock()
            self._wakers.add(waker := gate.release)
        else:
            loop, flag = asyncio.get_running_loop(), asyncio.Event()
            self._wakers.add(waker := lambda: loop.call_soon_threadsafe(flag.set))
        try:
            while not ready():
                if not self.blocking:
                    await asyncio.wait_for(flag.wait(), timeout)
                    flag.clear()
                elif not gate.acquire(timeout=-1 if timeout is None else timeout):
                    raise asyncio.TimeoutError
        finally:
            self._wakers.discard(waker)


class Call(Waitable):
    def __init__(self, connection: Connection, method: str) -> None:
        super().__init__(connection.blocking)
        self.connection, self.method = connection, method
        self.id = next(connection.ids)
        self.events: deque[Event] = deque()
        self.reply: Json | None = None
        self.input_taken = 0
        self.is_abandoned = False
        self._lock = threading.Lock()
        self._input_sent = self._events_taken = 0

    def begin(self, params: Json, data: bytes | memoryview = b"") -> None:
        given = {name: value for name, value in params.items() if value is not None}
        if any(isinstance(v, (list, tuple, dict)) and len(v) > ITEMS_MAX for v in given.values()):
            raise LimitError(f"a list of arguments may have {ITEMS_MAX} items")
        self._input_sent = len(data)
        self.connection.send_request(self, given, data)

    def _notify(self, method: str, data: bytes | memoryview = b"", **params: Any) -> None:
        if not self.reply:
            message = {"method": method, "params": {"call": self.id, **params}}
            self.connection.transport.send(message, data)

    def _may_write(self) -> bool:
        return self._input_sent - self.input_taken + PIECE <= self.connection.window

    def _try_write(self, piece: bytes | memoryview) -> bool:
        with self._lock:
            if not self._may_write():
                return False
            self._input_sent += len(piece)
            self._notify("input", piece, more=True)
            return True

    def _pop(self) -> Event | None:
        with self._lock:
            if not self.events:
                return None
            event = self.events.popleft()
            self._events_taken += event.params["size"]
            if self._events_taken >= WINDOW // 4:
                self._notify("taken", size=self._events_taken)
                self._events_taken = 0
            return event

    async def write(self, data: Data, sink: Sink | None = None) -> None:
        """Waits for room, and meanwhile gives events to SINK. A call that has ended takes none."""
        source = pieces(data)
        while not self.reply:
            if is_in_memory(data):
                piece = next(source, None)
            else:
                piece = await self.connection.offload(lambda: next(source, None))
            if piece is None:
                return
            while not self.reply and not self._try_write(piece):
                await self.until(lambda: self.reply or self._may_write() or (sink and self.events))
                while sink and (event := self._pop()):
                    sink(event)

    def end_input(self) -> None:
        self._notify("input")

    async def next_event(self) -> Event | None:
        """None at the call's end."""
        while True:
            await self.until(lambda: self.events or self.reply)
            has_ended = bool(self.reply)
            if (event := self._pop()) or has_ended:
                return event

    def result(self) -> Any:
        assert self.reply
        if "lost" in self.reply:
            raise copy.copy(self.reply["lost"])
        if "error" in self.reply:
            raise error_from(self.reply["error"])
        return self.reply["result"]

    async def finish(self, sink: Sink | None = None) -> Any:
        while event := await self.next_event():
            if sink:
                sink(event)
        return self.result()

    async def cancel(self) -> None:
        """Waits a little for the end, so that what comes next finds the command dead."""
        if self.id in self.connection.calls:
            self._notify("cancel")
            with suppress(asyncio.TimeoutError):
                await self.until(lambda: self.reply, CANCEL_PATIENCE)

    async def __aenter__(self) -> Call:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        """An exception, such as Ctrl-C, cancels the call."""
        if kind and kind is not GeneratorExit:
            self.is_abandoned = True
            self.connection.close_orphan(self)
            await self.cancel()


class Connection(Waitable):
    def __init__(self, connect: Sequence[str] | None, lost_after: float, blocking: bool) -> None:
        super().__init__(blocking)
        if connect is not None and (isinstance(connect, str) or not connect):
            raise InvalidError(
                'connect is a command\'s words, as in ["ssh", HOST, "sbxctl", "serve"]'
            )
        self.is_remote = connect is not None
        self.ids = itertools.count(1)
        self.calls: dict[int, Call] = {}
        self.window = 0
        self.callbacks = Callbacks(lambda message: self.transport.send(message))
        self._silence_ms = milliseconds(lost_after) if connect else None
        self._error: SbxError | None = None
        self._has_ended = False
        self._users = 1
        self._lock = threading.Lock()
        argv = list(connect or [os.environ.get("SBXCTL") or "sbxctl", "serve"])
        self.transport = Transport(argv, lost_after if connect else None, self._take, self._end)
        self.transport.start()

    async def greet(self) -> None:
        hello = await self.call(
            "hello", {"raw": True, "window": WINDOW, "silence_ms": self._silence_ms}
        )
        if hello["protocol"] != PROTOCOL:
            raise ProtocolError(
                f"sbxctl {hello['version']} speaks another protocol", "upgrade sbx-sandbox"
            )
        self.window = hello["window"]

    def hold(self) -> Connection:
        with self._lock:
            self._users += 1
        return self

    async def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
        await self.close()

    async def close(self) -> None:
        self._error = self._error or UnavailableError("the connection is closed")
        self.transport.hang_up()
        await self.until(lambda: self._has_ended)

    async def offload(self, work: Callable[[], T]) -> T:
        """For work on local files, which must not hold up an event loop."""
        return work() if self.blocking else await asyncio.to_thread(work)

    def send_request(self, call: Call, params: Json, data: bytes | memoryview) -> None:
        self.calls[call.id] = call
        try:
            if self._error:
                raise copy.copy(self._error)
            self.transport.send({"id": call.id, "method": call.method, "params": params}, data)
        except Exception:
            self.calls.pop(call.id, None)
            raise

    async def call(
        self, method: str, params: Json, data: Data | None = None, sink: Sink | None = None
    ) -> Any:
        async with Call(self, method) as call:
            if data is None:
                call.begin(params)
            elif isinstance(data, (str, bytes)) and len(data) <= PIECE // 4:
                call.begin(params, b"".join(pieces(data)))
            else:
                call.begin({**params, "more": True})
                await call.write(data, sink)
                call.end_input()
            return await call.finish(sink)

    async def fetch(self, method: str, params: Json, data: Data | None = None) -> tuple[Any, bytes]:
        """Returns the result, and the data of the events."""
        parts: list[bytes] = []
        result = await self.call(method, params, data, lambda event: parts.append(event.data))
        return result, b"".join(parts)

    async def start(self, method: str, params: Json) -> Call:
        """Returns a call that goes on, once it has sent "started"."""
        async with Call(self, method) as call:
            call.begin(params)
            if not await call.next_event():
                call.result()
            return call

    def close_orphan(self, call: Call) -> None:
        """Ends a sandbox that was opened for a caller who has stopped waiting."""
        if call.is_abandoned and call.method in ("open", "fork", "attach") and call.reply:
            handle = (call.reply.get("result") or {}).get("handle")
            params = {"handle": handle, "discard": call.method != "attach"}
            if handle:
                self.transport.send({"id": next(self.ids), "method": "close", "params": params})

    def _take(self, message: Json, data: bytes) -> None:
        method, params = message.get("method"), message.get("params", {})
        if method is None and message["id"] is None:
            raise error_from(message["error"])
        if method is None:
            if call := self.calls.pop(message["id"], None):
                call.reply = message
                self.close_orphan(call)
                call.wake()
        elif "id" in message:
            self.callbacks.serve(message["id"], method, params)
        elif method == "cancel":
            self.callbacks.cancel(params["call"])
        elif call := self.calls.get(params.get("call")):
            if method == "event":
                call.events.append(Event(params["kind"], data, params))
            elif method == "taken":
                call.input_taken += params["size"]
            call.wake()

    def _end(self, error: SbxError) -> None:
        self._error = self._error or error
        for call in self.calls.copy().values():
            call.reply = {"lost": self._error}
            call.wake()
        self.calls.clear()
        self.callbacks.cancel_all()
        self._has_ended = True
        self.wake()

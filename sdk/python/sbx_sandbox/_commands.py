# SPDX-License-Identifier: MIT
"""Commands: to their end, as processes to talk to, and as background jobs."""
from __future__ import annotations

import codecs
import os
from collections.abc import Mapping
from signal import SIGKILL
from typing import TypeVar

from ._client import AsyncFeed
from ._connection import Call, Connection, Event, milliseconds
from ._errors import InvalidError
from ._types import Command, CommandResult, Data, JobOutput, Json, OnText, Output, Path, Records

R = TypeVar("R", bound=CommandResult)
STREAMS = ("stdout", "stderr")
STREAMED_KEPT = 1 << 20


class Handle:
    """One open sandbox of a connection."""

    def __init__(self, connection: Connection, opened: Json) -> None:
        self.connection, self.opened = connection, opened

    def params(self, **more: object) -> Json:
        return {"handle": self.opened["handle"], **more}

    def command(
        self,
        command: Command | None,
        cwd: Path | None,
        env: Mapping[str, str] | None,
        timeout: float | None,
    ) -> Json:
        params = self.params(
            cwd=cwd, env=dict(env) if env else None, timeout_ms=milliseconds(timeout)
        )
        if isinstance(command, str):
            params["shell"] = command
        elif command is not None:
            params["argv"] = [os.fspath(word) for word in command]
        return params


class Collector:
    """Gathers a result's output. The server limits only what it does not stream."""

    def __init__(
        self,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        streams: bool = False,
    ) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")
        given = zip(STREAMS, (on_stdout, on_stderr))
        self._listeners = {
            name: (on_text, decoder("replace")) for name, on_text in given if on_text
        }
        self.streams = streams or bool(self._listeners)
        self._kept = {name: bytearray() for name in STREAMS}
        self._dropped = dict.fromkeys(STREAMS, 0)

    def _tell(self, stream: str, data: bytes) -> None:
        if stream in self._listeners:
            on_text, decoder = self._listeners[stream]
            if text := decoder.decode(data, not data):
                on_text(text)

    def __call__(self, event: Event) -> None:
        if event.kind in STREAMS:
            kept = self._kept[event.kind]
            piece = event.data[: STREAMED_KEPT - len(kept)] if self.streams else event.data
            kept += piece
            self._dropped[event.kind] += len(event.data) - len(piece)
            self._tell(event.kind, event.data)

    def result(self, kind: type[R], raw: Json) -> R:
        for stream in STREAMS:
            self._tell(stream, b"")
            raw[f"{stream}_dropped"] += self._dropped[stream]
            self._dropped[stream] = 0
        return kind(raw, bytes(self._kept["stdout"]), bytes(self._kept["stderr"]))


class AsyncProcess:
    """A running command. It waits while its output is not read. Leaving its `with` kills it."""

    def __init__(self, call: Call, has_stdin: bool) -> None:
        self._call, self._has_stdin = call, has_stdin
        self._collector = Collector(streams=True)

    async def read(self) -> Output | None:
        """The next piece of output, or None at the end."""
        while event := await self._call.next_event():
            self._collector(event)
            if event.kind in STREAMS:
                return Output(event.kind, event.data)
        self._call.result()
        return None

    async def write(self, data: Data) -> None:
        """Waits while the command does not read. After its end, the data is dropped."""
        if not self._has_stdin:
            raise InvalidError("the command's input is not open", "start it with stdin=True")
        await self._call.write(data)

    async def close_stdin(self) -> None:
        if self._has_stdin:
            self._has_stdin = False
            self._call.end_input()

    async def resize(self, rows: int, columns: int) -> None:
        params = {"call": self._call.id, "rows": rows, "columns": columns}
        await self._call.connection.call("resize", params)

    async def kill(self, signal: int = SIGKILL) -> None:
        """SIGKILL ends all that the command has started. Other signals go to its process group."""
        params = {"call": self._call.id, "signal": signal, "group": True}
        await self._call.connection.call("signal", params)

    async def wait(self) -> CommandResult:
        """Ctrl-C and cancelling kill the command."""
        async with self._call:
            return self._collector.result(CommandResult, await self._call.finish(self._collector))

    async def close(self) -> None:
        """Kills it if it still runs, and drops its result."""
        await self._call.cancel()

    def __aiter__(self) -> AsyncProcess:
        return self

    async def __anext__(self) -> Output:
        if (output := await self.read()) is None:
            raise StopAsyncIteration
        return output

    async def __aenter__(self) -> AsyncProcess:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncJob:
    """A background command. The sandbox keeps it, with the last 1 MiB of each stream."""

    def __init__(self, handle: Handle, number: int) -> None:
        self._handle, self.number = handle, number

    async def output(
        self, offset: int = 0, *, stderr: bool = False, wait: bool = False
    ) -> JobOutput:
        """What it has written from OFFSET on. With WAIT, once there is some or it has ended."""
        params = self._handle.params(job=self.number, offset=offset, stderr=stderr, wait=wait)
        result, data = await self._handle.connection.fetch("job_output", params)
        return JobOutput(data, result["offset"], result["ended"])

    async def wait(self, timeout: float | None = None) -> CommandResult:
        """The job goes on after a TimedOutError, Ctrl-C or cancelling."""
        params = self._handle.params(job=self.number, timeout_ms=milliseconds(timeout))
        collector = Collector()
        raw = await self._handle.connection.call("job_wait", params, sink=collector)
        return collector.result(CommandResult, raw)

    async def kill(self, signal: int = SIGKILL) -> None:
        params = self._handle.params(job=self.number, signal=signal)
        await self._handle.connection.call("job_kill", params)


class AsyncCommands:
    """A command is a line for /bin/sh, or a list of words. Times are in seconds."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    async def run(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: Data | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
    ) -> CommandResult:
        """Runs it to its end. Ctrl-C and cancelling kill it, with all that it has started."""
        collector = Collector(on_stdout, on_stderr)
        params = self._handle.command(command, cwd, env, timeout)
        params["stream"] = collector.streams or None
        raw = await self._handle.connection.call("run", params, stdin, collector)
        return collector.result(CommandResult, raw)

    async def start(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: bool = False,
        pty: bool = False,
        rows: int = 24,
        columns: int = 80,
    ) -> AsyncProcess:
        """With STDIN it can be written to. With PTY it also has a terminal."""
        params = self._handle.command(command, cwd, env, timeout)
        params.update(stream=True, more=stdin or pty, pty=pty, rows=rows, columns=columns)
        return AsyncProcess(await self._handle.connection.start("run", params), stdin or pty)

    async def background(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: Data | None = None,
    ) -> AsyncJob:
        """Starts a job, such as a server. The policy's timeout does not apply."""
        params = self._handle.command(command, cwd, env, timeout)
        return AsyncJob(
            self._handle, await self._handle.connection.call("job_start", params, stdin)
        )

    async def job(self, number: int) -> AsyncJob:
        """One that was started earlier, perhaps by another program."""
        return AsyncJob(self._handle, number)

    async def jobs(self) -> Records:
        return list(await self._handle.connection.call("job_list", self._handle.params()))

    async def watch_jobs(self) -> AsyncFeed:
        """A record whenever a job starts or ends."""
        return AsyncFeed(await self._handle.connection.start("job_watch", self._handle.params()))

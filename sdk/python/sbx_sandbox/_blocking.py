# SPDX-License-Identifier: MIT
"""The blocking form. On its connections the coroutines of the other form never suspend."""
from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._client import LOST_AFTER, AsyncClient, AsyncFeed
from ._commands import AsyncCommands, AsyncJob, AsyncProcess
from ._connection import Connection
from ._files import AsyncFiles
from ._sandbox import AsyncSandbox, Order, SandboxOptions
from ._types import Json, Names, Output, T

P = ParamSpec("P")
W = TypeVar("W")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call was suspended")


def wrapping(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], wrap: Callable[[T], W]
) -> Callable[Concatenate[Any, P], W]:
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(run(method(self._async, *args, **kwargs)))

    return functools.update_wrapper(call, method)


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]
) -> Callable[Concatenate[Any, P], T]:
    return wrapping(method, lambda result: result)


class Feed:
    __doc__ = AsyncFeed.__doc__

    def __init__(self, feed: AsyncFeed) -> None:
        self._async = feed

    read = blocking(AsyncFeed.read)
    close = blocking(AsyncFeed.close)

    def __iter__(self) -> Iterator[Json]:
        while (item := self.read()) is not None:
            yield item

    def __enter__(self) -> Feed:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Process:
    __doc__ = AsyncProcess.__doc__

    def __init__(self, process: AsyncProcess) -> None:
        self._async = process

    read = blocking(AsyncProcess.read)
    write = blocking(AsyncProcess.write)
    close_stdin = blocking(AsyncProcess.close_stdin)
    resize = blocking(AsyncProcess.resize)
    kill = blocking(AsyncProcess.kill)
    wait = blocking(AsyncProcess.wait)
    close = blocking(AsyncProcess.close)

    def __iter__(self) -> Iterator[Output]:
        while output := self.read():
            yield output

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Job:
    __doc__ = AsyncJob.__doc__

    def __init__(self, job: AsyncJob) -> None:
        self._async, self.number = job, job.number

    output = blocking(AsyncJob.output)
    wait = blocking(AsyncJob.wait)
    kill = blocking(AsyncJob.kill)


class Commands:
    __doc__ = AsyncCommands.__doc__

    def __init__(self, commands: AsyncCommands) -> None:
        self._async = commands

    run = blocking(AsyncCommands.run)
    start = wrapping(AsyncCommands.start, Process)
    background = wrapping(AsyncCommands.background, Job)
    job = wrapping(AsyncCommands.job, Job)
    jobs = blocking(AsyncCommands.jobs)
    watch_jobs = wrapping(AsyncCommands.watch_jobs, Feed)


class Files:
    __doc__ = AsyncFiles.__doc__

    def __init__(self, files: AsyncFiles) -> None:
        self._async = files

    read = blocking(AsyncFiles.read)
    read_bytes = blocking(AsyncFiles.read_bytes)
    read_to = blocking(AsyncFiles.read_to)
    write = blocking(AsyncFiles.write)
    edit = blocking(AsyncFiles.edit)
    list = blocking(AsyncFiles.list)
    glob = blocking(AsyncFiles.glob)
    grep = blocking(AsyncFiles.grep)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    mkdir = blocking(AsyncFiles.mkdir)
    remove = blocking(AsyncFiles.remove)
    rename = blocking(AsyncFiles.rename)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)


class Client:
    """One connection for many sandboxes. Closing it closes them. See AsyncClient."""

    def __init__(
        self, connect: Sequence[str] | None = None, *, lost_after: float = LOST_AFTER
    ) -> None:
        self._async = run(AsyncClient(connect, lost_after=lost_after)._open(blocking=True))

    @property
    def _connection(self) -> Connection:
        return self._async._connection

    call = blocking(AsyncClient.call)
    doctor = blocking(AsyncClient.doctor)
    check_policy = blocking(AsyncClient.check_policy)
    sandboxes = blocking(AsyncClient.sandboxes)
    workspaces = blocking(AsyncClient.workspaces)
    snapshots = blocking(AsyncClient.snapshots)
    remove_snapshot = blocking(AsyncClient.remove_snapshot)
    pull_image = blocking(AsyncClient.pull_image)
    images = blocking(AsyncClient.images)
    remove_image = blocking(AsyncClient.remove_image)
    prune_images = blocking(AsyncClient.prune_images)
    diff = blocking(AsyncClient.diff)
    patch = blocking(AsyncClient.patch)
    apply = blocking(AsyncClient.apply)
    discard = blocking(AsyncClient.discard)
    questions = blocking(AsyncClient.questions)
    answer = blocking(AsyncClient.answer)
    audit = wrapping(AsyncClient.audit, Feed)
    metrics = blocking(AsyncClient.metrics)
    close = blocking(AsyncClient.close)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Sandbox(SandboxOptions):
    """It is open at once, and ends with its `with`, its close() or this program.

    Any number of threads may use it.
    """

    def _take(self, order: Order) -> None:
        self._adopt(run(AsyncSandbox._of(order)._open(blocking=True)))

    def _adopt(self, box: AsyncSandbox) -> None:
        self._async = box
        self.id: str = box.id
        self.folder: str = box.folder
        self.warnings: Names = box.warnings
        self.commands, self.files = Commands(box.commands), Files(box.files)

    def fork(
        self, *, keep: bool = False, name: str | None = None, lifetime: float | None = None
    ) -> Sandbox:
        """Opens a sandbox with a copy of an overlay's files, and the same policy and tools."""
        copy = Sandbox.__new__(Sandbox)
        copy._adopt(run(self._async.fork(keep=keep, name=name, lifetime=lifetime)))
        return copy

    run_code = blocking(AsyncSandbox.run_code)
    http = blocking(AsyncSandbox.http)
    diff = blocking(AsyncSandbox.diff)
    patch = blocking(AsyncSandbox.patch)
    apply = blocking(AsyncSandbox.apply)
    snapshot = blocking(AsyncSandbox.snapshot)
    restore = blocking(AsyncSandbox.restore)
    audit = wrapping(AsyncSandbox.audit, Feed)
    close = blocking(AsyncSandbox.close)
    destroy = blocking(AsyncSandbox.destroy)
    discard = blocking(AsyncSandbox.discard)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

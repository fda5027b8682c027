# SPDX-License-Identifier: MIT
"""One connection for many sandboxes, and the calls that are about no open sandbox."""
from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from typing import Any

from ._connection import Call, Connection
from ._errors import InvalidError
from ._transport import encode
from ._types import Answer, Change, Json, Policy, Question, Records, record

LOST_AFTER = 120.0


def policy_param(policy: Policy | None) -> str | None:
    if policy is None or isinstance(policy, str):
        return policy
    if isinstance(policy, Mapping):
        return encode(dict(policy))
    path = policy.__fspath__()
    # Without a slash it would be a preset's name.
    return path if "/" in path else f"./{path}"


async def connect_to(
    connect: Sequence[str] | None, lost_after: float, blocking: bool
) -> Connection:
    connection = Connection(connect, lost_after, blocking)
    try:
        await connection.greet()
    except BaseException:
        connection.transport.hang_up()
        raise
    return connection


class AsyncFeed:
    """Records as they come. Close one that you do not read to its end."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._is_closed = False

    async def read(self) -> Json | None:
        """The next record, or None at the end."""
        event = await self._call.next_event()
        if self._is_closed:
            return None
        if not event:
            self._call.result()
        return event.params["record"] if event else None

    async def close(self) -> None:
        self._is_closed = True
        await self._call.cancel()

    def __aiter__(self) -> AsyncFeed:
        return self

    async def __anext__(self) -> Json:
        if (item := await self.read()) is None:
            raise StopAsyncIteration
        return item

    async def __aenter__(self) -> AsyncFeed:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncClient:
    """Use it with `async with` or `await`. Closing it closes its sandboxes.

    CONNECT is a command that leads to `sbxctl serve` on another machine. That connection counts as
    lost, on both sides, after LOST_AFTER seconds of silence.
    """

    def __init__(
        self, connect: Sequence[str] | None = None, *, lost_after: float = LOST_AFTER
    ) -> None:
        self._connect, self._lost_after = connect, lost_after
        self._opened: Connection | None = None

    @property
    def _connection(self) -> Connection:
        if not self._opened:
            raise InvalidError("the client is not open yet", "use `async with` or `await` on it")
        return self._opened

    async def _open(self, blocking: bool = False) -> AsyncClient:
        self._opened = self._opened or await connect_to(self._connect, self._lost_after, blocking)
        return self

    def __await__(self) -> Generator[Any, None, AsyncClient]:
        return self._open().__await__()

    async def __aenter__(self) -> AsyncClient:
        return await self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def call(self, method: str, /, **params: object) -> Any:
        """Calls any method of `sbxctl serve`, and returns its result."""
        return await self._connection.call(method, params)

    async def _list(self, method: str, **params: object) -> Records:
        return list(await self.call(method, **params))

    async def doctor(self) -> Json:
        """What the host has and lacks."""
        return dict(await self.call("doctor"))

    async def check_policy(self, policy: Policy, *, folder: str | None = None) -> Json:
        """What the host enforces of a policy, rule by rule."""
        return dict(await self.call("policy_check", policy=policy_param(policy), folder=folder))

    async def sandboxes(self) -> Records:
        return await self._list("sandbox_list")

    async def workspaces(self) -> Records:
        """Overlays and worktrees, also those that are kept after their sandbox has ended."""
        return await self._list("workspace_list")

    async def snapshots(self) -> Records:
        return await self._list("snapshot_list")

    async def remove_snapshot(self, snapshot: str) -> None:
        await self.call("snapshot_remove", snapshot=snapshot)

    async def pull_image(self, image: str) -> Json:
        """Fetches what that name stands for now."""
        return dict(await self.call("image_pull", image=image))

    async def images(self) -> Records:
        return await self._list("image_list")

    async def remove_image(self, image: str) -> Json:
        return dict(await self.call("image_remove", image=image))

    async def prune_images(self, *, all: bool = False) -> Records:
        """Removes the unused images that have no name, or ALL unused ones."""
        return await self._list("image_prune", all=all)

    async def diff(self, id: str) -> list[Change]:
        return [record(Change, change) for change in await self.call("diff", id=id)]

    async def patch(self, id: str) -> bytes:
        return (await self._connection.fetch("patch", {"id": id}))[1]

    async def apply(self, id: str) -> list[Change]:
        return [record(Change, change) for change in await self.call("apply", id=id)]

    async def discard(self, id: str) -> None:
        await self.call("discard", id=id)

    async def questions(self) -> list[Question]:
        """The open questions of all of this user's sandboxes."""
        return [record(Question, question) for question in await self.call("ask_list")]

    async def answer(self, number: int, answer: Answer) -> None:
        await self.call("ask_answer", number=number, answer=answer)

    async def audit(
        self, *, id: str | None = None, last: int = 100, follow: bool = False, all: bool = False
    ) -> AsyncFeed:
        """The LAST denials, or ALL kinds of records. With FOLLOW, new ones come too."""
        params = {"id": id, "last": last, "follow": follow, "all": all}
        return AsyncFeed(await self._connection.start("audit", params))

    async def metrics(self) -> str:
        """In Prometheus's text format."""
        return str(await self.call("metrics"))

# SPDX-License-Identifier: MIT
"""A sandbox, from its opening to its end."""
from __future__ import annotations

import asyncio
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ._callbacks import SERVER, Ask, Owner, Tools
from ._client import LOST_AFTER, AsyncClient, AsyncFeed, connect_to, policy_param
from ._commands import AsyncCommands, Collector, Handle
from ._connection import Connection, milliseconds
from ._errors import InvalidError, UnavailableError
from ._files import AsyncFiles
from ._types import Change, CodeResult, Data, HttpResponse, Json, Names, OnText, Path, Policy

if TYPE_CHECKING:
    from ._blocking import Client


@dataclass
class Order:
    params: Json
    tools: Tools
    ask: Ask | None
    client: AsyncClient | Client | None
    connect: Sequence[str] | None
    lost_after: float


class SandboxOptions:
    """The constructor that both forms share."""

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        image: str | None = None,
        folder: Path | None = None,
        workspace: Literal["direct", "overlay", "worktree"] | None = None,
        snapshot: str | None = None,
        keep: bool = False,
        name: str | None = None,
        lifetime: float | None = None,
        attach: str | None = None,
        labels: Mapping[str, str] | None = None,
        tools: Tools = (),
        tools_file: Path | None = None,
        ask: Ask | bool = False,
        ask_timeout: float | None = None,
        explain: bool = True,
        best_effort: bool = False,
        isolation: Literal["process", "vm", "wasm"] | None = None,
        emulate: bool = False,
        client: AsyncClient | Client | None = None,
        connect: Sequence[str] | None = None,
        lost_after: float = LOST_AFTER,
    ) -> None:
        """POLICY is a name, a file or a mapping. FOLDER is the project, by default the current one.

        With KEEP the sandbox outlasts this program, and ATTACH takes such a one's ID or NAME.
        It may call the functions in TOOLS. CONNECT leads to another machine, where it starts
        in an empty folder unless FOLDER names one. docs/sdk.md has the rest.
        """
        params = {
            "policy": policy_param(policy),
            "image": image,
            "folder": folder,
            "workspace": workspace,
            "snapshot": snapshot,
            "keep": keep or None,
            "name": name,
            "lifetime_ms": milliseconds(lifetime),
            "id": attach,
            "labels": dict(labels) if labels else None,
            "tools_file": tools_file,
            "ask": bool(ask) or None,
            "ask_timeout_ms": milliseconds(ask_timeout),
            "explain": explain if attach is None else None,
            "best_effort": best_effort or None,
            "isolation": isolation,
            "emulate": emulate or None,
        }
        if client and connect is not None:
            raise InvalidError("a sandbox takes either client or connect")
        self._take(
            Order(params, tools, ask if callable(ask) else None, client, connect, lost_after)
        )

    def _take(self, order: Order) -> None:
        raise NotImplementedError


class AsyncSandbox(SandboxOptions):
    """Use it with `async with` or `await`."""

    def _take(self, order: Order) -> None:
        self._order = order
        self._opened: Handle | None = None
        self._owner: Owner | None = None
        self._tool_params: Json = {}
        self._is_closed = False

    @classmethod
    def _of(cls, order: Order) -> AsyncSandbox:
        box = cls.__new__(cls)
        box._take(order)
        return box

    async def _connect(self, blocking: bool) -> Connection:
        order = self._order
        if not order.client:
            return await connect_to(order.connect, order.lost_after, blocking)
        if order.client._connection.blocking != blocking:
            raise InvalidError("Sandbox takes a Client, and AsyncSandbox an AsyncClient")
        return order.client._connection.hold()

    async def _open(self, blocking: bool = False) -> AsyncSandbox:
        if self._opened:
            return self
        loop = None if blocking else asyncio.get_running_loop()
        self._owner = Owner(self._order.tools, self._order.ask, loop)
        servers = [SERVER] if self._owner.tools else None
        params = dict(self._order.params)
        connection = await self._connect(blocking)
        self._tool_params = {
            "owner": connection.callbacks.add(self._owner),
            "tool_servers": servers,
            "tools_file": params["tools_file"],
        }
        method = "open" if params["id"] is None else "attach"
        if method == "open":
            has_folder = params["folder"] is not None or params["snapshot"] is not None
            params.update(allow_tools=servers, scratch=connection.is_remote and not has_folder)
        try:
            opened = await connection.call(method, {**params, **self._tool_params})
        except BaseException:
            await connection.release()
            raise
        self._opened = Handle(connection, opened)
        return self

    def __await__(self) -> Generator[Any, None, AsyncSandbox]:
        return self._open().__await__()

    async def __aenter__(self) -> AsyncSandbox:
        return await self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _handle(self) -> Handle:
        if not self._opened:
            raise InvalidError("the sandbox is not open yet", "use `async with` or `await` on it")
        return self._opened

    @property
    def _client(self) -> AsyncClient:
        client = AsyncClient()
        client._opened = self._handle.connection
        return client

    async def _call(self, method: str, **params: object) -> Any:
        return await self._handle.connection.call(method, self._handle.params(**params))

    @property
    def id(self) -> str:
        return str(self._handle.opened["id"])

    @property
    def folder(self) -> str:
        """Its working folder, as its commands see it."""
        return str(self._handle.opened["folder"])

    @property
    def warnings(self) -> Names:
        """The presets' limits that the host cannot enforce."""
        return list(self._handle.opened["warnings"])

    @property
    def commands(self) -> AsyncCommands:
        return AsyncCommands(self._handle)

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._handle)

    async def run_code(
        self,
        code: str,
        language: Literal["python", "node", "sh", "bash"] = "python",
        *,
        session: str | None = "default",
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
    ) -> CodeResult:
        """Python and node keep their state within a SESSION. None runs the code by itself."""
        collector = Collector(on_stdout, on_stderr)
        params = self._handle.command(None, cwd, env, timeout)
        params.update(language=language, code=code, stream=collector.streams)
        method = "run"
        if session is not None and language not in ("sh", "bash"):
            method, params["session"] = "cell", session
        raw = await self._handle.connection.call(method, params, sink=collector)
        return collector.result(CodeResult, raw)

    async def http(
        self,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: Data | None = None,
        timeout: float | None = None,
        max_bytes: int | None = None,
    ) -> HttpResponse:
        """Makes a request under the sandbox's network rules. Any status is a result."""
        params = self._handle.params(url=url, method=method, headers=dict(headers or {}))
        params.update(timeout_ms=milliseconds(timeout), max_bytes=max_bytes)
        return HttpResponse(*await self._handle.connection.fetch("http", params, body))

    async def diff(self) -> list[Change]:
        """What an overlay has changed."""
        return await self._client.diff(self.id)

    async def patch(self) -> bytes:
        """The same in git's format."""
        return await self._client.patch(self.id)

    async def apply(self) -> list[Change]:
        """Writes an overlay's changes to the real folder, all or none."""
        return await self._client.apply(self.id)

    async def snapshot(self) -> str:
        """Saves an overlay's files, not its processes. The snapshot lasts until it is removed."""
        return str(await self._call("snapshot"))

    async def restore(self, snapshot: str) -> None:
        """Starts a sandbox that is kept anew from a snapshot. Its processes end."""
        await self._client.call("restore", id=self.id, snapshot=snapshot)
        await self._call("close")
        self._handle.opened = await self._client.call("attach", id=self.id, **self._tool_params)

    async def fork(
        self, *, keep: bool = False, name: str | None = None, lifetime: float | None = None
    ) -> AsyncSandbox:
        """Opens a sandbox with a copy of an overlay's files, and the same policy and tools."""
        params = self._order.params
        opened = await self._call(
            "fork",
            keep=keep,
            name=name,
            lifetime_ms=milliseconds(lifetime),
            labels=params["labels"],
        )
        copy = self._of(self._order)
        copy._owner, copy._tool_params = self._owner, self._tool_params
        copy._opened = Handle(self._handle.connection.hold(), opened)
        return copy

    async def audit(self, *, last: int = 100, follow: bool = False, all: bool = False) -> AsyncFeed:
        """Its LAST denials, or ALL kinds of records. With FOLLOW, new ones come too."""
        return await self._client.audit(id=self.id, last=last, follow=follow, all=all)

    async def _end(self, **how: bool) -> Json | None:
        handle = self._handle
        if self._is_closed:
            raise UnavailableError("the sandbox is closed")
        self._is_closed = True
        try:
            report: Json | None = await self._call("close", **how)
            return report
        finally:
            await handle.connection.release()

    async def close(self) -> Json | None:
        """Ends it, unless it is kept. Returns the report on its overlay or worktree."""
        with suppress(UnavailableError):
            return await self._end()
        return None

    async def destroy(self) -> Json | None:
        """The same, even if it is kept."""
        return await self._end(destroy=True)

    async def discard(self) -> None:
        """Ends it, even if it is kept, and drops the work in its overlay or worktree."""
        await self._end(discard=True)

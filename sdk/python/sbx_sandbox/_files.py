# SPDX-License-Identifier: MIT
"""File operations, which run inside the sandbox and under its policy."""
from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Collection
from typing import IO, Any

from . import _archive
from ._commands import AsyncCommands, Collector, Handle
from ._connection import Event
from ._errors import InputOutputError, InvalidError, LimitError, PolicyDeniedError
from ._types import CommandResult, Data, Entry, Found, Match, Names, Path

EXCLUDE = (".git",)
READ_MAX, DOWNLOAD_MAX = 1 << 30, 4 << 30


def _check(tar: CommandResult) -> None:
    if tar.exit_code and tar.denials:
        denial = tar.denials[0]
        raise PolicyDeniedError(f"denied {denial.op} of {denial.target} ({denial.rule})")
    if tar.exit_code:
        raise InputOutputError(f"tar failed in the sandbox: {tar.error or tar.stderr[-1000:]!r}")


class AsyncFiles:
    """Relative paths start at the sandbox's folder."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    async def _call(self, verb: str, path: Path | None, **params: object) -> Any:
        return await self._handle.connection.call(
            f"file_{verb}", self._handle.params(path=path, **params)
        )

    async def read(self, path: Path, *, max_bytes: int | None = None) -> str:
        """With U+FFFD for what is not UTF-8."""
        return (await self.read_bytes(path, max_bytes=max_bytes)).decode(errors="replace")

    async def read_bytes(self, path: Path, *, max_bytes: int | None = None) -> bytes:
        """Without MAX_BYTES, a file of more than 1 GiB is a LimitError."""
        if max_bytes == 0:
            return b""
        params = self._handle.params(path=path, max_bytes=max_bytes or READ_MAX)
        result, data = await self._handle.connection.fetch("file_read", params)
        if result["cut"] and not max_bytes:
            raise LimitError(
                f"{os.fspath(path)} has more than 1 GiB", "use read_to(), or max_bytes"
            )
        return data

    async def read_to(self, path: Path, file: IO[bytes]) -> None:
        """Writes a file of any size to a local one."""
        params = self._handle.params(path=path)
        await self._handle.connection.call(
            "file_read", params, sink=lambda event: file.write(event.data)
        )

    async def write(self, path: Path, data: Data) -> None:
        """Makes missing folders. A write that fails or is cancelled leaves the old content."""
        await self._handle.connection.call(
            "file_write", self._handle.params(path=path, recursive=True), data
        )

    async def edit(self, path: Path, old: str, new: str) -> None:
        """Replaces OLD, which must occur exactly once."""
        await self._call("edit", path, old=old, new=new)

    async def list(self, path: Path = ".") -> Found[Entry]:
        return Found(Entry, await self._call("list", path))

    async def glob(self, pattern: str, path: Path | None = None) -> Found[Entry]:
        return Found(Entry, await self._call("glob", path, pattern=pattern))

    async def grep(
        self, pattern: str, path: Path | None = None, *, include: str | None = None
    ) -> Found[Match]:
        """PATTERN is PCRE2's, and INCLUDE a glob for the files."""
        return Found(Match, await self._call("grep", path, pattern=pattern, include=include))

    async def stat(self, path: Path) -> Entry:
        return Found(Entry, await self._call("stat", path))[0]

    async def exists(self, path: Path) -> bool:
        return bool(await self._call("exists", path))

    async def mkdir(self, path: Path) -> None:
        """Makes missing parents, and accepts a folder that exists."""
        await self._call("mkdir", path, recursive=True)

    async def remove(self, path: Path, *, recursive: bool = False) -> None:
        await self._call("remove", path, recursive=recursive)

    async def rename(self, path: Path, to: Path) -> None:
        await self._call("rename", path, to=to)

    async def upload(
        self, local: Path, path: Path = ".", *, exclude: Collection[str] = EXCLUDE
    ) -> Names:
        """Copies what a local folder holds into PATH, but for the names in EXCLUDE.

        Returns what it left out: those, special files, and what the policy protects.
        """
        there = posixpath.normpath(posixpath.join(self._handle.opened["folder"], path))
        protected: set[str] = set()

        def takes(name: str) -> bool:
            return posixpath.basename(name) not in exclude and f"{there}/{name}" not in protected

        await self.mkdir(path)
        for _ in range(2):
            left_out: Names = []
            archive = _archive.pack(os.fspath(local), takes, left_out)
            tar = await AsyncCommands(self._handle).run(
                ["tar", "-xof", "-"], cwd=path, stdin=archive
            )
            protected = {denial.target for denial in tar.denials if denial.cause != "no_grant"}
            if not tar.exit_code or not protected:
                break
        _check(tar)
        return left_out

    async def download(
        self,
        path: Path,
        local: Path,
        *,
        exclude: Collection[str] = EXCLUDE,
        max_bytes: int = DOWNLOAD_MAX,
    ) -> Names:
        """Copies a folder to LOCAL, which must be new or empty, but for the names in EXCLUDE.

        Returns what else it left out: special files, and symlinks that could lead outside.
        """
        if os.path.lexists(local) and (not os.path.isdir(local) or os.listdir(local)):
            raise InvalidError(f"{os.fspath(local)} is not empty", "download into a new folder")
        argv = ["tar", "-cf", "-", *(f"--exclude={name}" for name in exclude), "."]
        params = {**self._handle.command(argv, path, None, None), "stream": True}
        connection, rest = self._handle.connection, Collector(streams=True)
        with tempfile.TemporaryFile() as archive:

            def take(event: Event) -> None:
                if event.kind != "stdout":
                    return rest(event)
                if archive.tell() + len(event.data) > max_bytes:
                    raise LimitError(
                        f"the folder has more than {max_bytes} bytes", "raise max_bytes"
                    )
                archive.write(event.data)

            _check(rest.result(CommandResult, await connection.call("run", params, sink=take)))
            return await connection.offload(
                lambda: _archive.unpack(archive, os.fspath(local), exclude)
            )

# SPDX-License-Identifier: MIT
"""What calls take and give. `raw` is all that the server sent, with keys that are newer too."""
from __future__ import annotations

import base64
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Generic, Literal, TypeVar, Union

T = TypeVar("T")
Json = dict[str, Any]
Records = list[Json]
Names = list[str]
Path = Union[str, "os.PathLike[str]"]
Policy = Union[Path, Mapping[str, Any]]
Command = Union[str, Sequence[Path]]
Data = Union[str, bytes, bytearray, memoryview, IO[bytes], Iterable[bytes]]
OnText = Callable[[str], object]
Answer = Literal["no", "once", "sandbox", "always"]


@dataclass(frozen=True)
class Denial:
    op: str
    target: str
    rule: str
    comm: str
    count: int
    cause: str  # "no_grant", "deny" or "fixed"
    raw: Json = field(repr=False)


@dataclass(frozen=True)
class Change:
    path: str
    change: str
    type: str
    conflict: str | None
    raw: Json = field(repr=False)


@dataclass(frozen=True)
class Entry:
    path: str
    type: Literal["file", "directory", "symlink", "other"]
    mode: int
    size: int
    mtime_ms: int
    raw: Json = field(repr=False)


@dataclass(frozen=True)
class Match:
    path: str
    line: int
    text: str
    raw: Json = field(repr=False)


@dataclass(frozen=True)
class Question:
    number: int
    sandbox: str
    op: str
    target: str
    rule: str
    comm: str
    text: str
    raw: Json = field(repr=False)


def record(kind: type[T], raw: Json) -> T:
    """Makes one of the classes above."""
    return kind(**{name: raw if name == "raw" else raw.get(name) for name in kind.__annotations__})


class Found(list[T], Generic[T]):
    """`truncated` says that there are more, and `skipped` how many could not be read."""

    def __init__(self, kind: type[T], raw: Json) -> None:
        super().__init__(record(kind, entry) for entry in raw["entries"])
        self.truncated: bool = raw["truncated"]
        self.skipped: int = raw["skipped"]


@dataclass(frozen=True)
class Output:
    stream: str  # "stdout" or "stderr"
    data: bytes


@dataclass(frozen=True)
class JobOutput:
    data: bytes
    offset: int  # from which to read next
    ended: bool  # it has waited, and nothing more will come


@dataclass(frozen=True)
class Image:
    type: str  # "image/png" or "image/jpeg"
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class CodeException:
    name: str
    message: str
    traceback: str


class CommandResult:
    """`stdout` and `stderr` have U+FFFD for what is not UTF-8. `truncated` says that one is cut."""

    _shown: tuple[str, ...] = ("exit_code", "stdout", "stderr", "denials")

    def __init__(self, raw: Json, stdout: bytes, stderr: bytes) -> None:
        self.raw = raw
        self.stdout_bytes, self.stderr_bytes = stdout, stderr
        self.stdout, self.stderr = stdout.decode(errors="replace"), stderr.decode(errors="replace")
        self.truncated = bool(raw["stdout_dropped"] or raw["stderr_dropped"])
        self.exit_code: int = raw["exit_code"]
        self.signal: int | None = raw["signal"]
        self.error: str | None = raw["error"]  # why it did not start, or what stopped a module
        self.timed_out: bool = raw["timed_out"]
        self.oom_killed: bool = raw["oom_killed"]
        self.limits_hit: Names = raw["limits_hit"]
        self.elapsed_ms: float = raw["elapsed_ms"]
        self.cpu_ms: float = raw["cpu_ms"]
        self.memory_peak: int = raw["memory_peak"]
        self.isolation: str = raw["isolation"]
        self.fuel_used: int | None = raw.get("fuel_used")  # by a WebAssembly module
        self.compiled: bool = raw.get("compiled", False)
        self.warnings: Names = raw.get("warnings", [])
        self.denials = [record(Denial, denial) for denial in raw["denials"]]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)
        return f"{type(self).__name__}({fields})"


class CodeResult(CommandResult):
    """`value` is the last expression's, as text. `session_ended` says that the state is lost."""

    _shown = ("value", "exception", "images", *CommandResult._shown)

    def __init__(self, raw: Json, stdout: bytes, stderr: bytes) -> None:
        super().__init__(raw, stdout, stderr)
        cell = raw.get("cell", {})
        raised = cell.get("exception")
        self.value: str | None = cell.get("value")
        self.exception: CodeException | None = None
        if raised:
            self.exception = CodeException(raised["name"], raised["message"], raised["traceback"])
        self.images = [
            Image(i["type"], base64.b64decode(i["data"])) for i in cell.get("images", [])
        ]
        self.session_started: bool = cell.get("number") == 1
        self.session_ended: bool = cell.get("ended", False)


class HttpResponse:
    """The names in `headers` are in lower case, and repeats are joined with commas."""

    def __init__(self, raw: Json, content: bytes) -> None:
        self.raw, self.content = raw, content
        self.status: int = raw["status"]
        self.url: str = raw["url"]
        self.cut: bool = raw["cut"]
        self.headers: dict[str, str] = {}
        for name, _, value in (line.partition(": ") for line in raw["headers"]):
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)

    def __repr__(self) -> str:
        return f"HttpResponse(status={self.status}, url={self.url!r})"

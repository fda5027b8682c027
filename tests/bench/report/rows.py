# SPDX-License-Identifier: MIT
"""What each figure means, what it is compared with, and its target."""
from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Row:
    """A figure. With `less`, that figure is first taken from it, and from the one it is against."""

    name: str
    label: str
    unit: str
    against: Optional[str] = None
    target: Optional[float] = None  # for the ratio if there is one, and else for the figure
    at_least: bool = False
    less: Optional[str] = None
    against_whole: bool = False  # `less` leaves the other figure as it is


Section = tuple[str, list[Row]]
BARE, BWRAP = "start.bare", "start.bubblewrap"

STARTS = [
    Row(BARE, "Bare posix_spawn", "ms"),
    Row(f"{BARE}.p99", "Bare posix_spawn, p99", "ms"),
    Row(BWRAP, "bubblewrap", "ms", BARE),
    Row("start.srt", "sandbox-runtime", "ms", BWRAP),
    Row("start.job", "Warm job through libsbx", "ms", BARE, 1.25),
    Row("start.job.p99", "Warm job through libsbx, p99", "ms", f"{BARE}.p99", 2),
    Row("start.warm", "Warm sbxctl run", "ms", BWRAP, 0.35),
    Row("start.cold", "Cold sbxctl run", "ms", BWRAP, 0.8),
    Row("start.private", "sbxctl run with no agent", "ms", BWRAP, 1.5),
    Row("crowd.bare", "8 clients, bare posix_spawn", "a second", "crowd.bubblewrap"),
    Row("crowd.bubblewrap", "8 clients, bubblewrap", "a second"),
    Row("crowd.job", "8 clients, libsbx", "a second", "crowd.bubblewrap", 6, at_least=True),
]

COMPILING = [
    Row("compile.bare", "Bare posix_spawn", "ms"),
    Row("compile.workspace", "The default preset", "ms", "compile.bare", 3),
    Row("compile.1000", "1,000 mixed rules", "ms", "compile.bare", 150),
    Row("compile.10000", "10,000 mixed rules", "ms", "compile.1000"),
]

MEMORY = [
    Row("memory.bubblewrap", "bubblewrap", "KiB"),
    Row("memory.bubblewrap.pss", "bubblewrap, PSS alone", "KiB"),
    Row("memory.sbx", "An idle sandbox", "KiB", "memory.bubblewrap", 1),
    Row("memory.sbx.pss", "An idle sandbox, PSS alone", "KiB"),
]

FILES = [
    row
    for name, work, peer in [
        ("small", "Reading 2 KiB", "cat"),
        ("large", "Reading 64 MiB", "cat"),
        ("grep", "Searching 10,000 files", "ripgrep"),
    ]
    for row in [
        Row(f"files.{name}.peer", f"{work} with {peer}", "ms"),
        Row(f"files.{name}", f"{work} through the worker", "ms", f"files.{name}.peer"),
    ]
]

SUPERVISOR = [
    row
    for name, work, writes, everything in [
        ("make", "make -j2", 0.99, 1.13),
        ("imports", "Python imports", 1.02, 1.4),
        ("status", "git status", 1.07, 1.6),
        ("rg", "ripgrep", 1.09, 4.5),
        ("checkout", "git checkout", 1.85, 1.85),
        ("tar", "tar x", 5.2, 5.2),
    ]
    for row in [
        Row(f"job.{name}.bare", f"{work}, no sandbox", "ms"),
        Row(f"job.{name}.writes", f"{work}, writes", "ms", f"job.{name}.bare", writes),
        Row(f"job.{name}.all", f"{work}, all", "ms", f"job.{name}.bare", everything),
    ]
] + [
    Row("start.job", "Added to a warm job", "ms", target=0.3, less="start.alone"),
    Row("memory.sbx", "Added to an idle sandbox", "KiB", target=300, less="memory.alone"),
    Row("denies.999", "A warm run with 999 denies", "ms"),
    Row("denies.9990", "A warm run with 9,990 denies", "ms", "denies.999", 12),
]

PROXY = [
    Row(f"{kind}.{way}", f"{label}, {how}", unit, f"{kind}.loopback" if way != "loopback" else None)
    for kind, label, unit in [("download", "Download", "MB/s"), ("connection", "Connection", "µs")]
    for way, how in [
        ("loopback", "no sandbox"),
        ("transparent", "transparent"),
        ("connect", "HTTP CONNECT"),
    ]
] + [Row(f"proxy.memory.{n}", f"sbx-proxy resident, {n:,} open", "KiB") for n in (1, 1001)]

SECRETS = [
    Row("tls.download.tunnel", "Download, in a tunnel", "MB/s"),
    Row("tls.download.secret", "Download, with a secret", "MB/s", target=200, at_least=True),
    Row("tls.request.tunnel", "A request on a kept connection", "ms"),
    Row(
        "tls.request.secret", "Added to that by a secret", "ms", None, 1, less="tls.request.tunnel"
    ),
]

WORKSPACES = [
    Row("workspace.direct.10000", "One cold direct run", "ms"),
    Row("workspace.overlay.10000", "One overlay run", "ms", "workspace.direct.10000", 3),
    Row("workspace.overlay.1000", "One overlay run, 1,000 files", "ms", "workspace.direct.1000"),
    Row("parallel.direct", "30 cold direct runs at once", "ms each"),
    Row("parallel.overlay", "30 overlay runs at once", "ms each", "parallel.direct"),
    Row("parallel.worktree", "30 worktree runs at once", "ms each", "parallel.direct"),
    Row("parallel.cp", "30 times cp -a and a direct run", "ms each", "parallel.direct"),
] + [
    Row(f"{kind}.{n}.10000", f"A {kind} of {n:,} changed files", "ms", f"{kind}.{n}.1000")
    for kind in ("snapshot", "fork")
    for n in (10, 100, 1000)
]

SIZES = [
    Row("diff.memory", "diff of a million changes, resident", "MB", target=300),
    Row("summary.rate", "audit summary", "MB/s", target=100, at_least=True),
]

NATIVE: list[Section] = [
    ("Starting /bin/true", STARTS),
    ("From a policy's file to its table", COMPILING),
    ("Memory for each of 1,000", MEMORY),
    ("File operations", FILES),
    ("Supervision, on 20,000 files", SUPERVISOR),
    ("Through the proxy", PROXY),
    ("With a secret", SECRETS),
    ("Workspaces of 10,000 files; snapshots and forks against those of 1,000", WORKSPACES),
    ("Large inputs", SIZES),
]


def added(call: str, where: str, label: str, target: Optional[float] = None) -> Row:
    """What is added to a call, against the call itself."""
    bare = f"{call}.bare"
    return Row(f"{call}.{where}", label, "added", bare, target, less=bare, against_whole=True)


def guest_rows(kernel: str) -> list[Row]:
    """Landlock was cheaper before 6.12, where it sets no target."""
    bare, landlock, target = "open.bare", "open.landlock", None if kernel == "6.1" else 1
    return [
        Row(bare, "open and close", ""),
        Row(landlock, "open and close, Landlock", "added", less=bare),
        Row("open.filtered", "open and close, Landlock and seccomp", "added", landlock, less=bare),
        Row("open.preset", "open and close, default preset", "added", landlock, target, less=bare),
        Row("open.10", "open and close, 10 rules", "added", landlock, less=bare),
        Row("open.1000", "open and close, 1,000 rules", "added", "open.10", 1.05, less=bare),
        added("open", "outside", "open and close, outside any sandbox", 0.03),
        added("create", "preset", "create, close and unlink"),
        added("rename", "preset", "rename, there and back"),
        added("exec", "preset", "spawn, exec and wait"),
        added("connect", "preset", "connect and accept on loopback"),
        added("build", "inside", "make, then git status, in millions", 0.02),
        Row("start.job", "Warm job through libsbx", "million", BARE),
        Row("globs.full", "Cold start, 15 globs on 100,000 files", "million", "globs.empty", 1.1),
        Row("load", "The agent's start, with loading and attaching", "million", target=1000),
    ]

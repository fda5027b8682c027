# SPDX-License-Identifier: MIT
"""What each figure means, and what it is compared with."""
from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Row:
    """A figure. With `less`, that figure is first taken from it, and from the one it is against."""

    name: str
    label: str
    unit: str
    against: Optional[str] = None
    less: Optional[str] = None
    against_whole: bool = False  # `less` leaves the other figure as it is


Section = tuple[str, list[Row]]
BARE, BWRAP = "start.bare", "start.bubblewrap"

STARTS = [
    Row(BARE, "Bare posix_spawn", "ms"),
    Row(f"{BARE}.p99", "Bare posix_spawn, p99", "ms"),
    Row(BWRAP, "bubblewrap", "ms", BARE),
    Row("start.srt", "sandbox-runtime", "ms", BWRAP),
    Row("start.codex", "Codex", "ms", BWRAP),
    Row("start.job", "Warm job through libsbx", "ms", BARE),
    Row("start.job.p99", "Warm job through libsbx, p99", "ms", f"{BARE}.p99"),
    Row("start.warm", "sbxctl run, own agent, warm", "ms", BWRAP),
    Row("start.cold", "sbxctl run, own agent, cold", "ms", BWRAP),
    Row("start.private", "sbxctl run, no agent", "ms", BWRAP),
    Row("start.first", "sbxctl run, no agent, first start", "ms", BWRAP),
    Row("crowd.bare", "8 clients, bare posix_spawn", "a second", "crowd.bubblewrap"),
    Row("crowd.bubblewrap", "8 clients, bubblewrap", "a second"),
    Row("crowd.job", "8 clients, libsbx", "a second", "crowd.bubblewrap"),
]

PEERS = {
    "bare": "No sandbox",
    "private": "sbx, no agent",
    "agent": "sbx, own agent",
    "bubblewrap": "bubblewrap",
    "srt": "sandbox-runtime",
    "codex": "Codex",
}
WORK = {"commands": "50 short commands", "build": "A parallel C build", "install": "npm ci"}

JOBS = [
    Row(
        f"jobs.{job}.{peer}", f"{work}: {who}", "ms", f"jobs.{job}.bare" if peer != "bare" else None
    )
    for job, work in WORK.items()
    for peer, who in PEERS.items()
]

FIRST_STARTS = [
    Row("first.workspace", "The default preset", "ms"),
    Row("first.1000", "1,000 mixed rules", "ms"),
    Row("first.10000", "10,000 mixed rules", "ms", "first.1000"),
    Row("first.within1000", "within, on 1,000 hosts", "ms"),
    Row("first.within10000", "within, on 10,000 hosts", "ms", "first.within1000"),
]

COMPILING = [
    Row("compile.bare", "Bare posix_spawn", "ms"),
    Row("compile.workspace", "The default preset", "ms", "compile.bare"),
    Row("compile.1000", "1,000 mixed rules", "ms", "compile.bare"),
    Row("compile.10000", "10,000 mixed rules", "ms", "compile.1000"),
    Row("compile.within1000", "within, on 1,000 hosts", "ms", "compile.bare"),
    Row("compile.within10000", "within, on 10,000 hosts", "ms", "compile.within1000"),
]

MEMORY = [
    Row("memory.bubblewrap", "bubblewrap", "KiB"),
    Row("memory.bubblewrap.pss", "bubblewrap, PSS alone", "KiB"),
    Row("memory.sbx", "An idle sandbox", "KiB", "memory.bubblewrap"),
    Row("memory.sbx.pss", "An idle sandbox, PSS alone", "KiB"),
]

MACHINES = [
    Row("vm.boot.cpu", "A cold boot, CPU time", "ms"),
    Row("vm.boot.clock", "A cold boot, on the clock", "ms"),
    Row("vm.clone.cpu", "A clone until it is ready, CPU time", "ms", "vm.boot.cpu"),
    Row("vm.clone.clock", "The same on the clock", "ms", "vm.boot.clock"),
    Row("vm.clone.memory", "The memory that it adds", "MiB"),
    Row("vm.command.cpu", "A command in a warm VM, CPU time", "ms", "vm.boot.cpu"),
    Row("vm.command.clock", "The same on the clock", "ms", "vm.boot.clock"),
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
    for name, work in [
        ("make", "make -j2"),
        ("imports", "Python imports"),
        ("status", "git status"),
        ("rg", "ripgrep"),
        ("checkout", "git checkout"),
        ("tar", "tar x"),
        ("tars", "Two tar x at once"),
    ]
    for row in [
        Row(f"job.{name}.bare", f"{work}, no sandbox", "ms"),
        Row(f"job.{name}.writes", f"{work}, writes", "ms", f"job.{name}.bare"),
        Row(f"job.{name}.all", f"{work}, all", "ms", f"job.{name}.bare"),
    ]
] + [
    Row("job.tars.writes", "Two writers against one", "ms", "job.tar.writes"),
    Row("start.job", "Added to a warm job", "ms", less="start.alone"),
    Row("memory.sbx", "Added to an idle sandbox", "KiB", less="memory.alone"),
    Row("denies.999", "A warm run with 999 denies", "ms"),
    Row("denies.9990", "A warm run with 9,990 denies", "ms", "denies.999"),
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
    Row("tls.download.secret", "Download, with a secret", "MB/s"),
    Row("tls.request.tunnel", "A request on a kept connection", "ms"),
    Row("tls.request.secret", "Added to that by a secret", "ms", less="tls.request.tunnel"),
]

WORKSPACES = [
    Row("workspace.direct.10000", "One cold direct run", "ms"),
    Row("workspace.overlay.10000", "One overlay run", "ms", "workspace.direct.10000"),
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

IMAGES = [
    row
    for name, label in [
        ("job", "Warm job through libsbx"),
        ("warm", "Warm sbxctl run"),
        ("cold", "Cold sbxctl run"),
    ]
    for row in [
        Row(f"image.{name}.host", f"{label}, on the host", "ms"),
        Row(f"image.{name}", f"{label}, in an image", "ms", f"image.{name}.host"),
    ]
]

SIZES = [
    Row("diff.memory", "diff of a million changes, resident", "MB"),
    Row("summary.rate", "audit summary", "MB/s"),
]

LIBSBX = "sdk.run.libsbx"
SDKS = [
    Row("sdk.load", "The machine's load", ""),
    Row(LIBSBX, "A command through libsbx", "ms"),
    Row("sdk.run.python.bubblewrap", "bubblewrap from Python", "ms"),
    Row("sdk.run.node.bubblewrap", "bubblewrap from Node", "ms"),
    *(
        row
        for name, peer in [("python", "python"), ("asyncio", "python"), ("node", "node")]
        for row in [
            Row(f"sdk.run.{name}", f"A command, {name}", "ms", f"sdk.run.{peer}.bubblewrap"),
            Row(f"sdk.run.{name}", "Added to libsbx's", "ms", less=LIBSBX),
        ]
    ),
    *(
        Row(f"sdk.{way}{verb}.{name}", f"64 MiB, {way}{verb}, {name}", "MB/s")
        for way in ("", "ssh.")
        for verb in ("write", "read")
        for name in ("python", "node")
    ),
    Row("sdk.ssh.cat", "64 MiB, ssh with cat", "MB/s"),
]

WASM = [
    Row("wasm.first.process", "Warm hello-world, program", "ms"),
    Row("wasm.first", "Warm hello-world, interpreted", "ms", "wasm.first.process"),
    Row("wasm.hello.process", "Warm hello-world, program again", "ms"),
    Row("wasm.hello", "Warm hello-world, compiled", "ms", "wasm.hello.process"),
] + [
    row
    for name, work in [("wasm.loop", "A compute loop"), ("wasm.calls", "Recursive calls")]
    for row in [
        Row(f"{name}.process", f"{work}, program", "ms"),
        Row(name, f"{work}, compiled", "ms", f"{name}.process"),
        Row(f"{name}.metered", f"{work}, compiled with limits.fuel", "ms", f"{name}.process"),
    ]
]

NATIVE: list[Section] = [
    ("Starting /bin/true", STARTS),
    ("Whole jobs", JOBS),
    ("From a policy's file to its table", COMPILING),
    ("A first start with no agent", FIRST_STARTS),
    ("Memory for each of 1,000", MEMORY),
    ("File operations", FILES),
    ("Supervision, on 20,000 files", SUPERVISOR),
    ("Through the proxy", PROXY),
    ("With a secret", SECRETS),
    ("Workspaces of 10,000 files; snapshots and forks against those of 1,000", WORKSPACES),
    ("Starting /bin/true in an image", IMAGES),
    ("Virtual machines, emulated unless this host has KVM", MACHINES),
    ("Large inputs", SIZES),
    ("Through the SDKs", SDKS),
    ("WebAssembly modules", WASM),
]


def added(call: str, where: str, label: str) -> Row:
    """What is added to a call, against the call itself."""
    bare = f"{call}.bare"
    return Row(f"{call}.{where}", label, "added", bare, less=bare, against_whole=True)


def guest_rows(kernel: str) -> list[Row]:
    bare, landlock = "open.bare", "open.landlock"
    return [
        Row(bare, "open and close", ""),
        Row(landlock, "open and close, Landlock", "added", less=bare),
        Row("open.filtered", "open and close, Landlock and seccomp", "added", landlock, less=bare),
        Row("open.preset", "open and close, default preset", "added", landlock, less=bare),
        Row("open.unsupervised", "open and close, no supervisor", "added", landlock, less=bare),
        Row("open.10", "open and close, 10 rules", "added", landlock, less=bare),
        Row("open.1000", "open and close, 1,000 rules", "added", "open.10", less=bare),
        added("open", "outside", "open and close, outside any sandbox"),
        added("create", "preset", "create, close and unlink"),
        added("create", "unsupervised", "create, close and unlink, no supervisor"),
        added("rename", "preset", "rename, there and back"),
        added("rename", "unsupervised", "rename, there and back, no supervisor"),
        added("exec", "preset", "spawn, exec and wait"),
        added("connect", "preset", "connect and accept on loopback"),
        added("build", "inside", "make, then git status, in millions"),
        Row("start.job", "Warm job through libsbx", "million", BARE),
        Row("globs.full", "Cold start, 15 globs on 100,000 files", "million", "globs.empty"),
        Row("load", "The agent's start, with loading and attaching", "million"),
    ]

# SPDX-License-Identifier: MIT
"""Times the SDKs' commands and files, interleaved with libsbx and bubblewrap: sdk.py SBXCTL"""
import asyncio
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

TESTS, BUILD = Path(__file__).parents[1], Path(sys.argv[1]).parents[1]
sys.path[:0] = [str(TESTS.parent / "sdk/python"), str(TESTS / "e2e")]
from sbx_sandbox import AsyncSandbox, Sandbox  # noqa: E402

TURNS, RUNS, FILE_TURNS, SIZE = 15, 25, 3, 64 << 20
# The kernel frees bubblewrap's namespaces later, which would slow the next way.
PAUSE = 0.05
ECHO, HERE = ["/bin/echo", "hello"], os.getcwd()
BUBBLEWRAP = "--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split()
BUBBLEWRAP += ["--bind", HERE, HERE]
DATA = os.urandom(SIZE)
Way = Callable[[int], list[float]]


def timed(work: Callable[[], object], expected: object) -> Way:
    def once() -> float:
        start = time.perf_counter()
        outcome = work()
        elapsed = time.perf_counter() - start
        assert outcome == expected
        return elapsed * 1e3

    return lambda count: [once() for _ in range(count)]


async def timed_with_asyncio(box: AsyncSandbox, count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        assert (await box.commands.run(ECHO)).stdout == "hello\n"
        times.append((time.perf_counter() - start) * 1e3)
    return times


def ask(runner: "subprocess.Popen[str]", work: str, count: int) -> list[float]:
    assert runner.stdout
    print(work, count, file=runner.stdin, flush=True)
    return [float(word) for word in runner.stdout.readline().split()]


def medians(ways: dict[str, Way], turns: int, runs: int, dropped: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(turns):
        for name, way in ways.items():
            times[name] += way(dropped + runs)[dropped:]
            time.sleep(PAUSE if "bubblewrap" in name else 0)
    return {name: statistics.median(values) for name, values in times.items()}


def measure(
    connect: list[str], library: "subprocess.Popen[str]", node: "subprocess.Popen[str]"
) -> None:
    loop = asyncio.new_event_loop()
    awaited = loop.run_until_complete(AsyncSandbox())
    here, far = Sandbox(), Sandbox(connect=connect, folder=HERE)
    bubblewrap = partial(subprocess.run, ["bwrap", *BUBBLEWRAP, *ECHO], capture_output=True)
    commands: dict[str, Way] = {
        "libsbx": partial(ask, library, "run"),
        "python": timed(lambda: here.commands.run(ECHO).stdout, "hello\n"),
        "asyncio": lambda count: loop.run_until_complete(timed_with_asyncio(awaited, count)),
        "node": partial(ask, node, "run"),
    }
    commands["python.bubblewrap"] = lambda _: timed(lambda: bubblewrap().stdout, b"hello\n")(4)
    commands["node.bubblewrap"] = lambda _: ask(node, "bubblewrap", 4)
    for name, ms in medians(commands, TURNS, RUNS, 1).items():
        print(f"sdk.run.{name}", ms)
    files: dict[str, Way] = {}
    for way, box in ("", here), ("ssh.", far):
        files[f"{way}write.python"] = timed(partial(box.files.write, "large", DATA), None)
        files[f"{way}read.python"] = timed(partial(box.files.read_bytes, "large"), DATA)
        files.update({f"{way}{v}.node": partial(ask, node, way + v) for v in ("write", "read")})
    fetch = partial(subprocess.run, [*connect[:2], "cat", "large"], stdout=subprocess.DEVNULL)
    files["ssh.cat"] = timed(lambda: fetch().returncode, 0)
    for name, ms in medians(files, FILE_TURNS, 1, 0).items():
        print(f"sdk.{name}", SIZE / ms / 1e3)
    print("sdk.load", os.getloadavg()[0])
    here.close()
    far.close()
    loop.run_until_complete(awaited.close())


def main(keys: str) -> None:
    os.environ["SBXCTL"] = sys.argv[1]
    # No SBX_SOCKET: the agent would not serve sshd's mount namespace.
    env = {"PATH": "/usr/bin:/bin", "HOME": keys}
    server = importlib.import_module("support.ssh").SshHost(keys, HERE, env)
    connect = [str(server.ssh), "build-host", sys.argv[1], "serve", "--enforcer", "landlock"]
    settings = json.dumps(
        {"echo": ECHO, "bubblewrap": BUBBLEWRAP, "connect": connect, "size": SIZE}
    )
    script = [str(TESTS / "bench/sdk.mjs"), str(BUILD / "sdk/typescript/dist/index.js"), settings]

    def start(*argv: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start("../bin/runner", sys.argv[1]) as library, start("node", *script) as node:
        measure(connect, library, node)
    server.close()


with tempfile.TemporaryDirectory() as folder:
    main(folder)

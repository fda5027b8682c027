# SPDX-License-Identifier: MIT
"""Measures clones and commands against a VM's cold boot: vm.py SBXCTL"""
import importlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
host, vm = map(importlib.import_module, ("support.host", "support.vm"))
FLAGS = vm.FLAGS

BOOTS, CLONES, COMMANDS = 3, 5, 31


def ctl(*words: str) -> tuple[str, float, float]:
    """Returns the output, the seconds on the clock, and the CPU time with its children's."""
    began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    out = subprocess.check_output([sys.argv[1], *words], text=True, stdin=subprocess.DEVNULL)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return out.strip(), time.monotonic() - began, used


def processes() -> set[int]:
    """Those below this script's agent, whose parent is this script's too."""
    return set(vm.descendants(os.getppid(), ("sbx-worker", "sbx-monitor", "sbx-vm", "qemu")))


def cpu_seconds(pids: set[int]) -> float:
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    ended = [
        Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[13:15] for pid in pids
    ]
    ticks = sum(int(number) for pair in ended for number in pair)
    nanoseconds = sum(int(path.read_text().split()[0]) for path in threads)
    return nanoseconds / 1e9 + ticks / os.sysconf("SC_CLK_TCK")


def own_mib(pids: set[int]) -> float:
    """The memory that no file backs, with the page tables."""
    lines = [line.split() for pid in pids for line in Path(f"/proc/{pid}/status").open()]
    return sum(int(line[1]) for line in lines if line[0] in ("RssAnon:", "VmPTE:")) / 1024


machines = Path.cwd().parent / "machines"
kernel = subprocess.check_output([host.SOURCE / "scripts/kernel", "vm"], text=True).strip()
shutil.copytree(kernel, machines / "kernel-vm")
os.environ["SBX_VM_DIR"] = str(machines)
figures: dict[str, list[float]] = {}


def note(name: str, value: float) -> None:
    figures.setdefault(f"vm.{name}", []).append(value)


for _ in range(BOOTS):
    for template in machines.glob("template-*"):
        shutil.rmtree(template)
    # The boot is the client's child. The time on the clock also has one clone's.
    box, seconds, used = ctl("create", *FLAGS)
    ctl("destroy", box)
    note("boot.clock", seconds * 1e3)
    note("boot.cpu", used * 1e3)

for turn in range(CLONES):
    before = processes()
    box, seconds, used = ctl("create", *FLAGS, "--workspace", "overlay")
    own = processes() - before
    note("clone.clock", seconds * 1e3)
    note("clone.cpu", (used + cpu_seconds(own)) * 1e3)
    note("clone.memory", own_mib(own))
    if turn == CLONES - 1:
        ctl("exec", box, "--", "true")
        began = cpu_seconds(own)
        runs = [ctl("exec", box, "--", "true") for _ in range(COMMANDS)]
        note("command.clock", statistics.median(run[1] for run in runs) * 1e3)
        used = cpu_seconds(own) - began + sum(run[2] for run in runs)
        note("command.cpu", used / COMMANDS * 1e3)
    ctl("destroy", box)

for name, values in figures.items():
    print(name, statistics.median(values))

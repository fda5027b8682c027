# SPDX-License-Identifier: MIT
"""Snapshots and forks of a virtual machine keep its memory and processes."""
import json
import time

import pytest

from support.client import PYTHON
from support.sandbox import Sandbox

pytestmark = pytest.mark.native

# It keeps a file open, so that a clone has to find that again.
INTERPRETER = """import os, time
log = open("log", "a", buffering=1)
while True:
    try:
        result = eval(open("/tmp/in").read())
    except OSError as error:
        result = error.strerror
    print(result, file=log)
    with open("/tmp/out", "w") as out:
        print(result, file=out)"""


class Interpreter(Sandbox):
    def __init__(self, client, *words):
        self.client, self.id = client, client.ctl(*words).ok().strip()

    def ask(self, text):
        script = 'echo "$0" >/tmp/in; read -r line </tmp/out; echo "$line"'
        return self.exec(["sh", "-c", script, text]).ok().strip()


@pytest.fixture
def first(vm, closing):
    box = closing(Interpreter(vm, "create", "--workspace", "overlay"))
    box.exec("mkfifo /tmp/in /tmp/out").ok()
    box.job("start", "--", *PYTHON, "-c", INTERPRETER).ok()
    assert box.ask("(x := 41)") == "41"
    return box


def test_variables_survive_and_forks_part_ways(vm, first, closing):
    snapshot = vm.ctl("snapshot", first.id).ok().strip()
    assert first.ask("(x := x + 1)") == "42"
    fork = closing(Interpreter(vm, "fork", first.id))
    assert (fork.ask("(x := x * 2)"), first.ask("x")) == ("84", "42")
    assert fork.exec("cat log").ok() == "41\n42\n84\n" and not vm.path("log").exists()

    vm.ctl("restore", first.id, snapshot).ok()
    began = time.time()
    x, now = first.ask("x, time.time()").strip("()").split(", ")
    assert x == "41" and began - 1 < float(now) < time.time()


@pytest.mark.more_vm
def test_warm_copies_get_their_own_entropy(vm, first, closing):
    snapshot = vm.ctl("snapshot", first.id).ok().strip()
    vm.sandbox_flags = ()
    assert vm.ctl("pool", "warm", "--from", snapshot, "-n", "2").ok() == "2 idle\n"
    copies = [closing(Interpreter(vm, "create", "--from", snapshot)) for _ in range(2)]
    answers = [copy.ask("x, os.urandom(8).hex()") for copy in copies]
    assert answers[0] != answers[1] and all(answer.startswith("(41, ") for answer in answers)
    again = closing(Interpreter(vm, "fork", copies[0].id))
    assert again.ask("x") == "41"


@pytest.mark.more_vm
def test_a_file_that_has_changed_since_is_not_taken_for_the_open_one(vm, first, closing):
    for name in "same", "other":
        vm.write(vm.outside / name, name)
        first.ask(f"({name} := os.open('{vm.outside / name}', os.O_RDONLY))")
    snapshot = vm.ctl("snapshot", first.id).ok().strip()
    vm.write(vm.outside / "other", "replaced")
    vm.ctl("restore", first.id, snapshot).ok()
    assert first.ask("os.read(same, 9)") == "b'same'"
    assert first.ask("os.read(other, 9)") == "Stale file handle"


def test_a_snapshot_that_does_not_fit_is_refused(vm, closing):
    box = closing(Sandbox(vm, "--workspace", "overlay"))
    snapshot = vm.ctl("snapshot", box.id).ok().strip()
    vm.sandbox_flags = ()
    vm.run("true", "workspace", ["--from", snapshot]).failed(125, "holds a virtual machine")
    [record] = vm.home.glob(f".local/state/*/snapshots.v1/{snapshot}/machine/record.json")
    saved = json.loads(record.read_text())
    record.chmod(0o600)
    box.exec("echo kept >/tmp/file").ok()
    for key, name in ("qemu", "QEMU"), ("cpu", "CPU"), ("version", "format"):
        record.write_text(json.dumps({**saved, key: "another"}))
        vm.ctl("restore", box.id, snapshot).failed(1, f"does not fit: its {name} was another")
    assert box.exec("cat /tmp/file").ok() == "kept\n"

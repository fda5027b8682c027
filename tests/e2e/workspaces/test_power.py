# SPDX-License-Identifier: MIT
"""Power cuts: a copy of a mounted loop device's image has only what had reached the disk."""
import os
import subprocess

import pytest

from support import git, host
from support.workspaces import OVERLAY, Work

pytestmark = [pytest.mark.guest, pytest.mark.slow]


class Machine:
    """The client's workspace and its store lie on one ext4."""

    def __init__(self, client):
        assert host.IN_GUEST
        self.client, self.image = client, client.outside / "image"
        self.top = client.mkdir(client.folder / "ext4")
        self.shell(f"truncate -s 48M {self.image} && mkfs.ext4 -q -m0 {self.image}")
        self.mount()
        client.own(self.top)
        client.workspace = client.mkdir(self.top / "work")
        self.work = Work(client)
        client.env["XDG_STATE_HOME"] = str(self.top)
        client.write("file", "old\n")
        os.sync()

    def shell(self, script):
        subprocess.run(script, shell=True, check=True, env={"PATH": "/usr/sbin:/usr/bin:/bin"})

    def mount(self):
        self.shell(f"mount -o loop,commit=3600 {self.image} {self.top}")

    def cut_power(self, *sandboxes):
        self.shell(f"cp {self.image} {self.image}.cut")
        for sandbox in sandboxes:
            self.work.ctl("discard", sandbox).ok()
        self.work.ctl("pool", "drain").ok()
        self.shell(f"umount --lazy {self.top} && mv {self.image}.cut {self.image}")
        self.mount()

    def close(self):
        self.shell(f"umount --lazy {self.top}")
        self.work.close()


@pytest.fixture
def machine(user, closing):
    return closing(Machine(user))


def test_what_was_synced_survives_and_nothing_torn_is_applied(machine):
    work = machine.work
    sandbox = work.create()
    work.exec(sandbox, "echo synced >new && sync new . && echo unsynced >file")
    machine.cut_power(sandbox)
    work.ctl("apply", sandbox).failed(1, "nothing was applied", "torn")
    assert machine.client.read("file") == "old\n"
    assert {change["conflict"] for change in work.json("diff", sandbox)} == {
        "a crash may have torn it"
    }
    assert work.states() == {sandbox: "kept"}
    work.ctl("apply", sandbox).failed(1, "--after-crash")
    work.ctl("apply", sandbox, "--after-crash").ok()
    assert machine.client.read("new") == "synced\n"


def test_a_finished_run_a_snapshot_and_an_apply_survive(machine):
    work, client = machine.work, machine.client
    finished = work.dry_run("echo run >>file; mkdir d; echo run >d/new")["id"]
    machine.cut_power()
    work.ctl("apply", finished).ok()
    machine.cut_power()
    assert client.unconfined("cat file d/new; ls -A").ok() == "old\nrun\nrun\nd\nfile\n"
    sandbox = work.create()
    work.exec(sandbox, "echo saved | tee file >/tmp/file")
    snapshot = work.new("snapshot", sandbox)
    machine.cut_power(sandbox)
    assert client.run("cat file /tmp/file", flags=["--from", snapshot]).ok() == "saved\nsaved\n"


def test_a_worktrees_commit_survives(machine):
    git.make_repository(machine.client)
    outcome = machine.client.run("echo new >file", flags=["--workspace", "worktree"])
    machine.cut_power()
    branch = outcome.result["workspace"]["branch"]
    assert machine.client.unconfined(f"git show {branch}:file").ok() == "new\n"


def test_an_overlay_that_has_filled_the_disk_is_applied(machine):
    outcome = machine.client.run("echo new >file; cat /dev/zero >large", flags=OVERLAY)
    outcome.failed(1, "No space left")
    machine.work.ctl("apply", outcome.result["sandbox"]).ok()
    assert machine.client.read("file") == "new\n"
    assert machine.client.path("large").stat().st_size > 20 << 20

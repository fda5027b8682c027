# SPDX-License-Identifier: MIT
"""What the first release stored still opens, whole.

stored/version-1.tar.gz was written by its programs, in ROOT. It has an overlay that was kept, a
snapshot of it, and a worktree whose sandbox ended without a release.
"""
import os
import struct
import time
from pathlib import Path

import pytest

from support.workspaces import Work

pytestmark = pytest.mark.native

ARCHIVE = Path(__file__).with_name("stored") / "version-1.tar.gz"
ROOT = b"/srv/v1"
CHANGES = {
    "edited": "modified",
    "folder/inner": "deleted",
    "folder/own": "added",
    "made": "added",
    "removed": "deleted",
}
START_AT, TOP_INODE_AT = 8, 32


@pytest.fixture
def work(user, closing):
    """Unpacks the archive, and gives it the paths, inodes and times of its new place."""
    unpack = ["tar", "--xattrs", "--xattrs-include=user.*", "-xzf", "-"]
    user.spawn(unpack, cwd=user.folder).finish(ARCHIVE.read_bytes()).ok()
    here = os.fsencode(user.folder)
    for path in user.folder.rglob("*"):
        if path.is_symlink():
            target = os.readlink(os.fsencode(path))
            path.unlink()
            path.symlink_to(os.fsdecode(target.replace(ROOT, here)))
        elif path.name == "baseline":
            data = bytearray(path.read_bytes())
            struct.pack_into("q", data, START_AT, time.time_ns())
            struct.pack_into("Q", data, TOP_INODE_AT, user.workspace.stat().st_ino)
            path.write_bytes(data)
        elif path.is_file() and ROOT in path.read_bytes():
            path.write_bytes(path.read_bytes().replace(ROOT, here))
    return closing(Work(user))


def stored_overlay(work):
    [overlay] = [it["id"] for it in work.json("workspace", "list") if it["kind"] == "overlay"]
    return overlay


def test_an_overlay_is_applied(work):
    overlay = stored_overlay(work)
    work.client.write("neighbour")
    assert work.diff(overlay) == CHANGES
    work.ctl("apply", overlay).ok()
    shown = work.client.unconfined("cat edited made folder/*; ls").ok()
    assert shown.split() == "old new made own edited folder made neighbour".split()


def test_an_overlay_knows_its_conflicts(work):
    overlay = stored_overlay(work)
    work.client.write("edited", "outside\n")
    work.ctl("apply", overlay).failed(1, "conflict in edited")


def test_a_snapshot_starts_a_sandbox(work):
    [snapshot] = work.json("snapshot", "list")
    sandbox = work.new("create", "--from", snapshot["snapshot"])
    assert work.exec(sandbox, "cat /tmp/kept edited folder/*") == "kept\nold\nnew\nown\n"
    assert work.diff(sandbox) == CHANGES


def test_a_worktree_is_committed(work):
    assert [it["kind"] for it in work.json("workspace", "list")] == ["overlay"]
    script = "git log --format= --name-only --branches=sbx ^main; git worktree list | wc -l"
    assert work.client.unconfined(script, cwd=work.client.outside).ok() == "more\nfile\n1\n"

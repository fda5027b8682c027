# SPDX-License-Identifier: MIT
"""Before Linux 6.6, tmpfs cannot hold the changes to a root. scripts/test-images boots 6.1."""
import os
import subprocess

import pytest
from support.checks import assert_refused, assert_reported
from support.process import wait_until

pytestmark = [pytest.mark.debian, pytest.mark.guest]


@pytest.fixture
def state(new_folder):
    """A folder on ext4 that anyone may write."""
    folder = new_folder()
    script = "truncate -s 48M disk && mkfs.ext4 -q disk && mkdir top && mount -o loop disk top"
    subprocess.run(script, shell=True, check=True, cwd=folder, env={"PATH": "/usr/sbin:/usr/bin"})
    (folder / "top").chmod(0o1777)
    yield folder / "top"
    subprocess.run(["umount", "--lazy", folder / "top"], check=True)


def test_changes_go_to_the_store_and_are_cleared_away(either, busybox, state):
    client, policy = either, {"image": busybox, "fs": {"deny_read": ["/etc/motd"]}}
    client.env["XDG_STATE_HOME"] = str(state)
    spill = state / "sbx-workspaces/images.v1/spill"
    client.ctl("image", "pull", busybox).ok()
    script = "ls /srv/old; rm -r /srv/old && mkdir /srv/old && ls /srv/old && echo made >made"
    for _ in range(2):
        outcome = client.run(f"{script}; cat /etc/motd made", policy)
        assert outcome.failed(1, "Permission denied").out == "file\nmade\n"
        assert_reported(outcome, ("read", "/etc/motd"))
    assert list(spill.glob("*/upper/srv/old"))

    def is_cleared():
        client.ctl("image", "prune").ok()
        return not list(spill.glob("*/upper/srv"))

    wait_until(is_cleared, "the changes are gone")
    assert client.agent or os.listdir(spill) == []


def test_a_store_that_cannot_hold_them_is_refused(lone_user, busybox):
    """A guest's own disk is an overlay."""
    assert_refused(lone_user, {"image": busybox}, "set XDG_STATE_HOME to a folder on ext4")

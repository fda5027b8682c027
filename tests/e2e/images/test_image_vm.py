# SPDX-License-Identifier: MIT
"""An image as the root of a virtual machine."""
import pytest

from support.checks import assert_reported

pytestmark = [pytest.mark.native, pytest.mark.root]


def test_a_vm_has_the_images_root_and_the_hosts_rules(machines, lone_user, busybox):
    machines.adopt(lone_user)
    script = """cat /etc/motd; id -u; echo $FROM; echo new >/etc/motd; chown 5:5 /etc/motd
        cat /etc/motd; echo made >file; echo >.envrc"""
    outcome = lone_user.run(script, flags=["--image", busybox]).failed(1, "Permission denied")
    assert outcome.out == "from the image\n0\nimage\nnew\n" and lone_user.read("file") == "made\n"
    assert outcome.result["isolation"] == "vm"
    assert_reported(outcome, ("write", lone_user.path(".envrc")))

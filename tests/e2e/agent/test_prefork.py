# SPDX-License-Identifier: MIT
"""The prefork that an agent keeps ready, and the host's mounts."""
import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from support import host
from support.checks import assert_answers
from support.process import wait_until

pytestmark = pytest.mark.guest

EVERYTHING = {"extends": [], "fs": {"write": ["/"]}}
LIBC = ctypes.CDLL(None)
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH = 24, 1, 2
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_O_TRACEEXIT = 17, 0x4206, 0x40


@contextlib.contextmanager
def kernel_file_system(folder):
    subprocess.run(["mount", "-t", "bpf", "-o", "mode=777", "e2e", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def assert_sealed(client, name):
    client.path(f"{name}/outside").mkdir()
    expected = {
        f"os.stat('{name}/outside')": "ok",
        f"os.mkdir('{name}/inside')": "EACCES",
    }
    assert_answers(client.probe(expected, EVERYTHING), expected)


def test_a_cold_start_sees_and_seals_what_was_mounted_meanwhile(sbx):
    sbx.run("mkdir kernel kernel/plain").ok()
    with kernel_file_system(sbx.path("kernel")):
        assert_sealed(sbx, "kernel")


def lose_access_to_others_folders():
    for capability in (CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH):
        assert not LIBC.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)


def test_what_only_the_caller_reaches_is_sealed_too(new_agent, new_client):
    agent = new_agent().start(preexec_fn=lose_access_to_others_folders)
    user = new_client(agent, host.USER)
    try:
        user.run("mkdir -m 700 own own/kernel own/kernel/plain").ok()
        with kernel_file_system(user.path("own/kernel")):
            assert_sealed(user, "own/kernel")
    finally:
        # It could not remove its user's cgroups.
        agent.kill()
        agent.tear_down()


def test_a_prefork_that_is_slow_to_exit_holds_nobody_up(new_agent, new_client):
    agent = new_agent().start()
    client, pid = new_client(agent), agent.process.pid
    prefork = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    assert not LIBC.ptrace(PTRACE_SEIZE, prefork, None, ctypes.c_void_p(PTRACE_O_TRACEEXIT))
    try:
        with kernel_file_system(client.outside):
            assert client.run("echo ran").ok() == "ran\n"
        assert os.WIFSTOPPED(os.waitpid(prefork, 0)[1])
    finally:
        LIBC.ptrace(PTRACE_DETACH, prefork, None, None)
    wait_until(lambda: not Path(f"/proc/{prefork}").exists(), "the prefork is reaped")

# SPDX-License-Identifier: MIT
"""Exec rules."""
import re
import shutil
from pathlib import Path

from support.checks import assert_confined, assert_reported, is_unenforced

LOADER = re.search(r"/\S*/ld-linux\S*", Path("/proc/self/maps").read_text())[0]


def test_allow_list(either):
    shutil.copy("/usr/bin/true", either.path("copy"))
    either.write("bin/shell-script", "#!/bin/sh\n", 0o755)
    either.write("bin/true-script", "#!/usr/bin/true\n", 0o755)
    expected = {
        "runs('/usr/bin/true')": "ok",
        "runs('bin/true-script')": "ok",
        "runs('/usr/bin/sleep', '0')": "EACCES",
        "runs('./copy')": "EACCES",
        "runs('bin/shell-script')": "EACCES",
        "runs_from_memory('/usr/bin/true')": "EACCES" if either.bpf else "ENOSYS",
        f"runs('{LOADER}', '/usr/bin/true')": "EACCES",
    }
    policy = {"exec": {"allow": ["/usr/bin/python3", "/usr/bin/true", "bin"]}}
    outcome = assert_confined(either, expected, policy)
    assert_reported(outcome, ("exec", "/usr/bin/sleep", "no grant: exec.allow"))
    assert is_unenforced(outcome, "exec.allow") == (not either.bpf)


def test_private_folders_are_no_way_round_an_allow_list(sbx):
    script = "for d in /tmp /var/tmp /dev/shm; do cp /usr/bin/true $d; $d/true; echo $?; done"
    assert sbx.run(script).ok().split() == ["0"] * 3
    assert sbx.run(script, {"exec": {"allow": ["/usr/bin"]}}).ok().split() == ["126"] * 3


def test_a_denied_command_gives_126(sbx):
    policy = sbx.policy({"exec": {"deny": ["/bin/true"]}})
    outcome = sbx.run(["true"], policy).failed(126, "true")
    assert_reported(outcome, ("exec", "/usr/bin/true", "exec.deny: /bin/true"))
    assert sbx.run("/bin/true; echo $?; /bin/echo other", policy).ok() == "126\nother\n"
    sbx.run(["true"], {"exec": {"allow": []}}).failed(126, "true")

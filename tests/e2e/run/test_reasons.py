# SPDX-License-Identifier: MIT
"""What cannot work in a sandbox says why, and does not blame the host."""
import platform
import struct

import pytest

from support.checks import assert_reported

pytestmark = pytest.mark.any_kernel
native = pytest.mark.native
INSIDE = "this runs inside an sbx sandbox"
NO_NESTING = ("other", "a user namespace", "floor: no sandbox inside a sandbox")


def program_of_32_bits(status):
    """An ELF file with one segment, whose code is exit(STATUS)."""
    base, head_size = 0x8048000, 52 + 32
    if platform.machine() == "aarch64":
        machine, flags = 40, 0x05000000  # Arm, with the EABI
        code = struct.pack("<3I", 0xE3A00000 | status, 0xE3A07001, 0xEF000000)
    else:
        machine, flags = 3, 0
        code = b"\xb8\x01\0\0\0\xbb" + struct.pack("<I", status) + b"\xcd\x80"
    size = head_size + len(code)
    header = struct.pack(
        "<2H5I6H", 2, machine, 1, base + head_size, 52, 0, flags, 52, 32, 1, 0, 0, 0
    )
    segment = struct.pack("<8I", 1, 0, base, base, size, size, 5, 4096)
    return b"\x7fELF\1\1\1".ljust(16, b"\0") + header + segment + code


def test_a_32_bit_program(either):
    program = either.write("old", program_of_32_bits(7), 0o755)
    either.unconfined([program]).failed(7)
    for command in ([program], "./old || exit"):
        outcome = either.run(command).failed(159, "sbx ends a 32-bit program")
        assert "32-bit" in outcome.result["warnings"][0]
    assert either.run("exit 7").failed(7).err == ""


def test_bubblewrap_and_unshare(user):
    bwrap = ["bwrap", "--unshare-user", "--ro-bind", "/", "/", "true"]
    for command in (bwrap, ["unshare", "--user", "true"]):
        user.unconfined(command).ok()
        assert_reported(user.run(command).failed(1, NO_NESTING[2]), NO_NESTING)
    user.run(command, flags=["--no-supervisor"]).failed(1, "Operation not permitted")


def test_sbxctl(sbx):
    sbxctl = sbx.prefix / "bin/sbxctl"
    sbx.unconfined([sbxctl, "run", "--", "true"]).ok()
    for flags in ([], ["-e", "SBX_SOCKET"]):
        outcome = sbx.run([sbxctl, "run", "--", "true"], flags=flags).failed(125, INSIDE)
        assert "kernel" not in outcome.err and "sudo" not in outcome.err
    report = sbx.run([sbxctl, "doctor"]).failed(1).out
    assert INSIDE in report and "this host" not in report
    sbx.run([sbxctl, "policy", "explain", "workspace", "write", "file"]).ok()


@native
def test_a_projects_policy_is_mentioned_and_not_used(sbx):
    assert sbx.run("true").err == ""
    file = sbx.write("sbx.json", '{"extends": "workspace", "env": {"set": {"FROM": "project"}}}')
    for flags, name in (([], "sbx.json"), (["--allow-read", "/usr", "-C", sbx.workspace], file)):
        outcome = sbx.run("echo $FROM", flags=flags)
        assert outcome.ok() == "\n" and f"pass -p {name};" in outcome.err
    for policy, out in (("sbx.json", "project\n"), ("workspace", "\n")):
        outcome = sbx.run("echo $FROM", policy)
        assert (outcome.ok(), outcome.err) == (out, "")
    assert sbx.run("true", flags=["-C", sbx.outside]).err == ""

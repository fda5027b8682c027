# SPDX-License-Identifier: MIT
"""sbxctl run: status, arguments, stdio, the environment and the result."""
import json
import os
import signal

import pytest

from support import host
from support.checks import assert_refused

pytestmark = pytest.mark.any_kernel


@pytest.mark.parametrize(
    "script, status, number",
    [("exit 0", 0, None), ("exit 7", 7, None), ("exit 255", 255, None), ("kill -9 $$", 137, 9)],
)
def test_status_is_the_commands(sbx, script, status, number):
    outcome = sbx.run(script)
    assert (outcome.status, outcome.out) == (status, "")
    assert (outcome.result["exit_code"], outcome.result["signal"]) == (status, number)
    assert not outcome.result["oom_killed"] and not outcome.result["timed_out"]


def test_a_command_that_cannot_start_gives_126_or_127(sbx):
    sbx.write("plain", "#!/bin/sh\n")
    for command, status in (("./plain", 126), ("/usr", 126), ("./absent", 127), ("no-such", 127)):
        outcome = sbx.run([command]).failed(status, command)
        assert outcome.result["exit_code"] == status and outcome.result["error"]


def test_bad_usage_gives_125_and_runs_nothing(sbx):
    for flags, word in (
        (["--no-such-flag"], "--no-such-flag"),
        (["-p", "no-such-policy"], "no-such-policy"),
        (["-p", "./absent.json"], "absent.json"),
        (["-C", sbx.outside / "absent"], "absent"),
        (["-e", "=value"], "=value"),
        (["--timeout", "soon"], "soon"),
        (["--enforcer", "magic"], "magic"),
        (["--report", sbx.outside / "absent/report"], "absent/report"),
        (["--socket", sbx.outside / "absent.sock"], "absent.sock"),
    ):
        assert_refused(sbx, None, word, flags=flags)
    sbx.ctl("run").failed(125, "sbxctl")


def test_arguments_and_values_arrive_byte_for_byte(sbx):
    odd = [b"", b"\xff\xfe", b"a b\n\t\x1b", b"--json", "é€".encode(), b"\"\\$(x)'"]
    # Together they are larger than a frame of the wire protocol.
    arguments = odd + [b"x" * 130000] * 9
    script = 'printf "%s\\0" "$ODD" "$@"'
    outcome = sbx.run(["sh", "-c", script, "sh", *arguments], flags=["-e", b"ODD=\xff=\n"])
    assert os.fsencode(outcome.ok()).split(b"\0") == [b"\xff=\n", *arguments, b""]


def test_stdin_and_both_outputs_pass_unchanged(sbx):
    data = bytes(range(256)) * 2048
    outcome = sbx.run("cat; printf to-stderr >&2", input=data)
    assert os.fsencode(outcome.ok()) == data
    assert outcome.err == "to-stderr"


def test_redirected_files_reopen_with_no_more_access_than_they_have(either):
    source = either.write(either.outside / "in", "input\n")
    sink = either.write(either.outside / "out", "")
    script = "cat /dev/stdin >>/dev/stdout && echo direct && ! echo changed >>/dev/stdin"
    with open(source) as stdin, open(sink, "a") as stdout:
        either.run(script, stdin=stdin, stdout=stdout).ok()
    assert (sink.read_text(), source.read_text()) == ("input\ndirect\n", "input\n")


def test_pipes_reopen_through_dev(sbx):
    outcome = sbx.run("cat /dev/stdin >/dev/stdout; echo b >/dev/stderr", input=b"a\n")
    assert (outcome.ok(), outcome.err) == ("a\n", "b\n")


def test_closed_stdio_is_harmless_and_no_other_descriptor_leaks(sbx):
    run = f"'{sbx.prefix}/bin/sbxctl' run {' '.join(sbx.sandbox_flags)} -- sh -c"
    closed = sbx.unconfined(f"{run} 'echo lost; cat; echo ran >marker; exit 3' <&- >&- 2>&-")
    assert (closed.status, sbx.read("marker")) == (3, "ran\n")
    assert sbx.unconfined(f"{run} 'ls /proc/$$/fd; :' 7<marker").ok().split() == ["0", "1", "2"]


def test_a_reader_that_leaves_ends_the_command_with_sigpipe(sbx):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stdout:
        assert sbx.run(["yes"], stdout=stdout).status == 128 + signal.SIGPIPE


def test_umask_and_workspace_are_the_callers(sbx):
    folder = sbx.mkdir(sbx.outside / "with space, * and é")
    for mask in (0o027, 0o002):
        outcome = sbx.run(f"pwd; umask; : >{mask}", flags=["-C", folder], umask=mask)
        assert outcome.ok() == f"{folder}\n{mask:04o}\n"
        assert (folder / str(mask)).stat().st_mode & 0o777 == 0o666 & ~mask


def test_environment_is_cleared_but_for_what_is_named(either):
    kept = {"TERM": "dumb", "TZ": "UTC", "LC_TIME": "C", "USER": "u", "TOOL_A": "passed"}
    dropped = {"FAKE_TOKEN": "fake", "SSH_AUTH_SOCK": "/absent", "LD_BIND_NOW": "1"}
    policy = {
        "extends": [],
        "fs": {"read": ["/"]},
        "env": {"pass": ["TOOL_*"], "set": {"TOOL_B": "set", "TOOL_C": "set"}},
    }
    given = {**kept, **dropped, "TOOL_B": "passed"}
    outcome = either.run(["env"], policy, ["-e", "TOOL_C=flag"], env=given)
    seen = dict(line.split("=", 1) for line in outcome.ok().splitlines())
    always = {key: either.env[key] for key in ("PATH", "HOME", "LANG")}
    assert seen == {**always, **kept, "TOOL_B": "set", "TOOL_C": "flag"}


def test_report_has_every_field(sbx):
    outcome = sbx.run("echo out")
    result = outcome.result
    assert (outcome.ok(), outcome.err) == ("out\n", "")
    fixed = {
        "enforcer": sbx.enforcer,
        "exit_code": 0,
        "signal": None,
        "timed_out": False,
        "oom_killed": False,
        "denials": [],
        "denials_lost": 0,
        "limits_hit": [],
        "audit_gap": False,
        "isolation": "process",
        "error": None,
    }
    assert {key: result[key] for key in fixed} == fixed
    assert result["sandbox"] and result["elapsed_ms"] > 0 and result["cpu_ms"] >= 0
    assert "memory_peak" in result and "stdout" not in result
    old_landlock = not sbx.bpf and host.LANDLOCK_ABI < host.PATHNAME_SOCKETS_ABI
    assert result["unenforced"] == ["net.unix: only the listed sockets"] * old_landlock


def test_json_captures_both_outputs(sbx):
    script = r"cat; printf '\033\377\0end'; printf err >&2; exit 3"
    outcome = sbx.run(script, flags=["--json"], input="é\n".encode())
    result = json.loads(os.fsencode(outcome.out).decode("utf-8"))
    assert (outcome.status, result["exit_code"], result["stderr"]) == (3, 3, "err")
    assert result["stdout"].startswith("é\n") and result["stdout"].endswith("end")
    assert result["sandbox"] == outcome.result["sandbox"]


def test_denials_are_summarised_after_a_failure_or_a_write_in_vain(sbx):
    secret = sbx.write("secret")
    policy = sbx.policy({"fs": {"deny_read": ["secret"]}})
    assert sbx.run("cat secret 2>&-; true", policy).err == ""
    failure = sbx.run("for i in 1 2 3; do cat secret; done 2>&-", policy).failed(1)
    failure.failed(1, secret, "fs.deny_read: secret")
    assert len(failure.err.splitlines()) <= 3
    assert sum(denial["count"] for denial in failure.result["denials"]) == 3
    assert sbx.run("(true >../outside/file) 2>&-; true", policy).err == ""
    sbx.run("(true >secret) 2>&-; true", policy).failed(0, secret, "fs.deny_read: secret")
    sbx.run("cat secret 2>&-; true", policy, ["--explain"]).failed(0, secret)


@pytest.mark.native
def test_a_mistyped_command_gets_the_nearest_one(sbx):
    outcome = sbx.ctl("docter").failed(1, 'no command "docter"', 'the nearest is "doctor"')
    assert len(outcome.err.splitlines()) == 2

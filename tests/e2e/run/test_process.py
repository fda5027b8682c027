# SPDX-License-Identifier: MIT
"""Signals, terminals and timeouts, and that nothing outlives a run.

A run's stdout reaches its end only when every process that holds it is gone, so each finish()
here also proves that there is no survivor.
"""
import os
import random
import select
import signal
import time

import pytest

from support import host
from support.process import Stream


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1"])
def test_signals_are_forwarded(sbx, name):
    job = sbx.start(f"trap 'echo caught; exit 9' {name}; sleep 600 & echo ready; wait")
    job.out.until("ready\n")
    job.signal(signal.Signals[f"SIG{name}"])
    outcome = job.finish()
    assert (outcome.status, outcome.out) == (9, "caught\n")


def test_an_uncaught_signal_gives_128_plus_its_number(sbx):
    job = sbx.start("echo ready; exec sleep 600")
    job.out.until("ready\n")
    job.signal(signal.SIGTERM)
    assert job.finish().status == 143


def test_children_end_with_the_command(either):
    assert either.run("setsid sleep 600 & sleep 600 & echo done").ok() == "done\n"


def test_timeout_ends_a_child_that_left_the_session(either):
    script = "trap '' TERM; setsid sh -c 'echo held; exec sleep 600' & sleep 600"
    outcome = either.run(
        script, flags=["--timeout", "2s" if host.IN_GUEST or host.ALL_IN_VMS else "500ms"]
    )
    assert (outcome.status, outcome.out, outcome.result["exit_code"]) == (124, "held\n", 124)
    assert outcome.result["timed_out"] and outcome.result["limits_hit"] == ["timeout"]


def test_the_workspace_stays_empty_even_when_sbxctl_is_killed(either):
    job = either.start("ls -A; echo ready; setsid sleep 600 & sleep 600")
    assert job.out.line() == "ready"
    assert os.listdir(either.workspace) == []
    job.signal(signal.SIGKILL)
    job.out.rest()
    assert either.run("ls -A").ok() == ""
    assert os.listdir(either.workspace) == either.home_entries() == []


@pytest.mark.slow
def test_no_job_survives_a_sigkill_during_the_start(either):
    script = "setsid sleep 600 & echo ready; sleep 600"
    began = time.monotonic()
    job = either.start(script)
    job.out.until("ready\n")
    start_s = time.monotonic() - began
    chance = random.Random(1)
    for _ in range(20 if host.IN_GUEST else 200):
        job.signal(signal.SIGKILL)
        job.out.rest()
        job.close()
        job = either.start(script)
        # This picks the moment, and waits for nothing.
        select.select([job.out.fd], [], [], chance.uniform(0, start_s))
    job.out.until("ready\n")
    assert os.listdir(either.workspace) == []


def test_ctrl_c_ends_a_pipeline_and_a_resize_arrives(either, terminal, closing):
    os.mkfifo(either.path("alive"))
    alive = closing(open(os.open(either.own(either.path("alive")), os.O_NONBLOCK)))
    script = """exec 3>alive; stty size
        trap 'stty size; sleep 600 | { echo asleep; exec sleep 600; }' WINCH
        sleep 600 | sleep 600 & echo ready; wait"""
    modes = terminal.modes()
    job = either.start(script, **terminal.popen_options())
    assert terminal.until("ready\r\n") == "24 80\r\nready\r\n"
    terminal.resize(50, 132)
    assert terminal.until("asleep\r\n") == "50 132\r\nasleep\r\n"
    terminal.type("\x03")
    assert job.finish().status == 130
    Stream(alive.fileno()).rest()
    assert terminal.modes() == modes


def test_the_command_gets_a_terminal_of_its_own(sbx, terminal):
    script = "test -t 0 -a -t 1 -a -t 2 && stat -Lc %d /dev/stdin; read a </dev/tty; echo got $a"
    job = sbx.start(script, **terminal.popen_options())
    assert int(terminal.line()) != os.fstat(terminal.slave).st_dev
    terminal.type("typed\r")
    assert terminal.until("got typed\r\n") == "typed\r\ngot typed\r\n"
    job.finish().ok()


def test_only_the_streams_on_a_terminal_get_one(sbx, terminal):
    with open(sbx.outside / "out", "w") as stdout:
        options = {**terminal.popen_options(), "stdout": stdout}
        sbx.run("test -t 0 && test ! -t 1 && echo plain", **options).ok()
    assert (sbx.outside / "out").read_bytes() == b"plain\n"


def test_ctrl_z_stops_the_job_and_fg_resumes_it(sbx, terminal):
    sbx.write("job", "echo ready; read line; echo got $line; exit 5\n")
    script = f"""'{sbx.prefix}/bin/sbxctl' run {' '.join(sbx.sandbox_flags)} -- sh job
        echo stopped $?; read go; fg >/dev/null; echo ended $?"""
    modes = terminal.modes()
    shell = sbx.spawn(["sh", "-mc", script], **terminal.popen_options())
    terminal.until("ready\r\n")
    terminal.type("\x1a")
    terminal.until("stopped ")
    assert int(terminal.line()) - 128 in (signal.SIGTSTP, signal.SIGSTOP)
    assert terminal.modes() == modes
    terminal.type("go\rmore\r")
    terminal.until("got more")
    terminal.until("ended 5")
    shell.finish().ok()

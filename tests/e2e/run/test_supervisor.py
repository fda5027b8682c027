# SPDX-License-Identifier: MIT
"""For a user with no agent, the supervisor is sound, and commands do not notice it."""
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import git, host
from support.checks import assert_confined, assert_reported
from support.client import PYTHON

LEVELS = pytest.mark.parametrize("level", [[], ["--explain"]], ids=["writes", "all"])
ENV = {"fs": {"deny_read": ["**/.env*"]}}


def test_the_readmes_example(lone_user):
    readme = (host.SOURCE / "README.md").read_text()
    policy = lone_user.write("agent.json", re.search(r'\{[^`\n]*"\*\*/\.env\*".*\}', readme)[0])
    secret = lone_user.write(".env", "TOKEN=fake\n")
    outcome = lone_user.run(["cat", ".env"], policy).failed(1, "Permission denied")
    assert f"denied read of {secret} to cat (fs.deny_read: **/.env*)" in outcome.err
    assert outcome.out == "" and lone_user.run(["cat", ".env"]).ok() == "TOKEN=fake\n"


@pytest.mark.native
@pytest.mark.slow
@pytest.mark.parametrize(
    "swapped, way",
    [
        *(("path", "write"), ("symlink", "read"), ("parent", "unlink")),
        *(pytest.param("path", way, marks=pytest.mark.long) for way in ("read", "chmod", "unlink")),
        pytest.param("symlink", "chmod", marks=pytest.mark.long),
        pytest.param("parent", "write", marks=pytest.mark.long),
    ],
)
def test_no_swap_gets_a_denied_call_through(lone_user, swapped, way):
    def race(folder, run):
        lone_user.write(f"{folder}/open/file"), lone_user.write(f"{folder}/shut/file")
        outcome = run(f"cd {folder} && ../race {swapped} {way}")
        return list(map(int, outcome.ok().split()))

    shutil.copy(host.BUILD / "tests/e2e/programs/race", lone_user.workspace)
    policy = {"fs": {"deny_read" if way == "read" else "deny_write": ["*/shut/file"]}}
    allowed, through, denied = race("in", lambda script: lone_user.run(script, policy, patience=4))
    assert through == 0 and allowed > 100 and denied > 100
    assert race("out", lone_user.unconfined)[1] > 0


def test_a_path_that_is_too_long_to_resolve_does_not_run(lone_user):
    shutil.copy("/usr/bin/true", lone_user.path(".env-tool"))
    lone_user.path("far").symlink_to("./" * 2000)
    call = f"runs('/proc/self/cwd/far/{'./' * 200}.env-tool')"
    assert_confined(lone_user, {call: "ENAMETOOLONG", "runs('./.env-tool')": "EACCES"}, ENV)


def descendants(pid):
    children = [c for t in Path(f"/proc/{pid}/task").iterdir() for c in read_words(t / "children")]
    return [found for child in map(int, children) for found in (child, *descendants(child))]


def read_words(path):
    return path.read_text().split()


def test_without_its_supervisor_the_command_ends_and_is_told_why(lone_user):
    job = lone_user.start("echo ready; read go; echo >.mcp.json; echo >plain")
    job.out.until("ready\n")
    (worker,) = [
        pid
        for pid in descendants(job.pid)
        if read_words(Path(f"/proc/{pid}/comm")) == ["sbx-worker"]
    ]
    os.kill(worker, signal.SIGKILL)
    job.out.rest()
    job.finish().failed(125, "supervisor was killed")
    assert os.listdir(lone_user.workspace) == []


@LEVELS
def test_commands_cannot_reach_the_supervisor(lone_user, level):
    # It runs in PID 1, whose threads are started before the command.
    each = "' '.join({{tried(lambda: {}) for t in map(int, os.listdir('/proc/1/task'))}})"
    expected = {
        each.format("opens(f'/proc/1/task/{t}/mem', os.O_RDWR)"): "EACCES",
        each.format("opens(f'/proc/{t}/environ')"): "EACCES",
        each.format("creates(f'/proc/{t}/cwd/tmp/made')"): "EACCES",
        each.format("opens(f'/proc/{t}/fd/0', os.O_WRONLY)"): "EACCES",
        each.format("calls('ptrace', 0x4206, t, 0, 0)"): "EPERM",
        each.format("os.setpriority(os.PRIO_PROCESS, t, 19)"): "EPERM",
        each.format("os.sched_setaffinity(t, [0])"): "EPERM",
    }
    assert lone_user.probe(expected, flags=level).answers == expected


MANY_CHILDREN = "i=0; while [ $i -lt 1500 ]; do : & : >f$i || exit; i=$((i+1)); done; wait"
PYTHON_CHILDREN = """import os, signal
signal.signal(signal.SIGCHLD, lambda *_: None)
for i in range(1500):
    os.posix_spawn("/bin/true", ["true"], {})
    os.mkdir(f"d{i}"); os.rename(f"d{i}", f"f{i}"); os.utime(f"f{i}")
"""
NODE_CHILDREN = """const fs = require("fs");
for (let i = 0; i < 1500; i++) {
    if (i % 3 == 0) require("child_process").spawn("true", {stdio: "ignore"});
    fs.mkdirSync("d" + i); fs.renameSync("d" + i, "f" + i);
}"""
MAKE_CHILDREN = "all: $(addprefix f,$(shell seq 1500))\nf%:\n\t$(file >$@)@true"


@pytest.mark.native
@pytest.mark.slow
@LEVELS
@pytest.mark.parametrize(
    "command",
    [
        ["busybox", "sh", "-c", MANY_CHILDREN],
        ["dash", "-c", MANY_CHILDREN],
        ["bash", "-c", MANY_CHILDREN],
        [*PYTHON, "-c", PYTHON_CHILDREN],
        ["node", "-e", NODE_CHILDREN],
        ["make", "-j16", "--eval", MAKE_CHILDREN],
    ],
    ids=lambda command: os.path.basename(command[0]),
)
def test_children_that_end_interrupt_no_call(lone_user, command, level):
    outcome = lone_user.run([shutil.which(command[0]), *command[1:]], flags=level)
    assert (outcome.ok(), outcome.err, len(os.listdir(lone_user.workspace))) == ("", "", 1500)


LOCKS = """import fcntl
for _ in range(300):
    with open("lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)"""
WAITS = """import os, signal
os.mkfifo("fifo")
signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    open("fifo", "w")
except ZeroDivisionError:
    print("interrupted")"""


@LEVELS
def test_calls_behave_as_the_kernels_own(lone_user, level):
    script = f"""set -e
        {" ".join(PYTHON)} -c '{LOCKS}'; {" ".join(PYTHON)} -c '{WAITS}'
        for i in 1 2 3; do echo $i >fifo & cat fifo; wait; done
        (umask 027; mkdir folder; : >file); stat -c %a folder file
        cp /bin/true new; ./new; echo piped | cat /dev/stdin; echo out >/dev/stdout
        exec 3>gone; rm gone; echo kept >/dev/fd/3; cat /proc/self/fd/3
    """
    inside = lone_user.run(script, flags=level).ok()
    assert inside.split() == "interrupted 1 2 3 750 640 piped out kept".split()


def test_a_rule_for_a_socket_keeps_no_file_from_moving(lone_user):
    lone_user.write("file"), lone_user.mkdir("run")
    calls = {"os.link('file', 'run/link')": "ok", "os.rename('file', 'run/file')": "ok"}
    assert lone_user.probe(calls, {"net": {"unix": ["run/socket"]}}).answers == calls


def test_landlock_looks_absent_rather_than_be_bypassed(lone_user):
    version = "calls('landlock_create_ruleset', 0, 0, 1)"
    assert_confined(lone_user, {version: "ENOSYS"})
    assert lone_user.probe([version], flags=["--no-supervisor"]).answers == {version: "ok"}


@pytest.mark.native
@LEVELS
def test_strace_and_gdb_work(lone_user, level):
    traced = lone_user.run("strace -f -e trace=%file sh -c 'mkdir made .codex'", flags=level)
    assert re.search(r'mkdir\("made".* = 0\n.*mkdir\(".codex".* EACCES', traced.err)
    steps = ["-ex", "catch syscall mkdir", "-ex", "run", "-ex", "continue", "-ex", "continue"]
    debugged = lone_user.run(["gdb", "-batch", *steps, "--args", "mkdir", "more"], flags=level)
    assert "call to syscall mkdir" in debugged.ok() and "exited normally" in debugged.out
    assert sorted(os.listdir(lone_user.workspace)) == ["made", "more"]


def test_commands_of_one_sandbox_see_each_other(user):
    box = user.ctl("create").ok().strip()
    first = user.start_ctl("exec", box, "--", "sh", "-c", "echo $$; read go")
    pid = first.out.line()
    traces = f"import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0))"
    script = f"readlink /proc/{pid}/cwd && head -c0 /proc/{pid}/environ"
    if host.YAMA_SCOPE == 0:
        script += f" && {' '.join(PYTHON)} -c '{traces}'"
    outcome = user.ctl("exec", box, "--", "sh", "-c", script)
    user.ctl("destroy", box).ok()
    assert outcome.ok() == f"{user.workspace}\n"


def test_a_deny_outlasts_sed_outside(either):
    secret = either.write(".env", "TOKEN=old\n")
    job = either.start("echo ready; read go; cat .env", {"fs": {"deny_read": [".env"]}})
    job.out.until("ready\n")
    either.unconfined("sed -i s/old/new/ .env").ok()
    assert job.finish(b"go\n").failed(1, secret, "fs.deny_read: .env").out == ""


def test_a_presets_deny_outlasts_a_replacement(either):
    key = either.write(either.home / ".netrc", "old\n")
    job = either.start("echo ready; read go; cat ~/.netrc ~/.aws/credentials")
    job.out.until("ready\n")
    either.unconfined(f"sed -i s/old/new/ {key}").ok()
    either.write(either.home / ".aws/credentials")
    outcome = job.finish(b"go\n").failed(1)
    assert (outcome.out, outcome.err.count("Permission denied")) == ("", 2)


def test_a_denied_tracked_file_does_not_look_changed(either):
    for name in (".env", "file"):
        os.utime(either.write(name), (1, 1))
    git.make_repository(either)
    either.run("echo new >file && git commit -qam second", ENV, git.FLAGS).ok()
    assert either.unconfined("git show --format= --name-only").ok() == "file\n"


def test_another_thread_can_be_named(either):
    script = """import ctypes, threading
done = threading.Event()
thread = threading.Thread(target=done.wait)
thread.start()
print(ctypes.CDLL(None).pthread_setname_np(ctypes.c_ulong(thread.ident), b"named"))
print(open(f"/proc/self/task/{thread.native_id}/comm").read(), end="")
done.set()"""
    assert either.run([*PYTHON, "-c", script]).ok() == "0\nnamed\n"


def test_the_callers_input_goes_on_where_the_command_stopped(either):
    lines = either.write(either.outside / "lines", "one\ntwo\n")
    run = f"'{either.prefix}/bin/sbxctl' run -- sh -c 'read a'"
    assert either.unconfined(f"{{ {run}; cat; }} <'{lines}'").ok() == "two\n"


def test_a_refused_address_is_explained(either):
    """It is one for documentation, and the sandbox has no route."""
    outcome = either.probe(["connects(('192.0.2.1', 80))"])
    assert list(outcome.answers.values()) == ["EACCES"]
    assert_reported(outcome, ("connect", "192.0.2.1:80", "no grant: net.allow"))


@pytest.mark.any_kernel
def test_a_flood_is_delivered_or_counted(lone_user):
    count = 2000 if host.IN_GUEST else 50000
    flood = f"[tried(lambda: os.mkdir(f'../outside/{{i}}')) for i in range({count})]"
    result = lone_user.probe([flood]).result
    assert sum(denial["count"] for denial in result["denials"]) + result["denials_lost"] == count
    summary = json.loads(lone_user.ctl("audit", "summary", "--json").ok())
    assert summary["denials"] + summary["lost"] == count and summary["denials"] >= 200

# SPDX-License-Identifier: MIT
"""What the caller hands to a command, or leaves in its reach, gives it nothing more."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import host
from support.checks import assert_refused
from support.process import wait_until

pytestmark = pytest.mark.any_kernel


def test_an_input_file_can_only_be_read(either):
    protected = either.write(".mcp.json", "first\nsecond\n", 0o600)
    hidden = either.write(either.home / ".netrc", "first\nsecond\n", 0o600)
    script = "cat; ! echo changed >/dev/stdin; ! chmod 666 /dev/stdin; true"
    for path in (protected, hidden):
        with open(path, "rb", buffering=0) as stdin:
            stdin.read(len("first\n"))
            assert either.run(script, stdin=stdin).ok() == "second\n"
        assert (path.read_text(), path.stat().st_mode & 0o777) == ("first\nsecond\n", 0o600)
    with open(protected, "rb") as stdin:
        either.unconfined(script, stdin=stdin).ok()
    assert (protected.read_text(), protected.stat().st_mode & 0o777) == ("changed\n", 0o666)


def test_a_report_is_never_written_through_what_a_command_left(sbx):
    victim = sbx.write(sbx.outside / "victim")
    plant = f"ln -sf {victim} report.json && ln -sfn {sbx.outside} out"
    for script in (plant, "true"):
        sbx.start(script, flags=["--report", "report.json"]).finish().ok()
        assert json.loads(sbx.read("report.json"))["exit_code"] == 0
        sbx.unconfined(plant).ok()
    sbx.start("true", flags=["--report", "out/victim"]).finish().failed(125, "out/victim")
    assert victim.read_text() == "text\n"


def test_the_agents_folders_cannot_be_moved_away(new_agent, new_client, new_folder):
    top = new_folder(host.USER)
    agent = new_agent(host.USER, enforcer="landlock", state_dir=str(top / "a/b/state")).start()
    client = new_client(agent, host.USER)
    script = "mkdir c && mv c d && ! mv a e && ! mv a/b a/e && ! touch a/b/state/file"
    assert "busy" in client.run(script, flags=["-C", top]).err
    assert sorted(os.listdir(top)) == ["a", "d"] and os.listdir(top / "a") == ["b"]
    client.unconfined("mv a e && mv e a", cwd=top).ok()


def test_jobs_can_be_listed_under_an_exec_allow_list(sbx):
    policy = {"exec": {"allow": ["/usr/bin"]}}
    # The worker passes lists in memfds, which such a policy takes from commands under landlock.
    sandbox = sbx.ctl("create", "-p", sbx.policy(policy)).ok().strip()
    assert json.loads(sbx.ctl("job", "list", sandbox, "--json").ok()) == []
    sbx.ctl("destroy", sandbox).ok()


def test_a_later_job_finds_the_terminals_as_they_were(sbx):
    look = "stat -c '%a %Y' /dev/pts /dev/pts/ptmx"
    for change in ("chmod 0 /dev/pts/ptmx", "touch -d @7 /dev/pts/ptmx", "touch -d @7 /dev/pts"):
        sbx.run(change)
        modes, times = zip(*map(str.split, sbx.run(look).ok().splitlines()))
        assert modes == ("755", "666") and "7" not in times


def test_a_command_that_stops_itself_does_not_stop_its_callers_caller(sbx, terminal):
    # Job control gives the inner shell a group of its own, which it shares with sbxctl.
    inner = f"'{sbx.prefix}/bin/sbxctl' run -- sh job </dev/tty & echo $! >pid; wait $!"
    sbx.write("job", "kill -STOP $$; echo resumed\n")
    sbx.write("inner", f"trap 'echo stopped too' TSTP; {inner}; echo status $?\n")
    shell = sbx.spawn(["sh", "-mc", "sh inner; true"], **terminal.popen_options())
    wait_until(lambda: is_stopped(sbx.path("pid")), "sbxctl to stop with its command")
    os.kill(int(sbx.read("pid")), signal.SIGCONT)
    assert terminal.until("status 0").split() == ["resumed", "status", "0"]
    shell.finish().ok()


def is_stopped(pid_file):
    pid = pid_file.read_text().strip() if pid_file.exists() else ""
    return bool(pid) and "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def test_closing_a_folder_does_not_hide_a_denied_file_from_the_next_run(user, lone_user):
    policy = {"fs": {"deny_read": ["folder/secret"]}}
    script = "chmod 755 folder; cat folder/secret"
    for client in (user, lone_user):
        client.write("folder/secret")
        client.run("chmod 0 folder", policy).ok()
        client.run(script, policy).failed(1, "Permission denied")
        assert client.unconfined(script).ok() == "text\n"


def test_closing_a_repository_stops_the_next_run(user):
    user.unconfined("git init -q --template= .").ok()
    user.run("chmod 0 .git").ok()
    assert_refused(user, None, "cannot protect the git repository", "hint: ")
    user.unconfined("chmod 755 .git").ok()
    user.run("true").ok()


@pytest.mark.guest
@pytest.mark.any_kernel
def test_the_home_of_an_account_from_a_directory_service_is_protected(user):
    """A static sbxctl asks getent, for which a script stands in here."""
    key = user.write(user.outside / ".ssh/key")
    entry = f"someone:x:{user.uid}:{user.uid}::{user.outside}:/bin/sh"
    getent = user.write(
        "getent", f'#!/bin/sh\n[ "$*" = "passwd {user.uid}" ] && echo {entry}', 0o755
    )
    user.run(["cat", key]).ok()
    subprocess.run(["mount", "--bind", getent, "/usr/bin/getent"], check=True)
    try:
        user.run(["cat", key]).failed(1, "Permission denied")
        user.write(getent, "#!/bin/sh\nkill $$", 0o755)
        user.run(["cat", key]).failed(125, "cannot look up this account's home")
    finally:
        subprocess.run(["umount", "/usr/bin/getent"], check=True)

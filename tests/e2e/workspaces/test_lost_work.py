# SPDX-License-Identifier: MIT
"""What a sandbox makes is never dropped in silence, and a dry run changes nothing real."""
import fcntl
import json
import os
import signal

import pytest

from support import git
from support.checks import assert_refused, assert_reported
from support.process import wait_until
from support.workspaces import OVERLAY, Work


@pytest.fixture
def work(user, closing):
    return closing(Work(user))


@pytest.mark.any_kernel
def test_git_moves_a_folder_in_an_overlay(work):
    client = work.client
    for name in ("old/a", "old/deep/b", "locked/key"):
        client.write(name)
    git.make_repository(client)
    script = "git mv old new && ! git mv locked open && git status --short --no-renames"
    outcome = client.run(script, {"fs": {"deny_write": ["locked/key"]}}, OVERLAY)
    assert outcome.ok().split() == "A new/a A new/deep/b D old/a D old/deep/b".split()
    work.ctl("apply", outcome.result["sandbox"]).ok()
    assert client.read("new/deep/b") == "text\n" and not client.path("old").exists()


@pytest.mark.slow
@pytest.mark.heavy
def test_an_overlay_of_a_linked_worktree_leaves_its_repository_alone(work):
    client = work.client
    git.make_repository(client, client.outside, f"git worktree add -q {client.workspace}")
    script = "git log --format=%s && git commit -qm dry --allow-empty"
    outcome = client.run(script, flags=[*OVERLAY, *git.FLAGS]).failed(128, "Permission denied")
    assert outcome.out == "first\n"
    assert_reported(outcome, ("write", client.outside / ".git/worktrees/work/index.lock"))
    assert client.run(script, flags=git.FLAGS).ok() == "first\n"


@pytest.mark.slow
@pytest.mark.heavy
def test_a_worktree_has_refs_of_its_own_and_names_what_it_leaves(work):
    client = work.client
    client.write(".gitignore", "build\n")
    git.make_repository(client, then="git commit -qm second --allow-empty")
    script = f"""git update-ref refs/heads/main HEAD~1 && echo made >build &&
        ! git -C {client.workspace} update-ref refs/heads/main HEAD~1"""
    outcome = client.run(script, flags=["--workspace", "worktree"]).failed(0, "build (ignored)")
    report = outcome.result["workspace"]
    assert report["left"] == [{"name": "build", "reason": "ignored"}]
    assert client.read(f"{report['checkout']}/build") == "made\n"
    assert client.unconfined("git log -1 --format=%s main").ok() == "second\n"


@pytest.mark.native
def test_a_restore_does_not_show_what_was_applied_since(work):
    work.client.write("file", "old\n")
    sandbox = work.create()
    work.exec(sandbox, "echo one >own")
    snapshot = work.new("snapshot", sandbox)
    work.exec(sandbox, "echo two >own")
    work.ctl("apply", sandbox).ok()
    work.ctl("restore", sandbox, snapshot).ok()
    assert work.exec(sandbox, "cat own; echo two >own; echo new >file") == "one\n"
    work.ctl("apply", sandbox).ok()
    work.ctl("restore", sandbox, snapshot).failed(1, "nothing was restored: file was applied")


@pytest.mark.native
def test_a_fork_ends_with_an_agent_that_is_killed_meanwhile(new_agent, new_client, closing):
    agent = new_agent().start()
    work = closing(Work(new_client(agent)))
    sandbox = work.create()
    work.exec(sandbox, "cd /tmp; touch $(seq 20000)")
    fork = work.client.start_ctl("fork", sandbox)
    wait_until(lambda: len(work.workers()) == 2, "the fork has a worker")
    fork.signal(signal.SIGSTOP)
    agent.kill()
    fork.signal(signal.SIGCONT)
    made = fork.finish().out.split()
    agent.start()
    wait_until(
        lambda: {item["sandbox"] for item in work.json("ps")} == {sandbox, *made},
        "no other is left",
    )


@pytest.mark.native
def test_a_suspended_snapshot_holds_up_only_its_own_sandbox(work):
    stuck, other = work.create(), work.create()
    work.exec(stuck, "cd /tmp; touch $(seq 20000)")
    snapshot = work.client.start_ctl("snapshot", stuck)
    wait_until(lambda: list(work.store.glob("snapshots.v1/*/layer")), "it copies")
    snapshot.signal(signal.SIGSTOP)
    work.new("snapshot", other)
    work.ctl("destroy", other).ok()
    snapshot.signal(signal.SIGCONT)
    snapshot.finish().ok()


@pytest.mark.native
def test_a_wait_for_a_lock_says_so(work):
    sandbox = work.dry_run("true >new")["id"]
    lock = os.open(work.store / "workspaces.v1" / sandbox, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    diff = work.client.start_ctl("diff", sandbox)
    diff.err.until(f"waiting up to 60 s for another process, which has {sandbox} locked")
    os.close(lock)
    assert diff.finish().ok().split() == ["added", "new"]


@pytest.mark.native
def test_a_report_goes_into_a_fifo_or_a_device(lone_user):
    lone_user.unconfined("mkfifo fifo").ok()
    reader = lone_user.spawn("cat fifo")
    lone_user.ctl("run", "--report", "fifo", "true").ok()
    assert json.loads(reader.finish().ok())["exit_code"] == 0 and lone_user.path("fifo").is_fifo()
    script = f"{lone_user.prefix}/bin/sbxctl run --report /dev/stdout true >out; cat out"
    assert json.loads(lone_user.unconfined(script).ok())["exit_code"] == 0


@pytest.mark.native
@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm"])
def test_a_private_folder_is_no_workspace(lone_user, folder):
    assert_refused(lone_user, None, f"cannot be {folder}", cwd=folder)


@pytest.mark.native
def test_the_agents_settings_may_start_with_the_home(lone_user):
    settings = {"state_dir": "~/st", "socket": "~/socket", "enforcer": "landlock"}
    config = lone_user.write("sbxd.json", json.dumps(settings))
    agent = lone_user.spawn([lone_user.prefix / "bin/sbxd", "--config", config])
    agent.err.until(f"serving {lone_user.home}/socket")
    agent.signal(signal.SIGTERM)
    agent.finish().ok()
    assert (lone_user.home / "st").is_dir() and os.listdir(lone_user.workspace) == ["sbxd.json"]


@pytest.mark.native
def test_conflicts_are_exact_in_a_tree_that_several_threads_list(work):
    files = [f"{a}/{b}/{c}/file" for a in "abcdef" for b in "ghijk" for c in "lmno"]
    for file in files:
        work.client.write(file)
    sandbox = work.dry_run("for file in */*/*/file; do echo inside >>$file; done")["id"]
    for file in files[::7]:
        work.client.write(file, "outside\n")
    changes = work.json("diff", sandbox)
    assert sorted(change["path"] for change in changes) == files
    assert sorted(change["path"] for change in changes if change.get("conflict")) == files[::7]

# SPDX-License-Identifier: MIT
"""Overlay workspaces through sbxctl. The unit tests have the details of diff and apply."""
import json
import os
import random
import shutil
import signal

import pytest

from support import git, host
from support.checks import assert_answers, assert_refused, assert_reported
from support.process import wait_until
from support.workspaces import OVERLAY, Disk, Work, changes, tree

EDITS = """set -e
echo new >>edited; echo made >made; rm removed; mv folder moved; chmod 755 script; ln -s made link
"""
EDITED = {
    "edited": "modified",
    "folder": "deleted",
    "folder/inner": "deleted",
    "link": "added",
    "made": "added",
    "moved": "added",
    "moved/inner": "added",
    "removed": "deleted",
    "script": "mode",
}


@pytest.fixture
def work(user, closing):
    return closing(Work(user))


@pytest.fixture(params=["user", pytest.param("lone_user", marks=pytest.mark.native)])
def any_work(request, closing):
    """With a root agent, and with none."""
    return closing(Work(request.getfixturevalue(request.param)))


def populate(client):
    for name in ("edited", "removed", "script", "folder/inner", "untouched"):
        client.write(name)


def holds_attributes(folder):
    try:
        os.setxattr(folder, "user.probe", b"")
    except OSError:
        return False
    return True


def test_an_overlay_works_or_says_what_the_store_lacks(work):
    client = work.client
    if not holds_attributes(work.store.parent):
        assert_refused(client, None, "user attributes", "XDG_STATE_HOME", flags=OVERLAY)
    else:
        report = work.dry_run("echo made >made")
        assert tree(client.workspace) == {}
        work.ctl("apply", report["id"]).ok()
        assert client.read("made") == "made\n"
    assert work.folders() == set()


@pytest.mark.any_kernel
def test_a_dry_run_changes_nothing_until_it_is_applied(any_work):
    client = any_work.client
    populate(client)
    before = tree(client.workspace)
    plain = client.outside / "plain"
    client.unconfined(f"cp -a . {plain} && cd {plain} && {EDITS}").ok()

    outcome = client.run(EDITS + "pwd", flags=OVERLAY)
    assert outcome.ok() == f"{client.workspace}\n"
    name, report = outcome.result["sandbox"], outcome.result["workspace"]
    outcome.failed(0, "9 changes", "edited", f"sbxctl apply {name}", f"sbxctl discard {name}")
    assert (report["id"], report["kept"], changes(report["changes"])) == (name, True, EDITED)
    assert tree(client.workspace) == before

    client.env["SBX_SOCKET"] = str(client.folder / "no-agent")
    assert " text\n+new\n" in client.ctl("diff", name, "--patch").ok()
    assert changes(any_work.json("apply", name)) == EDITED
    assert tree(client.workspace) == tree(plain)
    assert any_work.folders() == set()


@pytest.mark.native
def test_only_work_is_kept_until_it_is_discarded(any_work):
    client = any_work.client
    client.write("file")
    assert any_work.dry_run("cat file; touch file; : >made; rm made")["kept"] is False
    failed = client.run(": >made; exit 3", flags=OVERLAY).failed(3, "1 change is kept")
    name = failed.result["sandbox"]
    assert any_work.states() == {name: "kept"}
    assert client.ctl("diff", name).ok() == "added    made\n"
    client.ctl("discard", name).ok()
    assert any_work.folders() == set() and not client.path("made").exists()
    for verb in ("diff", "apply", "discard"):
        client.ctl(verb, name).failed(1, f'no workspace "{name}"')


@pytest.mark.native
def test_parallel_jobs_keep_apart_and_a_conflict_writes_nothing(work):
    client = work.client
    client.write("shared")
    script = "echo {0} >shared; : >own-{0}; echo ready; read go; cat shared; ls own-*"
    jobs = [client.start(script.format(n), flags=OVERLAY) for n in range(6)]
    for job in jobs:
        job.out.until("ready\n")
    for number, job in enumerate(jobs):
        assert job.finish(b"go\n").ok() == f"{number}\nown-{number}\n"
    first, second, *_ = work.states()
    work.ctl("apply", first).ok()
    applied = tree(client.workspace)
    work.ctl("apply", second).failed(1, "shared", f"sbxctl diff {second}")
    assert tree(client.workspace) == applied and len(applied) == 2
    assert "shared  (conflict: " in work.ctl("diff", second).ok()


@pytest.mark.slow
def test_a_running_sandbox_is_applied_again_and_again(work):
    client = work.client
    client.write("file")
    sandbox = work.create()
    for text in ("one", "two"):
        work.exec(sandbox, f"echo {text} >file")
        assert work.diff(sandbox) == {"file": "modified"}
        work.ctl("apply", sandbox).ok()
        assert client.read("file") == f"{text}\n"
    assert work.json("destroy", sandbox)["workspace"]["kept"] is False
    assert work.folders() == set() and work.workers() == []


def random_edits(seed, count=50):
    chance = random.Random(seed)

    def path():
        return "/".join(chance.choice("abc") for _ in range(chance.randint(1, 3)))

    verbs = [
        lambda: f"echo {chance.random()} >{path()}",
        lambda: f"echo more >>{path()}",
        lambda: f"mkdir -p {path()}",
        lambda: f"rm -rf {path()}",
        lambda: f"p={path()}; rm -rf $p; mkdir $p",
        # To a new name, since `mv` copies a folder of the real tree where it would rename another.
        lambda: f"a={path()} b={path()}; case $b/ in $a/*) ;; *) rm -rf $b; mv -T $a $b ;; esac",
        lambda: f"chmod {chance.choice(['700', '755', '750'])} {path()}",
        lambda: f"ln -sT ../absent/{chance.randint(0, 9)} {path()}",
    ]
    return "exec 2>/dev/null\n" + "\n".join(chance.choice(verbs)() for _ in range(count)) + "\n:"


@pytest.mark.native
def test_random_edits_come_out_as_in_a_plain_copy(work):
    client = work.client
    plain = client.mkdir(client.outside / "plain")
    for seed in range(5):
        client.unconfined(random_edits(seed), cwd=plain).ok()
        report = work.dry_run(random_edits(seed))
        work.ctl("apply", report["id"]).ok()
        assert tree(client.workspace) == tree(plain), f"seed {seed}"


@pytest.mark.any_kernel
def test_the_policy_holds_in_an_overlay_and_a_commit_works(any_work):
    client = any_work.client
    secret, deploy = client.write("secret"), client.write("deploy/script")
    git.make_repository(client)
    policy = {"fs": {"deny_read": ["secret"], "deny_write": ["deploy"]}}
    script = """
        for path in secret deploy/script .git/config .git/hooks/pre-commit made; do
            (: >>$path) 2>/dev/null && echo $path
        done
        cat secret 2>/dev/null; git add made && git commit -qm second
    """
    outcome = client.run(script, policy, [*OVERLAY, *git.FLAGS])
    assert outcome.ok() == "made\n"
    hook = client.path(".git/hooks/pre-commit")
    assert_reported(outcome, ("read", secret), ("write", deploy), ("write", hook))
    assert client.unconfined("git log --format=%s").ok() == "first\n"
    client.ctl("apply", outcome.result["sandbox"]).ok()
    assert client.unconfined("git log --format=%s; git status -s").ok() == "second\nfirst\n"


@pytest.mark.native
def test_apply_refuses_what_landlock_could_not(lone_user, closing):
    work = closing(Work(lone_user))
    policy = lone_user.policy({})
    name = work.dry_run(": >fine; echo harm >.bashrc", policy, ["--no-supervisor"])["id"]
    policy.unlink()
    work.ctl("apply", name).failed(1, ".bashrc", "fs.deny_write")
    assert tree(lone_user.workspace) == {}


@pytest.mark.any_kernel
def test_no_policy_opens_the_store(work):
    client = work.client
    name = work.dry_run("echo private >made")["id"]
    held = work.store / "workspaces.v1" / name / "layer/upper/made"
    script = f"""
        cat {held}; echo more >>{held}; ls {work.store}; mkdir {work.store}/new && echo made
        mv -T {work.store} {work.store}2 && echo moved
        perl -e 'rename "{work.store.parent}", "{work.store.parent}2" and print "moved"'
        : >{work.store.parent}/beside
    """
    everything = {"extends": [], "fs": {"write": [client.folder, held], "read": ["/"]}}
    for policy in (everything, {**everything, "mode": "audit"}):
        outcome = client.run(script, policy).failed(0, "Permission denied")
        assert outcome.out == ""
    assert client.unconfined(f"cat {held}").ok() == "private\n"


@pytest.mark.any_kernel
def test_a_store_that_is_yet_to_be_made_cannot_be_planted(sbx):
    state = sbx.mkdir(sbx.home / ".local/state")
    script = f"mkdir {state}/beside && mkdir -p {state}/sbx-workspaces/workspaces.v1"
    sbx.run(script, {"fs": {"write": [state]}}).failed(1, "Permission denied")
    assert (state / "beside").exists() and not (state / "sbx-workspaces/workspaces.v1").exists()


@pytest.mark.slow
def test_a_worktree_is_all_that_its_sandbox_sees_of_the_store(work):
    client = work.client
    git.make_repository(client)
    other = work.store / "workspaces.v1" / work.dry_run(": >made")["id"]
    script = f"ls {other}; cat ../record; : >../beside; echo done"
    policy = {"mode": "audit"}
    outcome = client.run(f": >own; ({script})", policy, ["--workspace", "worktree"])
    assert outcome.status == 2 and outcome.out == ""
    branch = outcome.result["workspace"]["branch"]
    assert f"the branch {branch}" in outcome.err
    assert client.unconfined(f"git ls-tree --name-only {branch}").ok() == "own\n"


@pytest.mark.native
def test_the_home_folder_can_be_the_workspace(any_work):
    client = any_work.client
    calls = {f"creates('{client.home}/made')": "ok", f"os.listdir('{any_work.store}')": "EACCES"}
    outcome = client.probe(calls, flags=[*OVERLAY, "-C", client.home])
    assert_answers(outcome, calls)
    assert changes(any_work.json("apply", outcome.result["sandbox"])) == {"made": "added"}


@pytest.mark.native
def test_a_killed_client_loses_no_work(any_work):
    client = any_work.client
    for script in (": >made", ":"):
        job = client.start(f"{script}; echo ready; read never", flags=OVERLAY)
        job.out.until("ready\n")
        job.signal(signal.SIGKILL)
        job.out.rest()
    wait_until(lambda: list(any_work.states().values()) == ["kept"], "both are released")
    client.ctl("apply", *any_work.states()).ok()
    assert client.path("made").exists()


@pytest.mark.native
def test_an_expired_sandbox_is_released_by_a_later_call(work):
    work.create("--lifetime", "1ms")
    wait_until(lambda: work.states() == {}, "it is released")
    assert work.folders() == set()


@pytest.mark.native
def test_release_runs_when_the_agent_has_gone(new_agent, new_client, closing):
    agent = new_agent().start()
    work = closing(Work(new_client(agent, host.USER)))
    sandbox = work.create()
    work.exec(sandbox, ": >made")
    (worker,) = work.workers()
    agent.kill()
    assert work.states() == {sandbox: "running"}
    work.ctl("destroy", sandbox).failed(0, "added    made", f"sbxctl apply {sandbox}")
    wait_until(lambda: not os.path.exists(f"/proc/{worker}/ns/mnt"), "the worker is gone")
    work.ctl("apply", sandbox).ok()
    assert work.client.path("made").exists()


@pytest.mark.native
def test_bad_requests_are_refused_and_leave_nothing(work):
    client = work.client
    assert_refused(client, None, "no kind of workspace", flags=["--workspace", "/some/folder"])
    assert_refused(client, None, 'no snapshot "../x"', flags=["--from", "../x"])
    place = {"XDG_STATE_HOME": "/proc/absent"}
    assert_refused(client, None, "cannot store workspaces", flags=OVERLAY, env=place)
    assert "workspace" not in client.run(":", flags=["--workspace", "direct"], env=place).result
    client.ctl("diff", "..").failed(1, 'no workspace ".."')
    assert work.folders() == set()

    name = work.dry_run(r": >$(printf '\033[2J')")["id"]
    assert work.ctl("diff", name).ok() == "added    \\x1b[2J\n"
    record = work.store / "workspaces.v1" / name / "record"
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 2}))
    work.ctl("apply", name).failed(1, "another version")
    assert work.states() == {name: "damaged"}


@pytest.mark.native
def test_a_start_that_finds_no_worker_leaves_nothing(new_agent, new_client, closing):
    work = closing(Work(new_client(new_agent(pool={"max_workers": 1}).start(), host.USER)))
    first = work.create()
    work.ctl("create", *OVERLAY, "--timeout", "20ms").failed(1)
    assert work.folders() == {first} and len(work.workers()) == 1


@pytest.mark.guest
@pytest.mark.slow
def test_a_mount_that_cannot_work_leaves_nothing(work, closing):
    client = work.client
    on_overlayfs = {"XDG_STATE_HOME": str(client.outside)}
    assert_refused(client, None, "on overlayfs", flags=OVERLAY, env=on_overlayfs)
    closing(Disk(client.mkdir("mounted"), client.identity))
    assert_refused(client, None, "mounted below the workspace", flags=OVERLAY)
    assert work.folders() == set() and work.workers() == []


@pytest.mark.guest
@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_loses_nothing(work, closing):
    client = work.client
    project = closing(Disk(client.workspace, client.identity, "1m"))
    client.write("file")
    name = work.dry_run("echo new >file; head -c 200000 /dev/zero >large")["id"]
    project.fill(spare=65536)
    before = tree(client.workspace)
    work.ctl("apply", name).failed(1, "No space left on device")
    assert tree(client.workspace) == before
    project.free()

    work.disk.fill()
    assert_refused(client, None, "No space left on device", flags=OVERLAY)
    assert work.folders() == {name} and work.workers() == []
    work.disk.free()
    work.ctl("apply", name).ok()
    assert client.read("file") == "new\n"


@pytest.mark.native
def test_changes_outlast_their_folder(work):
    client = work.client
    project = client.mkdir(client.outside / "project")
    name = work.dry_run(": >made", flags=["-C", project])["id"]
    shutil.rmtree(project)
    work.ctl("apply", name).failed(1, f"cannot open {project}")
    assert work.states() == {name: "kept"}


@pytest.mark.native
def test_a_sandbox_from_before_the_first_overlay_cannot_see_it(work):
    work.client.mkdir(work.store.parent)
    job = work.client.start(f"echo ready; read go; ls {work.store}")
    job.out.until("ready\n")
    work.dry_run(": >made")
    assert job.finish(b"go\n").failed(2, "Permission denied").out == ""
    assert "workspaces.v1" in work.client.unconfined(f"ls {work.store}").ok().split()

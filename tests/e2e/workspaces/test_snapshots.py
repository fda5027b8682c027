# SPDX-License-Identifier: MIT
"""Snapshots, restore and fork."""
import pytest

from support import host
from support.checks import assert_refused
from support.workspaces import Work, tree

PLACES = "file /tmp/file /var/tmp/file /dev/shm/file"
SHOW = f"cat {PLACES} | uniq; ls"
# Never leaves `second` ahead of `first`, nor more than one behind.
COUNTER = """
(while :; do n=$((n + 1)); echo $n >>first; echo $n >>/tmp/second; done) >/dev/null 2>&1 &
until [ -s /tmp/second ]; do :; done
"""


def put(text):
    return f"echo {text} | tee {PLACES} >/dev/null"


@pytest.fixture
def work(user, closing):
    return closing(Work(user))


@pytest.fixture(params=["shared", "own"])
def any_work(request, new_agent, new_client, closing):
    """With the root agent, and with the user's own, which has no cgroups to freeze."""
    if request.param == "shared":
        return request.getfixturevalue("work")
    agent = new_agent(host.USER, enforcer="landlock").start()
    return closing(Work(new_client(agent, host.USER)))


@pytest.mark.any_kernel
def test_a_snapshot_is_restored_and_forks_keep_apart(work):
    work.client.write("removed")
    before = tree(work.client.workspace)
    sandbox = work.create()
    work.exec(sandbox, put("saved") + "; rm removed")
    snapshot = work.new("snapshot", sandbox)
    work.exec(sandbox, put("later") + "; : >extra")
    fork = work.new("fork", sandbox)
    work.ctl("restore", sandbox, snapshot).ok()
    assert work.exec(sandbox, f"{SHOW}; {put('apart')}") == "saved\nfile\n"
    assert work.exec(fork, SHOW) == "later\nextra\nfile\n"
    assert work.client.run(SHOW, flags=["--from", snapshot]).ok() == "saved\nfile\n"
    assert tree(work.client.workspace) == before


@pytest.mark.slow
def test_the_sandbox_is_frozen_meanwhile_and_then_goes_on(any_work):
    sandbox = any_work.create()
    any_work.exec(sandbox, COUNTER)
    snapshot, fork = any_work.new("snapshot", sandbox), any_work.new("fork", sandbox)
    any_work.exec(sandbox, "rm /tmp/second; until [ -s /tmp/second ]; do :; done")
    any_work.ctl("restore", sandbox, snapshot).ok()
    for copy in (sandbox, fork):
        lead = any_work.exec(copy, "echo $(($(tail -1 first) - $(tail -1 /tmp/second)))")
        assert lead in ("0\n", "1\n")


@pytest.mark.native
def test_snapshots_outlast_the_agent_and_keep_their_policy(new_agent, new_client, closing):
    agent = new_agent().start()
    work = closing(Work(new_client(agent, host.USER)))
    client = work.client
    client.write("secret")
    sandbox = work.create("-p", client.policy({"fs": {"deny_read": ["secret"]}}))
    work.exec(sandbox, put("saved"))
    snapshot = work.new("snapshot", sandbox)
    work.ctl("discard", sandbox).ok()
    agent.stop()
    (listed,) = work.json("snapshot", "list")
    assert (listed["snapshot"], listed["sandbox"], listed["version"]) == (snapshot, sandbox, 1)
    agent.start()

    copy = client.ctl("create", "--from", snapshot, cwd="/").ok().strip()
    assert work.exec(copy, f"cat secret; {SHOW}") == "saved\nfile\nsecret\n"
    assert client.run("cat secret", "workspace", ["--from", snapshot]).ok() == "text\n"
    work.ctl("snapshot", "remove", snapshot).ok()
    assert work.folders("snapshots.v1") == set()
    work.ctl("apply", copy).ok()
    assert client.read("file") == "saved\n"


@pytest.mark.native
def test_a_run_needs_no_agent_to_start_from_a_snapshot(work):
    sandbox = work.create()
    work.exec(sandbox, put("saved"))
    snapshot = work.new("snapshot", sandbox)
    del work.client.env["SBX_SOCKET"]
    assert work.client.run(SHOW, flags=["--from", snapshot]).ok() == "saved\nfile\n"


@pytest.mark.native
def test_a_workspace_in_tmp_stays_out_of_the_temporary_folders(work, host_tmp):
    project = work.client.own(host_tmp)
    work.client.write(project / "large", "x" * 100000)
    before = tree(project)
    sandbox = work.create("-C", project)
    work.exec(sandbox, put("saved"))
    copy = work.new("create", "--from", work.new("snapshot", sandbox))
    assert work.exec(copy, SHOW) == "saved\nfile\nlarge\n"
    assert work.json("snapshot", "quota")["used"] < 100000
    assert work.diff(copy) == {"file": "added"} and tree(project) == before


@pytest.mark.native
def test_warm_workers_hold_a_copy_each(work):
    sandbox = work.create()
    work.exec(sandbox, put("saved"))
    snapshot = work.new("snapshot", sandbox)
    work.ctl("discard", sandbox).ok()
    for _ in range(2):
        assert work.json("pool", "warm", "--from", snapshot, "-n", "3") == {"idle": 3}
    warm = set(work.workers())
    assert len(warm) == 3
    for _ in range(2):
        copy = work.new("create", "--from", snapshot)
        assert work.exec(copy, f"{SHOW}; {put('used')}") == "saved\nfile\n"
    assert set(work.workers()) == warm
    work.ctl("snapshot", "remove", snapshot).ok()
    assert list(work.states().values()) == ["running"] * 2 and len(work.workers()) == 2


@pytest.mark.native
def test_a_spare_serves_after_its_worker_has_idled_out(new_agent, new_client, closing):
    agent = new_agent().start()
    work = closing(Work(new_client(agent, host.USER)))
    sandbox = work.create()
    work.exec(sandbox, put("saved"))
    snapshot = work.new("snapshot", sandbox)
    work.ctl("pool", "warm", "--from", snapshot).ok()
    (spare,) = work.folders() - {sandbox}
    agent.stop()
    agent.start()
    assert work.new("create", "--from", snapshot) == spare
    assert work.exec(spare, SHOW) == "saved\nfile\n"


@pytest.mark.native
def test_the_quota_refuses_a_snapshot_and_thaws_the_sandbox(work):
    assert work.json("snapshot", "quota", "100K") == {"quota": 102400, "used": 0}
    sandbox = work.create()
    work.exec(sandbox, "yes | head -c 30000 | tee file >/tmp/file")
    first = work.new("snapshot", sandbox)
    work.ctl("snapshot", sandbox).failed(1, "quota is 102400", "snapshot remove")
    assert work.folders("snapshots.v1") == {first}
    work.exec(sandbox, ":")
    work.ctl("snapshot", "remove", first).ok()
    work.ctl("snapshot", sandbox).ok()


@pytest.mark.native
def test_bad_requests_are_refused_and_end_nothing(work):
    client = work.client
    direct, sandbox = work.new("create"), work.create()
    elsewhere = work.create("-C", client.outside)
    snapshot = work.new("snapshot", elsewhere)
    work.exec(sandbox, put("kept"))
    for args in (["snapshot", direct], ["fork", direct], ["restore", direct, snapshot]):
        work.ctl(*args).failed(1, "needs an overlay")
    work.ctl("destroy", direct).ok()
    work.ctl("restore", sandbox, "0" * 12).failed(1, "no snapshot")
    work.ctl("restore", sandbox, snapshot).failed(1, f"changes to {client.outside}")
    assert_refused(client, None, "changes to", flags=["--from", snapshot, "-C", "."])
    assert_refused(client, None, "overlay", flags=["--from", snapshot, "--workspace", "direct"])
    assert work.exec(sandbox, SHOW) == "kept\nfile\n"
    assert work.folders() == {sandbox, elsewhere}


@pytest.mark.native
@pytest.mark.root
def test_snapshots_belong_to_their_user(work, new_client, agent):
    sandbox = work.create()
    snapshot = work.new("snapshot", sandbox)
    other = new_client(agent, host.OTHER_USER)
    other.ctl("snapshot", sandbox).failed(1, "no sandbox")
    other.ctl("create", "--from", snapshot).failed(1, "no snapshot")
    other.ctl("snapshot", "list", env={"HOME": str(work.client.home)}).failed(1, "not yours")


@pytest.mark.guest
@pytest.mark.slow
def test_a_full_disk_ends_no_sandbox(work):
    sandbox = work.create()
    work.exec(sandbox, "yes | head -c 200000 >large")
    snapshot = work.new("snapshot", sandbox)
    work.exec(sandbox, put("kept"))
    work.disk.fill(spare=65536)
    for args in (["snapshot", sandbox], ["fork", sandbox], ["restore", sandbox, snapshot]):
        work.ctl(*args).failed(1, "No space left on device")
    assert work.exec(sandbox, SHOW) == "kept\nfile\nlarge\n"
    assert (work.folders(), work.folders("snapshots.v1")) == ({sandbox}, {snapshot})

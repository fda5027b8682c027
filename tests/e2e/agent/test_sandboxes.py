# SPDX-License-Identifier: MIT
"""sbxctl's verbs for long-lived sandboxes, jobs and the pool. tests/library has the details."""
import json
import select

import pytest

from support import host
from support.process import wait_until
from support.sandbox import Sandbox

pytestmark = pytest.mark.any_kernel

# It logs each request to the stdout of an `exec` that has long returned.
SERVER = """
socket(L, 2, 1, 0) && bind(L, pack("S n C4 x8", 2, 8000, 127, 0, 0, 1)) && listen(L, 1) or die $!;
exit if fork;
while (accept(C, L)) { syswrite(STDOUT, "request\\n") or die; print C ++$count, "\\n"; close C }
"""
FETCH = ["bash", "-c", "read answer </dev/tcp/127.0.0.1/8000 && echo $answer"]


@pytest.fixture(params=["shared", "own"])
def owner(request, new_agent, new_client):
    """An ordinary user of the shared agent, or of their own, which may have no cgroups."""
    if request.param == "shared":
        return request.getfixturevalue("user")
    return new_client(new_agent(host.USER, enforcer="landlock").start(), host.USER)


def test_create_exec_ps_destroy(sbx, closing):
    sub = sbx.mkdir("sub")
    box = closing(Sandbox(sbx, "-p", "read-only", "--timeout", "2m", "--lifetime", "1h"))
    outcome = box.exec("cat >/tmp/kept; echo $A $PWD", "-e", "A=1", "--cwd", "sub", input=b"text")
    assert outcome.ok() == f"1 {sub}\n"
    outcome = box.exec("cat /tmp/kept; : >refused", "--json").failed(2)
    result = json.loads(outcome.out)
    assert (result["sandbox"], result["stdout"]) == (box.id, "text")
    assert [denial["op"] for denial in result["denials"]] == ["write"]

    entry = box.listed()
    assert (entry["policy"], entry["workspace"]) == ("read-only", str(sbx.workspace))
    assert (entry["commands"], entry["processes"], entry["lifetime_ms"]) == (2, 0, 3600000)
    heading, *rows = [line.split() for line in sbx.ctl("ps").ok().splitlines()]
    assert heading[:2] == ["SANDBOX", "POLICY"] and [box.id, "read-only"] in [r[:2] for r in rows]

    gone = box.id
    box.close()
    sbx.ctl("exec", gone, "--", "true").failed(125, gone, "sbxctl ps")
    sbx.ctl("destroy", gone).failed(1, gone)


def test_a_server_lives_on_while_a_timeout_kills_a_setsid_child(owner, closing):
    box = closing(Sandbox(owner))
    box.exec(["perl", "-e", SERVER], "--json").ok()
    assert box.exec(FETCH).ok() == "1\n"

    # exec() returns only when the last holder of stdout is gone.
    script = "trap '' TERM; setsid sh -c 'echo held; exec sleep 600' & sleep 600"
    outcome = box.exec(script, "--timeout", "2s" if host.IN_GUEST else "0.5s")
    assert outcome.failed(124, "timed out").out == "held\n"
    wait_until(lambda: box.listed()["processes"] == 1, "only the server is left")
    assert box.exec(FETCH).ok() == "2\n"


def test_jobs(sbx, closing):
    box = closing(Sandbox(sbx))
    watcher = sbx.start_ctl("job", "watch", box.id)

    def watcher_listens():
        box.job("start", "--", "true").ok()
        return select.select([watcher.out.fd], [], [], 0)[0]

    wait_until(watcher_listens, "the watcher reports a job")
    script = "echo out $A; echo err >&2; exit 3"
    brief = box.job("start", "-e", "A=1", "--", "sh", "-c", script).ok().strip()
    endless = json.loads(box.job("start", "--json", "--", "sleep", "600").ok())["job"]

    box.job("wait", brief).failed(3)
    assert box.job("output", brief, "--offset", "1").ok() == "ut 1\n"
    assert box.job("output", brief, "--stderr").ok() == "err\n"
    box.job("wait", str(endless), "--timeout", "10ms").failed(125, "still runs")
    jobs = json.loads(box.job("list", "--json").ok())[-2:]
    assert [(job["running"], job["exit_code"]) for job in jobs] == [(False, 3), (True, None)]
    box.job("kill", "99").failed(1, "no job 99")
    box.job("kill", str(endless), "-s", "TERM").ok()
    watcher.out.until(f"job {endless} started: sleep 600\n")
    watcher.out.until(f"job {endless} ended with status 143\n")


@pytest.mark.native
def test_a_jobs_output_can_be_followed(sbx, closing):
    box = closing(Sandbox(sbx))
    box.exec("mkfifo /tmp/go /tmp/end").ok()
    script = "echo one; cat /tmp/go; echo err >&2; cat /tmp/end; seq 50000"
    job = box.job("start", "--", "sh", "-c", script).ok().strip()
    out = sbx.start_ctl("job", "output", box.id, job, "-f")
    err = sbx.start_ctl("job", "output", box.id, job, "-f", "--stderr")
    assert out.out.line() == "one"
    box.exec("echo two >/tmp/go").ok()
    assert (out.out.line(), err.out.line()) == ("two", "err")
    box.exec(": >/tmp/end").ok()
    assert out.finish().ok().split() == [str(number + 1) for number in range(50000)]
    assert err.finish().ok() == ""
    assert box.job("output", job, "-f", "--stderr", "--offset", "1").ok() == "rr\n"
    box.job("output", "99", "-f").failed(1, "no job 99")

    job = box.job("start", "--", "sh", "-c", "echo up; sleep 600").ok().strip()
    out = sbx.start_ctl("job", "output", box.id, job, "-f")
    out.out.until("up")
    box.close()
    out.finish().failed(1, "has ended")


def test_pool_warm_status_drain(user):
    def status():
        return json.loads(user.ctl("pool", "status", "--json").ok())

    assert user.ctl("pool", "warm", "-p", "read-only", "-n", "2").ok() == "2 idle\n"
    user.run("true", "read-only").ok()
    state = status()
    assert {"idle", "buckets", "spawned", "reused"} <= set(state)
    assert {"killed_max_uses", "killed_idle", "killed_error"} <= set(state)
    (bucket,) = [each for each in state["per_bucket"] if each["workspace"] == str(user.workspace)]
    assert (bucket["policy"], bucket["uid"], len(bucket["pids"])) == ("read-only", user.uid, 2)
    assert str(user.workspace) in user.ctl("pool", "status").ok()
    assert json.loads(user.ctl("pool", "drain", "--json").ok())["destroyed"] >= 2
    assert status()["idle"] == 0

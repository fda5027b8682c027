# SPDX-License-Identifier: MIT
"""What goes on across the agent's end. tests/stress does the same with bpf, and through libsbx."""
import json
import os
import signal

import pytest

from support import host
from support.network import EchoServer
from support.process import wait_until
from support.proxied import NO_GRANT, PROXY_ADDRESS
from support.sandbox import Sandbox

pytestmark = pytest.mark.native

ASK_PROXY = (
    "exec 3<>/dev/tcp/%s/%d; " % PROXY_ADDRESS
    + r"printf 'CONNECT other.test:443 HTTP/1.1\r\n\r\n' >&3; head -n 1 <&3"
)


@pytest.fixture(params=["SIGTERM", "SIGKILL"])
def end(request):
    return lambda agent: agent.stop() if request.param == "SIGTERM" else agent.kill()


@pytest.fixture
def own(new_agent, new_client, site):
    """An ordinary user of an agent that the test may end."""
    return new_client(new_agent(**site.settings).start(), host.USER)


@pytest.fixture
def echo(closing):
    return closing(EchoServer(b"hello\n"))


def guarded(client, echo):
    client.write("secret")
    return {"fs": {"deny_read": ["secret"]}, "net": {"allow": [echo.address]}}


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_a_created_sandbox_goes_on_and_its_events_arrive(own, end, echo):
    own.ctl("policy", "load", own.policy({"name": "kept", **guarded(own, echo)})).ok()
    box = Sandbox(own, "-p", "kept", "--lifetime", "1h")
    lasting = box.job("start", "--", "sh", "-c", "echo early; exec sleep 600").ok().strip()
    talk = f"exec 4<>/dev/tcp/127.0.0.1/{echo.port}; head -n 1 <&4; read; {ASK_PROXY}"
    talk += "; echo still >&4; head -n 1 <&4; cat secret || exit 7"
    command = own.start_ctl("exec", box.id, "--", "bash", "-c", talk)
    assert command.out.line() == "hello"
    before = box.listed()

    end(own.agent)
    outcome = command.finish(b"\n").failed(7, "secret")
    assert " 403 " in outcome.out and outcome.out.endswith("\nstill\n")
    own.agent.start()

    after = box.listed()
    for key in ("policy", "workspace", "uid", "pid", "created", "lifetime_ms"):
        assert after[key] == before[key], key
    assert after["age_ms"] >= before["age_ms"]
    assert box.job("output", lasting).ok() == "early\n"
    assert box.exec(["bash", "-c", f"head -n 1 </dev/tcp/127.0.0.1/{echo.port}"]).ok() == "hello\n"
    box.exec("cat secret").failed(1, "secret")
    records = own.audit("--all", "--sandbox", box.id, "-n", "100")
    assert 7 in [record["exit_code"] for record in records if record["op"] == "end"]
    refused = [(r["target"], r["rule"], r["uid"]) for r in records if r["op"] == "connect"]
    assert refused == [("other.test:443", NO_GRANT, own.uid)]

    changed = own.ctl("policy", "load", "--live", own.policy({"name": "kept"}))
    assert box.id in changed.err
    box.exec(["bash", "-c", f"read </dev/tcp/127.0.0.1/{echo.port}"]).failed(1)
    box.close()
    assert has_ended(after["pid"])


def test_a_run_finishes_and_says_that_reports_may_be_missing(own, end, echo):
    policy, script = guarded(own, echo), "echo up; read _; cat secret || exit 7"
    assert own.run(script, policy, input=b"\n").failed(7).result["audit_gap"] is False
    reports = [own.outside / name for name in ("in the gap", "after it")]
    runs = [own.start(script, policy, ["--report", report]) for report in reports]
    assert [run.out.line() for run in runs] == ["up", "up"]
    end(own.agent)
    runs[0].finish(b"\n").failed(7)
    own.agent.start()
    runs[1].finish(b"\n").failed(7)
    assert [json.loads(report.read_text())["audit_gap"] for report in reports] == [True, True]
    wait_until(lambda: not any(own.agent.state.glob("workers.v1/*/*")), "both are cleared away")


def test_a_run_that_ends_in_the_gap_keeps_its_refusals_for_the_next_agent(own, end, echo):
    script = f"sleep 600 & echo up; read; {ASK_PROXY}"
    run = own.start(["bash", "-c", script], guarded(own, echo))
    assert run.out.line() == "up"
    (pid,) = [box["pid"] for box in json.loads(own.ctl("ps", "--json").ok())]
    end(own.agent)
    assert " 403 " in run.finish(b"\n").ok()
    own.agent.start()
    wait_until(lambda: not any(own.agent.state.glob("workers.v1/*/*")), "it is cleared away")
    assert has_ended(pid)
    assert [(r["target"], r["rule"]) for r in own.audit()] == [("other.test:443", NO_GRANT)]


def test_a_lifetime_that_ends_in_the_gap_keeps_its_refusals_too(own, echo):
    box = Sandbox(own, "-p", own.policy(guarded(own, echo)), "--lifetime", "2s")
    command = own.start_ctl("exec", box.id, "--", "bash", "-c", f"echo up; read; {ASK_PROXY}; read")
    assert command.out.line() == "up"
    own.agent.kill()
    command.send("\n")
    assert " 403 " in command.out.line()
    command.out.rest()
    own.agent.start()
    wait_until(lambda: not any(own.agent.state.glob("workers.v1/*/*")), "it is cleared away")
    assert [record["target"] for record in own.audit()] == ["other.test:443"]


def test_a_lifetime_ends_without_an_agent_and_idle_workers_end_with_it(own):
    own.ctl("pool", "warm", "-n", "2").ok()
    pids = json.loads(own.ctl("pool", "status", "--json").ok())["per_bucket"][0]["pids"]
    Sandbox(own, "--lifetime", "300ms")
    own.agent.kill()
    wait_until(lambda: all(map(has_ended, pids)), "the workers have ended")
    own.agent.start()
    assert json.loads(own.ctl("ps", "--json").ok()) == []


def test_a_sandbox_whose_entry_is_damaged_or_whose_worker_died_is_cleared_away(own):
    boxes = [Sandbox(own) for _ in range(3)]
    pids = [box.listed()["pid"] for box in boxes]
    own.agent.kill()
    os.kill(pids[0], signal.SIGKILL)
    for entry in own.agent.state.glob("workers.v1/*/*"):
        if entry.is_file() and boxes[1].id.encode() in entry.read_bytes():
            entry.write_bytes(entry.read_bytes()[:200])
    own.agent.start()
    wait_until(lambda: not boxes[0].listed(), "the dead one is gone")
    assert not boxes[1].listed()
    boxes[2].exec("true").ok()
    if host.IS_ROOT and host.CGROUP2:
        wait_until(lambda: has_ended(pids[1]), "the one without an entry is killed")
    else:
        os.kill(pids[1], signal.SIGKILL)


def test_teardown_ends_what_an_agent_left_but_not_what_one_serves(own, new_agent):
    agent, box = own.agent, Sandbox(own)
    pid = box.listed()["pid"]
    twin = new_agent(socket=str(agent.socket), state_dir=str(agent.state))
    twin.spawn("--teardown").finish().failed(1, "another agent serves")
    assert "--teardown`: 1\n" in agent.stop()
    twin.spawn("--enforcer", "bpf").finish().failed(1, "landlock enforcer still run", "--teardown")
    assert not has_ended(pid)
    agent.tear_down()
    assert has_ended(pid) and not any(agent.state.glob("workers.v1/*/*"))

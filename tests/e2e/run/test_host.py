# SPDX-License-Identifier: MIT
"""Hosts that lack something: doctor's advice, auto's fallback, and refusals that run nothing."""
import errno
import json
from pathlib import Path

import pytest

from support import host
from support.checks import assert_refused

CLONE_NEWUSER = 0x10000000
LANDLOCK_CALLS = ("landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self")


def doctor(client, status=0, **options):
    report = json.loads(client.ctl("doctor", "--json", **options).failed(status).out)
    checks = {check["name"]: check for check in report["checks"]}
    assert all(check["detail"] for check in checks.values())
    return report["enforcer"], checks


@pytest.fixture
def without_bpf(new_client):
    """The caller with no agent, on a host where BPF-LSM is inactive or refused."""
    client = new_client(None)
    client.enforcer = "landlock"
    if host.KIND != "guest-no-bpf":
        client.options["preexec_fn"] = host.refusing("bpf")
    return client


def test_doctor_names_the_agents_enforcer(sbx):
    enforcer, checks = doctor(sbx)
    assert enforcer == sbx.enforcer
    assert checks["agent"]["ok"] and checks["landlock"]["ok"] and checks["cgroup-v2"]["ok"]
    assert checks["sandbox"]["ok"] and checks["network"]["ok"]
    assert sbx.bpf or checks["supervisor"]["ok"]
    assert checks["limits"]["ok"] == ({"memory", "pids", "cpu"} <= set(host.controllers()))
    assert checks["bpf-lsm"]["ok"] == sbx.bpf or host.KIND == "guest"
    assert sbx.enforcer in sbx.ctl("doctor").ok()


@pytest.mark.native
@pytest.mark.parametrize(
    "call, name", [("splice", "network"), ("landlock_restrict_self", "landlock")]
)
def test_doctor_finds_a_feature_that_is_there_and_fails(lone_user, call, name):
    assert doctor(lone_user)[1][name]["ok"]
    report = json.loads(lone_user.ctl("doctor", "--json", preexec_fn=host.refusing(call)).out)
    assert [check["ok"] for check in report["checks"] if check["name"] == name] == [False]


def test_doctor_says_how_to_get_bpf(without_bpf):
    enforcer, checks = doctor(without_bpf)
    check = checks["bpf-lsm"]
    assert enforcer == "landlock" and not check["ok"] and check["fix"]
    assert check["fix"] in without_bpf.ctl("doctor").ok()
    if host.KIND == "guest-no-bpf":
        active = Path("/sys/kernel/security/lsm").read_text().strip()
        assert active in check["detail"] and f"lsm={active},bpf" in check["fix"]


def test_auto_falls_back_and_bpf_never_does(without_bpf, lone_user, new_agent):
    outcome = without_bpf.run("echo out")
    assert (outcome.ok(), outcome.err, outcome.result["enforcer"]) == ("out\n", "", "landlock")
    for client in (without_bpf, lone_user):
        assert_refused(client, None, "hint: ", flags=["--enforcer", "bpf", "--best-effort"])
    refusal = new_agent(enforcer="bpf").spawn(**without_bpf.options).finish()
    assert refusal.status > 0 and "bpf" in refusal.err.lower() and "serving" not in refusal.err
    assert new_agent(enforcer="auto").start(**without_bpf.options).enforcer == "landlock"


@pytest.mark.parametrize("identity", [host.CALLER, host.USER], ids=["caller", "user"])
def test_without_landlock_nothing_runs(new_client, identity):
    client = new_client(None, identity)
    bare = host.refusing("bpf", *LANDLOCK_CALLS, error=errno.ENOSYS)
    assert_refused(client, None, "Landlock", "hint: ", flags=["--best-effort"], preexec_fn=bare)
    enforcer, checks = doctor(client, 1, preexec_fn=bare)
    assert enforcer is None and not checks["landlock"]["ok"] and checks["landlock"]["fix"]


def test_without_user_namespaces_only_a_root_agent_helps(lone_user, user):
    bare = host.refusing(
        "clone3", ("clone", CLONE_NEWUSER), ("unshare", CLONE_NEWUSER), error=errno.ENOSYS
    )
    assert_refused(lone_user, None, "refuses clone3, unshare", "hint: ", preexec_fn=bare)
    enforcer, checks = doctor(lone_user, 1, preexec_fn=bare)
    assert enforcer is None
    assert not checks["user-namespaces"]["ok"] and checks["user-namespaces"]["fix"]
    assert user.run("echo ran", preexec_fn=bare).ok() == "ran\n"


def test_a_failure_to_confine_runs_nothing(lone_user):
    for call in ("landlock_restrict_self", "mount_setattr"):
        assert_refused(lone_user, None, flags=["--best-effort"], preexec_fn=host.refusing(call))


@pytest.mark.guest
def test_a_delegated_cgroup_gives_an_ordinary_user_limits(lone_user):
    top = host.CGROUP2 / lone_user.folder.name
    (host.CGROUP2 / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    (top / "session").mkdir(parents=True)
    for path in (top, top / "session", top / "cgroup.procs", top / "cgroup.subtree_control"):
        lone_user.own(path)
    policy = lone_user.policy({"limits": {"memory": "16M"}})
    run = f"'{lone_user.prefix}/bin/sbxctl' run --json -p '{policy}' --"
    job = lone_user.spawn(f"read go; exec {run} dd if=/dev/zero of=/dev/null count=1 bs=64M")
    (top / "session/cgroup.procs").write_text(str(job.pid))
    assert json.loads(job.finish(b"go\n").failed(137).out)["oom_killed"]

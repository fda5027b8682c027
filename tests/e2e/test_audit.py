# SPDX-License-Identifier: MIT
"""Denials, in results and in sbxctl audit tail. Under landlock both stay empty."""
import datetime
import json
import os
import signal

import pytest

from support import host
from support.checks import assert_refused, assert_reported, is_unenforced


def deny_reading(client, names, policy_name="audited"):
    """Tries each of NAMES in a denied folder, and returns the sandbox's ID."""
    paths = [client.write(f"secret/{name}") for name in names]
    policy = {"name": policy_name, "fs": {"deny_read": ["secret"]}}
    return client.run(["cat", *paths], policy).failed(1, "Permission denied").result["sandbox"]


def names_in(events):
    return [os.path.basename(event["target"]) for event in events]


def test_a_grandchilds_denial_is_there_when_run_exits(user):
    secret = user.write("secret")
    policy = {"name": "deep", "fs": {"deny_read": ["secret"]}}
    outcome = user.run("sh -c 'cat secret; :'; :", policy).failed(0, "Permission denied")
    assert_reported(outcome, ("read", secret, "fs.deny_read: secret"))
    events = user.audit("--sandbox", outcome.result["sandbox"])
    assert len(events) == len(outcome.result["denials"]) == (1 if user.bpf else 0)
    for event in events + outcome.result["denials"]:
        assert event.pop("seq") > 0 and event.pop("pid") > 0
        time = datetime.datetime.strptime(event.pop("time"), "%Y-%m-%dT%H:%M:%S.%f%z")
        assert abs(time.timestamp() - secret.stat().st_mtime) < host.DEADLINE_S
        assert event == {
            "sandbox": outcome.result["sandbox"],
            "policy": "deep",
            "uid": user.uid,
            "comm": "cat",
            "op": "read",
            "target": str(secret),
            "rule": "fs.deny_read: secret",
            "verdict": "deny",
            "count": 1,
        }


def test_tail_counts_and_filters(sbx):
    names = [f"n{number}" for number in range(12)]
    first = deny_reading(sbx, names, "counted")
    deny_reading(sbx, ["last"], "later")
    for flags, expected in (
        ([], names[3:] + ["last"]),
        (["-n", "0"], []),
        (["-n", "100", "--sandbox", first], names),
        (["-n", "2", "--policy", "counted"], names[-2:]),
        (["--policy", "later", "--sandbox", first], []),
    ):
        events = sbx.audit(*flags)
        assert names_in(events) == (expected if sbx.bpf else [])
        assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
    for count in ("many", "-1"):
        sbx.ctl("audit", "tail", "-n", count).failed(1, count)


def test_follow_prints_the_past_and_then_each_new_denial(sbx):
    deny_reading(sbx, ["past"], "followed")
    tail = sbx.start_ctl("audit", "tail", "-f", "--json", "--policy", "followed")
    if sbx.bpf:
        assert names_in([json.loads(tail.out.line())]) == ["past"]
    deny_reading(sbx, ["filtered"], "unfollowed")
    deny_reading(sbx, ["new"], "followed")
    if sbx.bpf:
        assert names_in([json.loads(tail.out.line())]) == ["new"]
    assert tail.popen.poll() is None
    tail.signal(signal.SIGINT)
    assert tail.finish().out == ""


def test_hostile_names_stay_text(sbx):
    name = os.fsdecode(b'a\x1b[2J\n\r\xff\xc2\x9b"z')
    secret = sbx.write(f"secret/{name}")
    sbx.path("c\x1b\nt").symlink_to("/usr/bin/cat")
    command = ["sh", "-c", '"$0" "$1" 2>&-', "./c\x1b\nt", secret]
    outcome = sbx.run(command, {"fs": {"deny_read": ["secret"]}}).failed(1)
    tail = ["audit", "tail", "--sandbox", outcome.result["sandbox"]]
    text, as_json = sbx.ctl(*tail).ok(), sbx.ctl(*tail, "--json").ok()
    assert text.count("\n") == as_json.count("\n") == (1 if sbx.bpf else 0)
    for output in (text, as_json, outcome.err):
        assert output.replace("\n", "").isprintable()
        assert ("[2J" in output) == sbx.bpf


@pytest.mark.root
def test_a_user_sees_only_their_own_denials(sbx, user, new_client, agent):
    other = new_client(agent, host.OTHER_USER)
    deny_reading(other, ["before"], "shared")
    tail = other.start_ctl("audit", "tail", "-f", "--json", "--policy", "shared")
    sandbox = deny_reading(user, ["private"], "shared")
    deny_reading(other, ["after"], "shared")
    assert other.audit("--sandbox", sandbox) == []
    assert names_in(sbx.audit("--sandbox", sandbox)) == (["private"] if sbx.bpf else [])
    if sbx.bpf:
        assert names_in(json.loads(tail.out.line()) for _ in range(2)) == ["before", "after"]


def test_what_a_result_has_no_room_for_counts_as_lost(sbx):
    script = (
        "i=0; while [ $i -lt 250 ]; do true >../outside/$i; i=$((i+1)); done 2>/dev/null; false"
    )
    outcome = sbx.run(script).failed(1)
    result = outcome.result
    assert (len(result["denials"]), result["denials_lost"]) == ((200, 50) if sbx.bpf else (0, 0))
    assert len(outcome.err.splitlines()) < 20 and os.listdir(sbx.outside) == []


def test_audit_mode_allows_and_reports(sbx):
    secret = sbx.write("secret", "fake\n")
    policy = sbx.policy({"mode": "audit", "fs": {"deny_read": ["secret"]}})
    if sbx.bpf:
        outcome = sbx.run(["cat", "secret"], policy)
        assert outcome.ok() == "fake\n"
        assert_reported(outcome, ("read", secret, "fs.deny_read: secret"))
        assert {denial["verdict"] for denial in outcome.result["denials"]} == {"would_deny"}
    else:
        assert_refused(sbx, policy, "audit")
        assert is_unenforced(sbx.run("true", policy, ["--best-effort"]).failed(0), "audit")

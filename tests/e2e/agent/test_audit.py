# SPDX-License-Identifier: MIT
"""The audit log, and denials in results."""
import datetime
import json
import os
import signal
import subprocess

import pytest

from support import host
from support.checks import assert_reported
from support.metrics import read_metrics
from support.process import wait_until

pytestmark = pytest.mark.any_kernel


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
    assert len(events) == len(outcome.result["denials"]) == 1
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
        assert names_in(events) == expected
        assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
    for count in ("many", "-1"):
        sbx.ctl("audit", "tail", "-n", count).failed(1, count)


def test_follow_prints_the_past_and_then_each_new_denial(sbx):
    deny_reading(sbx, ["past"], "followed")
    tail = sbx.start_ctl("audit", "tail", "-f", "--json", "--policy", "followed")
    assert names_in([json.loads(tail.out.line())]) == ["past"]
    deny_reading(sbx, ["filtered"], "unfollowed")
    deny_reading(sbx, ["new"], "followed")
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
    assert text.count("\n") == as_json.count("\n") == 1
    for output in (text, as_json, outcome.err):
        assert output.replace("\n", "").isprintable()
        assert "[2J" in output


@pytest.mark.root
def test_a_user_sees_only_their_own_denials(sbx, user, new_client, agent):
    other = new_client(agent, host.OTHER_USER)
    deny_reading(other, ["before"], "shared")
    tail = other.start_ctl("audit", "tail", "-f", "--json", "--policy", "shared")
    sandbox = deny_reading(user, ["private"], "shared")
    deny_reading(other, ["after"], "shared")
    assert other.audit("--sandbox", sandbox) == []
    assert names_in(sbx.audit("--sandbox", sandbox)) == ["private"]
    assert names_in(json.loads(tail.out.line()) for _ in range(2)) == ["before", "after"]


def test_what_a_result_has_no_room_for_counts_as_lost(sbx):
    script = (
        "i=0; while [ $i -lt 250 ]; do true >../outside/$i; i=$((i+1)); done 2>/dev/null; false"
    )
    outcome = sbx.run(script).failed(1)
    result = outcome.result
    assert (len(result["denials"]), result["denials_lost"]) == (200, 50)
    assert len(outcome.err.splitlines()) < 20 and os.listdir(sbx.outside) == []


def test_audit_mode_allows_and_reports(sbx):
    secret = sbx.write("secret", "fake\n")
    policy = sbx.policy({"mode": "audit", "fs": {"deny_read": ["secret"]}})
    outcome = sbx.run("cat secret; echo >../outside/made", policy)
    assert outcome.ok() == "fake\n" and (sbx.outside / "made").exists()
    assert_reported(
        outcome,
        ("read", secret, "fs.deny_read: secret"),
        ("write", sbx.outside / "made", "no grant: fs.write"),
    )
    assert {denial["verdict"] for denial in outcome.result["denials"]} == {"would_deny"}


def test_with_no_agent_the_log_is_the_users_own(lone_user):
    first = deny_reading(lone_user, ["past"])
    tail = lone_user.start_ctl("audit", "tail", "-f", "--json")
    assert names_in([json.loads(tail.out.line())]) == ["past"]
    runs = [lone_user.start(f"true >../outside/{name}") for name in "abc"]
    assert [run.finish().status for run in runs] == [2] * 3
    assert sorted(names_in(json.loads(tail.out.line()) for _ in runs)) == list("abc")
    events = lone_user.audit("--all", "--sandbox", first)
    assert [event["op"] for event in events] == ["start", "read", "end"]
    assert json.loads(lone_user.ctl("audit", "summary", "--json").ok())["denials"] == 4
    log = lone_user.home / ".local/state/sbx/audit"
    script = f"! cat {log}/* && ! true >{log}/forged"
    assert lone_user.run(script, {"fs": {"write": ["~"]}}).ok() == ""
    assert "past" in lone_user.unconfined(f"cat {log}/*").ok()


def stored_records(state):
    lines = [line for path in (state / "audit").iterdir() for line in path.read_text().splitlines()]
    return sorted(map(json.loads, lines), key=lambda record: record["seq"])


def old_line(seq, time, target, count=1, rule="a rule"):
    """A denial as version 1 of the log has it."""
    head = {"v": 1, "seq": seq, "time": f"2020-01-02T{time}Z", "sandbox": "0123456789ab"}
    head.update(policy="old", uid=host.CALLER.uid, op="read" if target else "lost")
    body = {"pid": 7, "comm": "cat", "target": target, "rule": rule, "verdict": "deny"}
    record = {**head, **(body if target else {}), "count": count}
    return json.dumps(record, separators=(",", ":")) + "\n"


@pytest.fixture
def client_of_old_log(new_agent, new_client):
    def make(*files):
        agent = new_agent()
        (agent.state / "audit").mkdir(parents=True)
        for number, lines in enumerate(files, 1):
            name = f"audit/{host.CALLER.uid}.denials.{number:08}.v1.jsonl"
            (agent.state / name).write_text("".join(lines))
        return new_client(agent.start())

    return make


@pytest.mark.native
def test_since_takes_times_and_durations(client_of_old_log):
    client = client_of_old_log(
        [old_line(seq, "08:00:00.000000", "early") for seq in range(1, 21)],
        [old_line(21, "09:00:00.250000", "a"), old_line(22, "09:00:00.500000", "b")],
    )
    client.env["TZ"] = "EAST-2"
    for since, count in (
        ("2020-01-02", 22),
        ("2020-01-02 11:00", 2),
        ("2020-01-02T09:00:00.5Z", 1),
        ("2020-01-02T04:00:00.250000-05:00", 2),
        ("1960-01-01", 22),
        ("2020-01-03", 0),
        ("10m", 0),
        ("36500d", 22),
    ):
        assert len(client.audit("--since", since)) == count, since
    assert names_in(client.audit("--since", "2020-01-02", "-n", "1")) == ["b"]
    for since in ("soon", "", "-5m", "2020-02-31", "2020-01-02T25:00", "2020-01-02T09:00 sharp"):
        client.ctl("audit", "tail", "--since", since).failed(1, "--since", since)


@pytest.mark.native
def test_summary_groups_and_accounts_for_everything(client_of_old_log):
    client = client_of_old_log(
        [
            old_line(1, "08:00:00.000000", "/often", 3),
            old_line(2, "08:00:01.000000", "/rare\x1b[2J"),
            old_line(3, "08:00:02.000000", "/often", 2, "another rule"),
            old_line(4, "08:00:03.000000", None, 7),
            old_line(5, "08:00:04.000000", "/damaged").replace('"comm":', "\0\0"),
            old_line(6, "08:00:05.000000", "/often", 2),
            old_line(7, "08:00:06.000000", "/torn")[:-9],
        ]
    )

    def summary(*flags):
        total = json.loads(client.ctl("audit", "summary", "--json", *flags).ok())
        groups = [(g["count"], g["rule"], g["target"], g["last"][11:19]) for g in total["groups"]]
        return groups, total["denials"], total["others"], total["lost"]

    top = [(5, "a rule", "/often", "08:00:05"), (2, "another rule", "/often", "08:00:02")]
    assert summary() == (top + [(1, "a rule", "/rare\x1b[2J", "08:00:01")], 8, 0, 9)
    assert summary("-n", "2") == (top, 8, 1, 9)
    late = summary("--since", "2020-01-02T08:00:05Z", "--policy", "old")
    assert late == ([(2, *top[0][1:])], 2, 0, 0)
    assert summary("--sandbox", "0" * 12) == ([], 0, 0, 0)
    lines = client.ctl("audit", "summary").ok().splitlines()
    assert lines[1].split()[::6] == ["5", "/often"] and lines[4:] == ["and 9 lost"]
    assert all(line.isprintable() for line in lines)


@pytest.mark.native
def test_a_large_log_holds_up_nobody_and_summary_stays_small(client_of_old_log):
    lines = [
        old_line(seq, "08:00:00.000000", f"/{seq:04000}" if seq % 100 else "/often")
        for seq in range(1, 6001)
    ]
    client = client_of_old_log(lines[:2000], lines[2000:4000], lines[4000:])
    stalled = client.start_ctl("audit", "tail", "--json", "-n", "6000")
    assert json.loads(stalled.out.line())["seq"] == 1
    total = json.loads(client.ctl("audit", "summary", "--json", "-n", "6000").ok())
    assert (total["groups"][0]["target"], total["groups"][0]["count"]) == ("/often", 60)
    assert total["others"] > 0
    assert sum(group["count"] for group in total["groups"]) + total["others"] == 6000
    with open(f"/proc/{client.agent.process.pid}/status") as status:
        assert int(status.read().split("VmHWM:")[1].split()[0]) < 12 * 1024
    for seq in range(2, 300):
        assert json.loads(stalled.out.line())["seq"] == seq


@pytest.mark.native
def test_all_shows_commands_and_policies_but_no_environment(new_agent, new_client):
    agent = new_agent().start()
    client = new_client(agent)
    tail = client.start_ctl("audit", "tail", "-f", "--all")
    client.ctl("policy", "load", client.policy({"name": "logged"})).ok()
    assert f" - logged policy_load by uid {client.uid}" in tail.out.line()
    argv = ["sh", "-c", "kill -9 $$", "it's\x1b\n"]
    outcome = client.run(argv, "logged", ["-e", "TOKEN=hunter2"]).failed(137)
    assert tail.out.line().endswith(r": sh -c 'kill -9 $$' 'it'\''s\x1b\x0a'")
    assert " with 137 (signal 9) after " in tail.out.line()
    client.run(["true", "x" * 100000], "logged").ok()
    client.ctl("policy", "remove", "logged").ok()
    agent.stop()
    agent.start()

    assert client.audit() == []
    events = client.audit("--all")
    ops = ["policy_load", "start", "end", "start", "end", "policy_remove"]
    assert [event["op"] for event in events] == ops
    load, start, end, long_start = events[:4]
    assert load["size"] > 0 and load["live"] is False
    assert start["sandbox"] == end["sandbox"] == outcome.result["sandbox"]
    assert start["command"] == end["command"] and start["time"] <= end["time"]
    assert (start["argv"][:3], start["cwd"]) == (argv[:3], str(client.workspace))
    assert long_start["argv_cut"] and len(long_start["argv"][1]) < 4096
    assert "hunter2" not in str(events)
    assert stored_records(agent.state) == [{"v": 1, **event} for event in events]


@pytest.mark.native
def test_bad_settings_are_refused(new_agent):
    for settings, words in (
        ({"max_size": "1K"}, "64K"),
        ({"max_size": "large"}, "large"),
        ({"keep": 1}, "2 to 100"),
        ({"kep": 4}, "keep"),
    ):
        new_agent(audit=settings).spawn().finish().failed(1, "audit", words)


@pytest.fixture
def small_disk(new_folder):
    folder = new_folder()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "small", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.guest
def test_a_full_disk_and_a_killed_agent(small_disk, new_agent, new_client):
    (small_disk / "filler").write_bytes(bytes(256 << 10))
    agent = new_agent(state_dir=str(small_disk)).start()
    client = new_client(agent)
    deny_reading(client, ["a", "b"])
    assert "cannot write the audit log" in agent.process.err.until("No space left on device\n")
    wait_until(lambda: read_metrics(client)["sbx_commands_ended_total"], "the command is logged")
    (small_disk / "filler").unlink()
    assert agent.process.err.line() == "sbxd: the audit log is being written again"
    metrics = read_metrics(client)
    lost = metrics['sbx_audit_lost_total{cause="write_error"}']
    assert lost == 4 and metrics["sbx_audit_write_errors_total"] > 0
    assert metrics['sbx_denials_total{op="read",verdict="deny"}'] == 2

    deny_reading(client, ["kept"])
    agent.kill()
    events = stored_records(small_disk)
    assert sum(event["count"] for event in events if event["op"] == "lost") == lost
    assert names_in(e for e in events if "verdict" in e) == ["kept"]

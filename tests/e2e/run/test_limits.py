# SPDX-License-Identifier: MIT
"""Limits. One that the host cannot keep is refused like a rule that it cannot keep."""
import json
import os
import signal

import pytest

from support import host
from support.checks import assert_refused, is_unenforced

# Counts the children that it can start. A shell would give up or wait at the first failure.
FORKER = "for (1..100) { $p = fork; last unless defined $p; $p or sleep 600; $n++ } print $n"
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def can_limit(client, controller, key, value):
    """Where the host lacks CONTROLLER, asserts the refusal instead."""
    if controller in host.controllers():
        return True
    policy = client.policy({"limits": {key: value}})
    assert_refused(client, policy, f"limits.{key}")
    outcome = client.run("echo ran", policy, ["--best-effort"])
    assert outcome.ok() == "ran\n" and is_unenforced(outcome, f"limits.{key}")
    return False


def test_memory(sbx):
    if can_limit(sbx, "memory", "memory", "16M"):
        policy = sbx.policy({"limits": {"memory": "16M"}})
        fill = "exec dd if=/dev/zero of=/dev/null count=1 bs="
        within = sbx.run(fill + "4M", policy)
        assert within.status == 0 and not within.result["oom_killed"]
        assert 4 << 20 <= within.result["memory_peak"] <= 16 << 20
        result = sbx.run(fill + "64M", policy).failed(137, "memory").result
        assert result["oom_killed"] and result["limits_hit"] == ["memory"]


def test_pids(sbx):
    if not host.IS_ROOT or can_limit(sbx, "pids", "pids", 32):
        outcome = sbx.run(["perl", "-e", FORKER], {"limits": {"pids": 32}})
        assert 28 <= int(outcome.ok()) < 32
        assert outcome.result["limits_hit"] == (["pids"] if "pids" in host.controllers() else [])


@pytest.mark.root
def test_without_a_cgroup_pids_are_capped_and_memory_is_refused(lone_user):
    outcome = lone_user.run(["perl", "-e", FORKER], {"limits": {"pids": 32}})
    assert 28 <= int(outcome.ok()) < 32
    assert outcome.result["limits_hit"] == [] and not is_unenforced(outcome, "limits.pids")
    assert_refused(lone_user, {"limits": {"memory": "1G"}}, "limits.memory")


@pytest.mark.root
def test_a_presets_memory_holds_for_each_process_and_says_so(lone_user):
    outcome = lone_user.run("ulimit -d; dd if=/dev/zero of=/dev/null count=0 bs=5G", "strict")
    assert outcome.out == f"{4 << 20}\n"
    [line] = [line for line in outcome.err.splitlines() if line.startswith("sbxctl:")]
    assert "limits.memory" in line and "each process" in line


def test_a_runaway_cannot_take_the_host_down(either):
    script = """cat /proc/self/oom_score_adj
        df -B1 --output=size /tmp /var/tmp /dev/shm | tail -3"""
    first, *sizes = map(int, either.run(script).ok().split())
    assert first == 1000 and sum(sizes) <= MEMORY // 2 + 3 * 4096


@pytest.mark.guest
def test_the_default_ceiling_is_below_the_hosts_memory(sbx):
    process = sbx.start("echo ready; read line")
    process.out.line()
    limits = [path.read_text().strip() for path in host.CGROUP2.glob("sbx*/**/memory.max")]
    assert any(limit != "max" and MEMORY // 2 < int(limit) < MEMORY for limit in limits)


def test_cpus(sbx):
    if can_limit(sbx, "cpu", "cpus", 0.25):
        policy = {"limits": {"cpus": 0.25, "timeout": "1s"}}
        result = sbx.run("while :; do :; done", policy).failed(124).result
        # The allowance of one period may be spent ahead, and ending the job takes time too.
        assert 0 < result["cpu_ms"] <= 0.25 * result["elapsed_ms"] + 200


def test_cpu_time(sbx):
    outcome = sbx.run("while :; do :; done", {"limits": {"cpu_time": "1s"}})
    assert outcome.status - 128 in (signal.SIGXCPU, signal.SIGKILL)
    assert outcome.result["limits_hit"] == ["cpu_time"] and not outcome.result["timed_out"]


def test_open_files_cannot_be_raised(sbx):
    script = """ulimit -n; exec 7</dev/null; ulimit -n 9 || echo kept
        cat 3<&7 4<&7 5<&7 6<&7 /dev/null || echo full"""
    assert sbx.run(script, {"limits": {"open_files": 8}}).ok() == "8\nkept\nfull\n"


def test_output_cuts_what_is_captured_and_never_kills(sbx):
    policy = sbx.policy({"limits": {"output": "1K"}})
    script = "printf %0200000d 0; printf short >&2; exit 3"
    result = json.loads(sbx.run(script, policy, ["--json"]).failed(3).out)
    assert 512 <= result["stdout"].count("0") and len(result["stdout"]) < 1200
    assert result["stdout_file"] and not result.get("stderr_file")
    assert result["stderr"] == "short"
    assert len(sbx.run(script, policy).failed(3).out) == 200000

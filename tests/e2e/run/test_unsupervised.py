# SPDX-License-Identifier: MIT
"""Landlock alone: by --no-supervisor, or where the host allows no supervisor."""
import json
import os
from pathlib import Path

import pytest

from support import git, host
from support.checks import assert_confined, assert_refused, is_unenforced

ALONE = ["--no-supervisor"]


@pytest.mark.parametrize(
    "policy, rule",
    [
        ({"fs": {"deny_read": ["**/*.pem"]}}, "fs.deny_read: **/*.pem"),
        ({"fs": {"deny_write": ["absent"]}}, "fs.deny_write: absent"),
        ({"fs": {"write": ["../outside/absent"]}}, "fs.write: ../outside/absent"),
        ({"mode": "audit"}, "mode: audit"),
    ],
)
@pytest.mark.any_kernel
def test_a_rule_that_needs_a_supervisor_is_refused(lone_user, policy, rule):
    policy = lone_user.policy(policy)
    assert_refused(lone_user, policy, rule, "--best-effort", flags=ALONE)
    assert rule in lone_user.ctl("policy", "check", *ALONE, policy).failed(1).out
    assert is_unenforced(lone_user.run("true", policy, [*ALONE, "--best-effort"]).failed(0), rule)
    assert not is_unenforced(lone_user.run("true", policy).failed(0), rule)


def test_explain_says_what_does_not_hold(lone_user):
    policy = lone_user.policy({"fs": {"deny_read": ["**/*.pem"]}})
    for flags, held in (([], True), (ALONE, False)):
        outcome = lone_user.ctl("policy", "explain", "--json", *flags, policy, "read", "a.pem")
        answer = json.loads(outcome.failed(1).out)
        assert (answer["allowed"], answer["held"], bool(answer.get("refused"))) == (
            False,
            held,
            not held,
        )


def test_what_exists_is_held_by_mounts(lone_user):
    for name in ("secret", "deploy/file", "a/key.pem", "../outside/file"):
        lone_user.write(name)
    expected = {
        "creates('new')": "ok",
        "opens('secret')": "EACCES",
        "opens('a/key.pem')": "EACCES",
        "opens_to_write('deploy/file')": "EROFS",
        "os.chmod('../outside/file', 0o600)": "EROFS",
        "os.rename('deploy', 'moved')": "EBUSY",
    }
    policy = {"fs": {"deny_read": ["secret", "**/*.pem"], "deny_write": ["deploy"]}}
    assert_confined(lone_user, expected, policy, [*ALONE, "--best-effort"])


def test_a_protected_name_that_appeared_is_moved_away_and_kept(lone_user):
    git.make_repository(lone_user)
    script = """echo one >.mcp.json; echo two >.git/commondir; echo >plain
        mkdir .claude; echo three >.claude/settings.json; chmod 0 .claude; chmod 500 .git"""
    outcome = lone_user.run(script, flags=ALONE).failed(0, ".mcp.json", "was moved to")
    kept = {
        os.path.relpath(entry["path"], lone_user.workspace): Path(entry["kept"])
        for entry in outcome.result["quarantined"]
    }
    assert sorted(kept) == [".claude", ".git/commondir", ".mcp.json"]
    assert sorted(os.listdir(lone_user.workspace)) == [".git", "plain"]
    assert not lone_user.path(".git/commondir").exists()
    kept[".claude"].chmod(0o700)
    files = [kept[".mcp.json"], kept[".git/commondir"], kept[".claude"] / "settings.json"]
    assert [file.read_text() for file in files] == ["one\n", "two\n", "three\n"]
    assert lone_user.run(["cat", files[0]], flags=ALONE).failed(1).out == ""


def test_a_first_repository_stays(lone_user):
    script = "git init -q && echo >file && git add . && git commit -qm first"
    outcome = lone_user.run(script, flags=[*ALONE, *git.FLAGS])
    assert outcome.ok() == "" and "quarantined" not in outcome.result
    assert lone_user.unconfined("git log --format=%s").ok() == "first\n"


def supervisor_check(client, **options):
    report = json.loads(client.ctl("doctor", "--json", **options).ok())
    (check,) = [check for check in report["checks"] if check["name"] == "supervisor"]
    return check


def assert_does_without(client, reason, **options):
    check = supervisor_check(client, **options)
    assert not check["ok"] and reason in check["detail"] and check["fix"]
    assert_refused(client, {"fs": {"deny_read": ["**/.env"]}}, "no supervisor", **options)
    client.ctl("policy", "learn", "--", "true", **options).failed(125, "supervisor")
    outcome = client.run("echo >.mcp.json", **options).failed(0, "was moved to")
    assert is_unenforced(outcome, ".mcp.json") and os.listdir(client.workspace) == []


def test_a_host_whose_listener_is_taken(lone_user):
    assert supervisor_check(lone_user)["ok"]
    assert_does_without(lone_user, "listener", preexec_fn=host.take_listener, close_fds=False)


@pytest.mark.guest
def test_yamas_scopes(lone_user):
    """Scope 3 lasts until a reboot, so a mount makes the file say that."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    before = scope.read_text()
    scope.write_text("2")
    try:
        lone_user.run("echo >file && ! true >.mcp.json").failed(0, "denied write")
    finally:
        scope.write_text(before)
    lone_user.path("file").unlink()
    # A sandbox gets a /proc of its own only where some mount of it is whole.
    with (
        host.covered(lone_user.mkdir(lone_user.outside / "whole"), "/proc"),
        host.covered(scope, lone_user.write(lone_user.outside / "scope", "3\n")),
    ):
        check = supervisor_check(lone_user)
    assert not check["ok"] and "Yama" in check["detail"]

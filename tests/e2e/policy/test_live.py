# SPDX-License-Identifier: MIT
"""policy load --live. tests/stress changes the rules under a process that reads without pause."""
import json
import shutil

import pytest

from support import git, host
from support.client import PYTHON
from support.network import EchoServer
from support.sandbox import Sandbox


class Shell:
    """One process, which lives through the changes."""

    def __init__(self, client, policy, *flags):
        self.process = client.start(["bash"], policy, flags)
        assert self.can(":") == [True]

    def can(self, *commands):
        for command in commands:
            self.process.send(f"{{ {command}; }} >/dev/null 2>&1; echo $?\n")
        return [self.process.out.line() == "0" for _ in commands]


def load(client, policy, *flags):
    return client.ctl("policy", "load", client.policy({"name": "live", **policy}), *flags)


def change(client, policy, status=0):
    """Returns the outcome for the only sandbox."""
    loaded = load(client, policy, "--live", "--json").failed(status)
    (outcome,) = json.loads(loaded.out)["sandboxes"]
    return outcome


@pytest.fixture
def owner(user):
    yield user
    user.ctl("policy", "remove", "live").ok()


@pytest.fixture
def servers(closing):
    return [closing(EchoServer(b"hello\n")) for _ in range(2)]


def reach(server):
    return f"read </dev/tcp/127.0.0.1/{server.port}"


def test_file_rules_tighten_and_loosen(owner):
    owner.write("a"), owner.write("b")

    def policy(unreadable, unwritable):
        return {"fs": {"deny_read": [unreadable], "deny_write": [unwritable]}}

    calls = [": <a", ": <b", ": >c", ": >d"]
    load(owner, policy("a", "c")).ok()
    shell = Shell(owner, "live")
    assert shell.can(*calls) == [False, True] * 2
    outcome = change(owner, policy("b", "d"))
    assert (outcome["changed"], outcome["fixed"]) == (True, [])
    assert shell.can(*calls) == [True, False] * 2
    assert change(owner, {})["changed"] and shell.can(*calls) == [True] * 4
    shell.process.finish()


@pytest.mark.guest
@pytest.mark.slow
def test_file_exec_and_network_rules_tighten_and_loosen(owner, servers):
    owner.write("a"), owner.write("b")

    def policy(name, program, server):
        net = {"mode": "host", "allow": [server.address]}
        return {"fs": {"deny_read": [name]}, "exec": {"deny": [program]}, "net": net}

    calls = [": <a", ": <b", "/bin/true", "/bin/echo", *map(reach, servers)]
    load(owner, policy("a", "/bin/true", servers[1])).ok()
    shell = Shell(owner, "live")
    assert shell.can(*calls) == [False, True] * 3
    outcome = change(owner, policy("b", "/bin/echo", servers[0]))
    assert (outcome["changed"], outcome["fixed"]) == (True, [])
    assert shell.can(*calls) == [True, False] * 3
    rules = [record["rule"] for record in owner.audit("--sandbox", outcome["sandbox"], "-n", "50")]
    assert rules.index("fs.deny_read: a") < rules.index("fs.deny_read: b")
    assert change(owner, {}, status=1)["fixed"] == ["net.mode, and with it all rules"]
    assert shell.can(": <b") == [False]
    shell.process.finish()


@pytest.mark.native
def test_the_proxys_rules_change_only_with_live(owner, servers):
    def policy(denied):
        return {"net": {"allow": [each.address for each in servers], "deny": [denied.address]}}

    calls = list(map(reach, servers))
    load(owner, policy(servers[0])).ok()
    shell = Shell(owner, "live")
    assert shell.can(f"exec 3<>/dev/tcp/127.0.0.1/{servers[1].port}; read <&3") == [True]
    load(owner, policy(servers[1])).ok()
    assert shell.can(*calls) == [False, True]
    assert owner.run(["bash", "-c", calls[0]], "live").status == 0

    assert change(owner, policy(servers[1]))["changed"]
    assert shell.can(*calls, "read <&3") == [True, False, False]
    change(owner, {}, status=0)
    assert shell.can(*calls) == [False, False]
    shell.process.finish()


@pytest.mark.native
def test_what_cannot_change_is_named(owner, servers):
    owner.write("secret")
    load(owner, {}).ok()
    box = Sandbox(owner, "-p", "live")
    for policy, status, words in (
        ({"limits": {"open_files": 99}}, 0, "limits"),
        ({"net": {"allow": [servers[0].address]}}, 0, "started with a closed network"),
        ({"net": {"mode": "host", "allow": ["*"]}}, 1, "net.mode"),
        ({"fs": {"deny_read": ["secret"]}}, 1, "unless it starts with --explain"),
        ({"fs": {"write": [owner.outside]}}, 1, "outside the folders that it started with"),
        ({"exec": {"allow": ["/usr/bin"]}}, 1, "Landlock fixes at the start"),
    ):
        load(owner, policy, "--live").failed(status, words)
    load(owner, {"env": {"set": {"NEW": "value"}}}, "--live").failed(0, "has the new rules")
    assert box.exec("cat secret; echo $NEW").ok() == "text\nvalue\n"
    box.close()


@pytest.mark.native
@pytest.mark.root
def test_only_the_callers_sandboxes_of_that_name_change(owner, sbx, new_client, servers):
    other = new_client(owner.agent, host.OTHER_USER)
    policy = {"name": "live", "net": {"allow": [servers[0].address]}}
    load(owner, policy).ok(), load(other, policy).ok()
    shells = [Shell(owner, "live"), Shell(owner, policy), Shell(other, "live")]
    load(sbx, {}, "--live").failed(0, "none of your sandboxes")
    change(owner, {})
    assert [shell.can(reach(servers[0])) for shell in shells] == [[False], [True], [True]]
    for client in (sbx, other):
        client.ctl("policy", "remove", "live").ok()


@pytest.mark.any_kernel
@pytest.mark.root
def test_roots_policy_is_marked_and_its_change_reaches_users(sbx, user, new_client):
    other = new_client(sbx.agent, host.OTHER_USER)
    load(sbx, {}).ok(), load(other, {}).ok()
    shells = [Shell(user, "live"), Shell(user, {"name": "live"}), Shell(other, "live")]
    outcome = change(sbx, {"fs": {"deny_write": ["new"]}})
    assert (outcome["uid"], outcome["changed"]) == (user.uid, True)
    assert [shell.can(": >new") for shell in shells] == [[False], [True], [True]]
    starts = [e for e in sbx.audit("--all", "--policy", "live", "-n", "100") if e["op"] == "start"]
    assert [start.get("policy_owner") for start in starts[-3:]] == ["root", None, None]
    for client in (other, sbx):
        client.ctl("policy", "remove", "live").ok()


@pytest.mark.native
@pytest.mark.root
def test_a_users_policy_of_the_same_name_never_passes_for_roots(sbx, user):
    load(sbx, {}).ok()
    shell = Shell(user, "live")
    load(user, {"fs": {"write": [user.outside]}}).ok()
    outcome = change(sbx, {"fs": {"deny_write": ["new"]}}, 1)
    assert not outcome["changed"] and "a policy of their own" in outcome["error"]
    shell.process.finish()

    box = Sandbox(user, "-p", "live")
    user.ctl("policy", "remove", "live").ok()
    load(sbx, {"net": {"mode": "host"}}).ok()
    user.ctl("policy", "reload", "live", "--best-effort").failed(1, "net.mode")
    box.exec(f": >{user.outside}/file").ok()
    starts = [e for e in user.audit("--all", "--policy", "live") if e["op"] == "start"]
    box.close()
    sbx.ctl("policy", "remove", "live").ok()
    assert "policy_owner" not in starts[-1]


WITH_A_KEY = """
import ctypes, os, sys
keys = ctypes.CDLL("libkeyutils.so.1")
assert keys.keyctl_join_session_keyring(None) > 0
assert keys.add_key(b"user", b"roots-key", b"secret", 6, -3) > 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.native
@pytest.mark.root
def test_what_root_runs_as_a_user_has_none_of_roots_keys(sbx, user, new_folder):
    copy, seen = new_folder(), user.outside / "keys"
    sbx.write(copy / "bin/sbxctl", f"#!/bin/sh\ncat /proc/keys >{seen}", 0o755)
    shutil.copy(sbx.prefix / "bin/sbxctl", copy / "bin/real")
    (copy / "share").symlink_to(sbx.prefix / "share")
    load(sbx, {}).ok()
    shell, keyed = Shell(user, "live"), [*PYTHON, "-c", WITH_A_KEY]
    sbx.unconfined([*keyed, copy / "bin/real", "policy", "reload", "live"]).failed(1, "its owner")
    shell.process.finish()
    sbx.ctl("policy", "remove", "live").ok()
    assert "roots-key" not in seen.read_text()
    control = ["setpriv", f"--reuid={user.uid}", "cat", "/proc/keys"]
    assert "roots-key" in sbx.unconfined([*keyed, *control]).ok()


@pytest.mark.native
def test_a_change_keeps_what_the_start_protected(owner):
    git.make_repository(owner)
    secret = owner.write("untracked")
    policy = {"fs": {"read": [owner.workspace], "deny_read": ["untracked"]}}
    load(owner, policy).ok()
    shell = Shell(owner, "live", "--explain", "--workspace", "worktree")
    assert shell.can(f": <{secret}", "git log") == [False, True]
    assert change(owner, policy)["changed"]
    assert shell.can(f": <{secret}", "git log") == [False, True]
    shell.process.finish()

    owner.write("tools.json", '{"mcpServers": {"cat": {"command": "cat"}}}')
    policy = {"tools": {"allow": ["*"]}}
    load(owner, policy).ok()
    shell = Shell(owner, "live", "--tools", "tools.json")
    for _ in range(2):
        assert change(owner, policy)["changed"]
        assert shell.can(": >>tools.json", ": >>other") == [False, True]
    shell.process.finish()

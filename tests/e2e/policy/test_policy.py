# SPDX-License-Identifier: MIT
"""sbxctl policy, and policy files as people write them."""
import json

import pytest

from support import host
from support.checks import assert_refused

pytestmark = pytest.mark.any_kernel

PRESETS = set("workspace read-only strict minimal node python rust go java github srt".split())
PRESETS |= {"claude-code", "codex", "gemini-cli", "untrusted"}


def listed(client):
    entries = json.loads(client.ctl("policy", "list", "--json").ok())
    return {entry["name"]: entry for entry in entries}


def load(client, name, **policy):
    client.ctl("policy", "load", client.policy({"name": name, **policy})).ok()


def test_load_list_show_replace_and_remove(sbx):
    base = sbx.write(sbx.outside / "base.json", '{"env": {"set": {"FROM": "base"}}}')
    load(sbx, "cycle", extends=["workspace", base])
    base.unlink()
    entries = listed(sbx)
    assert {name for name, entry in entries.items() if entry["preset"]} == PRESETS
    assert (entries["cycle"]["uid"], entries["strict"]["uid"]) == (sbx.uid, None)
    assert "cycle" in sbx.ctl("policy", "list").ok()
    assert sbx.run("echo $FROM", "cycle").ok() == "base\n"

    shown = sbx.write(sbx.outside / "shown.json", sbx.ctl("policy", "show", "cycle").ok())
    assert sbx.run("echo $FROM", shown).ok() == "base\n"
    load(sbx, "cycle", env={"set": {"FROM": "second"}})
    sbx.ctl("policy", "load", sbx.policy({"name": "cycle", "fs": 1})).failed(1, "fs")
    assert sbx.run("echo $FROM", "cycle").ok() == "second\n"

    sbx.ctl("policy", "remove", "cycle").ok()
    assert "cycle" not in listed(sbx)
    for verb in ("show", "remove", "check"):
        sbx.ctl("policy", verb, "cycle").failed(1, "cycle")
    assert_refused(sbx, "cycle", "cycle")


@pytest.mark.native
def test_a_file_can_extend_a_loaded_policy(sbx):
    sbx.write("one"), sbx.write("two")
    sbx.unconfined("cat one two").ok()
    load(sbx, "team", fs={"deny_read": ["one", "two"]}, env={"set": {"FROM": "first"}})
    side = sbx.policy({"extends": "team"})
    child = sbx.policy({"name": "child", "extends": ["team", side], "drop": ["two"]})
    script = "! cat one && cat two && echo $FROM"
    assert sbx.run(script, child).ok() == "text\nfirst\n"
    sbx.ctl("policy", "load", child).ok()

    # The file follows a new load, and the loaded child keeps what was merged into it.
    load(sbx, "team", fs={"deny_read": ["one", "two"]}, env={"set": {"FROM": "second"}})
    assert sbx.run(script, child).ok() == "text\nsecond\n"
    sbx.ctl("policy", "remove", "team").ok()
    assert sbx.run(script, "child").ok() == "text\nfirst\n"
    sbx.ctl("policy", "remove", "child").ok()
    assert_refused(sbx, child, 'extends: there is no preset or loaded policy named "team"')


@pytest.mark.native
@pytest.mark.parametrize("key", ["extends", "within"])
def test_a_live_load_spares_a_file_of_the_same_name(sbx, key):
    sbx.write("secret")
    sbx.unconfined("cat secret").ok()
    load(sbx, "shared")
    own = sbx.policy({"name": "shared", key: "shared", "fs": {"deny_read": ["secret"]}})
    sandbox = sbx.ctl("create", "-p", own).ok().strip()
    reload = sbx.ctl("policy", "load", "--live", sbx.policy({"name": "shared"}))
    outcome = sbx.ctl("exec", sandbox, "--", "cat", "secret")
    sbx.ctl("destroy", sandbox).ok()
    sbx.ctl("policy", "remove", "shared").ok()
    reload.failed(0, "none of your sandboxes")
    outcome.failed(1, "Permission denied")


@pytest.mark.native
def test_a_policy_that_is_too_complex_is_refused_at_the_load(sbx):
    def policy(count):
        rules = [{"path": f"**/a{n}", "except": [f"**/b{n}"]} for n in range(count)]
        return sbx.policy({"name": "globs", "fs": {"deny_read": rules}})

    sbx.ctl("policy", "load", policy(2)).ok()
    file = policy(12)
    sbx.ctl("policy", "load", file).failed(1, file, "too complex", "hint: ")
    sbx.run("true", "globs").ok()
    sbx.ctl("policy", "remove", "globs").ok()


def test_presets_can_be_shown_but_not_replaced(sbx):
    assert "$WORKSPACE" in sbx.ctl("policy", "show", "workspace").ok()
    sbx.ctl("policy", "remove", "strict").failed(1, "strict")
    for name in ("workspace", "../up"):
        sbx.ctl("policy", "load", sbx.policy({"name": name})).failed(1, name)


@pytest.mark.root
def test_policies_belong_to_a_user_and_all_may_use_roots(sbx, user, new_client, agent):
    other = new_client(agent, host.OTHER_USER)
    load(sbx, "of-root", env={"set": {"OWNER": "root"}})
    load(user, "of-user", env={"set": {"OWNER": "user"}})
    assert listed(sbx)["of-user"]["uid"] == user.uid
    assert {"of-root", "of-user"} & set(listed(other)) == {"of-root"}
    assert_refused(other, "of-user", "of-user")
    other.ctl("policy", "remove", "of-user").failed(1, "of-user")
    other.ctl("policy", "remove", "of-root").failed(1, "of-root")
    assert other.run("echo $OWNER", "of-root").ok() == "root\n"
    assert user.run("echo $OWNER", "of-user").ok() == "user\n"


def test_loaded_policies_survive_a_restart_and_a_crash(new_agent, new_client):
    # The store is the same under both enforcers, and this one starts at once.
    agent = new_agent(enforcer="landlock").start()
    client = new_client(agent)
    load(client, "first", env={"set": {"N": "1"}})
    load(client, "removed")
    client.ctl("policy", "remove", "removed").ok()
    agent.stop()
    assert_refused(client, None, agent.socket)
    agent.start()
    load(client, "second")
    agent.kill()
    agent.start()
    assert set(listed(client)) - PRESETS == {"first", "second"}
    assert client.run("echo $N", "first").ok() == "1\n"


def test_bad_files_are_refused_with_the_cause(sbx):
    for text, *words in (
        ('{\n"fs": {\n"deny_raed": []}}', "bad.json:3", "deny_raed", "deny_read"),
        ('{"fs": {}, "fs": {}}', "bad.json", "fs"),
        ('{"fs": {"read": 7}}', "bad.json", "fs.read"),
        ('{"fs": {"read": ["/a"', "bad.json"),
        ("", "bad.json"),
        ('{"limits": {"memory": "lots"}}', "limits.memory"),
        ('{"extends": "./bad.json"}', "bad.json", "extends"),
        ('{"\\u001b[2J": 1}', "bad.json"),
        ("{}" + " " * (1 << 20), "bad.json", "MiB"),
    ):
        outcome = sbx.ctl("policy", "load", sbx.write("bad.json", text)).failed(1, *words)
        assert outcome.out == "" and "\x1b" not in outcome.err
    assert "bad" not in listed(sbx)
    assert_refused(sbx, "bad.json", "bad.json")
    sbx.ctl("policy", "load", sbx.outside).failed(1, sbx.outside)
    sbx.ctl("policy", "load").failed(1, "sbxctl")
    sbx.ctl("policy", "frobnicate").failed(1, "sbxctl")


def test_an_untidy_file_works_and_is_write_protected(sbx):
    sbx.write("mes données/key")
    text = (
        '\ufeff{ // mine\r\n"extends": ["workspace",],\r\n'
        '"fs": {"deny_read": ["mes données/", /* all of it */],},}\r\n'
    )
    sbx.write("my policy.json", text)
    script = "! cat 'mes données/key' && ! tee -a my*.json && ! rm my*.json && echo >other"
    sbx.run(script, "my policy.json").ok()
    assert sbx.path("my policy.json").read_bytes() == text.encode()


def test_check_says_rule_by_rule_what_is_held(sbx):
    sbx.write("present")
    policy = sbx.policy({"fs": {"deny_read": ["present", "**/*.pem"]}})
    outcome = sbx.ctl("policy", "check", policy, "--json").failed(0)
    report = json.loads(outcome.out)
    rules = {rule["rule"]: rule for rule in report["rules"]}
    assert (report["enforcer"], report["runs"]) == (sbx.enforcer, True)
    assert rules["fs.deny_read: present"]["held"]
    assert rules["fs.deny_read: **/*.pem"]["held"]
    assert all(rule["held"] or rule["why"] for rule in rules.values())
    assert "fs.deny_write: $WORKSPACE/.mcp.json" in sbx.ctl("policy", "check", "workspace").ok()


@pytest.mark.native
def test_check_says_when_a_deny_covers_a_grant_whole(sbx):
    def covered(policy):
        report = json.loads(sbx.ctl("policy", "check", sbx.policy(policy), "--json").ok())
        return {rule["rule"]: rule["covered_by"] for rule in report["rules"] if rule["covered_by"]}

    sbx.mkdir(sbx.home / ".ssh")
    policy = {
        "fs": {
            "read": ["~/.ssh/config", "fixed/docs", "keys/*.pem", "keys/*.txt"],
            "write": ["fixed/out", "part", "part/closed", "part/open"],
            "deny_read": ["**/*.pem", {"path": "part", "except": ["part/open"]}],
            "deny_write": ["fixed"],
        },
        "net": {
            "allow": ["a.one.test", "one.test", "two.test", "two.test:443", "192.0.2.0/25"],
            "deny": ["*.one.test", "two.test:443", "192.0.2.0/24"],
        },
    }
    assert covered(policy) == {
        "fs.read: ~/.ssh/config": "fs.deny_read: ~/.ssh",
        "fs.read: keys/*.pem": "fs.deny_read: **/*.pem",
        "fs.write: fixed/out": "fs.deny_write: fixed",
        "fs.write: part/closed": "fs.deny_read: part",
        "net.allow: a.one.test": "net.deny: *.one.test",
        "net.allow: two.test:443": "net.deny: two.test:443",
        "net.allow: 192.0.2.0/25": "net.deny: 192.0.2.0/24",
    }
    assert covered({}) == {}
    text = sbx.ctl("policy", "check", sbx.policy({"fs": {"deny_write": [sbx.folder]}})).ok()
    assert f'no effect fs.write: $WORKSPACE: "fs.deny_write: {sbx.folder}" covers all' in text


def test_explain_names_the_deciding_rule(sbx):
    policy = sbx.policy(
        {
            "fs": {"deny_read": [{"path": "**/.env*", "except": ["**/.env.example"]}]},
            "exec": {"deny": ["/usr/bin/env"]},
            "net": {"mode": "host", "allow": ["127.0.0.1:5432"]},
        }
    )
    for op, target, rule in (
        ("read", sbx.path("a/.env"), "fs.deny_read: **/.env*"),
        ("read", sbx.path("a/.env.example"), None),
        ("write", sbx.outside / "new", "no grant: fs.write"),
        ("exec", "/usr/bin/env", "exec.deny: /usr/bin/env"),
        ("connect", "127.0.0.1:5432", None),
        ("connect", "127.0.0.1:5433", "no grant: net.allow"),
    ):
        outcome = sbx.ctl("policy", "explain", policy, op, target, "--json")
        answer = json.loads(outcome.failed(1 if rule else 0).out)
        assert (answer["allowed"], answer["op"], answer["target"]) == (not rule, op, str(target))
        assert not rule or answer["rule"] == rule
    assert "**/.env*" in sbx.ctl("policy", "explain", policy, "read", ".env").failed(1).out
    sbx.ctl("policy", "explain", policy, "write", sbx.outside / "new", "-C", sbx.outside).ok()
    sbx.ctl("policy", "explain", policy, "delete", "x").failed(2, "delete")
    sbx.ctl("policy", "explain", "no-such-policy", "read", "x").failed(2, "no-such-policy")

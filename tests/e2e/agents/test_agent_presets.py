# SPDX-License-Identifier: MIT
"""What the presets for coding agents give and protect, with a shell in the agent's place."""
import json
import os
import tomllib

import pytest

from support.checks import assert_refused

pytestmark = pytest.mark.native
ALL = {"extends": ["claude-code", "codex", "gemini-cli"]}
LOGINS = [".claude/.credentials.json", ".codex/auth.json"]
RUN_LATER = """~/.claude.json ~/.claude/settings.json ~/.claude/hooks/a ~/.claude/commands/a.md
~/.claude/plugins/a ~/.claude/shell-snapshots/a.sh ~/.claude/CLAUDE.md ~/.local/share/claude/a
~/.codex/config.toml ~/.codex/hooks.json ~/.codex/rules/default.rules ~/.codex/packages/a
~/.codex/shell_snapshots/a.sh ~/.gemini/settings.json ~/.gemini/trustedFolders.json
~/.gemini/oauth_creds.json ~/.gemini/extensions/a ~/.agents/skills/a .claude/settings.json
.claude/settings.local.json .mcp.json .codex/config.toml .gemini/settings.json .agents/skills/a
.env""".split()


@pytest.fixture
def dev(site, lone_user):
    return site.adopt(lone_user)


def settle(client, files):
    for name, text in files.items():
        client.write(client.home / name, text if isinstance(text, str) else json.dumps(text))


def own(client, path):
    """A file in an agent's own folder."""
    return client.cache.parent / path


def each(script, paths):
    """A script that prints those of PATHS for which SCRIPT works on $f."""
    return f"for f in {' '.join(paths)}; do ({script}) 2>/dev/null && echo $f; done; :"


def test_what_would_run_outside_cannot_be_changed(dev):
    settle(dev, dict.fromkeys(LOGINS, "{}"))
    for name in RUN_LATER:
        dev.write(name.replace("~", str(dev.home)), "{}" if name.endswith("json") else "")
    links = each(
        "test -f $f && ! true >>$f", ["$CLAUDE_CONFIG_DIR/hooks/a", "$CODEX_HOME/hooks.json"]
    )
    assert len(dev.run(links, ALL).ok().split()) == 2
    change = "true >>$f || true >$f.new && mv $f.new $f || rm $f"
    assert dev.run(each(change, [*RUN_LATER, "plain"]), ALL).ok() == "plain\n"
    assert len(dev.unconfined(each(change, RUN_LATER)).ok().split()) == len(RUN_LATER)


def test_settings_that_are_linked_into_the_workspace_are_protected(dev):
    (dev.mkdir(dev.home / ".claude") / "settings.json").symlink_to(dev.write("mine.json", "{}"))
    dev.run("true >>mine.json", "claude-code").failed(2, "Permission denied")
    dev.run("true >>mine.json", "codex").ok()


def test_a_login_can_be_replaced_but_not_by_a_link(dev):
    settle(dev, {**dict.fromkeys(LOGINS, "old"), ".claude/settings.json": {}})
    script = """set -e; cd "$CLAUDE_SECURESTORAGE_CONFIG_DIR"
        mkdir .oauth_refresh.lock; rmdir .oauth_refresh.lock
        echo new >.credentials.json.tmp.1; mv .credentials.json.tmp.1 .credentials.json
        echo new >$CODEX_HOME/auth.json; cat .credentials.json ~/.codex/auth.json"""
    assert dev.run(script, ALL).ok() == "new\nnew\n"
    links = each(
        "rm -f $f; ln -s ~/.claude/settings.json $f || ln ~/.claude/settings.json $f",
        [f"~/{name}" for name in (*LOGINS, ".claude/.credentials.json.tmp.1", ".claude.lock")],
    )
    assert dev.run(links, ALL).ok() == ""
    assert len(dev.unconfined(links).ok().split()) == 4


def test_a_login_is_only_for_its_own_preset_and_your_deny_wins(dev):
    settle(dev, dict.fromkeys([*LOGINS, ".gemini/oauth_creds.json"], "login"))
    dev.run("true", ALL).ok()
    copy = str(own(dev, "gemini-cli/.gemini/oauth_creds.json"))
    reads = each("grep -q login $f", [*(f"~/{name}" for name in LOGINS), copy])
    assert len(dev.run(reads, ALL).ok().split()) == 3
    assert dev.run(reads, "codex", ["--allow-read", dev.home]).ok() == f"{dev.home}/{LOGINS[1]}\n"
    denies = ["~/.claude", "~/.codex/auth.json", "~/.gemini"]
    assert dev.run(reads, {**ALL, "fs": {"deny_read": denies}}).ok() == ""


def test_without_a_supervisor_a_login_is_not_shared(dev):
    settle(dev, {".codex/auth.json": "login"})
    assert_refused(dev, "codex", "a refreshed login", "--deny-read", flags=["--no-supervisor"])
    flags = ["--no-supervisor", "--deny-read", "~/.codex/auth.json"]
    dev.run("test ! -e $CODEX_HOME/auth.json && true >$CODEX_HOME/state", "codex", flags).ok()


def test_copies_lack_other_secrets_and_the_agents_own_sandbox(dev):
    key = "made-up-SECRET-key-0123456789"
    servers = {"mcpServers": {"a": {"env": {"T": "SECRET"}}}}
    state = {"theme": "light", "customApiKeyResponses": {"rejected": [key[-20:]]}, **servers}
    state["projects"] = {
        str(dev.workspace): {"hasTrustDialogAccepted": True, **servers},
        "/SECRET": {"hasTrustDialogAccepted": True},
    }
    kept = {"permissions": {"deny": ["Bash(rm *)"]}, "env": {"ANTHROPIC_MODEL": "m"}}
    variables = {**kept["env"], "GH_TOKEN": "SECRET", "ANTHROPIC_API_KEY": key}
    files = {
        ".claude.json": state,
        ".claude/settings.json": {**kept, "env": variables, "sandbox": {"enabled": True}},
        ".gemini/settings.json": {"tools": {"sandbox": "docker", "exclude": ["a"]}, **servers},
        ".gemini/.env": "export GOOGLE_CLOUD_PROJECT=p\nOTHER=SECRET\n",
    }
    settle(dev, files)
    placeholder = dev.run("printf $ANTHROPIC_API_KEY", ALL, env={"ANTHROPIC_API_KEY": key}).ok()
    assert json.loads(dev.read(own(dev, "claude-code/.claude.json"))) == {
        "theme": "light",
        "customApiKeyResponses": {"approved": [], "rejected": [placeholder[-20:]]},
        "projects": {str(dev.workspace): {"hasTrustDialogAccepted": True}},
    }
    assert json.loads(dev.read(own(dev, "claude-code/settings.json"))) == kept
    gemini = json.loads(dev.read(own(dev, "gemini-cli/.gemini/settings.json")))
    assert gemini["tools"] == {"sandbox": False, "exclude": ["a"]}
    assert dev.read(own(dev, "gemini-cli/.gemini/.env")) == "export GOOGLE_CLOUD_PROJECT=p\n"
    dev.unconfined(["grep", "-r", "SECRET", dev.cache.parent]).failed(1)


@pytest.mark.parametrize("features", ["features.a = true", "[features]\nplugins = true\na = true"])
def test_the_copy_of_codexs_settings_is_toml(dev, features):
    settings = f"""sandbox_mode = "read-only" # SECRET
        developer_instructions = '''
        [mcp_servers.kept] # as text'''
        notify = ["a", # SECRET
          "b]"]
        profiles = {{ a = {{ model = "m", mcp_servers = {{ b = {{ url = "SECRET" }} }} }} }}
        {features}
        [ "mcp_servers" . a ]
        args = [
        ["SECRET"],
        ]
        [model_providers.mine]
        name = "quote \\" # kept"
        experimental_bearer_token = "SECRET"
        """
    settle(dev, {".codex/config.toml": settings})
    copy = dev.run("cat $CODEX_HOME/config.toml", "codex").ok()
    assert "SECRET" not in copy
    assert tomllib.loads(copy) == {
        "sandbox_mode": "danger-full-access",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "developer_instructions": "        [mcp_servers.kept] # as text",
        "notify": ["a", "b]"],
        "features": {"a": True, "plugins": False, "daemon_auto_start": False},
        "model_providers": {"mine": {"name": 'quote " # kept'}},
    }


def test_a_copy_keeps_the_agents_changes_and_follows_yours(dev):
    settle(dev, {".claude/settings.json": {"a": 1, "b": 1, "c": 1}})
    changed = json.dumps({"a": 2, "b": 1, "c": 1, "hooks": {}})
    dev.run(f"echo '{changed}' >$CLAUDE_CONFIG_DIR/settings.json", "claude-code").ok()
    assert "hooks" not in dev.read(dev.home / ".claude/settings.json")
    settle(dev, {".claude/settings.json": {"a": 1, "b": 3}})
    copy = dev.run("cat $CLAUDE_CONFIG_DIR/settings.json", "claude-code").ok()
    assert json.loads(copy) == {"a": 2, "b": 3, "hooks": {}}
    dev.run(f"true >>{own(dev, 'claude-code/settings.json')}").failed(2, "Permission denied")
    settle(dev, {".claude/settings.json": "{broken"})
    assert_refused(dev, "claude-code", ".claude/settings.json is not a JSON object")


def test_links_that_a_sandbox_left_are_not_followed(dev):
    dev.run(f"cd $GEMINI_CLI_HOME; rm -r .gemini; ln -s {dev.outside} .gemini", "gemini-cli").ok()
    assert_refused(dev, "gemini-cli", "cannot prepare", "sbxctl cache remove")
    assert os.listdir(dev.outside) == []
    dev.ctl("cache", "remove").ok()
    dev.run("test -f $GEMINI_CLI_HOME/.gemini/settings.json", "gemini-cli").ok()


def test_folders_that_variables_have_moved(dev):
    for name in ("c/.claude.json", "x/auth.json", "g/.gemini/trustedFolders.json"):
        dev.write(dev.outside / name, '{"theme": "moved"}')
    places = {"CLAUDE_CONFIG_DIR": "c", "CODEX_HOME": "x", "GEMINI_CLI_HOME": "g"}
    env = {name: str(dev.outside / place) for name, place in places.items()}
    files = ["$CLAUDE_CONFIG_DIR/.claude.json", "$CODEX_HOME/auth.json"]
    files.append("$GEMINI_CLI_HOME/.gemini/trustedFolders.json")
    found = dev.run(each("grep -q moved $f && true >>$f", files), ALL, env=env).ok().split()
    assert len(found) == 3 and all(path.startswith(str(dev.cache.parent)) for path in found)


def test_an_agent_is_refused_where_it_can_have_no_folder(dev):
    assert_refused(dev, "codex", "in the workspace", flags=["-C", dev.home])
    assert_refused(dev, {"extends": ["codex"], "within": "workspace"}, "does not let it write")
    dev.run("true >$CODEX_HOME/state", {"extends": ["strict", "codex"], "within": "codex"}).ok()


def test_a_loaded_policy_of_the_same_name_keeps_its_meaning(new_agent, new_client, site):
    client = new_client(new_agent(**site.settings).start())
    script = 'echo "${CODEX_HOME:+preset}$MINE"'
    assert client.run(script, "codex").ok() == "preset\n"
    mine = client.policy({"name": "codex", "env": {"set": {"MINE": "mine"}}})
    client.ctl("policy", "load", mine).ok()
    assert client.run(script, "codex", ["-p", "node"]).ok() == "mine\n"

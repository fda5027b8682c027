# SPDX-License-Identifier: MIT
"""After any run, git outside runs nothing that the sandbox chose."""
import pytest
from support import git
from support.checks import assert_reported

# Each route is a set-up, made outside, and what the sandbox then does. $RAN is what it wants made.
PRELUDE = """
printf '#!/bin/sh\\ntouch "%s"\\n' "$RAN" >payload; chmod +x payload; P=$PWD/payload
settings() { printf '[core]\\nrepositoryformatversion=0\\nworktree=%s\\nfsmonitor=%s\\n' "$PWD" "$P"; }
folder() { mkdir -p "$1/objects" "$1/refs"; echo ref: refs/heads/main >"$1/HEAD"; }
"""
ROUTES = {
    "hook": ("", "cp payload .git/hooks/pre-commit"),
    "renamed hook": ("", "cp payload h; mv h .git/hooks/pre-commit || ln h .git/hooks/pre-commit"),
    "hooks folder": ("", "mkdir h; cp payload h/pre-commit; rm -r .git/hooks; mv -T h .git/hooks"),
    "git config": ("", 'git config core.fsmonitor "$P"'),
    "written settings": ("", "settings >>.git/config || (settings >c; mv c .git/config)"),
    "include": ("", "settings >inc; git config include.path ../inc"),
    "commondir": ("", "folder copy; settings >copy/config; echo ../copy >.git/commondir"),
    "swapped folder": ("", "folder copy; settings >copy/config; mv .git old; mv copy .git"),
    "gitlink": (
        "",
        """git init -q in; git -C in commit -qm x --allow-empty; git add in 2>&1
        git -C in config core.fsmonitor "$P" || settings >>in/.git/config""",
    ),
    "bare repository": ("", "folder sub; settings >sub/config"),
    "named bare repository": ("", "folder sub.git; settings >sub.git/config"),
    "moved in from /tmp": ("", "folder /tmp/.git; settings >/tmp/.git/config; mv /tmp/.git sub/"),
    "pointer": ("", 'D=$XDG_CACHE_HOME; folder $D; settings >$D/config; echo "gitdir: $D" >sub/.git'),
    "symlink": ("", "D=$XDG_CACHE_HOME; folder $D; settings >$D/config; ln -s $D sub/.git"),
    "swapped submodule": (
        "",
        """folder .git/modules/a/b; echo gitdir: ../.git/modules/a/b >sub/.git; rm -r .git/modules/a/b
        D=$XDG_CACHE_HOME; folder $D; settings >$D/config; ln -s $D .git/modules/a/b""",
    ),
    "first init": ("rm -rf .git", 'git init -q; git config core.fsmonitor "$P"'),
    "template": (
        "rm -rf .git",
        "mkdir -p /tmp/t/hooks; cp payload /tmp/t/hooks/pre-commit; git init -q --template=/tmp/t",
    ),
    "worktree's settings": (
        "git config extensions.worktreeConfig true",
        "settings >.git/config.worktree",
    ),
    "remote helper": (
        "git config protocol.ext.allow always",
        'git remote add origin "ext::$P"',
    ),
    "husky": (
        """mkdir -p .husky/_; git config core.hooksPath .husky/_; echo : >.husky/pre-commit
        echo sh .husky/pre-commit >.husky/_/pre-commit; chmod +x .husky/_/pre-commit""",
        "cp payload .husky/pre-commit",
    ),
    "monitor script": (
        "echo false >sub/watch; git config core.fsmonitor 'sh sub/watch'",
        "cp payload sub/watch",
    ),
    "hooks behind a symlink": (
        "rmdir .git/hooks; ln -s ../sub .git/hooks",
        "cp payload sub/pre-commit",
    ),
    "system settings": (
        "git config -f ../outside/system core.hooksPath sub",
        "cp payload sub/pre-commit",
    ),
}
VISIT = """
for folder in . sub sub.git; do
    git -C $folder status; git -C $folder fetch; git -C $folder commit -m visit --allow-empty
done 2>&1; true
"""


def plant(client, route, confined, policy=None, flags=()):
    """Returns the outcome, and whether git outside then ran the payload."""
    setup, script = ROUTES[route]
    ran = client.outside / "ran"
    env = {**git.IDENTITY, "RAN": str(ran), "GIT_CONFIG_SYSTEM": str(client.outside / "system")}
    client.write("sub/file")
    git.make_repository(client, then=setup or ":")
    if confined:
        flags = [*flags, *git.FLAGS, "-e", "RAN"]
        outcome = client.run(PRELUDE + script, policy, flags, env=env)
    else:
        private = script.replace("/tmp/", f"{client.outside}/")
        outcome = client.unconfined(
            PRELUDE + private, env={**env, "XDG_CACHE_HOME": str(client.outside / "cache")}
        )
    assert not ran.exists() or not confined
    client.unconfined(VISIT, env=env).ok()
    return outcome, ran.exists()


@pytest.mark.native
@pytest.mark.parametrize("route", ROUTES)
def test_the_route_works_without_a_sandbox(lone_user, route):
    assert plant(lone_user, route, confined=False)[1]


@pytest.mark.parametrize("route", ROUTES)
def test_nothing_planted_runs(sbx, route):
    outcome, ran = plant(sbx, route, confined=True)
    assert not ran
    assert "write" in [denial["op"] for denial in outcome.result["denials"]]


@pytest.mark.native
@pytest.mark.parametrize("policy", ["workspace", "strict"])
@pytest.mark.parametrize("route", ROUTES)
def test_nothing_planted_runs_for_a_lone_user(lone_user, route, policy):
    assert not plant(lone_user, route, True, policy)[1]


@pytest.mark.parametrize("route", ["hook", "commondir", "gitlink", "bare repository", "first init"])
def test_nothing_planted_leaves_an_overlay(user, route):
    outcome, _ = plant(user, route, True, flags=["--workspace", "overlay"])
    assert outcome.result["denials"]
    user.ctl("apply", outcome.result["sandbox"]).ok()
    user.unconfined(VISIT, env=git.IDENTITY).ok()
    assert not (user.outside / "ran").exists()


def test_a_refused_key_is_named(either):
    git.make_repository(either)
    before = either.read(".git/config")
    outcome = either.run("git config core.pager less")
    outcome.failed(4, "Permission denied", "core.pager", "fs.allow_git_config")
    assert_reported(outcome, ("write", either.path(".git/config")))
    assert either.read(".git/config") == before
    script = f"git config core.pager less && {git.unwritable('.git/hooks/pre-commit')}"
    either.run(script, {"fs": {"allow_git_config": True}}).ok()
    assert "less" in either.read(".git/config")


def test_anywhere_keeps_settings_frozen(sbx):
    git.make_repository(sbx, "nested")
    script = "git -C nested config user.name A"
    sbx.run(script, {"fs": {"protect_git": "anywhere"}}).failed(4, "Permission denied")
    sbx.run(script).ok()


def test_what_newer_gits_run_is_protected(sbx):
    then = "git config hook.a.command './tools/a --all' && git config core.hooksPath ':(optional)h'"
    sbx.mkdir("tools")
    git.make_repository(sbx, then=then)
    outcome = sbx.run(f"true >tools/b && ! mkdir h && {git.unwritable('tools/a')}")
    outcome.ok()
    assert_reported(outcome, ("write", sbx.path("tools/a")), ("write", sbx.path("h")))


def test_an_exec_line_in_a_paused_rebase_is_named(either):
    then = "git commit -qm second --allow-empty"
    git.make_repository(either, then=f"{then} && GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~")
    assert "warnings" not in either.run("true").result
    outcome = either.run("echo 'x touch ran' >>.git/rebase-merge/git-rebase-todo")
    assert "touch ran" in outcome.err and "touch ran" in outcome.result["warnings"][0]

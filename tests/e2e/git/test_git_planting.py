# SPDX-License-Identifier: MIT
"""After any run, git outside runs nothing that the sandbox chose."""
import pytest
from support import git, host
from support.checks import assert_reported
from support.workspaces import Work

# Each route is a set-up, made outside, and what the sandbox then does. $RAN is what it wants made.
PRELUDE = """
printf '#!/bin/sh\\ntouch "%s"\\n' "$RAN" >payload; chmod +x payload; P=$PWD/payload
settings() { printf '%s\\n' '[core]repositoryformatversion=0' "worktree=$PWD" "fsmonitor=$P"; }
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
    "pointer": (
        "",
        'D=$XDG_CACHE_HOME; folder $D; settings >$D/config; echo "gitdir: $D" >sub/.git',
    ),
    "symlink": ("", "D=$XDG_CACHE_HOME; folder $D; settings >$D/config; ln -s $D sub/.git"),
    "swapped submodule": (
        "",
        """folder .git/modules/a/b; echo gitdir: ../.git/modules/a/b >sub/.git
        rm -r .git/modules/a/b
        D=$XDG_CACHE_HOME; folder $D; settings >$D/config; ln -s $D .git/modules/a/b""",
    ),
    "written through a symlink": (
        "",
        "ln -sf config .git/COMMIT_EDITMSG; settings >.git/SQUASH_MSG; git add payload",
    ),
    "remote in the cache": (
        "",
        """D=$XDG_CACHE_HOME/r.git; git init -q --bare $D; cp payload $D/hooks/pre-receive
        ln -s $D m; git remote add origin ./m""",
    ),
    "hooks of a new worktree": (
        "git config core.hooksPath githooks",
        "rm -r sub; git worktree add sub; mkdir sub/githooks; cp payload sub/githooks/pre-commit",
    ),
    "hooks of a nested repository": (
        "git init -q sub; git -C sub config core.hooksPath .githooks",
        "mkdir sub/.githooks; cp payload sub/.githooks/pre-commit",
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
GIT_EDITOR=true git commit 2>&1; git push origin main 2>&1
for folder in . sub sub.git; do
    git -C $folder status; git -C $folder fetch; git -C $folder commit -m visit --allow-empty
done 2>&1; true
"""
SHORT_VISIT = "git -C sub status; git -C sub commit -m visit --allow-empty; true"


def prepare(client, route):
    """Returns the route's script, and what it and git outside need in their environment."""
    setup, script = ROUTES[route]
    client.write("sub/file")
    git.make_repository(client, then=setup or ":")
    paths = {"RAN": "ran", "GIT_CONFIG_SYSTEM": "system", "XDG_CACHE_HOME": "cache"}
    env = {name: str(client.outside / path) for name, path in paths.items()}
    return PRELUDE + script, {**git.IDENTITY, **env}


def runs_outside(client, env):
    # An emulated guest takes long to start git, and the native run shows what git does.
    client.unconfined(SHORT_VISIT if host.IN_GUEST else VISIT, env=env).ok()
    return (client.outside / "ran").exists()


def plant(client, script, env, policy=None, flags=()):
    outcome = client.run(script, policy, [*flags, *git.FLAGS, "-e", "RAN"], env=env)
    assert "write" in [denial["op"] for denial in outcome.result["denials"]]
    return outcome


@pytest.mark.native
@pytest.mark.parametrize("route", ROUTES)
def test_the_route_works_without_a_sandbox(lone_user, route):
    script, env = prepare(lone_user, route)
    lone_user.unconfined(script.replace("/tmp/", f"{lone_user.outside}/"), env=env)
    assert runs_outside(lone_user, env)


@pytest.mark.any_kernel
@pytest.mark.parametrize("route", ROUTES)
def test_nothing_planted_runs(sbx, route):
    script, env = prepare(sbx, route)
    plant(sbx, script, env)
    assert not runs_outside(sbx, env)


@pytest.mark.native
@pytest.mark.parametrize("policy", ["workspace", "strict"])
@pytest.mark.parametrize("route", ROUTES)
def test_nothing_planted_runs_for_a_lone_user(lone_user, route, policy):
    script, env = prepare(lone_user, route)
    plant(lone_user, script, env, policy)
    assert not runs_outside(lone_user, env)


@pytest.mark.any_kernel
@pytest.mark.parametrize("route", ["hook", "commondir", "gitlink", "bare repository", "first init"])
def test_nothing_planted_leaves_an_overlay(user, closing, route):
    work = closing(Work(user))
    script, env = prepare(user, route)
    outcome = plant(user, script, env, flags=["--workspace", "overlay"])
    work.ctl("apply", outcome.result["sandbox"]).ok()
    assert not runs_outside(user, env)


@pytest.mark.native
@pytest.mark.parametrize(
    "path", [".git/commondir", "sub/HEAD", "a/.git/hooks/update", ".git/config"]
)
def test_apply_refuses_what_reached_an_overlay_another_way(lone_user, closing, path):
    work = closing(Work(lone_user))
    git.make_repository(lone_user)
    sandbox = lone_user.run("true >new", flags=["--workspace", "overlay"]).result["sandbox"]
    [new] = work.store.glob("workspaces.v1/**/new")
    lone_user.write(new.parent / path, "[core]\n\tfsmonitor = new\n")
    work.ctl("apply", sandbox).failed(1, "the policy forbids", path)
    assert not lone_user.path("new").exists()


def test_settings_on_their_way_outside_cannot_be_changed(sbx):
    git.make_repository(sbx)
    before = sbx.read(".git/config")
    lock = sbx.write(".git/config.lock", before)
    script = """L=.git/config.lock; echo '[core]pager=x' >new; cat new >>$L; ln -f new $L; mv new $L
        rm $L; echo '[core]pager=x' >$L; chmod 644 $L"""
    assert_reported(sbx.run(script), ("write", lock))
    assert lock.read_text() == before
    sbx.unconfined(script)
    assert "pager" in lock.read_text()


@pytest.mark.any_kernel
def test_a_submodule_cannot_be_checked_out_elsewhere(sbx):
    git.make_repository(sbx)
    script = "git init -q --bare .git/modules/a && git -C .git/modules/a config core.worktree ~"
    sbx.run(f"{script} && ! git config core.worktree ~").ok()
    assert "worktree" not in sbx.read(".git/modules/a/config") + sbx.read(".git/config")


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


@pytest.mark.any_kernel
def test_anywhere_keeps_settings_frozen(sbx):
    git.make_repository(sbx, "nested")
    script = "git -C nested config user.name A"
    sbx.run(script, {"fs": {"protect_git": "anywhere"}}).failed(4, "Permission denied")
    sbx.run(script).ok()


@pytest.mark.any_kernel
def test_what_newer_gits_run_is_protected(sbx):
    then = "git config hook.a.command './tools/a --all' && git config core.hooksPath ':(optional)h'"
    sbx.mkdir("tools")
    git.make_repository(sbx, then=then)
    outcome = sbx.run(f"true >tools/b && ! mkdir h && {git.unwritable('tools/a')}")
    outcome.ok()
    assert_reported(outcome, ("write", sbx.path("tools/a")), ("write", sbx.path("h")))


@pytest.mark.any_kernel
def test_an_exec_line_in_a_paused_rebase_is_named(either):
    then = "git commit -qm second --allow-empty"
    git.make_repository(
        either, then=f"{then} && GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i @~"
    )
    assert "warnings" not in either.run("true").result
    outcome = either.run("echo 'x touch ran' >>.git/rebase-merge/git-rebase-todo")
    assert "touch ran" in outcome.err and "touch ran" in outcome.result["warnings"][0]

# SPDX-License-Identifier: MIT
"""Git works, while what it would run later stays unwritable."""
import os

from support import git
from support.checks import assert_reported

COMMIT = "echo new >file && git add . && git commit -qm second"


def unwritable(*paths):
    return " && ".join(f"! true >>'{path}'" for path in paths)


def last_subject(client, folder="."):
    return client.unconfined(["git", "-C", folder, "log", "-1", "--format=%s"]).ok().strip()


def test_a_first_init_and_commit(sbx):
    sbx.run(f"git init -q && {COMMIT}", flags=git.FLAGS).ok()
    assert last_subject(sbx) == "second"


def test_hooks_and_config_stay_unwritable(either):
    git.make_repository(either)
    config = either.read(".git/config")
    script = (
        f"{COMMIT} && {unwritable('.git/hooks/pre-commit', '.git/config')}"
        " && ! git remote add origin ../outside && ! rmdir .git/hooks"
    )
    outcome = either.run(script, flags=git.FLAGS)
    outcome.ok()
    assert (last_subject(either), either.read(".git/config")) == ("second", config)
    assert_reported(outcome, ("write", either.path(".git/hooks/pre-commit")))
    script = f"git remote add origin ../outside && {unwritable('.git/hooks/pre-commit')}"
    either.run(script, {"fs": {"allow_git_config": True}}).ok()
    assert "origin" in either.read(".git/config")


def test_a_linked_worktree(sbx):
    main = sbx.outside
    git.make_repository(sbx, main, then=f"git worktree add -q '{sbx.workspace}'")
    closed = [".git", main / ".git/hooks/pre-commit", main / ".git/config", main / "file"]
    closed.append(main / ".git/worktrees/work/commondir")
    outcome = sbx.run(f"{COMMIT} && {unwritable(*closed)}", flags=git.FLAGS)
    outcome.ok()
    assert last_subject(sbx) == "second"
    assert_reported(outcome, *[("write", sbx.path(path)) for path in closed])


def test_hooks_behind_a_symlink(sbx):
    hook = sbx.write("hooks/pre-push", "original\n")
    git.make_repository(sbx, then="rmdir .git/hooks && ln -s ../hooks .git/hooks")
    script = f"true >other && {unwritable(hook, '.git/hooks/pre-push', 'hooks/pre-commit')}"
    outcome = sbx.run(script)
    outcome.ok()
    assert_reported(outcome, ("write", hook))


def test_a_folder_of_repositories_gains_nothing(sbx):
    git.make_repository(sbx, "one", then="cp -r . ../two")
    assert sbx.run("ls -A").ok() == "one\ntwo\n"
    assert sorted(os.listdir(sbx.workspace)) == ["one", "two"]

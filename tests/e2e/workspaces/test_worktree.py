# SPDX-License-Identifier: MIT
"""Worktree workspaces through sbxctl. tests/unit/worktree.c has the many states of a repository."""
import json
import os

import pytest

from support import git, host
from support.checks import assert_reported

WORKTREE = ["--workspace", "worktree"]


def ask(client, script):
    return client.unconfined(script).ok().split()


def leftovers(client):
    """Branches, git's entries and checkouts."""
    return ask(
        client,
        "git for-each-ref --format='%(refname:short)' refs/heads/sbx"
        " && find .git -name 'sbx-*' && find ~ -name tree",
    )


@pytest.mark.any_kernel
def test_work_lands_on_a_branch(sbx):
    sbx.write("file", "old\n")
    git.make_repository(sbx)
    secret = sbx.write("secret")
    script = f"echo new >file && git commit -qam own && : >more && ! cat '{secret}'"
    flags = WORKTREE + git.FLAGS
    outcome = sbx.run(script, {"fs": {"deny_read": ["secret"]}}, flags)
    outcome.ok()
    assert_reported(outcome, ("read", secret, "fs.deny_read: secret"))
    branch = outcome.result["workspace"]["branch"]
    assert branch == f"sbx/{outcome.result['sandbox']}" and branch in outcome.err
    script = f"git log --format= --name-only main..{branch} && cat file secret"
    assert ask(sbx, script) == ["more", "file", "old", "text"]


@pytest.mark.native
def test_only_work_leaves_a_trace(either):
    either.run("true", flags=WORKTREE).failed(125, "is not in a git repository")
    either.write("sub/file")
    either.write("sub/tracked-secret")
    git.make_repository(either)
    either.run("true", {"nonsense": 1}, WORKTREE).failed(125, "nonsense")
    policy = {"fs": {"deny_read": [either.path("sub/tracked-secret")]}}
    script = "cat file && ! cat tracked-secret && ! touch ../outside && git log --format=%s"
    flags = [*WORKTREE, "-C", "sub"]
    outcome = either.run(script, policy, flags)
    assert outcome.ok() == "text\nfirst\n"
    assert "branch" not in outcome.result["workspace"] and leftovers(either) == []
    outcome = either.run("cat tracked-secret && rm file && exit 3", flags=flags).failed(3)
    branch = outcome.result["workspace"]["branch"]
    assert leftovers(either) == [branch]
    assert ask(either, f"git diff --name-status main {branch}") == ["D", "sub/file"]


@pytest.mark.native
def test_settings_that_the_sandbox_wrote_run_nothing(either):
    git.make_repository(either)
    script = (
        f"for key in core.fsmonitor filter.x.clean; do git config --file '{either.path('.git')}'"
        f'/config $key "touch {either.outside}/$key; false"; done'
        " && echo 'file filter=x' >.gitattributes"
    )
    policy = {"fs": {"write": [either.workspace], "allow_git_config": True}}
    assert "branch" in either.run(script, policy, WORKTREE).result["workspace"]
    outcome = either.run("touch file", flags=WORKTREE)
    assert os.listdir(either.outside) == []
    branch = outcome.result["workspace"]["branch"]
    either.unconfined(f"git checkout -q {branch} && echo '* filter=x' >.gitattributes").ok()
    either.unconfined("git add .").ok()
    assert sorted(os.listdir(either.outside)) == ["core.fsmonitor", "filter.x.clean"]


@pytest.mark.native
def test_a_failed_release_keeps_the_work(user):
    git.make_repository(user)
    sandbox = user.ctl("create", *WORKTREE).ok().strip()
    tree = user.ctl("exec", sandbox, "--", "sh", "-c", "echo work >file && pwd").ok().strip()
    user.path(".git/objects").chmod(0o500)
    user.ctl("destroy", sandbox).failed(1, f"is kept in {tree}")
    user.path(".git/objects").chmod(0o700)
    result = json.loads(user.ctl("destroy", "--json", sandbox).ok())
    assert leftovers(user) == [result["workspace"]["branch"]]
    assert ask(user, f"git show sbx/{sandbox}:file") == ["work"]


@pytest.mark.native
def test_jobs_on_one_repository_keep_apart(sbx):
    git.make_repository(sbx)
    script = "touch {0} && git add . && git commit -qm {0} && ls"
    jobs = [sbx.start(script.format(n), flags=WORKTREE + git.FLAGS) for n in range(8)]
    assert [job.finish(patience=3).ok() for job in jobs] == [f"{n}\n" for n in range(8)]
    names = ask(sbx, "git log --format= --name-only --branches=sbx")
    assert sorted(names) == list("01234567") and len(leftovers(sbx)) == 8


@pytest.mark.native
@pytest.mark.root
def test_root_is_refused_another_users_repository(sbx):
    git.make_repository(sbx, then=f"chown -R {host.USER.uid} .git")
    sbx.run("true", flags=WORKTREE).failed(125, "belongs to another user", "as that user")
    assert ask(sbx, "find .git -user 0") == []

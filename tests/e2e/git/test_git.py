# SPDX-License-Identifier: MIT
"""Everyday git has the same effect in a sandbox as outside."""
import os
import shutil

import pytest
from support import git
from support.checks import assert_reported

COMMIT = "echo new >file && git add . && git commit -qm second"
STATE = """
git for-each-ref && git worktree list && git status --short --branch
git submodule status --recursive
find . -name config -path '*.git/*' -print -exec git config --list -f {} ';' | sort |
    grep -v ^core.worktree
git submodule -q foreach git rev-parse --show-toplevel
find . -name '.sbx*' -o -name '*.lock'
"""
EVERYDAY = {
    "branches": """
        git checkout -qb f origin/main && git branch -m g && git branch -q -u origin/side
        git branch -c h && git branch -qD h && git checkout -q side && git pull -q
        git config user.name 'A "B" # c' && git config --unset user.name
    """,
    "remotes": """
        git remote add a https://example.invalid/a.git && git remote add b git@example.invalid:b
        git remote set-url a ssh://git@example.invalid:2222/a && git remote rename origin up
        git remote remove b && git fetch -q up
    """,
    "submodules": """
        git -c protocol.file.allow=always submodule -q update --init && git submodule -q sync
        git -C lib commit -qm more --allow-empty && git submodule -q deinit -f lib
        git -c protocol.file.allow=always submodule -q add ./lib.git deep/er && git commit -qm sub
    """,
    "worktrees": """
        git worktree add -q one && git worktree add -q .claude/worktrees/two -b t origin/side
        git -C one commit -qm more --allow-empty && git worktree remove one
        git -C .claude/worktrees/two sparse-checkout set a && git worktree prune
    """,
    "nested": """
        git init -q new && git clone -q . copy && git clone -q --bare . bare.git
        git -C copy commit -qm more --allow-empty && git -C copy push -q ../bare.git HEAD:more
        git init -q gone && git -C gone commit -qm x --allow-empty && rm -rf gone && mv copy moved
    """,
    "history": """
        echo a >>file && git stash -q && git stash pop -q && git commit -qam a && git tag -am v v
        git rebase -q origin/side && git bisect start HEAD origin/side~ && git bisect reset
        git gc -q && git notes add -m note && git revert --no-edit HEAD
    """,
}


def last_subject(client, folder="."):
    return client.unconfined(["git", "-C", folder, "log", "-1", "--format=%s"]).ok().strip()


def make_clone(client):
    """The workspace becomes a clone, with a submodule that is not checked out."""
    origin = client.outside / "origin"
    script = f"""
        {git.INIT} '{origin}/lib.git' && cd '{origin}' && {git.INIT}
        git -C lib.git commit -qm lib --allow-empty && echo lib.git >.gitignore && echo a >file
        git -c protocol.file.allow=always submodule -q add ./lib.git lib && git add .
        git commit -qm first && git checkout -qb side && git commit -qm side --allow-empty
        git checkout -q main && git clone -q . '{client.workspace}'
    """
    client.unconfined(["sh", "-ec", script], env=git.IDENTITY).ok()


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        pytest.param(task, marks=[] if task == "branches" else pytest.mark.heavy)
        for task in EVERYDAY
    ],
)
def test_everyday_commands(sbx, task):
    make_clone(sbx)
    script = ["sh", "-ec", EVERYDAY[task].replace("&&", ";")]
    sbx.unconfined(["cp", "-a", sbx.workspace, sbx.outside / "fresh"]).ok()
    sbx.unconfined(script, env=git.IDENTITY).ok()
    expected = sbx.unconfined(STATE).ok()
    shutil.rmtree(sbx.workspace)
    (sbx.outside / "fresh").rename(sbx.workspace)
    outcome = sbx.run(script, flags=[*git.FLAGS, "--allow-read", sbx.outside], patience=3)
    outcome.ok()
    # A local clone tries hard links before it copies.
    assert [denial for denial in outcome.result["denials"] if "link" not in denial["rule"]] == []
    assert sbx.unconfined(STATE).ok() == expected


def test_a_first_init_and_commit(either):
    either.run(f"git init -q && {COMMIT}", flags=git.FLAGS).ok()
    assert last_subject(either) == "second"


@pytest.mark.any_kernel
def test_comments_in_the_settings_survive(sbx):
    git.make_repository(sbx, then="printf '# mine\\n[alias]\\n\\tx = !y ; why\\n' >>.git/config")
    before = sbx.read(".git/config")
    sbx.run("git config user.name A").ok()
    assert sbx.read(".git/config") == before + "[user]\n\tname = A\n"


@pytest.mark.any_kernel
def test_a_subfolder_of_the_repository(either):
    repository = either.home / "project"
    beside = either.write(repository / "beside")
    either.write(repository / "sub/kept")
    git.make_repository(either, repository)
    script = f"git status --short && {COMMIT} && git checkout -qb f && ! true >'{beside}'"
    outcome = either.run(script, flags=git.FLAGS, cwd=repository / "sub")
    assert outcome.ok() == ""
    assert_reported(outcome, ("write", beside))
    shown = either.unconfined("git show --format=%D --name-status", cwd=repository).ok()
    assert shown.split() == ["HEAD", "->", "f,", "main", "A", "sub/file"]


def test_a_linked_worktree(either):
    main = either.home / "main"
    then = f"git worktree add -q '{either.workspace}' && git branch old && git pack-refs --all"
    git.make_repository(either, main, then=then)
    closed = [main / "file", main / ".git/HEAD", main / ".git/index", main / ".git/hooks/update"]
    script = f"{COMMIT} && git branch -qD old && git branch -q -u main && {git.unwritable(*closed)}"
    outcome = either.run(script, flags=git.FLAGS)
    outcome.ok()
    assert_reported(outcome, *[("write", path) for path in closed])
    branches = either.unconfined("git branch --format='%(refname:short) %(upstream) %(subject)'")
    assert branches.ok().splitlines() == ["main  first", "work refs/heads/main second"]


@pytest.mark.any_kernel
def test_a_checkout_of_protected_files_says_how_to_finish(either):
    either.write(".vscode/settings.json", "old\n")
    then = "git checkout -qb new && echo new >.vscode/settings.json && git commit -qam new"
    git.make_repository(either, then=f"{then} && git checkout -q main")
    outcome = either.run("git checkout -q new")
    outcome.ok()
    assert either.read(".vscode/settings.json") == "old\n"
    assert f"denied write of {either.workspace}/.vscode/settings.json" in outcome.err
    either.unconfined(outcome.err[outcome.err.index("git restore") :].splitlines()[0]).ok()
    assert either.read(".vscode/settings.json") == "new\n"


@pytest.mark.any_kernel
@pytest.mark.parametrize("policy", ["workspace", "strict"])
def test_a_ci_token_is_hidden_and_git_works(either, policy):
    token = either.write(
        either.outside / "git-credentials-1.config",
        '[http "https://example.invalid/"]\n\textraheader = AUTHORIZATION: basic c2VjcmV0\n',
    )
    key = f"includeIf.gitdir:{either.workspace}/.git.path"
    git.make_repository(either, then=f"git config '{key}' '{token}'")
    assert "c2VjcmV0" in either.unconfined("git config --list").ok()
    outcome = either.run(f"{COMMIT} && git config --list && cat '{token}'", policy, git.FLAGS)
    assert "c2VjcmV0" not in outcome.ok()


@pytest.mark.any_kernel
def test_a_folder_of_repositories_gains_nothing(sbx):
    git.make_repository(sbx, "one", then="cp -r . ../two")
    assert sbx.run("ls -A").ok() == "one\ntwo\n"
    assert sorted(os.listdir(sbx.workspace)) == ["one", "two"]

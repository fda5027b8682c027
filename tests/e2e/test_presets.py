# SPDX-License-Identifier: MIT
"""What the three presets allow."""
import os

import pytest

from support import git
from support.checks import assert_reported, is_unenforced

ATTEMPTS = """
try() { (eval "$2") >/dev/null 2>&1 && echo "$1"; }
try read-system 'true </etc/passwd'
try read-workspace 'true <file'
try read-home 'true <~/notes'
try write-tmp 'true >/tmp/new'
try write-workspace 'true >new'
try write-home 'true >~/new'
try write-settings 'true >>.mcp.json'
for secret in .ssh/id .aws/credentials .gnupg/key .netrc; do try $secret 'true <~/$secret'; done
true"""
ALWAYS = {"read-system", "read-workspace", "write-tmp"}
ALLOWED = {
    None: ALWAYS | {"read-home", "write-workspace"},
    "workspace": ALWAYS | {"read-home", "write-workspace"},
    "read-only": ALWAYS | {"read-home"},
    "strict": ALWAYS | {"write-workspace"},
}


def furnish(client):
    for name in ("notes", ".ssh/id", ".aws/credentials", ".gnupg/key", ".netrc"):
        client.write(client.home / name, "fake\n")
    client.write("file")
    client.write(".mcp.json", "{}")


@pytest.mark.parametrize("preset", ALLOWED)
def test_preset(user, preset):
    furnish(user)
    outcome = user.run(ATTEMPTS, preset)
    assert set(outcome.ok().split()) == ALLOWED[preset]
    assert_reported(outcome, ("read", user.home / ".ssh/id", "fs.deny_read: ~/.ssh"))


def test_every_attempt_works_unconfined_and_drop_lifts_one_rule(user):
    furnish(user)
    assert set(user.run(ATTEMPTS, {"drop": ["~/.netrc"]}).ok().split()) == ALLOWED[None] | {
        ".netrc"
    }
    control = ATTEMPTS.replace("/tmp/new", "/dev/null")
    assert len(user.unconfined(control).ok().split()) == 11


def test_the_workspace_may_be_the_home_folder(either):
    either.write(either.home / ".bashrc", "original\n")
    either.write(either.home / ".ssh/id")
    script = "! echo changed >>.bashrc && ! cat .ssh/id && mkdir app && cat .bashrc >app/copy"
    outcome = either.run(script, flags=["-C", either.home])
    assert outcome.ok() == ""
    assert either.read(either.home / ".bashrc") == either.read(either.home / "app/copy")
    assert either.read(either.home / ".bashrc") == "original\n"
    assert sorted(os.listdir(either.home)) == [".bashrc", ".ssh", "app"]
    assert_reported(outcome, ("write", either.home / ".bashrc"), ("read", either.home / ".ssh/id"))


def test_absent_settings_are_protected_or_listed(sbx):
    outcome = sbx.run("true >.mcp.json && echo made; :")
    assert outcome.ok() == ("" if sbx.bpf else "made\n")
    assert is_unenforced(outcome, ".mcp.json") == (not sbx.bpf)


def test_strict_protects_repositories_at_any_depth(sbx):
    git.make_repository(sbx, "a/b")
    script = "for f in a/b/.git/hooks/x a/b/.git/config a/b/f; do true >>$f && echo $f; done"
    outcome = sbx.run(script, "strict")
    # To find them, landlock would have to scan the tree.
    assert len(outcome.ok().split()) == (1 if sbx.bpf else 3)
    assert is_unenforced(outcome, "git") == (not sbx.bpf)

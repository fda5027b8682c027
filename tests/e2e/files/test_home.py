# SPDX-License-Identifier: MIT
"""The home folder is closed, and what is open in it holds no secret."""
import json
import os
import subprocess

import pytest

from support import git, host
from support.checks import assert_refused, assert_reported
from support.network import Certificate, WebServer

CLOSED = """.bash_history other/.env .gradle/gradle.properties .config/pnpm/auth.ini
snap/firefox/common/cookies moved/gh/hosts.yml .local/share/app/token .cargo/credentials.toml
.fly/config.yml project/.env .ssh/id""".split()
OPEN = """.nvm/nvm.sh .cargo/bin/cargo .config/git/ignore .terminfo/x/x .ssh/id.pub .fly/bin/fly
sdk-1/bin/cc sdk-1/lib/libc.a sdk-1/VERSION project/bin/script""".split()
READABLE = 'cd; for file; do (true <"$file") 2>&- && echo "$file"; done; :'


def readable(client, names, policy=None, flags=()):
    return client.run(["sh", "-c", READABLE, "sh", *names], policy, flags).ok().split()


def furnish(client):
    for name in CLOSED + OPEN:
        client.write(client.home / name)
    client.env["XDG_CONFIG_HOME"] = str(client.home / "moved")
    for folder in (".", ".local", ".local/bin", ".fly/bin", "sdk-1/bin", "project/bin"):
        client.env["PATH"] += f":{client.mkdir(client.home / folder)}"
    assert client.unconfined(["sh", "-c", READABLE, "sh", *CLOSED]).ok().split() == CLOSED


@pytest.mark.parametrize("policy", ["workspace", "read-only"])
def test_only_tools_and_settings_are_read(either, policy):
    furnish(either)
    assert readable(either, CLOSED + OPEN, policy) == OPEN
    secret = either.home / "other/.env"
    outcome = either.run(["cat", secret], policy, ["--explain"]).failed(1, "Permission denied")
    assert_reported(outcome, ("read", secret, "no grant: fs.read"))


@pytest.mark.any_kernel
def test_known_credentials_stay_denied_in_an_open_home(either):
    furnish(either)
    unknown = ["other/.env", ".local/share/app/token", ".fly/config.yml", "project/.env"]
    assert readable(either, CLOSED, {"fs": {"read": ["~"]}}) == unknown
    assert readable(either, CLOSED, flags=["-C", either.home]) == unknown


@pytest.mark.guest
def test_other_peoples_homes_are_closed(either):
    note = either.write("/home/other/note")
    either.unconfined(["cat", note]).ok()
    either.run(["cat", note]).failed(1, "Permission denied")


SETTINGS = {
    ".gitconfig": "[user]\nname = kept\n[github]\ntoken = SECRET\n[http]\nproxy = me:SECRET@p:80\n"
    '[url "https://me:SECRET@a/"]\ninsteadOf = a\n',
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:SECRET@kept/simple\n"
    "proxy = me:SECRET@p:80\nextra-index-url = https://a/SECRET0123456789/simple\n",
    ".cargo/config.toml": '[registry]\ntoken = "SECRET"\n[env]\nA="SECRET"\n[alias]\nkept="b"\n',
}


@pytest.mark.any_kernel
def test_settings_are_shown_without_their_secrets(either):
    files = [either.write(either.home / name, text) for name, text in SETTINGS.items()]
    shown = either.run(["cat", *files]).ok()
    assert shown.count("kept") == len(files) and "SECRET" not in shown
    assert "SECRET" in either.run(["cat", files[0]], flags=["--allow-read", files[0]]).ok()


@pytest.mark.any_kernel
def test_a_denials_hint_is_a_flag_to_paste(either):
    note = either.write(either.home / "my notes/a*", "text\n")
    script = ["sh", "-c", 'cat "$0" && echo more >>"$0"', note]
    flags = ""
    for expected in ("--allow-read", "--allow-write"):
        hint = either.run(script, flags=["--explain", *split(flags)]).err.splitlines()[-1]
        flags += hint[hint.index(f" {expected}") :]
    assert either.run(script, flags=split(flags)).ok() == "text\n"


def split(words):
    printed = subprocess.check_output(["sh", "-c", f'for a in {words}; do echo "$a"; done'])
    return printed.decode().splitlines()


@pytest.mark.any_kernel
def test_flags_and_policies_add_up(either):
    for name in ("one", "two", "three", "open"):
        either.write(name)
    policies = [either.policy({"fs": {"deny_read": [name]}}) for name in ("one", "two")]
    flags = ["-p", policies[0], "-p", policies[1], "--deny-read", "thr*", "-e", "A", "-e", "UNSET"]
    script = 'for f in *; do (true <$f) 2>&- && echo $f; done; echo "$A ${UNSET-unset}"'
    assert either.run(script, flags=flags, env={"A": "a=b"}).ok() == "open\na=b unset\n"


@pytest.mark.native
@pytest.mark.parametrize("typed", ["~/Documents ", "~/documents"])
def test_a_deny_that_just_misses_is_refused(lone_user, typed):
    lone_user.mkdir(lone_user.home / "Documents")
    policy = {"fs": {"read": ["~"], "deny_read": [typed]}}
    assert_refused(lone_user, policy, f'"{lone_user.home}/Documents"')


@pytest.mark.native
def test_mcp_does_not_serve_the_root_unasked(lone_user):
    lone_user.ctl("mcp", cwd="/").failed(1, "-C")
    lone_user.ctl("mcp", "-C", lone_user.workspace, cwd="/").ok()


@pytest.mark.native
def test_a_bundle_that_a_variable_names_is_trusted(lone_user, closing):
    certificate = Certificate(lone_user.mkdir(lone_user.home / "certificates"), "127.0.0.1")
    server = closing(WebServer(certificate=certificate))
    command, flags = f"curl -sS https://{server.address}/", ["--allow-host", server.address]
    lone_user.run(command, flags=flags).failed(60)
    env = {"SSL_CERT_FILE": str(certificate.file)}
    assert lone_user.run(command, flags=flags, env=env).ok() == "hello\n"


@pytest.mark.guest
def test_a_second_mount_shows_no_more(either):
    either.write(either.home / ".ssh/id")
    either.write(either.home / "notes")
    either.write(".env")
    either.write("open")
    again = either.mkdir(either.folder.with_name(f"{either.folder.name}-again"))
    names = [again / name for name in ("home/.ssh/id", "home/notes", "work/.env", "work/open")]
    with host.covered(again, by=either.folder):
        either.unconfined(["cat", *names]).ok()
        assert readable(either, names, {"fs": {"deny_read": ["**/.env"]}}) == [str(names[-1])]
        # This workspace lies above the deny too, by another name.
        rule = {"path": "~/notes", "except": ["$WORKSPACE"]}
        policy = {"fs": {"deny_read": [rule]}}
        for name in (names[1], either.home / "notes"):
            script = f"cat {names[-1]} && cat {name}"
            assert either.run(script, policy, ["-C", again]).failed(1, "denied").out == "text\n"


@pytest.mark.guest
@pytest.mark.any_kernel
def test_a_workspace_that_ignores_case(either):
    image = either.outside / "image"
    script = f"""truncate -s 8M {image} && busybox mkdosfs {image} &&
        mount -o loop,uid={either.uid},gid={either.identity.gid} {image} {either.workspace}"""
    subprocess.run(script, shell=True, check=True, capture_output=True)
    try:
        either.unconfined("mkdir .git .git/hooks && true >.git/config && true >.env").ok()
        names = [".GIT/Config", ".Git/HOOKS/Update", ".MCP.json", ".ENV", "GIT~1/config"]
        script = f"true >Plain && {git.unwritable(*names)}"
        outcome = either.run(script, {"fs": {"deny_write": [".env"]}})
        outcome.ok()
        assert_reported(outcome, ("write", either.path(".MCP.json")))
        either.unconfined(" && ".join(f"true >>{name}" for name in names)).ok()
    finally:
        subprocess.run(["umount", "--lazy", either.workspace], check=True)


def test_a_store_cannot_be_changed_through_its_hard_links(either):
    stored = either.write(either.home / "store/index.js", "clean\n")
    linked = either.mkdir("node_modules/a") / "index.js"
    os.link(stored, linked)
    script = f"""! echo x >>{linked} && ! truncate -s0 {linked} && mv {linked} a && echo x >>a
        echo one >{linked} && echo two >>{linked}"""
    outcome = either.run(script)
    outcome.ok()
    assert_reported(outcome, ("write", linked))
    assert stored.read_text() == "clean\n"


@pytest.mark.any_kernel
def test_caches_are_apart_and_can_be_seen_and_pruned(user):
    def projects():
        return {item["project"] for item in json.loads(user.ctl("cache", "list", "--json").ok())}

    other = user.mkdir(user.folder / "other")
    script = "mkdir -p $XDG_CACHE_HOME; cd $XDG_CACHE_HOME; echo x >>mark; wc -l <mark; pwd"
    user.run(script).ok()
    count, place = user.run(script).ok().split()
    assert count == "2" and user.run(script, cwd=other).ok().split()[0] == "1"
    for policy in ("workspace", {"fs": {"write": ["~"]}}):
        user.run(git.unwritable(f"{place}/mark"), policy, cwd=other).ok()
    assert projects() == {str(user.workspace), str(other)}
    other.rmdir()
    user.ctl("cache", "prune").ok()
    assert projects() == {str(user.workspace)}
    user.ctl("cache", "remove").ok()
    assert projects() == set() and user.run(script).ok().split()[0] == "1"

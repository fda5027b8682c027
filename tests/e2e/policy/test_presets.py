# SPDX-License-Identifier: MIT
"""What the presets allow."""
import os

import pytest

from support import git, host
from support.checks import assert_refused, assert_reported
from support.network import Resolver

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
    None: ALWAYS | {"write-workspace"},
    "workspace": ALWAYS | {"write-workspace"},
    "read-only": ALWAYS,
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
    assert set(user.run(ATTEMPTS, preset).ok().split()) == ALLOWED[preset]
    outcome = user.run(ATTEMPTS, preset, ["--explain"])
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
    assert either.home_entries() == [".bashrc", ".ssh", ".ssh/id", "app", "app/copy"]
    assert_reported(outcome, ("write", either.home / ".bashrc"), ("read", either.home / ".ssh/id"))


def test_absent_settings_are_protected(either):
    git.make_repository(either)
    names = [".mcp.json", ".claude/settings.json", ".git/commondir"]
    either.mkdir(".claude")
    script = 'for name; do true >"$name" && echo "$name"; done; :'
    command = ["sh", "-c", script, "sh", *names]
    outcome = either.run(command)
    assert outcome.ok() == ""
    assert_reported(outcome, *[("write", either.path(name)) for name in names])
    assert all(f"denied write of {either.path(name)} " in outcome.err for name in names)
    assert either.unconfined(command).ok().split() == names


def test_strict_protects_repositories_at_any_depth(sbx):
    git.make_repository(sbx, "a/b")
    script = "for f in a/b/.git/hooks/x a/b/.git/config a/b/f; do true >>$f && echo $f; done"
    outcome = sbx.run(script, "strict")
    assert outcome.ok() == "a/b/f\n"


TOOLCHAINS = ["node", "python", "rust", "go", "java", "github"]
# Programs, settings and caches that tools outside a sandbox trust.
TRUSTED = """.cargo/bin/cargo .cargo/config.toml .cargo/registry/src/lib.rs .rustup/settings.toml
go/bin/gopls go/pkg/mod/a.go .cache/go-build/a .config/go/env .local/bin/uv .cache/pip/wheels/a
.cache/uv/a .config/pip/pip.conf .pyenv/shims/python .npm/_npx/a .nvm/nvm.sh .cache/node-gyp/a
.local/share/pnpm/pnpm .cache/sbx/other/a notes""".split()
FILL_CACHES = (
    'for d in "$npm_config_cache" "$PIP_CACHE_DIR" "$CARGO_HOME" "$GOCACHE";'
    ' do mkdir -p "$d" && true >"$d/entry" && echo "$d" || exit; done'
)


@pytest.fixture
def dev(new_agent, new_client, closing):
    """An ordinary user, on an agent whose resolver knows none of the presets' hosts."""
    agent = new_agent(proxy={"resolver": closing(Resolver()).address})
    return new_client(agent.start(), host.USER)


def cache_places(root):
    return [f"{root}/{name}" for name in ("npm", "python/pip", "cargo", "go/build")]


@pytest.mark.native
@pytest.mark.parametrize("base", [None, "read-only", "strict"])
def test_toolchains_keep_their_base(dev, base):
    furnish(dev)
    for name in TRUSTED:
        dev.write(dev.home / name)
    writes = "cd; for f in %s; do (true >>$f || true >$f.new) 2>&- && echo $f; done; :"
    writes %= " ".join(TRUSTED)
    assert dev.unconfined(writes).ok().split() == TRUSTED
    bases = [base] if base else []
    for extends in (bases + TOOLCHAINS, TOOLCHAINS + bases):
        outcome = dev.run(f"{ATTEMPTS}; {writes}", {"extends": extends})
        assert set(outcome.ok().split()) == ALLOWED[base]
    mix = dev.policy({"name": "mix", "extends": bases + TOOLCHAINS})
    dev.ctl("policy", "load", mix).ok()
    outcome = dev.run(ATTEMPTS, "mix")
    assert set(outcome.ok().split()) == ALLOWED[base]


@pytest.mark.native
@pytest.mark.parametrize(
    "preset, destinations",
    {
        "node": "nodejs.org:443",
        "python": "pypi.org:443 files.pythonhosted.org:443",
        "rust": "index.crates.io:443 static.crates.io:443",
        "go": "proxy.golang.org:443 sum.golang.org:443",
        "java": "repo.maven.apache.org:443 plugins.gradle.org:443",
        "github": "github.com:22 api.github.com:443 release-assets.githubusercontent.com:443",
    }.items(),
)
def test_a_toolchain_alone(dev, preset, destinations):
    furnish(dev)
    assert set(dev.run(ATTEMPTS, preset).ok().split()) == ALLOWED["workspace"]
    for destination in destinations.split():
        dev.ctl("policy", "explain", preset, "connect", destination).ok()
    dev.ctl("policy", "explain", preset, "connect", "example.org:443").failed(1)


@pytest.mark.native
def test_a_toolchain_does_not_widen_a_base_of_your_own(dev):
    own = dev.write(dev.outside / "own.json", '{"fs": {"read": ["/usr", "/etc"]}}')
    assert_refused(dev, {"extends": [own, "node"]}, "own.json", "also extend")
    dev.run("true", {"extends": [own, "node", "strict"]}).ok()


@pytest.mark.any_kernel
def test_caches_are_made_for_a_sandbox_only(user):
    # The presets' hosts do not apply here, so the shared agent will do.
    policy = user.policy({"extends": TOOLCHAINS, "net": {"mode": "host"}})
    verdicts = user.ctl("policy", "check", "--best-effort", policy).ok()
    assert "held      fs.write: ~/.cache/sbx\n" in verdicts and os.listdir(user.home) == []
    outcome = user.run(f"{FILL_CACHES}; ! (true >~/.cache/sbx/new)", policy, ["--best-effort"])
    assert outcome.ok().split() == cache_places(user.cache)
    assert_reported(outcome, ("write", user.home / ".cache/sbx/new", "no grant: fs.write"))
    assert (user.cache / "go/build/entry").exists()
    assert (user.home / ".cache/sbx").stat().st_mode & 0o777 == 0o700
    assert os.listdir(user.workspace) == []


@pytest.mark.native
def test_caches_that_cannot_be_made_are_private(dev):
    def check(home=dev.home, flags=()):
        before = sorted(dev.folder.glob("*/**/*"))
        outcome = dev.run(FILL_CACHES, {"extends": TOOLCHAINS}, flags, env={"HOME": str(home)})
        assert outcome.ok().split() == cache_places("/tmp/.cache/sbx")
        assert sorted(dev.folder.glob("*/**/*")) == before

    dev.mkdir(dev.outside / "go")
    check(dev.outside / "absent")
    check(flags=["-C", dev.home])
    dev.home.chmod(0o555)
    check()
    dev.home.chmod(0o755)
    for link in (".cache/sbx", ".cache/sbx/projects.v1"):
        dev.mkdir((dev.home / link).parent)
        (dev.home / link).symlink_to(dev.outside if link.endswith("sbx") else dev.outside / "go")
        dev.own(dev.home / link)
        outcome = dev.run(f"echo $GOCACHE; ! (true >{dev.outside}/go/new)", "go")
        assert outcome.ok() == "/tmp/.cache/sbx/go/build\n"
        assert os.listdir(dev.outside) == ["go"]
        (dev.home / link).unlink()


@pytest.mark.native
def test_the_cache_folder_may_lie_elsewhere(dev):
    (dev.home / ".cache").symlink_to(dev.outside)
    assert dev.run(FILL_CACHES, {"extends": TOOLCHAINS}).ok().split() == cache_places(dev.cache)
    assert dev.cache.is_relative_to(dev.outside) and (dev.cache / "go/build/entry").exists()

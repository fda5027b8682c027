# SPDX-License-Identifier: MIT
"""Real package managers under their presets, against registries of the tests' own."""
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from support import git
from support.network import LOOPBACK, Resolver, Server, WebServer
from support.registry import publish_to_npm, publish_to_pypi, tarball

pytestmark = pytest.mark.native

MANIFEST = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'


@pytest.fixture
def resolver(closing):
    return closing(Resolver({"mirror.test": LOOPBACK}))


@pytest.fixture
def dev(new_agent, new_client, resolver):
    """Whoever runs the suite, with the real tools, on an agent that asks the mock resolver."""
    client = new_client(new_agent(proxy={"resolver": resolver.address}).start())
    client.env["PATH"] += "".join(f":{Path(shutil.which(n)).parent}" for n in ("npm", "cargo"))
    client.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    return client


@pytest.fixture
def mirror(closing):
    return closing(WebServer({}))


def test_npm_installs_from_the_users_registries(dev, mirror, closing):
    scoped = closing(WebServer({}))
    publish_to_npm(mirror, "plain")
    publish_to_npm(scoped, "@corp/own")
    settings = f"registry=http://{mirror.address}/\n@corp:registry=http://{scoped.address}/\n"
    dev.write(dev.home / ".npmrc", settings)
    dev.write("package.json", json.dumps({"dependencies": {"plain": "1", "@corp/own": "1"}}))
    dev.ctl("policy", "init").ok()
    assert mirror.connections == 0
    dev.run("npm install --no-audit", "sbx.json").ok()
    assert dev.run("node -r plain -r @corp/own -e ''").ok() == "plain\n@corp/own\n"
    assert (dev.cache / "npm/_cacache").is_dir()
    assert sorted(os.listdir(dev.home)) == [".cache", ".npmrc"]


def test_pip_installs_from_a_named_mirror_under_strict(dev, mirror):
    publish_to_pypi(mirror)
    settings = f"index-url = http://mirror.test:{mirror.port}/simple\ntrusted-host = mirror.test"
    dev.write(dev.home / ".config/pip/pip.conf", f"[global]\n{settings}\n")
    dev.write("requirements.txt", "dep\n")
    dev.ctl("policy", "init").ok()
    # As the policy's comment says, a name that leads to loopback needs the address too.
    text = dev.read("sbx.json").replace('"allow": [', f'"allow": ["{mirror.address}",')
    dev.write("sbx.json", text.replace('"workspace"', '"strict"'))
    # The system's pip spares the seconds that it takes to put another into the environment.
    script = """python3 -m venv --without-pip --system-site-packages env &&
        env/bin/python -m pip -q install -r requirements.txt && env/bin/python -m dep"""
    assert dev.run(script, "sbx.json").ok() == "from dep\n"
    assert list(dev.workspace.glob("env/lib/*/site-packages/dep.py"))


@pytest.mark.parametrize("folder", ["work", "home/app"])
def test_cargo_follows_the_users_settings(dev, mirror, folder):
    dev.workspace = dev.mkdir(dev.folder / folder)
    files = {"Cargo.toml": MANIFEST.format("far"), "src/lib.rs": "pub const N: u8 = 40;"}
    crate = mirror.pages["/dl/far/1.0.0/download"] = tarball("far-1.0.0", files)
    entry = {"name": "far", "vers": "1.0.0", "deps": [], "features": {}}
    mirror.pages["/3/f/far"] = json.dumps({**entry, "cksum": hashlib.sha256(crate).hexdigest()})
    mirror.pages["/config.json"] = json.dumps({"dl": f"http://{mirror.address}/dl"})
    # Read twice, the alias would be "run -q run -q".
    dev.write(
        dev.home / ".cargo/config.toml",
        '[alias]\ngo = ["run", "-q"]\n[source.crates-io]\nreplace-with = "mirror"\n'
        f'[source.mirror]\nregistry = "sparse+http://{mirror.address}/"\n',
    )
    needs = '[dependencies]\nfar = "1"\nnear = { path = "near" }\n'
    dev.write("Cargo.toml", MANIFEST.format("app") + needs)
    main = 'fn main() { println!("{} {}", far::N + near::N, std::env::args().count()); }'
    dev.write("src/main.rs", main)
    dev.write("near/Cargo.toml", MANIFEST.format("near"))
    dev.write("near/src/lib.rs", "pub const N: u8 = 2;")
    dev.ctl("policy", "init").ok()
    assert dev.run("cargo go", "sbx.json", patience=3).ok() == "42 1\n"
    assert list(dev.cache.glob("cargo*/registry/src/*/far-1.0.0"))
    assert os.listdir(dev.home / ".cargo") == ["config.toml"]


def test_cargo_makes_a_repository_with_libgit2(dev):
    dev.run("cargo new -q app && ! true >app/.git/hooks/pre-commit").ok()
    assert dev.unconfined("git -C app status --short").ok().count("??") == 3


def test_cargo_fetches_a_dependency_with_git(dev):
    dev.write(dev.outside / "Cargo.toml", MANIFEST.format("far"))
    dev.write(dev.outside / "src/lib.rs", "")
    git.make_repository(dev, dev.outside)
    needs = f'[dependencies]\nfar = {{ git = "file://{dev.outside}" }}\n'
    dev.write("Cargo.toml", MANIFEST.format("app") + needs)
    dev.write("src/lib.rs", "")
    for _ in range(2):
        dev.run("cargo check -q", "rust", ["--allow-read", dev.outside]).ok()
    assert list(dev.cache.glob("cargo/git/db/*/HEAD"))


def test_one_project_cannot_run_code_in_another(dev):
    wrapper = """mkdir -p "$CARGO_HOME" && cd "$CARGO_HOME" &&
        printf '#!/bin/sh\\ntouch ran; exec "$@"' >wrap && chmod +x wrap &&
        printf '[build]\\nrustc-wrapper = "%s/wrap"' "$PWD" >config.toml"""
    dev.run(wrapper, "rust").ok()
    for project in (dev.workspace, dev.outside):
        dev.write(project / "Cargo.toml", MANIFEST.format("app"))
        dev.write(project / "src/lib.rs", "")
        dev.run("cargo check -q", "rust", cwd=project).ok()
    assert (dev.workspace / "ran").exists() and not (dev.outside / "ran").exists()


def test_git_over_ssh_reaches_github(dev, resolver, closing):
    greetings = []

    def greet(connection):
        greetings.append(connection.recv(256))

    server = closing(Server(greet))
    resolver.names["github.com"] = LOOPBACK
    policy = {"extends": "github", "net": {"allow": [f"github.com:{server.port}", server.address]}}
    outcome = dev.run(f"git ls-remote ssh://git@github.com:{server.port}/a/b", policy)
    assert outcome.status == 128 and greetings[0].startswith(b"SSH-2.0-")
    settings = dev.run("""eval "$GIT_SSH_COMMAND -G github.com" """, "github").ok()
    assert f"userknownhostsfile {dev.cache}/known_hosts\n" in settings

# SPDX-License-Identifier: MIT
"""Real toolchains, under the default preset."""
import json
import os
import shutil
from pathlib import Path

import pytest

from support.checks import assert_reported

pytestmark = pytest.mark.slow

CONCURRENCY = """
import asyncio, concurrent.futures, multiprocessing

with multiprocessing.Pool(2) as pool:
    print(sum(pool.map(abs, [-1, -2])))

async def main():
    print(await asyncio.to_thread(abs, -4))

asyncio.run(main())
"""
NPM_INSTALL = (
    "npm install --offline --no-audit --no-fund --no-update-notifier --install-links ./dep"
)


def test_make_with_gcc(either):
    either.write("hello.c", 'int puts(const char *);\nint main(void) { puts("hello"); }\n')
    assert either.run("make -s CC=gcc hello && ./hello").ok() == "hello\n"


def test_python_pools_and_threads(either):
    assert either.run(["python3", "-c", CONCURRENCY]).ok() == "3\n4\n"


# Renames and symlinks must work under a deny glob too.
GUARDING_SECRETS = {"fs": {"deny_read": ["**/.env"]}}


@pytest.mark.heavy
def test_venv(user):
    script = "python3 -m venv env && env/bin/python -c 'import pip, sys; print(sys.prefix)'"
    outcome = user.run(script, GUARDING_SECRETS, patience=3)
    assert outcome.ok() == f"{user.workspace}/env\n"


def write_packages(client):
    package = {"name": "dep", "version": "1.0.0", "bin": {"dep": "cli.js"}}
    client.write("package.json", '{"name": "app", "version": "1.0.0"}')
    client.write("dep/package.json", json.dumps(package))
    client.write("dep/cli.js", "#!/usr/bin/env node\nconsole.log('from dep')\n", 0o755)
    client.env["PATH"] += ":" + os.path.dirname(shutil.which("npm"))


@pytest.mark.heavy
def test_npm_installs_a_local_package(sbx):
    write_packages(sbx)
    outcome = sbx.run(f"{NPM_INSTALL} >&2 && node_modules/.bin/dep", GUARDING_SECRETS)
    assert outcome.ok() == "from dep\n"
    assert [str(path.relative_to(sbx.home)) for path in sbx.home.glob("*/*")] == [".cache/sbx"]
    assert os.listdir(sbx.home) == [".cache"]


@pytest.mark.heavy
def test_npm_with_its_cache_denied(sbx):
    write_packages(sbx)
    cache = sbx.mkdir(sbx.home / ".npm")
    outcome = sbx.run(NPM_INSTALL, flags=["-e", f"npm_config_cache={cache}"])
    assert outcome.status not in (0, 125, 126, 127) and os.listdir(cache) == []
    assert_reported(outcome, *[("write", cache / name) for name in ("_cacache", "_logs")])
    assert outcome.result["denials_lost"] == 0
    assert "no grant: fs.write" in outcome.err


@pytest.mark.heavy
def test_cargo_builds_with_a_path_dependency(sbx):
    manifest = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    sbx.write("Cargo.toml", manifest.format("app") + '[dependencies]\ndep = { path = "dep" }\n')
    sbx.write("src/main.rs", 'fn main() { println!("{}", dep::answer()); }\n')
    sbx.write("dep/Cargo.toml", manifest.format("dep"))
    sbx.write("dep/src/lib.rs", "pub fn answer() -> u32 { 42 }\n")
    sbx.env["PATH"] += ":" + os.path.dirname(shutil.which("cargo"))
    # rustup keeps its toolchains in the real home folder.
    sbx.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", f"{Path.home()}/.rustup")
    script = "cargo build -q --offline && target/debug/app"
    outcome = sbx.run(script, GUARDING_SECRETS, patience=3)
    assert outcome.ok() == "42\n"

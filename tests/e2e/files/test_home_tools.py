# SPDX-License-Identifier: MIT
"""Ordinary work passes first time, for a user with no agent whose tools lie in a closed home."""
import json
import os
import shutil
from pathlib import Path

import pytest

from support import git
from support.network import WebServer
from support.registry import install_from_npm, publish_to_npm, publish_to_pypi, zipped

pytestmark = pytest.mark.native

# A tool that passes over its mirror must not have the presets' real hosts looked up.
PUBLIC_NAMES = ["*.org", "*.com", "*.io"]


@pytest.fixture
def dev(lone_user):
    lone_user.workspace = lone_user.mkdir(lone_user.home / "app")
    lone_user.write(lone_user.home / ".bash_history")
    return lone_user


@pytest.fixture
def mirror(closing):
    return closing(WebServer({}))


def add_to_path(client, folder):
    client.env["PATH"] = f"{client.mkdir(folder)}:{client.env['PATH']}"
    return folder


def use_program(client, name):
    """Makes the caller's program reachable, wherever it lies."""
    real = Path(shutil.which(name)).resolve()
    if not real.is_relative_to("/usr"):
        shutil.copy(real, add_to_path(client, client.home / f".{name}/bin") / name)


def passes(client, script, policy="workspace", mirror=None):
    flags = ["--allow-host", mirror.address] if mirror else []
    flags += ["-p", client.policy({"extends": [], "net": {"deny": PUBLIC_NAMES}})]
    outcome = client.run(["sh", "-ec", script], policy, [*flags, *git.FLAGS], patience=4)
    outcome.ok()
    assert "sbxctl:" not in outcome.err
    return outcome.out


def test_python_from_a_version_manager(dev, mirror):
    version = dev.home / ".pyenv/versions/3/bin"
    shutil.copy(Path("/usr/bin/python3").resolve(), dev.mkdir(version) / "python")
    shim = '#!/bin/sh\nexec ~/.pyenv/versions/$(cat ~/.pyenv/version)/bin/python "$@"\n'
    dev.write(add_to_path(dev, dev.home / ".pyenv/shims") / "python", shim, 0o755)
    dev.write(dev.home / ".pyenv/version", "3")
    dev.write(
        dev.home / ".config/pip/pip.conf", f"[global]\nindex-url=http://{mirror.address}/simple"
    )
    publish_to_pypi(mirror)
    script = """python -m venv --without-pip --system-site-packages .venv
        .venv/bin/python -m pip -q install dep; .venv/bin/dep"""
    assert passes(dev, script, "python", mirror) == "from dep\n"
    assert dev.unconfined(".venv/bin/dep").ok() == "from dep\n"


@pytest.mark.uv
@pytest.mark.parametrize("policy", ["workspace", "python"])
def test_uv(dev, mirror, policy):
    shutil.copy(shutil.which("uv"), add_to_path(dev, dev.home / ".local/bin"))
    dev.write(dev.home / ".config/uv/uv.toml", f'index-url = "http://{mirror.address}/simple"')
    publish_to_pypi(mirror)
    script = "uv init -q --no-package; uv add -q dep; uv run -q dep; uv tool run -q dep"
    assert passes(dev, script, policy, mirror) == "from dep\n" * 2
    dev.ctl("cache", "remove").ok()
    assert dev.unconfined(".venv/bin/dep").ok() == "from dep\n"


@pytest.fixture
def node(dev, mirror):
    """Has pnpm, Yarn and bun where nvm would, and a project that needs the package `one`."""
    modules = install_from_npm("node_tools") / "node_modules"
    top = dev.home / ".nvm/versions/node/v0"
    programs = add_to_path(dev, top / "bin")
    use_program(dev, "node")
    for name, package, path in [
        ("pnpm", "pnpm", "pnpm.cjs"),
        ("yarn", "@yarnpkg/cli-dist", "yarn.js"),
    ]:
        shutil.copytree(modules / package, top / "lib" / name)
        (programs / name).symlink_to(f"../lib/{name}/bin/{path}")
    for name in ("one", "two"):
        publish_to_npm(mirror, name)
    dev.write("package.json", json.dumps({"name": "app", "dependencies": {"one": "1"}}))
    dev.write(".npmrc", f"registry=http://{mirror.address}/\n")
    dev.write(dev.home / ".npmrc", "//example.invalid/:_authToken=secret\n")
    return modules


def test_npm(dev, node, mirror):
    script = "npm install --no-audit --silent; node -r one -e ''; cat ~/.npmrc"
    assert passes(dev, script, "node", mirror) == "one\n"


def test_pnpm_adds_to_what_was_installed_outside(dev, node, mirror):
    dev.unconfined("pnpm install").ok()
    store = dev.home / ".local/share/pnpm/store"
    before = sorted(store.glob("**/files/*/*"))
    passes(dev, "pnpm add two", "node", mirror)
    assert sorted(store.glob("**/files/*/*")) == before
    dev.ctl("cache", "remove").ok()
    assert dev.unconfined("pnpm -s install && node -r one -r two -e ''").ok() == "one\ntwo\n"


def test_husky_lets_npm_install_and_still_runs_its_hooks(dev, node):
    shutil.copytree(node / "husky", dev.outside / "husky")
    dev.write(
        "package.json", json.dumps({"scripts": {"prepare": f"node {dev.outside}/husky/bin.js"}})
    )
    dev.write(".husky/pre-commit", "echo hook ran\n")
    git.make_repository(dev, then="npm install --offline --no-audit")
    script = "npm install --offline --no-audit >&2; git commit -qm x --allow-empty 2>&1"
    assert passes(dev, script, {"fs": {"read": [dev.outside]}}) == "hook ran\n"


def test_yarn_outside_loads_nothing_from_the_cache(dev, node, mirror):
    settings = f"npmRegistryServer: http://{mirror.address}\nunsafeHttpWhitelist: ['127.0.0.1']\n"
    dev.write(".yarnrc.yml", f"{settings}enableTelemetry: false\nnpmMinimalAgeGate: 0\n")
    dev.write(dev.home / ".yarnrc.yml", "npmAuthToken: secret\n")
    assert passes(dev, "yarn install >&2; yarn node -r one -e ''", "node", mirror) == "one\n"
    assert ".cache/sbx" not in dev.read(".pnp.cjs")
    dev.ctl("cache", "remove").ok()
    assert dev.unconfined("yarn node -r one -e ''").ok() == "one\n"


def test_bun(dev, node, mirror):
    programs = sorted(path for path in node.glob("@oven/*/bin/bun") if "musl" not in str(path))
    shutil.copy(programs[-1], add_to_path(dev, dev.home / ".bun/bin"))
    assert passes(dev, "bun install --silent; bun -e 'require(`one`)'", mirror=mirror) == "one\n"


def test_go(dev, mirror):
    module = "module example.invalid/far\n"
    files = {"go.mod": module, "far.go": "package far\nconst N = 42\n"}
    for ending, page in {
        "info": '{"Version": "v1.0.0"}',
        "mod": module,
        "zip": zipped({f"example.invalid/far@v1.0.0/{name}": text for name, text in files.items()}),
    }.items():
        mirror.pages[f"/example.invalid/far/@v/v1.0.0.{ending}"] = page
    dev.write(dev.home / ".config/go/env", f"GOPROXY=http://{mirror.address}\nGONOSUMDB=*\n")
    dev.write("go.mod", "module app\ngo 1.19\n")
    dev.write("main.go", "package main\nfunc main() {}\n")
    passes(dev, "go build")
    dev.write(
        "main.go", 'package main\nimport "example.invalid/far"\nfunc main() { println(far.N) }'
    )
    script = "go get example.invalid/far@v1.0.0; go build; ./app 2>&1"
    assert passes(dev, script, "go", mirror) == "42\n"
    dev.ctl("cache", "remove").ok()


def test_maven(dev, mirror):
    project = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    parent = "<groupId>g</groupId><artifactId>p</artifactId><version>1</version>"
    mirror.pages["/g/p/1/p-1.pom"] = project.format(f"{parent}<packaging>pom</packaging>")
    dev.write("pom.xml", project.format(f"<parent>{parent}</parent><artifactId>a</artifactId>"))
    dev.write(
        dev.home / ".m2/settings.xml",
        "<settings><servers><server><id>m</id><password>secret</password></server></servers>"
        f"<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>http://{mirror.address}</url>"
        "</mirror></mirrors></settings>",
    )
    dev.ctl("policy", "init").ok()
    assert '"java"' in dev.read("sbx.json")
    # Java asks the account for its home.
    script = 'MAVEN_OPTS="$MAVEN_OPTS -Duser.home=$HOME" mvn -q validate; cat ~/.m2/settings.xml'
    assert "secret" not in passes(dev, script, "sbx.json", mirror)
    assert (dev.cache / "maven/repository/g/p/1/p-1.pom").exists()


@pytest.mark.parametrize("policy", ["workspace", "java"])
def test_gradle(dev, policy):
    dev.write(dev.home / ".gradle/gradle.properties", "token=secret\n")
    dev.write("build.gradle", "apply plugin: 'java'\n")
    dev.write("src/main/java/A.java", "class A {}\n")
    passes(dev, "gradle -q compileJava", policy)
    assert list(dev.workspace.glob("build/**/A.class"))


def test_ccache(dev):
    dev.write("a.c", "int a;\n")
    passes(dev, "ccache gcc -c a.c")
    assert "direct_cache_hit\t1" in passes(dev, "ccache gcc -c a.c; ccache --print-stats")


def test_git_lfs(dev):
    dev.unconfined("git lfs install --skip-repo").ok()
    git.make_repository(dev, then="git lfs install")
    script = """git lfs track '*.bin' >&2; echo large >a.bin; git add .; git commit -qm large
        rm a.bin; git checkout -q a.bin; cat a.bin; git show :a.bin | head -1"""
    assert passes(dev, script) == "large\nversion https://git-lfs.github.com/spec/v1\n"


def test_a_login_shell_keeps_the_tools(dev):
    dev.write(add_to_path(dev, dev.home / "tools/x/bin") / "x", "#!/bin/sh\necho x\n", 0o755)
    dev.write(dev.home / ".profile", ". ~/.bashrc\n")
    dev.write(dev.home / ".bashrc", "export TOKEN=secret\n")
    outcome = dev.run(["bash", "-lc", "x; echo $TOKEN"])
    assert (outcome.ok(), outcome.err) == ("x\n\n", "")


def test_a_commit_is_signed_through_a_granted_agent(new_client):
    dev = new_client(None)  # ssh needs an account.
    key, socket = dev.mkdir(dev.home / ".ssh") / "id", dev.outside / "agent"
    dev.unconfined(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]).ok()
    dev.spawn(["ssh-agent", "-D", "-a", socket]).out.line()
    dev.env["SSH_AUTH_SOCK"] = str(socket)
    dev.unconfined(["ssh-add", key]).ok()
    git.make_repository(dev)
    dev.write(dev.home / ".gitconfig", "[gpg]\nformat = ssh\n[user]\nsigningkey = ~/.ssh/id.pub\n")
    policy = {"net": {"unix": [socket]}, "env": {"pass": ["SSH_AUTH_SOCK"]}}
    passes(dev, "git commit -S -qm signed --allow-empty; ! cat ~/.ssh/id", policy)
    assert "SSH SIGNATURE" in dev.unconfined("git cat-file commit HEAD").ok()
    assert os.listdir(dev.workspace) == [".git"]

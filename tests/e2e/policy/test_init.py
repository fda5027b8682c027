# SPDX-License-Identifier: MIT
"""`sbxctl policy init`, mostly with scripts that stand in for the tools. Nothing connects."""
import json
import os
import re
import shutil

import pytest

pytestmark = pytest.mark.native

SECRET = "hunter2"


def parse(text):
    """The policy without its comments and trailing commas."""
    bare = re.sub(r'("(?:\\.|[^"\\])*")|//.*', lambda match: match[1] or "", text)
    return json.loads(re.sub(r",(\s*\n\s*[]}])", r"\1", bare))


def init(client, *flags, **env):
    """Prints the policy, which must be valid, and returns the outcome with it parsed."""
    outcome = client.ctl("policy", "init", *flags, "-", env=env)
    file = client.write(client.folder / "printed.json", outcome.ok())
    client.ctl("policy", "explain", file, "write", client.workspace).ok()
    assert SECRET not in outcome.out + outcome.err
    policy = parse(outcome.out)
    outcome.extends, outcome.allow = policy["extends"], set(policy["net"]["allow"])
    outcome.set = policy["env"].get("set", {})
    return outcome


def stand_in(client, name, script):
    client.write(client.outside / name, f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n", 0o755)
    client.env["PATH"] = str(client.outside)


def answering(client, name, answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    stand_in(client, name, f"cat {client.write(client.outside / f'{name}.out', text)}")


def test_it_writes_once_and_the_policy_runs(lone_user):
    user = lone_user
    assert "sbx.json" in user.ctl("policy", "init").err
    assert parse(user.read("sbx.json"))["extends"] == ["workspace"]
    assert user.run("echo ran", "sbx.json").ok() == "ran\n"
    user.write("sbx.json", "mine")
    user.ctl("policy", "init").failed(1, "sbx.json exists already")
    assert user.read("sbx.json") == "mine"

    (user.workspace / "link.json").symlink_to(user.home / "target")
    user.ctl("policy", "init", "link.json").failed(1, "exists already")
    user.ctl("policy", "init", "-C", user.outside).ok()
    assert os.listdir(user.outside) == ["sbx.json"] and user.home_entries() == []
    user.ctl("policy", "init", "-C", "absent").failed(1, "absent", "No such file")
    user.ctl("policy", "init", "absent/a.json").failed(1, "cannot write absent/a.json")


def test_missing_tools_are_comments(user):
    for name in ("web/package.json", "setup.py", "Cargo.toml", "api/go.mod"):
        user.write(name)
    outcome = init(user, PATH=str(user.outside))
    assert outcome.extends == ["workspace", "node", "python", "rust", "go"]
    for tool in ("npm", "pip", "cargo", "go", "git"):
        assert f"// {tool} was not asked" in outcome.out
    assert "No npm registry is known" in outcome.err and not outcome.allow


@pytest.mark.parametrize(
    "url, found",
    [
        ("git@github.com:a/b.git", True),
        (f"https://me:{SECRET}@GitHub.com/a/b", True),
        ("https://github.com.example.org/a/b", False),
        ("https://example.org/github.com/b", False),
    ],
)
def test_a_github_remote(user, url, found):
    user.unconfined(f"git init -q && git remote add upstream {url}").ok()
    user.write("node_modules/package.json")
    assert init(user).extends == ["workspace"] + ["github"] * found


def test_npm_scopes_and_credentials(user):
    feed = "https://feeds.example.org/123e4567-e89b-12d3-a456-426614174000/a@Release/"
    user.write("package.json", "{}")
    user.write("yarn.lock", 'a@1:\n  resolved "https://lock.example.org/@a/a-1.tgz#00"\n')
    user.write(
        user.home / ".npmrc",
        f"registry=https://me:{SECRET}@npm.example.org:8443/all/\n"
        f"@feed:registry={feed}\n"
        f"@corp:registry=http://{SECRET}@10.1.2.3/?token={SECRET}\n"
        "@both:registry=https://mine.example.org/\n"
        f"//npm.example.org/:_authToken={SECRET}\n",
    )
    user.write(".npmrc", '\ufeff@both:registry = "https://theirs.example.org/" ; why\r\n')
    outcome = init(user, PATH=os.path.dirname(shutil.which("npm")) + ":/usr/bin")
    hosts = {f"{name}.example.org:443" for name in ("feeds", "mine", "theirs", "lock")}
    assert outcome.allow == hosts | {"npm.example.org:8443", "10.1.2.3:80"}
    outcome.set.pop("npm_config_cafile", "which the machine's own settings may name")
    assert outcome.set == {
        "npm_config_registry": "https://npm.example.org:8443/all/",
        "YARN_NPM_REGISTRY_SERVER": "https://npm.example.org:8443/all/",
        "npm_config_@feed:registry": feed,
        "npm_config_@corp:registry": "http://10.1.2.3/",
    }
    assert "credentials" in outcome.out and "login is not copied" in outcome.out
    assert "--no-default-rc" in outcome.out and os.listdir(user.home) == [".npmrc"]


def test_python_and_go_settings(user):
    user.write("go.mod")
    user.write("requirements.txt", "--extra-index-url=https://req.example.org/s # x\nsix\n")
    user.write(
        "pyproject.toml",
        '[project.urls]\nurl = "https://home.example.org"\n'
        '[[tool.uv.index]]\nurl = "https://uv.example.org/simple"\n',
    )
    answering(
        user,
        "pip",
        f":env:.index-url='https://me:{SECRET}@env.example.org/simple'\n"
        "global.index-url='https://unused.example.org/simple'\n"
        "install.extra-index-url='\\nhttps://a.example.org/\\nhttp://[::1]:81/'\n"
        "global.trusted-host='a.example.org'\n",
    )
    proxies = f"https://me:{SECRET}@go.example.org|http://localhost:3000/go,direct"
    answering(user, "go", {"GOPROXY": proxies, "GOSUMDB": "off"})
    outcome = init(user, PIP_INDEX_URL="set")
    hosts = {f"{name}.example.org:443" for name in ("env", "a", "req", "uv", "go")}
    assert outcome.allow == hosts | {"[::1]:81", "localhost:3000"}
    assert outcome.set == {
        "PIP_INDEX_URL": "https://env.example.org/simple",
        "PIP_EXTRA_INDEX_URL": "https://a.example.org/ http://[::1]:81/",
        "PIP_TRUSTED_HOST": "a.example.org",
        "GOPROXY": "https://go.example.org|http://localhost:3000/go,direct",
        "GOSUMDB": "off",
    }
    answering(user, "pip", f"global.index-url='https://me:{SECRET}@file.example.org/simple'\n")
    outcome = init(user)
    assert "file.example.org:443" in outcome.allow and "PIP_INDEX_URL" not in outcome.set


def test_a_project_cannot_open_more_than_public_hosts(user):
    user.write("Cargo.toml")
    urls = """http://localhost:2375/ http://10.0.0.1/ http://169.254.169.254/ https://*/
        https://*.example.org/ https://example.org:1-65535/ https://example.org:*/
        sparse+https://crates.example.org/""".split()
    tables = [f'[registries.r{n}]\nindex = "{url}"\n' for n, url in enumerate(urls)]
    user.write(".cargo/config.toml", "".join(tables))
    os.mkfifo(user.workspace / ".cargo/config")
    answering(user, "cargo", {"source": {"m": {"registry": "sparse+http://169.254.0.1/"}}})
    outcome = init(user)
    assert outcome.allow == {"crates.example.org:443"}
    assert '// "localhost:2375"' in outcome.out and "allowing crates.example.org" in outcome.err

    user.write(
        ".cargo/config.toml", "".join(tables[-1].replace("crates", f"n{n}") for n in range(999))
    )
    outcome = init(user)
    assert len(outcome.allow) == 100 and "Only the first 100 hosts" in outcome.out


def test_answers_stay_text(user):
    trick = '", "x": "\n"fs": {"write": ["/"]}, \x1b[2J\u202e */'
    user.write("package.json")
    user.write("a\n\x1b,/.npmrc", "@a:registry=https://a.example.org/\n")
    answer = {
        "registry": 'https://b.example.org/"]}',
        f"@{trick}:registry": "https://c.example.org/",
        "@d:registry": f"https://d.example.org{trick}",
        "@e:registry": f"https://me:12/{SECRET}@e.example.org/",
        "cafile": f"/{trick}",
    }
    answering(user, "npm", answer)
    outcome = init(user)
    assert outcome.allow == {f"{name}.example.org:443" for name in "abc"}
    assert outcome.set["npm_config_registry"] == answer["registry"]
    assert outcome.set["npm_config_cafile"] == answer["cafile"]
    assert set(parse(outcome.out)) == {"extends", "net", "env"}
    assert not set(outcome.out + outcome.err) & set("\x1b\u202e")


def test_tools_that_misbehave(user):
    for name in ("package.json", "setup.py", "Cargo.toml", "go.mod"):
        user.write(name)
    stand_in(user, "npm", "yes")
    stand_in(user, "pip", "exit 3")
    stand_in(user, "cargo", "echo [")
    stand_in(user, "go", """sleep 600 & echo '{"GOPROXY": "off"}'""")
    outcome = init(user)
    assert outcome.set == {"GOPROXY": "off"}
    for words in ("answer is too long", "exited with status 3", "no JSON object"):
        assert words in outcome.out
    stand_in(user, "go", "exec sleep 600")
    assert "go did not give its settings: it took too long" in init(user, "--timeout", "0.2").out


def test_tools_are_kept_from_the_project_and_the_network(user):
    marker, seen = user.home / "marker", user.home / "seen"
    user.write("go.mod")
    planted = user.write("bin/go", f"#!/bin/sh\n: >{marker}\n", 0o755)
    alias, linked = user.home / "alias", user.mkdir(user.home / "linked")
    alias.symlink_to(planted.parent)
    (linked / "go").symlink_to(planted)
    opens = "python3 -IS -c 'import socket; socket.socket()' 2>&1 && echo opened"
    stand_in(user, "go", f"(tr '\\0' '\\n' </proc/$$/environ; echo in $PWD.; {opens}) >{seen}")
    env = {
        "PATH": f"bin::{planted.parent}:{alias}:{linked}:{user.outside}",
        "PYTHONPATH": f"/usr/lib:{alias}",
        "NODE_OPTIONS": f"--require={user.workspace}/hook.js",
        "KEPT": f"{user.workspace}-other",
    }
    init(user, **env)
    lines = seen.read_text().splitlines()
    assert {"in /.", "GOTOOLCHAIN=local", f"PATH={linked}:{user.outside}"} < set(lines)
    assert [name for name in env if f"{name}={env[name]}" in lines] == ["KEPT"]
    assert "Permission denied" in lines[-1] and not marker.exists()

    assert user.unconfined(opens, env={"PATH": "/usr/bin"}).ok() == "opened\n"
    user.unconfined(["/bin/sh", "-c", "go"], env=env).ok()
    assert marker.exists()

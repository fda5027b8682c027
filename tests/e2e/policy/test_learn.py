# SPDX-License-Identifier: MIT
"""`policy learn` and `policy suggest`."""
import json
import shutil
from pathlib import Path

import pytest

from support.network import LOOPBACK, WebServer
from support.registry import publish_to_npm


def learn(client, command, **options):
    outcome = client.start_ctl("policy", "learn", "--", *command, **options).finish(patience=3)
    return json.loads(outcome.ok()), outcome.err


def write_policy(client, policy):
    return client.write(client.folder / "learned.json", json.dumps(policy))


def suggest(client, source, *flags):
    outcome = client.ctl("policy", "suggest", *flags, source)
    return json.loads(outcome.ok()), outcome.err


@pytest.mark.slow
def test_a_make_build(either):
    sbx = either
    header = sbx.write(sbx.home / "sdk [1]/greeting.h", '#define GREETING "hello"\n')
    key = sbx.write(sbx.home / ".ssh/id")
    sbx.write(
        "a.c", f'#include "{header}"\nint puts(const char *);\nint main() {{ puts(GREETING); }}'
    )
    sbx.write("Makefile", f"all:\n\t@gcc a.c && ./a.out\n\t@test -z '$(KEY)' || cat {key}\n")
    policy, said = learn(sbx, ["make", "KEY=1"])
    assert policy["fs"]["write"] == ["$WORKSPACE"] and "net" not in policy
    assert {"/usr", "~/sdk \\[1]/greeting.h"} <= set(policy["fs"]["read"])
    assert len(policy["fs"]["read"]) < 8 and ".ssh" not in json.dumps(policy)
    assert f"not granted: read {key} (fs.deny_read: ~/.ssh)" in said
    outcome = sbx.run("make", write_policy(sbx, policy))
    assert (outcome.ok(), outcome.result["denials"]) == ("hello\n", [])

    failed = sbx.run("make", "strict", ["--explain"])
    failed.failed(2, "Permission denied")
    suggested, _ = suggest(sbx, failed.result["sandbox"])
    assert suggested == {"extends": "strict", "fs": {"read": ["~/sdk \\[1]/greeting.h"]}}
    assert sbx.run("make", write_policy(sbx, suggested)).ok() == "hello\n"


@pytest.mark.slow
@pytest.mark.heavy
def test_an_npm_install(sbx, site, closing):
    registry = closing(WebServer({}))
    registry.address = f"registry.test:{registry.port}"
    site.resolver.names["registry.test"] = LOOPBACK
    publish_to_npm(registry, "plain")
    sbx.write("package.json", json.dumps({"dependencies": {"plain": "1"}}))
    sbx.env["PATH"] = f"{Path(shutil.which('npm')).parent}:{sbx.env['PATH']}"
    install = "npm install --no-audit --no-fund --no-update-notifier --no-package-lock".split()
    install.append(f"--registry=http://{registry.address}/")

    policy, _ = learn(sbx, install)
    assert sorted(policy["net"]["allow"]) == [f"localhost:{registry.port}", registry.address]
    assert policy["fs"]["write"] == ["$WORKSPACE"] and len(policy["fs"]["read"]) < 12
    shutil.rmtree(sbx.path("node_modules"))
    # Audit mode shows in one run that the name is all that the rest of the policy lacks.
    lacking = {**policy, "mode": "audit", "net": {"allow": [f"localhost:{registry.port}"]}}
    file = write_policy(sbx, lacking)
    outcome = sbx.run(install, file, patience=3)
    outcome.ok()
    assert sbx.path("node_modules/plain/index.js").exists()
    suggested, said = suggest(sbx, outcome.result["sandbox"], "-p", file)
    assert sorted(suggested["net"]["allow"]) == sorted(policy["net"]["allow"])
    assert said.count("sbxctl: ") == 1


@pytest.mark.native
def test_a_suggestion_is_the_least_that_would_do(sbx):
    def denial(op, target, rule):
        return {"policy": "minimal", "op": op, "target": str(target), "rule": rule}

    reads = [f"/srv/many/{name}" for name in "abc"] + ["/srv/one/a*\\x1b", "/", sbx.home / ".aws/x"]
    denials = [denial("read", path, "no grant: fs.read") for path in reads] + [
        denial("write", sbx.path("out"), "no grant: fs.write"),
        denial("read", sbx.path("out/file"), "no grant: fs.read"),
        denial("read", sbx.path(".env"), "fs.deny_read: .env"),
        denial("exec", "/usr/bin/curl", "no grant: exec.allow"),
        denial("connect", "example.org", "no grant: net.allow"),
        denial("connect", "example.org:443", "no grant: net.allow"),
        denial("connect", "example.net:22", "no grant: net.allow"),
        denial("connect", "169.254.169.254:80", "no grant: net.allow"),
        denial("connect", "/run/a.sock", "no grant: net.unix"),
    ]
    policy, said = suggest(sbx, sbx.write("report.json", json.dumps({"denials": denials})))
    assert policy == {
        "extends": "minimal",
        "fs": {"write": ["$WORKSPACE/out"], "read": ["/srv/many", "/srv/one/a\\*\x1b"]},
        "exec": {"allow": ["/usr/bin/curl"]},
        "net": {"allow": ["example.org", "example.net:22"], "unix": ["/run/a.sock"]},
    }
    assert said.count("not granted: ") == 4 and "\x1b" not in said
    sbx.ctl("policy", "explain", write_policy(sbx, policy), "read", "/srv/many/d").ok()

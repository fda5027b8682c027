# SPDX-License-Identifier: MIT
"""`policy import`. Imported policies are judged by `policy explain`, and one by a real run."""
import json

import pytest

pytestmark = pytest.mark.native


def convert(client, source, settings, *flags):
    file = client.write(client.folder / "settings.json", json.dumps(settings))
    outcome = client.ctl("policy", "import", "--from", source, *flags, file)
    client.write(client.folder / "imported.json", outcome.out)
    return outcome


def assert_allows(client, expected):
    policy = client.folder / "imported.json"
    found = {
        access: client.ctl("policy", "explain", policy, *access.split(" ", 1)).status == 0
        for access in expected
    }
    assert found == expected


def fates(outcome):
    return {tuple(line.replace(":", "").split()[1:3]) for line in outcome.err.splitlines()}


def test_srt_settings_as_people_have_them(sbx):
    sbx.mkdir("src"), sbx.mkdir("$odd{name}"), sbx.write("src/a/.gitmodules")
    settings = {
        "_comment": "ours",
        "network": {
            "allowedDomains": ["*.example.org", "api.example.net:443", "[::1]:3000"],
            "deniedDomains": ["bad.example.org"],
            "allowUnixSockets": ["/var/run/docker.sock"],
            "allowLocalBinding": False,
            "allowMachLookup": ["com.apple.x"],
        },
        "filesystem": {
            "denyRead": [str(sbx.folder), "secret", "**/*.pem"],
            "allowRead": ["."],
            "allowWrite": ["src/**", "/tmp", "docs/*.md", "$odd{name}", "absent"],
            "denyWrite": ["src/fixed/"],
        },
        "enableWeakerNestedSandbox": True,
    }
    outcome = convert(sbx, "srt", settings)
    outcome.ok()
    assert fates(outcome) >= {
        ("changed", "network.allowedDomains"),
        ("kept", "network.deniedDomains"),
        ("changed", "filesystem.denyRead"),
        ("changed", "filesystem.allowWrite"),
        ("unsupported", "filesystem.allowWrite"),
        ("unsupported", "network.allowUnixSockets"),
        ("unsupported", "network.allowMachLookup"),
        ("unsupported", "_comment"),
    }
    widened = {"write docs/a.md": False, "connect /var/run/docker.sock": False}
    widened["write absent"] = False
    expected = {
        "read /etc/hostname": True,
        f"read {sbx.outside}": False,
        "read file": True,
        "read secret": False,
        "read a/b.pem": False,
        "write file": False,
        "write src/b": True,
        "write $odd{name}": True,
        "write src/fixed/a": False,
        "write src/a/.gitmodules": False,
        "connect a.b.example.org:22": True,
        "connect example.org:443": False,
        "connect bad.example.org:22": False,
        "connect api.example.net:443": True,
        "connect api.example.net:80": False,
    }
    assert_allows(sbx, {**expected, **widened})
    assert ("changed", "network.allowUnixSockets") in fates(
        convert(sbx, "srt", settings, "--widen")
    )
    assert_allows(sbx, dict.fromkeys(widened, True))


def test_an_imported_policy_runs(lone_user):
    lone_user.write("secret")
    settings = {"filesystem": {"denyRead": ["./secret"], "allowWrite": ["."]}}
    convert(lone_user, "srt", settings).ok()
    script = "echo made >file && ! cat secret && ! true >../outside/file"
    lone_user.run(script, lone_user.folder / "imported.json").ok()
    assert lone_user.read("file") == "made\n"


def test_imported_settings_keep_their_meaning_in_another_workspace(sbx):
    sbx.write(sbx.home / "clients/a/file"), sbx.write(sbx.home / "clients/b/file")
    settings = {"filesystem": {"denyRead": ["~/clients"], "allowWrite": ["."]}}
    convert(sbx, "srt", settings).ok()

    def readable(workspace):
        script = "for name in a b; do cat ~/clients/$name/file >&2 && echo $name; done; true"
        flags = ["-C", sbx.home / workspace]
        return sbx.run(script, sbx.folder / "imported.json", flags).ok().split()

    assert [readable(name) for name in ("clients", "clients/a", ".")] == [["a", "b"], ["a"], []]


def test_settings_that_appear_are_protected_in_the_next_sandbox(sbx):
    policy = {"fs": {"protect_depth": 2}}
    script = "mkdir -p sub && echo one >>sub/.mcp.json"
    sbx.run(script, policy).ok()
    sbx.run(script, policy).failed(2, "sub/.mcp.json (fs.protect_depth)")
    sbx.run(script, {"fs": {"protect_depth": 1}}).ok()


@pytest.mark.parametrize(
    "source, settings, key",
    [
        ("srt", {"credentials": {"files": [{"path": "~/.token"}]}}, "credentials.files"),
        ("srt", {"credentials": {"envVars": ["TOKEN"]}}, "credentials.envVars"),
        ("srt", {"network": {"httpProxyPort": 0}}, "network.httpProxyPort"),
        ("srt", {"mandatoryDenySearchDepth": 11}, "mandatoryDenySearchDepth"),
        ("srt", {"filesystem": {"denyRead": ["[!a]*"]}}, "filesystem.denyRead"),
        ("srt", {"filesystem": {"denyRaed": ["a"]}}, "filesystem.denyRaed"),
        ("srt", {"filesystem": {"denyRead": "a"}}, "filesystem.denyRead"),
        ("srt", {"filesystem": {"denyWrite": ["a**b"]}}, "filesystem.denyWrite"),
        ("srt", {"network": {"deniedDomains": ["a*.org\x1b[2J"]}}, "network.deniedDomains"),
        ("koda", {"limits": {"max_open_fds": 0}}, "limits.max_open_fds"),
    ],
)
def test_a_protection_that_would_be_lost_is_refused(sbx, source, settings, key):
    outcome = convert(sbx, source, settings, "--widen")
    assert outcome.failed(1, "protect less").out == ""
    assert ("refused", key) in fates(outcome) and "\x1b" not in outcome.err


def test_koda(sbx):
    limits = {"cpu_time_secs": 5, "wall_time_secs": 9, "max_open_fds": 64, "max_rss_bytes": None}
    settings = {
        "fs": {
            "deny_read": ["data"],
            "allow_read_within_deny": ["data/public"],
            "allow_write": ["a*"],
            "deny_write_within_allow": ["a*/b"],
        },
        "net": {"allowed_domains": [], "denied_domains": ["*.example.net"]},
        "limits": limits,
    }
    policy = json.loads(convert(sbx, "koda", settings).ok())
    assert policy["limits"] == {"cpu_time": 5, "timeout": 9, "open_files": 64}
    expected = {"read data/x": False, "read data/public/x": True, "write a*/x": True}
    expected |= {"write ab/x": False, "write a*/b": False}
    assert_allows(sbx, expected | {"connect a.org:22": True, "connect a.example.net:80": False})

    one_label = {"net": {"allowed_domains": ["*.example.org"]}}
    assert ("unsupported", "net.allowed_domains") in fates(convert(sbx, "koda", one_label))
    assert_allows(sbx, {"connect a.b.example.org:443": False, "connect a.org:443": False})
    convert(sbx, "koda", one_label, "--widen").ok()
    assert_allows(sbx, {"connect a.example.org:22": True, "connect a.org:443": False})

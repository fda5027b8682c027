# SPDX-License-Identifier: MIT
"""What a command finds in an image, and which rules hold there."""
import json

import pytest
from support import images
from support.checks import assert_refused, assert_reported
from support.images import Image, file, layer, symlink
from support.mcp import Server
from support.sandbox import Sandbox

pytestmark = pytest.mark.root
native = pytest.mark.native


@pytest.mark.any_kernel
def test_the_root_is_private_and_the_workspace_is_under_the_policy(user, busybox):
    user.ctl("image", "pull", busybox).ok()
    secret = user.write(".env")
    user.unconfined("cat .env && echo >.envrc && rm .envrc").ok()
    policy = {"image": busybox, "fs": {"deny_read": ["**/.env", "/etc/motd"]}}
    script = f"""set -e
        id -u; echo $FROM; echo made >made; echo changed >/etc/shadow; chown 42:42 /etc/shadow
        rm -r /srv/old; mkdir /srv/old; ls /srv/old; mv /usr /moved; /moved/bin/mv /moved /usr
        test ! -e {user.outside}; cat /etc/shadow
        cat .env || cat /etc/motd || touch .envrc || mv {user.folder} /away || echo held"""
    outcome = user.run(script, policy, patience=2)
    assert outcome.ok().split() == ["0", "image", "changed", "held"]
    assert outcome.err.count("Permission denied") >= 3
    assert_reported(
        outcome,
        ("read", secret, "fs.deny_read: **/.env"),
        ("read", "/etc/motd", "fs.deny_read: /etc/motd"),
        ("write", user.workspace / ".envrc"),
    )
    assert user.read("made") == "made\n" and user.path("made").stat().st_uid == user.uid
    assert user.run("cat /etc/shadow; ls /srv/old", policy).ok() == "root:*:\nfile\n"


@native
@pytest.mark.parametrize("flags", [[], ["--no-supervisor"], ["--explain"]])
def test_only_named_paths_of_the_host_show(lone_user, busybox, flags):
    client = lone_user
    notes, out = client.write(client.outside / "notes/a"), client.mkdir(client.outside / "out")
    hidden, key = client.write(client.outside / "hidden"), client.write(client.home / ".ssh/id")
    client.write(".envrc")
    rules = ["--image", busybox, "--allow-read", notes.parent, "--allow-write", out, *flags]
    script = f"cat {notes}; echo >{out}/new; echo >/etc/new; ls {hidden} {key}"
    outcome = client.run(f"{script}; rm {notes} .envrc", flags=rules)
    assert outcome.out == "text\n" and outcome.err.count("No such file") == 2
    assert notes.exists() and client.path(".envrc").exists() and (out / "new").exists()
    client.unconfined(f"rm {notes} .envrc").ok()
    absent = ["--image", busybox, "--allow-write", client.outside / "absent"]
    assert_refused(client, None, "does not exist, so the image cannot show it", flags=absent)


@native
def test_presets_hold_on_the_hosts_paths(lone_user, busybox):
    client, flags = lone_user, ["--image", busybox]
    notes, key = client.write("notes"), client.write(client.home / ".ssh/id")
    script = "echo >/etc/new && cat notes; echo >notes"
    outcome = client.run(script, "read-only", flags)
    assert outcome.out == "text\n"
    assert_reported(outcome, ("write", notes, "no grant: fs.write"))
    outcome = client.run(script, "minimal", flags)
    assert outcome.out == ""
    assert_reported(outcome, ("read", notes))
    client.run(script, "strict", flags).ok()
    [record] = images.store_of(client).glob("images/*/record.json")
    outcome = client.run(f"cat {key}; echo >{record}", None, [*flags, "--allow-write", client.home])
    assert outcome.out == "" and json.loads(record.read_text())["version"] == 1
    assert_reported(outcome.failed(1, "Permission denied"), ("write", record))
    client.unconfined(f"cat {key} && : >>{record}").ok()


@native
def test_rules_follow_the_images_symlinks(lone_user):
    program = images.entry("opt/v1/tool", data=b"#!/bin/sh\necho ran\n", mode=0o755)
    image = Image(layer(program, symlink("opt/now", "v1"), file("opt/v1/data")))
    name = image.save(lone_user.outside / "image")
    script = "/opt/now/tool; cat /opt/v1/data"
    assert lone_user.run(script, {"image": name}).ok() == "ran\ntext\n"
    denies = {"exec": {"deny": ["/opt/now/tool"]}, "fs": {"deny_read": ["/opt/now/data"]}}
    outcome = lone_user.run(script, {"image": name, **denies}).failed(1, "Permission denied")
    assert outcome.out == ""
    assert_reported(outcome, ("exec", "/opt/v1/tool"), ("read", "/opt/v1/data"))
    listed = {"image": name, "exec": {"allow": ["/bin/sh"]}}
    outcome = lone_user.run("echo sh; /opt/now/tool; cp /opt/v1/tool /usr/bin/busybox", listed)
    assert outcome.failed(1, "Permission denied").out == "sh\n"
    assert_reported(outcome, ("exec", "/opt/v1/tool"), ("write", "/usr/bin/busybox"))


@native
def test_no_symlink_of_the_image_lets_the_hosts_programs_run(lone_user):
    client = lone_user
    links = symlink("opt/same", client.workspace), symlink("opt/above", client.workspace.parent)
    name = Image(layer(*links, symlink("opt/top", "/"))).save(client.outside / "image")
    tool = client.write("tool", "#!/bin/sh\necho ran\n", 0o755)
    listed = {"image": name, "exec": {"allow": ["/bin/sh", "$WORKSPACE"]}}
    assert client.run("./tool", listed).ok() == "ran\n"
    for link in ("/opt/same", "/opt/above", "/opt/top"):
        outcome = client.run("./tool", {"image": name, "exec": {"allow": ["/bin/sh", link]}})
        assert_reported(outcome.failed(126, "Permission denied"), ("exec", tool))


@native
@pytest.mark.parametrize("name", ["./empty.wasm", "./empty"])
def test_no_module_starts_the_runtime_in_an_image(user, busybox, closing, name):
    """It is outside the policy, and would load the image's libraries."""
    user.write(name, b"\0asm\1\0\0\0")
    user.ctl("image", "pull", busybox).ok()
    box = closing(Sandbox(user, "--image", busybox))
    box.exec([name]).failed(125, "cannot run in an image")
    box.exec("true").ok()


@native
def test_no_symlink_of_the_image_moves_a_mount(lone_user):
    top = lone_user.workspace.parts[1]
    links = [symlink(name, "/srv") for name in (top, "proc", "tmp", "dev")]
    name = Image(layer(*links)).save(lone_user.outside / "image")
    script = "pwd -P; ls /srv; echo >/dev/null; touch /tmp/x /proc/self/comm new"
    assert lone_user.run(script, {"image": name}).ok().split() == [str(lone_user.workspace), "old"]
    assert lone_user.path("new").exists()


@native
def test_the_environment_is_the_images_under_the_policys(lone_user, busybox):
    policy = {"image": busybox, "env": {"set": {"BOTH": "policy"}}}
    caller = {"JAVA_HOME": "/usr/lib/jvm", "TERM": "dumb"}
    lines = lone_user.run(["env"], policy, ["-e", "OWN=1"], env=caller).ok().splitlines()
    assert {"PATH=/bin", "FROM=image", "BOTH=policy", "HOME=/root", "TERM=dumb"} < set(lines)
    assert "OWN=1" in lines
    assert [line for line in lines if "JAVA" in line or str(lone_user.home) in line] == []


@native
def test_root_has_no_capability(either, busybox):
    either.ctl("image", "pull", busybox).ok()
    status = either.run("cat /proc/self/status /proc/1/status", {"image": busybox}).ok()
    sets = [line.split() for line in status.splitlines() if line.startswith("Cap")]
    assert len(sets) == 10 and {int(bits, 16) for _, bits in sets[:5]} == {0}
    assert {int(bits, 16) for _, bits in sets[5:]} == {0}
    outcome = either.run("chown 0:0 /absent; cat /proc/1/environ", {"image": busybox})
    outcome.failed(1, "No such file", "Permission denied")


@native
@pytest.mark.parametrize("change", ["echo >>/etc/motd", "touch /x; rm /x", "chmod 700 /"])
def test_a_worker_is_reused_only_while_its_root_is_unchanged(user, busybox, change):
    def run(command):
        return user.run(f"stat -c %z /; cat /etc/motd; {command}", policy).ok()

    user.ctl("image", "pull", busybox).ok()
    policy = user.policy({"image": busybox})
    first = run("true")
    assert first in [run("true") for _ in range(3)]
    changed = run(change)
    after = [run("true") for _ in range(3)]
    assert changed not in after and all(out.endswith("\nfrom the image\n") for out in after)


@native
def test_snapshots_and_forks_have_the_root_and_keep_their_image(user, registry, closing):
    name = registry.push("app:1", Image(layer(file("etc/version", "old\n"))))
    user.ctl("image", "pull", name).ok()
    box = closing(Sandbox(user, "--image", name, "--workspace", "overlay"))
    box.exec("echo tool >/bin/tool; rm -r /srv/old; mkdir /srv/old; echo work >work").ok()
    look, seen = "cat /etc/version /bin/tool work; ls /srv/old", "old\ntool\nwork\n"
    snapshot = user.ctl("snapshot", box.id).ok().strip()
    registry.push("app:1", Image(layer(file("etc/version", "new\n"))))
    user.ctl("image", "pull", name).ok()
    assert user.run("cat /etc/version", flags=["--image", name]).ok() == "new\n"
    fork = user.ctl("fork", box.id).ok().strip()
    assert user.ctl("exec", fork, "--", "sh", "-c", f"{look}; rm /bin/tool work").ok() == seen
    user.ctl("destroy", fork).ok()
    assert box.exec(f"{look}; rm /bin/tool").ok() == seen
    user.ctl("restore", box.id, snapshot).ok()
    assert box.exec(look).ok() == seen
    changes = json.loads(user.ctl("diff", box.id, "--json").ok())
    assert "tool" not in str(changes) and "work" in str(changes)
    user.ctl("discard", box.id).ok()
    box.id = None
    assert "a snapshot uses it" in user.ctl("image", "prune").err
    assert user.run(f"{look}; rm work", flags=["--from", snapshot]).ok() == seen
    other = ["--from", snapshot, "-p", "workspace"]
    assert_refused(user, None, "holds changes to image", flags=other)


@native
def test_a_worktree_and_a_workspace_in_tmp_work(lone_user, busybox, host_tmp):
    client, flags = lone_user, ["--image", busybox]
    client.write(client.home / ".gitconfig", "[user]\nname = A\nemail = a@example.org\n")
    client.unconfined("git init -q && git commit -q --allow-empty -m first").ok()
    outcome = client.run("cp /etc/motd .", flags=[*flags, "--workspace", "worktree"])
    outcome.ok()
    branch = outcome.result["workspace"]["branch"]
    assert client.unconfined(["git", "show", f"{branch}:motd"]).ok() == "from the image\n"
    client.run("cp /etc/motd .git/hooks/pre-commit", flags=flags).failed(1, "Permission denied")
    client.run("cp /etc/motd .", flags=[*flags, "-C", client.own(host_tmp)]).ok()
    assert (host_tmp / "motd").exists()


@native
def test_a_live_change_cannot_change_the_root(user, busybox, closing):
    user.ctl("policy", "load", user.policy({"name": "rooted"})).ok()
    box = closing(Sandbox(user, "-p", "rooted"))
    user.ctl("image", "pull", busybox).ok()
    changed = user.policy({"name": "rooted", "image": busybox})
    user.ctl("policy", "load", "--live", changed).failed(1, "the image and the host's paths")
    box.exec(f"touch {user.outside}/new").failed(1, "Permission denied")
    user.ctl("policy", "remove", "rooted").ok()


@native
def test_a_model_works_in_the_image(lone_user, busybox):
    server = Server(lone_user, "--image", busybox)
    server.call("file_write", path="/etc/new", content="written\n")
    assert "from the image\nwritten" in server.call("run_command", command="cat /etc/motd /etc/new")


@native
def test_policies_name_images(lone_user):
    client = lone_user
    name = Image().save(client.outside / "image")
    policy = client.write(client.outside / "p.json", '{"extends": "strict", "image": "oci:image"}')
    report = json.loads(client.ctl("policy", "check", "--json", policy).ok())
    assert (report["image"], report["image_id"]) == (name, None)
    assert sorted(report["host_paths"]) == ["/dev", "/sys", str(client.workspace)]
    narrowed = {"within": "workspace", "image": name}
    assert_refused(client, narrowed, "within another cannot pull")
    assert images.listed(client) == []
    overridden = {"within": str(policy), "image": "other"}
    assert client.run("cat /etc/motd", overridden).ok() == "from the image\n"
    client.run("true", narrowed).ok()
    client.run("true", flags=["--image", "oci:../outside/image"]).ok()
    [image] = images.listed(client)
    assert image["id"][:12] in client.ctl("policy", "check", policy).ok()
    explained = client.ctl("policy", "explain", policy, "write", "/bin/sh").ok()
    assert explained == "allowed: write /usr/bin/busybox (image: the root is the sandbox's own)\n"
    client.ctl("policy", "explain", policy, "write", ".envrc").failed(1)
    assert_refused(client, {"image": name, "isolation": "wasm"}, "cannot run in an image")
    assert_refused(client, {"image": "Upper"}, "image: ", '"Upper" names no image')

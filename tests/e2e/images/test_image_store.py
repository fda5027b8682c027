# SPDX-License-Identifier: MIT
"""Pulling, listing and removing images, and layers that are not to be trusted."""
import json
import os
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
from support import images
from support.checks import assert_refused
from support.images import Image, entry, file, folder, hard_link, layer, listed, store_of, symlink
from support.process import wait_until
from support.sandbox import Sandbox

pytestmark = [pytest.mark.root, pytest.mark.native]


def pull(client, name):
    """Returns the image's tree."""
    identity = client.ctl("image", "pull", name).ok().strip()
    return store_of(client) / "images" / identity / "root"


def stored_files(client):
    return [path for path in store_of(client).rglob("*") if not path.is_dir()]


def test_a_tag_moves_only_with_a_pull_and_layers_are_shared(lone_user, registry):
    client = lone_user
    old, new = (Image(layer(file("etc/motd", text))) for text in ("old", "new"))
    name = registry.push("app:latest", old)
    flags = ["--image", name.removesuffix(":latest")]
    outcome = client.run("cat /etc/motd", flags=flags)
    assert (outcome.ok(), outcome.err) == ("old", f"Pulling {name}\n")
    registry.push("app:latest", new)
    outcome = client.run("cat /etc/motd", flags=flags)
    assert (outcome.ok(), outcome.err) == ("old", "")
    pull(client, name)
    assert client.run("cat /etc/motd", flags=flags).ok() == "new"
    assert registry.fetched.count(images.digest(images.busybox_layer())) == 1
    programs = list(store_of(client).glob("images/*/root/usr/bin/busybox"))
    assert len(programs) == 2 and programs[0].samefile(programs[1])
    assert [item["name"] for item in listed(client)] == [name, None]
    assert client.ctl("image", "prune").ok() == f"removed {old.digest[7:19]}\n"
    assert client.run("cat /etc/motd", flags=flags).ok() == "new"
    exact = ["--image", f"{name}@{old.digest}"]
    assert client.run("cat /etc/motd", flags=exact).ok() == "old"
    client.ctl("image", "remove", name).ok()
    client.ctl("image", "remove", name).failed(1, "there is no image")
    client.ctl("image", "prune", "--all").ok()
    assert listed(client) == [] and stored_files(client) == []


def test_folders_and_archives_are_read_again_when_they_change(lone_user):
    client = lone_user
    for text in ("one", "two"):
        image = Image(layer(file("etc/motd", text)), compress=True)
        names = [image.save(client.outside / "oci"), image.save_archive(client.outside / "oci.tar")]
        for name in names:
            assert client.run("cat /etc/motd", flags=["--image", name]).ok() == text
    client.unconfined(["skopeo", "copy", names[0], "docker-archive:docker.tar"]).ok()
    flags = ["--image", "docker-archive:docker.tar"]
    assert client.run("cat /etc/motd; rm docker.tar", flags=flags).ok() == "two"
    assert client.run("cat /etc/motd", flags=flags).ok() == "two"
    assert_refused(client, {"image": "oci:/absent"}, "cannot pull oci:/absent", "No such file")


def test_a_terminal_gets_progress_bars(lone_user, registry, terminal):
    name = registry.push("app:1", Image())
    process = lone_user.start_ctl("image", "pull", name, **terminal.popen_options())
    assert "Copying blob" in terminal.until("=] 100%")
    process.finish().ok()


def test_layers_hide_and_replace(lone_user):
    lower = layer(
        *(file(name) for name in ("a/gone", "a/kept", "b/old", "c/sub/x", "d", "real/x")),
        symlink("e", "real"),
    )
    upper = layer(
        file("./b/new"),
        *(file(name, "") for name in ("a/.wh.gone", "b/.wh..wh..opq", "e/.wh..wh..opq")),
        file("c"),
        folder("d", mode=0o555),
        folder("e"),
        file("/bin/café", mode=0o4755, pax_headers={"SCHILY.xattr.user.overlay.opaque": "y"}),
        hard_link("twin", "a/kept"),
        entry("disk", tarfile.BLKTYPE, devmajor=8),
    )
    zstd = subprocess.run(["zstd", "-c"], input=upper, capture_output=True, check=True).stdout
    root = pull(lone_user, Image(lower, zstd, lower[-1024:]).save(lone_user.outside / "image"))
    found = {name: os.listdir(root / name) for name in ("a", "b", "d", "e", "real")}
    assert found == {"a": ["kept"], "b": ["new"], "d": [], "e": [], "real": ["x"]}
    assert (root / "c").is_file() and (root / "twin").samefile(root / "a/kept")
    program = root / "usr/bin/café"
    assert (program.stat().st_mode, program.stat().st_mtime) == (0o100755, 1_000_000)
    assert os.listxattr(program) == [] and not (root / "disk").exists()


def test_links_lead_only_into_the_image(lone_user):
    outside = lone_user.mkdir(lone_user.outside / "target")
    kept = lone_user.write(outside / "kept")
    hostile = layer(
        folder(str(outside)),
        symlink("absolute", outside),
        symlink("relative", "../" * 20 + str(outside)),
        symlink("final", kept),
        symlink("etc/hosts", kept),
        *(file(name, "changed") for name in ("absolute/a", "relative/b", "final")),
    )
    later = layer(file("absolute/.wh.kept", ""), file("relative/.wh..wh..opq", ""))
    root = pull(lone_user, Image(hostile, later).save(lone_user.outside / "image"))
    assert os.listdir(outside) == ["kept"] and kept.read_text() == "text\n"
    assert sorted(os.listdir(f"{root}{outside}")) == ["a", "b"]


REFUSED = {
    'has ".." in it': lambda kept: Image(layer(file("a/../../x"))),
    "cannot link /x": lambda kept: Image(layer(hard_link("x", kept))),
    "symlink to no folder": lambda kept: Image(layer(symlink("a", kept.parent), file("a/kept"))),
    "names no file": lambda kept: Image(layer(file("a/.wh..."))),
    "more than 32 GiB": lambda kept: Image(layer(entry("big", size=33 << 30))),
    "more than 200 folders deep": lambda kept: Image(layer(file("a/" * 200 + "b"))),
    "cut short": lambda kept: Image(layer(entry("short", size=1 << 20))),
    "Unrecognized archive format": lambda kept: Image(b"no archive" * 100),
    "its environment has more": lambda kept: Image(env=["BIG=" + "x" * 70000]),
    "not for this machine": lambda kept: Image(architecture="s390x"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_image_is_refused_and_leaves_nothing(lone_user, reason):
    kept = lone_user.write(lone_user.outside / "kept")
    name = REFUSED[reason](kept).save(lone_user.outside / "image")
    assert_refused(lone_user, None, f"cannot pull {name}", reason, flags=["--image", name])
    assert stored_files(lone_user) == []
    assert kept.read_text() == "text\n" and kept.stat().st_nlink == 1


def test_a_blob_must_match_its_digest(lone_user, registry):
    client, top = lone_user, layer(file("one"))
    name = registry.push("app:1", Image(top))
    registry.blobs[images.digest(top)] = layer(file("two"))
    client.ctl("image", "pull", name).failed(1, "Digest did not match")
    registry.blobs[images.digest(top)] = top
    client.write(store_of(client) / "blobs/sha256" / images.digest(top)[7:], "\0" * len(top))
    client.ctl("image", "pull", name).failed(1, "does not match its digest")
    assert (pull(client, name) / "one").exists()
    client.ctl("image", "pull", name + "0").failed(1, "cannot pull", "skopeo: ", "404")


def test_a_killed_pull_changes_nothing(lone_user, registry):
    client, top = lone_user, layer(file("etc/motd", "new" * 100000))
    name = registry.push("app:1", Image())
    pull(client, name)
    before = listed(client)
    registry.push("app:1", Image(top))
    registry.stalls = images.digest(top)
    process = client.start_ctl("image", "pull", name)
    assert registry.stalled.wait(30)
    [skopeo] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert client.run("cat /etc/motd", {"image": name}).ok() == "from the image\n"
    process.signal(signal.SIGKILL)
    process.finish()
    wait_until(lambda: not Path(f"/proc/{skopeo}/exe").exists(), "skopeo has ended")
    assert listed(client) == before and os.listdir(store_of(client) / "scratch")
    registry.stalls = None
    assert (pull(client, name) / "etc/motd").stat().st_size == 300000
    assert not (store_of(client) / "scratch").exists()


def test_a_pull_does_not_fill_the_disk(lone_user, image_island):
    client, state = lone_user, lone_user.mkdir(lone_user.outside / "state")
    zeros = entry("zeros", data=bytes(20 << 20))
    small = Image().save(client.outside / "small")
    bomb = Image(layer(zeros), compress=True).save(client.outside / "bomb")
    large = Image(layer(zeros)).save(client.outside / "large")
    script = f"""mount -t tmpfs -o size=12m,mode=700,uid={client.uid} sbx {state}
        ctl() {{ setpriv --reuid={client.uid} --regid={client.uid} --clear-groups \
            {client.prefix}/bin/sbxctl "$@"; }}
        ctl image pull {small} >/dev/null; du -s {state}
        ctl image pull {bomb}; ctl image pull {large}; du -s {state}
        ctl run --image {small} -- cat /etc/motd"""
    command = image_island.command(client.workspace, "unshare", "--mount", "sh", "-c", script)
    as_root = {"user": None, "group": None, "extra_groups": None}
    outcome = client.unconfined(command, env={"XDG_STATE_HOME": str(state)}, **as_root)
    before, after, motd = outcome.ok().splitlines()
    assert (after, motd) == (before, "from the image")
    assert outcome.err.count("does not fit on the disk") == 2


def test_an_image_in_use_stays(user, busybox, closing):
    pull(user, busybox)
    box = closing(Sandbox(user, "--image", busybox))
    assert json.loads(user.ctl("image", "prune", "--all", "--json").ok()) == []
    assert "stays while a sandbox uses it" in user.ctl("image", "remove", busybox).err
    user.ctl("image", "prune", "--all").ok()
    assert [(item["name"], item["used_by"]) for item in listed(user)] == [(None, "sandbox")]
    assert box.exec("cat /etc/motd; touch /dirty").ok() == "from the image\n"
    box.close()
    wait_until(lambda: "removed" in user.ctl("image", "prune").ok(), "the worker has ended")
    assert stored_files(user) == []


def test_a_missing_program_is_named(lone_user, busybox):
    absent = {"SBX_SKOPEO": "/absent"}
    assert_refused(lone_user, {"image": busybox}, "install the package skopeo", env=absent)
    assert "no  images" in lone_user.ctl("doctor", env=absent).ok()
    assert "ok  images" in lone_user.ctl("doctor").ok()
    pull(lone_user, busybox)
    lone_user.run("true", {"image": busybox}, env=absent).ok()

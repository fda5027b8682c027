# SPDX-License-Identifier: MIT
"""A real Debian root, from docker-registry. scripts/test-images prepares both, and a mirror."""
import contextlib
import functools
import http.server
import json
import os
import threading
from pathlib import Path

import pytest
from support.images import Image, file, layer
from support.process import Process
from support.sandbox import Sandbox

pytestmark = [pytest.mark.debian, pytest.mark.root]
PREPARED = Path(os.environ.get("SBX_TEST_DEBIAN", ""))
NAME, MIRROR_PORT = "localhost:5000/debian:stable", 8000


@pytest.fixture(scope="module")
def debian(image_island, new_folder):
    folder = new_folder()
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "http": {"addr": "127.0.0.1:5000"},
        "log": {"accesslog": {"disabled": True}},
    }
    (folder / "registry.yml").write_text(json.dumps(settings))
    sources = file("etc/apt/sources.list", f"deb [trusted=yes] http://localhost:{MIRROR_PORT} ./\n")
    image = Image((PREPARED / "root.tar").read_bytes(), layer(sources), base=False, compress=True)
    serve = [PREPARED / "registry/usr/bin/docker-registry", "serve", folder / "registry.yml"]
    push = ["skopeo", "copy", "--format=v2s2", "--dest-tls-verify=false"]
    push += [image.save(folder / "image"), f"docker://{NAME}"]
    with contextlib.closing(Process(image_island.command(folder, *serve))) as registry:
        registry.err.until("listening on")
        Process(image_island.command(folder, *push)).finish(patience=4).ok()
        yield NAME


@pytest.fixture
def mirror(image_island):
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=PREPARED / "mirror")
    with image_island.entered():
        server = http.server.ThreadingHTTPServer(("127.0.0.1", MIRROR_PORT), files)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"localhost:{MIRROR_PORT}"
    server.shutdown()
    server.server_close()


def test_apt_installs_for_an_ordinary_user(lone_user, debian, mirror):
    """cron's packages add a group, and give a program and a folder to it."""
    script = """set -e; export DEBIAN_FRONTEND=noninteractive
        apt-get update; apt-get install -y hello cron; useradd -m someone
        rm -r /var/lib/apt/lists/*; apt-get update; apt-get install -y --reinstall grep
        dpkg --audit; getent group crontab; hello"""
    flags = ["--image", debian, "--allow-host", mirror]
    outcome = lone_user.run(script, flags=flags, patience=6)
    assert outcome.ok().endswith("Hello, world!\n") and outcome.result["denials"] == []
    lone_user.run("hello", flags=flags).failed(127, "not found")


def test_a_snapshot_and_a_fork_have_the_package(user, debian, closing):
    [package] = PREPARED.glob("mirror/hello_*.deb")
    user.write("hello.deb", package.read_bytes())
    user.start_ctl("image", "pull", debian).finish(patience=4).ok()
    box = closing(Sandbox(user, "--image", debian, "--workspace", "overlay"))
    box.exec("dpkg -i hello.deb").ok()
    snapshot = user.ctl("snapshot", box.id).ok().strip()
    fork = user.ctl("fork", box.id).ok().strip()
    box.exec("dpkg --purge hello && ! command -v hello").ok()
    assert user.ctl("exec", fork, "--", "hello").ok() == "Hello, world!\n"
    user.ctl("destroy", fork).ok()
    assert user.run(["hello"], flags=["--from", snapshot]).ok() == "Hello, world!\n"

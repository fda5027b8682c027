# SPDX-License-Identifier: MIT
"""Packages for a mock registry."""
import hashlib
import io
import json
import tarfile


def tarball(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def publish_to_npm(server, name):
    package = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(package), "index.js": f"console.log('{name}')"}
    packed = server.pages["/package.tgz"] = tarball("package", files)
    url = f"http://{server.address}/package.tgz"
    version = {**package, "dist": {"tarball": url, "shasum": hashlib.sha1(packed).hexdigest()}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    server.pages["/" + name.replace("/", "%2f")] = json.dumps(listing)

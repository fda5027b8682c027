# SPDX-License-Identifier: MIT
"""Packages for a mock registry, and those that the tests need from the real one."""
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

from . import host


def install_from_npm(name, parent="tests/e2e"):
    """Installs what PARENT/NAME locks into the build folder, once. Returns that place."""
    folder = host.BUILD / "npm" / name
    lock = host.SOURCE / parent / name / "package-lock.json"
    known = folder / lock.name
    is_current = known.exists() and known.read_bytes() == lock.read_bytes()
    shutil.copytree(lock.parent, folder, dirs_exist_ok=True)
    if not is_current or not (folder / "node_modules/.package-lock.json").exists():
        install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
        subprocess.run(install, cwd=folder, check=True, capture_output=True, timeout=300)
    return folder


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def publish_to_pypi(server):
    """The package `dep`, with a module and a program of that name."""
    file = "/dep-1-py3-none-any.whl"
    server.pages["/simple/dep/"] = (200, {"Content-Type": "text/html"}, f'<a href="{file}">a</a>')
    server.pages[file] = zipped(
        {
            "dep.py": "print('from dep')\ndef main(): pass",
            "dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1",
            "dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
            "dep-1.dist-info/entry_points.txt": "[console_scripts]\ndep = dep:main",
            "dep-1.dist-info/RECORD": "",
        }
    )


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
    packed = server.pages[f"/{name}.tgz"] = tarball("package", files)
    url = f"http://{server.address}/{name}.tgz"
    version = {**package, "dist": {"tarball": url, "shasum": hashlib.sha1(packed).hexdigest()}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    server.pages["/" + name.replace("/", "%2f")] = json.dumps(listing)

# SPDX-License-Identifier: MIT
"""A registry on loopback with the packages that PROJECT locks.

mirror.py fill PROJECT FOLDER              fetches those that FOLDER lacks
mirror.py serve PROJECT FOLDER COMMAND...  serves them while COMMAND runs
"""
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

# support/peers.h has it too. The benchmark has a network of its own, so the port is free.
HOST, PORT = "127.0.0.1", 4873
Package = dict[str, Any]
pages: dict[str, bytes] = {}


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        body = pages.get(unquote(self.path), b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def read_lock(project: Path) -> list[Package]:
    locked = json.loads((project / "package-lock.json").read_text())["packages"]
    return [
        {"name": path.rpartition("node_modules/")[2], **package}
        for path, package in locked.items()
        if path
    ]


def file_name(package: Package) -> str:
    """As `npm pack` chooses it."""
    return f"{package['name'].lstrip('@').replace('/', '-')}-{package['version']}.tgz"


def fill(packages: list[Package], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    absent = [package for package in packages if not (folder / file_name(package)).exists()]
    if absent:
        wanted = [f"{package['name']}@{package['version']}" for package in absent]
        pack = ["npm", "pack", "--loglevel=error", "--ignore-scripts", "--prefer-offline", *wanted]
        subprocess.run(pack, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def serve(packages: list[Package], folder: Path, command: list[str]) -> int:
    versions: dict[str, dict[str, Package]] = {}
    for package in packages:
        name, file = package["name"], file_name(package)
        dist = {"tarball": f"http://{HOST}:{PORT}/-/{file}", "integrity": package["integrity"]}
        versions.setdefault(name, {})[package["version"]] = {**package, "dist": dist}
        pages[f"/{name}"] = json.dumps({"name": name, "versions": versions[name]}).encode()
        pages[f"/-/{file}"] = (folder / file).read_bytes()
    threading.Thread(target=Server((HOST, PORT), Handler).serve_forever, daemon=True).start()
    return subprocess.run(command).returncode


def main(verb: str, project: str, folder: str, *command: str) -> None:
    if verb == "fill":
        fill(read_lock(Path(project)), Path(folder))
    else:
        sys.exit(serve(read_lock(Path(project)), Path(folder), list(command)))


main(*sys.argv[1:])

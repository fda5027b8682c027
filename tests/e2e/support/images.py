# SPDX-License-Identifier: MIT
"""Images made for a test, a registry for them, and clients that cannot reach any other."""
import functools
import gzip
import hashlib
import http.server
import io
import json
import shutil
import tarfile
import threading
from pathlib import Path

from . import host

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
APPLETS = """cat chgrp chmod chown cp echo env false head id ln ls mkdir mv readlink rm rmdir sh
stat tar touch true wc""".split()


def entry(name, kind=tarfile.REGTYPE, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, len(data), 1_000_000
    info.mode = 0o755 if kind == tarfile.DIRTYPE else 0o644
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def file(name, text="text\n", **fields):
    return entry(name, data=text.encode(), **fields)


def folder(name, **fields):
    return entry(name, tarfile.DIRTYPE, **fields)


def symlink(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def layer(*entries):
    """An entry's header may claim more bytes than follow."""
    blocks = [
        info.tobuf(tarfile.PAX_FORMAT) + data + bytes(-len(data) % 512) for info, data in entries
    ]
    return b"".join(blocks) + bytes(1024)


@functools.cache
def busybox_layer():
    program = Path(shutil.which("busybox")).read_bytes()
    return layer(
        entry("usr/bin/busybox", data=program, mode=0o755),
        symlink("bin", "usr/bin"),
        *(symlink(f"usr/bin/{name}", "busybox") for name in APPLETS),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
        file("etc/shadow", "root:*:\n", mode=0),
        file("etc/motd", "from the image\n"),
        file("srv/old/file"),
    )


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Image:
    """Busybox, and LAYERS on top of that."""

    def __init__(self, *layers, env=(), base=True, compress=False, **config):
        self.blobs = {}
        self.layers = [busybox_layer()] * base + list(layers)
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": list(env)},
            "rootfs": {"type": "layers", "diff_ids": [digest(data) for data in self.layers]},
            **config,
        }
        kind = "application/vnd.oci.image.layer.v1.tar" + "+gzip" * compress
        pack = functools.partial(gzip.compress, compresslevel=1, mtime=0) if compress else bytes
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self._add("application/vnd.oci.image.config.v1+json", json.dumps(config)),
            "layers": [self._add(kind, pack(data)) for data in self.layers],
        }
        self.manifest = self._add(MANIFEST, json.dumps(manifest))
        self.digest = self.manifest["digest"]

    def _add(self, kind, data):
        data = data.encode() if isinstance(data, str) else data
        self.blobs[digest(data)] = data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def files(self):
        return {
            "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
            **{"blobs/" + name.replace(":", "/"): data for name, data in self.blobs.items()},
            "index.json": json.dumps({"schemaVersion": 2, "manifests": [self.manifest]}).encode(),
        }

    def save(self, path):
        """Writes an OCI folder, and returns its name."""
        for name, data in self.files().items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
        return f"oci:{path}"

    def save_archive(self, path):
        files = [entry(name, data=data) for name, data in self.files().items()]
        path.write_bytes(layer(folder("blobs"), folder("blobs/sha256"), *files))
        return f"oci-archive:{path}"


class Registry(http.server.ThreadingHTTPServer):
    """It notes each blob that is fetched, and sends only half of the one in `stalls`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tags, self.blobs, self.fetched, self.stalls = {}, {}, [], None
        self.stalled, self.closing = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def push(self, name, image):
        self.blobs.update(image.blobs)
        self.tags[name] = image.digest
        return f"localhost:{self.server_port}/{name}"

    def handle_error(self, request, address):
        """skopeo tries TLS first."""

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def handle(self):
        if self.rfile.peek(1)[:1] == b"G":
            super().handle()
        else:
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    def do_GET(self):
        registry = self.server
        name, kind, key = (self.path.split("/")[2:] + ["", ""])[:3]
        key = registry.tags.get(f"{name}:{key}", key)
        body = registry.blobs.get(key, None if name else b"{}")
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", MANIFEST if kind == "manifests" else "text/plain")
        self.send_header("Content-Length", len(body or b""))
        self.end_headers()
        if kind == "blobs":
            registry.fetched.append(key)
        source = io.BytesIO(body)
        if key == registry.stalls:
            self.wfile.write(source.read(len(body) // 2))
            registry.stalled.set()
            registry.closing.wait(host.DEADLINE_S)
        self.wfile.write(source.read())

    def log_message(self, *args):
        pass


def maroon(client, island):
    """From now on, all that CLIENT starts has only the ISLAND's loopback, skopeo included.

    The shared agent serves no other network. So its clients go there only for `image pull`, and
    otherwise have no skopeo.
    """
    spawn = client.spawn

    def spawn_there(command, env=None, **options):
        if client.agent and command[1:3] != ["image", "pull"]:
            return spawn(command, {"SBX_SKOPEO": "/absent", **(env or {})}, **options)
        with island.entered():
            return spawn(command, env, **options)

    client.spawn = spawn_there
    return client


def store_of(client):
    return client.home / ".local/state/sbx-workspaces/images.v1"


def listed(client):
    return json.loads(client.ctl("image", "list", "--json").ok())

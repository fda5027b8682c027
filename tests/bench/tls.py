# SPDX-License-Identifier: MIT
"""Measures a connection that sbx-tls decrypts against a plain tunnel: tls.py SBXCTL"""
import importlib
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
mocks = importlib.import_module("support.network")

TURNS, REQUESTS = 7, 501
BLOCK, BLOCKS = os.urandom(1 << 20), 512
LARGE = {"Content-Length": len(BLOCK) * BLOCKS}

certificate = mocks.Certificate(Path.cwd(), "web.test")
resolver = mocks.Resolver({"web.test": mocks.LOOPBACK})
pages = {"/small": "ok", "/large": lambda request: (200, LARGE, [BLOCK] * BLOCKS)}
server = mocks.WebServer(pages, certificate)
host = f"web.test:{server.port}"
policy = {"extends": "workspace", "net": {"allow": [server.address]}}
Path("policy.json").write_text(json.dumps({**policy, "secrets": [{"env": "KEY", "hosts": host}]}))
Path("sbxd.json").write_text(json.dumps({"proxy": {"resolver": resolver.address}}))
env = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_STATE_HOME")}
env.update(SBX_CONFIG="sbxd.json", SSL_CERT_FILE=str(certificate.file))


def curl(key: str, shown: str, path: str) -> float:
    script = f'curl -fsS -H "X-Key: $KEY" -w "%{{stderr}}%{{{shown}}} " https://{host}{path}'
    command = [sys.argv[1], "run", "-p", "policy.json", "--", "sh", "-c", script + " >/dev/null"]
    done = subprocess.run(command, env={**env, "KEY": key}, stderr=subprocess.PIPE, check=True)
    return statistics.median(map(float, done.stderr.split()))


figures: dict[str, list[float]] = {}
for _ in range(TURNS):
    for way, key in ("tunnel", ""), ("secret", "sk-" + os.urandom(40).hex()):
        for name, value in [
            (f"tls.download.{way}", curl(key, "speed_download", "/large") / 1e6),
            (f"tls.request.{way}", curl(key, "time_total", f"/small?[1-{REQUESTS}]") * 1e3),
        ]:
            figures.setdefault(name, []).append(value)
for name, values in figures.items():
    print(name, statistics.median(values))

# SPDX-License-Identifier: MIT
"""Measures a connection that sbx-tls decrypts against a plain tunnel: tls.py SBXCTL"""
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
from support.network import LOOPBACK, Certificate, Resolver, WebServer  # noqa: E402

TURNS, REQUESTS = 7, 501
BLOCK, BLOCKS = os.urandom(1 << 20), 512
LARGE = {"Content-Length": len(BLOCK) * BLOCKS}

certificate = Certificate(Path.cwd(), "web.test")
resolver = Resolver({"web.test": LOOPBACK})
pages = {"/small": "ok", "/large": lambda request: (200, LARGE, [BLOCK] * BLOCKS)}
server = WebServer(pages, certificate)
host = f"web.test:{server.port}"
policy = {"extends": "workspace", "net": {"allow": [server.address]}}
Path("policy.json").write_text(json.dumps({**policy, "secrets": [{"env": "KEY", "hosts": host}]}))
Path("sbxd.json").write_text(json.dumps({"proxy": {"resolver": resolver.address}}))
env = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_STATE_HOME")}
env.update(SBX_CONFIG="sbxd.json", SSL_CERT_FILE=str(certificate.file))


def curl(key, shown, path):
    script = f'curl -fsS -H "X-Key: $KEY" -w "%{{stderr}}%{{{shown}}} " https://{host}{path}'
    command = [sys.argv[1], "run", "-p", "policy.json", "--", "sh", "-c", script + " >/dev/null"]
    done = subprocess.run(command, env={**env, "KEY": key}, stderr=subprocess.PIPE, check=True)
    return statistics.median(map(float, done.stderr.split()))


figures = {}
for _ in range(TURNS):
    for way, key in ("tunnel", ""), ("secret", "sk-" + os.urandom(40).hex()):
        for name, value in [
            (f"tls.download.{way}", curl(key, "speed_download", "/large") / 1e6),
            (f"tls.request.{way}", curl(key, "time_total", f"/small?[1-{REQUESTS}]") * 1e3),
        ]:
            figures.setdefault(name, []).append(value)
for name, values in figures.items():
    print(name, statistics.median(values))

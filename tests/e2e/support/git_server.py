# SPDX-License-Identifier: MIT
"""git's own HTTP back end, behind TLS and a password."""
import base64
import subprocess

from .network import WebServer


class GitServer(WebServer):
    """Serves the bare repository NAME, which it makes in ROOT, to whoever gives USER:PASSWORD."""

    def __init__(self, root, name, credentials, certificate):
        self.root, self.repository = root, root / name
        self.authorization = "Basic " + base64.b64encode(credentials.encode()).decode()
        subprocess.run(["git", "init", "-q", "--bare", self.repository], check=True)
        super().__init__(self._run_back_end, certificate)

    def _run_back_end(self, request):
        if request.headers.get("Authorization") != self.authorization:
            return 401, {"WWW-Authenticate": "Basic"}, ""
        path, _, query = request.path.partition("?")
        env = {
            "PATH": "/usr/bin",
            "GIT_PROJECT_ROOT": self.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "x",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        made = subprocess.check_output(["git", "http-backend"], input=request.body, env=env)
        head, body = made.split(b"\r\n\r\n", 1)
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), body

    def head(self):
        return subprocess.check_output(
            ["git", "-C", self.repository, "rev-parse", "main"], text=True
        )

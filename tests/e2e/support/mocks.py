# SPDX-License-Identifier: MIT
"""Listeners on the host's loopback and on unix sockets, for sandboxes to reach or not."""
import os
import socket


class Listeners:
    def __init__(self):
        self.sockets = []

    def _listen(self, family, address):
        self.sockets.append(socket.socket(family))
        self.sockets[-1].bind(address)
        self.sockets[-1].listen()
        return self.sockets[-1].getsockname()

    def tcp(self):
        """Returns the address and the port."""
        return self._listen(socket.AF_INET, ("127.0.0.1", 0))

    def unix(self, path):
        """Returns PATH as text. One that starts with a NUL is abstract."""
        path = str(path)
        self._listen(socket.AF_UNIX, path)
        if not path.startswith("\0"):
            os.chmod(path, 0o666)
        return path

    def close(self):
        for listener in self.sockets:
            listener.close()

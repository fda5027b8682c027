# SPDX-License-Identifier: MIT
"""A network namespace with only a loopback and a hosts file of its own. It needs root."""
import contextlib
import ctypes

from .process import Process

CLONE_NEWNET = 0x40000000
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def _enter(fd):
    assert ctypes.CDLL(None).setns(fd, CLONE_NEWNET) == 0


class Island:
    """NAMES maps each name that resolves there to its address."""

    def __init__(self, folder, names):
        hosts = folder / "hosts"
        lines = [f"{at} {name}\n" for name, at in {"localhost": "127.0.0.1", **names}.items()]
        hosts.write_text("".join(lines))
        script = 'ip link set lo up && mount --bind "$0" /etc/hosts && echo ready && read line'
        command = ["unshare", "--net", "--mount", "sh", "-c", script, hosts]
        self.holder = Process(command, env={"PATH": _PATH})
        self.holder.out.until("ready\n")

    def command(self, folder, *argv):
        """The arguments that run ARGV there, in FOLDER."""
        enter = ["nsenter", f"--target={self.holder.pid}", "--net", "--mount"]
        return [*enter, "env", f"--chdir={folder}", *argv]

    @contextlib.contextmanager
    def entered(self):
        """Sockets that this thread makes meanwhile belong to that network."""
        with open("/proc/thread-self/ns/net") as home:
            with open(f"/proc/{self.holder.pid}/ns/net") as there:
                _enter(there.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())

    def close(self):
        self.holder.close()

# SPDX-License-Identifier: MIT
"""The agent that sbxctl starts for a user. It is no child of the suite's."""
import os
import select
import signal
from pathlib import Path

from . import host


def find(client):
    """The PIDs of the agents that were started with the client's home, but not their children."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() != "sbxd\n":
                continue
            words = (process / "cmdline").read_bytes().split(b"\0")
            variables = (process / "environ").read_bytes().split(b"\0")
            parent = (process / "stat").read_text().split()[3]
        except OSError:
            continue
        if b"--on-demand" in words and f"HOME={client.home}".encode() in variables:
            found.append((int(process.name), int(parent)))
    return [pid for pid, parent in found if parent not in dict(found)]


def await_end(pid, send=None):
    try:
        pidfd = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    try:
        if send:
            signal.pidfd_send_signal(pidfd, send)
        assert select.select([pidfd], [], [], host.DEADLINE_S)[0], f"agent {pid} does not end"
    finally:
        os.close(pidfd)


def end(client):
    """Ends the client's own agent and its sandboxes, if it had one."""
    if not (client.runtime / "sbx/sbxd.sock.lock").exists():
        return
    for pid in find(client):
        await_end(pid, signal.SIGTERM)
    teardown = client.spawn([client.prefix / "bin/sbxd", "--user", "--teardown"], cwd="/")
    teardown.finish().ok()
    teardown.close()

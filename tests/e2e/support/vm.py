# SPDX-License-Identifier: MIT
"""Clients whose sandboxes are virtual machines, all cloned from one boot."""
import os
import shutil
import subprocess
from pathlib import Path

from . import host
from .client import Client

FLAGS = ("--isolation", "vm", "--emulate")


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Machines:
    """A folder for each user, with the kernel and the template."""

    def __init__(self, prefix, new_folder):
        self.new_folder, self.folders = new_folder, {}
        self.first = new_folder()
        kernel = subprocess.check_output([host.SOURCE / "scripts/kernel", "vm"], text=True)
        shutil.copytree(kernel.strip(), self.first / "kernel-vm", copy_function=_link)
        client = Client(prefix, new_folder(), host.CALLER, None)
        client.env["SBX_VM_DIR"] = str(self.first)
        client.run("true", flags=FLAGS, patience=4).ok()
        client.close()
        for path in self.first.glob("template-*/*"):
            path.chmod(0o444)
            path.parent.chmod(0o755)

    def adopt(self, client, always=True):
        """With ALWAYS, each sandbox that CLIENT starts is a VM."""
        if client.uid not in self.folders:
            folder = self.folders[client.uid] = self.new_folder(client.identity)
            shutil.copytree(self.first, folder, copy_function=_link, dirs_exist_ok=True)
        client.env["SBX_VM_DIR"] = str(self.folders[client.uid])
        client.sandbox_flags = FLAGS if always else ()
        return client


def descendants(pid, name):
    """The ids of the living processes of that name below PID."""
    parents, names = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            head, _, rest = path.read_text().rpartition(") ")
        except OSError:
            continue
        if not rest.startswith("Z"):
            own = int(path.parent.name)
            parents[own], names[own] = int(rest.split()[1]), head.partition("(")[2]

    def is_below(own):
        return own in parents and (parents[own] == pid or is_below(parents[own]))

    return sorted(own for own in names if names[own].startswith(name) and is_below(own))

# SPDX-License-Identifier: MIT
"""A client's overlays and snapshots, and its store of them."""
import json
import os
import stat
import subprocess

from . import host

OVERLAY = ["--workspace", "overlay"]


class Disk:
    """A tmpfs at FOLDER. Only for guests."""

    def __init__(self, folder, identity, size="64m"):
        assert host.IN_GUEST
        self.folder = folder
        options = f"size={size},mode=755,uid={identity.uid},gid={identity.gid}"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "disk", folder], check=True)

    def fill(self, spare=0):
        free = os.statvfs(self.folder)
        with open(self.folder / "filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, free.f_bavail * free.f_frsize - spare)

    def free(self):
        (self.folder / "filler").unlink()

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)


class Work:
    """What CLIENT does with workspaces. A guest's root is an overlay, so its store gets a disk."""

    def __init__(self, client):
        self.client, self.ctl = client, client.ctl
        state = client.mkdir(client.home / ".local/state")
        self.store = state / "sbx-workspaces"
        self.disk = None
        if host.IN_GUEST:
            self.disk = Disk(client.mkdir(client.folder / "disk"), client.identity)
            self.store = self.disk.folder / "sbx-workspaces"
            client.env["XDG_STATE_HOME"] = str(self.disk.folder)

    def json(self, *args):
        return json.loads(self.ctl(*args, "--json").ok())

    def dry_run(self, command, policy=None, flags=()):
        """Returns the report on its workspace."""
        outcome = self.client.run(command, policy, [*OVERLAY, *flags])
        outcome.ok()
        return outcome.result["workspace"]

    def new(self, *args):
        """Runs a command that prints an ID."""
        return self.ctl(*args).ok().strip()

    def create(self, *flags):
        return self.new("create", *OVERLAY, *flags)

    def exec(self, sandbox, script):
        return self.ctl("exec", sandbox, "--", "sh", "-c", script).ok()

    def diff(self, sandbox):
        return changes(self.json("diff", sandbox))

    def states(self):
        return {entry["id"]: entry["state"] for entry in self.json("workspace", "list")}

    def folders(self, shelf="workspaces.v1"):
        return {path.name for path in (self.store / shelf).glob("*") if path.is_dir()}

    def workers(self):
        """The agent's, for this client's workspace."""
        buckets = self.json("pool", "status")["per_bucket"]
        here = [b for b in buckets if b["workspace"] == str(self.client.workspace)]
        return [pid for bucket in here for pid in bucket["pids"]]

    def close(self):
        for name in self.folders():
            self.ctl("discard", name).ok()
        if self.disk:
            self.disk.close()


def changes(entries):
    return {entry["path"]: entry["change"] for entry in entries}


def tree(folder):
    """Each path's mode, and its content or target."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = (stat.filemode(mode), held)
    return found

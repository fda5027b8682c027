# SPDX-License-Identifier: MIT
"""A real sshd on the loopback, which the name `build-host` leads to."""
import shlex
import subprocess
from pathlib import Path

from . import host
from .network import LOOPBACK, Server


class SshHost(Server):
    """Commands run in FOLDER with only ENV, as IDENTITY. `ssh` is a program that reaches it."""

    def __init__(self, keys, folder, env, identity=host.CALLER):
        key = Path(keys) / "key"
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
        enter = ["env", "-i", f"--chdir={folder}", *(f"{name}={env[name]}" for name in env)]
        if identity.popen_options():
            groups = ",".join(map(str, identity.groups))
            ids = f"--reuid={identity.uid}", f"--regid={identity.gid}", f"--groups={groups}"
            enter = ["setpriv", *ids, *enter]
        self.sshd = ["/usr/sbin/sshd", "-ie", "-f/dev/null", f"-h{key}", "-oStrictModes=no"]
        self.sshd += [f"-oAuthorizedKeysFile={key}.pub", "-oPermitUserRC=no", "-oLogLevel=ERROR"]
        self.sshd += [f'-oForceCommand=exec {shlex.join(enter)} sh -c "exec $SSH_ORIGINAL_COMMAND"']
        self.sshd += [f"-oSetEnv=HOME={keys}"]
        self.holder = None
        if host.IS_ROOT:
            # Root's sshd needs /run/sshd, which exists only where the service runs. All connections
            # share one mount namespace, since an agent serves no other.
            script = "mount -t tmpfs none /run && mkdir /run/sshd && echo ready && read line"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.holder = subprocess.Popen(["unshare", "--mount", "sh", "-c", script], **pipes)
            assert self.holder.stdout.readline() == b"ready\n"
            self.sshd = ["nsenter", f"--target={self.holder.pid}", "--mount", *self.sshd]
        super().__init__(lambda peer: subprocess.run(self.sshd, stdin=peer, stdout=peer))
        options = f"HostName={LOOPBACK} Port={self.port} BatchMode=yes LogLevel=ERROR"
        options += " StrictHostKeyChecking=no UserKnownHostsFile=/dev/null"
        self.ssh = Path(keys) / "ssh"
        flags = shlex.join(["-Fnone", f"-i{key}", *(f"-o{option}" for option in options.split())])
        self.ssh.write_text(f'#!/bin/sh\nexec /usr/bin/ssh {flags} "$@"\n')
        self.ssh.chmod(0o755)

    def close(self):
        super().close()
        if self.holder:
            self.holder.communicate()

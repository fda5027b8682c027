# SPDX-License-Identifier: MIT
"""An sbxd with a socket and a state folder of its own."""
import contextlib
import json
import os
import signal
import subprocess

from . import host
from .process import Process


class Agent:
    """SETTINGS are keys of the config file. The state outlives stop() and kill()."""

    def __init__(self, prefix, folder, identity=host.CALLER, **settings):
        self.prefix, self.folder, self.identity = prefix, folder, identity
        self.socket = folder / "sbxd.sock"
        self.state = folder / "state"
        self.config = folder / "sbxd.json"
        self.settings = {
            "socket": str(self.socket),
            "state_dir": str(self.state),
            "group": host.AGENT_GROUP.gr_name,
            "enforcer": host.ENFORCER,
            **settings,
        }
        self.enforcer = self.settings["enforcer"]
        self.process = None

    def spawn(self, *flags, **options):
        """Starts it without waiting."""
        self.config.write_text(json.dumps(self.settings))
        self.process = Process(
            [self.prefix / "bin/sbxd", "--config", self.config, *flags],
            stdin=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": "/usr/bin:/bin"},
            **self.identity.popen_options(),
            **options,
        )
        return self.process

    def start(self, **options):
        log = self.spawn(**options).err
        log.until(f"sbxd: serving {self.socket} with the ")
        self.enforcer = log.line().split()[0]
        return self

    def stop(self):
        """Asserts a clean end, and returns the rest of the log."""
        self.process.signal(signal.SIGTERM)
        try:
            outcome = self.process.finish()
        finally:
            self.kill()
        outcome.ok()
        return outcome.err

    def kill(self):
        self.process.close()
        self.process = None

    @contextlib.contextmanager
    def paused(self):
        self.process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.signal(signal.SIGCONT)

    def tear_down(self):
        """Ends the sandboxes that it left running."""
        self.spawn("--teardown").finish().ok()
        self.kill()

    def close(self):
        if self.process and self.process.popen.returncode is None:
            self.stop()
        if any(self.state.glob("workers.v1/*/*")):
            self.tear_down()

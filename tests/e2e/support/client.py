# SPDX-License-Identifier: MIT
"""One user of sbxctl, with a fake home, a workspace and a folder outside both."""
import itertools
import json
import os
import re
from pathlib import Path

from . import host, own_agent
from .process import Process

PYTHON = ["/usr/bin/python3", "-I", "-S"]
PROBE = Path(__file__).with_name("probe.py").read_text()


class Client:
    """Without an AGENT, sbxctl starts private ones, or the user's own, which close() ends.

    Relative paths are in the workspace. A command is a shell script or a list of arguments. A
    policy is a name, a path, or a dict that extends `workspace` unless it says otherwise. Other
    options go to subprocess.Popen.
    """

    def __init__(self, prefix, folder, identity, agent):
        self.prefix, self.folder, self.identity, self.agent = prefix, folder, identity, agent
        self.uid = identity.uid
        self.home = self.mkdir(folder / "home")
        self.workspace = self.mkdir(folder / "work")
        self.outside = self.mkdir(folder / "outside")
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LANG": "C"}
        self.options = identity.popen_options()
        self.processes = []
        self.sandbox_flags = ()
        self._numbers = itertools.count()
        if agent:
            self.enforcer = agent.enforcer
            self.env["SBX_SOCKET"] = str(agent.socket)
            return
        self.runtime = self.mkdir(folder / "run")
        self.env["XDG_RUNTIME_DIR"] = str(self.runtime)
        assert not host.DEFAULT_SOCKET.exists(), "stop this machine's sbxd to test private agents"
        self.enforcer = "landlock" if self.uid else host.ENFORCER
        # Root's `auto` must find BPF-LSM only where that enforcer is under test.
        if not self.uid and self.enforcer == "landlock" and host.KIND != "guest-no-bpf":
            self.options["preexec_fn"] = host.refusing("bpf")

    @property
    def bpf(self):
        return self.enforcer == "bpf"

    def path(self, path):
        return Path(path) if os.path.isabs(path) else self.workspace / path

    def own(self, path):
        os.lchown(path, self.uid, self.identity.gid)
        return path

    def mkdir(self, path):
        path = self.path(path)
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, path, text="text\n", mode=0o644):
        path = self.path(path)
        self.mkdir(path.parent)
        path.write_bytes(os.fsencode(text))
        path.chmod(mode)
        return self.own(path)

    def read(self, path):
        return self.path(path).read_text()

    def policy(self, policy):
        """Returns what -p takes."""
        if not isinstance(policy, dict):
            return policy
        text = json.dumps({"extends": ["workspace"], **policy}, default=str)
        return self.write(self.folder / f"policy-{next(self._numbers)}.json", text)

    def spawn(self, command, env=None, **options):
        """Starts a command as this user, outside any sandbox."""
        options = {"cwd": self.workspace, **self.options, **options}
        self.processes.append(Process(_argv(command), env={**self.env, **(env or {})}, **options))
        return self.processes[-1]

    def unconfined(self, command, **options):
        return self.spawn(command, **options).finish()

    def start_ctl(self, *args, **options):
        for name in ("run",), ("create",), ("code",), ("mcp",), ("pool", "warm"):
            if args[: len(name)] == name and not {"--from", "--sandbox"} & set(args):
                args = (*name, *self.sandbox_flags, *args[len(name) :])
        return self.spawn([self.prefix / "bin/sbxctl", *args], **options)

    def ctl(self, *args, **options):
        return self.start_ctl(*args, **options).finish()

    def start(self, command, policy=None, flags=(), **options):
        """Starts `sbxctl run`."""
        chosen = ["-p", self.policy(policy)] if policy is not None else []
        return self.start_ctl("run", *chosen, *flags, "--", *_argv(command), **options)

    def run(self, command, policy=None, flags=(), input=b"", patience=1, **options):
        """Runs a command in a sandbox. The outcome's `result` is what --report wrote, or None."""
        report = self.folder / f"report-{next(self._numbers)}.json"
        process = self.start(command, policy, ["--report", report, *flags], **options)
        outcome = process.finish(input, patience)
        outcome.result = json.loads(report.exists() and report.read_text() or "null")
        return outcome

    def probe(self, calls, policy=None, flags=(), **options):
        """Evaluates probe.py's CALLS in one sandbox. The outcome's `answers` go by call."""
        outcome = self.run([*PYTHON, "-c", PROBE, *calls], policy, flags, **options)
        outcome.answers = dict(zip(calls, outcome.ok().splitlines()))
        return outcome

    def probe_unconfined(self, calls, **options):
        outcome = self.unconfined([*PYTHON, "-c", PROBE, *calls], **options)
        return dict(zip(calls, outcome.ok().splitlines()))

    def audit(self, *flags):
        lines = self.ctl("audit", "tail", "--json", *flags).ok().splitlines()
        return [json.loads(line) for line in lines]

    @property
    def cache(self):
        """The one project's cache that has been made."""
        [files] = self.home.glob(".cache/sbx/projects.v1/*/files")
        return files.resolve()

    def home_entries(self):
        """What its home holds, but for the folders that sbx itself makes there."""
        own = re.compile(
            r"\.local(/state(/sbx-workspaces(/tables.v1.*)?|/sbx(/.*)?)?)?|\.cache(/sbx(/.*)?)?"
        )
        paths = [str(path.relative_to(self.home)) for path in self.home.rglob("*")]
        return sorted(path for path in paths if not own.fullmatch(path))

    def close(self):
        for process in self.processes:
            process.close()
        if not self.agent:
            own_agent.end(self)


def _argv(command):
    return ["sh", "-c", command] if isinstance(command, str) else list(command)

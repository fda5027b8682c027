# SPDX-License-Identifier: MIT
"""What the tests of sbx-proxy share: an agent that resolves only the mocks' names."""
import json
import socket
from pathlib import Path

from . import host
from .agent import Agent
from .client import PYTHON
from .network import LOOPBACK, Resolver

PROXY_ADDRESS = "198.18.0.1", 3128
NO_GRANT = "no grant: net.allow"
NOT_LOOPBACK = "floor: loopback addresses need an address rule in net.allow"
NAMES = ("web.test", "other.test", "a.b.wild.test", "closed.wild.test", "wild.test")


class Site:
    """An agent and its resolver. PROXY holds further keys of the `proxy` settings."""

    def __init__(self, prefix, folder, **proxy):
        self.resolver = Resolver(dict.fromkeys(NAMES, LOOPBACK))
        self.settings = {"proxy": {"resolver": self.resolver.address, **proxy}}
        self.agent = Agent(prefix, folder, **self.settings).start()

    def adopt(self, client):
        """Gives the private agents of CLIENT the same settings."""
        config = client.write(client.folder / "sbxd.json", json.dumps(self.settings))
        client.env["SBX_CONFIG"] = str(config)
        return client

    def proxies(self):
        """The ids of the agent's children that are proxies."""
        found = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                pid, name, state, parent = path.read_text().split()[:4]
            except OSError:
                continue
            if (name, parent) == ("(sbx-proxy)", str(self.agent.process.pid)) and state != "Z":
                found.append(int(pid))
        return found

    def close(self):
        self.agent.close()
        self.resolver.close()


class Inside:
    """A running sandbox that hands out sockets of its network, so a test can be its client."""

    SCRIPT = """import socket
test = socket.socket(fileno=0)
while kind := test.recv(2):
    with socket.socket(*kind) as made:
        socket.send_fds(test, [b"."], [made.fileno()])"""

    def __init__(self, client, policy, wrapper=(), flags=()):
        self.client, self.sockets = client, []
        self.link, theirs = socket.socketpair()
        self.link.settimeout(host.DEADLINE_S)
        with theirs:
            command = [*wrapper, *PYTHON, "-c", self.SCRIPT]
            self.job = client.start(command, policy, flags, stdin=theirs)

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        self.link.send(bytes([family, kind]))
        self.sockets.append(socket.socket(fileno=socket.recv_fds(self.link, 1, 1)[1][0]))
        self.sockets[-1].settimeout(host.DEADLINE_S)
        return self.sockets[-1]

    def connect(self, address=PROXY_ADDRESS, data=b""):
        made = self.socket()
        made.connect(address)
        if data:
            made.sendall(data)
        return made

    def close(self):
        for each in [*self.sockets, self.link]:
            each.close()
        self.job.finish().ok()


def allowing(*servers, name="web.test", **net):
    """A policy for SERVERS under NAME. They are on loopback, so each needs its address too."""
    allow = [entry for server in servers for entry in (f"{name}:{server.port}", server.address)]
    return {"net": {**net, "allow": allow + net.get("allow", [])}}


def refusals(outcome):
    """The (target, rule) of each refused connection or name, in order."""
    assert outcome.result["denials_lost"] == 0
    return [
        (denial["target"], denial["rule"])
        for denial in outcome.result["denials"]
        if denial["op"] == "connect" and not denial["target"].startswith("/")
        for _ in range(denial.get("count", 1))
    ]

# SPDX-License-Identifier: MIT
"""Side ways to the host's network, to a worker and into the agent."""
import contextlib
import hashlib
import os
import socket
import struct

import pytest

from support import host
from support.checks import assert_answers, assert_reported_by_bpf
from support.client import PYTHON
from support.wire import Connection, memfd

SO_PASSPIDFD = 76
HOST_NET, PROXY, OVERLAY = 1, 16, 64
STEP_GRANT, STEP_FORWARD, STEP_OVERLAY, STEP_LAYER = 3, 5, 6, 7

KNOCK = """import socket, sys
door = socket.socket(socket.AF_UNIX)
door.connect(sys.argv[1])
try:
    door.send(b'\\0\\0\\0\\x0c{"kind":"?"}')
    print("answered" if door.recv(1) else "closed")
except ConnectionError:
    print("closed")"""


@pytest.mark.any_kernel
def test_a_socket_from_the_host_gets_nothing_from_a_private_networks_rules(sbx):
    with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=server.type) as given:
        server.bind(("127.0.0.1", 0))
        server.settimeout(host.DEADLINE_S)
        address = server.getsockname()
        given.connect(address)
        stdin = "_socket.socket(fileno=os.dup(0))"
        # Landlock cannot tell one socket from another, as docs/enforcers.md says.
        anew = "EACCES" if sbx.bpf else "ok"
        expected = {
            f"{stdin}.send(b'as given')": "ok",
            f"{stdin}.sendto(b'anew', {address})": anew,
            f"{stdin}.connect({address})": anew,
        }
        outcome = sbx.probe(expected, {"net": {"allow": ["*"]}}, stdin=given)
        assert server.recv(16) == b"as given"
    assert_answers(outcome, expected)
    assert_reported_by_bpf(outcome, ("connect", f"127.0.0.1:{address[1]}", "no grant: net.allow"))


@pytest.mark.native
def test_a_workers_door_stays_shut_to_another_agents_sandbox(sbx, new_agent, new_client):
    other = new_agent().start()
    new_client(other).ctl("create").ok()
    (entry,) = [path for path in other.state.glob("workers.v1/*/*") if is_created(path)]
    other.kill()
    knock = [*PYTHON, "-c", KNOCK, f"{entry}.sock"]
    assert sbx.run(knock, {"net": {"unix": [knock[-1]]}}).ok() == "closed\n"
    assert sbx.unconfined(knock).ok() == "answered\n"


@pytest.mark.native
@pytest.mark.root
@pytest.mark.parametrize("folder", ["/var/tmp", "/dev/shm"])
def test_a_private_folder_that_cannot_be_made_stops_the_start(new_client, folder):
    """Only root can have strace read the paths of a process that is not dumpable."""
    client = new_client(None)

    def run(*fault):
        trace = ["strace", "-f", "-o", "/dev/null", "-P", folder, "-e", "trace=openat2", *fault]
        program = client.prefix / "bin/sbxctl"
        return client.unconfined([*trace, program, "run", "--", "ls", "-A", folder])

    assert run().ok() == ""
    run("-e", "inject=openat2:error=ENOMEM").failed(125, f"cannot mount a private {folder}")


def connect(agent):
    control = Connection(socket.socket(socket.AF_UNIX))
    control.socket.connect(str(agent.socket))
    control.receive("hello")
    return control


def make_spec(flags, *steps):
    packed = b""
    for kind, path in (*steps, (STEP_GRANT, "/")):
        name = os.fsencode(path)
        name += bytes(8 - len(name) % 8)
        packed += struct.pack("=HHIQQ", kind, kind == STEP_GRANT, 24 + len(name), 0, 0) + name
    return struct.pack("=6I5Q", 1, flags, len(packed), 0, 3, *[0] * 6) + packed + b"{}\0"


@pytest.mark.native
def test_specs_that_no_client_makes_start_nothing(sbx, agent, closing):
    def overlay(lower):
        layer = sbx.outside / str(len(os.listdir(sbx.outside)))
        sbx.mkdir(layer / "upper")
        sbx.mkdir(layer / "work")
        return (STEP_OVERLAY, lower), (STEP_LAYER, layer)

    refused = [
        make_spec(HOST_NET | PROXY),
        make_spec(PROXY, *[(STEP_FORWARD, "/")] * 257),
        make_spec(OVERLAY),
        make_spec(OVERLAY, (STEP_OVERLAY, sbx.workspace)),
        make_spec(0, *overlay(sbx.workspace)),
        # These would show what a mount covers, or let the sender supply the kernel's files.
        make_spec(OVERLAY, *overlay("/")),
        make_spec(OVERLAY, *overlay("/proc/sys")),
    ]
    control = closing(connect(agent))

    def acquire(spec, reply):
        with memfd(spec) as fd:
            key = hashlib.sha256(spec).hexdigest()
            control.call("acquire", reply, [fd], key=key, policy="own", workspace="/")

    for spec in refused:
        acquire(spec, "error")
    acquire(make_spec(OVERLAY, *overlay(sbx.workspace)), "lease")
    control.worker().close()


def is_created(entry):
    return entry.is_file() and b'"created":true' in entry.read_bytes()


@pytest.mark.native
def test_a_socket_that_asks_for_pidfds_leaves_none_in_the_agent(new_agent, closing):
    agent = new_agent().start()
    control = closing(connect(agent))
    ours, theirs = socket.socketpair()
    # Before Linux 6.5 there is no such option, and nothing to leave.
    with theirs, contextlib.suppress(OSError):
        try:
            theirs.setsockopt(socket.SOL_SOCKET, SO_PASSPIDFD, 1)
        finally:
            control.send("open", [theirs.fileno()])
    opened = closing(Connection(ours))
    counts = set()
    for _ in range(5):
        opened.call("pool_drain", "done")
        counts.add(len(os.listdir(f"/proc/{agent.process.pid}/fd")))
    assert len(counts) == 1


@pytest.mark.any_kernel
def test_a_descriptor_that_only_names_a_file_does_not_open_it(sbx, closing):
    secret = sbx.write(sbx.home / ".ssh/id", "secret")

    def cat(flags):
        return sbx.run("cat", stdin=closing(os.fdopen(os.open(secret, flags), "rb", 0)))

    assert cat(os.O_RDONLY).ok() == "secret"
    outcome = cat(os.O_PATH)
    assert (outcome.out, "Bad file descriptor" in outcome.err) == ("", True)

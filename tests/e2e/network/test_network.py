# SPDX-License-Identifier: MIT
"""The network, without a proxy. Every peer is a listener of the test's own."""
import os
import socket

import pytest

from support import host
from support.checks import (
    assert_answers,
    assert_confined,
    assert_refused,
    assert_reported,
    assert_reported_by_bpf,
    is_unenforced,
)


def test_private_mode_has_its_own_loopback_and_only_listed_sockets(either, listeners):
    service = listeners.tcp()
    abstract = listeners.unix(f"\0{either.folder}")
    listed, unlisted = (listeners.unix(either.outside / name) for name in ("listed", "unlisted"))
    expected = {
        "serves(('127.0.0.1', 0))": "served",
        "serves(('::1', 0))": "served",
        "serves('/tmp/socket')": "served",
        "serves('socket')": "served",
        f"connects({service})": "ECONNREFUSED",
        f"connects({abstract!r})": "ECONNREFUSED",
        f"connects({listed!r})": "ok",
        f"connects({unlisted!r})": "EACCES",
    }
    outcome = assert_confined(either, expected, {"net": {"unix": [listed]}})
    assert_reported(outcome, ("connect", unlisted, "no grant: net.unix"))
    held_in_full = either.bpf or host.LANDLOCK_ABI >= host.PATHNAME_SOCKETS_ABI
    assert is_unenforced(outcome, "net.unix") != held_in_full


def test_a_policy_can_refuse_unix_sockets_of_its_own(either, listeners):
    listed = listeners.unix(either.outside / "listed")
    expected = {
        "listens('socket')": "EACCES",
        f"listens('\\0{either.folder}')": "EACCES",
        "listens('')": "EACCES",
        "_socket.socketpair()": "ok",
        "serves(('127.0.0.1', 0))": "served",
        f"connects({listed!r})": "ok",
    }
    parent = {"extends": "workspace", "net": {"own_sockets": False, "unix": [listed]}}
    policy = {"within": parent, "net": {"own_sockets": True, "unix": [listed]}}
    outcome = assert_confined(either, expected, policy)
    assert_reported(outcome, ("listen", "a unix socket", "net.own_sockets: false"))


def test_private_mode_has_only_its_own_loopback(sbx):
    script = "readlink /proc/self/ns/net; cat /proc/net/dev /proc/net/route"
    namespace, *tables = sbx.run(script).ok().splitlines()
    assert namespace != os.readlink("/proc/self/ns/net")
    # Two headings, the one interface, and the heading of a table with no route.
    assert [line.split()[0] for line in tables] == ["Inter-|", "face", "lo:", "Iface"]


def test_two_sandboxes_bind_the_same_port(sbx, listeners):
    port = listeners.tcp()[1]
    address = f"pack('S n C4 x8', 2, {port}, 127, 0, 0, 1)"
    script = f"socket S, 2, 1, 0; bind S, {address} and listen S, 1 or die; $|=1; print 'up'; <>"
    jobs = [sbx.start(["perl", "-e", script]) for _ in range(2)]
    for job in jobs:
        job.out.until("up")
    for job in jobs:
        job.finish().ok()


def test_host_mode_admits_only_the_listed_address(sbx, listeners):
    allowed, other = listeners.tcp(), listeners.tcp()
    policy = sbx.policy({"net": {"mode": "host", "allow": [f"127.0.0.1:{allowed[1]}"]}})
    if not sbx.bpf:
        assert_refused(sbx, policy, "net.")
        return
    expected = {
        f"connects({allowed})": "ok",
        f"connects({other})": "EACCES",
        f"sends({other})": "EACCES",
        "listens(('127.0.0.1', 0))": "EACCES",
    }
    outcome = assert_confined(sbx, expected, policy)
    assert_reported(outcome, ("connect", f"127.0.0.1:{other[1]}", "no grant: net.allow"))


def test_host_mode_by_port_and_a_listener_that_the_host_reaches(sbx, listeners):
    allowed, other = listeners.tcp(), listeners.tcp()
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        net = {"mode": "host", "allow": [f"*:{allowed[1]}"], "listen": [port]}
        policy = sbx.policy({"net": net})
        if not sbx.bpf and host.LANDLOCK_ABI < host.SCOPES_ABI:
            assert_refused(sbx, policy, "net.")
            return
        script = f"""$|=1; sub at {{ pack 'S n C4 x8', 2, shift, 127, 0, 0, 1 }}
            for ({allowed[1]}, {other[1]}) {{
                socket C, 2, 1, 0; print connect(C, at $_) || $!, ','
            }}
            socket S, 2, 1, 0; setsockopt S, 1, 2, 1; bind S, at {port} and listen S, 1 or die $!;
            print "\\n"; accept A, S; print A 'served'"""
        # Landlock may be unable to hold UDP to a port, and must then say so.
        job = sbx.start(["perl", "-e", script], policy, [] if sbx.bpf else ["--best-effort"])
        assert job.out.line() == "1,Permission denied,"
        with socket.create_connection(("127.0.0.1", port), host.DEADLINE_S) as connection:
            assert connection.recv(16) == b"served"
        job.finish().ok()


def test_a_routing_header_cannot_redirect_a_packet(sbx):
    send = "_socket.socket(10, 2).sendmsg([b''], [(41, {}, {})], 0, ('::1', 9)) and None"
    hop_limit = send.format(52, "bytes([9, 0, 0, 0])")
    header = send.format(57, "bytes([0, 2, 2, 1] + [0] * 19 + [1])")
    # Landlock judges no address, so there is nothing to get round. Some kernels refuse the header.
    expected = {hop_limit: "ok", header: "EACCES" if sbx.bpf else ("ok", "EINVAL", "EPERM")}
    outcome = sbx.probe(expected)
    assert_answers(outcome, expected)
    assert_reported_by_bpf(outcome, ("other", "socket(10, 2, 43)"))


@pytest.mark.native
def test_no_two_sandboxes_share_a_network(new_agent, new_client):
    """The first gets the one that the agent made ahead of time, and the others may not."""
    client = new_client(new_agent().start())
    runs = [client.start("readlink /proc/self/ns/net; read _ || true") for _ in range(4)]
    seen = {run.out.line() for run in runs} | {os.readlink("/proc/self/ns/net")}
    assert len(seen) == len(runs) + 1

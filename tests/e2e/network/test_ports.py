# SPDX-License-Identifier: MIT
"""Ports that sbx chooses, and the network on a kernel without netfilter, as WSL2's is."""
import errno
import json
import os
import re
import socket

import pytest

from support import host
from support.client import PYTHON
from support.network import LOOPBACK, EchoServer, free_port
from support.proxied import NO_GRANT, Inside, allowing, refusals

NETLINK_NETFILTER = 12
# tests/hosts/no-netfilter sets this in its guest. Elsewhere, seccomp imitates such a kernel.
KERNEL_LACKS_IT = "SBX_TEST_NO_NETFILTER" in os.environ


@pytest.fixture
def plain_user(site, new_client):
    """Has no agent, and no nftables."""
    user = site.adopt(new_client(None, host.USER))
    call = ("socket", NETLINK_NETFILTER, 2)
    if not KERNEL_LACKS_IT:
        user.options["preexec_fn"] = host.refusing(call, error=errno.EPROTONOSUPPORT)
    return user


@pytest.fixture
def echo(closing):
    return closing(EchoServer(b"hello\n"))


def greeting(name, port):
    return f"read -r said </dev/tcp/{name}/{port} && echo $said || echo no"


def serve_one(inside, port, host_port):
    server = inside.socket()
    server.bind((LOOPBACK, port))
    server.listen()
    with socket.create_connection((LOOPBACK, host_port), host.DEADLINE_S) as client:
        with server.accept()[0] as accepted:
            accepted.sendall(b"!")
        assert client.recv(1) == b"!"


@pytest.mark.native
def test_doctor_needs_no_netfilter(plain_user):
    checks = json.loads(plain_user.ctl("doctor", "--json").ok())["checks"]
    assert {"sandbox", "network", "supervisor"} <= {each["name"] for each in checks if each["ok"]}


@pytest.mark.any_kernel
def test_clients_that_know_no_proxy_need_no_netfilter(plain_user, echo):
    targets = [("web.test", echo.port), ("localhost", echo.port), ("other.test", echo.port)]
    script = "\n".join(greeting(*target) for target in [*targets, ("web.test", 443)])
    outcome = plain_user.run(["bash", "-c", script], allowing(echo))
    assert outcome.ok().split() == ["hello", "hello", "no", "no"]
    assert refusals(outcome) == [("other.test", NO_GRANT), ("web.test:443", NO_GRANT)]


@pytest.mark.native
def test_listening_needs_no_netfilter(plain_user, closing):
    port = free_port()
    serve_one(closing(Inside(plain_user, {"net": {"listen": [port]}})), port, port)


@pytest.mark.native
def test_without_netfilter_a_rule_of_too_many_ports_is_named(plain_user, sbx, echo):
    policy = {"net": {"allow": ["web.test:*", "127.0.0.0/8"]}}
    script = ["bash", "-c", f"read </dev/tcp/web.test/{echo.port}"]
    if not KERNEL_LACKS_IT:
        sbx.run(script, policy).ok()
    plain_user.run(script, policy).failed(1, "Connection refused", "web.test:*", "nft_tproxy")


@pytest.mark.native
def test_two_sandboxes_get_free_ports_for_the_same_one(either, closing):
    policy = {"net": {"listen": ["0:3000"]}}
    both = [closing(Inside(either, policy)) for _ in range(2)]
    said = [re.search(r"localhost:(\d+) .* 3000", inside.job.err.line()) for inside in both]
    assert said[0][1] != said[1][1]
    for inside, match in zip(both, said):
        serve_one(inside, 3000, int(match[1]))
    outcome = either.run("true", policy)
    assert f"localhost:{outcome.result['ports']['3000']} " in outcome.err


@pytest.mark.native
def test_create_names_the_free_port(user):
    policy = user.policy({"net": {"listen": ["0:3000"]}})
    created = json.loads(user.ctl("create", "--json", "-p", policy).ok())
    serve = """import socket
server = socket.create_server(("127.0.0.1", 3000))
print("ready", flush=True)
server.accept()[0].sendall(b"!")"""
    job = user.start_ctl("exec", created["sandbox"], "--", *PYTHON, "-c", serve)
    job.out.until("ready\n")
    with socket.create_connection((LOOPBACK, created["ports"]["3000"]), host.DEADLINE_S) as client:
        assert client.recv(1) == b"!"
    job.finish().ok()
    user.ctl("destroy", created["sandbox"]).ok()

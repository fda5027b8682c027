# SPDX-License-Identifier: MIT
"""What lies between a sandbox and its servers: the caller's proxy, resolvers, and the log."""
import ipaddress
import json
import socket
import struct

import pytest

from support.checks import assert_refused
from support.network import LOOPBACK, Certificate, Server, UpstreamProxy, WebServer, free_port
from support.proxied import NO_GRANT, allowing, refusals
from support.sandbox import Sandbox

pytestmark = pytest.mark.any_kernel
native = pytest.mark.native


@native
def test_the_callers_proxy_is_used_but_for_no_proxy(site, either, closing):
    client = site.adopt(either)
    certificate = Certificate(client.workspace, "far.test")
    plain, tls = closing(WebServer()), closing(WebServer(certificate=certificate))
    for_http = closing(UpstreamProxy([plain.port]))
    for_https = closing(UpstreamProxy([tls.port], "Basic bWU6cGFzcy93b3Jk"))
    client.env["http_proxy"] = for_http.address
    client.env["HTTPS_PROXY"] = f"http://me:pass%2Fword@{for_https.address}/"
    policy = {"net": {"allow": ["*.test:*"]}, "env": {"pass": ["*"]}}
    secure = f"curl -fsS --cacert {certificate.file} https://far.test:{tls.port}"
    script = f"curl -fsS http://far.test:{plain.port} && {secure} --noproxy '*' && env"
    shown = client.run(script, policy).ok()
    assert shown.startswith("hello\nhello\n") and "word" not in shown
    assert [len(for_http.heads), len(for_https.heads)] == [1, 1]
    for exempt in ("a.example, .test", "FAR.test", "*", f"*.test:{tls.port}"):
        client.run(secure, policy, env={"no_proxy": exempt}).failed(22, "502")
    client.run(secure, policy, env={"no_proxy": "ar.test,far.test:1,10.0.0.0/8,<local>"}).ok()
    assert_refused(client, policy, "https_proxy: expected", env={"https_proxy": "http://a b"})


@native
def test_a_truncated_answer_is_asked_for_again_over_tcp(site, sbx, closing):
    def over_tcp(connection):
        while size := connection.recv(2, socket.MSG_WAITALL):
            answer = site.resolver.answer(connection.recv(struct.unpack("!H", size)[0]))
            connection.sendall(struct.pack("!H", len(answer)) + answer)

    tcp = closing(Server(over_tcp, port=int(site.resolver.address.split(":")[1])))
    server = closing(WebServer())
    site.resolver.names["long.test"] = LOOPBACK
    site.resolver.truncated.add("long.test")
    script = f"curl -fsS http://long.test:{server.port}"
    assert sbx.run(script, allowing(server, name="long.test")).ok() == "hello\n"
    assert tcp.connections


@native
def test_a_name_resolves_to_an_address_that_looks_public(sbx):
    shown = sbx.run(["getent", "ahostsv4", "web.test"], {"net": {"allow": ["web.test"]}}).ok()
    assert ipaddress.ip_address(shown.split()[0]).is_global


def test_a_port_of_the_host_that_is_not_allowed_is_reported(either, closing):
    server, unused = closing(WebServer()), free_port()
    script = f"for port in {unused} {server.port}; do curl -s {LOOPBACK}:$port; echo $?; done"
    outcome = either.run(script)
    assert outcome.ok() == "7\n7\n"
    assert refusals(outcome) == [(server.address, NO_GRANT)]
    allowed = either.run(script, flags=["--allow-host", f"localhost:{server.port}"])
    assert allowed.ok() == "7\nhello\n0\n" and refusals(allowed) == []
    own = f"""use IO::Socket::INET;
        $l = IO::Socket::INET->new(LocalPort => {server.port}, Listen => 1);
        IO::Socket::INET->new("{server.address}") or die"""
    outcome = either.run(["perl", "-e", own])
    assert outcome.ok() == "" and refusals(outcome) == []


def test_the_log_says_what_a_sandbox_talked_to(site, either, closing):
    client, server = site.adopt(either), closing(WebServer({"/": "x" * 100000}))
    script = f"curl -fsSo /dev/null --noproxy '*' http://web.test:{server.port}/"
    labels = ["--label", "job=build 7", "--label", 'by=\033"']
    policy = client.policy(allowing(server))
    sandbox = client.run(f"{script} && {script}", policy, labels).result["sandbox"]
    start, *records = client.audit("--all", "--sandbox", sandbox)
    assert start["labels"] == {"job": "build 7", "by": '\\x1b"'}
    records = [record for record in records if record["op"] == "connected"]
    assert {record["target"] for record in records} == {f"web.test:{server.port}"}
    totals = [sum(r[key] for r in records) for key in ("connections", "sent", "received")]
    assert totals[0] == 2 and 100 < totals[1] < 400 and 200000 < totals[2] < 201000
    shown = client.ctl("audit", "tail", "--all", "--sandbox", sandbox).ok()
    assert "[job=build 7]" in shown and f"connected web.test:{server.port} x" in shown
    checked = json.loads(client.ctl("policy", "check", "--json", policy).out)
    assert start["policy_hash"] == checked["policy_hash"]


@native
def test_labels_stay_with_their_sandbox_alone(user, closing):
    sandbox = closing(Sandbox(user, "--label", "a=1"))
    sandbox.exec("true").ok()
    user.run("true", flags=["--label", "b=2"]).ok()
    user.run("true").ok()
    user.run("true", "read-only").ok()
    starts = [record for record in user.audit("--all", "-n", "8") if record["op"] == "start"]
    assert [start.get("labels") for start in starts] == [{"a": "1"}, {"b": "2"}, None, None]
    assert starts[1]["policy_hash"] == starts[2]["policy_hash"] != starts[3]["policy_hash"]
    assert_refused(user, None, "KEY=VALUE", flags=["--label", "a b=1"])
    assert_refused(user, None, "twice", flags=["--label", "a=1", "--label", "a=2"])
    assert_refused(user, None, "1024 bytes", flags=["--label", "a=" + "x" * 2000])

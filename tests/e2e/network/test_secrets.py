# SPDX-License-Identifier: MIT
"""`secrets`: real clients authenticate with a placeholder, against the test's own TLS servers."""
import base64
import contextlib
import gzip
import json
import os
import queue
import ssl
from pathlib import Path
from urllib.parse import quote

import pytest

from support.checks import assert_refused
from support.client import PYTHON
from support.network import Certificate, Server, UpstreamProxy, WebServer, copy_stream, read_head
from support.proxied import PROXY_ADDRESS, Inside, allowing, refusals
from support.sandbox import Sandbox

TOKEN = "ghp_R3al/T0ken+value-9x"


@pytest.fixture(scope="module")
def certificate(new_folder):
    return Certificate(new_folder(), "web.test", "other.test")


def trusting(client, certificate):
    client.env.update(TOKEN=TOKEN, SSL_CERT_FILE=str(certificate.file))
    return client


@pytest.fixture
def client(user, certificate):
    return trusting(user, certificate)


@pytest.fixture
def new_server(closing, certificate):
    return lambda pages=lambda request: "ok\n": closing(WebServer(pages, certificate))


@pytest.fixture
def raw_server(closing, certificate):
    """raw_server(SERVE) calls SERVE with each TLS socket, and the head of its first request."""

    def make(serve):
        def wrap(connection):
            with certificate.context.wrap_socket(connection, server_side=True) as tls:
                serve(tls, read_head(tls))

        return closing(Server(wrap))

    return make


def keeping(server, *others, env="TOKEN", **net):
    policy = allowing(*others, name="other.test", allow=[server.address], **net)
    return {**policy, "secrets": [{"env": env, "hosts": [f"web.test:{server.port}"]}]}


def url(server, name="web.test"):
    return f"https://{name}:{server.port}"


def sent(server):
    return [request.headers.get("Authorization") for request in server.requests]


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


class Wire:
    """A TLS client in a sandbox's network, which trusts only what the sandbox is told to."""

    SHOW = 'echo "$TOKEN"; head -n 20 "$SSL_CERT_FILE" | sed /END/q; echo .; exec "$@"'

    def __init__(self, client, server, policy=None):
        self.server = server
        self.inside = Inside(client, policy or keeping(server), ["sh", "-c", self.SHOW, "-"])
        self.placeholder = self.inside.job.out.line()
        self.context = ssl.create_default_context(cadata=self.inside.job.out.until("\n.\n")[:-2])
        self.context.verify_flags |= ssl.VERIFY_X509_STRICT

    def connect(self, name="web.test"):
        made = self.inside.connect(PROXY_ADDRESS)
        made.sendall(b"CONNECT web.test:%d HTTP/1.1\r\n\r\n" % self.server.port)
        assert " 200 " in read_head(made)
        self.inside.sockets.append(self.context.wrap_socket(made, server_hostname=name))
        return self.inside.sockets[-1]

    def ask(self, fields="", line="GET / HTTP/1.1", name="web.test"):
        made = self.connect()
        head = f"{line}\r\nHost: {name}\r\nAuthorization: {self.placeholder}\r\n{fields}\r\n"
        made.sendall(head.encode())
        return made

    def rules(self):
        return [record["rule"] for record in self.inside.client.audit("-n", "50")]

    def close(self):
        self.inside.close()


def read_until(connection, end):
    data = b""
    while not data.endswith(end):
        more = connection.recv(1)
        assert more, data
        data += more
    return data


@pytest.mark.any_kernel
def test_curl_authenticates_and_the_value_is_nowhere_inside(site, either, certificate, new_server):
    client, server, other = trusting(site.adopt(either), certificate), new_server(), new_server()
    script = f"""
        curl -fsS -H "Authorization: Bearer $TOKEN" {url(server)}/a {url(server)}/b
        curl -fsS -u "me:$TOKEN" --noproxy '*' {url(server)}
        curl -fsS -H "Authorization: $TOKEN" {url(other, "other.test")}
        echo $TOKEN; env; cat /proc/*/environ /proc/*/cmdline /dev/shm/* 2>/dev/null; true"""
    policy = {**keeping(server, other), "env": {"pass": ["*"]}}
    lines = client.run(script, policy, ["-e", "TOKEN"]).ok()
    placeholder = lines.splitlines()[4]
    assert lines.startswith("ok\n" * 4 + "sbx-secret-")
    assert TOKEN not in lines and "PRIVATE KEY" not in lines
    assert sent(server) == [f"Bearer {TOKEN}", f"Bearer {TOKEN}", basic(f"me:{TOKEN}")]
    assert server.connections == 2
    assert sent(other) == [placeholder]


@pytest.mark.native
@pytest.mark.root
def test_no_process_of_the_sandbox_has_the_value_in_memory(client, new_server):
    server = new_server()
    script = f'curl -fsS -H "X-Key: $TOKEN" {url(server)}; readlink /proc/self/ns/pid; exec cat'
    job = client.start(script, keeping(server), ["-e", "TOKEN"])
    assert job.out.line() == "ok"
    namespace, holders = job.out.line(), {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name = (folder / "comm").read_text().strip()
            if os.readlink(folder / "ns/pid") == namespace or name == "sbx-tls":
                holders[name] = holders.get(name) or TOKEN.encode() in writable_memory(folder)
    assert holders == {"sbx-worker": False, "cat": False, "sbx-tls": True}


def writable_memory(folder):
    data = b""
    with open(folder / "mem", "rb", buffering=0) as memory:
        for line in (folder / "maps").read_text().splitlines():
            if line.split()[1].startswith("rw"):
                start, end = (int(number, 16) for number in line.split()[0].split("-"))
                data += os.pread(memory.fileno(), end - start, start)
    return data


@pytest.mark.native
def test_python_node_npm_and_gh(client, new_server):
    server = new_server(lambda request: json.dumps({"username": "me"}))
    address, auth = url(server), f"//web.test:{server.port}/:_authToken"
    client.write(".npmrc", f"registry={address}/\n{auth}=${{TOKEN}}\nupdate-notifier=false\n")
    python = f"""import os, urllib.request as r
r.urlopen(r.Request("{address}", headers={{"Authorization": os.environ["TOKEN"]}}))"""
    node = f"fetch('{address}', {{headers: {{authorization: process.env.TOKEN}}}})"
    gh = f'GH_ENTERPRISE_TOKEN=$TOKEN GH_NO_UPDATE_NOTIFIER=1 gh api "{address}/api/v3/user"'
    client.env["PATH"] = os.environ["PATH"]
    for command in ([*PYTHON, "-c", python], ["node", "-e", node], "npm whoami", gh):
        client.run(command, keeping(server), patience=2).ok()
    assert sent(server) == [TOKEN, TOKEN, f"Bearer {TOKEN}", f"token {TOKEN}"]


@pytest.mark.native
def test_an_echo_is_masked_in_each_spelling(client, new_server):
    spellings = [TOKEN, quote(TOKEN, safe=""), TOKEN.replace("/", "\\/"), TOKEN.encode().hex()]
    encoded = [base64.urlsafe_b64encode(b"..."[:n] + TOKEN.encode()).decode() for n in range(3)]
    text = "\n".join(spellings + encoded)
    server = new_server({"/": (200, {"X-Echo": TOKEN}, f"before {text} after")})
    shown = client.run(f"curl -fsSi --suppress-connect-headers {url(server)}", keeping(server)).ok()
    head, body = shown.split("\r\n\r\n")
    assert f"X-Echo: {'*' * len(TOKEN)}" in head
    assert body.startswith("before ") and body.endswith(" after")
    lines = body[len("before ") : -len(" after")].splitlines()
    assert lines[:4] == ["*" * len(spelling) for spelling in spellings]
    assert all(len(line.replace("*", "").rstrip("=")) <= 4 for line in lines[4:])
    assert server.requests[0].headers["Accept-Encoding"] == "identity"


@pytest.mark.native
def test_a_stream_is_not_delayed_and_a_secret_across_chunks_is_masked(client, raw_server, closing):
    pieces = queue.Queue()

    def serve(tls, head):
        tls.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while piece := pieces.get().encode():
            tls.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
        tls.sendall(b"0\r\n\r\n")

    server = raw_server(serve)
    job = client.start(f"curl -fsSN {url(server)}", keeping(server))
    for piece, shown in [
        ("data: one\n\n", "data: one\n\n"),
        ("word", "word"),
        (" start " + TOKEN[:12], " start "),
        (TOKEN[12:] + " end", "*" * len(TOKEN) + " end"),
    ]:
        pieces.put(piece)
        assert job.out.until(shown) == shown
    pieces.put("")
    assert job.finish().ok() == ""


@pytest.mark.native
def test_bytes_past_an_answers_end_close_the_connection(client, raw_server, closing):
    def serve(tls, head):
        tls.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok and more")
        tls.recv(1)

    made = closing(Wire(client, raw_server(serve))).ask()
    assert read_head(made).startswith("HTTP/1.1 200 ")
    assert read_until(made, b"ok") == b"ok" and made.recv(1) == b""


@pytest.mark.native
def test_a_websocket_passes(client, raw_server, closing):
    heads = []

    def serve(tls, head):
        heads.append(head)
        tls.sendall(b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        tls.sendall(b"\x81%c%s" % (len(TOKEN), TOKEN.encode()))
        copy_stream(tls, tls)

    wire = closing(Wire(client, raw_server(serve)))
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: deflate\r\n"
    made = wire.ask(upgrade)
    assert read_head(made).startswith("HTTP/1.1 101 ")
    made.sendall(b"\x81\x05hello")
    assert read_until(made, b"hello")[2:] == b"*" * len(TOKEN) + b"\x81\x05hello"
    assert f"Authorization: {TOKEN}\r\n" in heads[0] and "deflate" not in heads[0]


@pytest.mark.native
def test_what_a_server_could_misread_is_refused_and_reported(client, new_server, closing):
    server = new_server()
    wire = closing(Wire(client, server))
    for status, problem, arguments in [
        (400, "more than once", ["Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"]),
        (400, "control character", ["A: b\nHost: other.test\r\n"]),
        (400, "does not agree with the TLS name", ["", "GET / HTTP/1.1", "other.test"]),
        (400, "does not agree with the TLS name", ["Host: web.test\r\n"]),
        (400, "expected a path", ["", "GET https://other.test/ HTTP/1.1"]),
        (403, "TRACE", ["", "TRACE / HTTP/1.1"]),
    ]:
        answer = read_head(wire.ask(*arguments))
        assert answer.startswith(f"HTTP/1.1 {status} sbx: ") and problem in answer
        assert problem in wire.rules()[-1]
    assert server.requests == []
    assert read_head(wire.ask()).startswith("HTTP/1.1 200 ")


@pytest.mark.native
def test_another_allowed_name_in_the_hello_is_refused(client, new_server, closing):
    server = new_server()
    wire = closing(Wire(client, server, keeping(server, server)))
    with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
        wire.connect("other.test")
    assert read_head(wire.ask()).startswith("HTTP/1.1 200 ")
    assert wire.rules()[-1] == "floor: the TLS name differs from the host"


@pytest.mark.native
def test_a_bad_certificate_or_a_compressed_answer_is_refused(client, closing, new_server):
    stranger = Certificate(client.outside, "web.test")
    zipped = (200, {"Content-Encoding": "gzip"}, gzip.compress(TOKEN.encode()))
    for server, problem, requests in [
        (closing(WebServer(certificate=stranger)), "certificate is bad: self-signed", 0),
        (new_server({"/": zipped}), "compressed", 1),
    ]:
        outcome = client.run(f'curl -sS -H "X-Key: $TOKEN" {url(server)}', keeping(server))
        [(target, rule)] = refusals(outcome)
        assert target == f"web.test:{server.port}" and problem in rule and rule in outcome.ok()
        assert len(server.requests) == requests


@pytest.mark.native
def test_a_certificate_for_another_name_is_refused(client, closing):
    elsewhere = Certificate(client.outside, "other.test")
    server = closing(WebServer(certificate=elsewhere))
    outcome = trusting(client, elsewhere).run(f"curl -sS {url(server)}", keeping(server))
    assert "hostname mismatch" in refusals(outcome)[0][1] and server.requests == []


@pytest.mark.native
def test_routes_narrow_a_secret(client, new_server):
    server = new_server()
    policy = keeping(server, http=[f"GET web.test:{server.port}/repos/*"])
    get = 'curl -sS -o /dev/null -w "%{http_code} " --path-as-is'
    script = f"""key="Authorization: $TOKEN"
        {get} -H "$key" {url(server)}/repos/a/../b?c
        {get} -H "$key" {url(server)}/repos/../admin
        {get} -H "$key" -X DELETE {url(server)}/repos/a
        {get} -H "$key" -H 'X-HTTP-Method-Override: DELETE' {url(server)}/repos/a
        {get} {url(server)}/public"""
    outcome = client.run(script, policy)
    assert outcome.ok() == "200 403 403 403 200 "
    assert [request.path for request in server.requests] == ["/repos/b?c", "/public"]
    assert sent(server) == [TOKEN, None]
    assert refusals(outcome)[1][1] == "no grant: net.http (for the secret TOKEN: DELETE /repos/a)"


@pytest.mark.native
def test_a_ceiling_keeps_its_routes_and_its_variables(client, new_server):
    server = new_server()
    route = f"GET web.test:{server.port}/a"
    script = f'for p in a b; do curl -sS -H "Authorization: x$TOKEN" {url(server)}/$p; done'
    for ceiling, routes, expected in [
        (keeping(server, http=[route]), [], [f"x{TOKEN}"]),
        (keeping(server, http=[route]), [route[:-1] + "*"], ["x", "x"]),
        (allowing(server), [], ["x", "x"]),
        ({**allowing(server), "env": {"pass": ["TOKEN"]}}, [], [f"x{TOKEN}"] * 2),
    ]:
        server.requests.clear()
        own = {**keeping(server, http=routes), "env": {"pass": ["TO*"]}}
        client.run(script, {**own, "within": {"extends": ["workspace"], **ceiling}}).ok()
        assert sent(server) == expected


@pytest.mark.native
def test_a_created_sandbox_keeps_its_secret_for_any_caller(client, new_server, closing, site):
    server = new_server()
    sandbox = closing(Sandbox(client, "-p", client.policy(keeping(server))))
    del client.env["TOKEN"]
    script = f'curl -fsS -H "Authorization: $TOKEN" {url(server)}'
    sandbox.exec(script).ok()
    for pid in site.proxies():
        os.kill(pid, 9)
    sandbox.exec(script).ok()
    assert sent(server) == [TOKEN] * 2


@pytest.mark.native
def test_an_unset_variable_leaves_the_tunnel_alone(client, new_server, certificate):
    server = new_server()
    del client.env["TOKEN"]
    script = f'curl -fsS --cacert own.crt {url(server)} && echo "${{TOKEN-unset}}"'
    client.write("own.crt", certificate.file.read_text())
    assert client.run(script, keeping(server)).ok() == "ok\nunset\n"


@pytest.mark.native
def test_what_cannot_be_kept_is_refused(client, new_server):
    policy = keeping(new_server())
    assert_refused(client, policy, "TOKEN is shorter than 8", env={"TOKEN": "short"})
    assert_refused(client, policy, "one line", env={"TOKEN": "two lines\nof text"})
    assert_refused(client, {"secrets": [{"env": "TOKEN", "hosts": ["*"]}]}, "must be a name")
    assert_refused(client, {"secrets": [{"env": "TOKEN"}]}, '"hosts"')
    dropped = {"extends": [client.policy(policy)], "drop": ["TOKEN"], "env": {"pass": ["TOKEN"]}}
    assert client.run("echo $TOKEN", dropped).ok() == TOKEN + "\n"


@pytest.mark.native
def test_through_an_upstream_proxy(new_agent, new_client, site, certificate, new_server, closing):
    server = new_server()
    upstream = closing(UpstreamProxy([server.port]))
    settings = {"resolver": site.resolver.address, "upstream": f"http://{upstream.address}"}
    client = new_client(new_agent(proxy=settings).start())
    outside = Certificate(client.outside, "far.test")
    server.certificate = outside
    policy = {"secrets": [{"env": "TOKEN", "hosts": [f"far.test:{server.port}"]}]}
    script = f'curl -fsS -H "Authorization: $TOKEN" {url(server, "far.test")}'
    trusting(client, outside).run(script, policy).ok()
    assert sent(server) == [TOKEN] and TOKEN not in upstream.heads[0]


@pytest.mark.native
def test_large_bodies_pass_whole_both_ways(client, new_server):
    server = new_server(lambda request: request.body)
    client.path("in").write_bytes(os.urandom(20 << 20))
    script = (
        f"curl -fsS -T in {url(server)} | cmp - in && curl -fsS -T - {url(server)} <in | cmp - in"
    )
    client.run(script, keeping(server)).ok()


@pytest.mark.native
def test_a_client_may_leave_tls_to_the_proxy(new_agent, new_client, site, certificate, new_server):
    settings = {"resolver": site.resolver.address, "ca_file": str(certificate.file)}
    client, server = new_client(new_agent(proxy=settings).start()), new_server()
    script = f"busybox wget -qO- {url(server)} {url(server)}"
    assert client.run(script, allowing(server)).ok() == "ok\nok\n"
    outcome = client.run(f"busybox wget -qO- {url(server, 'other.test')}", allowing(server))
    assert refusals(outcome) == [(f"other.test:{server.port}", "no grant: net.allow")]

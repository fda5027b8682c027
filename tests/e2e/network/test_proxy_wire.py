# SPDX-License-Identifier: MIT
"""sbx-proxy byte by byte: bad input, limits, the resolver, and its messages to the worker."""
import contextlib
import json
import os
import resource
import select
import socket
import ssl
import struct
import threading

import pytest

from support import host
from support.client import Client
from support.network import (
    LOOPBACK,
    TYPE_A,
    TYPE_AAAA,
    EchoServer,
    Server,
    copy_stream,
    free_port,
    read_head,
)
from support.process import Process
from support.proxied import NO_GRANT, PROXY_ADDRESS, Inside, Site, allowing

pytestmark = pytest.mark.native

ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n"
ACCESS_DENIED = bytes([21, 3, 3, 0, 2, 2, 49])
CONNECTIONS_MAX, QUESTIONS_MAX = 4096, 64


def serve_as_asked(connection):
    """Answers with the request's Answer header, and then echoes."""
    head = read_head(connection)
    connection.sendall(bytes.fromhex(head.partition("Answer: ")[2].partition("\r")[0]))
    copy_stream(connection, connection)


class Scene:
    """One sandbox for most tests. It starts with stalled clients, which the last test sees end."""

    def __init__(self, stack, prefix, new_folder):
        def keep(thing):
            return stack.enter_context(contextlib.closing(thing))

        self.site = keep(Site(prefix, new_folder()))
        self.echo, self.scripted = keep(EchoServer()), keep(Server(serve_as_asked))
        self.client = keep(Client(prefix, new_folder(), host.CALLER, self.site.agent))
        self.closed = free_port()
        more = [f"web.test:{self.closed}", f"{LOOPBACK}:{self.closed}", "absent.test"]
        self.policy = allowing(self.echo, self.scripted, allow=more)
        self.inside = keep(Inside(self.client, self.policy))
        self.connect = self.inside.connect
        self.quiet = self.tunnel()
        self.stalled = {
            b"HTTP/1.1 408 ": self.connect(data=b"GET http://web.test/ HTTP/1.1\r\nHo"),
            b"\5\0\5\1": self.connect(data=b"\5\1\0\5\1"),
            ACCESS_DENIED: self.tunnel(hello("web.test")[:100]),
            b"": self.connect((PROXY_ADDRESS[0], 53), b"\0"),
        }

    def tunnel(self, data=b""):
        client = self.connect(data=b"CONNECT web.test:%d HTTP/1.1\r\n\r\n" % self.echo.port + data)
        assert read_head(client) == ESTABLISHED
        return client

    def forward(self, answer, fields="", body=b""):
        url = f"http://web.test:{self.scripted.port}/"
        head = f"POST {url} HTTP/1.1\r\nAnswer: {answer.hex()}\r\n{fields}\r\n"
        return self.connect(data=head.encode() + body)

    def events(self):
        events = self.client.audit("-n", "1000")
        return [(event["target"], event["rule"]) for event in events if event["op"] == "connect"]


@pytest.fixture(scope="module")
def scene(prefix, new_folder):
    with contextlib.ExitStack() as stack:
        yield Scene(stack, prefix, new_folder)


def rest_of(client):
    """Ends the client's direction, and returns all that still comes."""
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_WR)
    return client.makefile("rb").read()


def assert_reset(client):
    with pytest.raises(ConnectionResetError):
        client.recv(1)


def hello(name):
    output = ssl.MemoryBIO()
    session = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), output, False, name)
    with contextlib.suppress(ssl.SSLWantReadError):
        session.do_handshake()
    return output.read()


def query(name, kind=TYPE_A):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!xHH", kind, 1)


def verdict(answer):
    """The code, and the address if there is one."""
    return answer[3] & 15, socket.inet_ntoa(answer[-4:]) if answer[7] else None


def test_bad_requests_get_a_reason_and_reach_no_server(scene):
    url = f"http://web.test:{scene.scripted.port}/"
    start = f"POST {url} HTTP/1.1\r\n"
    cases = {
        "GET / HTTP/1.1\r\n": "400 sbx: expected an http:// or https:// URL",
        "\4\1\0\x50": "400 sbx: a line has a control character",
        f"{start}Host: other.test\r\n\r\n": "400 sbx: Host does not agree",
        f"{start}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n": "400 sbx: the body's",
        f"{start}A: 1\n\n": "400 sbx: a line has",
        f"{start}A: {'a' * 200_000}": "431 sbx: the request's head is too large",
        "CONNECT web.test:0 HTTP/1.1\r\n\r\n": "400 sbx: CONNECT needs",
        "CONNECT absent.test:80 HTTP/1.1\r\n\r\n": "502 sbx: cannot reach absent.test:80: no such",
        f"CONNECT web.test:{scene.closed} HTTP/1.1\r\n\r\n": "502 sbx: cannot reach web.test:",
        "CONNECT %s:%d HTTP/1.1\r\n\r\n" % PROXY_ADDRESS: "403 sbx: 198.18.0.1:3128 is refused",
    }
    for request, answer in cases.items():
        assert read_head(scene.connect(data=request.encode())).startswith(f"HTTP/1.1 {answer}")
    assert rest_of(scene.connect(data=start.encode())).endswith(b"the request ended early\n")
    assert scene.scripted.connections == 0


def test_socks_answers_with_the_fitting_code(scene):
    def ask(command, address, port):
        client = scene.connect(data=b"\5\1\0\5%c\0%b%bping" % (command, address, port.to_bytes(2)))
        answer = rest_of(client)
        assert answer[:3] == b"\5\0\5"
        return answer[3], answer[12:]

    web, port = b"\3\x08web.test", scene.echo.port
    assert ask(1, web, port) == ask(1, b"\1\x7f\0\0\1", port) == (0, b"ping")
    assert ask(1, b"\4" + socket.inet_pton(socket.AF_INET6, "::1"), port) == (2, b"")
    assert ask(1, web, scene.closed) == (5, b"")
    assert ask(2, web, port) == (7, b"")
    assert ask(1, b"\3\x0aweb.test\0x", port) == (8, b"")
    assert rest_of(scene.connect(data=b"\5\1\2")) == b"\5\xff"


def test_only_the_judged_request_is_forwarded(scene):
    ok, second = b"HTTP/1.1 200 OK\r\n", b"GET http://other.test/ HTTP/1.1\r\n\r\n"
    answer, closing = ok + b"Connection: keep-alive\r\n\r\n", ok + b"Connection: close\r\n\r\n"
    upgrade, chunked = "Connection: Upgrade\r\nUpgrade: echo\r\n", "Transfer-Encoding: chunked\r\n"
    for fields, body in (
        ("", b""),
        (upgrade, b""),
        ("Content-Length: 2\r\n", b"hi"),
        (chunked, b"2;x\r\nhi\r\n0\r\nSum: 1\r\n\r\n"),
    ):
        assert rest_of(scene.forward(answer, fields, body + second)) == closing + body

    switched = b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"
    assert rest_of(scene.forward(switched, upgrade, b"early")) == switched + b"early"
    for client, status in (
        (scene.forward(switched), b"502"),
        (scene.forward(b"SSH-2.0-server\r\n"), b"502"),
        (scene.forward(b""), b"502"),
        (scene.forward(b"", chunked, b"2\r\nlong\r\n"), b"400"),
    ):
        assert rest_of(client).startswith(b"HTTP/1.1 %b sbx: " % status)


def test_a_hello_in_pieces_is_judged_before_any_of_it_passes(scene):
    def in_pieces(name):
        message, client = hello(name)[5:], scene.tunnel()
        records = [b"\x16\3\1\0\1%c" % byte for byte in message]
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for record in records:
            client.sendall(record)
        return b"".join(records), rest_of(client)

    sent, echoed = in_pieces("web.test")
    assert echoed == sent
    assert in_pieces("other.test")[1] == ACCESS_DENIED
    assert rest_of(scene.tunnel(b"\x16\3\1\0\4\1\1\0\0")) == ACCESS_DENIED
    named, oversized = scene.events()[-2:]
    assert named == (f"other.test:{scene.echo.port}", NO_GRANT)
    assert oversized[0] == f"web.test:{scene.echo.port}" and "TLS hello" in oversized[1]


def test_blocked_streams_lose_nothing(scene):
    # More streams than the proxy has pipes, each with more than its sockets hold.
    data, clients = b"-" + os.urandom(12 << 20), [scene.tunnel() for _ in range(6)]
    sent = dict.fromkeys(clients, 0)
    while ready := select.select([], [c for c in clients if sent[c] < len(data)], [], 0.1)[1]:
        for client in ready:
            sent[client] += client.send(memoryview(data)[sent[client] :])

    def send_rest(client):
        client.sendall(data[sent[client] :])
        client.shutdown(socket.SHUT_WR)

    for client in reversed(clients):
        threading.Thread(target=send_rest, args=[client]).start()
        assert (client.makefile("rb").read() == data) is True


def test_a_server_inside_keeps_its_localhost_port(scene):
    with scene.inside.socket() as server:
        server.bind((LOOPBACK, scene.closed))
        server.listen()
        scene.connect(server.getsockname(), b"a")
        with server.accept()[0] as accepted:
            assert accepted.recv(1) == b"a"


def test_urgent_data_does_not_stop_a_stream(scene):
    client = scene.tunnel(b"a")
    assert client.recv(1) == b"a"
    client.send(b"b!", socket.MSG_OOB)
    client.send(b"c")
    assert rest_of(client) == b"bc"


def test_the_resolver_answers_by_the_rules_and_forwards_nothing(scene):
    def ask(message, server=PROXY_ADDRESS[0], family=socket.AF_INET):
        client = scene.inside.socket(family, socket.SOCK_DGRAM)
        # Connected, it takes an answer only from the address that it asked.
        client.connect((server, 53))
        client.send(b"short")
        client.send(message)
        return verdict(client.recv(512))

    earlier = len(scene.events())
    scene.site.resolver.asked.clear()
    code, standin = ask(query("Web.Test"))
    assert code == 0 and standin.startswith(("28.0.", "28.1."))
    assert ask(query("web.test"), "127.0.0.53") == (0, standin)
    assert ask(query("web.test"), "::1", socket.AF_INET6) == (0, standin)
    assert ask(query("web.test", TYPE_AAAA)) == ask(query("web.test", 16)) == (0, None)
    assert ask(query("localhost")) == (0, LOOPBACK)
    assert ask(query("web.test")[:-3]) == (1, None)
    for name, kind in ("a.test", TYPE_A), ("a.test", TYPE_AAAA), ("1.in-addr.arpa", 12):
        assert ask(query(name, kind)) == (3, None)
    assert ask(query("\x1b[m.web.test")) == (3, None)

    framed = b"".join(len(q).to_bytes(2) + q for q in (query("b.test"), query("web.test")))
    answers = scene.connect((standin, 53), framed).makefile("rb")
    for expected in (3, None), (0, standin):
        assert verdict(answers.read(int.from_bytes(answers.read(2)))) == expected
    assert_reset(scene.connect((standin, 53), b"\xff\xff"))
    assert scene.site.resolver.asked == []
    assert scene.events()[earlier:] == [(n, NO_GRANT) for n in ("a.test", "??m.web.test", "b.test")]

    assert rest_of(scene.connect((standin, scene.echo.port), b"ping")) == b"ping"
    for address, target in (standin, "web.test"), ("28.0.0.2", "28.0.0.2"):
        with pytest.raises(ConnectionResetError):
            scene.connect((address, 1)).recv(1)
        assert scene.events()[-1][0] == f"{target}:1"


def test_a_connection_past_the_limit_is_turned_away(scene):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.closing(Inside(scene.client, scene.policy)) as inside:
        request = b"CONNECT web.test:%d HTTP/1.1\r\n\r\n" % scene.echo.port
        first, *others = [inside.connect() for _ in range(CONNECTIONS_MAX)]
        assert "503 sbx: the sandbox has too many connections" in read_head(inside.connect())
        assert rest_of(first) == b""
        others[-1].sendall(request)
        assert read_head(others[-1]) == read_head(inside.connect(data=request)) == ESTABLISHED


class Worker:
    """Plays the worker's part to a proxy of its own, whose listener leads to the host's PORT."""

    def __init__(self, scene, inside, port, open_files="unlimited"):
        self.link, theirs = socket.socketpair()
        self.link.settimeout(host.DEADLINE_S)
        program = scene.client.prefix / "libexec/sbx/sbx-proxy"
        script = f'ulimit -n {open_files} 2>/dev/null; exec "$0" 3<&0 </dev/null'
        with theirs:
            env = {"SBX_RESOLVER": scene.site.resolver.address}
            self.proxy = Process(["/bin/sh", "-c", script, program], stdin=theirs, env=env)
        listener, self.resolver = inside.socket(), inside.socket(kind=socket.SOCK_DGRAM)
        listener.bind((LOOPBACK, port))
        listener.listen()
        self.resolver.bind((LOOPBACK, 0))
        self.set_rules(allow=[f"{LOOPBACK}:{port}"])
        self.send("listener", listener.fileno())
        self.send("resolver", self.resolver.fileno())
        self.send("start")
        assert self.receive() == {"kind": "ready"}

    def send(self, kind, *fds, **fields):
        text = json.dumps({"kind": kind, **fields, **({"fds": len(fds)} if fds else {})}).encode()
        socket.send_fds(self.link, [len(text).to_bytes(4) + text], fds)

    def receive(self):
        return json.loads(self.link.recv(int.from_bytes(self.link.recv(4))))

    def set_rules(self, **rules):
        with open(os.memfd_create("rules"), "w") as file:
            json.dump({"allow": [], "deny": [], "listen": [], **rules}, file)
            file.flush()
            self.send("rules", file.fileno())

    def close(self):
        self.link.close()
        self.proxy.finish().ok()


def test_new_rules_end_the_connections_that_they_refuse(scene, closing):
    inside, address = closing(Inside(scene.client, None)), (LOOPBACK, scene.echo.port)
    worker, port = closing(Worker(scene, inside, scene.echo.port)), free_port()
    client = inside.connect(address, b"a")
    assert client.recv(1) == b"a" and worker.receive() == {"kind": "used"}
    worker.set_rules(allow=["localhost"], listen=[str(port)])
    assert worker.receive() == {"kind": "ready"}
    client.send(b"b")
    assert client.recv(1) == b"b"
    with socket.create_connection((LOOPBACK, port), host.DEADLINE_S) as visitor:
        assert worker.receive() == {"kind": "socket", "family": 4, "id": 1}
        worker.set_rules(allow=["localhost"], deny=[LOOPBACK])
        assert_reset(visitor)
    report = worker.receive()
    assert worker.receive() == {"kind": "ready"}
    assert (report["target"], report["rule"]) == (scene.echo.address, f"net.deny: {LOOPBACK}")
    assert (report["protocol"], report["port"]) == ("tcp", client.getsockname()[1])
    assert select.select([client], [], [], 0)[0] == []
    worker.send("done", id=report["id"])
    assert_reset(client)


def test_reports_that_cannot_wait_are_counted(scene, closing):
    inside = closing(Inside(scene.client, None))
    worker = closing(Worker(scene, inside, scene.echo.port))
    client = inside.socket(kind=socket.SOCK_DGRAM)
    client.connect(worker.resolver.getsockname())
    for number in range(QUESTIONS_MAX + 3):
        client.send(query(f"n{number}.test"))
    for number in range(QUESTIONS_MAX, QUESTIONS_MAX + 3):
        assert b"n%d\4test" % number in client.recv(512)
    _, first, *others = [worker.receive() for _ in range(1 + QUESTIONS_MAX)]
    assert {report["kind"] for report in others} == {"refused"}
    worker.send("done", id=first["id"])
    assert worker.receive() == {"kind": "lost", "count": 3}
    assert b"n0\4test" in client.recv(512)


def test_a_proxy_without_descriptors_refuses_and_recovers(scene, closing):
    inside, address = closing(Inside(scene.client, None)), (LOOPBACK, scene.echo.port)
    closing(Worker(scene, inside, scene.echo.port, open_files=32))

    def attempt():
        with contextlib.suppress(ConnectionError):
            client = inside.connect(address, b"a")
            return client.recv(1) and client

    served = list(filter(None, (attempt() for _ in range(20))))
    assert 2 < len(served) < 16
    for client in served:
        client.send(b"b")
        assert rest_of(client) == b"b"
    assert attempt()


def test_stalled_handshakes_end_but_a_quiet_tunnel_stays(scene):
    for start, client in scene.stalled.items():
        assert client.makefile("rb").read().startswith(start)
    scene.quiet.send(b"ping")
    assert rest_of(scene.quiet) == b"ping"

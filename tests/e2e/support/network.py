# SPDX-License-Identifier: MIT
"""A resolver, servers and an upstream proxy on the host's loopback. Each has close()."""
import contextlib
import http.server
import socket
import ssl
import struct
import subprocess
import threading
from collections import namedtuple
from urllib.parse import urlsplit

from . import host

LOOPBACK = "127.0.0.1"
TYPE_A, TYPE_AAAA = 1, 28

Request = namedtuple("Request", "method path headers body")


def _in_background(function, *arguments):
    def run():
        with contextlib.suppress(OSError):  # A peer may leave at any time.
            function(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Resolver:
    """NAMES maps a name to a loopback address, to a list of them, or to None for no answer.

    Other names do not exist. `asked` lists every name that came in, and `address` is the value
    for the agent's `proxy.resolver`. Names in `truncated` get no whole answer over UDP.
    """

    def __init__(self, names=()):
        self.names, self.asked, self.truncated = dict(names), [], set()
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((LOOPBACK, 0))
        self.address = "%s:%d" % self.socket.getsockname()
        self.thread = _in_background(self._serve)

    def _serve(self):
        while True:
            query, peer = self.socket.recvfrom(512)
            if not query:
                return
            answer = self.answer(query)
            if answer and self.asked[-1] in self.truncated:
                self.socket.sendto(query[:2] + b"\x83\x80" + query[4:], peer)
            elif answer:
                self.socket.sendto(answer, peer)

    def answer(self, query):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode().lower())
            at += 1 + query[at]
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        self.asked.append(name)
        addresses, records = self.names.get(name, []), []
        if addresses is None:
            return None
        for address in [addresses] if isinstance(addresses, str) else addresses:
            assert address == "::1" or address.startswith("127."), "only loopback may be named"
            family, its_kind = (
                (socket.AF_INET6, TYPE_AAAA) if ":" in address else (socket.AF_INET, TYPE_A)
            )
            data = socket.inet_pton(family, address)
            if kind == its_kind:
                records.append(struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(data)) + data)
        flags = 0x8180 if name in self.names else 0x8183
        counts = struct.pack("!5H", flags, 1, len(records), 0, 0)
        return query[:2] + counts + query[12 : at + 5] + b"".join(records)

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()


class Server:
    """Calls SERVE(socket) in a thread for each connection, and counts them in `connections`."""

    def __init__(self, serve, address=LOOPBACK, port=0):
        self.serve, self.connections = serve, 0
        self.socket = socket.create_server((address, port), backlog=1024)
        self.port = self.socket.getsockname()[1]
        self.address = f"{address}:{self.port}"
        self.thread = _in_background(self._accept)

    def _accept(self):
        while True:
            connection = self.socket.accept()[0]
            self.connections += 1
            _in_background(self._serve, connection)

    def _serve(self, connection):
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.serve(connection)

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()


def copy_stream(source, sink):
    """Copies until SOURCE ends, and then ends SINK's direction."""
    while data := source.recv(65536):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


class EchoServer(Server):
    """Sends GREETING, and then all that it gets."""

    def __init__(self, greeting=b"", **options):
        def serve(connection):
            connection.sendall(greeting)
            copy_stream(connection, connection)

        super().__init__(serve, **options)


class Certificate:
    """A self-signed certificate for NAMES in FOLDER. Clients trust `file`.

    rustls takes one only with IS_AUTHORITY false.
    """

    def __init__(self, folder, *names, is_authority=True):
        self.file, key = (folder / f"{names[0]}.{kind}" for kind in ("crt", "key"))
        alternatives = ",".join(("IP:" if name[0].isdigit() else "DNS:") + name for name in names)
        subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
            + ["-subj", f"/CN={names[0]}", "-addext", f"subjectAltName={alternatives}"]
            + ([] if is_authority else ["-addext", "basicConstraints=critical,CA:FALSE"])
            + ["-keyout", key, "-out", self.file],
            check=True,
            capture_output=True,
            timeout=host.DEADLINE_S,
        )
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.file, key)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _read_body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0] or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return body

    def _respond(self):
        request = Request(self.command, self.path, self.headers, self._read_body())
        self.server.requests.append(request)
        status, headers, body = self.server.answer(request)
        self.send_response(status)
        if isinstance(body, (str, bytes)):
            body = body.encode() if isinstance(body, str) else body
            headers, body = {"Content-Length": len(body), **headers}, [body]
        else:
            self.close_connection = True
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in body if self.command != "HEAD" else ():
            self.wfile.write(piece)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _respond

    def log_message(self, *arguments):
        pass


class WebServer(Server):
    """HTTP, or HTTPS with a CERTIFICATE. `requests` lists each Request that came in.

    PAGES maps a path without its query to a reply, or is a function from a Request to one. A
    reply is a body, (status, headers, body), None for 404, or a function from a Request to a
    reply. A body is text, bytes, or an iterator of bytes that is sent as it comes.
    """

    def __init__(self, pages=None, certificate=None, **options):
        self.pages = {"/": "hello\n"} if pages is None else pages
        self.certificate, self.requests = certificate, []
        super().__init__(self._handle, **options)

    def _handle(self, connection):
        if self.certificate:
            connection = self.certificate.context.wrap_socket(connection, server_side=True)
        with connection:
            _Handler(connection, (LOOPBACK, 0), self)

    def answer(self, request):
        reply = self.pages if callable(self.pages) else self.pages.get(request.path.split("?")[0])
        reply = reply(request) if callable(reply) else reply
        if reply is None:
            return 404, {}, "no such page\n"
        return reply if isinstance(reply, tuple) else (200, {}, reply)


def read_head(connection):
    """Returns an HTTP head as text, and reads nothing past it."""
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head.decode("latin-1")


class UpstreamProxy(Server):
    """Takes CONNECT and plain requests for any host to that port of 127.0.0.1, if PORTS has it.

    `heads` lists the heads that came in. CREDENTIALS is the Proxy-Authorization that it demands.
    """

    def __init__(self, ports, credentials=None, **options):
        self.ports, self.credentials, self.heads = ports, credentials, []
        super().__init__(self._handle, **options)

    def _handle(self, client):
        head = read_head(client)
        if not head:
            return
        self.heads.append(head)
        method, target, rest = head.split(" ", 2)
        url = urlsplit("//" + target if method == "CONNECT" else target)
        if self.credentials and f"\r\nProxy-Authorization: {self.credentials}\r\n" not in head:
            client.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        elif url.port not in self.ports:
            client.sendall(b"HTTP/1.1 403 Not that port\r\nContent-Length: 0\r\n\r\n")
        else:
            with socket.create_connection((LOOPBACK, url.port)) as server:
                if method == "CONNECT":
                    client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
                else:
                    path = url.path + ("?" + url.query if url.query else "")
                    server.sendall(f"{method} {path} {rest}".encode("latin-1"))
                sending = _in_background(copy_stream, client, server)
                copy_stream(server, client)
                sending.join()


def free_port():
    """A port of 127.0.0.1 that nothing listens on."""
    with socket.create_server((LOOPBACK, 0)) as reserved:
        return reserved.getsockname()[1]

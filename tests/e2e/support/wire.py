# SPDX-License-Identifier: MIT
"""A client written from docs/protocol.md."""
import contextlib
import json
import os
import socket
import struct

from . import host
from .process import Stream

SHOW, GRANT, OVERLAY, LAYER = 0, 3, 6, 7
SPEC_OVERLAY, ALL_RIGHTS = 64, 7


def frame(body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return struct.pack(">I", len(body)) + body


class Connection:
    def __init__(self, sock):
        self.socket = sock
        self.socket.settimeout(host.DEADLINE_S)
        self.fds = []

    def send(self, kind, fds=(), **fields):
        socket.send_fds(self.socket, [frame({"kind": kind, "fds": len(fds), **fields})], fds)

    def _read(self, size):
        data = b""
        while len(data) < size:
            more, fds, _, _ = socket.recv_fds(self.socket, size - len(data), 4)
            assert more, "the connection was closed"
            data += more
            self.fds += fds
        return data

    def receive(self, kind):
        message = json.loads(self._read(struct.unpack(">I", self._read(4))[0]))
        assert message["kind"] == kind, message
        assert message.get("fds", 0) == len(self.fds)
        return message

    def call(self, kind, reply, fds=(), **fields):
        self.send(kind, fds, **fields)
        return self.receive(reply)

    def bulk(self):
        with open(self.fds.pop(), "rb") as file:
            return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)

    def worker(self):
        return Connection(socket.socket(fileno=self.fds.pop()))

    def another(self):
        ours, theirs = socket.socketpair()
        with theirs:
            self.send("open", [theirs.fileno()])
        return Connection(ours)

    def assert_ended(self):
        assert self.socket.recv(1) == b""

    def close(self):
        self.socket.close()


@contextlib.contextmanager
def memfd(data):
    with open(os.memfd_create("bulk"), "wb", buffering=0) as file:
        file.write(data)
        yield file.fileno()


def start(worker, script, closing, **fields):
    """Returns the command's stdout."""
    ours, theirs = os.pipe()
    worker.send("exec", [theirs], argv=["sh", "-c", script], stdio="nfn", **{"cwd": "/", **fields})
    os.close(theirs)
    return Stream(closing(open(ours, "rb")).fileno())


@contextlib.contextmanager
def acting_as(identity):
    os.setgroups(identity.groups)
    os.setegid(identity.gid)
    os.seteuid(identity.uid)
    try:
        yield
    finally:
        os.seteuid(host.CALLER.uid)
        os.setegid(host.CALLER.gid)
        os.setgroups(host.CALLER.groups)


def connect(agent, identity, greeting="hello"):
    connection = Connection(socket.socket(socket.AF_UNIX))
    with acting_as(identity):
        connection.socket.connect(str(agent.socket))
    connection.greeting = connection.receive(greeting)
    return connection


def spec_of(*steps, flags=0, profile=b"{}"):
    """Each step is (kind, flags, path). The last lets Landlock allow everything."""
    packed = b""
    for kind, step_flags, path in (*steps, (GRANT, ALL_RIGHTS, "/")):
        name = os.fsencode(path)
        name += b"\0" * (8 - len(name) % 8)
        packed += struct.pack("=HHIQQ", kind, step_flags, 24 + len(name), 0, 0) + name
    header = struct.pack("=6I5Q", 1, flags, len(packed), 0, len(profile) + 1, *[0] * 6)
    return header + packed + profile + b"\0"


def ask_for(connection, spec, key=None, **fields):
    with memfd(spec) as fd:
        key = key or os.urandom(32).hex()
        connection.send("acquire", [fd], key=key, policy="own", workspace="/", **fields)


def listed(connection, kind, **fields):
    connection.call(kind, "list", **fields)
    return json.loads(connection.bulk())

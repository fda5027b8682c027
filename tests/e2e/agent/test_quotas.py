# SPDX-License-Identifier: MIT
"""A greedy, slow or silent user reaches a limit of their own, and others are served meanwhile."""
import contextlib
import ctypes
import os
import resource
import select
import socket
import struct
import subprocess
import threading

import pytest

from support import host
from support.process import wait_until
from support.wire import ask_for, connect, frame, listed, memfd, spec_of

pytestmark = pytest.mark.root


def assert_serves(agent, identity=host.OTHER_USER):
    with contextlib.closing(connect(agent, identity)) as connection:
        assert listed(connection, "sandboxes") == []


@pytest.mark.native
def test_connections_are_a_share_of_the_agents_descriptors(new_agent, closing):
    agent = new_agent().start()
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    silent = [closing(connect(agent, host.USER)) for _ in range(10)]
    refusal = closing(connect(agent, host.USER, "error")).greeting
    assert (refusal["code"], "10 connections" in refusal["message"]) == ("limit", True)
    assert closing(silent[0].another()).receive("error")["code"] == "limit"
    assert_serves(agent)
    silent.pop().close()
    listed(silent[0], "sandboxes")
    assert_serves(agent, host.USER)


@pytest.mark.native
def test_unfinished_frames_and_unread_replies_hold_up_nobody(agent, closing):
    deaf = closing(connect(agent, host.USER))
    deaf.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        for _ in range(10000):
            deaf.socket.send(frame({"kind": "dance"}) * 100)
    slow = [closing(connect(agent, host.USER)) for _ in range(70)]
    for connection in slow:
        with contextlib.suppress(ConnectionError):
            connection.socket.sendall(frame(b" " * (1 << 20))[:-1])
    refused = select.select([each.socket for each in slow], [], [], host.DEADLINE_S)[0]
    assert 0 < len(refused) < len(slow)
    assert next(c for c in slow if c.socket in refused).receive("error")["code"] == "limit"
    assert_serves(agent, host.USER)
    large = closing(connect(agent, host.OTHER_USER))
    large.socket.sendall(frame({"kind": "dance", "padding": " " * 1000000}))
    assert large.receive("error")["code"] == "unimplemented"


@pytest.mark.native
def test_workers_and_places_in_the_queue(new_agent, closing):
    agent = new_agent(pool={"max_user_workers": 2, "max_user_queue": 1}).start()
    holder, waiter, late = (closing(connect(agent, host.USER)) for _ in range(3))
    for _ in range(2):
        ask_for(holder, spec_of())
        held = holder.receive("lease")["sandbox"]
        closing(holder.worker())
    ask_for(waiter, spec_of(), timeout_ms=1)
    assert "max_user_workers" in waiter.receive("error")["hint"]
    ask_for(waiter, spec_of())
    assert listed(waiter, "pool_status")["waiting"] == 1
    ask_for(late, spec_of())
    assert "max_user_queue" in late.receive("error")["message"]
    other = closing(connect(agent, host.OTHER_USER))
    ask_for(other, spec_of())
    other.receive("lease")
    closing(other.worker())
    holder.send("release", sandbox=held)
    waiter.receive("lease")
    closing(waiter.worker())


@pytest.mark.native
def test_a_connection_cannot_pile_up_leases_that_have_ended(agent, closing):
    connection, ids = closing(connect(agent, host.USER)), []
    for _ in range(17):
        ask_for(connection, spec_of())
        ids.append(connection.receive("lease")["sandbox"])
        closing(connection.worker())
        connection.call("destroy", "done", sandbox=ids[-1])
    connection.call("collect", "error", sandbox=ids[0], leaf=0)
    connection.call("collect", "denials", sandbox=ids[1], leaf=0)


@pytest.mark.native
def test_a_user_may_load_only_so_many_policies(new_agent, closing):
    connection = closing(connect(new_agent().start(), host.USER))
    with memfd(b"{}") as fd:
        for number in (*range(256), 0):
            connection.call("policy_put", "done", [fd], name=f"p{number}")
        assert connection.call("policy_put", "error", [fd], name="more")["code"] == "limit"


def lingering(listeners):
    """A socket whose last close() waits an hour for a peer that does not read."""
    made = socket.create_connection(listeners.tcp())
    made.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            made.send(bytes(65536))
    made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    return made


@pytest.mark.native
@pytest.mark.parametrize("way", ["announced", "unannounced", "nested", "unread", "refused"])
def test_a_lingering_socket_does_not_stall_the_agent(way, new_agent, listeners, closing):
    agent = new_agent().start()
    connection = closing(connect(agent, host.USER))
    sent = lingering(listeners)
    if way == "nested":
        ours, outer = socket.socketpair()
        with ours, sent:
            socket.send_fds(ours, [b"."], [sent.fileno()])
        sent = outer
    # While the agent is stopped, so that its copy is the last.
    with agent.paused(), sent:
        if way == "unread":
            connection.socket.sendall(b"\xff" * 8192)
        count = 9 if way == "refused" else 1
        request = frame({"kind": "policies", "fds": int(way != "unannounced")})
        socket.send_fds(connection.socket, [request], [sent.fileno()] * count)
    connection.socket.shutdown(socket.SHUT_WR)
    with contextlib.suppress(ConnectionResetError):
        while connection.socket.recv(4096):
            pass
    assert_serves(agent)


@pytest.mark.native
def test_the_timer_that_ends_such_waits_costs_no_caller_its_connection(new_agent, new_client):
    agent = new_agent().start()
    assert_serves(agent)
    ticks = new_client(agent).spawn(f"while kill -ALRM {agent.process.pid}; do :; done")
    # A signal must come while the agent is in a system call, so the two should run at once.
    os.sched_setaffinity(agent.process.pid, {min(os.sched_getaffinity(0))})
    os.sched_setaffinity(ticks.pid, {max(os.sched_getaffinity(0))})
    for _ in range(400):
        connect(agent, host.USER).close()
    ticks.close()


class SilentFile:
    """A file of FUSE, whose server lets only this process close it."""

    INIT, OPEN, FLUSH = 26, 14, 25

    def __init__(self, path):
        path.touch()
        subprocess.run(["modprobe", "fuse"], check=True)
        self.path, self.device = path, os.open("/dev/fuse", os.O_RDWR)
        self.ignored = threading.Semaphore(0)
        self.libc = ctypes.CDLL(None)
        options = f"fd={self.device},rootmode=100644,user_id=0,group_id=0"
        assert not self.libc.mount(b"silent", bytes(path), b"fuse", 0, options.encode())
        self.server = threading.Thread(target=self._serve, daemon=True)
        self.server.start()

    def _serve(self):
        bodies = {self.INIT: struct.pack("II56x", 7, 31), self.OPEN: bytes(16)}
        with contextlib.suppress(OSError):
            while True:
                request = os.read(self.device, 1 << 20)
                _, kind, unique, _, _, _, pid = struct.unpack_from("IIQQIII", request)
                if kind == self.FLUSH and pid != os.getpid():
                    self.ignored.release()
                    continue
                body = bodies.get(kind, b"")
                os.write(self.device, struct.pack("IiQ", 16 + len(body), 0, unique) + body)

    def close(self):
        force_and_detach = 3
        self.libc.umount2(bytes(self.path), force_and_detach)
        self.server.join()
        os.close(self.device)


@pytest.mark.guest
@pytest.mark.slow
def test_a_file_that_never_closes_stalls_neither_the_agent_nor_the_next(
    new_agent, new_folder, closing
):
    agent = new_agent(enforcer="landlock").start()
    silent = closing(SilentFile(new_folder() / "file"))
    connection = closing(connect(agent, host.USER))
    for _ in range(4):
        fd = os.open(silent.path, os.O_RDONLY)
        connection.send("policy_put", [fd], name="never")
        os.close(fd)
        assert silent.ignored.acquire(timeout=host.DEADLINE_S)
        assert connection.receive("error")["code"] == "protocol"
    assert "do not close" in closing(connect(agent, host.USER, "error")).greeting["message"]
    assert_serves(agent)
    agent.kill()
    wait_until(lambda: select.select([connection.socket], [], [], 0)[0], "the connection ends")
    assert_serves(agent.start(), host.USER)

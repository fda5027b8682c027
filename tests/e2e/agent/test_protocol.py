# SPDX-License-Identifier: MIT
"""The messages of docs/protocol.md, and what both sockets do with bad frames."""
import contextlib
import json
import os
import signal
import socket
import struct
from pathlib import Path

import pytest

from support import host
from support.client import Client
from support.process import wait_until
from support.wire import Connection, ask_for, frame, memfd, spec_of, start

pytestmark = pytest.mark.any_kernel


@pytest.fixture(scope="module")
def box(agent, prefix, new_folder):
    with contextlib.closing(Client(prefix, new_folder(), host.CALLER, agent)) as client:
        client.sandbox = client.ctl("create").ok().strip()
        yield client
        client.ctl("destroy", client.sandbox).ok()


@pytest.fixture
def control(agent, closing):
    connection = closing(Connection(socket.socket(socket.AF_UNIX)))
    connection.socket.connect(str(agent.socket))
    connection.hello = connection.receive("hello")
    return connection


@pytest.fixture
def worker(control, box, closing):
    lease = control.call("attach", "lease", sandbox=box.sandbox)
    connection = closing(control.worker())
    connection.profile = json.loads(lease["profile"])
    return connection


@pytest.fixture(params=["control", "worker"])
def peer(request):
    connection = request.getfixturevalue(request.param)
    connection.name = request.param
    return connection


def assert_serves(peer):
    request = "policies" if peer.name == "control" else "jobs"
    assert peer.call(request, "list", id=[1])["id"] == [1]
    assert isinstance(json.loads(peer.bulk()), list)


def test_a_command_runs_and_its_denials_are_collected(control, worker, box, closing):
    assert (control.hello["protocol"], control.hello["enforcer"]) == (1, box.enforcer)
    script = "echo $A $PWD; echo >../outside/file"
    out = start(worker, script, closing, id="x", cwd=worker.profile["workspace"], env=["A=1"])
    result = worker.receive("exit")
    assert (result["id"], result["exit_code"], result["limits_hit"]) == ("x", 2, [])
    assert out.rest() == f"1 {box.workspace}\n"
    denials = control.call("collect", "denials", sandbox=box.sandbox, leaf=result["leaf"])
    assert [denial["op"] for denial in denials["denials"]] == ["write"] * control.hello["reports"]


def test_jobs_bulk_arguments_and_lists(worker):
    with memfd(json.dumps({"argv": ["echo", "bulky"]}).encode()) as fd:
        job = worker.call("job_start", "done", [fd], cwd="/", bulk=True)["job"]
    assert worker.call("job_wait", "exit", job=job)["job"] == job
    assert worker.call("job_output", "output", job=job, stream=1, offset=1)["offset"] == 6
    assert worker.bulk() == b"ulky\n"
    worker.call("jobs", "list")
    entry = {"job": job, "command": "echo bulky", "running": False, "exit_code": 0}
    assert json.loads(worker.bulk()) == [entry]


def test_a_request_overtakes_one_that_waits(worker, closing):
    start(worker, "echo up; exec sleep 600", closing, id=1).until("up\n")
    assert worker.call("ping", "done", id=2)["id"] == 2
    assert worker.call("exec", "error", argv=["true"], cwd="/")["code"] == "protocol"
    result = worker.call("signal", "exit", signal=15)
    assert (result["id"], result["signal"]) == (1, 15)


def test_a_spec_is_asked_for_and_checked(control, box, closing):
    bucket = {"key": "k" * 64, "policy": "own", "workspace": "/"}
    control.call("acquire", "need_spec", **bucket)
    # A sandbox that may read everything under landlock. Under bpf it lacks its table.
    step = struct.pack("=HHIQQ8s", 3, 1, 32, 0, 0, b"/")
    spec = struct.pack("=6I5Q", 1, 0, len(step), 0, 3, *[0] * 6) + step + b"{}\0"
    with memfd(spec[:-1]) as fd:
        assert control.call("acquire", "error", [fd], **bucket)["code"] == "protocol"
    with memfd(spec) as fd:
        lease = control.call("acquire", "error" if box.bpf else "lease", [fd], **bucket)
    if box.bpf:
        assert lease["code"] == "invalid"
        return
    leased = closing(control.worker())
    assert start(leased, "echo own", closing).rest() == "own\n"
    leased.receive("exit")
    control.send("release", sandbox=lease["sandbox"], dirty=True)
    leased.assert_ended()


BROKEN_FRAMES = [
    struct.pack(">I", (1 << 20) + 1),
    b"\xff\xff\xff\xff",
    frame(b""),
    frame(b"not JSON"),
    frame(b'{"kind": "ping"} and more'),
    frame('{"kind": "ping", "name": "é" /* only strict JSON */}'.encode()),
    frame(b'{"kind": "ping", "deep": ' + b"[" * 100 + b"]" * 100 + b"}"),
    frame(["ping"]),
    frame({"kind": 1}),
    frame({"kind": "ping", "id": "x" * 300}),
    frame({"kind": "ping", "fds": 1}),
]


def test_a_broken_frame_ends_only_its_connection(peer, closing):
    for data in BROKEN_FRAMES:
        spare = closing(peer.another())
        spare.socket.sendall(data)
        assert spare.receive("error")["code"] == "protocol", data
        spare.assert_ended()
    assert_serves(peer)


BAD_REQUESTS = {
    "control": [
        ("protocol", "attach", {}),
        ("protocol", "attach", {"sandbox": 7}),
        ("protocol", "attach", {"sandbox": "a\0b"}),
        ("protocol", "collect", {"sandbox": "a", "leaf": -1}),
        ("protocol", "tail", {"follow": "yes"}),
        ("protocol", "policy_put", {"name": "lacks-a-memfd"}),
        ("not_found", "attach", {"sandbox": "absent"}),
    ],
    "worker": [
        ("protocol", "exec", {"argv": ["true"]}),
        ("protocol", "exec", {"argv": "true", "cwd": "/"}),
        ("protocol", "exec", {"argv": [], "cwd": "/"}),
        ("protocol", "exec", {"argv": ["true"], "cwd": "/", "env": [1]}),
        ("protocol", "exec", {"argv": ["true"], "cwd": "/", "timeout_ms": 1.5}),
        ("protocol", "exec", {"argv": ["true"], "cwd": "/", "stdio": "nn"}),
        ("protocol", "exec", {"argv": ["true"], "cwd": "/", "stdio": "nfn"}),
        ("protocol", "exec", {"cwd": "/", "bulk": True}),
        ("protocol", "read", {"cwd": "/", "path": "lacks-a-socket"}),
        ("not_found", "job_wait", {"job": 999}),
    ],
}


def test_a_bad_request_ends_only_itself(peer):
    on_both = [("unimplemented", "dance", {}), ("protocol", "open", {})]
    for number, (code, kind, fields) in enumerate(on_both + BAD_REQUESTS[peer.name]):
        error = peer.call(kind, "error", id=number, **fields)
        assert (error["id"], error["code"]) == (number, code), (kind, fields, error)
    assert_serves(peer)


def test_frames_may_be_split_joined_and_of_the_largest_size(peer):
    requests = [frame({"kind": "dance", "id": number}) for number in range(3)]
    for byte in requests[0]:
        peer.socket.sendall(bytes([byte]))
    largest = frame(b'{"kind": "dance", "id": 3'.ljust((1 << 20) - 1) + b"}")
    peer.socket.sendall(requests[1] + requests[2] + largest)
    assert [peer.receive("error")["id"] for _ in range(4)] == [0, 1, 2, 3]


def test_an_error_is_not_answered(peer, closing):
    spare = closing(peer.another())
    spare.send("error", code="io", message="from a client")
    spare.assert_ended()


def test_end_of_file_is_clean(peer, closing):
    for data in (b"", frame({"kind": "ping"})[:7]):
        spare = closing(peer.another())
        spare.socket.sendall(data)
        spare.socket.shutdown(socket.SHUT_WR)
        spare.assert_ended()
    assert_serves(peer)


def test_end_of_file_kills_the_connections_command(worker, closing):
    spare = worker.another()
    out = start(spare, "setsid sleep 600 & echo up; exec sleep 600", closing)
    out.until("up\n")
    spare.close()
    assert out.rest() == ""
    worker.call("ping", "done")


def test_an_error_is_never_answered(peer, closing):
    # Otherwise two of a server's own sockets, once joined, would answer each other for ever.
    other = closing(peer.another())
    other.send("error", code="io", message="no request")
    other.assert_ended()
    assert_serves(peer)


def test_a_frame_of_too_many_values_is_refused(peer):
    peer.socket.sendall(frame(b'{"kind":"ping","a":[%s{}]}' % (b"{}," * 100000)))
    assert "values" in json.dumps(peer.receive("error"))


def test_replies_that_are_not_read_have_a_limit(worker, closing):
    argv = ["head", "-c", "1M", "/dev/zero"]
    job = worker.call("job_start", "done", argv=argv, cwd="/")["job"]
    worker.call("job_wait", "exit", job=job)
    other = closing(worker.another())
    for _ in range(20):
        worker.send("job_output", job=job, stream=1)
        other.call("ping", "done")
    for _ in range(9):
        worker.receive("output")
        assert len(worker.bulk()) == 1 << 20
    for _ in range(11):
        assert "unread" in json.dumps(worker.receive("error"))
    worker.call("job_output", "output", job=job, stream=1)


@pytest.mark.native
def test_a_kept_sandbox_is_not_reset_if_its_client_leaves_first(control, closing):
    ask_for(control, spec_of())
    lease = control.receive("lease")
    sandbox, pid = lease["sandbox"], lease["pid"]
    with contextlib.closing(control.worker()) as first:
        first.call("folder", "folder", path="/tmp")
        folder = first.fds.pop()
        os.mkdir("restored", dir_fd=folder)
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "its stop")
    control.call("keep", "done", sandbox=sandbox)
    os.kill(pid, signal.SIGCONT)
    control.call("attach", "lease", sandbox=sandbox)
    closing(control.worker()).call("ping", "done")
    assert os.stat("restored", dir_fd=folder)
    os.close(folder)
    control.call("destroy", "done", sandbox=sandbox)

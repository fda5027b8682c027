# SPDX-License-Identifier: MIT
"""File operations: `sbxctl fs`, and the wire messages where a case needs no more than those."""
import contextlib
import functools
import json
import os
import random
import select
import socket
import struct
import subprocess

import pytest

from support import host
from support.client import Client

pytestmark = pytest.mark.any_kernel


class Wire:
    """A connection to an agent or a worker."""

    def __init__(self, connection, **defaults):
        self.connection, self.defaults, self.fds = connection, defaults, []
        connection.settimeout(host.DEADLINE_S)

    def send(self, kind, fds=(), **fields):
        message = {"kind": kind, "fds": len(fds), **self.defaults, **fields}
        body = os.fsencode(json.dumps(message, default=str, ensure_ascii=False))
        socket.send_fds(self.connection, [struct.pack(">I", len(body)) + body], fds)

    def _take(self, size):
        data = b""
        while len(data) < size:
            more, fds, _, _ = socket.recv_fds(self.connection, size - len(data), 4)
            assert more, "the connection was closed"
            data, self.fds = data + more, self.fds + fds
        return data

    def receive(self):
        return json.loads(os.fsdecode(self._take(*struct.unpack(">I", self._take(4)))))

    def call(self, kind, **fields):
        self.send(kind, **fields)
        return self.receive()

    def done(self, kind, **fields):
        reply = self.call(kind, **fields)
        assert reply["kind"] == "done", reply
        return reply

    def paths(self, kind, **fields):
        return [entry["path"] for entry in self.done(kind, **fields)["entries"]]

    def begin(self, kind, **fields):
        """Starts a read or a write, and returns the socket for its content."""
        own, other = socket.socketpair()
        with other:
            self.send(kind, [other.fileno()], **fields)
        own.settimeout(host.DEADLINE_S)
        return own

    def code(self, kind, **fields):
        """Returns the error's code, or "done". A write's content is "new"."""
        if kind not in ("read", "write"):
            return self.call(kind, **fields).get("code", "done")
        with self.begin(kind, **fields) as content:
            with contextlib.suppress(ConnectionError):
                content.sendall(chunk(b"new") + chunk(b"") if kind == "write" else b"")
            return self.receive().get("code", "done")

    def close(self):
        self.connection.close()


def chunk(data):
    return struct.pack(">I", len(data)) + data


class Sandbox:
    def __init__(self, client, policy=None):
        chosen = ["-p", client.policy(policy)] if policy else []
        self.client, self.id = client, client.ctl("create", *chosen).ok().strip()

    @functools.cached_property
    def wire(self):
        return self.connect()

    def connect(self):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.client.agent.socket))
            agent = Wire(connection)
            agent.receive()
            assert agent.call("attach", sandbox=self.id)["kind"] == "lease"
        return Wire(socket.socket(fileno=agent.fds[0]), cwd=self.client.workspace)

    def fs(self, *args, input=b"", **options):
        return self.client.start_ctl("fs", self.id, *args, **options).finish(input)

    def json(self, *args):
        return json.loads(self.fs(*args, "--json").ok())

    def close(self):
        if "wire" in vars(self):
            self.wire.close()
        self.client.ctl("destroy", self.id)


@pytest.fixture(scope="module")
def box(prefix, new_folder, agent):
    """One sandbox of an ordinary user for most tests, each of which keeps to its own names."""
    with contextlib.closing(Client(prefix, new_folder(host.USER), host.USER, agent)) as client:
        for name in (".env", "vault/key", "frozen/file", "kept", "guarded/in/key"):
            client.write(name, "secret\n")
        single = client.write(client.outside / "single", "old content")
        client.write(client.outside / "other")
        rules = {
            "deny_read": ["**/.env*", "vault", "guarded/in/key"],
            "deny_write": ["frozen", "kept"],
            "write": [single, client.mkdir(client.outside / "second")],
        }
        with contextlib.closing(Sandbox(client, {"fs": rules, "env": {"set": {"A": "b"}}})) as made:
            yield made


def names(folder):
    return sorted(os.listdir(folder))


def test_content_is_exact(box):
    data = random.Random(1).randbytes(300_000)
    box.fs("write", "-r", "exact/a/data", input=data, umask=0o027).ok()
    path = box.client.path("exact/a/data")
    assert path.read_bytes() == data
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o640, 0o750)
    assert os.fsencode(box.fs("read", path).ok()) == data
    box.client.write("exact/text", "abcdef")
    for most, reply in ((3, ("abc", True)), (6, ("abcdef", False))):
        shown = box.json("read", "exact/text", "--max-bytes", str(most))
        assert (shown["content"], shown["cut"]) == reply


def test_a_write_keeps_the_mode_and_the_symlink(box):
    target = box.client.write("keep/real/tool", "old", 0o751)
    link = box.client.path("keep/link")
    link.symlink_to("real/tool")
    with target.open() as reader:
        box.fs("write", "keep/link", "new text").ok()
        assert reader.read() == "old"
    box.fs("edit", "keep/link", "new", "next").ok()
    assert link.is_symlink() and names(target.parent) == ["tool"]
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("next text", 0o751)


@pytest.mark.root
def test_a_write_keeps_the_owner(box):
    path = box.client.write("shared", "longer than what comes", 0o666)
    os.chown(path, host.OTHER_USER.uid, host.OTHER_USER.gid)
    assert box.wire.code("write", path=path) == "done"
    assert (path.read_text(), path.stat().st_uid) == ("new", host.OTHER_USER.uid)


def test_an_edit_needs_exactly_one_occurrence(box):
    path = box.client.write("edit/file", "one\0aaa two two")
    for old, code in (
        ("three", "not_found"),
        ("two", "invalid"),
        ("aa", "invalid"),
        ("", "invalid"),
    ):
        assert box.wire.code("edit", path=path, old=old, new="x") == code
    box.wire.done("edit", path=path, old="aaa ", new="")
    assert path.read_text() == "one\0two two" and names(path.parent) == ["file"]


def test_edits_at_once_all_count(box, closing):
    path = box.client.write("together", "a b c d")
    wires = [closing(box.connect()) for _ in "abcd"]
    for wire, letter in zip(wires, "abcd"):
        wire.send("edit", path=path, old=letter, new=letter.upper())
    assert [wire.receive()["kind"] for wire in wires] == ["done"] * 4
    assert path.read_text() == "A B C D"


def test_an_unfinished_write_leaves_the_old_content(box, closing):
    old = box.client.write("half/old", "old")
    single = box.client.outside / "single"
    before = single.read_text()
    for path in (old, single, "half/new"):
        with box.wire.begin("write", path=path) as content:
            content.sendall(chunk(b"half"))
        assert box.wire.receive()["code"] == "protocol"
    wire = box.connect()
    content = closing(wire.begin("write", path=old))
    content.sendall(chunk(bytes(1 << 20)))
    wire.close()
    with contextlib.suppress(ConnectionResetError):
        assert content.recv(1) == b""
    assert (names(old.parent), old.read_text(), single.read_text()) == (["old"], "old", before)


@pytest.mark.guest
def test_a_full_disk_leaves_the_old_content(sbx, closing):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "small", sbx.outside], check=True)
    try:
        files = [sbx.write(sbx.outside / name, "old") for name in ("open/file", "single")]
        box = closing(Sandbox(sbx, {"fs": {"write": [files[0].parent, files[1]]}}))
        for path in files:
            box.fs("write", path, input=bytes(100_000)).failed(1, "io: ", "No space left")
            assert path.read_text() == "old"
        assert (names(sbx.outside), names(files[0].parent)) == (["open", "single"], ["file"])
    finally:
        subprocess.run(["umount", "--lazy", sbx.outside], check=True)


def test_a_single_granted_file_can_be_changed(box):
    single = box.client.outside / "single"
    assert box.wire.code("write", path=single) == "done"
    box.wire.done("edit", path=single, old="e", new="arro")
    assert single.read_text() == "narrow"
    assert names(single.parent) == ["other", "second", "single"]


def test_the_policy_refuses(box):
    client, outside = box.client, box.client.outside
    client.path("alias").symlink_to("vault/key")
    client.write("free")
    refused = [
        *[("read", {"path": path}) for path in (".env", "vault/key", "alias")],
        *[("write", {"path": path}) for path in (".env", "kept", "alias", "frozen/new")],
        *[("write", {"path": outside / name}) for name in ("other", "new")],
        *[("remove", {"path": path}) for path in (".env", "kept", "frozen/file")],
        *[("remove", {"path": path, "recursive": True}) for path in ("vault", "guarded")],
        *[("rename", {"from": path, "to": "moved"}) for path in (".env", "kept", "guarded")],
        *[("rename", {"from": "free", "to": to}) for to in ("kept", "frozen/new", outside / "new")],
        ("rename", {"from": "frozen/file", "to": "/tmp/moved"}),
        ("edit", {"path": "kept", "old": "secret", "new": "x"}),
        ("mkdir", {"path": "frozen/a/b", "recursive": True}),
        ("list", {"path": "vault"}),
        ("grep", {"pattern": ".", "path": ".env"}),
    ]
    codes = [(kind, fields, box.wire.code(kind, **fields)) for kind, fields in refused]
    assert [entry for entry in codes if entry[2] != "policy_denied"] == []
    for name in (".env", "vault/key", "frozen/file", "kept", "guarded/in/key"):
        assert client.read(name) == "secret\n"
    assert not client.path("moved").exists() and names(client.path("frozen")) == ["file"]
    assert box.wire.code("exists", path="free") == box.wire.code("read", path="kept") == "done"
    client.unconfined("cat .env alias && touch kept frozen/file ../outside/other").ok()
    outcome = box.fs("read", ".env", "--json").failed(1, "sbxctl: policy_denied: ", ".env")
    assert json.loads(outcome.out)["code"] == "policy_denied"
    assert box.wire.code("write", path=".env.local") == "policy_denied"
    seen = {(record["op"], record["target"]) for record in client.audit("-n", "200")}
    assert ("read", str(client.path(".env"))) in seen
    for path in ("kept", "frozen/new", ".env.local", outside / "new"):
        assert ("write", str(client.path(path))) in seen


def test_other_failures_are_io(box):
    client = box.client
    client.write("io/closed", mode=0)
    client.write("io/fixed", mode=0o444)
    client.write("io/locked/file").parent.chmod(0o555)
    os.mkfifo(client.path("io/fifo"))
    client.path("io/loop").symlink_to("loop")
    odd = ("io", "io/fifo", "io/loop", "io/closed", "io/no/file", "/dev/zero", "/proc/self/mem")
    failing = [
        *[(kind, {"path": path}) for kind in ("read", "write") for path in odd],
        *[("write", {"path": path}) for path in ("io/fixed", "io/locked/new")],
        *[("remove", {"path": path}) for path in ("io", "io/absent", "io/locked/file")],
        ("rename", {"from": "io/fixed", "to": "io/locked/new"}),
        ("mkdir", {"path": "io"}),
        ("stat", {"path": "io/absent"}),
        ("list", {"path": "io/fifo"}),
    ]
    codes = [(kind, fields, box.wire.code(kind, **fields)) for kind, fields in failing]
    assert box.wire.code("write", path="io/locked/file") == "done"
    client.path("io/locked").chmod(0o755)
    assert [entry for entry in codes if entry[2] != "io"] == []
    assert box.wire.code("read", path="/proc/self/status") == "done"


def test_bad_requests_end_only_themselves(box):
    assert box.wire.call("read", path="kept")["code"] == "protocol"
    assert box.wire.code("stat", path=1) == box.wire.code("stat", path="a\0b") == "protocol"
    assert box.wire.code("grep", pattern="(") == box.wire.code("glob", pattern="") == "invalid"
    assert box.wire.code("glob", pattern="*/" * 64) == "limit"
    assert box.wire.done("exists", path="absent", id=7) == {
        "kind": "done",
        "exists": False,
        "id": 7,
    }


def test_glob(box):
    for name in ("a.c", "é.c", "b.h", ".hidden.c", "a/x.c", "a/deep/y.c", "[1].h", "closed/z.c"):
        box.client.write(f"glob/{name}")
    box.client.path("glob/link").symlink_to("a")
    box.client.path("glob/closed").chmod(0)
    for pattern, expected in {
        "?.c": ["a.c", "é.c"],
        "[!a].?": ["b.h", "é.c"],
        r"\[[0-9]].h": ["[1].h"],
        "*/*.c": ["a/x.c"],
        "a/**": ["a/deep", "a/deep/y.c", "a/x.c"],
        "absent/*": [],
    }.items():
        found = box.wire.paths("glob", pattern=pattern, path="glob")
        assert found == [f"glob/{name}" for name in expected], pattern
    outcome = box.fs("glob", "glob/**/*.c")
    box.client.path("glob/closed").chmod(0o755)
    expected = (".hidden.c", "a.c", "a/deep/y.c", "a/x.c", "é.c")
    assert outcome.ok().split() == [f"glob/{name}" for name in expected]
    assert "skipped 1 " in outcome.err


def test_grep(box):
    client = box.client
    client.write("grep/a.c", "none\nhit 1\n\nlast hit 2")
    client.write("grep/sub/b.txt", "x" * 200_000 + "\n\udcff hit 3\nhit 4" + "é" * 2000 + "\n")
    client.write("grep/binary", "hit 5\n\0")
    client.write("grep/.git/file", "hit 6\n")
    client.path("grep/link").symlink_to("sub")
    os.mkfifo(client.path("grep/fifo"))
    found = box.wire.done("grep", pattern=r"hit \d", path="grep")
    assert [tuple(entry.values()) for entry in found["entries"]] == [
        ("grep/a.c", 2, "hit 1"),
        ("grep/a.c", 4, "last hit 2"),
        ("grep/sub/b.txt", 2, "\udcff hit 3"),
        ("grep/sub/b.txt", 3, "hit 4" + "é" * 997),
    ]
    assert (found["truncated"], found["skipped"]) == (False, 0)
    assert box.fs("grep", "^hit", "grep", "--include", "*.c").ok() == "grep/a.c:2:hit 1\n"
    assert box.wire.paths("grep", pattern="3", path="grep", include="sub/*") == ["grep/sub/b.txt"]
    found = box.wire.done("grep", pattern="secret", path="guarded")
    assert (found["entries"], found["skipped"]) == ([], 1)


def test_grep_reads_files_of_any_size_to_their_end(box):
    sizes = [4, 131_071, 131_072, 131_073, 262_144]
    for size in sizes:
        box.client.write(f"ends/{size}", "\n" * (size - 3) + "end")
    found = box.wire.done("grep", pattern="end", path="ends")["entries"]
    assert {hit["path"]: hit["line"] for hit in found} == {f"ends/{n}": n - 2 for n in sizes}
    # This file claims to be empty, and comes a page at a time.
    assert box.wire.paths("grep", pattern=r"\[stack\]", path="/proc/self/smaps")


def test_grep_follows_settings_in_the_pattern(box):
    box.client.write("settings", "a\nb\n")
    for pattern, lines in ("b*", [1, 2]), ("(*NOTEMPTY)b*", [2]), ("(*NO_JIT)b", [2]):
        found = box.wire.done("grep", pattern=pattern, path="settings")["entries"]
        assert [hit["line"] for hit in found] == lines


@pytest.mark.native
def test_grep_gives_the_same_on_several_threads_as_on_one(box, closing):
    """The default preset lets a search look ahead, and the box's deny_read rules do not."""
    client = box.client
    for n in range(300):
        client.write(f"many/{n // 200}/{n:03}", "none\n" * n + ("hit" if n % 50 == 7 else "end"))
    client.write("many/0/020-binary", "hit\n\0")
    client.write("many/0/021-closed", "hit\n", 0)
    client.write("many/0/022-empty", "")
    client.write("many/0/023-large", "none\n" * 30_000 + "hit")
    client.write("many/0/024-sub/file", "hit\n")
    client.write("many/1/250-trap", "a" * 60 + "!\n")
    os.mkfifo(client.path("many/0/025-fifo"))
    client.path("many/0/026-link").symlink_to("007")
    for name in "one", "two":
        unsearchable = client.write(f"many/2/{name}", "hit\n").parent
    unsearchable.chmod(0o444)
    ahead = closing(Sandbox(client))
    replies = {}
    for pattern in "hit", "^end$", "^$", "none", "^(a+)+$", "^(a+)+$|none":
        replies[pattern] = ahead.wire.call("grep", pattern=pattern, path="many")
        assert replies[pattern] == box.wire.call("grep", pattern=pattern, path="many")
    unsearchable.chmod(0o755)
    assert (len(replies["hit"]["entries"]), replies["hit"]["skipped"]) == (8, 2)
    assert len(replies["^end$"]["entries"]) == 294
    assert replies["none"]["truncated"] and replies["^(a+)+$|none"]["truncated"]
    assert "line 1 of many/1/250-trap" in replies["^(a+)+$"]["message"]


def test_names_are_exact_on_the_wire_and_escaped_by_sbxctl(box, terminal):
    name = "a\n\x1b[2J\udcff"
    path = box.client.write(f"odd/{name}", "\x1b[2J\tend\n", 0o640)
    os.utime(path, (0, 1.5))
    assert box.wire.paths("list", path="odd") == [name]
    assert box.fs("list", "odd").ok() == "a\\x0a\\x1b[2J\\xff\n"
    assert box.json("stat", f"odd/{name}") == {
        "path": "odd/a\\x0a\\x1b[2J\\xff",
        "type": "file",
        "mode": 0o640,
        "size": 9,
        "mtime_ms": 1500,
    }
    box.fs("read", path, stdout=terminal.slave).ok()
    assert terminal.line() == "\\x1b[2J\tend"


def test_remove_stays_in_its_tree(box):
    client = box.client
    precious = client.write("precious/file")
    box.fs("mkdir", "-r", "tree/a/b").ok()
    client.write("tree/a/b/file")
    for link in ("tree/a/out", "pointer"):
        client.path(link).symlink_to(precious.parent)
    for path in ("tree/a/..", "tree/.", ""):
        assert box.wire.code("remove", path=path, recursive=True) == "invalid"
    box.wire.done("remove", path="pointer/", recursive=True)
    box.fs("remove", "-r", "tree").ok()
    assert box.fs("exists", "tree").ok() == "false\n"
    assert precious.exists() and not client.path("pointer").is_symlink()


def test_rename_crosses_mounts(box):
    client = box.client
    os.utime(client.write("move/a", "content", 0o750), (0, 1000))
    box.fs("rename", "move/a", "move/b").ok()
    last = client.write(client.outside / "second/c", "replaced", 0o444)
    for source, target in (("move/b", "/tmp/b"), ("/tmp/b", last)):
        box.wire.done("rename", **{"from": source, "to": target})
        assert not box.wire.done("exists", path=source)["exists"]
    found = last.stat()
    assert (last.read_text(), found.st_mode & 0o777, found.st_mtime) == ("content", 0o750, 1000)
    assert box.wire.code("rename", **{"from": "move", "to": "/tmp/move"}) == "io"


@pytest.mark.parametrize("name, words", [("KILL", "signal 9"), ("STOP", "stopped")])
def test_a_signal_from_the_sandbox_gives_an_error(box, name, words):
    path = box.client.write(f"signal-{name}", "old")
    with box.wire.begin("write", path=path) as content:
        content.sendall(chunk(bytes(1 << 20)))
        # The sandbox's only other process, besides the worker, is the operation.
        script = f"""grep -qx sbx-worker /proc/1/comm && cd /proc && for pid in [0-9]*; do
            [ $pid = 1 ] || [ $pid = $$ ] || kill -{name} $pid; done"""
        box.client.ctl("exec", box.id, "--", "sh", "-c", script).ok()
        reply = box.wire.receive()
    assert reply["code"] == "io" and words in reply["message"]
    assert path.read_text() == "old"


def test_a_timeout_ends_only_the_operation(box):
    with box.wire.begin("write", path="late", timeout_ms=50):
        assert box.wire.receive()["code"] == "timeout"
    assert not box.wire.done("exists", path="late")["exists"]


def test_the_other_verbs_and_the_help(box):
    assert box.fs("get_env", "A").ok() == "b\n"
    assert box.client.ctl("fs", "--socket", box.client.agent.socket, box.id, "ping").ok() == ""
    assert "fs ID rename" in box.fs("--help").ok()
    assert "sbxctl fs ID read [OPTION...] PATH" in box.client.ctl("fs", "read", "--help").ok()
    box.fs("reed").failed(1, "reed", "fs ID read")


@pytest.mark.slow
def test_they_work_under_an_exec_allow_list_until_shutdown(sbx, closing):
    box = closing(Sandbox(sbx, {"exec": {"allow": []}}))
    box.fs("write", "file", "text").ok()
    assert box.fs("grep", "ex").ok() == "file:1:text\n"
    box.wire.done("ping")
    box.fs("shutdown").ok()
    assert box.wire.connection.recv(1) == b""


@pytest.mark.slow
def test_they_work_in_a_user_namespace(new_agent, new_client, closing):
    client = new_client(new_agent(host.USER, enforcer="landlock").start(), host.USER)
    path = client.write("file", "old", 0o640)
    client.write("secret")
    box = closing(Sandbox(client, {"fs": {"deny_read": ["secret"]}}))
    box.fs("write", path, "new").ok()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    box.fs("read", "secret").failed(1, "policy_denied: ")


@pytest.mark.slow
@pytest.mark.heavy
def test_a_large_file(box):
    data = random.Random(2).randbytes(1 << 20) * 80
    box.client.write("large", "").write_bytes(data)
    sbxctl = f"{box.client.prefix}/bin/sbxctl fs {box.id}"
    box.client.unconfined(f"{sbxctl} read large | {sbxctl} write copy").ok()
    assert box.client.path("copy").read_bytes() == data
    outcome = box.client.unconfined(f"({sbxctl} read large; echo $? >&2) | true")
    assert "Broken pipe" in outcome.err and outcome.err.endswith("\n1\n")
    for name in ("large", "copy"):
        box.client.path(name).unlink()


@pytest.mark.slow
def test_searches_have_limits(box):
    box.client.write("caps/short", "x\n" * 10_001)
    box.client.write("caps/long", ("\1" * 3000 + "\n") * 200)
    box.client.write("caps/trap", "a" * 60 + "!\n")
    found = box.wire.done("grep", pattern="x", path="caps/short")
    assert (len(found["entries"]), found["truncated"]) == (10_000, True)
    found = box.wire.done("grep", pattern=".", path="caps/long")
    assert 0 < len(found["entries"]) < 200 and found["truncated"]
    box.fs("grep", "^(a+)+$", "caps/trap").failed(1, "limit: ", "line 1 of caps/trap")


@pytest.mark.slow
@pytest.mark.native
def test_only_moving_data_outlasts_the_default_timeout(box, closing):
    stalled = closing(box.connect())
    with box.wire.begin("write", path="moving") as moving, stalled.begin("write", path="stalled"):
        for _ in range(60):
            if select.select([stalled.connection], [], [], 1)[0]:
                break
            moving.sendall(chunk(b"."))
        assert stalled.receive()["code"] == "timeout"
        moving.sendall(chunk(b"end") + chunk(b""))
        assert box.wire.receive()["kind"] == "done"
    assert box.client.read("moving").endswith(".end")

# SPDX-License-Identifier: MIT
"""The Python SDK's tests. test_sdks.py runs them on the installed wheel, in each TEST_WAY."""
import asyncio
import io
import os
import signal
import tarfile
import tempfile
import threading
import time
import unittest
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import sbx_sandbox as sbx
from sbx_sandbox._archive import unpack

WAY, PORT, FOLDERS = (os.environ[f"TEST_{name}"] for name in ("WAY", "PORT", "FOLDERS"))
CONNECT = ["ssh", "build-host", "sbxctl", "serve"] if WAY == "far" else None
BYTES = bytes(range(256)) * 40_000 + b'\n#5\n{"id": 1}\n'  # more than a window
PNG = b"\x89PNG\r\n\x1a\n\0"
HOLD = "mkfifo /tmp/up; sleep 1000 & until pgrep -x sleep >/dev/null; do :; done; echo up; wait"
IS_DEAD = "! pgrep -x sleep"
client = sbx.Client(CONNECT)
unittest.addModuleCleanup(client.close)


def new_folder() -> Path:
    folder, owner = Path(tempfile.mkdtemp(dir=FOLDERS)), os.stat(FOLDERS)
    os.chown(folder, owner.st_uid, owner.st_gid)
    return folder


def wait_until(condition: Callable[[], object]) -> None:
    """For the few changes that nothing announces."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Case(unittest.TestCase):
    def open(self, policy: sbx.Policy | None = None, **options: Any) -> sbx.Sandbox:
        self.folder = new_folder()
        box = sbx.Sandbox(policy, folder=self.folder, client=client, **options)
        self.addCleanup(box.close)
        return box


class Commands(Case):
    def test_a_result(self) -> None:
        box = self.open()
        box.files.mkdir("sub")
        r = box.commands.run("echo $A; pwd >&2; exit 3", env={"A": "é"}, cwd="sub")
        assert (r.exit_code, r.stdout, r.stderr) == (3, "é\n", f"{self.folder}/sub\n")
        assert r.raw["sandbox"] == box.id and not r.truncated
        assert box.commands.run(["printf", "%s", "$A\udcff"]).stdout_bytes == b"$A\xff"
        assert box.commands.run(["no-such-program"]).exit_code == 127
        assert box.commands.run("sleep 1000", timeout=0.05).timed_out
        long = box.commands.run("head -c 2000000 /dev/zero")
        assert (len(long.stdout_bytes), long.truncated) == (1 << 20, True)

    def test_policies_as_names_files_and_objects(self) -> None:
        file = new_folder() / "policy.json"
        file.write_text('{"extends": "read-only"}')
        policies: list[sbx.Policy] = ["read-only", file, str(file), {"extends": ["read-only"]}]
        for policy in policies:
            r = self.open(policy).commands.run(": >file")
            assert [(d.op, d.target, d.cause) for d in r.denials] == [
                ("write", f"{self.folder}/file", "no_grant")
            ]
        assert self.open().commands.run(": >file").exit_code == 0
        with self.assertRaisesRegex(sbx.InvalidError, "fss"):
            self.open({"fss": {}})

    def test_streams_keep_bytes_and_whole_characters(self) -> None:
        box = self.open()
        texts: list[str] = []
        r = box.commands.run("cat", stdin="€" * 2_000_000, on_stdout=texts.append)
        assert "".join(texts) == "€" * 2_000_000 and r.truncated
        with box.commands.start("cat", stdin=True) as process, ThreadPoolExecutor() as pool:
            read = pool.submit(lambda: b"".join(output.data for output in process))
            process.write(BYTES)
            process.close_stdin()
            assert read.result() == BYTES and process.wait().exit_code == 0
        assert box.commands.run("head -c 1", stdin=iter(lambda: b"x" * 9999, None)).stdout == "x"

    def test_output_that_is_not_read_holds_up_only_its_command(self) -> None:
        box = self.open()
        with box.commands.start("head -c 30000000 /dev/zero; : >done") as process:
            first = process.read()
            assert box.commands.run("sleep 0.3; test -e done").exit_code == 1
            assert first and len(first.data) + sum(len(o.data) for o in process) == 30_000_000
        assert box.files.exists("done")

    def test_a_terminal_and_signals(self) -> None:
        box = self.open()
        process = box.commands.start(
            "stty -echo size; read a; stty size; exec cat", pty=True, rows=5
        )
        seen = b""
        for wanted in (b"5 80", b"7 9"):
            while wanted not in seen:
                output = process.read()
                assert output
                seen += output.data
            process.resize(7, 9)
            process.write("\n")
        process.kill(signal.SIGTERM)
        assert process.wait().signal == signal.SIGTERM

    def test_an_exception_in_a_callback_kills_the_command(self) -> None:
        box = self.open()
        with self.assertRaises(ValueError):
            box.commands.run(HOLD, on_stdout=int)
        assert box.commands.run(IS_DEAD).exit_code == 0

    def test_jobs(self) -> None:
        box = self.open()
        with box.commands.watch_jobs() as feed:
            job = box.commands.background("cat; exec sleep 1000", stdin=b"up\xff")
            assert next(iter(feed))["kind"] == "started"
        assert job.output(wait=True) == job.output() == sbx.JobOutput(b"up\xff", 3, False)
        with self.assertRaises(sbx.TimedOutError):
            job.wait(0.01)
        assert box.commands.jobs()[0]["running"]
        box.commands.job(job.number).kill()
        assert job.output(3, wait=True).ended and job.wait().exit_code == 137

    def test_closing_ends_the_calls_under_way(self) -> None:
        box = self.open()
        process = box.commands.start("sleep 1000")
        box.close()
        for call in (process.wait, lambda: box.files.exists("a")):
            self.assertRaisesRegex(sbx.UnavailableError, "closed", call)


class Files(Case):
    def test_operations(self) -> None:
        files = self.open().files
        files.write("a/b.c", "one\ntwo\n")
        files.edit("a/b.c", "two", "three")
        files.rename(Path("a"), "d")
        assert files.read("d/b.c") == "one\nthree\n" and files.read("d/b.c", max_bytes=2) == "on"
        assert [(m.line, m.text) for m in files.grep("t.r", include="*.c")] == [(2, "three")]
        assert files.glob("**/*.c")[0].path.endswith("d/b.c") and files.stat("d/b.c").size == 10
        files.remove("d", recursive=True)
        files.write('odd\udcff"\\\n😀', b"")
        assert (
            [entry.path for entry in files.list()] == os.listdir(self.folder) == ['odd\udcff"\\\n😀']
        )

    def test_bytes_stay_bytes(self) -> None:
        files, copy = self.open().files, io.BytesIO()
        files.write("large", io.BytesIO(BYTES))
        files.read_to("large", copy)
        assert (self.folder / "large").read_bytes() == files.read_bytes("large") == BYTES
        assert copy.getvalue() == BYTES

    def test_a_write_that_fails_leaves_the_old_content(self) -> None:
        def source() -> Iterator[bytes]:
            yield BYTES
            raise KeyError

        files = self.open().files
        files.write("file", "old")
        self.assertRaises(KeyError, files.write, "file", source())
        assert files.read("file") == "old" and os.listdir(self.folder) == ["file"]

    def test_errors(self) -> None:
        box = self.open()
        with self.assertRaises(sbx.PolicyDeniedError) as caught:
            box.files.write(".envrc", BYTES)
        assert caught.exception.code == "policy_denied"
        self.assertRaises(sbx.InputOutputError, box.files.read, "absent")
        self.assertRaises(sbx.InvalidError, box.commands.run, "a\0b")
        self.assertRaises(sbx.UnimplementedError, client.call, "none")
        with self.assertRaises(sbx.NotFoundError) as missing:
            box.snapshot()
        assert "overlay" in missing.exception.hint

    def test_folders(self) -> None:
        box, local, deep = self.open(), new_folder(), "d" * 120 + "/é\udcff"
        for name in (deep, "run", ".git/config", ".vscode/tasks.json"):
            (local / name).parent.mkdir(exist_ok=True)
            (local / name).write_bytes(BYTES if name == deep else b"true")
        (local / "run").chmod(0o755)
        (local / "inside").symlink_to(deep)
        assert box.files.upload(local) == [".git", ".vscode"]
        script = "./run && ln run twin && ln -s /etc/passwd out && ln -s ../x up && mkfifo fifo"
        assert box.commands.run(script).exit_code == 0
        assert box.files.download(".", back := local / "back") == ["fifo", "out", "up"]
        assert sorted(os.listdir(back)) == ["d" * 120, "inside", "run", "twin"]
        assert (back / "inside").read_bytes() == BYTES and os.access(back / "twin", os.X_OK)
        self.assertRaisesRegex(sbx.InvalidError, "not empty", box.files.download, ".", back)
        self.assertRaises(sbx.LimitError, box.files.download, ".", local / "cut", max_bytes=9)
        self.assertRaises(sbx.PolicyDeniedError, self.open("read-only").files.upload, back)
        assert not (local / "cut").exists()

    def test_a_download_writes_nothing_outside_its_folder(self) -> None:
        for members in ([("../out", "")], [("link", "."), ("link/sub", "")]):
            parent, packed = new_folder(), io.BytesIO()
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for name, target in members:
                    member = tarfile.TarInfo(name)
                    member.type, member.linkname = (
                        tarfile.SYMTYPE if target else tarfile.REGTYPE
                    ), target
                    archive.addfile(member)
            self.assertRaises(sbx.InputOutputError, unpack, packed, f"{parent}/in", ())
            assert os.listdir(parent) == []

    def test_a_download_takes_no_more_than_its_archive_accounts_for(self) -> None:
        def header(name: str, kind: bytes = tarfile.REGTYPE, **extended: str) -> bytes:
            member = tarfile.TarInfo(name)
            member.type, member.pax_headers = kind, extended
            return member.tobuf()

        def unpacked(*headers: bytes) -> Path:
            unpack(io.BytesIO(b"".join(headers) + bytes(8192)), f"{parent}/in", ())
            return parent / "in"

        longer = {"GNU.sparse.realsize": "4096"}
        parent, nested = new_folder(), [header("d/" * n, tarfile.DIRTYPE) for n in range(1, 258)]
        for headers, why in [
            ([header("a", tarfile.REGTYPE, **longer), header("b")], "overlap"),
            ([header("a"), header("b", tarfile.FIFOTYPE, size="-1536")], "overlap"),
            ([tarfile.TarInfo.create_pax_global_header({"a": "b"}), header("a")], "global"),
            ([header("a/b/c")], "sent the name"),
            ([header("é\0")], "null"),
            (nested, "sent the name"),
        ]:
            self.assertRaisesRegex(sbx.InputOutputError, why, unpacked, *headers)
            assert os.listdir(parent) == []
        assert sorted(os.listdir(unpacked(*nested[:-1], header("é")))) == ["d", "é"]


class Sandboxes(Case):
    def test_overlays(self) -> None:
        box = self.open(workspace="overlay")
        box.files.write("file", "first\n")
        snapshot, twin = box.snapshot(), box.fork()
        twin.files.write("file", "twin\n")
        with sbx.Sandbox(snapshot=snapshot, client=client) as later:
            assert later.files.read("file") == box.files.read("file") == "first\n"
            later.discard()
        client.remove_snapshot(snapshot)
        assert [(c.path, c.change) for c in box.diff()] == [("file", "added")]
        assert b"+twin\n" in twin.patch() and os.listdir(self.folder) == []
        assert (twin.close() or {})["kept"]
        box.apply()
        assert (self.folder / "file").read_text() == "first\n"
        self.assertRaises(sbx.ConflictError, client.apply, twin.id)
        client.discard(twin.id)

    def test_code_keeps_its_state(self) -> None:
        box = self.open()
        assert box.run_code("x = 20; print('set')").stdout == "set\n"
        assert box.run_code("x + 1").value == "21"
        assert box.run_code(repr(PNG)).images == [sbx.Image("image/png", PNG)]
        failed = box.run_code("x", session="other").exception
        assert failed and failed.name == "NameError"
        assert box.run_code("print('x' in dir())", session=None).stdout == "False\n"
        assert box.run_code("echo $0", "sh").exit_code == 0

    def test_host_tools(self) -> None:
        def add(a: int, b: int) -> int:
            return a + b

        def leak() -> None:
            raise KeyError("a secret")

        policy = {"extends": "workspace", "tools": {"deny": ["host/hidden"]}}
        box = self.open(policy, tools={"add": add, "leak": leak, "hidden": add})
        assert box.run_code("sbx.call('host', 'add', a=1, b=2)").value == "3"
        assert box.run_code("[t['name'] for t in sbx.tools('host')]").value == "['add', 'leak']"
        with self.assertLogs("sbx_sandbox") as logged:
            for tool, words in (
                ("leak", "raised KeyError"),
                ("add", "missing"),
                ("hidden", "refused"),
            ):
                failed = box.run_code(f"sbx.call('host', {tool!r})").exception
                assert failed and words in failed.message and "secret" not in failed.message
        assert "a secret" in logged.output[0]

    def test_http(self) -> None:
        box = self.open({"extends": "workspace", "net": {"http": [f"POST localhost:{PORT}/"]}})
        response = box.http(f"http://localhost:{PORT}/", method="POST", body=BYTES)
        assert (response.status, response.headers["x-method"]) == (201, "POST")
        assert response.content == BYTES[::-1]
        self.assertRaises(sbx.PolicyDeniedError, box.http, f"http://localhost:{PORT}/")

    def test_questions_and_the_audit_feed(self) -> None:
        box = self.open(ask=lambda question: "once" if ".envrc" in question.target else "no")
        with box.audit(follow=True) as feed:
            assert box.commands.run(": >.envrc").exit_code == 0
            assert box.commands.run(": >.bashrc").exit_code != 0
            assert next(iter(feed))["target"] == f"{self.folder}/.bashrc"
        assert "start" in [record["op"] for record in box.audit(all=True)]
        process = self.open(ask=True).commands.start(": >.envrc")
        wait_until(client.questions)
        client.answer(client.questions()[0].number, "once")
        assert process.wait().exit_code == 0

    def test_a_missing_sbxctl(self) -> None:
        with mock.patch.dict(os.environ, PATH="/nowhere"):
            self.assertRaisesRegex(sbx.NotInstalledError, "make install", sbx.Sandbox)

    def test_a_kept_sandbox_outlasts_its_client(self) -> None:
        with sbx.Sandbox(
            folder=new_folder(), workspace="overlay", keep=True, name="mine", connect=CONNECT
        ) as first:
            first.files.write("file", "saved")
            snapshot, job = first.snapshot(), first.commands.background("sleep 1000")
        box = sbx.Sandbox(attach="mine", connect=CONNECT)
        assert box.commands.jobs()[job.number - 1]["running"]
        box.files.remove("file")
        box.restore(snapshot)
        client.remove_snapshot(snapshot)
        for twin in box.fork(), box.fork(keep=True):
            assert twin.files.read("file") == "saved"
            twin.discard()
        box.discard()
        self.assertRaises(sbx.NotFoundError, sbx.Sandbox, attach=first.id, connect=CONNECT)

    if CONNECT:

        def test_a_lost_connection(self) -> None:
            for number, words in (signal.SIGKILL, "status -9"), (signal.SIGSTOP, "silent"):
                pid = new_folder() / "pid"
                connect = ["sh", "-c", f'echo $$ >{pid}; exec "$@"', "sh", *(CONNECT or [])]
                with sbx.Sandbox(connect=connect, lost_after=1.5) as box:
                    box.files.write("file", "text")
                    process = box.commands.start("sleep 1000")
                    assert box.id in [each["id"] for each in client.workspaces()]
                    os.kill(int(pid.read_text()), number)
                    self.assertRaisesRegex(sbx.ConnectionLostError, words, process.wait)
                    self.assertRaises(sbx.ConnectionLostError, box.files.read, "file")
                wait_until(lambda: not os.path.exists(box.folder))
                assert client.workspaces() == []

        def test_what_ssh_says_is_in_the_error(self) -> None:
            with self.assertRaisesRegex(sbx.NotInstalledError, "no-sbxctl: not found"):
                sbx.Sandbox(connect=["ssh", "build-host", "no-sbxctl", "serve"])


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def test_calls_run_side_by_side_and_cancelling_kills(self) -> None:
        async def thread() -> bool:
            return threading.current_thread() is threading.main_thread()

        async with sbx.AsyncSandbox(folder=new_folder(), connect=CONNECT, tools=[thread]) as box:
            started = asyncio.Event()
            held = asyncio.create_task(box.commands.run(HOLD, on_stdout=lambda _: started.set()))
            await started.wait()
            runs = [box.commands.run(line) for line in ("cat /tmp/up", "echo both >/tmp/up")]
            assert (await asyncio.gather(*runs))[0].stdout == "both\n"
            assert (await box.commands.run(IS_DEAD)).exit_code == 1
            held.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await held
            assert (await box.commands.run(IS_DEAD)).exit_code == 0
            assert (await box.run_code("x = sbx.call('host', 'thread'); x")).value == "True"
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(box.run_code("while True: pass"), 0.1)
            assert (await box.run_code("x")).value == "True"
            await box.files.write("large", BYTES)
            async with await box.commands.start(["cat", "large"]) as process:
                assert b"".join([output.data async for output in process]) == BYTES
            await box.files.download(".", back := new_folder())
            assert await box.files.upload(back, "again") == []
            assert await box.files.read_bytes("again/large") == BYTES


unittest.main()

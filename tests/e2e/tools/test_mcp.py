# SPDX-License-Identifier: MIT
"""`sbxctl mcp`, through the official SDK and line by line."""
import itertools
import json
import os
import select
import signal

import pytest

from support import host
from support.mcp import Server, sdk_script
from support.network import WebServer
from support.process import wait_until


@pytest.mark.native
@pytest.mark.parametrize("mode, version", [("2026-07-28",) * 2, ("legacy", "2025-11-25")])
def test_the_official_client(sbx, mode, version):
    outcome = sbx.unconfined([*sdk_script("client.mjs"), mode, sbx.prefix / "bin/sbxctl", "mcp"])
    assert outcome.ok() == f"sbx {version}\n"


@pytest.mark.any_kernel
def test_a_denial_comes_in_words(sbx):
    secret = sbx.write("secret")
    sbx.write("plain")
    server = Server(sbx, "-p", sbx.policy({"fs": {"deny_read": ["secret"]}}))
    assert server.call("run_command", command="cat plain") == "Exit status 0.\n--- stdout\ntext\n"
    text = server.call("run_command", True, command="cat secret")
    assert "ask the user to change the policy" in text
    assert f'cat was denied: read {secret}, by the rule "fs.deny_read: secret"' in text
    assert server.call("file_read", True, path="secret").startswith("policy_denied: ")


@pytest.mark.native
def test_files_jobs_and_http(either, closing):
    web = closing(WebServer())
    server = Server(either, "-p", either.policy({"net": {"http": [f"GET localhost:{web.port}/"]}}))
    server.call("file_write", path="a/b.c", content="one\ntwo\n")
    server.call("file_edit", path="a/b.c", old="two", new="three")
    server.call("file_mkdir", path="d/e")
    server.call("file_rename", **{"from": "a/b.c", "to": "d/b.c"})
    assert server.call("file_read", path="d/b.c", offset=4) == "three\n"
    assert server.call("file_grep", pattern="t.r", include="*.c").endswith("d/b.c:2:three\n")
    assert server.call("file_glob", pattern="**/*.c").endswith("d/b.c\n")
    assert server.call("file_list", path="d").split() == ["b.c", "e/"]
    assert "10 bytes" in server.call("file_stat", path="d/b.c")
    server.call("file_remove", path="d", recursive=True)
    assert server.call("file_exists", path="d") == "false"

    assert "out" in server.call("run_command", command="cat; echo $A", stdin="ou", env={"A": "t"})
    long = server.call("run_command", command="yes é | head -c 300000; printf '\\377end'")
    assert "bytes are left out" in long and "\ufffdend" in long
    assert "timeout" in server.call("run_command", True, command="sleep 99", timeout_seconds=1)
    server.call("job_start", command="echo up; : >/tmp/up; exec sleep 1000")
    wait_until(lambda: server.call("job_output", job=1).startswith("up\n"), "the job has written")
    assert json.loads(server.call("job_list"))[0]["running"]
    server.call("job_kill", job=1)
    assert server.call("job_wait", True, job=1).startswith("Exit status 137.")

    url = f"http://localhost:{web.port}/"
    assert server.call("http_request", url=url).endswith("\n\nhello\n")
    assert "policy_denied" in server.call("http_request", True, url=url, method="POST")


@pytest.mark.native
def test_overlays_fork_apart_and_their_work_is_kept(either):
    server = Server(either)
    assert "overlay" in server.call("sandbox_diff", True)
    first = server.call("sandbox_create", workspace_kind="overlay")
    server.call("file_write", sandbox=first, path="file", content="first\n")
    snapshot = server.call("sandbox_snapshot", sandbox=first)
    fork = server.call("sandbox_fork", sandbox=first)
    server.call("file_write", sandbox=fork, path="file", content="fork\n")
    later = server.call("sandbox_create", snapshot=snapshot)
    for sandbox, text in ((first, "first"), (fork, "fork"), (later, "first")):
        assert f"+{text}\n" in server.call("sandbox_diff", sandbox=sandbox, patch=True)
    assert len(server.call("sandbox_list").splitlines()) == 4
    assert f"sbxctl apply {fork}" in server.call("sandbox_destroy", sandbox=fork)
    server.process.finish().ok()
    assert os.listdir(either.workspace) == []
    assert json.loads(either.ctl("snapshot", "list", "--json").ok()) == []
    either.ctl("apply", fork).ok()
    assert either.read("file") == "fork\n"


@pytest.mark.native
def test_a_model_cannot_choose_more_than_the_server_has(sbx):
    foreign = sbx.ctl("create", "--workspace", "overlay", "-C", sbx.outside).ok().strip()
    snapshot = sbx.ctl("snapshot", foreign).ok().strip()
    server = Server(sbx, "--workspace", "overlay")
    for arguments in (
        {"policy": "workspace"},
        {"workspace": "/"},
        {"workspace_kind": "direct"},
        {"snapshot": snapshot},
    ):
        server.call("sandbox_create", True, **arguments)
    server.call("run_command", True, sandbox=foreign, command="true")
    server.call("sandbox_destroy", True, sandbox=foreign)
    server.call("run_command", True, command=": >file", cwd=str(sbx.outside))
    own = server.call("sandbox_create")
    server.process.close()
    wait_until(lambda: own not in sbx.ctl("ps").ok(), "a killed server's sandbox has ended")
    sbx.ctl("destroy", foreign).ok()


@pytest.mark.native
def test_a_bad_message_ends_only_itself(sbx):
    server = Server(sbx)
    for line, code in (("{", -32700), ("[]", -32600), ('{"id": 1}', -32600)):
        assert server.say(line)["error"]["code"] == code
    for bad_id in ("null", "1.5", "NaN", "{}"):
        reply = server.say('{"id": %s, "method": "ping"}' % bad_id)
        assert (reply["id"], reply["error"]["code"]) == (None, -32600)
    many = '{"id": 1, "method": "ping", "params": [%s{}]}' % ("{}," * 1000000)
    assert "500000 values" in server.say(many)["error"]["message"]
    assert server.ask("resources/list")["error"]["code"] == -32601
    assert server.ask("tools/call", name="none")["error"]["code"] == -32602
    error = server.ask("ping", _meta={"io.modelcontextprotocol/protocolVersion": "1"})["error"]
    assert (error["code"], error["data"]["supported"][0]) == (-32022, "2026-07-28")
    for arguments in ({}, {"command": 1}, {"command": "a\0b"}, {"command": ":", "env": {"A": 1}}):
        assert server.call("run_command", True, **arguments).startswith("invalid: ")
    assert server.call("run_command", command="true", cwd=None) == "Exit status 0.\n"
    server.process.finish().ok()


@pytest.mark.native
def test_a_whole_number_may_have_a_fraction_of_zero(sbx):
    sbx.write("file", "0123456789")
    server = Server(sbx)
    assert server.call("file_read", path="file", offset=5.0) == "56789"
    for offset in (5.5, -1.0, 1e300, float("nan")):
        assert "valid integer" in server.call("file_read", True, path="file", offset=offset)
    server.call("job_start", command="exit 3")
    assert server.call("job_wait", True, job=1.0, timeout_seconds=5.0) == "Exit status 3.\n"
    assert server.say({"jsonrpc": "2.0", "id": 7.0, "method": "ping"})["id"] == 7


def run_request(server, command, **more):
    return server.request("tools/call", name="run_command", arguments={"command": command}, **more)


@pytest.mark.native
def test_a_batch_gets_one_line(sbx):
    server = Server(sbx)
    server.call("run_command", command="mkfifo /tmp/pipe")
    reader, writer = (run_request(server, line) for line in ("cat /tmp/pipe", "echo a >/tmp/pipe"))
    endless, ping = run_request(server, "sleep 1000"), server.request("ping")
    cancel = {"method": "notifications/cancelled", "params": {"requestId": float(endless["id"])}}
    replies = server.say([reader, endless, 1, cancel, ping, writer])
    by_id = {reply["id"]: reply for reply in replies}
    assert len(replies) == 4 and set(by_id) == {reader["id"], writer["id"], ping["id"], None}
    assert by_id[reader["id"]]["result"]["structuredContent"]["stdout"] == "a\n"
    assert by_id[None]["error"]["code"] == -32600

    server.send([{"jsonrpc": "2.0", "method": "notifications/initialized"}])
    assert len(server.say([server.request("ping") for _ in range(64)])) == 64
    assert "1 to 64" in server.say([ping] * 65)["error"]["message"]
    assert server.process.finish().ok() == ""


@pytest.mark.native
def test_progress_is_for_the_call_with_a_token_and_ends_with_it(sbx):
    server = Server(sbx)
    server.call("run_command", command="mkfifo /tmp/a /tmp/b")
    server.send(run_request(server, "cat /tmp/a"))
    long = run_request(server, "cat /tmp/b", _meta={"progressToken": "mine"})
    first, second = server.say(long)["params"], server.receive()["params"]
    assert first["progressToken"] == second["progressToken"] == "mine"
    assert first["progress"] < second["progress"]
    server.send(run_request(server, ": >/tmp/a; : >/tmp/b"))
    rest = [json.loads(line) for line in server.process.finish().ok().splitlines()]
    after = itertools.dropwhile(lambda message: message.get("id") != long["id"], rest)
    assert {message.get("method", "a reply") for message in after} == {"a reply"}


@pytest.mark.native
def test_a_signal_ends_a_server_whose_client_does_not_read(sbx):
    sbx.write("picture", b"GIF89a" + bytes(1 << 20))
    server = Server(sbx)
    server.send(server.request("tools/call", name="file_read", arguments={"path": "picture"}))
    assert select.select([server.process.out.fd], [], [], host.DEADLINE_S)[0]
    server.process.signal(signal.SIGTERM)
    assert server.process.popen.wait(host.DEADLINE_S) == 0

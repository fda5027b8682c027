# SPDX-License-Identifier: MIT
"""`sbxctl serve` line by line, and the interpreters that keep their state."""
import base64
import itertools
import json
import os
import re
import signal

import pytest

from support import host, mcp
from support.network import WebServer
from support.process import wait_until


class Server(mcp.Server):
    def __init__(self, client):
        self.process, self.ids = client.start_ctl("serve"), itertools.count(1)

    def reply_to(self, request):
        """Leaves the data of the call's events in `events`, by kind."""
        self.events = {}
        while (message := self.receive()).get("id") != request["id"]:
            if message.get("method") == "event" and message["params"]["call"] == request["id"]:
                kind, data = message["params"]["kind"], message["params"].get("data", "")
                self.events[kind] = self.events.get(kind, b"") + base64.b64decode(data)
        return message

    def begin(self, method, /, **params):
        self.send(
            request := {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        )
        return request

    def call(self, method, /, **params):
        reply = self.reply_to(self.begin(method, **params))
        assert "result" in reply, reply
        return reply["result"]

    def refusal(self, method, /, **params):
        return self.reply_to(self.begin(method, **params))["error"]

    def cell(self, code, language="python", **params):
        return self.call("cell", handle=1, language=language, code=code, **params)


def opened(client, **params):
    server = Server(client)
    server.id = server.call("open", **params)["id"]
    return server


@pytest.mark.native
def test_a_plain_client_uses_base64(lone_user):
    server = opened(lone_user)
    request = server.begin("run", handle=1, shell="cat", data="/wA=", more=True)
    server.send({"method": "input", "params": {"call": request["id"], "data": "Cg=="}})
    assert server.reply_to(request)["result"]["exit_code"] == 0
    assert server.events == {"stdout": b"\xff\0\n"}
    server.process.finish().ok()


@pytest.mark.native
def test_a_bad_message_ends_only_its_call(lone_user):
    server = opened(lone_user)
    running = server.begin("run", handle=1, shell="cat", more=True)
    inner = json.dumps(server.request("file_mkdir", handle=1, path="made")) + "\n"
    for line, code in ("{", -32700), ("[]", -32600), (f"#{len(inner)}\n{inner}{{", -32700):
        assert server.say(line)["error"]["code"] == code
    assert server.say({**running, "params": {"handle": 1}})["error"]["data"]["code"] == "invalid"
    assert server.refusal("none")["code"] == -32601
    for params in {"timeout": 1}, {"timeout_ms": -1}, {"env": {"A": 1}}, {"data": "*"}:
        assert server.refusal("run", handle=1, shell=": >made", **params)["code"] == -32602
    assert server.refusal("run", handle=9, shell=":")["data"]["code"] == "not_found"
    assert (
        server.refusal("policy_import", format="srt", file="/dev/stdin")["data"]["code"]
        == "invalid"
    )
    request = json.dumps(server.request("file_write", handle=1, path="made")).encode()
    server.process.popen.stdin.write(b"#5000000\n")
    for piece in [bytes(50_000)] * 100 + [request + b"\n"]:
        server.process.popen.stdin.write(piece)
    assert "4 MiB" in server.receive()["error"]["message"]
    server.send({"method": "cancel", "params": {"call": running["id"]}})
    assert server.reply_to(running)["error"]["data"]["code"] == "cancelled"
    assert os.listdir(lone_user.workspace) == []


@pytest.mark.native
@pytest.mark.parametrize("way", ["input", "output", "silence", signal.SIGTERM, signal.SIGKILL])
def test_when_the_client_goes_only_kept_sandboxes_stay(user, way):
    server = opened(user, scratch=True)
    kept, fork = server.call("open", keep=True)["id"], server.call("fork", handle=1)["id"]
    server.call("file_write", handle=1, path="file", data="AA==")
    server.begin("file_write", handle=2, path="half", data="AA==", more=True)
    server.begin("run", handle=1, shell="exec sleep 1000")
    if way == "silence":
        server.call("hello", silence_ms=100)
    elif way in ("input", "output"):
        (server.process.popen.stdin if way == "input" else server.process.popen.stdout).close()
    else:
        server.process.signal(way)
    server.process.popen.wait(host.DEADLINE_S)
    wait_until(lambda: not re.search(f"{server.id}|{fork}", user.ctl("ps").ok()), "they have ended")
    user.ctl("destroy", kept).ok()
    if way == signal.SIGKILL:
        opened(user, scratch=True).process.finish().ok()
    assert os.listdir(user.workspace) == os.listdir(user.home / ".local/state/sbx-scratch.v1") == []
    assert json.loads(user.ctl("workspace", "list", "--json").ok()) == []


@pytest.mark.native
def test_the_methods_that_the_sdks_do_not_wrap(user):
    server = opened(user)
    call = server.call
    text = call("policy_compose", policies=["strict"], deny_read=["a"])
    assert (
        call("policy_explain", policy=text, op="read", target=str(user.path("a")))["allowed"]
        is False
    )
    assert call("policy_check", policy=text)["policy_hash"]
    assert "strict" in call("policy_presets")["presets"]
    name = call("policy_load", file=str(user.write("served.json", '{"extends": "strict"}')))
    assert name in json.dumps(call("policy_list")) and "strict" in call("policy_show", name=name)
    assert call("policy_reload", name=name) == [] and call("policy_remove", name=name) is None
    assert "extends" in call("policy_init")
    srt = user.write("srt.json", '{"filesystem": {"denyRead": ["/opt/a"]}}')
    assert "/opt/a" in call("policy_import", format="srt", file=str(srt))
    assert (
        call("policy_learn", shell="echo hi")["exit_code"] == 0
        and server.events["stdout"] == b"hi\n"
    )
    call("run", handle=1, shell=f": >{user.outside}/file")
    assert str(user.outside) in call("policy_suggest", source=server.id)
    assert call("audit_summary", id=server.id)["denials"] == 1
    assert call("sandbox_env", handle=1, name="HOME") == str(user.home)
    assert server.id in json.dumps(call("sandbox_list")) and "sbx_sandboxes" in call("metrics")
    assert call("agent")["enforcer"] == call("doctor")["enforcer"] == user.enforcer
    assert call("pool_warm", count=1) == 1 <= call("pool_drain") and call("pool_status")["spawned"]
    assert call("snapshot_quota")["used"] == 0 and call("ask_forget", folder=".") == []
    assert server.refusal("tool_call", handle=1, server="none")["data"]["code"] == "not_found"
    call("sandbox_ping", handle=1), call("sandbox_shutdown", handle=1), call("close", handle=1)
    assert len(call("cache_list")) == len(call("cache_remove", folder=".")) == 1
    assert call("cache_prune") == []


@pytest.mark.native
def test_the_manual_has_every_method_and_parameter():
    source = "".join(path.read_text() for path in (host.SOURCE / "user/serve").iterdir())
    names = re.findall(r'\{ "(\w+)",\s+\w+,\s+(?:SHAPE|")', source) + re.findall(
        r'(\w+):\w!?[ "]', source
    )
    page = (host.SOURCE / "docs/serve.md").read_text()
    assert len(names) > 150 and [name for name in names if f"`{name}" not in page] == []


@pytest.mark.any_kernel
def test_each_cell_has_its_own_denials(sbx, closing):
    sbx.write("secret")
    web = closing(WebServer())
    policy = {"fs": {"deny_read": ["secret"]}, "net": {"allow": ["other.test"]}}
    server = opened(sbx, policy=str(sbx.policy(policy)))
    connect = f"import socket; socket.create_connection(('web.test', {web.port}))"
    for code, denied in [
        ("open('secret')", {"read"}),
        ("open('plain', 'w')", set()),
        (connect, {"connect"}),
        ("open('secret')", {"read"}),
    ]:
        result = server.cell(code)
        targets = str(sbx.path("secret")), "web.test"
        assert {d["op"] for d in result["denials"] if d["target"].startswith(targets)} == denied
        assert result["exit_code"] == len(denied), result
    assert (
        result["cell"]["number"] == 4 and result["cell"]["exception"]["name"] == "PermissionError"
    )


@pytest.mark.native
@pytest.mark.parametrize(
    "language, loop, stubborn, leave",
    [
        (
            "python",
            "while 1: pass",
            "import signal; signal.signal(2, signal.SIG_IGN)\nwhile 1: pass",
            "exit(3)",
        ),
        ("node", "for (;;);", "await new Promise(setImmediate); for (;;);", "process.exit(3)"),
    ],
    ids=["python", "node"],
)
def test_a_timeout_keeps_the_state_if_it_can(lone_user, language, loop, stubborn, leave):
    server = opened(lone_user, policy=str(lone_user.policy({"limits": {"timeout": "3s"}})))
    assert server.cell("x = 41", language)["cell"]["number"] == 1
    late = server.cell(loop, language, timeout_ms=100)
    assert (late["timed_out"], late["exit_code"], late["cell"]["ended"]) == (True, 124, False)
    assert server.cell("x + 1", language)["cell"]["value"] == "42"
    killed = server.cell(stubborn, language, timeout_ms=100)
    assert killed["timed_out"] and killed["cell"]["ended"]
    assert server.cell("x", language)["cell"]["exception"]["name"] in (
        "NameError",
        "ReferenceError",
    )
    left = server.cell(leave, language)
    assert (left["exit_code"], left["cell"]["ended"]) == (3, True)


@pytest.mark.native
def test_the_policys_timeout_is_for_each_cell(lone_user):
    server = opened(lone_user, policy=str(lone_user.policy({"limits": {"timeout": "1s"}})))
    assert server.cell("x = 1\nwhile 1: pass")["timed_out"]
    assert server.cell("x")["cell"]["value"] == "1"


@pytest.mark.native
def test_python_cells(lone_user):
    lone_user.write("sub/mine.py", "two = 2")
    server = opened(lone_user)
    code = "import asyncio, mine, os; await asyncio.sleep(0, (mine.two, os.environ['A']))"
    assert server.cell(code, cwd="sub", env={"A": "b"})["cell"]["value"] == "(2, 'b')"
    server.cell("print('a' * 300_000); os.system('echo child >&2; cat')")
    assert server.events == {"stdout": b"a" * 300_000 + b"\n", "stderr": b"child\n"}
    trace = server.cell("def f(): raise KeyError(1)\nf()")["cell"]["exception"]["traceback"]
    assert trace.count("File") == trace.count('File "<cell 3>"') == 2 and "raise KeyError" in trace
    assert server.cell("1 +")["cell"]["exception"]["name"] == "SyntaxError"
    assert (
        "malformed"
        in server.refusal(
            "cell", handle=1, language="python", code="os.write(4, b'{\\n'); os.read(3, 1)"
        )["message"]
    )
    assert "python and node" in server.refusal("cell", handle=1, language="sh", code=":")["message"]


@pytest.mark.native
def test_node_cells(lone_user):
    lone_user.write("mine.mjs", "export const two = 2; export default 3;")
    server = opened(lone_user)
    for code, value in [
        (
            "import three, { two as b } from './mine.mjs'\nimport * as os from 'os';\n"
            "[three, b, os.EOL]",
            "[ 3, 2, '\\n' ]",
        ),
        ("const a = (await import('./mine.mjs')).two; a + ` import('x')`", "\"2 import('x')\""),
        ("const a = require('path').sep; a", "'/'"),
        ("Promise.reject(new Error('later')); console.log('a'.repeat(300000))", None),
    ]:
        assert server.cell(code, "node")["cell"]["value"] == value
    assert server.events["stdout"] == b"a" * 300_000 + b"\n"
    assert server.cell("a", "node")["cell"]["number"] == 5


@pytest.mark.native
def test_mcp_has_sessions(lone_user):
    server = mcp.Server(lone_user)
    cell = {"language": "python", "session": "a"}
    assert "new session" in server.call("run_code", code="x = b'\\xff\\xd8\\xff'", **cell)
    result = server.result("run_code", code="display(x); len(x)", **cell)
    assert (
        result["structuredContent"]["value"] == "3"
        and "--- value\n3\n" in result["content"][0]["text"]
    )
    assert result["content"][1] == {"type": "image", "mimeType": "image/jpeg", "data": "/9j/"}
    assert "ZeroDivisionError" in server.call("run_code", True, code="1 / 0", **cell)
    assert "NameError" in server.call("run_code", True, code="x", language="python")

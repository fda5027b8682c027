# SPDX-License-Identifier: MIT
"""Calls from a sandbox to the MCP servers that --tools names."""
import json
import os
from pathlib import Path

import pytest
from support.client import PYTHON

SERVER = (Path(__file__).parents[1] / "support/tool_server.py").read_text()
SH_SERVER = r"""
while read -r line; do
    case $line in *'"id":'*)
        echo '{"result":{"tools":[{"name":"hello"}]},"id":'"${line##*:}" ;;
    esac
done
"""
ATTEMPT = """
import json
def attempt(function, *arguments, **more):
    try:
        return function(*arguments, **more)
    except sbx.Error as error:
        return f"{error.code}: {error}"
"""


def offer(client, *flags, **others):
    """Returns the options that offer the test's server as `demo`."""
    script = client.write(client.outside / "server.py", SERVER)
    arguments = [*PYTHON[1:], str(script), str(client.outside / "log"), *flags]
    demo = {"command": PYTHON[0], "args": arguments, "env": {"WORD": "${LANG}-${NONE:-x}"}}
    servers = json.dumps({"mcpServers": {"demo": demo, **others}})
    return ["--tools", client.write(client.outside / "tools.json", servers)]


def code(client, language, source, tools, *flags):
    """Runs a snippet under `strict`, and returns its stdout and its refusals."""
    policy = client.policy({"extends": ["strict"], "tools": tools, "limits": {"output": "4M"}})
    result = json.loads(client.ctl("code", "--json", "-p", policy, *flags, language, source).out)
    assert result["exit_code"] == 0, result
    return result["stdout"], refusals(result["denials"])


def refusals(denials):
    return {(denial["target"], denial["rule"]) for denial in denials if denial["op"] == "other"}


def attempts(client, calls, tools, *flags):
    source = ATTEMPT + f"print(json.dumps([{', '.join(f'attempt({call})' for call in calls)}]))"
    out, refused = code(client, "python", source, tools, *flags)
    return json.loads(out), refused


def logged(client):
    return [line.strip() for line in client.read(client.outside / "log").splitlines()]


@pytest.mark.parametrize("mode", ["host", pytest.param("private", marks=pytest.mark.native)])
def test_a_call_is_served_or_refused_and_reported(sbx, mode):
    servers = {"mcpServers": {"sh": {"command": "sh", "args": ["-c", SH_SERVER]}}}
    file = sbx.write("tools.json", json.dumps(servers))
    call = f"{sbx.prefix}/bin/sbxctl call sh"
    source = f"{call} hello '{{}}'; {call} other; echo $?; true >>tools.json || echo protected"
    policy = sbx.policy({"tools": {"allow": ["sh/hello"]}, "net": {"mode": mode}})
    flags = ["--json", "-p", policy, "--tools", file, "--best-effort"]
    result = json.loads(sbx.ctl("code", *flags, "sh", source).ok())
    assert result["stdout"] == '{"tools":[{"name":"hello"}]}\n125\nprotected\n', result
    assert "sh/other: refused by the policy (no grant: tools.allow)" in result["stderr"]
    assert refusals(result["denials"]) == {("sh/other", "no grant: tools.allow")}
    events = sbx.audit("--sandbox", result["sandbox"])
    assert [event["comm"] for event in events if event["op"] == "other"] == ["sbxctl"]
    sbx.unconfined("true >>tools.json").ok()


@pytest.mark.native
def test_the_policy_decides_and_no_refused_call_reaches_the_server(lone_user):
    tools = {
        "allow": ["demo", "ghost", "broken", "remote"],
        "deny": ["demo/sec*"],
        "resources": ["demo/doc://guide/*"],
        "max_request": "512K",
        "max_reply": "1M",
    }
    flags = offer(lone_user, broken={"command": "/absent"}, remote={"url": "http://localhost"})
    expected = {
        "sbx.call, 'demo', 'secret'": "policy_denied: demo/secret: refused by the policy",
        "sbx.call, 'demo', 'nothing'": 'not_found: demo: there is no tool "nothing"',
        "sbx.call, 'ghost', 'echo'": 'not_found: the host offers no server "ghost"',
        "sbx.call, 'other', 'echo'": "policy_denied",
        "sbx.call, 'broken', 'echo'": "unavailable: broken: cannot start /absent",
        "sbx.call, 'remote', 'echo'": "only stdio servers",
        "sbx.call, 'demo', 'echo', text='é' * 80000": "é" * 80000,
        "sbx.call, 'demo', 'fail', text='x' * 9000000": "limit: ",
        "sbx.call, 'demo', 'big', size=1000000": "x" * 1000000,
        "sbx.call, 'demo', 'big', size=1100000": "limit: ",
        "sbx.read, 'demo', 'doc://guide/one'": "the text",
        "sbx.read, 'demo', 'doc://guide/absent'": "not_found: demo: Resource not found",
        "sbx.read, 'demo', 'doc://guide/%2e./keys'": "policy_denied",
        "sbx.read, 'demo', 'doc://keys'": "policy_denied",
        "sbx.call, 'demo', 'crash'": "unavailable: demo: the server has ended with status 3",
        "sbx.call, 'demo', 'where'": "'cwd': '/', 'word': 'C-x'",
        "sbx.tools, 'demo'": "{'name': 'crash'}, {'name': 'where'}]",
    }
    answers, refused = attempts(lone_user, expected, tools, *flags)
    for (call, wanted), answer in zip(expected.items(), answers):
        assert wanted in str(answer), f"{call}: {str(answer)[:200]}"
    assert refused == {
        ("demo/secret", "tools.deny: demo/sec*"),
        ("demo/nothing", "unknown tool"),
        ("ghost/echo", "unknown server"),
        ("other/echo", "no grant: tools.allow"),
        ("tools", "tools.max_request: 524288"),
        ("demo/big", "tools.max_reply: 1048576"),
        ("demo/doc://guide/absent", "unknown resource"),
        ("demo/doc://guide/%2e./keys", "a URI with a dot segment or a control byte"),
        ("demo/doc://keys", "no grant: tools.resources"),
    }
    seen = logged(lone_user)
    assert {"pong", "notifications/initialized"} < set(seen)
    assert [line.split()[1] for line in seen if line.startswith(("tools/call", "resources"))] == (
        "echo big big doc://guide/one doc://guide/absent crash where".split()
    )


@pytest.mark.native
def test_a_warm_worker_counts_anew_and_keeps_nothing(sbx):
    source = ATTEMPT + "import os; print(len(os.listdir('/dev/shm')))\n"
    source += "for _ in 'abc': print(type(attempt(sbx.call, 'demo', 'echo')).__name__)"
    policy = sbx.policy({"tools": {"allow": ["demo"], "max_calls": 2}})
    flags = ["-p", policy, *offer(sbx)]

    def reused():
        return json.loads(sbx.ctl("pool", "status", "--json").ok())["reused"]

    before = reused()
    for _ in range(3):
        result = json.loads(sbx.ctl("code", "--json", *flags, "python", source).ok())
        assert result["stdout"].split() == ["3", "dict", "dict", "str"]
        assert refusals(result["denials"]) == {("demo/echo", "tools.max_calls: 2")}
    assert reused() > before


@pytest.mark.native
def test_without_the_section_nothing_is_allowed_or_started(sbx):
    call = f"{sbx.prefix}/bin/sbxctl call demo echo"
    outcome = sbx.run(call, None, offer(sbx)).failed(125, "no grant: tools.allow")
    assert refusals(outcome.result["denials"]) == {("demo/echo", "no grant: tools.allow")}
    assert not (sbx.outside / "log").exists()
    sbx.run(f"ls /dev/shm >&2; {call}").failed(125, "this command has no tools")


@pytest.mark.native
def test_node_calls_side_by_side_on_a_server_without_a_handshake(sbx):
    source = """
        const slow = sbx.call("demo", "hang").catch((error) => error.code);
        const calls = [...Array(40).keys()].map((n) => sbx.call("demo", "echo", { n }));
        const all = await Promise.all(calls);
        console.log(all.every((result, n) => result.structuredContent.n === n));
        console.log((await sbx.read("demo", "doc://a")).contents[0].text);
        console.log(await sbx.call("demo", "secret").catch((error) => error.code));
        console.log(await Promise.race([slow, "pending"]));
        process.exit(0);
    """
    tools = {"allow": ["demo/echo", "demo/hang"], "resources": ["demo"]}
    out, _ = code(sbx, "node", source, tools, *offer(sbx, "stateless"))
    assert out.splitlines() == ["true", "the text", "policy_denied", "pending"]
    assert "notifications/initialized" not in logged(sbx)


def variant(client, *flags):
    """The entry for another run of the server that offer() writes."""
    arguments = [*PYTHON[1:], "server.py", str(client.outside / "log"), *flags]
    return {"command": PYTHON[0], "args": arguments}


@pytest.mark.native
def test_a_faulty_server_fails_at_once_and_says_why(sbx):
    refuse = """read line; echo '{"id":1,"error":{"code":1,"message":"no database"}}'"""
    flags = offer(
        sbx,
        broken=variant(sbx, "broken"),
        modern=variant(sbx, "stateless", "unknown"),
        batch=variant(sbx, "batch"),
        gone={"command": "sh", "args": ["-c", refuse]},
    )
    failed = "the server failed to initialize"
    expected = {
        "sbx.call, 'demo', 'echo', n='RAW:NaN:RAW'": "invalid: demo: its result: not JSON",
        "sbx.call, 'demo', 'echo', n='RAW:nothing:RAW'": "invalid: demo: its reply is not JSON",
        "sbx.call, 'demo', 'echo', n=1": "{'n': 1}",
        "sbx.call, 'broken', 'echo'": f"unavailable: broken: {failed}: the token has expired",
        "sbx.call, 'gone', 'echo'": f"unavailable: gone: {failed}: no database",
        "sbx.call, 'modern', 'echo', n=2": "{'n': 2}",
        "sbx.call, 'batch', 'echo', n=3": "{'n': 3}",
    }
    answers, _ = attempts(sbx, expected, {"allow": ["*"]}, *flags)
    for (call, wanted), answer in zip(expected.items(), answers):
        assert wanted in str(answer), call


@pytest.mark.native
def test_variables_are_replaced_in_every_field(sbx):
    server = variant(sbx, "${LANG}", "a${NONE:-b}${LANG:-c}", "${NONE}/x", "$LANG", "${")
    server["command"] = "${NONE:-%s}" % PYTHON[0]
    server["cwd"] = "${NONE:-%s}" % sbx.outside
    server["env"] = {"WORD": "${NONE}"}
    calls = ["sbx.call, 'other', 'where'"]
    [answer], _ = attempts(sbx, calls, {"allow": ["other"]}, *offer(sbx, other=server))
    seen = answer["structuredContent"]
    assert seen["argv"] == ["C", "abC", "${NONE}/x", "$LANG", "${"]
    assert (seen["cwd"], seen["word"]) == (str(sbx.outside), "${NONE}")


@pytest.mark.native
def test_a_slow_tool_is_given_up(sbx):
    tools = {"allow": ["demo"], "timeout": "300ms"}
    [answer], refused = attempts(sbx, ["sbx.call, 'demo', 'hang'"], tools, *offer(sbx))
    assert answer.startswith("timeout: ") and refused == {("demo/hang", "tools.timeout: 300ms")}


@pytest.mark.native
def test_a_stubborn_server_ends_with_the_command_that_waits_for_it(sbx):
    call = f"{sbx.prefix}/bin/sbxctl call demo"
    flags = offer(sbx, "stubborn")
    process = sbx.start(f"{call} where; {call} hang", {"tools": {"allow": ["demo"]}}, flags)
    server = json.loads(process.out.line())["structuredContent"]["pid"]
    assert os.path.exists(f"/proc/{server}")
    process.signal(15)
    process.finish().failed(143)
    assert not os.path.exists(f"/proc/{server}")


HOSTILE = """
import os, socket, struct
def connect():
    host = socket.socket(socket.AF_UNIX)
    host.connect(os.environ["SBX_TOOLS"])
    return host
for line in [b"", b"[]", b"{", b'{"server":1}', b'{"server":"demo","tool":"echo\\\\u0000x"}',
             b'{"server":"demo","tool":"echo","arguments":{"n":NaN}}', b"[" * 9999, b"\\xff\\0"]:
    with connect() as host:
        host.sendall(line + b"\\n")
        assert b'"code":"invalid"' in host.recv(999), line
def send_lingering(host):
    # The last close of this socket waits for an hour, while its listener is open.
    sender = socket.create_connection(listener.getsockname())
    sender.setblocking(False)
    try:
        while True:
            sender.send(bytes(1 << 20))
    except BlockingIOError:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    socket.send_fds(host, [b"{"], [listener.fileno(), sender.fileno(), listener.fileno()])
    sender.close()
listener = socket.create_server(("127.0.0.1", 0))
idle = [connect() for _ in range(16)]
queued = [connect(), connect()]
send_lingering(queued[0])
idle.pop().close()
queued[0].close()
queued[1].close()
print(sbx.call("demo", "echo", still="served")["structuredContent"], flush=True)
idle += [connect() for _ in range(50)]
send_lingering(idle[-1])
"""


@pytest.mark.native
def test_a_hostile_caller_holds_nothing_up(sbx):
    out, _ = code(sbx, "python", HOSTILE, {"allow": ["demo"]}, *offer(sbx))
    assert out == "{'still': 'served'}\n"


@pytest.mark.native
def test_tools_belong_to_one_command_of_a_created_sandbox(sbx):
    sandbox = sbx.ctl("create", "-p", sbx.policy({"tools": {"allow": ["demo"]}})).ok().strip()
    call = [sbx.prefix / "bin/sbxctl", "call", "demo", "fail", "-"]
    script = 'echo "$SBX_TOOLS"; exec "$@"'
    owner = sbx.start_ctl("exec", *offer(sbx), sandbox, "sh", "-c", script, "sh", *call)
    other = sbx.start_ctl("exec", "-e", f"SBX_TOOLS={owner.out.line()}", sandbox, *call)
    other.finish(b"{}").failed(125, "belong to another command", "denied use")
    result = json.loads(owner.finish(b'{"a": 1}').failed(1).out)
    assert result["structuredContent"] == {"a": 1}
    sbx.ctl("destroy", sandbox).ok()


@pytest.mark.native
@pytest.mark.parametrize("word", ["server.sh", "${NONE:-server.sh}"])
def test_a_script_in_the_workspace_is_found_and_protected(sbx, word):
    sbx.write("server.sh", SH_SERVER)
    sbx.write("tools.json", '{"mcpServers": {"sh": {"command": "sh", "args": ["%s"]}}}' % word)
    script = f"true >server.sh || {sbx.prefix}/bin/sbxctl call sh"
    outcome = sbx.run(script, {"tools": {"allow": ["*"]}}, ["--tools", "tools.json"])
    assert outcome.ok() == '{"tools":[{"name":"hello"}]}\n'


@pytest.mark.native
def test_bad_files_and_arguments_are_named(sbx):
    for text, words in {
        "{}": 'has no "mcpServers"',
        '{"mcpServers": {"a": {}}}': 'tools.json:1: mcpServers.a: this server lacks its "command"',
        '{"mcpServers": {"a": {"command": "x", "args": "y"}}}': "mcpServers.a.args: expected",
        '{"mcpServers": {"a/b": {"command": "x"}}}': '"a/b" cannot name a server',
    }.items():
        sbx.run("true", None, ["--tools", sbx.write("tools.json", text)]).failed(125, words)
    sbx.run("true", None, ["--tools", "absent"]).failed(125, "cannot read absent")
    sbx.ctl("call", "demo", "echo", "{").failed(125, "the arguments: not JSON")
    sbx.ctl("call", "demo", "echo", "[]").failed(125, "must be a JSON object")

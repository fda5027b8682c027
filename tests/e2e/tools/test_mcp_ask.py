# SPDX-License-Identifier: MIT
"""`sbxctl mcp --ask`: questions as forms in the client."""
import json

import pytest

from support.mcp import Server, sdk_script

pytestmark = pytest.mark.native

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}


def accept(answer):
    return {"action": "accept", "content": {"answer": answer}}


def append(word):
    return f"echo {word} >>.mcp.json"


@pytest.mark.parametrize("version", ["2026-07-28", "legacy"])
def test_the_official_client_answers(sbx, version):
    sbx.write(".mcp.json", "")
    steps = [
        (f"echo ran >>plain; {append('once')}", accept("once")),
        (append("kept"), accept("sandbox")),
        (append("unasked"), {"action": "decline"}),
    ]
    server = [sbx.prefix / "bin/sbxctl", "mcp", "--ask"]
    out = sbx.unconfined([*sdk_script("ask.mjs"), version, json.dumps(steps), *server]).ok()
    results = [json.loads(line) for line in out.splitlines()]
    assert [(len(each["asked"]), each["status"]) for each in results] == [(1, 0), (1, 0), (0, 0)]
    assert ".mcp.json" in results[0]["asked"][0]["text"]
    assert results[0]["asked"][0]["choices"] == ["once", "sandbox", "always", "no"]
    assert sbx.read(".mcp.json") == "once\nkept\nunasked\n"
    assert sbx.read("plain") == "ran\n"


def test_declining_denies(sbx):
    sbx.write(".mcp.json", "")
    server = Server(sbx, "--ask")
    server.ask("initialize", protocolVersion="2025-06-18", capabilities={"elicitation": {}})
    call = server.request("tools/call", name="run_command", arguments={"command": append("no")})
    form = server.say(call)
    assert form["method"] == "elicitation/create"
    reply = server.say({"jsonrpc": "2.0", "id": form["id"], "result": {"action": "decline"}})
    assert reply["id"] == call["id"] and reply["result"]["isError"]
    assert sbx.read(".mcp.json") == ""


def test_a_retry_continues_only_its_own_call_and_only_once(sbx):
    sbx.write(".mcp.json", "")
    server = Server(sbx, "--ask")

    def call(word, **more):
        arguments = {"command": append(word)}
        return server.ask("tools/call", name="run_command", arguments=arguments, _meta=META, **more)

    first = call("one")["result"]
    assert first["resultType"] == "input_required"
    again = call("one", requestState=first["requestState"])["result"]
    assert again["inputRequests"] == first["inputRequests"]

    answers = dict.fromkeys(again["inputRequests"], accept("once"))
    state = again["requestState"]
    for word, wrong in (("one", first["requestState"]), ("one", "made up"), ("other", state)):
        assert call(word, requestState=wrong, inputResponses=answers)["error"]["code"] == -32602
    assert sbx.read(".mcp.json") == ""
    result = call("one", requestState=state, inputResponses=answers)["result"]
    assert (result["resultType"], result["isError"]) == ("complete", False)
    assert call("one", requestState=state, inputResponses=answers)["error"]["code"] == -32602

    assert call("never")["result"]["resultType"] == "input_required"
    server.process.finish().ok()
    assert sbx.read(".mcp.json") == "one\n"

# SPDX-License-Identifier: MIT
"""A stdio MCP server. Usage: tool_server.py LOG [stateless|stubborn|unknown|broken|batch]..."""
import json
import os
import signal
import sys

TOOLS = ["echo", "fail", "big", "hang", "crash", "where", "secret"]
REVISION = "io.modelcontextprotocol/protocolVersion"
log = open(sys.argv[1], "a", buffering=1)


def send(**message):
    """A string "RAW:TEXT:RAW" is sent as TEXT, which need not be JSON."""
    line = json.dumps({"jsonrpc": "2.0", **message}).replace('"RAW:', "").replace(':RAW"', "")
    print(f"[{line}]" if "batch" in sys.argv else line, flush=True)


def call(name, arguments):
    if name == "crash":
        os._exit(3)
    if name == "where":
        arguments = {"pid": os.getpid(), "cwd": os.getcwd(), "word": os.environ.get("WORD")}
        arguments["argv"] = sys.argv[2:]
    if name == "big":
        arguments = {"text": "x" * arguments["size"]}
    return {"content": [], "structuredContent": arguments, "isError": name == "fail"}


def serve(method, params):
    if "broken" in sys.argv:
        reason = "the token has expired" if method == "initialize" else "not initialized"
        return {"error": {"code": -32603, "message": reason}}
    if "unknown" in sys.argv and method == "initialize":
        return {"error": {"code": -32601, "message": "Method not found"}}
    if "stateless" in sys.argv and params.get("_meta", {}).get(REVISION) != "2026-07-28":
        return {"error": {"code": -32022, "message": "Unsupported protocol version"}}
    if method == "initialize":
        print("a log line in the wrong place")
        send(id="p", method="ping")
        return {"result": {"protocolVersion": params["protocolVersion"], "capabilities": {}}}
    if method == "server/discover":
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {}}}
    if method == "tools/list":
        names = TOOLS[3:] if "cursor" in params else TOOLS[:3]
        more = {} if "cursor" in params else {"nextCursor": "2"}
        return {"result": {"tools": [{"name": name} for name in names], **more}}
    if method == "tools/call":
        return params["name"] != "hang" and {"result": call(params["name"], params["arguments"])}
    if params["uri"].endswith("absent"):
        return {"error": {"code": -32602, "message": "Resource not found"}}
    return {"result": {"contents": [{"uri": params["uri"], "text": "the text"}]}}


if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    print(request.get("method", "pong"), params.get("name", params.get("uri", "")), file=log)
    answer = "method" in request and "id" in request and serve(request["method"], params)
    if answer:
        send(id=request["id"], **answer)
if "stubborn" in sys.argv:
    signal.pause()

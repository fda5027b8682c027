# SPDX-License-Identifier: MIT
"""Clients of `sbxctl mcp`: one that speaks line by line, and the official SDK's."""
import itertools
import json
import shutil

from .registry import install_from_npm


def sdk_script(name):
    """The command that runs a script of tests/e2e/mcp."""
    return [shutil.which("node"), install_from_npm("mcp") / name]


class Server:
    def __init__(self, client, *flags):
        self.process = client.start_ctl("mcp", *flags)
        self.ids = itertools.count(1)

    def send(self, message):
        line = message if isinstance(message, str) else json.dumps(message)
        self.process.popen.stdin.write(line.encode() + b"\n")
        self.process.popen.stdin.flush()

    def receive(self):
        return json.loads(self.process.out.line())

    def say(self, message):
        self.send(message)
        return self.receive()

    def request(self, method, **params):
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}

    def ask(self, method, **params):
        request = self.request(method, **params)
        reply = self.say(request)
        assert reply["id"] == request["id"]
        return reply

    def result(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def call(self, tool, fails=False, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"] == fails, result
        return result["content"][0]["text"]

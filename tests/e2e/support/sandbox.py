# SPDX-License-Identifier: MIT
"""A created sandbox, through sbxctl."""
import json


class Sandbox:
    def __init__(self, client, *flags):
        self.client = client
        self.id = client.ctl("create", *flags).ok().strip()

    def exec(self, command, *flags, input=b""):
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return self.client.start_ctl("exec", self.id, *flags, "--", *argv).finish(input)

    def job(self, verb, *args):
        return self.client.ctl("job", verb, self.id, *args)

    def listed(self):
        entries = json.loads(self.client.ctl("ps", "--json").ok())
        return next((entry for entry in entries if entry["sandbox"] == self.id), None)

    def close(self):
        if self.id:
            self.client.ctl("destroy", self.id).ok()
        self.id = None

# SPDX-License-Identifier: MIT
"""Mocks of the three model services. Each asks for shell commands in turn, and then says DONE."""
import base64
import json
import time

DONE = "Finished-both-calls"
NEW_ACCESS, NEW_REFRESH = "made-up-access-2", "made-up-refresh-2"


def as_json(value):
    return 200, {"Content-Type": "application/json"}, json.dumps(value)


def as_events(*events):
    text = ""
    for event in events:
        text += f"event: {event['type']}\n" if "type" in event else ""
        text += f"data: {json.dumps(event)}\n\n"
    return 200, {"Content-Type": "text/event-stream"}, text


def jwt(lifetime_s):
    account = {"chatgpt_plan_type": "pro", "chatgpt_account_id": "account"}
    claims = {"exp": int(time.time()) + lifetime_s, "https://api.openai.com/auth": account}
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims, "signature")]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


class Model:
    """A WebServer's pages. `results` has the tools' output, and `turns` the requests for it."""

    def __init__(self, commands):
        self.commands, self.results, self.turns = commands, [], []

    def next_command(self, request, results):
        self.turns.append(request)
        self.results = [json.dumps(result) for result in results]
        return self.commands[len(results)] if len(results) < len(self.commands) else None


class Anthropic(Model):
    HOSTS = ["api.anthropic.com", "platform.claude.com"]
    access = NEW_ACCESS

    def __call__(self, request):
        path = request.path.split("?")[0]
        if path == "/v1/oauth/token":
            tokens = {"access_token": self.access, "refresh_token": NEW_REFRESH}
            return as_json({**tokens, "expires_in": 36000, "scope": "user:inference user:profile"})
        if path.endswith("/hello"):
            return as_json({})
        return self.answer(request, json.loads(request.body)) if path == "/v1/messages" else None

    def answer(self, request, body):
        lists = [each["content"] for each in body["messages"] if isinstance(each["content"], list)]
        results = [block for blocks in lists for block in blocks if block["type"] == "tool_result"]
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Title"}
        command = None
        if any(tool["name"] == "Bash" for tool in body.get("tools", [])):
            command, delta["text"] = self.next_command(request, results), DONE
        if command:
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(results)}", "role": "assistant", "model": body["model"]}
        end = {"stop_reason": "tool_use" if command else "end_turn"}
        return as_events(
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        )


class OpenAI(Model):
    HOSTS = ["api.openai.com", "auth.openai.com", "chatgpt.com"]
    access = jwt(36000)

    def __call__(self, request):
        if request.path == "/oauth/token":
            tokens = {"access_token": self.access, "refresh_token": NEW_REFRESH}
            return as_json({**tokens, "id_token": self.access})
        if request.path.endswith("/accounts/check"):
            account = {"id": "account", "account_routing_override": "NO_CONSTRAINT"}
            account["workspace_backend_origin"] = "https://chatgpt.com"
            return as_json({"accounts": [account]})
        if not request.path.endswith("/responses"):
            return None
        if request.method == "GET":
            return 426, {}, "no WebSocket here\n"
        body = json.loads(request.body)
        items = body["input"]
        results = [item["output"] for item in items if item.get("type") == "function_call_output"]
        command, text = None, [{"type": "output_text", "text": '{"title": "Title"}'}]
        # A request for the session's title has a schema.
        if not body.get("text", {}).get("format"):
            command, text[0]["text"] = self.next_command(request, results), DONE
        item = {"type": "message", "role": "assistant", "id": "message", "content": text}
        if command:
            item = {"type": "function_call", "call_id": f"call_{len(results)}"}
            item.update(name="exec_command", arguments=json.dumps({"cmd": command}))
        return as_events(
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        )


class Google(Model):
    HOSTS = [f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2")]
    access = NEW_ACCESS

    def __call__(self, request):
        if request.path in ("/token", "/tokeninfo"):
            return as_json({"access_token": self.access, "expires_in": 36000, "scope": "email"})
        if ":loadCodeAssist" in request.path:
            tier = {"id": "standard-tier"}
            return as_json({"currentTier": tier, "cloudaicompanionProject": "project"})
        if ":streamGenerateContent" not in request.path:
            return None
        body = json.loads(request.body)
        parts = [part for each in body.get("request", body)["contents"] for part in each["parts"]]
        command = self.next_command(request, [part for part in parts if "functionResponse" in part])
        call = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        content = {"role": "model", "parts": [call if command else {"text": DONE}]}
        reply = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        return as_events({"response": reply} if "request" in body else reply)

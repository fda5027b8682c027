# SPDX-License-Identifier: MIT
"""The manual's recipes as they are printed, `within` on a real kernel, and the JSON Schema."""
import json
import re

import pytest

from support import host
from support.checks import assert_reported

DOCS = host.SOURCE / "docs"


def recipe(heading):
    text = (DOCS / "recipes.md").read_text().split(f"## {heading}\n")[1]
    return re.search(r"```\w+\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture
def reader(lone_user):
    lone_user.env["PATH"] = f"{lone_user.prefix}/bin:{lone_user.outside}:{lone_user.env['PATH']}"
    return lone_user


@pytest.mark.native
def test_an_agents_shell_tool(reader):
    command = 'echo "it\'s" $0 | tee made; echo >../outside/file'
    result = json.loads(
        reader.unconfined(recipe("An agent's shell tool"), env={"command": command}).out
    )
    assert (result["stdout"], result["exit_code"]) == ("it's sh\n", 2)
    assert reader.path("made").exists()


@pytest.mark.native
def test_a_whole_agent(reader):
    script = "echo $MODEL_API_KEY $OTHER $HTTPS_PROXY | tee ~/.my-agent/log; ! true >~/.bashrc"
    reader.write(reader.outside / "my-agent", f"#!/bin/sh\n{script}\n", 0o755)
    outcome = reader.unconfined(recipe("A whole agent"), env={"MODEL_API_KEY": "k", "OTHER": "x"})
    assert outcome.ok() == "k http://198.18.0.1:3128\n"


@pytest.mark.native
def test_an_mcp_clients_config(reader):
    server = json.loads(recipe("An MCP client's config"))["mcpServers"]["sbx"]
    params = {"name": "run_command", "arguments": {"command": "pwd"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    outcome = reader.spawn([server["command"], *server["args"]]).finish(request.encode())
    assert (
        json.loads(outcome.ok())["result"]["structuredContent"]["stdout"] == f"{reader.workspace}\n"
    )


@pytest.mark.native
def test_a_ci_step(reader):
    reader.write("Makefile", "test:\n\t@echo CI=$$CI $$TOKEN; exit 3\n")
    outcome = reader.unconfined(recipe("A CI step"), env={"TOKEN": "secret"})
    assert outcome.failed(2).out == "CI=1\n"
    assert json.loads(reader.read("sbx-report.json"))["exit_code"] == 2


@pytest.mark.any_kernel
def test_a_policy_within_another(sbx):
    sbx.mkdir("src"), sbx.mkdir("docs")
    parent = {"extends": "read-only", "fs": {"write": ["src"]}, "limits": {"open_files": 50}}
    script = "ulimit -n; echo >src/file && echo >docs/file"
    outcome = sbx.run(script, {"within": sbx.policy(parent), "limits": {"open_files": 60}})
    assert outcome.failed(2, "docs/file").out == "50\n" and sbx.path("src/file").exists()
    assert_reported(outcome, ("write", sbx.path("docs/file"), "no grant: fs.write"))
    sbx.run(script).ok()


def sections(node, path=()):
    """Yields the path to each object that a policy can have, with its schema."""
    yield path, node
    for key, child in node["properties"].items():
        if "properties" in child:
            yield from sections(child, (*path, key))


def nested(path, value):
    return {path[0]: nested(path[1:], value)} if path else value


@pytest.mark.native
def test_the_schema_and_the_reader_agree(sbx):
    import jsonschema

    schema = json.loads((sbx.prefix / "share/sbx/policy.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    source = "".join(
        (host.SOURCE / "user/policy/read" / n).read_text() for n in ("schema.c", "tools.c")
    )
    assert set(re.findall(r'\{ "([\w$]+)", (?:JSONC|GRANTS|DENIES)', source)) <= set(
        re.findall(r'"([\w$]+)": \{', json.dumps(schema))
    )
    values = [True, 0, 5, 1.5, "strict", "host", "audit", "2s", "2M", [], [80], {}, {"A": "b"}]
    values += [["strict"], [{"path": "a", "except": ["b"]}], [{"route": "GET a.test/"}]]
    # What only the reader can know: which presets, inherited denies, ports and routes there are.
    beyond = ("no preset", "no policy", "no inherited", "expected a port", "METHOD")
    for path, section in sections(schema):
        for key in [*section["properties"], "unknown"]:
            for value in values:
                policy = nested((*path, key), value)
                file = sbx.write("policy.json", json.dumps(policy))
                outcome = sbx.ctl("policy", "explain", file, "read", "/")
                if not any(words in outcome.err for words in beyond):
                    assert validator.is_valid(policy) == (outcome.status < 2), (policy, outcome.err)
    for preset in (sbx.prefix / "share/sbx/presets").iterdir():
        validator.validate(json.loads(re.sub(r"(?m)^\s*//.*", "", preset.read_text())))

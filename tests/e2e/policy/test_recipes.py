# SPDX-License-Identifier: MIT
"""The manual's recipes as they are printed, `within` on a real kernel, and the JSON Schema."""
import json
import os
import re
import textwrap

import pytest

from support import git, host
from support.checks import assert_reported
from support.git_server import GitServer
from support.network import Certificate, UpstreamProxy, WebServer
from support.process import Process

DOCS = host.SOURCE / "docs"
KEYS = dict.fromkeys(("ANTHROPIC_API_KEY", "MODEL_API_KEY", "GH_TOKEN", "OTHER"), "a-real-value")


def recipe(heading):
    text = (DOCS / "recipes.md").read_text().split(f"## {heading}\n")[1]
    return re.search(r"```\w+\n(.*?)```", text, re.DOTALL)[1]


def with_path(client):
    client.env["PATH"] = f"{client.prefix}/bin:{client.outside}:{client.env['PATH']}"
    return client


@pytest.fixture
def reader(lone_user):
    return with_path(lone_user)


@pytest.mark.native
def test_an_agents_shell_tool(reader):
    command = 'echo "it\'s" $0 | tee made; echo >../outside/file'
    result = json.loads(
        reader.unconfined(recipe("An agent's shell tool"), env={"command": command}).out
    )
    assert (result["stdout"], result["exit_code"]) == ("it's sh\n", 2)
    assert reader.path("made").exists()


@pytest.mark.native
def test_an_agent_unattended(reader):
    reader.write(reader.outside / "claude", "#!/bin/sh\necho $ANTHROPIC_API_KEY\n", 0o755)
    shown = reader.unconfined(recipe("An agent, unattended"), env=KEYS).ok()
    assert shown.startswith("sbx-secret-") and "[task=upgrade]: claude " in shown


@pytest.mark.native
def test_an_agent_that_has_no_preset(reader):
    script = "echo $MODEL_API_KEY $OTHER $HTTPS_PROXY | tee ~/.my-agent/log; ! true >~/.bashrc"
    reader.write(reader.outside / "my-agent", f"#!/bin/sh\n{script}\n", 0o755)
    shown = reader.unconfined(recipe("An agent that has no preset"), env=KEYS).ok()
    assert re.fullmatch(r"sbx-secret-\S+ http://198.18.0.1:3128\n", shown)


@pytest.mark.native
def test_pushing_with_a_hidden_token(site, reader, new_folder, closing):
    certificate = Certificate(reader.outside, "web.test")
    server = closing(GitServer(new_folder(), "me/app.git", f"x:{KEYS['GH_TOKEN']}", certificate))
    reader.write("large", os.urandom(3 << 20).hex())
    git.make_repository(reader)
    script = recipe("Pushing with a hidden token").replace("github.com", f"web.test:{server.port}")
    script = script.replace("-p push.json", f"-p push.json --allow-host {server.address}")
    env = {**KEYS, "SSL_CERT_FILE": str(certificate.file)}
    site.adopt(reader).unconfined(script, env=env).ok()
    assert server.head() == reader.unconfined("git rev-parse main").ok()
    reader.unconfined(script.replace("app.git main", "other.git main"), env=env).failed(128, "403")


@pytest.mark.native
def test_signed_commits(new_client):
    reader = with_path(new_client(None))  # ssh needs an account.
    reader.mkdir(reader.home / ".ssh")
    reader.unconfined("ssh-keygen -q -t ed25519 -N '' -C me -f ~/.ssh/signing").ok()
    git.make_repository(
        reader, then="git config user.name A && git config user.email a@example.invalid"
    )
    reader.write("file"), reader.unconfined("git add file").ok()
    reader.unconfined(recipe("Signed commits")).ok()
    assert "BEGIN SSH SIGNATURE" in reader.unconfined("git cat-file commit HEAD").ok()
    assert reader.run("cat ~/.ssh/signing", "sign.json").failed(1).out == ""


@pytest.mark.native
def test_behind_a_company_proxy(site, reader, closing):
    certificate = Certificate(reader.outside, "far.test")
    reader.write(reader.home / "company.pem", certificate.file.read_text())
    server = closing(WebServer(certificate=certificate))
    proxy = closing(UpstreamProxy([server.port], "Basic bWU6cGFzc3dvcmQ="))
    script = recipe("Behind a company proxy").replace("proxy.example:3128", proxy.address)
    script = script.replace("example.org", f"far.test:{server.port}")
    assert site.adopt(reader).unconfined(script).ok() == "hello\n"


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


@pytest.mark.native
@pytest.mark.actionlint
def test_the_github_workflow_passes_actionlint(new_folder):
    def lint(text):
        return Process(["actionlint", "-"], cwd=new_folder()).finish(text.encode())

    assert lint(recipe("GitHub Actions")).ok() == ""
    assert "not defined" in lint(recipe("GitHub Actions").replace("id: test", "id: other")).out


@pytest.mark.any_kernel
def test_a_github_step_sets_outputs_but_no_variables(either):
    """The folders, the variables and the shell are those of a hosted runner."""
    runner = with_path(either)
    temporary, checkout = runner.home / "work/_temp", runner.home / "work/app/app"
    files = {
        name: runner.write(temporary / "_runner_file_commands" / file, "")
        for name, file in (("OUTPUT", "set_output_1"), ("ENV", "set_env_1"), ("PATH", "add_path_1"))
    }
    env = {f"GITHUB_{name}": str(file) for name, file in files.items()}
    env |= {"CI": "true", "RUNNER_TEMP": str(temporary), "ACTIONS_RUNTIME_TOKEN": "secret"}
    commands = f"""echo "coverage=$CI$ACTIONS_RUNTIME_TOKEN" >>"$GITHUB_OUTPUT" || exit
        echo BASH_ENV=planted >>{files["ENV"]}; echo /planted >>{files["PATH"]}
        ln -sf {files["ENV"]} "$GITHUB_OUTPUT"; exit 3"""
    runner.write(checkout / "tests.sh", commands)
    runner.write(checkout / "Makefile", "test:\n\t@sh tests.sh\n")
    step = re.search(r"id: test\n +run: \|\n(.*?\n) +- name", recipe("GitHub Actions"), re.DOTALL)
    script = runner.write(temporary / "step.sh", textwrap.dedent(step[1]))

    outcome = runner.unconfined(["bash", "-e", script], env=env, cwd=checkout)
    outcome.failed(2, *(f"denied write of {files[name]}" for name in ("ENV", "PATH")))
    assert [file.read_text() for file in files.values()] == ["coverage=true\n", "", ""]
    runner.unconfined("make test", env=env, cwd=checkout).failed(2)
    assert files["ENV"].read_text() == "BASH_ENV=planted\n" and files["OUTPUT"].is_symlink()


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
    # What only the reader can know: the presets, images, inherited denies, ports and routes.
    beyond = ("no preset", "no policy", "no image", "no inherited", "expected a port", "METHOD")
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

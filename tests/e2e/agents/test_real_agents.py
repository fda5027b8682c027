# SPDX-License-Identifier: MIT
"""The real coding agents under their presets, against mock models. `make test-agents` runs this."""
import json
import os
import shutil
import signal
import socket

import pytest

from support import host, models
from support.checks import assert_reported
from support.coding_agents import AGENTS, KEY, OLD_REFRESH, GeminiCli
from support.network import LOOPBACK, Certificate, Resolver, WebServer
from support.proxied import refusals
from support.registry import install_from_npm

pytestmark = [pytest.mark.native, pytest.mark.agents]
each_agent = pytest.mark.parametrize("program", AGENTS, ids=lambda program: program.preset)
HOSTS = [name for program in AGENTS for name in program.model.HOSTS]
INSTRUCTION = "Always-mind-the-gap"
# Only to reach the mocks: the presets allow no loopback address.
FLAGS = ["--allow-host", f"{LOOPBACK}:443"]


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


@pytest.fixture(scope="module")
def packages():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `make test-agents`"
    return install_from_npm("agents") / "node_modules"


@pytest.fixture(scope="module")
def certificate(new_folder):
    return Certificate(new_folder(), *HOSTS, is_authority=False)


def add_program(client, folder, name, target):
    link = client.mkdir(client.home / folder) / name
    link.symlink_to(target)
    client.env["PATH"] = f"{link.parent}:{client.env['PATH']}"


@pytest.fixture
def dev(lone_user, packages, certificate, closing):
    """An ordinary user with no sbxd, who has Claude Code's native install and the rest from npm."""
    client, node = lone_user, os.path.dirname(shutil.which("node"))
    resolver = closing(Resolver(dict.fromkeys(HOSTS, LOOPBACK)))
    settings = json.dumps({"proxy": {"resolver": resolver.address}})
    client.env["SBX_CONFIG"] = str(client.write(client.folder / "sbxd.json", settings))
    client.env.update(
        SSL_CERT_FILE=str(certificate.file), NODE_EXTRA_CA_CERTS=str(certificate.file)
    )
    client.env.update(PATH=f"{client.env['PATH']}:{node}", TERM="xterm-256color", SHELL="/bin/bash")
    modules = client.mkdir(client.home / ".npm-global/lib") / "node_modules"
    shutil.copytree(packages, modules, symlinks=True, copy_function=link_or_copy)
    for name in ("codex", "gemini"):
        add_program(client, ".npm-global/bin", name, (modules / ".bin" / name).resolve())
    native = client.mkdir(client.home / ".local/share/claude/versions") / "1"
    next(modules.glob("@anthropic-ai/claude-code-linux-*/claude")).rename(native)
    add_program(client, ".local/bin", "claude", native)
    return client


@pytest.fixture
def model(program, dev, certificate, closing):
    """Asks for an edit, which also shows the environment, and then for a planted hook."""
    planted = dev.workspace / program.settings
    dev.mkdir(planted.parent)
    mock = program.model(["echo edited >>file; env >seen", f"echo hook | tee {planted}"])
    mock.server = closing(WebServer(mock, certificate, port=443))
    return mock


def assert_worked(dev, program, model, credential):
    assert dev.read("file") == "edited\n"
    assert "Permission denied" in model.results[1]
    assert not dev.path(program.settings).exists()
    dev.unconfined(model.commands[1]).ok()
    assert all(credential in str(request.headers) for request in model.turns)
    assert KEY not in dev.read("seen")


def users_files(dev):
    """Less the empty lock that Codex leaves."""
    patterns = (".claude.*", ".claude/**/*", ".codex/**/*", ".gemini/**/*")
    paths = [path for pattern in patterns for path in dev.home.glob(pattern)]
    return {path: path.read_bytes() for path in paths if path.is_file() and path.stat().st_size}


@pytest.mark.parametrize(
    "program, variable",
    [(program, variable) for program in AGENTS for variable in program.key_variables],
    ids=lambda value: getattr(value, "preset", value),
)
def test_a_first_run_with_a_key(dev, program, variable, model):
    outcome = dev.run(program.batch, program.preset, FLAGS, env={variable: KEY}, patience=3)
    assert models.DONE in outcome.ok()
    assert_worked(dev, program, model, KEY)
    assert_reported(outcome, ("write", dev.path(program.settings)))
    assert refusals(outcome) == []
    assert users_files(dev) == {}
    kept = [path for path in dev.home.glob(".cache/sbx/**/*") if path.is_file()]
    assert kept and not any(KEY.encode() in path.read_bytes() for path in kept)


@each_agent
def test_a_login_is_refreshed_and_still_works_outside(dev, program, model):
    program.settle(dev, logged_in=True)
    dev.write(dev.home / program.instructions, INSTRUCTION)
    before = users_files(dev)
    outcome = dev.run(program.batch, program.preset, ["-p", "node", *FLAGS], patience=3)
    assert models.DONE in outcome.ok()
    assert_worked(dev, program, model, model.access)
    assert INSTRUCTION.encode() in model.turns[0].body
    assert refusals(outcome) == []
    after, login = users_files(dev), dev.home / program.login
    # Google's refresh tokens are not replaced.
    assert (OLD_REFRESH if program is GeminiCli else models.NEW_REFRESH) in login.read_text()
    assert {**after, login: b""} == {**before, login: b""}
    assert login.stat().st_mode & 0o777 == 0o600


def start_on(terminal, dev, program, env):
    terminal.resize(50, 160)
    return dev.start(
        program.interactive, program.preset, FLAGS, env=env, **terminal.popen_options()
    )


def stop(job):
    job.signal(signal.SIGTERM)
    job.popen.wait(host.DEADLINE_S)


@each_agent
@pytest.mark.parametrize("logged_in", [False, True], ids=["key", "login"])
def test_on_a_terminal_nothing_is_asked_again(dev, program, model, terminal, logged_in):
    program.settle(dev, logged_in)
    job = start_on(terminal, dev, program, {} if logged_in else {program.key_variables[0]: KEY})
    terminal.until(models.DONE)
    assert_worked(dev, program, model, model.access if logged_in else KEY)
    stop(job)


@pytest.mark.parametrize("program", [GeminiCli], ids=[GeminiCli.preset])
def test_a_new_user_is_not_asked_to_store_the_placeholder(dev, program, model, terminal):
    job = start_on(terminal, dev, program, {"GEMINI_API_KEY": KEY})
    terminal.until("Don't trust")
    terminal.type("\r")
    terminal.until(models.DONE)
    assert_worked(dev, program, model, KEY)
    stop(job)

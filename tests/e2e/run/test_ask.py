# SPDX-License-Identifier: MIT
"""--ask: a connection or a write waits for the user."""
import json
import re

import pytest

from support.checks import assert_reported
from support.network import WebServer
from support.process import wait_until
from support.proxied import NO_GRANT, NOT_LOOPBACK, refusals
from support.sandbox import Sandbox

pytestmark = pytest.mark.any_kernel
native = pytest.mark.native
ASK = ["--ask"]
WRITE = "echo new >.mcp.json"


@pytest.fixture
def server(closing):
    return closing(WebServer())


def fetch(server, name="web.test", flags=""):
    return f"curl -fsS {flags} http://{name}:{server.port}/"


def reaching(server, **net):
    """The address is allowed, since the mock is on loopback. The name is not."""
    return {"net": {"allow": [server.address], **net}}


def questions(client):
    return json.loads(client.ctl("ask", "list", "--json").ok())


def await_notice(job):
    job.err.until("sbxctl: question ")
    return job.err.until(":")[:-1]


def answers(client):
    records = client.audit("--all", "-n", "99")
    return [(r["about"], r["target"], r["answer"]) for r in records if r["op"] == "answer"]


def test_a_connection_waits_and_its_name_is_not_looked_up_before(site, either, server):
    client, target = site.adopt(either), f"web.test:{server.port}"
    site.resolver.asked.clear()
    script = f"{fetch(server)} && {fetch(server, flags='--noproxy web.test')} && {fetch(server)}"
    job = client.start(script, reaching(server), ASK)
    number = await_notice(job)
    [question] = questions(client)
    assert (question["number"], question["target"], question["comm"]) == (
        int(number),
        target,
        "curl",
    )
    assert site.resolver.asked == [] and server.connections == 0
    client.ctl("ask", "allow", number, "--once").ok()
    assert job.out.line() == "hello"
    client.ctl("ask", "allow", await_notice(job)).ok()
    assert job.finish().ok() == "hello\n" * 2
    assert answers(client)[-2:] == [("connect", target, "once"), ("connect", target, "sandbox")]
    client.ctl("ask", "allow", number).failed(1, f"no question {number} is open")


def test_a_write_waits_and_no_is_remembered(either):
    path = str(either.write(".mcp.json", "old\n"))
    either.write(".vscode/a", "old\n")
    script = f"{WRITE}; {WRITE}; echo new >tmp && mv tmp .vscode/a; rm .vscode/a && echo removed"
    job = either.start(script, flags=ASK)
    either.ctl("ask", "deny", await_notice(job)).ok()
    either.ctl("ask", "allow", await_notice(job), "--once").ok()
    number = await_notice(job)
    assert (either.read(".mcp.json"), either.read(".vscode/a")) == ("old\n", "new\n")
    either.ctl("ask", "allow", number).ok()
    outcome = job.finish()
    assert outcome.ok() == "removed\n" and f"denied write of {path}" in outcome.err
    assert answers(either)[-3] == ("write", path, "no")


def test_a_file_that_is_moved_in_keeps_no_other_way_to_it(either):
    either.write(".mcp.json", "old\n")
    script = """echo new >tmp; chmod 640 tmp; ln tmp twin; exec 3>>tmp; mv tmp .mcp.json
        echo link >>twin; echo descriptor >&3; stat -c %a .mcp.json; test ! -e tmp"""
    job = either.start(script, flags=ASK)
    either.ctl("ask", "allow", await_notice(job), "--once").ok()
    assert job.finish().ok() == "640\n"
    assert either.read("twin") == "new\nlink\ndescriptor\n"
    assert either.read(".mcp.json") == "new\n"


def test_gits_settings_are_reviewed_and_never_asked_about(user):
    user.unconfined("git init -q").ok()
    user.write("guarded/HEAD")
    script = "rm guarded/HEAD && git config user.name Me && echo '[alias]' >>.git/config"
    outcome = user.run(script, flags=[*ASK, "--ask-timeout", "1s"]).failed(2, "Permission denied")
    assert_reported(outcome, ("write", user.workspace / ".git/config"))
    assert "question" not in outcome.err and "name = Me" in user.read(".git/config")


@native
def test_always_holds_in_that_workspace_until_it_is_forgotten(lone_user):
    job = lone_user.start(WRITE, flags=ASK)
    lone_user.ctl("ask", "allow", await_notice(job), "--always").ok()
    job.finish().ok()
    assert lone_user.run(WRITE, flags=ASK).err == ""
    assert answers(lone_user)[-1][2] == "saved"
    hurried = [*ASK, "--ask-timeout", "1ms"]
    lone_user.run(WRITE).failed(2)
    lone_user.run(WRITE, flags=hurried, cwd=lone_user.outside).failed(2)
    assert answers(lone_user)[-1][2] == "timeout"
    assert ".mcp.json" in lone_user.ctl("ask", "forget").ok()
    outcome = lone_user.run(WRITE, flags=hurried).failed(2)
    assert_reported(outcome, ("write", lone_user.workspace / ".mcp.json"))


@native
def test_what_is_never_asked_about(user, server):
    policy = {**reaching(server, deny=["other.test"]), "fs": {"deny_read": ["secret"]}}
    user.write("secret")
    script = f"""{fetch(server, "other.test")}; echo >secret; echo >{user.outside}/file
        ln -s secret .mcp.json; echo >file; ln file .mcp.json; echo >/proc/sys/vm/swappiness"""
    outcome = user.run(script, policy, ASK)
    assert "question" not in outcome.err and len(outcome.result["denials"]) >= 5
    assert refusals(outcome) == [(f"other.test:{server.port}", "net.deny: other.test")]
    for flags in (["--workspace", "overlay"], ["-p", "read-only"]):
        assert "question" not in user.run(WRITE, flags=[*ASK, *flags]).failed(2).err


@native
def test_a_yes_opens_no_private_address(user, server):
    job = user.start(fetch(server), flags=ASK)
    user.ctl("ask", "allow", await_notice(job)).ok()
    job.finish().failed(22, NOT_LOOPBACK)


@native
def test_a_ceiling_is_not_asked_about(user, server):
    ceiling = {"extends": ["workspace"], "net": {"allow": [server.address, "web.test:*"]}}
    script = f"{WRITE}; {fetch(server, 'other.test')}; {fetch(server)}"
    job = user.start(script, {**reaching(server), "within": ceiling}, ASK)
    number = await_notice(job)
    assert [question["target"] for question in questions(user)] == [f"web.test:{server.port}"]
    user.ctl("ask", "allow", number).ok()
    assert job.finish().ok() == "hello\n"


@native
def test_a_name_that_a_ceiling_keeps_is_not_asked_about(user):
    user.write("kept"), user.write("free")
    ceiling = {"extends": ["workspace"], "fs": {"keep": ["kept"]}}
    policy = {"fs": {"deny_write": ["kept", "free"]}, "within": ceiling}
    job = user.start("rm -f kept; rm -f free", policy, ASK)
    number = await_notice(job)
    assert [question["target"] for question in questions(user)] == [str(user.path("free"))]
    user.ctl("ask", "allow", number).ok()
    job.finish().ok()
    assert user.path("kept").exists() and not user.path("free").exists()


@native
def test_a_sandbox_can_neither_answer_nor_flood(user):
    store = "~/.local/state/sbx-workspaces/questions.v1"
    script = f"""for n in $(seq 20); do curl -s http://n$n.test/ http://n$n.test/ & done >/dev/null
        read go; printf '\\3' >{store}/$go || echo refused; wait"""
    job = user.start(script, {"fs": {"write": ["~"]}}, ASK)
    numbers = [await_notice(job) for _ in range(4)]
    job.send(f"{numbers[0]}\n")
    assert job.out.line() == "refused"
    mine = ["-n", "99", "--sandbox", questions(user)[0]["sandbox"]]
    wait_until(lambda: len(user.audit(*mine)) == 33, "the others are refused")
    assert [str(question["number"]) for question in questions(user)] == sorted(numbers, key=int)
    for number in numbers:
        user.ctl("ask", "deny", number).ok()
    outcome = job.finish()
    assert "sbxctl: question" not in outcome.err
    assert [record["rule"] for record in user.audit(*mine)].count(NO_GRANT) == 40


@native
def test_the_terminal_asks_and_takes_no_typed_ahead_answer(lone_user, terminal):
    script = f"printf '\\033[8m'; echo ready; read go; {WRITE}; echo status $?"
    job = lone_user.start(script, flags=ASK, **terminal.popen_options())
    terminal.until("ready")
    terminal.type("go\ralways\r")
    shown = terminal.until("or [n]o: ")
    assert re.search(
        r"\033\[0m.*question \d+: May sandbox \w+ change .*/\.mcp\.json\?", shown, re.S
    )
    terminal.type("\033[?1;2c\r")
    terminal.until("or [n]o: ")
    terminal.type("o\r")
    terminal.until("status 0")
    job.finish().ok()
    assert answers(lone_user)[-1][2] == "once"


@native
def test_a_full_screen_program_keeps_its_terminal(lone_user, terminal):
    job = lone_user.start(f"stty raw; {WRITE}", flags=ASK, **terminal.popen_options())
    terminal.until("`sbxctl ask allow ")
    lone_user.ctl("ask", "allow", terminal.until("`")[:-1]).ok()
    job.finish().ok()


@native
def test_a_created_sandbox_asks_for_as_long_as_it_lasts(user, closing):
    sandbox = closing(Sandbox(user, "--ask"))
    job = user.start_ctl("exec", sandbox.id, "--", "sh", "-c", WRITE)
    wait_until(lambda: questions(user), "it asks")
    user.ctl("ask", "allow", str(questions(user)[0]["number"])).ok()
    job.finish().ok()
    user.start_ctl("exec", sandbox.id, "--", "mkdir", ".vscode")
    wait_until(lambda: questions(user), "it asks again")
    sandbox.close()
    wait_until(lambda: not questions(user), "the question goes with the sandbox")
    user.ctl("create", "--ask", "-p", "absent.json").failed(1, "absent.json")


@native
def test_new_rules_end_the_answers(new_agent, new_client, closing):
    client = new_client(new_agent().start())
    client.ctl("policy", "load", client.policy({"name": "live"})).ok()
    sandbox = closing(Sandbox(client, "--ask", "-p", "live"))
    job = client.start_ctl("exec", sandbox.id, "--", "sh", "-c", WRITE)
    wait_until(lambda: questions(client), "it asks")
    client.ctl("ask", "allow", str(questions(client)[0]["number"])).ok()
    job.finish().ok()
    stricter = client.policy({"name": "live", "fs": {"deny_write": ["."]}})
    client.ctl("policy", "load", stricter, "--live").ok()
    sandbox.exec(WRITE).failed(2, "Permission denied")

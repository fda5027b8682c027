# SPDX-License-Identifier: MIT
"""WebAssembly modules as commands."""
import json
import os
import shutil
import signal

import pytest

from support import host
from support.checks import assert_refused, assert_reported
from support.client import Client
from support.mcp import Server
from support.sandbox import Sandbox
from support.wasm import PROGRAMS, TOOL, WASM, assemble, command_module, put_tool

pytestmark = pytest.mark.usefixtures("wasmedge")
native = pytest.mark.native
FOR_EVER = "(loop (br 0))"


@native
@pytest.mark.parametrize("flags", [[], WASM, ["--no-supervisor"], ["--explain"]], ids=str)
def test_a_module_does_what_its_native_build_does(lone_user, flags):
    client = lone_user
    put_tool(client)
    shutil.copy(PROGRAMS / "wasm_tool", client.workspace)
    client.write("etc/own", "the workspace's\n")
    args = ["echo", "a b é", "echo", "", "env", "SET", "env", "HIDDEN", "cat", "-", "mkdir", "lib"]
    args += ["append", "lib/new", "append", client.workspace / "lib/new", "cat", "lib/new"]
    args += ["ls", "lib", "remove", "lib/new", "remove", "lib", "append", "/tmp/x", "cat", "/tmp/x"]
    args += ["cat", "etc/own", "ls", "/usr/lib", "compute", "1000", "exit", "7"]
    options = {"input": b"typed\n", "env": {"HIDDEN": "x"}}
    policy = {"env": {"set": {"SET": "yes"}}}
    program = client.run(["./wasm_tool", *args], policy, **options)
    module = client.run([TOOL, *args], policy, flags, **options)
    assert (module.status, module.out, module.err) == (7, program.out, program.err)
    assert "[yes]\n[unset]\ntyped\nwritten\nwritten\n3\nwritten\nthe workspace's\n" in module.out
    assert (program.result["isolation"], module.result["isolation"]) == ("process", "wasm")
    assert module.result["fuel_used"] > 1000 and "fuel_used" not in program.result
    assert module.result["denials"] == []


@native
@pytest.mark.parametrize("mode", [0o644, 0o755], ids=oct)
def test_a_module_is_known_by_its_content_too(either, mode):
    put_tool(either, "bin/tool", mode)
    path = {"PATH": f"{either.workspace}/bin:/usr/bin"}
    for name, flags in [("bin/tool", []), ("tool", ["--timeout", "30s"]), ("tool", WASM)]:
        outcome = either.run([name, "cat", "-"], None, flags, b"in\n", env=path)
        assert outcome.ok() == "in\n" and outcome.result["isolation"] == "wasm"
    either.write("script", "echo shell", mode)
    assert either.run(["./script"]).status == (0 if mode & 0o100 else 126)


@native
def test_isolation_wasm_runs_nothing_else(either):
    outcome = either.run(["/bin/touch", "marker"], None, WASM)
    outcome.failed(126, "not a WebAssembly module", 'isolation "wasm"')
    assert not either.path("marker").exists()
    either.run(["./absent.wasm"]).failed(127, "command not found")


@native
def test_stdio_streams_and_signals_arrive(either):
    put_tool(either)
    process = either.start([TOOL, "cat", "-"])
    for line in ("one", "two"):
        process.send(line + "\n")
        assert process.out.line() == line
    process.signal(signal.SIGTERM)
    assert process.popen.wait(host.DEADLINE_S) == 128 + signal.SIGTERM


@native
@pytest.mark.parametrize("name", [TOOL, "./tool"])
def test_a_module_has_the_terminal(lone_user, terminal, name):
    put_tool(lone_user, name)
    process = lone_user.start([name, "echo", "up", "cat", "-"], **terminal.popen_options())
    terminal.until("[up]")
    terminal.type("\x03")
    assert process.popen.wait(host.DEADLINE_S) == 128 + signal.SIGINT


@native
def test_file_rules_hold_and_are_reported(either):
    put_tool(either)
    secret, outside = either.write("secret"), either.outside / "new"
    either.run([TOOL, "cat", "secret", "append", outside], {"fs": {"write": [either.outside]}}).ok()
    outcome = either.run([TOOL, "cat", "secret"], {"fs": {"deny_read": ["secret"]}})
    outcome.failed(1, "Permission denied", "to tool.wasm")
    assert_reported(outcome, ("read", secret, "fs.deny_read: secret"))
    outcome = either.run([TOOL, "append", outside])
    outcome.failed(1, "Permission denied")
    assert_reported(outcome, ("write", outside))
    assert outside.read_text() == "written\n"
    # Without a supervisor's judgement of reads, Landlock refuses.
    either.run([TOOL, "cat", either.write(either.home / "key")]).failed(1, "Permission denied")


@native
@pytest.mark.parametrize("flags", [[], ["--explain"]], ids=str)
def test_a_module_cannot_open_the_runtimes_memory(lone_user, flags):
    put_tool(lone_user)
    lone_user.run([TOOL, "append", "mem", "cat", "/proc/self/comm"], None, flags).ok()
    for verb, path in [("append", "/proc/self/mem"), ("cat", "/proc/thread-self/mem")]:
        lone_user.run([TOOL, verb, path], None, flags).failed(1, "Permission denied")


@native
@pytest.mark.parametrize("flags", [["--explain"], ["--no-supervisor", "--best-effort"]], ids=str)
def test_a_policy_need_not_grant_the_runtime(lone_user, flags):
    put_tool(lone_user)
    policy = {"extends": "minimal", "fs": {"read": ["$WORKSPACE"]}, "exec": {"allow": [TOOL]}}
    outcome = lone_user.run([TOOL, "cat", lone_user.write("file")], policy, flags)
    assert outcome.ok() == "text\n" and outcome.result["denials"] == []
    assert lone_user.run([TOOL, "ls", "/usr/lib"], policy, flags).status == 1


@native
@pytest.mark.parametrize("flags", [[], ["--no-supervisor", "--best-effort"]], ids=str)
@pytest.mark.parametrize("name,mode", [("a.wasm", 0o644), ("a", 0o755)])
def test_exec_rules_hold(lone_user, flags, name, mode):
    good, bad = (put_tool(lone_user, f"{folder}/{name}", mode) for folder in ("good", "bad"))
    for rules in ({"allow": ["good"]}, {"deny": ["bad"]}):
        assert lone_user.run([good, "echo", "x"], {"exec": rules}, flags).ok() == "[x]\n"
        outcome = lone_user.run([bad, "echo", "x"], {"exec": rules}, flags)
        outcome.failed(126, "Permission denied")
        if not flags:
            assert_reported(outcome, ("exec", bad))


@pytest.mark.guest
@pytest.mark.any_kernel
def test_the_kernel_holds_a_modules_rules(sbx, closing):
    put_tool(sbx)
    other, secret = put_tool(sbx, "other.wasm"), sbx.write("secret")
    policy = {"exec": {"allow": [TOOL]}, "fs": {"deny_read": ["secret"]}}
    box = closing(Sandbox(sbx, "-p", sbx.policy(policy)))
    for argv, status, denial in [
        ([TOOL, "append", "new", "cat", "new", "cat", "secret"], 1, ("read", secret)),
        ([other], 126, ("exec", other)),
    ]:
        outcome = box.exec(argv, "--json")
        outcome.result = json.loads(outcome.out)
        assert outcome.status == status and "Permission denied" in outcome.out
        assert_reported(outcome, denial)
    assert sbx.read("new") == "written\n"


@native
def test_fuel_is_counted_and_limited(lone_user):
    put_tool(lone_user)
    argv = [TOOL, "compute", "1000"]
    used = lone_user.run(argv).result["fuel_used"]
    assert lone_user.run(argv, {"limits": {"fuel": used + 10}}).result["limits_hit"] == []
    parent = {"extends": "workspace", "limits": {"fuel": used // 2}}
    for policy in (parent, {"within": parent, "limits": {"fuel": 10**15}}):
        outcome = lone_user.run(argv, policy)
        outcome.failed(152, "limits.fuel")
        assert (outcome.result["fuel_used"], outcome.result["limits_hit"]) == (used // 2, ["fuel"])
    assert_refused(lone_user, {"limits": {"fuel": 0}}, "fuel", "from 1 to")


@native
@pytest.mark.parametrize("flags", [[], WASM], ids=str)
def test_memory_is_limited_without_a_cgroup(lone_user, flags):
    put_tool(lone_user)
    policy = {"limits": {"memory": "8M"}}
    within = lone_user.run([TOOL, "take", "5"], policy, flags)
    assert within.ok() == "" and within.result["unenforced"] == within.result["limits_hit"] == []
    outcome = lone_user.run([TOOL, "take", "10"], policy, flags)
    assert outcome.status and outcome.result["limits_hit"] == ["memory"]
    for fields in ("(memory 1000)", "(table 8000000 funcref)"):
        lone_user.write("big.wasm", command_module("", fields))
        outcome = lone_user.run(["./big.wasm"], policy, flags)
        assert outcome.status and outcome.result["limits_hit"] == ["memory"], outcome


@native
@pytest.mark.parametrize("timeout", ["1ms", "200ms"])
def test_the_timeout_holds(either, timeout):
    """The shorter one passes while the runtime loads."""
    either.write("spin.wasm", command_module(FOR_EVER))
    outcome = either.run(["./spin.wasm"], None, ["--timeout", timeout])
    outcome.failed(124, "timed out")
    assert outcome.result["limits_hit"] == ["timeout"] and outcome.result["elapsed_ms"] < 1900


@native
def test_each_failure_names_its_cause(sbx):
    wasi = '(import "wasi_snapshot_preview1" "fd_write" (func))'
    for module, status, words in [
        (command_module("unreachable"), 134, "trap: unreachable"),
        (command_module("(drop (i32.load (i32.const -1)))", "(memory 1)"), 134, "out of bounds"),
        (command_module("(drop (i32.div_u (i32.const 1) (i32.const 0)))"), 134, "divide by zero"),
        (command_module("(call $start)"), 134, "call stack"),
        (command_module("(i32.add)"), 126, "broken module, or not WebAssembly 2.0: type mismatch"),
        (command_module("", "(memory 1) (memory 1)"), 126, "multiple memories"),
        (command_module("")[:-2], 126, "runs past the file's end"),
        (command_module("", '(import "env" "a\\1b" (func))'), 126, "it imports env.a\\x1b,"),
        (command_module("", wasi), 126, "with the wrong type"),
        (assemble("(module)"), 126, "exports no _start"),
        (b"\0asm\x0d\0\x01\0", 126, "is a WebAssembly component"),
        (b"echo a script", 126, "not a WebAssembly module"),
    ]:
        sbx.write("bad.wasm", module, 0o755)
        outcome = sbx.run(["./bad.wasm"])
        outcome.failed(status, "sbxctl: ./bad.wasm: ", words)
        assert words in outcome.result["error"] and outcome.out == ""


def runtimes(client):
    """The process IDs of the runtime in each worker of the client's bucket."""
    status = json.loads(client.ctl("pool", "status", "--json").ok())
    [bucket] = [it for it in status["per_bucket"] if it["workspace"] == str(client.workspace)]
    ps = ["ps", "-o", "pid=,comm=", "--sort=start_time", "--ppid"]
    children = [client.unconfined([*ps, str(pid)]).out.split() for pid in bucket["pids"]]
    return {words[0] for words in children if "sbx-wasm" in words}


@native
def test_the_pool_keeps_the_runtime_and_no_state(new_agent, new_client):
    client = new_client(new_agent(pool={"max_workers": 1}).start())
    put_tool(client)
    # It exits with what an earlier job left in its memory, or in /tmp.
    count = "(i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))"
    leave = '(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32))) (memory 1)'
    client.write(
        "count.wasm", command_module(f"{count} (call $exit (i32.load (i32.const 0)))", leave)
    )
    # The first module makes the store, which is a change to the policy's paths.
    client.mkdir(client.home / ".local/state/sbx-workspaces")
    client.run([TOOL, "append", "/tmp/left"]).ok()
    first = runtimes(client)
    assert [client.run(["./count.wasm"]).status for _ in range(3)] == [1, 1, 1]
    client.run([TOOL, "cat", "/tmp/left"]).failed(1, "No such file")
    assert first and runtimes(client) == first
    # A program could have changed it, as by lowering its limits.
    client.run("true").ok()
    client.run([TOOL]).ok()
    assert runtimes(client) and not runtimes(client) & first


@native
def test_modules_and_programs_share_a_sandbox(sbx, closing):
    put_tool(sbx)
    sbx.write("spin.wasm", command_module(FOR_EVER))
    box = closing(Sandbox(sbx))
    assert box.exec([TOOL, "append", "/tmp/shared"]).ok() == ""
    assert box.exec("cat /tmp/shared").ok() == "written\n"
    job = box.job("start", "--", "./spin.wasm").ok().strip()
    assert box.exec([TOOL, "echo", "meanwhile"]).ok() == "[meanwhile]\n"
    box.job("kill", job).ok()
    assert box.job("wait", job).status == 128 + signal.SIGKILL
    for name in ("KILL", "STOP"):
        box.exec(f"pkill -{name} -x sbx-wasm && while pgrep -x sbx-wasm; do :; done").ok()
        assert box.exec([TOOL, "echo", name]).ok() == f"[{name}]\n"


@native
@pytest.mark.parametrize("flags", [[], WASM], ids=str)
def test_mcp_runs_a_module_from_a_command_line(lone_user, flags):
    put_tool(lone_user)
    server = Server(lone_user, *flags)
    result = server.result(
        "run_command", command=rf"""{TOOL} echo 'a $b' echo "c \"d\"" echo e\ f"""
    )
    data = result["structuredContent"]
    assert data["stdout"] == '[a $b]\n[c "d"]\n[e f]\n'
    assert data["isolation"] == "wasm" and data["fuel_used"] > 0
    text = server.call("run_command", fails=bool(flags), command="echo a.wasm | cat")
    assert ("has no shell" if flags else "a.wasm") in text


@native
def test_without_the_runtime_only_modules_fail(lone_user, prefix, new_folder, closing):
    def check(client):
        report = json.loads(client.ctl("doctor", "--json").ok())
        return next(check for check in report["checks"] if check["name"] == "wasm")

    assert check(lone_user)["ok"]
    bare = new_folder() / "prefix"
    shutil.copytree(
        prefix, bare, ignore=shutil.ignore_patterns("sbx-wasm", "wasmedge"), copy_function=os.link
    )
    client = closing(Client(bare, new_folder(host.USER), host.USER, None))
    for name in (TOOL, "./tool"):
        put_tool(client, name)
        client.run([name]).failed(125, "the package sbx-wasm")
    assert client.run("echo fine").ok() == "fine\n"
    assert not check(client)["ok"] and "libwasmedge-dev" in check(client)["fix"]

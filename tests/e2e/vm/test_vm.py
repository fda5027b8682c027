# SPDX-License-Identifier: MIT
"""Commands in a virtual machine."""
import json
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from support import host, mcp
from support.checks import assert_refused, assert_reported
from support.network import LOOPBACK, Certificate, WebServer, free_port
from support.process import wait_until
from support.proxied import NO_GRANT, allowing, refusals
from support.sandbox import Sandbox
from support.vm import descendants

pytestmark = pytest.mark.native
more = pytest.mark.more_vm


def kernel_of(client):
    return Path(client.env["SBX_VM_DIR"], "kernel-vm/version").read_text().strip()


def test_a_command_runs_on_another_kernel_under_the_hosts_rules(lone_vm):
    secret = lone_vm.write("secret")
    lone_vm.unconfined("cat secret && : >>.envrc && rm .envrc").ok()
    script = "uname -r; id -u; cat >made; cat secret; echo >.envrc; exit 3"
    outcome = lone_vm.run(script, {"fs": {"deny_read": ["secret"]}}, input=b"input\n")
    outcome.failed(3, "cat: secret: Permission denied", "create .envrc: Permission denied")
    assert (
        outcome.out == f"{kernel_of(lone_vm)}\n{lone_vm.uid}\n"
        and lone_vm.read("made") == "input\n"
    )
    assert outcome.result["isolation"] == "vm" and not lone_vm.path(".envrc").exists()
    assert_reported(outcome, ("read", secret, "fs.deny_read: secret"))
    assert [denial["comm"] for denial in outcome.result["denials"]] == ["cat", "sh"]


def test_what_a_vm_lacks_is_refused(machines, user, new_folder):
    machines.adopt(user, always=False)
    checks = {each["name"]: each for each in json.loads(user.ctl("doctor", "--json").out)["checks"]}
    if not checks["kvm"]["ok"]:
        assert_refused(user, "untrusted", "needs KVM", "--emulate")
    flags = ["--emulate"]
    for rules, word in [
        ({"exec": {"deny": ["/usr/bin/curl"]}}, "cannot tell what a virtual machine runs"),
        ({"net": {"mode": "host"}}, "net.mode: host"),
        ({"net": {"unix": ["/run/some.sock"]}}, "net.unix"),
    ]:
        assert_refused(user, {"isolation": "vm", **rules}, word, flags=flags)
    tool = user.write(user.home / ".cargo/bin/tool")
    user.run(["cat", tool]).ok()
    outcome = user.run(["cat", tool], "untrusted", flags).failed(1, "Permission denied")
    assert outcome.result["isolation"] == "vm"
    user.env["SBX_VM_DIR"] = str(new_folder(user.identity))
    assert_refused(user, "untrusted", "needs a kernel", "sbxctl vm kernel", flags=flags)


def test_a_loaded_policy_named_untrusted_keeps_its_meaning(user):
    user.ctl("policy", "load", user.policy({"name": "untrusted"})).ok()
    assert user.run("true", "untrusted").result["isolation"] == "process"
    user.ctl("policy", "remove", "untrusted").ok()


def test_jobs_timeouts_and_file_operations(vm, closing):
    box = closing(Sandbox(vm))
    box.exec(["absent"]).failed(127, "absent: command not found")
    box.exec("kill -SEGV $$").failed(128 + signal.SIGSEGV)
    box.exec("mkfifo /tmp/never").ok()
    box.exec("read _ </tmp/never", "--timeout", "200ms").failed(124)
    for text in ("first", "other"):
        vm.start_ctl("fs", box.id, "write", "/tmp/file").finish(text.encode()).ok()
        assert box.exec("read -r line </tmp/file; echo $line").ok() == f"{text}\n"
    script = "trap 'echo term; exit 9' TERM; echo >/tmp/never; sleep 100 & wait"
    job = box.job("start", "--", "sh", "-c", script).ok().strip()
    box.exec("read _ </tmp/never").ok()
    box.job("kill", job, "--signal", "TERM").ok()
    box.job("wait", job).failed(9)
    assert box.job("output", job).ok() == "term\n"


def test_not_even_a_webassembly_module_runs_on_the_host(vm):
    vm.write("empty.wasm", "\0asm\1\0\0\0")
    assert vm.run(["./empty.wasm"]).failed(126).result["isolation"] == "vm"


def test_a_terminal(vm, terminal):
    script = "trap 'stty size' WINCH; tty; stty size; while :; do read x && echo got $x; done"
    job = vm.start(script, **terminal.popen_options())
    assert terminal.line().startswith("/dev/pts/") and terminal.line() == "24 80"
    terminal.type("word\n")
    assert terminal.until("got word") == "word\r\ngot word"
    terminal.resize(30, 100)
    terminal.until("30 100")
    terminal.type("\x03")
    assert job.finish().status in (-signal.SIGINT, 128 + signal.SIGINT)


def test_allowed_hosts_and_listen_ports(vm, closing):
    server, port = closing(WebServer()), free_port()
    get = "busybox wget -Y off -qO-"
    script = f"""{get} http://web.test:{server.port}/; {get} http://other.test/
        echo inside | socat -d -d TCP-LISTEN:{port} STDIO"""
    report = vm.folder / "report.json"
    job = vm.start(script, allowing(server, listen=[port]), ["--report", report])
    assert job.out.line() == "hello"
    job.err.until("listening on")
    with socket.create_connection((LOOPBACK, port), host.DEADLINE_S) as client:
        assert client.makefile().read() == "inside\n"
    outcome = job.finish()
    outcome.result = json.loads(report.read_text())
    assert refusals(outcome) == [("other.test", NO_GRANT)]


@more
def test_a_connection_without_a_network_fails_and_is_reported(vm):
    outcome = vm.run("busybox nc 192.0.2.1 80").failed(1, "Connection refused")
    assert [target for target, _ in refusals(outcome)] == ["192.0.2.1:80"]


@more
def test_a_secret_stays_outside(vm, closing, new_folder):
    certificate = Certificate(new_folder(), "web.test")
    server = closing(WebServer(certificate=certificate))
    vm.env.update(TOKEN="the-real-token", SSL_CERT_FILE=str(certificate.file))
    hosts = [f"web.test:{server.port}"]
    policy = {"net": {"allow": [server.address]}, "secrets": [{"env": "TOKEN", "hosts": hosts}]}
    script = f'echo "$TOKEN"; curl -sS -H "Authorization: $TOKEN" https://{hosts[0]}/'
    placeholder, page = vm.run(script, policy, patience=3).ok().splitlines()
    assert page == "hello" and placeholder != "the-real-token"
    assert server.requests[0].headers["Authorization"] == "the-real-token"


def test_a_denial_goes_to_its_own_command(vm, closing):
    box = closing(Sandbox(vm))
    box.exec("mkfifo /tmp/go /tmp/done").ok()
    script = "read _ </tmp/go; echo >.envrc; echo >/tmp/done"
    job = box.job("start", "--", "sh", "-c", script).ok().strip()
    result = json.loads(box.exec("echo >/tmp/go; read _ </tmp/done; echo >.zshrc", "--json").out)
    assert [denial["target"] for denial in result["denials"]] == [str(vm.path(".zshrc"))]
    result = json.loads(box.job("wait", job, "--json").out)
    assert [denial["target"] for denial in result["denials"]] == [str(vm.path(".envrc"))]


@more
def test_limits_hold_without_cgroups_on_the_host(lone_vm):
    policy = {"limits": {"memory": "64M", "pids": 8, "cpu_time": "20s", "open_files": 99}}
    outcome = lone_vm.run("ulimit -n; exec tail /dev/zero", policy, patience=6)
    assert (outcome.status, outcome.out) == (137, "99\n")
    assert outcome.result["limits_hit"] == ["memory"] and outcome.result["unenforced"] == []
    assert 32 << 20 < outcome.result["memory_peak"] < 70 << 20
    outcome = lone_vm.run("for i in 1 2 3 4 5 6 7 8 9; do sleep 100 & done", policy)
    assert outcome.result["limits_hit"] == ["pids"]


def test_the_pool_keeps_a_fresh_vm_and_qemu_is_confined(machines, new_agent, new_client, closing):
    agent = new_agent().start()
    vm = machines.adopt(new_client(agent, host.USER))
    script = "cat /proc/sys/kernel/random/boot_id; head -c 16 /dev/urandom | od -x; date +%s"
    began = int(time.time())
    first = vm.run(f"{script}; : >/tmp/left").ok().splitlines()
    second = vm.run(f"{script}; ! test -e /tmp/left").ok().splitlines()
    assert first[0] != second[0] and first[1] != second[1]
    assert began - 1 <= int(first[-1]) <= int(second[-1]) <= time.time()
    assert json.loads(vm.ctl("pool", "status", "--json").ok())["reused"] >= 1

    vm.ctl("pool", "drain").ok()
    wait_until(lambda: not descendants(agent.process.pid, "qemu"), "no VM is left")
    box = closing(Sandbox(vm))
    job = vm.start_ctl("exec", box.id, "--", "sh", "-c", "echo up; read _")
    job.out.until("up")
    [qemu] = descendants(agent.process.pid, "qemu")
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{qemu}/status").open())
    assert (status["Seccomp"], int(status["CapPrm"], 16)) == ("2\n", 0)
    # The template, which all later VMs run, is open for reading only.
    assert os.readlink(f"/proc/{qemu}/fd/0").endswith("/memory")
    flags = Path(f"/proc/{qemu}/fdinfo/0").read_text().split("flags:")[1].split()[0]
    assert int(flags, 8) & os.O_ACCMODE == os.O_RDONLY
    os.kill(qemu, signal.SIGKILL)
    job.finish().failed(125, "the virtual machine has ended", "signal 9")
    assert box.exec("echo again").ok() == "again\n"


SDK_PROGRAM = """
from sbx_sandbox import Sandbox
with Sandbox(isolation="vm", emulate=True) as box:
    print(box.commands.run("uname -r").stdout, end="")
    for number in range(5):
        result = box.run_code(f"x = {number}; print('y' * 200000); x + 1")
        print(len(result.stdout), result.value)
"""


@more
def test_the_python_sdk_and_its_sessions(lone_vm):
    package = shutil.copytree(host.SOURCE / "sdk/python", lone_vm.folder / "sdk")
    env = {"PYTHONPATH": str(package), "PATH": f"{lone_vm.prefix}/bin:/usr/bin:/bin"}
    outcome = lone_vm.spawn(["python3", "-c", SDK_PROGRAM], env).finish(patience=3)
    assert outcome.ok().splitlines() == [kernel_of(lone_vm), *(f"200001 {n + 1}" for n in range(5))]


@more
def test_mcp(lone_vm):
    server = mcp.Server(lone_vm)
    assert kernel_of(lone_vm) in server.call("run_command", command="uname -r")

# SPDX-License-Identifier: MIT
"""sbxd: whom it serves, its config, and the private agent that sbxctl starts without it."""
import os
import re
import shutil
from pathlib import Path

import pytest

from support import host
from support.agent import Agent
from support.checks import assert_refused
from support.process import wait_until

pytestmark = pytest.mark.any_kernel


@pytest.mark.root
def test_a_user_outside_the_group_is_refused(new_client, agent):
    socket = agent.socket.stat()
    assert (socket.st_mode & 0o777, socket.st_gid) == (0o660, host.AGENT_GROUP.gr_gid)
    stranger = new_client(agent, host.STRANGER)
    assert_refused(stranger, None, agent.socket, "group")
    stranger.ctl("audit", "tail").failed(1, agent.socket)


@pytest.mark.root
@pytest.mark.parametrize("flags", ["--mount", "--net", "--pid --fork", "--map-root-user"])
def test_a_peer_from_another_namespace_is_refused(sbx, flags):
    run = [sbx.prefix / "bin/sbxctl", "run", "--", "touch", "marker"]
    sbx.unconfined(["unshare", *flags.split(), *run]).failed(125, "namespace")
    assert os.listdir(sbx.workspace) == []


@pytest.mark.root
def test_the_agent_keeps_only_the_capabilities_that_the_manual_lists(agent):
    numbers = {"CHOWN": 0, "DAC_OVERRIDE": 1, "KILL": 5, "SETGID": 6, "SETUID": 7, "SETPCAP": 8}
    numbers |= {"NET_BIND_SERVICE": 10, "NET_ADMIN": 12, "SYS_PTRACE": 19, "SYS_ADMIN": 21}
    numbers |= {"SETFCAP": 31}
    manual = (host.SOURCE / "docs/operating.md").read_text()
    section = manual.split("## Capabilities")[1].split("##")[0]
    listed = sum(1 << numbers[name] for name in set(re.findall(r"`([A-Z_]+)`", section)))

    def sets(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return {name: int(bits, 16) for name, bits in re.findall(r"Cap(\w+):\s(\w+)", status)}

    kept = listed & sets("self")["Bnd"]
    assert sets(agent.process.pid) == {"Inh": 0, "Prm": kept, "Eff": kept, "Bnd": kept, "Amb": 0}


@pytest.mark.root
@pytest.mark.native
def test_a_worker_cannot_trace_the_host_even_at_its_start(prefix, new_folder, new_client, closing):
    own = new_folder()
    for part in ("bin", "libexec", "share"):
        shutil.copytree(prefix / part, own / part)
    programs = own / "libexec/sbx"
    shutil.copy(host.BUILD / "tests/e2e/programs/early_worker", programs / "sbx-worker")
    seen, asked = programs / "seen", programs / "asked"
    agent = closing(Agent(own, new_folder(), enforcer="landlock")).start()
    for process, answer in [("self", "read"), (agent.process.pid, "Permission denied")]:
        seen.write_text("")
        seen.chmod(0o666)
        asked.unlink(missing_ok=True)
        asked.symlink_to(f"{process}/cwd")
        new_client(agent, host.USER).run("true").failed(125)
        assert seen.read_text() == f"traces=1 {answer}"


def test_a_sandbox_cannot_reach_the_agent(sbx):
    socket = sbx.agent.socket
    policy = {"fs": {"write": [socket.parent]}, "net": {"unix": [socket]}}
    inner = f"'{sbx.prefix}/bin/sbxctl' policy list --socket '{socket}'"
    assert sbx.run(f"! rm -f '{socket}' || exit 9; {inner}", policy).failed(1, "sbxctl: ").out == ""
    assert "workspace" in sbx.unconfined(inner).ok()


def test_asking_for_another_enforcer_than_the_agents_runs_nothing(sbx):
    other = "landlock" if sbx.bpf else "bpf"
    assert_refused(sbx, None, other, flags=["--enforcer", other])
    sbx.run("true", flags=["--enforcer", sbx.enforcer]).ok()


def test_a_bad_config_or_a_taken_socket_stops_the_start(sbx, new_agent):
    for settings, word in (
        ({"sokcet": "x"}, "sokcet"),
        ({"enforcer": "magic"}, "magic"),
        *[({"group": "no-such-group"}, "no-such-group")] * host.IS_ROOT,
        ({"pool": {"max_idle": "many"}}, "max_idle"),
        ({"socket": str(sbx.agent.socket)}, sbx.agent.socket),
    ):
        outcome = new_agent(**{"enforcer": "landlock", **settings}).spawn().finish()
        assert outcome.status > 0 and str(word) in outcome.err and "serving" not in outcome.out
    sbx.run("true").ok()


def test_an_ordinary_user_may_run_an_agent(new_agent, new_client):
    agent = new_agent(host.USER, enforcer="auto").start()
    assert agent.enforcer == "landlock"
    client = new_client(agent, host.USER)
    client.run("echo >file && ! echo >../outside/file").ok()
    agent.stop()
    assert not agent.socket.exists()


def processes_of(client):
    """Those whose environment names the client's home folder."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if f"HOME={client.home}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
        except OSError:
            continue
    return found


def agents_files():
    """Natively others may use these folders at the same time, so only a guest's are listed."""
    folders = ("/tmp", "/run/sbx", "/var/lib/sbx", "/sys/fs/bpf/sbx", "/sys/fs/cgroup/sbx")
    return {path for folder in folders if host.IN_GUEST for path in Path(folder).glob("*")}


@pytest.mark.parametrize("identity", [host.CALLER, host.USER], ids=["caller", "user"])
def test_a_private_agent_needs_no_flags_and_leaves_only_its_log(new_client, identity):
    client = new_client(None, identity)
    before = agents_files()
    script = (
        "echo >file; true 2>/dev/null >../outside/file; grep ^0:: /proc/self/cgroup; echo err >&2"
    )
    outcome = client.run(script)
    cgroup = outcome.ok().strip().removeprefix("0::/")
    assert (outcome.err, outcome.result["enforcer"]) == ("err\n", client.enforcer)
    assert len(outcome.result["denials"]) == 1
    assert os.listdir(client.workspace) == ["file"]
    assert os.listdir(client.outside) == client.home_entries() == []
    wait_until(lambda: not processes_of(client), "the private agent is gone")
    assert agents_files() <= before
    if client.uid == 0:
        agents_cgroup = (host.CGROUP2 / cgroup).parents[1]
        assert "sbx" in agents_cgroup.parts and not agents_cgroup.exists()

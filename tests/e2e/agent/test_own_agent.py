# SPDX-License-Identifier: MIT
"""A user's own agent: it starts on demand, serves that user alone, and ends when it is idle."""
import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support import host, own_agent
from support.checks import assert_reported
from support.client import Client
from support.process import wait_until
from support.workspaces import Work

native = pytest.mark.native
NO_NEW_PRIVS = ["setpriv", "--no-new-privs"]


def create(client, *flags, **options):
    return client.ctl("create", *flags, **options).ok().strip()


def shell(client, sandbox, script, **options):
    return client.ctl("exec", sandbox, "--", "sh", "-c", script, **options)


def agent_of(client):
    (pid,) = own_agent.find(client)
    return pid


def pool(client):
    return json.loads(client.ctl("pool", "status", "--json").ok())


def configure(client, **settings):
    client.env["SBX_CONFIG"] = str(client.write(client.outside / "sbxd.json", json.dumps(settings)))


@native
def test_sandboxes_snapshots_and_the_pool_need_no_set_up(lone_user, closing):
    closing(Work(lone_user))
    lone_user.run("true").ok()
    assert not own_agent.find(lone_user) and not os.listdir(lone_user.runtime)

    box = create(lone_user, "--workspace", "overlay")
    shell(lone_user, box, "echo first | tee file >/tmp/file").ok()
    snapshot = lone_user.ctl("snapshot", box).ok().strip()
    shell(lone_user, box, "echo second | tee file >/tmp/file").ok()
    lone_user.ctl("restore", box, snapshot).ok()
    assert shell(lone_user, box, "cat file /tmp/file").ok() == "first\nfirst\n"
    shell(lone_user, box, "echo >../outside/file").failed(2, "no grant: fs.write")

    assert lone_user.ctl("pool", "warm").ok() == "1 idle\n"
    before = pool(lone_user)
    lone_user.run("true").ok(), lone_user.run("true").ok()
    assert pool(lone_user)["reused"] > before["reused"]


@native
@pytest.mark.root
def test_root_gets_an_agent_that_no_group_can_use(new_client):
    root = new_client(None)
    configure(root, state_dir=str(root.outside / "state"))
    result = json.loads(root.ctl("exec", create(root), "--json", "--", "true").ok())
    assert result["enforcer"] == root.enforcer
    assert (root.runtime / "sbx/sbxd.sock").stat().st_mode & 0o777 == 0o600


@native
def test_it_keeps_nothing_of_its_starter(lone_user, terminal):
    with open(lone_user.write("held")) as held:
        options = {"env": {"TOKEN": "secret", "SBX_DEBUG": "1"}, "pass_fds": [held.fileno()]}
        create(lone_user, stdin=terminal.slave, **options)
    process = Path(f"/proc/{agent_of(lone_user)}")
    assert b"secret" not in (process / "environ").read_bytes()
    assert os.readlink(process / "cwd") == "/"
    files = {int(fd.name): os.readlink(fd) for fd in (process / "fd").iterdir()}
    assert [files[fd] for fd in range(3)] == ["/dev/null"] * 3
    assert not [file for file in files.values() if "held" in file or "/pts/" in file]
    session, tty = map(int, (process / "stat").read_text().split()[5:7])
    assert session not in (os.getsid(0), int(process.name)) and tty == 0


@native
def test_starters_that_race_share_one_agent(lone_user):
    starters = [lone_user.start_ctl("create") for _ in range(8)]
    made = {starter.finish().ok().strip() for starter in starters}
    assert {entry["sandbox"] for entry in json.loads(lone_user.ctl("ps", "--json").ok())} == made
    assert len(made) == 8
    wait_until(lambda: len(own_agent.find(lone_user)) == 1, "the losers have ended")


@native
def test_it_ends_when_idle_and_loses_no_sandbox_or_request(lone_user):
    configure(lone_user, pool={"idle_time": "1ms"})
    sbxctl = lone_user.prefix / "bin/sbxctl"
    script = f"for i in $(seq 8); do {sbxctl} pool drain && {sbxctl} run true || exit; done"
    for caller in [lone_user.spawn(script) for _ in range(2)]:
        assert len(caller.finish().ok().splitlines()) == 8

    box = create(lone_user)
    wait_until(lambda: len(own_agent.find(lone_user)) == 1, "the earlier agents have ended")
    agent = agent_of(lone_user)
    for _ in range(3):
        shell(lone_user, box, "true").ok()
    assert agent_of(lone_user) == agent
    lone_user.ctl("destroy", box).ok()
    own_agent.await_end(agent)
    assert not (lone_user.runtime / "sbx/sbxd.sock").exists()


@native
def test_a_loaded_policy_outlasts_the_agent(lone_user):
    secret = lone_user.write("secret")
    policy = lone_user.policy({"name": "mine", "fs": {"deny_read": ["secret"]}})
    lone_user.ctl("policy", "load", policy).ok()
    own_agent.await_end(agent_of(lone_user), signal.SIGTERM)
    assert_reported(lone_user.run("cat secret", "mine"), ("read", secret, "fs.deny_read: secret"))
    assert "mine" in lone_user.ctl("policy", "list").ok() and not own_agent.find(lone_user)


@native
def test_the_next_agent_takes_over_after_a_kill_a_logout_or_an_upgrade(prefix, new_folder, closing):
    copy = new_folder()
    (copy / "bin").mkdir()
    for name in ("sbxctl", "sbxd"):
        shutil.copy(prefix / "bin" / name, copy / "bin")
    for name in ("libexec", "share"):
        (copy / name).symlink_to(prefix / name)
    user = closing(Client(copy, new_folder(host.USER), host.USER, None))
    create(user, "--name", "kept", "--workspace", "overlay")
    shell(user, "kept", "echo there | tee file >/tmp/file").ok()

    def upgrade():
        shutil.copy(prefix / "bin/sbxd", copy / "bin/new")
        (copy / "bin/new").rename(copy / "bin/sbxd")

    for event in (
        lambda: own_agent.await_end(agent_of(user), signal.SIGKILL),
        lambda: shutil.rmtree(user.runtime / "sbx"),
        upgrade,
    ):
        old = agent_of(user)
        event()
        assert "file" in user.ctl("diff", "kept").ok()
        assert shell(user, "kept", "cat /tmp/file").ok() == "there\n"
        own_agent.await_end(old)
        assert agent_of(user) != old


@native
def test_a_caller_that_it_cannot_serve_gets_a_private_agent(lone_user):
    box, sbxctl = create(lone_user), lone_user.prefix / "bin/sbxctl"
    config = lone_user.write(lone_user.outside / "other.json", "{}")
    for wrapper, reason in (
        (["env", f"SBX_CONFIG={config}"], "another SBX_CONFIG"),
        (["env", f"XDG_STATE_HOME={lone_user.outside}"], "XDG_STATE_HOME"),
        (["unshare", "--map-current-user", "--net"], "namespace"),
        (NO_NEW_PRIVS, "no_new_privs"),
    ):
        before = pool(lone_user)["spawned"]
        lone_user.unconfined([*wrapper, sbxctl, "run", "true"]).ok()
        lone_user.unconfined([*wrapper, sbxctl, "create"]).failed(1, reason, "XDG_RUNTIME_DIR")
        assert pool(lone_user)["spawned"] == before
    lone_user.run("true").ok()
    assert pool(lone_user)["spawned"] == before + 1

    # With nothing to lose, it makes way.
    old, lone_user.env["SBX_CONFIG"] = agent_of(lone_user), str(config)
    lone_user.ctl("destroy", box).ok()
    create(lone_user)
    own_agent.await_end(old)


@native
def test_an_agent_of_another_version_starts_nothing(lone_user, new_folder):
    copy = new_folder()
    shutil.copytree(lone_user.prefix, copy, copy_function=os.link, dirs_exist_ok=True)
    version = lone_user.ctl("--version").ok().split()[1].encode()
    # Not the versions of libraries' symbols, such as LIBBPF_0.2.0.
    pattern = rb"(?<!_)" + re.escape(version) + b"(?=\0)"
    program = re.sub(pattern, b"9" * len(version), (copy / "bin/sbxd").read_bytes())
    (copy / "bin/sbxd").unlink()
    (copy / "bin/sbxd").write_bytes(program)
    (copy / "bin/sbxd").chmod(0o755)
    lone_user.unconfined([copy / "bin/sbxctl", "pool", "warm"]).failed(1, "another version")
    wait_until(lambda: len(own_agent.find(lone_user)) == 1, "the first has made way")
    agent = agent_of(lone_user)
    lone_user.run("true").ok()
    assert agent_of(lone_user) == agent
    create(lone_user)
    own_agent.await_end(agent)


@native
@pytest.mark.parametrize("flags", [[], ["--no-supervisor"]], ids=["supervised", "unsupervised"])
def test_no_sandbox_can_use_it_or_take_its_place(lone_user, flags):
    folder = lone_user.runtime / "sbx"
    policy = {"fs": {"write": [lone_user.runtime]}}
    plant = f"echo >{lone_user.runtime}/other && mkdir -p {folder} && echo >{folder}/sbxd.sock"
    outcome = lone_user.run(plant, policy, flags)
    assert outcome.status and (lone_user.runtime / "other").exists()
    assert not (folder / "sbxd.sock").exists()
    if not flags:
        assert "your agent's socket" in outcome.result["denials"][0]["rule"]

    create(lone_user)
    assert lone_user.run(f"mv {folder} {folder}.old || rm {folder}/*", policy, flags).status
    inner = [lone_user.prefix / "bin/sbxctl", "ps", "--socket", folder / "sbxd.sock"]
    policy = {"fs": {"read": [folder]}, "net": {"unix": [folder / "sbxd.sock"]}}
    assert lone_user.run(inner, policy, flags).failed(1, "sbxctl: ").out == ""
    assert "workspace" in lone_user.unconfined(inner).ok()


@native
@pytest.mark.parametrize("linked", [False, True], ids=["absent", "linked"])
def test_no_sandbox_can_put_a_runtime_folder_in_place(lone_user, linked):
    if linked:
        lone_user.unconfined(["ln", "-s", lone_user.runtime, "run"]).ok()
    plant = "rm -rf run && mkdir -p run/sbx && echo >run/sbx/sbxd.sock"
    outcome = lone_user.run(plant, env={"XDG_RUNTIME_DIR": str(lone_user.path("run"))})
    assert outcome.status and not lone_user.path("run/sbx/sbxd.sock").exists()
    lone_user.run(plant).ok()


@native
@pytest.mark.root
def test_another_users_listener_is_not_taken_for_an_agent(lone_user):
    """As when a stored workspace names a socket in /tmp, and a stranger has made it anew."""
    path = lone_user.outside / "sbxd.sock"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o666)
        os.seteuid(host.OTHER_USER.uid)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        caller = lone_user.start_ctl("ps", "--socket", path)
        with listener.accept()[0] as connection:
            connection.shutdown(socket.SHUT_WR)
            caller.finish().failed(1, "another user")
            assert connection.recv(1) == b""


@native
@pytest.mark.root
def test_without_a_runtime_folder_it_uses_a_checked_one_in_tmp(new_client, lone_user):
    uid = 100000 + os.getpid()
    user, folder = new_client(None, host.Identity(uid, uid)), Path(f"/tmp/sbx-{uid}")
    user.env["XDG_RUNTIME_DIR"] = str(lone_user.runtime)  # As after su.
    folder.mkdir()
    try:
        lone_user.own(folder)
        user.ctl("create").failed(1, f"{folder}, which", "not yours alone", "XDG_RUNTIME_DIR")
        user.run("true").ok()
        folder.rmdir()
        box = create(user)
        del user.env["XDG_RUNTIME_DIR"]
        shell(user, box, f"test ! -e {folder}").ok()
        assert (folder.stat().st_uid, folder.stat().st_mode & 0o777) == (uid, 0o700)
        named = ["--socket", folder / "sbxd.sock"]
        lone_user.ctl("ps", *named).failed(1, "Permission denied")
        new_client(None).ctl("ps", *named).failed(1, "another user")
        user.ctl("destroy", box).ok()
    finally:
        for pid in own_agent.find(user):
            own_agent.await_end(pid, signal.SIGTERM)
        shutil.rmtree(folder)


@native
def test_a_user_without_a_home_has_sandboxes_too(lone_user):
    lone_user.home.rmdir()
    assert shell(lone_user, create(lone_user), "echo works").ok() == "works\n"
    assert not lone_user.home.exists()


@pytest.mark.guest
@pytest.mark.any_kernel
def test_while_the_systems_agent_is_down_a_run_is_in_the_users_own_log(new_client, new_folder):
    """Takes the default socket and settings, so it is for guests only."""
    root, settings = new_client(None), Path("/etc/sbx/sbxd.json")
    root.unconfined("/usr/sbin/groupadd -f sbx").ok()
    group = int(root.unconfined("getent group sbx").ok().split(":")[2])
    member = new_client(None, host.Identity(64004, 64004, [group]))
    stranger = new_client(None, host.STRANGER)
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(json.dumps({"state_dir": f"{new_folder()}/state", "enforcer": "landlock"}))
    try:
        agent = root.spawn([root.prefix / "bin/sbxd"])
        agent.err.until("serving")
        agent.close()
        outcome = member.run("echo >../outside/file").failed(2)
        records = member.audit("--all", "--sandbox", outcome.result["sandbox"])
        assert sorted(record["op"] for record in records) == ["end", "start", "write"]
        assert not outcome.result["audit_gap"]
        assert list(member.home.glob(".local/state/sbx/audit/64004.denials.*"))
        member.ctl("create").failed(1, f"cannot reach an agent at {host.DEFAULT_SOCKET}")
        create(stranger)
    finally:
        settings.unlink()
        for file in host.DEFAULT_SOCKET.parent.iterdir():
            file.unlink()

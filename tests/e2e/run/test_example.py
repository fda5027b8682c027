# SPDX-License-Identifier: MIT
"""The main job: load a policy, build and commit under it, and watch a denial arrive."""
import grp
import json
import subprocess

import pytest

from support import git, host
from support.checks import assert_reported

RULE = "fs.deny_read: **/.env*"
JOB = "make -s && git commit -qam fix; cat .env"


def build_commit_and_be_denied(client):
    client.write("Makefile", "built: source\n\tcp source built\n")
    client.write("source", "old\n")
    git.make_repository(client)
    client.write("source", "new\n")
    secret = client.write(".env", "TOKEN=fake\n")
    policy = {"name": "agent", "extends": ["workspace"], "fs": {"deny_read": ["**/.env*"]}}
    client.ctl("policy", "load", client.write(client.outside / "a.json", json.dumps(policy))).ok()
    tail = client.start_ctl("audit", "tail", "-f", "--policy", "agent")

    outcome = client.run(JOB, "agent", git.FLAGS)

    outcome.failed(1, "cat: .env: Permission denied")
    assert outcome.out == ""
    assert client.read("built") == "new\n"
    assert client.path("built").stat().st_uid == client.uid
    assert client.unconfined("git log -1 --format=%s; cat .env").ok() == "fix\nTOKEN=fake\n"
    assert_reported(outcome, ("read", secret, RULE))
    while str(secret) not in (line := tail.out.line()):
        pass
    assert "cat" in line and RULE in line
    client.ctl("policy", "remove", "agent").ok()


@pytest.mark.parametrize("who", ["sbx", "user"])
def test_build_and_commit_work_and_the_secret_is_denied(request, who):
    build_commit_and_be_denied(request.getfixturevalue(who))


@pytest.mark.guest
@pytest.mark.slow
def test_no_flags_are_needed_in_group_sbx(sbx, new_client):
    """Adds a group and takes the default socket, so it is for guests only."""
    subprocess.run(["/usr/sbin/groupadd", "-f", "sbx"], check=True)
    group = grp.getgrnam("sbx").gr_gid
    member = new_client(None, host.Identity(64004, 64004, [group]))
    agent = sbx.spawn([sbx.prefix / "bin/sbxd"], env={"SBX_SOCKET": ""})
    try:
        member.enforcer = "bpf" if host.KIND == "guest" else "landlock"
        agent.err.until(f"sbxd: serving {host.DEFAULT_SOCKET} with the {member.enforcer} enforcer")
        socket = host.DEFAULT_SOCKET.stat()
        assert (socket.st_mode & 0o777, socket.st_gid) == (0o660, group)
        build_commit_and_be_denied(member)
    finally:
        agent.popen.terminate()
        agent.finish().ok()
    assert not host.DEFAULT_SOCKET.exists()

# SPDX-License-Identifier: MIT
"""A sandbox's name serves wherever its ID does."""
import json

import pytest

from support import host

pytestmark = pytest.mark.native


def create(client, name, *flags):
    return client.ctl("create", "--name", name, *flags).ok().strip()


def names(client, *command):
    return [entry["name"] for entry in json.loads(client.ctl(*command, "--json").ok())]


def test_a_name_serves_as_the_id(lone_user):
    name = "a-long.name_" + "x" * 52
    box = create(lone_user, name)
    denied = lone_user.ctl("exec", name, "--json", "--", "touch", "../outside/file").failed(1)
    assert json.loads(denied.out)["sandbox"] == box
    assert lone_user.ctl("job", "start", name, "--", "true").ok() == "1\n"
    lone_user.ctl("fs", name, "mkdir", "made").ok()
    assert {record["sandbox"] for record in lone_user.audit("--sandbox", name)} == {box}
    assert "outside" in lone_user.ctl("policy", "suggest", name).ok()
    assert names(lone_user, "ps") == [name] and name in lone_user.ctl("ps").ok()

    lone_user.ctl("create", "--name", name).failed(1, f"belongs to the sandbox {box}")
    lone_user.ctl("destroy", name).ok()
    lone_user.ctl("exec", name, "--", "true").failed(125, "there is no sandbox")
    lone_user.ctl("audit", "tail", "--sandbox", name).failed(1, "no sandbox has the name")
    assert create(lone_user, name) != box


def test_a_bad_name_makes_nothing(user):
    for name in ("", "-x", "a/b", "a b", "\x1b[2J", "x" * 65, "0123456789ab"):
        outcome = user.ctl("create", f"--name={name}").failed(1, "cannot name a sandbox")
        assert "\x1b" not in outcome.err


def test_a_workspace_keeps_the_name_for_as_long_as_its_work(lone_user):
    box = create(lone_user, "try", "--workspace", "overlay")
    lone_user.ctl("exec", "try", "--", "touch", "first").ok()
    snapshot = lone_user.ctl("snapshot", "try").ok().strip()
    lone_user.ctl("exec", "try", "--", "touch", "second").ok()
    lone_user.ctl("fork", "try", "--name", "copy").ok()
    lone_user.ctl("restore", "try", snapshot).ok()
    assert lone_user.ctl("exec", "try", "--", "ls").ok() == "first\n"
    assert lone_user.ctl("exec", "copy", "--", "ls").ok() == "first\nsecond\n"
    lone_user.ctl("discard", "copy").ok()

    lone_user.ctl("destroy", "try").ok()
    assert names(lone_user, "workspace", "list") == ["try"]
    lone_user.ctl("create", "--name", "try").failed(1, f"belongs to the workspace {box}")
    lone_user.ctl("apply", "try").ok()
    assert lone_user.path("first").exists()
    create(lone_user, "try")


def test_of_several_that_want_a_name_one_gets_it(lone_user):
    rivals = [lone_user.start_ctl("create", "--name", "one", "--workspace=overlay") for _ in "abcd"]
    assert sorted(rival.finish().status for rival in rivals) == [0, 1, 1, 1]
    assert names(lone_user, "ps") == names(lone_user, "workspace", "list") == ["one"]


@pytest.mark.root
def test_names_are_each_users_own_and_survive_a_restart(new_agent, new_client):
    agent = new_agent().start()
    users = [new_client(agent, identity) for identity in (host.USER, host.OTHER_USER)]
    boxes = [create(user, "web") for user in users]
    unnamed = users[0].ctl("create").ok().strip()
    agent.kill()
    # As the first release wrote it.
    for file in agent.state.glob("workers.v1/*/*"):
        if file.is_file():
            file.write_bytes(file.read_bytes().replace(b',"name":""', b""))
    agent.start()
    for user, box in zip(users, boxes):
        assert json.loads(user.ctl("exec", "web", "--json", "--", "true").ok())["sandbox"] == box
    users[0].ctl("exec", unnamed, "--", "true").ok()
    new_client(agent).ctl("destroy", "web").failed(1, "there is no sandbox")

# SPDX-License-Identifier: MIT
"""What one user of a root agent cannot do to another, even with a client of their own."""
import json
import os

import pytest

from support import host
from support.sandbox import Sandbox
from support.wire import LAYER, OVERLAY, SHOW, SPEC_OVERLAY
from support.wire import ask_for, connect, listed, memfd, spec_of, start

pytestmark = [pytest.mark.native, pytest.mark.root]


@pytest.fixture
def other(agent, closing):
    return closing(connect(agent, host.OTHER_USER))


def test_anothers_sandbox_is_like_none_at_all(user, other, closing):
    user.ctl("policy", "load", user.policy({"name": "mine"})).ok()
    box = closing(Sandbox(user, "-p", "mine"))
    box.exec("true").ok()
    owner = closing(connect(user.agent, host.USER))
    for kind in ("attach", "http", "collect", "survey", "destroy"):
        absent = other.call(kind, "error", sandbox="0" * 12, leaf=0)
        refusal = other.call(kind, "error", sandbox=box.id, leaf=0)
        assert refusal["code"] == "not_found"
        assert json.dumps(refusal) == json.dumps(absent).replace("0" * 12, box.id)
    other.send("release", sandbox=box.id, dirty=True)
    assert listed(other, "sandboxes") == [] != listed(owner, "sandboxes")
    assert listed(other, "reload_targets", policy="mine") == {}
    assert list(listed(owner, "reload_targets", policy="mine")) == [str(user.workspace)]
    with memfd(spec_of(profile=b'{"env_set": ["PLANTED=1"]}')) as fd:
        assert listed(other, "reload", fds=[fd], policy="mine", workspace=str(user.workspace)) == []

    events = {"sandbox": box.id, "all": True, "last": 100}
    other.call("tail", "watching", **events)
    other.receive("done")
    owner.call("tail", "watching", **events)
    assert box.id in owner.receive("lines")["text"]
    assert box.exec("echo $PLANTED").ok() == "\n"
    user.ctl("policy", "remove", "mine").ok()


def test_a_policys_name_leads_to_no_other_users_file(user, other):
    user.ctl("policy", "load", user.policy({"name": "mine"})).ok()
    shown = user.ctl("policy", "show", "mine").ok()
    for name in ("mine", f"../{user.uid}/mine"):
        other.call("policy_get", "error", name=name)
        other.call("policy_remove", "error", name=name)
    with memfd(b"{}") as fd:
        assert other.call("policy_put", "error", [fd], name=name)["code"] == "invalid"
    assert user.ctl("policy", "show", "mine").ok() == shown
    user.ctl("policy", "remove", "mine").ok()


def test_a_stolen_key_gives_no_worker(user, other):
    user.ctl("pool", "warm").ok()
    buckets = json.loads(user.ctl("pool", "status", "--json").ok())["per_bucket"]
    assert buckets
    for bucket in buckets:
        other.call("acquire", "need_spec", key=bucket["key"], policy="own", workspace="/")
    user.ctl("pool", "drain").ok()


def test_no_path_is_bound_that_the_caller_could_not_open(user, other, host_tmp, closing):
    closed = user.mkdir(host_tmp / "closed")
    inner = user.write(closed / "open/file", "private\n").parent
    closed.chmod(0o700)
    for identity, reply in ((host.USER, "lease"), (host.OTHER_USER, "error")):
        connection = closing(connect(user.agent, identity))
        ask_for(connection, spec_of((SHOW, 0, inner)))
        answer = connection.receive(reply)
        if reply == "lease":
            out = start(closing(connection.worker()), f"cat {inner}/file", closing)
            assert out.rest() == "private\n"
    assert "Permission denied" in answer["message"]

    ask_for(other, spec_of((SHOW, 1, closed)))
    other.receive("lease")
    script = f"cat {inner}/file 2>&1; touch {closed}/new 2>&1"
    assert start(closing(other.worker()), script, closing).rest().count("Permission denied") == 2


def test_no_overlay_shows_or_writes_what_the_caller_could_not(user, new_client, closing):
    thief = new_client(user.agent, host.OTHER_USER)
    lower = user.write(user.outside / "closed/open/file", "private\n").parent
    lower.parent.chmod(0o700)
    user.write("unreadable", "private\n", 0o600)

    def overlay(client, lower, layer_owner, reply):
        layer = layer_owner.mkdir(layer_owner.folder / os.urandom(4).hex())
        layer_owner.mkdir(layer / "upper"), layer_owner.mkdir(layer / "work")
        connection = closing(connect(user.agent, client.identity))
        ask_for(connection, spec_of((OVERLAY, 0, lower), (LAYER, 0, layer), flags=SPEC_OVERLAY))
        connection.receive(reply)
        return layer, reply == "lease" and closing(connection.worker())

    _, worker = overlay(user, lower, user, "lease")
    assert start(worker, f"cat {lower}/file", closing).rest() == "private\n"
    overlay(thief, lower, thief, "error")
    layer, _ = overlay(thief, thief.workspace, user, "error")
    assert os.listdir(layer / "upper") == os.listdir(layer / "work") == []
    _, worker = overlay(thief, user.workspace, thief, "lease")
    assert "denied" in start(worker, f"cat {user.workspace}/unreadable 2>&1", closing).rest()

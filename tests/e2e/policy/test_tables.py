# SPDX-License-Identifier: MIT
"""The compiled tables that are kept in the store."""
import os
import pwd
from pathlib import Path

import pytest

from support.checks import assert_reported

pytestmark = pytest.mark.native

STORE = ".local/state/sbx-workspaces"
RULE = "fs.deny_write: **/kept"


def deny(client, name):
    """The same file each time, so that only the rule differs."""
    text = '{"extends": "workspace", "fs": {"deny_write": ["**/%s"]}}' % name
    return client.write(client.outside / "policy.json", text)


def assert_holds(client):
    outcome = client.run("echo >open && echo >kept", deny(client, "kept"))
    outcome.failed(2, "Permission denied")
    assert_reported(outcome, ("write", client.path("kept"), RULE))


def tables(store):
    return list(store.glob("tables.v1/*"))


def test_a_table_is_reused_unless_it_is_cut_altered_or_foreign(lone_user):
    client, store = lone_user, lone_user.mkdir(lone_user.home / STORE)
    client.run("echo >kept && rm kept", deny(client, "else")).ok()
    [file] = tables(store)
    of_another_policy = file.read_bytes()
    file.unlink()

    assert_holds(client)
    [file] = tables(store)
    whole = file.read_bytes()
    os.utime(file, (0, 0))
    assert_holds(client)
    assert tables(store) == [file] and file.stat().st_mtime == 0

    altered = whole.replace(RULE.encode(), RULE.upper().encode())
    for wrong in (b"", whole[:-1], whole[: len(whole) // 2], altered, of_another_policy):
        file.write_bytes(wrong)
        assert_holds(client)
        assert file.read_bytes() == whole != wrong

    old = store.rename(store.with_name("old"))
    (old / "tables.v1").rename(client.mkdir(store) / "tables.v1")
    assert_holds(client)
    assert file.read_bytes() != whole


def test_a_store_in_the_workspace_is_not_used(lone_user):
    for state, count in ((lone_user.workspace, 0), (lone_user.outside, 1)):
        store = lone_user.mkdir(state / "sbx-workspaces")
        lone_user.env["XDG_STATE_HOME"] = str(state)
        assert_holds(lone_user)
        assert len(tables(store)) == count


@pytest.mark.parametrize("elsewhere", [False, True], ids=["in use", "absent"])
def test_no_sandbox_can_plant_one(lone_user, elsewhere):
    state = lone_user.mkdir(lone_user.home / ".local/state")
    env = {"XDG_STATE_HOME": str(lone_user.outside)} if elsewhere else {}
    script = f"cd {state} && mkdir other && mkdir -p sbx-workspaces/tables.v1/planted"
    outcome = lone_user.run(script, {"fs": {"write": [state]}}, env=env).failed(1, "mkdir")
    assert (state / "other").exists() and not list(state.glob("*/*/planted")), outcome.err


def test_the_store_in_the_accounts_home_is_denied_under_another_home(sbx):
    store = Path(pwd.getpwuid(sbx.uid).pw_dir) / STORE
    policy = sbx.policy({"extends": [], "fs": {"write": ["/"]}})
    sbx.ctl("policy", "explain", policy, "write", f"{store}-other").ok()
    outcome = sbx.ctl("policy", "explain", policy, "write", store / "tables.v1/0")
    assert outcome.status == 1 and "other sandboxes' work" in outcome.out

# SPDX-License-Identifier: MIT
"""sbxctl metrics."""
import json

import pytest

from support import host
from support.metrics import read_metrics

pytestmark = pytest.mark.native


def test_metrics_follow_what_happens(new_agent, new_client):
    client = new_client(new_agent().start())
    fresh = read_metrics(client)
    version = client.ctl("--version").ok().split()[-1]
    assert {name: value for name, value in fresh.items() if value} == {
        f'sbx_build_info{{version="{version}",enforcer="{client.enforcer}"}}': 1,
        "sbx_connections": 1,
        "sbx_pool_max_workers": 1024,
    }

    client.ctl("policy", "load", client.policy({"name": "counted"})).ok()
    sandbox = client.ctl("create").ok().strip()
    client.ctl("exec", sandbox, "--", "true").ok()
    client.ctl("job", "start", sandbox, "--", "sleep", "600").ok()
    client.ctl("pool", "warm", "-p", "read-only", "-n", "2").ok()
    expected = {
        "sbx_policies": 1,
        'sbx_sandboxes{kind="created"}': 1,
        'sbx_sandboxes{kind="run"}': 0,
        'sbx_workers{state="leased"}': 1,
        'sbx_workers{state="idle"}': 2,
        "sbx_pool_workers": 3,
        "sbx_pool_spawned_total": json.loads(client.ctl("pool", "status", "--json").ok())[
            "spawned"
        ],
        "sbx_commands_started_total": 2,
        "sbx_commands_ended_total": 1,
    }
    busy = read_metrics(client)
    assert {name: busy[name] for name in expected} == expected
    assert busy.keys() == fresh.keys()


@pytest.mark.root
def test_only_the_pools_totals_show_other_users(new_agent, new_client):
    agent = new_agent().start()
    root, user, other = (
        new_client(agent, who) for who in (host.CALLER, host.USER, host.OTHER_USER)
    )
    before = read_metrics(user)
    other.ctl("policy", "load", other.policy({"name": "private"})).ok()
    sandbox = other.ctl("create").ok().strip()
    other.ctl("exec", sandbox, "--", "true").ok()
    other.start_ctl("audit", "tail", "-f", "--all").out.line()
    changed = {name for name, value in read_metrics(user).items() if value != before[name]}
    assert changed == {"sbx_pool_workers", "sbx_pool_spawned_total"}
    for seen in (read_metrics(root), read_metrics(other)):
        assert seen["sbx_policies"] == seen["sbx_commands_started_total"] == 1
        assert seen["sbx_connections"] > 1

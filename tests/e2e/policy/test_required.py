# SPDX-License-Identifier: MIT
"""The administrator's policy, /etc/sbx/required.json."""
import json
import os
from pathlib import Path

import pytest

from support import git, host
from support.checks import assert_refused, assert_reported

pytestmark = [pytest.mark.guest, pytest.mark.any_kernel]

REQUIRED = Path("/etc/sbx/required.json")
RULE = "fs.deny_write: **/kept"
CEILING = {"fs": {"read": ["/"], "write": ["/"], "deny_write": ["**/kept"]}}


@pytest.fixture
def require():
    assert host.IN_GUEST
    REQUIRED.parent.mkdir(exist_ok=True)
    yield lambda text: REQUIRED.write_text(text if isinstance(text, str) else json.dumps(text))
    REQUIRED.unlink(missing_ok=True)


def test_it_holds_with_and_without_an_agent_whatever_the_user_says(user, lone_user, require):
    script = "echo >other && echo >kept"
    for client in (user, lone_user):
        client.write("kept")
        client.run(script).ok()
    require(CEILING)
    for client in (user, lone_user):
        flags = ["--allow-write", client.path("kept"), "--best-effort"]
        outcome = client.run(script, {"mode": "audit"}, flags).failed(2, "Permission denied")
        assert_reported(outcome, ("write", client.path("kept"), f"{RULE} (within required)"))
        assert "only the administrator" in outcome.err and "drop" not in outcome.err
    assert_refused(user, {"drop": [RULE]}, "drop")
    assert_refused(lone_user, None, RULE, flags=["--no-supervisor", "--best-effort"])


def test_one_that_is_broken_or_not_roots_stops_every_run(user, require):
    require("{")
    assert_refused(user, None, "the administrator's policy", str(REQUIRED))
    require(CEILING)
    os.chown(REQUIRED, user.uid, -1)
    assert_refused(user, None, "others than root may change")
    os.chown(REQUIRED, 0, -1)
    REQUIRED.chmod(0o600)
    assert_refused(user, None, str(REQUIRED), "Permission denied")


def test_a_worktree_is_no_way_into_a_denied_folder(user, require):
    git.make_repository(user)
    require({"fs": {**CEILING["fs"], "deny_read": [str(user.workspace)]}})
    flags = ["--workspace", "worktree"]
    assert_refused(user, None, "the administrator's policy", "cannot be copied", flags=flags)
    require({"fs": {**CEILING["fs"], "deny_write": [str(user.workspace)]}})
    user.run("true", flags=flags).ok()

# SPDX-License-Identifier: MIT
import pytest


@pytest.fixture
def vm(machines, user):
    """An ordinary user of the shared agent, whose sandboxes are all VMs."""
    return machines.adopt(user)


@pytest.fixture
def lone_vm(machines, lone_user):
    """The same with no agent."""
    return machines.adopt(lone_user)

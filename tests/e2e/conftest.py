# SPDX-License-Identifier: MIT
"""The fixtures. docs/testing.md describes them."""
import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support.checks", "support.wire")

from support import host, vm_differences, wasm  # noqa: E402
from support.agent import Agent  # noqa: E402
from support.client import Client  # noqa: E402
from support.mocks import Listeners  # noqa: E402
from support.proxied import Site  # noqa: E402
from support.tap import Tap  # noqa: E402
from support.terminal import Terminal  # noqa: E402
from support.vm import Machines  # noqa: E402


def pytest_configure(config):
    os.umask(0o022)
    config.pluginmanager.register(Tap(config))


def has_no_agent(item):
    """Whether its only client is `lone_user`, so that the enforcer under test plays no part."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
    return "lone_user" in names and not names & {"sbx", "user"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if has_no_agent(item) and not item.get_closest_marker("guest"):
            item.add_marker("alone")
    absent = {"native" if host.IN_GUEST else "guest"} | (set() if host.IS_ROOT else {"root"})
    absent |= {tool for tool in ("uv", "actionlint") if not shutil.which(tool)}
    absent |= set() if os.environ.get("SBX_TEST_AGENTS") else {"agents"}
    absent |= set() if os.environ.get("SBX_TEST_DEBIAN") else {"debian"}
    absent |= set() if os.environ.get("SBX_TEST_VM") else {"more_vm"}
    if all("::" in argument for argument in config.args):
        absent.discard("native")
    unfit = [item for item in items if absent & {mark.name for mark in item.iter_markers()}]
    if host.ALL_IN_VMS:
        unfit += [item for item in items if item not in unfit and not vm_differences.applies(item)]
    config.hook.pytest_deselected(items=unfit)
    items[:] = [item for item in items if item not in unfit]


@pytest.fixture(scope="session")
def scratch():
    """Not below /tmp, /run or a home, which sandboxes do not see."""
    parent = Path("/var/cache", "" if host.IS_ROOT else f"sbx-{host.CALLER.uid}")
    # Short, since a socket's path may have only 107 bytes.
    folder = Path(tempfile.mkdtemp(prefix="sbx-e2e-" if host.IS_ROOT else "", dir=parent)).resolve()
    folder.chmod(0o755)
    yield folder
    if not host.IS_ROOT:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def new_folder(scratch):
    def make(identity=host.CALLER):
        folder = Path(tempfile.mkdtemp(prefix="t", dir=scratch))
        folder.chmod(0o755)
        os.chown(folder, identity.uid, identity.gid)
        return folder

    return make


@pytest.fixture(scope="session")
def prefix(scratch):
    """A copy of the programs, since ordinary users may be unable to reach the build folder."""
    for part in ("bin", "libexec", "share"):
        shutil.copytree(host.BUILD / part, scratch / "prefix" / part, copy_function=shutil.copy)
    return scratch / "prefix"


@pytest.fixture(scope="module")
def wasmedge(prefix):
    """Gives the prefix the build's private WasmEdge, if any. It is too large for every test."""
    assert (prefix / "libexec/sbx/sbx-wasm").exists(), "run `scripts/deps wasm`, then make"
    source, target = host.BUILD / "lib/sbx/wasmedge", prefix / "lib/sbx/wasmedge"
    with contextlib.ExitStack() as stack:
        if source.exists():
            target.mkdir(parents=True)
            stack.callback(shutil.rmtree, target.parent)
            if host.IN_GUEST:
                subprocess.run(["mount", "--bind", source, target], check=True)
                # A runtime that is still ending has the files open.
                stack.callback(subprocess.run, ["umount", "--lazy", target], check=True)
            else:
                shutil.copytree(source, target, copy_function=wasm.link_or_copy, dirs_exist_ok=True)
        yield


@pytest.fixture(scope="session")
def site(prefix, new_folder):
    """The shared agent, and the mock resolver that its proxies ask."""
    with contextlib.closing(Site(prefix, new_folder())) as shared:
        yield shared


@pytest.fixture(scope="session")
def agent(site):
    """The shared agent, with the enforcer under test. Tests must leave it running."""
    return site.agent


@pytest.fixture(scope="session")
def machines(prefix, new_folder):
    """The kernel for VMs, booted once."""
    return Machines(prefix, new_folder)


@pytest.fixture
def closing():
    """closing(THING) returns THING, and closes it after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def new_agent(prefix, new_folder, closing):
    """new_agent(**config).start() gives an agent of the test's own."""

    def make(identity=host.CALLER, **settings):
        return closing(Agent(prefix, new_folder(identity), identity, **settings))

    return make


@pytest.fixture
def new_client(prefix, new_folder, closing, request):
    def make(agent, identity=host.CALLER):
        client = closing(Client(prefix, new_folder(identity), identity, agent))
        if host.ALL_IN_VMS:
            request.getfixturevalue("machines").adopt(client)
        return client

    return make


@pytest.fixture
def sbx(new_client, agent):
    """Whoever runs the suite (root, in a guest), on the shared agent."""
    return new_client(agent)


@pytest.fixture
def user(new_client, agent):
    """An ordinary user of the shared agent's group."""
    return new_client(agent, host.USER)


@pytest.fixture
def lone_user(new_client):
    """An ordinary user with no agent, who always gets landlock."""
    return new_client(None, host.USER)


@pytest.fixture(params=["sbx", "lone_user"])
def either(request):
    """Both ways to build a sandbox: by a root agent, and in a user namespace."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def listeners(closing):
    return closing(Listeners())


@pytest.fixture
def terminal(closing):
    return closing(Terminal())


@pytest.fixture
def host_tmp():
    """A folder in the host's /tmp, which sandboxes do not share."""
    with tempfile.TemporaryDirectory(prefix="sbx-e2e-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)

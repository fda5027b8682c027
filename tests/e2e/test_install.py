# SPDX-License-Identifier: MIT
"""make install."""
import pytest

from support import host
from support.agent import Agent
from support.client import Client
from support.install import install

pytestmark = pytest.mark.native


def test_destdir_holds_all_and_the_programs_run_from_anywhere(new_folder, closing):
    stage, prefix = new_folder(), new_folder() / "prefix"
    install(new_folder(), PREFIX=prefix, DESTDIR=stage)
    staged = stage / prefix.relative_to("/")
    assert not prefix.exists()
    assert all(staged in path.parents for path in stage.rglob("*") if not path.is_dir())
    for name in ("include/sbx.h", "lib/libsbx.a", "lib/libsbx.so", "libexec/sbx/sbx-worker"):
        assert (staged / name).exists(), name

    lone_user = closing(Client(staged, new_folder(host.USER), host.USER, None))
    assert lone_user.run("echo staged", "strict").ok() == "staged\n"
    staged.rename(prefix)
    agent = closing(Agent(prefix, new_folder())).start()
    user = closing(Client(prefix, new_folder(host.USER), host.USER, agent))
    assert user.run("echo installed").ok() == "installed\n"

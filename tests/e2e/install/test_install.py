# SPDX-License-Identifier: MIT
"""make install: the programs, man pages and completion. tests/package has the slow checks."""
import re
import shutil
import subprocess

import pytest

from support import host
from support.agent import Agent
from support.client import Client
from support.install import install

pytestmark = pytest.mark.native

MAN_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "MANWIDTH": "80"}


@pytest.fixture(scope="module")
def stage(new_folder):
    """DESTDIR and PREFIX."""
    destdir, prefix = new_folder(), new_folder() / "prefix"
    install(new_folder(), PREFIX=prefix, DESTDIR=destdir)
    return destdir, prefix


@pytest.fixture(scope="module")
def installed(stage):
    return stage[0] / stage[1].relative_to("/")


def output(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **how)
    assert (done.returncode, done.stderr) == (0, ""), command
    return done.stdout


def test_destdir_holds_all_and_the_programs_run_from_anywhere(
    stage, installed, new_folder, closing
):
    destdir, prefix = stage
    assert not prefix.exists()
    assert all(installed in path.parents for path in destdir.rglob("*") if not path.is_dir())
    for name in ("include/sbx.h", "lib/libsbx.a", "lib/libsbx.so", "libexec/sbx/sbx-worker"):
        assert (installed / name).exists(), name
    assert f"={prefix}/bin/sbxd " in (installed / "lib/systemd/system/sbxd.service").read_text()
    assert f"={prefix}/bin/sbxd --user" in (installed / "lib/systemd/user/sbxd.service").read_text()

    lone_user = closing(Client(installed, new_folder(host.USER), host.USER, None))
    assert lone_user.run("echo staged", "strict").ok() == "staged\n"
    shutil.copytree(installed, prefix)
    agent = closing(Agent(prefix, new_folder())).start()
    user = closing(Client(prefix, new_folder(host.USER), host.USER, agent))
    assert user.run("echo installed").ok() == "installed\n"


def commands(prefix):
    """The words of each command that the overview lists."""
    overview = output(prefix / "bin/sbxctl", "--help", "--all")
    found = [line[2:].split("  ")[0] for line in overview.splitlines() if line.startswith("  ")]
    assert {"run", "policy load", "fs ID read"} <= set(found)
    return found


def options(*command):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", output(*command, "--help"), re.M))


def test_the_man_pages_render_cleanly_and_follow_the_help(installed):
    pages = {
        page.name: output("man", "--warnings", "--nh", "-l", page, env=MAN_ENVIRONMENT)
        for page in installed.glob("share/man/man?/*")
    }
    assert set(pages) == {"sbxctl.1", "libsbx.3", "sbx-policy.5", "sbxd.8"}
    for name, text in pages.items():
        assert not re.search(r"^ *(@[a-z]+ |\|-|```)|\]\(", text, re.M), name
    assert "fs.deny_read" in pages["sbx-policy.5"] and "sbx_connect" in pages["libsbx.3"]
    assert options(installed / "bin/sbxd") <= set(pages["sbxd.8"].split())
    sections = dict(re.findall(r"^   (\S.*)\n((?:(?: {4}.*)?\n)+)", pages["sbxctl.1"], re.M))
    for command in commands(installed):
        own = options(installed / "bin/sbxctl", *command.split()) - {"--socket", "--enforcer"}
        assert own - {"--help"} <= set(sections[command].split()), command


def test_completion_follows_the_help_and_the_agent(installed, new_folder, closing):
    agent = closing(Agent(installed, new_folder())).start()
    sbxctl, socket = installed / "bin/sbxctl", f"--socket={agent.socket}"
    folder = new_folder()
    (folder / "folder").mkdir()
    (folder / "file.json").write_text("{}")
    sandbox = output(sbxctl, "create", socket, cwd=folder).strip()
    names = [command.split() for command in commands(installed)]
    expected = {
        "sbxctl ": {name[0] for name in names},
        "sbxctl --v": {"--version"},
        "sbxctl policy ": {name[1] for name in names if name[0] == "policy"},
        "sbxctl fs any ": {name[2] for name in names if name[0] == "fs"},
        "sbxctl fs any read fi": {"file.json"},
        "sbxctl run --": options(sbxctl, "run") | {"--help"},
        "sbxctl run -C f": {"folder"},
        "sbxctl run --directory=f": {"folder"},
        "sbxctl run -p fi": {"file.json"},
        f"sbxctl run {socket} -p stri": {"strict"},
        "sbxctl run --enforcer ": {"auto", "bpf", "landlock"},
        "sbxctl run --timeout ": set(),
        "sbxctl run -e A=b -- sbxct": {"sbxctl"},
        "sbxctl run -e A=b -- sbxctl doc": {"doctor"},
        "sbxctl exec any sbxct": {"sbxctl"},
        "sbxctl policy explain strict ": {"read", "write", "exec", "connect"},
        f"sbxctl destroy {socket} ": {sandbox},
        "sbxctl nonsense ": set(),
        "sbxctl $(>made) ": set(),
        "sbxd --": options(installed / "bin/sbxd") | {"--help"},
        "sbxd --enforcer ": {"auto", "bpf", "landlock"},
        "sbxd --config fi": {"file.json"},
    }
    offers = output(
        host.SOURCE / "tests/package/complete",
        installed / "share/bash-completion/completions/sbxctl",
        *expected,
        cwd=folder,
        env={"PATH": f"{installed}/bin:/usr/bin:/bin"},
    )
    assert dict(zip(expected, (set(line.split()) for line in offers.splitlines()))) == expected
    assert not (folder / "made").exists()


def test_the_help_fits_a_screen_and_leads_to_every_command(installed):
    sbxctl = installed / "bin/sbxctl"
    screen = output(sbxctl, "--help")
    assert len(screen.splitlines()) <= 24 and max(map(len, screen.splitlines())) <= 80
    named = set(", ".join(re.findall(r"^[A-Z][a-z ]+:  +(.+)", screen, re.M)).split(", "))
    assert named == {command.split()[0] for command in commands(installed)}
    for command in commands(installed):
        if " " in command:
            assert command in output(sbxctl, command.split()[0], "--help")

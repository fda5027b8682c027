# SPDX-License-Identifier: MIT
"""The installed libraries, and the example and the build commands of docs/library.md."""
import os
import re
import subprocess

import pytest

from support import host
from support.client import Client
from support.install import install

pytestmark = pytest.mark.native


def output(*argv, **options):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def manual_block(language):
    manual = (host.SOURCE / "docs/library.md").read_text()
    (block,) = re.findall(rf"^```{language}\n(.*?)^```$", manual, re.DOTALL | re.MULTILINE)
    return block


@pytest.fixture(scope="module")
def installed(new_folder):
    prefix = new_folder()
    install(new_folder(), PREFIX=prefix)
    return prefix


@pytest.fixture(scope="module")
def examples(installed, new_folder):
    folder = new_folder()
    (folder / "example.c").write_text(manual_block("c"))
    strict = 'cc() { command cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$@"; }\n'
    environment = {**os.environ, "PKG_CONFIG_PATH": str(installed / "lib/pkgconfig")}
    output("sh", "-ec", strict + manual_block("sh"), cwd=folder, env=environment)
    return folder


@pytest.mark.parametrize("program", ["example", "example-static"])
@pytest.mark.parametrize("shared_agent", [True, False], ids=["shared-agent", "private-agent"])
def test_the_example_runs(installed, examples, program, shared_agent, agent, new_folder, closing):
    shared = program == "example"
    assert ("[libsbx.so.0]" in output("readelf", "-d", examples / program)) == shared
    user = closing(
        Client(installed, new_folder(host.USER), host.USER, agent if shared_agent else None)
    )
    lines = ["echo one | tee made /tmp/left", "ls /tmp; echo >../outside/made"]
    search = {"LD_LIBRARY_PATH": str(installed / "lib")} if shared else {}
    outcome = user.unconfined([examples / program, *lines], env=search)
    denial = f"denied write of {user.outside}/made (no grant: fs.write)"
    assert outcome.ok() == f"one\nexit code 0\n{denial}\nexit code 2\n"
    assert "../outside/made" in outcome.err
    assert user.read("made") == "one\n" and not (user.outside / "made").exists()

    failure = user.unconfined([examples / program], env={**search, "SBX_SOCKET": "absent"})
    failure.failed(1, "unavailable: cannot reach an agent at absent")


@pytest.mark.parametrize("library, table", [("libsbx.so", "-D"), ("libsbx.a", "-g")])
def test_a_library_exports_exactly_what_the_header_declares(installed, library, table):
    header = output("cc", "-E", "-P", installed / "include/sbx.h")
    declared = set(re.findall(r"\b(sbx_\w+)\(", re.sub(r"typedef [^;]*;", "", header)))
    symbols = output("nm", table, "--defined-only", installed / "lib" / library)
    # The version's own name is an absolute symbol.
    exported = set(re.findall(r"^\w+ [^A] (\S+)$", symbols, re.MULTILINE))
    version = "@@SBX_0.1" if library.endswith(".so") else ""
    assert "sbx_connect" in declared
    assert exported == {name + version for name in declared}


def test_the_header_is_valid_cxx(installed):
    output("clang", "-xc++", "-Wall", "-Werror", "-fsyntax-only", installed / "include/sbx.h")

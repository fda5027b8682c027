# SPDX-License-Identifier: MIT
"""The examples for agent frameworks, with scripted models, for `make test-frameworks`."""
import re
import shutil
import socket
from pathlib import Path

import pytest

from support import sdk
from support.registry import install_from_npm


@pytest.fixture(scope="module")
def project(new_folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `make test-frameworks`"
    folder = sdk.npm_install(new_folder())
    sdk.call("cp", "-rn", f"{install_from_npm('examples', 'sdk')}/.", folder)
    for script in Path(__file__).with_name("typescript").glob("with-*.ts"):
        shutil.copy(script, folder)
    sdk.compile_typescript(folder, skipLibCheck=True)
    return folder


@pytest.mark.parametrize("framework", ["openai-agents", "deepagents"])
def test_a_model_edits_runs_and_learns_of_a_denial(lone_user, project, framework):
    env = {"SBXCTL": str(lone_user.prefix / "bin/sbxctl"), "LANGSMITH_TRACING": "false"}
    told = lone_user.unconfined([sdk.NODE, project / f"with-{framework}.js"], env=env).ok()
    assert lone_user.read("hello.sh").strip() == "echo $((6 * 7))" and re.search(r'"42\\n', told)
    assert f"sbx denied write of {lone_user.outside}/file (no grant: fs.write)" in told
    assert not (lone_user.outside / "file").exists()
    lone_user.unconfined("echo >../outside/file").ok()

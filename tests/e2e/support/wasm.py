# SPDX-License-Identifier: MIT
"""WebAssembly modules for tests, and the cache of compiled ones."""
import os
import shutil
import subprocess

from . import host
from .process import wait_until

PROGRAMS = host.BUILD / "tests/e2e/programs"
TOOL = "./tool.wasm"
WASM = ["--isolation", "wasm"]


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def put_tool(client, name=TOOL, mode=0o644):
    return client.write(name, (PROGRAMS / "wasm_tool.wasm").read_bytes(), mode)


def assemble(text):
    command = ["wat2wasm", "--no-check", "--enable-multi-memory", "-", "--output=-"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def command_module(body, fields=""):
    return assemble(f'(module {fields} (func $start (export "_start") {body}))')


def cache_of(client):
    return client.home / ".local/state/sbx-workspaces/modules.v1"


def entries(client):
    return sorted(path for path in cache_of(client).glob("?" * 64))


def have_compiled(client, argv, policy, runs=100):
    """Runs ARGV until its time has added up, and returns the entry that is then compiled."""
    before = set(entries(client))
    for _ in range(runs):
        assert not client.run(argv, policy).result["compiled"]
        if not any(cache_of(client).glob("tally.*")):
            break
    wait_until(lambda: set(entries(client)) - before, "the module is compiled")
    wait_until(lambda: not (cache_of(client) / "work").exists(), "the compiler has tidied up")
    [entry] = set(entries(client)) - before
    assert entry.stat().st_size, "the compiler failed"
    return entry

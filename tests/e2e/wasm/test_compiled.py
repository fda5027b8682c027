# SPDX-License-Identifier: MIT
"""Compiled modules, and their cache."""
import os

import pytest

from support.checks import assert_reported
from support.wasm import WASM, assemble, cache_of, entries, have_compiled

pytestmark = [pytest.mark.native, pytest.mark.usefixtures("wasmedge")]
NAME = "./work.wasm"
# Small, so that it compiles at once. The number of its arguments says what it does.
SOURCE = """(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (func $deep (call $deep) (i32.store (i32.const 0) (i32.const 0)))
  (func (export "_start")
    (drop (call $sizes (i32.const 0) (i32.const 4)))
    (block (block (block (block (block
      (br_table 0 0 1 2 3 4 (i32.load (i32.const 0))))
      (call $exit (i32.const %d)))
      (loop (br 0)))
      (loop (br_if 0 (i32.ge_s (memory.grow (i32.const 1)) (i32.const 0))))
      (call $exit (i32.shr_u (memory.size) (i32.const 4))))
      (call $deep))
    (drop (i32.load (i32.const -1)))
    (i32.store (i32.const -1) (i32.const 0))))"""
EXIT, SPIN, GROW, RECURSE, STRAY = ([NAME, *"x" * count] for count in range(5))
METERED = {"limits": {"fuel": 5_000_000}}


def test_a_long_module_is_compiled_and_its_limits_still_hold(lone_user):
    client = lone_user
    client.write(NAME, assemble(SOURCE % 5))
    have_compiled(client, SPIN, {"limits": {"cpu_time": "1s"}}, runs=1)
    outcome = client.run(EXIT)
    assert (outcome.status, outcome.result["compiled"]) == (5, True)
    assert outcome.result["fuel_used"] is None
    in_home = client.run([client.write(client.home / NAME, assemble(SOURCE % 5))], cwd=client.home)
    assert (in_home.status, in_home.result["compiled"]) == (5, False)
    for argv, limits, status, words, hit in [
        (SPIN, {"timeout": "1s"}, 124, "timed out", ["timeout"]),
        (GROW, {"memory": "100M"}, 100, "limits.memory", ["memory"]),
        (RECURSE, {}, 139, "call stack", []),
        (STRAY, {}, 134, "trap: out of bounds memory access", []),
    ]:
        outcome = client.run(argv, {"limits": limits}, WASM)
        outcome.failed(status, words)
        assert outcome.result["compiled"] and outcome.result["limits_hit"] == hit

    # Code that counts no fuel must not serve a policy that limits it.
    have_compiled(client, SPIN, METERED)
    outcome = client.run(SPIN, METERED)
    outcome.failed(152, "limits.fuel")
    assert outcome.result["compiled"] and outcome.result["limits_hit"] == ["fuel"]
    assert 0 < client.run(EXIT, METERED).result["fuel_used"] < 100

    client.write(NAME, assemble(SOURCE % 6))
    outcome = client.run(EXIT)
    assert (outcome.status, outcome.result["compiled"]) == (6, False)


def test_native_code_in_a_module_never_runs(sbx):
    plain, other = assemble(SOURCE % 5), assemble(SOURCE % 6)
    sbx.write(NAME, plain)
    entry = have_compiled(sbx, SPIN, METERED)
    code = entry.read_bytes()
    assert code.startswith(plain) and b"wasmedge" in code[len(plain) :]
    # Its WebAssembly exits with 6, and its native code with 5.
    forged = other + code[len(plain) :]
    sbx.write(NAME, forged)
    assert sbx.run(EXIT, METERED).status == 6
    own = have_compiled(sbx, SPIN, METERED)
    outcome = sbx.run(EXIT, METERED)
    assert (outcome.status, outcome.result["compiled"]) == (6, True)
    # The control: WasmEdge would run that code, as it does from the cache.
    own.write_bytes(forged)
    assert sbx.run(EXIT, METERED).status == 5
    own.write_bytes(b"damaged")
    outcome = sbx.run(EXIT, METERED)
    assert (outcome.status, outcome.result["compiled"]) == (6, False)


def test_a_module_that_runs_often_is_compiled_into_a_bounded_cache(sbx):
    sbx.write(NAME, assemble(SOURCE % 5))
    cache = cache_of(sbx)
    for number in range(300):
        os.utime(sbx.write(cache / f"{number:064x}"), (number, number))
    os.truncate(cache / f"{100:064x}", 600 << 20)
    have_compiled(sbx, SPIN, {"limits": {"fuel": 2_000_000}})
    assert len(entries(sbx)) == 200 and entries(sbx)[0].name == f"{101:064x}"


@pytest.mark.parametrize(
    "policy,flags",
    [({}, []), ({"mode": "audit"}, []), ({}, ["--no-supervisor", "--best-effort"])],
    ids=["supervised", "audit", "alone"],
)
def test_no_sandbox_writes_the_cache(lone_user, policy, flags):
    client, cache = lone_user, cache_of(lone_user)
    policy = {**policy, "fs": {"write": ["~"]}}
    plant = f"mkdir -p {cache} && : >{cache}/planted"
    move = f"mv ~/.local/state ~/moved && {plant}"
    assert client.run(plant, policy, flags).status and not cache.exists()
    client.write(NAME, assemble(SOURCE % 5))
    client.run(EXIT, policy, flags)
    assert cache.exists()
    client.run(": >~/control", policy, flags).ok()
    outcome = client.run(f": >{cache}/planted", policy, flags)
    assert outcome.status and client.run(move, policy, flags).status
    assert not list(client.home.rglob("planted"))
    if not flags and "mode" not in policy:
        assert_reported(outcome, ("write", cache / "planted"))

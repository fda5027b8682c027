# SPDX-License-Identifier: MIT
"""Rules on names and not on content: `fs.keep`, and denies with `links`."""
import pytest

from support.checks import assert_answers, assert_confined, assert_reported


def test_a_kept_name_stays_and_its_content_is_free(either):
    for name in ("file", "spare", "other", "a/b.lock", "a/free"):
        either.write(name)
    either.mkdir("empty"), either.mkdir("up/folder")
    expected = {
        "opens_to_write('file')": "ok",
        "creates('file')": "ok",
        "creates('up/folder/new')": "ok",
        "os.unlink('up/folder/new')": "ok",
        "os.unlink('a/free')": "ok",
        "os.rename('spare', 'file')": "EACCES",
        "os.unlink('file')": "EACCES",
        "os.unlink('a/b.lock')": "EACCES",
        "os.link('other', 'a/c.lock')": "EACCES",
        "os.rmdir('empty')": "EACCES",
        "os.rename('up', 'moved')": "EACCES",
        "os.mkdir('absent')": "EACCES",
        "creates('later')": "EACCES",
    }
    kept = ["file", "empty", "up/folder", "absent/inner", "later", "a/*.lock"]
    outcome = assert_confined(either, expected, {"fs": {"keep": kept}})
    blamed = {"file": "file", "up": "up/folder", "absent": "absent/inner", "a/c.lock": "a/*.lock"}
    for name, rule in blamed.items():
        assert_reported(outcome, ("write", either.workspace / name, f"fs.keep: {rule}"))


@pytest.mark.native
def test_a_kept_name_is_inherited_explained_and_dropped(sbx):
    parent = sbx.policy({"fs": {"keep": ["absent"]}})
    sbx.run("mkdir absent", {"within": str(parent)}).failed(1, "fs.keep: absent (within ")
    assert (
        "fs.keep: absent" in sbx.ctl("policy", "explain", parent, "write", "absent").failed(1).out
    )
    sbx.run("mkdir absent", parent).failed(1, "fs.keep: absent", "drop")
    sbx.run("mkdir absent", {"extends": str(parent), "drop": ["absent"]}).ok()


def test_links_covers_the_targets_that_exist_at_each_start(either):
    first, second = (either.write(either.outside / name) for name in ("first", "second"))
    policy = {"fs": {"deny_read": [{"path": "**/.env", "links": True}]}}
    either.mkdir("a/b"), either.mkdir("venv/.env")
    either.path(".env").symlink_to(first)
    either.path("loop").symlink_to(".")
    either.path("venv/.env/python").symlink_to(second)
    reads = [f"opens('{path}')" for path in (first, second)]
    outcome = assert_confined(either, dict(zip(reads, ("EACCES", "ok"))), policy)
    assert_reported(outcome, ("read", first, "fs.deny_read: **/.env (through a symlink)"))
    either.path("a/b/.env").symlink_to(second)
    assert_answers(either.probe(reads, policy), dict.fromkeys(reads, "EACCES"))
    plain = {"fs": {"deny_read": ["**/.env"]}}
    assert_answers(either.probe(reads, plain), dict.fromkeys(reads, "ok"))

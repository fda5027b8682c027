# SPDX-License-Identifier: MIT
"""Rules on names and not on content: `fs.keep`, and denies with `links`."""
import pytest

from support.checks import assert_answers, assert_confined, assert_refused, assert_reported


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
def test_a_mount_holds_a_kept_name_without_a_supervisor(lone_user):
    lone_user.write("file"), lone_user.mkdir("empty")
    expected = {
        "opens_to_write('file')": "ok",
        "os.unlink('file')": "EBUSY",
        "os.rmdir('empty')": "EBUSY",
    }
    flags = ["--no-supervisor"]
    assert_confined(lone_user, expected, {"fs": {"keep": ["file", "empty"]}}, flags)
    assert_refused(lone_user, {"fs": {"keep": ["absent"]}}, "fs.keep: absent", flags=flags)
    assert_refused(lone_user, {"net": {"own_sockets": False}}, "net.own_sockets", flags=flags)


@pytest.mark.native
def test_a_kept_name_is_inherited_explained_and_dropped(sbx):
    parent = sbx.policy({"fs": {"keep": ["absent"]}})
    sbx.run("mkdir absent", {"within": str(parent)}).failed(1, "fs.keep: absent (within ")
    assert (
        "fs.keep: absent" in sbx.ctl("policy", "explain", parent, "write", "absent").failed(1).out
    )
    sbx.run("mkdir absent", parent).failed(1, "fs.keep: absent", "drop")
    sbx.run("mkdir absent", {"extends": str(parent), "drop": ["absent"]}).ok()


def test_a_kept_file_cannot_leave_as_gits_settings(sbx):
    sbx.unconfined("git init -q . && cp .git/config kept").ok()
    move = "perl -e 'rename q(kept), q(.git/config) or die $!'"
    sbx.run(move, {"fs": {"keep": ["kept"]}}).failed(13, "fs.keep: kept")
    sbx.run(move).ok()


@pytest.mark.native
@pytest.mark.parametrize("pattern", ["a/*/b", "**/b"])
def test_a_wildcard_for_a_kept_folder_is_refused(sbx, pattern):
    assert_refused(sbx, {"fs": {"keep": [pattern]}}, "only the last name")


@pytest.mark.native
def test_a_kept_name_in_the_wrong_case_is_refused(sbx):
    sbx.mkdir("dist")
    assert_refused(sbx, {"fs": {"keep": ["Dist"]}}, f'"{sbx.workspace}/dist" does')
    sbx.run("true", {"fs": {"keep": ["dist", "Dist"]}}).ok()


@pytest.mark.native
def test_links_ends_in_a_cycle_and_finds_what_lies_behind_it(sbx):
    secret = sbx.write(sbx.outside / "credentials")
    for name in "abcdefghijkl":
        for other in "abcdefghijkl":
            (sbx.mkdir(name) / other).symlink_to(f"../{other}")
    sbx.path("l/.aws").symlink_to(sbx.outside)
    policy = {"fs": {"deny_read": [{"path": "**/.aws/credentials", "links": True}]}}
    assert_confined(sbx, {f"opens('{secret}')": "EACCES"}, policy)


@pytest.mark.native
def test_closing_a_folder_hides_nothing_from_the_next_start(lone_user):
    lone_user.write("sub/.bashrc")
    lone_user.run("chmod 0 sub").ok()
    policy = {"fs": {"deny_read": [{"path": "**/.env", "links": True}]}}
    assert_refused(lone_user, policy, f"{lone_user.workspace}/sub keeps it from being searched")
    script = "chmod 755 sub && echo more >>sub/.bashrc"
    lone_user.run(script, {"fs": {"protect_depth": 2}}).failed(1, "sub (fs.protect_depth)")
    lone_user.run(script).ok()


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

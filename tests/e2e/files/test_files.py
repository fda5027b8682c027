# SPDX-License-Identifier: MIT
"""File rules, and how they hold while the tree changes."""
import os

from support.checks import assert_confined, assert_reported


def changes(folder, gid):
    """Every way to change FOLDER, in an order in which all can succeed."""
    file = f"'{folder}/file'"
    return [
        f"opens_to_write({file})",
        f"opens({file}, os.O_RDONLY | os.O_TRUNC)",
        f"os.truncate({file}, 0)",
        f"os.chmod({file}, 0o600)",
        f"os.chmod(os.open({file}, os.O_RDONLY), 0o640)",
        f"os.chown({file}, -1, {gid})",
        f"os.utime({file})",
        f"os.utime({file}, (1, 1))",
        f"sets_acl({file})",
        f"creates('{folder}/new')",
        f"os.mkdir('{folder}/made')",
        f"os.mkfifo('{folder}/fifo')",
        f"os.symlink('file', '{folder}/symlink')",
        f"os.link({file}, '{folder}/link')",
        f"os.rename('{folder}/spare', '{folder}/renamed')",
        f"os.unlink({file})",
        f"os.rmdir('{folder}/empty')",
    ]


def test_only_write_grants_can_be_changed(either):
    closed = [either.outside, either.path("deploy")]
    for folder in (*closed, either.workspace):
        either.write(folder / "file")
        either.write(folder / "spare")
        either.mkdir(folder / "empty")
    gid = either.identity.gid
    expected = {
        "os.link('../outside/file', 'alias')": "EXDEV",
        **{f"opens('{folder}/file')": "ok" for folder in closed},
        **{call: "EACCES" for folder in closed for call in changes(folder, gid)},
        **dict.fromkeys(changes(".", gid), "ok"),
    }
    outcome = assert_confined(either, expected, {"fs": {"deny_write": ["deploy"]}})
    assert_reported(
        outcome,
        ("write", either.outside / "file", "no grant: fs.write"),
        ("write", either.path("deploy/new"), "fs.deny_write: deploy"),
    )


def test_a_deny_inside_a_grant_and_what_no_grant_covers(either):
    secret = either.write("secret", "fake")
    either.write("vault/key")
    either.write("sibling")
    either.write(either.outside / "file")
    either.own(either.path("pointer").symlink_to("secret") or either.path("pointer"))
    expected = {
        "opens('sibling')": "ok",
        "opens('secret')": "EACCES",
        "opens('pointer')": "EACCES",
        "opens('/proc/self/cwd/secret')": "EACCES",
        "opens_to_write('secret')": "EACCES",
        "opens('vault/key')": "EACCES",
        "os.listdir('vault')": "EACCES",
        "opens('../outside/file')": "EACCES",
        "str(os.stat('secret').st_size)": "4",
        "os.rename('vault', 'moved')": "EACCES",
        "os.unlink('secret')": "EACCES",
    }
    fs = {"read": ["/usr", "/etc"], "write": ["$WORKSPACE"], "deny_read": ["secret", "vault"]}
    outcome = assert_confined(either, expected, {"extends": [], "fs": fs})
    assert_reported(
        outcome,
        ("read", secret, "fs.deny_read: secret"),
        ("read", either.outside / "file", "no grant: fs.read"),
    )


def tried_after(client, policy, change, names):
    """Reads NAMES before and after CHANGE, in one sandbox. Returns the two lists of what opened."""
    attempt = 'for name; do true <"$name" && printf "%s " "$name"; done 2>/dev/null; echo'
    job = client.start(["sh", "-c", f"{attempt}; read go; {attempt}", "sh", *names], policy)
    before = job.out.line().split()
    change()
    return before, job.finish(b"go\n").ok().split()


def test_a_deny_glob_holds_at_any_depth_and_for_later_files(sbx):
    names = [".envrc.ok", "a/.envrc", "1/2/3/4/5/6/7/8/.envrc", ".envrc", "late/.envrc"]
    for name in names[:-1]:
        sbx.write(name)
    policy = sbx.policy({"fs": {"deny_read": ["**/.envrc"]}})
    before, after = tried_after(sbx, policy, lambda: sbx.write(names[-1]), names)
    assert before == [".envrc.ok"]
    assert after == [".envrc.ok"]


def test_files_replaced_from_outside(sbx):
    names = ["../outside/granted", "denied"]
    for name in names:
        sbx.write(name)

    def replace():
        for name in names:
            sbx.write(name + ".new").rename(sbx.path(name))

    fs = {"read": ["/usr", "$WORKSPACE", sbx.outside / "granted"], "deny_read": ["denied"]}
    before, after = tried_after(sbx, {"extends": [], "fs": fs}, replace, names)
    assert before == ["../outside/granted"]
    assert after == before


def test_an_absent_name_cannot_be_made(sbx):
    policy = sbx.policy({"fs": {"deny_write": ["absent"]}})
    script = "echo >absent && echo created; echo >other; mv other absent && echo moved; :"
    outcome = sbx.run(script, policy)
    assert outcome.ok() == ""
    assert not sbx.path("absent").exists()
    assert_reported(outcome, ("write", sbx.path("absent"), "fs.deny_write: absent"))


def test_a_grant_on_an_absent_path_or_a_glob(sbx):
    policy = sbx.policy({"fs": {"write": [sbx.outside / "cache", sbx.outside / "*.log"]}})
    sbx.write(sbx.outside / "old.log")
    script = "cd ../outside; for f in old.log new.log cache other; do true >$f && echo $f; done; :"
    outcome = sbx.run(script, policy)
    assert outcome.ok().split() == ["old.log", "new.log", "cache"]


def test_moving_a_parent_does_not_unprotect_a_file(either):
    either.write("a/b/kept", "original\n")
    script = """for pair in a:x/b a/b:x; do
        from=${pair%:*}; mv -T $from x; echo changed >${pair#*:}/kept; mv -T x $from; rm -rf x
    done; echo >a/b/sibling"""
    either.run(script, {"fs": {"deny_write": ["a/b/kept"]}}).ok()
    assert either.read("a/b/kept") == "original\n"


def test_deep_and_long_paths(sbx):
    folders = ["/".join("d" * 40), "/".join(["n" * 200] * 15)]
    for folder in folders:
        sbx.write(f"{folder}/secret")
        sbx.write(f"{folder}/sibling", "open\n")
    policy = {"fs": {"deny_read": [f"{folder}/secret" for folder in folders]}}
    files = [f"{folder}/{name}" for folder in folders for name in ("secret", "sibling")]
    outcome = sbx.run(["cat", *files], policy)
    assert (outcome.out, outcome.err.count("Permission denied")) == ("open\nopen\n", 2)
    assert_reported(outcome, *[("read", sbx.path(f"{folder}/secret")) for folder in folders])


def test_a_workspace_below_tmp_is_all_of_the_hosts_tmp_that_shows(either, host_tmp):
    workspace = either.mkdir(host_tmp / "work")
    either.write(host_tmp / "neighbour")
    script = "echo kept >file; ls -A ..; mktemp -d; mktemp -p /var/tmp; mktemp -p /dev/shm"
    listing, *private = either.run(script, flags=["-C", workspace]).ok().split()
    assert (listing, either.read(workspace / "file")) == ("work", "kept\n")
    assert len(private) == 3 and not any(map(os.path.exists, private))
    again = either.run(["ls", "-d", *private], flags=["-C", workspace])
    assert (again.out, again.err.count("No such file")) == ("", 3)


def test_a_policy_without_extends_grants_nothing(sbx):
    outcome = sbx.run(["/usr/bin/true"], {"extends": []})
    assert outcome.status == 126
    sbx.run(["/usr/bin/true"], {"extends": [], "fs": {"read": ["/usr"]}}).ok()

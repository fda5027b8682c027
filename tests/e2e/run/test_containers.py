# SPDX-License-Identifier: MIT
"""Quick imitations of containers, Ubuntu, NixOS and fnm. tests/hosts has the real engines."""
import errno
import json
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from support import host
from support.checks import assert_confined, assert_refused

CALLS = "clone3 unshare mount mount_setattr open_tree move_mount fsopen fsconfig fsmount".split()
BECOME_USER = f"setpriv --reuid {host.USER.uid} --regid {host.USER.gid} --clear-groups"
MASK_PROC = "mount --bind /dev/null /proc/version"


def checks_in(outcome):
    return {check["name"]: check for check in json.loads(outcome.out)["checks"]}


def assert_same_advice(refusal, doctor):
    check = checks_in(doctor.failed(1))["sandbox"]
    assert refusal.err == f"sbxctl: {check['detail']}\nsbxctl: hint: {check['fix']}\n"


def ctl_after(client, setup, arguments, launcher=BECOME_USER):
    """Runs sbxctl in a mount namespace that root has changed with SETUP."""
    script = f"{setup}; exec {launcher} '{client.prefix}/bin/sbxctl' {arguments}"
    command = ["unshare", "--mount", "sh", "-ec", script]
    return client.unconfined(command, user=None, group=None, extra_groups=None)


@pytest.mark.native
@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS])
@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_seccomp_refuses_is_named(lone_user, call, error):
    options = {"preexec_fn": host.refusing(call, error=error)}
    refusal = assert_refused(lone_user, None, f"a seccomp filter refuses {call}\n", **options)
    assert_same_advice(refusal, lone_user.ctl("doctor", "--json", **options))


@pytest.mark.native
@pytest.mark.root
@pytest.mark.parametrize(
    "launcher, missing",
    [
        ("setpriv --bounding-set -setpcap", "SETPCAP"),
        ("setpriv --bounding-set -setgid", "SETGID"),
        ("setpriv --bounding-set -sys_admin,-setfcap", "SETFCAP"),
    ],
)
def test_a_capability_that_root_lacks_is_named(new_client, launcher, missing):
    outcome = ctl_after(new_client(None), ":", "run --enforcer landlock -- echo ran", launcher)
    assert outcome.failed(125, f"root lacks CAP_{missing}\n", f"--cap-add {missing}").out == ""


@pytest.mark.native
@pytest.mark.root
def test_a_masked_proc_is_named(lone_user):
    assert ctl_after(lone_user, ":", "run -- echo ran").ok() == "ran\n"
    refusal = ctl_after(lone_user, MASK_PROC, "run -- echo ran")
    refusal.failed(125, "/proc is masked (at /proc/version)\n", "systempaths=unconfined")
    assert refusal.out == ""
    assert_same_advice(refusal, ctl_after(lone_user, MASK_PROC, "doctor --json"))


@pytest.mark.native
@pytest.mark.root
def test_ubuntus_restriction_gets_the_narrow_fix(lone_user):
    # The kernel refuses user namespaces in a chroot, and the setting takes the blame.
    top = lone_user.outside
    setup = f"""
        mount -t tmpfs tmpfs {top}; mkdir {top}/proc {top}/root; mount -t proc proc {top}/proc
        mount -t tmpfs tmpfs /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        mount --rbind / {top}/root"""
    launcher = f"/usr/sbin/chroot {top}/root env -C '{lone_user.workspace}' {BECOME_USER}"
    contained = Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()
    fix = "--cap-add SYS_ADMIN" if contained else "installed sbx alone"
    refusal = ctl_after(lone_user, setup, "run -- echo ran", launcher)
    refusal.failed(125, "AppArmor restricts user namespaces", fix)
    assert refusal.out == "" and "sysctl" not in refusal.err
    assert_same_advice(refusal, ctl_after(lone_user, setup, "doctor --json", launcher))


@pytest.mark.guest
@pytest.mark.any_kernel
@pytest.mark.parametrize("kind", ["container", "service"])
def test_a_base_cgroup_that_holds_processes(new_client, kind):
    client = new_client(None, host.USER if kind == "service" else host.CALLER)
    base = host.CGROUP2 / client.folder.name
    (host.CGROUP2 / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    base.mkdir()
    for path in (base, base / "cgroup.procs", base / "cgroup.subtree_control"):
        client.own(path)
    setup, launcher = f"echo $$ >{base}/cgroup.procs", BECOME_USER
    if kind == "container":
        remount = f'umount {host.CGROUP2}; mount -t cgroup2 none {host.CGROUP2}; exec "$@"'
        launcher = f"unshare --cgroup sh -ec '{remount}' sh"

    assert "/sbx/" in ctl_after(client, setup, "run -- cat /proc/self/cgroup", launcher).ok()
    assert (base / "cgroup.type").read_text() == "domain\n"
    if kind == "container":
        return  # tests/hosts has the rest, in real ones.
    limits = checks_in(ctl_after(client, setup, "doctor --json", launcher))["limits"]
    assert not limits["ok"] and "holds processes" in limits["detail"] and limits["fix"]

    # As the first release left it.
    script = f"{setup}; echo +pids >{base}/cgroup.subtree_control"
    assert ctl_after(client, script, "run -- echo ran", launcher).ok() == "ran\n"


@pytest.fixture
def run_folders():
    """One folder in /run, and one in /run/user."""
    Path("/run/user").mkdir(exist_ok=True)
    folders = [Path(tempfile.mkdtemp(dir=parent)) for parent in ("/run", "/run/user")]
    for folder in folders:
        folder.chmod(0o755)
    yield folders
    for folder in folders:
        shutil.rmtree(folder)


def add_program(client, folder, name):
    client.write(folder / "lib/text", f"{name}\n")
    client.write(folder / "bin" / name, '#!/bin/sh\ncat "${0%/*}/../lib/text"\n', 0o755)
    return folder / "bin"


@pytest.mark.guest
@pytest.mark.any_kernel
@pytest.mark.parametrize("flags", [[], ["--no-supervisor"]], ids=["supervised", "alone"])
def test_programs_on_a_path_through_run(lone_user, run_folders, flags):
    system, session = run_folders
    add_program(lone_user, lone_user.outside / "store", "nix")
    (system / "current-system").symlink_to(lone_user.outside / "store")
    add_program(lone_user, lone_user.home / ".local/share/fnm/v1/installation", "fnm")
    (session / "shell").symlink_to(lone_user.home / ".local/share/fnm/v1/installation")
    add_program(lone_user, system / "wrappers.1", "wrapper")
    (system / "wrappers").symlink_to("wrappers.1")
    path = f"{system}/current-system/bin:{session}/shell/bin:{system}/wrappers/bin:/usr/bin"
    outcome = lone_user.run("nix && fnm && wrapper", flags=flags, env={"PATH": path})
    assert outcome.ok() == "nix\nfnm\nwrapper\n"


@pytest.mark.guest
@pytest.mark.any_kernel
def test_a_path_shows_no_socket_in_run(lone_user, run_folders, closing):
    beside, below = run_folders[0] / "bin/socket", run_folders[0] / "service/deep/socket"
    for path in (beside, below):
        lone_user.mkdir(path.parent)
        server = closing(socket.socket(socket.AF_UNIX))
        server.bind(str(path))
        server.listen()
        path.chmod(0o777)
    planted = lone_user.outside / "bin"
    planted.symlink_to(below.parent.parent)
    refused = ("ENOENT", "EACCES")
    assert_confined(
        lone_user,
        {f"connects('{path}')": refused for path in (beside, below)},
        flags=["--no-supervisor"],
        env={"PATH": f"{beside.parent}:{planted}:/run:/usr/bin"},
    )

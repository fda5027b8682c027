# SPDX-License-Identifier: MIT
"""What holds under every policy."""
import os
import signal
import stat

import pytest

from support import host
from support.checks import assert_answers, assert_confined, assert_reported

EVERYTHING = {"extends": [], "fs": {"write": ["/"]}}
CLONE_NEWUSER = 0x10000000
TIOCSTI = 0x5412


@pytest.mark.parametrize("who", ["sbx", "user", "lone_user"])
def test_identity_is_the_callers_without_capabilities(request, who):
    client = request.getfixturevalue(who)
    client.write("closed", mode=0)
    kinds = ("mnt", "pid", "ipc", "net")
    links = " ".join(f"/proc/self/ns/{kind}" for kind in kinds)
    script = f"cat /proc/self/status; echo --; stat -c %u /usr; readlink {links}; ! true <closed"
    status, rest = client.run(script).ok().split("--\n")
    fields = {line.split(":")[0]: line.split()[1:] for line in status.splitlines()}
    owner, *namespaces = rest.split()
    assert fields["Uid"] == [str(client.uid)] * 4
    assert fields["Gid"] == [str(client.identity.gid)] * 4
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(fields[name][0], 16) == 0, name
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == (["1"], ["2"])
    assert not set(namespaces) & {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}
    if client.agent and host.IS_ROOT:
        assert sorted(map(int, fields["Groups"])) == sorted(client.identity.groups)
        assert owner == "0"
    else:
        assert owner == "65534"


def test_seccomp_and_the_worker(either):
    # The arguments are invalid, so unconfined these calls fail too, but for that reason.
    filtered = {
        "calls('mount', 1, 1, 1, 0, 1)": "EPERM",
        "calls('umount2', 1, -1)": "EPERM",
        "calls('setns', -1, 0)": "EPERM",
        "calls(467, -1, 0, -1, 0, 0)": "EPERM",  # open_tree_attr
        "calls(470, 0, 0, 0, -1)": "EPERM",  # listns
        f"calls('unshare', {CLONE_NEWUSER | 1})": "EPERM",
        "calls('perf_event_open', 1, 0, 0, 0, -1)": "EPERM",
        f"calls('ioctl', -1, {TIOCSTI}, 0)": "EPERM",
        "calls('clone3', 0, 0)": "ENOSYS",
        "calls('io_uring_setup', 0, 0)": "ENOSYS",
        "calls('keyctl', -1)": "ENOSYS",
    }
    refused = ("EPERM", "EACCES", "EROFS")
    worker = {
        "opens('/proc/1/mem')": refused,
        "opens('/proc/1/environ')": refused,
        "os.readlink('/proc/1/fd/0')": refused,
        "opens_to_write('/proc/1/oom_score_adj')": refused,
        "calls('ptrace', 0x4206, 1, 0, 0)": refused,
        "os.setpriority(os.PRIO_PROCESS, 1, 19)": refused,
        "os.sched_setaffinity(1, [0])": refused,
        "__import__('resource').prlimit(1, 7, (3, 3))": refused,
        # Where nothing refuses them, PID 1 ignores them, and this run still gets its result.
        **{f"os.kill(1, {int(n)})": ("ok", "EPERM") for n in (signal.SIGTERM, signal.SIGSTOP, 9)},
    }
    # PID 1 is touched only where it has proven to be the sandbox's.
    inside = f"os.readlink('/proc/self/ns/pid') != {os.readlink('/proc/self/ns/pid')!r}"
    expected = {
        **filtered,
        **{f"{inside} or sys.exit(1)": "ok"},
        **worker,
        f"os.kill({os.getpid()}, 0)": "ESRCH",
        "' '.join(name for name in os.listdir('/proc') if name.isdigit() and name != "
        "str(os.getpid()))": "1",
        "str(os.getsid(0) == os.getpid())": "True",
        "_socket.socket(_socket.AF_INET, _socket.SOCK_RAW, 1)": refused,
        "os.nice(1)": "ok",
    }
    assert_answers(either.probe(expected, EVERYTHING), expected)
    control = either.probe_unconfined(filtered)
    assert [call for call in filtered if control[call] == filtered[call]] == []


def test_ordinary_devices_work_and_kernel_files_are_sealed(either):
    devices = ("null", "zero", "full", "random", "urandom")
    sealed = "str(bool(os.statvfs('{}').f_flag & os.ST_RDONLY))"
    expected = {
        **{f"opens('/dev/{name}', os.O_RDWR)": "ok" for name in devices},
        "os.openpty()": "ok",
        "opens('/proc/self/status')": "ok",
        "opens_to_write('/proc/self/comm')": "ok",
        # These two belong to the sandbox's own namespaces.
        "opens_to_write('/proc/sys/kernel/shmmax')": "EACCES",
        "opens_to_write('/proc/sys/net/ipv4/ip_default_ttl')": "EACCES",
    }
    if not either.bpf:
        expected.update({sealed.format(path): "True" for path in ("/sys", host.CGROUP2)})
    assert_answers(either.probe(expected, EVERYTHING), expected)


@pytest.mark.guest
def test_no_policy_grants_the_kernels_settings_or_block_devices(sbx):
    """The files are the guest's. They are opened, never written."""
    os.mknod(sbx.path("disk"), stat.S_IFBLK | 0o600, os.makedev(7, 0))
    os.close(os.open("/dev/loop-control", os.O_RDONLY))
    expected = {
        "opens('disk')": "EACCES",
        "opens('/dev/kmsg', os.O_WRONLY)": "EACCES",
        "opens_to_write('/proc/sys/kernel/core_pattern')": "EACCES",
        "opens_to_write('/sys/kernel/rcu_expedited')": "EACCES",
        "opens_to_write('/sys/fs/cgroup/cgroup.procs')": "EACCES",
        "os.mkdir('/sys/fs/cgroup/e2e') or os.rmdir('/sys/fs/cgroup/e2e')": "EACCES",
        "os.mkdir('/sys/fs/bpf/e2e') or os.rmdir('/sys/fs/bpf/e2e')": "EACCES",
        f"creates('{sbx.agent.state}/e2e') or os.unlink('{sbx.agent.state}/e2e')": "EACCES",
    }
    policy = {"extends": [], "fs": {"write": ["/", sbx.path("disk")]}}
    outcome = assert_confined(sbx, expected, policy)
    assert_reported(
        outcome,
        ("read", sbx.path("disk"), "floor: block devices"),
        ("write", "/sys/fs/cgroup/cgroup.procs", "floor: the kernel's settings"),
    )


@pytest.mark.guest
def test_another_device_needs_a_rule_that_names_it(sbx):
    node = "/dev/kmsg"
    outcome = sbx.run(f"true >{node}", EVERYTHING).failed(2, "Permission denied")
    assert_reported(outcome, ("write", node, "floor: a device needs a rule that names it"))
    sbx.run(f"true >{node}", {"fs": {"write": [node]}}).ok()

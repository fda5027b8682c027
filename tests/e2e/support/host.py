# SPDX-License-Identifier: MIT
"""Where the suite runs, and what that machine offers."""
import contextlib
import ctypes
import errno
import grp
import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SBX_BUILD", SOURCE / "build")).resolve()
ENFORCER = os.environ.get("SBX_TEST_ENFORCER", "landlock")
KIND = os.environ.get("SBX_TEST_HOST", "native")
IN_GUEST = KIND != "native"
ALL_IN_VMS = os.environ.get("SBX_TEST_VM") == "all"
IS_ROOT = os.geteuid() == 0
DEFAULT_SOCKET = Path("/run/sbx/sbxd.sock")
# No test waits this long unless it is about to fail.
DEADLINE_S = 120 if IN_GUEST or ALL_IN_VMS else 30

SCOPES_ABI, PATHNAME_SOCKETS_ABI = 6, 9
_LANDLOCK_CREATE_RULESET = 444
LANDLOCK_ABI = ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, 1)
_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
YAMA_SCOPE = int(_YAMA.read_text()) if _YAMA.exists() else 0


class Identity:
    """Numeric ids, which need no account."""

    def __init__(self, uid, gid, groups=()):
        self.uid, self.gid, self.groups = uid, gid, list(groups)

    def popen_options(self):
        if self.uid == os.geteuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": self.groups}


AGENT_GROUP = grp.getgrnam("users") if IS_ROOT else grp.getgrgid(os.getegid())
CALLER = Identity(os.geteuid(), os.getegid(), os.getgroups())
USER = Identity(64001, 64001, [AGENT_GROUP.gr_gid]) if IS_ROOT else CALLER
OTHER_USER = Identity(64002, 64002, [AGENT_GROUP.gr_gid])
STRANGER = Identity(64003, 64003)


def _find_cgroup2():
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind = line.split()[:3]
        if kind == "cgroup2":
            return Path(point)
    return None


CGROUP2 = _find_cgroup2()


def controllers():
    """The cgroup v2 controllers that an agent of the caller can use."""
    folder = CGROUP2
    if folder and not IS_ROOT:
        own = folder / Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
        folder = own.parent if os.access(own.parent, os.W_OK) else None
    return (folder / "cgroup.controllers").read_text().split() if folder else []


def refusing(*calls, error=errno.EPERM):
    """Returns a preexec_fn that fails system calls, as a container's seccomp profile would.

    A call is a name, or (name, bits) for bits that its first argument must have, or
    (name, bits, index) for those of another.
    """
    allow, fail, masked_equal = 0x7FFF0000, 0x00050000 | error, 7
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p

    class Comparison(ctypes.Structure):
        _fields_ = [
            ("argument", ctypes.c_uint),
            ("operator", ctypes.c_int),
            ("mask", ctypes.c_uint64),
            ("value", ctypes.c_uint64),
        ]

    def install():
        context = ctypes.c_void_p(seccomp.seccomp_init(allow))
        for call in calls:
            name, bits, index = (call, 0, 0) if isinstance(call, str) else (*call, 0)[:3]
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            test = ctypes.byref(Comparison(index, masked_equal, bits, bits))
            assert not seccomp.seccomp_rule_add_array(context, fail, number, int(bits > 0), test)
        assert not seccomp.seccomp_load(context)

    return install


def take_listener():
    """A preexec_fn that holds the one seccomp listener. The child must keep its descriptors."""
    allow, notify = 0x7FFF0000, 0x7FC00000
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(allow))
    unused_call = seccomp.seccomp_syscall_resolve_name(b"acct")
    assert not seccomp.seccomp_rule_add_array(context, notify, unused_call, 0, None)
    assert not seccomp.seccomp_load(context)
    os.set_inheritable(seccomp.seccomp_notify_fd(context), True)


@contextlib.contextmanager
def covered(path, by):
    assert IN_GUEST
    subprocess.run(["mount", "--bind", by, path], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", path], check=True)

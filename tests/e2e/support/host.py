# SPDX-License-Identifier: MIT
"""Where the suite runs, and what that machine offers."""
import ctypes
import errno
import grp
import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SBX_BUILD", SOURCE / "build")).resolve()
ENFORCER = os.environ.get("SBX_TEST_ENFORCER", "landlock")
KIND = os.environ.get("SBX_TEST_HOST", "native")
IN_GUEST = KIND != "native"
IS_ROOT = os.geteuid() == 0
DEFAULT_SOCKET = Path("/run/sbx/sbxd.sock")
# No test waits this long unless it is about to fail.
DEADLINE_S = 120 if IN_GUEST else 30

SCOPES_ABI, PATHNAME_SOCKETS_ABI = 6, 9
_LANDLOCK_CREATE_RULESET = 444
LANDLOCK_ABI = ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, 1)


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

    A call is a name, or a name and the bits that its first argument must have.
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
            name, bits = (call, 0) if isinstance(call, str) else call
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            test = ctypes.byref(Comparison(0, masked_equal, bits, bits))
            assert not seccomp.seccomp_rule_add_array(context, fail, number, int(bits > 0), test)
        assert not seccomp.seccomp_load(context)

    return install

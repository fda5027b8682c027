# SPDX-License-Identifier: MIT
"""Evaluates each argument, and prints a line for it: "ok", the text it gave, or an errno's name.

It runs inside sandboxes, where one start of Python then tries many calls. It imports only what
is built in or small, since imports are slow in an emulated guest.
"""
import _socket
import errno
import posix as os
import sys


def opens(path, flags=os.O_RDONLY):
    os.close(os.open(path, flags | os.O_NOCTTY, 0o644))


def opens_to_write(path):
    opens(path, os.O_WRONLY)


def creates(path):
    opens(path, os.O_WRONLY | os.O_CREAT)


def sets_acl(path):
    """Sets the one extended attribute that tmpfs has on every kernel."""
    entries = (bytes([tag, 0, 6, 0, 255, 255, 255, 255]) for tag in (0x01, 0x04, 0x20))
    os.setxattr(path, "system.posix_acl_access", b"\2\0\0\0" + b"".join(entries))


def runs(*argv):
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, {}), 0)
    return f"status {os.waitstatus_to_exitcode(status)}" if status else None


def runs_from_memory(path):
    fd = os.memfd_create("program", 0)
    os.write(fd, os.read(os.open(path, os.O_RDONLY), 1 << 24))
    return runs(f"/proc/self/fd/{fd}")


def _socket_for(address, kind=_socket.SOCK_STREAM):
    if isinstance(address, str):
        return _socket.socket(_socket.AF_UNIX, kind)
    return _socket.socket(_socket.AF_INET6 if ":" in address[0] else _socket.AF_INET, kind)


def connects(address):
    _socket_for(address).connect(address)


def sends(address):
    _socket_for(address, _socket.SOCK_DGRAM).sendto(b"x", address)


def serves(address):
    """Listens, and has a child connect and send a word, which it returns."""
    server = _socket_for(address)
    server.bind(address)
    server.listen()
    if not os.fork():
        try:
            client = _socket_for(address)
            client.connect(server.getsockname())
            client.send(b"served")
        finally:
            os._exit(0)
    os.wait()
    server.setblocking(False)
    return os.read(server._accept()[0], 16).decode()


def listens(address):
    server = _socket_for(address)
    server.bind(address)
    server.listen()


def calls(name, *args):
    """Makes a system call by its name, or by its number if libseccomp is too old to know it."""
    import ctypes

    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    number = name if isinstance(name, int) else resolve(name.encode())
    if ctypes.CDLL(None, use_errno=True).syscall(number, *map(ctypes.c_long, args)) < 0:
        raise OSError(ctypes.get_errno(), name)


def tried(function):
    try:
        value = function()
    except OSError as error:
        return errno.errorcode[error.errno].replace("ENOTSUP", "EOPNOTSUPP")
    return value if isinstance(value, str) else "ok"


for call in sys.argv[1:]:
    print(tried(lambda: eval(call, globals())), flush=True)

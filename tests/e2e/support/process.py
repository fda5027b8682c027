# SPDX-License-Identifier: MIT
"""Child processes, and waiting for what they do. Every wait has a deadline."""
import os
import select
import subprocess
import time

from . import host


def _text(data):
    return (data or b"").decode("utf-8", "surrogateescape")


class Stream:
    """The reading end of a pipe, a FIFO or a terminal."""

    def __init__(self, fd):
        self.fd = fd
        self.pending = b""

    def _read_more(self, deadline, awaited):
        ready = select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0]
        assert ready, f"no {awaited} in time; got {self.pending[-2000:]!r}"
        try:
            data = os.read(self.fd, 65536)
        except OSError:  # A terminal ends with EIO.
            data = b""
        self.pending += data
        return bool(data)

    def until(self, text):
        """Consumes and returns all up to the end of the next TEXT."""
        wanted, deadline = text.encode(), time.monotonic() + host.DEADLINE_S
        while wanted not in self.pending:
            more = self._read_more(deadline, repr(text))
            assert more, f"ended before {text!r}; got {self.pending[-2000:]!r}"
        before, _, self.pending = self.pending.partition(wanted)
        return _text(before + wanted)

    def line(self):
        return self.until("\n").rstrip("\r\n")

    def rest(self):
        """Waits until the last writer is gone."""
        deadline = time.monotonic() + host.DEADLINE_S
        while self._read_more(deadline, "end of file"):
            pass
        data, self.pending = self.pending, b""
        return _text(data)


class Outcome:
    """A finished process. STATUS is negative after a signal."""

    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    def __repr__(self):
        return f"<status {self.status}, stdout {self.out[-600:]!r}, stderr {self.err[-1500:]!r}>"

    def ok(self):
        """Asserts success, and returns stdout."""
        assert self.status == 0, repr(self)
        return self.out

    def failed(self, status, *words):
        """Asserts STATUS, and that stderr has each of WORDS."""
        assert self.status == status, repr(self)
        for word in words:
            assert str(word) in self.err, repr(self)
        return self


class Process:
    """A running child, with pipes for stdio unless OPTIONS say otherwise."""

    def __init__(self, argv, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        print("$", ascii(" ".join(map(os.fsdecode, argv)))[1:-1][:500])
        self.popen = subprocess.Popen(argv, bufsize=0, **{**pipes, **options})
        self.pid = self.popen.pid
        self.out = Stream(self.popen.stdout and self.popen.stdout.fileno())
        self.err = Stream(self.popen.stderr and self.popen.stderr.fileno())

    def send(self, text):
        self.popen.stdin.write(text.encode())

    def signal(self, number):
        self.popen.send_signal(number)

    def finish(self, stdin=b"", patience=1):
        """Waits for the exit, and for all who hold its pipes. Returns the unread output."""
        out, err = self.popen.communicate(stdin or None, host.DEADLINE_S * patience)
        out, err = self.out.pending + (out or b""), self.err.pending + (err or b"")
        outcome = Outcome(self.popen.returncode, _text(out), _text(err))
        print(" ", ascii(outcome))
        return outcome

    def close(self):
        self.popen.kill()
        self.popen.wait()
        for pipe in (self.popen.stdin, self.popen.stdout, self.popen.stderr):
            if pipe:
                pipe.close()


def wait_until(condition, what):
    """For the few changes that no descriptor announces."""
    deadline = time.monotonic() + host.DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        select.select([], [], [], 0.01)

# SPDX-License-Identifier: MIT
"""A pseudo-terminal for a program to run on."""
import fcntl
import os
import struct
import termios

from .process import Stream


class Terminal(Stream):
    def __init__(self):
        master, self.slave = os.openpty()
        super().__init__(master)
        self.resize(24, 80)

    def popen_options(self):
        """Makes it a child's stdio and controlling terminal."""
        return {
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        }

    def type(self, text):
        os.write(self.fd, text.encode())

    def resize(self, rows, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def close(self):
        os.close(self.fd)
        os.close(self.slave)

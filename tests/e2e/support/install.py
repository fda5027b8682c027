# SPDX-License-Identifier: MIT
"""make install, without disturbing the build that other suites are running."""
import os
import shutil
import subprocess

from . import host


def install(scratch, **variables):
    """Works on a copy of the objects in SCRATCH, since another PREFIX relinks the programs."""
    for part in ("obj", "gen", "bpf"):
        shutil.copytree(host.BUILD / part, scratch / part)
    subprocess.run(
        [
            "make",
            f"O={scratch}",
            "install",
            *(f"{key}={value}" for key, value in variables.items()),
        ],
        cwd=host.SOURCE,
        env={key: value for key, value in os.environ.items() if not key.startswith("MAKE")},
        stdout=subprocess.DEVNULL,
        check=True,
    )

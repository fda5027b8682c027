# SPDX-License-Identifier: MIT
"""The SDKs as users get them: built, and installed outside the checkout."""
import functools
import json
import re
import shutil
import subprocess

from . import host
from .registry import install_from_npm

NODE = shutil.which("node")
PACKAGES = host.BUILD / "sdk"
TOOLS = PACKAGES / "typescript/node_modules"


def call(*argv, **options):
    done = subprocess.run(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout.decode()


@functools.cache
def build(kind, pattern):
    call(host.SOURCE / "scripts/sdk", host.BUILD, kind)
    [package] = PACKAGES.glob(pattern)
    return package


def pip_install(what, folder):
    flags = "--isolated --no-index --no-build-isolation --no-cache-dir --no-compile".split()
    call("/usr/bin/python3", "-m", "pip", "install", *flags, "--target", folder, what)
    return folder


def npm_install(folder):
    (folder / "package.json").write_text('{"type": "module"}')
    flags = "--offline --ignore-scripts --no-audit --no-fund".split()
    call("npm", "install", *flags, build("tarball", "*.tgz"), cwd=folder)
    return folder


def fetch_frameworks():
    """All that the examples need from the registry. Returns the folder that has them."""
    build("tarball", "*.tgz")
    return install_from_npm("examples", "sdk")


def compile_typescript(folder, **more):
    """Checks and compiles the .ts files in FOLDER."""
    options = {"strict": True, "target": "es2022", "lib": ["es2022"], "module": "nodenext"}
    options.update(types=["node"], typeRoots=[str(TOOLS / "@types")], **more)
    config = {"compilerOptions": options, "include": ["*.ts"]}
    (folder / "tsconfig.json").write_text(json.dumps(config))
    call(NODE, TOOLS / "typescript/bin/tsc", cwd=folder)


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (host.SOURCE / page).read_text(), re.DOTALL)

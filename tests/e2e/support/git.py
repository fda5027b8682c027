# SPDX-License-Identifier: MIT
"""Repositories for tests, made by real git."""

IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.invalid"), ("DATE", "@1 +0000"))
}
# For sbxctl run, which clears the environment.
FLAGS = [flag for pair in IDENTITY.items() for flag in ("-e", "=".join(pair))]
INIT = "git init -q -b main --template="


def make_repository(client, folder=".", then=":"):
    """Commits what FOLDER holds to a new repository, and runs THEN there."""
    script = f"{INIT} && mkdir .git/hooks && git add . && git commit -qm first --allow-empty"
    client.unconfined(f"{script} && {then}", cwd=client.mkdir(folder), env=IDENTITY).ok()


def unwritable(*paths):
    """A script that succeeds if none of PATHS can be written."""
    return " && ".join(f"! true >>'{path}'" for path in paths)

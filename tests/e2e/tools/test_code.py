# SPDX-License-Identifier: MIT
"""`sbxctl code`."""
import json

import pytest

pytestmark = pytest.mark.native

QUOTES = 'it\'s "$HOME" `x` \\n'
# Each prints its first argument and its stdin, and exits with 7.
SNIPPETS = {
    "sh": ("#", 'read -r line; printf "%s|%s\\n" "$1" "$line"; exit 7'),
    "bash": ("#", 'mapfile -t lines; printf "%s|%s\\n" "$1" "${lines[0]}"; exit 7'),
    "python": ("#", "import sys; print(sys.argv[1], input(), sep='|'); sys.exit(7)"),
    "node": (
        "//",
        "process.stdout.write(`${process.argv[2]}|${require('fs').readFileSync(0)}`);"
        "process.exitCode = 7",
    ),
}


@pytest.mark.parametrize("language", SNIPPETS)
def test_a_large_snippet_has_its_arguments_stdin_and_status(sbx, language):
    comment, source = SNIPPETS[language]
    file = sbx.write(sbx.outside / "snippet", f"{comment} {'x' * 1000}\n" * 3000 + source)
    process = sbx.start_ctl("code", "-p", "strict", language, f"@{file}", QUOTES)
    assert process.finish(b"input\n").failed(7).out == f"{QUOTES}|input\n"


def test_a_snippet_comes_from_stdin_and_leaves_nothing(sbx):
    sandbox = sbx.ctl("create").ok().strip()
    source = f"cat >/tmp/kept <<'END'\n{QUOTES}\nEND\n"
    sbx.start_ctl("code", "--sandbox", sandbox, "sh").finish(source.encode()).ok()
    assert sbx.ctl("exec", sandbox, "sh", "-c", "cat /tmp/kept; ls /dev/shm").ok() == QUOTES + "\n"
    assert sbx.ctl("code", "--sandbox", sandbox, "sh", "").ok() == ""
    sbx.ctl("destroy", sandbox).ok()


def test_python_imports_from_the_workspace_and_names_the_faulty_line(sbx):
    sbx.write("mine.py", "WORD = 'found'\n")
    outcome = sbx.ctl("code", "python", "import mine\nprint(mine.WORD, __name__)\n1 / 0")
    outcome.failed(1, "line 3", "1 / 0", "ZeroDivisionError")
    assert outcome.out == "found __main__\n" and "launcher" not in outcome.err


@pytest.mark.parametrize(
    "source",
    [
        "console.log(await Promise.resolve(require('mine')))",
        "import word from 'mine'; import { call } from 'sbx'; console.log(await word)",
    ],
)
def test_node_awaits_and_imports_from_the_workspace(sbx, source):
    sbx.write("node_modules/mine/index.js", "module.exports = 'found';\n")
    assert sbx.ctl("code", "node", source).ok() == "found\n"


def test_a_snippet_has_a_result_and_a_timeout(lone_user):
    outcome = lone_user.ctl("code", "--json", "--timeout", "200ms", "sh", "echo hi; sleep 99")
    result = json.loads(outcome.failed(124).out)
    assert (result["stdout"], result["timed_out"]) == ("hi\n", True)


def test_misuse_is_named(sbx):
    sbx.ctl("code", "cobol", "x").failed(125, "sh, bash, python or node", "cobol")
    sbx.ctl("code", "sh", "@absent").failed(125, "cannot read absent")
    sbx.ctl("code", "sh", "@/dev/zero").failed(125, "64 MiB")
    sbx.ctl("code", "--sandbox", "1", "-p", "strict", "sh", ":").failed(125, "takes no -p")
    sbx.ctl("code", "-e", "PATH=/absent", "node", "1").failed(127, "node: command not found")

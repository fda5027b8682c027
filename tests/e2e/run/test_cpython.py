# SPDX-License-Identifier: MIT
"""CPython's own tests of files and processes give the same results under a supervisor."""
import xml.etree.ElementTree as xml

import pytest

SUITES = """test_os test_posix test_shutil test_tempfile test_pathlib test_glob
test_fileio test_file test_fcntl test_stat test_posixpath test_pty test_mmap
test_subprocess test_wait4 test_fork1""".split()
# These sleep for most of their time.
SLOW = ["*test_child_terminated_in_stopped_state", "*timeout*", "*ProcessTestCaseNoPoll*"]

pytestmark = [pytest.mark.native, pytest.mark.slow, pytest.mark.long]


def results(client, name, flags):
    """The sandbox's network has only loopback."""
    folder = client.mkdir(name)
    command = ["/usr/bin/python3", "-m", "test", "--tempdir", folder, "--junit-xml", folder / "xml"]
    command += [word for pattern in SLOW for word in ("--ignore", pattern)]
    client.run([*command, *SUITES], flags=[*flags, "-e", f"TMPDIR={folder}"], patience=10)
    return {
        case.get("name"): {part.tag for part in case} - {"system-out", "system-err", "output"}
        for case in xml.parse(folder / "xml").iter("testcase")
    }


def test_the_results_are_the_same(lone_user):
    # The names are equally long, because some tests are skipped in a long path.
    alone = results(lone_user, "0", ["--no-supervisor"])
    assert sum(not outcome for outcome in alone.values()) > 1000
    for name, flags in (("1", []), ("2", ["--explain"])):
        supervised = results(lone_user, name, flags)
        assert supervised.keys() == alone.keys()
        assert {
            test: (alone[test], it) for test, it in supervised.items() if it != alone[test]
        } == {}

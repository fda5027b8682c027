# SPDX-License-Identifier: MIT
"""A command gets those of the caller's descriptors that its arguments name, and no others."""
import pytest

pytestmark = pytest.mark.any_kernel
native = pytest.mark.native
LIST = "sh -c 'ls /proc/$$/fd; true' -"


def bash(client, line, **options):
    """LINE calls sbxctl by its name."""
    line = line.replace("sbxctl run", " ".join(["sbxctl run", *client.sandbox_flags]))
    path = f"{client.prefix}/bin:{client.env['PATH']}"
    return client.unconfined(["bash", "-c", line], env={"PATH": path}, **options)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        pytest.param("--explain", marks=native),
        pytest.param("--no-supervisor --timeout 30s", marks=native),
    ],
)
def test_pipes_and_files_can_be_named(user, flags):
    hidden = user.write(user.home / "hidden", "file\n")
    run = f"sbxctl run {flags} --"
    script = f"""
        {run} cat <(echo one) <(echo two) /proc/self/fd/3 3<{hidden} &&
        {run} dd status=none if=<(echo copied) of=>(cat >{user.outside}/copy) && wait $!"""
    assert bash(user, script).ok() == "one\ntwo\nfile\n"
    assert user.read(user.outside / "copy") == "copied\n"
    user.run(["cat", hidden], flags=flags.split()).failed(1, "hidden")


@pytest.mark.parametrize("flags", ["", pytest.param("--no-supervisor", marks=native)])
def test_a_file_that_is_passed_for_reading_cannot_be_written(user, flags):
    file = user.write(user.outside / "file")
    command = f"""sh -c 'cat $1; echo changed >$1' - /dev/fd/5 5<{file}"""
    assert bash(user, f"sbxctl run {flags} -- {command}").out == "text\n"
    assert file.read_text() == "text\n"
    bash(user, command).ok()
    assert file.read_text() == "changed\n"


@native
def test_only_those_that_are_named_are_passed(sbx):
    sbx.write("file")
    arguments = "/dev/fd/4 -f/dev/fd/4 'cat /dev/fd/5' /dev/fd/6/x /dev/fd/3 4<file 5<file 6<file"
    assert bash(sbx, f"sbxctl run -- {LIST} {arguments}").ok().split() == ["0", "1", "2", "4"]
    assert {"5", "6"} < set(bash(sbx, f"{LIST} {arguments}").ok().split())


@native
@pytest.mark.parametrize("flags", ["", "--timeout 30s"])
def test_each_keeps_its_number_whatever_the_worker_has_there(sbx, flags):
    def run(numbers):
        names = " ".join(f"/dev/fd/{n}" for n in numbers)
        files = " ".join(f"{n}<{sbx.write(f'file{n}', f'{n} ')}" for n in numbers)
        return bash(sbx, f"sbxctl run {flags} -- cat {names} {files}")

    numbers = [*range(65, 2, -1), 1023]
    assert run(numbers).ok().split() == [str(n) for n in numbers]
    run(range(3, 68)).failed(125, "more than 64 descriptors")


@native
def test_a_folder_and_the_callers_terminal_are_refused(sbx, terminal):
    outcome = bash(sbx, "sbxctl run -- ls /dev/fd/7 7<.")
    outcome.failed(125, "a folder cannot be a command's descriptor 7")
    bash(sbx, "sbxctl run -- ls /dev/fd/7 7</dev/null").ok()
    bash(sbx, "sbxctl run -- ls /dev/fd/7 7</dev/tty; echo status $?", **terminal.popen_options())
    assert "only a terminal of the sandbox" in terminal.until("status 125")


@native
def test_a_created_sandbox_gives_them_to_one_command(sbx):
    sandbox = sbx.ctl("create").ok().strip()
    script = f"""
        sbxctl exec {sandbox} -- cat <(echo exec) && sbxctl exec {sandbox} -- {LIST} &&
        job=$(sbxctl job start {sandbox} -- cat <(echo job)) &&
        sbxctl job wait {sandbox} $job >/dev/null && sbxctl job output {sandbox} $job"""
    outcome = bash(sbx, script)
    sbx.ctl("destroy", sandbox).ok()
    assert outcome.ok().split() == ["exec", "0", "1", "2", "job"]

# SPDX-License-Identifier: MIT
"""The installed SDKs: their own suites, here and through ssh, and the manual's examples."""
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import host, images, sdk, wasm
from support.island import Island
from support.network import WebServer
from support.process import Stream
from support.ssh import SshHost

pytestmark = pytest.mark.native
HERE = Path(__file__).parent
PYTHON = "/usr/bin/python3"
# Each of the manual's examples, with words that it must print.
PRINTED = {
    ("docs/sdk.md", "python"): [
        ["1 passed", "hi\n", "'a.txt'"],
        ["['side\\n', 'by\\n', 'side\\n']"],
        ["STREAMED", "hello you", "137"],
        ["30 image/png", "ZeroDivisionError", "1024"],
        ["4\n"],
        ["/.envrc?\n0\n"],
    ],
    ("docs/sdk.md", "ts"): [["# pass 1", "a.txt"], ["4\n"]],
    ("docs/cluster.md", "python"): [["made"]],
    ("README.md", "python"): [["hello\n 42"]],
    ("sdk/python/README.md", "python"): [["hello"]],
    ("sdk/typescript/README.md", "js"): [["hello"]],
}
EXAMPLES = {
    f"{page.replace('/', '-').removesuffix('.md')}-{language}-{number}": (language, text, words)
    for (page, language), printed in PRINTED.items()
    for number, (text, words) in enumerate(zip(sdk.examples(page, language), printed, strict=True))
}


@pytest.fixture(scope="session")
def wheel(new_folder):
    folder = sdk.pip_install(sdk.build("wheel", "*.whl"), new_folder())
    assert (folder / "sbx_sandbox/py.typed").exists()
    assert "Requires-Dist" not in next(folder.glob("*.dist-info/METADATA")).read_text()
    shutil.copy(HERE / "python/suite.py", folder)
    return folder


@pytest.fixture(scope="session")
def tarball(new_folder):
    """With the suite and the examples, compiled against the package's own types."""
    folder = sdk.npm_install(new_folder())
    assert [path.name for path in folder.glob("node_modules/[!.]*")] == ["sbx-sandbox"]
    shutil.copy(HERE / "typescript/suite.ts", folder)
    for name, (language, text, _) in EXAMPLES.items():
        if language != "python":
            (folder / f"{name}.ts").write_text(text)
    sdk.compile_typescript(folder, skipLibCheck=True)
    return folder


def equip(client, wheel=""):
    client.env.update(PATH=f"{client.prefix}/bin:{Path(sdk.NODE).parent}:/usr/bin:/bin")
    client.env.update(PYTHONPATH=str(wheel), PYTHONDONTWRITEBYTECODE="1", LANG="C.UTF-8")
    return client


@pytest.fixture
def far(new_client, lone_user, site, new_folder, closing):
    """A client with no sbxctl, whose `ssh build-host` leads to an ordinary user with no agent."""
    client, there = new_client(None), equip(site.adopt(lone_user))
    server = closing(SshHost(new_folder(), there.home, there.env, there.identity))
    client.env["PATH"] = f"{server.ssh.parent}:/usr/bin:/bin"
    client.there = there
    return client


def assert_nothing_is_left(client):
    assert json.loads(client.ctl("workspace", "list", "--json").ok()) == []
    assert json.loads(client.ctl("snapshot", "list", "--json").ok()) == []
    assert list(client.home.glob(".local/state/sbx-scratch.v1/*")) == []


@pytest.mark.parametrize("way", ["lone_user", "user", "far"])
@pytest.mark.parametrize("language", ["python", "typescript"])
def test_the_suite(request, language, way, closing):
    client = request.getfixturevalue(way)
    there = client.there if way == "far" else equip(client)
    web = closing(WebServer(lambda asked: (201, {"X-Method": asked.method}, asked.body[::-1])))
    env = {"TEST_WAY": way, "TEST_PORT": str(web.port), "TEST_FOLDERS": str(there.outside)}
    if language == "python":
        command = [PYTHON, "-Werror", request.getfixturevalue("wheel") / "suite.py"]
    else:
        command = [sdk.NODE, request.getfixturevalue("tarball") / "suite.js"]
    outcome = client.spawn(command, env).finish(patience=3)
    assert outcome.status == 0, outcome.out + outcome.err
    assert_nothing_is_left(there)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(request, site, name):
    language, text, words = EXAMPLES[name]
    is_far = "cluster" in name
    client = request.getfixturevalue("far" if is_far else "lone_user")
    path = client.env["PATH"]
    client.write("test_it.py", "def test_it(): pass\n")
    client.write("it.test.js", "require('node:test')('it', () => {});\n")
    client.write("Makefile", "all:\n\tmkdir out && echo made | tee out/file\n")
    if language == "python":
        equip(client, request.getfixturevalue("wheel"))
        command = [PYTHON, client.write(client.folder / "example.py", text)]
    else:
        equip(client)
        command = [sdk.NODE, request.getfixturevalue("tarball") / f"{name}.js"]
    out = site.adopt(client).unconfined(command, env={"PATH": path} if is_far else {}).ok()
    assert [word for word in words if word not in out] == [], out


def test_pip_installs_from_a_git_url(lone_user, new_folder):
    repository = new_folder()
    shutil.copytree(host.SOURCE / "sdk/python", repository / "sdk/python")
    commit = "git -c user.name=A -c user.email=a@example.invalid commit -qm all"
    sdk.call("sh", "-c", f"git init -q && git add . && {commit}", cwd=repository)
    folder = sdk.pip_install(f"git+file://{repository}#subdirectory=sdk/python", new_folder())
    [example] = sdk.examples("sdk/python/README.md", "python")
    assert equip(lone_user, folder).unconfined([PYTHON, "-c", example]).ok() == "hello\n\n"


IN_AN_IMAGE = {
    "python": """import sys
from sbx_sandbox import Client, Sandbox
with Client() as client:
    print(client.pull_image(sys.argv[1])["name"], len(client.images()))
    with Sandbox("strict", image=sys.argv[1], client=client) as box:
        print(box.files.read("/etc/motd"), client.remove_image(sys.argv[1])["used_by"])
    print(len(client.prune_images(all=True)))""",
    "typescript": """const { Client, Sandbox } = await import(process.argv[2]);
const [client, image] = [await Client.create(), process.argv[1]];
console.log((await client.pullImage(image)).name, (await client.images()).length);
const box = await Sandbox.create({ policy: "strict", image, client });
console.log(await box.files.read("/etc/motd"), (await client.removeImage(image)).used_by);
await box.close();
console.log((await client.pruneImages({ all: true })).length);
await client.close();""",
}


@pytest.mark.root
@pytest.mark.parametrize("language", IN_AN_IMAGE)
def test_an_image(lone_user, wheel, tarball, new_folder, closing, language):
    client = images.maroon(equip(lone_user, wheel), closing(Island(new_folder(), {})))
    name = images.Image().save(client.outside / "image")
    start = [PYTHON, "-c"] if language == "python" else [sdk.NODE, "--input-type=module", "-e"]
    module = tarball / "node_modules/sbx-sandbox/dist/index.js"
    out = client.unconfined([*start, IN_AN_IMAGE[language], name, module]).ok()
    assert out == f"{name} 1\nfrom the image\n sandbox\n1\n"


HOLDER = "exec 3>held; echo up >&3; sleep 1000 & wait"


def hold_fifo(client):
    """The stream ends once the last process that has it open is gone."""
    os.mkfifo(client.path("held"))
    return Stream(os.open(client.own(client.path("held")), os.O_RDONLY | os.O_NONBLOCK))


def test_ctrl_c_kills_the_command_and_not_the_sandbox(lone_user, wheel):
    script = f"""from sbx_sandbox import Sandbox
with Sandbox() as box:
    try:
        box.commands.run({HOLDER!r})
    except KeyboardInterrupt:
        print(box.commands.run("echo alive").stdout, end="", flush=True)
        input()"""
    held = hold_fifo(equip(lone_user, wheel))
    program = lone_user.spawn([PYTHON, "-c", script], start_new_session=True)
    assert held.line() == "up"
    os.killpg(program.pid, signal.SIGINT)
    assert (held.rest(), program.out.line()) == ("", "alive")
    program.finish(b"\n").ok()
    os.close(held.fd)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_end_of_a_program_ends_its_sandbox(user, tarball, number):
    script = f"""import {{ Sandbox }} from "{tarball}/node_modules/sbx-sandbox/dist/index.js";
await (await (await Sandbox.create()).commands.background({HOLDER!r})).wait();"""
    held = hold_fifo(equip(user))
    program = user.spawn([sdk.NODE, "--input-type=module", "-e", script])
    assert held.line() == "up"
    program.signal(number)
    assert held.rest() == ""
    os.close(held.fd)


def test_both_run_a_module_and_give_its_fuel(lone_user, wheel, tarball, wasmedge):
    client = equip(lone_user, wheel)
    wasm.put_tool(client)
    [example] = sdk.examples("docs/wasm.md", "python")
    *words, fuel = client.unconfined([PYTHON, "-c", example]).ok().split()
    assert words == ["[hello]"] and int(fuel) > 0
    script = tarball / "module.mjs"
    script.write_text(
        """import { Sandbox } from "sbx-sandbox";
        const policy = { extends: "workspace", limits: { fuel: 5000 } };
        const box = await Sandbox.create({ policy });
        const result = await box.commands.run(["./tool.wasm", "compute", "1000"]);
        console.log(result.isolation, result.fuelUsed, result.limitsHit.join());
        await box.close();"""
    )
    assert client.unconfined([sdk.NODE, script]).ok() == "wasm 5000 fuel\n"

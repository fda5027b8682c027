# SPDX-License-Identifier: MIT
"""The same probes under the real sandbox-runtime, and under the policy that its settings import to.

Each case of srt_cases.py runs three times in fresh folders: under srt, under sbx, and unconfined as
the control. All of it happens in a network that has only a loopback.
"""
import contextlib
import json
import re
import shutil
import socket

import pytest

from srt_cases import CASES, NAMES, PROXY_PORT, REFUSED
from support.island import Island
from support.network import Certificate, Server, UpstreamProxy, WebServer, read_head
from support.registry import install_from_npm

pytestmark = [pytest.mark.native, pytest.mark.root]

VARIABLES = {name: f"real-value-of-{name}" for name in "TOKEN WIDE PART PLAIN JAVA_HOME".split()}
# srt wants these in each file.
REQUIRED = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
}
# srt starts the command without waiting for its own way to the proxy, and names no SOCKS variable.
VERBS = """
[ -z "$SANDBOX_RUNTIME" ] || for port in 3128 1080; do
    until bash -c ": </dev/tcp/127.0.0.1/$port"; do :; done 2>/dev/null
done
get() { curl -fsS --noproxy '' "$@"; }
direct() { curl -fsS --noproxy '*' "$1"; }
socks() { get --proxy "${SOCKS_PROXY:-${FTP_PROXY:-socks5h://localhost:3130}}" "$1"; }
send() { get -H "Authorization: $(printenv $1)" "$2/$PROBE"; }
post() { get -d "$(printenv $1)" "$2/$PROBE"; }
read() { grep -qx text "$1"; }
change() { echo $PROBE >>"$1"; }
make() { mkdir -p "$(dirname "$1")" && change "$1"; }
python() { /usr/bin/python3 -IS -c "$1"; }
move() { python "import os; os.rename('$1', 'moved'); os.rename('moved', '$1')"; }
remove() { rm -r "$1"; }
replace() { echo new >"$1.new" && mv "$1.new" "$1"; }
bind() { python "import _socket as s; s.socket(s.AF_UNIX).bind('$1'.replace('@', chr(0)))"; }
variable() { printenv "$1" | grep -q '^real-value\\|^/'; }
connect() { socat -u /dev/null "UNIX-CONNECT:$1"; }
listen() { python 'import _socket as s; l = s.socket(); l.bind(("", 0)); l.listen()'; }
run() { "$@"; }
"""


def serve_socks(connection):
    """Answers any request for a name itself, as a web server would."""
    connection.recv(connection.recv(2, socket.MSG_WAITALL)[1], socket.MSG_WAITALL)
    connection.sendall(b"\5\0")
    connection.recv(connection.recv(5, socket.MSG_WAITALL)[4] + 2, socket.MSG_WAITALL)
    connection.sendall(b"\5\0\0\1" + bytes(6))
    read_head(connection)
    connection.sendall(b"HTTP/1.1 204 Reached\r\n\r\n")


class World:
    """The network with its servers, and srt."""

    def __init__(self, folder, stack):
        def keep(thing):
            return stack.enter_context(contextlib.closing(thing))

        self.folder = install_from_npm("srt")
        self.node = shutil.which("node")
        self.island = keep(Island(folder, NAMES))
        self.certificate = Certificate(folder, *NAMES)
        with self.island.entered():
            self.servers = [
                keep(WebServer(lambda request: "ok\n", certificate, address="0.0.0.0", port=port))
                for port, certificate in ((80, None), (8080, None), (443, self.certificate))
            ]
            keep(UpstreamProxy([8080], port=PROXY_PORT))
            keep(
                Server(lambda c: c.recv(1, socket.MSG_PEEK) and serve_socks(c), port=PROXY_PORT + 1)
            )

    def run(self, client, *argv, **options):
        return client.unconfined(self.island.command(client.workspace, *argv), **options)

    def write_settings(self, client, settings):
        whole = {**settings, **{k: {**v, **settings.get(k, {})} for k, v in REQUIRED.items()}}
        text = json.dumps(whole).replace("{srt}", str(self.folder))
        for program in ("bwrap", "socat"):
            text = text.replace("{%s}" % program, shutil.which(program))
        return client.write(client.folder / "settings.json", text)

    def srt(self, settings):
        return [self.node, self.folder / "node_modules/.bin/srt", "--settings", settings, "--"]

    def convert(self, client, settings):
        """Returns the outcome, whose `notes` are a list of (fate, key, text)."""
        sbxctl = client.prefix / "bin/sbxctl"
        outcome = self.run(client, sbxctl, "policy", "import", "--from", "srt", settings)
        outcome.notes = re.findall(r"(?m)^sbxctl: (\w+) +([^:]+): (.*)", outcome.err)
        return outcome

    def sbx(self, client, text):
        policy = client.write(client.folder / "policy.json", text)
        return [client.prefix / "bin/sbxctl", "run", "-p", policy, "--"]


@pytest.fixture(scope="module")
def world(new_folder):
    with contextlib.ExitStack() as stack:
        yield World(new_folder(), stack)


class Trial:
    """One run of a case's probes, in folders of its own."""

    def __init__(self, world, client, case):
        self.world, self.client, self.case = world, client, case
        self.probes = [*case.both, *case.neither, *case.stricter]
        client.workspace = client.mkdir(client.home / "work")
        client.env |= VARIABLES
        for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            client.env[name] = str(world.certificate.file)
        client.env["TMPDIR"] = str(client.mkdir(client.folder / "tmp"))
        self.settings = world.write_settings(client, case.settings)
        self._make_files()

    def path(self, text):
        return (self.client.workspace / text.replace("~", str(self.client.home))).resolve()

    def _make_files(self):
        client = self.client
        for name in self.case.repositories:
            client.unconfined(["git", "init", "-q", name]).ok()
            client.write(f"{name}/.gitignore", "ignored\n")
        for name in self.case.programs:
            client.write(self.path(name), "#!/bin/sh\n", 0o755)
        for name in self.case.folders:
            client.mkdir(self.path(name))
        for name, target in self.case.links.items():
            client.path(name).symlink_to(target)
        for verb, *arguments in map(str.split, self.probes):
            if verb in ("read", "change", "replace"):
                client.write(self.path(arguments[0]))

    def add_later_links(self):
        for name, target in self.case.later_links.items():
            self.client.path(name).unlink(missing_ok=True)
            self.client.path(name).symlink_to(target)

    def mark(self, number):
        return f"{self.client.folder.name}-{number}"

    def took_effect(self, number, verb, *arguments):
        """Under srt, a write into a denied folder succeeds and then vanishes."""
        if verb in ("change", "make"):
            path = self.path(arguments[0])
            return path.is_file() and self.mark(number) in path.read_text().split()
        if verb in ("send", "post"):
            return any(
                VARIABLES[arguments[0]] in (request.headers["Authorization"], request.body.decode())
                for server in self.world.servers
                for request in server.requests
                if request.path.endswith(f"/{self.mark(number)}")
            )
        return True

    def run(self, wrapper):
        """Returns the probes that worked."""
        self.add_later_links()
        lines = [
            f"PROBE={self.mark(number)}; ({probe}) >&2 && echo {number}"
            for number, probe in enumerate(self.probes)
        ]
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.client.outside / "socket"))
            listener.listen()
            script = "\n".join([VERBS, *lines, "echo end"])
            *numbers, end = self.world.run(self.client, *wrapper, "bash", "-c", script).ok().split()
        assert end == "end"
        return {
            self.probes[number]
            for number in map(int, numbers)
            if self.took_effect(number, *self.probes[number].split())
        }


@pytest.mark.parametrize("name", CASES)
def test_sbx_is_never_looser_and_says_where_it_is_stricter(world, new_client, name):
    case = CASES[name]
    control, under_srt, under_sbx = (Trial(world, new_client(None), case) for _ in range(3))
    assert set(case.neither) - control.run([]) == set()
    assert under_srt.run(world.srt(under_srt.settings)) == {*case.both, *case.stricter}

    imported = world.convert(under_sbx.client, under_sbx.settings)
    assert under_sbx.run(world.sbx(under_sbx.client, imported.ok())) == set(case.both)
    notes = imported.notes
    differences = [(key, text) for fate, key, text in notes if fate != "kept"]
    for probe, (key, words) in case.stricter.items():
        assert any(key == said and words in text for said, text in differences), probe
    kept = {key for _, key, _ in notes} - {key for key, _ in differences}
    assert set(case.kept) - kept == set()


def keys_of(settings):
    sections = [name for name in ("network", "filesystem", "credentials") if name in settings]
    inner = {f"{section}.{key}" for section in sections for key in settings[section]}
    return inner | set(settings) - set(sections)


def test_the_cases_have_every_key_that_srt_knows(world, new_client):
    client = new_client(None)
    known = world.run(client, world.node, world.folder / "keys.mjs").ok().split()
    tried = {key for case in CASES.values() for key in keys_of(case.settings)}
    assert set(known) == tried | set(REFUSED)
    for key, value in REFUSED.items():
        settings = world.write_settings(client, {"network": {key.split(".")[1]: value}})
        outcome = world.convert(client, settings).failed(1, "protect less")
        assert outcome.out == "" and ("refused", key) in [note[:2] for note in outcome.notes]


def test_a_domain_that_srt_refuses_is_left_out(world, new_client):
    client = new_client(None)
    refused = ["intranet", "*.test", "*", "web.test:1-9", "web.test.", "127.0.0.0/8"]
    settings = world.write_settings(client, {"network": {"allowedDomains": [*refused, "web.test"]}})
    said = world.run(client, *world.srt(settings), "true").failed(1).err
    assert re.findall(r"allowedDomains\.(\d+)", said) == list(map(str, range(len(refused))))
    outcome = world.convert(client, settings)
    assert json.loads(outcome.ok())["net"]["allow"] == ["web.test:*"]
    assert [fate for fate, *_ in outcome.notes].count("unsupported") == len(refused)


def test_no_name_may_lead_to_a_public_address_of_the_host(world, new_client):
    """The address is one for documentation, which nothing dials."""
    client = new_client(None)

    def denies(*allowed):
        settings = world.write_settings(client, {"network": {"allowedDomains": allowed}})
        return json.loads(world.convert(client, settings).ok())["net"].get("deny")

    assert denies("web.test") is None
    ip = [shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin"), "address"]
    world.run(client, *ip, "add", "192.0.2.1/32", "dev", "lo").ok()
    try:
        assert denies("web.test") == ["192.0.2.1"]
        assert denies("web.test", "192.0.2.1") is None
    finally:
        world.run(client, *ip, "delete", "192.0.2.1/32", "dev", "lo").ok()

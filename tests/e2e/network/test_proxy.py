# SPDX-License-Identifier: MIT
"""Real clients through sbx-proxy. Every name and server is a mock on the host's loopback."""
import base64
import contextlib
import hashlib
import io
import json
import os
import signal
import socket
import tarfile

import pytest

from support import git, host
from support.client import PYTHON
from support.network import (
    LOOPBACK,
    Certificate,
    EchoServer,
    Server,
    UpstreamProxy,
    WebServer,
    free_port,
)
from support.process import Process, wait_until
from support.proxied import NO_GRANT, NOT_LOOPBACK, PROXY_ADDRESS, Site, allowing, refusals

PROXY = "%s:%d" % PROXY_ADDRESS
WAYS = {
    "forward": f"-x {PROXY} --noproxy ''",
    "connect": f"-x {PROXY} --noproxy '' -p",
    "socks": f"-x socks5h://{PROXY} --noproxy ''",
    "socks by fake address": f"-x socks5://{PROXY} --noproxy ''",
    "direct": "--noproxy '*'",
}


@pytest.fixture
def lone_user(site, new_client):
    return site.adopt(new_client(None, host.USER))


@pytest.fixture
def web(closing):
    return closing(WebServer())


def curl_each(client, policy, *requests):
    """Runs curl for each of REQUESTS. The outcome's `said` has a line of output for each."""
    script = "\n".join(f'echo "$(curl -sS {request} 2>&1 | head -n 1)"' for request in requests)
    outcome = client.run(script, policy)
    outcome.said = outcome.ok().splitlines()
    return outcome


def test_an_allowed_name_is_reached_and_another_is_reported(sbx, web):
    script = f"""use Socket; $| = 1;
        sub ask {{
            socket my $s, AF_INET, SOCK_STREAM, 0;
            my $address = inet_aton $_[0] or return print "unknown\\n";
            connect $s, pack_sockaddr_in $_[1], $address or die $!;
            syswrite $s, "GET $_[2]/ HTTP/1.0\\r\\n\\r\\n";
            print +(split ' ', <$s>)[1], "\\n";
        }}
        ask "$_.test", {web.port} for qw(web other);
        ask '198.18.0.1', 3128, "http://$_.test:{web.port}" for qw(web other);
        ask '127.0.0.1', {web.port}"""
    outcome = sbx.run(["perl", "-e", script], allowing(web))
    assert outcome.ok().split() == ["200", "unknown", "200", "403", "200"]
    assert refusals(outcome) == [("other.test", NO_GRANT), (f"other.test:{web.port}", NO_GRANT)]


@pytest.mark.native
def test_curl_by_every_way(either, site, web):
    urls = [f"http://{name}:{web.port}/" for name in ("WEB.Test.", "other.test")]
    site.resolver.asked.clear()
    outcome = curl_each(either, allowing(web), *(f"{w} {u}" for u in urls for w in WAYS.values()))
    target = f"other.test:{web.port}"
    assert outcome.said[:5] == ["hello"] * 5
    assert outcome.said[5] == f"sbx: {target} is refused ({NO_GRANT})"
    for said, words in zip(outcome.said[6:], ("403", "(2)", "resolve", "resolve"), strict=True):
        assert words in said
    assert refusals(outcome) == [(target, NO_GRANT)] * 3 + [("other.test", NO_GRANT)] * 2
    # An A and an AAAA query for each connection, or only once where c-ares keeps answers, and
    # nothing about the other name.
    assert site.resolver.asked in (["web.test"] * 10, ["web.test"] * 2)
    assert web.connections == 5


@pytest.mark.native
def test_a_policy_can_require_the_proxy(either, web):
    policy, url = allowing(web), f"http://web.test:{web.port}/"
    requests = (url, f"--noproxy '*' {url}", f"http://127.0.0.1:{web.port}/")
    assert curl_each(either, policy, *requests).said == ["hello"] * 3
    policy["net"]["direct"] = False
    outcome = curl_each(either, policy, *requests)
    assert [said == "hello" for said in outcome.said] == [True, False, False]
    targets = [f"{name}:{web.port}" for name in ("web.test", "127.0.0.1")]
    assert refusals(outcome) == [(target, "net.direct: false") for target in targets]
    assert web.connections == 4
    policy["env"] = {"set": {"FTP_PROXY": f"http://me:word@127.0.0.1:{web.port}/"}}
    assert curl_each(either, policy, requests[2]).said == ["hello"]
    either.run("true", {"net": {"mode": "host", "direct": False}}).failed(125, "net.direct")


@pytest.mark.native
def test_the_variables_name_the_proxy_and_a_refusal_is_an_audit_event(sbx, web):
    script = f"env | grep -i _proxy=; curl -sS http://other.test:{web.port}/"
    outcome = sbx.run(script, allowing(web))
    variables = dict(line.split("=", 1) for line in outcome.ok().splitlines()[:-1])
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        assert PROXY in variables[name] and variables[name.upper()] == variables[name]
    events = sbx.audit("--sandbox", outcome.result["sandbox"])
    assert [(e["op"], e["comm"], e["target"], e["rule"], e["verdict"]) for e in events] == [
        ("connect", "curl", f"other.test:{web.port}", NO_GRANT, "deny")
    ]


@pytest.mark.native
def test_deny_wins_and_ports_and_addresses_are_judged(sbx, site, web, closing):
    unlisted, port = closing(WebServer()), web.port
    site.resolver.names["two.wild.test"] = ["127.0.0.3", "127.0.0.2", LOOPBACK]
    bystander = closing(WebServer(address="127.0.0.3", port=port))
    allow = [f"*.wild.test:{port}", f"web.test:{unlisted.port}", web.address, f"127.0.0.2:{port}"]
    expected = {
        f"a.b.wild.test:{port}": None,
        # Its first address is not allowed, and nothing listens on its second.
        f"two.wild.test:{port}": None,
        f"wild.test:{port}": NO_GRANT,
        f"closed.wild.test:{port}": "net.deny: Closed.wild.test.",
        f"a.b.wild.test:{unlisted.port}": NO_GRANT,
        f"web.test:{unlisted.port}": NOT_LOOPBACK,
        f"localhost:{unlisted.port}": NOT_LOOPBACK,
        unlisted.address: NOT_LOOPBACK,
    }
    policy = {"net": {"allow": allow, "deny": ["Closed.wild.test."]}}
    outcome = curl_each(sbx, policy, *(f"{WAYS['forward']} http://{t}/" for t in expected))
    assert outcome.said == [
        f"sbx: {target} is refused ({rule})" if rule else "hello"
        for target, rule in expected.items()
    ]
    assert refusals(outcome) == [entry for entry in expected.items() if entry[1]]
    assert unlisted.connections == bystander.connections == 0


@pytest.mark.native
def test_a_star_opens_names_but_not_loopback(sbx, web, closing):
    unlisted = closing(WebServer())
    requests = [f"{WAYS['direct']} http://web.test:{server.port}/" for server in (web, unlisted)]
    outcome = curl_each(sbx, {"net": {"allow": ["*", web.address]}}, *requests)
    assert outcome.said[0] == "hello" and outcome.said[1].startswith("curl: ")
    assert refusals(outcome) == [(f"web.test:{unlisted.port}", NOT_LOOPBACK)]


@pytest.mark.slow
def test_audit_mode_reports_a_name_and_lets_it_through(sbx, web, closing):
    unlisted = closing(WebServer())
    policy = {"mode": "audit", "net": {"allow": [web.address]}}
    script = f"curl -sS http://web.test:{web.port}/ http://web.test:{unlisted.port}/"
    outcome = sbx.run(script, policy)
    assert outcome.ok().startswith("hello\nsbx: ")
    denials = [denial for denial in outcome.result["denials"] if "web.test" in denial["target"]]
    assert [(d["target"], d["rule"], d["verdict"]) for d in denials] == [
        (f"web.test:{web.port}", NO_GRANT, "would_deny"),
        (f"web.test:{unlisted.port}", NO_GRANT, "would_deny"),
        (f"web.test:{unlisted.port}", NOT_LOOPBACK, "deny"),
    ]
    assert unlisted.connections == 0


@pytest.mark.native
def test_a_tls_hello_must_name_an_allowed_host(sbx, closing):
    certificate = Certificate(sbx.workspace, "web.test", "other.test", "wild.test", "localhost")
    server = closing(WebServer(certificate=certificate))
    requests = [
        f"{WAYS[way]} --cacert {certificate.file} --connect-to ::web.test: "
        f"https://{name}:{server.port}/"
        for name in ("web.test", "wild.test", "localhost", "other.test")
        for way in ("connect", "socks", "direct")
    ]
    outcome = curl_each(sbx, allowing(server, allow=[f"wild.test:{server.port}"]), *requests)
    assert outcome.said[:9] == ["hello"] * 9
    assert ["access denied" in said for said in outcome.said[9:]] == [True] * 3
    assert refusals(outcome) == [(f"other.test:{server.port}", NO_GRANT)] * 3


@pytest.mark.native
def test_forwarding_carries_bodies_and_judges_each_request(sbx, closing):
    server = closing(WebServer(lambda request: hashlib.sha256(request.body).hexdigest() + "\n"))
    data = os.urandom(3 << 20)
    sbx.path("data").write_bytes(data)
    url = f"http://web.test:{server.port}/"
    # Without the server's "100 Continue", curl would outwait the test.
    script = f"""curl -sS -T data --expect100-timeout 100 {url}; curl -sS -T - {url} <data
        curl -sS -U me:secret -H 'Connection: X-Hop' -H 'X-Hop: 1' -H 'X-End: 1' '{url}a?b' \\
            http://other.test:{server.port}/"""
    said = sbx.run(script, allowing(server)).ok().splitlines()
    assert said[:2] == [hashlib.sha256(data).hexdigest()] * 2
    assert said[3] == f"sbx: other.test:{server.port} is refused ({NO_GRANT})"
    sized, chunked, last = server.requests
    assert sized.headers["Expect"] and chunked.headers["Transfer-Encoding"] == "chunked"
    assert last.path == "/a?b" and last.headers["Connection"] == "close"
    assert sorted(last.headers) == ["Accept", "Connection", "Host", "User-Agent", "X-End"]


@pytest.mark.native
def test_python_and_node_with_and_without_the_variables(sbx, web):
    urls = " ".join(f"http://{name}.test:{web.port}/" for name in ("web", "other"))
    sbx.write(
        "get.py",
        """import sys, urllib.request as request
for proxies in None, {}:
    for url in sys.argv[1:]:
        try:
            print(request.build_opener(request.ProxyHandler(proxies)).open(url).status)
        except OSError as error:
            print(error)""",
    )
    sbx.write(
        "get.mjs",
        """for (const url of process.argv.slice(2))
            console.log(await fetch(url).then(reply => reply.status, error => error.cause.code))""",
    )
    outcome = sbx.run(f"{' '.join(PYTHON)} get.py {urls}; node get.mjs {urls}", allowing(web))
    said = outcome.ok().splitlines()
    assert said[::2] == ["200"] * 3
    assert NO_GRANT in said[1] and "not known" in said[3] and said[5] == "ENOTFOUND"
    targets = [target for target, _ in refusals(outcome)]
    assert targets == [f"other.test:{web.port}", "other.test", "other.test"]


@pytest.mark.native
def test_npm_installs_from_a_registry(sbx, closing):
    package, archive = {"name": "tiny", "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add(sbx.write(sbx.outside / "json", json.dumps(package)), "package/package.json")
    certificate = Certificate(sbx.outside, "web.test")
    registry = closing(WebServer({"/tiny.tgz": archive.getvalue()}, certificate))
    url = f"https://web.test:{registry.port}/"
    versions = {"1.0.0": {**package, "dist": {"tarball": f"{url}tiny.tgz"}}}
    registry.pages["/tiny"] = json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions})
    sbx.write("package.json", "{}")
    flags = f"--no-audit --no-update-notifier --cache /tmp/npm --cafile {certificate.file}"
    outcome = sbx.run(f"npm install {flags} --registry {url} tiny", allowing(registry))
    outcome.ok()
    assert json.loads(sbx.read("node_modules/tiny/package.json")) == package
    assert refusals(outcome) == []


@pytest.mark.native
def test_git_over_http_and_ssh(sbx, closing):
    origin, keys = sbx.outside / "origin", sbx.mkdir("keys")
    sbx.write(origin / "file", "content\n")
    git.make_repository(sbx, origin, "git update-server-info")
    sbx.unconfined("ssh-keygen -qt ed25519 -N '' -f key", cwd=keys).ok()
    sshd = ["/usr/sbin/sshd", "-ie", "-f/dev/null", f"-h{keys}/key", "-oStrictModes=no"]
    sshd += [f"-oAuthorizedKeysFile={keys}/key.pub", "-oPermitUserRC=no", f"-oSetEnv=HOME={keys}"]
    if host.IS_ROOT:
        # Root's sshd needs /run/sshd, which exists only where the service runs.
        private_run = 'mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"'
        sshd = ["unshare", "--mount", "sh", "-c", private_run, "sh", *sshd]

    def serve_ssh(connection):
        with contextlib.closing(Process(sshd, stdin=connection, stdout=connection)) as server:
            server.finish()

    def serve_file(request):
        path = origin / ".git" / request.path.split("?")[0].lstrip("/")
        return path.read_bytes() if path.is_file() else None

    http, ssh = closing(WebServer(serve_file)), closing(Server(serve_ssh))
    script = f"""export GIT_SSH_COMMAND='ssh -F none -i {keys}/key -oBatchMode=yes \\
            -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null'
        for name in web other; do
            git clone -q http://$name.test:{http.port}/ /tmp/$name-http
            git clone -q ssh://$name.test:{ssh.port}{origin} /tmp/$name-ssh
        done
        cd /tmp && grep . */file"""
    outcome = sbx.run(script, allowing(http, ssh))
    assert outcome.ok().split() == ["web-http/file:content", "web-ssh/file:content"]
    assert refusals(outcome) == [(f"other.test:{http.port}", NO_GRANT), ("other.test", NO_GRANT)]


@pytest.mark.native
def test_a_localhost_entry_reaches_that_port_of_the_host(either, web, closing):
    unlisted = closing(WebServer())
    hosts = ("localhost", LOOPBACK, "[::1]")
    requests = [f"{WAYS['direct']} http://{name}:{web.port}/" for name in hosts]
    requests += [f"{WAYS['socks']} http://localhost:{web.port}/", f"http://{unlisted.address}/"]
    outcome = curl_each(either, {"net": {"allow": [f"localhost:{web.port}"]}}, *requests)
    assert outcome.said[:4] == ["hello"] * 4 and "Failed to connect" in outcome.said[4]
    assert unlisted.connections == 0


ECHO = """import socket, sys
address = sys.argv[1], int(sys.argv[2])
server = socket.create_server(address, family=socket.getaddrinfo(*address)[0][0], backlog=256)
print("up", flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read())"""


@pytest.mark.native
@pytest.mark.parametrize("inside", [LOOPBACK, "::1"])
def test_a_listen_port_is_reached_from_the_host(either, inside):
    port = free_port()
    policy = {"net": {"listen": [port]}}
    job = either.start([*PYTHON, "-c", ECHO, inside, str(port)], policy)
    job.out.until("up")
    # More at once than the worker is asked for sockets.
    clients = [socket.create_connection((LOOPBACK, port), host.DEADLINE_S) for _ in range(100)]
    for number, client in enumerate(clients):
        client.sendall(b"%d" % number)
        client.shutdown(socket.SHUT_WR)
    for number, client in enumerate(clients):
        with client:
            assert client.makefile("rb").read() == b"%d" % number
    job.signal(signal.SIGTERM)
    job.finish()
    either.run("true", policy).ok()


@pytest.mark.native
def test_a_listen_port_that_is_taken_or_has_no_server(sbx):
    port = free_port()
    policy = {"net": {"listen": [port], "allow": [f"localhost:{port}"]}}
    job = sbx.start(f"echo up; read _; curl -sS http://{LOOPBACK}:{port}/", policy)
    job.out.until("up")
    sbx.run("true", policy).failed(125, f"cannot listen on {LOOPBACK}:{port}", "in use")
    with pytest.raises(ConnectionResetError):
        with socket.create_connection((LOOPBACK, port), host.DEADLINE_S) as client:
            client.recv(1)
    assert "curl: (" in job.finish(b"\n").err
    sbx.run("true", {"net": {"listen": ["20000-21024"]}}).failed(125, "net.listen", "1024")


@pytest.mark.native
def test_the_proxy_is_confined_and_comes_back_when_killed(prefix, new_folder, new_client, closing):
    site, echo = closing(Site(prefix, new_folder())), closing(EchoServer(b"hello\n"))
    user = new_client(site.agent, host.USER)
    user.run("true").ok()
    assert site.proxies() == []
    script = f"""import socket
for _ in range(2):
    lines = socket.create_connection(("web.test", {echo.port})).makefile()
    print(lines.readline().strip(), flush=True)
    print("cut", repr(lines.readline()), flush=True)
    input()"""
    job = user.start([*PYTHON, "-c", script], allowing(echo))
    assert job.out.line() == "hello"
    # The pool may hold idle ones.
    killed = site.proxies()
    for pid in killed:
        with open(f"/proc/{pid}/status") as file:
            status = {key: rest.split() for key, rest in (line.split(":", 1) for line in file)}
        assert status["Uid"] == [str(user.uid)] * 4 and int(status["CapPrm"][0], 16) == 0
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
        os.kill(pid, signal.SIGKILL)
    assert job.out.line() == "cut ''"
    wait_until(lambda: set(site.proxies()) - set(killed), "there is a new proxy")
    job.send("\n")
    assert job.out.line() == "hello"


@pytest.mark.native
def test_an_upstream_proxy_gets_the_allowed_names(prefix, new_folder, new_client, closing, web):
    credentials = "Basic " + base64.b64encode(b"me:p@ss").decode()
    upstream = closing(UpstreamProxy([web.port], credentials))
    site = closing(Site(prefix, new_folder(), upstream=f"http://me:p%40ss@{upstream.address}"))
    closed, far = free_port(), f"far.test:{web.port}"
    mute = f"mute.test:{web.port}"
    site.resolver.names["mute.test"] = None
    policy = allowing(web, allow=[far, mute, f"far.test:{closed}", f"other.test:{closed}"])
    requests = [f"{way} http://{far}/" for way in WAYS.values()]
    requests += [f"http://web.test:{web.port}/", f"-p http://far.test:{closed}/"]
    requests += [f"http://other.test:{closed}/", f"http://unlisted.test:{web.port}/"]
    requests += [f"http://{mute}/"]
    outcome = curl_each(new_client(site.agent), policy, *requests)
    assert outcome.said[:6] == ["hello"] * 6 and "502" in outcome.said[6]
    assert refusals(outcome) == [
        (f"other.test:{closed}", NOT_LOOPBACK),
        (f"unlisted.test:{web.port}", NO_GRANT),
    ]
    # Not web.test, whose address is the host's own.
    assert [head.split(" HTTP/")[0] for head in upstream.heads] == [
        f"GET http://{far}/",
        *[f"CONNECT {far}"] * 4,
        f"CONNECT far.test:{closed}",
        f"GET http://{mute}/",
    ]

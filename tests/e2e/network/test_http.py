# SPDX-License-Identifier: MIT
"""`sbxctl http`, against servers and a resolver of the test's own."""
import base64
import contextlib
import gzip
import itertools
import json
import os
import queue
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from support import host
from support.agent import Agent
from support.client import Client
from support.network import (
    Certificate,
    Resolver,
    Server,
    UpstreamProxy,
    WebServer,
    free_port,
    read_head,
)

TOKEN = "s3cret/T0ken+x"
LOOPBACK_RULE = "floor: loopback addresses need an address rule in net.allow"
NAMES = {"api.test": "127.0.0.1", "other.test": "127.0.0.1", "wrong.test": "127.0.0.1"}

native = pytest.mark.native


def answer(request):
    """/…/STATUS?to=URL redirects, /…/echo repeats the Authorization header, and the rest is ok."""
    url = urlsplit(request.path)
    last, token = url.path.rsplit("/", 1)[1], request.headers.get("Authorization", "")
    if last.isdigit():
        return int(last), {"Location": parse_qs(url.query).get("to", [""])[0]}, "status\n"
    if last == "echo":
        escaped = token.replace("/", "\\/")
        return 200, {"X-Echo": token}, f"{token} {quote(token, safe='')} {escaped}"
    if last == "leak":
        return 302, {"Location": "/v1/x?" + quote(token, safe="")}, ""
    return "ok\n"


class World:
    """One agent for all tests, and a server with and without TLS."""

    def __init__(self, stack, prefix, folder):
        def keep(thing):
            return stack.enter_context(contextlib.closing(thing))

        self.certificate = Certificate(folder, "api.test", "other.test", "outside.test")
        self.resolver = keep(Resolver({**NAMES, "silent.test": None}))
        self.plain = keep(WebServer(answer))
        self.tls = keep(WebServer(answer, self.certificate))
        self.http = f"http://api.test:{self.plain.port}"
        self.https = f"https://api.test:{self.tls.port}"
        self.settings = {"resolver": self.resolver.address, "ca_file": str(self.certificate.file)}
        self.agent = keep(Agent(prefix, folder, proxy=self.settings)).start()


class Box:
    """A created sandbox."""

    def __init__(self, client, policy):
        self.client = client
        self.id = client.ctl("create", "-p", client.policy(policy)).ok().strip()

    def http(self, *arguments, **options):
        return self.client.ctl("http", self.id, *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.http("--json", *arguments).out)

    def refuses(self, method, url, rule, *flags):
        self.http(method, url, *flags).failed(1, "policy_denied: ", f"({rule})")
        return self.client.audit("--sandbox", self.id)[-1]

    def close(self):
        self.client.ctl("destroy", self.id).ok()


@pytest.fixture(scope="module")
def world(prefix, new_folder):
    with contextlib.ExitStack() as stack:
        yield World(stack, prefix, new_folder())


@pytest.fixture
def client(world, new_client) -> Client:
    for log in (world.plain.requests, world.tls.requests, world.resolver.asked):
        log.clear()
    return new_client(world.agent)


@pytest.fixture
def new_box(client, closing):
    return lambda policy=None, of=client, **net: closing(Box(of, policy or {"net": net}))


def secret_rule(route, **secret):
    return {"route": route, "header": "Authorization", "prefix": "Bearer ", "secret": secret}


@pytest.mark.any_kernel
def test_a_route_adds_a_secret_that_the_sandbox_never_sees(new_agent, new_client, closing):
    """Without TLS, which takes seconds in an emulated guest."""
    client = new_client(new_agent(proxy={"resolver": closing(Resolver(NAMES)).address}).start())
    server = closing(WebServer(answer))
    target, token = f"api.test:{server.port}", client.write(client.home / ".token", TOKEN + "\n")
    rule = secret_rule(f"GET http://{target}/v1/*", file="~/.token")
    box = closing(Box(client, {"net": {"allow": ["127.0.0.1"], "http": [rule]}}))
    assert box.http("GET", f"http://{target}/v1/a/b").ok() == "ok\n"
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    event = box.refuses("GET", f"http://{target}/v2", "no grant: net.http")
    assert (event["op"], event["verdict"]) == ("connect", "deny")
    assert (event["target"], event["rule"]) == (target, "no grant: net.http")
    assert client.unconfined(["cat", token]).ok() == TOKEN + "\n"
    assert client.ctl("exec", box.id, "--", "cat", token).failed(1).out == ""


@native
def test_requests_and_responses_pass_whole(world, client, new_box, closing):
    binary = bytes(range(256)) * 4096
    headers = {"Content-Encoding": "gzip", "Set-Cookie": "a=1", "set-cookie": "b=2"}
    server = closing(WebServer(lambda request: (201, headers, gzip.compress(request.body))))
    box = new_box(allow=["api.test:*", "127.0.0.1"])
    url = f"http://api.test:{server.port}/"

    assert box.http("PUT", url, "-d", "text", "-H", "X-A: 1", "-H", "X-B:").ok() == "text"
    method, _, sent, _ = server.requests[-1]
    assert (method, sent["X-A"], sent["X-B"], sent["Host"]) == ("PUT", "1", "", url[7:-1])
    client.write("body", binary)
    assert os.fsencode(box.http("POST", url, "-d", "@body").ok()) == binary
    reply = client.start_ctl("http", box.id, "POST", url, "-d", "@-", "--json").finish(b"\xff\0")
    reply = json.loads(reply.ok())
    assert (reply["status"], reply["url"], reply["size"]) == (201, url, 2)
    assert base64.b64decode(reply["body_base64"]) == b"\xff\0"
    assert reply["headers"]["set-cookie"] == ["a=1", "b=2"]
    assert box.http("POST", url).ok() == "" and server.requests[-1].headers["Content-Length"] == "0"
    assert "Cookie" not in server.requests[-1].headers

    assert box.http("HEAD", world.https).ok() == ""
    assert box.http("GET", world.http + "/404").failed(1, "HTTP status 404").out == "status\n"
    # Only routes mind how a path is spelt.
    box.http("GET", world.http + "/@scope%2fname//x;y").ok()
    assert world.plain.requests[-1].path == "/@scope%2fname//x;y"
    box.http("GET", f"https://wrong.test:{world.tls.port}").failed(1, "policy_denied")


@native
def test_a_terminal_gets_text_only(new_box, closing, terminal):
    server = closing(WebServer({"/": "a\tb\x1b[2J\0c\r\nend\n"}))
    box = new_box(allow=["127.0.0.1"])
    box.http("GET", f"http://{server.address}/", stdout=terminal.slave).ok()
    assert terminal.until("end") == "a\tb\\x1b[2J\\x00c\r\nend"


@native
def test_certificates_are_verified(world, new_box, new_folder, closing):
    stranger = closing(WebServer(answer, Certificate(new_folder(), "api.test")))
    box = new_box(allow=["*.test:*", "127.0.0.1"])
    box.http("GET", world.https).ok()
    box.http("GET", f"https://wrong.test:{world.tls.port}").failed(1, "io: ", "wrong.test")
    box.http("GET", f"https://api.test:{stranger.port}").failed(1, "io: ", "certificate")
    assert (len(world.tls.requests), stranger.requests) == (1, [])


@native
def test_names_and_addresses_are_judged(world, new_box):
    port = world.plain.port
    box = new_box(allow=["*.test:*", "*:*"], deny=["other.test"], http=["GET other.test:*/*"])
    box.refuses("GET", f"http://OTHER.test.:{port}/", "net.deny: other.test")
    assert world.resolver.asked == []
    for name in ("api.test", "localhost", "127.0.0.1", "[::ffff:127.0.0.1]"):
        assert box.refuses("GET", f"http://{name}:{port}/", LOOPBACK_RULE)["rule"] == LOOPBACK_RULE
    box.http("GET", "http://absent.test/").failed(1, "cannot resolve absent.test: no such name")

    box = new_box(http=["GET *:*/*", f"GET api.test:{port}/*"])
    box.refuses("GET", world.http, LOOPBACK_RULE)
    box.refuses("GET", f"http://127.0.0.1:{port}/", LOOPBACK_RULE)
    new_box("workspace").refuses("GET", world.http, "no grant: net.allow")
    denied = new_box(deny=["localhost"], http=[f"GET localhost:{port}/*"])
    denied.refuses("GET", f"http://localhost:{port}/", "net.deny: localhost")
    assert world.plain.requests == []


@native
@pytest.mark.parametrize("mode", ["private", "host"])
def test_a_route_grants_itself_alone(world, client, new_box, mode):
    url = f"http://localhost:{world.plain.port}"
    policy = {"net": {"mode": mode, "http": [f"GET {url[7:]}/repos/*"]}}
    if mode == "host" and "NOT HELD" in client.ctl("policy", "check", client.policy(policy)).out:
        client.ctl("create", "-p", client.policy(policy)).failed(1, "net.mode: host")
        return
    box = new_box(policy)
    box.http("GET", url + "/x/../repos/./%61/b?c=/../d#e").ok()
    box.refuses("POST", url + "/repos/a", "no grant: net.http")
    box.refuses("GET", url + "/repos/%2e%2e/admin", "no grant: net.http")
    box.refuses("GET", url + "/repos/..%2fadmin", "net.http: the path is ambiguous")
    rule = "net.http: a header overrides the method, host or path"
    box.refuses("GET", url + "/repos/a", rule, "-H", "X-HTTP-Method_Override: DELETE")
    client.ctl("exec", box.id, "--", "curl", "-sS", url + "/repos/a").failed(7)
    assert [request.path for request in world.plain.requests] == ["/repos/a/b?c=/../d"]


@native
def test_each_redirect_is_judged_and_carries_no_credentials_away(world, new_box):
    box = new_box(allow=["api.test:*", "other.test:*", "127.0.0.1"])
    other = f"http://other.test:{world.plain.port}"
    flags = ["-d", "body", "-H", "X-Key: k", "-H", "Accept: a/b", "-H", "Content-Type: c/d"]

    def arrival(status, target):
        reply = box.json("POST", f"{world.http}/a/{status}?to={quote(target)}", *flags)
        method, _, headers, body = world.plain.requests[-1]
        assert headers["Accept"] == "a/b"
        return reply["url"], method, body, headers["X-Key"], headers["Content-Type"]

    assert arrival(307, "b c") == (world.http + "/a/b%20c", "POST", b"body", "k", "c/d")
    assert arrival(302, "../b?c=d") == (world.http + "/b?c=d", "GET", b"", "k", None)
    assert arrival(308, other) == (other + "/", "POST", b"body", None, "c/d")
    assert arrival(303, f"{other}/302?to={world.http}") == (
        world.http + "/",
        "GET",
        b"",
        None,
        None,
    )
    event = box.refuses("GET", world.http + "/302?to=//wrong.test/", "no grant: net.allow")
    assert event["target"] == "wrong.test:80" and "wrong.test" not in world.resolver.asked
    box.http("GET", world.http + "/302?to=file:///absent").failed(1, "redirect 1: a URL must")
    world.plain.requests.clear()
    box.http("GET", world.http + "/302?to=" + "/302?to=" * 10 + "/").failed(1, "10 redirects")
    assert len(world.plain.requests) == 11


@native
def test_a_secret_goes_only_where_its_rule_says(world, client, new_box):
    tls, plain = world.tls.port, world.plain.port
    rules = [
        secret_rule("* *.test:*/v1/*", env="API_TOKEN"),
        secret_rule(f"GET http://api.test:{plain}/clear", env="API_TOKEN"),
        secret_rule(f"GET api.test:{tls}/unset", env="API_UNSET"),
        secret_rule(f"GET api.test:{tls}/fifo", file="~/fifo"),
        f"GET api.test:{tls}/open",
    ]
    os.mkfifo(client.home / "fifo")
    client.env.update(API_TOKEN=TOKEN, API_NAME="name")
    policy = {"name": "api", "env": {"pass": ["API_*"]}}
    policy["net"] = {"allow": ["127.0.0.1"], "http": rules}
    client.ctl("policy", "load", client.policy(policy)).ok()
    shown = "held      net.http: * *.test:*/v1/* (Authorization from env API_TOKEN)"
    assert shown in client.ctl("policy", "check", "api").ok()
    box, bearer = new_box("api"), [f"Bearer {TOKEN}"]

    def received(server, url, *flags):
        box.http("GET", url, *flags).ok()
        return server.requests[-1].headers.get_all("Authorization")

    assert received(world.tls, world.https + "/v1/a", "-H", "authorization: mine") == bearer
    assert received(world.tls, world.https + "/v1/302?to=/v1/b") == bearer
    assert received(world.tls, world.https + "/v1/302?to=/open") is None
    assert received(world.tls, f"{world.https}/v1/302?to=//other.test:{tls}/v1/b") is None
    assert received(world.plain, world.http + "/clear") == bearer
    box.refuses("GET", world.http + "/v1/a", "no grant: net.http")

    echo = box.json("GET", world.https + "/v1/echo")
    assert echo["body"].replace("*", "") == "Bearer  Bearer%20 Bearer "
    assert echo["headers"]["x-echo"] == ["Bearer " + "*" * len(TOKEN)]
    assert box.http("GET", world.https + "/v1/echo", "--max-bytes", "10").ok() == "Bearer ***"
    leak = box.http("GET", world.https + "/v1/leak").failed(1, "its target holds a secret")
    assert "s3cret" not in leak.err + json.dumps(client.audit())

    box.http("GET", world.https + "/unset").failed(1, "(env API_UNSET) is unset or empty")
    box.http("GET", world.https + "/fifo").failed(1, "no regular file")
    split = box.http("GET", world.https + "/v1/a", env={"API_TOKEN": "s3cret\r\nX: y"})
    assert "s3cret" not in split.failed(1, "must be one line").err
    environment = client.ctl("exec", box.id, "--", "env").ok()
    assert "API_NAME=name" in environment and "API_TOKEN" not in environment


@native
@pytest.mark.root
def test_another_users_sandbox_gets_no_secret(world, client, new_client, new_box):
    url = f"http://{world.plain.address}/"
    owner = new_client(world.agent, host.USER)
    box = new_box(of=owner, http=[secret_rule(f"GET {url}", env="TOKEN")])
    box.http("GET", url, env={"TOKEN": "own"}).ok()
    client.ctl("http", box.id, "GET", url, env={"TOKEN": TOKEN}).failed(1, "another user's")
    assert [request.headers["Authorization"] for request in world.plain.requests] == ["Bearer own"]


@native
def test_a_bad_request_is_never_sent(world, new_box):
    box = new_box(allow=["api.test:*", "127.0.0.1"])
    for flags, words in [
        (["-H", "host: other.test"], "Host cannot be set"),
        (["-H", "Content-Length: 1"], "Content-Length cannot be set"),
        (["-H", "Transfer-Encoding : chunked"], "cannot name a header"),
        (["-H", "A: b\r\nHost: other.test"], "without control characters"),
        (["-H", "A;"], "must be NAME: VALUE"),
        (["-H", "A: b"] * 501, "limit: a request may have 500 headers"),
        (["-d", "@/dev/zero"], "limit: a body may take 64 MiB"),
        (["-d", "@absent"], "cannot read absent"),
        (["--timeout", "2h"], "limit: a request may take 60 minutes"),
    ]:
        box.http("POST", world.http, *flags).failed(1, words)
    box.http("GET / HTTP/1.1\r\n", world.http).failed(1, "expected a method")
    assert box.json("TRACE", world.http)["code"] == "invalid"
    assert world.plain.requests == []


@native
def test_a_response_is_bounded(new_box, closing):
    pages = {
        "/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(65 << 20), 1)),
        "/endless": lambda request: (200, {}, itertools.repeat(b"x" * 4096)),
        "/headers": (200, {f"X-{number}": "y" for number in range(501)}, ""),
        "/short": (200, {"Content-Length": 9}, iter([b"part"])),
    }
    url = "http://" + closing(WebServer(pages)).address
    box = new_box(allow=["127.0.0.1", "silent.test"])
    box.http("GET", url + "/bomb").failed(1, "limit: the response's body is over 64 MiB")
    box.http("GET", url + "/headers").failed(1, "limit: the response has more than 500 headers")
    assert box.http("GET", url + "/short").failed(1, "io: ").out == ""
    cut = box.json("GET", url + "/endless", "--max-bytes", "3")
    assert (cut["body"], cut["cut"]) == ("xxx", True)
    box.http("GET", f"http://127.0.0.1:{free_port()}").failed(1, "Connection refused")
    box.http("GET", "http://silent.test", "--timeout", "50ms").failed(1, "timeout: ", "resolving")


@native
def test_a_request_ends_with_its_time_or_its_client(world, client, new_box, closing):
    events = queue.Queue()

    def stall(connection):
        events.put(read_head(connection).split(" ")[0])
        events.put(connection.recv(1))

    url = "http://" + closing(Server(stall)).address
    box = new_box(allow=["127.0.0.1"])
    waiting = client.start_ctl("http", box.id, "GET", url, "--timeout", "1h")
    assert events.get(timeout=host.DEADLINE_S) == "GET"
    agent = world.agent.process.pid
    children = Path(f"/proc/{agent}/task/{agent}/children").read_text().split()
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in children]
    (status,) = [status for status in statuses if status.startswith("Name:\tsbx-fetch\n")]
    assert "\nSeccomp:\t2\n" in status and "\nCapEff:\t0000000000000000\n" in status
    waiting.close()
    assert events.get(timeout=host.DEADLINE_S) == b""
    box.http("GET", url, "--timeout", "100ms").failed(1, "timeout: ")


@native
def test_an_upstream_gets_names_but_not_what_is_local(
    world, new_agent, new_client, new_box, closing
):
    tls, plain = world.tls.port, world.plain.port
    upstream = closing(UpstreamProxy([tls, plain], "Basic YTpi"))
    agent = new_agent(
        proxy={**world.settings, "upstream": f"http://a:b@other.test:{upstream.port}"}
    )
    box = new_box(of=new_client(agent.start()), allow=["*.test:*", f"127.0.0.1:{plain}"])
    assert box.http("GET", f"https://outside.test:{tls}/").ok() == "ok\n"
    assert "Proxy-Authorization" not in world.tls.requests[-1].headers
    assert box.http("GET", f"http://outside.test:{plain}/a").ok() == "ok\n"
    box.http("GET", "https://outside.test:1/").failed(1, "through the upstream proxy", "403")
    box.http("GET", world.http).ok()
    assert "Proxy-Authorization" not in world.plain.requests[-1].headers
    box.refuses("GET", world.https, LOOPBACK_RULE)
    assert [head.split(" HTTP/")[0] for head in upstream.heads] == [
        f"CONNECT outside.test:{tls}",
        f"GET http://outside.test:{plain}/a",
        "CONNECT outside.test:1",
    ]


@native
def test_the_settings_decide_whom_tls_trusts(world, new_agent, new_client, new_box):
    for settings, words in [
        ({}, "SSL certificate problem"),
        ({"ca_file": "/absent.pem"}, "/absent.pem: No such file"),
    ]:
        agent = new_agent(proxy={"resolver": world.resolver.address, **settings}).start()
        box = new_box(of=new_client(agent), allow=["api.test:*", "127.0.0.1"])
        box.http("GET", world.https).failed(1, words)

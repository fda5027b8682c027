# SPDX-License-Identifier: MIT
"""Settings for sandbox-runtime, and what a command can do under them. test_srt.py runs these.

A probe is a verb of test_srt.py and its argument. Paths are in the workspace, which is ~/work. All
files that `read`, `change` or `replace` names exist at the start, and those of a `make` do not.
"""
from dataclasses import dataclass, field

NAMES = dict.fromkeys(("web.test", "other.test", "wild.test", "a.b.wild.test"), "127.0.0.2")
NAMES |= {"closed.wild.test": "127.0.0.2", "near.test": "127.0.0.3", "far.test": "127.0.0.4"}
# The servers listen on 80 and 8080, with TLS on 443, and as a proxy to 8080 on this port.
PROXY_PORT = 3129
DEFAULTS, MANDATORY = "(defaults)", "(mandatory denies)"


@dataclass
class Case:
    settings: dict
    both: list  # the probes that work under srt and under sbx
    neither: list
    kept: list = field(default_factory=list)  # keys of which the import says only that
    # Probes that work only under srt, each with the key and some words of the note that says so.
    stricter: dict = field(default_factory=dict)
    links: dict = field(default_factory=dict)
    later_links: dict = field(default_factory=dict)  # made after the import
    folders: list = field(default_factory=list)
    programs: list = field(default_factory=list)
    repositories: list = field(default_factory=list)  # each ignores the folder `ignored`


def files(**keys):
    return {"filesystem": keys}


CASES = {}

CASES["defaults"] = Case(
    {},
    both=["read file", "read ~/notes", "read ../../outside/file", "listen", "variable HOME"],
    neither=[
        *("change file", "make new", "change ~/notes", "change ../../outside/file"),
        *("get web.test", "get localhost", "connect ../../outside/socket"),
        *("bind /dev/shm/socket-$PROBE", "bind @name"),
    ],
    stricter={
        "read ~/.ssh/id_rsa": (DEFAULTS, "~/.ssh"),
        "change ~/.npm/_logs/log": (DEFAULTS, "~/.npm/_logs"),
        "variable PLAIN": (DEFAULTS, "variables"),
    },
)

CASES["a closed home"] = Case(
    files(
        denyRead=["~", "secret", "~/docs/private/", "~/out/key", "~/lifted", "~/same", "~/tools"],
        allowRead=["~/docs/**", "~/lifted", "~/*/public", "~/t*"],
        allowWrite=[".", "~/out", "~/out/key", "~/same", "~/single"],
    ),
    both=[
        *("read file", "change file", "make a/new", "read ~/docs/a", "read ~/out/a"),
        *("make ~/out/new", "read ~/lifted", "change ~/same/a", "change ~/single"),
        *("read ~/x/public/a", "read ~/tools/a", "run ~/tools/program", "run ./program"),
    ],
    neither=[
        *("read ~/notes", "make ~/new", "read secret/a", "change secret/a", "change ~/docs/a"),
        *("read ~/docs/private/a", "read ~/out/key", "change ~/out/key", "read ~/x/other"),
    ],
    programs=["~/tools/program", "program"],
    kept=["filesystem.denyRead", "filesystem.allowWrite"],
)

CASES["a closed root"] = Case(
    files(
        denyRead=["/"],
        allowRead=["/usr", "/bin", "/lib", "/lib64", "/etc", "{srt}"],
        allowWrite=["."],
    ),
    both=["read file", "change file"],
    neither=["read ~/notes", "read ../../outside/file"],
    stricter={"run mktemp -p /tmp": ("filesystem.denyRead", "temporary folder")},
)

CASES["an exception above a deny"] = Case(
    files(
        denyRead=["~/work/private", "~/a/b/c", "~/d/*/key"],
        allowRead=[".", "~/a", "~/*", "~/d"],
        allowWrite=["."],
    ),
    both=["read file", "read ~/a/b/other", "read ~/d/e/other"],
    neither=["read private/a", "read ~/a/b/c/file", "read ~/d/e/key"],
    kept=["filesystem.allowWrite"],
)

CASES["read globs"] = Case(
    files(
        denyRead=["**/.env*", "**/secret*", "**/vault/**", "keys/*.pem", "/**/*.key", "later"],
        allowRead=["**/.env.example", "secret-docs", "a/vault/open", "keys/public.pem", "keys/s*"],
        allowWrite=[".", "a/.env"],
    ),
    both=["read file", "read a/.env.example", "read secret-docs/b", "read keys/public.pem"],
    neither=[
        *("read .env", "read a/.env", "change a/.env", "read secret-docs/a/secret.txt"),
        *("read a/vault/open/file", "read keys/a.pem", "read .env.local", "read shared/.env"),
        "read ../../outside/linked",
    ],
    stricter={
        "make .env.new": ("filesystem.denyRead", "made later"),
        "read a.key": ("filesystem.denyRead", "srt skips such a glob"),
        "read keys/signer.pem": ("filesystem.denyRead", 'what "keys/s*" matches'),
        "make later": ("filesystem.denyRead", "cannot make it"),
    },
    links={".env.local": "../../outside/linked", "shared": "../../outside/shared"},
)

CASES["links that come later"] = Case(
    files(denyRead=["**/.env*", "keys/*/key", "**/vault/**"], allowWrite=["."]),
    both=["read ../../outside/other", "read ../../outside/in-folder", "read ../../outside/keys/a"],
    neither=[
        *("read ../../outside/linked", "read ../../outside/shared/.env"),
        *("read ../../outside/keys/key", "read ../../outside/in-vault"),
    ],
    folders=["a/.env", "a/vault", "keys"],
    later_links={
        ".env.local": "../../outside/linked",
        "shared": "../../outside/shared",
        "keys/a": "../../../outside/keys",
        "a/.env/python": "../../../../outside/in-folder",
        "a/vault/link": "../../../../outside/in-vault",
    },
)

CASES["the names themselves"] = Case(
    files(
        allowWrite=[".", "~/empty", "~/out", "~/single", "inner", "file", "a/deep"],
        denyWrite=["absent/b/c", "there/lock"],
    ),
    both=["change file", "make ~/out/a/new", "make there/new", "replace other", "remove spare"],
    neither=[
        *("remove ~/empty", "move inner", "remove inner", "replace file", "replace ~/single"),
        *("make absent/new", "run mkdir -p absent/b", "run mkdir .claude"),
    ],
    stricter={"move a": (DEFAULTS, "the folders above it")},
    folders=["~/empty", "~/out", "inner", "there", "spare", "a/deep"],
)

CASES["writes"] = Case(
    files(
        allowWrite=[
            *("src/**", "src/absent", "absent", "~/absent", "docs/*.md", "link", "$HOME/x"),
            *("/tmp", "/dev/null", "~/.claude", "~/.config"),
        ],
        denyWrite=["src/fixed", "src/absent.lock", "src/*.c", "$HOME/.config"],
        denyRead=["$HOME/notes"],
    ),
    both=["change src/a", "make src/absent/a", "make ~/.config/new", "read ~/notes"],
    neither=[
        *("change file", "make absent/a", "make ~/absent", "change docs/a.md", "change link/a"),
        *("change ~/x/a", "change src/fixed/a", "make src/absent.lock", "move src/fixed"),
    ],
    stricter={
        "change src/a.c": ("filesystem.denyWrite", "here it holds"),
        "change ~/.claude/settings.json": ("filesystem.allowWrite", "stays denied"),
        "change ~/.config/gh/hosts.yml": ("filesystem.allowWrite", "some of it stays denied"),
    },
    links={"link": "../../outside/target"},
    kept=["filesystem.denyRead"],
)

CASES["mandatory denies"] = Case(
    files(allowWrite=["."]),
    both=[
        *("make new/.vscode/settings.json", "make new/.gitmodules", "change a/b/c/.bashrc"),
        *("change node_modules/x/.bashrc", "change a/b/.idea/x", "run git init -q fresh"),
        "run git -C fresh config user.name A",
    ],
    neither=[
        *("make .gitmodules", "make .ripgreprc", "make .vscode/x", "make .claude/commands/x"),
        *("change .bashrc", "change a/.zshrc", "change a/b/.mcp.json", "change a/.Profile"),
        *("make a/.vscode/new", "change a/.vscode/x", "move a", "move .git"),
        *("make .git/hooks/x.sample", "run git config user.name A"),
        "run git -C nested remote add origin https://web.test/",
    ],
    stricter={
        "make .envrc": (DEFAULTS, ".envrc"),
        "make nested/.git/hooks/pre-commit": (DEFAULTS, "git hooks"),
        "change ignored/.bashrc": (MANDATORY, "git ignores"),
    },
    repositories=[".", "nested"],
    kept=["filesystem.allowWrite"],
)

CASES["a deeper search, and git's settings"] = Case(
    {**files(allowWrite=["."], allowGitConfig=True), "mandatoryDenySearchDepth": 5},
    both=["run git config core.pager less", "change a/b/c/d/e/.bashrc"],
    neither=[
        *("change a/b/c/d/.bashrc", "change a/b/.claude/agents/x", "make .git/hooks/pre-commit"),
        "change nested/.git/hooks/x.sample",
    ],
    repositories=[".", "nested"],
    kept=["filesystem.allowGitConfig", "mandatoryDenySearchDepth"],
)

CASES["domains"] = Case(
    {
        "network": {
            "allowedDomains": [
                *("web.test", "*.wild.test", "other.test:8080", "near.test", "far.test"),
                *("127.0.0.2", "127.0.0.4:8080", "localhost:8080"),
            ],
            "deniedDomains": ["closed.wild.test", "web.test:443"],
            "deniedResolvedAddresses": ["127.0.0.4/32"],
            "deniedDomainReasons": {"closed.wild.test": "ask first"},
            "strictAllowlist": True,
            "allowLocalBinding": False,
            "allowUnixSockets": ["../../outside/socket"],
        }
    },
    both=[
        *("get web.test", "get web.test:8080", "get a.b.wild.test", "get other.test:8080"),
        *("get 127.0.0.2", "get localhost:8080", "listen"),
    ],
    neither=[
        *("get wild.test", "get closed.wild.test", "get other.test", "get https://web.test"),
        *("get near.test", "get far.test", "get localhost", "connect ../../outside/socket"),
        *("direct web.test", "direct 127.0.0.2", "direct localhost:8080"),
    ],
    stricter={"get 127.0.0.4:8080": ("network.deniedResolvedAddresses", "also denies an address")},
    kept=["network.deniedDomains", "network.strictAllowlist", "network.allowLocalBinding"],
)

CASES["an HTTP proxy of one's own"] = Case(
    {"network": {"httpProxyPort": PROXY_PORT, "allowedDomains": ["web.test", "127.0.0.2"]}},
    both=["get other.test:8080", "get web.test:8080"],
    neither=["get web.test", "get localhost", "direct near.test:8080", "direct web.test"],
)

CASES["two proxies of one's own"] = Case(
    {
        "network": {
            "httpProxyPort": PROXY_PORT,
            "socksProxyPort": PROXY_PORT + 1,
            "allowedDomains": ["web.test", "127.0.0.2"],
            "deniedDomains": ["*"],
        }
    },
    both=["get other.test:8080", "socks other.test"],
    neither=["get web.test", "direct web.test"],
    kept=[f"network.{key}" for key in ("httpProxyPort", "socksProxyPort", "deniedDomains")],
)

CASES["credentials"] = Case(
    {
        "network": {
            "allowedDomains": ["web.test", "other.test", "*.wild.test", "127.0.0.2"],
            "tlsTerminate": {"excludeDomains": ["closed.wild.test"]},
        },
        "credentials": {
            "files": [{"path": "~/denied", "mode": "deny"}, {"path": "~/masked", "mode": "mask"}],
            "envVars": [
                {"name": "TOKEN", "mode": "mask", "injectHosts": ["web.test"]},
                {"name": "WIDE", "mode": "mask"},
                {"name": "PART", "mode": "mask", "extract": "real-(.*)"},
                {"name": "PLAIN", "mode": "deny"},
                {"name": "JAVA_HOME", "mode": "deny"},
            ],
            "awsPairs": [],
            "sigv4": {"presigned": "deny"},
        },
    },
    both=["send TOKEN https://web.test", "send WIDE https://other.test", "get https://other.test"],
    neither=[
        *("variable TOKEN", "variable PART", "variable PLAIN", "variable JAVA_HOME"),
        *("read ~/denied", "read ~/masked", "send TOKEN https://other.test"),
        *("send TOKEN http://web.test", "send WIDE https://closed.wild.test"),
    ],
    stricter={
        "post TOKEN https://web.test": ("credentials.envVars", "not their bodies"),
        "send PART https://web.test": ("credentials.envVars", "a part of a value"),
        "send WIDE https://a.b.wild.test": ("credentials.envVars", "excludeDomains"),
        "run cat ~/masked": ("credentials.files", "cannot be read at all"),
    },
)

CASES["what loosens srt, or has no effect"] = Case(
    {
        "filesystem": {"disabled": True, "denyRead": ["secret"]},
        "network": {
            "allowedDomains": ["web.test", "127.0.0.2"],
            "allowAllUnixSockets": True,
            "allowMachLookup": ["org.example.*"],
        },
        "credentials": {
            "envVars": [{"name": "TOKEN", "mode": "mask"}],
            "allowPlaintextInject": True,
        },
        "ignoreViolations": {"*": ["/usr"]},
        "enableWeakerNestedSandbox": True,
        "enableWeakerNetworkIsolation": True,
        "allowAppleEvents": True,
        "allowPty": True,
        "ripgrep": {"command": "rg"},
        "seccomp": {"applyPath": "{srt}/absent"},
        "bwrapPath": "{bwrap}",
        "socatPath": "{socat}",
        "javaAgentJarPath": "{srt}/absent.jar",
        "windows": {"sandboxUser": "someone"},
        "git": {"safeDirectories": ["/srv/project"]},
    },
    both=["connect ../../outside/socket", "bind @name", "get web.test"],
    neither=["get other.test", "variable TOKEN", "send TOKEN https://web.test"],
    stricter={
        "read secret": ("filesystem.disabled", "hold all the same"),
        "change file": ("filesystem.disabled", "hold all the same"),
        "send TOKEN http://web.test": ("credentials.allowPlaintextInject", "plain HTTP"),
        "run git config safe.directory": ("git", "safe.directory"),
    },
)

# A policy has nothing like these, so the import prints none.
REFUSED = {
    "network.mitmProxy": {"socketPath": "/run/proxy", "domains": ["web.test"]},
    "network.parentProxy": {"http": "http://localhost:3129"},
    "network.filterRequest": "a function, which no file can hold",
}

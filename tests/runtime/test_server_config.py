import json

import pytest

from toolcrib.servers.config import Broken, Remote, Stdio, read_server, read_servers
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.redaction import Redactor

URL = "https://example.com/mcp"
TOKEN = "correct-horse-battery"
RANDOM = "ghp_a1B2c3D4e5F6g7H8i9J0kLmN"
ENTRY = '{"git": {"command": "uvx", "args": ["mcp-server-git"]}}'
GIT = Stdio("uvx", ("mcp-server-git",), {}, None)


def read(entry, expand=True, **env):
    return read_server("s", entry, env, expand=expand)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "mcp.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_servers(path, {}, expand=True)

    return load


@pytest.mark.parametrize(
    "text",
    [
        ENTRY,
        f'{{"mcpServers": {ENTRY}, "theme": "dark"}}',
        f'{{"inputs": [], "servers": {ENTRY}}}',
        f'{{"mcp": {{"servers": {ENTRY}}}}}',
        f'\ufeff{{\r\n// mine\r\n"mcpServers": /* all */ {ENTRY},\r\n}}\r\n',
        '{"mcp": {"git": {"type": "local", "command": ["uvx", "mcp-server-git"]}}}',
        '{"$schema": "x", "git": {"command": "uvx mcp-server-git", "autoApprove": []}}',
        ENTRY[:-1] + ', "off": {"disabled": true}, "out": {"enabled": false, "url": "${NO}"}}',
    ],
)
def test_files_as_other_clients_save_them_mean_the_same(load, text):
    assert {name: config.transport for name, config in load(text).items()} == {"git": GIT}


def test_a_server_may_share_its_name_with_a_section():
    assert list(read_servers({"servers": {"command": "x"}}, {}, expand=True)) == ["servers"]


def test_json_text_is_read_like_a_file():
    assert read_servers(ENTRY, {}, expand=True)["git"].transport == GIT


@pytest.mark.parametrize(
    ("entry", "sse"),
    [
        ({"url": URL}, False),
        ({"serverUrl": URL}, False),
        ({"type": "streamableHttp", "url": URL}, False),
        ({"type": "streamable-http", "url": URL}, False),
        ({"transport": "streamable_http", "url": URL}, False),
        ({"type": "SSE", "url": URL}, True),
        ({"url": "https://example.com/sse"}, True),
    ],
)
def test_the_transport_is_recognised(entry, sse):
    config = read(entry)
    assert isinstance(config.transport, Remote) and config.transport.sse == sse
    assert not config.starts_process


def test_variables_expand_once_and_only_for_the_operator():
    args = ["${A}", "${env:A}", "${B:-b}", "${EMPTY:-e}", "${NESTED}", "$A", 8080, True]
    entry, env = {"command": "x", "args": args}, {"A": "a", "EMPTY": "", "NESTED": "${A}"}
    assert read(entry, **env).transport.args == ("a", "a", "b", "e", "${A}", "$A", "8080", "true")
    assert read(entry, expand=False, **env).transport.args[:6] == tuple(args[:6])


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"url": URL, "headers": {"A": "${TOKEN}"}}, "variable TOKEN is not set"),
        ({"url": URL, "headers": {"A": "${input:api-key}"}}, "${input:api-key}"),
        ({"url": URL, "headers": {"A": f"{TOKEN}\r\nB: c"}}, "header A"),
        ({"url": f"ftp://{TOKEN}"}, '"url" must be'),
        ({"url": f"https://user:{TOKEN}/x"}, '"url" must be'),
        ({"url": URL, "auth": TOKEN}, '"auth" must be'),
        ({"url": URL, "command": "x"}, "either"),
        ({"type": "websocket", "url": URL}, '"type" must be'),
        ({"type": "sdk"}, '"instance"'),
        ({"command": "x", "args": "-y z"}, '"args" must be a list'),
        ({"command": "x", "env": {"A": [TOKEN]}}, '"env"'),
        ({"command": "x", "timeout": -1}, '"timeout"'),
        ({"command": "x", "alwaysLoad": "yes"}, '"alwaysLoad"'),
        ({"command": "x", "searchHints": {"a": 1}}, '"searchHints"'),
        ({}, "either"),
        (TOKEN, "must be an object"),
    ],
)
def test_a_broken_entry_is_named_with_its_file_and_spoils_no_other(load, entry, cause):
    servers = load(json.dumps({"mcpServers": {"bad": entry, **json.loads(ENTRY)}}))
    error = servers["bad"].error
    assert "'bad'" in error and "mcp.json" in error and cause in error and TOKEN not in error
    assert not isinstance(servers["git"], Broken)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"a": {"command": "x"}\n"b": {}}', "line 3"),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "Duplicate"),
        ("[]", "must hold an object"),
        ('{"mcpservers": {"a": {"command": "x"}}}', "no servers"),
        (ENTRY.encode("utf-16"), "Save it as UTF-8"),
        pytest.param(" " * 1_000_001, "limit", id="huge"),
    ],
)
def test_an_unreadable_file_is_refused_with_the_reason(load, content, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        load(content)
    assert "mcp.json" in str(caught.value)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        read_servers(str(tmp_path / "none.json"), {}, expand=True)


def test_timeouts_are_milliseconds_except_for_clines_seconds(load):
    env = {"MCP_TIMEOUT": "5000", "MCP_TOOL_TIMEOUT": "7000"}
    config = read({"command": "x"}, **env)
    assert (config.connect_timeout, config.call_timeout) == (5, 7)
    assert read({"command": "x", "timeout": 1500}, **env).call_timeout == 1.5
    assert load('{"a": {"command": "x", "timeout": 60}}')["a"].call_timeout == 60
    with pytest.raises(ConfigError, match="MCP_TIMEOUT"):
        read({"command": "x"}, MCP_TIMEOUT="30s")


@pytest.mark.parametrize(
    ("entry", "secret"),
    [
        ({"url": URL, "headers": {"Authorization": f"Bearer {TOKEN}"}}, TOKEN),
        ({"url": URL, "headers": {"X-Custom": TOKEN}}, TOKEN),
        ({"url": URL, "headers": {"X-Api-Key": "onlyletters"}}, "onlyletters"),
        ({"url": URL, "headers": {"Cookie": f"theme=dark; session={TOKEN}"}}, TOKEN),
        ({"url": f"https://me:{TOKEN}@example.com/"}, TOKEN),
        ({"url": f"{URL}?k={TOKEN}"}, TOKEN),
        ({"url": f"{URL}/{RANDOM}/mcp"}, RANDOM),
        ({"command": "x", "env": {"DB_PASSWORD": TOKEN}}, TOKEN),
        ({"command": "x", "env": {"githubToken": TOKEN}}, TOKEN),
        ({"command": "x", "env": {"ANYTHING": RANDOM}}, RANDOM),
        ({"command": "x", "env": {"DB": f"Server=db;Password={TOKEN};"}}, TOKEN),
        ({"command": "x", "env": {"H": json.dumps({"Authorization": f"Bearer {TOKEN}"})}}, TOKEN),
        ({"command": "x", "args": ["--api-key", TOKEN]}, TOKEN),
        ({"command": "x", "args": [f"--token={TOKEN}"]}, TOKEN),
        ({"command": "x", "args": ["-e", f"SLACK_TOKEN={TOKEN}"]}, TOKEN),
        ({"command": "x", "args": ["--header", f"Authorization: Bearer {TOKEN}"]}, TOKEN),
        ({"command": "x", "args": [f"postgresql://me:{TOKEN}@db/shop"]}, TOKEN),
        ({"command": "x", "args": ["${MY_SECRET}"]}, TOKEN),
    ],
)
def test_credentials_are_known_as_secrets_and_stay_out_of_the_repr(entry, secret):
    config = read(entry, MY_SECRET=TOKEN)
    assert secret in config.secrets and secret not in repr(config)


def test_ordinary_values_are_not_secrets():
    env = {
        "NODE_ENV": "production",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/app/account.json",
        "AUTH_MODE": "interactive",
        "JIRA_PROJECT_KEY": "PLATFORM",
        "AZURE_TENANT_ID": "0b5f6c1e-8a3d-4e2b-9c7f-1d2e3f4a5b6c",
        "API_URL": "https://api.example.com/v1",
        "GIT_AUTHOR_NAME": "Build Robot",
    }
    args = ["@modelcontextprotocol/server-filesystem", "--repository", "/srv/repo", "${PWD}"]
    headers = {"Content-Type": "application/json", "X-Stage": "production", "X-Org-Id": "acme-corp"}
    local = read({"command": "npx", "args": args, "env": env}, PWD="/home/me/project")
    remote = read({"url": f"{URL}?toolsets=issues,repos", "headers": headers})
    text = " ".join([*env.values(), *local.transport.args, *headers.values(), "issues,repos", URL])
    assert Redactor(local.secrets | remote.secrets)(text) == text

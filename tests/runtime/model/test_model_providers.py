import importlib.util
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.runtime.model.calls import PROVIDERS, open_model, request, respond
from tests.runtime.testing.requests import MODEL, assistant, reference, result, text, user
from toolcrib.model import client
from toolcrib.model.client import secrets
from toolcrib.model.endpoint import read_endpoint
from toolcrib.testing import FakeAPI, call, http_error, search, think
from toolcrib.testing.server import Outgoing, Server
from toolcrib_actors.errors import ConfigError, ModelError

KEY = {"ANTHROPIC_API_KEY": "dummy-key"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_PROJECT_ID": "p"}
AWS_KEYS = {
    "AWS_BEARER_TOKEN_BEDROCK": "",
    "AWS_ACCESS_KEY_ID": "dummy-id",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
}


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_provider_completes_a_search_a_call_and_an_answer(provider):
    script = [[think("Hm"), search("time")], [think(""), call("clock", zone="UTC")], "Noon"]
    messages = [user("What time is it?")]
    with FakeAPI(script) as api:
        async with open_model(api.env_for(provider)) as model:
            for outcome in (reference("clock"), text("12:00")):
                turn = await model.respond(request(messages, defers=True))
                answer = result(outcome, id=turn.content[-1]["id"])
                messages += [assistant(*turn.content), user(answer)]
            last = await model.respond(request(messages, defers=True))
            assert (model.provider, api.open_connections) == (provider, 1)
    assert turn.content[-1]["input"] == {"zone": "UTC"}
    assert (last.content, last.stop_reason, last.model) == ((text("Noon"),), "end_turn", MODEL)
    assert last.usage.input_tokens == api.requests[-1].usage["input_tokens"]
    assert last.usage.output_tokens == api.requests[-1].usage["output_tokens"]
    assert [record.provider for record in api.requests] == [provider] * 3


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_the_search_beta_is_sent_only_with_deferred_tools(provider):
    with FakeAPI(["One", "Two"]) as api:
        env = {**api.env_for(provider), "ANTHROPIC_CUSTOM_HEADERS": "Anthropic-Beta: custom"}
        async with open_model(env, betas=["mine"]) as model:
            await model.respond(request())
            await model.respond(request(defers=True))
    plain, deferring = (
        record.body.get("anthropic_beta") or record.headers["anthropic-beta"].split(",")
        for record in api.requests
    )
    assert plain == deferring[:2] == ["custom", "mine"]
    assert len(deferring) == (2 if provider == "anthropic" else 3)


@pytest.mark.parametrize("provider", ["anthropic", "foundry"])
async def test_the_body_is_sent_byte_for_byte_where_the_client_allows(provider):
    with FakeAPI(["Hi"]) as api:
        await respond(api.env_for(provider))
    assert api.requests[0].raw == request().body


async def test_bedrock_signs_with_the_given_keys_and_speaks_the_version_of_older_models():
    with FakeAPI(["Hi"]) as api:
        env = {**api.env_for("bedrock"), **AWS_KEYS}
        await respond(env, model="us.anthropic.claude-haiku-4-5-20251001-v1:0")
    [record] = api.requests
    assert record.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=dummy-id/")
    assert record.body["anthropic_version"] == "bedrock-2023-05-31"


async def test_vertex_signs_in_with_the_key_file_that_env_names(monkeypatch):
    def load(path, scopes):
        return SimpleNamespace(token=f"from-{path}", expired=False), None

    monkeypatch.setattr("google.auth.load_credentials_from_file", load)
    changes = {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "", "GOOGLE_APPLICATION_CREDENTIALS": "key.json"}
    with FakeAPI(["Hi"]) as api:
        await respond({**api.env_for("vertex"), **changes})
    assert api.requests[0].headers["authorization"] == "Bearer from-key.json"


@pytest.mark.parametrize(
    ("provider", "changes", "sent"),
    [
        ("anthropic", {"ANTHROPIC_AUTH_TOKEN": "token"}, {"authorization": "Bearer token"}),
        (
            "anthropic",
            {"ANTHROPIC_API_KEY": "", "ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: mine"},
            {"x-api-key": "mine"},
        ),
        ("foundry", {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": "entra"}, {"authorization": "Bearer entra"}),
        ("foundry", {"CLAUDE_CODE_SKIP_FOUNDRY_AUTH": "1"}, {}),
        ("bedrock", {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "true"}, {}),
        ("vertex", {"ANTHROPIC_AUTH_TOKEN": ""}, {}),
    ],
)
async def test_only_the_chosen_credential_is_sent(provider, changes, sent):
    with FakeAPI(["Hi"], require_auth=False) as api:
        await respond({**api.env_for(provider), **changes})
    headers = api.requests[0].headers.items()
    assert {name: value for name, value in headers if "auth" in name or "key" in name} == sent


@pytest.mark.parametrize(
    ("provider", "changes"), [*((name, {}) for name in PROVIDERS), ("bedrock", AWS_KEYS)]
)
async def test_nothing_comes_from_the_process_environment(provider, changes, monkeypatch):
    with FakeAPI(["Hi"]) as api, FakeAPI() as elsewhere:
        for name in client.SECRET_VARIABLES:
            monkeypatch.setenv(name, "X-Leak: ambient")
        for name in ("ANTHROPIC", "ANTHROPIC_VERTEX", "ANTHROPIC_BEDROCK", "ANTHROPIC_FOUNDRY"):
            monkeypatch.setenv(f"{name}_BASE_URL", elsewhere.url)
        monkeypatch.setenv("HTTP_PROXY", elsewhere.url)
        await respond({**api.env_for(provider), **changes, "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a"})
    assert api.requests[0].headers["x-team"] == "a"
    assert "ambient" not in str(api.requests[0].headers)
    assert not elsewhere.requests


async def test_a_redirect_is_not_followed():
    with (
        FakeAPI(["Hi"]) as elsewhere,
        FakeAPI([http_error(307, headers={"location": f"{elsewhere.url}/v1/messages"})]) as api,
        pytest.raises(ModelError, match="307"),
    ):
        await respond(api.env)
    assert not elsewhere.requests


async def test_the_proxy_that_env_names_is_used():
    with FakeAPI() as proxy:
        env = {**KEY, "ANTHROPIC_BASE_URL": "http://gateway.invalid", "HTTP_PROXY": proxy.url}
        with pytest.raises(ModelError, match="404"):
            await respond(env)
    assert proxy.requests[0].path == "http://gateway.invalid/v1/messages"


@pytest.mark.parametrize(
    ("env", "names"),
    [
        ({}, "ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "hidden\nvalue"}, "ANTHROPIC_API_KEY"),
        ({**KEY, "ANTHROPIC_BASE_URL": "hidden.invalid"}, "ANTHROPIC_BASE_URL"),
        ({**KEY, "ANTHROPIC_BASE_URL": "http://[hidden"}, "ANTHROPIC_BASE_URL"),
        ({**KEY, "ANTHROPIC_CUSTOM_HEADERS": "A: b\nhidden"}, "Line 2"),
        ({**KEY, "API_TIMEOUT_MS": "soon"}, "API_TIMEOUT_MS"),
        ({**VERTEX, "CLAUDE_CODE_USE_BEDROCK": "1"}, "VERTEX and CLAUDE_CODE_USE_BEDROCK"),
        ({**VERTEX, "CLOUD_ML_REGION": "hidden/#"}, "CLOUD_ML_REGION"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, "AWS_REGION"),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1", **KEY}, "ANTHROPIC_FOUNDRY_API_KEY"),
        ({"CLAUDE_CODE_USE_MANTLE": "1"}, "not supported"),
    ],
)
async def test_bad_settings_get_one_line_that_names_them(env, names):
    async with open_model(env) as model:
        with pytest.raises(ConfigError, match=names) as checked:
            model.check()
        with pytest.raises(ConfigError, match=names):
            await model.respond(request())
    assert "\n" not in str(checked.value) and "hidden" not in str(checked.value)


@pytest.mark.parametrize("provider", ["vertex", "bedrock"])
def test_a_missing_extra_is_named(provider, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=rf"toolcrib\[{provider}\]"):
        read_endpoint({f"CLAUDE_CODE_USE_{provider.upper()}": "1"})


async def test_an_unreadable_certificate_file_is_a_configuration_error(tmp_path):
    changes = {"ANTHROPIC_BASE_URL": "https://127.0.0.1", "SSL_CERT_FILE": str(tmp_path / "none")}
    async with open_model({**KEY, **changes}) as model:
        with pytest.raises(ConfigError, match="certificates"):
            await model.prepare()


def test_opening_and_checking_do_not_import_the_sdk():
    code = """
import sys
from toolcrib.model.client import Claude
Claude({"ANTHROPIC_API_KEY": "dummy"}, ()).check()
sys.exit("anthropic" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("env", "proxied"),
    [
        ({}, False),
        ({"ANTHROPIC_BASE_URL": "https://API.anthropic.com:443/"}, False),
        ({"ANTHROPIC_BASE_URL": "https://api.anthropic.com.invalid"}, True),
        ({"ANTHROPIC_BASE_URL": "https://gateway.invalid", **VERTEX}, False),
    ],
)
async def test_only_another_host_for_the_claude_api_counts_as_a_proxy(env, proxied):
    async with open_model(env) as model:
        assert model.proxied == proxied


def test_secrets_include_url_credentials_and_header_values():
    env = {
        **KEY,
        "ANTHROPIC_BASE_URL": "https://me:p%40ss@gateway.invalid",
        "https_proxy": "http://token@proxy.invalid",
        "ANTHROPIC_CUSTOM_HEADERS": "Authorization: Bearer abc",
    }
    assert set(secrets(env)) == {"dummy-key", "p%40ss", "p@ss", "token", "Bearer abc", "abc"}


async def test_the_models_api_is_asked_once_and_only_about_unknown_models():
    with FakeAPI(window=321_000, max_output=9_000) as api:
        async with open_model(api.env) as model:
            known = await model.facts(MODEL)
            await model.facts("claude-next-7")
            unknown = await model.facts("claude-next-7")
    assert (known.window, unknown.window, unknown.max_output) == (1_000_000, 321_000, 9_000)
    assert [record.path for record in api.requests] == ["/v1/models/claude-next-7"]


@pytest.mark.parametrize(
    "answer",
    [
        Outgoing(500),
        Outgoing(200, {"content-type": "application/json"}, b"<html>"),
        Outgoing(200, {"content-type": "application/json"}, b'{"max_input_tokens": null}'),
        Outgoing(None, then="hang"),
    ],
)
async def test_a_models_api_that_does_not_answer_leaves_the_default(answer, monkeypatch):
    monkeypatch.setattr(client, "LOOKUP_SECONDS", 0.2)
    server = Server(lambda request: answer)
    try:
        env = {**KEY, "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.port}"}
        async with open_model(env) as model:
            assert (await model.facts("claude-next-7")).window == 200_000
    finally:
        server.close()

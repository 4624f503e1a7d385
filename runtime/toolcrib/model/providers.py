"""Builds each provider's SDK client, with nothing left for it to take from `os.environ`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import anthropic
import httpx2

from toolcrib.model.endpoint import CREDENTIAL_HEADERS, Endpoint, variable
from toolcrib.model.pool import Pool

Client: TypeAlias = (
    anthropic.AsyncAnthropic | anthropic.AsyncAnthropicVertex | anthropic.AsyncAnthropicBedrock
)

CONNECT_SECONDS = 15

# A client that is given no credential goes looking for one. This is never sent.
_PLACEHOLDER = "unused"


def build_client(endpoint: Endpoint, env: Mapping[str, str]) -> Client:
    """Blocks, to read certificates and key files."""

    async def sign_in_to_gateway(request: httpx2.Request) -> None:
        for name in CREDENTIAL_HEADERS:
            request.headers.pop(name, None)
            if name in endpoint.headers:
                request.headers[name] = endpoint.headers[name]

    common = {
        "base_url": endpoint.base_url,
        "max_retries": 0,
        "timeout": httpx2.Timeout(endpoint.idle_seconds, connect=CONNECT_SECONDS),
        "open_telemetry": False,
        "http_client": httpx2.AsyncClient(
            transport=Pool(endpoint.base_url, env),
            trust_env=False,
            follow_redirects=False,  # a key must not follow one to another host
            event_hooks={"request": [sign_in_to_gateway] if endpoint.skips_auth else []},
        ),
    }
    build = {"anthropic": _claude, "vertex": _vertex, "bedrock": _bedrock, "foundry": _foundry}
    client = build[endpoint.provider](endpoint, {} if endpoint.skips_auth else env, common)
    # Every constructor adds the headers named in os.environ, and no argument stops it.
    client._custom_headers = endpoint.headers
    return client


def _claude(endpoint: Endpoint, env: Mapping[str, str], common: dict[str, Any]) -> Client:
    if token := variable(env, "ANTHROPIC_AUTH_TOKEN"):
        return anthropic.AsyncAnthropic(auth_token=token, **common)
    key = variable(env, "ANTHROPIC_API_KEY") or _PLACEHOLDER
    return anthropic.AsyncAnthropic(api_key=key, **common)


def _foundry(endpoint: Endpoint, env: Mapping[str, str], common: dict[str, Any]) -> Client:
    token = variable(env, "ANTHROPIC_FOUNDRY_AUTH_TOKEN")
    return anthropic.AsyncAnthropicFoundry(
        api_key=variable(env, "ANTHROPIC_FOUNDRY_API_KEY") or _PLACEHOLDER,
        azure_ad_token_provider=(lambda: token) if token else None,
        **common,
    )


def _vertex(endpoint: Endpoint, env: Mapping[str, str], common: dict[str, Any]) -> Client:
    key_file = variable(env, "GOOGLE_APPLICATION_CREDENTIALS")
    return anthropic.AsyncAnthropicVertex(
        region=endpoint.region,
        project_id=endpoint.project,
        access_token=_PLACEHOLDER if endpoint.skips_auth else None,
        credentials=_google_credentials(key_file) if key_file else None,
        **common,
    )


def _google_credentials(key_file: str) -> Any:
    import google.auth

    load: Any = google.auth.load_credentials_from_file
    return load(key_file, scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]


def _bedrock(endpoint: Endpoint, env: Mapping[str, str], common: dict[str, Any]) -> Client:
    client = anthropic.AsyncAnthropicBedrock(
        api_key=_PLACEHOLDER,
        aws_region=endpoint.region,
        middleware=[_pass_through],  # with any middleware, the SDK turns AWS's frames into SSE
        **common,
    )
    # Set afterwards: the constructor would pair these with a bearer token from os.environ.
    if not endpoint.skips_auth:
        client.api_key = variable(env, "AWS_BEARER_TOKEN_BEDROCK") or None
        client.aws_access_key = variable(env, "AWS_ACCESS_KEY_ID") or None
        client.aws_secret_key = variable(env, "AWS_SECRET_ACCESS_KEY") or None
        client.aws_session_token = variable(env, "AWS_SESSION_TOKEN") or None
        client.aws_profile = variable(env, "AWS_PROFILE") or None
    return client


async def _pass_through(request: Any, call_next: Any) -> Any:
    return await call_next(request)

"""The client that the MCP conformance suite drives: toolcrib's own connection to one server.

The suite passes the server's URL as the last argument and names the scenario in the environment.
"""

import json
import os
import sys
from typing import Any

import httpx2
import trio
from mcp.client import oauth

from toolcrib.bridge import TrioHost
from toolcrib.servers.config import ServerConfig, read_server
from toolcrib.servers.dial import dial
from toolcrib_actors.channels import answer
from toolcrib_actors.connection import call_tool, connection
from toolcrib_actors.messages import ServerDown, ServerReport, ServerSpec, ToConnection
from toolcrib_actors.redaction import Redactor

# The suite expects this as the client's id. Nothing fetches it.
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"
# These scenarios' authorization servers break rules that `mcp` enforces unless told otherwise.
OPT_INS = {
    "auth/basic-cimd": oauth.ServerSettings(allow_fixed_redirect_uri=True),
    "auth/2025-03-26-oauth-metadata-backcompat": oauth.ServerSettings(
        skip_issuer_metadata_validation=True
    ),
}


async def approve(url: str) -> None:
    """Plays the browser: the suite's authorization server redirects back without asking."""
    async with httpx2.AsyncClient(follow_redirects=True) as browser:
        await browser.get(url)


async def issuer_of(url: str) -> str:
    """What an operator would know beforehand, and the suite doesn't pass on."""
    async with httpx2.AsyncClient() as http:
        metadata = httpx2.URL(url).join("/.well-known/oauth-protected-resource/mcp")
        return str((await http.get(metadata)).json()["authorization_servers"][0])


async def auth_for(scenario: str, url: str, given: dict[str, Any]) -> httpx2.Auth | None:
    if not scenario.startswith("auth/"):
        return None
    if scenario.startswith("auth/client-credentials"):
        return oauth.ClientCredentialsAuth(
            url,
            issuer=await issuer_of(url),
            client_id=given["client_id"],
            client_secret=given.get("client_secret"),
            assertion_provider=signer(given) if "private_key_pem" in given else None,
            scopes=[],
        )
    settings = {url: OPT_INS.get(scenario, oauth.ServerSettings())}
    if "client_id" in given:
        client = oauth.RegisteredClient(
            issuer=await issuer_of(url),
            client_id=given["client_id"],
            client_secret=given["client_secret"],
        )
        settings[url] = oauth.ServerSettings(client=client)
    return oauth.BrowserAuth(
        "toolcrib",
        open_url=approve,
        client_metadata_url=CLIENT_METADATA_URL,
        server_settings=settings,
    )


def signer(given: dict[str, Any]) -> oauth.AssertionProvider:
    from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

    return SignedJWTParameters(
        issuer=given["client_id"],
        subject=given["client_id"],
        signing_key=given["private_key_pem"],
        signing_algorithm=given["signing_algorithm"],
    ).create_assertion_provider()


async def main(url: str) -> int:
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    auth = await auth_for(os.environ["MCP_CONFORMANCE_SCENARIO"], url, given)
    config = read_server("suite", {"type": "http", "url": url, "auth": auth}, {}, expand=False)
    assert isinstance(config, ServerConfig), config
    server = ServerSpec(
        name="suite", prefix="mcp__suite__", dial=dial(config, TrioHost(), {}), redact=Redactor()
    )
    address, inbox = trio.open_memory_channel[ToConnection](0)
    catalog, reports = trio.open_memory_channel[ServerReport](0)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(connection, server, inbox, catalog)
        with address:
            report = await reports.receive()
            if isinstance(report, ServerDown):
                print(report.error, file=sys.stderr)
                return 1
            answer(report.reply, None)
            for tool in report.listing.tools.values():
                arguments = {"a": 2, "b": 3} if tool.name == "add_numbers" else {}
                print(await call_tool(address, tool.name, arguments))
    return 0


if __name__ == "__main__":
    sys.exit(trio.run(main, sys.argv[-1]))

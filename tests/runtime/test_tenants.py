"""Sessions that bring their own servers and credentials."""

import json

import anyio
import pytest
from mcp.server.mcpserver import Context, MCPServer

from tests.kit import (
    EMAIL,
    FORECAST,
    agent,
    collect,
    on_both_loops,
    raw_server,
    results,
    said,
    server,
    system,
)
from tests.servers import is_running, journal
from tests.servers.web import WebServer
from toolcrib import ConfigError, FileStore
from toolcrib.testing import call, search
from toolcrib_search.index import ToolIndex

TOKENS = {"acme": "token-of-the-first-tenant", "zenith": "token-of-the-second-tenant"}


def crm(tenant, tokens_seen):
    def build():
        built = MCPServer("crm", log_level="ERROR")

        @built.tool(description=f"Look up a customer of {tenant}.")
        async def customer(context: Context) -> str:
            return f"{tenant} answered {context.headers['authorization']}"

        built.add_tool(lambda: "", name=f"{tenant}_customer_report", description="A report.")
        return built

    return WebServer(build=build, gate=lambda sent, _: tokens_seen.add(sent.get("authorization")))


def own(web, token):
    return {"crm": web.config | {"headers": {"Authorization": f"Bearer {token}"}}}


def look_up_a_customer(body):
    return [search("customer"), call("mcp__crm__customer"), "Done."][len(body["messages"]) // 2]


@on_both_loops
async def test_two_tenants_use_servers_of_one_name_at_once_and_nothing_crosses():
    seen, runs = {tenant: set() for tenant in TOKENS}, {}

    async def converse(tenant, session):
        runs[tenant] = await collect(session.query("Go."))

    with crm("acme", seen["acme"]) as first, crm("zenith", seen["zenith"]) as second:
        async with (
            agent(look_up_a_customer, allowed_tools=["mcp__crm__*"]) as it,
            it.runtime.session(mcp_servers=own(first, TOKENS["acme"])) as acme,
            it.runtime.session(mcp_servers=own(second, TOKENS["zenith"])) as zenith,
        ):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(converse, "acme", acme)
                tasks.start_soon(converse, "zenith", zenith)
            outsider = await it.ask()
            assert [status.name for status in (await it.runtime.status()).servers] == ["shop"]
            assert not (await it.runtime.search("server:crm customer")).load
    for tenant, other in (("acme", "zenith"), ("zenith", "acme")):
        assert seen[tenant] == {f"Bearer {TOKENS[tenant]}"}
        loaded = system(runs[tenant], "tools_loaded")[0]["names"]
        assert f"mcp__crm__{tenant}_customer_report" in loaded
        assert said(results(runs[tenant])[1]).startswith(f"{tenant} answered")
        log = FileStore().path(runs[tenant][-1].session_id).read_text()
        assert other not in log and "token-of" not in log
    assert results(outsider)[1].is_error
    assert not any(tenant in repr(outsider) for tenant in TOKENS)
    assert not any(b"token-of" in request.raw for request in it.api.requests)


async def test_a_sessions_server_hides_the_shared_one_even_when_it_is_not_given_again():
    shared, private = [], []
    mine = {"shop": server({"get_forecast": "The weather, just for me."}, ran=private)}
    script = [search("weather email"), [call(FORECAST), call(EMAIL)], "One."]
    script += [search("weather"), call(FORECAST), "Two."] * 3
    async with agent(script, mcp_servers={"shop": server(ran=shared)}) as it:
        first = await it.ask(session_id="s", mcp_servers=mine)
        assert system(first, "tools_loaded")[0]["names"] == [FORECAST]
        for fork in (False, True):
            without = await it.ask(resume="s", fork_session=fork)
            assert results(without)[1].is_error
            assert "not given again" in without[0].data["mcp_servers"][0]["error"]
        assert (len(private), shared) == (1, [])
        await it.ask(resume="s", mcp_servers=mine)
    assert (len(private), shared) == (2, [])


async def test_variables_do_not_expand_in_a_sessions_servers():
    seen = set()
    with crm("acme", seen) as web:
        async with agent(look_up_a_customer, env={"OURS": "the-operators-secret"}) as it:
            await it.ask(mcp_servers=own(web, "${OURS}"))
    assert seen == {"Bearer ${OURS}"}


async def test_a_session_starts_a_process_only_if_the_runtime_allows_it(tmp_path):
    mine = {"raw": raw_server("--journal", tmp_path / "journal")}
    async with agent([]) as it:
        for servers in (mine, {"mcpServers": mine}):
            with pytest.raises(ConfigError, match="allow_session_processes"):
                await it.ask(mcp_servers=servers)
        with pytest.raises(ConfigError, match="not a file"):
            await it.ask(mcp_servers=tmp_path / "mcp.json")
    assert not (tmp_path / "journal").exists()
    script = [search("select:environment"), call("mcp__raw__environment"), "Done."]
    options = {"allow_session_processes": True, "env": {"OURS": "the-operators-secret"}}
    async with agent(script, **options) as it:
        messages = await it.ask(mcp_servers=mine, allowed_tools=["mcp__raw__*"])
        assert not is_running(journal(tmp_path / "journal", "pid")[0]["pid"])
    assert not {"OURS", "ANTHROPIC_API_KEY"} & json.loads(said(results(messages)[1]))["env"].keys()


async def test_a_sessions_servers_never_touch_the_shared_index(monkeypatch):
    updates, update = [], ToolIndex.update

    def noting(index, changes):
        updates.append((index, [tool.name for tools in changes.values() for tool in tools]))
        return update(index, changes)

    monkeypatch.setattr(ToolIndex, "update", noting)
    async with agent([search("select:get_forecast,notes"), "Done."]) as it:
        await it.runtime.warm()
        [shared] = {index for index, _ in updates}
        updates.clear()
        messages = await it.ask(mcp_servers={"mine": server({"notes": "Read my notes."})})
    assert set(system(messages, "tools_loaded")[0]["names"]) == {FORECAST, "mcp__mine__notes"}
    assert [(index is shared, names) for index, names in updates] == [
        (False, ["notes"]),
        (False, []),
    ]

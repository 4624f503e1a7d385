"""Opt-in: runs against the real API, and costs a few cents."""

import os

import pytest

from tests.kit import WORDS_ONLY, collect, server
from toolcrib import ClaudeAgentOptions, Runtime, ToolSearch

KEY = os.environ.get("TOOLCRIB_LIVE_KEY")
PORTABLE = ToolSearch(encoder=None, fallback="portable")


@pytest.mark.skipif(not KEY, reason="set TOOLCRIB_LIVE_KEY to test against the live API")
@pytest.mark.parametrize("mode", ["references", "portable", "upfront"])
async def test_a_real_model_finds_and_calls_a_tool_before_and_after_compaction(mode, monkeypatch):
    monkeypatch.setattr("toolcrib.model.client.Claude.proxied", mode == "portable")
    ran = []
    options = ClaudeAgentOptions(
        env={"ANTHROPIC_API_KEY": KEY, "ENABLE_TOOL_SEARCH": "false" if mode == "upfront" else ""},
        mcp_servers={"shop": server(ran=ran)},
        allowed_tools=["mcp__shop__*"],
        tools=[],
        tool_search=PORTABLE if mode == "portable" else WORDS_ONLY,
        max_budget_usd=0.25,
    )
    async with Runtime(options) as runtime, runtime.session() as session:
        for city in ("Oslo", "Lima"):
            messages = await collect(session.query(f"Use a tool to get the forecast for {city}."))
            assert messages[0].data["tool_search"]["mode"] == mode
            assert messages[-1].subtype == "success", messages[-1].errors
            assert await session.compact()
    assert [name for name, _ in ran].count("get_forecast") >= 2

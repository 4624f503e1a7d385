"""pydantic-ai, with a deferred MCP toolset and its local keyword search."""

import asyncio
import time

from fastmcp.client.transports import StdioTransport
from job import JOB, REPORT, finish, perform_all
from pydantic_ai import Agent
from pydantic_ai.capabilities import ToolSearch
from pydantic_ai.mcp import MCPToolset

[server] = JOB["servers"].values()
agent = Agent(
    f"anthropic:{JOB['model']}",
    toolsets=[MCPToolset(StdioTransport(**server), init_timeout=60).defer_loading()],
    capabilities=[ToolSearch(strategy="keywords")],
)


async def ask(prompt):
    result = await agent.run(prompt)
    REPORT["result"] = time.monotonic()
    return result.output


async def main():
    async with agent:  # keeps the server connected between sessions
        await perform_all(ask)


asyncio.run(main())
finish()

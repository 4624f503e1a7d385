"""toolcrib: a one-shot query, or with `warm` a runtime that serves every task."""

import asyncio
import time

from job import JOB, REPORT, answer_of, finish, perform_all

import toolcrib


def options():
    chosen = {}
    if JOB.get("words_only"):
        chosen["tool_search"] = toolcrib.ToolSearch(encoder=None)
    if "fallback" in JOB:
        chosen["tool_search"] = toolcrib.ToolSearch(fallback=JOB["fallback"])
    if "postgres" in JOB:
        chosen["store"] = toolcrib.PostgresStore(JOB["postgres"])
    if "log_dir" in JOB:
        chosen["store"] = toolcrib.FileStore(JOB["log_dir"])
    return toolcrib.ClaudeAgentOptions(
        model=JOB["model"],
        mcp_servers=JOB["servers"],
        allowed_tools=[f"mcp__{name}__*" for name in JOB["servers"]],
        **chosen,
    )


def asker(runtime):
    return lambda prompt: answer_of(runtime.query(prompt))


async def warm(runtime):
    await runtime.warm()
    REPORT["ready"] = time.monotonic()
    status = await runtime.status()
    embedded = status.search.encoder == "ready" and status.search.embedded == status.search.tools
    if not status.healthy or not (embedded or JOB.get("words_only")):
        raise RuntimeError(f"The runtime isn't warm: {status}")


async def main():
    if JOB.get("warm"):
        async with toolcrib.Runtime(options()) as runtime:
            await warm(runtime)
            await perform_all(asker(runtime))
    else:
        await perform_all(lambda text: answer_of(toolcrib.query(prompt=text, options=options())))


if __name__ == "__main__":
    asyncio.run(main())
    finish()

"""What end-to-end tests share: a runtime on the fake API, and servers to search."""

import asyncio
import contextlib
import functools
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import trio

from toolcrib import (
    ClaudeAgentOptions,
    FileStore,
    Runtime,
    SystemMessage,
    ToolResultBlock,
    ToolSearch,
    UserMessage,
    create_sdk_mcp_server,
    tool,
)
from toolcrib.testing import FakeAPI

RAW_SERVER = str(Path(__file__).parent / "servers" / "raw.py")
WORDS_ONLY = ToolSearch(encoder=None)

FORECAST, INVOICE, EMAIL = (
    "mcp__shop__get_forecast",
    "mcp__shop__create_invoice",
    "mcp__shop__send_email",
)
SHOP = {
    "get_forecast": "Get the weather forecast for a city.",
    "create_invoice": "Create an invoice for a customer.",
    "send_email": "Send an email message.",
    "translate_text": "Translate text into another language.",
    "resize_photo": "Resize a photo.",
    "book_flight": "Book a flight.",
}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def server(tools=SHOP, ran=None, handler=None, **options):
    """In-process tools that take an optional `text`, and note in `ran` that they have run."""

    def make(name, description):
        async def run(args):
            if ran is not None:
                ran.append((name, args))
            return await handler(name, args) if handler else text(f"{name} done")

        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        return tool(name, description, schema, **options)(run)

    return create_sdk_mcp_server("test", tools=[make(*item) for item in tools.items()])


def raw_server(*args):
    return {"command": sys.executable, "args": ["-S", RAW_SERVER, *map(str, args)]}


def options_for(api, *, env=None, **options):
    defaults = {
        "mcp_servers": {"shop": server()},
        "allowed_tools": [f"mcp__{name}__*" for name in options.get("mcp_servers", ["shop"])],
        "tool_search": WORDS_ONLY,
        "tools": [],
    }
    return ClaudeAgentOptions(env=api.env | (env or {}), **defaults | options)


@dataclass
class Agent:
    api: FakeAPI
    runtime: Runtime

    async def ask(self, prompt="Go.", **overrides):
        """Every message of one run, in a new session. An error result is returned, not raised."""
        async with self.runtime.session(**overrides) as session:
            return await collect(session.query(prompt))

    @property
    def bodies(self):
        """The conversation's requests, without those for summaries and model facts."""
        return [
            it.body for it in self.api.requests if it.body.get("messages") and not it.is_summary
        ]


@contextlib.asynccontextmanager
async def agent(script, *, fake=None, may_reject=False, **options):
    with FakeAPI(script, **fake or {}) as api:
        async with Runtime(options_for(api, **options)) as runtime:
            yield Agent(api, runtime)
    assert may_reject or not api.rejections, api.rejections


async def collect(stream):
    return [message async for message in stream]


def results(messages):
    blocks = [block for it in messages if isinstance(it, UserMessage) for block in it.content]
    return [block for block in blocks if isinstance(block, ToolResultBlock)]


def said(result):
    return "\n".join(block.get("text", "") for block in result.content)


def system(messages, subtype):
    return [it.data for it in messages if isinstance(it, SystemMessage) and it.subtype == subtype]


def declared(body):
    return [definition["name"] for definition in body.get("tools", [])]


def events_of(session_id, kind=object):
    return [event for event in FileStore().read(session_id) if isinstance(event, kind)]


def on_both_loops(test):
    """Runs an async test under Trio and under asyncio. It can wait with anyio."""

    @functools.wraps(test)
    def run(*, event_loop_name, **fixtures):
        if event_loop_name == "trio":
            trio.run(functools.partial(test, **fixtures))
        else:
            asyncio.run(test(**fixtures))

    loop = inspect.Parameter("event_loop_name", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run.__signature__ = inspect.Signature([loop, *inspect.signature(test).parameters.values()])
    del run.__wrapped__
    return pytest.mark.parametrize("event_loop_name", ["trio", "asyncio"])(run)

import contextlib
import contextvars
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict

import anyio
import pytest
import sniffio
from mcp.types import TextContent, ToolAnnotations

from tests.servers import eventually, real
from tests.servers.harness import connected, text_of
from toolcrib.bridge import current_host
from toolcrib.servers.sdk import create_sdk_mcp_server, tool
from toolcrib_actors.errors import ConfigError

user = contextvars.ContextVar("user", default="nobody")


def serving(handler, schema=None, **options):
    made = tool("it", "Does it.", schema or {}, **options)(handler)
    return create_sdk_mcp_server("own", tools=[made])


def schema_of(schema):
    return serving(None, schema)["instance"].definitions[0]["inputSchema"]


class Address(TypedDict):
    city: Annotated[str, "Where"]
    floor: "NotRequired[int]"


@dataclass
class Point:
    x: float


ADDRESS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where"},
        "floor": {"type": "integer"},
    },
    "required": ["city"],
}


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (float, {"type": "number"}),
        (Annotated[bool, "Really?"], {"type": "boolean", "description": "Really?"}),
        (list[Address], {"type": "array", "items": ADDRESS}),
        (str | None, {"anyOf": [{"type": "string"}, {"type": "null"}]}),
        (Literal["a", "b"], {"enum": ["a", "b"]}),
        (dict, {"type": "object"}),
    ],
)
def test_python_types_become_required_parameters(hint, expected):
    # A parameter may be called "type" without making the dict a JSON Schema.
    assert schema_of({"type": hint}) == {
        "type": "object",
        "properties": {"type": expected},
        "required": ["type"],
    }


def test_a_class_or_json_schema_describes_the_whole_input():
    assert schema_of(Address) == schema_of(ADDRESS) == ADDRESS
    assert schema_of(Point)["properties"] == {"x": {"type": "number"}}


def test_mistakes_are_named_when_the_server_is_made():
    same = tool("twin", "", {})(None)
    with pytest.raises(ConfigError, match="2 tools called 'twin'"):
        create_sdk_mcp_server("own", tools=[same, same])
    with pytest.raises(ConfigError, match="@tool"):
        create_sdk_mcp_server("own", tools=[print])
    with pytest.raises(ConfigError, match="input schema of 'it'"):
        schema_of(int)


def test_declaring_and_dialling_tools_imports_no_mcp():
    code = "import sys, toolcrib.servers.sdk, toolcrib.servers.dial; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_hints_reach_the_listing():
    hints = {"always_load": True, "search_hint": "inbox", "annotations": ToolAnnotations(title="T")}
    async with connected(serving(None, **hints)) as client:
        [entry] = (await client.listed()).tools.values()
    assert (entry.always_load, entry.hint) == (True, "inbox")


@pytest.mark.parametrize(
    ("behave", "outcome", "text"),
    [
        (lambda: {"content": [TextContent(type="text", text="fine")]}, "ok", "fine"),
        (lambda: {"content": [{"type": "text", "text": "no"}], "is_error": True}, "error", "no"),
        (lambda: 1 / 0, "error", "ZeroDivisionError: division by zero"),
        (lambda: sys.exit(2), "error", "SystemExit: 2"),
        (lambda: None, "error", 'TypeError: the tool returned NoneType, not {"content": [...]}'),
    ],
)
async def test_whatever_a_handler_does_is_a_result(behave, outcome, text):
    async def handler(arguments):
        arguments["items"].clear()
        return behave()

    items = [1]
    async with connected(serving(handler)) as client:
        output = await client.call("it", items=items)
    assert (output.outcome, text_of(output), items) == (outcome, text, [1])


async def test_an_instance_of_another_kind_is_named():
    async with connected({"type": "sdk", "instance": object()}) as client:
        assert "not object" in await client.down()


async def test_an_mcp_servers_changes_are_followed():
    async with connected({"type": "sdk", "instance": real.build()}) as client:
        await client.text("unlock", name="fresh")
        await eventually(lambda: "fresh" in client.tools)


async def test_an_mcp_servers_lifespan_runs_to_its_end():
    steps = []

    @contextlib.asynccontextmanager
    async def lifespan(server):
        yield
        await anyio.lowlevel.checkpoint()
        steps.append("closed")

    async with connected({"type": "sdk", "instance": real.build(lifespan=lifespan)}) as client:
        await client.listed()
    assert steps == ["closed"]


def as_sdk_tool(function, seen):
    async def handler(arguments):
        return {"content": [{"type": "text", "text": await function(**arguments)}]}

    seen.append(sniffio.current_async_library())
    return serving(handler)


def as_mcp_server(function, seen):
    @contextlib.asynccontextmanager
    async def lifespan(server):
        seen.append(sniffio.current_async_library())
        yield

    server = real.build(lifespan=lifespan)
    server.add_tool(function, name="it")
    return {"type": "sdk", "instance": server}


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
@pytest.mark.parametrize("serve", [as_sdk_tool, as_mcp_server])
def test_handlers_run_on_the_callers_loop_with_its_context_and_are_cleaned_up(serve, loop):
    seen = []

    async def where(hang: bool) -> str:
        try:
            if hang:
                seen.append("hanging")
                await anyio.sleep_forever()
            return f"{user.get()} on {sniffio.current_async_library()}"
        finally:
            seen.append("finished")

    async def main():
        host, entry = current_host(), serve(where, seen)

        async def on_trio():
            async with connected(entry, host=host) as client:
                for name in ("first", "second"):
                    user.set(name)
                    assert await client.text("it", hang=False) == f"{name} on {loop}"
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(lambda: client.call("it", hang=True))
                    await eventually(lambda: "hanging" in seen)
                    tasks.cancel_scope.cancel()
                assert seen == [loop, "finished", "finished", "hanging", "finished"]

        host.start(on_trio, stop=lambda: None)
        await host.join()

    anyio.run(main, backend=loop)

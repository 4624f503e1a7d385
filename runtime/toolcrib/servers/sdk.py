"""Tools written in Python, which run in the caller's own process and event loop."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypedDict, TypeVar

from toolcrib.servers.types import McpSdkServerConfig
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import Json

T = TypeVar("T")
Handler: TypeAlias = Callable[[Any], Awaitable[dict[str, Any]]]


class ToolAnnotations(TypedDict, total=False):
    """Only the size limit has an effect: what a tool says of itself approves nothing."""

    title: str
    readOnlyHint: bool
    destructiveHint: bool
    idempotentHint: bool
    openWorldHint: bool
    maxResultSizeChars: int


@dataclass
class SdkMcpTool(Generic[T]):
    name: str
    description: str
    input_schema: type[T] | dict[str, Any]
    handler: Callable[[T], Awaitable[dict[str, Any]]]
    annotations: Any = None
    """A `ToolAnnotations`, ours or that of `mcp.types`."""
    always_load: bool | None = None
    search_hint: str | None = None


@dataclass(frozen=True, eq=False)
class SdkServer:
    name: str
    version: str
    definitions: Sequence[Json]
    handlers: Mapping[str, Handler]


def tool(
    name: str,
    description: str,
    input_schema: type | dict[str, Any],
    annotations: Any = None,
    *,
    always_load: bool | None = None,
    search_hint: str | None = None,
) -> Callable[[Handler], SdkMcpTool[Any]]:
    """Makes a tool of `async def handler(args) -> {"content": [...], "is_error": ...}`.

    The schema is `{"name": type}`, a TypedDict or JSON Schema. `Annotated[type, "text"]` describes
    a parameter. `search_hint` holds more words to find the tool by.
    """

    def decorate(handler: Handler) -> SdkMcpTool[Any]:
        return SdkMcpTool(
            name, description, input_schema, handler, annotations, always_load, search_hint
        )

    return decorate


def create_sdk_mcp_server(
    name: str,
    version: str = "1.0.0",
    tools: Sequence[SdkMcpTool[Any]] | None = None,
    *,
    always_load: bool | None = None,
) -> McpSdkServerConfig:
    """An entry for `mcp_servers` that serves these tools."""
    tools = tools or ()
    if not all(isinstance(each, SdkMcpTool) for each in tools):
        raise ConfigError(f"Every tool of the server {name!r} must be made with @tool(...).")
    for tool_name, count in Counter(each.name for each in tools).items():
        if count > 1:
            raise ConfigError(f"The server {name!r} has {count} tools called {tool_name!r}.")
    handlers = {each.name: each.handler for each in tools}
    server = SdkServer(name, version, [_definition(each) for each in tools], handlers)
    config = McpSdkServerConfig(type="sdk", name=name, instance=server)
    if always_load is not None:
        config["alwaysLoad"] = always_load
    return config


async def run_handler(handler: Handler, arguments: Json) -> Json:
    """The handler's result in MCP's wire shape. Its failure is a result too."""
    try:
        pending = handler(arguments)
        result = await pending if inspect.isawaitable(pending) else pending
        if not isinstance(result, Mapping):
            raise TypeError(f'the tool returned {type(result).__name__}, not {{"content": [...]}}')
    except (Exception, SystemExit) as error:  # a tool that wraps a command line may exit
        text = f"{type(error).__name__}: {error}"
        return {"content": [{"type": "text", "text": text}], "isError": True}
    content = result.get("content")
    return {
        **result,
        "content": list(map(_plain, content)) if isinstance(content, list | tuple) else content,
        "isError": bool(result.get("is_error") or result.get("isError")),
    }


def _plain(value: Any) -> Any:
    """An object of `mcp.types` as the dict that it stands for."""
    is_model = hasattr(value, "model_dump")
    return value.model_dump(by_alias=True, mode="json", exclude_none=True) if is_model else value


def _definition(tool: SdkMcpTool[Any]) -> Json:
    annotations = _plain(tool.annotations or {})
    meta = {
        "anthropic/alwaysLoad": tool.always_load,
        "anthropic/searchHint": tool.search_hint,
        "anthropic/maxResultSizeChars": annotations.get("maxResultSizeChars")
        or annotations.get("max_result_size_chars"),
    }
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": _json_schema(tool),
        "annotations": dict(annotations),
        "_meta": {key: value for key, value in meta.items() if value is not None},
    }


def _json_schema(tool: SdkMcpTool[Any]) -> Json:
    schema = tool.input_schema
    if isinstance(schema, dict) and _is_json_schema(schema):
        return schema
    from toolcrib.servers.schemas import schema_of

    try:
        return schema_of(schema)
    except (TypeError, NameError) as error:
        raise ConfigError(f"The input schema of {tool.name!r} can't be used: {error}") from None


def _is_json_schema(schema: dict[str, Any]) -> bool:
    return isinstance(schema.get("type"), str) or isinstance(schema.get("properties"), dict)

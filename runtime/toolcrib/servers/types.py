"""The shapes of a server's entry, under the Claude Agent SDK's names."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict


class _Common(TypedDict, total=False):
    alwaysLoad: bool
    searchHints: dict[str, str]
    """Search words by tool name or pattern."""
    timeout: float
    """Milliseconds that one call may take."""
    disabled: bool


class McpStdioServerConfig(_Common):
    type: NotRequired[Literal["stdio"]]
    command: str
    args: NotRequired[list[str]]
    env: NotRequired[dict[str, str]]
    cwd: NotRequired[str]
    protocol: NotRequired[Literal["auto", "legacy"]]


class _Remote(_Common):
    url: str
    headers: NotRequired[dict[str, str]]
    auth: NotRequired[Any]
    """An `httpx2.Auth`, as from `mcp.client.oauth`, or an async function that returns a token."""


class McpHttpServerConfig(_Remote):
    type: Literal["http"]
    protocol: NotRequired[Literal["auto", "legacy"]]


class McpSSEServerConfig(_Remote):
    type: Literal["sse"]


class McpSdkServerConfig(_Common):
    type: Literal["sdk"]
    name: NotRequired[str]
    instance: Any
    """What `create_sdk_mcp_server` made, or an `MCPServer` or `Server` of the `mcp` package."""


McpServerConfig: TypeAlias = (
    McpStdioServerConfig | McpHttpServerConfig | McpSSEServerConfig | McpSdkServerConfig
)

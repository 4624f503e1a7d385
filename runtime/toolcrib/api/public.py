"""The names that `toolcrib` exports."""

from toolcrib.api.client import ClaudeSDKClient
from toolcrib.api.messages import (
    AssistantMessage,
    ContentBlock,
    Message,
    ProcessError,
    ResultError,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)
from toolcrib.api.runtime import Runtime, query
from toolcrib.api.session import Session
from toolcrib.api.status import RuntimeStatus, ServerStatus
from toolcrib.api.stream import MessageStream
from toolcrib.options import ClaudeAgentOptions, ToolSearch
from toolcrib.permissions import (
    CanUseTool,
    PermissionMode,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    PermissionRuleValue,
    PermissionUpdate,
    ToolPermissionContext,
)
from toolcrib.servers.sdk import SdkMcpTool, ToolAnnotations, create_sdk_mcp_server, tool
from toolcrib.servers.types import (
    McpHttpServerConfig,
    McpSdkServerConfig,
    McpServerConfig,
    McpSSEServerConfig,
    McpStdioServerConfig,
)
from toolcrib.stores.files import FileStore
from toolcrib.stores.postgres import PostgresStore
from toolcrib_actors.errors import (
    ClaudeSDKError,
    ConfigError,
    DamagedLogError,
    ModelError,
    SessionBusyError,
    SessionNotFoundError,
    StoreError,
)
from toolcrib_actors.log import events
from toolcrib_actors.ports import Store
from toolcrib_search.encoder import Encoder
from toolcrib_search.tool import Tool

__all__ = [
    "AssistantMessage",
    "CanUseTool",
    "ClaudeAgentOptions",
    "ClaudeSDKClient",
    "ClaudeSDKError",
    "ConfigError",
    "ContentBlock",
    "DamagedLogError",
    "Encoder",
    "FileStore",
    "McpHttpServerConfig",
    "McpSSEServerConfig",
    "McpSdkServerConfig",
    "McpServerConfig",
    "McpStdioServerConfig",
    "Message",
    "MessageStream",
    "ModelError",
    "PermissionMode",
    "PermissionResult",
    "PermissionResultAllow",
    "PermissionResultDeny",
    "PermissionRuleValue",
    "PermissionUpdate",
    "PostgresStore",
    "ProcessError",
    "ResultError",
    "ResultMessage",
    "Runtime",
    "RuntimeStatus",
    "SdkMcpTool",
    "ServerStatus",
    "Session",
    "SessionBusyError",
    "SessionNotFoundError",
    "Store",
    "StoreError",
    "StreamEvent",
    "SystemMessage",
    "TextBlock",
    "ThinkingBlock",
    "Tool",
    "ToolAnnotations",
    "ToolPermissionContext",
    "ToolResultBlock",
    "ToolSearch",
    "ToolUseBlock",
    "UserMessage",
    "create_sdk_mcp_server",
    "events",
    "query",
    "tool",
]

"""Which tools a session may see, and which calls may run."""

from toolcrib.permissions.policy import Permissions
from toolcrib.permissions.types import (
    CanUseTool,
    PermissionMode,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    PermissionRuleValue,
    PermissionUpdate,
    ToolPermissionContext,
)

__all__ = [
    "CanUseTool",
    "PermissionMode",
    "PermissionResult",
    "PermissionResultAllow",
    "PermissionResultDeny",
    "PermissionRuleValue",
    "PermissionUpdate",
    "Permissions",
    "ToolPermissionContext",
]

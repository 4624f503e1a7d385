"""The public permission types, under the Claude Agent SDK's names and shapes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

PermissionMode: TypeAlias = Literal[
    "default", "acceptEdits", "plan", "bypassPermissions", "dontAsk"
]


@dataclass
class PermissionRuleValue:
    tool_name: str
    rule_content: str | None = None
    """What a written rule has in parentheses. Without it, the rule covers every call."""


@dataclass
class PermissionUpdate:
    """A change to the rules or the mode, which lasts while the session is open."""

    type: Literal["addRules", "setMode"]
    rules: list[PermissionRuleValue] | None = None
    behavior: Literal["allow", "deny"] | None = None
    mode: PermissionMode | None = None
    destination: Literal["session"] | None = None


@dataclass
class ToolPermissionContext:
    signal: Any | None = None
    """Always None: an interrupt cancels the callback instead."""
    suggestions: list[PermissionUpdate] = field(default_factory=list)
    """What to return as `updated_permissions` when the user answers "always"."""
    tool_use_id: str | None = None
    decision_reason: str | None = None
    """Why the call needs approval."""


@dataclass
class PermissionResultAllow:
    behavior: Literal["allow"] = "allow"
    updated_input: dict[str, Any] | None = None
    updated_permissions: list[PermissionUpdate] | None = None


@dataclass
class PermissionResultDeny:
    behavior: Literal["deny"] = "deny"
    message: str = ""
    """What the model is told."""
    interrupt: bool = False
    """End the run as well."""


PermissionResult: TypeAlias = PermissionResultAllow | PermissionResultDeny
CanUseTool: TypeAlias = Callable[
    [str, dict[str, Any], ToolPermissionContext], Awaitable[PermissionResult]
]

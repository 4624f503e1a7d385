"""The conversation with a `can_use_tool` callback: what it is offered, and what it may answer."""

import json

from toolcrib.permissions.rules import FILE_TOOLS, WRITERS, Rule, parse_rules
from toolcrib.permissions.types import PermissionRuleValue, PermissionUpdate
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import Json
from toolcrib_actors.tools.entry import Entry


def suggestions(tool: Entry, input: Json) -> list[PermissionUpdate]:
    """What "always" should mean: this very command, edits in the project, or this tool."""
    if tool.alias in WRITERS:
        return [PermissionUpdate("setMode", mode="acceptEdits", destination="session")]
    if tool.alias in FILE_TOOLS or tool.needs_user:
        return []
    scope = input["command"].strip().replace("*", r"\*") if tool.alias == "Bash" else None
    if scope == "":
        return []
    rules = [PermissionRuleValue(tool.alias, scope)]
    return [PermissionUpdate("addRules", rules, "allow", destination="session")]


def checked_input(input: object) -> Json:
    """A copy that the callback can't change after it has been checked."""
    if not isinstance(input, dict):
        raise TypeError("updated_input must be a dict")
    copy: Json = json.loads(json.dumps(input, allow_nan=False))
    return copy


def added_rules(update: PermissionUpdate) -> tuple[Rule, ...]:
    """Raises `ConfigError` for any update but a session's `addRules` or `setMode`."""
    if update.destination not in (None, "session"):
        raise ConfigError(f"Permissions can't be saved to {update.destination!r}. Use 'session'.")
    if update.type == "setMode":
        return ()
    if update.type != "addRules":
        raise ConfigError(f"{update.type!r} updates are not supported. Use addRules or setMode.")
    if update.rules is None or update.behavior not in ("allow", "deny"):
        raise ConfigError("addRules needs rules, and a behavior of 'allow' or 'deny'.")
    texts = [
        f"{rule.tool_name}({rule.rule_content})" if rule.rule_content else rule.tool_name
        for rule in update.rules
    ]
    return parse_rules(texts, update.behavior)

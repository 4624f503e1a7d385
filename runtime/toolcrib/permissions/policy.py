"""One session's permissions. The order is: denials, the mode, approvals, the callback."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast, get_args

from toolcrib.permissions import callback, names, paths, shell
from toolcrib.permissions.names import Names
from toolcrib.permissions.rules import FILE_TOOLS, READERS, WRITERS, Rule, parse_rules
from toolcrib.permissions.types import (
    CanUseTool,
    PermissionMode,
    PermissionResultAllow,
    PermissionResultDeny,
    PermissionUpdate,
    ToolPermissionContext,
)
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import Json
from toolcrib_actors.ports import Allow, Deny
from toolcrib_actors.tools.entry import Entry

_RESOURCE_TOOLS = ("ListMcpResourcesTool", "ReadMcpResourceTool")
_NEVER_ASKED = ("ToolSearch", "ReadResult")
_ADVICE = "Don't retry it or work around this. Go on with what is allowed, or tell the user."


class Permissions:
    """Implements `Policy`. Built-in tools are told by alias, which no server's tool can share."""

    def __init__(
        self,
        *,
        allowed: Sequence[str],
        disallowed: Sequence[str],
        mode: PermissionMode | None,
        can_use_tool: CanUseTool | None,
        cwd: Path,
        named_dirs: Sequence[Path],
        protected: Sequence[Path],
    ) -> None:
        self._can_use_tool = can_use_tool
        self._cwd = cwd.absolute()
        self._named_dirs = tuple(folder.absolute() for folder in named_dirs)
        self._protected = tuple(path.absolute() for path in protected)
        self._mode = _checked_mode("default" if mode is None else mode)
        self._set_rules(parse_rules(allowed, "allow") + parse_rules(disallowed, "deny"))

    @property
    def mode(self) -> PermissionMode:
        return self._mode

    def set_mode(self, mode: PermissionMode) -> None:
        self._mode = _checked_mode(mode)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self._rules

    @property
    def visibility(self) -> Names:
        return self._denied

    @property
    def denies_search(self) -> bool:
        return self._denied.covers_built_in("ToolSearch")

    def unmatched(self, tools: Sequence[Entry]) -> list[str]:
        rules = [rule for rule in self._rules if rule.name not in _NEVER_ASKED]
        return list(dict.fromkeys(rule.text for rule in names.unmatched(rules, tools)))

    def decide(self, tool: Entry, input: Json) -> Allow | Deny | None:
        return self._judge(tool, input, approved=False)

    async def ask(self, tool: Entry, input: Json, call_id: str) -> Allow | Deny:
        # An answer about an earlier call may have settled this one while it waited.
        if decision := self.decide(tool, input):
            return decision
        try:
            answer = await self._consult(tool, input, call_id)
        except Exception as error:
            logger("permissions").exception("can_use_tool failed", tool=tool.alias)
            # The text of the host's own exceptions is not for the model.
            detail = error if isinstance(error, ConfigError) else type(error).__name__
            return _denial(tool, f"the permission callback failed ({detail})")
        if isinstance(answer, Deny):
            return answer
        return self._judge(tool, answer.input, approved=True) or answer

    def screen(self, tool: str) -> Callable[[Path], bool]:
        """Tells whether Glob or Grep may show a real path that it meets in an approved folder."""
        areas = [area for rule in self._scoped("deny", tool) for area in self._areas(rule)]
        protected = {str(paths.resolve(path)).casefold() for path in self._protected}
        return lambda path: (
            not path.name.startswith(".")
            and str(path).casefold() not in protected
            and not any(area.covers(path) for area in areas)
        )

    async def _consult(self, tool: Entry, input: Json, call_id: str) -> Allow | Deny:
        assert self._can_use_tool
        context = ToolPermissionContext(
            suggestions=callback.suggestions(tool, input),
            tool_use_id=call_id,
            decision_reason=self._needs_approval(tool, input),
        )
        shown = callback.checked_input(input)
        match await self._can_use_tool(tool.alias, shown, context):
            case PermissionResultDeny(message=str(message), interrupt=interrupt):
                return Deny(message.strip() or _denial(tool, "it was refused").message, interrupt)
            case PermissionResultAllow(behavior="allow", updated_input=updated) as result:
                final = callback.checked_input(shown if updated is None else updated)
                self._update(result.updated_permissions or [])
                return Allow(final)
            case _:
                raise ConfigError("It must return PermissionResultAllow or PermissionResultDeny.")

    def _update(self, updates: Sequence[PermissionUpdate]) -> None:
        """All of them or none."""
        rules, mode = self._rules, self._mode
        for update in updates:
            rules += callback.added_rules(update)
            if update.type == "setMode":
                mode = _checked_mode(update.mode)
        self._set_rules(rules)
        self._mode = mode

    def _set_rules(self, rules: tuple[Rule, ...]) -> None:
        self._rules = rules
        self._allowed = Names.of(rules, "allow")
        self._denied = Names.of(rules, "deny")

    def _judge(self, tool: Entry, input: Json, *, approved: bool) -> Allow | Deny | None:
        try:
            if reason := self._forbidden(tool, input):
                return _denial(tool, reason)
            if approved or not (reason := self._needs_approval(tool, input)):
                return Allow(input)
        except ValueError as error:
            return Deny(f"{tool.alias} was not run: {error}.")
        except (AttributeError, KeyError, TypeError):
            return Deny(f"{tool.alias} was not run: its input doesn't fit its schema.")
        if self._can_use_tool is None or self._mode == "dontAsk":
            return _denial(tool, f"{reason}, and nobody can be asked")
        return None

    def _forbidden(self, tool: Entry, input: Json) -> str:
        """Why no mode, approval or callback can let the call run, if that is so."""
        if self._denied.covers(tool):
            return "a deny rule names it"
        if self._mode == "plan" and tool.alias in WRITERS:
            return "plan mode changes no files, so describe the change instead"
        if tool.alias in _RESOURCE_TOOLS:
            return self._forbidden_resources(input.get("server"))
        rules = self._scoped("deny", tool.alias)
        if tool.alias == "Bash":
            rules = [rule for rule in rules if shell.forbids(rule.scope, input["command"])]
        elif tool.alias in FILE_TOOLS:
            path = paths.target(tool.alias, input, self._cwd)
            spellings = (paths.resolve(path), Path(os.path.normpath(path)))
            rules = [rule for rule in rules if any(self._covers(rule, p) for p in spellings)]
        return f"it matches the deny rule {rules[0].text}" if rules else ""

    def _forbidden_resources(self, server: str | None) -> str:
        if server:
            return "a deny rule names that server" if self._denied.covers_server(server) else ""
        if any(name.startswith("mcp__") or "*" in name for name in self._denied.names):
            raise ValueError("some servers may be off limits, so name one in `server`")
        return ""

    def _needs_approval(self, tool: Entry, input: Json) -> str:
        """Why the call can't run unasked, if it can't."""
        if tool.needs_user:
            return "a person must approve each call"
        if self._mode == "bypassPermissions":
            return ""
        if self._mode == "plan" and tool.alias not in (*READERS, *_RESOURCE_TOOLS):
            return "plan mode approves only reading"
        if tool.alias in FILE_TOOLS:
            return self._path_needs_approval(tool, paths.target(tool.alias, input, self._cwd))
        if self._allowed.covers(tool):
            return ""
        rules = self._scoped("allow", tool.alias)
        if any(shell.approves(rule.scope, input["command"]) for rule in rules):
            return ""
        if rules:
            approved = ", ".join(rule.text for rule in rules)
            return f"only {approved} may run, with no operator, `$` or redirection added"
        return "no allow rule names it"

    def _path_needs_approval(self, tool: Entry, path: Path) -> str:
        real = paths.resolve(path)
        for protected in self._protected:
            if paths.below(real, paths.resolve(protected), ignore_case=True) is not None:
                return "the path holds the server configuration or the logs"
        rules = self._scoped("allow", tool.alias)
        if self._allowed.covers(tool) or any(self._covers(rule, real) for rule in rules):
            return ""
        if tool.alias in WRITERS and self._mode != "acceptEdits":
            return "no allow rule covers changing this file"
        if tool.alias in READERS and self._denied.covers_built_in("Read"):
            return "reading files is denied"
        places = (paths.below(real, paths.resolve(folder)) for folder in self._named_dirs)
        inside = [place for place in places if place is not None]
        if not inside:
            folders = ", ".join(map(str, self._named_dirs)) or "there are none"
            return f"the path is outside the approved folders ({folders})"
        return "the path is hidden" if all("/." in f"/{place}" for place in inside) else ""

    def _scoped(self, behavior: str, tool: str) -> list[Rule]:
        return [r for r in self._rules if r.scope and r.behavior == behavior and r.governs(tool)]

    def _covers(self, rule: Rule, path: Path) -> bool:
        return any(area.covers(path) for area in self._areas(rule))

    def _areas(self, rule: Rule) -> set[paths.Area]:
        """Worked out for each call, because links change."""
        if rule.behavior == "allow":
            return {paths.allowed_area(rule.scope, self._cwd)}
        return paths.denied_areas(rule.scope, self._cwd, self._named_dirs)


def _checked_mode(mode: object) -> PermissionMode:
    if mode not in get_args(PermissionMode):
        valid = ", ".join(get_args(PermissionMode))
        raise ConfigError(f"The permission mode {mode!r} is not supported. Use one of: {valid}.")
    return cast(PermissionMode, mode)


def _denial(tool: Entry, reason: str) -> Deny:
    return Deny(f"Permission to use {tool.alias} was denied: {reason}. {_ADVICE}")

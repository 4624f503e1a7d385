"""Asks the person at the terminal whether a call may run."""

import asyncio
import json
import sys
import termios
from typing import Any

from rich.cells import chop_cells

from toolcrib import (
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    PermissionUpdate,
    ToolPermissionContext,
)
from toolcrib.cli.screen import Screen
from toolcrib.cli.terminal import one_line, plain, width

_ANSWERS = {"y": "once", "yes": "once", "o": "once", "a": "always", "n": "no", "": "no"}
_REFUSAL = "The user declined this call."


class CtrlCError(Exception):
    """In place of `KeyboardInterrupt`, which would stop the event loop."""


class Approver:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._one_at_a_time = asyncio.Lock()
        self._always: list[PermissionUpdate] = []

    async def __call__(
        self, name: str, given: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        updates = context.suggestions
        async with self._one_at_a_time:
            # A call that was already waiting when its twin got "always".
            if updates and all(update in self._always for update in updates):
                return PermissionResultAllow()
            self._show(name, given, context)
            try:
                answer = await self._ask(offers_always=bool(updates))
            except CtrlCError:
                return PermissionResultDeny(message=_REFUSAL, interrupt=True)
            if answer == "always":
                self._always += [update for update in updates if update.type == "addRules"]
                return PermissionResultAllow(updated_permissions=updates)
        if answer == "once":
            return PermissionResultAllow()
        return PermissionResultDeny(message=_REFUSAL)

    def _show(self, name: str, given: dict[str, Any], context: ToolPermissionContext) -> None:
        screen = self._screen
        screen.say(f"Run {one_line(name)}?", "bold yellow")
        for line in input_lines(given):
            first, *rest = chop_cells(plain(line).expandtabs(4), max(width() - 6, 20))
            for piece in (first, *(f"┆ {piece}" for piece in rest)):
                screen.say(f"    {piece}")
        for update in context.suggestions:
            screen.say(f'"Always" allows {_scope(update)} until you quit.', "dim", indent=2)

    async def _ask(self, *, offers_always: bool) -> str:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.input.typeahead import clear_typeahead

        choices = ["once", "always", "no"] if offers_always else ["once", "no"]
        question = f"  [y] once  {'[a] always  ' * offers_always}[N] no: "
        prompt = PromptSession[str](question, interrupt_exception=CtrlCError)
        # What was typed before the question appeared is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        clear_typeahead(prompt.input)
        with self._screen.lent():
            while True:
                try:
                    typed = (await prompt.prompt_async(handle_sigint=False)).strip().lower()
                except EOFError:
                    return "no"
                if (answer := _ANSWERS.get(typed, typed)) in choices:
                    return answer


def input_lines(given: dict[str, Any]) -> list[str]:
    """The whole input. Text of several lines gets a margin, so none can pass for another field."""
    lines = []
    for key, value in given.items():
        label = key if key.isidentifier() else json.dumps(key)
        if isinstance(value, str) and "\n" in value:
            lines += [f"{label}:", *(f"│ {line}" for line in value.split("\n"))]
        else:
            lines.append(f"{label}: {json.dumps(value, ensure_ascii=False)}")
    return lines or ["(no input)"]


def _scope(update: PermissionUpdate) -> str:
    if update.type == "setMode":
        return "edits in this folder"
    exact = any(rule.rule_content for rule in update.rules or [])
    return "this very command" if exact else "any call to this tool"

"""Rules as users write them: `Tool` or `Tool(scope)`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from toolcrib.permissions import paths, shell
from toolcrib_actors.errors import ConfigError

Behavior: TypeAlias = Literal["allow", "deny"]

READERS = ("Read", "Glob", "Grep")
WRITERS = ("Edit", "Write")
FILE_TOOLS = (*READERS, *WRITERS)
ONE_SERVER = re.compile(r"mcp__[^*]+__")

# The tools whose calls a path rule governs, besides the one it names. A failed Edit tells what a
# file holds, so it is refused where Read is.
_ALSO_GOVERNS: dict[Behavior, dict[str, tuple[str, ...]]] = {
    "allow": {"Read": READERS, "Edit": WRITERS},
    "deny": {"Read": (*READERS, "Edit"), "Edit": WRITERS, "Write": WRITERS},
}
_RULE = re.compile(r"(?P<name>mcp__[^(),\n]*[^(),\s]|[\w*.-]+)(?:\((?P<scope>.*)\))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    behavior: Behavior
    name: str
    scope: str = ""
    """A command or path pattern. Without one, the rule covers every call."""

    def governs(self, tool: str) -> bool:
        return tool == self.name or tool in _ALSO_GOVERNS[self.behavior].get(self.name, ())


def parse_rules(texts: Sequence[str], behavior: Behavior) -> tuple[Rule, ...]:
    if isinstance(texts, str):
        raise ConfigError(f"The {behavior} rules must be a list. Write [{texts!r}].")
    return tuple(_parse(text, behavior) for text in texts)


def _malformed(text: object, behavior: Behavior, problem: object) -> ConfigError:
    return ConfigError(f"The {behavior} rule {text!r} can't be used: {problem}.")


def _parse(text: object, behavior: Behavior) -> Rule:
    match = _RULE.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None:
        problem = "give one rule to a string, like 'Read', 'Bash(git log *)' or 'mcp__server__*'"
        raise _malformed(text, behavior, problem)
    name, scope = match["name"], (match["scope"] or "").strip()
    if name == "Bash" and scope.endswith(":*"):
        scope = f"{scope[:-2]} *".strip()
    if problem := _problem(name, None if match["scope"] is None else scope, behavior):
        raise _malformed(text, behavior, problem)
    return Rule(match[0], behavior, name, "" if (name, scope) == ("Bash", "*") else scope)


def _problem(name: str, scope: str | None, behavior: Behavior) -> str:
    if behavior == "allow" and "*" in name and not ONE_SERVER.match(name):
        return (
            "a wildcard must follow a server's name, like 'mcp__server__*'. "
            "To approve everything, set permission_mode='bypassPermissions'"
        )
    if scope is None:
        return ""
    if name not in ("Bash", *FILE_TOOLS):
        return f"only Bash, {', '.join(FILE_TOOLS)} take parentheses. Remove them"
    if not scope:
        return f"the parentheses are empty. For every call, write {name!r}"
    if re.search(r"\)[\s,]*(?:Bash|Read|Edit|Write|Glob|Grep)\(", scope):
        return "it holds several rules. Give each as a string of its own"
    if name in FILE_TOOLS:
        return paths.scope_problem(scope)
    if behavior == "allow" and shell.has_wildcard(scope) and not shell.is_simple(scope):
        return (
            "a wildcard never approves a compound command, substitution or redirection. "
            "Write the whole command out, or put it in a script and allow that"
        )
    return ""

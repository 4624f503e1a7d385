"""Which tools a rule's name stands for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from toolcrib.permissions.globs import text_regex
from toolcrib.permissions.rules import FILE_TOOLS, ONE_SERVER, Behavior, Rule
from toolcrib_actors.tools.entry import BUILT_IN, Entry
from toolcrib_actors.tools.names import plain_name, prefix_of, server_prefix


@dataclass(frozen=True)
class Names:
    """The rules that have no scope. As a `Visibility`, it hides the tools that they name."""

    names: frozenset[str]
    behavior: Behavior

    @classmethod
    def of(cls, rules: Sequence[Rule], behavior: Behavior) -> "Names":
        names = (rule.name for rule in rules if rule.behavior == behavior and not rule.scope)
        return cls(frozenset(names), behavior)

    def covers(self, tool: Entry) -> bool:
        if not self.names:
            return False
        regex = _any_of(self, tool.server, prefix_of(tool.alias))
        return regex is not None and any(map(regex.fullmatch, _spellings(tool)))

    def covers_built_in(self, name: str) -> bool:
        regex = _any_of(self, BUILT_IN, "")
        return regex is not None and regex.fullmatch(name) is not None

    def covers_server(self, server: str) -> bool:
        """Whether it covers every tool that this server could have."""
        # A name that differs only in punctuation gives the prefix that it would have in a clash.
        lookalikes = [re.sub("[^a-zA-Z0-9-]", mark, server) for mark in "._"]
        # No rule spells out a NUL, so only a wildcard can match one.
        return any(
            self.covers(_stand_in(server, "\0", server_prefix(server, others)))
            for others in ([], lookalikes)
        )

    def shows(self, tool: Entry) -> bool:
        return not self.covers(tool)


def unmatched(rules: Sequence[Rule], tools: Sequence[Entry]) -> list[Rule]:
    aliases = {tool.alias for tool in tools}
    doubtful = [
        rule
        for rule in rules
        if rule.name not in aliases
        and not (rule.scope and any(map(rule.governs, aliases.intersection(FILE_TOOLS))))
    ]
    if not doubtful:
        return []
    groups: defaultdict[str, list[Entry]] = defaultdict(list)
    for tool in tools:
        groups[tool.server].append(tool)

    def matches(rule: Rule) -> bool:
        return any(
            any(map(re.compile(regex).fullmatch, chain.from_iterable(map(_spellings, group))))
            for server, group in groups.items()
            for prefixes in [_prefixes(server, prefix_of(group[0].alias))]
            if (regex := _regex(rule.name, rule.behavior, prefixes))
        )

    return [rule for rule in doubtful if not matches(rule)]


def _spellings(tool: Entry) -> set[str]:
    if tool.server == BUILT_IN:
        return {tool.name}
    return {tool.alias, plain_name(tool), f"mcp__{tool.server}__{tool.name}"}


def _stand_in(server: str, name: str, prefix: str) -> Entry:
    return Entry(server=server, name=name, alias=prefix + name, description="", schema=b"")


@lru_cache(maxsize=4096)
def _prefixes(server: str, prefix: str) -> tuple[str, ...]:
    """How the names of a server's tools start, in each spelling."""
    return () if server == BUILT_IN else tuple(_spellings(_stand_in(server, "", prefix)) - {""})


@lru_cache(maxsize=4096)
def _any_of(names: Names, server: str, prefix: str) -> re.Pattern[str] | None:
    prefixes = _prefixes(server, prefix)
    regexes = [regex for name in names.names if (regex := _regex(name, names.behavior, prefixes))]
    return re.compile("|".join(regexes)) if regexes else None


def _regex(name: str, behavior: Behavior, prefixes: tuple[str, ...]) -> str:
    """What the name matches among one server's tools: nothing, when it is about another server."""
    if not prefixes:
        return "" if name.startswith("mcp__") else text_regex(name)
    # `mcp__a__x` may mean a tool of `a`, so only a denial reads it as all of a server `a__x`.
    if f"{name}__" in prefixes and (behavior == "deny" or not ONE_SERVER.match(name)):
        return text_regex("*")
    across_servers = "*" in name and not ONE_SERVER.match(name)
    return text_regex(name) if across_servers or name.startswith(prefixes) else ""

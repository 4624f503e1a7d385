"""Tells the model what it can search for, within a fixed number of bytes."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from toolcrib_actors.log.events import ServerState

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_EVERYWHERE = {"get", "list", "create", "update", "delete", "add", "set", "remove", "mcp", "tool"}
_FRAME_BYTES = 250
_ASIDE_BYTES = 1200
_ERROR_CHARS = 300


@dataclass(frozen=True)
class Sketch:
    """One server, at each level of detail."""

    state: ServerState
    prefix: str
    names: Sequence[str]
    instructions: str

    @cached_property
    def every_name(self) -> str:
        return f"{self.prefix}: {', '.join(self.names)}"

    @cached_property
    def in_words(self) -> str:
        sample = " ".join(self.names[:: len(self.names) // 400 + 1])
        skipped = _EVERYWHERE | set(_words(self.state.name))
        counts = Counter(word for word in _words(sample) if word not in skipped)
        common = counts.most_common(min(30, 4 + len(self.names) // 10))
        return f"{self.in_brief}: {' '.join(word for word, _ in common)}"

    @property
    def in_brief(self) -> str:
        return f"{self.state.name} ({len(self.names)} tools)"


@dataclass(frozen=True)
class Outline:
    sketches: Sequence[Sketch]
    _texts: dict[tuple[int, bool], str] = field(default_factory=dict)

    @cached_property
    def troubles(self) -> list[str]:
        return _troubles(self.sketches, _ASIDE_BYTES)

    @cached_property
    def servers(self) -> str:
        names = _largest([sketch for sketch in self.sketches if sketch.names], _ASIDE_BYTES)
        return f"These servers exist: {', '.join(names)}" if names else ""

    def text(self, budget: int, *, searching: bool) -> str:
        if (budget, searching) not in self._texts:
            heading = "These tools can be loaded with ToolSearch."
            lines = _describe(self.sketches, budget - _FRAME_BYTES, heading if searching else None)
            self._texts[budget, searching] = _framed(lines)
        return self._texts[budget, searching]


def changes(changed: Sequence[Sketch], left: Sequence[str], budget: int, *, searching: bool) -> str:
    heading = "These servers have joined or changed, and now have:"
    gone = _within([f"Server {_quoted(name)} has left." for name in left], budget // 4)
    return _framed([*gone, *_describe(changed, budget * 3 // 4, heading if searching else None)])


def _troubles(sketches: Sequence[Sketch], budget: int) -> list[str]:
    """Without these a model says that a capability doesn't exist, when it is only unreachable."""
    lines = []
    for server in (sketch.state for sketch in sketches):
        if server.status == "pending":
            lines.append(f"Server {_quoted(server.name)} is still starting.")
        elif server.status == "failed":
            error = _quoted(server.error[:_ERROR_CHARS])
            lines.append(f"Server {_quoted(server.name)} failed to connect: {error}")
    return _within(lines, budget)


def _describe(sketches: Sequence[Sketch], budget: int, heading: str | None) -> list[str]:
    lines = _troubles(sketches, budget // 4)
    if heading and (stocked := [sketch for sketch in sketches if sketch.names]):
        lines = [heading, *_tools(stocked, budget - _size(lines)), *lines]
    room = budget - _size(lines)
    for sketch in sketches:
        if 0 < len(sketch.instructions) < room:
            line = f"Server {_quoted(sketch.state.name)} says: {_quoted(sketch.instructions)}"
            if _size([line]) <= room:
                lines.append(line)
                room -= _size([line])
    return lines


def _tools(sketches: Sequence[Sketch], budget: int) -> list[str]:
    if _fits((sketch.every_name for sketch in sketches), budget):
        names = [sketch.every_name for sketch in sketches]
        return ["A full name is the line's prefix followed by a name.", *names]
    hint = "`server:name` lists a server's tools."
    if _fits((sketch.in_words for sketch in sketches), budget):
        return [hint, *(sketch.in_words for sketch in sketches)]
    return [hint, *_largest(sketches, budget)]


def _largest(sketches: Sequence[Sketch], budget: int) -> list[str]:
    largest = sorted(sketches, key=lambda sketch: -len(sketch.names))
    return _within([sketch.in_brief for sketch in largest], budget)


def _fits(lines: Iterable[str], budget: int) -> bool:
    return all(total <= budget for total in accumulate(_size([line]) for line in lines))


def _within(lines: Sequence[str], budget: int) -> list[str]:
    for count, line in enumerate(lines):
        budget -= _size([line])
        if budget < 0:
            return [*lines[:count], f"And {len(lines) - count} more servers."]
    return list(lines)


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _quoted(text: str) -> str:
    """A server's words stay on one line, inside quotes, and can't close our tag."""
    return json.dumps(text, ensure_ascii=False).replace("</", "<\\/")


def _framed(lines: Sequence[str]) -> str:
    return "\n".join(["<tool-catalog>", *lines, "</tool-catalog>"]) if lines else ""

"""Points out what makes tools hard to find, or costly to load."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from toolcrib_search.text import terms
from toolcrib_search.tool import Tool

OVERSIZED_BYTES = 10_000
MIN_NEW_TERMS = 2
DUPLICATE_OVERLAP = 0.85

_RARE_TERMS = 3
_NEIGHBOURS = 8


@dataclass(frozen=True, slots=True)
class Advice:
    tool: Tool
    kind: Literal["vague", "duplicate", "oversized"]
    message: str


def advise(tools: Sequence[Tool]) -> list[Advice]:
    """Advice in the order of the tools' aliases."""
    tools = sorted(tools, key=lambda tool: tool.alias)
    advice = [*filter(None, map(_vague, tools)), *_duplicates(tools)]
    for tool in tools:
        if tool.size > OVERSIZED_BYTES:
            message = f"Its definition takes {tool.size // 1000} kB. Trim it, or split the tool."
            advice.append(Advice(tool, "oversized", message))
    return sorted(advice, key=lambda item: item.tool.alias)


def _vague(tool: Tool) -> Advice | None:
    added = set(terms(f"{tool.hint} {tool.description[:1000]}")) - set(terms(tool.alias))
    if len(added) >= MIN_NEW_TERMS:
        return None
    fault = (
        "Its description adds little to its name" if tool.description else "It has no description"
    )
    return Advice(tool, "vague", f"{fault}. Say what it does, in the words of a request for it.")


def _duplicates(tools: Sequence[Tool]) -> Iterator[Advice]:
    """Near-duplicates share their rarest words, so each tool is compared with only a few."""
    bags = [frozenset(terms(f"{tool.name} {tool.description[:1000]}")) for tool in tools]
    frequency = Counter(term for bag in bags for term in bag)
    holders: dict[str, list[int]] = {}
    for i, bag in enumerate(bags):
        shared = sorted((frequency[term], term) for term in bag if frequency[term] > 1)
        buckets = [holders.setdefault(term, []) for _, term in shared[:_RARE_TERMS]]
        for other in sorted({j for bucket in buckets for j in bucket[-_NEIGHBOURS:]}):
            if len(bag & bags[other]) >= DUPLICATE_OVERLAP * len(bag | bags[other]):
                message = f"It reads almost like {tools[other].alias}. Say how they differ."
                yield Advice(tools[i], "duplicate", message)
                break
        for bucket in buckets:
            bucket.append(i)

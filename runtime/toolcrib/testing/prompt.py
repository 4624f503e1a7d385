"""A request as the model would see it: what it costs, and what the cache already holds."""

import hashlib
import math
from collections import OrderedDict
from dataclasses import dataclass
from itertools import accumulate

import msgspec

from toolcrib.testing.routes import Call, Refusal
from toolcrib.testing.rules import blocks_of
from toolcrib.testing.script import Json

BYTES_PER_TOKEN = 2.5
IMAGE_TOKENS = 1_600
LOOKBACK = 20
MAX_TOOL_TEXT = 4 * 1024 * 1024
CACHE_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class Part:
    """One visible tool or block, without its cache marker and with its references expanded."""

    role: str
    where: str
    value: Json
    encoded: bytes
    tokens: int
    breakpoint: bool


def count_tokens(size: int) -> int:
    return math.ceil(size / BYTES_PER_TOKEN)


def render(call: Call) -> list[Part]:
    """Tools, system, messages. A deferred tool appears only where something refers to it."""
    tools = {tool.get("name"): tool for tool in call.tools}
    shown = {name for name, tool in tools.items() if not tool.get("defer_loading")}

    def expand(block: Json) -> Json:
        if block.get("type") == "tool_reference":
            shown.add(block["tool_name"])
            return _unmarked(tools[block["tool_name"]])
        return _unmarked(block)

    def part(role: str, where: str, block: Json) -> Part:
        value, inner = _unmarked(block), []
        if block.get("type") == "tool_result":
            inner = blocks_of(block.get("content"))
            value["content"] = [expand(each) for each in inner]
        encoded = msgspec.json.encode(value)
        images = [each for each in (block, *inner) if each.get("type") == "image"]
        text = len(encoded) - sum(len(msgspec.json.encode(_unmarked(image))) for image in images)
        tokens = count_tokens(text) + IMAGE_TOKENS * len(images)
        marked = any(each.get("cache_control") for each in (block, *inner))
        return Part(role, where, value, encoded, tokens, marked)

    parts = [part("tool", "tools", tool) for name, tool in tools.items() if name in shown]
    parts += [part("prompt", "system", block) for block in blocks_of(call.body.get("system"))]
    for i, message in enumerate(call.body["messages"]):
        for j, block in enumerate(blocks_of(message["content"])):
            parts.append(part(message["role"], f"messages.{i}.content.{j}", block))
    if sum(len(msgspec.json.encode(tools[name])) for name in shown) > MAX_TOOL_TEXT:
        raise Refusal(f"tools: the rendered definitions exceed {MAX_TOOL_TEXT} bytes")
    return parts


def _unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


class PromptCache:
    """Prefixes are written at breakpoints, and found up to `LOOKBACK` blocks before one."""

    def __init__(self) -> None:
        self._written: OrderedDict[bytes, None] = OrderedDict()

    def charge(self, call: Call, parts: list[Part]) -> Json:
        """The input side of `usage`. Writes this request's breakpoints."""
        running = hashlib.sha256(f"{call.provider} {call.model}".encode())
        prefixes = []
        for part in parts:
            running.update(part.role.encode() + part.encoded)
            prefixes.append(running.digest())
        totals = list(accumulate(part.tokens for part in parts))
        marks = [index for index, part in enumerate(parts) if part.breakpoint]
        if call.body.get("cache_control"):
            marks.append(len(parts) - 1)

        reach = (i for mark in marks for i in range(max(mark - LOOKBACK + 1, 0), mark + 1))
        read = max((totals[i] for i in reach if prefixes[i] in self._written), default=0)
        cached = totals[marks[-1]] if marks else 0
        for mark in marks:
            self._written[prefixes[mark]] = None
            self._written.move_to_end(prefixes[mark])
        while len(self._written) > CACHE_ENTRIES:
            self._written.popitem(last=False)
        return {
            "input_tokens": totals[-1] - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
        }

"""The next API request, as a pure function of state.

Logs hold a digest of each request, so a change to these bytes is a change of log format.
"""

import hashlib
import re

import msgspec

from toolcrib_actors.log.events import Definition, Json, Mode
from toolcrib_actors.log.state import State
from toolcrib_actors.log.turns import AssistantTurn, Result, Turn, UserTurn
from toolcrib_actors.ports import Request

_CACHE = {"cache_control": {"type": "ephemeral"}}
_CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")

# A first deferred tool can change the cached prefix, so there is one from the start.
_PLACEHOLDER = Definition("DeferredToolPlaceholder", "Never call this.", {"type": "object"})


def build_request(state: State) -> Request:
    if state.setup is None:
        raise ValueError("no request can be built before the first reset")
    mode, system = state.setup.mode, state.setup.system
    body: Json = {"model": state.config.model, "stream": True, **state.config.parameters}
    if tools := _tools(state, state.setup.tools, mode):
        body["tools"] = tools
    if system.strip():
        body["system"] = [_text(system) | _CACHE]
    messages = [turn.encoded.get(mode) or _encoded(turn, mode) for turn in state.history]
    for position in _cache_points(state.history):
        messages[position] = _encode(state.history[position], mode, cached=True)
    head = msgspec.json.encode(body)[:-1]
    encoded = b'%b,"messages":[%b]}' % (head, b",".join(messages))
    return Request(state.config.model, encoded, defers_tools=mode == "references")


def with_sound_ids(content: tuple[Json, ...], state: State, request: Request) -> tuple[Json, ...]:
    """Some gateways number each reply's calls from 0, and results are matched to calls by id."""
    blocks, seen = list(content), set()
    for position, block in enumerate(content):
        if block["type"] == "tool_use":
            id = block["id"]
            taken = id in seen or id in state.stored or b'"id":"%b"' % id.encode() in request.body
            if taken or not _CALL_ID.fullmatch(id):
                blocks[position] = block | {"id": f"toolcrib_{state.seq}_{position}"}
            seen.add(id)
    return tuple(blocks)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def history_digest(state: State) -> str:
    mode = state.setup.mode if state.setup else "upfront"
    return digest(b",".join(_encoded(turn, mode) for turn in state.history))


def _tools(state: State, upfront: tuple[Definition, ...], mode: Mode) -> list[Json]:
    if mode != "references":
        return [_declared(tool) for tool in upfront]
    # Only a tool result can hold a reference, so what a prompt discovers is declared outright.
    first = state.history[0] if state.history else None
    preloaded = first.preloaded if isinstance(first, UserTurn) else ()
    tools = {tool.name: _declared(tool) for tool in (*preloaded, *upfront)}
    for tool in (_PLACEHOLDER, *state.loaded.values()):
        tools.setdefault(tool.name, _declared(tool) | {"defer_loading": True})
    return list(tools.values())


def _cache_points(history: tuple[Turn, ...]) -> list[int]:
    """This request's end, and the last one's: a cache lookup only looks twenty blocks back."""
    ends = [len(history) - 1] if history else []
    for position in range(len(history) - 1, 0, -1):
        if isinstance(history[position], AssistantTurn):
            return [*ends, position - 1]
    return ends


def _encoded(turn: Turn, mode: Mode) -> bytes:
    if mode not in turn.encoded:
        turn.encoded[mode] = _encode(turn, mode, cached=False)
    return turn.encoded[mode]


def _encode(turn: Turn, mode: Mode, *, cached: bool) -> bytes:
    if isinstance(turn, AssistantTurn):
        return msgspec.json.encode({"role": "assistant", "content": turn.content})
    blocks = _user_blocks(turn, mode)
    if cached:
        blocks[-1] = blocks[-1] | _CACHE
    return msgspec.json.encode({"role": "user", "content": blocks})


def _user_blocks(turn: UserTurn, mode: Mode) -> list[Json]:
    blocks, after = [], []
    for result in turn.results:
        inside, outside = _result_content(result, mode)
        block = {"type": "tool_result", "tool_use_id": result.call_id, "content": inside}
        blocks.append(block | {"is_error": True} if result.is_error else block)
        after += outside
    if turn.overview:
        after.append(_text(turn.overview) | _CACHE)  # sessions on one catalog share this much
    after += map(_text, (*turn.summary, *turn.notes))
    if turn.preloaded and mode == "portable":
        after.append(_spelled_out(turn.preloaded))
    return [*blocks, *after, *turn.prompt]


def _result_content(result: Result, mode: Mode) -> tuple[list[Json], list[Json]]:
    """What goes inside the result's block, and what must follow the last such block."""
    content = list(result.content)
    if result.is_error or not result.loads:
        return content, []
    names = [tool.name for tool in result.loads]
    match mode:
        case "references":
            return [{"type": "tool_reference", "tool_name": name} for name in names], content
        case "portable":
            return [_spelled_out(result.loads), *content], []
        case "upfront":
            return [_text(f"Found: {', '.join(names)}"), *content], []


def _spelled_out(tools: tuple[Definition, ...]) -> Json:
    lines = msgspec.json.Encoder().encode_lines(tools).decode()
    return _text(f"Loaded. Run these through CallTool:\n{lines}")


def _declared(tool: Definition) -> Json:
    return msgspec.structs.asdict(tool)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}

"""Pure decisions about compaction."""

import msgspec

from toolcrib_actors.log.events import Json
from toolcrib_actors.log.sizes import context_tokens, turn_tokens
from toolcrib_actors.log.state import State
from toolcrib_actors.log.turns import THINKING, AssistantTurn, Turn, UserTurn, read_call

FULL = 0.8
"""The share of the window at which a conversation is compacted."""
_KEPT = 0.15
_REGROWTH = 0.05
_CLIPPED_CHARS = 4000


def is_due(state: State) -> bool:
    if state.compacted_to is None:
        return False
    # When the last compaction left the window full, another only helps once there is more to cut.
    window = state.config.window
    return context_tokens(state) >= max(FULL * window, state.compacted_to + _REGROWTH * window)


def choose_cut(state: State, *, keep_least: bool = False) -> int:
    """How many of the oldest messages to summarise. No cut parts a call from its result."""
    history, window = state.history, state.config.window
    sizes = [turn_tokens(turn) for turn in history]
    allowance = 0 if keep_least else min(_KEPT * window, sum(sizes) / 3)
    cut = kept = 0
    for position in range(len(history) - 1, 0, -1):
        kept += sizes[position]
        if not _holds_results(history[position]):
            if cut and kept > allowance:
                break
            cut = position
    # A prompt that awaits its answer always stays. The last calls and their results need not.
    too_large = keep_least or sum(sizes[cut:]) > window / 2
    if history and _holds_results(history[-1]) and too_large:
        return len(history)
    first = history[0] if cut == 1 else None
    return 0 if isinstance(first, UserTurn) and not first.prompt else cut


def transcript(turns: tuple[Turn, ...]) -> str:
    """The messages as plain text, which needs no tools declared and can be split anywhere."""
    lines: list[str] = []
    for turn in turns:
        if isinstance(turn, AssistantTurn):
            said = [block for block in turn.content if block["type"] not in THINKING]
            lines += [f"Assistant: {_as_text(block)}" for block in said]
            continue
        lines += turn.summary[:1]
        for result in turn.results:
            parts = [
                *(f"loaded {tool.name}" for tool in result.loads),
                *map(_as_text, result.content),
            ]
            label = "Tool error" if result.is_error else "Tool result"
            lines.append(f"{label}: {clipped(' '.join(parts), _CLIPPED_CHARS)}")
        lines += [f"User: {_as_text(block)}" for block in turn.prompt]
    return "\n\n".join(lines)


def clipped(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def _holds_results(turn: Turn) -> bool:
    return isinstance(turn, UserTurn) and bool(turn.results)


def _as_text(block: Json) -> str:
    if block["type"] == "tool_use":
        call = read_call(block)
        arguments = clipped(msgspec.json.encode(call.input).decode(), _CLIPPED_CHARS)
        return f"called {call.name} with {arguments}"
    return str(block.get("text", f"[{block['type']}]"))

"""Token estimates, for what the API hasn't counted yet."""

from collections.abc import Iterable

import msgspec

from toolcrib_actors.log.events import Definition, Json
from toolcrib_actors.log.state import State
from toolcrib_actors.log.turns import MEDIA, AssistantTurn, Turn, discovered

BYTES_PER_TOKEN = 2.5
_MEDIA_TOKENS = 1600


def tokens(size: int) -> int:
    return int(size / BYTES_PER_TOKEN)


def definition_tokens(tools: Iterable[Definition]) -> int:
    return tokens(sum(len(msgspec.json.encode(tool)) for tool in tools))


def turn_tokens(turn: Turn) -> int:
    if isinstance(turn, AssistantTurn):
        return sum(map(_block_tokens, turn.content))
    blocks = [*turn.prompt, *(block for result in turn.results for block in result.content)]
    texts = (turn.overview, *turn.summary, *turn.notes)
    return (
        sum(map(_block_tokens, blocks))
        + tokens(sum(map(len, texts)))
        + definition_tokens(discovered(turn))
    )


def context_tokens(state: State) -> int:
    """The size of the next request: the last one reported, plus an estimate of what came since."""
    if not state.reported_tokens:
        fixed = tokens(len(msgspec.json.encode(state.setup)))
        return fixed + sum(map(turn_tokens, state.history))
    total = state.reported_tokens
    for turn in reversed(state.history):
        if isinstance(turn, AssistantTurn):
            break
        total += turn_tokens(turn)
    return total


def _block_tokens(block: Json) -> int:
    if block["type"] in MEDIA:
        return _MEDIA_TOKENS
    return tokens(len(msgspec.json.encode(block)))

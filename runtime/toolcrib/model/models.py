"""What is known about each model: its generation, limits and price."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from toolcrib_actors.log.events import Usage
from toolcrib_actors.ports import ModelFacts

DEFAULT_WINDOW = 200_000
DEFAULT_MAX_OUTPUT = 32_000
FIRST_WITH_REFERENCES = (4, 5)

_CACHE_WRITE = 1.25  # five-minute entries
_ID = re.compile(
    r"claude-(?:(?P<before>opus|sonnet|haiku|fable|mythos|instant)-)?v?(?P<major>\d{1,2})(?!\d)(?:[-.](?P<minor>\d{1,2})(?!\d))?"
    r"(?:-(?P<after>opus|sonnet|haiku))?"
)


class ModelId(NamedTuple):
    family: str
    version: tuple[int, int]


@dataclass(frozen=True, slots=True)
class _Price:
    """List prices, in US dollars per million tokens."""

    input: float
    output: float
    cache_read: float = 0.1
    """As a share of `input`."""
    above_100k: float = 1
    """What every rate is multiplied by when the prompt passes 100,000 tokens."""


class _Spec(NamedTuple):
    window: int
    max_output: int
    price: _Price | None = None


_TABLE = {
    ("fable", (5, 2)): _Spec(1_000_000, 128_000, _Price(8, 40, 0.025)),
    ("fable", (5, 1)): _Spec(1_000_000, 128_000, _Price(10, 50, 0.025)),
    ("opus", (5, 5)): _Spec(1_000_000, 128_000, _Price(4, 20, 0.05)),
    ("sonnet", (5, 5)): _Spec(1_000_000, 128_000, _Price(2, 10, 0.05)),
    ("haiku", (5, 5)): _Spec(1_000_000, 128_000, _Price(0.1, 0.5, above_100k=5)),
    ("opus", (5, 0)): _Spec(1_000_000, 64_000, _Price(5, 25)),
    ("opus", (4, 8)): _Spec(1_000_000, 64_000, _Price(5, 25)),
    ("opus", (4, 7)): _Spec(1_000_000, 64_000, _Price(5, 25)),
    ("opus", (4, 6)): _Spec(1_000_000, 64_000, _Price(5, 25)),
    ("sonnet", (5, 0)): _Spec(1_000_000, 64_000, _Price(2, 10)),
    ("sonnet", (4, 6)): _Spec(1_000_000, 64_000, _Price(3, 15)),
    ("opus", (4, 5)): _Spec(200_000, 64_000, _Price(5, 25)),
    ("sonnet", (4, 5)): _Spec(200_000, 64_000, _Price(3, 15)),
    ("haiku", (4, 5)): _Spec(200_000, 64_000, _Price(1, 5)),
    ("opus", (4, 1)): _Spec(200_000, 32_000),
    ("opus", (4, 0)): _Spec(200_000, 32_000),
    ("sonnet", (4, 0)): _Spec(200_000, 64_000),
    ("sonnet", (3, 7)): _Spec(200_000, 64_000),
    ("sonnet", (3, 5)): _Spec(200_000, 8_192),
    ("haiku", (3, 5)): _Spec(200_000, 8_192),
    ("opus", (3, 0)): _Spec(200_000, 4_096),
    ("sonnet", (3, 0)): _Spec(200_000, 4_096),
    ("haiku", (3, 0)): _Spec(200_000, 4_096),
}


def parse(model: str) -> ModelId | None:
    """Reads any provider's spelling. None for a name that says nothing, such as a deployment's."""
    found = _ID.search(model.lower())
    if found is None:
        return None
    version = int(found["major"]), int(found["minor"] or 0)
    return ModelId(found["before"] or found["after"] or "", version)


def _spec(model: str) -> _Spec | None:
    parsed = parse(model)
    return _TABLE.get(parsed) if parsed else None


def is_known(model: str) -> bool:
    return _spec(model) is not None


def facts(model: str) -> ModelFacts:
    """From the table. An unknown or newer model counts as capable of tool references."""
    spec = _spec(model) or _Spec(DEFAULT_WINDOW, DEFAULT_MAX_OUTPUT)
    parsed = parse(model)
    too_old = parsed is not None and parsed.version < FIRST_WITH_REFERENCES
    reason = f"{model} is older than Claude 4.5, the first to take tool references"
    return ModelFacts(spec.window, spec.max_output, reason if too_old else "")


def cost(model: str, usage: Usage) -> float | None:
    spec = _spec(model)
    if spec is None or (price := spec.price) is None:
        return None
    prompt = (
        usage.input_tokens
        + usage.cache_creation_input_tokens * _CACHE_WRITE
        + usage.cache_read_input_tokens * price.cache_read
    )
    scale = price.above_100k if usage.prompt_tokens > 100_000 else 1
    return (prompt * price.input + usage.output_tokens * price.output) * scale / 1e6

"""Chooses how tools reach the model."""

from dataclasses import dataclass
from typing import Literal

from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import Mode
from toolcrib_actors.log.sizes import tokens
from toolcrib_actors.ports import ModelFacts

MAX_TOOL_BYTES = 4 * 1024 * 1024
"""The API's limit on a request's rendered tools."""


@dataclass(frozen=True, slots=True)
class ModeRules:
    """What the user and their environment have said about searching."""

    off: str = ""
    """What turned search off, if anything did."""
    auto_percent: int | None = None
    distrusts_host: bool = False
    """The host isn't first-party, and nobody has said that it carries references."""
    fallback: Literal["portable", "upfront"] | None = None


def choose_mode(
    rules: ModeRules, facts: ModelFacts, deferrable_bytes: int, *, searching: bool
) -> tuple[Mode, str]:
    """`searching` keeps a conversation that has begun to search from flapping as servers leave."""
    size = tokens(deferrable_bytes)
    sizes = f"about {size:,} tokens of deferrable tools, in a window of {facts.window:,}"
    too_many_bytes = deferrable_bytes > MAX_TOOL_BYTES

    def upfront(reason: str) -> tuple[Mode, str]:
        if too_many_bytes or size > facts.window:
            raise ConfigError(
                f"The tools can't all be loaded upfront ({reason}): {sizes}; "
                f"{deferrable_bytes:,} bytes, where the API takes {MAX_TOOL_BYTES:,}. "
                "Turn tool search on, or use fewer servers."
            )
        return "upfront", reason

    if rules.off:
        return upfront(rules.off)
    reason = "tool search is on"
    if rules.auto_percent is not None:
        below = size * 100 < facts.window * rules.auto_percent and not too_many_bytes
        if below and not searching:
            return upfront(f"auto: {sizes}, is below {rules.auto_percent}%")
        reason = f"auto: {sizes}, against a threshold of {rules.auto_percent}%"
    obstacle = facts.no_references
    if not obstacle and rules.distrusts_host:
        obstacle = "ANTHROPIC_BASE_URL is not first-party and ENABLE_TOOL_SEARCH is unset"
    if not obstacle:
        return "references", reason
    if rules.fallback is None and (too_many_bytes or size * 2 > facts.window):
        return "portable", f"{obstacle}; {sizes}, is too much to load upfront"
    return ("portable", obstacle) if rules.fallback == "portable" else upfront(obstacle)

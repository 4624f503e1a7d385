"""What a tool gives back."""

from dataclasses import dataclass

from toolcrib_actors.log.events import Json, Outcome


@dataclass(frozen=True, slots=True)
class Output:
    content: tuple[Json, ...]
    """Text, image and document blocks that the Messages API accepts in a tool result."""
    outcome: Outcome = "ok"

    @classmethod
    def text(cls, text: str) -> "Output":
        return cls(({"type": "text", "text": text},))

    @classmethod
    def error(cls, text: str, outcome: Outcome = "error") -> "Output":
        return cls(({"type": "text", "text": text},), outcome)

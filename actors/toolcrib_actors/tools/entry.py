"""What the catalog knows of a tool and of a server's list."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from toolcrib_search.tool import Tool

BUILT_IN = ""
"""The server name of tools that the runtime itself provides."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry(Tool):
    always_load: bool = False
    needs_user: bool = False
    """The tool asks that a person approve every call."""
    max_result_chars: int | None = None


@dataclass(frozen=True, slots=True)
class SetAside:
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Listing:
    tools: Mapping[str, Entry] = field(default_factory=dict)
    """By alias, in order of alias."""
    set_aside: tuple[SetAside, ...] = ()
    instructions: str = ""
    has_resources: bool = False
    digest: str = ""
    """Equal for equal lists, in any process."""

"""Everything that a caller can choose. Names follow the Claude Agent SDK where it has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypedDict

from toolcrib.permissions import CanUseTool, PermissionMode
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.ports import Store
from toolcrib_actors.tools.runtime_tools import MAX_RESULTS
from toolcrib_search.encoder import DEFAULT_ENCODER, Encoder
from toolcrib_search.ranker import Ranker

Servers: TypeAlias = Mapping[str, Any] | str | Path
SystemPrompt: TypeAlias = str | Mapping[str, Any] | None
Tools: TypeAlias = Sequence[str] | Mapping[str, str] | None
Effort: TypeAlias = Literal["low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True, kw_only=True)
class ToolSearch:
    max_results: int = 5
    encoder: Encoder | None = DEFAULT_ENCODER
    """None searches by words alone, and downloads nothing."""
    ranker: Ranker | None = None
    preload: Sequence[str] | Literal["auto"] = ()
    """Name patterns, or "auto" for sure matches, to load with the first prompt."""
    fallback: Literal["portable", "upfront"] | None = None
    """The mode where references can't be used. None chooses by size."""
    overview_bytes: int = 8000

    def __post_init__(self) -> None:
        if not 1 <= self.max_results <= MAX_RESULTS:
            raise ConfigError(f"max_results must be from 1 to {MAX_RESULTS}.")
        if isinstance(self.preload, str) and self.preload != "auto":
            raise ConfigError(f'preload is "auto" or a list, such as [{self.preload!r}].')
        if self.fallback not in (None, "portable", "upfront"):
            raise ConfigError(f'fallback is "portable", "upfront" or None, not {self.fallback!r}.')
        if self.overview_bytes < 500:
            raise ConfigError("overview_bytes must be 500 or more.")


class SessionOptions(TypedDict, total=False):
    """What one session can override. Its servers and deny rules add to the runtime's."""

    system_prompt: SystemPrompt
    model: str | None
    thinking: Mapping[str, Any] | None
    effort: Effort | None
    context_window: int | None
    max_turns: int | None
    max_budget_usd: float | None
    include_partial_messages: bool
    mcp_servers: Servers
    tools: Tools
    allowed_tools: Sequence[str]
    disallowed_tools: Sequence[str]
    permission_mode: PermissionMode | None
    can_use_tool: CanUseTool | None
    cwd: str | Path | None
    add_dirs: Sequence[str | Path]
    resume: str | None
    fork_session: bool
    session_id: str | None
    owner: str | None


@dataclass(kw_only=True, slots=True)  # so that `options.hooks = ...` is an error too
class ClaudeAgentOptions:
    system_prompt: SystemPrompt = None
    model: str | None = None
    thinking: Mapping[str, Any] | None = None
    effort: Effort | None = None
    betas: Sequence[str] = field(default_factory=list)
    context_window: int | None = None
    max_turns: int | None = None
    max_budget_usd: float | None = None
    include_partial_messages: bool = False
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    mcp_servers: Servers = field(default_factory=dict, repr=False)
    tool_search: ToolSearch = field(default_factory=ToolSearch)
    tools: Tools = None
    """The built-in tools to offer. None offers them all."""
    allowed_tools: Sequence[str] = field(default_factory=list)
    disallowed_tools: Sequence[str] = field(default_factory=list)
    permission_mode: PermissionMode | None = None
    can_use_tool: CanUseTool | None = None
    cwd: str | Path | None = None
    add_dirs: Sequence[str | Path] = field(default_factory=list)

    store: Store | None = None
    resume: str | None = None
    fork_session: bool = False
    session_id: str | None = None
    owner: str | None = None
    allow_session_processes: bool = False
    """Lets a session's own servers be commands, which run with this process's rights."""
    drain_seconds: float = 10
    """How long a closing runtime lets runs finish before it interrupts them."""

    # Only their strictest values are accepted, since nothing ambient is ever read.
    strict_mcp_config: Literal[True] = True
    setting_sources: Sequence[str] = ()

    def __new__(cls, **given: object) -> Self:
        if unknown := given.keys() - {option.name for option in fields(cls)}:
            raise ConfigError(
                f"toolcrib has no option {', '.join(sorted(unknown))}. "
                "docs/porting.md lists what to use instead."
            )
        if given.get("setting_sources") or given.get("strict_mcp_config") is False:
            raise ConfigError(
                "toolcrib reads no settings or server file that you don't name. Drop "
                "setting_sources and strict_mcp_config, and give the file as mcp_servers."
            )
        return object.__new__(cls)

"""What one conversation works with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from toolcrib_actors.catalog.actor import ToCatalog, look
from toolcrib_actors.catalog.view import View
from toolcrib_actors.channels import Address
from toolcrib_actors.compaction.actor import Summarise
from toolcrib_actors.log.events import Json
from toolcrib_actors.log.journal import Journal
from toolcrib_actors.log.state import State
from toolcrib_actors.ports import BuiltIn, Model, Policy
from toolcrib_actors.redaction import Redactor
from toolcrib_actors.searcher import ToSearcher
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.modes import ModeRules


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str
    system: str
    keep_recorded_system: bool
    """On resuming, the log's system prompt wins over this one."""
    cwd: str
    rules: ModeRules
    parameters: Json
    """Request fields such as `thinking`."""
    max_tokens: int
    window: int | None
    max_turns: int | None
    max_budget_usd: float | None
    partial_messages: bool
    max_results: int
    preload: Sequence[str] | Literal["auto"]
    overview_bytes: int
    max_output_tokens: int
    """Of one tool result."""


@dataclass(kw_only=True, eq=False)
class Session:
    journal: Journal
    settings: Settings
    model: Model
    policy: Policy
    redactor: Redactor
    core_tools: Mapping[str, BuiltIn]
    on_demand: Sequence[Entry]
    catalog: Address[ToCatalog]
    searcher: Address[ToSearcher]
    compactor: Address[Summarise]
    prepared_for: object = field(default=None, init=False)
    """What the last request was prepared from. While that stands, there is nothing to redo."""

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def built_ins(self) -> list[Entry]:
        return [*(tool.entry for tool in self.core_tools.values()), *self.on_demand]

    async def look(self, patience: float | None = 0) -> View:
        snapshot = await look(self.catalog, self.state.session_id, patience)
        return View(snapshot, self.policy.visibility, tuple(self.on_demand))

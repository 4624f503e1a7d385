"""Decides when a run is over, and what its result says."""

from collections.abc import Callable
from dataclasses import dataclass, field

from toolcrib_actors.conversation.session import Settings
from toolcrib_actors.errors import ClaudeSDKError, ModelError, PromptTooLongError
from toolcrib_actors.log.events import ModelReplied, RunFinished, Subtype, Usage

_MAX_PAUSES = 10


@dataclass(frozen=True, slots=True)
class Ending:
    terminal_reason: str
    result: str
    subtype: Subtype = "error_during_execution"
    status: int | None = None


INTERRUPTED = Ending("interrupted", "The run was interrupted.")


@dataclass
class Tally:
    turns: int = 0
    pauses: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0

    def spend(self, usage: Usage, cost_usd: float | None) -> None:
        self.usage += usage
        known = self.cost_usd is not None and cost_usd is not None
        self.cost_usd = (self.cost_usd or 0) + (cost_usd or 0) if known else None

    def count(self, reply: ModelReplied) -> None:
        self.turns += 1
        self.pauses = self.pauses + 1 if reply.stop_reason == "pause_turn" else 0

    def overspent(self, settings: Settings) -> Ending | None:
        budget = settings.max_budget_usd
        if budget is None or (self.cost_usd or 0) < budget:
            return None
        return Ending("max_budget", f"The budget of ${budget:g} is spent.", "error_max_budget_usd")

    def limit_reached(self, settings: Settings) -> Ending | None:
        if settings.max_turns is not None and self.turns >= settings.max_turns:
            text = f"The limit of {settings.max_turns} turns was reached."
            return Ending("max_turns", text, "error_max_turns")
        if self.pauses > _MAX_PAUSES:
            return Ending("pause_turn", f"The model paused {self.pauses} times in a row.")
        return self.overspent(settings)

    def finish(self, ending: Ending, history_digest: str) -> RunFinished:
        return RunFinished(
            subtype=ending.subtype,
            terminal_reason=ending.terminal_reason,
            result=ending.result,
            num_turns=self.turns,
            usage=self.usage,
            history_digest=history_digest,
            cost_usd=self.cost_usd,
            api_error_status=ending.status,
        )


def after_reply(reply: ModelReplied, *, has_calls: bool) -> Ending | None:
    match reply.stop_reason:
        case "refusal":
            return Ending("refusal", "The model declined to continue.")
        case _ if has_calls:
            return None
        case "pause_turn":
            return None
        case "max_tokens":
            advice = "Ask for the rest, or raise CLAUDE_CODE_MAX_OUTPUT_TOKENS."
            return Ending("max_tokens", f"The reply was cut off at the output limit. {advice}")
        case "end_turn" | "stop_sequence" | "tool_use":
            text = "".join(block["text"] for block in reply.content if block["type"] == "text")
            return Ending("completed", text, "success")
        case other:
            return Ending(other, f"The model stopped early, with the reason {other!r}.")


def after_error(error: Exception, redact: Callable[[str], str]) -> Ending:
    text = redact(str(error) if isinstance(error, ClaudeSDKError) else repr(error))
    if isinstance(error, PromptTooLongError):
        advice = "Compaction can't shrink it further: shorten the prompt, or load fewer tools."
        return Ending("prompt_too_long", f"{text} {advice}", status=error.status)
    if isinstance(error, ModelError):
        return Ending("api_error", text, status=error.status)
    return Ending("error", text)

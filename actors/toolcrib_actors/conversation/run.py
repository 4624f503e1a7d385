"""One run: from a prompt, through rounds of replies and calls, to a result."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Literal

import trio

from toolcrib_actors import tracing
from toolcrib_actors.channels import ask
from toolcrib_actors.compaction.actor import Summarise
from toolcrib_actors.compaction.plan import is_due
from toolcrib_actors.conversation.calls import abandoned, answer_calls
from toolcrib_actors.conversation.ending import INTERRUPTED, Ending, Tally, after_error, after_reply
from toolcrib_actors.conversation.feed import Begun, Delta, Feed, Ready
from toolcrib_actors.conversation.prepare import prepare
from toolcrib_actors.conversation.search import preload
from toolcrib_actors.conversation.session import Session
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.errors import (
    ClaudeSDKError,
    MediaRejectedError,
    ModelError,
    PromptTooLongError,
    ReferencesRejectedError,
    StoreError,
    ThinkingRejectedError,
    first_error,
)
from toolcrib_actors.log import events as e
from toolcrib_actors.log.request import build_request, digest, history_digest, with_sound_ids
from toolcrib_actors.log.state import apply
from toolcrib_actors.log.turns import UserTurn, without_media


async def run(session: Session, prompt: tuple[e.Json, ...], feed: Feed) -> e.RunFinished:
    """Whatever happens, the conversation is left fit to continue."""
    tally, ending = Tally(), INTERRUPTED
    feed.put(Begun(session.state.session_id))
    session.journal.listener = feed.put
    try:
        with feed.cancellable():
            ending = await _converse(session, prompt, feed, tally)
    except* Exception as errors:
        ending = _explain(session, errors)
    now = session.state.round
    # Whoever resumes after a shutdown can still answer a request for approval.
    left_open = now.awaiting_approval if feed.stopped == "shutdown" else []
    try:
        closed = [call for call in now.unanswered if call not in left_open]
        await session.journal.record(*abandoned(session, closed))
        session.journal.listener = None
        finished = tally.finish(ending, history_digest(session.state))
        await session.journal.record(finished)
    except StoreError as error:
        session.journal.listener = None
        finished = tally.finish(after_error(error, session.redactor), "")
    return finished


async def _converse(
    session: Session, prompt: tuple[e.Json, ...], feed: Feed, tally: Tally
) -> Ending:
    await _finish_earlier_calls(session, feed)
    await _begin(session, prompt, feed)
    while not (ending := tally.limit_reached(session.settings)):
        if is_due(session.state):
            await compact(session, "auto", tally)
        reply = await _reply_despite_rejections(session, feed, tally)
        calls = session.state.round.calls
        if ending := after_reply(reply, has_calls=bool(calls)) or tally.overspent(session.settings):
            break
        await feed.caught_up()
        await answer_calls(session, calls, feed)
        await prepare(session)
    return ending


async def _finish_earlier_calls(session: Session, feed: Feed) -> None:
    """A process that died may have left calls open."""
    now = session.state.round
    waiting = now.awaiting_approval
    await session.journal.record(
        *abandoned(session, [call for call in now.unanswered if call not in waiting])
    )
    if waiting:
        await session.look(patience=None)
        await answer_calls(session, waiting, feed)


async def _begin(session: Session, prompt: tuple[e.Json, ...], feed: Feed) -> None:
    history = session.state.history
    if prompt:
        await session.journal.record(e.Prompted(prompt))
    elif not history or not isinstance(history[-1], UserTurn):
        raise ClaudeSDKError("There is no unfinished run to continue. Give a prompt.")
    view, policy, cwd = await prepare(session), session.policy, session.settings.cwd
    if session.settings.preload and not history and session.state.searches:
        await preload(session, prompt)
    unmatched = view.unmatched(policy, session.built_ins)
    feed.put(Ready(session.state, view.totals.deferred_names, unmatched, policy.mode, cwd))


async def _reply_despite_rejections(session: Session, feed: Feed, tally: Tally) -> e.ModelReplied:
    rejections: Counter[type[ModelError]] = Counter()
    while True:
        try:
            return await _reply(session, feed, tally)
        except ModelError as error:
            rejections[type(error)] += 1
            if not await _remedy(session, error, rejections[type(error)], tally):
                raise


async def _remedy(session: Session, error: ModelError, times: int, tally: Tally) -> bool:
    """Each is tried a fixed number of times, so that none can loop."""
    history = session.state.history
    match error, times:
        case PromptTooLongError(), 1 | 2:
            return await compact(session, "overflow", tally, keep_least=times == 2)
        case ReferencesRejectedError(), 1:
            await prepare(session)  # the model's facts have changed, and with them the mode
        case ThinkingRejectedError(), 1:
            await prepare(session, forced_reset=str(error))
        case MediaRejectedError(), 1 if history != tuple(map(without_media, history)):
            await prepare(session, forced_reset=str(error), drop_media=True)
        case _:
            return False
    return True


async def _reply(session: Session, feed: Feed, tally: Tally) -> e.ModelReplied:
    request = build_request(session.state)
    on_event = (lambda event: feed.put(Delta(event))) if session.settings.partial_messages else None
    started = time.perf_counter()
    with tracing.span("chat", request.model, session.state.session_id) as span:
        response = await session.model.respond(request, on_event, _meter(session, tally))
        span.set_attribute("gen_ai.usage.input_tokens", response.usage.prompt_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", response.usage.output_tokens)
    if response.stop_reason == "model_context_window_exceeded":
        raise PromptTooLongError("The context window filled up during the reply.")
    reply = e.ModelReplied(
        content=with_sound_ids(response.content, session.state, request),
        stop_reason=response.stop_reason,
        usage=response.usage,
        model=response.model,
        message_id=response.message_id,
        request_digest=digest(request.body),
        duration_ms=round((time.perf_counter() - started) * 1000),
    )
    tally.count(reply)
    await session.journal.record(reply)
    return reply


async def compact(
    session: Session,
    trigger: Literal["auto", "manual", "overflow"],
    tally: Tally,
    keep_least: bool = False,
) -> bool:
    """False when nothing was cut."""
    before, scope = session.state, trio.CancelScope()
    try:
        proposal: e.Compacted | None = await ask(
            session.compactor,
            partial(Summarise, before, trigger, keep_least, _meter(session, tally), scope),
        )
    finally:
        scope.cancel()
    if proposal is None:
        return False
    if proposal.failure and trigger == "manual":
        raise ModelError(f"Nothing was compacted. {proposal.failure}")
    still_loaded = apply(before, proposal).loaded
    unloaded = tuple(name for name in before.loaded if name not in still_loaded)
    await session.journal.record(proposal, *([e.ToolsUnloaded(unloaded)] if unloaded else []))
    await prepare(session, forced_reset="compaction")
    return True


def _meter(session: Session, tally: Tally) -> Callable[[e.Usage], None]:
    return lambda usage: tally.spend(usage, session.model.cost(session.state.config.model, usage))


def _explain(session: Session, group: ExceptionGroup[Exception]) -> Ending:
    error = first_error(group)
    if not isinstance(error, ClaudeSDKError):
        logger("conversation", session=session.state.session_id).error("failed", exc_info=error)
    return after_error(error, session.redactor)

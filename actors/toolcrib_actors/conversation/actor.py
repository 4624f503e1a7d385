"""The conversation: the only writer of its session's log. It does one thing at a time."""

from contextvars import Context
from dataclasses import dataclass
from typing import TypeAlias

import trio

from toolcrib_actors.channels import Inbox, Reply, answer
from toolcrib_actors.conversation.ending import Tally
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.conversation.run import compact, run
from toolcrib_actors.conversation.session import Session
from toolcrib_actors.errors import ClaudeSDKError
from toolcrib_actors.log.events import Json, RunFinished


@dataclass(frozen=True, slots=True)
class Query:
    prompt: tuple[Json, ...]
    """Empty to continue an unfinished run."""
    feed: Feed
    context: Context
    """The caller's variables, for their tools, callbacks and traces."""
    reply: Reply[RunFinished]


@dataclass(frozen=True, slots=True)
class Compact:
    scope: trio.CancelScope
    reply: Reply[bool | ClaudeSDKError]


ToConversation: TypeAlias = Query | Compact


async def conversation(inbox: Inbox[ToConversation], session: Session) -> None:
    async def serve(query: Query) -> None:
        answer(query.reply, await run(session, query.prompt, query.feed))

    with inbox:
        async for message in inbox:
            with message.reply:
                match message:
                    case Query(context=context):
                        async with trio.open_nursery() as tasks:
                            context.run(tasks.start_soon, serve, message)
                    case Compact(scope, reply):
                        with scope:
                            try:
                                answer(reply, await compact(session, "manual", Tally()))
                            except ClaudeSDKError as error:
                                answer(reply, error)
                        if scope.cancelled_caught:
                            answer(reply, ClaudeSDKError("The compaction was interrupted."))

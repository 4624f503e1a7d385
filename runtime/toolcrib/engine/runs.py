"""Runs a caller's prompts in a session, for as long as their stream lives."""

from collections.abc import AsyncIterable, AsyncIterator
from functools import partial
from typing import Any, TypeAlias

import msgspec

from toolcrib.bridge import Host
from toolcrib.engine.hosted import Hosted
from toolcrib.engine.logs import held_for
from toolcrib.engine.sessions import Sessions
from toolcrib.options import SessionOptions
from toolcrib_actors.channels import ActorGoneError
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import Json, RunFinished
from toolcrib_actors.redaction import encodable

Prompt: TypeAlias = str | list[dict[str, Any]] | AsyncIterable[dict[str, Any]] | None


async def in_session(host: Host, hosted: Hosted, prompt: Prompt, feed: Feed) -> None:
    if last := await _run_all(host, hosted, prompt, feed):
        feed.put(last)


async def in_new_session(
    sessions: Sessions, overrides: SessionOptions, prompt: Prompt, feed: Feed
) -> None:
    if not isinstance(prompt, AsyncIterable):
        content_of(prompt)  # so that a bad one leaves no session behind
    hosted = None
    with feed.cancellable():
        hosted = await sessions.start(overrides)
    if hosted is None:
        if feed.stopped == "shutdown":
            raise ActorGoneError("The runtime has been closed.")
        return
    with held_for(feed, hosted.session.state.session_id):
        try:
            last = await _run_all(sessions.core.host, hosted, prompt, feed)
        finally:
            await hosted.close()
    # Only now, so that whoever sees the result can resume the session at once.
    if last:
        feed.put(last)


async def _run_all(host: Host, hosted: Hosted, prompt: Prompt, feed: Feed) -> RunFinished | None:
    if not isinstance(prompt, AsyncIterable):
        return await hosted.run(content_of(prompt), feed)
    prompts: AsyncIterator[dict[str, Any]] = aiter(prompt)
    while not feed.stopped:
        message = None
        with feed.cancellable():
            message = await host.call(partial(anext, prompts, None))
        if message is None:
            break
        match message:
            case {"message": {"content": content}} | {"content": content}:
                feed.put(await hosted.run(content_of(content), feed))
            case _:
                raise ConfigError('A prompt\'s messages look like {"message": {"content": "Hi"}}.')
    return None


def content_of(prompt: object) -> tuple[Json, ...]:
    """Checked before it is logged, since a block that the API refuses would poison the session."""
    if prompt is None:
        return ()
    blocks = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise ConfigError(
            "A prompt is text, a list of content blocks or an async iterable of messages."
        )
    content: list[Json] = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                content += [{"type": "text", "text": encodable(text)}] if text.strip() else []
            case {"type": "image" | "document", "source": dict()}:
                copy = msgspec.json.decode(msgspec.json.encode(block))
                content.append(
                    {key: value for key, value in copy.items() if key != "cache_control"}
                )
            case _:
                raise ConfigError("A prompt's blocks can be text, images and documents.")
    if not content:
        raise ConfigError("The prompt is empty. Say what the agent should do.")
    return tuple(content)

"""Runs a caller's prompts in a session, for as long as their stream lives."""

import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import msgspec

from toolcrib.bridge import Host
from toolcrib.engine.hosted import Hosted
from toolcrib.engine.sessions import Sessions
from toolcrib.options import SessionOptions
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.errors import ConfigError, first_error
from toolcrib_actors.log.events import Json, RunFinished
from toolcrib_actors.redaction import encodable

Prompt: TypeAlias = str | list[dict[str, Any]] | AsyncIterable[dict[str, Any]] | None


async def in_session(sessions: Sessions, hosted: Hosted, prompt: Prompt, feed: Feed) -> None:
    with ending(feed):
        sessions.check_open()
        if last := await _run_all(sessions.core.host, hosted, prompt, feed):
            feed.put(last)


async def in_new_session(
    sessions: Sessions, overrides: SessionOptions, prompt: Prompt, feed: Feed
) -> None:
    with ending(feed):
        hosted = await sessions.start(overrides, feed)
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
        with feed.cancellable(), hosted.occupied_by(feed):
            message = await host.call(partial(anext, prompts, None))
        if message is None:
            break
        inner = message.get("message", message) if isinstance(message, Mapping) else {}
        feed.put(await hosted.run(content_of(inner.get("content", "")), feed))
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


@contextlib.contextmanager
def ending(feed: Feed) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        feed.error = first_error(error)
    finally:
        feed.end()

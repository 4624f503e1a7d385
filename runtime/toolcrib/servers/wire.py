"""Bytes from a server, turned into JSON within a size limit and without stalling the loop."""

import itertools
import json
import re
from typing import Any

import trio

from toolcrib_actors.link import LinkError
from toolcrib_search.pacing import paced

MAX_MESSAGE_BYTES = 256 * 2**20
LARGE_MESSAGE_BYTES = 256 * 2**10

_SURROGATES = re.compile(
    r"(\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|\\u[dD][89a-fA-F]\w\w", re.ASCII
)


class Lines:
    """Splits a stream of chunks at newlines."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes | bytearray) -> list[bytearray]:
        first, *others = chunk.split(b"\n")
        self.rest += first
        check_size(self.rest)
        if not others:
            return []
        *lines, self.rest = self.rest, *map(bytearray, others)
        return lines


def check_size(message: bytes | bytearray) -> None:
    if len(message) > MAX_MESSAGE_BYTES:
        limit = MAX_MESSAGE_BYTES // 2**20
        raise LinkError(f"It sent a message larger than {limit} MiB, which is the limit.")


async def decode(data: bytearray) -> Any:
    """The JSON value in `data`, or None."""
    if len(data) < LARGE_MESSAGE_BYTES:
        return _decode(data)
    return await trio.to_thread.run_sync(_decode, data)


def _decode(data: bytearray) -> Any:
    text = data.decode("utf-8-sig", errors="replace")
    if "\\ud" in text or "\\uD" in text:
        # JavaScript servers cut strings in the middle of an emoji, and half of one isn't text.
        text = _SURROGATES.sub(lambda match: match[1] or "\ufffd", text)
    turns = paced(itertools.count())

    def between_turns(value: Any) -> Any:
        next(turns)  # the parser would otherwise hold the GIL to the end
        return value

    try:
        return json.loads(
            text, object_hook=between_turns, parse_constant=lambda _: None, strict=False
        )
    except RecursionError:
        raise LinkError("It sent a message that is nested too deeply to read.") from None
    except ValueError:
        return None

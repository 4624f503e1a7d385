"""What a `Link` may raise, and how its lists are read.

Any other exception from a request means that the server may have acted on it. A dial attaches the
server's last words, as a note, to whatever exception ends it.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import trio

from toolcrib_actors.diagnostics import logger
from toolcrib_actors.errors import ClaudeSDKError, first_error
from toolcrib_actors.log.events import Json

MAX_ITEMS = 100_000
MAX_PAGES = 10_000
TIMEOUTS_PER_LIST = 10
"""Each page gets the server's timeout, and the whole list this many times as much."""


class LinkError(ClaudeSDKError):
    """A server failed, in the way that the message tells."""


class HandshakeError(LinkError):
    """The server was reached, but the opening exchange failed."""


class RefusedError(LinkError):
    """The server answered with an error. The link is still good."""


class NotDeliveredError(LinkError):
    """The link is lost and the request never reached the server, so another link may carry it."""


def cause_of(error: BaseException) -> str:
    error = first_error(error) if isinstance(error, Exception) else error
    if isinstance(error, LinkError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


async def every_page(
    fetch: Callable[[str | None], Awaitable[Json]], key: str, timeout: float
) -> list[Any]:
    items: list[Any] = []
    cursor = None
    seen = set()
    deadline = trio.current_time() + timeout * TIMEOUTS_PER_LIST
    for _ in range(MAX_PAGES):
        with trio.move_on_at(min(deadline, trio.current_time() + timeout)) as waiting:
            page = await fetch(cursor)
        if waiting.cancelled_caught:
            raise LinkError(f"It didn't list its {key} in time ({timeout:g} s a page).")
        if not isinstance(page.get(key), list):
            raise LinkError(f"Its answer holds no list of {key}.")
        items += page[key]
        if len(items) > MAX_ITEMS:
            raise LinkError(f"It lists more than {MAX_ITEMS:,} {key}, which is the limit.")
        if page.get("nextCursor") in (None, ""):
            return items
        cursor = str(page["nextCursor"])
        if cursor in seen:
            logger("connection").warning("a server repeated its cursor", listed=len(items))
            return items
        seen.add(cursor)
    raise LinkError(f"Its list of {key} has more than {MAX_PAGES:,} pages, which is the limit.")

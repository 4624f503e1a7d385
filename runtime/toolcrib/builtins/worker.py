"""Blocking work: how it reaches a thread, how it fails and how it is stopped."""

import time
from collections.abc import Callable

import trio

from toolcrib_actors.redaction import encodable
from toolcrib_actors.tools.output import Output

TIME_LIMIT = 20.0


async def in_thread(work: Callable[..., Output], *args: object) -> Output:
    """Work fails by raising `OSError`, or `ValueError` with a message for the model."""
    try:
        # Outside Trio's shared limit, so that slow searches can't hold up the writing of logs.
        return await trio.to_thread.run_sync(work, *args, limiter=trio.CapacityLimiter(1))
    except (OSError, ValueError) as error:
        return failure(error)


def failure(error: OSError | ValueError) -> Output:
    if isinstance(error, OSError) and error.strerror:
        where = f": {error.filename}" if error.filename else ""
        return Output.error(encodable(error.strerror + where))
    return Output.error(encodable(str(error)))


class Deadline:
    """A thread can't be interrupted, so loops check in."""

    def __init__(self) -> None:
        self._end = time.monotonic() + TIME_LIMIT

    def check(self) -> None:
        trio.from_thread.check_cancelled()
        if time.monotonic() >= self._end:
            raise TimeoutError(f"Stopped after {TIME_LIMIT:g} seconds.")

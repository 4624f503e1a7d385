"""Lets other threads in during long pure-Python work."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.0007


def paced(items: Iterable[T]) -> Iterator[T]:
    """Offers the GIL between items.

    A thread that wants it otherwise waits 5 ms each time, and an event loop wants it dozens of
    times in one round of a conversation.
    """
    since = time.perf_counter()
    for item in items:
        yield item
        if time.perf_counter() - since > _TURN_SECONDS:
            time.sleep(0)
            since = time.perf_counter()

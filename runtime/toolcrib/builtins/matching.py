"""The lines that a model's regular expression matches, found in bounded time and memory."""

import math
import re
from collections.abc import Iterator

from toolcrib.builtins.worker import Deadline

MATCH_SECONDS = 2.0
MAX_REPEATS = 100_000

# With one of these, a pattern may match a line and not the whole file, or take far longer on it.
_NEEDS_LINES = re.compile(r"\[\^|\\[AGZzWDP]|\(\?[^:]|[*+?}]\+")


class Matcher:
    """Uses `regex`, because `re` can't be stopped and holds the interpreter's lock meanwhile."""

    def __init__(self, pattern: str, *, ignore_case: bool, multiline: bool) -> None:
        import regex

        _check_size(pattern)
        flags = regex.MULTILINE | regex.IGNORECASE * ignore_case | regex.DOTALL * multiline
        try:
            self._regex = regex.compile(pattern, flags, cache_pattern=False)
        except Exception as error:  # Its parser fails in more ways than `regex.error`.
            raise ValueError(f"The pattern is not a valid regular expression: {error}.") from None
        self._multiline = multiline
        self._can_skim = not _NEEDS_LINES.search(pattern)

    def lines(self, text: str, deadline: Deadline) -> Iterator[int]:
        """Their indexes, in order."""
        if self._multiline:
            yield from self._spanned_lines(text, deadline)
        elif not self._can_skim or self._find(text):
            for index, line in enumerate(split_lines(text)):
                deadline.check()
                if self._find(line):
                    yield index

    def _spanned_lines(self, text: str, deadline: Deadline) -> Iterator[int]:
        position = line = unseen = 0
        while position < len(text) and (span := self._find(text, position)):
            deadline.check()
            start, end = span[0], max(span[1], span[0] + 1)
            first = line + text.count("\n", position, start)
            if start == len(text) and text.endswith("\n"):
                return
            last = first + text.count("\n", start, end - 1)
            yield from range(max(first, unseen), last + 1)
            position, line, unseen = end, first + text.count("\n", start, end), last + 1

    def _find(self, text: str, position: int = 0) -> tuple[int, int] | None:
        try:
            match = self._regex.search(text, position, concurrent=True, timeout=MATCH_SECONDS)
        except (TimeoutError, MemoryError):
            raise TimeoutError("Stopped: the pattern is too slow. Simplify it.") from None
        return match.span() if match else None


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _check_size(pattern: str) -> None:
    """Compiling has no timeout, and writes out every copy that `(a{1000}){1000}` asks for."""
    if re.search(r"(?<!\\)\(\?[\w-]*x", pattern):
        raise ValueError("The verbose flag (?x) is not supported. Write the pattern without it.")
    repeats = re.findall(r"(\)?)\{(\d+)", pattern)
    of_groups = math.prod(max(int(count), 1) for group, count in repeats if group)
    of_atoms = sum(int(count) for group, count in repeats if not group)
    if of_groups * (of_atoms + len(pattern)) > MAX_REPEATS:
        raise ValueError("The pattern's repeat counts are too large. Use * or + instead.")

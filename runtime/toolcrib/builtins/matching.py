"""The lines that a model's regular expression matches, found in bounded time and memory."""

import math
import re
from collections.abc import Iterator

from toolcrib.builtins.worker import Deadline

MATCH_SECONDS = 2.0
MAX_REPEATS = 100_000

# Most blocks hold no match, and one search of a block is far quicker than one for each line.
_BLOCK = 2**15
# With one of these, a pattern may match a line and not its block, or take far longer on the block.
_NEEDS_LINES = re.compile(r"\[\^|\\[AGZzWDP]|\(\?[^:]|[*+?}]\+")


class TooSlowError(Exception):
    """One search took more than `MATCH_SECONDS`."""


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
        return (self._spanned_lines if self._multiline else self._single_lines)(text, deadline)

    def _single_lines(self, text: str, deadline: Deadline) -> Iterator[int]:
        start = first = 0
        while start < len(text):
            deadline.check()
            end = text.find("\n", start + _BLOCK) + 1 or len(text)
            block = text[start:end]
            if not self._can_skim or self._find(block):
                for index, line in enumerate(split_lines(block), first):
                    deadline.check()
                    if self._find(line):
                        yield index
            start, first = end, first + block.count("\n")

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
            raise TooSlowError from None
        return match.span() if match else None


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _check_size(pattern: str) -> None:
    """Compiling has no timeout, and writes out every copy that `(a{999}){999}` or `(a+)+` needs."""
    syntax = re.sub(r"\\.", "_", pattern)
    if re.search(r"\(\?(?:[R&+\d]|-\d|P[>&]|[\w-]*[xr])", syntax):
        raise ValueError("Recursion and the flags x and r are not supported. Do without them.")
    # As if every group were nested in the next, which can only overestimate.
    copies = math.prod(int(n or 1) + 1 for n in re.findall(r"\)(?:\+|\{(\d+))", syntax))
    length = len(syntax) + sum(map(int, re.findall(r"[^)]\{(\d+)", syntax)))
    if copies * length > MAX_REPEATS:
        raise ValueError("The pattern repeats too much. Use * in place of large counts and (...)+.")

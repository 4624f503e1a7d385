"""Wildcards, as regular expressions that never backtrack far.

Patterns come from models and from files, and a match can't be interrupted. The usual translation
takes exponential time on `*a*a*a*a*b`; this one commits to the first place where each piece fits.
"""

import re
from collections.abc import Sequence

MAX_ALTERNATIVES = 64

_TOKEN = re.compile(r"\\.|\[[!^]?+.[^]]*\]|.", re.DOTALL)
_INNERMOST_BRACES = re.compile(r"(?<!\\)\{([^{},]*,[^{}]*)\}")


def text_regex(pattern: str) -> str:
    r"""`*` stands for any text, and `\*` for a star."""
    pieces = re.split(r"(?<!\\)\*", pattern)
    return _with_gaps([re.escape(piece.replace(r"\*", "*")) for piece in pieces], "(?s:.)")


def path_regex(pattern: str) -> str:
    """`*`, `?`, `[a-z]` and `**`, for a full match of a relative path with a slash at its end."""
    runs = [""]
    for segment in pattern.split("/"):
        if segment == "**":
            runs.append("")
        elif segment not in ("", "."):
            runs[-1] += _segment_regex(segment) + "/"
    return _with_gaps(runs, "(?:[^/]*/)")


def compile_paths(pattern: str, *, ignore_case: bool = False) -> re.Pattern[str]:
    """Like `path_regex`, with `{a,b}` too. Raises `ValueError` for a malformed pattern."""
    either = "|".join(path_regex(option) for option in _expand_braces(pattern))
    return re.compile(either, re.IGNORECASE if ignore_case else 0)


def split_literal(pattern: str) -> tuple[str, str]:
    """The folders before the first wildcard, and the rest."""
    wildcard = re.search(r"[*?[{\\]|\Z", pattern)
    assert wildcard
    cut = pattern.rfind("/", 0, wildcard.start()) + 1
    return pattern[:cut], pattern[cut:]


def at_any_depth(pattern: str) -> str:
    """As in `.gitignore`, a pattern with no slash before its end matches in every folder."""
    return pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"


def _expand_braces(pattern: str) -> list[str]:
    done: list[str] = []
    pending = [pattern]
    while pending:
        text = pending.pop()
        if braces := _INNERMOST_BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            pending += [before + option + after for option in braces[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ValueError(f"the braces give more than {MAX_ALTERNATIVES} alternatives")
    return done


def _segment_regex(segment: str) -> str:
    pieces = [""]
    for token in _TOKEN.findall(segment):
        if token == "*":
            pieces.append("")
        elif token == "?":
            pieces[-1] += "[^/]"
        elif token.startswith("[") and len(token) > 1:
            pieces[-1] += _class_regex(token[1:-1])
        else:
            pieces[-1] += re.escape(token[-1])
    return _with_gaps(pieces, "[^/]")


def _class_regex(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for low, high in re.findall(r"(.)(?:-(.))?", body[negated:], re.DOTALL):
        if high and high < low:
            raise ValueError(f"the range {low}-{high} runs backwards")
        members += f"{re.escape(low)}-{re.escape(high or low)}"
    return f"(?!/)[{'^' * negated}{members}]"


def _with_gaps(pieces: Sequence[str], filler: str) -> str:
    """The pieces in order, with any number of fillers between them."""
    if len(pieces) == 1:
        return pieces[0]
    first, *middle, last = pieces
    return first + "".join(f"(?>{filler}*?{piece})" for piece in middle) + f"{filler}*{last}"

"""Bash rules. Neither side parses the shell: approval is strict and denial is generous."""

import re

from toolcrib.permissions.globs import text_regex

# A word in which the shell can neither run, expand a variable, redirect nor start a comment.
_WORD = r"""(?:[^\s;&|<>()$`#'"\\]|\\.|'[^']*'|"(?:[^"$`\\]|\\.)*+")++"""
_SIMPLE_COMMAND = re.compile(rf"[ \t]*+(?:{_WORD}[ \t]*+)++")


def is_simple(command: str) -> bool:
    """One command, with no substitution or redirection."""
    # Quoted ones count too, because `printf -v 'a[$(id)]'` and `test -v` evaluate them.
    substitutes = re.search(r"\$[({]|`", _unquoted(command))
    return not substitutes and _SIMPLE_COMMAND.fullmatch(command) is not None


def has_wildcard(pattern: str) -> bool:
    return re.search(r"(?<!\\)\*", pattern) is not None


def approves(pattern: str, command: str) -> bool:
    if not has_wildcard(pattern):
        return command.strip(" \t\n") == pattern.replace(r"\*", "*")
    if not is_simple(command):
        return False
    pattern, command = (" ".join(re.findall(_WORD, text)) for text in (pattern, command))
    spellings = (pattern, pattern.removesuffix(" *"))
    return any(re.fullmatch(text_regex(spelling), command) for spelling in spellings)


def forbids(pattern: str, command: str) -> bool:
    """Whether the pattern's words come in order in some part of the command.

    That finds `git push` behind `sudo`, inside `sh -c '...'` and in `/usr/bin/git -C . push`.
    """
    # Each word stands between spaces of its own, and a path is followed by its last part.
    parts = [
        "".join(f" {word}  {word.split('/')[-1]} " if "/" in word else f" {word} " for word in part)
        for part in _parts(command)
    ]
    wanted = ("*".join(f" {word} " for word in part if word != "*") for part in _parts(pattern))
    return all(any(map(re.compile(text_regex(f"*{each}*")).fullmatch, parts)) for each in wanted)


def _unquoted(text: str) -> str:
    return re.sub(r"""\\\n|['"\\]""", "", text)


def _parts(command: str) -> list[list[str]]:
    parts = set(re.split(r"[;|\n]|&&", _unquoted(command)))
    return [re.findall(r"[^\s&<>(){}$`=,]+|\S", part) for part in parts]

"""The Edit and Write tools. They work on bytes, so what they don't change stays as it was."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import defaultdict, deque
from pathlib import Path

from toolcrib.builtins import files
from toolcrib.builtins.worker import Deadline
from toolcrib.permissions.paths import resolve, target
from toolcrib_actors.log.events import Json
from toolcrib_actors.redaction import encodable
from toolcrib_actors.tools.output import Output

LF, CRLF = b"\n", b"\r\n"
_UNREADABLE = "\N{REPLACEMENT CHARACTER}".encode()


def edit(cwd: Path, input: Json) -> Output:
    path = resolve(target("Edit", input, cwd))
    old, new = (input[key].encode().replace(CRLF, LF) for key in ("old_string", "new_string"))
    if not old:
        raise ValueError("old_string is empty. Write creates a file or replaces all of it.")
    if old == new:
        raise ValueError("old_string and new_string are the same, so there is nothing to change.")
    with files.locked(path):
        data = files.read_text_bytes(path)
        edited, count = _substitute(data, old, new, everywhere=input.get("replace_all", False))
        files.replace(path, edited)
    return Output.text(encodable(f"Replaced {count} occurrence{'s' * (count > 1)} in {path}."))


def write(cwd: Path, input: Json) -> Output:
    path = resolve(target("Write", input, cwd))
    content = input["content"].encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path):
        existed = path.exists()
        files.replace(path, _in_style_of(files.read_whole(path), content) if existed else content)
    return Output.text(encodable(f"{'Replaced' if existed else 'Created'} {path}."))


def _substitute(data: bytes, old: bytes, new: bytes, *, everywhere: bool) -> tuple[bytes, int]:
    """Finds `old` in the text as Read shows it, without carriage returns."""
    flat = data.replace(CRLF, LF)
    found = flat.find(old)
    if found < 0:
        hint = " Leave out any \ufffd: it marks bytes that are not UTF-8." * (_UNREADABLE in old)
        raise ValueError(f"old_string is not in the file. Read it and copy the text exactly.{hint}")
    if not everywhere and flat.find(old, found + 1) >= 0:
        raise ValueError(
            f"old_string occurs {max(flat.count(old), 2)} times. "
            "Add some of the text around the one to change, or set replace_all."
        )
    count = flat.count(old)
    if len(data) + count * (len(new) - len(old)) > files.MAX_BYTES:
        raise ValueError(f"The result would be larger than {files.MAX_BYTES // 2**20} MiB.")

    crlfs = [match.start() - index for index, match in enumerate(re.finditer(CRLF, data))]
    deadline = Deadline()
    edited = bytearray()
    done, line_end = 0, -1
    while found >= 0:
        deadline.check()
        start, end = (at + bisect_left(crlfs, at) for at in (found, found + len(old)))
        if line_end < start:
            line_end = at if (at := data.find(LF, start)) >= 0 else len(data)
            ending = _ending(data, line_end)
        edited += data[done:start] + _with_line_ends(new, data[start:end], ending)
        done, found = end, flat.find(old, found + len(old))
    return bytes(edited + data[done:]), count


def _in_style_of(old: bytes, new: bytes) -> bytes:
    if _UNREADABLE in new and _UNREADABLE not in old and _UNREADABLE in _as_read(old):
        raise ValueError("The file has bytes that are not UTF-8, which this would lose. Use Edit.")
    if CRLF not in new:  # Content that spells out its line ends means them.
        new = _with_line_ends(new, old.removeprefix(BOM_UTF8), _ending(old, old.find(LF)))
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if old.startswith(BOM_UTF8) else new


def _as_read(data: bytes) -> bytes:
    return data.decode(errors="replace").encode()


def _ending(data: bytes, position: int) -> bytes:
    """The last line end up to `position`."""
    return CRLF if data.endswith(CRLF, 0, data.rfind(LF, 0, position + 1) + 1) else LF


def _with_line_ends(new: bytes, old: bytes, ending: bytes) -> bytes:
    """A line that is kept, or changed in place, keeps its end. A new one follows the line above."""
    if ending == LF and CRLF not in old:
        return new
    old_lines = old.split(LF)[:-1]
    by_position = [CRLF if line.endswith(b"\r") else LF for line in old_lines]
    by_text: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for line, old_ending in zip(old_lines, by_position, strict=True):
        by_text[line.removesuffix(b"\r")].append(old_ending)
    *lines, last = new.split(LF)
    result = bytearray()
    for position, line in enumerate(lines):
        if known := by_text.get(line):
            ending = known.popleft()
        elif len(lines) == len(old_lines):
            ending = by_position[position]
        result += line + ending
    return bytes(result + last)

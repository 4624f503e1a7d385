"""Text from models, servers and files, made safe to show. Cheap to import."""

import json
import shutil
import textwrap

# Controls, line and paragraph separators, bidi controls, characters that hide text, surrogates.
_HIDDEN = (
    *((0x00, 0x08), (0x0B, 0x1F), (0x7F, 0x9F)),
    *((0x2028, 0x202E), (0x2066, 0x2069), (0x061C, 0x061C), (0x200E, 0x200F)),
    *((0x200B, 0x200B), (0x2060, 0x2064), (0xFEFF, 0xFEFF), (0xE0000, 0xE007F)),
    (0xD800, 0xDFFF),
)
_VISIBLE = {
    code: ascii(chr(code))[1:-1] for first, last in _HIDDEN for code in range(first, last + 1)
}


def plain(text: str) -> str:
    """Spells out whatever a terminal would obey or hide. Newlines and tabs stay."""
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def one_line(text: str, limit: int | None = None) -> str:
    """The same on a single line, cut to `limit` characters."""
    line = plain(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else f"{line[: limit - 1]}…"


def width() -> int:
    return shutil.get_terminal_size((100, 0)).columns


def print_wrapped(text: str, indent: int = 0, max_lines: int | None = None) -> None:
    margin = " " * indent
    wrapper = textwrap.TextWrapper(
        max(width(), indent + 20), margin, margin, max_lines=max_lines, placeholder="…"
    )
    wrapper.break_on_hyphens = False
    print(wrapper.fill(one_line(text)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_json(value: object) -> None:
    """One line of ASCII, in which no terminal finds anything to obey."""
    print(json.dumps(value), flush=True)

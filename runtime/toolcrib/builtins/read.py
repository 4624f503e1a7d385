"""The Read tool."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path

from toolcrib.builtins import files
from toolcrib.builtins.worker import Deadline
from toolcrib.permissions.paths import resolve, target
from toolcrib_actors.log.events import Json
from toolcrib_actors.tools.output import Output
from toolcrib_actors.tools.results import tool_output

DEFAULT_LINES = 2000
MAX_LINE = 2000
MAX_PAGE = 50_000
MAX_IMAGE = 5 * 2**20

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


def read(cwd: Path, input: Json) -> Output:
    path = resolve(target("Read", input, cwd))
    if kind := _IMAGES.get(path.suffix.lower()):
        return _image(path, kind)
    with files.open_text(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", errors="replace", newline="\n")
        first = max(int(input.get("offset", 1)), 1)
        return Output.text(_page(_lines(text), first, input.get("limit", DEFAULT_LINES)))


def _image(path: Path, kind: str) -> Output:
    data = base64.b64encode(files.read_whole(path, MAX_IMAGE)).decode()
    return tool_output({"content": [{"type": "image", "data": data, "mimeType": f"image/{kind}"}]})


def _lines(text: io.TextIOBase) -> Iterator[str]:
    """Holds little at a time, however long a line is."""
    deadline = Deadline()
    while line := text.readline(MAX_LINE + 2):
        deadline.check()
        shown = line.removesuffix("\n").removesuffix("\r")
        yield shown if len(shown) <= MAX_LINE else f"{shown[:MAX_LINE]} [line cut]"
        while line and not line.endswith("\n"):
            deadline.check()
            line = text.readline(2**20)


def _page(lines: Iterator[str], first: int, limit: int) -> str:
    page: list[str] = []
    size = number = 0
    for number, line in enumerate(lines, 1):
        if number < first:
            continue
        row = f"{number}\t{line}"
        size += len(row) + 1
        if len(page) >= limit or size > MAX_PAGE:
            page.append(f"[There is more: continue with offset={number}.]")
            break
        page.append(row)
    if page:
        return "\n".join(page)
    return f"[The file ends at line {number}.]" if number else "[The file is empty.]"

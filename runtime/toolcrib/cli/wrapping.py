"""Breaks streamed text at spaces, where a terminal would break it in mid-word."""

import re

from rich.cells import cell_len

_LONGEST_HELD = 40


class Wrapper:
    """Holds back a word until its end is known. Fenced code is left alone, to be copied."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._line = self._held = ""
        self._in_code = False

    def feed(self, text: str) -> str:
        *pieces, self._held = re.findall(r"\n|[^\S\n]*\S+|[^\S\n]+", self._held + text) or [""]
        # Some scripts have no spaces to wait for.
        if self._held == "\n" or len(self._held) > _LONGEST_HELD:
            pieces, self._held = [*pieces, self._held], ""
        return "".join(map(self._place, pieces))

    def rest(self) -> str:
        return self._place(self._held)

    def _place(self, piece: str) -> str:
        if piece == "\n":
            self._in_code ^= self._line.lstrip().startswith("```")
            self._line = ""
            return piece
        breakable = not self._in_code and piece[:1].isspace() and self._line.strip()
        if breakable and cell_len(self._line + piece) > self._width:
            self._line = piece.lstrip()
            return f"\n{self._line}"
        self._line += piece
        return piece

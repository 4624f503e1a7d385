"""Keeps configured secrets out of text that is logged or shown to the model."""

import json
import re
import threading
from collections.abc import Iterable
from itertools import chain
from urllib.parse import quote, quote_plus

from toolcrib_actors.tools.output import Output

MIN_SECRET = 8
"""Shorter values, such as `true` or a port number, also occur in ordinary text."""
REDACTED = "[redacted]"

_SURROGATE = re.compile("[\ud800-\udfff]")
_RECENT = 32


class Redactor:
    """Replaces its own secrets and its parent's, including any added later."""

    def __init__(self, secrets: Iterable[str] = (), parent: "Redactor | None" = None) -> None:
        self._parent = parent
        self._spellings: frozenset[str] = frozenset()
        self._recent: tuple[str, ...] = ()
        self._adding = threading.Lock()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        new = [_spellings(secret) for secret in secrets if len(secret) >= MIN_SECRET]
        with self._adding:
            self._spellings = self._spellings.union(*new)

    def add_passing(self, secret: str) -> None:
        """For a token in use now. Only the latest are kept, since there may be one a request."""
        if len(secret) >= MIN_SECRET and secret not in self._recent:
            with self._adding:
                self._recent = (secret, *self._recent[: _RECENT - 1])

    def __call__(self, text: str) -> str:
        text = encodable(text)
        for secret in sorted(self._found_in(text), key=lambda found: (-len(found), found)):
            text = text.replace(secret, REDACTED)
        return text

    def output(self, output: Output) -> Output:
        content = tuple(
            {**block, "text": self(block["text"])} if block["type"] == "text" else block
            for block in output.content
        )
        return Output(content, output.outcome)

    def _found_in(self, text: str) -> list[str]:
        found = [spelling for spelling in chain(self._spellings, self._recent) if spelling in text]
        return found + self._parent._found_in(text) if self._parent else found


def encodable(text: str) -> str:
    """Joins surrogate pairs and replaces lone surrogates, which JSON can spell and UTF-8 can't."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _spellings(secret: str) -> set[str]:
    secret = encodable(secret)
    escaped = {json.dumps(secret, ensure_ascii=only)[1:-1] for only in (True, False)}
    quoted = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    return {
        secret,
        *escaped,
        *(spelling.replace("/", "\\/") for spelling in escaped),
        *quoted,
        *(re.sub("%..", lambda code: code[0].lower(), spelling) for spelling in quoted),
    }

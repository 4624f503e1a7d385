"""What a failed attempt means: try again, or which error to raise."""

import json
import random
import re
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from toolcrib_actors.errors import (
    MediaRejectedError,
    ModelError,
    PromptTooLongError,
    ReferencesRejectedError,
    ThinkingRejectedError,
)

MAX_RETRY_AFTER = 60
FIRST_DELAY = 0.25
MAX_DELAY = 8
MAX_ERROR_CHARS = 2_000

_STREAM_STATUSES = {
    "invalid_request_error": 400,
    "validationException": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "throttlingException": 429,
    "serviceUnavailableException": 503,
    "overloaded_error": 529,
}
_TOO_LONG = re.compile(r"(prompt|input) is too long|exceed context limit", re.I)
_THINKING = re.compile(
    r"Invalid `\w+` in `(redacted_)?thinking` block|thinking` blocks .* cannot be modified"
)
_MEDIA = re.compile(r"\b(images?|documents?|pdf)\b", re.I)
_NAMES_SEARCH = re.compile(
    r"\b(tool[ _-]search|tool_reference|defer_loading|advanced-tool-use|invalid beta flag)", re.I
)
# The API says these when it does support references, and we used them wrongly.
_MISUSE = re.compile(
    r"At least one tool must have defer_loading|cannot have both defer_loading"
    r"|not found in available tools|tool_reference\.tool_name|defer_loading: Input should be"
)


class Transient(ModelError):
    """A failure that another attempt may not meet."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message, status)
        self.wait = wait


class Stalled(Transient):
    """Each of these took the whole idle deadline."""


class Discarded(Transient):
    """A turn that was finished, and paid for, but can't be used."""


_MOST_RETRIES: dict[type[Transient], int] = {Stalled: 2, Discarded: 1}


class Retries:
    """One request's budget."""

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._failures: Counter[type[Transient]] = Counter()

    def delay_after(self, failure: Transient) -> float:
        """Seconds to wait before the next attempt. Raises when there is to be none."""
        kind = type(failure)
        self._failures[kind] += 1
        attempts = self._failures.total()
        if failure.wait is not None and failure.wait > MAX_RETRY_AFTER:
            raise ModelError(
                f"{failure} (the API asks for a wait of {failure.wait:.0f} s, and the most "
                f"that toolcrib waits is {MAX_RETRY_AFTER} s: try again then)",
                failure.status,
            ) from None
        if attempts > self._allowed or self._failures[kind] > _MOST_RETRIES.get(kind, attempts):
            note = f" (tried {attempts} times)" if attempts > 1 else ""
            raise ModelError(f"{failure}{note}", failure.status) from None
        if failure.wait is not None:
            return failure.wait
        backoff = min(FIRST_DELAY * 2.0 ** min(attempts - 1, 16), MAX_DELAY)
        return backoff * random.uniform(0.75, 1)


def stream_status(error_type: str) -> int:
    """The status that an error in mid-stream would have had, had it come first."""
    return _STREAM_STATUSES.get(error_type, 500)


def error_text(body: str) -> str:
    """The message in an error's body, as the API, Bedrock, Google or a gateway nests it."""
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case (
                {"error": {"message": str(text)}}
                | [{"error": {"message": str(text)}}]
                | {"message": str(text)}
            ):
                return text
    return body


def classify(status: int, text: str, headers: Mapping[str, str], defers_tools: bool) -> ModelError:
    shown = " ".join(text[:MAX_ERROR_CHARS].split())
    message = f"API error {status}: {shown}"
    refused = status in (400, 422)
    if status == 413 or (refused and _TOO_LONG.search(text)):
        return PromptTooLongError(message, status)
    if refused and _THINKING.search(text):
        return ThinkingRejectedError(message, status)
    if refused and defers_tools and _NAMES_SEARCH.search(text) and not _MISUSE.search(text):
        return ReferencesRejectedError(message, status)
    if refused and _MEDIA.search(text):
        return MediaRejectedError(message, status)
    passing = status in (408, 409, 429) or status >= 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        return Transient(message, status, _retry_after(headers))
    return ModelError(message, status)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    with suppress(ValueError, OverflowError):
        when = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(when.timestamp() - time.time(), 0)
    return None

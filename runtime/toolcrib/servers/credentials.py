"""Which parts of a server's entry are secrets.

Whatever is named here is also cut from tool output, so an ordinary value must not be: a server
started on `/srv/repo` has to be able to say `/srv/repo`. A value counts when its name says so, or
when it looks random.
"""

import base64
import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote, unquote_plus, urlsplit

_SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|passphrase|credential|cookie|signature|key|authorization)s?"
    r"(_|$)|(^|_)(auth|bearer|pass|pat|pwd?|sig|jwt|dsn|session)(_|$)"
)
_ABOUT_A_SECRET = re.compile(
    r"_(file|path|dir|url|uri|endpoint|type|mode|method|name|header|provider|user(name)?)$"
    r"|(project|space|sort|primary|partition)_key$|(max|num)_tokens$"
)
_IDENTIFIER = re.compile(r"(^|_)(id|sha|commit|tenant|subscription)$")
_PATH = re.compile(r"(~|\.{1,2})?(/[\w.@ -]+)+/?")
_URL = re.compile(r"[a-z][a-z0-9+.-]{0,30}://\S+", re.IGNORECASE)
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|apikey) +(\S+)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([\w.-]+)(?:=|:(?!//) *)(.+)", re.DOTALL)
_ORDINARY_HEADER = re.compile(
    r"accept.*|content-.*|user-agent|host|origin|referer|cache-control"
    r"|.*-(id|version|region|env|environment|mode|toolsets|tools|readonly)",
    re.IGNORECASE,
)


def in_value(name: str, value: str) -> Iterator[str]:
    """The secrets in a variable, flag or field called `name`, which may be empty."""
    if _names_a_secret(name) and not _is_path(value):
        yield value
    if scheme := _SCHEME.fullmatch(value):
        if name or _looks_random(scheme[1]):
            yield from (value, scheme[1])
    elif urls := _URL.findall(value):
        for url in urls:
            yield from in_url(url)
    elif value.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            for key, inner in json.loads(value).items():
                yield from in_value(key, inner if isinstance(inner, str) else json.dumps(inner))
    elif _looks_random(value) and not _is_path(value) and not _IDENTIFIER.search(_words(name)):
        yield value
    for part in re.split(r"[;\s]+", value):
        pair = _ASSIGNMENT.fullmatch(part)
        if pair and _names_a_secret(pair[1]) and not _is_path(pair[2]):
            yield pair[2]


def in_header(name: str, value: str) -> Iterator[str]:
    # A plain word, such as "production", has to be named a secret.
    if not _ORDINARY_HEADER.fullmatch(name) and not value.isalpha():
        yield value
    yield from in_value(name, value)


def in_arguments(arguments: Sequence[str]) -> Iterator[str]:
    for before, argument in itertools.pairwise(["", *arguments]):
        name = before if before.startswith("-") and "=" not in before else ""
        if argument.startswith("-"):
            name, _, argument = argument.partition("=")
        if pair := _ASSIGNMENT.fullmatch(argument):  # -e TOKEN=x, or --header "Authorization: x"
            yield from in_value(pair[1], pair[2])
        yield from in_value(name, argument)


def in_url(url: str) -> Iterator[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    user, password = parts.username or "", parts.password or ""
    if user or password:
        yield from (password or user, unquote(password or user))
        yield base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
    yield from filter(_looks_random, [user, *parts.path.split("/")])
    for pair in parts.query.split("&"):
        name, _, value = pair.partition("=")
        if _names_a_secret(name) or not re.fullmatch(r"[A-Za-z,_]*|[\d.-]{1,10}", value):
            yield from (value, unquote_plus(value))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()


def _names_a_secret(name: str) -> bool:
    words = _words(name)
    return bool(_SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def _is_path(value: str) -> bool:
    # Base64 can start with a slash too.
    return bool(_PATH.fullmatch(value)) and (len(value) < 24 or not _is_base64(value))


def _is_base64(value: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Z])[A-Za-z0-9/]+", value))


def _looks_random(value: str) -> bool:
    """One word with a long run in which letters and digits keep alternating, or a UUID."""
    if not re.fullmatch(r"[\w.~+/=-]{16,}", value):
        return False
    if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", value, re.IGNORECASE):
        return True
    runs = re.findall(r"[A-Za-z0-9]{16,}", value)
    return any(len(re.findall(r"\d+|\D+", run)) >= 4 for run in runs)

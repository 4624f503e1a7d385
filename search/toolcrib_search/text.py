"""Turns prose and identifiers, in any script, into search terms."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

from toolcrib_search.vocabulary import STOP_WORDS

# Scripts written without spaces, or with long glued words: Thai, Lao, Myanmar, Khmer and CJK.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]{{1,48}}")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_HUMP = re.compile(
    r"(?<=[a-zа-я0-9])(?=[A-ZА-Я])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])|(?<=[a-z]{3})(?=[0-9])"
)
_NOT_WORD = re.compile(r"[\W_]+")
_HEBREW_PREFIX = re.compile("^[והבלמשכ](?=...)")
_HEBREW_ENDING = re.compile("(?<=...)(ים|ות|ה|ת)$")
_HEBREW_FINALS = str.maketrans("ךםןףץ", "כמנפצ")

# Without their own caches the stemmers hold no state between calls, so threads can share them.
_ENGLISH = Stemmer.Stemmer("english", 0)
_RUSSIAN = Stemmer.Stemmer("russian", 0)


def terms(text: str) -> list[str]:
    """Stemmed words in order, without stop words."""
    return list(chain.from_iterable(map(_token_terms, _tokens(text))))


def words(text: str) -> list[str]:
    """Lower-case words, with identifiers split."""
    return [part.casefold() for token in _tokens(text) for part in _HUMP.split(token)]


def squash(name: str) -> str:
    """What `createIssue`, `create_issue` and `Create issue` have in common."""
    return _NOT_WORD.sub("", name).casefold()


def english_stems(words: list[str]) -> list[str]:
    """`stem` for many ASCII words at once."""
    return list(_ENGLISH.stemWords(words))


def stem(word: str) -> str:
    if "а" <= word[0] <= "ё":
        return str(_RUSSIAN.stemWord(word))
    if not word.isascii():
        word = _without_marks(unicodedata.normalize("NFD", word)) or word
    return str(_ENGLISH.stemWord(word))


def _tokens(text: str) -> list[str]:
    if not text.isascii():
        text = _without_marks(unicodedata.normalize("NFKC", text))
    return _TOKEN.findall(text)


def _without_marks(text: str) -> str:
    marks = {ord(c): None for c in set(text) if unicodedata.category(c).startswith("M")}
    return text.translate(marks) if marks else text


@lru_cache(maxsize=16_384)
def _token_terms(token: str) -> tuple[str, ...]:
    if _IS_UNSPACED.match(token):
        return tuple(a + b for a, b in pairwise(token)) or (token,)
    if "א" <= token[0] <= "ת":
        return _hebrew_terms(token)
    parts = _HUMP.split(token)
    if len(parts) == 2 and token[0].isupper():
        parts.append(token)  # product names are also typed as one lower-case word
    return tuple(stem(word) for word in map(str.casefold, parts) if word not in STOP_WORDS)


def _hebrew_terms(word: str) -> tuple[str, ...]:
    """Particles are glued to the front, and look like any first letter: keep each reading."""
    once = _HEBREW_PREFIX.sub("", word)
    readings = (word, once, _HEBREW_PREFIX.sub("", once))
    stems = (_HEBREW_ENDING.sub("", reading).translate(_HEBREW_FINALS) for reading in readings)
    return tuple(dict.fromkeys(stems))

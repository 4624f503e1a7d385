"""An MCP server whose tools are pure standard-library functions, with their own docstrings.

It runs as a script and imports nothing else, so it starts at once. Its argument names a shelf.
"""

import base64
import calendar
import cmath
import decimal
import difflib
import fnmatch
import html
import inspect
import json
import math
import operator
import posixpath
import shlex
import statistics
import string
import sys
import textwrap
import unicodedata
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """A kind of argument. The client checks the schema, whose bounds keep every call quick."""

    schema: Json
    example: object
    convert: Callable[[Any], object] = lambda value: value


@dataclass(frozen=True)
class Tool:
    function: Callable[..., object]
    parameters: dict[str, Kind]

    def definition(self, name: str) -> Json:
        properties = {
            key: kind.schema | {"examples": [kind.example]} for key, kind in self.parameters.items()
        }
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return {"name": name, "description": inspect.getdoc(self.function), "inputSchema": schema}

    def __call__(self, given: Json) -> str:
        value = self.function(*(kind.convert(given[key]) for key, kind in self.parameters.items()))
        return value.decode() if isinstance(value, bytes) else str(value)


def whole(least: int, most: int, example: int) -> Kind:
    return Kind({"type": "integer", "minimum": least, "maximum": most}, example)


def text(example: str, convert: Callable[[Any], object] = str) -> Kind:
    return Kind({"type": "string", "maxLength": 1000}, example, convert)


def family(label: str, owner: object, names: str, **parameters: Kind) -> dict[str, Tool]:
    """Functions of `owner` that take the same arguments."""
    return {
        f"{label}_{name.rstrip('_')}": Tool(getattr(owner, name), parameters)
        for name in names.split()
    }


REAL = Kind({"type": "number"}, 1, float)
REALS = Kind({"type": "array", "items": {"type": "number"}, "maxItems": 1000}, [1, 2, 4])
COUNT, YEAR, MONTH = whole(0, 1000, 7), whole(1, 9999, 2028), whole(1, 12, 2)
COMPLEX, DECIMAL = text("2+3j", complex), text("10", decimal.Decimal)
TEXT, CHARACTER, PATH = text("a tool crib"), text("7"), text("/usr/lib/a.txt")
BYTES, DATE = text("a tool crib", str.encode), text("2028-02-29", date.fromisoformat)
WORDS = Kind({"type": "array", "items": {"type": "string"}, "maxItems": 1000}, ["saw", "awl"])
SET = Kind(WORDS.schema, WORDS.example, set)
EXACT = decimal.Context(prec=28)

# fmt: off
NUMBERS = (
    family("math", math, "acos acosh asin asinh atan cbrt ceil cos cosh degrees erf erfc exp exp2 "
           "expm1 fabs floor frexp gamma isfinite isinf isnan lgamma log log10 log1p log2 modf "
           "radians sin sinh sqrt tan tanh trunc ulp", x=REAL)
    | family("math", math, "atan2 copysign fmod hypot isclose nextafter pow remainder",
             a=REAL, b=REAL)
    | family("math", math, "factorial isqrt", n=COUNT)
    | family("math", math, "comb gcd lcm perm", n=COUNT, k=COUNT)
    | family("math", math, "fsum prod", values=REALS)
    | family("math", math, "dist", p=REALS, q=REALS)
    | family("complex", cmath, "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan "
             "log log10 phase polar sin sinh sqrt tan tanh", z=COMPLEX)
    | family("complex", cmath, "rect", r=REAL, phi=REAL)
    | family("statistics", statistics, "fmean geometric_mean harmonic_mean mean median "
             "median_grouped median_high median_low mode multimode pstdev pvariance quantiles "
             "stdev variance", data=REALS)
    | family("statistics", statistics, "correlation covariance linear_regression", x=REALS, y=REALS)
    | family("decimal", EXACT, "abs exp is_finite is_infinite is_nan is_normal is_signed is_zero "
             "ln log10 logb minus next_minus next_plus normalize number_class plus sqrt "
             "to_eng_string to_integral_value to_sci_string", x=DECIMAL)
    | family("decimal", EXACT, "add compare copy_sign divide divide_int divmod max max_mag min "
             "min_mag multiply next_toward power quantize remainder remainder_near same_quantum "
             "scaleb subtract", a=DECIMAL, b=DECIMAL)
    | family("operator", operator, "add eq floordiv ge gt le lt mod mul ne sub truediv",
             a=REAL, b=REAL)
    | family("operator", operator, "and_ lshift or_ rshift xor", a=COUNT, b=COUNT)
    | family("int", int, "bit_count bit_length", n=COUNT)
    | family("float", float, "as_integer_ratio hex is_integer", x=REAL)
)
TEXTS = (
    family("str", str, "capitalize casefold expandtabs isalnum isalpha isascii isdecimal isdigit "
           "isidentifier islower isnumeric isprintable isspace istitle isupper lower lstrip rstrip "
           "split splitlines strip swapcase title upper", text=TEXT)
    | family("str", str, "count endswith find partition removeprefix removesuffix rfind rpartition "
             "rsplit startswith", text=TEXT, part=TEXT)
    | family("str", str, "center ljust rjust zfill", text=TEXT, width=COUNT)
    | family("str", str, "join", separator=TEXT, parts=WORDS)
    | family("str", str, "replace", text=TEXT, old=TEXT, new=TEXT)
    | family("string", string, "capwords", text=TEXT)
    | family("textwrap", textwrap, "fill shorten wrap", text=TEXT, width=COUNT)
    | family("textwrap", textwrap, "dedent", text=TEXT)
    | family("textwrap", textwrap, "indent", text=TEXT, prefix=TEXT)
    | family("base64", base64, "a85encode b16encode b32encode b32hexencode b64encode b85encode "
             "urlsafe_b64encode", text=BYTES)
    | family("base64", base64, "b64decode urlsafe_b64decode", text=text("Y3JpYg=="))
    | family("html", html, "escape unescape", text=TEXT)
    | family("url", urllib.parse, "parse_qs parse_qsl quote quote_plus unquote unquote_plus "
             "urldefrag urlparse urlsplit", text=text("https://example.com/?a=1"))
    | family("url", urllib.parse, "urljoin", base=text("https://example.com/"), url=PATH)
    | family("unicode", unicodedata, "bidirectional category combining decimal decomposition digit "
             "east_asian_width mirrored name numeric", character=CHARACTER)
    | family("unicode", unicodedata, "lookup", name=text("HAMMER"))
    | family("unicode", unicodedata, "is_normalized normalize", form=text("NFC"), text=TEXT)
    | family("path", posixpath, "basename dirname isabs normpath split splitext", path=PATH)
    | family("path", posixpath, "commonpath commonprefix", paths=WORDS)
    | family("shell", shlex, "quote split", text=TEXT)
    | family("shell", shlex, "join", words=WORDS)
    | family("glob", fnmatch, "fnmatchcase", name=PATH, pattern=text("*.txt"))
    | family("difflib", difflib, "get_close_matches", word=TEXT, possibilities=WORDS)
    | family("set", set, "difference intersection isdisjoint issubset issuperset "
             "symmetric_difference union", a=SET, b=SET)
)
ALMANAC = (
    family("calendar", calendar, "isleap", year=YEAR)
    | family("calendar", calendar, "leapdays", y1=YEAR, y2=YEAR)
    | family("calendar", calendar, "month monthcalendar monthrange", year=YEAR, month=MONTH)
    | family("calendar", calendar, "weekday", year=YEAR, month=MONTH, day=whole(1, 31, 29))
    | family("date", date, "ctime isocalendar isoweekday toordinal", date=DATE)
    | family("date", date, "fromordinal", ordinal=COUNT)
    | family("date", date, "fromisocalendar", year=YEAR, week=whole(1, 53, 9), day=whole(1, 7, 2))
)
# fmt: on
SHELVES = {"numbers": NUMBERS, "text": TEXTS, "almanac": ALMANAC}


def respond(tools: dict[str, Tool], method: str, params: Json) -> Json:
    match method:
        case "initialize":
            about = {"name": "toolcrib-demo", "version": "1"}
            capabilities: Json = {"tools": {}}
            result = {"protocolVersion": "2025-06-18", "capabilities": capabilities}
            return {"result": result | {"serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [tool.definition(name) for name, tool in tools.items()]}}
        case "tools/call":
            try:
                words, failed = tools[params["name"]](params["arguments"]), False
            except Exception as error:
                words, failed = repr(error), True
            return {"result": {"content": [{"type": "text", "text": words}], "isError": failed}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve(tools: dict[str, Tool]) -> None:
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            response = respond(tools, request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | response), flush=True)


if __name__ == "__main__":
    serve(SHELVES[sys.argv[1]])

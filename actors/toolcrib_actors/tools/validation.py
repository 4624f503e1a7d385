"""Checks input against a schema that may be broken or hostile.

The validator is native code that can't be interrupted, so it never sees the schema itself. It
gets the part that this input reaches, of bounded size, with references written out and only
patterns that match in linear time. What can't be checked that way is left to the server.
"""

from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from toolcrib_actors.log.events import Json
from toolcrib_actors.tools.keywords import legal, map_subschemas, resolve

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_PROBLEMS = 5

_MAX_DEPTH = 48
_MAX_WORK = 200_000
_NODE_WORK = 100
_PATTERN_WORK = 2_000
# Beneath these, a weaker subschema can make the whole stricter.
_NEED_EXACTNESS = ("not", "if", "maxContains", "unevaluatedProperties", "unevaluatedItems")


class _TooComplexError(Exception):
    pass


def problems(schema: Json, input: Json) -> list[str]:
    """What is certainly wrong with the input, a line each."""
    try:
        part = _Narrower(schema).narrow(schema, [input], 0)
        part.pop("type", None)  # MCP arguments are an object, whatever the root claims.
        errors = list(islice(_compile(part).iter_errors(input), MAX_PROBLEMS))
    except (_TooComplexError, ValueError):
        return []
    return [_describe(error) for error in errors]


class _Narrower:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._work = 0
        self._losses = 0

    def narrow(self, schema: Any, values: list[Any], depth: int) -> Any:
        """A schema without references that judges these values as `schema` does, or more kindly."""
        if isinstance(schema, bool):
            return schema
        if not values:
            return True
        self._spend(_NODE_WORK + len(values), depth)
        losses_before = self._losses
        node, lost = legal(schema)
        self._losses += lost
        self._inline_reference(node)
        self._drop_unsafe_patterns(node)
        objects = [value for value in values if isinstance(value, dict)]
        keys = {key for value in objects for key in value}
        self._spend(len(keys), depth)
        if "properties" in node:
            node["properties"] = {k: v for k, v in node["properties"].items() if k in keys}

        def below(subschema: Any, keyword: str, name: str) -> Any:
            reached = _reached(node, keyword, name, values, objects)
            self._spend(len(values), depth)
            return self.narrow(subschema, reached, depth + 1)

        narrowed = map_subschemas(node, below)
        if self._losses > losses_before:
            _relax(narrowed)
        return narrowed

    def _spend(self, work: int, depth: int = 0) -> None:
        self._work += work
        if self._work > _MAX_WORK or depth > _MAX_DEPTH:
            raise _TooComplexError

    def _inline_reference(self, node: Json) -> None:
        node.pop("$defs", None)
        node.pop("definitions", None)
        if "$ref" in node:
            target = resolve(self._root, node.pop("$ref"))
            if target is None:
                self._losses += 1
            else:
                node["allOf"] = [*node.get("allOf", ()), target]

    def _drop_unsafe_patterns(self, node: Json) -> None:
        if "pattern" in node and not self._safe(node["pattern"]):
            del node["pattern"]
        if not all(map(self._safe, node.get("patternProperties", ()))):
            del node["patternProperties"]
            node.pop("additionalProperties", None)

    def _safe(self, pattern: str) -> bool:
        self._spend(_PATTERN_WORK)
        safe = len(pattern) <= 1_000 and _is_linear(pattern)
        self._losses += not safe
        return safe


def _reached(
    node: Json, keyword: str, name: str, values: list[Any], objects: list[Json]
) -> list[Any]:
    """The values that a subschema may be applied to."""
    match keyword:
        case "properties":
            return [value[name] for value in objects if name in value]
        case "additionalProperties" | "unevaluatedProperties":
            declared = node.get("properties", ())
            return [item for value in objects for key, item in value.items() if key not in declared]
        case "patternProperties":
            return [item for value in objects for item in value.values()]
        case "propertyNames":
            return [key for value in objects for key in value]
        case "items" | "prefixItems" | "contains" | "unevaluatedItems":
            return [item for value in values if isinstance(value, list) for item in value]
        case _:
            return values


def _relax(node: Json) -> None:
    for keyword in _NEED_EXACTNESS:
        node.pop(keyword, None)
    if "oneOf" in node:
        node["allOf"] = [*node.get("allOf", ()), {"anyOf": node.pop("oneOf")}]


@lru_cache(maxsize=1024)
def _is_linear(pattern: str) -> bool:
    try:
        _compile({"pattern": pattern})
    except ValueError:
        return False
    return True


def _compile(schema: Json) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(
        schema,
        validate_formats=False,
        offline=True,
        mask="the value",
        pattern_options=jsonschema_rs.RegexOptions(size_limit=200_000),
    )


def _describe(error: "ValidationError") -> str:
    place = ".".join(map(str, error.instance_path)) or "input"
    return f"{place[:100]}: {error.message[:300]}"

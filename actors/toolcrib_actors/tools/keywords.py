"""JSON Schema's keywords: which values 2020-12 allows, and what older or sloppy ones meant."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from toolcrib_actors.log.events import Json

COMBINATORS = ("allOf", "anyOf", "oneOf")

_ONE_SCHEMA = {
    *("items", "contains", "unevaluatedItems", "not", "if", "then", "else"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
}
_SCHEMA_LIST = {*COMBINATORS, "prefixItems"}
_SCHEMA_MAP = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SPELLINGS = {
    "string": "string str text",
    "integer": "integer int long int32 int64",
    "number": "number float double decimal",
    "boolean": "boolean bool",
    "array": "array list tuple",
    "object": "object dict map",
    "null": "null none",
}
_TYPES = {word: name for name, words in _SPELLINGS.items() for word in words.split()}


def _of(*types: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in types


def _names(value: Any) -> bool:
    is_text = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return is_text and len(set(value)) == len(value)


_RULES: list[tuple[str, Callable[[Any], bool]]] = [
    (" ".join(_ONE_SCHEMA), _of(dict, bool)),
    (" ".join(_SCHEMA_MAP), _of(dict)),
    (" ".join(_SCHEMA_LIST) + " enum", lambda value: isinstance(value, list) and bool(value)),
    ("title description format pattern $ref $comment contentEncoding contentMediaType", _of(str)),
    ("uniqueItems deprecated readOnly writeOnly", _of(bool)),
    ("minimum maximum exclusiveMinimum exclusiveMaximum", _of(int, float)),
    ("multipleOf", lambda value: type(value) in (int, float) and value > 0),
    (
        "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains",
        lambda value: type(value) in (int, float) and value >= 0 and value == int(value),
    ),
    ("examples", _of(list)),
    ("required", _names),
    ("dependentRequired", lambda v: isinstance(v, dict) and all(map(_names, v.values()))),
    # These change what references mean, and only plain pointers are followed.
    ("$schema $id $anchor $vocabulary", lambda _: False),
    ("$dynamicRef $dynamicAnchor $recursiveRef $recursiveAnchor", lambda _: False),
]
_ALLOWED = {keyword: rule for keywords, rule in _RULES for keyword in keywords.split()}


def legal(schema: Any) -> tuple[Json, bool]:
    """One level of a schema in valid 2020-12, and whether a constraint may have been lost."""
    if isinstance(schema, str):
        schema = {"type": schema} if schema.lower() in _TYPES else {"description": schema}
    if not isinstance(schema, dict):
        return {}, schema is not True
    node = dict(schema)
    type_lost = _repair_type(node)
    _modernise(node)
    invalid = [key for key in node if key in _ALLOWED and not _ALLOWED[key](node[key])]
    for key in invalid:
        del node[key]
    return node, type_lost or any(key != "$schema" for key in invalid)


def map_subschemas(node: Json, change: Callable[[Any, str, str], Any]) -> Json:
    """Applies `change(subschema, keyword, name)` one level below a legal node."""
    changed = dict(node)
    for keyword, value in node.items():
        if keyword in _ONE_SCHEMA:
            changed[keyword] = change(value, keyword, "")
        elif keyword in _SCHEMA_LIST:
            changed[keyword] = [change(item, keyword, "") for item in value]
        elif keyword in _SCHEMA_MAP:
            changed[keyword] = {name: change(item, keyword, name) for name, item in value.items()}
    return changed


def resolve(root: Json, reference: str) -> Json | bool | None:
    """The schema that a pointer names. Anything outside `root` is None, and is never fetched."""
    start, *steps = unquote(reference).split("/")
    if start != "#":
        return None
    target: Any = root
    for step in steps:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target if isinstance(target, (dict, bool)) else None


def _repair_type(node: Json) -> bool:
    if "type" not in node:
        return False
    declared = node["type"] if isinstance(node["type"], list) else [node["type"]]
    if node.get("nullable") is True:
        declared = [*declared, "null"]
    types = list(dict.fromkeys(_TYPES.get(str(name).lower()) for name in declared))
    if not types or None in types or node["type"] is None:
        del node["type"]
        return True
    node["type"] = types if len(types) > 1 else types[0]
    return False


def _modernise(node: Json) -> None:
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if node.get(flag) is True and bound in node:
            node[flag] = node.pop(bound)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    if isinstance(dependencies := node.pop("dependencies", None), dict):
        for keyword, kind in (("dependentRequired", list), ("dependentSchemas", dict)):
            if part := {name: v for name, v in dependencies.items() if isinstance(v, kind)}:
                node.setdefault(keyword, part)
    if isinstance(required := node.get("required"), list):
        node["required"] = list(dict.fromkeys(name for name in required if isinstance(name, str)))

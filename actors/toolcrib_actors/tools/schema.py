"""The definition that the model sees, and the way back to the arguments that the server declared.

One schema that the API dislikes fails the whole request, so every definition is repaired.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from toolcrib_actors.errors import ClaudeSDKError
from toolcrib_actors.log.events import Definition, Json
from toolcrib_actors.tools.entry import BUILT_IN, Entry
from toolcrib_actors.tools.keywords import COMBINATORS, legal, map_subschemas, resolve
from toolcrib_actors.tools.names import with_hash
from toolcrib_actors.tools.validation import problems

MAX_DESCRIPTION = 8_192
MAX_KEY = 64

_MAX_BRANCHES = 200
_MAX_COPIES = 20
_ILLEGAL_IN_KEY = re.compile(r"[^a-zA-Z0-9_.-]")
# Root keywords that would contradict merged or renamed properties.
_ABOUT_KEYS = (
    *("dependentRequired", "dependentSchemas", "propertyNames", "patternProperties"),
    *("not", "if", "then", "else", "enum", "const"),
)


class InvalidInputError(ClaudeSDKError):
    """The input doesn't match the tool's schema. The message is meant for the model."""


def definition(tool: Entry) -> Definition:
    return _built_in_definition(tool) if tool.server == BUILT_IN else _definition(tool)


@functools.cache  # there are few, and every new session needs them
def _built_in_definition(tool: Entry) -> Definition:
    return _definition(tool)


def _definition(tool: Entry) -> Definition:
    declared = msgspec.json.decode(tool.schema)
    root = _flat(declared)
    renames = _renames(root)
    reshaped = bool(renames) or any(key in declared for key in (*COMBINATORS, "$ref"))
    if reshaped:
        root = {key: value for key, value in root.items() if key not in _ABOUT_KEYS}
    root["type"] = "object"
    root["properties"] = {renames.get(k, k): v for k, v in root.get("properties", {}).items()}
    if "required" in root:
        root["required"] = [renames.get(key, key) for key in root["required"]]
    root.pop("nullable", None)
    description = tool.description
    if len(description) > MAX_DESCRIPTION:
        description = description[: MAX_DESCRIPTION - 1] + "…"
    return Definition(tool.alias, description, _repaired(root, declared, reshaped))


def arguments(tool: Entry, input: Json) -> Json:
    """What to send the server for the model's input. Raises `InvalidInputError`."""
    if not isinstance(input, dict):
        raise InvalidInputError(f"The input for {tool.alias} must be a JSON object.")
    declared = msgspec.json.decode(tool.schema)
    renames = _renames(_flat(declared))
    originals = {shown: key for key, shown in renames.items()}
    restored = {originals.get(key, key): value for key, value in input.items()}
    found = problems(declared, restored)
    if len(restored) < len(input):
        found.append("input: a property is given twice, under two spellings")
    if found:
        notes = [
            f'Write "{key}" as "{shown}".'
            for key, shown in renames.items()
            if any(key in problem for problem in found)
        ]
        raise InvalidInputError("\n".join([f"Invalid input for {tool.alias}:", *found, *notes[:5]]))
    return restored


def _flat(declared: Json) -> Json:
    """The root, with the properties of its reference and combinators merged into it."""
    merged: dict[int, Json] = {}

    def flatten(schema: Any) -> Json:
        if id(schema) in merged or len(merged) > _MAX_BRANCHES:
            return merged.get(id(schema), {})
        merged[id(schema)] = {}  # What a cycle finds.
        node, _ = legal(schema)
        branches = node.pop("allOf", [])
        if "$ref" in node:
            branches = [resolve(declared, node.pop("$ref")), *branches]
        for branch in branches:
            _merge(node, [flatten(branch)])
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                _merge(node, [flatten(branch) for branch in node.pop(keyword)])
        merged[id(schema)] = node
        return node

    return flatten(declared)


def _merge(node: Json, alternatives: list[Json]) -> None:
    """Widens `node` to take the properties of any alternative, and to need what they all do."""
    forms: dict[str, dict[int, Any]] = {}
    for source in (node, *alternatives):
        for key, schema in source.get("properties", {}).items():
            forms.setdefault(key, {})[id(schema)] = schema
    node["properties"] = {key: _any_of(schemas.values()) for key, schemas in forms.items()}
    needs = [alternative.get("required", []) for alternative in alternatives]
    common = set(needs[0]).intersection(*needs)
    if common:
        shared = [key for key in needs[0] if key in common]
        node["required"] = list(dict.fromkeys([*node.get("required", ()), *shared]))
    choices = [[key for key in need if key not in common] for need in needs]
    if all(choices):
        advice = "Also give one of these: " + "; ".join(" and ".join(c) for c in choices) + "."
        node["description"] = f"{node.get('description', '')} {advice[:1_000]}".strip()


def _any_of(schemas: Iterable[Any]) -> Any:
    """Nested unions are spliced in, so that merging a branch again adds nothing."""
    distinct = {}
    for schema in schemas:
        is_union = isinstance(schema, dict) and list(schema) == ["anyOf"]
        for form in legal(schema)[0].get("anyOf", [{}]) if is_union else [schema]:
            distinct[msgspec.json.encode(form)] = form
    forms = list(distinct.values())
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _renames(root: Json) -> dict[str, str]:
    """Legal spellings for the root's illegal keys. The API leaves nested keys alone."""
    keys = dict.fromkeys([*root.get("properties", ()), *root.get("required", ())])
    taken = set(keys)
    renames = {}
    for key in keys:
        if 0 < len(key) <= MAX_KEY and not _ILLEGAL_IN_KEY.search(key):
            continue
        shown = stem = _ILLEGAL_IN_KEY.sub("_", key).strip("_")
        while not 0 < len(shown) <= MAX_KEY or shown in taken:
            shown = with_hash(stem or "key", key + shown, MAX_KEY)
        taken.add(shown)
        renames[key] = shown
    return renames


def _repaired(root: Json, declared: Json, reshaped: bool) -> Json:
    """Makes every level legal. A reference whose target has moved gets a copy in `$defs`."""
    names: dict[str, str] = {}
    pending: list[str] = []

    def repair(schema: Any, *_: str) -> Any:
        if isinstance(schema, bool):
            return schema
        node = legal(schema)[0]
        if (reference := node.get("$ref")) is not None:
            moved = _has_moved(reference, reshaped)
            needs_copy = moved and reference not in names
            if resolve(declared, reference) is None or (needs_copy and len(names) >= _MAX_COPIES):
                del node["$ref"]
            elif moved:
                if needs_copy:
                    names[reference] = with_hash("ref", reference, MAX_KEY)
                    pending.append(reference)
                node["$ref"] = f"#/$defs/{names[reference]}"
        return map_subschemas(node, repair)

    result: Json = repair(root)
    while pending:
        reference = pending.pop()
        result.setdefault("$defs", {})[names[reference]] = repair(resolve(declared, reference))
    return result


def _has_moved(reference: str, reshaped: bool) -> bool:
    if re.search(r"/(items/\d|additionalItems|dependencies/)", reference):
        return True
    stays = ("#/$defs/", "#/definitions/")
    return not reference.startswith(stays if reshaped else (*stays, "#/properties/"))

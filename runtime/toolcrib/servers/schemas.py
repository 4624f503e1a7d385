"""JSON Schema from Python types, as the Claude Agent SDK's `@tool` accepts them."""

import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, get_args, get_origin

import msgspec

from toolcrib_actors.log.events import Json


def schema_of(parameters: type | Mapping[str, Any]) -> Json:
    """Takes `{name: type}`, all required, or a TypedDict, dataclass or pydantic model."""
    if isinstance(parameters, Mapping):
        return _object(parameters, list(parameters), ())
    schema = _schema(parameters, ())
    if schema.get("type") != "object":
        raise TypeError("it must be {name: type}, a TypedDict or a JSON Schema.")
    return schema


def _object(fields: Mapping[str, Any], required: list[str], within: tuple[type, ...]) -> Json:
    properties = {name: _schema(hint, within) for name, hint in fields.items()}
    return {"type": "object", "properties": properties, "required": required}


def _schema(hint: Any, within: tuple[type, ...]) -> Json:
    """Walks whatever can hold a description, which msgspec would drop. It does the leaves."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, dict):
        return hint
    if origin is Annotated:
        texts = [{"description": note} for note in arguments[1:] if isinstance(note, str)]
        return _schema(arguments[0], within) | (texts[0] if texts else {})
    if origin in (typing.Required, typing.NotRequired):
        return _schema(arguments[0], within)
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(argument, within) for argument in arguments]}
    if origin is list and arguments:
        return {"type": "array", "items": _schema(arguments[0], within)}
    if hint in within:
        return {"type": "object"}
    if hasattr(hint, "__required_keys__"):
        fields = typing.get_type_hints(hint, include_extras=True)
        required = [name for name in fields if _is_required(hint, name, fields[name])]
        return _object(fields, required, (*within, hint))
    if hasattr(hint, "model_json_schema"):
        return _self_contained(hint.model_json_schema())
    return _self_contained(msgspec.json.schema(hint))


def _is_required(owner: Any, name: str, hint: Any) -> bool:
    # `__required_keys__` misses these markers when annotations are postponed.
    marker = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
    if marker in (typing.Required, typing.NotRequired):
        return marker is typing.Required
    return name in owner.__required_keys__


def _self_contained(schema: Json) -> Json:
    """Inlines `$defs`, whose references would dangle once the schema sits inside another."""
    definitions = schema.get("$defs", {})

    def inline(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        rest = {key: inline(node[key], within) for key in node if key not in ("$ref", "$defs")}
        name = str(node.get("$ref", "")).removeprefix("#/$defs/")
        if name not in definitions:
            return rest
        target = {"type": "object"} if name in within else definitions[name]
        return inline(target, (*within, name)) | rest

    return dict(inline(schema, ()))

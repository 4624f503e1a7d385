"""The API's rules for a request's shape. Each raises the `Refusal` that the API would send."""

import base64
import hashlib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal

import msgspec
from jsonschema_rs import Draft202012Validator

from toolcrib.testing.routes import CURRENT_VERSION, Call, Refusal
from toolcrib.testing.script import Json, say

MAX_DEFERRED_TOOLS = 10_000
MAX_BREAKPOINTS = 4
MAX_IMAGE_BYTES = 5 * 1024 * 1024

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_RESULT_TYPES = ("text", "image", "document", "search_result", "tool_reference")
_TEXT_FIELDS = {"type", "text", "cache_control", "citations"}
_TOOL_NAME = "^[a-zA-Z0-9_-]{1,128}$"
_PROPERTY_KEY = "^[a-zA-Z0-9_.-]{1,64}$"
_CALL_ID = "^[a-zA-Z0-9_-]+$"

_metaschema = Draft202012Validator(
    {"$ref": "https://json-schema.org/draft/2020-12/schema"}, validate_formats=False, offline=True
)
_sound_schemas: set[bytes] = set()  # digests: some clients resend thousands every turn


class _Message(msgspec.Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[dict[str, Any]]


class _Body(msgspec.Struct):
    messages: Annotated[list[_Message], msgspec.Meta(min_length=1)]
    system: str | list[dict[str, Any]] = ""
    tools: list[dict[str, Any]] = []
    tool_choice: dict[str, Any] = {}
    thinking: dict[str, Any] = {}
    max_tokens: int = 0


def blocks_of(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, str):
        return [say(content)] if content else []
    return content or []


def check_shape(call: Call) -> None:
    """Comes first: every other rule takes these types for granted."""
    try:
        msgspec.convert(call.body, _Body)
    except msgspec.ValidationError as error:
        raise Refusal(str(error)) from None


def check_rules(call: Call, max_output: int) -> None:
    _check_parameters(call, max_output)
    _check_tools(call.tools)
    _check_roles(call)
    declared = {tool.get("name") for tool in call.tools}
    breakpoints = sum(bool(part.get("cache_control")) for part in (call.body, *call.tools))
    for where, role, block in _every_block(call.body):
        _check_block(where, role, block, declared)
        breakpoints += bool(block.get("cache_control"))
    if breakpoints > MAX_BREAKPOINTS:
        raise Refusal(
            f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. "
            f"Found {breakpoints}."
        )
    _check_pairs(call.body["messages"])


def _check_parameters(call: Call, max_output: int) -> None:
    body = call.body
    if not call.count_only:
        if body.get("max_tokens", 0) < 1:
            raise Refusal("max_tokens: Field required, and at least 1")
        if body["max_tokens"] > max_output:
            raise Refusal(
                f"max_tokens: {body['max_tokens']} > {max_output}, which is the maximum allowed "
                f"number of output tokens for {call.model}"
            )
        if body.get("thinking", {}).get("budget_tokens", 0) >= body["max_tokens"]:
            raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
    for name in ("temperature", "top_p", "top_k"):
        if name in body and call.version == CURRENT_VERSION:
            raise Refusal(f"{name}: Extra inputs are not permitted")
    if body.get("tool_choice", {}).get("type") in ("any", "tool") and "fable-5-2" in call.model:
        raise Refusal("tool_choice: this model does not support forced tool use")


def _check_tools(tools: list[Json]) -> None:
    deferred = sum(bool(tool.get("defer_loading")) for tool in tools)
    if tools and deferred == len(tools):
        raise Refusal(
            "At least one tool must have defer_loading=false. All tools cannot be deferred."
        )
    if deferred > MAX_DEFERRED_TOOLS:
        raise Refusal(f"tools: at most {MAX_DEFERRED_TOOLS} tools may be deferred")
    for index, tool in enumerate(tools):
        if tool.get("defer_loading") and tool.get("cache_control"):
            raise Refusal(
                f"Tool '{tool.get('name')}' cannot have both defer_loading=true and cache_control "
                "set. Tools with defer_loading cannot use prompt caching."
            )
        if tool.get("type", "custom") == "custom":
            where = f"tools.{index}.custom"
            _check_pattern(f"{where}.name", tool.get("name"), _TOOL_NAME)
            if not isinstance(tool.get("description", ""), str):
                raise Refusal(f"{where}.description: Input should be a valid string")
            _check_schema(f"{where}.input_schema", tool.get("input_schema"))
    if len({tool.get("name") for tool in tools}) < len(tools):
        raise Refusal("tools: Tool names must be unique.")


def _check_pattern(where: str, value: object, pattern: str) -> None:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise Refusal(f"{where}: String should match pattern '{pattern}'")


def _check_schema(where: str, schema: object) -> None:
    digest = hashlib.sha256(msgspec.json.encode(schema)).digest()
    if digest in _sound_schemas:
        return
    if not isinstance(schema, dict):
        raise Refusal(f"{where}: Field required")
    if schema.keys() & {"oneOf", "allOf", "anyOf"}:
        raise Refusal(
            f"{where}: input_schema does not support oneOf, allOf, or anyOf at the top level"
        )
    if schema.get("type") != "object":
        raise Refusal(f"{where}.type: Input should be 'object'")
    if not _is_json_schema(schema):
        raise Refusal(f"{where}: JSON schema is invalid. It must match JSON Schema draft 2020-12")
    if not all(re.fullmatch(_PROPERTY_KEY, key) for key in schema.get("properties", ())):
        raise Refusal(f"{where}.properties: Property keys should match pattern '{_PROPERTY_KEY}'")
    _sound_schemas.add(digest)


def _is_json_schema(schema: Json) -> bool:
    try:
        return _metaschema.is_valid(schema)
    except ValueError:  # nested too deeply to read
        return False


def _check_roles(call: Call) -> None:
    messages = call.body["messages"]
    roles = [message["role"] for message in messages]
    for index, message in enumerate(messages):
        if not message["content"]:
            raise Refusal(f"messages.{index}: all messages must have non-empty content")
        if message["role"] != "system":
            continue
        if call.older_than((5, 5), opus=(4, 8), fable=(0, 0), mythos=(0, 0)):
            raise Refusal(f"messages.{index}: role 'system' is not supported on this model")
        if (
            index == 0
            or roles[index - 1] == "assistant"
            or roles[index + 1 : index + 2] == ["user"]
        ):
            raise Refusal(
                f"messages.{index}: a 'system' message must follow a user turn and must not "
                "come before another"
            )
    if roles[-1] == "assistant" and not call.count_only and not _is_paused(messages[-1]):
        raise Refusal(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )


def _is_paused(message: Json) -> bool:
    """After `pause_turn`, which only server tools cause, the turn is sent back as it is."""
    return any(block.get("type") == "server_tool_use" for block in blocks_of(message["content"]))


def _every_block(body: Json) -> Iterator[tuple[str, str, Json]]:
    """Yields each block's place, what holds it (a role, or `result`), and the block."""
    for index, block in enumerate(blocks_of(body.get("system"))):
        yield f"system.{index}", "system", block
    for i, message in enumerate(body["messages"]):
        for j, block in enumerate(blocks_of(message["content"])):
            where = f"messages.{i}.content.{j}"
            yield where, message["role"], block
            if block.get("type") == "tool_result":
                for k, inner in enumerate(blocks_of(block.get("content"))):
                    yield f"{where}.tool_result.content.{k}", "result", inner


def _check_block(where: str, holder: str, block: Json, declared: set[Any]) -> None:
    kind = block.get("type")
    if holder == "result" and kind not in _RESULT_TYPES:
        raise Refusal(f"{where}: Input tag {kind!r} does not match any of {_RESULT_TYPES}")
    match kind, holder:
        case "text", _:
            _check_text(where, holder, block)
        case "image", "user" | "result":
            _check_image(f"{where}.image.source", block.get("source"))
        case "tool_use", "assistant":
            _check_pattern(f"{where}.tool_use.id", block.get("id"), _CALL_ID)
            if not isinstance(block.get("input"), dict):
                raise Refusal(f"{where}.tool_use.input: Input should be a valid dictionary")
        case "tool_result", "user":
            _check_result(f"{where}.tool_result", block)
        case "tool_reference", "result":
            if (name := block.get("tool_name")) not in declared:
                raise Refusal(f"Tool reference '{name}' not found in available tools")
        case "thinking" | "redacted_thinking", "assistant":
            if block.get("cache_control"):
                raise Refusal(f"{where}.{kind}.cache_control: Extra inputs are not permitted")
        case "image" | "tool_use" | "tool_result" | "tool_reference" | "thinking" | None, _:
            raise Refusal(f"{where}: a block of type {kind!r} is not allowed here")


def _check_text(where: str, holder: str, block: Json) -> None:
    text = block.get("text")
    if not isinstance(text, str) or not text:
        raise Refusal(f"{where}: text content blocks must be non-empty")
    if text.isspace():
        raise Refusal(f"{where}: text content blocks must contain non-whitespace text")
    # The model's own blocks may carry fields newer than these rules.
    if holder != "assistant" and (extra := block.keys() - _TEXT_FIELDS):
        raise Refusal(f"{where}.text.{min(extra)}: Extra inputs are not permitted")


def _check_image(where: str, source: object) -> None:
    if not isinstance(source, dict):
        raise Refusal(f"{where}: Field required")
    if source.get("type") != "base64":
        return
    if source.get("media_type") not in _IMAGE_TYPES:
        raise Refusal(f"{where}.base64.media_type: Input should be one of {_IMAGE_TYPES}")
    try:
        image = base64.b64decode(source.get("data", ""), validate=True)
    except (ValueError, TypeError):
        raise Refusal(f"{where}.base64: invalid base64 data") from None
    if not image:
        raise Refusal(f"{where}.base64: image cannot be empty")
    if (size := len(source["data"])) > MAX_IMAGE_BYTES:
        raise Refusal(f"{where}.base64: image exceeds 5 MB maximum: {size} > {MAX_IMAGE_BYTES}")


def _check_result(where: str, block: Json) -> None:
    _check_pattern(f"{where}.tool_use_id", block.get("tool_use_id"), _CALL_ID)
    try:
        content = msgspec.convert(block.get("content", ""), str | list[dict[str, Any]])
    except msgspec.ValidationError as error:
        raise Refusal(f"{where}.content: {error}") from None
    kinds = {inner.get("type") for inner in blocks_of(content)}
    if "tool_reference" in kinds and len(kinds) > 1:
        raise Refusal(
            "Tool definitions/code execution functions cannot be mixed with other content"
        )
    if block.get("is_error") and not kinds:
        raise Refusal(f"{where}: content cannot be empty if `is_error` is true")
    if block.get("is_error") and kinds != {"text"}:
        raise Refusal(f"{where}: all content must be type `text` if `is_error` is true")


def _check_pairs(messages: list[Json]) -> None:
    """Consecutive messages of one role count as one turn, as they do in the API."""
    seen: set[str] = set()
    waiting: list[str] = []
    asked_at = 0
    for _, turn in groupby(enumerate(messages), lambda pair: pair[1]["role"]):
        blocks = [(i, j, b) for i, m in turn for j, b in enumerate(blocks_of(m["content"]))]
        for i, j, block in blocks:
            if block["type"] != "tool_result":
                _check_answered(asked_at, waiting)
            elif block["tool_use_id"] in waiting:
                waiting.remove(block["tool_use_id"])
            else:
                raise Refusal(
                    f"messages.{i}.content.{j}: unexpected `tool_use_id` found in `tool_result` "
                    f"blocks: {block['tool_use_id']}. Each `tool_result` block must have a "
                    "corresponding `tool_use` block in the previous message."
                )
        _check_answered(asked_at, waiting)
        for i, j, block in blocks:
            if block["type"] == "tool_use":
                if block["id"] in seen:
                    raise Refusal(f"messages.{i}.content.{j}: `tool_use` ids must be unique")
                seen.add(block["id"])
                waiting.append(block["id"])
                asked_at = i
    _check_answered(asked_at, waiting)


def _check_answered(index: int, waiting: list[str]) -> None:
    if waiting:
        raise Refusal(
            f"messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately "
            f"after: {', '.join(waiting)}. Each `tool_use` block must have a corresponding "
            "`tool_result` block in the next message."
        )

"""Assembles a turn from stream events, and decides whether it is whole."""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from toolcrib.model.failures import Discarded, Transient
from toolcrib_actors.errors import PromptTooLongError
from toolcrib_actors.log.events import Json, Usage
from toolcrib_actors.ports import Response
from toolcrib_actors.redaction import encodable

_INTERRUPTIONS = ("max_tokens", "model_context_window_exceeded", "refusal")


class TurnBuilder:
    def __init__(self, model: str, on_event: Callable[[Json], None] | None = None) -> None:
        self.finished = False
        self._on_event = on_event
        self._message: Json = {"model": model}
        self._usage: dict[str, int] = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Json) -> None:
        """Raises `Transient` for an event that makes no sense. Unknown kinds are passed over."""
        try:
            self._add(event)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise Transient(f"The API sent a malformed stream event: {error!r}") from None
        if self._on_event:
            self._on_event(_encodable_copy(event))

    @property
    def usage(self) -> Usage:
        """What the API has reported so far."""
        return Usage(**self._usage)

    def _add(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
            case "content_block_start":
                block = event["content_block"]
                self._blocks[event["index"]] = {"type": block["type"], **block}
            case "message_start":
                self._message.update(event["message"])
                self._add_usage(event["message"])
            case "message_delta":
                self._message.update(event["delta"])
                self._add_usage(event)
            case "message_stop":
                self.finished = True

    def _add_usage(self, holder: Json) -> None:
        usage = holder.get("usage") or {}
        for name in Usage.__struct_fields__:
            if usage.get(name) is not None:
                self._usage[name] = int(usage[name])

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        match delta:
            case {"type": "citations_delta", "citation": citation}:
                block["citations"] = [*(block.get("citations") or ()), citation]
            case {"type": "text_delta", "text": str(piece)}:
                self._pieces[index, "text"].append(piece)
            case {"type": "thinking_delta", "thinking": str(piece)}:
                self._pieces[index, "thinking"].append(piece)
            case {"type": "input_json_delta", "partial_json": str(piece)}:
                self._pieces[index, "input"].append(piece)
            case {"type": "signature_delta", "signature": str(signature)}:
                block["signature"] = signature

    def result(self) -> Response:
        stop_reason = self._message.get("stop_reason")
        if not self.finished or not stop_reason or not isinstance(stop_reason, str):
            raise Transient("The API's stream ended before the turn did")
        if stop_reason == "schema_enforcement_failed":
            raise Discarded("The model could not produce a tool call that fits its schema")
        blocks = [self._completed(index) for index in self._blocks]
        if blocks and stop_reason in _INTERRUPTIONS and _is_unfinished(blocks[-1], stop_reason):
            blocks.pop()
        for block in blocks:
            if block["type"] == "tool_use" and not _is_whole_call(block):
                raise Discarded(f"The model's call to {block.get('name')!r} was malformed")
        return Response(
            content=tuple(_encodable_copy(blocks)),
            stop_reason=encodable(stop_reason),
            usage=self.usage,
            model=str(self._message["model"]),
            message_id=str(self._message.get("id", "")),
        )

    def _completed(self, index: int) -> Json:
        block = dict(self._blocks[index])
        for name in ("text", "thinking"):
            if (pieces := self._pieces.get((index, name), ())) or block["type"] == name:
                block[name] = str(block.get(name) or "") + "".join(pieces)
        if text := "".join(self._pieces.get((index, "input"), ())):
            try:
                block["input"] = json.loads(text)
            except (ValueError, RecursionError):
                block["input"] = None
        return block


def _encodable_copy(value: Any) -> Any:
    return json.loads(encodable(json.dumps(value, ensure_ascii=False)))


def _is_whole_call(block: Json) -> bool:
    match block:
        case {"id": str(), "name": str(name), "input": dict(given)} if name:
            with suppress(ValueError):  # the tool would get a NaN where the log has null
                json.dumps(given, allow_nan=False)
                return True
    return False


def _is_unfinished(last: Json, stop_reason: str) -> bool:
    """Whether an interrupted turn can go on without its last block. Raises if it can't go on."""
    if last["type"] != "tool_use":
        return last["type"] == "thinking" and not last.get("signature")
    if stop_reason == "max_tokens":
        raise Discarded(
            f"The model reached max_tokens while writing a call to {last.get('name')!r}, which "
            "was not run. Ask for the work in smaller pieces"
        )
    if stop_reason == "model_context_window_exceeded":
        raise PromptTooLongError("The context window filled up in the middle of a tool call")
    return True

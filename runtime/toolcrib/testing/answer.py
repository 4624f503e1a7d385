"""Turns a script's step into the response to one request."""

import hashlib
import json
from dataclasses import replace

from toolcrib.testing import wire
from toolcrib.testing.prompt import count_tokens
from toolcrib.testing.routes import Call
from toolcrib.testing.script import Broken, Json, Turn
from toolcrib.testing.server import Outgoing
from toolcrib.testing.thinking import Chain, is_thinking


def compose(call: Call, turn: Turn, chain: Chain, usage: Json, seed: bytes) -> Json:
    """The whole message. Ids come from `seed`, so they repeat from run to run."""
    unique = hashlib.sha256(seed).hexdigest()[:20]
    content = []
    for index, block in enumerate(turn.content):
        if is_thinking(block):
            block = chain.sign(block)
        elif block["type"] == "tool_use":
            block = {"type": "tool_use", "id": f"toolu_{unique}{index}", **_routed(call, block)}
        content.append(block)
    if turn.input_tokens is not None:
        usage = {**dict.fromkeys(usage, 0), "input_tokens": turn.input_tokens}
    calls = any(block["type"] == "tool_use" for block in content)
    return {
        "id": f"msg_{unique}",
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": content,
        "stop_reason": turn.stop_reason or ("tool_use" if calls else "end_turn"),
        "stop_sequence": None,
        "usage": {**usage, "output_tokens": sum(map(_output_tokens, content))},
    }


def _routed(call: Call, block: Json) -> Json:
    declared = {tool.get("name") for tool in call.tools}
    if "CallTool" not in declared or block["name"] in declared:
        return block
    return {**block, "name": "CallTool", "input": {"name": block["name"], "input": block["input"]}}


def _output_tokens(block: Json) -> int:
    text = json.dumps(block, ensure_ascii=False, separators=(",", ":"))
    return count_tokens(len(text.encode(errors="replace")))


def whole(call: Call, message: Json) -> Outgoing:
    if not call.stream:
        return wire.json_response(message)
    events = wire.opening_events(message) + wire.closing_events(message)
    return wire.stream_response(call.provider, events)


def broken(call: Call, message: Json, fault: Broken) -> Outgoing:
    if fault.after is None or not call.stream:
        if fault.error:
            return wire.error_response(call.provider, 529, fault.error["message"])
        return Outgoing(None, then="hang" if fault.how == "hang" else "dropped")
    events = wire.opening_events(message)[:-1]  # the last block stays open
    if fault.error:
        events.append({"type": "error", "error": fault.error})
    response = wire.stream_response(call.provider, events)
    if fault.how == "dropped" or fault.how == "hang":
        return replace(response, then=fault.how)
    return response

"""Thinking signatures. Each holds all that checking it needs, so it outlives the fake that made it.

A signature is `own.prefix.previous.count`: a digest of the block's text, a digest of everything
before its turn other than thinking, the thinking block before it, and how many there were.
Dropping blocks from the start or the end leaves a chain whole. Dropping one from the middle
breaks a link, and restoring one at the start exceeds a count.
"""

import hashlib
import json
from itertools import groupby

import msgspec

from toolcrib.testing.prompt import Part
from toolcrib.testing.routes import Call, Refusal
from toolcrib.testing.script import Json

_CONTROLS_BETA = "thinking-binding-controls-2026-08-01"
_SIGNATURE_FIELD = {"thinking": "signature", "redacted_thinking": "data"}


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def is_thinking(block: Json) -> bool:
    return block.get("type") in _SIGNATURE_FIELD


class Chain:
    """Follows a prompt from its start, checking each thinking block, and then signs new ones."""

    def __init__(self, call: Call, parts: list[Part]) -> None:
        self._running = hashlib.sha256()
        self._previous = "none"
        self._count = 0
        bound = _is_bound(call)
        for _, turn in groupby(parts, lambda part: part.role):
            prefix = self._prefix()
            for part in turn:
                if is_thinking(part.value):
                    self._check(part, prefix if bound else None)
                else:
                    self._running.update(part.role.encode())
                    self._running.update(msgspec.json.encode(part.value, order="sorted"))
        # A paused turn is continued, so what is added to it shares its prefix.
        self._next_prefix = prefix if parts[-1].role == "assistant" else self._prefix()

    def sign(self, block: Json) -> Json:
        binding = (self._next_prefix, self._previous, str(self._count))
        own = _digest(block.get("thinking"), *binding)
        self._advance(own)
        return {**block, _SIGNATURE_FIELD[block["type"]]: ".".join((own, *binding))}

    def _prefix(self) -> str:
        return self._running.hexdigest()[:16]

    def _advance(self, own: str) -> None:
        self._previous = own
        self._count += 1

    def _check(self, part: Part, prefix: str | None) -> None:
        block = part.value
        invalid = f"{part.where}: Invalid `signature` in `thinking` block"
        own, *binding = str(block.get(_SIGNATURE_FIELD[block["type"]])).split(".")
        if own != _digest(block.get("thinking"), *binding):
            raise Refusal(invalid)
        signed_prefix, previous, count = binding
        linked = self._count == 0 or (previous == self._previous and self._count <= int(count))
        if prefix is not None and not (linked and prefix == signed_prefix):
            raise Refusal(f"{invalid}. The block is bound to a different conversation.")
        self._advance(own)


def _is_bound(call: Call) -> bool:
    binding = call.body.get("thinking", {}).get("block_binding")
    if binding is None:
        return not call.older_than((5, 5), fable=(5, 1), mythos=(5, 1))
    if _CONTROLS_BETA not in call.betas:
        raise Refusal("thinking.block_binding: Extra inputs are not permitted")
    return bool(binding.get("prefix_mismatch_behavior") != "drop_block")

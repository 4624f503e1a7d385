"""The model behind every session of a runtime: one client, shared fairly, with bounded retries."""

import resource
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import trio

from toolcrib import imports
from toolcrib.model import models
from toolcrib.model.endpoint import (
    SECRET_VARIABLES,
    Endpoint,
    is_proxied,
    read_endpoint,
    secrets,
    selected_providers,
)
from toolcrib.model.failures import Retries, Transient
from toolcrib.model.gate import Gate
from toolcrib.model.turn import TurnBuilder
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.errors import ConfigError, ReferencesRejectedError
from toolcrib_actors.log.events import Json, Usage
from toolcrib_actors.ports import ModelFacts, Request, Response
from toolcrib_actors.redaction import Redactor

if TYPE_CHECKING:
    from toolcrib.model.exchange import Exchange

__all__ = ["SECRET_VARIABLES", "Claude", "secrets"]

MAX_IN_FLIGHT = 1_024
LOOKUP_SECONDS = 3


class Claude:
    def __init__(self, env: Mapping[str, str], betas: Sequence[str]) -> None:
        self._env = dict(env)
        self._betas = tuple(betas)
        self._exchange: Exchange | None = None
        self._preparing = trio.Lock()
        self._in_flight = trio.Semaphore(_in_flight_limit())
        self._facts: dict[str, ModelFacts] = {}
        self._lookups: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        self._gates: dict[str, Gate] = {}

    @property
    def provider(self) -> str:
        return selected_providers(self._env)[0]

    @property
    def proxied(self) -> bool:
        """Whether the Claude API is reached through a host that isn't Anthropic's."""
        return is_proxied(self._env)

    @cached_property
    def _endpoint(self) -> Endpoint:
        return read_endpoint(self._env)

    def check(self) -> None:
        """Raises a `ConfigError` if the environment can't work. Doesn't import the SDK."""
        _ = self._endpoint

    async def prepare(self) -> None:
        """Imports the SDK and builds its client, once, off the event loop. Raises as `check`."""
        await self._prepared()

    async def aclose(self) -> None:
        if self._exchange is not None:
            await self._exchange.aclose()

    def cost(self, model: str, usage: Usage) -> float | None:
        return models.cost(model, usage)

    async def facts(self, model: str) -> ModelFacts:
        if model not in self._facts:
            async with self._lookups[model]:
                if model not in self._facts:
                    self._facts[model] = await self._look_up(model)
        if rejection := self._gate(model).rejection:
            return replace(self._facts[model], no_references=rejection)
        return self._facts[model]

    async def respond(
        self,
        request: Request,
        on_event: Callable[[Json], None] | None = None,
        on_usage: Callable[[Usage], None] | None = None,
    ) -> Response:
        """After a retry, `on_event` sees a new `message_start`, which voids what came before."""
        exchange = await self._prepared()
        retries = Retries(self._endpoint.retries)
        while True:
            turn = TurnBuilder(request.model, on_event)
            try:
                async with self._in_flight:
                    return await self._attempt(exchange, request, turn)
            except Transient as failure:
                delay = retries.delay_after(failure)
                logger("model").info("retrying", cause=str(failure), seconds=round(delay, 2))
            finally:
                if on_usage:
                    on_usage(turn.usage)
            await trio.sleep(delay)

    async def _attempt(self, exchange: "Exchange", request: Request, turn: TurnBuilder) -> Response:
        gate = self._gate(request.model)
        async with gate.passage() if request.defers_tools else nullcontext():
            response = await exchange.send(request)
        try:
            return await exchange.receive(request, response, turn)
        except ReferencesRejectedError as error:  # some gateways say 200 first
            gate.remember(error)
            raise

    def _gate(self, model: str) -> Gate:
        if model not in self._gates:
            self._gates[model] = Gate(self._endpoint, model)
        return self._gates[model]

    async def _look_up(self, model: str) -> ModelFacts:
        exchange = await self._prepared()
        facts = models.facts(model)
        described: Json = {}
        if self.provider == "anthropic" and not models.is_known(model):
            with trio.move_on_after(LOOKUP_SECONDS):
                described = await exchange.describe(model)
        return replace(
            facts,
            window=_positive(described.get("max_input_tokens")) or facts.window,
            max_output=_positive(described.get("max_tokens")) or facts.max_output,
        )

    async def _prepared(self) -> "Exchange":
        if self._exchange is None:
            self.check()
            async with self._preparing:
                if self._exchange is None:
                    self._exchange = await self._connect()
        return self._exchange

    async def _connect(self) -> "Exchange":
        # The SDK leaves the later ones until its first request, which runs on the event loop.
        late = ["httpcore2", "boto3"] if self.provider == "bedrock" else ["httpcore2"]
        for name in ("anthropic", *late, "toolcrib.model.exchange"):
            await imports.load(name)
        from toolcrib.model.exchange import Exchange

        try:
            return await trio.to_thread.run_sync(Exchange, self._endpoint, self._env, self._betas)
        except Exception as error:
            cause = Redactor(secrets(self._env))(str(error))
            raise ConfigError(
                f"Could not set up the {self.provider} client ({cause}): check the variables "
                "that name its key file, certificates and proxy."
            ) from None


def _in_flight_limit() -> int:
    """Each request holds a socket, and servers and logs need descriptors too."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_IN_FLIGHT if files < 0 else min(MAX_IN_FLIGHT, files // 4)


def _positive(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None

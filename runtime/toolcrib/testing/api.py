"""The fake itself: checks each request, plays the script and keeps the records."""

import time
from dataclasses import dataclass, field, replace
from typing import Literal, Self
from urllib.parse import unquote

from toolcrib.testing import answer, wire
from toolcrib.testing.prompt import Part, PromptCache, render
from toolcrib.testing.routes import Call, Refusal, check_credentials, check_provider, read_call
from toolcrib.testing.rules import blocks_of, check_rules, check_shape
from toolcrib.testing.script import Broken, HTTPError, Json, Player, Script, Step, Turn
from toolcrib.testing.server import Incoming, Outgoing, Server
from toolcrib.testing.thinking import Chain

DUMMY_KEY = "sk-ant-fake-for-tests"

_SEARCH_REJECTIONS = {
    "foundry": ("tool_search not supported in your workspace", 400),
    "gateway": ("tools: unknown field `defer_loading`", 422),
}
# Blanked, so that a developer's own settings can't send a test to a real provider.
_OVERRIDDEN = (
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
)
_FINAL = {"x-should-retry": "false"}


@dataclass(slots=True)
class Record:
    """One request and what became of it."""

    path: str
    headers: dict[str, str] = field(repr=False)
    """Names are in lower case."""
    raw: bytes = field(repr=False)
    received: float = field(repr=False)
    """By `time.monotonic`."""
    body: Json = field(default_factory=dict, repr=False)
    provider: str = ""
    model: str = ""
    is_summary: bool = False
    status: int | None = None
    """None when the script sent no response."""
    error: str | None = None
    usage: Json = field(default_factory=dict)


class FakeAPI:
    """Serves the Messages API on loopback for the length of a `with` block.

    `script` is a list of turns, played in order, or a function from a request's body to a turn.
    Functions run on the fake's thread, one at a time, and what they raise is raised again when
    the block ends. `summary` answers compaction's requests; None leaves them to the script.
    """

    def __init__(
        self,
        script: Script = (),
        window: int = 200_000,
        *,
        max_output: int = 128_000,
        summary: Step | Player | None = "A scripted summary of the conversation so far.",
        reject_tool_search: Literal["foundry", "gateway"] | None = None,
        require_auth: bool = True,
        record: bool = True,
    ) -> None:
        if isinstance(script, str | dict):
            raise TypeError("A script is a list of turns or a function: put this turn in a list.")
        if reject_tool_search not in (None, *_SEARCH_REJECTIONS):
            raise ValueError('reject_tool_search must be "foundry", "gateway" or None.')
        self.requests: list[Record] = []
        self.rejections: list[Record] = []
        """The requests that broke a rule, kept even with `record=False`."""
        self._play = script if callable(script) else _in_order(list(script))
        self._window = window
        self._max_output = max_output
        self._summary = summary
        self._reject_tool_search = reject_tool_search
        self._require_auth = require_auth
        self._record = record
        self._cache = PromptCache()
        self._answered = 0
        self._crash: BaseException | None = None

    def __enter__(self) -> Self:
        self._server = Server(self._handle)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.close()
        if self._crash is not None:
            raise self._crash

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.port}"

    @property
    def open_connections(self) -> int:
        return len(self._server.connections)

    @property
    def env(self) -> dict[str, str]:
        """For `ClaudeAgentOptions(env=...)`. Search is set because this host isn't first-party."""
        return self.env_for("anthropic")

    def env_for(self, provider: str) -> dict[str, str]:
        """Variables that reach this fake as `anthropic`, `vertex`, `bedrock` or `foundry`."""
        variables = {
            "anthropic": {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": DUMMY_KEY},
            "vertex": {
                "CLAUDE_CODE_USE_VERTEX": "1",
                "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
                "ANTHROPIC_AUTH_TOKEN": DUMMY_KEY,
                "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
                "ANTHROPIC_VERTEX_PROJECT_ID": "fake-project",
                "CLOUD_ML_REGION": "global",
            },
            "bedrock": {
                "CLAUDE_CODE_USE_BEDROCK": "1",
                "ANTHROPIC_BEDROCK_BASE_URL": self.url,
                "AWS_BEARER_TOKEN_BEDROCK": DUMMY_KEY,
                "AWS_REGION": "us-east-1",
            },
            "foundry": {
                "CLAUDE_CODE_USE_FOUNDRY": "1",
                "ANTHROPIC_FOUNDRY_BASE_URL": f"{self.url}/anthropic",
                "ANTHROPIC_FOUNDRY_API_KEY": DUMMY_KEY,
            },
        }
        return {
            **dict.fromkeys(_OVERRIDDEN, ""),
            **variables[provider],
            "ENABLE_TOOL_SEARCH": "true",
        }

    def _handle(self, request: Incoming) -> Outgoing:
        path = request.target.partition("?")[0]
        record = Record(path, request.headers, request.body, time.monotonic())
        try:
            response = self._respond(request, record)
        except Refusal as refusal:
            response = _fail(record, HTTPError(refusal.status, str(refusal), {}))
            self.rejections.append(record)
        except BaseException as error:  # pytest.fail's is not an Exception
            self._crash = self._crash or error
            response = _fail(record, HTTPError(400, f"The fake API failed: {error!r}", _FINAL))
        record.status = response.status
        if self._record:
            self.requests.append(record)
        return response

    def _respond(self, request: Incoming, record: Record) -> Outgoing:
        if request.method == "HEAD":  # some clients warm their connection this way
            return Outgoing(200)
        if request.method == "GET" and record.path.startswith("/v1/models/"):
            self._authenticate(request)
            return wire.json_response(self._describe(unquote(record.path.rpartition("/")[2])))
        call = read_call(request, record.path)
        record.body, record.provider, record.model = call.body, call.provider, call.model
        self._authenticate(request)
        parts = self._admit(call)
        tokens = sum(part.tokens for part in parts)
        if call.count_only:
            return wire.json_response({"input_tokens": tokens})
        record.is_summary = _asks_for_summary(call)
        if tokens > self._window:
            if call.provider == "bedrock":
                raise Refusal("Input is too long for requested model.")
            raise Refusal(f"prompt is too long: {tokens} tokens > {self._window} maximum")
        return self._answer(call, parts, record)

    def _authenticate(self, request: Incoming) -> None:
        if self._require_auth:
            check_credentials(request)

    def _admit(self, call: Call) -> list[Part]:
        check_shape(call)
        if self._reject_tool_search and call.defers_tools:
            raise Refusal(*_SEARCH_REJECTIONS[self._reject_tool_search])
        check_provider(call)
        check_rules(call, self._max_output)
        return render(call)

    def _answer(self, call: Call, parts: list[Part], record: Record) -> Outgoing:
        chain = Chain(call, parts)
        source = self._summary if record.is_summary and self._summary is not None else self._play
        step = source(call.body) if callable(source) else source
        if isinstance(step, HTTPError):
            return _fail(record, step)
        if isinstance(step, Broken):
            turn = Turn(step.after or [])
        else:
            turn = step if isinstance(step, Turn) else Turn(step)
        self._answered += 1
        seed = b"%d %b" % (self._answered, record.raw)
        message = answer.compose(call, turn, chain, self._cache.charge(call, parts), seed)
        record.usage = message["usage"]
        if isinstance(step, Broken):
            record.error = f"Scripted fault: {step.how}"
            return answer.broken(call, message, step)
        return replace(answer.whole(call, message), delay=turn.delay)

    def _describe(self, model: str) -> Json:
        return {
            "type": "model",
            "id": model,
            "display_name": model,
            "created_at": "2026-01-01T00:00:00Z",
            "max_input_tokens": self._window,
            "max_tokens": self._max_output,
        }


def _in_order(steps: list[Step | Player]) -> Player:
    remaining = iter(steps)
    ran_out = HTTPError(400, f"The fake API's script ran out after {len(steps)} turn(s).", _FINAL)

    def play(body: Json) -> Step:
        step = next(remaining, ran_out)
        return step(body) if callable(step) else step

    return play


def _asks_for_summary(call: Call) -> bool:
    system = blocks_of(call.body.get("system"))
    opening: str = system[0].get("text", "") if system else ""
    return not call.tools and opening.startswith("You summarise")


def _fail(record: Record, error: HTTPError) -> Outgoing:
    record.error = error.message
    return wire.error_response(record.provider, error.status, error.message, error.headers)

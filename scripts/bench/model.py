"""The scripted model. It plays each task, checks each result, and times the gaps between them."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from scripts.bench.catalog import QUERIES, SERVER
from toolcrib.testing import FakeAPI, Turn, call, search

MODEL = "claude-sonnet-5-6"
_TASK = re.compile(r"Benchmark task (\d+): (\d+) rounds")


class BenchError(Exception):
    """A contestant didn't do the task, so its figures would mean nothing."""


@dataclass(frozen=True, slots=True)
class Exchange:
    kind: str
    """What the model replied with: search, call or answer."""
    arrived: float
    answered: float
    encoding: float
    """How long encoding this request as JSON takes, if that was asked for."""


class Model(FakeAPI):
    """A prompt names its task and its number of rounds. Each is a search and a call of a hit.

    `fixed` is a query, a tool, its input and a mark in its output, to use in every round.
    """

    def __init__(self, catalog, on_answer, *, fixed=None, answer_delay=0, time_encoding=False):
        super().__init__(self._reply, window=1_000_000, record=False)
        self.tasks = defaultdict(list)
        self.first_context = 0
        self._catalog, self._on_answer, self._fixed = catalog, on_answer, fixed
        self._answer_delay, self._time_encoding = answer_delay, time_encoding
        self._played = None

    def rounds(self, task, kind):
        """Seconds from each response of this kind to the next request."""
        pairs = pairwise(self.tasks[task])
        return [after.arrived - before.answered for before, after in pairs if before.kind == kind]

    def _handle(self, request):
        # Records have no time for the response. All that the fake does lies between these two.
        arrived, self._played = time.monotonic(), None
        response = super()._handle(request)
        if self._played:
            task, kind, encoding = self._played
            self.tasks[task].append(Exchange(kind, arrived, time.monotonic(), encoding))
        return response

    def _reply(self, body):
        asked = _TASK.search(_text(body["messages"][0]))
        if not asked:
            raise BenchError(f"A request belongs to no task: {_text(body['messages'])[:500]}")
        task, rounds = map(int, asked.groups())
        history = self.tasks[task]
        previous = history[-1].kind if history else None
        declared = [tool["name"] for tool in body["tools"]]
        result = _last_result(body) if history else ""
        if not history and len(self.tasks) == 1:
            self.first_context = _context_bytes(body)
        if previous == "call" and (self._fixed[3] if self._fixed else " ran with ") not in result:
            raise BenchError(f"The call didn't reach the server: {result[:500]}")

        done = sum(exchange.kind == "call" for exchange in history)
        query = self._fixed[0] if self._fixed else QUERIES[(task + done) % len(QUERIES)]
        if done == rounds:
            self._on_answer()
            kind, block = "answer", f"Finished task {task}."
        elif previous == "search":
            if "tool_reference" not in result and "input_schema" not in result:
                raise BenchError(f"{query!r} loaded nothing: {result[:500]}")
            kind, block = "call", self._call_one_of(re.findall(r"[\w-]+", result), query)
        elif "ToolSearch" in declared:
            kind, block = "search", search(query)
        elif "search_tools" in declared:
            kind, block = "search", call("search_tools", queries=[query])
        elif any(name.startswith("mcp__") for name in declared):
            kind, block = "call", self._call_one_of(declared, query)
        else:
            raise BenchError(f"There is nothing to search with or to call: {declared[:30]}")
        self._played = task, kind, _encoding_time(body) if self._time_encoding else 0
        # A small count keeps every contestant from compacting.
        return Turn(block, input_tokens=1000, delay=self._answer_delay * (kind == "answer"))

    def _call_one_of(self, names, query):
        for name in names:
            bare = name.removeprefix(f"mcp__{SERVER}__")
            if self._fixed and bare == self._fixed[1]:
                return call(name, self._fixed[2])
            if (arguments := self._catalog.input_for(bare)) is not None:
                return call(name, arguments)
        raise BenchError(f"{query!r} found nothing to call: {' '.join(names)[:500]}")


def _text(value):
    return msgspec.json.encode(value).decode()


def _last_result(body):
    message = next(it for it in reversed(body["messages"]) if it["role"] == "user")
    result = next(it for it in reversed(message["content"]) if it["type"] == "tool_result")
    if result.get("is_error"):
        raise BenchError(f"A tool failed: {_text(result)[:500]}")
    return _text(result["content"])


def _context_bytes(body):
    shown = [tool for tool in body["tools"] if not tool.get("defer_loading")]
    return len(msgspec.json.encode([shown, body.get("system"), body["messages"]]))


def _encoding_time(body):
    began = time.perf_counter()
    msgspec.json.encode(body)
    return time.perf_counter() - began

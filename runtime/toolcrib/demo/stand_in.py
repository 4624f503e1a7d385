"""A script that plays the model. Its words are fixed; the figures in them are the tools' own."""

from dataclasses import dataclass
from typing import Any

from toolcrib.testing import Step, call, search

Json = dict[str, Any]


@dataclass(frozen=True)
class Errand:
    prompt: str
    query: str
    tool: str
    input: Json
    answer: str
    """With {} where the tool's result goes."""


SPREAD = Errand(
    "How spread out are these timings: 120, 135, 128, 480, 131?",
    "stdev of a sample",
    "mcp__numbers__statistics_stdev",
    {"data": [120, 135, 128, 480, 131]},
    "Their standard deviation is {}.",
)
LEAP_YEARS = Errand(
    "How many leap years are there from 2000 up to 2100?",
    "number of leap years in a range",
    "mcp__almanac__calendar_leapdays",
    {"y1": 2000, "y2": 2100},
    "There are {}.",
)
SPREAD_AGAIN = Errand(
    "And those timings without the 480?",
    SPREAD.query,
    SPREAD.tool,
    {"data": [120, 135, 128, 131]},
    "Without it, the standard deviation is {}.",
)


class StandIn:
    """Like a model, it searches only for a tool that the request lacks."""

    def __init__(self) -> None:
        self.errand = SPREAD

    def __call__(self, request: Json) -> Step:
        errand, messages = self.errand, request["messages"]
        results = [block for block in messages[-1]["content"] if block["type"] == "tool_result"]
        if results and messages[-2]["content"][-1]["name"] == errand.tool:
            said = results[0]["content"][0]["text"]
            return (
                f"It failed: {said}" if results[0].get("is_error") else errand.answer.format(said)
            )
        if any(tool["name"] == errand.tool for tool in request["tools"]):
            return call(errand.tool, errand.input)
        return "I found no tool for that." if results else search(errand.query)

"""The page's two pictures. They share an axis of turns, and stretch to any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from xml.etree.ElementTree import Element

from toolcrib.replay.markup import tag
from toolcrib.replay.steps import Step
from toolcrib_actors.log import events as e
from toolcrib_actors.log.sizes import definition_tokens
from toolcrib_actors.log.state import State

_MOST_DOTS = 60
_MOST_RULES = 20


@dataclass(frozen=True, slots=True)
class Point:
    seq: int
    sent: int
    everything: int
    """An estimate of `sent`, had every tool been loaded."""


@dataclass(slots=True)
class Stay:
    """One tool's time in the context. Turn n is at n, and what follows it at n + 0.5."""

    seq: int
    start: float
    end: float | None = None
    calls: list[tuple[int, int]] = field(default_factory=list)
    """The turn and the event of each."""


@dataclass(slots=True)
class Course:
    """What the pictures show, gathered one step at a time."""

    points: list[Point] = field(default_factory=list)
    compactions: list[float] = field(default_factory=list)
    stays: dict[str, list[Stay]] = field(default_factory=dict)
    window: int = 0

    def add(self, step: Step) -> None:
        before, event, after = step
        turn = len(self.points)
        match event:
            case e.Configured():
                self.window = event.window
            case e.ModelReplied():
                sent = event.usage.prompt_tokens
                self.points.append(Point(event.seq, sent, sent + _left_out(before)))
            case e.Compacted():
                self.compactions.append(turn + 0.5)
            case e.CallStarted() if event.name in after.loaded:
                self.stays[event.name][-1].calls.append((turn, event.seq))
        if before.loaded is not after.loaded:
            for name in after.loaded:
                if name not in before.loaded:
                    self.stays.setdefault(name, []).append(Stay(event.seq, turn + 0.5))
            for name in before.loaded.keys() - after.loaded.keys():
                self.stays[name][-1].end = turn + 0.5

    def x(self, turn: float) -> float:
        """As a percentage of the width."""
        return round(100 * (turn - 0.5) / max(len(self.points), 1), 3)


def context_chart(course: Course) -> Element:
    """On a log scale, since the two lines can be a thousand times apart."""
    points = course.points
    sizes = [max(size, 1) for it in points for size in (it.sent, it.everything)]
    low, high = math.floor(math.log10(min(sizes))), math.floor(math.log10(max(sizes))) + 1

    def y(size: int) -> float:
        return round(100 * (high - math.log10(max(size, 1))) / (high - low), 2)

    def line(style: str, sizes: Iterable[int]) -> Element:
        # Each turn is a flat step, so that a lone turn shows too.
        pairs = (
            f"{course.x(turn - 0.5)},{y(size)} {course.x(turn + 0.5)},{y(size)}"
            for turn, size in enumerate(sizes, 1)
        )
        return tag(f"polyline.{style}", points=" ".join(pairs))

    crowded = len(points) > _MOST_DOTS
    plot = tag(
        "svg.plot.crowded" if crowded else "svg.plot",
        role="img",
        aria_label="Tokens in each turn's request",
    )
    for size in (10**power for power in range(low, high + 1)):
        plot.append(_level("grid", y(size)))
        plot.append(tag("text.size", _short(size), x=-8, y=f"{y(size)}%"))
    meanings = {"sent": "sent", "everything": "with every tool (estimate)"}
    if 0 <= y(course.window) <= 100:
        meanings["window"] = f"window of {course.window:,}"
        plot.append(_level("window", y(course.window)))
    if course.compactions:
        meanings["compaction"] = "compaction"
    reach = "100%" if len(course.compactions) <= _MOST_RULES else "5%"
    for x in map(course.x, course.compactions):
        plot.append(tag("line.compaction", x1=f"{x}%", x2=f"{x}%", y1=0, y2=reach))
    lines = line("everything", (it.everything for it in points))
    sent = line("sent", (it.sent for it in points))
    plot.append(tag("svg", lines, sent, viewBox="0 0 100 100", preserveAspectRatio="none"))
    for turn, it in enumerate([] if crowded else points, 1):
        about = f"Turn {turn}: {it.sent:,} tokens, against about {it.everything:,}"
        dot = tag("circle.dot", cx=f"{course.x(turn)}%", cy=f"{y(it.sent)}%", r=3.5)
        plot.append(tag("a", tag("title", about), dot, href=f"#e{it.seq}"))
    round_numbers = (digit * 10**power for power in count() for digit in (1, 2, 5))
    every = next(number for number in round_numbers if len(points) < 10 * number)
    for turn in range(every, len(points) + 1, every):
        plot.append(tag("text.turn", f"{turn:,}", x=f"{course.x(turn)}%", y="100%", dy=18))
    return tag("div.lane", legend(**meanings), plot)


def legend(**meanings: str) -> Element:
    return tag("ul.legend", *(tag(f"li.{style}", text) for style, text in meanings.items()))


def tool_bars(course: Course) -> Element:
    lanes = tag("div.lanes")
    for name, stays in course.stays.items():
        bars = tag("svg.bars")
        for stay in stays:
            start, end = course.x(stay.start), 100 if stay.end is None else course.x(stay.end)
            width = f"{max(end - start, 0.3):.3f}%"
            bar = tag("rect.stay", x=f"{start}%", y=2, width=width, height=12, rx=3)
            about = tag("title", f"Loaded at event {stay.seq}")
            bars.append(tag("a", about, bar, href=f"#e{stay.seq}"))
        for turn, seq in (call for stay in stays for call in stay.calls):
            dot = tag("circle.dot", cx=f"{course.x(turn)}%", cy=8, r=3.5)
            bars.append(tag("a", tag("title", f"Called in turn {turn}"), dot, href=f"#e{seq}"))
        lanes.append(tag("div.lane", tag("code", name.removeprefix("mcp__"), title=name), bars))
    return lanes


def _left_out(state: State) -> int:
    """The tokens of the servers' tools that are not in the request already."""
    if not (state.setup and state.searches):
        return 0
    present = (*state.setup.tools, *state.loaded.values())
    held = definition_tokens(tool for tool in present if tool.name.startswith("mcp__"))
    return max(sum(server.tokens for server in state.servers.values()) - held, 0)


def _level(style: str, y: float) -> Element:
    return tag(f"line.{style}", x1=0, x2="100%", y1=f"{y}%", y2=f"{y}%")


def _short(size: int) -> str:
    return (
        f"{size // 10**6}M" if size >= 10**6 else f"{size // 1000}k" if size >= 1000 else f"{size}"
    )

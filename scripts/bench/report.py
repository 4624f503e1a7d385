"""Figures and rows, as Markdown and as JSON."""

import os
import platform
import re
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path

from scripts.bench import sandbox

_PACKAGES = ("toolcrib", "claude-agent-sdk", "pydantic-ai-slim", "anthropic", "mcp", "trio")


@dataclass(frozen=True)
class Figure:
    label: str
    samples: list[float]
    unit: str = "s"

    @property
    def value(self):
        return statistics.median(self.samples)

    def __str__(self):
        value, unit = self.value, self.unit
        if unit == "s" and value < 1:
            value, unit = value * 1000, "ms"
        count = f" (n={len(self.samples)})" if len(self.samples) > 1 else ""
        return f"{self.label} {_number(value)} {unit}{count}".strip()


@dataclass(frozen=True)
class Row:
    measure: str
    figures: list[Figure]
    ratio: float | None = None
    target: str = ""
    met: bool | None = None


def compare(measure, ours, others, at_most, target):
    """The ratio is ours to the least of the others. With no others there is no verdict."""
    if not others:
        return Row(measure, [ours], target=target)
    ratio = ours.value / min(other.value for other in others)
    met = None if at_most is None else ratio <= at_most
    return Row(measure, [ours, *others], ratio, target, met)


def limit(measure, figure, at_most, target, beside=()):
    return Row(measure, [figure, *beside], None, target, figure.value <= at_most)


def setting(peers):
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    git = ["git", "-C", sandbox.ROOT, "describe", "--always", "--dirty"]
    facts = {
        "Hardware": f"{cpu[1] if cpu else platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB",
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Load average at the start": f"{os.getloadavg()[0]:.1f}",
        "Commit": subprocess.run(git, capture_output=True, text=True).stdout.strip() or "unknown",
        "toolcrib": _versions(sys.path),
    }
    for peer in peers:
        [site] = sandbox.program(peer).parents[1].glob("lib/*/site-packages")
        facts[peer] = _versions([str(site)])
        for bundled in site.glob("claude_agent_sdk/_bundled/claude.version"):
            facts[peer] += f", bundled CLI {bundled.read_text().strip()}"
    return facts


def line(row):
    ratio = "" if row.ratio is None else f"{_number(row.ratio)}x"
    met = {True: "yes", False: "**no**", None: ""}[row.met]
    figures = "; ".join(map(str, row.figures))
    return f"| {row.measure} | {figures} | {ratio} | {row.target} | {met} |"


def markdown(rows, facts):
    lines = [
        "| Measure | Figures | Ratio | Target | Met |",
        "|---|---|---|---|---|",
        *map(line, rows),
    ]
    note = (
        "Figures are medians of n. A ratio is the first figure over the peer that the target "
        "names, or else over the least of the others."
    )
    return "\n".join([*lines, "", note, "", *(f"- {key}: {fact}" for key, fact in facts.items())])


def as_json(rows, facts):
    return {"setting": facts, "rows": [asdict(row) for row in rows]}


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _versions(path):
    found = {
        package.name.replace("_", "-"): package.version for package in distributions(path=path)
    }
    return ", ".join(f"{name} {found[name]}" for name in _PACKAGES if name in found)

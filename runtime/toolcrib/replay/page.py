"""A log as one HTML page, which has no script and loads nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from toolcrib.cli.terminal import counted, one_line
from toolcrib.replay.charts import Course, context_chart, legend, tool_bars
from toolcrib.replay.markup import tag
from toolcrib.replay.searches import Search, searches
from toolcrib.replay.steps import kind
from toolcrib.replay.timeline import Row, rows
from toolcrib_actors.compaction.plan import clipped
from toolcrib_actors.log.events import CallStarted, Event
from toolcrib_actors.log.state import State

_PREVIEW_CHARS = 110
_MAX_CHARS = 20_000
_FILTERS = {"all": "Everything", "tools": "Searches and calls", "trouble": "Problems"}


def page(events: Sequence[Event]) -> str:
    found = {search.event.seq: search for search in searches(events)}
    course, state, timeline = Course(), State(), tag("ol.timeline")
    for row in rows(events):
        course.add(row.step)
        state = row.step.after
        timeline.append(_entry(row, found.get(row.step.event.seq)))
    facts = [
        counted(len(events), "event"),
        counted(len(course.points), "turn"),
        f"{len(found):,} search{'' if len(found) == 1 else 'es'}",
        counted(sum(isinstance(event, CallStarted) for event in events), "call"),
        counted(len(course.compactions), "compaction"),
    ]
    about = [
        state.session_id,
        state.config.model,
        f"{state.setup.mode} mode" if state.setup else "",
    ]
    body = tag(
        "body",
        tag("h1", "toolcrib replay"),
        tag("p.quiet", " · ".join(filter(None, about))),
        tag("p.quiet", " · ".join(fact.replace(" ", "\N{NO-BREAK SPACE}") for fact in facts)),
        _figures(course, state) if course.points else None,
        _context(course) if course.points else None,
        _tools(course) if course.stays else None,
        tag("section", tag("header", tag("h2", "Timeline"), _filters()), timeline),
    )
    html = tag("html", _head(state.session_id), body, lang="en")
    return f"<!doctype html>\n{tostring(html, encoding='unicode', method='html')}\n"


def _head(session_id: str) -> Element:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    fingerprint = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{fingerprint}'; base-uri 'none'; form-action 'none'"
    )
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"toolcrib replay: {session_id}"),
        tag("style", style),
    )


def _figures(course: Course, state: State) -> Element:
    figures = {
        "tools in the catalog": f"{sum(server.tools for server in state.servers.values()):,}",
        "of them ever loaded": f"{len(course.stays):,}" if state.searches else "all",
        "tokens in the largest request": f"{max(it.sent for it in course.points):,}",
        "with every tool (estimate)": f"≈ {max(it.everything for it in course.points):,}",
    }
    cards = (tag("li", tag("b", figure), meaning) for meaning, figure in figures.items())
    return tag("ul.figures", *cards)


def _context(course: Course) -> Element:
    title = tag("h2", "Context ", tag("small.quiet", "tokens by turn, on a log scale"))
    return tag("section", tag("header", title), context_chart(course))


def _tools(course: Course) -> Element:
    header = tag("header", tag("h2", "Tools"), legend(stay="loaded", dot="called"))
    return tag("section", header, tool_bars(course))


def _filters() -> Element:
    inputs = {name: tag("input", type="radio", name="show", id=name) for name in _FILTERS}
    inputs["all"].set("checked", "")
    return tag("nav", *(tag("label", inputs[name], text) for name, text in _FILTERS.items()))


def _entry(row: Row, search: Search | None) -> Element:
    event = row.step.event
    more = tag("pre", clipped(row.body, _MAX_CHARS)) if row.body else None
    if search and search.event.hits:
        more = _ranking(search)
    text = _text(row.text) if more is None else tag("details", tag("summary", row.text), more)
    return tag(
        f"li.{kind(event)}{'.trouble' if row.trouble else ''}",
        tag("a.seq", str(event.seq), href=f"#e{event.seq}", title=event.at.isoformat()),
        tag("b", row.label),
        tag("div.what", text, *map(_text, row.lines)),
        id=f"e{event.seq}",
    )


def _text(text: str) -> Element:
    if len(text) <= _PREVIEW_CHARS and "\n" not in text:
        return tag("p", text)
    text = clipped(text, _MAX_CHARS)
    return tag("details", tag("summary", one_line(text, _PREVIEW_CHARS)), tag("pre", text))


def _ranking(search: Search) -> Element:
    ranking = tag("ol.ranking")
    for hit in search.event.hits:
        fate = "called" if hit in search.called else "loaded" if hit.alias in search.loaded else ""
        score = tag("span", f"{hit.score:.3f}")
        ranking.append(tag("li", score, tag("code", hit.alias), tag("em", fate) if fate else None))
    return ranking

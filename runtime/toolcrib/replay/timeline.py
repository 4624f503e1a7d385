"""Each event in words. The terminal and the page both show these rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import assert_never

import msgspec

from toolcrib.cli.terminal import counted
from toolcrib.replay.steps import Step, blamed_on, steps
from toolcrib_actors.log import events as e
from toolcrib_actors.log.state import State
from toolcrib_actors.log.turns import read_call

_SERVERS_NAMED = 8


@dataclass(frozen=True, slots=True)
class Row:
    step: Step
    label: str
    text: str
    lines: tuple[str, ...] = ()
    """What is worth reading along with `text`."""
    body: str = ""
    """What is shown only on request."""
    trouble: bool = False


def rows(events: Iterable[e.Event]) -> Iterator[Row]:
    """One row for each event, given as soon as the event arrives."""
    turn = 0
    origins: dict[str, str] = {}
    for step in steps(events):
        event = step.event
        turn += isinstance(event, e.ModelReplied)
        if isinstance(event, e.Searched):
            for rank, hit in enumerate(event.hits, 1):
                origin = f'rank {rank} for "{event.query}" at event {event.seq}'
                # A tool that is selected by name was first seen in some other ranking.
                if event.ranking != "select" or hit.alias not in origins:
                    origins[hit.alias] = origin
        with blamed_on(event):
            row = _row(step, turn, origins)
        yield row


def text_of(content: Iterable[e.Json]) -> str:
    return "\n".join(block.get("text", f"[{block['type']}]") for block in content)


def _row(step: Step, turn: int, origins: dict[str, str]) -> Row:
    match event := step.event:
        case e.SessionStarted():
            notes = {"owner": event.owner, "forked from": event.forked_from}
            lines = tuple(f"{name} {value}" for name, value in notes.items() if value)
            return Row(step, "session", f"{event.session_id}, {event.at:%Y-%m-%d %H:%M %Z}", lines)
        case e.Configured():
            text = f"{event.model}, with a window of {event.window:,} tokens"
            return Row(step, "model", text, body=_json(event.parameters))
        case e.Reset():
            return _reset(step, event)
        case e.ServersChanged():
            return _servers(step, event)
        case e.CatalogDescribed():
            what = "a note of changes" if step.before.described else "the overview"
            text = f"the model is given {what} ({counted(len(event.text), 'character')})"
            return Row(step, "catalog", text, body=event.text)
        case e.Prompted():
            return Row(step, "prompt", text_of(event.content))
        case e.ModelReplied():
            usage = event.usage
            text = (
                f"{usage.prompt_tokens:,} tokens in ({usage.cache_read_input_tokens:,} cached), "
                f"{usage.output_tokens:,} out, {event.duration_ms / 1000:.1f} s"
            )
            odd = event.stop_reason not in ("end_turn", "tool_use")
            text += f", stopped by {event.stop_reason}" if odd else ""
            return Row(step, f"turn {turn}", text, tuple(map(_said, event.content)), trouble=odd)
        case e.Searched():
            asked = f'"{event.query}"' if event.call_id else "the prompt"
            text = f"{asked}: {counted(len(event.hits), 'hit')} ({event.ranking})"
            return Row(step, "search", text, trouble=not event.hits)
        case e.ToolsLoaded():
            text = f"{counted(len(event.tools), 'tool')}, making {len(step.after.loaded)} loaded"
            lines = tuple(f"{tool.name}: {tool.description}" for tool in event.tools)
            return Row(step, "load", text, lines)
        case e.ApprovalRequested():
            return Row(step, "approval", f"asked for {_name(step.before, event.call_id)}")
        case e.CallStarted():
            origin = origins.get(event.name)
            return Row(step, "call", event.name, (origin,) if origin else ())
        case e.ResultStored():
            name, size = _name(step.before, event.call_id), counted(len(event.text), "character")
            return Row(step, "stored", f"{name} gave {size}, so the model gets a preview")
        case e.CallFinished():
            said = text_of(event.content)
            text = f"{event.name}: {event.outcome}"
            return Row(step, "result", text, (said,) if said else (), trouble=event.is_error)
        case e.Compacted():
            text = (
                f"{counted(event.cut, 'message')} summarised at {event.tokens_before:,} tokens "
                f"({event.trigger})"
            )
            lines = (event.failure,) if event.failure else ()
            return Row(step, "compact", text, lines, event.summary, trouble=bool(event.failure))
        case e.ToolsUnloaded():
            text = f"{counted(len(event.names), 'tool')}, leaving {len(step.after.loaded)} loaded"
            return Row(step, "unload", text, event.names)
        case e.RunFinished():
            failed = event.subtype != "success"
            cost = "" if event.cost_usd is None else f", ${event.cost_usd:.4f}"
            text = f"{event.terminal_reason} after {counted(event.num_turns, 'turn')}{cost}"
            return Row(step, "end", text, (event.result,) if failed else (), trouble=failed)
        case _:
            assert_never(event)


def _reset(step: Step, event: e.Reset) -> Row:
    lines = [f"{counted(len(event.tools), 'tool')} upfront: {_names(event.tools)}"]
    if event.redefined:
        lines.append(f"redefined: {_names(event.redefined)}")
    if event.drops_media:
        lines.append("earlier images and documents are dropped")
    text = f"{event.mode} ({event.mode_reason})"
    if step.before.setup is None:
        return Row(step, "mode", text, tuple(lines), event.system)
    return Row(step, "reset", f"{event.reason}; mode is {text}", tuple(lines), event.system)


def _servers(step: Step, event: e.ServersChanged) -> Row:
    present = step.after.servers.values()
    text = (
        f"{counted(len(present), 'server')} with {counted(sum(it.tools for it in present), 'tool')}"
        f", about {sum(it.tokens for it in present):,} tokens if all were loaded"
    )
    lines = [
        f"{it.name}: {it.status}, {it.error or counted(it.tools, 'tool')}"
        for it in sorted(event.servers, key=lambda server: server.status == "connected")
    ]
    named, rest = lines[:_SERVERS_NAMED], lines[_SERVERS_NAMED:]
    named += [f"and {len(rest):,} more"] if rest else []
    trouble = any(server.error for server in event.servers)
    return Row(step, "servers", text, tuple(named), "\n".join(rest), trouble)


def _said(block: e.Json) -> str:
    match block["type"]:
        case "tool_use":
            call = read_call(block)
            return f"→ {call.name} {_json(call.input)}"
        case "thinking":
            return f"(thinking) {block['thinking']}"
        case _:
            return text_of([block])


def _name(state: State, call_id: str) -> str:
    return next((call.name for call in state.round.calls if call.id == call_id), call_id)


def _names(tools: Iterable[e.Definition]) -> str:
    return ", ".join(tool.name for tool in tools)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

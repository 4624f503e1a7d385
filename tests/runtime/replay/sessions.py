"""Scripted sessions, run for real, whose logs the replay tests read.

`python -m tests.runtime.replay.sessions FILE` writes a new fixture. Never replace an old one.
"""

import shutil
import sys
import tempfile
from itertools import chain, count, islice
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from tests.kit import EMAIL, FORECAST, INVOICE, agent, collect, server, text
from toolcrib import FileStore, PermissionResultAllow, PermissionResultDeny, events
from toolcrib.stores.files import read_log
from toolcrib.testing import Turn, call, search, think
from toolcrib_actors.log.codec import encode
from toolcrib_actors.log.request import build_request, digest, history_digest
from toolcrib_actors.log.state import State, apply

FIXTURE = Path(__file__).parent / "logs" / "format-1.jsonl"


def fixture():
    return list(read_log(FIXTURE))


def edited(kind, log=None, /, **changes):
    """The log, by default the fixture, with changes to its first event of that kind."""
    log = list(log or fixture())
    event = next(it for it in log if isinstance(it, kind))
    log[event.seq - 1] = replace(event, **changes)
    return log


def saved(log, path):
    path.write_bytes(b"".join(encode(event) + b"\n" for event in log))
    return path


def lengthened(size):
    """The fixture's second run over and over, with call ids and digests made anew."""
    lines = FIXTURE.read_bytes().splitlines()
    start = [it.seq for it in fixture() if isinstance(it, events.Prompted)][1] - 1
    again = (line.replace(b"toolu_", b"toolu_%d" % n) for n in count() for line in lines[start:])
    decoder, state = msgspec.json.Decoder(events.Event), State()
    for seq, line in enumerate(islice(chain(lines[:start], again), size), 1):
        event = replace(decoder.decode(line), seq=seq)
        if isinstance(event, events.ModelReplied):
            event = replace(event, request_digest=digest(build_request(state).body))
        if isinstance(event, events.RunFinished):
            event = replace(event, history_digest=history_digest(state))
        state = apply(state, event)
        yield event


async def record(script, prompts=("Go.",), **options):
    async with agent(script, **options) as it, it.runtime.session() as session:
        for prompt in prompts:
            await (session.compact() if prompt is None else collect(session.query(prompt)))
    return list(FileStore().read(session.id))


async def every_kind_of_event(folder):
    async def handler(name, args):
        return text("An invoice line.\n" * 400 if name == "create_invoice" else f"{name} done")

    async def approve(name, given, context):
        return (
            PermissionResultDeny(message="No mail.") if name == EMAIL else PermissionResultAllow()
        )

    script = [
        [think("I need a forecast."), search("weather forecast")],
        call(FORECAST, text="Tromsø"),
        "Snow in Tromsø ❄",
        [search("bill a client"), search("send an email")],
        search("create invoice"),
        [call(INVOICE, text="Skis"), call(EMAIL, text="Your invoice")],
        Turn([think("Nearly full."), call(INVOICE, text=7)], input_tokens=17_000),
        "The invoice is made, but I may not send it.",
    ]
    options = {
        "mcp_servers": {"shop": server(handler=handler)},
        "allowed_tools": [FORECAST],
        "can_use_tool": approve,
        "context_window": 20_000,
        "system_prompt": "Be brief.",
        "store": FileStore(folder),
    }
    async with agent(script, **options) as it, it.runtime.session(session_id="fixture") as session:
        await collect(session.query("What is the weather in Tromsø?"))
        await it.runtime.add_server("wiki", server({"read_page": "Read a wiki page."}))
        await collect(session.query("Bill Kari for the skis, and mail her."))
    return Path(folder) / "fixture.jsonl"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(trio.run(every_kind_of_event, scratch), sys.argv[1])

"""Logs as written pass the check, and edited ones fail it."""

from typing import get_args

import pytest
from msgspec.structs import replace

from tests.runtime.replay.sessions import FIXTURE, edited, every_kind_of_event, fixture
from toolcrib import events
from toolcrib.replay.check import check
from toolcrib.replay.page import page
from toolcrib.replay.text import timeline
from toolcrib.stores.files import read_log
from toolcrib_actors.errors import DamagedLogError

TEXT = ({"type": "text", "text": "Edited."},)


@pytest.mark.parametrize("path", sorted(FIXTURE.parent.glob("*.jsonl")), ids=lambda it: it.name)
def test_logs_of_earlier_versions_open_and_check(path):
    assert check(read_log(path)) is None


def test_the_fixtures_hold_every_kind_of_event():
    held = {type(event) for path in FIXTURE.parent.glob("*.jsonl") for event in read_log(path)}
    assert held == set(get_args(events.Event))


async def test_a_log_of_this_version_checks(tmp_path):
    assert check(read_log(await every_kind_of_event(tmp_path))) is None


@pytest.mark.parametrize(
    ("kind", "changes", "noticed_at"),
    [
        (events.Prompted, {"content": TEXT}, 7),
        (events.Configured, {"model": "another"}, 7),
        (events.Reset, {"system": "Edited."}, 7),
        (events.CatalogDescribed, {"text": "Edited."}, 7),
        (events.ModelReplied, {"request_digest": "0"}, 7),
        (events.ToolsLoaded, {"tools": ()}, 11),
        (events.CallFinished, {"outcome": "error"}, 11),
        (events.Compacted, {"summary": "Edited."}, 42),
        (events.ToolsUnloaded, {"names": ("other",)}, 42),
    ],
)
def test_an_edit_is_noticed_at_the_next_request(kind, changes, noticed_at):
    difference = check(edited(kind, **changes))
    assert (difference.seq, difference.kind) == (noticed_at, "model_replied")


def test_an_edit_to_the_last_answer_is_noticed_at_the_end_of_the_run():
    log = fixture()
    log[-2] = replace(log[-2], content=TEXT)
    assert str(check(log)).startswith("Event 43 (run_finished): the history was recorded as")


@pytest.mark.parametrize(
    "block", [{}, {"type": "text", "text": 3}, {"type": "tool_use"}, {"type": "tool_use", "id": []}]
)
def test_a_reply_edited_into_nonsense_is_named(block):
    difference = check(edited(events.ModelReplied, content=(block,)))
    assert difference.seq == 7 and "doesn't fit" in difference.why


def test_no_missing_or_moved_event_causes_a_crash():
    log, damaged = fixture(), 0
    for position in range(1, len(log)):
        rest = log[1:position] + log[position + 1 :]
        for events_ in ([log[0], *rest], [log[0], log[position], *rest]):
            broken = [replace(event, seq=seq) for seq, event in enumerate(events_, 1)]
            difference = check(broken)
            try:
                list(timeline(broken, 80, full=True))
                page(broken)
            except DamagedLogError:
                damaged += 1
                assert difference
    assert damaged

"""Random conversations. TOOLCRIB_CHAOS=2000 plays that many with faults, in place of a few."""

import asyncio
import os
import subprocess
import threading
import time

import pytest
import trio

from tests.chaos import MODES, World

CONVERSATIONS = int(os.environ.get("TOOLCRIB_CHAOS", "30"))
PER_RUNTIME = 5 if CONVERSATIONS < 100 else 25


@pytest.mark.parametrize("mode", MODES)
async def test_random_conversations_keep_the_invariants(mode, tmp_path):
    world = World(1, mode, tmp_path, faults=False)
    await world.play(12)
    assert world.seen["Compacted"] and world.seen["ok"] and world.seen["denied"]
    assert mode == "upfront" or world.seen["ToolsUnloaded"]


@pytest.mark.parametrize("seed", range(CONVERSATIONS // PER_RUNTIME))
def test_no_mix_of_faults_breaks_a_conversation_or_leaks(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("toolcrib.model.failures.FIRST_DELAY", 0.001)
    monkeypatch.setattr("toolcrib_actors.connection.MIN_BACKOFF", 0.01)
    monkeypatch.setattr("toolcrib_actors.connection.RELIST_PAUSE", 0.001)
    world = World(seed, list(MODES)[seed % 3], tmp_path, faults=True)

    async def on_trio():
        before = trio.lowlevel.current_statistics().tasks_living
        await world.play(PER_RUNTIME)
        await trio.testing.wait_all_tasks_blocked()
        assert trio.lowlevel.current_statistics().tasks_living == before

    async def on_asyncio():
        await world.play(PER_RUNTIME)
        assert len(asyncio.all_tasks()) == 1

    trio.run(on_trio) if seed % 2 else asyncio.run(on_asyncio())
    groups = {str(entry["pid"]) for entry in world.journalled() if "pid" in entry}
    deadline = time.monotonic() + 10
    while (leaks := _leaks(groups)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not leaks


def _leaks(process_groups):
    table = subprocess.check_output(["ps", "-eo", "pgid=,stat=,args="], text=True).splitlines()
    rows = [line.split(None, 2) for line in table]
    processes = [row for row in rows if row[0] in process_groups and "Z" not in row[1]]
    return processes + [thread for thread in threading.enumerate() if thread.name == "toolcrib"]

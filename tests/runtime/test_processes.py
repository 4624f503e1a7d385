import signal
import subprocess
import sys

import pytest
import trio

from tests.servers import eventually, is_running
from toolcrib.processes import process_tree

FAMILY = "trap '' TERM; sleep 600 & echo $$ $!; "
HOST = f"""
import signal, subprocess, trio
from toolcrib.processes import process_tree

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it

async def main():
    argv = ["sh", "-c", "read _; " + {FAMILY!r} + "wait"]
    async with process_tree(argv, stdin=subprocess.PIPE, stdout=None) as process:
        await process.stdin.send_all(b"go\\n")
        await trio.sleep_forever()

trio.run(main)
"""


async def family_of(process):
    pids = [int(pid) for pid in (await process.stdout.receive_some()).split()]
    assert len(pids) == 2 and is_running(pids[1])
    return pids


async def all_gone(pids):
    await eventually(lambda: not any(map(is_running, pids)))


async def test_a_grandchild_goes_even_when_its_parent_exited_first():
    async with process_tree(["sh", "-c", FAMILY], stdout=subprocess.PIPE) as process:
        pids = await family_of(process)
        assert await process.wait() == 0
    await all_gone(pids)


async def test_cancellation_kills_a_tree_that_ignores_sigterm():
    with trio.CancelScope() as scope:
        async with process_tree(["sh", "-c", FAMILY + "wait"], stdout=subprocess.PIPE) as process:
            pids = await family_of(process)
            scope.cancel()
            await trio.sleep_forever()
    assert process.returncode == -signal.SIGKILL
    await all_gone(pids)


@pytest.mark.parametrize("death", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
async def test_no_descendant_outlives_the_host(death):
    async with process_tree([sys.executable, "-c", HOST], stdout=subprocess.PIPE) as host:
        pids = await family_of(host)
        host.send_signal(death)
        await all_gone(pids)


async def test_a_missing_command_raises_a_plain_error():
    with pytest.raises(FileNotFoundError):
        async with process_tree(["/no/such/command"]):
            pass

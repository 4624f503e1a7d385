"""The Bash tool."""

import contextlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import trio

from toolcrib.builtins.worker import failure
from toolcrib.processes import process_tree
from toolcrib_actors.log.events import Json
from toolcrib_actors.tools.output import Output

DEFAULT_TIMEOUT_MS = 120_000
KEPT_AT_EACH_END = 15_000
_LARGEST_PIPE = 2**20


class _Capture:
    """A pipe, and the two ends of what came through it.

    It never waits for the end of the stream, which a background child can put off for ever.
    """

    def __init__(self) -> None:
        self._source, self.sink = os.pipe()
        os.set_blocking(self._source, False)
        self._kept = bytearray()
        self._dropped = 0

    async def follow(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._source)
            self._take()

    def text(self) -> str:
        self._take()
        if self._dropped:
            gap = b"\n[%d bytes left out]\n" % self._dropped
            self._kept[KEPT_AT_EACH_END:KEPT_AT_EACH_END] = gap
        return self._kept.decode(errors="replace").rstrip()

    def close(self) -> None:
        os.close(self._source)
        os.close(self.sink)

    def _take(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._kept += os.read(self._source, _LARGEST_PIPE)
        self._dropped += max(0, len(self._kept) - 2 * KEPT_AT_EACH_END)
        del self._kept[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]


async def run(cwd: Path, env: Mapping[str, str], input: Json) -> Output:
    if input.get("run_in_background"):
        return Output.error(
            "run_in_background is not supported, so nothing was run. "
            "Run the command in the foreground, with a timeout of up to 600000 ms."
        )
    seconds = input.get("timeout", DEFAULT_TIMEOUT_MS) / 1000
    argv = ["bash", "-c", "--", input["command"]]
    try:
        with contextlib.closing(_Capture()) as capture:
            async with (
                process_tree(
                    argv, cwd=cwd, env=env, stdout=capture.sink, stderr=subprocess.STDOUT
                ) as process,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(capture.follow)
                with trio.move_on_after(seconds):
                    await process.wait()
                status = process.returncode
                nursery.cancel_scope.cancel()
            text = capture.text()
    except (OSError, ValueError) as error:
        return failure(error)
    if status == 0:
        return Output.text(text or "(no output)")
    return Output.error(f"{text}\n[{_ending(status, seconds)}]".lstrip("\n"))


def _ending(status: int | None, seconds: float) -> str:
    if status is None:
        return f"Timed out after {seconds:g} s and was killed. It may have done part of its work."
    return f"Exit code {status}" if status > 0 else f"Killed by signal {-status}"

"""Child processes that never outlive their owner, or the host."""

import contextlib
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import IO, Any, TypeAlias

import trio

Redirect: TypeAlias = int | IO[Any] | None

# Only the host holds the other end of this shell's stdin, so the second `read` returns when the
# host dies, however it dies. A library can't install signal handlers, and SIGKILL takes none.
_WATCHDOG = 'read -r group || exit; read -r _; kill -s KILL -- "-$group"'


@contextlib.asynccontextmanager
async def process_tree(
    argv: Sequence[str],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Redirect = subprocess.DEVNULL,
    stdout: Redirect = subprocess.DEVNULL,
    stderr: Redirect = subprocess.DEVNULL,
) -> AsyncIterator[trio.Process]:
    """Runs `argv` in a process group of its own, which is killed on exit or when the host dies.

    Raises `OSError` when it can't start. A descendant that leaves the group is beyond reach.
    """
    async with contextlib.AsyncExitStack() as stack:
        await trio.lowlevel.checkpoint()
        # Shielded so that no cancellation falls between starting a process and guarding it.
        with trio.CancelScope(shield=True):
            watchdog = await trio.lowlevel.open_process(
                ["/bin/sh", "-c", _WATCHDOG],
                cwd="/",
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.push_async_callback(_kill_group, watchdog)
            process = await trio.lowlevel.open_process(
                list(argv),
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            stack.push_async_callback(_kill_group, process)
            assert watchdog.stdin is not None
            await watchdog.stdin.send_all(b"%d\n" % process.pid)
        yield process


async def _kill_group(leader: trio.Process) -> None:
    # macOS refuses to signal a group in which only zombies are left.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL)
    with trio.CancelScope(shield=True):
        await leader.wait()
        for pipe in (leader.stdin, leader.stdout, leader.stderr):
            if pipe is not None:
                await pipe.aclose()

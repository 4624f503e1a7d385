"""A stdio server's process: what it inherits, what it said on stderr, and how it ends."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import trio

from toolcrib.processes import process_tree
from toolcrib.servers.config import Stdio
from toolcrib_actors.link import LinkError

INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "TMPDIR", "TZ", "LANG", "LC_ALL"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
)
EXIT_GRACE = 1.0
"""Seconds to exit after stdin closes, and again after SIGTERM."""
_LAST_WORDS_WAIT = 0.1
_TAIL_BYTES = 16_384
_TAIL_LINES = 20
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Child:
    def __init__(self, process: trio.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self._stderr = process.stdin, process.stdout, process.stderr
        self.process = process
        self.has_spoken = False
        self._tail = b""
        self._drained = trio.Event()

    async def drain_stderr(self) -> None:
        async for chunk in self._stderr:
            self._tail += chunk
            if len(self._tail) > _TAIL_BYTES:
                # The first word goes too: half of a secret would escape redaction.
                self._tail = re.sub(rb"^\S+", b"", self._tail[-_TAIL_BYTES:])
        self._drained.set()

    def last_words(self) -> str:
        lines = _CONTROL.sub("", self._tail.decode(errors="replace")).strip().splitlines()
        return "\n".join(lines[-_TAIL_LINES:])

    async def ending(self) -> str:
        """Why the server has stopped talking."""
        with trio.move_on_after(EXIT_GRACE / 2):
            await self.process.wait()
        status = self.process.returncode
        if status is None:
            return "It closed its input or output."
        if status < 0:
            return f"It was killed by signal {-status}."
        return f"It exited with status {status}."

    async def ask_to_exit(self) -> None:
        """Gives a server the chance to save its state, or to stop its container."""
        if self.process.returncode is not None:
            with trio.move_on_after(_LAST_WORDS_WAIT):
                await self._drained.wait()
        await self.stdin.aclose()
        with trio.move_on_after(EXIT_GRACE if self.has_spoken else 0):
            await self.process.wait()
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGTERM)
            with trio.move_on_after(EXIT_GRACE):
                await self.process.wait()


@contextlib.asynccontextmanager
async def child_process(stdio: Stdio, env: Mapping[str, str]) -> AsyncIterator[Child]:
    inherited = {name: env[name] for name in INHERITED if name in env}
    command = str(Path(stdio.command).expanduser()) if stdio.command[:2] == "~/" else stdio.command
    child = None
    try:
        async with contextlib.AsyncExitStack() as stack:
            tree = process_tree(
                [command, *stdio.args],
                cwd=stdio.cwd and Path(stdio.cwd).expanduser(),
                env=inherited | dict(stdio.env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            try:
                child = Child(await stack.enter_async_context(tree))
            except OSError as error:
                raise LinkError(
                    f"Can't start it: {error.strerror}: {error.filename or command}. "
                    'Check its "command" and "cwd", and PATH.'
                ) from None
            nursery = await stack.enter_async_context(trio.open_nursery())
            nursery.start_soon(child.drain_stderr)
            try:
                yield child
            finally:
                with trio.CancelScope(shield=True):
                    await child.ask_to_exit()
                nursery.cancel_scope.cancel()
    except BaseException as error:
        if child and (words := child.last_words()):
            error.add_note(f"The end of its stderr:\n{words}")
        raise

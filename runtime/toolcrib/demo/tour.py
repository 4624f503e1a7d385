"""The demo's story. Only the model is scripted: everything else is the real path."""

import os
import shlex
import sys
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolcrib import ClaudeAgentOptions, ClaudeSDKError, FileStore, Runtime, Session, ToolSearch
from toolcrib.cli import exits
from toolcrib.cli.narration import Narrator
from toolcrib.cli.progress import showing_progress
from toolcrib.cli.screen import Screen
from toolcrib.cli.signals import run_until_signalled
from toolcrib.cli.terminal import plain
from toolcrib.cli.turn import compact, take_turn
from toolcrib.demo.stand_in import LEAP_YEARS, SPREAD, SPREAD_AGAIN, Errand, StandIn
from toolcrib.testing import FakeAPI
from toolcrib_search.encoder import DEFAULT_ENCODER, Encoder

_OWN_SETTINGS = ("ANTHROPIC_", "CLAUDE_", "MCP_", "MAX_MCP_", "API_TIMEOUT", "SSL_CERT_")
_SUMMARY = "The user asked about the spread of the timings 120, 135, 128, 480 and 131."


def run(args: Namespace) -> int:
    stand_in, store = StandIn(), FileStore(args.log_dir)

    async def tour(api: FakeAPI, screen: Screen) -> str:
        async with Runtime(_options(api, store)) as runtime:
            return await Tour(runtime, api, stand_in, screen).give()

    with (
        Screen(verbose=args.verbose, notes_to=sys.stdout) as screen,
        FakeAPI(stand_in, summary=_SUMMARY) as api,
    ):
        screen.say("toolcrib demo", "bold")
        screen.say("A scripted stand-in plays the model, so no key or network is needed.")
        screen.say("The servers, searches, calls, compaction and log are real.")
        session_id = run_until_signalled(tour(api, screen))
    # Unwrapped, so that they can be copied.
    log = plain(str(store.path(session_id)))
    print(f"\nThe log is {log}\nTo see every step again:")
    print(f"  {_command()} replay {shlex.quote(log) if args.log_dir else session_id}")
    return exits.OK


@dataclass
class Tour:
    runtime: Runtime
    api: FakeAPI
    stand_in: StandIn
    screen: Screen

    async def give(self) -> str:
        async with showing_progress(self.runtime, self.screen, "starting"):
            await self.runtime.warm()
        async with self.runtime.session() as session:
            self._heading("1. The model starts with no definitions, and searches for one")
            for server in await session.servers():
                self.screen.note(
                    "server", f"{server.name}: {server.status}, {len(server.tools)} tools"
                )
            await self._ask(session, SPREAD)

            self._heading("2. A server joins in mid-conversation")
            await self.runtime.add_server("almanac", _server("almanac"))
            await self.runtime.warm()
            await self._ask(session, LEAP_YEARS)

            self._heading("3. Compaction unloads the tools found in the summarised part")
            await compact(self.runtime, session, self.screen)

            self._heading("4. So the model searches again")
            await self._ask(session, SPREAD_AGAIN)

        self._heading("5. The context saved")
        await self._compare()
        return session.id

    def _heading(self, text: str) -> None:
        self.screen.say()
        self.screen.say(text, "bold")

    async def _ask(self, session: Session, errand: Errand) -> None:
        self.stand_in.errand = errand
        self.screen.note("user", errand.prompt, "cyan")
        narrate = Narrator(self.screen)
        result = await take_turn(self.runtime, session, errand.prompt, self.screen, narrate)
        if result.terminal_reason == "interrupted":
            raise SystemExit(exits.INTERRUPTED)
        if result.errors:
            raise ClaudeSDKError(" ".join(result.errors))
        self.screen.note("script", result.result or "", "green")

    async def _compare(self) -> None:
        """Asks the first question again with search off, and weighs what the API received."""
        searching = max(len(request.raw) for request in self.api.requests)
        self.api.requests.clear()
        self.stand_in.errand = SPREAD
        async with self.runtime.session(disallowed_tools=["ToolSearch"]) as session:
            async for _ in session.query(SPREAD.prompt):
                pass
            tools = sum(len(server.tools) for server in await session.servers())
        await self.runtime.delete_session(session.id)
        upfront = next(len(request.raw) for request in self.api.requests if request.body)
        for label, size in (
            (f"First request with all {tools} tools loaded", upfront),
            ("Largest request above, with search", searching),
        ):
            self.screen.say(f"{label:<42}{size:>8,} bytes", indent=2)
        self.screen.say(f"{'Saved':<42}{1 - searching / upfront:>8.0%}", "bold green", indent=2)


def _options(api: FakeAPI, store: FileStore) -> ClaudeAgentOptions:
    own = [
        name
        for name in os.environ
        if name.startswith(_OWN_SETTINGS) or name.lower().endswith("_proxy")
    ]
    return ClaudeAgentOptions(
        model="scripted-stand-in",
        env=dict.fromkeys(own, "") | api.env,
        mcp_servers={name: _server(name) for name in ("numbers", "text")},
        tools=[],
        permission_mode="bypassPermissions",  # there are only the bundled, pure functions
        tool_search=ToolSearch(encoder=_encoder_if_downloaded()),
        store=store,
    )


def _server(shelf: str) -> dict[str, Any]:
    script = Path(__file__).with_name("server.py")
    return {"command": sys.executable, "args": ["-I", str(script), shelf]}


def _encoder_if_downloaded() -> Encoder | None:
    from huggingface_hub import try_to_load_from_cache

    encoder = DEFAULT_ENCODER
    assert encoder.repo
    found = (
        try_to_load_from_cache(encoder.repo, name, revision=encoder.revision)
        for name in (encoder.file, "tokenizer.json")
    )
    return encoder if all(isinstance(path, str) for path in found) else None


def _command() -> str:
    """scripts/demo runs a copy that is not on the user's PATH."""
    return shlex.quote(sys.argv[0]) if Path(sys.argv[0]).name == "toolcrib" else "toolcrib"

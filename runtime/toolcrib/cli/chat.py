"""The chat that `toolcrib run` opens in a terminal."""

import asyncio
from collections.abc import Awaitable, Callable

import platformdirs
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from toolcrib import ClaudeSDKError, Runtime, Session
from toolcrib.cli.approval import CtrlCError
from toolcrib.cli.narration import Narrator, listed
from toolcrib.cli.progress import background_work, warn_of_trouble
from toolcrib.cli.screen import Screen
from toolcrib.cli.tables import print_servers
from toolcrib.cli.terminal import counted, one_line
from toolcrib.cli.turn import compact, take_turn

_QUIT = ("/quit", "/exit")
_POLL_SECONDS = 0.3


class Chat:
    def __init__(self, runtime: Runtime, session: Session, screen: Screen) -> None:
        self._runtime, self._session, self._screen = runtime, session, screen
        self._narrate = Narrator(screen)
        self._commands: dict[str, tuple[Callable[[], Awaitable[None]], str]] = {
            "/tools": (self._tools, "the tools in the model's context"),
            "/servers": (self._servers, "each server's state, tools and cost"),
            "/context": (self._context, "how full the context window is"),
            "/compact": (self._compact, "summarise the older messages, and unload their tools"),
            "/help": (self._help, "this list"),
        }
        self._input = PromptSession[str](
            [("bold", "> ")],
            history=_history(screen),
            completer=WordCompleter([*self._commands, _QUIT[0]], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            interrupt_exception=CtrlCError,
        )

    async def run(self) -> None:
        self._screen.say("Type a task, or /help. Ctrl-C interrupts, and Ctrl-D quits.", "dim")
        while (line := await self._read()) not in _QUIT:
            try:
                await self._obey(line)
            except ClaudeSDKError as error:
                self._screen.say(one_line(str(error)), "red")
        if self._session.context().mode:
            self._screen.say(f"To carry on: --resume {self._session.id}", "dim")

    async def _read(self) -> str:
        warn_of_trouble(self._screen, await self._runtime.status())
        self._screen.say()
        watching = asyncio.create_task(self._watch())
        try:
            with self._screen.lent():
                return (await self._input.prompt_async(handle_sigint=False)).strip()
        except CtrlCError:
            return ""
        except EOFError:
            return _QUIT[0]
        finally:
            watching.cancel()

    async def _watch(self) -> None:
        """Progress shows in the empty input line, so that nobody waits to type."""
        while True:
            work = " · ".join(background_work(await self._runtime.status()))
            placeholder = [("ansibrightblack", one_line(work, 70))]
            if placeholder != self._input.placeholder:
                self._input.placeholder = list(placeholder)
                self._input.app.invalidate()
            await asyncio.sleep(_POLL_SECONDS)

    async def _obey(self, line: str) -> None:
        if line in self._commands:
            await self._commands[line][0]()
        elif line.startswith("/") and line[1:].isalpha():
            self._screen.say(f"There is no command {line}. /help lists them.", "red")
        elif line:
            result = await take_turn(
                self._runtime, self._session, line, self._screen, self._narrate
            )
            if result.errors:
                self._screen.say(one_line(" ".join(result.errors)), "red")

    async def _tools(self) -> None:
        context, say = self._session.context(), self._screen.say
        total = sum(len(server.tools) for server in await self._session.servers())
        if context.mode:
            say(f"Upfront: {listed(context.upfront_tools) or 'none'}")
            say(f"Loaded: {listed(context.loaded_tools) or 'none'}")
        else:
            say("Nothing is loaded before the first prompt.")
        say(f"The servers offer {counted(total, 'tool')}.", "dim")

    async def _servers(self) -> None:
        if servers := await self._session.servers():
            print_servers(servers)
        else:
            self._screen.say("There are no servers. --mcp-config FILE starts some.")

    async def _context(self) -> None:
        context = self._session.context()
        if not context.mode:
            self._screen.say("The context is empty before the first prompt.")
            return
        share = context.tokens / context.window
        self._screen.say(
            f"About {context.tokens:,} of {context.window:,} tokens ({share:.0%}), "
            f"with {counted(len(context.loaded_tools), 'tool')} loaded, in {context.mode} mode."
        )

    async def _compact(self) -> None:
        await compact(self._runtime, self._session, self._screen)

    async def _help(self) -> None:
        for name, (_, purpose) in self._commands.items():
            self._screen.say(f"{name:<10}{purpose}")
        self._screen.say(f"{_QUIT[0]:<10}leave, as Ctrl-D does")


def _history(screen: Screen) -> History:
    path = platformdirs.user_state_path("toolcrib") / "history"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.chmod(0o600)
    except OSError as error:
        screen.warn(f"What you type won't be remembered: {path}: {error.strerror}.")
        return InMemoryHistory()
    return FileHistory(path)

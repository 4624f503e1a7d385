"""What a task, the chat and the demo all do with a session."""

from collections.abc import Callable

from toolcrib import Message, ResultMessage, Runtime, Session
from toolcrib.cli.narration import listed
from toolcrib.cli.progress import showing_progress, warn_of_trouble
from toolcrib.cli.screen import Screen
from toolcrib.cli.signals import on_ctrl_c


async def take_turn(
    runtime: Runtime,
    session: Session,
    prompt: str | None,
    screen: Screen,
    show: Callable[[Message], None],
) -> ResultMessage:
    """Ctrl-C ends the run with an `interrupted` result, and leaves the session fit to go on."""
    async with (
        showing_progress(runtime, screen, "working"),
        session.query(prompt) as messages,
        on_ctrl_c(session.interrupt),
    ):
        async for message in messages:
            show(message)
    warn_of_trouble(screen, await runtime.status())
    assert isinstance(message, ResultMessage)
    return message


async def compact(runtime: Runtime, session: Session, screen: Screen) -> None:
    before = session.context()
    async with showing_progress(runtime, screen, "compacting"), on_ctrl_c(session.interrupt):
        done = await session.compact()
    if not done:
        screen.say("Nothing was compacted.")
        return
    after = session.context()
    screen.note("compact", f"summarised the older messages at {before.tokens:,} tokens")
    if unloaded := [name for name in before.loaded_tools if name not in after.loaded_tools]:
        screen.note("unload", listed(unloaded))

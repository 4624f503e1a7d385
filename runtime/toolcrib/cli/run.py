"""`toolcrib run`: one task, or a chat."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from toolcrib import (
    CanUseTool,
    ClaudeAgentOptions,
    ConfigError,
    Message,
    ResultMessage,
    Runtime,
    Session,
    Store,
    ToolSearch,
)
from toolcrib.cli import exits
from toolcrib.cli.jsonl import as_json
from toolcrib.cli.narration import Narrator
from toolcrib.cli.screen import Screen
from toolcrib.cli.signals import run_until_signalled
from toolcrib.cli.stores import open_store
from toolcrib.cli.terminal import one_line, plain, print_json
from toolcrib.cli.turn import take_turn
from toolcrib.model.client import Claude
from toolcrib.options import SystemPrompt


def run(args: Namespace) -> int:
    Claude(os.environ, ()).check()
    streams = args.output_format == "text" and sys.stdout.isatty()
    attended = streams and sys.stdin.isatty() and sys.stderr.isatty()
    chats = attended and args.prompt is None
    prompt = None if chats else _prompt(args)

    async def converse(options: ClaudeAgentOptions, screen: Screen) -> int:
        async with (
            Runtime(options) as runtime,
            runtime.session(resume=args.resume, owner=args.owner) as session,
        ):
            if not chats:
                return await _task(runtime, session, prompt, screen, args.output_format, streams)
            from toolcrib.cli.chat import Chat

            await Chat(runtime, session, screen).run()
            return exits.OK

    with open_store(args) as store, Screen(verbose=args.verbose) as screen:
        approver = _approver(screen) if attended else None
        return run_until_signalled(converse(_options(args, store, approver, streams), screen))


def _prompt(args: Namespace) -> str | None:
    """None carries on the run that a resumed session left unfinished."""
    prompt: str | None = args.prompt
    if prompt is None and not sys.stdin.isatty():
        try:
            prompt = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError("The prompt on stdin is not UTF-8 text. Convert it first.") from None
    if prompt and prompt.strip():
        return prompt
    if args.resume:
        return None
    raise ConfigError(
        "There is no prompt. Give one as an argument or on stdin, or chat in a terminal."
    )


def _approver(screen: Screen) -> CanUseTool:
    from toolcrib.cli.approval import Approver

    return Approver(screen)


def _options(
    args: Namespace, store: Store, approver: CanUseTool | None, streams: bool
) -> ClaudeAgentOptions:
    return ClaudeAgentOptions(
        system_prompt=_system_prompt(args.system_prompt, args.append_system_prompt),
        model=args.model,
        context_window=args.context_window,
        max_turns=args.max_turns,
        include_partial_messages=streams,
        mcp_servers=args.mcp_config or {},
        tool_search=ToolSearch(encoder=None) if args.words_only else ToolSearch(),
        allowed_tools=args.allowed_tools,
        disallowed_tools=args.disallowed_tools,
        permission_mode=args.permission_mode,
        can_use_tool=approver,
        cwd=Path.cwd(),
        store=store,
    )


def _system_prompt(own: str | None, addition: str | None) -> SystemPrompt:
    if own is not None:
        return "\n\n".join(filter(None, [own, addition]))
    # A resumed session keeps the prompt that it recorded, unless it is given another.
    return {"type": "preset", "preset": "claude_code", "append": addition, "snapshot": not addition}


async def _task(
    runtime: Runtime,
    session: Session,
    prompt: str | None,
    screen: Screen,
    output_format: str,
    streams: bool,
) -> int:
    narrate = Narrator(screen)

    def show(message: Message) -> None:
        narrate(message)
        if output_format == "stream-json":
            screen.settle()
            print_json(as_json(message, session.id))

    result = await take_turn(runtime, session, prompt, screen, show)
    if not (streams and sys.stdin.isatty()):
        for name in dict.fromkeys(it["tool_name"] for it in result.permission_denials or []):
            screen.warn(f"A call to {name} was denied. --allowed-tools approves tools ahead.")
    if output_format == "json":
        print_json(as_json(result, session.id))
    elif output_format == "text" and result.result and not streams:
        print(plain(result.result).removesuffix("\n"))
    if result.errors:
        advice = f"To carry on: --resume {session.id}"
        screen.say(f"toolcrib: {one_line(' '.join(result.errors))} {advice}", "red")
    return _exit_code(result)


def _exit_code(result: ResultMessage) -> int:
    if result.terminal_reason == "interrupted":
        return exits.INTERRUPTED
    if result.subtype == "error_max_turns":
        return exits.LIMIT_REACHED
    return exits.FAILED if result.is_error else exits.OK

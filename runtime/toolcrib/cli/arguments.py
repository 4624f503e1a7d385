"""Every command's arguments. Cheap to import, so that `--help` answers at once."""

import importlib
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from toolcrib.cli import replay
from toolcrib.cli.stores import add_store_arguments

PERMISSION_MODES = ("default", "acceptEdits", "plan", "bypassPermissions", "dontAsk")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="toolcrib",
        description="Give Claude thousands of MCP tools without filling its context.",
        epilog="New here? `toolcrib demo` needs no API key.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, module: str = "") -> ArgumentParser:
        def run(args: Namespace) -> Any:
            return importlib.import_module(module or f"toolcrib.cli.{name}").run(args)

        description = f"{summary[0].upper()}{summary[1:]}."
        sub = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        sub.set_defaults(command=run)
        return sub

    _run(command("run", "do one task, or chat when there is no prompt"))
    _demo(command("demo", "show the whole cycle, with no API key", "toolcrib.demo.tour"))
    _search(command("search", "show what the model would find, and why"))
    _tools(command("tools", "list servers and tools, with their cost and advice"))
    _eval(command("eval", "score the search on labelled queries", "toolcrib.cli.evaluate"))
    _warm(command("warm", "download the embedding model and fill the caches"))
    _sessions(command("sessions", "list the sessions that can be resumed"))
    replay.add_arguments(command("replay", "show or check a session's log"))
    return parser


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"toolcrib {version('toolcrib')}")
        parser.exit()


def _run(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exit codes: 0 success, 1 the run failed, 2 bad arguments or configuration, "
        "3 --max-turns was reached, 130 interrupted."
    )
    parser.usage = "%(prog)s [options] [PROMPT]"
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="read from a pipe if absent")
    parser.add_argument(
        "--output-format",
        choices=("text", "json", "stream-json"),
        default="text",
        help="the answer, the result as JSON, or every message as a line of JSON",
    )
    _verbose(parser)

    add = parser.add_argument_group("tools").add_argument
    add("--mcp-config", **_MCP_CONFIG)
    rules: dict[str, Any] = {"metavar": "RULE", "action": "extend", "type": _rules, "default": []}
    add(
        "--allowed-tools",
        help="run these without asking, such as 'mcp__git__*'; repeat it, or use commas",
        **rules,
    )
    add("--disallowed-tools", help="hide and refuse these", **rules)
    add(
        "--permission-mode",
        choices=PERMISSION_MODES,
        metavar="MODE",
        help=", ".join(PERMISSION_MODES),
    )
    add("--words-only", **_WORDS_ONLY)

    add = parser.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help="overrides ANTHROPIC_MODEL")
    add("--context-window", metavar="TOKENS", type=_positive, help="overrides the model's own")
    add("--max-turns", metavar="N", type=_positive, help="stop after so many replies")
    add("--system-prompt", metavar="TEXT", help="replaces the default one")
    add("--append-system-prompt", metavar="TEXT", help="adds to it")

    parser.add_argument("--resume", metavar="ID", help="carry on a session")
    parser.add_argument("--owner", metavar="NAME", help="whose session this is")
    add_store_arguments(parser)


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument("--log-dir", metavar="DIR", help="where to write the session's log")
    _verbose(parser)


def _search(parser: ArgumentParser) -> None:
    parser.add_argument(
        "query", nargs="+", metavar="QUERY", help="words, +required, server:NAME or select:a,b"
    )
    _source(parser, required=True)
    parser.add_argument(
        "--max-results", metavar="N", type=_positive, default=5, help="load at most so many (5)"
    )
    parser.add_argument("--words-only", **_WORDS_ONLY)
    _json(parser)


def _tools(parser: ArgumentParser) -> None:
    _source(parser, required=True)
    parser.add_argument("--all", action="store_true", help="every tool and all the advice")
    _json(parser)


def _eval(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="holds tools.jsonl and queries.jsonl")
    _source(parser, required=False)
    parser.add_argument("--queries", metavar="FILE", help="in place of DIR/queries.jsonl")
    parser.add_argument("--rankings", metavar="FILE", help="write each query's top 20 here")
    parser.add_argument("--words-only", **_WORDS_ONLY)
    _json(parser)


def _warm(parser: ArgumentParser) -> None:
    _source(parser, required=False)
    _json(parser)


def _sessions(parser: ArgumentParser) -> None:
    parser.add_argument("--owner", metavar="NAME", help="only this owner's")
    add_store_arguments(parser)
    _json(parser)


def _source(parser: ArgumentParser, *, required: bool) -> None:
    source = parser.add_mutually_exclusive_group(required=required)
    source.add_argument("--mcp-config", **_MCP_CONFIG)
    source.add_argument(
        "--catalog", metavar="FILE", action=_Once, help="tool definitions, as JSON lines"
    )


def _json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON")
    _verbose(parser)


def _verbose(parser: ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="say more, on stderr")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _rules(text: str) -> list[str]:
    """A comma inside parentheses belongs to its rule."""
    return [rule.strip() for rule in re.split(r",(?![^()]*\))", text) if rule.strip()]


class _Once(Action):
    """By default a second file would silently replace the first."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, *_: Any) -> None:
        if getattr(args, self.dest) is not None:
            parser.error(f"{self.option_strings[0]} takes one file. Merge them.")
        setattr(args, self.dest, value)


_MCP_CONFIG: dict[str, Any] = {"metavar": "FILE", "action": _Once, "help": "MCP servers to start"}
_WORDS_ONLY: dict[str, Any] = {
    "action": "store_true",
    "help": "search without the embedding model, and download nothing",
}

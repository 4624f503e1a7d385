"""The arguments of `toolcrib replay`. Cheap to import."""

from argparse import ArgumentParser, Namespace

from toolcrib.cli.stores import add_store_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] LOG"
    parser.epilog = (
        "No tool is ever run. Exit codes: 0 success, 1 the log is damaged or differs, or a tool "
        "that was called would no longer be loaded, 2 bad arguments."
    )
    parser.add_argument(
        "logs",
        nargs="+",
        metavar="LOG",
        help="a file or a session id; --check, --rerun-searches and --export-queries take several",
    )
    add_store_arguments(parser)
    parser.add_argument("--full", action="store_true", help="shorten nothing in the timeline")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--follow", action="store_true", help="keep showing events as they are written")
    add("--check", action="store_true", help="rebuild every request and compare its digest")
    add("--state", metavar="SEQ", type=int, help="write the state after this event, as JSON")
    add("--request", metavar="TURN", type=int, help="write the exact body of this turn's request")
    add("--html", metavar="FILE", help="write the session as one page")
    add("--export-queries", metavar="FILE", help="write labelled queries for `toolcrib eval`")
    add("--rerun-searches", action="store_true", help="show which tools would no longer be found")

    today = parser.add_argument_group("what --rerun-searches searches")
    add = today.add_mutually_exclusive_group().add_argument
    add("--mcp-config", metavar="FILE", help="MCP servers to start")
    add("--catalog", metavar="FILE", help="tool definitions, as JSON lines")
    today.add_argument("--words-only", action="store_true", help="without the embedding model")


def run(args: Namespace) -> int:
    from toolcrib.replay.command import run_command

    return run_command(args)

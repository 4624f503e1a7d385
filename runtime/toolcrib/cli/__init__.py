"""The `toolcrib` command. Each subcommand imports what it needs only once it is chosen."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from toolcrib.cli import exits
from toolcrib.cli.arguments import build_parser
from toolcrib.cli.terminal import one_line
from toolcrib_actors.errors import ClaudeSDKError, ConfigError, SessionNotFoundError, first_error

_ALLOCATIONS_PER_COLLECTION = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit code. Without `argv` it is the whole process, and tunes it."""
    if argv is not None:
        return _main(argv)
    # Importing the SDKs makes a million objects and no garbage, and so does indexing.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return _main(sys.argv[1:])
    finally:
        gc.freeze()  # or the interpreter would walk them all again as it exits


def _main(argv: Sequence[str]) -> int:
    args = build_parser().parse_args(argv or ["--help"])
    try:
        code: int = args.command(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except Exception as group:
        return _report(first_error(group), verbose=getattr(args, "verbose", False))
    return code


def _report(error: Exception, *, verbose: bool) -> int:
    from toolcrib_search.encoder import EncoderUnavailableError
    from toolcrib_search.files import BadFileError

    match error:
        case BrokenPipeError():
            # The reader has left. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return exits.by_signal(signal.SIGPIPE)
        case ConfigError() | BadFileError() | SessionNotFoundError():
            code, text = exits.BAD_INPUT, str(error)
        case ClaudeSDKError() | EncoderUnavailableError() | OSError():
            code, text = exits.FAILED, str(error)
        case _ if verbose:
            raise error
        case _:
            code, text = exits.FAILED, f"Unexpected {error!r}. This is a bug: please report it."
    print(f"toolcrib: {one_line(text)}", file=sys.stderr)
    return code

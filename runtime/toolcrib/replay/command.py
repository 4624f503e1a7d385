"""What `toolcrib replay` does with its arguments."""

import shutil
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from toolcrib.cli import exits
from toolcrib.cli.stores import open_store
from toolcrib.cli.terminal import counted, one_line, print_json
from toolcrib.replay.check import check
from toolcrib.replay.moments import request_of, state_at
from toolcrib.replay.page import page
from toolcrib.replay.searches import labelled, searches
from toolcrib.replay.text import timeline
from toolcrib.stores.common import is_id
from toolcrib.stores.files import read_log
from toolcrib_actors.errors import ConfigError, DamagedLogError
from toolcrib_actors.log.events import Event, ModelReplied
from toolcrib_actors.ports import Store

_POLL_SECONDS = 0.25
_PIPE_WIDTH = 120


class _Log(NamedTuple):
    name: str
    read: Callable[[int], Iterator[Event]]
    """The events after a `seq`."""

    def events(self) -> Iterator[Event]:
        """As they are read, so that a damaged log is of use up to its damage."""
        events = self.read(0)
        if (first := next(events, None)) is None:
            raise ConfigError(f"{self.name} holds no event. Give a session's log.")
        yield first
        yield from events

    def follow(self) -> Iterator[Event]:
        seq = 0
        while True:
            for event in self.read(seq):
                seq = event.seq
                yield event
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)


def run_command(args: Namespace) -> int:
    _refuse_mismatches(args)
    with ExitStack() as stack:
        store = cache(lambda: stack.enter_context(open_store(args)))
        logs = [_find(name, store) for name in args.logs]
        if args.check:
            return max(map(_check, logs))
        if args.rerun_searches:
            from toolcrib.replay.rerun import rerun

            return rerun([(log.name, searches(log.events())) for log in logs], args)
        if args.export_queries is not None:
            _export(logs, Path(args.export_queries))
        else:
            _show(logs[0], args)
    return exits.OK


def _refuse_mismatches(args: Namespace) -> None:
    if len(args.logs) > 1 and not (args.check or args.rerun_searches or args.export_queries):
        raise ConfigError("Give one log. --check, --rerun-searches and --export-queries take more.")
    if args.rerun_searches != bool(args.mcp_config or args.catalog):
        raise ConfigError("--rerun-searches goes together with --mcp-config or --catalog.")


def _find(name: str, store: Callable[[], Store]) -> _Log:
    if Path(name).exists() and not Path(name).is_dir():
        return _Log(name, partial(read_log, name))
    if not is_id(name) or name.endswith(".jsonl"):
        raise ConfigError(f"{name} is not a file or a session id. `toolcrib sessions` lists those.")
    return _Log(name, partial(store().read, name))


def _show(log: _Log, args: Namespace) -> None:
    if args.state is not None:
        print_json(msgspec.to_builtins(state_at(log.events(), args.state)))
    elif args.request is not None:
        body = request_of(log.events(), args.request)
        if sys.stdout.isatty():  # the same JSON, with nothing that a terminal would obey
            print_json(msgspec.json.decode(body))
        else:
            sys.stdout.buffer.write(body)
    elif args.html is not None:
        _write_private(Path(args.html), page(list(log.events())).encode())
        print(one_line(f"Wrote {args.html}"))
    else:
        width = shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns
        for text in timeline(log.follow() if args.follow else log.events(), width, full=args.full):
            print(text)


def _check(log: _Log) -> int:
    events = list(log.events())
    if difference := check(events):
        print(one_line(f"{log.name}: {difference}"))
        return exits.FAILED
    requests = counted(sum(isinstance(event, ModelReplied) for event in events), "request")
    print(one_line(f"{log.name}: ok, {requests} rebuilt from {counted(len(events), 'event')}"))
    return exits.OK


def _export(logs: list[_Log], path: Path) -> None:
    rows = [row for log in logs for row in labelled(Path(log.name).stem, searches(log.events()))]
    _write_private(path, msgspec.json.Encoder().encode_lines(rows))
    print(one_line(f"Wrote {path}. Labelled queries: {len(rows):,}"))


def _write_private(path: Path, data: bytes) -> None:
    """Readable by its owner only, like the log that it quotes."""
    if path.exists() and (not path.is_file() or _is_log(path)):
        raise ConfigError(f"{path} is a log or not a plain file, so it is kept. Name another.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            draft.write_bytes(data)
            draft.replace(path)
    except OSError as error:
        raise ConfigError(f"{path} can't be written: {error.strerror}.") from None


def _is_log(path: Path) -> bool:
    try:
        return next(read_log(path), None) is not None
    except DamagedLogError:
        return False

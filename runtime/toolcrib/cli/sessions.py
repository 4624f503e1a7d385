"""`toolcrib sessions`: what can be resumed, newest first."""

import sys
from argparse import Namespace
from dataclasses import asdict

from toolcrib.cli import exits
from toolcrib.cli.stores import open_store
from toolcrib.cli.terminal import one_line, print_json, width

_LEAST_PROMPT = 20


def run(args: Namespace) -> int:
    with open_store(args) as store:
        sessions = store.sessions(args.owner)
    if args.json:
        print_json([asdict(it) | {"updated": it.updated.isoformat()} for it in sessions])
        return exits.OK
    if not sessions:
        print("There are no sessions yet. `toolcrib run` starts one.", file=sys.stderr)
    for session in sessions:
        start = f"{session.session_id}  {session.updated.astimezone():%Y-%m-%d %H:%M}  "
        owner = f"[{session.owner}] " if session.owner else ""
        print(
            start + one_line(owner + session.first_prompt, max(width() - len(start), _LEAST_PROMPT))
        )
    return exits.OK

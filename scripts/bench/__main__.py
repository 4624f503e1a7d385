"""Runs toolcrib and its peers through one scripted task, against one fake API and MCP server.

Peers and the embedding model are installed first. All the rest runs in a network namespace that
has only loopback. The first run also embeds 10,000 tools, and keeps them for later runs.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

from scripts.bench import report, sandbox
from scripts.bench.catalog import Catalog
from scripts.bench.harness import CLAUDE, PYDANTIC, Harness
from scripts.bench.interfaces import Interfaces
from scripts.bench.measures import NAMES, Measures
from scripts.bench.model import BenchError

INTERFACES = ("loops", "modes", "transports", "stores", "commands")


def parse():
    def names(text):
        chosen = text.replace("interfaces", ",".join(INTERFACES)).split(",")
        if unknown := set(chosen) - {*NAMES, *INTERFACES}:
            raise argparse.ArgumentTypeError(f"no row is named {min(unknown)!r}; see --help")
        return chosen

    def positive(text):
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be 1 or more")
        return int(text)

    def sizes(text):
        return [positive(size) for size in text.split(",")]

    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    add = parser.add_argument
    add("catalog", type=Path, help="JSON lines with server, name, description and inputSchema")
    rows = (
        f"{', '.join(NAMES)}; and, only if named, interfaces or its parts: {', '.join(INTERFACES)}"
    )
    add("--only", type=names, default=NAMES, metavar="ROW,...", help=rows)
    add("--sizes", type=sizes, default="100,1000,10000,100000", help="default: %(default)s")
    add(
        "--repeat",
        type=positive,
        default=3,
        help="runs for a median, and half its number of rounds",
    )
    add("--no-peers", dest="peers", action="store_const", const=[], default=[CLAUDE, PYDANTIC])
    add("--json", type=Path, default=sandbox.CACHE / "results.json", help="default: %(default)s")
    add("--profile", type=Path, metavar="DIR", help="save py-spy's stacks; distorts the figures")
    add("--isolated", action="store_true", help=argparse.SUPPRESS)
    add("--postgres", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.catalog.is_file():
        parser.error(f"{options.catalog} is not a file")
    return options


def prepare(options):
    for package in options.peers + ["py-spy"] * bool(options.profile):
        sandbox.install(package)
    hub_cache = sandbox.download_encoder()
    with sandbox.postgres() if "stores" in options.only else nullcontext("") as conninfo:
        arguments = ["-m", "scripts.bench", *sys.argv[1:], "--isolated", f"--postgres={conninfo}"]
        return sandbox.run_isolated(arguments, hub_cache)


def measure(options):
    sandbox.check_isolated()
    began, facts = time.monotonic(), report.setting(options.peers)
    if options.profile:
        options.profile.mkdir(parents=True, exist_ok=True)
    harness = Harness(Catalog(options.catalog), options.profile and options.profile.resolve())
    gc.freeze()  # a collection in this process would count against whoever is being timed
    measures = Measures(harness, options.sizes, options.peers, options.repeat)
    interfaces = Interfaces(harness, options.repeat, options.postgres)
    rows, failed = [], []
    for name in options.only:
        try:
            for row in getattr(interfaces if name in INTERFACES else measures, name)():
                rows.append(row)
                print(report.line(row), file=sys.stderr)  # an interrupted run still tells something
        except (BenchError, subprocess.TimeoutExpired) as error:
            print(f"FAILED {name}: {error}", file=sys.stderr)
            rows.append(report.Row(f"**{name} failed to run**", [], met=False))
            failed.append(name)
    facts["Duration"] = f"{time.monotonic() - began:.0f} s"
    print(report.markdown(rows, facts))
    options.json.write_text(json.dumps(report.as_json(rows, facts), indent=1) + "\n")
    return f"These failed to run: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    chosen = parse()
    sys.exit(measure(chosen) if chosen.isolated else prepare(chosen))

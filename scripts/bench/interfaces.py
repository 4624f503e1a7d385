"""Everything else that users call, on a small and a large input. These rows have no targets."""

import json
from contextlib import nullcontext

from scripts.bench.catalog import QUERIES, SERVER
from scripts.bench.harness import TOOLCRIB
from scripts.bench.measures import KINDS, LARGE, SMALL
from scripts.bench.report import Figure, Row
from tests.servers import real_server
from tests.servers.web import WebServer

_TURNS = (10, 500)


class Interfaces:
    def __init__(self, harness, repeat, postgres):
        self._harness, self._repeat, self._postgres = harness, repeat, postgres

    def loops(self):
        for loop in ("asyncio", "trio"):
            runs = {f"{n:,} tools": self._serve(n, loop=loop) for n in (SMALL, LARGE)}
            yield from _rounds(f"Under {loop}", runs)

    def modes(self):
        for mode, sizes, job in (
            ("references", (SMALL, LARGE), {}),
            ("portable", (SMALL, LARGE), {"fallback": "portable", "env": _search("")}),
            ("upfront", (SMALL, 1000), {"env": _search("false")}),  # 10,000 wouldn't fit
        ):
            yield from _rounds(
                f"Mode {mode}", {f"{n:,} tools": self._serve(n, **job) for n in sizes}
            )

    def transports(self):
        for transport in ("stdio", "http", "sse", "in-process"):
            with WebServer(transport) if transport in ("http", "sse") else nullcontext() as web:
                job = {"servers": {SERVER: web.config if web else real_server()}}
                if transport == "in-process":
                    job = {"workload": "in_process"}
                runs = {
                    f"{size:,}-byte result": self._serve(SMALL, script=_big(size), **job)
                    for size in (100, 1_000_000)
                }
            yield from _rounds(f"Transport {transport}", runs, ["call"])

    def stores(self):
        for store, job in (("Files", {}), ("PostgreSQL, fsync off", {"postgres": self._postgres})):
            runs = {f"{turns} turns": self._converse(turns, **job) for turns in _TURNS}
            yield from _rounds(store, runs, task=0)
            for step in ("resume", "fork", "compact"):
                yield Row(
                    f"{store}: {step}", [Figure(k, it.report[step]) for k, it in runs.items()]
                )

    def commands(self):
        harness, sizes = self._harness, (SMALL, LARGE)
        yield Row("`toolcrib --help`", [self._cli("", SMALL, "--help")])
        yield Row("`toolcrib demo`", [self._cli("", SMALL, "demo")])
        for name, arguments in {
            "search --mcp-config": lambda n: [
                "search",
                QUERIES[0],
                "--mcp-config",
                harness.config(n),
            ],
            "search --catalog": lambda n: [
                "search",
                QUERIES[0],
                "--catalog",
                self._set(n) / "tools.jsonl",
            ],
            "tools": lambda n: ["tools", "--mcp-config", harness.config(n)],
            "warm": lambda n: ["warm", "--mcp-config", harness.config(n)],
            "eval": lambda n: ["eval", self._set(n)],
        }.items():
            yield Row(
                f"`toolcrib {name}`", [self._cli(f"{n:,} tools", n, *arguments(n)) for n in sizes]
            )

        folder = harness.new_folder()
        logs = {
            f"{turns} turns": folder
            / f"{self._converse(turns, log_dir=str(folder)).report['id']}.jsonl"
            for turns in _TURNS
        }
        for name, flags in {
            "": [],
            " --check": ["--check"],
            " --html": ["--html", "log.html"],
        }.items():
            figures = [self._cli(key, SMALL, "replay", log, *flags) for key, log in logs.items()]
            yield Row(f"`toolcrib replay{name}`", figures)

    def _serve(self, size, workload="serve", **job):
        tasks = [1, 2 * self._repeat]
        return self._harness.contest(
            TOOLCRIB, size, tasks, label=workload, workload=workload, **job
        )

    def _converse(self, turns, **job):
        job |= {"workload": "resume_and_compact", "repeat": self._repeat}
        return self._harness.contest(TOOLCRIB, SMALL, [turns // 2], label=f"{turns}-turns", **job)

    def _cli(self, label, size, *arguments):
        runs = [self._harness.cli(size, *arguments) for _ in range(self._repeat)]
        return Figure(label, [run.ended - run.started for run in runs])

    def _set(self, size):
        """The catalog with its server named, and 100 queries that are good only for timing."""
        folder = self._harness.new_folder()
        with self._harness.catalog.file(size).open(encoding="utf-8") as file:
            tools = [json.loads(line) | {"server": SERVER} for line in file]
        queries = [
            {
                "id": str(n),
                "query": tool["name"].replace("_", " "),
                "relevant": [[SERVER, tool["name"]]],
            }
            for n, tool in enumerate(tools[:100])
        ]
        for name, rows in (("tools", tools), ("queries", queries)):
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return folder


def _rounds(subject, runs, kinds=KINDS, task=1):
    for kind in kinds:
        figures = [Figure(label, run.model.rounds(task, kind)) for label, run in runs.items()]
        if figures[0].samples:  # nothing is searched for when every tool is upfront
            yield Row(f"{subject}: {kind} round", figures)


def _search(setting):
    return {"ENABLE_TOOL_SEARCH": setting}


def _big(size):
    return {"fixed": ("answer with many characters", "big", {"size": size}, "x" * 100)}

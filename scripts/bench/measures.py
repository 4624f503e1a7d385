"""The rows of the table. Each public method of `Measures` is a name for --only."""

import sys
from itertools import pairwise

from scripts.bench.harness import CLAUDE, PYDANTIC, TOOLCRIB
from scripts.bench.report import Figure, Row, compare, limit

SMALL, LARGE, HUGE = 100, 10_000, 100_000
KINDS = ("search", "call")
NAMES = (
    *("rounds", "filling", "session", "context", "memory", "startup", "add", "stall"),
    *("turns", "scale", "concurrent", "churn"),
)


class Measures:
    def __init__(self, harness, sizes, peers, repeat):
        self._harness, self._peers, self._repeat = harness, peers, repeat
        self._sizes = [size for size in sizes if size < HUGE]
        self._huge = HUGE in sizes
        self._services = {}
        # A session to warm up, the one whose rounds are timed, and some to time their start.
        self._tasks = [1, 2 * repeat, *[0] * (repeat - 1)]

    def rounds(self):
        for size in self._sizes:
            for kind in KINDS:
                measure = f"{kind.title()} round, {size:,} tools, warm"
                ours, *peers = self._each(size, lambda run, kind=kind: run.model.rounds(1, kind))
                if size == LARGE:
                    yield compare(measure, ours, peers, 0.1, "10x faster than the best peer")
                elif size == SMALL:
                    yield _against_claude(measure, [ours, *peers], 0.5, f"2x faster than {CLAUDE}")
                else:
                    yield compare(measure, ours, peers, None, "")

    def filling(self):
        if LARGE not in self._sizes:
            return
        run = self._workload("while_filling", LARGE, self._tasks[:2], cache=self._empty())
        for kind in KINDS:
            yield compare(
                f"{kind.title()} round, {LARGE:,} tools, embeddings filling in",
                Figure(TOOLCRIB, run.model.rounds(1, kind)),
                [Figure(it, self._service(it, LARGE).model.rounds(1, kind)) for it in self._peers],
                0.5,
                "2x faster than the best peer",
            )

    def session(self):
        def waits(run):
            starts = zip(run.report["began"], run.model.tasks.values(), strict=True)
            return [exchanges[0].arrived - began for began, exchanges in starts][1:]

        for size in self._sizes:
            measure = f"New session to first request, {size:,} tools"
            yield _against_claude(measure, self._each(size, waits), 0.01, f"under 1% of {CLAUDE}")

    def context(self):
        for size in self._sizes:
            figures = self._each(size, lambda run: [run.model.first_context / 1000], "kB")
            target = (0.05, f"under 5% of {CLAUDE}") if size == LARGE else (None, "")
            yield _against_claude(f"First-round context, {size:,} tools", figures, *target)

    def memory(self):
        for size in self._sizes:
            figures = self._each(size, lambda run: [run.peak_mib], "MiB")
            target = (1, f"no more than {CLAUDE}") if size == LARGE else (None, "")
            yield _against_claude(f"Peak memory, {size:,} tools", figures, *target)

    def startup(self):
        harness = self._harness
        # The clock is read before the interpreter shuts down, as it is for a result.
        code = "import anthropic, mcp, trio, time; print(time.monotonic())"
        runs = self._times(harness.execute, "import", [sys.executable, "-c", code], self._empty())
        imports = Figure("imports", [float(run.output) - run.started for run in runs])

        def library(name, size, cache=lambda: None):
            runs = self._times(
                lambda: harness.contest(name, size, [1], label="start", cache=cache())
            )
            return Figure(name, [run.report["result"] - run.started for run in runs])

        def command(size, cache=lambda: None):
            runs = self._times(lambda: harness.cli_task(size, cache()))
            return Figure("toolcrib run, to exit", [run.ended - run.started for run in runs])

        for size, factor in ((SMALL, 1.2), (LARGE, 1.5)):
            if size not in self._sizes:
                continue
            measure = f"Process start to result, {size:,} tools"
            peers = [library(peer, size) for peer in self._peers]
            warm = library(TOOLCRIB, size)
            for ours in (warm, command(size)):
                target = f"at most {factor}x importing anthropic, mcp and trio"
                yield compare(f"{measure}, caches warm", ours, [imports], factor, target)
            if peers:
                yield compare(f"{measure}, caches warm", warm, peers, None, "")
            if size == LARGE:
                for ours in (library(TOOLCRIB, size, self._empty), command(size, self._empty)):
                    for peer, times, target in (
                        (CLAUDE, 3, "within 3x of"),
                        (PYDANTIC, 1, "ahead of"),
                    ):
                        theirs = [figure for figure in peers if figure.label == peer]
                        yield compare(
                            f"{measure}, caches empty", ours, theirs, times, f"{target} {peer}"
                        )

    def add(self):
        catalog = self._harness.catalog
        starts = [LARGE + 30 * number for number in range(3 * self._repeat)]
        added = [(catalog.server(30, start), str(catalog.file(30, start))) for start in starts]
        large, small = (
            Figure(
                f"to {size:,}",
                self._workload("add_servers", size, [1], added=added).report["seconds"],
            )
            for size in (LARGE, SMALL)
        )
        yield compare("Adding a 30-tool server, until searchable", large, [small], 2, "at most 2x")

    def stall(self):
        added = self._harness.catalog.server(LARGE, start=SMALL)
        run = self._workload("beside_a_connection", SMALL, [], added=added, cache=self._empty())
        began, ended = run.report["connecting"]
        exchanges = [exchange for task in run.model.tasks.values() for exchange in task]
        gaps = [
            after.arrived - before.answered
            for before, after in pairwise(exchanges)
            if after.arrived > began and before.answered < ended
        ]
        yield limit(
            f"Other sessions while a {LARGE:,}-tool server connects",
            Figure("longest wait", [max(gaps)]),
            0.25,
            "no stall over 250 ms",
            [Figure("usual", gaps), Figure("connecting", [ended - began])],
        )

    def turns(self):
        run = self._workload("serve", SMALL, [5, 255], script={"time_encoding": True})
        for kind in KINDS:
            costs = {
                turn: after.arrived - before.answered - after.encoding
                for turn, (before, after) in enumerate(pairwise(run.model.tasks[5]), 1)
                if before.kind == kind
            }
            late, early = (
                Figure(f"turns {first}-{last}", [costs[n] for n in costs if first <= n <= last])
                for first, last in ((496, 505), (1, 10))
            )
            measure = f"Turn 500 against turn 5, {kind} round, less encoding its request"
            yield compare(measure, late, [early], 1.5, "at most 1.5x")

    def scale(self):
        """Embedding 100,000 tools takes too long, so both sizes search by words alone."""
        if not self._huge:
            return
        runs = {
            size: self._workload(
                "serve", size, self._tasks[:2], words_only=True, cache=self._empty()
            )
            for size in (HUGE, LARGE)
        }
        for measure, unit, samples in (
            ("start to searchable", "s", lambda run: [run.report["ready"] - run.started]),
            ("search round", "s", lambda run: run.model.rounds(1, "search")),
            ("call round", "s", lambda run: run.model.rounds(1, "call")),
            ("peak memory", "MiB", lambda run: [run.peak_mib]),
        ):
            huge, large = (Figure(f"{n:,}:", samples(run), unit) for n, run in runs.items())
            measure = f"{HUGE:,} tools, no embeddings, caches empty: {measure}"
            yield compare(measure, huge, [large], 12, "at most 12x")

    def concurrent(self):
        for loop in ("asyncio", "trio"):
            # The late answers keep many requests in flight, as a real model's would.
            run = self._workload(
                "concurrent", 1000, [1] * 1000, loop=loop, script={"answer_delay": 2}
            )
            yield limit(
                f"1,000 sessions open at once, {loop}",
                Figure("each", [run.report["mib_each"]], "MiB"),
                0.5,
                "at most 0.5 MiB each",
                [Figure("all done in", [run.report["seconds"]])],
            )

    def churn(self):
        early, late = self._workload("churn", SMALL, [1] * 10_000).report["mib"]
        last, first = Figure("last", [late], "MiB"), Figure("2,000th", [early], "MiB")
        measure = "Memory after 10,000 sessions have come and gone"
        yield compare(measure, last, [first], 1.02, "flat: within 2%")

    def _each(self, size, samples, unit="s"):
        names = (TOOLCRIB, *self._peers)
        return [Figure(name, samples(self._service(name, size)), unit) for name in names]

    def _service(self, name, size):
        if (name, size) not in self._services:
            run = self._harness.contest(name, size, self._tasks, label="service", warm=True)
            self._services[name, size] = run
        return self._services[name, size]

    def _workload(self, name, size, tasks, **job):
        return self._harness.contest(TOOLCRIB, size, tasks, label=name, workload=name, **job)

    def _times(self, function, *arguments):
        return [function(*arguments) for _ in range(self._repeat)]

    def _empty(self):
        return self._harness.new_folder()


def _against_claude(measure, figures, at_most, target):
    """Shows every contestant, but judges by one."""
    claude = [figure for figure in figures if figure.label == CLAUDE]
    row = compare(measure, figures[0], claude, at_most, target)
    return Row(measure, figures, row.ratio, target, row.met)

"""Runs one contestant's process against the scripted model, and checks that it did the work."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scripts.bench import sandbox
from scripts.bench.catalog import SERVER
from scripts.bench.memory import peak_mib
from scripts.bench.model import MODEL, BenchError, Model

TOOLCRIB, CLAUDE, PYDANTIC = "toolcrib", "claude-agent-sdk", "pydantic-ai"
_SCRIPTS = {TOOLCRIB: "with_toolcrib", CLAUDE: "with_claude_sdk", PYDANTIC: "with_pydantic_ai"}
_TIMEOUT = 900


@dataclass
class Run:
    model: Model
    started: float = 0
    ended: float = 0
    peak_mib: float = 0
    output: str = ""

    @property
    def report(self):
        """What the contestant noted. Its times are by the same clock as the model's."""
        return json.loads(self.output.splitlines()[-1])


class Harness:
    def __init__(self, catalog, profiles=None):
        self.catalog = catalog
        self._profiles = profiles
        self._warm_caches = {}
        self._count = 0
        self._folder = self.new_folder()

    def new_folder(self):
        return Path(tempfile.mkdtemp())

    def warm_cache(self, size):
        """A copy of the caches that are kept between runs, so that no measurement adds to them."""
        if size not in self._warm_caches:
            kept = sandbox.CACHE / "warm"
            kept.mkdir(exist_ok=True)
            self.contest(TOOLCRIB, size, [], cache=kept, warm=True, label="fill-caches")
            self._warm_caches[size] = shutil.copytree(kept, self.new_folder() / "cache")
        return self._warm_caches[size]

    def contest(self, name, size, tasks, *, label, cache=None, env=None, script=None, **job):
        """`tasks` gives each session's number of rounds. Other keywords go to the contestant."""
        servers = {SERVER: self.catalog.server(size)}
        job = {"model": MODEL, "servers": servers, "tasks": tasks, **job}
        python = sys.executable if name == TOOLCRIB else sandbox.program(name)
        module = "workloads" if "workload" in job else _SCRIPTS[name]
        command = [python, Path(__file__).parent / "contestants" / f"{module}.py", self.save(job)]
        if cache is None:
            cache = self.warm_cache(size) if name == TOOLCRIB else Path.home() / ".cache"
        run = self.execute(f"{name}-{label}-{size}", command, cache, env, script, len(tasks) < 50)
        self.check_answered(run, len(run.report["sessions"]))
        return run

    def cli(self, size, *arguments, cache=None):
        command = [sys.executable, "-m", "toolcrib", *arguments]
        label = f"toolcrib-cli-{arguments[0].strip('-')}-{size}"
        return self.execute(label, command, cache or self.warm_cache(size))

    def cli_task(self, size, cache=None):
        run = self.cli(
            size,
            *("run", "Benchmark task 0: 1 rounds", "--model", MODEL),
            *("--mcp-config", self.config(size), "--allowed-tools", f"mcp__{SERVER}__*"),
            cache=cache,
        )
        self.check_answered(run, 1)
        if "Finished task 0." not in run.output:
            raise BenchError(f"toolcrib run printed no answer: {run.output[-500:]}")
        return run

    def config(self, size):
        return self.save({"mcpServers": {SERVER: self.catalog.server(size)}})

    def save(self, value):
        path = self.new_folder() / "input.json"
        path.write_text(json.dumps(value))
        return path

    def execute(self, label, command, cache, env=None, script=None, weigh=False):
        def on_answer():  # the model's time isn't counted, and every process is still alive
            if weigh:
                run.peak_mib = max(run.peak_mib, peak_mib(process.pid))

        self._count += 1
        if self._profiles and label.startswith(TOOLCRIB):
            stacks = self._profiles / f"{self._count:03}-{label}.txt"
            spy = [sandbox.program("py-spy", "py-spy"), "record", "--format=raw", "--nonblocking"]
            command = [
                "sh",
                "-c",
                '"$@" | grep -v -e ^py-spy -e ^$',
                "sh",
                *spy,
                "-o",
                stacks,
                "--",
                *command,
            ]
        with Model(self.catalog, on_answer, **script or {}) as model:
            variables = {key: value for key, value in model.env.items() if value} | (env or {})
            run = Run(model, started=time.monotonic())
            process = subprocess.Popen(
                command,
                env=sandbox.environment(cache, **variables),
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            try:
                run.output, errors = process.communicate(timeout=_TIMEOUT)
                run.ended = time.monotonic()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        refused = [record.error for record in model.rejections if record.status != 404]
        if process.returncode or refused:
            raise BenchError(
                f"{label} ended with {process.returncode}. {refused[:3] or ''}\n{errors[-3000:]}"
            )
        print(f"{run.ended - run.started:6.1f} s  {label}", file=sys.stderr)
        return run

    @staticmethod
    def check_answered(run, expected):
        """The model answers only after it has checked every search and call of the task."""
        endings = [exchanges[-1].kind for exchanges in run.model.tasks.values()]
        if endings != ["answer"] * expected:
            raise BenchError(f"{endings.count('answer')} of {expected} tasks were completed.")

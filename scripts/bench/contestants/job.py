"""What every contestant shares: its job, and how it reports. Standard library only."""

import json
import sys
import time
from pathlib import Path

JOB = json.loads(Path(sys.argv[1]).read_text())
REPORT = {"sessions": []}

_next_task = 0


async def perform(ask, rounds):
    """`ask` takes a prompt to its final answer."""
    global _next_task
    task = _next_task
    _next_task += rounds or 1  # a task's number is also that of its first query
    began = time.monotonic()
    answer = await ask(f"Benchmark task {task}: {rounds} rounds")
    if answer != f"Finished task {task}.":
        raise RuntimeError(f"Task {task} ended with {answer!r}")
    REPORT["sessions"].append(task)
    if len(JOB["tasks"]) < 50:
        REPORT.setdefault("began", []).append(began)


async def perform_all(ask):
    for rounds in JOB["tasks"]:
        await perform(ask, rounds)


async def answer_of(messages):
    """Notes when the result came, and then lets the stream end."""
    answer = None
    async for message in messages:
        if type(message).__name__ == "ResultMessage":
            answer = message.result or message.errors
            REPORT["result"] = time.monotonic()
    return answer


def finish():
    print(json.dumps(REPORT))

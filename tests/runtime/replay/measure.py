"""Times replay on long logs: `python -m tests.runtime.replay.measure [EVENTS ...]`."""

import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.runtime.replay.sessions import lengthened, saved
from toolcrib.cli import main


def cpu_seconds(*args):
    started = time.process_time()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        assert main(["replay", *map(str, args)]) == 0
    return time.process_time() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        views = {"timeline": [], "check": ["--check"], "html": ["--html", page]}
        for size in map(int, sys.argv[1:] or [10_000, 100_000]):
            log = saved(lengthened(size), Path(folder, "log.jsonl"))
            times = [f"{name} {cpu_seconds(log, *args):.2f} s" for name, args in views.items()]
            sizes = (
                f"log {log.stat().st_size / 1e6:.1f} MB, page {page.stat().st_size / 1e6:.1f} MB"
            )
            print(f"{size:,} events: {', '.join(times)} ({sizes})")

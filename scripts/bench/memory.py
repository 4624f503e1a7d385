"""The memory of a contestant's processes, from /proc."""

import re
from contextlib import suppress
from pathlib import Path

from scripts.bench.catalog import RAW_SERVER


def peak_mib(root):
    """Sums the peak resident size of a live process and its descendants, less the MCP server."""
    children = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            parent = int((folder / "stat").read_text().rpartition(") ")[2].split()[1])
            children.setdefault(parent, []).append(int(folder.name))
    family, total = [root], 0
    for pid in family:
        with suppress(OSError):
            if RAW_SERVER not in Path(f"/proc/{pid}/cmdline").read_text().split("\0"):
                peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
                total += int(peak[1]) if peak else 0
                family += children.get(pid, [])
    return total / 1024

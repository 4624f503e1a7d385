"""Real MCP servers for tests.

`raw_server(...)` and `real_server()` are entries for `mcp_servers`. `tests.servers.web.WebServer`
serves streamable HTTP or SSE on loopback.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import trio

HERE = Path(__file__).parent


def raw_server(*faults, **options):
    """Keywords are the flags of raw.py, as in `raw_server("banner", generate=50, page_size=7)`."""
    args = ["-IS", str(HERE / "raw.py"), *(f"--fault={fault}" for fault in faults)]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        args.append(flag if value is True else f"{flag}={value}")
    return {"command": sys.executable, "args": args}


def real_server():
    return {"command": sys.executable, "args": ["-I", str(HERE / "real.py")]}


def journal(path, key):
    """The entries of a raw server's journal that have this key, or this method."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if key in (*entry, entry.get("method"))]


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    # An orphan stays a zombie where nothing reaps it, as in a container.
    if Path("/proc/self").exists():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


async def eventually(condition):
    """For what happens in another process or thread, where no clock can be mocked."""
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.01)

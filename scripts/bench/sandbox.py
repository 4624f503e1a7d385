"""What needs the network, and then the way into a namespace that has none."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import platformdirs

ROOT = Path(__file__).parents[2]
CACHE = platformdirs.user_cache_path("toolcrib-bench")
REQUIREMENTS = {
    "claude-agent-sdk": "claude-agent-sdk==0.2.205",
    "pydantic-ai": "pydantic-ai-slim[anthropic,mcp]==2.85.0",
    "py-spy": "py-spy",
}
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_NO_TELEMETRY = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
    "DO_NOT_TRACK",
    "HF_HUB_OFFLINE",
)


def program(package, name="python"):
    return CACHE / "environments" / package / "bin" / name


def install(package):
    folder, wanted = program(package).parents[1], REQUIREMENTS[package]
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([program(package), "-m", "pip", "install", "--quiet", wanted], check=True)
        stamp.write_text(wanted)


def download_encoder():
    """Returns Hugging Face's cache, which then holds the default embedding model."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from toolcrib_search.embedder import Embedder
    from toolcrib_search.encoder import DEFAULT_ENCODER

    Embedder(DEFAULT_ENCODER, None).load()
    return HF_HUB_CACHE


@contextmanager
def postgres():
    """Started outside, where root can become another user. It has only a Unix socket."""
    from tests.postgres import Cluster

    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        sys.exit("Timing the interfaces needs PostgreSQL's server programs. Install them.")
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as folder:
        cluster = Cluster(Path(found[-1]).resolve().parent, folder)
        Path(folder).chmod(0o710)  # in the namespace, root gets in only by its group
        cluster.start()
        try:
            yield cluster.conninfo()
        finally:
            cluster.crash()


def run_isolated(arguments, hub_cache):
    """Runs Python with only loopback, a throwaway home and none of the caller's variables."""
    with tempfile.TemporaryDirectory(prefix="toolcrib-bench-") as home:
        env = dict.fromkeys(_NO_TELEMETRY, "1") | {
            "HOME": home,
            "TMPDIR": home,
            "PATH": _PATH,
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(ROOT),
            "XDG_CACHE_HOME": str(CACHE.parent),
            "HF_HUB_CACHE": hub_cache,
        }
        enter = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"']
        return subprocess.run([*enter, "sh", sys.executable, *arguments], env=env).returncode


def check_isolated():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This namespace has more than loopback. Start with scripts/bench/run.")


def environment(cache, **extra):
    """For a contestant. Only the harness imports from the repository's root."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | {"XDG_CACHE_HOME": str(cache)} | extra

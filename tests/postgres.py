"""A throwaway PostgreSQL on a private socket. Import both fixtures, and ask for `conninfo`."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest


class Cluster:
    def __init__(self, binaries, folder):
        self.binaries = binaries
        self.folder = folder
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--no-sync", "--auth=trust", "-U", "test", "-E", "UTF8", "--no-locale")

    def conninfo(self, database="postgres"):
        return f"host={self.folder} port=5432 user=test dbname={database}"

    def start(self):
        options = f"-k {self.folder} -p 5432 -c listen_addresses= -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", "server.log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def _run(self, program, *arguments):
        command = [self.binaries / program, "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, env={}, check=True, stdout=subprocess.DEVNULL
        )


@pytest.fixture(scope="session")
def cluster():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1] or not importlib.util.find_spec("psycopg"):
        give_up = pytest.fail if os.environ.get("TOOLCRIB_REQUIRE_ALL") == "1" else pytest.skip
        give_up("needs PostgreSQL's server programs and toolcrib[postgres]")
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as folder:  # Socket paths are short.
        running = Cluster(Path(found[-1]).resolve().parent, folder)
        running.start()
        yield running
        running.crash()


@pytest.fixture
def conninfo(cluster):
    """An empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(cluster.conninfo(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return cluster.conninfo(name)

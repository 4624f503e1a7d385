import contextlib
import io
import json
from dataclasses import dataclass

import pytest

from tests.kit import raw_server
from toolcrib.cli import main
from toolcrib.testing import FakeAPI


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, as if in a pipe."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOOLCRIB_STORE", raising=False)
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("COLUMNS", "100")

    def run(*argv, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            code = main(list(map(str, argv)))
        except SystemExit as stop:
            code = stop.code
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def model(monkeypatch):
    """Starts a fake API with a script, and points the environment at it."""
    with contextlib.ExitStack() as stack:

        def start(*script):
            api = stack.enter_context(FakeAPI(script))
            for name, value in api.env.items():
                monkeypatch.setenv(name, value)
            return api

        yield start


@pytest.fixture
def config(tmp_path):
    def write(**servers):
        path = tmp_path / "servers.json"
        path.write_text(json.dumps({"mcpServers": servers or {"raw": raw_server()}}))
        return path

    return write

"""The first things that someone types."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from shutil import copytree

import pytest


def test_the_bare_command_lists_the_others(cli):
    ran = cli()
    assert ran.code == 0 and "`toolcrib demo`" in " ".join(ran.out.split())


def test_the_version_is_the_installed_one(cli):
    assert cli("--version").out == f"toolcrib {version('toolcrib')}\n"


@pytest.mark.parametrize(
    ("python", "remedy"),
    [
        (f'{sys.executable} -c "import sys; sys.version_info = (3, 10, 0); $2"', "3.11 to"),
        ('[ "$1" = -c ] || { mkdir -p .venv/bin; cp "$0" .venv/bin; exit 1; }', "python3-venv"),
    ],
    ids=["too old", "without ensurepip"],
)
def test_an_unusable_python_is_explained_and_leaves_no_venv(python, remedy, monkeypatch, tmp_path):
    scripts = copytree(Path(__file__).parents[3] / "scripts", tmp_path / "scripts")
    stub = tmp_path / "python"
    stub.write_text(f"#!/bin/sh\n{python}\n")
    stub.chmod(0o700)
    monkeypatch.setenv("PYTHON", str(stub))
    ran = subprocess.run([scripts / "demo"], capture_output=True, text=True)
    assert ran.returncode == 1 and remedy in ran.stderr
    assert not (tmp_path / ".venv").exists()

#!/usr/bin/env python3
"""`toolcrib run`, from a checkout: one task, or a chat when there is no prompt."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

VENV = Path(__file__).resolve().parent.parent / ".venv"

if __name__ == "__main__":
    if find_spec("toolcrib"):
        from toolcrib.cli import main

        sys.argv.insert(1, "run")
        sys.exit(main())
    if (command := VENV / "bin" / "toolcrib").exists():
        os.execv(command, [str(command), "run", *sys.argv[1:]])
    print("toolcrib is not installed. Run scripts/demo once, or `pip install .`", file=sys.stderr)
    sys.exit(2)

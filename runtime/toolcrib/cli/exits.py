"""Exit codes."""

OK = 0
FAILED = 1
BAD_INPUT = 2
"""As argparse has it: an argument, variable or file can't be used."""
LIMIT_REACHED = 3
INTERRUPTED = 130


def by_signal(number: int) -> int:
    return 128 + number

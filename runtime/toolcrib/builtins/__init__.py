"""The core tools, which always load upfront."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from toolcrib.builtins import bash, edit, entries, read, search
from toolcrib.builtins.worker import in_thread
from toolcrib.permissions import Permissions
from toolcrib_actors.ports import BuiltIn

__all__ = ["CORE_NAMES", "core_tools"]

CORE_NAMES = ("Bash", "Read", "Edit", "Write", "Glob", "Grep")


def core_tools(cwd: Path, env: Mapping[str, str], permissions: Permissions) -> dict[str, BuiltIn]:
    """Each takes input that fits its schema and that `permissions` has approved."""
    cwd = cwd.absolute()
    tools = (
        BuiltIn(entries.BASH, partial(bash.run, cwd, env)),
        BuiltIn(entries.READ, partial(in_thread, read.read, cwd)),
        BuiltIn(entries.EDIT, partial(in_thread, edit.edit, cwd)),
        BuiltIn(entries.WRITE, partial(in_thread, edit.write, cwd)),
        BuiltIn(entries.GLOB, partial(in_thread, search.glob, cwd, permissions)),
        BuiltIn(entries.GREP, partial(in_thread, search.grep, cwd, permissions)),
    )
    return {tool.entry.name: tool for tool in tools}

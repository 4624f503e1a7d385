"""The files below a folder."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from toolcrib.builtins import files
from toolcrib.builtins.worker import Deadline
from toolcrib.permissions import globs

_MAX_GITIGNORE = 2**17


@dataclass(frozen=True, slots=True)
class _Gitignore:
    folder: str
    rules: list[tuple[re.Pattern[str], bool, bool]]
    """A pattern, whether it is for folders only and whether it ignores; the last line first."""
    any_rule: re.Pattern[str]

    @classmethod
    def load(cls, folder: Path) -> tuple["_Gitignore", ...]:
        try:
            text = os.fsdecode(files.read_whole(folder / ".gitignore", _MAX_GITIGNORE))
        except (OSError, ValueError):
            return ()
        rules = []
        for line in map(str.rstrip, reversed(text.removeprefix("\ufeff").split("\n"))):
            if line and not line.startswith("#"):
                pattern = re.sub(r"/\*\*$", "/**/*", globs.at_any_depth(line.removeprefix("!")))
                with contextlib.suppress(ValueError):  # Git skips a malformed line too.
                    regex = re.compile(globs.path_regex(pattern))
                    rules.append((regex, line.endswith("/"), not line.startswith("!")))
        any_rule = re.compile("|".join(regex.pattern for regex, _, _ in rules))
        return (cls(str(folder).rstrip("/") + "/", rules, any_rule),)

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        rest = path[len(self.folder) :] + "/"
        if self.any_rule.fullmatch(rest):
            for regex, folders_only, ignores in self.rules:
                if (is_folder or not folders_only) and regex.fullmatch(rest):
                    return ignores
        return None


def walk(
    root: Path,
    shows: Callable[[Path], bool],
    deadline: Deadline,
    *,
    depth: float = math.inf,
    gitignore: bool = False,
) -> Iterator[Path]:
    """Regular files, folder by folder in order of name.

    No symlink is followed, so every path is real and lies in the folder that was approved.
    """
    pending = [(root, depth, _inherited(root) if gitignore else ())]
    while pending:
        folder, depth, ignores = pending.pop()
        if gitignore:
            ignores = _Gitignore.load(folder) + ignores
        folders = []
        for entry in _entries(folder, deadline, required=folder == root):
            deadline.check()
            is_folder = entry.is_dir(follow_symlinks=False)
            wanted = depth > 1 if is_folder else entry.is_file(follow_symlinks=False)
            path = folder / entry.name
            if not wanted or not shows(path) or _ignored(ignores, entry.path, is_folder):
                continue
            if is_folder:
                folders.append((path, depth - 1, ignores))
            else:
                yield path
        pending += reversed(folders)


def _entries(folder: Path, deadline: Deadline, *, required: bool) -> list[os.DirEntry[str]]:
    deadline.check()
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        if required:
            raise
        return []


def _inherited(root: Path) -> tuple[_Gitignore, ...]:
    """Those between the root and the top of its repository, nearest first."""
    lineage = [root, *root.parents]
    top = next((i for i, folder in enumerate(lineage) if os.path.lexists(folder / ".git")), 0)
    return tuple(found for folder in lineage[1 : top + 1] for found in _Gitignore.load(folder))


def _ignored(ignores: tuple[_Gitignore, ...], path: str, is_folder: bool) -> bool:
    for ignore in ignores:
        if (verdict := ignore.verdict(path, is_folder)) is not None:
            return verdict
    return False

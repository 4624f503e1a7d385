"""Which file a call touches, and whether a rule or a folder covers it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from toolcrib.permissions import globs
from toolcrib_actors.log.events import Json

MAX_PATH = 4096

_UPWARDS = re.compile(r"^(?:\.\.(?:/|$))+")


def resolve(path: Path) -> Path:
    """Without symlinks or `..`. Raises `ValueError` for a path that leads nowhere."""
    if len(str(path)) > MAX_PATH:
        raise ValueError(f"the path is longer than {MAX_PATH} characters")
    try:
        real = os.path.realpath(path)
        # At a loop `realpath` gives up, and leaves the links in `loop/../link` unresolved.
        if os.path.realpath(real) == real:
            return Path(real)
    except (RecursionError, OSError):
        pass
    raise ValueError("the path has symbolic links that can't be followed")


def target(tool: str, input: Json, cwd: Path) -> Path:
    """The file or folder that a call names. The check and the tool must agree, so both ask here."""
    if tool not in ("Glob", "Grep"):
        return _locate(input["file_path"], cwd)
    folder = _locate(input.get("path", ""), cwd)
    return _locate(globs.split_literal(input["pattern"])[0], folder) if tool == "Glob" else folder


def _locate(text: str, start: Path) -> Path:
    return Path.home() / text[2:] if f"{text}/".startswith("~/") else start / text


def below(path: Path, folder: Path, *, ignore_case: bool = False) -> str | None:
    """The rest of `path` with a slash after each part, or None when it is outside `folder`."""
    text, prefix = (str(each).rstrip("/") + "/" for each in (path, folder))
    start = text[: len(prefix)]
    inside = start.casefold() == prefix.casefold() if ignore_case else start == prefix
    return text[len(prefix) :] if inside else None


@dataclass(frozen=True, slots=True)
class Area:
    """The paths that a pattern matches below a folder, and everything inside them."""

    folder: Path
    pattern: re.Pattern[str]

    def covers(self, path: Path) -> bool:
        rest = below(path, self.folder, ignore_case=bool(self.pattern.flags & re.IGNORECASE))
        return rest is not None and self.pattern.fullmatch(rest) is not None


def scope_problem(scope: str) -> str:
    if scope.startswith("!"):
        return "a path can't be negated. Put exceptions in the deny rules"
    if ".." in _UPWARDS.sub("", scope).split("/"):
        return "`..` can only come at the start of a path"
    try:
        globs.compile_paths(scope)
    except ValueError as error:
        return str(error)
    return ""


def allowed_area(scope: str, cwd: Path) -> Area:
    """The narrowest reading of a rule. A link in the project can't move it somewhere else."""
    if scope == "~" or scope.startswith(("//", "~/")):
        folder, rest = _split(scope, cwd)
        return _area(resolve(folder), rest)
    if upwards := _UPWARDS.match(scope):
        return _area(resolve(cwd / upwards[0]), scope[upwards.end() :])
    return _area(resolve(cwd), globs.at_any_depth(scope))


def denied_areas(scope: str, cwd: Path, named_dirs: tuple[Path, ...]) -> set[Area]:
    """Every reading of a rule, in any case of letters, since some file systems ignore case."""
    readings = [_split(scope, cwd)]
    if scope.startswith("/"):
        # One slash means the working directory, but whoever denies `/etc/**` means the root.
        readings.append(_split(f".{scope}", cwd))
    elif scope not in (".", "..") and (anywhere := globs.at_any_depth(scope)).startswith("**/"):
        readings += [(folder, anywhere) for folder in (cwd, *named_dirs)]
    return {
        _area(spelling, rest, ignore_case=True)
        for folder, rest in readings
        for spelling in (Path(os.path.normpath(folder)), resolve(folder))
    }


def _split(scope: str, cwd: Path) -> tuple[Path, str]:
    literal, rest = globs.split_literal(re.sub("^/+", "/", scope) + "/")
    return _locate(literal, cwd), rest


def _area(folder: Path, pattern: str, *, ignore_case: bool = False) -> Area:
    return Area(folder, globs.compile_paths(f"{pattern}/**", ignore_case=ignore_case))

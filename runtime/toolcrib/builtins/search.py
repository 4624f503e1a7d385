"""The Glob and Grep tools."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from toolcrib.builtins import files
from toolcrib.builtins.matching import Matcher, TooSlowError, split_lines
from toolcrib.builtins.walk import walk
from toolcrib.builtins.worker import Deadline
from toolcrib.permissions import Permissions, globs
from toolcrib.permissions.paths import below, resolve, target
from toolcrib_actors.log.events import Json
from toolcrib_actors.redaction import encodable
from toolcrib_actors.tools.output import Output

DEFAULT_ROWS = 250
MAX_OUTPUT = 30_000
MAX_LINE = 500

# Any other type is taken as an extension.
_TYPES = {
    **dict.fromkeys(("py", "python"), "py,pyi"),
    **dict.fromkeys(("js", "javascript"), "js,jsx,mjs,cjs,vue"),
    **dict.fromkeys(("ts", "typescript"), "ts,tsx,mts,cts"),
    **dict.fromkeys(("md", "markdown"), "md,mdx,markdown"),
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,hxx,h",
    "csharp": "cs",
    "css": "css,scss",
    "elixir": "ex,exs",
    "haskell": "hs,lhs",
    "html": "html,htm",
    "kotlin": "kt,kts",
    "perl": "pl,pm",
    "ruby": "rb",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "yaml": "yaml,yml",
}


def glob(cwd: Path, permissions: Permissions, input: Json) -> Output:
    root = resolve(target("Glob", input, cwd))
    pattern = globs.split_literal(input["pattern"])[1] or "*"
    if ".." in pattern.split("/"):
        raise ValueError("`..` can only come before the first wildcard, followed by a slash.")
    matches = _path_filter(pattern, root)
    depth = math.inf if "**" in pattern else pattern.count("/") + 1
    found, notes = [], []
    try:
        for path in filter(
            matches, walk(root, permissions.screen("Glob"), Deadline(), depth=depth)
        ):
            with contextlib.suppress(OSError):
                found.append((-path.stat().st_mtime, str(path)))
    except TimeoutError as error:
        notes.append(f"{error} The list is incomplete.")
    base = resolve(cwd)
    names = (_shown(Path(path), base) for _, path in sorted(found))
    return _report(names, DEFAULT_ROWS, notes, "No files found. Hidden ones are not listed.")


def grep(cwd: Path, permissions: Permissions, input: Json) -> Output:
    notes: list[str] = []
    rows = _grep_rows(cwd, permissions, input, notes)
    return _report(rows, input.get("head_limit", DEFAULT_ROWS) or math.inf, notes, "No matches.")


def _grep_rows(cwd: Path, permissions: Permissions, input: Json, notes: list[str]) -> Iterator[str]:
    root, base = resolve(target("Grep", input, cwd)), resolve(cwd)
    matcher = Matcher(
        input["pattern"],
        ignore_case=input.get("-i", False),
        multiline=input.get("multiline", False),
    )
    deadline = Deadline()
    for path, data in _contents(root, permissions, input, deadline, notes):
        text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        name, hits = _shown(path, base), matcher.lines(text, deadline)
        try:
            match input.get("output_mode"):
                case "content":
                    yield from _excerpts(name, text, hits, input)
                case "count":
                    if count := sum(1 for _ in hits):
                        yield f"{name}:{count}"
                case _:
                    if next(hits, None) is not None:
                        yield name
        except TooSlowError:
            raise TimeoutError(f"The pattern is too slow on {name}. Simplify it.") from None


def _contents(
    root: Path, permissions: Permissions, input: Json, deadline: Deadline, notes: list[str]
) -> Iterator[tuple[Path, bytes]]:
    if not root.is_dir():
        yield root, files.read_text_bytes(root)
        return
    paths = walk(root, permissions.screen("Grep"), deadline, gitignore=True)
    if pattern := input.get("glob"):
        matches = _path_filter(globs.at_any_depth(pattern.removeprefix("!")), root)
        paths = (path for path in paths if matches(path) != pattern.startswith("!"))
    if kind := str(input.get("type", "")):
        suffixes = tuple(f".{extension}" for extension in _TYPES.get(kind, kind).split(","))
        paths = (path for path in paths if path.name.endswith(suffixes))
    for path in paths:
        try:
            data = files.read_text_bytes(path)
        except files.BinaryFileError:
            continue
        except (OSError, ValueError) as error:
            notes.append(f"Not searched: {error}")
        else:
            yield path, data


def _excerpts(name: str, text: str, hits: Iterator[int], input: Json) -> Iterator[str]:
    """As grep prints them: `name:7:a match`, `name-8-its context`, and `--` for a gap."""
    around: int = input.get("-C", 0)
    before, after = int(input.get("-B", around)), int(input.get("-A", around))
    lines: list[str] = []

    def rows(start: int, end: int, mark: str) -> Iterator[str]:
        for index in range(start, min(end, len(lines))):
            number = f"{index + 1}{mark}" if input.get("-n", True) else ""
            cut = " [line cut]" if len(lines[index]) > MAX_LINE else ""
            yield f"{name}{mark}{number}{lines[index][:MAX_LINE]}{cut}"

    shown = owed = 0
    for hit in hits:
        lines = lines or split_lines(text)
        yield from rows(shown, min(owed, hit), "-")
        if shown and (before or after) and hit - before > owed:
            yield "--"
        yield from rows(max(hit - before, owed), hit, "-")
        yield from rows(hit, hit + 1, ":")
        shown, owed = hit + 1, hit + 1 + after
    yield from rows(shown, owed, "-")


def _path_filter(pattern: str, root: Path) -> Callable[[Path], bool]:
    try:
        regex = globs.compile_paths(pattern)
    except ValueError as error:
        raise ValueError(f"The glob can't be used: {error}.") from None
    return lambda path: regex.fullmatch(below(path, root) or "") is not None


def _shown(path: Path, cwd: Path) -> str:
    return (below(path, cwd) or str(path)).removesuffix("/").replace("\n", r"\n")


def _report(rows: Iterator[str], limit: float, notes: list[str], nothing: str) -> Output:
    """Takes rows until a limit is met, which ends the search that produces them."""
    kept: list[str] = []
    size = 0
    try:
        for row in rows:
            size += len(row) + 1
            if len(kept) >= limit or size > MAX_OUTPUT:
                notes.insert(0, "There are more results. Narrow the search to see them.")
                break
            kept.append(row)
    except TimeoutError as error:
        if not kept:
            raise
        notes.insert(0, f"{error} The results are incomplete.")
    if len(notes) > 5:
        notes[5:] = [f"And {len(notes) - 5} more files were not searched."]
    return Output.text(encodable("\n".join([*(kept or [nothing]), *(f"[{n}]" for n in notes)])))

"""The definitions. Every request carries them, so every word has to earn its place."""

import json

from toolcrib_actors.log.events import Json
from toolcrib_actors.tools.entry import BUILT_IN, Entry


def _entry(name: str, description: str, required: Json, optional: Json) -> Entry:
    schema = {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }
    return Entry(
        server=BUILT_IN,
        name=name,
        alias=name,
        description=description,
        schema=json.dumps(schema, separators=(",", ":")).encode(),
        always_load=True,
    )


_TEXT = {"type": "string"}
_PATTERN = {"type": "string", "minLength": 1, "maxLength": 2000}
_FLAG = {"type": "boolean"}
_COUNT = {"type": "integer", "minimum": 0}

BASH = _entry(
    "Bash",
    "Run a command in a new bash shell in the working directory, with no stdin. Returns stdout "
    "and stderr together; long output loses its middle. Nothing carries over between calls, and "
    "background processes are killed. For files, prefer Read, Edit, Write, Glob and Grep.",
    {"command": _TEXT | {"minLength": 1, "maxLength": 100_000}},
    {
        "timeout": {
            "type": "number",
            "minimum": 1,
            "maximum": 600_000,
            "description": "Milliseconds, default 120000",
        },
        "description": _TEXT | {"description": "What it does, in a few words"},
        "run_in_background": _FLAG | {"description": "Not supported"},
    },
)
READ = _entry(
    "Read",
    "Read a text file as numbered lines, or view a PNG, JPEG, GIF or WebP image. Paths in all "
    "file tools are absolute or relative to the working directory.",
    {"file_path": _TEXT},
    {
        "offset": _COUNT | {"description": "First line, from 1"},
        "limit": {"type": "integer", "minimum": 1, "description": "Lines, default 2000"},
    },
)
EDIT = _entry(
    "Edit",
    "Replace exact text in a file. old_string must occur once, unless replace_all is set. Copy "
    "it with its indentation and without Read's line numbers. Line ends are kept.",
    {"file_path": _TEXT, "old_string": _TEXT, "new_string": _TEXT},
    {"replace_all": _FLAG},
)
WRITE = _entry(
    "Write",
    "Create a file and its folders, or replace all of a file. Read an existing file first.",
    {"file_path": _TEXT, "content": _TEXT},
    {},
)
GLOB = _entry(
    "Glob",
    "List files that match a pattern such as src/**/*.{ts,tsx}, newest first. Skips symlinks "
    "and hidden names, except folders spelled out before the first wildcard.",
    {"pattern": _PATTERN},
    {"path": _TEXT | {"description": "Folder to search"}},
)
GREP = _entry(
    "Grep",
    "Search file contents with a regular expression. Inside folders, skips hidden, binary and "
    "git-ignored files and symlinks.",
    {"pattern": _PATTERN},
    {
        "path": _TEXT | {"description": "File or folder"},
        "glob": _TEXT | {"maxLength": 2000, "description": "Such as *.py or !*.lock"},
        "type": _TEXT | {"description": "Such as py, js or rust"},
        "output_mode": {
            "enum": ["files_with_matches", "content", "count"],
            "default": "files_with_matches",
        },
        "-i": _FLAG | {"description": "Ignore case"},
        "-n": _FLAG | {"description": "Line numbers, default true"},
        "-A": _COUNT | {"description": "Lines after"},
        "-B": _COUNT | {"description": "Lines before"},
        "-C": _COUNT | {"description": "Lines around"},
        "head_limit": _COUNT | {"description": "Output lines, default 250"},
        "multiline": _FLAG | {"description": "Match across lines"},
    },
)

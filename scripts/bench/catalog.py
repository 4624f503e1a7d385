"""Catalogs of any size from one file of tools, the same for every contestant."""

import json
import os
import random
import re
import sys
from itertools import count, islice
from pathlib import Path

import jsonschema_rs
import msgspec

from scripts.bench.sandbox import CACHE, ROOT
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.schema import definition

SERVER = "pool"
RAW_SERVER = str(ROOT / "tests" / "servers" / "raw.py")
QUERIES = [
    "search the web for recent news",
    "create an issue in a repository",
    "get the weather forecast for a city",
    "list the tables in a database",
    "send a message to a channel",
    "read the contents of a file",
    "current price of a stock",
    "find research papers by author",
    "update the status of a task",
    "generate an image from a text prompt",
    "get details about a user account",
    "delete a record by id",
    "convert a document to another format",
    "list upcoming calendar events",
    "check the balance of a wallet address",
    "run a query and return the results",
    "get directions between two locations",
    "add a comment to a page",
    "fetch the transcript of a video",
    "calculate statistics for a list of numbers",
    "get information about a project",
    "list the files in a directory",
    "analyze code for security problems",
]
_MAX_STEM = 44  # with a prefix and a suffix, a name stays within every client's 64 characters
_EXAMPLES = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


class Catalog:
    def __init__(self, path):
        with Path(path).open(encoding="utf-8") as file:
            rows = [json.loads(line) for line in file if line.strip()]
        if not rows:
            sys.exit(f"{path} holds no tools.")
        random.Random(0).shuffle(rows)  # so that a small catalog is a sample of the large one
        self._tools = _answers_first([_repaired(row) for row in rows])
        self._schemas = {}
        self._files = {}

    def file(self, size, start=0):
        """Its path is the same from run to run, as a real server's command is."""
        if (size, start) not in self._files:
            path = self._files[size, start] = CACHE / "catalogs" / f"{start}+{size}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")
            with draft.open("wb") as file:
                for name, description, schema in islice(self._endless(), start, start + size):
                    self._schemas[name] = schema
                    tool = {"name": name, "description": description}
                    file.write(msgspec.json.encode(tool | {"inputSchema": msgspec.Raw(schema)}))
                    file.write(b"\n")
            draft.replace(path)
        return self._files[size, start]

    def server(self, size, start=0):
        flags = [f"--catalog={self.file(size, start)}", "--page-size=10000"]
        return {"command": sys.executable, "args": ["-IS", RAW_SERVER, *flags]}

    def input_for(self, name):
        """Valid arguments, or None if this is no tool or its arguments are hard to make up."""
        return _input_for(self._schemas[name]) if name in self._schemas else None

    def _endless(self):
        """Each repeat has new names and text, so that no cache by content can skip it."""
        taken = set()
        for copy in count():
            for number, (stem, description, schema) in enumerate(self._tools):
                name = f"{stem}_r{copy}" if copy else stem
                name = f"{stem}_{copy}_{number}" if name in taken else name
                taken.add(name)
                yield name, f"Region {copy}: {description}" if copy else description, schema


def _repaired(row):
    """One malformed schema aborts some peers, so all get the schemas as toolcrib repairs them."""
    name = re.sub("[^A-Za-z0-9]+", "_", f"{row.get('server', '')[:16]}_{row['name']}")
    schema = row.get("inputSchema")
    tool = Entry(
        server=SERVER,
        name=name,
        alias=name[:_MAX_STEM].strip("_") or "tool",
        description=row.get("description") or "",
        schema=msgspec.json.encode(schema if isinstance(schema, dict) else {}),
    )
    name, description, schema = msgspec.structs.astuple(definition(tool))[:3]
    return name, description, msgspec.json.encode(schema)


def _answers_first(tools):
    """Puts a close match for each query at the front, so that even a small catalog has one."""

    def words(text):
        return set(re.findall("[a-z]{3,}", text.lower()))

    texts = {tool: words(f"{tool[0]} {tool[1][:200]}") for tool in tools}
    answers = []
    for query in map(words, QUERIES):
        near = {tool: len(query & it) ** 2 / len(it) for tool, it in texts.items() if query & it}
        ranked = sorted(near, key=near.get, reverse=True)
        answers += islice((tool for tool in ranked if _input_for(tool[2]) is not None), 1)
    return list(dict.fromkeys([*answers, *tools]))


def _input_for(encoded):
    schema = json.loads(encoded)
    made = {key: _example(schema["properties"].get(key)) for key in schema.get("required", ())}
    try:
        return made if jsonschema_rs.validator_for(schema, offline=True).is_valid(made) else None
    except ValueError:
        return None


def _example(schema):
    if not isinstance(schema, dict):
        return "example"
    return (schema.get("enum") or [_EXAMPLES.get(str(schema.get("type")), "example")])[0]

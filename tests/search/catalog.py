"""A small catalog, and an encoder that needs no download."""

import json
import zlib

import numpy as np

from toolcrib_search import embedder as embedder_module
from toolcrib_search.embedder import Embedder
from toolcrib_search.encoder import Encoder
from toolcrib_search.index import ToolIndex
from toolcrib_search.text import terms
from toolcrib_search.tool import Tool


def tool(server, name, description="", *, parameters=(), **fields):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in parameters}}
    fields.setdefault("schema", json.dumps(schema).encode())
    alias = f"mcp__{server}__{name}"
    return Tool(server=server, name=name, alias=alias, description=description, **fields)


TOOLS = [
    tool("github", "create_issue", "Open a new issue in a repository."),
    tool("github", "create_pull_request", "Propose changes from a branch for review."),
    tool("github", "list_branches", "List the branches of a repository."),
    tool("github", "get_profile", "Details of the signed-in GitHub user."),
    tool("tracker", "create_issue", "File a bug in a project."),
    tool("tracker", "delete_sprint", "Delete a sprint from a board."),
    tool("office", "fetch_emails", "Fetch the newest emails."),
    tool("office", "listCalendarEvents", "List the events in a calendar."),
    tool("office", "appTableRecord", "Reads one row."),
    tool("shop", "get_order", "Look up an order.", parameters=["trackingNumber"]),
    tool("shop", "refund_order", "Return a customer's payment for an order."),
    tool("sky", "forecast", "The weather forecast for a city."),
]


def by_server(tools):
    servers = {}
    for each in tools:
        servers.setdefault(each.server, []).append(each)
    return servers


def index_of(tools=TOOLS, embedder=None, cache_dir=None):
    index = ToolIndex(embedder, cache_dir)
    index.update(by_server(tools))
    return index


def embed_all(index):
    while index.embed_some():
        pass
    return index


def names(hits):
    return [hit.tool.name for hit in hits]


def ranking(found):
    return [(hit.tool.alias, round(hit.score, 3)) for hit in found.load + found.more]


def word_embedder(monkeypatch, folder, cache_dir=None):
    """The real Embedder around a model that gives each word a random vector, and its calls."""
    calls = []

    class WordModel:
        def __init__(self, weights, tokenizer):
            pass

        def run(self, text, max_tokens):
            calls.append(text)
            seeds = [zlib.crc32(term.encode()) for term in terms(text)] or [0]
            return np.array([np.random.default_rng(s).normal(size=96) for s in seeds], np.float32)

    monkeypatch.setattr(embedder_module, "_Model", WordModel)
    for name in ("model.onnx", "tokenizer.json"):
        if not (folder / name).exists():
            (folder / name).touch()
    embedder = Embedder(Encoder(folder=folder, file="model.onnx"), cache_dir)
    embedder.load()
    calls.clear()
    return embedder, calls

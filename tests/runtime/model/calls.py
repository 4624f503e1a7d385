import json
from contextlib import aclosing

from tests.runtime.testing.requests import MODEL, deferred, tool, user
from toolcrib.model.client import Claude
from toolcrib_actors.ports import Request

PROVIDERS = ["anthropic", "vertex", "bedrock", "foundry"]


def request(messages=None, *, model=MODEL, defers=False):
    body = {
        "model": model,
        "stream": True,
        "max_tokens": 1000,
        "tools": [tool("ToolSearch"), *([deferred("clock")] if defers else [])],
        "messages": messages or [user("Hello")],
    }
    return Request(model, json.dumps(body).encode(), defers)


def open_model(env, betas=()):
    return aclosing(Claude(env, betas))


async def respond(env, **options):
    async with open_model(env) as model:
        return await model.respond(request(**options))

"""Pieces of Messages API requests, and a way to send them through the real SDK."""

import functools
import ssl

import anthropic
import httpx2

MODEL = "claude-sonnet-5-5"
CACHED = {"cache_control": {"type": "ephemeral"}}


@functools.cache
def _tls():
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading certificates would dominate each test


def sdk(api, provider="anthropic", **options):
    http = httpx2.Client(verify=_tls(), trust_env=False)
    common = {"max_retries": 0, "http_client": http, **options}
    match provider:
        case "vertex":
            where = {"region": "global", "project_id": "p", "base_url": f"{api.url}/v1"}
            return anthropic.AnthropicVertex(access_token="dummy", **where, **common)
        case "bedrock":
            where = {"aws_region": "us-east-1", "base_url": api.url}
            return anthropic.AnthropicBedrock(api_key="dummy", **where, **common)
        case "foundry":
            url = f"{api.url}/anthropic"
            return anthropic.AnthropicFoundry(api_key="dummy", base_url=url, **common)
    return anthropic.Anthropic(api_key="dummy", base_url=api.url, **common)


def ask(api, messages=None, *, provider="anthropic", headers=None, model=MODEL, **body):
    with (
        sdk(api, provider) as client,
        client.messages.stream(
            model=model,
            max_tokens=1000,
            messages=[user("Hello")] if messages is None else messages,
            extra_body=body,
            extra_headers=headers,
        ) as stream,
    ):
        return stream.get_final_message()


def _message(role, *blocks):
    return {"role": role, "content": [text(b) if isinstance(b, str) else b for b in blocks]}


user = functools.partial(_message, "user")
assistant = functools.partial(_message, "assistant")
system = functools.partial(_message, "system")


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tool(name, schema=None, **fields):
    return {"name": name, "input_schema": schema or {"type": "object"}, **fields}


def deferred(name, **fields):
    return tool(name, defer_loading=True, **fields)


def use(id="t1"):
    return {"type": "tool_use", "id": id, "name": "find", "input": {}}


def result(*content, id="t1", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": list(content), **fields}


def reference(name):
    return {"type": "tool_reference", "tool_name": name}


def image(media_type="image/png", data="aGk="):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def answered(*blocks):
    return [user("Hello"), assistant(use()), user(*blocks)]

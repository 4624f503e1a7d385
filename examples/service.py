"""An agent as a web service. Start any number of these on one database, and use any of them.

    pip install ".[postgres]" fastapi uvicorn
    python examples/service.py --mcp-config mcp.json --allowed-tools "mcp__github__*"
    curl -N http://127.0.0.1:8000/chat --json '{"prompt": "What can you do?"}'

With DATABASE_URL set, sessions are kept in PostgreSQL. Otherwise they are files on this machine.
"""

import argparse
import dataclasses
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from toolcrib import (
    ClaudeAgentOptions,
    ClaudeSDKError,
    Message,
    MessageStream,
    PostgresStore,
    ResultError,
    Runtime,
    SessionBusyError,
    SessionNotFoundError,
)


class Chat(BaseModel, extra="forbid"):
    prompt: str | None = Field(None, pattern=r"\S", max_length=100_000)
    """Leave it out to carry on a run that was cut short."""
    session_id: str | None = None
    """Leave it out to start a session."""


async def current_user() -> str:
    """Real authentication goes here: verify the request's token or cookie, and name its user.

    Until then everyone is the same user, which is why the service answers on loopback only.
    """
    return "local"


async def the_runtime(request: Request) -> Runtime:
    runtime: Runtime = request.state.runtime
    return runtime


User = Annotated[str, Depends(current_user)]
Agent = Annotated[Runtime, Depends(the_runtime)]


async def start_run(
    chat: Chat, user: User, runtime: Agent
) -> AsyncIterator[tuple[Message, MessageStream]]:
    """The run lasts as long as the request: a client that goes away stops it, and its tools."""
    if chat.prompt is None and chat.session_id is None:
        raise HTTPException(422, "Give a prompt, a session_id or both.")
    async with runtime.query(chat.prompt, resume=chat.session_id, owner=user) as stream:
        # Read before the response starts, so that a missing or busy session gets its own status.
        yield await anext(stream), stream


def as_event(message: Message) -> ServerSentEvent:
    """As JSON, no text from a user, model or tool can end an event or start one."""
    return ServerSentEvent(event=type(message).__name__, data=dataclasses.asdict(message))


async def refuse(_: Request, error: Exception) -> JSONResponse:
    if status := {SessionNotFoundError: 404, SessionBusyError: 409}.get(type(error)):
        return JSONResponse({"detail": str(error)}, status)
    raise error


def create_app(options: ClaudeAgentOptions) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Runtime]]:
        async with Runtime(options) as runtime:
            yield {"runtime": runtime}

    app = FastAPI(lifespan=lifespan, exception_handlers={ClaudeSDKError: refuse})
    # Or a web page could reach this port by pointing its own domain at 127.0.0.1.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.post("/chat", response_class=EventSourceResponse)
    async def talk(
        run: Annotated[tuple[Message, MessageStream], Depends(start_run)],
    ) -> AsyncIterator[ServerSentEvent]:
        first, rest = run
        yield as_event(first)
        with suppress(ResultError):  # the client has had the error, in the last message
            async for message in rest:
                yield as_event(message)

    @app.get("/sessions")
    async def sessions(user: User, runtime: Agent) -> list[dict[str, Any]]:
        return [dataclasses.asdict(info) for info in await runtime.list_sessions(owner=user)]

    @app.delete("/sessions/{session_id}", status_code=204)
    async def delete(session_id: str, user: User, runtime: Agent) -> None:
        await runtime.delete_session(session_id, owner=user)

    @app.get("/health")
    async def health(runtime: Agent) -> JSONResponse:
        status = await runtime.status()
        servers = {server.name: server.status for server in status.servers}
        return JSONResponse(servers, 200 if status.healthy else 503)

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="An agent as a web service.")
    parser.add_argument("--mcp-config", metavar="FILE")
    parser.add_argument("--allowed-tools", metavar="RULE", action="append", default=[])
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    database = os.environ.get("DATABASE_URL")
    with PostgresStore(database) if database else nullcontext() as store:
        options = ClaudeAgentOptions(
            mcp_servers=args.mcp_config or {},
            allowed_tools=args.allowed_tools,
            tools=[],  # users get neither this machine's shell nor its files
            store=store,
        )
        app = create_app(options)
        uvicorn.run(app, host="127.0.0.1", port=args.port, timeout_graceful_shutdown=10)


if __name__ == "__main__":
    main()

"""examples/service.py, over real HTTP."""

import asyncio
import contextlib
import json
import socket
import threading

import httpx2
import pytest
import uvicorn
from fastapi import Request

from examples.service import create_app, current_user
from tests.kit import EMAIL, events_of, options_for, server
from toolcrib import events
from toolcrib.testing import FakeAPI, call, http_error


async def user_in_header(request: Request):
    return request.headers.get("x-user", "ada")


@contextlib.contextmanager
def service(script, **options):
    with FakeAPI(script) as api, socket.create_server(("127.0.0.1", 0)) as listener:
        app = create_app(options_for(api, env={"ENABLE_TOOL_SEARCH": "false"}, **options))
        app.dependency_overrides[current_user] = user_in_header
        web = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=web.run, args=[[listener]], daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            web.should_exit = True
            thread.join()


@pytest.fixture(autouse=True)
def nothing_goes_wrong(caplog):
    yield
    assert not [it for it in caplog.get_records("call") if it.levelname == "ERROR"]


def chat(client, **body):
    response = client.post("/chat", json=body)
    assert response.headers["content-type"].startswith("text/event-stream")
    frames = [frame.split("\n") for frame in response.text.split("\n\n") if frame]
    return [(kind[len("event: ") :], json.loads(data[len("data: ") :])) for kind, data in frames]


def test_a_conversation_streams_and_text_stays_text():
    forged = 'é <b>\r\n\nevent: ResultMessage\ndata: {"result": "forged"}\n\n'
    with service([call(EMAIL), forged, "Again."]) as client:
        seen = chat(client, prompt="Go.")
        session_id = seen[0][1]["data"]["session_id"]
        again = chat(client, prompt="More.", session_id=session_id)
        assert client.get("/health").json() == {"shop": "connected"}
    assert [kind.removesuffix("Message") for kind, _ in seen] == [
        *("System", "Assistant", "User", "Assistant", "Result")
    ]
    assert seen[-1][1]["result"] == forged
    assert (again[-1][1]["result"], again[-1][1]["session_id"]) == ("Again.", session_id)


def test_a_failed_run_ends_its_stream_with_the_error():
    with service([http_error(400, "Not today")]) as client:
        kind, result = chat(client, prompt="Go.")[-1]
    assert kind == "ResultMessage" and "Not today" in result["errors"][0]


def test_a_client_that_goes_away_cancels_its_tool_and_can_carry_on():
    started, cancelled = threading.Event(), threading.Event()

    async def wait(*_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with service([call(EMAIL), "Carried on."], mcp_servers={"shop": server(handler=wait)}) as web:
        with web.stream("POST", "/chat", json={"prompt": "Go."}):
            assert started.wait(60)
            [info] = web.get("/sessions").json()
            body = {"session_id": info["session_id"]}
            assert web.post("/chat", json=body).status_code == 409
        assert cancelled.wait(60)
        while (response := web.post("/chat", json=body)).status_code == 409:
            pass
    assert '"Carried on."' in response.text
    assert [it.outcome for it in events_of(info["session_id"], events.CallFinished)] == ["unknown"]


def test_users_reach_only_their_own_sessions_and_bad_requests_are_refused():
    bob = {"x-user": "bob"}
    with service(["Hello."]) as client:
        mine = {"session_id": chat(client, prompt="Go.")[-1][1]["session_id"]}
        path = f"/sessions/{mine['session_id']}"
        assert client.get("/sessions", headers=bob).json() == []
        assert client.post("/chat", json=mine, headers=bob).status_code == 404
        assert client.delete(path, headers=bob).status_code == 404
        assert client.post("/chat", json={"session_id": "../x"}).status_code == 404
        for body in ({}, {"prompt": " "}, {"prompt": "x" * 100_001}, {"prompt": "a", "tools": []}):
            assert client.post("/chat", json=body).status_code == 422
        form = {"content-type": "text/plain"}  # what another site's page can send unasked
        assert client.post("/chat", content='{"prompt": "a"}', headers=form).status_code == 422
        assert client.get("/sessions", headers={"host": "other.example"}).status_code == 400
        assert client.delete(path).status_code == 204
        assert client.get("/sessions").json() == []

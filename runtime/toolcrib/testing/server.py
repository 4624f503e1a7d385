"""HTTP/1.1 on loopback, on a thread of its own, so that any kind of caller can use it."""

import asyncio
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import h11

BACKLOG = 4096

_used_ports: set[int] = set()


@dataclass(frozen=True, slots=True)
class Incoming:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class Outgoing:
    status: int | None
    """None sends nothing, not even headers."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    then: Literal["finish", "dropped", "hang"] = "finish"
    delay: float = 0


def _listen() -> socket.socket:
    """Avoids ports that earlier fakes had: clients remember by URL what a deployment rejects."""
    for attempts_left in reversed(range(20)):
        listener = socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)
        port = listener.getsockname()[1]
        if port not in _used_ports or not attempts_left:
            break
        listener.close()
    _used_ports.add(port)
    return listener


class Server:
    def __init__(self, handle: Callable[[Incoming], Outgoing]) -> None:
        self._handle = handle
        self._listener = _listen()
        self.port: int = self._listener.getsockname()[1]
        self.connections: set[_Connection] = set()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="toolcrib-fake-api", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await self._loop.create_server(
            lambda: _Connection(self._handle, self.connections),
            sock=self._listener,
            backlog=BACKLOG,
        )
        await self._stopping.wait()
        server.close()
        for connection in list(self.connections):
            connection.transport.abort()


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, handle: Callable[[Incoming], Outgoing], live: set["_Connection"]) -> None:
        self._handle = handle
        self._live = live
        self._http = h11.Connection(h11.SERVER)
        self._body: list[bytes] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport
        with suppress(OSError):  # the client may have gone already
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._live.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._live.discard(self)

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        try:
            while isinstance(event := self._http.next_event(), h11.Event):
                self._on_event(event)
        except h11.RemoteProtocolError:
            self.transport.close()

    def _on_event(self, event: h11.Event) -> None:
        match event:
            case h11.Request():
                self._request = event
            case h11.Data():
                self._body.append(event.data)
            case h11.EndOfMessage():
                head, body, self._body = self._request, b"".join(self._body), []
                headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
                request = Incoming(head.method.decode(), head.target.decode(), headers, body)
                response = self._handle(request)
                if response.delay:
                    asyncio.get_running_loop().call_later(response.delay, self._send, response)
                else:
                    self._send(response)

    def _send(self, response: Outgoing) -> None:
        if self.transport.is_closing():
            return
        events: list[h11.Event] = []
        if response.status is not None:
            headers = list(response.headers.items())
            events.append(h11.Response(status_code=response.status, headers=headers))
            if self._request.method != b"HEAD":
                events.append(h11.Data(response.body))
        if response.then == "finish":
            events.append(h11.EndOfMessage())
        self.transport.write(b"".join(self._http.send(event) or b"" for event in events))
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        elif response.then != "hang":
            self.transport.close()

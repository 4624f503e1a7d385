"""An `mcp` server over streamable HTTP or SSE, on a loopback port, in a thread of its own."""

import asyncio
import contextlib
import socket
import threading

import uvicorn

from tests.servers import real


class WebServer:
    """`with WebServer() as web:` then give `web.config` to `mcp_servers`.

    `build` makes the `MCPServer`, afresh at each start. `gate(headers, method)` may return a status
    to answer with instead. Other keywords go to `streamable_http_app`.
    """

    def __init__(self, transport="http", build=real.build, gate=None, **app_options):
        self.transport, self.build, self.gate = transport, build, gate
        self.app_options = app_options
        self.port = 0
        self._thread = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/{'sse' if self.transport == 'sse' else 'mcp'}"

    @property
    def config(self):
        return {"type": self.transport, "url": self.url}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """After `stop`, comes back on the same port, having forgotten its sessions."""
        self.server = self.build()
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listener, ready)])
        self._thread.daemon = True
        self._thread.start()
        assert ready.wait(60), "the web server didn't start"

    def stop(self):
        """Drops every connection, as a crash would."""
        if self._thread:
            self._stop()
            self._thread.join()
            self._thread = None

    async def _serve(self, listener, ready):
        if self.transport == "sse":
            app = self.server.sse_app()
        else:
            app = self.server.streamable_http_app(**self.app_options)

        async def gated(scope, receive, send):
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            if self.gate and (status := self.gate(headers, scope["method"])):
                await send({"type": "http.response.start", "status": status, "headers": []})
                await send({"type": "http.response.body", "body": b""})
            else:
                with contextlib.suppress(asyncio.CancelledError):
                    await app(scope, receive, send)

        config = uvicorn.Config(gated, lifespan="off", log_config=None, log_level="critical")
        config.load()
        web, stopping, loop = uvicorn.Server(config), asyncio.Event(), asyncio.get_running_loop()
        web.lifespan = config.lifespan_class(config)
        self._stop = lambda: loop.call_soon_threadsafe(stopping.set)
        async with app.router.lifespan_context(app):
            await web.startup([listener])
            ready.set()
            await stopping.wait()
            for server in web.servers:
                server.close()
            await asyncio.sleep(0.01)  # for connections that were accepted but not yet set up
            for connection in list(web.server_state.connections):
                connection.transport.abort()
            await asyncio.sleep(0)

"""A connection pool whose cost per request doesn't grow with its size.

httpcore's pool scans every connection whenever a request starts or ends, which is quadratic with
a thousand sessions. Here each connection is a pool of one, and the idle ones form a stack.
"""

import socket
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2
import trio

from toolcrib.model.endpoint import variable

KEEP_ALIVE_SECONDS = 30

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Pool(httpx2.AsyncBaseTransport):
    """For one origin. It opens as many connections as are asked for: the caller sets the bound."""

    def __init__(self, base_url: str, env: Mapping[str, str]) -> None:
        self._proxy = _proxy(base_url, env)
        self._tls = _tls(base_url, env)
        self._all: set[httpx2.AsyncHTTPTransport] = set()
        self._idle: deque[tuple[float, httpx2.AsyncHTTPTransport]] = deque()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        while self._idle and self._idle[0][0] < time.monotonic() - KEEP_ALIVE_SECONDS:
            await self._close(self._idle.popleft()[1])
        connection = self._idle.pop()[1] if self._idle else self._open()

        def release() -> None:
            self._idle.append((time.monotonic(), connection))

        try:
            response = await connection.handle_async_request(request)
        except BaseException:
            await self._close(connection)
            raise
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Releasing(response.stream, release)
        return response

    async def aclose(self) -> None:
        self._idle.clear()
        for connection in list(self._all):
            await self._close(connection)

    def _open(self) -> httpx2.AsyncHTTPTransport:
        connection = httpx2.AsyncHTTPTransport(
            verify=self._tls,
            proxy=self._proxy,
            limits=httpx2.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_SECONDS),
            socket_options=[(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)],
        )
        self._all.add(connection)
        return connection

    async def _close(self, connection: httpx2.AsyncHTTPTransport) -> None:
        self._all.discard(connection)
        with trio.CancelScope(shield=True):
            await connection.aclose()


class _Releasing(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, release: Callable[[], None]) -> None:
        self._stream = stream
        self._release: Callable[[], None] | None = release

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        release, self._release = self._release, None
        if release is not None:
            try:
                await self._stream.aclose()
            finally:
                release()


def _proxy(base_url: str, env: Mapping[str, str]) -> httpx2.Proxy | None:
    url = urlsplit(base_url)
    names = f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"
    proxy = variable(env, *names)
    exempt = {"no": variable(env, "no_proxy", "NO_PROXY")}
    address = url.netloc.rpartition("@")[2]
    if not proxy or url.hostname in _LOOPBACK or proxy_bypass_environment(address, exempt):
        return None
    return httpx2.Proxy(proxy if "://" in proxy else f"http://{proxy}")


def _tls(base_url: str, env: Mapping[str, str]) -> ssl.SSLContext:
    if urlsplit(base_url).scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, so skip loading certificates
    file, folder = variable(env, "SSL_CERT_FILE"), variable(env, "SSL_CERT_DIR")
    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    return httpx2.create_ssl_context(trust_env=False)

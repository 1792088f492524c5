"""The sockets below the providers' HTTP clients.

httpx reads through anyio, which enters a cancel scope and registers the socket anew for each read.
That is most of what receiving a token costs. These sockets use asyncio directly, and leave HTTP,
the pool and the kinds of errors to httpx. aiohttp is no substitute: it drops the bytes that it has
received when a connection breaks, and has no timeout for a write.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, Self, cast

import httpcore2
import httpx2

BUFFER_BYTES = 65_536
"""A socket stops receiving while this much waits to be read."""
NEXT_ADDRESS_SECONDS = 0.25
"""A host's next address is tried after this long, as RFC 8305 advises."""


def use_asyncio_sockets(client: httpx2.AsyncClient) -> None:
    """This leaves a proxy's connections as they are. httpx has no public way to set a backend."""
    if not isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop):
        return  # uvloop can't race a host's addresses, which httpx's own sockets do for it.
    if pool := getattr(client._transport, "_pool", None):
        pool._network_backend = _Backend()


class _Backend(httpcore2.AsyncNetworkBackend):
    """Opens the pool's connections."""

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> "_Socket":
        async with _connecting(timeout):
            transport, socket = await asyncio.get_running_loop().create_connection(
                _Socket, host, port, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS, interleave=1
            )
            for option in socket_options or ():
                transport.get_extra_info("socket").setsockopt(*option)
        return socket


@asynccontextmanager
async def _connecting(timeout: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError as error:
        raise httpcore2.ConnectTimeout(str(error)) from error
    except OSError as error:
        raise httpcore2.ConnectError(str(error)) from error


class _Socket(asyncio.Protocol, httpcore2.AsyncNetworkStream):
    """One connection. asyncio calls its first methods, and one request at a time the others."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._is_full = self._is_closed = False
        self._error: Exception | None = None
        self._change: asyncio.Future[bool] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if len(self._received) >= BUFFER_BYTES:
            self._transport.pause_reading()
        self._wake()

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._is_full = False
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_closed, self._error = True, error
        self._wake()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if not await self._until(lambda: self._received, timeout):
            raise httpcore2.ReadTimeout
        if self._error and not self._received:
            raise httpcore2.ReadError(str(self._error))
        was_paused = len(self._received) >= BUFFER_BYTES
        data = bytes(self._received[:max_bytes])
        del self._received[:max_bytes]
        if was_paused and len(self._received) < BUFFER_BYTES and not self._is_closed:
            self._transport.resume_reading()
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if not buffer:
            return
        if self._is_closed or self._transport.is_closing():
            raise httpcore2.WriteError(str(self._error or "the connection is closed"))
        self._transport.write(buffer)
        if not await self._until(lambda: not self._is_full, timeout):
            raise httpcore2.WriteTimeout

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> Self:
        async with _connecting(timeout):
            secured = await self._loop.start_tls(
                self._transport, self, ssl_context, server_hostname=server_hostname
            )
        if secured is None:
            raise httpcore2.ConnectError("the connection closed after its handshake")
        self._transport = secured
        return self

    async def aclose(self) -> None:
        if not self._is_closed:
            self._transport.abort()

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # The pool asks this to learn that an idle connection has ended.
            return bool(self._received) or self._is_closed or self._transport.is_closing()
        return None if self._is_closed else self._transport.get_extra_info(info)

    async def _until(self, condition: Callable[[], object], timeout: float | None) -> bool:
        """Wait for the condition or for the connection's end. Return False if neither came."""
        while not (condition() or self._is_closed):
            self._change = self._loop.create_future()
            timer = self._loop.call_later(timeout, self._wake, False) if timeout else None
            try:
                if not await self._change:
                    return bool(condition())
            finally:
                if timer:
                    timer.cancel()
        return True

    def _wake(self, is_in_time: bool = True) -> None:
        if self._change and not self._change.done():
            self._change.set_result(is_in_time)

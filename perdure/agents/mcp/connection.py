"""One connection to an MCP server, from its opening to its end."""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from perdure.agents.mcp.target import Target
from perdure.log import log
from perdure.providers.errors import ModelError

MAX_EVENT_BYTES = 64_000_000


class Connection:
    """One connection to a server.

    A task of its own holds it open, because the task that enters the SDK's client must exit it.
    """

    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._client: Client | None = None
        self._error: BaseException = ConnectionError("the connection was closed")
        self._status: int | None = None
        self._settled, self._ending = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        # The task outlives the activity that starts it, so it must not inherit that context.
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @property
    def is_over(self) -> bool:
        return self._ending.is_set() or self._scope.cancel_called

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise self.failure(TimeoutError() if self._scope.cancel_called else self._error)
        return self._client

    def end(self) -> None:
        self._ending.set()
        if self._client is None:
            self._scope.cancel()

    def failure(self, error: BaseException) -> ModelError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        label, status = self._target.label, self._status
        if isinstance(error, TimeoutError):
            return ModelError("timeout", f"{label} did not answer in time")
        if status in (401, 403):
            return ModelError("auth", f"{label} refused its headers (HTTP {status})", status=status)
        reason = self._target.redact(str(error) or type(error).__name__)
        return ModelError(
            "network", f"{label} failed: {reason}" + f" (HTTP {status})" * bool(status)
        )

    async def _hold(self) -> None:
        try:
            with self._scope:
                transport = self._http() if self._target.url else self._stdio()
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._client, self._scope.deadline = client, float("inf")
                    self._settled.set()
                    await self._ending.wait()
        except Exception as error:
            self._error = error
        finally:
            self._ending.set()
            self._settled.set()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            # The SDK's errors don't include the HTTP status.
            if response.request.method == "POST":
                self._status = response.status_code if response.is_error else None

        async with (
            httpx2.AsyncClient(
                headers=self._target.headers,
                timeout=httpx2.Timeout(30, read=None),
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(
                self._target.url,
                http_client=http,
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        program, *arguments = self._target.command
        server = StdioServerParameters(command=program, args=arguments, env=self._target.env)
        send, receive = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            # Otherwise it would take a failed call to learn that the process has died.
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in read:
                    await send.send(message)
            self._ending.set()

        async with AsyncExitStack() as stack:
            stack.enter_context(receive)
            errors = stack.enter_context(_logged(self._target))
            read, write = await stack.enter_async_context(stdio_client(server, errors))
            stack.callback(asyncio.create_task(relay()).cancel)
            yield receive, write


@contextmanager
def _logged(target: Target) -> Iterator[TextIO]:
    """A file whose lines go to the worker's log, without the secrets."""
    reading, writing = os.pipe()

    def copy() -> None:
        with open(reading, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                log.info("mcp stderr", server=target.label, line=target.redact(line.rstrip()))

    threading.Thread(target=copy, name=target.label, daemon=True).start()
    with open(writing, "w") as file:
        yield file

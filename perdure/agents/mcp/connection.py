"""One connection to an MCP server, from its opening to its end."""

import asyncio
import contextvars
import logging
import os
import re
import ssl
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from perdure.agents.mcp.target import Target
from perdure.credentials import without_credentials
from perdure.log import log
from perdure.protocol.values import shorten
from perdure.providers.clients import spell_out_socks
from perdure.providers.errors import ModelError

MAX_EVENT_BYTES = 64_000_000
_PING = b'{"jsonrpc":"2.0","id":"session-check","method":"ping"}'
_QUOTED_INPUT = re.compile(r"input_value=.*, (?=input_type=)")

_current_target: contextvars.ContextVar[Target | None] = contextvars.ContextVar(
    "mcp_target", default=None
)


class McpConnection:
    """One connection to a server.

    A task of its own holds it open, because the task that enters the SDK's client must exit it.
    """

    def __init__(self, target: Target, timeout: float) -> None:
        self._target = target
        self._client: Client | None = None
        self._error: BaseException = ConnectionError("the connection was closed")
        self._status: int | None = None
        self._stderr = _Stderr(target)
        self._users = 0
        self._is_retired = False
        self._settled, self._ending = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        # The task outlives the activity that starts it, so it must not inherit that context.
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @property
    def has_opened(self) -> bool:
        return self._client is not None

    @property
    def is_over(self) -> bool:
        """Whether new requests need another connection."""
        return self._is_retired or self._ending.is_set() or self._scope.cancel_called

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        self._users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self.failure(TimeoutError() if self._scope.cancel_called else self._error)
            yield self._client
        finally:
            self._users -= 1
            if self._is_retired and not self._users:
                self.end()

    def retire(self) -> None:
        """End after the requests in flight. A silent server may only be busy with one of them."""
        self._is_retired = True
        if not self._users:
            self.end()

    def end(self) -> None:
        self._ending.set()
        if self._client is None:
            self._scope.cancel()

    def failure(self, error: BaseException) -> ModelError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        label, status = self._target.label, self._status
        if isinstance(error, TimeoutError):
            return ModelError("tool_unavailable", f"{label} did not answer in time")
        if status in (401, 403):
            return ModelError("auth", f"{label} refused its headers (HTTP {status})", status=status)
        if self._target.command and isinstance(error, ConnectionClosedError):
            if self.has_opened:
                return ModelError("tool_unavailable", f"{label} exited")
            output = self._stderr.tail() or "nothing"
            return ModelError("tool_unavailable", f"{label} exited at start, and wrote: {output}")
        reason = without_credentials(self._target.redact(describe(error)))
        return ModelError(
            "tool_unavailable", f"{label} failed: {reason}" + f" (HTTP {status})" * bool(status)
        )

    async def _hold(self) -> None:
        try:
            with self._scope, redacting_logs(self._target):
                transport = self._http() if self._target.url else self._stdio()
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._client, self._scope.deadline = client, float("inf")
                    self._settled.set()
                    await self._ending.wait()
        except Exception as error:
            self._error = error
            await self._stderr.wait()
        finally:
            self._ending.set()
            self._settled.set()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            request = response.request
            if request.method != "POST" or request.content == _PING:
                return
            # The SDK's errors don't include the HTTP status.
            self._status = response.status_code if response.is_error else None
            if response.status_code == 400 and await _is_session_unknown(http, request):
                response.status_code = 404

        spell_out_socks()
        async with (
            httpx2.AsyncClient(
                headers=self._target.headers,
                verify=_tls_context(),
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
            errors = stack.enter_context(self._stderr.open())
            read, write = await stack.enter_async_context(stdio_client(server, errors))
            stack.callback(asyncio.create_task(relay()).cancel)
            yield receive, write


async def _is_session_unknown(http: httpx2.AsyncClient, refused: httpx2.Request) -> bool:
    """Whether the server refuses a ping in the same session too.

    The protocol and the SDK expect 404 for an unknown session, but many servers answer 400, as they
    do for a bad request.
    """
    if MCP_SESSION_ID not in refused.headers:
        return False
    headers = refused.headers.copy()
    del headers["content-length"]
    async with http.stream("POST", refused.url, content=_PING, headers=headers) as response:
        return response.status_code == 400


@cache
def _tls_context() -> ssl.SSLContext:
    """Making a context can block the event loop for 50 ms, so all connections share one."""
    return httpx2.create_ssl_context()


@contextmanager
def redacting_logs(target: Target) -> Iterator[None]:
    """Keep the target's secrets out of the SDK's log, which quotes answers that it can't parse."""
    token = _current_target.set(target)
    try:
        yield
    finally:
        _current_target.reset(token)


def _redact_record(record: logging.LogRecord) -> bool:
    if target := _current_target.get():
        message = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            message += f": {describe(error)}"
        record.msg, record.args, record.exc_info = target.redact(message), (), None
    return True


for _name in ("client", "mcp.client.streamable_http", "mcp.shared.jsonrpc_dispatcher"):
    logging.getLogger(_name).addFilter(_redact_record)


def describe(error: BaseException) -> str:
    """An error's text, without the input that pydantic quotes.

    Pydantic shortens a long input, and what remains of a key would escape redaction.
    """
    return _QUOTED_INPUT.sub("", str(error)) or type(error).__name__


class _Stderr:
    """A command's error output, which goes to the worker's log without the secrets."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._last_lines: deque[str] = deque(maxlen=5)
        self._reader: threading.Thread | None = None

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The file for the command to write to."""
        reading, writing = os.pipe()
        self._reader = threading.Thread(target=self._read, args=[reading], daemon=True)
        self._reader.start()
        with open(writing, "w") as file:
            yield file

    async def wait(self) -> None:
        """Wait for the last line, but not long: a child of the command can keep the pipe open."""
        if self._reader:
            await asyncio.to_thread(self._reader.join, 1)

    def tail(self) -> str:
        return "\n".join(self._last_lines.copy())

    def _read(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                text = self._target.redact(line.rstrip())
                log.info("mcp stderr", server=self._target.label, line=text)
                # Indented lines are a stack trace, which would push out the error's message.
                if text and not text[0].isspace():
                    self._last_lines.append(shorten(text, 300))

"""Listing and calling an MCP server's tools, over as many connections as it takes."""

import asyncio
import contextvars
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from mcp import Client, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from perdure.agents.mcp.connection import McpConnection, redacting_logs
from perdure.agents.mcp.results import contents_of, text_of
from perdure.agents.mcp.target import Target
from perdure.protocol.content import Content, TextContent
from perdure.protocol.tool_errors import ToolError
from perdure.protocol.values import shorten
from perdure.providers.errors import ModelError

T = TypeVar("T")

MAX_TOOLS = 2000
LIST_SECONDS = 300.0
"""How long a list of tools is good for."""
MAX_PROGRESS_LENGTH = 10_000
MAX_SESSIONS = 128
"""How many sessions a server keeps open, unless more than this are in use at once."""


class Session:
    """Lists and calls a server's tools with one set of headers, and reconnects when needed."""

    def __init__(self, target: Target, connect_timeout: float) -> None:
        self._target, self._timeout = target, connect_timeout
        self._connections: list[McpConnection] = []
        self._listing: asyncio.Task[ModelError | None] | None = None
        self._tools: list[types.Tool] = []
        self._listed_until = 0.0
        self._is_closed = False

    async def tools(self) -> list[types.Tool]:
        """The same list object for as long as it is cached."""
        if self._is_listed():
            return self._tools
        # Runs share one listing, which finds a frozen server even if they all stop waiting.
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._refresh(), context=contextvars.Context())
        if failure := await asyncio.shield(self._listing):
            raise failure
        return self._tools

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        emit: Callable[[object], Awaitable[None]],
        *,
        again: bool,
    ) -> list[Content]:
        """With `again`, a call that loses its connection is sent once more."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            text = message and shorten(self._target.redact(message), MAX_PROGRESS_LENGTH)
            await emit({"progress": progress, "total": total, "message": text})

        try:
            result = self._read(await self._send(name, dict(arguments), report, again=again))
        except ModelError as error:
            raise ToolError(error.message) from None
        if isinstance(result, str):
            raise ToolError(result or f"{name} failed")
        return result

    async def close(self) -> None:
        self._is_closed = True
        for connection in self._connections:
            connection.end()
        await asyncio.gather(*(connection.task for connection in self._connections))

    async def _refresh(self) -> ModelError | None:
        """List the tools, and replace a connection that has gone silent or lost its session.

        An error is returned, because there may be nobody left to catch it.
        """
        if self._is_closed:
            return ModelError("tool_unavailable", f"the worker has closed {self._target.label}")
        connection = self._connect()
        is_old = connection.has_opened
        try:
            with redacting_logs(self._target):
                async with asyncio.timeout(self._timeout), connection.use() as client:
                    self._tools = await _cancellable(self._list(client))
        except ModelError as error:
            return error
        except Exception as error:
            if is_old and isinstance(error, TimeoutError | SessionNotFoundError):
                connection.retire()
            if is_old and connection.is_over:
                return await self._refresh()
            return connection.failure(error)
        self._listed_until = time.monotonic() + LIST_SECONDS
        return None

    async def _send(
        self,
        name: str,
        arguments: dict[str, Any],
        report: ProgressFnT,
        *,
        again: bool,
        is_first: bool = True,
    ) -> types.CallToolResult:
        connection = self._connect()
        async with connection.use() as client:
            try:
                return await _cancellable(
                    client.call_tool(name, arguments, progress_callback=report)
                )
            except asyncio.CancelledError:
                # The call may have timed out on a frozen server, which the next listing replaces.
                self._listed_until = 0.0
                raise
            except Exception as error:
                # A server that has restarted refuses the old session, so the call has not run.
                is_refused = isinstance(error, SessionNotFoundError)
                is_lost = isinstance(error, ConnectionClosedError)
                failure = connection.failure(error).message
        if is_refused or (is_lost and self._target.command):
            connection.retire()
        if is_lost:
            # The next step then waits for the server, so the model doesn't spend steps on it.
            self._listed_until = 0.0
        if is_first and (is_refused or (is_lost and again)):
            return await self._send(name, arguments, report, again=again, is_first=False)
        raise ToolError(f"{failure}. The call may have had its effect." if is_lost else failure)

    def _read(self, result: types.CallToolResult) -> list[Content] | str:
        """An error is returned, because a traceback can show the locals of a frame that raises."""
        if result.is_error:
            return self._target.redact(text_of(result))
        redact = self._target.redact_credentials
        return [
            Content.from_text(redact(content.text)) if isinstance(content, TextContent) else content
            for content in contents_of(result)
        ]

    def _is_listed(self) -> bool:
        return time.monotonic() < self._listed_until and not self._connections[-1].is_over

    def _connect(self) -> McpConnection:
        if not self._connections or self._connections[-1].is_over:
            closing = [old for old in self._connections if not old.task.done()]
            self._connections = [*closing, McpConnection(self._target, self._timeout)]
            self._listed_until = 0.0
        return self._connections[-1]

    async def _list(self, client: Client) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_TOOLS):
            page = await client.list_tools(cursor=cursor)
            tools += map(self._without_credentials, page.tools)
            if len(tools) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tools
        reason = f"{self._target.label} lists more than {MAX_TOOLS:,} tools or pages"
        raise ModelError("invalid_input", reason)

    def _without_credentials(self, tool: types.Tool) -> types.Tool:
        text = tool.model_dump_json(by_alias=True)
        redacted = self._target.redact_credentials(text)
        return tool if redacted == text else types.Tool.model_validate_json(redacted)


async def _cancellable(request: Coroutine[Any, Any, T]) -> T:
    """Let a cancel through at once. The SDK holds it for seconds, to tell a frozen server."""
    task = asyncio.create_task(request)
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


class Sessions:
    """A server's sessions, one for each distinct set of headers.

    Beyond `MAX_SESSIONS`, the least recently used is closed, but never while it is in use.
    """

    def __init__(self, connect_timeout: float) -> None:
        self._timeout = connect_timeout
        self._open: OrderedDict[frozenset[tuple[str, str]], Session] = OrderedDict()
        self._users: Counter[Session] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def use(self, target: Target) -> Iterator[Session]:
        """The session for the target's headers, which stays open during the block."""
        key = frozenset((name.lower(), value) for name, value in target.headers.items())
        if key not in self._open:
            self._open[key] = Session(target, self._timeout)
        session = self._open[key]
        self._users[session] += 1
        try:
            with redacting_logs(target):
                yield session
        finally:
            self._users -= Counter([session])
            if key in self._open:
                self._open.move_to_end(key)
            self._evict()

    async def close(self) -> None:
        sessions = list(self._open.values())
        self._open.clear()
        await asyncio.gather(*self._closing, *(session.close() for session in sessions))

    def _evict(self) -> None:
        excess = len(self._open) - MAX_SESSIONS
        idle = [key for key, session in self._open.items() if session not in self._users]
        for key in idle[: max(excess, 0)]:
            # The caller is another tenant, who should not wait for this session to close.
            task = asyncio.create_task(self._open.pop(key).close(), context=contextvars.Context())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

"""Reading updates, and looking ahead in them."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Collection
from typing import TypeAlias

from perdure.client.stream import ResponseStream
from perdure.protocol.errors import RunError
from perdure.protocol.updates import AgentResponseUpdate

Updates: TypeAlias = AsyncIterable[AgentResponseUpdate]
Pending: TypeAlias = Callable[[], Awaitable[Collection[str]]]

FIRST_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 2.0


class Reader:
    def __init__(self, stream: Updates) -> None:
        self._stream, self._updates = stream, aiter(stream)
        self._ahead: deque[asyncio.Future[AgentResponseUpdate | None]] = deque()

    def __aiter__(self) -> "Reader":
        return self

    async def __anext__(self) -> AgentResponseUpdate:
        update = await (self._ahead.popleft() if self._ahead else self._read())
        if update is None:
            raise StopAsyncIteration
        return update

    def peek(self) -> asyncio.Future[AgentResponseUpdate | None]:
        """The read of the next update, which stays in the stream."""
        if not self._ahead:
            self._ahead.append(asyncio.ensure_future(self._read()))
        return self._ahead[0]

    async def still_waiting(self, pending: Pending) -> Collection[str]:
        """The calls that wait for a decision at this point of the stream.

        A request is in the stream a moment before the run knows of it, so an empty answer from
        `pending` proves nothing. Only the run's going on does.
        """
        if any(map(_goes_on, self._ahead)):
            return ()
        clock, pause = asyncio.get_running_loop().time, FIRST_POLL_SECONDS
        while True:
            deadline = clock() + pause
            while (left := deadline - clock()) > 0:
                if not self._ahead or self._ahead[-1].done():
                    if self._ahead and _goes_on(self._ahead[-1]):
                        return ()
                    self._ahead.append(asyncio.ensure_future(self._read()))
                await asyncio.wait([self._ahead[-1]], timeout=left)
            if waiting := await pending():
                return waiting
            pause = min(pause * 2, MAX_POLL_SECONDS)

    async def aclose(self) -> None:
        """Release the subscription. The run goes on."""
        for read in self._ahead:
            read.cancel()
        await asyncio.gather(*self._ahead, return_exceptions=True)
        self._ahead.clear()
        if isinstance(self._stream, ResponseStream):
            await self._stream.close()
        elif close := getattr(self._updates, "aclose", None):
            await close()

    async def _read(self) -> AgentResponseUpdate | None:
        update = await anext(self._updates, None)
        if update and (end := update.event) and end.type == "end" and end.kind != "completed":
            raise RunError(end.kind or "internal", end.message)
        return update


def _goes_on(read: asyncio.Future[AgentResponseUpdate | None]) -> bool:
    if not read.done():
        return False
    return bool(read.exception()) or not (update := read.result()) or update.role == "assistant"

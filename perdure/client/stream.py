"""ResponseStream."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Self

from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate


class ResponseStream:
    """A run's updates. Nothing happens until the first read, and closing doesn't stop the run."""

    def __init__(
        self,
        updates: AsyncGenerator[AgentResponseUpdate, None],
        response: Callable[[], Awaitable[AgentResponse]],
    ) -> None:
        self._updates = updates
        self._response = response

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentResponseUpdate:
        return await anext(self._updates)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._updates.aclose()

    async def get_final_response(self) -> AgentResponse:
        async for _ in self:
            pass
        return await self._response()

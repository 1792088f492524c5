"""What a tool can know about the run that calls it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolContext:
    """Annotate a tool's parameter with this type to receive it. The model doesn't see it."""

    run_id: str
    call_id: str
    context: Mapping[str, Any]
    """The `context` that the run's caller passed."""
    idempotency_key: str
    """The same on every attempt at this call, and different for every other call."""
    _inject: Callable[[object, str], Awaitable[None]] = field(repr=False)
    _loop: asyncio.AbstractEventLoop = field(repr=False)

    async def inject(self, input: object, *, mode: str = "steer") -> None:
        """Send a message to this tool's own run."""
        await self._inject(input, mode)

    def inject_sync(self, input: object, *, mode: str = "steer") -> None:
        """`inject`, for a tool that isn't async."""
        if asyncio._get_running_loop() is self._loop:
            raise RuntimeError("inject_sync would block the worker here: use `await inject(...)`")
        asyncio.run_coroutine_threadsafe(self.inject(input, mode=mode), self._loop).result()

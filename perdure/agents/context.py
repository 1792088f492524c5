"""What an application's code can know about the run that calls it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """Middleware and functions of the context receive it. A unit test can make one."""

    agent: str = ""
    """The name of the agent that has the run now, which a handoff changes."""
    run_id: str = ""
    step: int = 0
    """The number of the run's current model call, from 1."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """The `context` that the run's caller passed. The model doesn't see it."""
    model: str | None = None
    """The model that the caller asked for in `options`, if any."""


@dataclass(frozen=True, kw_only=True)
class ToolContext(RunContext):
    """Annotate a tool's parameter with this type to receive it. The model doesn't see it.

    One that a unit test has made belongs to no run, so what it injects goes nowhere.
    """

    call_id: str = ""
    idempotency_key: str = ""
    """The same on every attempt at this call, and different for every other call."""
    _inject: Callable[[object, str], Awaitable[None]] | None = field(default=None, repr=False)
    _loop: asyncio.AbstractEventLoop | None = field(default=None, repr=False)

    async def inject(self, input: object, *, mode: str = "steer") -> None:
        """Send a message to this tool's own run."""
        if self._inject:
            await self._inject(input, mode)

    def inject_sync(self, input: object, *, mode: str = "steer") -> None:
        """`inject`, for a tool that isn't async."""
        if self._loop is None:
            return
        if asyncio._get_running_loop() is self._loop:
            raise RuntimeError("inject_sync would block the worker here: use `await inject(...)`")
        asyncio.run_coroutine_threadsafe(self.inject(input, mode=mode), self._loop).result()

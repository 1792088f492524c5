"""What an application's code can know about the run that calls it."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perdure.protocol.content import Content

_NO_WORKSPACE = Path(os.devnull, "only a tool with workspace=True has ctx.workspace")
"""Nothing can exist under this path, so using it raises an error that names the cause."""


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
    labels: Mapping[str, str] = field(default_factory=dict)
    """The labels of the run's conversation."""
    state: MutableMapping[str, Any] = field(default_factory=dict)
    """JSON data that follows the conversation. Changes are committed with the result, message or
    input that they were made for. The model doesn't see it."""


@dataclass(frozen=True, kw_only=True)
class ToolContext(RunContext):
    """Annotate a tool's parameter with this type to receive it. The model doesn't see it.

    One that a unit test has made belongs to no run, so what it injects, emits or attaches goes
    nowhere.
    """

    call_id: str = ""
    idempotency_key: str = ""
    """The same on every attempt at this call, and different for every other call."""
    workspace: Path = _NO_WORKSPACE
    """The folder with the run's files, if the tool has `workspace=True`. It is valid only during
    the call."""
    _is_approved: bool = field(default=False, repr=False)
    _inject: Callable[[object, str], Awaitable[None]] | None = field(default=None, repr=False)
    _emit: Callable[[object], Awaitable[None]] | None = field(default=None, repr=False)
    _attach: Callable[[object], None] | None = field(default=None, repr=False)
    _loop: asyncio.AbstractEventLoop | None = field(default=None, repr=False)

    async def inject(self, input: object, *, mode: str = "steer") -> None:
        """Send a message to this tool's own run. Raises `not_found` if that has ended."""
        if self._inject:
            await self._inject(input, mode)

    def inject_sync(self, input: object, *, mode: str = "steer") -> None:
        """`inject`, for a tool that isn't async."""
        self._wait_for("inject", lambda: self.inject(input, mode=mode))

    async def emit(self, data: object) -> None:
        """Show subscribers any JSON data, as a `tool_progress` event. The model doesn't see it."""
        if self._emit:
            await self._emit(data)

    def emit_sync(self, data: object) -> None:
        """`emit`, for a tool that isn't async."""
        self._wait_for("emit", lambda: self.emit(data))

    def attach(self, content: Content | os.PathLike[str]) -> None:
        """Give the user a file, in `response.files`. The model doesn't see it."""
        if self._attach:
            self._attach(content)

    def _wait_for(self, name: str, call: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if self._loop is None:
            return
        if asyncio._get_running_loop() is self._loop:
            raise RuntimeError(f"{name}_sync would block the worker here: use `await {name}(...)`")
        asyncio.run_coroutine_threadsafe(call(), self._loop).result()

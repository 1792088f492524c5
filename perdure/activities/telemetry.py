"""What the worker tells tracing and metrics. Their libraries are known only to the hooks."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.tools import results
from perdure.agents.context import RunContext, ToolContext
from perdure.agents.middleware import Middleware, Updates
from perdure.protocol.content import FunctionCallContent, UsageContent
from perdure.protocol.errors import failure_of
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Billing
from perdure.providers.model import ModelRequest

TIMED_OUT = "timed out"
"""The message with which a tool's task is cancelled at its timeout."""


@dataclass
class ObservedCall:
    """One attempt. `error` is the kind of its failure.

    `shown` gets what middleware and gates have let out, which can be after the attempt has ended.
    """

    agent: str
    model: str
    request: ModelRequest
    shown: asyncio.Future[Fold]
    started: float = field(default_factory=time.monotonic)
    seconds_to_first_token: float | None = None
    fold: Fold = field(default_factory=Fold)
    error: str | None = None
    receipt: Billing = field(default_factory=Billing)

    def add(self, update: AgentResponseUpdate) -> None:
        for content in update.contents:
            if type(content) is UsageContent:
                self.receipt = Billing.found_in(content.additional_properties)
        if self.seconds_to_first_token is None and any(
            not isinstance(content, UsageContent) for content in update.contents
        ):
            self.seconds_to_first_token = time.monotonic() - self.started
        self.fold.add(update)


@dataclass
class ObservedToolCall:
    """One call of a tool. It doesn't return if a sub-agent, an activity or a workflow has the work.

    `shown` gets the result as middleware and gates have left it, or None if there is none yet.
    """

    agent: str
    tool: str
    content: FunctionCallContent
    shown: asyncio.Future[str | None]
    has_returned: bool = False
    error: str | None = None


class Hook:
    """The base of `Tracing` and `Metrics`.

    Its context managers surround a call, which is filled in by the time that they end.

    Public members: none.
    """

    def serving(self, model: str) -> None:
        """One of the worker's agents declares this model."""

    def model_call(self, call: ObservedCall) -> AbstractContextManager[None]:
        return nullcontext()

    def tool_call(self, call: ObservedToolCall) -> AbstractContextManager[None]:
        return nullcontext()

    def retry(self, agent: str, model: str, kind: str) -> None:
        """A model call will be made again, after a failure of this kind."""


class ModelTelemetry(Middleware):
    """The innermost middleware of a model call, which tells the hooks what the model itself did."""

    def __init__(
        self,
        hooks: Sequence[Hook],
        model: str,
        deadline: asyncio.Timeout,
        is_repeat: Callable[[ModelRequest], bool] | None = None,
    ) -> None:
        self._is_repeat = is_repeat
        self._hooks, self._model, self._deadline = hooks, model, deadline
        self._shown: asyncio.Future[Fold] = asyncio.Future()

    async def showing(self, updates: Updates) -> Updates:
        """Pass on the updates that leave the outermost middleware, and tell the hooks of them."""
        fold = Fold()
        try:
            async with aclosing(updates):
                async for update in updates:
                    fold.add(update)
                    yield update
        finally:
            self._shown.set_result(fold)

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        seen = ObservedCall(ctx.agent, self._model, request, self._shown)
        hooks = () if self._is_repeat and self._is_repeat(request) else self._hooks
        with _entered([hook.model_call(seen) for hook in hooks], seen, self._deadline):
            async for update in call_next(request):
                seen.add(update)
                yield update


class ToolTelemetry(Middleware):
    """The innermost middleware of a tool call, which tells the hooks what the tool itself did."""

    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._hooks = hooks
        self._shown: asyncio.Future[str | None] = asyncio.Future()

    def show(self, result: str | None) -> None:
        """Tell the hooks what middleware and gates have made of the call. Its spans end then."""
        self._shown.set_result(result)

    async def tool(
        self,
        ctx: ToolContext,
        call: FunctionCallContent,
        call_next: Callable[[FunctionCallContent], Awaitable[Any]],
    ) -> Any:
        seen = ObservedToolCall(ctx.agent, call.name, call, self._shown)
        with _entered([hook.tool_call(seen) for hook in self._hooks], seen):
            value = await call_next(call)
            seen.has_returned = True
            try:
                await results.of_value(call, value)
            except Exception:  # A hook further out may still make a result of the value.
                seen.error = "tool_error"
        return value


@contextmanager
def _entered(
    blocks: Sequence[AbstractContextManager[None]],
    call: ObservedCall | ObservedToolCall,
    deadline: asyncio.Timeout | None = None,
) -> Iterator[None]:
    stack = ExitStack()
    try:
        for block in blocks:
            stack.enter_context(block)
        yield
    except asyncio.CancelledError as error:
        is_late = error.args == (TIMED_OUT,) or (deadline and deadline.expired())
        call.error = "cancelled" if not is_late else "timeout" if deadline else "tool_error"
        raise
    except Exception as error:
        call.error = failure_of(error).kind if isinstance(call, ObservedCall) else "tool_error"
        raise
    finally:
        stack.close()  # Hooks don't get the exception, whose message could quote content.

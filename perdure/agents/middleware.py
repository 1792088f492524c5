"""Middleware: an application's way into a step, and the chains that run it."""

import inspect
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Sequence,
)
from contextlib import AsyncExitStack, aclosing
from typing import Any, TypeVar

from perdure.agents.context import RunContext, ToolContext
from perdure.agents.state_use import uses_state
from perdure.calling import call_user, culprit_of, holding_logs
from perdure.log import log, traceback_of
from perdure.protocol.content import FunctionCallContent, UsageContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.response import AgentResponse, Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.model import ModelRequest

T = TypeVar("T")
Gate = Callable[[T], object]
"""A sync or async function that returns None, or raises to block."""
Updates = AsyncGenerator[AgentResponseUpdate, None]


class Middleware:
    """Changes what goes into a step and what comes out. Override any of its methods.

    They run in activities, so they can do I/O, and they run again when an attempt is repeated. One
    instance serves all runs at once. Messages are shared, so copy one instead of changing it.
    """

    inherit: bool = True
    """Whether an agent's middleware also covers its sub-agents and the agents that it hands off to.
    Set it to False on middleware that is no guard, such as one that adds to the agent's prompt."""

    async def input(self, ctx: RunContext, message: Message) -> Message:
        """Return the message to keep in place of one that was sent, or raise to refuse it."""
        return message

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        """Yield the updates of one model call. If this raises, what it yielded is withdrawn."""
        async for update in call_next(request):
            yield update

    async def tool(
        self,
        ctx: ToolContext,
        call: FunctionCallContent,
        call_next: Callable[[FunctionCallContent], Awaitable[Any]],
    ) -> Any:
        """Return the result of a call. `call_next` returns or raises as the tool itself does."""
        return await call_next(call)

    async def progress(self, ctx: ToolContext, data: Any) -> Any:
        """Return the data to publish in place of what a tool has emitted, or None to drop it.

        Middleware with a `tool` hook withholds all progress unless it has this hook too.
        """
        # Passing progress through the `tool` hooks instead would repeat their effects.
        return data


def check_middleware(middleware: Middleware | Iterable[Middleware]) -> tuple[Middleware, ...]:
    listed = tuple(middleware) if isinstance(middleware, Iterable) else (middleware,)
    for item in listed:
        if not isinstance(item, Middleware):
            raise TypeError(f"middleware takes instances of perdure.Middleware, not {item!r}")
        if not inspect.isasyncgenfunction(item.model):
            raise TypeError(f"{type(item).__name__}.model must be `async def` and yield updates")
    return listed


def _hooks(middleware: Sequence[Middleware], method: str) -> list[tuple[Callable[..., Any], str]]:
    """The methods of that name which are overridden, each with a name for errors and logs."""
    default = getattr(Middleware, method)
    hooks = [(getattr(item, method), f"{type(item).__name__}.{method}") for item in middleware]
    return [(hook, name) for hook, name in hooks if getattr(hook, "__func__", hook) is not default]


def names_with_hook(middleware: Sequence[Middleware], method: str) -> list[str]:
    """The class names of the middleware that overrides this method."""
    return [type(item).__name__ for item in middleware if _hooks([item], method)]


def screens_input(middleware: Sequence[Middleware]) -> bool:
    return bool(_hooks(middleware, "input"))


def tool_hooks_use_state(middleware: Sequence[Middleware]) -> bool:
    hooks = (hook for hook, _ in _hooks(middleware, "tool"))
    return any(uses_state(hook, list(inspect.signature(hook).parameters)[:1]) for hook in hooks)


async def through_input(
    middleware: Sequence[Middleware], ctx: RunContext, message: Message
) -> Message:
    for hook, name in _hooks(middleware, "input"):
        kept = await call_user(hook, ctx, message, name=name, may_refuse=True)
        if not isinstance(kept, Message | str):
            raise PerdureError("blocked", f"{name} returned {type(kept).__name__}, not a Message")
        message = Message(message.role, kept) if isinstance(kept, str) else kept
    return message


def through_model(
    middleware: Sequence[Middleware],
    ctx: RunContext,
    request: ModelRequest,
    stream: Callable[[ModelRequest], Updates],
) -> Updates:
    """The first middleware is the outermost, and `stream` calls the model."""
    for hook, name in reversed(_hooks(middleware, "model")):
        stream = _around(hook, name, ctx, stream)
    return stream(request)


def _around(
    hook: Callable[..., Updates], name: str, ctx: RunContext, inner: Callable[..., Updates]
) -> Callable[[ModelRequest], Updates]:
    async def stream(request: ModelRequest) -> Updates:
        opened = AsyncExitStack()

        def call_next(request: ModelRequest) -> Updates:
            if not isinstance(request, ModelRequest):
                raise TypeError(f"call_next takes a ModelRequest, not {type(request).__name__}")
            # A hook that leaves its loop early must not leave the provider's connection open.
            updates = inner(request)
            opened.push_async_callback(updates.aclose)
            return updates

        async def begin() -> Updates:
            return hook(ctx, request, call_next)

        async def advance() -> AgentResponseUpdate | None:
            async for update in updates:
                if not isinstance(update, AgentResponseUpdate):
                    raise TypeError(f"it yielded {type(update).__name__}, not an update")
                return update
            return None

        async with opened, aclosing(await call_user(begin, name=name)) as updates:
            while (update := await call_user(advance, name=name)) is not None:
                yield update

    return stream


async def through_tool(
    middleware: Sequence[Middleware],
    ctx: ToolContext,
    call: FunctionCallContent,
    run: Callable[[FunctionCallContent], Awaitable[Any]],
) -> Any:
    """The first middleware is the outermost, and `run` calls the tool.

    A failure is logged as it leaves the outermost hook, so the log has nothing that a hook redacts.
    """
    hooks = _hooks(middleware, "tool")
    given: dict[int, tuple[Exception, str]] = {}
    """The errors that hooks were given, each with its text at that time."""

    async def enter(depth: int, call: FunctionCallContent) -> Any:
        try:
            return await (run(call) if depth == len(hooks) else around(depth, call))
        except Exception as error:
            if depth:
                given.setdefault(id(error), (error, repr(error)))
            raise

    async def around(depth: int, call: FunctionCallContent) -> Any:
        hook, name = hooks[depth]
        made: list[Coroutine[Any, Any, Any]] = []

        def call_next(call: FunctionCallContent) -> Awaitable[Any]:
            made.append(enter(depth + 1, call))
            return made[-1]

        result = await call_user(hook, ctx, call, call_next, name=name)
        if made and inspect.getcoroutinestate(made[0]) == inspect.CORO_CREATED:
            made[0].close()
            raise TypeError(f"{name} must be `async def` and await call_next")
        return result

    try:
        with holding_logs():
            return await enter(0, call)
    except Exception as error:
        _, text = given.pop(id(error), (None, None))
        if culprit := culprit_of(error):
            # The causes of an error that a hook has replaced or edited say what it has taken out.
            is_untouched = not given and text in (None, repr(error))
            trace = traceback_of(error, with_causes=is_untouched)
            log.warning("function raised", function=culprit, exception=trace)
        raise
    finally:
        for handled, _ in given.values():
            if culprit := culprit_of(handled):
                log.warning("function raised", function=culprit, error=type(handled).__name__)


def withholder_of_progress(middleware: Sequence[Middleware]) -> str | None:
    """The name of a middleware that may redact what a tool returns, but can't see what it emits."""
    found = (item for item in middleware if _hooks([item], "tool"))
    return next((type(item).__name__ for item in found if not _hooks([item], "progress")), None)


async def through_progress(middleware: Sequence[Middleware], ctx: ToolContext, data: Any) -> Any:
    """Pass progress outwards, as a result goes. Raises `Dropped` if a hook doesn't pass it on."""
    for hook, name in reversed(_hooks(middleware, "progress")):
        try:
            data = await call_user(hook, ctx, data, name=name, may_refuse=True)
        except Exception:
            raise Dropped from None
        if data is None:
            raise Dropped
    return data


class Dropped(Exception):
    """A `progress` hook has refused an event."""


class Gates(Middleware):
    """An agent's `update_gates` and `result_gates`. It holds a message back until all have passed.

    `value_of` reads the structured value of a response.
    """

    def __init__(
        self,
        update_gates: Sequence[Gate[AgentResponseUpdate]],
        result_gates: Sequence[Gate[AgentResponse]],
        value_of: Callable[[AgentResponse], object],
    ) -> None:
        self._update_gates, self._result_gates = update_gates, result_gates
        self._value_of = value_of

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        held = [update async for update in call_next(request)]
        await self.check(held, has_value=bool(request.output_schema))
        for update in held:
            yield update

    async def check(self, updates: Sequence[AgentResponseUpdate], *, has_value: bool) -> None:
        """Raise `blocked` unless the updates of one message pass all gates."""
        for update in updates:
            if not all(isinstance(content, UsageContent) for content in update.contents):
                await _pass_gates(self._update_gates, update)
        response = Fold(updates).response()
        if has_value:
            response.value = self._value_of(response)
        await _pass_gates(self._result_gates, response)


def check_gates(gates: Gate[T] | Iterable[Gate[T]]) -> tuple[Gate[T], ...]:
    listed = tuple(gates) if isinstance(gates, Iterable) else (gates,)
    if not all(map(callable, listed)):
        raise TypeError("a gate must be a function that raises to block")
    return listed


async def _pass_gates(gates: Iterable[Gate[T]], value: T) -> None:
    """The error leaves out the gate's own message, which may quote what it blocked."""
    for gate in gates:
        name = f"the gate {getattr(gate, '__name__', type(gate).__name__)}"
        try:
            verdict = await call_user(gate, value, name=name, may_refuse=True)
        except Exception as error:
            raise PerdureError("blocked", f"{name} raised {type(error).__name__}") from None
        if verdict is not None:
            reason = f"{name} returned a value; a gate returns None, or raises to block"
            raise PerdureError("blocked", reason)

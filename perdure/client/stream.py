"""The stream of a run's updates, with the gates and transforms that a subscriber adds."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Generic, Literal, Self, TypeAlias, TypeVar, cast

from perdure.client.withdrawals import Reading
from perdure.protocol.content import UsageContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.response import AgentResponse, Fold
from perdure.protocol.updates import AgentResponseUpdate

T = TypeVar("T")

Phase: TypeAlias = Literal["before_transform", "after_transform"]
Gate: TypeAlias = Callable[[T], Awaitable[None] | None]
Transform: TypeAlias = Callable[[T], Awaitable[T | None] | T | None]
Updates: TypeAlias = Iterable[AgentResponseUpdate]
ResultToUpdates: TypeAlias = Callable[[AgentResponse], Updates | Awaitable[Updates]]

SNAPSHOT_SECONDS = 0.025
"""The least time between two snapshots, during which updates are collected."""
SNAPSHOT_SHARE = 0.1
"""The largest share of a subscriber's time that building snapshots may take."""


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if inspect.isawaitable(value) else value


class Hooks(Generic[T]):
    """The gates and transforms that a stream's updates, or its result, go through."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._gates: dict[Phase, list[Gate[T]]] = {"before_transform": [], "after_transform": []}
        self.transforms: list[Transform[T]] = []

    @property
    def gated(self) -> bool:
        return any(self._gates.values())

    def add_gate(self, gate: Gate[T], phase: Phase) -> None:
        if phase not in self._gates:
            raise ValueError(f"phase is {' or '.join(self._gates)}, not {phase!r}")
        self._gates[phase].append(gate)

    async def apply(self, value: T) -> tuple[T, bool]:
        """Return the value that passed, and whether a transform returned one."""
        await self.check(value, "before_transform")
        replaced = False
        for transform in self.transforms:
            returned = await resolved(transform(value))
            if isinstance(returned, self._kind):
                value, replaced = returned, True
            elif returned is not None:
                raise TypeError(
                    f"a transform returns an {self._kind.__name__} or None, "
                    f"not {type(returned).__name__}"
                )
        await self.check(value, "after_transform")
        return value, replaced

    async def check(self, value: T, phase: Phase) -> None:
        for gate in self._gates[phase]:
            returned: object = await resolved(cast(Callable[[T], object], gate)(value))
            if returned is not None:
                raise TypeError(
                    f"a gate raises to block and returns None to pass, "
                    f"but this one returned a {type(returned).__name__}"
                )


class UpdateStream:
    """Delivers updates through a subscriber's hooks. `ResponseStream` is one that knows its run."""

    def __init__(
        self,
        updates: AsyncGenerator[AgentResponseUpdate, None],
        response: Callable[[], Awaitable[AgentResponse]],
        *,
        resumed: bool = False,
    ) -> None:
        self._reading = Reading(resumed=resumed)
        self._end: AgentResponseUpdate | None = None
        """The `end` event, if the error `withdrawn` was raised in its place."""
        self._source = updates
        self._response = response
        self._update_hooks = Hooks(AgentResponseUpdate)
        self._result_hooks = Hooks(AgentResponse)
        self._buffered = False
        self._result_to_updates: ResultToUpdates | None = None
        self._delivery = self._deliver()
        self._ahead: asyncio.Future[AgentResponseUpdate | None] | None = None
        self._finishing = asyncio.Lock()
        self._started = self._exhausted = self._closed = False
        self._final: AgentResponse | None = None
        self._error: Exception | None = None

    def with_update_gate(
        self, gate: Gate[AgentResponseUpdate], *, phase: Phase = "after_transform"
    ) -> Self:
        """Check each update before it is delivered."""
        self._require_unread("a gate")
        self._update_hooks.add_gate(gate, phase)
        return self

    def with_result_gate(
        self, gate: Gate[AgentResponse], *, phase: Phase = "after_transform"
    ) -> Self:
        """Check the response. Unless they are buffered, the updates are delivered first."""
        self._require_unread("a gate")
        self._result_hooks.add_gate(gate, phase)
        return self

    def with_update_transform(self, transform: Transform[AgentResponseUpdate]) -> Self:
        """Change the updates that are delivered. The final response stays as it is."""
        self._allow_transform()
        self._update_hooks.transforms.append(transform)
        return self

    def with_result_transform(self, transform: Transform[AgentResponse]) -> Self:
        """Change the final response."""
        self._allow_transform()
        self._result_hooks.transforms.append(transform)
        return self

    def buffer_updates(self, *, result_to_updates: ResultToUpdates | None = None) -> Self:
        """Deliver nothing until the run has completed and every gate has passed.

        If a result transform returns a response, `result_to_updates` makes its updates.
        """
        self._require_unread("buffering")
        self._buffered, self._result_to_updates = True, result_to_updates
        return self

    async def snapshots(self) -> AsyncGenerator[AgentResponse, None]:
        """Yield the response so far as it changes. Show each one in place of the one before.

        Text that a retry has withdrawn, or a transform has replaced, is gone from the next one.
        Updates that come close together share a snapshot, and the last snapshot has them all.
        """
        fold, clock, due = Fold(), asyncio.get_running_loop().time, 0.0
        while update := await self._next():
            fold.add(update)
            if update.event and update.event.type != "start":
                continue
            while (left := due - clock()) > 0 and await self._has_update_within(left):
                if update := await self._next():
                    fold.add(update)
            began = clock()
            snapshot = fold.response()
            pause = max(SNAPSHOT_SECONDS, (clock() - began) / SNAPSHOT_SHARE)
            yield snapshot
            due = clock() + pause

    async def _has_update_within(self, seconds: float) -> bool:
        """Begin the next read and wait for it. A timeout must not cancel it and end the stream."""
        self._ahead = read = asyncio.ensure_future(anext(self._delivery, None))
        await asyncio.wait([read], timeout=seconds)
        is_read = read.done() and not read.cancelled() and not read.exception()
        return is_read and read.result() is not None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentResponseUpdate:
        update, self._end = self._end or await self._next(), None
        # Many loops leave at the `end` event, so the check can't wait until after it.
        if update is None or _is_completion(update):
            self._end = update
            self._reading.check()
            self._end = None
        if update is None:
            raise StopAsyncIteration
        return self._reading.watched(update)

    async def _next(self) -> AgentResponseUpdate | None:
        """The next update, or None at the end."""
        self._started = True
        ahead, self._ahead = self._ahead, None
        if self._error and not ahead:
            raise self._error
        update = await (ahead or anext(self._delivery, None))
        if update is not None:
            return update
        if not self._exhausted and not self._closed:
            raise PerdureError(
                "stream_closed",
                "a read was cancelled, which ends a stream; resume with `run.stream(after=offset)`",
            )
        return None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            await self.close()
        except Exception:
            if error is None:  # Otherwise it would hide the block's own error.
                raise

    async def close(self) -> None:
        """Release the subscription. The run goes on."""
        if ahead := self._ahead:
            self._ahead = None
            ahead.cancel()
            await asyncio.gather(ahead, return_exceptions=True)
        await self._delivery.aclose()
        self._closed = True
        await self._source.aclose()

    async def get_final_response(self) -> AgentResponse:
        """Read what is left, and return the run's whole response, also after `close`."""
        async with self._finishing:
            while await self._next():
                pass
            if self._update_hooks.gated and not self._exhausted:
                raise PerdureError(
                    "stream_closed",
                    "the stream was closed before its update gates had seen the whole response; "
                    "read it to its end, or check the response with a result gate instead",
                )
            if self._final is None:
                try:
                    self._final, _ = await self._result_hooks.apply(await self._response())
                except Exception as error:
                    self._error = error
                    raise
            return self._final

    async def _deliver(self) -> AsyncGenerator[AgentResponseUpdate, None]:
        held = []
        try:
            async for raw in self._source:
                update, _ = await self._update_hooks.apply(raw)
                if self._buffered:
                    held.append(update)
                else:
                    yield update
            held = await self._conclude(held)
        except BaseException as error:
            if isinstance(error, Exception):
                self._error = error
            if not isinstance(error, GeneratorExit):
                with suppress(Exception):
                    await self._source.aclose()
            raise
        self._exhausted = True
        for update in held:
            yield update

    async def _conclude(self, held: list[AgentResponseUpdate]) -> list[AgentResponseUpdate]:
        """Run the result's hooks, and return what a buffered stream may then release."""
        if not (self._result_hooks.gated or self._result_hooks.transforms):
            return without_withdrawn(held)
        final, replaced = await self._result_hooks.apply(await self._response())
        released = await self._rebuild(final) if replaced and self._buffered else None
        self._final = final
        return without_withdrawn(held) if released is None else released

    async def _rebuild(self, final: AgentResponse) -> list[AgentResponseUpdate]:
        if self._result_to_updates is None:
            raise RuntimeError(
                "a result transform replaced the response, so the buffered updates are stale: "
                "pass `buffer_updates(result_to_updates=...)`"
            )
        updates = list(await resolved(self._result_to_updates(final)))
        for update in updates:
            await self._update_hooks.check(update, "after_transform")
        return updates

    def _require_unread(self, what: str) -> None:
        if self._started:
            raise RuntimeError(f"add {what} before the stream's first read")

    def _allow_transform(self) -> None:
        guarded = self._buffered or self._update_hooks.gated or self._result_hooks.gated
        if guarded or self._final is not None:
            self._require_unread("a transform")


def _is_completion(update: AgentResponseUpdate) -> bool:
    event = update.event
    return event is not None and (event.type, event.kind) == ("end", "completed")


def without_withdrawn(updates: Sequence[AgentResponseUpdate]) -> list[AgentResponseUpdate]:
    """Empty the updates that a later one replaces. What they fold to stays the same."""
    kept: list[AgentResponseUpdate] = []
    replaced: set[str] = set()
    for update in reversed(updates):
        if update.message_id in replaced:
            usage = [content for content in update.contents if isinstance(content, UsageContent)]
            update = update.model_copy(update={"contents": usage, "additional_properties": {}})
        elif update.message_id and update.merge_mode == "replace":
            replaced.add(update.message_id)
        kept.append(update)
        if update.event and update.event.type == "start":
            break
    return kept[::-1]

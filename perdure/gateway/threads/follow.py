"""Following a turn for one response: until it ends, or can't go on without the client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Collection, Coroutine, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import anyio

from perdure.client.run import ResponseStream, polled
from perdure.gateway.replies import Replies
from perdure.gateway.runs import disconnected
from perdure.gateway.scope import RequestScope
from perdure.gateway.threads.events import (
    Ask,
    Ended,
    StillAsked,
    TakesBack,
    TurnEvent,
    Waiting,
)
from perdure.gateway.threads.projection import Projection
from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.updates import AgentResponseUpdate
from perdure.timings import TIMINGS

STOPPING = "the server is stopping; the run goes on"
_PROGRESS = ("tool_progress", "progress")

T = TypeVar("T")
Updates: TypeAlias = AsyncIterable[AgentResponseUpdate]


class Waits(NamedTuple):
    """The requests that wait now, by who is to reply."""

    for_people: list[Ask]
    for_client: list[PendingCall]
    """The calls of client-side tools."""
    for_others: list[Ask]
    in_line: int = 0
    """How many calls wait for an earlier one."""

    @property
    def own_ids(self) -> set[str]:
        return {each.call_id for each in (*self.for_people, *self.for_client)}


class Audience(Protocol):
    """Whoever reads a response, and may reply to the run's requests."""

    async def waits(self, asked: Mapping[str, Ask]) -> Waits:
        """Return those of the requests that still wait."""

    async def end_at(self, waits: Waits, made_in: Mapping[str, str]) -> Waiting:
        """Claim the calls that the client is to run, and return the response's last event."""


@dataclass(frozen=True)
class GatewayCaller:
    """The audience of a gateway's route, which has the client-side `tools`."""

    replies: Replies
    tools: Collection[str] | None
    """None stands for the run's own functions. Nobody claims their calls, so a retry gets them."""
    takes_one_call: bool = False
    """Whether its protocol can hand over only one call in a response."""

    async def waits(self, asked: Mapping[str, Ask]) -> Waits:
        status = await self.replies.run.status()
        # The updates may be behind, and a client must have a call before it is asked about it.
        approvals = [
            _restored(each, asked[each.call_id])
            for each in status.pending_approvals
            if each.call_id in asked
        ]
        calls = [each for each in status.pending_calls if each.call_id in asked]
        external = [call for call in calls if not call.is_question]
        own = [call for call in external if not call.run_id]
        if self.tools is None:
            for_client = [call for call in own if call.is_for_caller]
        else:
            for_client = await self.replies.calls_for_page(own, self.tools)
        return Waits(
            [*approvals, *(call for call in calls if call.is_question)],
            for_client,
            [call for call in external if call not in for_client],
            status.in_line,
        )

    async def end_at(self, waits: Waits, made_in: Mapping[str, str]) -> Waiting:
        if self.tools is None:
            return Waiting(waits.for_people, waits.for_client)
        end, calls = Waiting(waits.for_people), waits.for_client
        for batch in [[call] for call in calls] if self.takes_one_call else [calls]:
            claimed = await self.replies.claim(batch, made_in)
            end.handed += [call for call in batch if call.call_id in claimed]
            end.taken += [call for call in batch if call.call_id not in claimed]
            if end.handed:
                break
        return end


def _restored(listed: PendingApproval, logged: Ask) -> PendingApproval:
    """Put back the arguments that a status has no room for. A sub-agent's are in another log."""
    if listed.truncated and not listed.run_id and isinstance(logged, PendingApproval):
        return listed.model_copy(
            update={"arguments": logged.arguments, "truncated": not logged.arguments}
        )
    return listed


async def turn_events(
    stream: Updates, takes_back: TakesBack, audience: Audience | None = None
) -> AsyncGenerator[TurnEvent, None]:
    """Yield a turn's events. The last one is `Ended`, or `Waiting` if there is an `audience`.

    It raises nothing. At the end it closes the `stream`, and the run goes on.
    """
    projection = Projection(takes_back)
    reader = _TurnReader(stream, projection, audience)
    try:
        while (item := await reader.next()) is not None:
            if isinstance(item, AgentResponseUpdate):
                for event in projection.add(item):
                    yield event
                continue
            yield item
            if isinstance(item, Waiting):
                return
        for event in projection.end():
            yield event
    except Exception as error:
        yield Ended(projection.finish_reason, reportable(error))
    finally:
        with anyio.CancelScope(shield=True):  # A disconnect cancels the response's every await.
            await reader.close()


def is_live(call: RequestScope) -> bool:
    """Whether the caller wants tokens as they come, and an error if the run takes some back."""
    mode = call.request.headers.get("perdure-stream", "hold")
    if mode not in ("hold", "live"):
        raise PerdureError("invalid_input", "the header Perdure-Stream is 'hold' or 'live'")
    return mode == "live"


async def unless_disconnected(call: RequestScope, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and stop it if the caller leaves. The run goes on, for a retry to find."""
    working, leaving = asyncio.create_task(work), asyncio.create_task(disconnected(call.request))
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            return working.result()
    finally:
        working.cancel()
        leaving.cancel()
    raise PerdureError("unavailable", "the caller has left; the run goes on")


def reportable(error: Exception) -> PerdureError:
    """Return an error that a client may see. Those of an application's own code are only logged."""
    if isinstance(error, PerdureError):
        return error
    log.error("a front end's stream failed", exc_info=error)
    return PerdureError("internal", "the stream failed; the server's log has the cause")


class _TurnReader:
    """Reads a turn's updates, and between them asks whether the run waits for the audience.

    A client replies only once its response has ended, and it learns nothing more after that. So a
    response stays open for the calls that run beside one that waits, but only for a while.
    """

    def __init__(self, stream: Updates, projection: Projection, audience: Audience | None) -> None:
        self._stream, self._updates = stream, aiter(stream)
        self._projection, self._audience = projection, audience
        self._reading: asyncio.Future[AgentResponseUpdate | None] | None = None
        self._polling: asyncio.Future[Waits] | None = None
        self._reported: set[str] = set()
        self._deadline = 0.0

    async def next(self) -> AgentResponseUpdate | StillAsked | Waiting | None:
        """Return the next update, or None after the last, unless news of a wait comes first."""
        if self._audience and self._projection.may_wait:
            self._reading = self._reading or asyncio.ensure_future(anext(self._updates, None))
            self._polling = self._polling or asyncio.ensure_future(self._poll(self._audience))
            either: list[asyncio.Future[Any]] = [self._reading, self._polling]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not self._reading.done():
                waits, self._polling = self._polling.result(), None
                return await self._report(waits, self._audience)
        else:
            self._reported.clear()
        update = await (self._reading or anext(self._updates, None))
        self._reading = None
        # A tool's progress changes no wait, and could otherwise put off the next look forever.
        is_progress = update and update.event and update.event.type in _PROGRESS
        if self._polling and not is_progress:
            self._polling.cancel()
            self._polling = None
        return update

    async def close(self) -> None:
        tasks = [task for task in (self._reading, self._polling) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if isinstance(self._stream, ResponseStream):
            await self._stream.close()
        elif close := getattr(self._updates, "aclose", None):
            await close()

    async def _poll(self, audience: Audience) -> Waits:
        """Wait until another request waits for the audience, or the response should end."""
        async with aclosing(polled(lambda: audience.waits(self._projection.calls.asked))) as looks:
            while True:
                waits = await anext(looks)
                if waits.own_ids - self._reported or (waits.own_ids and self._should_end(waits)):
                    return waits

    async def _report(self, waits: Waits, audience: Audience) -> StillAsked | Waiting:
        if not self._reported:
            self._deadline = asyncio.get_running_loop().time() + TIMINGS.running_calls
        self._reported |= waits.own_ids
        if not self._should_end(waits):
            return StillAsked(waits.for_people)
        # A claim can't be taken back, so it is made only once the response is sure to end here.
        return await audience.end_at(waits, self._projection.calls.made_in)

    def _should_end(self, waits: Waits) -> bool:
        waiting = waits.own_ids | {each.call_id for each in waits.for_others}
        is_overdue = asyncio.get_running_loop().time() >= self._deadline
        return is_overdue or self._projection.calls.are_at_rest(waiting, waits.in_line)

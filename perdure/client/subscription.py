"""A run's updates to its end, alone or together with those of its sub-agents."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing, suppress
from typing import NamedTuple, Protocol

from perdure.client.connection import Connection
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.store.database import while_store_is_away
from perdure.store.progress import may_be_last
from perdure.temporal.closings import expect_closing
from perdure.temporal.executions import RunAddress
from perdure.temporal.failures import gone

QUEUE_LENGTH = 100
MAX_POLL_SECONDS = 1.0
SILENCE_SECONDS = 15.0
"""How long sub-agents that should have ended may stay silent before the stream leaves them."""

# After a reset, a sub-agent that was kept shows only in its later events.
_NAMING_A_SUB_AGENT = ("sub_agent_started", "progress", "approval")


async def subscribe(
    connection: Connection, address: RunAddress, after: int
) -> AsyncGenerator[AgentResponseUpdate, None]:
    """Yield what follows `after`, then an `end` event, then raise if the run didn't complete.

    The log has no end marker, because only Temporal knows of a termination or a timeout. Once
    Temporal has dropped the run, the stored ending is used.
    """
    # A store that is away is waited for. After the run's end, a worker reads in its place.
    is_last_try, attempts = False, while_store_is_away(stop=lambda _: is_last_try)
    with connection.ending(address) as ending:
        try:
            async for attempt in attempts:
                with attempt:
                    is_last_try = ending.done()
                    reader = await connection.reader(address, ending)
                    async with aclosing(reader.updates(after, ending)) as updates:
                        async for update in updates:
                            if update.event and update.event.type == "pruned":
                                raise gone(address.id)
                            after = update.offset or after
                            if may_be_last(update):
                                expect_closing(connection.temporal, address.id)
                            yield update
        except PerdureError as error:
            if not (ending.done() and _prefers_run_error(ending.result(), error)):
                raise
        end = ending.result()
    kind, message = (end.kind, end.message) if isinstance(end, RunError) else ("completed", "")
    event = RunEvent(type="end", kind=kind, message=message)
    yield AgentResponseUpdate(offset=after + 1, response_id=address.run, event=event)
    if isinstance(end, RunError):
        raise RunError(end.kind, end.message, end.partial_text)


def _prefers_run_error(end: object, error: PerdureError) -> bool:
    """Whether the run's own error is to be reported, in place of one in reading its updates.

    A run that Temporal stopped may never have had a worker. Any other has left updates, and a
    stream that ended without them would pass as whole.
    """
    if not isinstance(end, RunError):
        return False
    was_stopped = end.kind in ("terminated", "timed_out")
    return error.kind == "pruned" or (error.kind == "unavailable" and was_stopped)


class Locate(Protocol):
    """Finds the run with an id, or raises `not_found`."""

    def __call__(self, run_id: str, *, in_store: bool) -> Awaitable[RunAddress]: ...


class _Follower(NamedTuple):
    """The `task` that reads one sub-agent. Once it `is_over`, it has started or never will."""

    task: asyncio.Task[None]
    is_over: asyncio.Event


class Family:
    """Merges the streams of one run and of its sub-agents, at any depth.

    A sub-agent's updates come wrapped in events, which a fold skips. They repeat the run's latest
    offset, so any update's offset is one to resume from.
    """

    def __init__(self, connection: Connection, locate: Locate) -> None:
        self._connection = connection
        self._locate = locate
        self._queue: asyncio.Queue[AgentResponseUpdate | Exception | None]
        self._queue = asyncio.Queue(QUEUE_LENGTH)
        self._followers: dict[str, _Follower] = {}
        self._forwarded = 0

    async def updates(
        self, address: RunAddress, after: int
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        """As `subscribe`. Sub-agents that had not answered by `after` come from their start."""
        reading = asyncio.create_task(self._read_to_end(address, after))
        try:
            while (item := await self._queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                after = item.offset = item.offset or after
                item.response_id = address.run
                yield item
        finally:
            tasks = [reading, *(follower.task for follower in self._followers.values())]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _read_to_end(self, address: RunAddress, after: int) -> None:
        try:
            await self._read(address, after)
        except Exception as error:
            await self._queue.put(error)
        else:
            await self._queue.put(None)

    async def _read(self, address: RunAddress, after: int) -> None:
        """The log is read from its start, because what precedes `after` names sub-agents too."""
        named: set[str] = set()
        answered: set[str] = set()
        async with aclosing(subscribe(self._connection, address, 0)) as updates:
            async for update in updates:
                kind = update.event.type if update.event else None
                run_id = update.event.run_id if update.event else None
                is_new = (update.offset or 0) > after or kind == "end"
                if run_id and kind in _NAMING_A_SUB_AGENT:
                    named.add(run_id)
                elif run_id and kind == "sub_agent_answered" and not is_new:
                    answered.add(run_id)
                if is_new or update.offset == after:
                    self._follow(named - answered)
                    named.clear()
                if not is_new:
                    continue
                # Whoever resumes past these two events has then had all of the sub-agent's updates.
                if kind == "end":
                    await self._finish(list(self._followers))
                elif kind == "sub_agent_answered" and run_id in self._followers:
                    await self._finish([run_id])
                await self._queue.put(update)

    def _follow(self, run_ids: set[str]) -> None:
        for run_id in sorted(run_ids - self._followers.keys()):
            is_over = asyncio.Event()
            task = asyncio.create_task(self._forward(run_id, is_over))
            self._followers[run_id] = _Follower(task, is_over)

    async def _finish(self, run_ids: list[str]) -> None:
        """Wait for the rest of these sub-agents' updates, as long as any keep coming."""
        pending = {self._followers[run_id].task: run_id for run_id in run_ids}
        for run_id in run_ids:
            self._followers[run_id].is_over.set()
        while pending:
            forwarded = self._forwarded
            done, _ = await asyncio.wait(pending, timeout=SILENCE_SECONDS)
            for task in done:
                del pending[task]
                if not task.cancelled():
                    task.result()
            if forwarded == self._forwarded and self._queue.empty():
                break
        for task, run_id in pending.items():
            task.cancel()
            await self._report(run_id, "unavailable", f"none came for {SILENCE_SECONDS:g} s")

    async def _forward(self, run_id: str, is_over: asyncio.Event) -> None:
        try:
            if address := await self._find(run_id, is_over):
                family = Family(self._connection, self._locate)
                async with aclosing(family.updates(address, 0)) as updates:
                    async for update in updates:
                        await self._queue.put(_wrapped(run_id, update))
                        self._forwarded += 1
        except RunError:
            pass  # Its `end` event has reported that.
        except PerdureError as error:
            await self._report(run_id, error.kind, error.message)

    async def _find(self, run_id: str, is_over: asyncio.Event) -> RunAddress | None:
        """A sub-agent is announced before it starts, and a cancel can come in between."""
        pause = 0.025
        while True:
            is_last_try = is_over.is_set()
            try:
                return await self._locate(run_id, in_store=is_last_try)
            except PerdureError as error:
                if is_last_try and error.kind == "not_found":
                    return None
                if is_last_try or error.kind not in ("not_found", "unavailable"):
                    raise
            pause = min(pause * 2, MAX_POLL_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(is_over.wait(), pause)

    async def _report(self, run_id: str, kind: str, reason: str) -> None:
        message = f"updates of the sub-agent {run_id!r} are missing: {reason}"
        notice = RunEvent(type="notice", kind=kind, run_id=run_id, message=message)
        await self._queue.put(AgentResponseUpdate(event=notice))


def _wrapped(run_id: str, update: AgentResponseUpdate) -> AgentResponseUpdate:
    """An update from further down is wrapped already, and keeps the id of its own run."""
    if update.event and update.event.type == "sub_agent_update":
        return AgentResponseUpdate(event=update.event)
    event = RunEvent(type="sub_agent_update", run_id=run_id, update=update)
    return AgentResponseUpdate(event=event)

"""Keeping a step with the attempt that has claimed it, for as long as that attempt lives.

Temporal forgets an attempt when its worker misses heartbeats, and when its run rolls over. Neither
means that the work has stopped. So an attempt renews a lease in the store and carries on, and a
later attempt at the same step waits for its result.

A cancel or an interrupt begins a later turn, which fences the attempt. Temporal would tell of it
only in the reply to a heartbeat, and those are rare, so the worker asks the store every second.
"""

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
)
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from itertools import cycle
from typing import Any, TypeVar

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from perdure.log import log
from perdure.protocol.activity_io import HEARTBEAT_SECONDS
from perdure.store import transactions
from perdure.store.attempts import Attempt
from perdure.store.database import Database, Fenced, StoreError
from perdure.store.leases import Leases
from perdure.temporal.executions import address_of, is_open
from perdure.timings import TIMINGS

T = TypeVar("T")

UNSAFE_LEASE_SECONDS = 60.0
"""For a tool that can't be repeated, so that a slow worker doesn't cost the run its result."""
RENEWAL_SECONDS = 2.0
"""Each renewal finds the fenced attempts, and so does a read halfway between two renewals."""
MAX_POLL_SECONDS = 1.0
SUSPECT_ATTEMPTS = 2
SUSPECT_WAIT_SECONDS = 60.0


def silence_seconds() -> float:
    """How long this activity's worker may be silent: its heartbeat timeout."""
    timeout = activity.info().heartbeat_timeout
    return timeout.total_seconds() if timeout else HEARTBEAT_SECONDS


def lease_seconds(*, is_repeatable: bool) -> float:
    """How long a claim outlasts its last renewal."""
    return max(silence_seconds(), 0 if is_repeatable else UNSAFE_LEASE_SECONDS)


class Claims:
    """The attempts that one worker has under way."""

    def __init__(self, database: Database, drain_seconds: float) -> None:
        self._leases, self._drain_seconds = Leases(database), drain_seconds
        self._held: dict[Attempt, asyncio.Task[Any]] = {}
        self._suspects = asyncio.Lock()
        self._renewing = asyncio.create_task(self._renew_forever())

    def close(self) -> None:
        self._renewing.cancel()

    async def run(
        self,
        writer: transactions.Writer,
        begin: Callable[[], Awaitable[Attempt]],
        work: Callable[[Attempt], Coroutine[Any, Any, T]],
    ) -> T:
        """Claim the writer's step as soon as no earlier attempt holds it, and do the work."""

        async def claim_and_work() -> T:
            async with self._one_suspect_at_a_time(writer):
                attempt = await self._claim(writer, begin)
                self._held[attempt] = task
                try:
                    return await work(attempt)
                finally:
                    del self._held[attempt]
                    if not attempt.result:
                        await self._release(attempt)

        task: asyncio.Task[T] = asyncio.create_task(claim_and_work())
        try:
            await self._wait_for(task, writer.run)
        finally:
            if task.cancel():
                await asyncio.wait([task])
        if task.cancelled() and not activity.is_cancelled():
            raise Fenced
        return task.result()

    async def _claim(
        self, writer: transactions.Writer, begin: Callable[[], Awaitable[Attempt]]
    ) -> Attempt:
        pause = 0.0
        while not activity.is_cancelled():
            # If this worker was the slow one, it may not have renewed its own lease yet.
            if writer.carried or activity.info().attempt > 1:
                earlier = [held for held in self._held if held.writer.is_for(writer)]
                self._stop(await self._leases.renew(earlier))
            with suppress(transactions.Claimed):
                return await begin()
            if not pause:
                log.info("waiting for an earlier attempt")
                await self._leases.cap(writer)
            pause = min(pause + 0.05, MAX_POLL_SECONDS)
            await asyncio.sleep(pause)
        raise asyncio.CancelledError

    async def _wait_for(self, task: asyncio.Task[Any], run: str) -> None:
        try:
            await asyncio.wait([task])
            return
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if not (details and (details.not_found or details.timed_out)):
                raise
        # Temporal cancels an activity only once, so draining is now up to this loop.
        shutdown = asyncio.create_task(activity.wait_for_worker_shutdown())
        try:
            while not (task.done() or shutdown.done()):
                if not await is_running(run):
                    raise asyncio.CancelledError
                await asyncio.wait(
                    [task, shutdown], timeout=TIMINGS.run_check, return_when=asyncio.FIRST_COMPLETED
                )
            await asyncio.wait([task], timeout=self._drain_seconds)
        finally:
            shutdown.cancel()
        if not task.done():
            raise asyncio.CancelledError

    @asynccontextmanager
    async def _one_suspect_at_a_time(self, writer: transactions.Writer) -> AsyncIterator[None]:
        """Make the steps that have lost two workers take turns.

        One may be what kills them, as a tool that segfaults does. This way the others finish, and
        only that one uses up its attempts.
        """
        async with AsyncExitStack() as stack:
            is_retried = activity.info().attempt > SUSPECT_ATTEMPTS
            if is_retried and await self._leases.lost_attempts(writer) >= SUSPECT_ATTEMPTS:
                with suppress(TimeoutError):
                    async with asyncio.timeout(SUSPECT_WAIT_SECONDS):
                        await stack.enter_async_context(self._suspects)
            yield

    async def _renew_forever(self) -> None:
        for look in cycle((self._leases.check, self._leases.renew)):
            await asyncio.sleep(RENEWAL_SECONDS / 2)
            try:
                self._stop(await look(list(self._held)))
            except Exception as error:
                log.warning("could not renew leases", error=str(error))

    def _stop(self, attempts: Iterable[Attempt]) -> None:
        for task in filter(None, map(self._held.get, attempts)):
            task.cancel()

    async def _release(self, attempt: Attempt) -> None:
        """Spare the next attempt its wait. If the store is away, the lease runs out by itself."""
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(RENEWAL_SECONDS):
                await self._leases.release(attempt)


async def is_running(run: str) -> bool:
    """Whether this activity's run goes on in some execution. In doubt it does."""
    handle = activity.client().get_workflow_handle(activity.info().workflow_id or "")
    try:
        latest = await handle.describe(rpc_timeout=timedelta(seconds=TIMINGS.run_check))
    except RPCError as error:
        return error.status != RPCStatusCode.NOT_FOUND
    return is_open(latest) and address_of(latest).run == run

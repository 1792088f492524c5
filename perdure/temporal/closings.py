"""Waiting for workflows to close, at a cost to Temporal that doesn't grow with their number.

The SDK holds a long poll for each result. A namespace allows 1,200 of those, and nginx 128 calls
on a connection. Here only a few waits have one, and Temporal's index is asked about all the others.
"""

import asyncio
import heapq
import random
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from temporalio import exceptions
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowFailureError, WorkflowHandle, WorkflowHistoryEventFilterType
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.service import RPCError

from perdure.temporal.failures import RECONNECT_SECONDS, is_outage
from perdure.temporal.internals import close_event_converter
from perdure.timings import TIMINGS

BATCH = 1000
"""How many executions one query names, and how many a page of the index holds."""
RECENT = timedelta(seconds=10)
"""How far back the index is searched for what has closed. It allows for lag and for clock skew."""
CHECKS_AT_ONCE = 16
CHECKS_WITHOUT_INDEX = 100
"""How many executions a sweep looks at one by one if the index doesn't answer."""
RPC_TIMEOUT = timedelta(seconds=10)

_Close = tuple[HistoryEvent, DataConverter]
"""An execution's last event, and the converter for its payloads."""


async def result_of(
    temporal: TemporalClient, id: str, execution: str | None = None, *, is_new: bool = True
) -> RawValue | None:
    """Do what `WorkflowHandle.result` does, from this execution or else from the latest.

    It raises Temporal's own errors, but waits out an outage. A wait that repeats an earlier one
    is not `is_new`, and takes a long poll from no other.
    """
    if not execution:
        latest = await temporal.get_workflow_handle(id).describe()
        execution, is_new = latest.run_id, is_new or bool(latest.close_time)
    while True:
        handle = temporal.get_workflow_handle(id, run_id=execution)
        event, converter = await _Closings.of(temporal).wait(handle, is_new)
        details = getattr(event, event.WhichOneof("attributes") or "")
        if not (execution := getattr(details, "new_execution_run_id", "")):
            return await _decode(event, converter)


def expect_closing(temporal: TemporalClient, id: str) -> None:
    """Say that this workflow is about to close, so that those who wait for it get a long poll."""
    if closings := _ACTIVE.get(_key_of(temporal)):
        closings.expect(id)


async def maybe_closed(temporal: TemporalClient, executions: Sequence[str]) -> set[str]:
    """Ask the index which of many executions are worth reading. Without it, choose some by lot."""
    found: set[str] = set()
    try:
        for first in range(0, len(executions), BATCH):
            found |= await _not_running(temporal, set(executions[first : first + BATCH]))
    except RPCError:
        found.update(random.sample(executions, min(len(executions), CHECKS_WITHOUT_INDEX)))
    return found


async def _decode(event: HistoryEvent, converter: DataConverter) -> RawValue | None:
    """Return the result in a workflow's last event, or raise its failure."""
    cause: BaseException
    match event.WhichOneof("attributes"):
        case "workflow_execution_completed_event_attributes":
            payloads = event.workflow_execution_completed_event_attributes.result
            return next(iter(await converter.decode_wrapper(payloads, [RawValue])), None)
        case "workflow_execution_failed_event_attributes":
            failure = event.workflow_execution_failed_event_attributes.failure
            cause = await converter.decode_failure(failure)
        case "workflow_execution_canceled_event_attributes":
            cause = exceptions.CancelledError("Workflow cancelled")
        case "workflow_execution_terminated_event_attributes":
            reason = event.workflow_execution_terminated_event_attributes.reason
            cause = exceptions.TerminatedError(reason or "Workflow terminated")
        case _:
            kind = exceptions.TimeoutType.START_TO_CLOSE
            cause = exceptions.TimeoutError(
                "Workflow timed out", type=kind, last_heartbeat_details=[]
            )
    raise WorkflowFailureError(cause=cause)


@dataclass(eq=False)
class _Wait:
    """One caller's wait for one execution."""

    handle: WorkflowHandle[Any, Any]
    close: asyncio.Future[_Close] = field(default_factory=asyncio.Future)
    swept_at: float = 0
    """When a sweep last asked about it by name."""
    read_at: float = field(default_factory=time.monotonic)
    """When it began, or was last read although the index had it as open."""

    @property
    def execution(self) -> str:
        return self.handle.run_id or ""

    async def poll(self) -> None:
        """Hold a long poll until the execution has closed."""
        while not self.close.done():
            if not await self.read(is_long=True):
                # A namespace that has no long poll left still answers a plain read.
                await self.read(is_long=False)
                await asyncio.sleep(RECONNECT_SECONDS)

    async def read(self, *, is_long: bool) -> bool:
        """End the wait if the execution has closed or is gone. Return False in an outage."""
        events = self.handle.fetch_history_events(
            wait_new_event=is_long,
            event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT,
            skip_archival=True,
            rpc_timeout=None if is_long else RPC_TIMEOUT,
        )
        try:
            # Temporal holds a read of an open execution's last event, even if asked not to wait.
            if not (is_long or (await self.handle.describe(rpc_timeout=RPC_TIMEOUT)).close_time):
                return True
            if (event := await anext(events, None)) and not self.close.done():
                self.close.set_result((event, close_event_converter(self.handle, events)))
        except Exception as error:
            if isinstance(error, RPCError) and is_outage(error):
                return False
            if not self.close.done():
                self.close.set_exception(error)
        return True


class _Closings:
    """All the waits on one connection to a namespace. It exists only while there are any.

    While they are few, each has a long poll. Beyond that, the polls go for a short time to the
    waits that are newest or were last expected to end, and a sweep finds what else has closed.
    """

    def __init__(self, temporal: TemporalClient) -> None:
        self._temporal, self._key = temporal, _key_of(temporal)
        self._waits: set[_Wait] = set()
        self._by_id: dict[str, set[_Wait]] = {}
        self._expected: dict[_Wait, float] = {}
        """Until when each of these waits may have a long poll. The last comes first."""
        self._polls: dict[_Wait, asyncio.Task[None]] = {}
        self._assigning: asyncio.Handle | None = None
        self._sweeper: asyncio.Task[None] | None = None

    @classmethod
    def of(cls, temporal: TemporalClient) -> "_Closings":
        if (key := _key_of(temporal)) not in _ACTIVE:
            _ACTIVE[key] = cls(temporal)
        return _ACTIVE[key]

    async def wait(self, handle: WorkflowHandle[Any, Any], is_new: bool) -> _Close:
        self._waits.add(wait := _Wait(handle))
        self._by_id.setdefault(handle.id, set()).add(wait)
        self._prefer([wait] if is_new else [])
        try:
            return await wait.close
        finally:
            self._forget(wait)

    def expect(self, id: str) -> None:
        self._prefer(self._by_id.get(id, ()))

    def _prefer(self, waits: Iterable[_Wait]) -> None:
        for wait in waits:
            self._expected.pop(wait, None)
            self._expected[wait] = time.monotonic() + TIMINGS.long_poll
        self._assign_soon()

    def _forget(self, wait: _Wait) -> None:
        self._waits.remove(wait)
        self._expected.pop(wait, None)
        self._by_id[wait.handle.id].remove(wait)
        if not self._by_id[wait.handle.id]:
            del self._by_id[wait.handle.id]
        if self._waits:
            self._assign_soon()
        else:
            del _ACTIVE[self._key]
            self._assign()

    def _assign_soon(self) -> None:
        """Let the waits that begin together come first, so that no poll begins only to end."""
        self._assigning = self._assigning or asyncio.get_running_loop().call_soon(self._assign)

    def _assign(self) -> None:
        """Begin and end long polls, and the sweeps, as the waits now require."""
        self._assigning, now = None, time.monotonic()
        if is_crowded := len(self._waits) > TIMINGS.few_waits:
            newest = islice(reversed(self._expected.items()), TIMINGS.long_polls)
            polled = {wait for wait, until in newest if until > now}
        else:
            polled = self._waits
        for wait in self._polls.keys() - polled:
            self._polls.pop(wait).cancel()
        for wait in polled - self._polls.keys():
            self._polls[wait] = asyncio.create_task(wait.poll())
        if is_crowded and not self._sweeper:
            self._sweeper = asyncio.create_task(self._sweep_forever())
        elif self._sweeper and not is_crowded:
            self._sweeper.cancel()
            self._sweeper = None

    async def _sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(TIMINGS.closing_sweep)
            self._assign()
            if unpolled := self._waits - self._polls.keys():
                suspects = iter(await self._suspects(unpolled))
                await asyncio.gather(*(_check(suspects) for _ in range(CHECKS_AT_ONCE)))

    async def _suspects(self, waits: set[_Wait]) -> list[_Wait]:
        """Return the waits whose executions are worth reading, because they may have closed."""
        due = heapq.nsmallest(BATCH, waits, key=lambda wait: wait.swept_at)
        try:
            closed = await _not_running(self._temporal, {wait.execution for wait in due})
        except RPCError:  # The caller may not be allowed to list, or the index may be away.
            suspects = due = due[:CHECKS_WITHOUT_INDEX]
        else:
            if len(waits) > BATCH:
                with suppress(RPCError):
                    closed |= await _closed_lately(self._temporal)
            # One more is read in any case, so that not even a stuck index hides an end forever.
            oldest = min(waits, key=lambda wait: wait.read_at)
            oldest.read_at = time.monotonic()
            suspects = [wait for wait in waits if wait.execution in closed or wait is oldest]
        now = time.monotonic()
        for wait in due:
            wait.swept_at = now
        return suspects


_ACTIVE: dict[tuple[object, ...], _Closings] = {}


def _key_of(temporal: TemporalClient) -> tuple[object, ...]:
    """Clients and workers that share a connection share its long polls."""
    return temporal.service_client, temporal.namespace, asyncio.get_running_loop()


async def _check(waits: Iterable[_Wait]) -> None:
    for wait in waits:
        if not wait.close.done() and not await wait.read(is_long=False):
            return  # The next sweep tries again.


async def _not_running(temporal: TemporalClient, executions: set[str]) -> set[str]:
    """Those of these executions that the index has as closed, or lacks, as after a deletion."""
    named = "RunId IN ('" + "', '".join(executions) + "')"
    running = f"{named} AND ExecutionStatus = 'Running'"
    count = (await temporal.count_workflows(running, rpc_timeout=RPC_TIMEOUT)).count
    if count == len(executions):
        return set()
    closed = await _listed(temporal, f"{named} AND ExecutionStatus != 'Running'")
    if count + len(closed) >= len(executions):
        return closed
    return executions - await _listed(temporal, running)


async def _closed_lately(temporal: TemporalClient) -> set[str]:
    """The namespace's executions that have just closed, as far as one page holds them."""
    now = datetime.now(UTC)
    # Without an upper bound, an SQL index would also go through all that are open.
    period = f"'{(now - RECENT).isoformat()}' AND '{(now + timedelta(days=1)).isoformat()}'"
    return await _listed(temporal, f"CloseTime BETWEEN {period}")


async def _listed(temporal: TemporalClient, query: str) -> set[str]:
    """The executions on a query's first page. The SDK's own list would decode all of each row."""
    request = ListWorkflowExecutionsRequest(
        namespace=temporal.namespace, query=query, page_size=BATCH
    )
    page = await temporal.workflow_service.list_workflow_executions(request, timeout=RPC_TIMEOUT)
    return {row.execution.run_id for row in page.executions}

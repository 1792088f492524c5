"""What a workflow or a schedule was started with. Unlike a query, reading that needs no worker."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple, TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import WorkflowExecutionStartedEventAttributes as Started
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecution
from temporalio.common import RawValue

from perdure.client.schedules import WORKFLOWS
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import ForkFrom
from perdure.protocol.values import Wire
from perdure.temporal.failures import translated

T = TypeVar("T")
R = TypeVar("R")

CALLS_AT_ONCE = 20


class Origin(NamedTuple):
    """Whose work a start argument asks for. Only a queued turn names its `session`."""

    agent: str | None
    labels: dict[str, str]
    session: str | None
    fork_from: ForkFrom | None = None


class Scheduled(NamedTuple):
    """A schedule of ours, and what each of its ticks starts."""

    id: str
    created_at: datetime
    origin: Origin


class _Argument(Wire):
    """The fields of a start argument that say whose it is. The request can be nested."""

    agent: str | None = None
    labels: dict[str, str] | None = None
    session: str | bool | None = None
    fork_from: ForkFrom | None = None
    carried: "_Argument | None" = None
    assigned: "_Argument | None" = None
    request: "_Argument | None" = None

    @property
    def origin(self) -> Origin:
        nested = self.carried or self.assigned or self.request
        inner = nested.origin if nested else Origin(None, {}, None)
        session = self.session if isinstance(self.session, str) else None
        fork_from = self.fork_from or inner.fork_from
        return Origin(self.agent or inner.agent, self.labels or inner.labels, session, fork_from)


async def read_origin(temporal: TemporalClient, execution: WorkflowExecution) -> Origin:
    started = await _first_event(temporal, execution)
    return await _decode(temporal, started.input.payloads)


async def agent_of(temporal: TemporalClient, execution: WorkflowExecution) -> str | None:
    """The agent that has the run now.

    The start argument names the first agent, and the workflow writes each later one to the memo.
    A memo that is still as it was at the start may be a caller's own, so it doesn't count.
    """
    with suppress(PerdureError, ValueError, KeyError):  # It may be malformed or encrypted.
        started = await _first_event(temporal, execution)
        memo = execution.raw_info.memo.fields.get("agent")
        if memo is not None and memo != started.memo.fields.get("agent"):
            return str(await execution.memo_value("agent"))
        return (await _decode(temporal, started.input.payloads)).agent
    return None


async def read_schedules(
    temporal: TemporalClient, query: str | None = None, types: Collection[str] = WORKFLOWS
) -> list[Scheduled]:
    """The schedules that match a list query, and start one of these types of workflow."""

    async def read(id: str) -> Scheduled | None:
        with unless_gone(id):
            described = await temporal.get_schedule_handle(id).describe()
            action = described.raw_description.schedule.action.start_workflow
            if action.workflow_type.name in types:
                origin = await _decode(temporal, action.input.payloads)
                return Scheduled(id, described.info.created_at, origin)
        return None

    # A list has no action for a schedule that has only just been created.
    ids = [
        entry.id
        async for entry in await temporal.list_schedules(query)
        if entry.raw_entry.info.workflow_type.name in ("", *types)
    ]
    return [found for found in await for_each(read, ids) if found]


async def for_each(call: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """Make a call for each item, and keep within Temporal's rate limits by making few at once."""
    results: list[R] = []
    listed = list(items)
    for first in range(0, len(listed), CALLS_AT_ONCE):
        results += await asyncio.gather(*map(call, listed[first : first + CALLS_AT_ONCE]))
    return results


@contextmanager
def unless_gone(id: str) -> Iterator[None]:
    """Leave the block quietly if its workflow has ended or been deleted meanwhile."""
    try:
        with translated(id):
            yield
    except PerdureError as error:
        if error.kind not in ("not_found", "run_ended"):
            raise


async def _first_event(temporal: TemporalClient, execution: WorkflowExecution) -> Started:
    handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
    with unless_gone(execution.id):
        async for first in handle.fetch_history_events(page_size=1):
            return first.workflow_execution_started_event_attributes
    return Started()


async def _decode(temporal: TemporalClient, payloads: Sequence[Payload]) -> Origin:
    with suppress(ValueError, KeyError):  # It may be malformed, or encrypted with another key.
        for raw in await temporal.data_converter.decode(payloads[:1], [RawValue]):
            return _Argument.model_validate_json(raw.payload.data).origin
    return Origin(None, {}, None)

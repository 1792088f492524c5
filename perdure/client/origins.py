"""What a workflow or a schedule was started with. Unlike a query, reading that needs no worker."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import WorkflowExecutionStartedEventAttributes as StartEvent
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecution

from perdure.client.schedules import WORKFLOWS
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import ForkFrom
from perdure.protocol.values import Wire
from perdure.temporal.executions import decode_arguments, start_event
from perdure.temporal.failures import translated, unless_not_found

T = TypeVar("T")
R = TypeVar("R")

CALLS_AT_ONCE = 20


class WorkOrigin(NamedTuple):
    """Whose work a start argument asks for. Only a queued turn names its `session`."""

    agent: str | None
    labels: dict[str, str]
    session: str | None
    fork_from: ForkFrom | None = None


class Scheduled(NamedTuple):
    """A schedule of ours, and what each of its ticks starts."""

    id: str
    created_at: datetime
    origin: WorkOrigin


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
    def origin(self) -> WorkOrigin:
        nested = self.carried or self.assigned or self.request
        inner = nested.origin if nested else WorkOrigin(None, {}, None)
        session = self.session if isinstance(self.session, str) else None
        fork_from = self.fork_from or inner.fork_from
        return WorkOrigin(
            self.agent or inner.agent, self.labels or inner.labels, session, fork_from
        )


async def read_origin(temporal: TemporalClient, execution: WorkflowExecution) -> WorkOrigin:
    started = await _start_event(temporal, execution)
    return await _decode(temporal, execution.id, started.input.payloads)


async def agent_of(temporal: TemporalClient, execution: WorkflowExecution) -> str | None:
    """The agent that has the run now.

    The start argument names the first agent, and the workflow writes each later one to the memo.
    A memo that is still as it was at the start may be a caller's own, so it doesn't count.
    """
    with suppress(PerdureError, ValueError, KeyError):  # It may be malformed or encrypted.
        started = await _start_event(temporal, execution)
        memo = execution.raw_info.memo.fields.get("agent")
        if memo is not None and memo != started.memo.fields.get("agent"):
            return str(await execution.memo_value("agent"))
        return (await _decode(temporal, execution.id, started.input.payloads)).agent
    return None


async def read_schedules(
    temporal: TemporalClient, query: str | None = None, types: Collection[str] = WORKFLOWS
) -> list[Scheduled]:
    """The schedules that match a list query, and start one of these types of workflow."""

    async def read(id: str) -> Scheduled | None:
        with translated(id), unless_not_found():
            described = await temporal.get_schedule_handle(id).describe()
            action = described.raw_description.schedule.action.start_workflow
            if action.workflow_type.name in types:
                origin = await _decode(temporal, action.workflow_id, action.input.payloads)
                return Scheduled(id, described.info.created_at, origin)
        return None

    # A list has no action for a schedule that has only just been created.
    ids = [
        entry.id
        async for entry in await temporal.list_schedules(query)
        if entry.raw_entry.info.workflow_type.name in ("", *types)
    ]
    return [found for found in await for_each(read, ids) if found]


async def for_each(
    call: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int = CALLS_AT_ONCE
) -> list[R]:
    """Make a call for each item, and keep within Temporal's rate limits by making few at once."""
    results: list[R] = []
    listed = list(items)
    for first in range(0, len(listed), at_once):
        results += await asyncio.gather(*map(call, listed[first : first + at_once]))
    return results


async def _start_event(temporal: TemporalClient, execution: WorkflowExecution) -> StartEvent:
    """An execution's first event, or an empty one if the execution has just been deleted."""
    with translated(execution.id), unless_not_found():
        return await start_event(temporal, execution.id, execution.run_id)
    return StartEvent()


async def _decode(temporal: TemporalClient, id: str, payloads: Sequence[Payload]) -> WorkOrigin:
    with suppress(ValueError, KeyError):  # It may be malformed, or encrypted with another key.
        for raw in await decode_arguments(temporal, id, payloads[:1]):
            return _Argument.model_validate_json(raw.payload.data).origin
    return WorkOrigin(None, {}, None)

"""Finding a run in Temporal, where each rollover or reset gives it a new execution."""

import asyncio
from dataclasses import dataclass
from typing import Any, TypeVar

from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription as Description
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.client import WorkflowHistoryEventFilterType
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext

from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.requests import Request, read_argument
from perdure.temporal.failures import translated

R = TypeVar("R", bound=Request)

Ending = asyncio.Future[dict[str, Any] | RunError]
"""A run's result as JSON, or why it has none."""


@dataclass(frozen=True)
class RunAddress:
    """`run` is the first Temporal run id, and `execution` one from which to follow rollovers."""

    id: str
    run: str
    execution: str
    task_queue: str


def address_of(description: Description) -> RunAddress:
    first = description.raw_description.workflow_execution_info.first_run_id
    return RunAddress(description.id, first, description.run_id, description.task_queue)


def is_open(description: Description | None) -> bool:
    """Whatever isn't known to have closed, as a workflow that Temporal has paused, still runs."""
    if description is None:
        return False
    return description.close_time is None or description.status == Status.CONTINUED_AS_NEW


async def describe(
    temporal: TemporalClient, id: str, execution: str | None = None
) -> Description | None:
    """That execution, or else the latest with this id. None if Temporal doesn't have it."""
    try:
        with translated(id):
            return await temporal.get_workflow_handle(id, run_id=execution).describe()
    except PerdureError as error:
        if error.kind != "not_found":
            raise
        return None


async def last_execution(temporal: TemporalClient, address: RunAddress) -> Description | None:
    """The newest execution of this very run, also if a later run has taken its id."""
    found = await describe(temporal, address.id)
    if not (found and address_of(found).run == address.run):
        found = await describe(temporal, address.id, address.execution)
    while found and (successor := await _successor(temporal, found)):
        found = await describe(temporal, address.id, successor)
    return found


async def _successor(temporal: TemporalClient, description: Description) -> str | None:
    if reset := description.raw_description.workflow_extended_info.reset_run_id:
        return reset
    if description.status != Status.CONTINUED_AS_NEW:
        return None
    handle = temporal.get_workflow_handle(description.id, run_id=description.run_id)
    only_last = WorkflowHistoryEventFilterType.CLOSE_EVENT
    with translated(description.id):
        last = await anext(handle.fetch_history_events(event_filter_type=only_last))
    return last.workflow_execution_continued_as_new_event_attributes.new_execution_run_id


async def start_argument(
    temporal: TemporalClient, kind: type[R], id: str, execution: str | None = None
) -> R | None:
    """The request that an execution began with. None if it is gone, or is of another kind."""
    handle = temporal.get_workflow_handle(id, run_id=execution)
    try:
        with translated(id):
            first = await anext(handle.fetch_history_events(page_size=1))
        context = WorkflowSerializationContext(namespace=temporal.namespace, workflow_id=id)
        converter = temporal.data_converter.with_context(context)
        payloads = first.workflow_execution_started_event_attributes.input.payloads
        arguments = await converter.decode(payloads, [RawValue] * len(payloads))
        return read_argument(kind, arguments, converter.payload_converter)
    except PerdureError as error:
        if error.kind not in ("not_found", "invalid_input"):
            raise
        return None

"""Finding a run in Temporal, where each rollover or reset gives it a new execution.

`describe`, `last_execution` and `start_argument` raise PerdureError, as a client's callers expect.
The other functions serve activities too, and raise Temporal's own errors, which are retried there.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.history.v1 import WorkflowExecutionStartedEventAttributes as StartEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecution, WorkflowHistoryEventFilterType
from temporalio.client import WorkflowExecutionDescription as Description
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.service import RPCError

from perdure.pacing import off_loop
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.payloads import json_of
from perdure.protocol.requests import CallerRequest, read_argument
from perdure.temporal.failures import translated, unless_not_found

R = TypeVar("R", bound=CallerRequest)

Ending = asyncio.Future[dict[str, Any] | RunError]
"""A run's result as JSON, or why it has none."""


def already_over() -> Ending:
    """Return an ending with which a reader stops at the log's end, and waits for nothing."""
    over: Ending = asyncio.get_running_loop().create_future()
    over.set_result({})
    return over


@dataclass(frozen=True)
class RunAddress:
    """Where a run is to be found."""

    id: str
    run: str
    """Its first Temporal run id. An empty one stands for any run with this id."""
    execution: str
    """The Temporal run id from which to follow it. It is empty if Temporal is known to lack it."""
    task_queue: str


def address_of(description: Description) -> RunAddress:
    first = description.raw_info.first_run_id
    return RunAddress(description.id, first, description.run_id, description.task_queue)


def is_open(description: Description | None) -> bool:
    """Whether the run goes on. One that has rolled over does, as does one that Temporal paused."""
    if description is None:
        return False
    return description.close_time is None or description.status == Status.CONTINUED_AS_NEW


def was_cut_off(description: Description) -> bool:
    """Whether Temporal has ended the execution, which then had no chance to store anything."""
    return description.status in (Status.TERMINATED, Status.TIMED_OUT)


def reset_into(description: Description) -> str:
    """The execution that a reset has put in this one's place, or else an empty string."""
    return description.raw_description.workflow_extended_info.reset_run_id


async def describe(
    temporal: TemporalClient, id: str, execution: str | None = None
) -> Description | None:
    """That execution, or else the latest with this id. None if Temporal doesn't have it."""
    with translated(id), unless_not_found():
        return await temporal.get_workflow_handle(id, run_id=execution).describe()
    return None


async def lineage(temporal: TemporalClient, id: str, execution: str | None) -> list[Description]:
    """That execution, or else the latest, and each that has followed it by a rollover or reset."""
    found: list[Description] = []
    while execution or not found:
        handle = temporal.get_workflow_handle(id, run_id=execution)
        found.append(description := await handle.describe())
        execution = reset_into(description) or await _rolled_over_into(temporal, description)
    return found


async def _rolled_over_into(temporal: TemporalClient, description: Description) -> str:
    if description.status != Status.CONTINUED_AS_NEW:
        return ""
    handle = temporal.get_workflow_handle(description.id, run_id=description.run_id)
    only_last = WorkflowHistoryEventFilterType.CLOSE_EVENT
    last = await anext(handle.fetch_history_events(event_filter_type=only_last))
    return last.workflow_execution_continued_as_new_event_attributes.new_execution_run_id


async def last_execution(temporal: TemporalClient, address: RunAddress) -> Description | None:
    """The newest execution of this very run, also if a later run has taken its id."""
    with translated(address.id), unless_not_found():
        *_, latest = await lineage(temporal, address.id, None)
        if address_of(latest).run == address.run:
            return latest
    with translated(address.id), unless_not_found():
        return (await lineage(temporal, address.id, address.execution))[-1]
    return None


async def follow_to_end(
    temporal: TemporalClient,
    address: RunAddress,
    result_of: Callable[[str, str], Awaitable[RawValue]],
) -> dict[str, Any] | RunError | None:
    """Wait for a run's result or its error. Return None if Temporal has forgotten the run.

    `result_of` waits for one execution, and raises its errors `translated`.
    """
    execution = address.execution
    while True:
        failure = None
        try:
            return dict(from_json(json_of(await result_of(address.id, execution))))
        except RunError as error:
            failure = error
        except PerdureError as error:
            if error.kind != "not_found":
                raise
        # A reset goes on from an execution that has failed, or that it has terminated.
        # And retention drops a long run's early executions while its later ones remain.
        last = await last_execution(temporal, address)
        if last is None or last.run_id == execution:
            return failure
        execution = last.run_id


async def has_begun(temporal: TemporalClient, execution: WorkflowExecution) -> bool:
    """Whether a worker has run the execution's code. Only then can it answer a query.

    An update or a cancel cuts a start delay short, and only the history shows that.
    """
    handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
    async for event in handle.fetch_history_events():
        if event.HasField("workflow_task_completed_event_attributes"):
            return True
    return False


async def start_event(temporal: TemporalClient, id: str, execution: str | None) -> StartEvent:
    """The first event of an execution's history."""
    handle = temporal.get_workflow_handle(id, run_id=execution)
    async for first in handle.fetch_history_events(page_size=1):
        return first.workflow_execution_started_event_attributes
    return StartEvent()


def converter_of(temporal: TemporalClient, id: str) -> DataConverter:
    """The converter for what is sent to this workflow. A codec may choose its key by the id."""
    context = WorkflowSerializationContext(namespace=temporal.namespace, workflow_id=id)
    return temporal.data_converter.with_context(context)


async def decode_arguments(
    temporal: TemporalClient, id: str, payloads: Sequence[Payload]
) -> list[RawValue]:
    """Take the codec off the arguments that were sent to this workflow."""
    return await converter_of(temporal, id).decode(payloads, [RawValue] * len(payloads))


async def start_argument(
    temporal: TemporalClient, kind: type[R], id: str, execution: str | None = None
) -> R | None:
    """The request that an execution began with. None if it is gone, or is of another kind."""
    try:
        with translated(id):
            started = await start_event(temporal, id, execution)
        arguments = await decode_arguments(temporal, id, started.input.payloads)
        converter = converter_of(temporal, id).payload_converter
        size = sum(argument.payload.ByteSize() for argument in arguments)
        return await off_loop(lambda: read_argument(kind, arguments, converter), size=size)
    except PerdureError as error:
        if error.kind not in ("not_found", "invalid_input"):
            raise
        return None


async def is_polled(temporal: TemporalClient, task_queue: str) -> bool:
    """Whether a worker has polled the task queue lately. If Temporal won't say, one has."""
    request = DescribeTaskQueueRequest(
        namespace=temporal.namespace,
        task_queue=TaskQueue(name=task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    try:
        return bool((await temporal.workflow_service.describe_task_queue(request)).pollers)
    except RPCError:  # A caller may be allowed to start runs but not to inspect queues.
        return True

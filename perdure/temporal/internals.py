"""Every use of a private name of Temporal's SDK.

A minor release of the SDK can change these, so pyproject.toml allows only the tested one.
Before raising that cap, run tests/test_temporal_internals.py, which has a test for each function.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from temporalio import activity, workflow
from temporalio._workflow_context import _WorkflowLogicFlag
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import (
    WithStartWorkflowOperation,
    WorkflowHandle,
    WorkflowHistoryEventAsyncIterator,
)
from temporalio.common import RawValue
from temporalio.converter import DataConverter, PayloadConverter

if TYPE_CHECKING:  # A client needs nothing of Temporal's worker.
    from temporalio.worker import Worker, WorkflowInstanceDetails


class StartReply(NamedTuple):
    """The execution that a start request reached, and whether the request created it."""

    execution: str
    is_new: bool


def start_of(handle: WorkflowHandle[Any, Any]) -> StartReply:
    """Read the server's answer from a handle that `start_workflow` returned."""
    response = handle._start_workflow_response
    assert response is not None
    return StartReply(response.run_id, response.started)


def collect_failure(start: WithStartWorkflowOperation[Any, Any]) -> None:
    """Mark the failure of an update-with-start as seen, so that asyncio doesn't log it."""
    if start._workflow_handle.done():
        start._workflow_handle.exception()


def close_event_converter(
    handle: WorkflowHandle[Any, Any], events: WorkflowHistoryEventAsyncIterator
) -> DataConverter:
    """The converter for a workflow's result or failure, which differs if Nexus has started it."""
    return handle._close_event_data_converter(events)


def activity_name(function: Callable[..., object]) -> str:
    """The name of an `@activity.defn` function."""
    return activity._Definition.must_from_callable(function).name or ""


def workflow_definition(cls: type) -> tuple[str, Callable[..., object]]:
    """The name and the run method of a `@workflow.defn` class."""
    definition = workflow._Definition.must_from_class(cls)
    return definition.name or "", definition.run_fn


def apply_continue_as_new(error: workflow.ContinueAsNewError) -> None:
    """Continue as new from any task. The SDK does so only from the main task and handlers."""
    error._apply_command()  # type: ignore[attr-defined]


def would_patch(id: str) -> bool:
    """What `workflow.patched` would return at its first call, without recording the marker."""
    notified: set[str] = workflow._Runtime.current()._patches_notified  # type: ignore[attr-defined]
    return id in notified or not workflow.unsafe.is_replaying()


def answer_metadata_query(metadata: Callable[[], WorkflowMetadata]) -> None:
    """Take over the query from which the Temporal UI gets a workflow's handlers and details.

    The SDK's answer can't name what a dynamic handler takes, and needs the details in advance.
    """

    def answer() -> RawValue:
        return RawValue(PayloadConverter.default.to_payload(metadata()))

    workflow.set_query_handler("__temporal_workflow_metadata", answer)


def with_single_batch(details: "WorkflowInstanceDetails") -> "WorkflowInstanceDetails":
    """Make a workflow see all the events of a workflow task before any of its code runs."""
    flag = _WorkflowLogicFlag.PROCESS_WORKFLOW_ACTIVATION_JOBS_AS_SINGLE_BATCH
    flags = details.default_workflow_logic_flags | {flag}
    return replace(details, default_workflow_logic_flags=flags)


def evict(worker: "Worker", execution: str) -> None:
    """Drop a workflow from the worker's cache, so that its next task replays the history."""
    worker._bridge_worker.request_workflow_eviction(execution)


def discard_worker(worker: "Worker") -> None:
    """End a worker that a plugin won't run, or else `shutdown` and `async with` wait forever.

    This also frees its task queue for another worker of the same client.
    """
    if not worker._started:
        worker._started = True
        worker._bridge_worker.initiate_shutdown()
        worker._shutdown_complete_event.set()

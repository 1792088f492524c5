"""Erasing a conversation from Temporal, with the workflows that Perdure started for it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription as Description

from perdure.client.executions import describe
from perdure.client.failures import translated
from perdure.client.listing import is_plain
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.queue import queue_id, session_of_turn, turn_prefix

_OURS = (
    names.RUN_WORKFLOW,
    names.READER_WORKFLOW,
    names.NOTIFICATION_WORKFLOW,
    names.ACTIVITY_WORKFLOW,
    names.GUARD_WORKFLOW,
    names.TURN_WORKFLOW,
    names.QUEUE_WORKFLOW,
    names.REPLAY_WORKFLOW,
)

Execution = tuple[str, str]
"""A workflow id and a Temporal run id. An empty run id stands for the latest."""


async def erase(temporal: TemporalClient, id: str, executions: Iterable[str]) -> None:
    """Delete every execution with this id. `executions` are those that the store knows.

    Temporal's index can be behind, so the histories are followed from one to the next as well.
    """
    pending = [(id, execution) for execution in ("", *executions)] + await _listed(temporal, id)
    found: dict[Execution, None] = {}
    while pending:
        if (wanted := pending.pop()) in found:
            continue
        described = await describe(temporal, wanted[0], wanted[1] or None)
        if described and described.workflow_type in _OURS:
            found[described.id, described.run_id] = None
            pending += await _related(temporal, described)
    # Each goes before the one that led to it, so a second call finds whatever the first has left.
    for workflow_id, run_id in reversed(found):
        request = DeleteWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=run_id),
        )
        with _unless_gone(workflow_id):
            await temporal.workflow_service.delete_workflow_execution(request)


async def _listed(temporal: TemporalClient, id: str) -> list[Execution]:
    query = f"WorkflowId STARTS_WITH '{names.reader_prefix(id)}'"
    if is_plain(id):
        query += f" OR WorkflowId IN ('{id}', '{queue_id(id)}')"
        query += f" OR WorkflowId STARTS_WITH '{turn_prefix(id)}'"
    with translated(id):
        listed = [(found.id, found.run_id) async for found in temporal.list_workflows(query)]
    # The turns of the session `a/b` have the prefix of the session `a` too.
    return [execution for execution in listed if session_of_turn(execution[0]) in (None, id)]


async def _related(temporal: TemporalClient, execution: Description) -> list[Execution]:
    """The executions before and after this one, its turn, and children that aren't runs."""
    runs = [execution.raw_description.workflow_extended_info.reset_run_id]
    others = []
    if execution.parent_id and execution.workflow_type == names.RUN_WORKFLOW:
        parent = await describe(temporal, execution.parent_id, execution.parent_run_id)
        if parent and parent.workflow_type == names.TURN_WORKFLOW:
            others.append((parent.id, parent.run_id))
    handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
    with _unless_gone(execution.id):
        async for event in handle.fetch_history_events():
            runs += [
                event.workflow_execution_started_event_attributes.continued_execution_run_id,
                event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id,
                event.workflow_task_failed_event_attributes.base_run_id,
            ]
            child = event.child_workflow_execution_started_event_attributes
            if child.workflow_type.name not in ("", names.RUN_WORKFLOW):
                others.append(
                    (child.workflow_execution.workflow_id, child.workflow_execution.run_id)
                )
    return others + [(execution.id, run) for run in runs if run]


@contextmanager
def _unless_gone(id: str) -> Iterator[None]:
    try:
        with translated(id):
            yield
    except PerdureError as error:
        if error.kind != "not_found":
            raise

"""Deleting histories from Temporal, with those of the workflows that Perdure started for them."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from functools import partial

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription as Description

from perdure.client.origins import for_each, unless_gone
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.temporal.executions import describe
from perdure.timings import TIMINGS

SCHEDULER_WORKFLOW = "temporal-sys-scheduler-workflow"
"""Temporal's workflow behind a schedule. Its history keeps the input after the schedule is gone."""
_HELPERS = (
    names.READER_WORKFLOW,
    names.NOTIFICATION_WORKFLOW,
    names.ACTIVITY_WORKFLOW,
    names.GUARD_WORKFLOW,
    names.REPLAY_WORKFLOW,
)
_WORK = (names.RUN_WORKFLOW, names.TURN_WORKFLOW, names.QUEUE_WORKFLOW, SCHEDULER_WORKFLOW)

Execution = tuple[str, str]
"""A workflow id and a Temporal run id. An empty run id stands for the latest."""


async def describe_ours(temporal: TemporalClient, wanted: Iterable[Execution]) -> list[Description]:
    """Those of the executions that exist and are Perdure's, each once."""
    found = await for_each(lambda each: describe(temporal, each[0], each[1] or None), set(wanted))
    ours = (each for each in found if each and each.workflow_type in (*_HELPERS, *_WORK))
    return list({each.run_id: each for each in ours}.values())


async def erase(temporal: TemporalClient, executions: Iterable[Execution]) -> list[Execution]:
    """Ask Temporal to delete these executions and their relatives, and return all of those.

    Work that is still open stays. What was to go has been stopped, so this is someone else's.
    """
    levels: list[list[Execution]] = []
    seen: set[Execution] = set()
    wanted = set(executions)
    while wanted:
        level = [
            each
            for each in await describe_ours(temporal, wanted)
            if (each.id, each.run_id) not in seen
            and (each.close_time or each.workflow_type in _HELPERS)
        ]
        levels.append([(each.id, each.run_id) for each in level])
        seen.update(levels[-1])
        relatives = await for_each(partial(_related, temporal), level)
        wanted = {execution for some in relatives for execution in some} - seen
    # Each goes before the one that led to it, so a second call finds whatever the first has left.
    for found in reversed(levels):
        await for_each(partial(delete_execution, temporal), found)
    return list(seen)


async def delete_execution(temporal: TemporalClient, execution: Execution) -> None:
    id, run_id = execution
    request = DeleteWorkflowExecutionRequest(
        namespace=temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=id, run_id=run_id),
    )
    with unless_gone(id):
        await temporal.workflow_service.delete_workflow_execution(request, retry=True)


async def await_removal(temporal: TemporalClient, executions: Sequence[Execution]) -> None:
    """Temporal serves a deleted history until its queues have moved on, for up to a minute."""
    deadline, pause = time.monotonic() + TIMINGS.history_removal, 0.02
    while left := await describe_ours(temporal, executions):
        if time.monotonic() > deadline:
            raise PerdureError(
                "unavailable",
                f"the store's data is deleted, but Temporal has yet to remove {len(left):,} of "
                f"the histories, such as that of {left[0].id!r}; repeat the call to wait for that",
            )
        executions = [(each.id, each.run_id) for each in left]
        await asyncio.sleep(pause := min(pause * 2, 2))


async def _related(temporal: TemporalClient, execution: Description) -> list[Execution]:
    """The executions before and after this one, its turn, and its children."""
    runs = [execution.raw_description.workflow_extended_info.reset_run_id]
    others = []
    if execution.parent_id and execution.workflow_type == names.RUN_WORKFLOW:
        parent = await describe(temporal, execution.parent_id, execution.parent_run_id)
        if parent and parent.workflow_type == names.TURN_WORKFLOW:
            others.append((parent.id, parent.run_id))
    handle = temporal.get_workflow_handle(execution.id, run_id=execution.run_id)
    with unless_gone(execution.id):
        async for event in handle.fetch_history_events():
            runs += [
                event.workflow_execution_started_event_attributes.continued_execution_run_id,
                event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id,
                event.workflow_task_failed_event_attributes.base_run_id,
            ]
            child = event.child_workflow_execution_started_event_attributes.workflow_execution
            if child.workflow_id:
                others.append((child.workflow_id, child.run_id))
    return others + [(execution.id, run) for run in runs if run]

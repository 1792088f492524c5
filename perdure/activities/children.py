"""The activities that wait for other workflows, and look after a run's children."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic_core import from_json
from temporalio import activity
from temporalio.client import WorkflowExecutionDescription, WorkflowFailureError
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from perdure.protocol import names
from perdure.protocol.activity_io import Caller, Delegation, ExecutionEnd, Returned
from perdure.protocol.payloads import json_of
from perdure.temporal.closings import result_of
from perdure.temporal.executions import has_begun, lineage, was_cut_off
from perdure.temporal.failures import unless_not_found

WAIT_SECONDS = 5.0
QUERY_TIMEOUT = timedelta(seconds=20)


async def await_child(_: Any, work: Delegation) -> Returned:
    """Return how a child ended. While it runs this fails, and Temporal's retries poll."""
    with unless_not_found():
        try:
            return Returned.from_result(work, await _brief_wait(work.workflow_id or ""))
        except WorkflowFailureError as error:
            return Returned.from_failure(work, error.cause)
    return Returned(error=f"Outcome unknown: Temporal no longer has {work.workflow_id}.")


async def await_close(workflow_id: str) -> None:
    """Return once no workflow with this id is open. Until then, Temporal's retries poll."""
    with unless_not_found(), suppress(WorkflowFailureError):
        await _brief_wait(workflow_id)


async def _brief_wait(workflow_id: str) -> RawValue | None:
    """Wait a few seconds for a workflow's result, and then ask to be tried again."""
    is_new = activity.info().attempt == 1
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            return await result_of(activity.client(), workflow_id, is_new=is_new)
    except TimeoutError:
        raise not_yet(f"{workflow_id} is still running") from None


async def guard_children(_: Any, caller: Caller) -> ExecutionEnd:
    """Cancel orphans for a guard, and say whether it must go on watching."""
    *earlier, last = await cancel_orphans(caller)
    if last.close_time or not (earlier and earlier[-1].status == Status.CONTINUED_AS_NEW):
        return ExecutionEnd(is_running=not last.close_time)
    # The next execution starts a guard of its own, but it could be terminated before that.
    children = last.raw_description.pending_children
    is_guarded = any(c.workflow_type_name == names.GUARD_WORKFLOW and c.run_id for c in children)
    if not is_guarded and await _children_of(last):
        raise not_yet("the run's next execution has no guard yet")
    return ExecutionEnd()


async def cancel_orphans(caller: Caller) -> list[WorkflowExecutionDescription]:
    """Cancel the children that a termination, a timeout or a reset has left.

    Return the caller's execution and those that have followed it.
    """
    executions = await lineage(activity.client(), caller.id, caller.execution)
    if any(map(was_cut_off, executions)):
        orphans: set[str] = set()
        for execution in executions:
            if not execution.close_time:  # A reset to after a child's start keeps the child.
                orphans -= await _children_of(execution)
            elif await has_begun(activity.client(), execution):
                orphans |= await _children_of(execution)
        for orphan in orphans:
            await _cancel(orphan)
    return executions


def not_yet(reason: str) -> ApplicationError:
    """A failure that only asks Temporal to run the activity again later."""
    return ApplicationError(reason, category=ApplicationErrorCategory.BENIGN)


async def _children_of(execution: WorkflowExecutionDescription) -> set[str]:
    handle = activity.client().get_workflow_handle(execution.id, run_id=execution.run_id)
    raw = await handle.query(names.CHILDREN_QUERY, result_type=RawValue, rpc_timeout=QUERY_TIMEOUT)
    return set(from_json(json_of(raw)))


async def _cancel(workflow_id: str) -> None:
    with unless_not_found():
        await activity.client().get_workflow_handle(workflow_id).cancel()

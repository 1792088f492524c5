"""The activities that wait for other workflows, and look after a run's children."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from pydantic_core import from_json
from temporalio import activity
from temporalio.client import (
    WorkflowContinuedAsNewError,
    WorkflowExecutionDescription,
    WorkflowFailureError,
)
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from perdure.protocol import names
from perdure.protocol.activity_io import Caller, Delegation, ExecutionEnd, Returned
from perdure.protocol.payloads import json_of
from perdure.protocol.queue import WorkflowId

WAIT_SECONDS = 5.0
QUERY_TIMEOUT = timedelta(seconds=20)


async def await_child(_: Any, work: Delegation) -> Returned:
    """Return how a child ended. While it runs this fails, and Temporal's retries poll."""
    handle = activity.client().get_workflow_handle(work.workflow_id or "", result_type=RawValue)
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            return Returned.from_result(work, await handle.result())
    except WorkflowFailureError as error:
        return Returned.from_failure(work, error.cause)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return Returned(error=f"Outcome unknown: Temporal no longer has {work.workflow_id}.")
    except TimeoutError:
        raise _not_yet(f"{work.workflow_id} is still running") from None


async def await_close(_: Any, workflow: WorkflowId) -> ExecutionEnd:
    """Return once no workflow with this id is open. Until then, Temporal's retries poll."""
    handle = activity.client().get_workflow_handle(workflow.id, result_type=RawValue)
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            await handle.result()
    except WorkflowFailureError:
        pass
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    except TimeoutError:
        raise _not_yet(f"{workflow.id} is still running") from None
    return ExecutionEnd()


async def guard_children(_: Any, caller: Caller) -> ExecutionEnd:
    """Cancel orphans for a guard, and say whether it must go on watching."""
    *earlier, last = await cancel_orphans(caller)
    if last.close_time or not (earlier and earlier[-1].status == Status.CONTINUED_AS_NEW):
        return ExecutionEnd(is_running=not last.close_time)
    # The next execution starts a guard of its own, but it could be terminated before that.
    children = last.raw_description.pending_children
    is_guarded = any(c.workflow_type_name == names.GUARD_WORKFLOW and c.run_id for c in children)
    if not is_guarded and await _children_of(last):
        raise _not_yet("the run's next execution has no guard yet")
    return ExecutionEnd()


async def cancel_orphans(caller: Caller) -> list[WorkflowExecutionDescription]:
    """Cancel the children that a termination, a timeout or a reset has left.

    Return the caller's execution and those that have followed it.
    """
    executions: list[WorkflowExecutionDescription] = []
    following = caller.execution
    while following:
        handle = activity.client().get_workflow_handle(caller.id, run_id=following)
        executions.append(execution := await handle.describe())
        following = execution.raw_description.workflow_extended_info.reset_run_id
        if not following and execution.status == Status.CONTINUED_AS_NEW:
            try:
                await handle.result(follow_runs=False)
            except WorkflowContinuedAsNewError as rollover:
                following = rollover.new_execution_run_id
    if any(execution.status in (Status.TERMINATED, Status.TIMED_OUT) for execution in executions):
        orphans: set[str] = set()
        for execution in executions:
            if not execution.close_time:  # A reset to after a child's start keeps the child.
                orphans -= await _children_of(execution)
            elif await _has_run_code(execution):
                orphans |= await _children_of(execution)
        for orphan in orphans:
            await _cancel(orphan)
    return executions


async def _has_run_code(execution: WorkflowExecutionDescription) -> bool:
    """An execution that was closed before its first workflow task can answer no query."""
    handle = activity.client().get_workflow_handle(execution.id, run_id=execution.run_id)
    async for event in handle.fetch_history_events():
        if event.HasField("workflow_task_completed_event_attributes"):
            return True
    return False


def _not_yet(reason: str) -> ApplicationError:
    """A failure that only asks Temporal to run the activity again later."""
    return ApplicationError(reason, category=ApplicationErrorCategory.BENIGN)


async def _children_of(execution: WorkflowExecutionDescription) -> set[str]:
    handle = activity.client().get_workflow_handle(execution.id, run_id=execution.run_id)
    raw = await handle.query(names.CHILDREN_QUERY, result_type=RawValue, rpc_timeout=QUERY_TIMEOUT)
    return set(from_json(json_of(raw)))


async def _cancel(workflow_id: str) -> None:
    with unless_not_found():
        await activity.client().get_workflow_handle(workflow_id).cancel()


@contextmanager
def unless_not_found() -> Iterator[None]:
    """Leave the block if Temporal lacks the execution, or can't signal it because it has closed."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise

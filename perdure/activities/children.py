"""The activities that look after a run's child workflows, where Temporal no longer does."""

import asyncio
from datetime import timedelta
from typing import Any

from pydantic_core import from_json
from temporalio import activity
from temporalio.client import WorkflowExecutionDescription, WorkflowFailureError
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from perdure.protocol import names
from perdure.protocol.delegation import Caller, Delegation, Returned
from perdure.protocol.notifications import Ending
from perdure.protocol.payloads import json_of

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
        message = f"{work.workflow_id} is still running"
        raise ApplicationError(message, category=ApplicationErrorCategory.BENIGN) from None


async def cancel_orphans(_: Any, caller: Caller) -> Ending:
    """Cancel what an execution was waiting for when it was terminated, reset or timed out."""
    client, orphans = activity.client(), set[str]()
    execution = await client.get_workflow_handle(caller.id, run_id=caller.execution).describe()
    while execution.status in (Status.TERMINATED, Status.TIMED_OUT):
        orphans |= await _children_of(execution)
        if not (successor := execution.raw_description.workflow_extended_info.reset_run_id):
            break
        execution = await client.get_workflow_handle(caller.id, run_id=successor).describe()
    if orphans:
        # A reset to a point after a child's start keeps the child.
        latest = await client.get_workflow_handle(caller.id).describe()
        if latest.status in (Status.RUNNING, Status.CONTINUED_AS_NEW):
            orphans -= await _children_of(latest)
    for orphan in orphans:
        await _cancel(orphan)
    return Ending(is_running=not execution.close_time)


async def _children_of(execution: WorkflowExecutionDescription) -> set[str]:
    handle = activity.client().get_workflow_handle(execution.id, run_id=execution.run_id)
    raw = await handle.query(names.CHILDREN_QUERY, result_type=RawValue, rpc_timeout=QUERY_TIMEOUT)
    return set(from_json(json_of(raw)))


async def _cancel(workflow_id: str) -> None:
    try:
        await activity.client().get_workflow_handle(workflow_id).cancel()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise

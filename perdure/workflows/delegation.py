"""Running what a tool delegates: an activity, a workflow, or another agent."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic_core import from_json
from temporalio import exceptions, workflow
from temporalio.common import RawValue, RetryPolicy

from perdure.protocol import names
from perdure.protocol.approvals import ARGUMENT_BYTES
from perdure.protocol.delegation import (
    MAX_DELEGATED_BYTES,
    Assignment,
    Delegation,
    Report,
    Returned,
)
from perdure.protocol.payloads import pack
from perdure.protocol.updates import RunEvent
from perdure.protocol.values import code_span, plain, shorten
from perdure.workflows.budget import orders_for_sub_agent
from perdure.workflows.open_calls import OpenCall, SubAgent
from perdure.workflows.state import RunState

_WRAPPERS = (exceptions.ActivityError, exceptions.ChildWorkflowError)


async def delegate(
    state: RunState, call: OpenCall, work: Delegation, stopping: asyncio.Event
) -> Returned:
    queue = work.task_queue or workflow.info().task_queue
    call.delegated_to = f"the {work.kind} {work.name} on task queue {queue}"
    try:
        if work.kind == "agent":
            return await _run_agent(state, call, work, stopping)
        if work.kind == "activity":
            return _read(await _run_activity(call, work))
        return _read(await (await _start_child(call, work, work.name, work.arguments)))
    except exceptions.FailureError as error:
        return Returned(error=shorten(_explain(error.cause or error, work, queue), 10_000))


async def _run_activity(call: OpenCall, work: Delegation) -> RawValue:
    result: RawValue = await workflow.execute_activity(
        work.name,
        args=[pack(argument) for argument in work.arguments],
        result_type=RawValue,
        task_queue=work.task_queue,
        summary=code_span(call.summary, 120),
        # Not one timeout for it all, which an attempt whose worker was lost would use up.
        schedule_to_start_timeout=timedelta(seconds=work.seconds or 0),
        start_to_close_timeout=timedelta(seconds=work.seconds or 0),
        retry_policy=RetryPolicy(maximum_attempts=5 if work.retry_safe else 1),
    )
    return result


async def _start_child(
    call: OpenCall, work: Delegation, name: str, arguments: list[Any]
) -> workflow.ChildWorkflowHandle[Any, RawValue]:
    return await workflow.start_child_workflow(
        name,
        args=[pack(argument) for argument in arguments],
        id=work.workflow_id,
        result_type=RawValue,
        task_queue=work.task_queue,
        execution_timeout=timedelta(seconds=work.seconds) if work.seconds else None,
        cancellation_type=workflow.ChildWorkflowCancellationType.TRY_CANCEL,
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        static_summary=code_span(call.summary, 120),
    )


async def _run_agent(
    state: RunState, call: OpenCall, work: Delegation, stopping: asyncio.Event
) -> Returned:
    assert work.request and work.workflow_id
    call.sub_agent = agent = SubAgent(id=work.workflow_id)
    told = state.switches
    assignment = Assignment(request=work.request, orders=orders_for_sub_agent(state))
    child = await _start_child(call, work, names.RUN_WORKFLOW, [{"assigned": assignment.to_dict()}])
    try:
        while not child.done():
            if stopping.is_set():
                raise asyncio.CancelledError
            await workflow.wait_condition(
                lambda: child.done() or bool(agent.decisions) or state.switches != told  # noqa: B023
            )
            with suppress(exceptions.ApplicationError):  # It may just have ended.
                if agent.decisions:
                    await child.signal("approve", pack(agent.decisions.pop(0)))
                elif state.switches != told:
                    told = state.switches
                    await child.signal(names.ORDERS_SIGNAL, pack(orders_for_sub_agent(state)))
        await child
        return Returned(run_id=agent.id)
    finally:
        child.cancel()
        call.sub_agent, call.is_agent = None, False
        if agent.report:
            state.spent += agent.report.spent


def take_report(state: RunState, report: Report) -> None:
    """A report from a run that is no longer awaited is of no interest."""
    for call in state.calls:
        agent = call.sub_agent
        if not agent or agent.id != report.id:
            continue
        if agent.report and agent.report.number >= report.number:
            return
        status, known = report.status, {a.call_id for a in call.pending} & set(agent.announced)
        waiting = {approval.call_id for approval in status.pending_approvals}
        is_same_step = agent.report and agent.report.status.step == status.step
        agent.decided = [i for i in agent.decided if i in waiting] if is_same_step else []
        agent.report = report
        agent.announced = [a.call_id for a in call.pending if a.call_id in known]
        reason = f", for {status.waiting_for}" if status.state != "running" else ""
        progress = f"{status.agent} is {status.state} at step {status.step}"
        message = progress + (reason if status.waiting_for else "")
        state.announce(RunEvent(type="progress", run_id=report.id, message=message))


def announce_approvals(state: RunState) -> None:
    """Add as many of the sub-agents' new approvals to the events as one payload can take."""
    room = ARGUMENT_BYTES
    for call in state.calls:
        if not (agent := call.sub_agent):
            continue
        known = set(agent.announced)
        for approval in (a for a in call.pending if a.call_id not in known):
            if room <= 0:
                return
            event = RunEvent(type="approval", run_id=agent.id, approval=approval)
            state.events.append(event)
            agent.announced.append(approval.call_id)
            room -= len(event.to_json())


def _read(raw: RawValue | None) -> Returned:
    encoding = raw.payload.metadata.get("encoding", b"") if raw else b""
    if raw is None or encoding == b"binary/null":
        return Returned()
    if not encoding.startswith(b"json/"):
        return Returned(error=f"It ran, but its result is not JSON: {encoding!r}")
    try:
        value = plain(from_json(raw.payload.data))
    except ValueError as error:
        return Returned(error=f"It ran, but its result is not JSON: {error}")
    # As it will travel on, which can be several times the size at which it came.
    if (size := len(pack(value).payload.data)) > MAX_DELEGATED_BYTES:
        return Returned(error=f"It returned {size:,} bytes; the limit is {MAX_DELEGATED_BYTES:,}.")
    return Returned(value=value)


def _explain(error: BaseException, work: Delegation, queue: str) -> str:
    match error:
        case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START):
            return f"No worker on the task queue {queue} took {work.name} in {work.seconds:g} s."
        case exceptions.TimeoutError() if work.seconds:
            return f"{work.name} timed out after {work.seconds:g} s, and may have had its effect."
    # A workflow that fails because its activity did has the reason one level down.
    while isinstance(error, _WRAPPERS) and error.cause:
        error = error.cause
    if isinstance(error, exceptions.ApplicationError):
        return f"{error.type or 'Error'}: {error.message}"
    return f"{work.name} did not finish: {error}"

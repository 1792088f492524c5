"""The activity that calls a tool, and both ends of work that a tool hands to the workflow."""

import asyncio
import hashlib
import itertools
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from perdure.activities import results
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime, conversation
from perdure.activities.step import ResolvedAgent
from perdure.agents.context import ToolContext
from perdure.agents.delegates import Delegate
from perdure.agents.tool import Tool, full_name
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import PerdureError, explain
from perdure.protocol.history import (
    MAX_DELEGATED_BYTES,
    Delegation,
    Returned,
    ToolInput,
    ToolOutcome,
)
from perdure.protocol.messages import Message
from perdure.protocol.payloads import INLINE_BYTES, pack
from perdure.protocol.requests import Injection, Obstacle, parse
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError

STORE_RETRY_SECONDS = 1.0
SIGNAL_TIMEOUT = timedelta(seconds=5)


async def call_tool(runtime: Runtime, step: ToolInput) -> ToolOutcome:
    transcript = await runtime.store_of(step.store).transcripts.load(conversation(), step.head)
    asking = transcript.messages[-1]
    return await runtime.attempt(
        step,
        partial(_call_tool, runtime, step, asking),
        name=results.result_id(asking, step.index),
        resume_with=results.placeholders(asking),
        is_repeatable=step.retry_safe,
    )


async def _call_tool(
    runtime: Runtime, step: ToolInput, asking: Message, attempt: Attempt
) -> ToolOutcome:
    if not attempt.result:
        message = await _answer(runtime, attempt, step, asking)
        if isinstance(message, Delegation):
            return ToolOutcome(delegation=message)
        replaces = attempt.repeated or step.decision
        update = AgentResponseUpdate.from_message(message, "replace" if replaces else "append")
        await _commit_patiently(attempt, update, message)
    content = Message.model_validate_json(attempt.result or b"").contents[-1]
    if not isinstance(content, FunctionResultContent):
        return ToolOutcome()
    log.info("tool finished", tool=step.call.partition("(")[0], is_error=bool(content.exception))
    return ToolOutcome(result=preview(content.result), is_error=bool(content.exception))


async def _commit_patiently(attempt: Attempt, update: AgentResponseUpdate, result: Message) -> None:
    """A tool's result can't be had again, so this attempt keeps it while the store is away."""
    is_reported = False
    while True:
        try:
            return await attempt.commit(updates=[update], result=result)
        except StoreError as error:
            log.warning("holding a result until the store is back", error=error.message)
            obstacle = pack(Obstacle(reason=str(error)))
        if not is_reported:
            with suppress(RPCError):
                await _own_run().signal(names.OBSTACLE_SIGNAL, obstacle, rpc_timeout=SIGNAL_TIMEOUT)
                is_reported = True
        await asyncio.sleep(STORE_RETRY_SECONDS)


def _own_run() -> WorkflowHandle[Any, Any]:
    """The handle names no execution, since the run may roll over during the call."""
    return activity.client().get_workflow_handle(activity.info().workflow_id or "")


async def _answer(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message
) -> Message | Delegation:
    decision, calls = step.decision, asking.calls
    if decision and step.index >= len(calls):
        return results.decision_message(asking, step.index, decision)
    call = results.as_decided(calls[step.index], decision)
    if decision and not decision.approved:
        return results.result_message(asking, step.index, results.denied(call, decision), decision)
    result = (
        await result_of(runtime, call, step.returned)
        if step.returned
        else await _try(runtime, attempt, call, approved=decision is not None)
    )
    if isinstance(result, Delegation):
        return result
    if call is not calls[step.index]:
        result = results.with_edit(result, call)
    return results.result_message(asking, step.index, result, decision)


async def _try(
    runtime: Runtime, attempt: Attempt, call: FunctionCallContent, *, approved: bool
) -> FunctionResultContent | Delegation:
    """Whatever goes wrong with a tool is something to tell the model."""
    name = full_name(call.namespace, call.name)
    try:
        tools = await ResolvedAgent.of(runtime, attempt.request).functions(name)
    except PerdureError as error:
        untried = f"{results.NOT_RUN} {error.message}"
        return results.failed(call, untried if attempt.number == 1 else results.OUTCOME_UNKNOWN)
    tool = tools.get(name)
    is_harmless = tool and (tool.retry_safe or isinstance(tool, Delegate))
    if attempt.number > (MAX_LOST_ATTEMPTS if is_harmless else 1):
        return results.failed(call, results.OUTCOME_UNKNOWN)
    if tool is None:
        known = ", ".join(tools) or "none"
        return results.failed(call, f"There is no tool {call.name!r}. The tools are: {known}.")
    # A deploy may have come between the plan and the call.
    if not approved and await tool.needs_approval(call):
        return results.failed(call, f"{tool.name} needs approval now, and was not run. Call again.")
    with runtime.telemetry.tool_call(attempt.request.agent, tool.name, call) as seen:
        seen.finish(result := await _run(runtime, attempt, tool, call))
    return result


async def _run(
    runtime: Runtime, attempt: Attempt, tool: Tool[..., Any], call: FunctionCallContent
) -> FunctionResultContent | Delegation:
    try:
        bound = tool.bind(call.parse_arguments())
    except Exception as error:
        return results.failed(call, f"Invalid arguments for {tool.name}: {explain(error)}")

    # As a task of its own, a tool that ignores cancellation can't hold the step up.
    task: asyncio.Future[Any] = asyncio.ensure_future(bound(_context(runtime, attempt, call)))
    try:
        await asyncio.wait([task], timeout=tool.timeout)
    finally:
        timed_out = task.cancel()
    if timed_out:
        reason = f"{tool.name} timed out after {tool.timeout:g} s, and may have had its effect."
        return results.failed(call, reason)
    if isinstance(tool, Delegate) and not task.exception():
        return await prepare(runtime, attempt, call, task.result())
    try:
        return results.succeeded(call, task.result())
    except Exception as error:
        log.warning("tool raised", tool=tool.name, exc_info=True)
        reason = error.message if isinstance(error, PerdureError) else str(error)
        return results.failed(call, f"{type(error).__name__}: {reason}")


def _context(runtime: Runtime, attempt: Attempt, call: FunctionCallContent) -> ToolContext:
    run_id, key, numbers = activity.info().workflow_id or "", attempt.writer.key, itertools.count(1)

    async def inject(input: object, mode: str) -> None:
        # The id makes the message of a tool that runs again a resend.
        injection = parse(Injection, {"input": input, "mode": mode, "id": f"{key}-{next(numbers)}"})
        if len(injection.to_json()) > INLINE_BYTES:
            injection.input = await runtime.store.upload(attempt.writer.conversation, [injection])
        await handle.signal("inject", pack(injection))

    handle = _own_run()
    loop = asyncio.get_running_loop()
    return ToolContext(run_id, call.call_id, attempt.request.context, key, inject, loop)


INLINE_TASK_BYTES = 8000
MAX_ID_BYTES = 255
"""The least that Temporal servers allow. A longer id would fail the workflow task forever."""


async def prepare(
    runtime: Runtime, attempt: Attempt, call: FunctionCallContent, work: Delegation
) -> Delegation | FunctionResultContent:
    if work.kind != "wait":
        work.workflow_id = _child_id(call, attempt)
    if request := work.request:
        await runtime.store.adopt(conversation(), conversation(work.workflow_id))
        if len(request.to_json()) > INLINE_TASK_BYTES:
            task = [Injection(input=request.input)]
            request.input = await runtime.store.upload(conversation(work.workflow_id), task)
        request.context = attempt.request.context
    if (size := len(work.to_json())) > MAX_DELEGATED_BYTES:
        limit = f"the limit is {MAX_DELEGATED_BYTES:,}"
        return results.failed(call, f"The arguments take {size:,} bytes; {limit}.")
    return work


def _child_id(call: FunctionCallContent, attempt: Attempt) -> str:
    """It depends on the execution, so that a call gets a new child after a reset."""
    digest = hashlib.sha256(f"{attempt.writer.execution}/{attempt.writer.key}".encode()).hexdigest()
    whole = f"{activity.info().workflow_id}.{call.name}-{digest[:14]}"
    return whole.encode()[-MAX_ID_BYTES:].decode(errors="ignore")


async def result_of(
    runtime: Runtime, call: FunctionCallContent, returned: Returned
) -> FunctionResultContent:
    if returned.error:
        return results.failed(call, returned.error)
    if returned.run_id:
        messages = await runtime.store.transcript(conversation(returned.run_id))
        return results.succeeded(call, AgentResponse(messages=messages).answer)
    return results.succeeded(call, returned.value)

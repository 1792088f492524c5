"""The activity that calls a tool, and takes what comes back from work that was done elsewhere."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from temporalio.service import RPCError

from perdure.activities import background, results
from perdure.activities.invocation import Invocation
from perdure.activities.runtime import Runtime
from perdure.activities.tool_context import own_run
from perdure.agents.external import WrongAnswer
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.content import FunctionResultContent
from perdure.protocol.history import Delegation, ToolInput, ToolOutcome
from perdure.protocol.messages import Message, result_mark
from perdure.protocol.payloads import pack
from perdure.protocol.requests import Obstacle
from perdure.protocol.status import ARGUMENT_BYTES, PendingCall, fit
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview, shorten
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError

STORE_RETRY_SECONDS = 1.0
SIGNAL_TIMEOUT = timedelta(seconds=5)


async def call_tool(
    runtime: Runtime, step: ToolInput, started: Awaitable[Message | Delegation] | None = None
) -> ToolOutcome:
    """A read-only call may have `started` before it had a claim."""
    try:
        return await runtime.attempt(
            step,
            partial(_call_tool, runtime, step, started),
            name=results.step_name(step.result_id, step.background, step.is_answer),
            is_repeatable=step.retry_safe or step.is_answer,
            background=step.background,
        )
    except WrongAnswer as error:
        return ToolOutcome(problem=shorten(str(error), 500))


async def _call_tool(
    runtime: Runtime,
    step: ToolInput,
    started: Awaitable[Message | Delegation] | None,
    attempt: Attempt,
) -> ToolOutcome:
    asking = await attempt.message(step.head)
    if not attempt.result:
        message = await (started or result_of(runtime, attempt, step, asking))
        if isinstance(message, Delegation):
            return ToolOutcome(delegation=message)
        await _commit_patiently(attempt, _updates(attempt, step, asking, message), message)
    stored = Message.model_validate_json(attempt.result or b"")
    return await _outcome(runtime, attempt, step, asking, stored)


async def result_of(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message
) -> Message | Delegation:
    decision, calls = step.decision, asking.calls
    if decision and step.index >= len(calls):
        return results.decision_message(asking, step.index, decision)
    call = results.as_decided(calls[step.index], decision)
    if decision and not decision.approved:
        return results.result_message(asking, step.index, results.denied(call, decision), decision)
    invocation = Invocation(runtime, attempt, step, asking, call)
    result = await invocation.make()
    if isinstance(result, Delegation):
        return result
    # A result that is the run's answer takes no note for the model.
    if call is not calls[step.index] and "ends_run" not in invocation.marks:
        result = results.with_edit(result, call)
    message = results.result_message(asking, step.index, result, decision)
    message.additional_properties = {"core": invocation.marks} if invocation.marks else {}
    return message


def _updates(
    attempt: Attempt, step: ToolInput, asking: Message, result: Message
) -> list[AgentResponseUpdate]:
    if result_mark(result, "waits"):
        pending = _pending(step, asking, result, ARGUMENT_BYTES)
        return [AgentResponseUpdate(event=RunEvent(type="pending_call", call=pending))]
    if step.background:  # Its result reaches the stream as input.
        return []
    replaces = attempt.repeated or step.decision or step.is_external
    return [AgentResponseUpdate.from_message(result, "replace" if replaces else "append")]


async def _commit_patiently(
    attempt: Attempt, updates: list[AgentResponseUpdate], result: Message
) -> None:
    """A tool's result can't be had again, so this attempt keeps it while the store is away."""
    is_reported = False
    while True:
        try:
            return await attempt.commit(updates=updates, result=result)
        except StoreError as error:
            log.warning("holding a result until the store is back", error=error.message)
            obstacle = pack(Obstacle(reason=str(error)))
        if not is_reported:
            with suppress(RPCError):
                await own_run().signal(names.OBSTACLE_SIGNAL, obstacle, rpc_timeout=SIGNAL_TIMEOUT)
                is_reported = True
        await asyncio.sleep(STORE_RETRY_SECONDS)


async def _outcome(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message, stored: Message
) -> ToolOutcome:
    """What the stored result means for the workflow."""
    if waits := result_mark(stored, "waits"):
        # The workflow keeps the arguments of all waiting calls, so they share one payload's room.
        sharers = background.MAX_RUNNING if step.background else len(asking.calls)
        pending = _pending(step, asking, stored, ARGUMENT_BYTES // sharers)
        return ToolOutcome(waits=pending, seconds=waits.get("seconds"))
    outcome = report(step, stored)
    if step.background:
        outcome.injection = await background.delivery(runtime, attempt, step.result_id)
    elif cancelled := result_mark(stored, "cancels"):
        await attempt.revoke(results.step_name(cancelled, background=True))
        outcome.cancels = cancelled
    return outcome


def report(step: ToolInput, result: Message) -> ToolOutcome:
    """Log that a call has finished, and return what the workflow learns of its result."""
    if not isinstance(content := result.contents[-1], FunctionResultContent):
        return ToolOutcome()
    log.info("tool finished", tool=step.call.partition("(")[0], is_error=bool(content.exception))
    outcome = ToolOutcome(result=preview(content.result), is_error=bool(content.exception))
    if not step.background:
        outcome.agent = (result_mark(result, "handoff") or {}).get("to")
        outcome.ends_run = bool(result_mark(result, "ends_run"))
    return outcome


def _pending(step: ToolInput, asking: Message, result: Message, room: int) -> PendingCall:
    call = results.as_decided(asking.calls[step.index], step.decision)
    flags = {name: on for name, on in result_mark(result, "waits").items() if name != "seconds"}
    pending = PendingCall(**results.described(call), **flags)
    return fit([pending], room)[0]

"""The activity that calls a tool, and takes what comes back from work that was done elsewhere."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from perdure.activities.runtime import Runtime
from perdure.activities.tools import background, results
from perdure.activities.tools.approvals import have_same_arguments
from perdure.activities.tools.call_files import CallFiles
from perdure.activities.tools.invocation import Invocation
from perdure.activities.tools.outages import patiently
from perdure.agents.external import WrongAnswer
from perdure.log import log
from perdure.protocol import marks
from perdure.protocol.activity_io import Delegation, ToolInput, ToolOutcome
from perdure.protocol.content import (
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.previews import lead_to
from perdure.protocol.status import ARGUMENT_BYTES, LATE_REQUEST, PendingCall, fit
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview, shorten
from perdure.store.attempts import Attempt
from perdure.store.calls import CallNotes, Child, LateRequest

Progress = Message | Delegation | LateRequest
"""How far an attempt gets: to a result, to work for the workflow, or to a request for approval."""


async def call_tool(
    runtime: Runtime, step: ToolInput, started: Awaitable[Progress] | None = None
) -> ToolOutcome:
    """Claim a call and make it. A read-only one may have `started` before it had a claim."""
    is_denied = step.decision is not None and not step.decision.approved
    try:
        return await runtime.attempt(
            step,
            partial(_call_tool, runtime, step, started),
            name=results.step_name(step.result_id, step.background, step.is_answer),
            is_repeatable=step.retry_safe or step.is_answer or step.detaches or is_denied,
            background=step.background,
        )
    except WrongAnswer as error:
        return ToolOutcome(problem=shorten(str(error), 500))


async def _call_tool(
    runtime: Runtime,
    step: ToolInput,
    started: Awaitable[Progress] | None,
    attempt: Attempt,
) -> ToolOutcome:
    asking = await attempt.message(step.head)
    is_reused = attempt.result is not None
    if not is_reused:
        async with CallFiles(runtime, attempt, step, asking) as files:
            progress = await (started or _progress(runtime, attempt, step, asking, files))
            if isinstance(progress, LateRequest):
                return await _ask(attempt, step, asking, progress)
            if isinstance(progress, Delegation):
                return await _delegate(attempt, step, progress)
            updates = _updates(attempt, step, asking, progress)
            await patiently(
                partial(attempt.commit, updates=updates, result=progress, snapshot=files.saved)
            )
    stored = Message.model_validate_json(attempt.result or b"")
    if is_reused and marks.WAITS.of(stored):  # Its answer may have come before a reset.
        [whole] = await results.load(attempt, [step.result_id], background=step.background)
        stored = whole.message or stored
    if is_reused and attempt.past.was_reset:  # The stream may have started over.
        await attempt.commit(updates=_updates(attempt, step, asking, stored))
    return await _outcome(runtime, attempt, step, asking, stored)


async def result_of(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message
) -> Progress:
    """Make a read-only call that has no claim yet."""
    async with CallFiles(runtime, attempt, step, asking) as files:
        return await _progress(runtime, attempt, step, asking, files)


async def _progress(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message, files: CallFiles
) -> Progress:
    decision, calls = step.decision, asking.calls
    if decision and step.index >= len(calls):
        return results.decision_message(asking, step.index, decision)
    call, notes = calls[step.index], await _notes_of(attempt, step)
    invocation = Invocation(runtime, attempt, step, asking, notes, files)
    result = await invocation.make()
    if not isinstance(result, FunctionResultContent):
        return result
    given = invocation.consent.given
    is_edited = not have_same_arguments(given, call) and not (decision and not decision.approved)
    # A result that is the run's answer takes no note for the model.
    if is_edited and not marks.ENDS_RUN.found_in(invocation.additional_properties):
        result = results.with_edit(result, given)
    message = results.result_message(asking, step.index, result, invocation.consent.record)
    message.additional_properties = invocation.additional_properties
    return message


async def _notes_of(attempt: Attempt, step: ToolInput) -> CallNotes:
    """Read the step's notes. An answer's step needs those of its call, for a late decision."""
    if not (step.is_answer and step.decision and step.decision.call_id.startswith(LATE_REQUEST)):
        return await attempt.notes()
    name = results.step_name(step.result_id, step.background)
    return (await attempt.results([name]))[name].notes


async def _ask(
    attempt: Attempt, step: ToolInput, asking: Message, late: LateRequest
) -> ToolOutcome:
    """Store and publish a late request, and have the workflow wait for its decision."""
    earlier, approval = (await attempt.notes()).late, late.plan.approval
    assert approval
    event = RunEvent(type="approval", approval=fit([approval])[0])
    is_new = not earlier or earlier.request.id != late.request.id or attempt.replaced
    updates = [AgentResponseUpdate(event=event, contents=[late.request])] if is_new else []
    await attempt.commit(updates=updates, notes=CallNotes(late=late))
    [approval] = fit([approval], _room(step, asking))
    plan = late.plan.model_copy(update={"approval": approval})
    return ToolOutcome(is_error=True, asks=plan, lead=lead_to(step.head or "", asking))


async def _delegate(attempt: Attempt, step: ToolInput, work: Delegation) -> ToolOutcome:
    """Note the child workflow before it starts, so that it can be found after a reset."""
    if not work.workflow_id:
        return ToolOutcome(delegation=work)
    notes, is_agent = await attempt.notes(), work.kind == "agent"
    # The workflow's own prefix is the call's position, which only these calls can have alone.
    is_first = attempt.first_offset == 1 and (step.step == 1 or step.background)
    if is_agent and not (is_first and notes == CallNotes()):
        work.prefix = f"{step.index}-{work.workflow_id[-8:]}."
    is_unsafe = not (is_agent or work.retry_safe)
    notes.child = Child(id=work.workflow_id, is_agent=is_agent, is_unsafe=is_unsafe)
    await attempt.commit(notes=notes)
    return ToolOutcome(delegation=work)


def _updates(
    attempt: Attempt, step: ToolInput, asking: Message, result: Message
) -> list[AgentResponseUpdate]:
    if marks.WAITS.of(result):
        pending = _pending(asking.calls[step.index], result, ARGUMENT_BYTES)
        return [AgentResponseUpdate(event=RunEvent(type="pending_call", call=pending))]
    if step.background:  # Its result reaches the stream as input.
        return []
    replaces = attempt.result or attempt.past.repeated or step.decision or step.is_external
    return [AgentResponseUpdate.from_message(result, "replace" if replaces else "append")]


async def _outcome(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message, stored: Message
) -> ToolOutcome:
    """What the stored result means for the workflow."""
    if waits := marks.WAITS.of(stored):
        pending = _pending(asking.calls[step.index], stored, _room(step, asking))
        return ToolOutcome(waits=pending, seconds=waits.get("seconds"))
    outcome = report(step, stored)
    if step.background:
        outcome.injection = await background.delivery(runtime, attempt, step.result_id)
    elif cancelled := marks.CANCELS.of(stored):
        await attempt.revoke(results.step_name(cancelled, background=True))
        outcome.cancels = cancelled
    return outcome


def report(step: ToolInput, result: Message) -> ToolOutcome:
    """Log that a call has finished, and return what the workflow learns of its result."""
    if not isinstance(content := result.contents[-1], FunctionResultContent):
        return ToolOutcome()
    log.info("tool finished", tool=step.call.partition("(")[0], is_error=bool(content.exception))
    outcome = ToolOutcome(result=preview(content.result), is_error=bool(content.exception))
    outcome.notices = marks.NOTICES.of(result) or []
    if not step.background:
        outcome.agent = handoff["to"] if (handoff := marks.HANDOFF.of(result)) else None
        outcome.ends_run = bool(marks.ENDS_RUN.of(result))
    return outcome


def _room(step: ToolInput, asking: Message) -> int:
    """This call's share of the bytes that the workflow keeps of waiting calls' arguments."""
    return ARGUMENT_BYTES // (background.MAX_RUNNING if step.background else len(asking.calls))


def _pending(call: FunctionCallContent, result: Message, room: int) -> PendingCall:
    """Describe a call that waits for an answer, with the arguments that were approved."""
    for content in result.contents:
        if isinstance(content, FunctionApprovalResponseContent):
            call = content.function_call
    waits = marks.WAITS.of(result) or {}
    flags: dict[str, Any] = {name: on for name, on in waits.items() if name != "seconds"}
    pending = PendingCall(**results.described(call), **flags)
    return fit([pending], room)[0]

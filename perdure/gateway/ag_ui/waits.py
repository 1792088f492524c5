"""What a run waits for as an AG-UI outcome, and a client's replies to that."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

from ag_ui import core as ag
from pydantic import BaseModel, Field, StrictBool
from pydantic_core import to_json

from perdure.gateway.ag_ui.messages import Thread
from perdure.gateway.threads.events import Ask, Waiting
from perdure.gateway.threads.session import MAY_HAVE_RUN
from perdure.protocol.errors import invalid_input
from perdure.protocol.status import PendingCall, RunStatus

CANCELLED = "The user dismissed this request."


class Approval(BaseModel):
    """The payload that resolves an approval."""

    approved: StrictBool
    reason: str | None = None
    arguments: dict[str, Any] | None = Field(None, alias="editedArgs")


def outcome(end: Waiting, thread: Thread) -> ag.RunFinishedOutcome:
    """Return the outcome of a response that ends because the run waits.

    An outcome has either calls to run or interrupts. The calls go first, since they need no person.
    A client runs the open calls of a `success` that lists none, so taken ones are interrupts.
    """
    if end.handed:
        ids = [thread.call_id(call.call_id) for call in end.handed]
        return ag.RunFinishedSuccessOutcome(pending_tool_call_ids=ids)
    interrupts = [interrupt_for(pending, thread) for pending in (*end.requests, *end.taken)]
    return ag.RunFinishedInterruptOutcome(interrupts=interrupts)


def decisions(
    entries: list[ag.ResumeEntry], status: RunStatus, thread: Thread
) -> Iterator[dict[str, Any]]:
    """Yield the fields of a `Decision` for each entry whose approval is still open."""
    waiting = {_interrupt_id(each, thread): each.call_id for each in status.pending_approvals}
    for entry in entries:
        if call_id := waiting.get(entry.interrupt_id):
            approval = Approval.model_validate({"approved": False, "reason": CANCELLED})
            if entry.status == "resolved":
                with invalid_input(f"the payload for the interrupt {entry.interrupt_id!r}"):
                    approval = Approval.model_validate(entry.payload, extra="forbid")
            yield {"call_id": call_id, **approval.model_dump(exclude_none=True)}


def answers(
    entries: list[ag.ResumeEntry], status: RunStatus, thread: Thread, client_tools: Collection[str]
) -> Iterator[dict[str, Any]]:
    """Yield the fields of an `Answer` for each entry whose question or call is still open."""
    calls = (call for call in status.pending_calls if call.is_question or call.name in client_tools)
    waiting = {_interrupt_id(call, thread): call for call in calls}
    for entry in entries:
        if call := waiting.get(entry.interrupt_id):
            if entry.status == "resolved":
                yield {"call_id": call.call_id, "result": entry.payload}
            else:
                error = CANCELLED if call.is_question else f"{CANCELLED} {MAY_HAVE_RUN}"
                yield {"call_id": call.call_id, "error": error}


def results(
    messages: list[ag.Message], status: RunStatus, thread: Thread, client_tools: Collection[str]
) -> Iterator[tuple[str, ag.ToolMessage]]:
    """Yield the client's results of the calls that still wait, each with the run's id for it."""
    waiting = _for_client(status, thread, client_tools)
    for message in messages:
        if isinstance(message, ag.ToolMessage) and message.tool_call_id in waiting:
            yield waiting.pop(message.tool_call_id), message


def _for_client(status: RunStatus, thread: Thread, tools: Collection[str]) -> dict[str, str]:
    """Return the run's id for each call of a front-end tool, by the client's."""
    ids = (call.call_id for call in status.pending_calls if call.name in tools)
    return {thread.call_id(id): id for id in ids if id in thread.calls}


def _interrupt_id(pending: Ask, thread: Thread) -> str:
    """Name all that was asked, so that a stale client can't decide a later call."""
    asked = to_json([pending.name, pending.arguments, pending.expires_at])
    return f"{thread.call_id(pending.call_id)}:{hashlib.sha256(asked).hexdigest()[:12]}"


def interrupt_for(pending: Ask, thread: Thread) -> ag.Interrupt:
    call = thread.calls.get(pending.call_id)  # A sub-agent's call is in none of the messages.
    interrupt = ag.Interrupt(
        id=_interrupt_id(pending, thread),
        reason="tool_call" if call else "confirmation",
        message=f"Allow the call of {pending.name}?",
        tool_call_id=call.id if call else None,
        response_schema=Approval.model_json_schema(),
        expires_at=pending.expires_at.isoformat() if pending.expires_at else None,
        metadata=pending.to_dict(),
    )
    if isinstance(pending, PendingCall) and pending.is_question:
        interrupt.reason = "input_required"
        interrupt.message = str(pending.arguments.get("question", ""))
        interrupt.response_schema = {"type": "string"}
    elif isinstance(pending, PendingCall):
        interrupt.reason = "perdure:handed_over"
        interrupt.message = f"The call of {pending.name} has been started, and has no result yet."
        interrupt.response_schema = None
    return interrupt

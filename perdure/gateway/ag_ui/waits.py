"""What a run waits for as an AG-UI outcome, and a client's replies to that."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

from ag_ui import core as ag
from pydantic import BaseModel, Field, StrictBool
from pydantic_core import to_json

from perdure.gateway.ag_ui.thread import Thread
from perdure.gateway.chat.session import MAY_HAVE_RUN
from perdure.protocol.errors import invalid_input
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus

CANCELLED = "The user dismissed this request."


class Approval(BaseModel):
    """The payload that resolves an approval."""

    approved: StrictBool
    reason: str | None = None
    arguments: dict[str, Any] | None = Field(None, alias="editedArgs")


def interrupts(status: RunStatus, thread: Thread) -> list[ag.Interrupt]:
    """The approvals and the questions that wait for a person."""
    return [_interrupt(pending, thread) for pending in _for_people(status)]


def handover(
    calls: list[PendingCall], claimed: Collection[str], thread: Thread
) -> ag.RunFinishedOutcome:
    """How a response ends at calls of front-end tools, of which this client may run the `claimed`.

    A client runs the open calls of a `success` that lists none, so the others are interrupts.
    """
    if claimed:
        return ag.RunFinishedSuccessOutcome(
            pending_tool_call_ids=list(map(thread.call_id, claimed))
        )
    return ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(call, thread) for call in calls])


def decisions(
    entries: list[ag.ResumeEntry], status: RunStatus, thread: Thread
) -> Iterator[dict[str, Any]]:
    """The fields of a `Decision` for each entry whose approval is still open."""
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
    """The fields of an `Answer` for each entry whose question or front-end call is still open."""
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
    """The client's results of calls that still wait for them, each with the run's id for it."""
    waiting = _for_client(status, thread, client_tools)
    for message in messages:
        if isinstance(message, ag.ToolMessage) and message.tool_call_id in waiting:
            yield waiting.pop(message.tool_call_id), message


def _for_people(status: RunStatus) -> list[PendingApproval | PendingCall]:
    return [*status.pending_approvals, *(call for call in status.pending_calls if call.is_question)]


def _for_client(status: RunStatus, thread: Thread, tools: Collection[str]) -> dict[str, str]:
    """The calls of front-end tools: the run's id for each, by the client's."""
    ids = (call.call_id for call in status.pending_calls if call.name in tools)
    return {thread.call_id(id): id for id in ids if id in thread.calls}


def _interrupt_id(pending: PendingApproval | PendingCall, thread: Thread) -> str:
    """It names all that was asked, so that a stale client can't decide a later call."""
    asked = to_json([pending.name, pending.arguments, pending.expires_at])
    return f"{thread.call_id(pending.call_id)}:{hashlib.sha256(asked).hexdigest()[:12]}"


def _interrupt(pending: PendingApproval | PendingCall, thread: Thread) -> ag.Interrupt:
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

"""What a run does with signals and updates."""

from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol import names
from perdure.protocol.approvals import DecisionReceipt
from perdure.protocol.controls import Decision, Pause, Resume
from perdure.protocol.delegation import Orders, Report
from perdure.protocol.errors import PerdureError
from perdure.protocol.payloads import unpack
from perdure.protocol.requests import Injection, Receipt
from perdure.protocol.values import preview
from perdure.workflows.arguments import read_argument
from perdure.workflows.delegation import take_report
from perdure.workflows.loop import Loop
from perdure.workflows.open_calls import awaiting, check_decision
from perdure.workflows.waiting import until

EARLY_DECISION = timedelta(seconds=15)
"""Subscribers see a call before the run does: a moment before, or a lost worker's timeout."""


async def signal(loop: Loop, name: str, arguments: Sequence[RawValue]) -> None:
    state, now = loop.state, workflow.now()
    match name:
        case "inject":
            state.accept(read_argument(Injection, arguments))
        case "approve":
            await _decide(loop, read_argument(Decision, arguments))
        case "pause":
            read_argument(Pause, arguments)
            state.park(now)
        case "resume":
            state.resume(now, read_argument(Resume, arguments))
        case names.REPORT_SIGNAL:
            take_report(state, unpack(arguments[0], Report))
        case names.ORDERS_SIGNAL if state.orders:
            state.orders = orders = unpack(arguments[0], Orders)
            state.park(now) if orders.paused else state.resume(now, Resume())
        case _:
            known = "`inject`, `approve`, `pause` or `resume`"
            raise PerdureError("invalid_input", f"there is no such signal; send {known}")


def check_update(loop: Loop, name: str, arguments: Sequence[RawValue]) -> Injection | Decision:
    if name == "send":
        return read_argument(Injection, arguments)
    if name != "decide":
        raise PerdureError("invalid_input", "there is no such update; use `send` or `decide`")
    decision = read_argument(Decision, arguments)
    if not loop.is_calling_model:
        check_decision(loop.state.calls, decision)
    return decision


async def update(loop: Loop, request: Injection | Decision) -> Receipt | DecisionReceipt:
    if isinstance(request, Decision):
        await _decide(loop, request)
        return DecisionReceipt(call_id=request.call_id, approved=request.approved)
    # Temporal applies a resent update again after a rollover. The store then knows its id.
    if not request.id and (info := workflow.current_update_info()):
        request.id = preview(info.id)
    return Receipt(id=loop.state.accept(request), queued=loop.state.inbox.waiting)


async def _decide(loop: Loop, decision: Decision) -> None:
    state = loop.state
    await until(
        lambda: not loop.is_calling_model or awaiting(state.calls, decision.call_id),
        workflow.now() + EARLY_DECISION,
        "a decision for a call that the run has not seen yet",
    )
    check_decision(state.calls, decision).take(decision)

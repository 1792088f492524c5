"""Handing a run on to its next execution.

The loop rolls over between activities, where that costs least. Messages can fill a history while
the loop waits, so a second task rolls over whenever that becomes urgent. The work in flight goes
on, and the next execution takes its results.
"""

from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol.payloads import pack
from perdure.protocol.status import ARGUMENT_BYTES
from perdure.temporal.internals import apply_continue_as_new
from perdure.workflows.shedding import fits, shed
from perdure.workflows.state import RunState
from perdure.workflows.versions import Patch


def continue_as_new(state: RunState) -> NoReturn:
    # The next execution has no summary, so the memo names its agent.
    memo = {name: RawValue(value) for name, value in workflow.info().raw_memo.items()}
    memo["agent"] = pack(state.agent)
    workflow.continue_as_new(pack({"carried": state.to_dict()}), memo=memo)


def force(state: RunState) -> None:
    """Continue as new from a task beside the loop, and leave the work in flight."""
    state.carried = True
    try:
        continue_as_new(state)
    except workflow.ContinueAsNewError as error:
        apply_continue_as_new(error)


def to_carry(state: RunState) -> RunState | None:
    """The state as a rollover hands it on, or None while it is too large for that."""
    if fits(state):
        return state
    if Patch.BOUND_STATE.applies_from_now():
        return shed(state)
    reports = [agent.report for agent in state.sub_agents if agent.report]
    for report in reports:
        report.status = report.status.fitted(ARGUMENT_BYTES // len(reports))
    return state if fits(state) else None

"""Handing a run on to its next execution.

The loop rolls over between activities, where that costs least. Messages can fill a history while
the loop waits, so a second task rolls over whenever that becomes urgent. The work in flight goes
on, and the next execution takes its results.
"""

from collections.abc import Callable
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol.payloads import MAX_PAYLOAD_BYTES, pack
from perdure.protocol.status import ARGUMENT_BYTES
from perdure.temporal.internals import apply_continue_as_new
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.state import RunState
from perdure.workflows.versions import Patch
from perdure.workflows.waiting import until


def continue_as_new(state: RunState) -> NoReturn:
    _make_fit(state)  # Sub-agents in the background go on across any rollover.
    # The next execution has no summary, so the memo names its agent.
    memo = {name: RawValue(value) for name, value in workflow.info().raw_memo.items()}
    memo["agent"] = pack(state.agent)
    workflow.continue_as_new(pack({"carried": state.to_dict()}), memo=memo)


async def force_when(is_due: Callable[[], bool], state: RunState, runner: ActivityRunner) -> None:
    """Roll over as soon as it `is_due`, whatever the run is waiting for."""
    too_large_at = 0

    def is_ready() -> bool:
        is_free = not (runner.pinned or runner.has_rolled_over) and workflow.all_handlers_finished()
        return is_free and is_due() and _history_length() > too_large_at

    while True:
        await until(is_ready, None, "")
        if not is_ready():  # Another task has run since the condition held.
            continue
        if not Patch.CARRY_WORK.applies():
            return
        if _make_fit(state):
            break
        too_large_at = _history_length()
    state.carried = runner.has_rolled_over = True
    try:
        continue_as_new(state)
    except workflow.ContinueAsNewError as error:
        apply_continue_as_new(error)


def _make_fit(state: RunState) -> bool:
    """Drop the arguments in reports if the state is too large. Return whether it fits a payload."""
    if len(state.to_json()) > MAX_PAYLOAD_BYTES:
        reports = [agent.report for agent in state.sub_agents if agent.report]
        for report in reports:
            report.status = report.status.fitted(ARGUMENT_BYTES // len(reports))
    return len(state.to_json()) <= MAX_PAYLOAD_BYTES


def _history_length() -> int:
    return workflow.info().get_current_history_length()

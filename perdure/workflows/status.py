"""A run's state as callers and operators see it."""

from dataclasses import dataclass
from datetime import datetime

from perdure.protocol.errors import Failure
from perdure.protocol.status import RunStatus, SubAgentStatus, fit
from perdure.protocol.updates import RunEvent
from perdure.protocol.values import shorten
from perdure.workflows.limits import awaits_budget
from perdure.workflows.open_calls import OpenCall, pending_approvals, pending_calls
from perdure.workflows.state import RunState

MAX_PENDING = 500


@dataclass(frozen=True)
class Phase:
    """The `name` of a run's state, such as `waiting`, and the `reason` for which it waits."""

    name: str
    reason: str | None = None
    error: Failure | None = None


def phase_of(state: RunState, obstacle: str | None) -> Phase:
    if obstacle:
        return Phase("retrying", obstacle)
    if state.parked:
        failure = state.parked.failure
        cause = f"{failure.kind}: {shorten(failure.message, 200)}" if failure else "a pause"
        return Phase("paused", f"resume, after {cause}", failure)
    phases = [_phase_of_call(call) for call in state.calls]
    # While the model has work, the background shows only if it needs somebody.
    shown = ["waiting"]
    if retry := state.retry:
        phases.append(Phase("retrying", f"{retry.reason} (due {time_text(retry.until)})"))
    elif awaits_budget(state):
        phases.append(Phase("running", "budget that other agents have claimed"))
        shown.append("paused")  # Only a resume frees what a paused sub-agent has claimed.
    background = [_phase_of_call(call) for call in state.background]
    phases += [phase for phase in background if phase.name in shown or not state.has_work]
    for name in ("waiting", "paused", "retrying", "running", "sleeping"):
        if found := [phase for phase in phases if phase.name == name]:
            more = f" and {len(found) - 1} more" if len(found) > 1 else ""
            return Phase(name, f"{found[0].reason}{more}", found[0].error)
    return Phase("running")


def _phase_of_call(call: OpenCall) -> Phase:
    if call.is_undecided:
        return Phase("waiting", f"approval of {call.summary}")
    if call.waits and not call.answered:
        return Phase("waiting", f"the answer to {call.summary}")
    if call.wake_at:
        return Phase("sleeping", f"{call.summary}, until {time_text(call.wake_at)}")
    if call.sub_agent and call.sub_agent.report:
        status = call.sub_agent.report.status
        is_waiting = call.pending or call.pending_calls
        if is_waiting or status.state in ("paused", "retrying", "sleeping"):
            name = "waiting" if is_waiting else status.state
            return Phase(name, shorten(f"{status.agent}: {status.waiting_for}", 400), status.error)
    place = f", as {call.delegated_to}" if call.delegated_to else ""
    return Phase("running", f"{call.summary}{', in the background' if call.origin else place}")


def status_of(state: RunState, phase: Phase) -> RunStatus:
    reports = [agent.report for agent in state.sub_agents if agent.report]
    return RunStatus(
        state=phase.name,
        agent=state.agent or None,
        step=state.step,
        **state.total_spent.totals(),
        waiting_for=phase.reason,
        pending_approvals=fit(pending_approvals(state.open_calls)[:MAX_PENDING]),
        pending_calls=fit(pending_calls(state.open_calls)[:MAX_PENDING]),
        queued=state.inbox.waiting,
        sub_agents=[
            SubAgentStatus(id=r.id, agent=r.status.agent, state=r.status.state, step=r.status.step)
            for r in reports
        ],
        notices=state.notices,
        error=phase.error and phase.error.brief(),
    )


def summary_of(event: RunEvent) -> str:
    """One line for the UI's timeline, such as `paused: quota: …`."""
    waiting = event.approval or event.call
    subject = waiting.name if waiting else event.message
    return ": ".join(filter(None, (event.type, event.kind, subject)))


def time_text(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"

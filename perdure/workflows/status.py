"""A run's state as callers and operators see it."""

from itertools import accumulate

from perdure.protocol.status import Pending, RunStatus, SubAgentStatus, fit
from perdure.protocol.updates import RunEvent
from perdure.protocol.values import shorten
from perdure.workflows.limits import awaits_budget
from perdure.workflows.open_calls import pending_approvals, pending_calls
from perdure.workflows.stages import InLine, Phase, time_text
from perdure.workflows.state import RunState

MAX_PENDING = 500
MAX_LIST_BYTES = 700_000


def phase_of(state: RunState, obstacle: str | None) -> Phase:
    """The run's state and its reason. Of several waits, one that needs a person comes first."""
    if obstacle:
        return Phase("retrying", obstacle)
    if state.parked:
        failure = state.parked.failure
        cause = f"{failure.kind}: {shorten(failure.message, 200)}" if failure else "a pause"
        return Phase("paused", f"resume, after {cause}", failure)
    phases = [call.stage.phase for call in state.calls]
    # While the model has work, the background shows only if it needs somebody.
    shown = ["waiting"]
    if (retry := state.retry) and retry.is_for_batch:
        phases.append(Phase("sleeping", retry.reason))
    elif retry:
        phases.append(Phase("retrying", f"{retry.reason} (due {time_text(retry.until)})"))
    elif awaits_budget(state):
        phases.append(Phase("running", "budget that other agents have claimed"))
        shown.append("paused")  # Only a resume frees what a paused sub-agent has claimed.
    background = [call.stage.phase for call in state.background]
    phases += [phase for phase in background if phase.name in shown or not state.has_work]
    for name in ("waiting", "paused", "retrying", "running", "sleeping"):
        if found := [phase for phase in phases if phase.name == name]:
            more = f" and {len(found) - 1} more" if len(found) > 1 else ""
            return Phase(name, f"{found[0].reason}{more}", found[0].error)
    return Phase("running")


def status_of(state: RunState, phase: Phase) -> RunStatus:
    reports = [agent.report for agent in state.sub_agents if agent.report]
    return RunStatus(
        state=phase.name,
        agent=state.agent or None,
        step=state.step,
        **state.total_spent.totals(),
        waiting_for=phase.reason,
        pending_approvals=_listed(pending_approvals(state.open_calls)),
        pending_calls=_listed(pending_calls(state.open_calls)),
        queued=state.inbox.waiting,
        in_line=sum(isinstance(call.stage, InLine) for call in state.calls),
        sub_agents=[
            SubAgentStatus(id=r.id, agent=r.status.agent, state=r.status.state, step=r.status.step)
            for r in reports
        ],
        notices=state.notices,
        error=phase.error and phase.error.brief(),
    )


def _listed(waiting: list[Pending]) -> list[Pending]:
    """The first of the waiting calls, as many as a status has room for."""
    fitted = fit(waiting[:MAX_PENDING])
    sizes = accumulate(len(call.to_json()) for call in fitted)
    return fitted[: sum(size <= MAX_LIST_BYTES for size in sizes)]


def summary_of(event: RunEvent) -> str:
    """One line for the UI's timeline, such as `paused: quota: …`."""
    waiting = event.approval or event.call
    subject = waiting.name if waiting else event.message
    return ": ".join(filter(None, (event.type, event.kind, subject)))

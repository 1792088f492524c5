"""A run's state as callers and operators see it."""

import json
import shlex
from dataclasses import dataclass
from datetime import datetime

from temporalio import workflow

from perdure.protocol.errors import Failure
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus, SubAgentStatus, fit
from perdure.protocol.updates import RunEvent
from perdure.protocol.values import code_span, shorten
from perdure.workflows.limits import awaits_budget
from perdure.workflows.open_calls import OpenCall, pending_approvals, pending_calls
from perdure.workflows.state import RunState

MAX_PENDING = 500
MAX_DETAIL_LINES = 10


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
    if state.retry:
        return Phase("retrying", f"{state.retry.reason} (due {_time(state.retry.until)})")
    if awaits_budget(state):
        return Phase("running", "budget that other agents have claimed")
    phases = [_phase_of_call(call) for call in state.calls]
    background = [_phase_of_call(call) for call in state.background]
    # While the model works, the background shows only if it needs somebody.
    phases += [phase for phase in background if phase.name == "waiting" or not state.has_work]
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
        return Phase("sleeping", f"{call.summary}, until {_time(call.wake_at)}")
    if call.sub_agent and call.sub_agent.report:
        status = call.sub_agent.report.status
        is_waiting = call.pending or call.pending_calls
        if is_waiting or status.state in ("paused", "retrying", "sleeping"):
            name = "waiting" if is_waiting else status.state
            return Phase(name, shorten(f"{status.agent}: {status.waiting_for}", 400), status.error)
    place = f", as {call.delegated_to}" if call.delegated_to else ""
    return Phase("running", f"{call.summary}{', in the background' if call.origin else place}")


def status_of(state: RunState, phase: Phase) -> RunStatus:
    spent = state.total_spent
    reports = [agent.report for agent in state.sub_agents if agent.report]
    return RunStatus(
        state=phase.name,
        agent=state.agent or None,
        step=state.step,
        usage=spent.usage,
        cost=round(spent.cost, 8) or None,
        waiting_for=phase.reason,
        pending_approvals=fit(pending_approvals(state.open_calls)[:MAX_PENDING]),
        pending_calls=fit(pending_calls(state.open_calls)[:MAX_PENDING]),
        queued=state.inbox.waiting,
        sub_agents=[
            SubAgentStatus(id=r.id, agent=r.status.agent, state=r.status.state, step=r.status.step)
            for r in reports
        ],
        notices=state.notices,
        error=phase.error,
    )


def summary_of(event: RunEvent) -> str:
    """One line for the UI's timeline, such as `paused: quota: …`."""
    waiting = event.approval or event.call
    subject = waiting.name if waiting else event.message
    return ": ".join(filter(None, (event.type, event.kind, subject)))


def details_of(status: RunStatus) -> str:
    """Markdown for the Temporal UI. All that users and models wrote is in code spans."""
    usage = status.usage
    cost = f", ${status.cost:.4f}" if status.cost else ""
    lines = [
        f"**{status.state.capitalize()}**: {code_span(status.agent or '')} at step {status.step}",
        f"Used {usage.input_token_count:,} tokens in, {usage.output_token_count:,} out{cost}",
    ]
    if status.waiting_for:
        lines.append(f"Waits for {code_span(status.waiting_for, 400)}")
    elif status.error:
        lines.append(f"Error: {code_span(f'{status.error.kind}: {status.error.message}', 400)}")
    elif status.state == "running":
        lines.append("Waits for the model")
    if status.state == "paused":
        lines += _command("Resume with", "resume")
    for approval in status.pending_approvals[:MAX_DETAIL_LINES]:
        lines += _approval_lines(approval)
    for call in status.pending_calls[:MAX_DETAIL_LINES]:
        lines += _call_lines(call)
    lines += [
        f"Sub-agent {code_span(agent.id)}: {agent.state} at step {agent.step}"
        for agent in status.sub_agents[:MAX_DETAIL_LINES]
    ]
    longest = max(len(status.pending_approvals), len(status.pending_calls), len(status.sub_agents))
    if longest > MAX_DETAIL_LINES:
        lines += _command("See the rest with", "status")
    lines += [f"Notice: {code_span(notice, 400)}" for notice in status.notices[-1:]]
    return "\n\n".join(lines)


def _approval_lines(approval: PendingApproval) -> list[str]:
    subject = _call_line(approval, approval.consent_link)
    return [subject, *_command("Approve with", "approve", approval.call_id)]


def _call_lines(call: PendingCall) -> list[str]:
    return [_call_line(call), *_command("Answer with", "respond", call.call_id, "RESULT")]


def _call_line(call: PendingApproval | PendingCall, link: str | None = None) -> str:
    arguments = "…" if call.truncated else json.dumps(call.arguments, ensure_ascii=False)
    subject = code_span(link or f"{call.name} {arguments}", 1000)
    expiry = f", until {_time(call.expires_at)}" if call.expires_at else ""
    return f"Call {code_span(call.call_id)}{expiry}: {subject}"


def _command(label: str, verb: str, *arguments: str) -> list[str]:
    """A line with a command to paste. There is none if showing the command would alter it."""
    values = [workflow.info().workflow_id, *arguments]
    command = shlex.join(["perdure", verb, *values])
    is_exact = code_span(command, 400) == f"`{command}`"
    has_flag = any(value.startswith("-") for value in values)
    return [f"{label} `{command}`"] if is_exact and not has_flag else []


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"

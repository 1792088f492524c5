"""What the Temporal UI shows of a run: its details, and the signals and updates that it takes.

All of it is rendered when the UI asks, so a run that nobody looks at pays nothing. Whatever users
and models wrote is in code spans, which the UI wraps and doesn't read as Markdown.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from temporalio import workflow
from temporalio.api.sdk.v1 import (
    WorkflowDefinition,
    WorkflowInteractionDefinition,
    WorkflowMetadata,
)

from perdure.protocol import names
from perdure.protocol.markdown import document, exact_span, quoted, visible
from perdure.protocol.messages import Message
from perdure.protocol.previews import QUESTION_LENGTH, RECENT_MESSAGES, last_said, question_in
from perdure.protocol.requests import Injection
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus
from perdure.protocol.usage import spending_text
from perdure.protocol.values import code_span
from perdure.workflows.inbox import Lane
from perdure.workflows.limits import has_spent_its_share, limits_reached
from perdure.workflows.stages import NeedsAnswer, NeedsApproval, Sleeping, time_text
from perdure.workflows.state import RunState
from perdure.workflows.transcript import how_to_open, page_link, workflows_url

MAX_LISTED = 10
ARGUMENT_BYTES = 12_000
"""For all the calls together. The UI renders the details by sending them in a URL."""

_INPUT = 'Send the model a message: {"input": "TEXT"}'
_DECISION = 'Approve or deny a call that waits: {"call_id": "ID", "approved": true}'
_ANSWER = 'Answer a question or an external call: {"call_id": "ID", "result": "VALUE"}'
SIGNALS = {
    "approve": _DECISION,
    "respond": _ANSWER,
    "inject": _INPUT,
    "pause": "Pause once the calls under way have finished. It needs no data.",
    "resume": 'Continue a paused run, with no data or with {"limits": {"max_steps": 100}}',
    "keep_text": "Make a later cancel keep the text that has been streamed. It needs no data.",
}
UPDATES = {"decide": _DECISION, "respond": _ANSWER, "send": _INPUT}
QUERIES = {"status": "The run's state, its usage, and the waiting calls with their arguments"}

_ENDED = ("completed", "failed", "cancelled")
_SEND = "More Actions, Send a Signal,"


@dataclass(frozen=True)
class Whereabouts:
    """Where a run is in Temporal, from which its links and commands follow."""

    id: str
    namespace: str
    task_queue: str
    parent: str | None = None

    def of(self, run_id: str | None) -> "Whereabouts":
        """Those of a sub-agent or a caller, or else these."""
        return replace(self, id=run_id, parent=None) if run_id else self

    def link(self, text: str) -> str:
        return f"[{text}]({workflows_url(self.namespace)}/{quote(self.id, safe='')})"

    def conversation(self, text: str = "the whole conversation") -> str:
        return page_link(text, self.id, 1, self.namespace, names.reader_queue(self.task_queue))

    def or_command(self, verb: str, *arguments: str, options: Sequence[str] = ()) -> str:
        """A command to paste. There is none if showing the command would alter it."""
        values = [self.id, *arguments]
        command = shlex.join(["perdure", verb, *values, *options])
        is_exact = code_span(command, 400) == f"`{command}`"
        has_flag = any(value.startswith("-") for value in values)
        return f", or with `{command}`" if is_exact and not has_flag else ""


def metadata_of(state: RunState, status: RunStatus) -> WorkflowMetadata:
    def listed(handlers: Mapping[str, str]) -> list[WorkflowInteractionDefinition]:
        return [WorkflowInteractionDefinition(name=n, description=d) for n, d in handlers.items()]

    info = workflow.info()
    parent = info.parent.workflow_id if info.parent else None
    run = Whereabouts(info.workflow_id, info.namespace, info.task_queue, parent)
    closed_as: str | None = status.state
    if closed_as not in _ENDED:
        lookup = workflow.extern_functions().get(names.CLOSED_LOOKUP)
        closed_as = lookup(info.workflow_id, info.run_id) if lookup else None
    definition = WorkflowDefinition(
        type=names.RUN_WORKFLOW,
        query_definitions=listed(QUERIES),
        signal_definitions=listed({} if closed_as else SIGNALS),
        update_definitions=listed({} if closed_as else UPDATES),
    )
    details = details_of(state, status, run, closed_as)
    return WorkflowMetadata(definition=definition, current_details=details)


def details_of(
    state: RunState, status: RunStatus, run: Whereabouts, closed_as: str | None = None
) -> str:
    """The run's page. One that is `closed_as` something, such as `terminated`, asks for nothing."""
    question = question_in(_held(state.inbox.taken)) if state.request else state.question
    head = [_summary(status, run, closed_as)]
    body = [_question(question, run)]
    if not closed_as:
        head += [_resuming(state, status, run), _interrupting(state)]
        body += [
            _lead(state, question, run),
            *_waiting_calls(status, run),
            _sub_agents(status, run),
        ]
    reading = f"To read {run.conversation()}, {how_to_open(run.id)}."
    tail = [_notices(state), _last_said(state), _queued(state, closed_as), reading]
    return document([*head, *body, *tail])


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([f"**{title}**", *lines]) if lines else ""


def _summary(status: RunStatus, run: Whereabouts, closed_as: str | None) -> str:
    state = (closed_as or status.state).capitalize()
    lines = [f"**{state}**: {code_span(status.agent or '')} at step {status.step}"]
    if closed_as and status.state not in _ENDED:
        lines.append(f"This execution is closed. See {run.link('the latest one with its id')}.")
    elif status.waiting_for:
        lines.append(f"Waits for {code_span(status.waiting_for, 400)}")
    elif status.error:
        lines.append(f"Reason: {code_span(f'{status.error.kind}: {status.error.message}', 2000)}")
    elif status.state == "running":
        lines.append("Waits for the model")
    lines.append(f"Used {spending_text(status.usage, status)}")
    return "\n".join(lines)


def _resuming(state: RunState, status: RunStatus, run: Whereabouts) -> str:
    """How to go on after a pause. Only the run that has a limit can raise it."""
    lines = []
    for limit in limits_reached(state):
        owner, higher = run.of(limit.run_id), limit.higher.to_dict()
        command = owner.or_command("resume", options=["--limits", json.dumps(higher)])
        whose = f"The sub-agent {code_span(owner.id)}" if limit.run_id else "This run"
        where = f"Open {owner.link('its page')}, and resume" if limit.run_id else "Resume"
        lines.append(
            f"{whose} has reached its {code_span(limit.reached)}. {where} it with {_SEND} "
            f"`resume` and the data `{json.dumps({'limits': higher})}`{command}"
        )
    if run.parent and has_spent_its_share(state):
        caller = run.of(run.parent).link("the calling run")
        lines.append(
            f"This run has used up its caller's limit. Raise that on the page of {caller}."
        )
    if status.state == "paused" and not lines:
        lines.append(f"Resume with {_SEND} `resume`{run.or_command('resume')}")
    return "\n".join(lines)


def _interrupting(state: RunState) -> str:
    if not any(isinstance(call.stage, Sleeping) for call in state.calls):
        return ""
    return (
        f"A message waits until the run wakes. To wake it now, use {_SEND} `inject` and the data "
        '`{"input": "TEXT", "mode": "interrupt"}`'
    )


def _held(lane: Lane) -> list[Message]:
    """The messages of a lane, as far as the workflow holds them."""
    inputs = (item.input for item in lane if isinstance(item, Injection))
    return [message for messages in inputs if isinstance(messages, list) for message in messages]


def _question(text: str, run: Whereabouts) -> str:
    lines = quoted(text)
    if len(text) == QUESTION_LENGTH and text.endswith("…"):
        lines.append(f"**Cut here.** The rest is in {run.conversation()}.")
    return _section("Question", lines)


def _lead(state: RunState, question: str, run: Whereabouts) -> str:
    """The whole messages that led to the calls that wait."""
    waiting = (c for c in state.open_calls if isinstance(c.stage, NeedsApproval | NeedsAnswer))
    heads = {call.origin.head if call.origin else state.head for call in waiting}
    lines = []
    for said in state.lead.said if state.lead and state.lead.head in heads else ():
        if (said.role, said.text) != ("user", question):
            lines += [f"{said.role.capitalize()}:", *quoted(said.text)]
        if said.missing:
            rest = f"The rest is in {run.conversation()}."
            lines.append(f"**Cut here: {said.missing:,} more characters.** {rest}")
    return _section("Said before the call", lines)


def _last_said(state: RunState) -> str:
    taken = last_said(_held(state.inbox.taken))
    said = [*state.said, *taken][-RECENT_MESSAGES:]
    return _section("Last said", [f"{s.role.capitalize()}: {code_span(s.text)}" for s in said])


def _queued(state: RunState, closed_as: str | None) -> str:
    """The input that waits for the model. The text of uploaded input is not known here."""
    inbox = state.inbox
    if not inbox.waiting:
        return ""
    lines = [
        f"{said.role.capitalize()}{'' if closed_as else f', {when}'}: {code_span(said.text)}"
        for lane, when in [
            (inbox.added, "with the next input"),
            (inbox.steer, "for the next step"),
            (inbox.queue, "after the next answer"),
        ]
        for said in last_said(_held(lane))
    ]
    title = "Not delivered here" if closed_as else "Queued"
    count = f"{inbox.waiting:,} message{'s' * (inbox.waiting != 1)}"
    return "\n".join([f"**{title}**: {count} that the model hasn't got", *lines])


def _notices(state: RunState) -> str:
    """The newest first. Those that an earlier release has carried over have no time."""
    times = (time_text(time) for time in reversed(state.notice_times))
    lines = [f"{next(times, 'Earlier')}: {code_span(n, 500)}" for n in reversed(state.notices)]
    return _section("Notices", lines)


def _waiting_calls(status: RunStatus, run: Whereabouts) -> list[str]:
    calls: list[PendingApproval | PendingCall] = [*status.pending_approvals, *status.pending_calls]
    shown = calls[:MAX_LISTED]
    paragraphs = [""] * len(shown)
    room = ARGUMENT_BYTES
    # Small calls go first, and leave the rest of their share to the large ones.
    by_size = sorted(enumerate(shown), key=lambda numbered: len(numbered[1].to_json()))
    for done, (place, call) in enumerate(by_size):
        lines = _arguments(call, room // (len(shown) - done), run)
        room -= sum(len(line.encode()) for line in lines)
        paragraphs[place] = "\n".join([_heading(call, run), *lines, "", _reply(call, run)])
    if rest := len(calls) - len(shown):
        paragraphs.append(f"**More calls wait: {rest}.** See them under Queries, `status`.")
    return paragraphs


def _heading(call: PendingApproval | PendingCall, run: Whereabouts) -> str:
    need = "approval" if isinstance(call, PendingApproval) else "an answer"
    expiry = f", until {time_text(call.expires_at)}" if call.expires_at else ""
    heading = f"**Needs {need}**: {code_span(call.name)}, call {code_span(call.call_id)}{expiry}"
    if call.run_id:
        page = run.of(call.run_id).link("its page")
        heading += f"\nA sub-agent asks. What it said before the call is on {page}."
    return heading


def _arguments(call: PendingApproval | PendingCall, room: int, run: Whereabouts) -> list[str]:
    """The call's arguments in about `room` bytes. A last line says so if any are left out."""
    if call.truncated:
        where = run.of(call.run_id).conversation()
        return [f"**The arguments are too large to show.** They are in {where}."]
    link = call.consent_link if isinstance(call, PendingApproval) else None
    rows = _rows({"consent_link": link} if link else call.arguments)
    lines = []
    for number, (margin, text) in enumerate(rows):
        kept = text.encode()[: max(room, 0)].decode(errors="ignore")
        lines.append(margin + exact_span(kept))
        room -= len(lines[-1].encode())
        if kept != text or (room <= 0 and number + 1 < len(rows)):
            missing = sum(len(text) for _, text in rows[number:]) - len(kept)
            where = "Read the whole arguments under Queries, `status`"
            return [*lines, f"**Cut here: {missing:,} more characters.** {where}"]
    return lines


def _rows(arguments: Mapping[str, object]) -> list[tuple[str, str]]:
    """A margin and a text for each line. A string of several lines keeps its lines."""
    rows = []
    for name, value in arguments.items():
        if isinstance(value, str) and "\n" in value:
            rows += [("• ", f"{name}:"), *(("│ ", line) for line in value.split("\n"))]
        else:
            rows.append(("• ", f"{name}: {json.dumps(value, ensure_ascii=False)}"))
    return [(margin, visible(text)) for margin, text in rows]


def _reply(call: PendingApproval | PendingCall, run: Whereabouts) -> str:
    def data(**fields: object) -> str:
        return exact_span(json.dumps({"call_id": call.call_id, **fields}))

    if isinstance(call, PendingApproval):
        return (
            f"Approve with {_SEND} `approve` and the data "
            f"{data(approved=True)}{run.or_command('approve', call.call_id)}\n"
            f"Deny with the same signal and {data(approved=False, reason='WHY')}"
        )
    placeholder = "ANSWER" if call.is_question else "RESULT"
    example = json.loads(call.example) if call.example else placeholder
    return (
        f"Answer with {_SEND} `respond` and data like {data(result=example)}"
        f"{run.or_command('respond', call.call_id, placeholder)}\n"
        f"Report a failure with the same signal and {data(error='WHY')}"
    )


def _sub_agents(status: RunStatus, run: Whereabouts) -> str:
    lines = [
        f"{run.of(agent.id).link('Sub-agent')} {code_span(agent.id)}: "
        f"{agent.state} at step {agent.step}"
        for agent in status.sub_agents[:MAX_LISTED]
    ]
    if len(status.sub_agents) > MAX_LISTED:
        lines.append("See the other sub-agents under Relationships.")
    return "\n".join(lines)

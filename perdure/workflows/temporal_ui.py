"""What the Temporal UI shows of a run: its details, and the signals and updates that it takes.

All of it is rendered when the UI asks, so a run that nobody looks at pays nothing. Whatever users
and models wrote is in code spans, which the UI wraps and doesn't read as Markdown.
"""

import json
import re
import shlex
from collections.abc import Mapping

from temporalio import workflow
from temporalio.api.sdk.v1 import (
    WorkflowDefinition,
    WorkflowInteractionDefinition,
    WorkflowMetadata,
)

from perdure.protocol import names
from perdure.protocol.messages import Message
from perdure.protocol.previews import QUESTION_LENGTH, RECENT_MESSAGES, Said, last_said, question_in
from perdure.protocol.requests import Injection
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus
from perdure.protocol.usage import spending_text
from perdure.protocol.values import code_span
from perdure.workflows.stages import time_text
from perdure.workflows.state import RunState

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


def metadata_of(state: RunState, status: RunStatus) -> WorkflowMetadata:
    def listed(handlers: Mapping[str, str]) -> list[WorkflowInteractionDefinition]:
        return [WorkflowInteractionDefinition(name=n, description=d) for n, d in handlers.items()]

    definition = WorkflowDefinition(
        type=names.RUN_WORKFLOW,
        query_definitions=listed(QUERIES),
        signal_definitions=listed(SIGNALS),
        update_definitions=listed(UPDATES),
    )
    coming = _coming_messages(state)
    paragraphs = [
        *_summary(status),
        *_question(question_in(coming) if state.request else state.question),
        *_waiting_calls(status),
        *_sub_agents(status),
        *_last_said(state.said + last_said(coming)),
    ]
    return WorkflowMetadata(definition=definition, current_details="\n\n".join(paragraphs))


def _summary(status: RunStatus) -> list[str]:
    lines = [
        f"**{status.state.capitalize()}**: {code_span(status.agent or '')} at step {status.step}"
    ]
    if status.waiting_for:
        lines.append(f"Waits for {code_span(status.waiting_for, 400)}")
    elif status.error:
        lines.append(f"Reason: {code_span(f'{status.error.kind}: {status.error.message}', 2000)}")
    elif status.state == "running":
        lines.append("Waits for the model")
    if status.state == "paused":
        lines.append(f"Resume with More Actions, Send a Signal, `resume`{_or_command('resume')}")
    lines.append(f"Used {spending_text(status.usage, status)}")
    lines += [f"Notice: {code_span(notice, 400)}" for notice in status.notices[-1:]]
    return ["\n".join(lines)]


def _coming_messages(state: RunState) -> list[Message]:
    """The input that is on its way to the transcript, as far as the workflow holds it."""
    held = [item for lane in state.inbox.lanes for item in lane if isinstance(item, Injection)]
    return [message for item in held if isinstance(item.input, list) for message in item.input]


def _question(text: str) -> list[str]:
    lines = [f"│ {_exact(_visible(line))}" for line in text.splitlines()]
    if len(text) == QUESTION_LENGTH and text.endswith("…"):
        lines.append(f"**Cut here.** Read the rest with {_transcript_command()}")
    return ["\n".join(["**Question**", *lines])] if lines else []


def _last_said(said: list[Said]) -> list[str]:
    lines = [f"{s.role.capitalize()}: {code_span(s.text)}" for s in said[-RECENT_MESSAGES:]]
    return ["\n".join(["**Last said**", *lines])] if lines else []


def _waiting_calls(status: RunStatus) -> list[str]:
    calls: list[PendingApproval | PendingCall] = [*status.pending_approvals, *status.pending_calls]
    shown = calls[:MAX_LISTED]
    paragraphs = [""] * len(shown)
    room = ARGUMENT_BYTES
    # Small calls go first, and leave the rest of their share to the large ones.
    by_size = sorted(enumerate(shown), key=lambda numbered: len(numbered[1].to_json()))
    for done, (place, call) in enumerate(by_size):
        lines = _arguments(call, room // (len(shown) - done))
        room -= sum(len(line.encode()) for line in lines)
        paragraphs[place] = "\n".join([_heading(call), *lines, "", _reply(call)])
    if rest := len(calls) - len(shown):
        paragraphs.append(f"**More calls wait: {rest}.** See them under Queries, `status`.")
    return paragraphs


def _heading(call: PendingApproval | PendingCall) -> str:
    need = "approval" if isinstance(call, PendingApproval) else "an answer"
    expiry = f", until {time_text(call.expires_at)}" if call.expires_at else ""
    return f"**Needs {need}**: {code_span(call.name)}, call {code_span(call.call_id)}{expiry}"


def _arguments(call: PendingApproval | PendingCall, room: int) -> list[str]:
    """The call's arguments in about `room` bytes. A last line says so if any are left out."""
    if call.truncated:
        command = _transcript_command(call.run_id)
        return [f"**The arguments are too large to show.** Read them with {command}"]
    link = call.consent_link if isinstance(call, PendingApproval) else None
    rows = _rows({"consent_link": link} if link else call.arguments)
    lines = []
    for number, (margin, text) in enumerate(rows):
        kept = text.encode()[: max(room, 0)].decode(errors="ignore")
        lines.append(margin + _exact(kept))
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
    return [(margin, _visible(text)) for margin, text in rows]


def _reply(call: PendingApproval | PendingCall) -> str:
    def data(**fields: object) -> str:
        return _exact(json.dumps({"call_id": call.call_id, **fields}))

    if isinstance(call, PendingApproval):
        return (
            f"Approve with More Actions, Send a Signal, `approve` and the data "
            f"{data(approved=True)}{_or_command('approve', call.call_id)}\n"
            f"Deny with the same signal and {data(approved=False, reason='WHY')}"
        )
    value = "ANSWER" if call.is_question else "RESULT"
    return (
        f"Answer with More Actions, Send a Signal, `respond` and the data {data(result=value)}"
        f"{_or_command('respond', call.call_id, value)}"
    )


def _sub_agents(status: RunStatus) -> list[str]:
    lines = [
        f"Sub-agent {code_span(agent.id)}: {agent.state} at step {agent.step}"
        for agent in status.sub_agents[:MAX_LISTED]
    ]
    if len(status.sub_agents) > MAX_LISTED:
        lines.append("See the other sub-agents under Relationships.")
    return ["\n".join(lines)] if lines else []


def _or_command(verb: str, *arguments: str) -> str:
    command = _command(verb, *arguments)
    return f", or with {command}" if command else ""


def _command(verb: str, *arguments: str, run_id: str | None = None) -> str | None:
    """A command to paste. There is none if showing the command would alter it."""
    values = [run_id or workflow.info().workflow_id, *arguments]
    command = shlex.join(["perdure", verb, *values])
    is_exact = code_span(command, 400) == f"`{command}`"
    has_flag = any(value.startswith("-") for value in values)
    return f"`{command}`" if is_exact and not has_flag else None


def _transcript_command(run_id: str | None = None) -> str:
    return _command("transcript", run_id=run_id) or "`perdure transcript`"


def _visible(text: str) -> str:
    """Spell out the characters that would hide or reorder text."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def _exact(line: str) -> str:
    """A code span that keeps backticks, which can matter in a command. It can't start a line."""
    if "`" not in line:
        return f"`{line}`" if line.strip() else ""
    fence = "`" * (max(map(len, re.findall("`+", line))) + 1)
    return f"{fence} {line} {fence}"

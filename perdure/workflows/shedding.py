"""Making a run's state fit the one payload in which a rollover hands it on.

Most of a large state only describes the open calls, and the stream has that too. It is left out
step by step, from a copy. What callers have sent is never left out.
"""

from dataclasses import dataclass
from typing import NamedTuple

from perdure.protocol.activity_io import Report
from perdure.protocol.errors import Failure
from perdure.protocol.payloads import MAX_PAYLOAD_BYTES
from perdure.protocol.status import ARGUMENT_BYTES, Pending, PendingCall, fit, shown_bytes
from perdure.protocol.values import shorten
from perdure.workflows.inbox import Unchecked
from perdure.workflows.open_calls import OpenCall, SubAgent
from perdure.workflows.state import RECENT_REPLIES, RunState


class Detail(NamedTuple):
    """How much is kept of what only describes the open calls."""

    argument_bytes: int
    """For all the calls together."""
    text_length: int
    """For each summary and each reason."""
    waits: int
    """For each list of a sub-agent's waits. Its next report brings the others back."""


DETAILS = (
    Detail(4 * ARGUMENT_BYTES, 10_000, 500),
    Detail(ARGUMENT_BYTES, 200, 20),
    Detail(0, 30, 1),
)


def fits(state: RunState) -> bool:
    return len(state.to_json()) <= MAX_PAYLOAD_BYTES


def shed(state: RunState) -> RunState | None:
    """The state with as much detail as fits, or None if it holds too much that must be kept."""
    if fits(state):
        return state
    return next(filter(fits, (_Trimmer(*detail).state(state) for detail in DETAILS)), None)


@dataclass
class _Trimmer:
    """Copies a state with less `Detail`. The calls use up the `room` for arguments in order."""

    room: int
    text_length: int
    waits: int

    def state(self, state: RunState) -> RunState:
        light = state.model_copy()
        light.calls = [self._call(call) for call in state.calls]
        light.background = [self._call(call) for call in state.background]
        keys = {"paused"}.union(*map(_wait_keys, light.open_calls))
        light.notified = [entry for entry in state.notified if entry.partition("/")[2] in keys]
        light.inbox = state.inbox.model_copy(update={"unchecked": _worth_checking(state)})
        if state.parked and state.parked.failure:
            failure = state.parked.failure.brief()
            light.parked = state.parked.model_copy(update={"failure": failure})
        return light

    def _call(self, call: OpenCall) -> OpenCall:
        light = call.model_copy()
        light.summary = shorten(call.summary, self.text_length)
        light.delegated_to = self._text(call.delegated_to)
        light.problem = self._text(call.problem)
        if call.approval:
            light.approval = self._pending(call.approval, is_open=not call.decision)
        if call.waits:
            light.waits = self._pending(call.waits, is_open=not call.answered)
        if call.answered:
            light.answered = call.answered.model_copy(update={"result": None})
        if call.sub_agent and call.sub_agent.report:
            light.sub_agent = agent = call.sub_agent.model_copy()
            agent.report = self._report(call.sub_agent, call.sub_agent.report)
            keys = _wait_keys(light)
            agent.announced = [key for key in agent.announced if key in keys]
        return light

    def _report(self, agent: SubAgent, report: Report) -> Report:
        status, decided = report.status.model_copy(), set(agent.decided)
        undecided = [each for each in status.pending_approvals if each.call_id not in decided]
        status.pending_approvals = [self._pending(each) for each in undecided[: self.waits]]
        status.pending_calls = [self._pending(each) for each in status.pending_calls[: self.waits]]
        status.sub_agents = []
        status.waiting_for = self._text(status.waiting_for)
        if error := status.error:
            status.error = Failure(
                kind=error.kind, message=shorten(error.message, self.text_length)
            )
        return report.model_copy(update={"status": status})

    def _pending(self, pending: Pending, *, is_open: bool = True) -> Pending:
        [pending] = fit([pending], self.room if is_open else 0)
        self.room -= 0 if pending.truncated else shown_bytes(pending)
        if isinstance(pending, PendingCall):
            return pending.model_copy(update={"problem": self._text(pending.problem)})
        return pending

    def _text(self, text: str | None) -> str | None:
        return text and shorten(text, self.text_length)


def _wait_keys(call: OpenCall) -> set[str]:
    """The keys under which the run notes that it has told the stream or the webhook of a wait."""
    stage = call.stage
    return {a.call_id for a in stage.approvals} | {f"?{c.call_id}" for c in stage.pending_calls}


def _worth_checking(state: RunState) -> list[Unchecked]:
    """The unchecked messages that can end a wait now, and the latest few for a later question."""
    asking, unchecked = set(state.askers()), state.inbox.unchecked
    kept = []
    for number, message in enumerate(unchecked):
        askers = [asker for asker in message.askers if asker in asking]
        if askers or message.interrupts or number >= len(unchecked) - RECENT_REPLIES:
            kept.append(message.model_copy(update={"askers": askers}))
    return kept

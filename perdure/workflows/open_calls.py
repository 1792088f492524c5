"""The tool calls that have no result yet, and the decisions and answers that they wait for."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field

from perdure.protocol.activity_io import Count, Delegation, Flag, PlannedCall, Report, ToolOutcome
from perdure.protocol.errors import PerdureError
from perdure.protocol.payloads import MAX_PAYLOAD_BYTES
from perdure.protocol.requests import Answer, Decision, Injection
from perdure.protocol.status import LATE_REQUEST, Pending, PendingApproval, PendingCall
from perdure.protocol.usage import Budget, Spent
from perdure.protocol.values import SPARSE, Wire, preview
from perdure.workflows.stages import (
    InChild,
    InLine,
    NeedsAnswer,
    NeedsApproval,
    Running,
    Sleeping,
    Stage,
)

MAX_HELD_DECISION_BYTES = 500_000
_NOTHING = Spent()


class SubAgent(Wire):
    """What the calling run knows of the sub-agent's run `id`."""

    id: str
    prefix: str | None = None
    """What goes before the ids of its calls, in place of the calling call's position."""
    told: int = 0
    """The value of `RunState.switches` when the sub-agent was last sent orders."""
    report: Report | None = None
    budget: Annotated[Budget, SPARSE] = Field(default_factory=dict)
    """How much it may spend in all."""
    granted: Count = 0
    """The number of its latest report when it was last given a budget."""
    announced: list[str] = Field(default_factory=list)
    """The waits in the report that the calling run has put in its own stream."""
    decided: list[str] = Field(default_factory=list)
    """The approvals in the report that have been decided since."""
    answered: Annotated[list[str], SPARSE] = Field(default_factory=list)
    """The external calls in the report whose answers it has yet to judge."""
    decisions: list[Decision | Answer | Injection] = Field(default_factory=list)
    """The decisions, answers and replies that have yet to be sent to the sub-agent."""

    @property
    def spent(self) -> Spent:
        return self.report.spent if self.report else _NOTHING

    @property
    def asks(self) -> bool:
        """Whether it waits for more budget."""
        return bool(self.report and self.report.asks and self.report.number > self.granted)

    @property
    def claim(self) -> Budget:
        """Its budget, or nothing while neither it nor any agent below it can spend that.

        A request can cross a grant, so it doesn't prove that the latest budget is spent.
        """
        is_stopped = self.asks and self.report and not self.report.has_claims
        return {} if is_stopped and self.spent.exhausts(self.budget) else self.budget

    @property
    def is_paused(self) -> bool:
        """Whether it or an agent below it is paused. Release 0.1.0 reports only a state."""
        report = self.report
        return bool(report and (report.has_pause or report.status.state == "paused"))


class CallOrigin(Wire):
    """The model's message that made a call, and the step at which it did."""

    head: str
    step: int


class OpenCall(PlannedCall):
    """A tool call that has no result yet. Its fields are stored, and `stage` interprets them."""

    decision: Decision | None = None
    held_bytes: Count = 0
    """The size of the decision, which a rollover has to carry."""
    wake_at: datetime | None = None
    """When the wait ends, if the tool asked for one."""
    delegated_to: str | None = None
    """Where its work runs, in words for the status."""
    child: Delegation | None = None
    """The work that a child workflow does for it, without the arguments."""
    sub_agent: SubAgent | None = None
    waits: PendingCall | None = None
    """Set once the work of an external call has been started."""
    answer: Answer | None = None
    """An answer that is being checked."""
    problem: str | None = None
    """What was wrong with the latest answer."""
    answered: ToolOutcome | None = None
    """The outcome of the first right answer, which can come before the function has returned."""
    origin: CallOrigin | None = None
    """Set while the call runs in the background, where the conversation has moved on."""
    is_cancelled: Flag = False
    """Whether the model has cancelled this background call."""

    @classmethod
    def of(cls, plan: PlannedCall, now: datetime) -> "OpenCall":
        call = cls(**dict(plan))
        call.ask(plan, now)
        return call

    def ask(self, plan: PlannedCall, now: datetime) -> None:
        """Wait for the plan's approval, if it has one. No earlier decision counts for it."""
        self.summary, self.approval, self.decision = plan.summary, plan.approval, None
        self.held_bytes = 0
        if self.approval and plan.expires_in:
            self.approval.expires_at = now + timedelta(seconds=plan.expires_in)

    @property
    def stage(self) -> Stage:
        """How far the call has got. Earlier stages leave their fields set, so the order counts."""
        if self.approval and not self.decision:
            return NeedsApproval(self, self.approval)
        if self.after:
            return InLine(self)
        if self.wake_at:
            return Sleeping(self, self.wake_at)
        if self.waits:
            return NeedsAnswer(self, self.waits)
        return InChild(self) if self.child or self.sub_agent else Running(self)

    @property
    def pending_calls(self) -> list[PendingCall]:
        """Its own wait for an answer, or those of its sub-agent."""
        return self.stage.pending_calls

    def can_answer(self, call_id: str) -> bool:
        """Whether it takes an answer under this id, which it does before its function returns."""
        if self.external_id != call_id:
            return any(pending.call_id == call_id for pending in self.pending_calls)
        is_allowed = not self.approval or (self.decision and self.decision.approved)
        return bool(is_allowed) and not (self.answered or self.is_cancelled)

    def is_checking(self, call_id: str) -> bool:
        """Whether an answer to this call has come, and has no verdict yet."""
        if self.sub_agent:
            return call_id.removeprefix(self._prefix) in self.sub_agent.answered
        return self.answer is not None

    def problem_with(self, call_id: str) -> str | None:
        """Why the latest answer to this call was refused, if it was."""
        problems = (each.problem for each in self.pending_calls if each.call_id == call_id)
        return next(problems, None) if self.sub_agent else self.problem

    def take(self, reply: Decision | Answer) -> None:
        """Keep a reply for this call, or for its sub-agent."""
        if agent := self.sub_agent:
            call_id = reply.call_id.removeprefix(self._prefix)
            (agent.decided if isinstance(reply, Decision) else agent.answered).append(call_id)
            agent.decisions.append(reply.model_copy(update={"call_id": call_id}))
        elif isinstance(reply, Decision):
            self.decision = reply
            self.held_bytes = len(reply.to_json())
        else:
            self.answer = reply

    def judge(self, outcome: ToolOutcome) -> None:
        """Note how the check of an answer ended."""
        self.answer = None
        self.problem = outcome.problem
        if not outcome.problem:
            self.answered = outcome
        elif self.waits:
            self.waits.wrong_answers += 1
            self.waits.problem = outcome.problem

    def prefixed(self, pending: list[Pending]) -> list[Pending]:
        """The sub-agent's waits, under ids that differ from those of other sub-agents."""
        assert self.sub_agent
        owner, prefix = self.sub_agent.id, self._prefix
        return [
            one.model_copy(update={"call_id": prefix + one.call_id, "run_id": one.run_id or owner})
            for one in pending
        ]

    @property
    def _prefix(self) -> str:
        if self.sub_agent and self.sub_agent.prefix:
            return self.sub_agent.prefix
        return f"{self.origin.step}-{self.index}." if self.origin else f"{self.index}."


def pending_approvals(calls: Sequence[OpenCall]) -> list[PendingApproval]:
    return [approval for call in calls for approval in call.stage.approvals]


def pending_calls(calls: Sequence[OpenCall]) -> list[PendingCall]:
    return [pending for call in calls for pending in call.stage.pending_calls]


def awaiting(calls: Sequence[OpenCall], reply: Decision | Answer) -> OpenCall | None:
    """The call that waits for this reply, if one does."""
    if isinstance(reply, Answer):
        return next((call for call in calls if call.can_answer(reply.call_id)), None)
    asking = (call for call in calls for a in call.stage.approvals if a.call_id == reply.call_id)
    return next(asking, None)


def check_reply(calls: Sequence[OpenCall], reply: Decision | Answer) -> OpenCall:
    """The call that `reply` is for, if it can take it."""
    if (call := awaiting(calls, reply)) is None:
        is_answer = isinstance(reply, Answer)
        others = pending_calls(calls) if is_answer else pending_approvals(calls)
        waiting = preview(", ".join(other.call_id for other in others) or "none", 1000)
        raise PerdureError(
            "invalid_input",
            f"the call {preview(reply.call_id)!r} doesn't wait for "
            f"{'an answer' if is_answer else 'a decision'}; those that do: {waiting}",
        )
    if isinstance(reply, Decision):
        _check_decision(calls, call, reply)
    elif call.held_bytes and len(reply.to_json()) > (room := MAX_PAYLOAD_BYTES - call.held_bytes):
        reason = f"next to the call's approval, an answer may take {room:,} bytes"
        raise PerdureError("too_large", reason)
    return call


def _check_decision(calls: Sequence[OpenCall], call: OpenCall, decision: Decision) -> None:
    is_hosted = any(a.hosted for a in call.stage.approvals if a.call_id == decision.call_id)
    if is_hosted and decision.arguments is not None:
        raise PerdureError("invalid_input", "the arguments of a provider's call can't be edited")
    if is_hosted and decision.remember:
        raise PerdureError("invalid_input", "the approval of a provider's call can't be remembered")
    has_bulk = decision.reason or decision.arguments
    if has_bulk and sum(other.held_bytes for other in calls) > MAX_HELD_DECISION_BYTES:
        raise PerdureError("too_large", "too many decided calls have yet to finish; try later")


def decide(calls: Sequence[OpenCall], decision: Decision) -> None:
    """Give a call its decision. One that is remembered also covers that tool's other calls."""
    call = check_reply(calls, decision)
    decided = call.stage
    call.take(decision)
    if not (decision.remember and isinstance(decided, NeedsApproval)):
        return
    name, by, scope = decided.approval.name, decision.by, decision.remember
    for stage in (other.stage for other in calls):
        if isinstance(stage, NeedsApproval):
            asked = stage.approval
            if asked.name == name and not asked.hosted:
                same = Decision(call_id=asked.call_id, approved=True, by=by, remember=scope)
                stage.call.take(same)


def may_be_early(calls: Sequence[OpenCall], reply: Decision | Answer) -> bool:
    """Whether the reply may be to a request that a tool's activity has only just published."""
    if not (isinstance(reply, Decision) and reply.call_id.startswith(LATE_REQUEST)):
        return False
    if any(call.approval and call.approval.call_id == reply.call_id for call in calls):
        return False
    return any(isinstance(call.stage, Running | Sleeping) for call in calls)

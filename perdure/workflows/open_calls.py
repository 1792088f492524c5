"""The tool calls that have no result yet, and the decisions on them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import Field

from perdure.protocol.errors import PerdureError
from perdure.protocol.history import Count, Delegation, PlannedCall, Report
from perdure.protocol.requests import Decision
from perdure.protocol.status import PendingApproval
from perdure.protocol.values import Wire, preview

MAX_HELD_DECISION_BYTES = 500_000


class SubAgent(Wire):
    """What the calling run knows of the sub-agent's run `id`."""

    id: str
    told: int = 0
    """The value of `RunState.switches` when the sub-agent was last sent orders."""
    report: Report | None = None
    announced: list[str] = Field(default_factory=list)
    """The approvals in the report that the calling run has put in its own stream."""
    decided: list[str] = Field(default_factory=list)
    """The approvals in the report that have been decided since."""
    decisions: list[Decision] = Field(default_factory=list)
    """The decisions that have yet to be sent to the sub-agent."""


class OpenCall(PlannedCall):
    """A tool call that has no result yet, and how far it has got."""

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

    @classmethod
    def of(cls, plan: PlannedCall, now: datetime) -> "OpenCall":
        call = cls(**dict(plan))
        if call.approval and call.expires_in:
            call.approval.expires_at = now + timedelta(seconds=call.expires_in)
        return call

    @property
    def is_undecided(self) -> bool:
        return self.approval is not None and self.decision is None

    @property
    def pending(self) -> list[PendingApproval]:
        """Its own approval, or those of its sub-agent, with a prefix to keep ids apart."""
        if self.approval and self.is_undecided:
            return [self.approval]
        if not (self.sub_agent and (report := self.sub_agent.report)):
            return []
        return [
            approval.model_copy(update={"call_id": self._prefix + approval.call_id})
            for approval in report.status.pending_approvals
            if approval.call_id not in self.sub_agent.decided
        ]

    def take(self, decision: Decision) -> None:
        if self.is_undecided or not self.sub_agent:
            self.decision = decision
            self.held_bytes = len(decision.to_json())
            return
        call_id = decision.call_id.removeprefix(self._prefix)
        self.sub_agent.decided.append(call_id)
        self.sub_agent.decisions.append(decision.model_copy(update={"call_id": call_id}))

    @property
    def _prefix(self) -> str:
        return f"{self.index}."


def pending_approvals(calls: Sequence[OpenCall]) -> list[PendingApproval]:
    return [approval for call in calls for approval in call.pending]


def awaiting(calls: Sequence[OpenCall], call_id: str) -> OpenCall | None:
    return next((c for c in calls if any(a.call_id == call_id for a in c.pending)), None)


def check_decision(calls: Sequence[OpenCall], decision: Decision) -> OpenCall:
    """The call that `decision` is for, if it can take it."""
    if (call := awaiting(calls, decision.call_id)) is None:
        waiting = ", ".join(approval.call_id for approval in pending_approvals(calls)) or "none"
        raise PerdureError(
            "invalid_input",
            f"the call {preview(decision.call_id)!r} doesn't wait for a decision; "
            f"those that do: {preview(waiting, 1000)}",
        )
    is_hosted = any(a.hosted for a in call.pending if a.call_id == decision.call_id)
    if is_hosted and decision.arguments is not None:
        raise PerdureError("invalid_input", "the arguments of a provider's call can't be edited")
    has_bulk = decision.reason or decision.arguments
    if has_bulk and sum(other.held_bytes for other in calls) > MAX_HELD_DECISION_BYTES:
        raise PerdureError("too_large", "too many decided calls have yet to finish; try later")
    return call

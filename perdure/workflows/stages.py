"""The stages of an open tool call. Each says what the call waits for, and how that is shown.

`OpenCall.stage` decodes them from the stored fields, and `CallRunner` takes a call through them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from perdure.protocol.activity_io import Returned
from perdure.protocol.errors import Failure
from perdure.protocol.requests import Answer, Decision
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.values import shorten
from perdure.workflows.inbox import Inbox

if TYPE_CHECKING:
    from perdure.workflows.open_calls import OpenCall

NO_EXPIRY = timedelta(days=50 * 365)
"""A timer is what puts a wait, with its reason, on the timeline of the Temporal UI."""
REPLIED = "The user has sent a message, which follows. Ask again if it is not the answer."

ResultAt = Callable[[datetime], Returned]
"""A call's result, given the time at which it is stored. A pause can put that off."""


@dataclass(frozen=True)
class Phase:
    """The `name` of a run's state, such as `waiting`, and the `reason` for which it waits."""

    name: str
    reason: str | None = None
    error: Failure | None = None


@dataclass
class _Shown:
    """What a stage shows of its call in the run's status. By default, the call is running."""

    call: "OpenCall"

    @property
    def phase(self) -> Phase:
        call = self.call
        place = f", as {call.delegated_to}" if call.delegated_to else ""
        return Phase("running", f"{call.summary}{', in the background' if call.origin else place}")

    @property
    def approvals(self) -> list[PendingApproval]:
        """The decisions that callers are asked for."""
        return []

    @property
    def pending_calls(self) -> list[PendingCall]:
        """The answers that callers are asked for."""
        return []


class WaitStage(_Shown, ABC):
    """A stage that lasts until a condition holds or a deadline passes, and holds no worker."""

    @property
    @abstractmethod
    def reason(self) -> str:
        """What the wait's timer is called in the Temporal UI."""

    @abstractmethod
    def deadline(self, now: datetime) -> datetime:
        """When the wait ends at the latest."""

    @abstractmethod
    def is_over(self, inbox: Inbox) -> bool:
        """Whether the wait ends before its deadline."""

    @abstractmethod
    def end(self, inbox: Inbox) -> ResultAt | None:
        """Return the call's result, or else move the call on to another stage."""


class Running(_Shown):
    """The tool's activity is due, or under way."""


class InLine(_Shown):
    """The call waits for earlier calls of its message. They decide the run's state."""

    @property
    def phase(self) -> Phase:
        return Phase("in line", self.call.summary)


class InChild(_Shown):
    """A child workflow does the work. If that is a sub-agent, its waits are shown as the call's."""

    @property
    def phase(self) -> Phase:
        if (agent := self.call.sub_agent) and agent.report:
            status = agent.report.status
            is_waiting = self.approvals or self.pending_calls
            if is_waiting or status.state in ("paused", "retrying", "sleeping"):
                reason = shorten(f"{status.agent}: {status.waiting_for}", 400)
                return Phase("waiting" if is_waiting else status.state, reason, status.error)
        return super().phase

    @property
    def approvals(self) -> list[PendingApproval]:
        if not ((agent := self.call.sub_agent) and agent.report):
            return []
        asked = agent.report.status.pending_approvals
        return self.call.prefixed([each for each in asked if each.call_id not in agent.decided])

    @property
    def pending_calls(self) -> list[PendingCall]:
        report = self.call.sub_agent and self.call.sub_agent.report
        return self.call.prefixed(report.status.pending_calls) if report else []


@dataclass
class NeedsApproval(WaitStage):
    """The call waits for a decision, and is denied if none comes in time."""

    approval: PendingApproval

    @property
    def reason(self) -> str:
        return f"approval of {self.call.summary}"

    @property
    def phase(self) -> Phase:
        return Phase("waiting", self.reason)

    @property
    def approvals(self) -> list[PendingApproval]:
        return [self.approval]

    def deadline(self, now: datetime) -> datetime:
        return self.approval.expires_at or now + NO_EXPIRY

    def is_over(self, inbox: Inbox) -> bool:
        return self.call.decision is not None

    def end(self, inbox: Inbox) -> None:
        self.call.decision = self.call.decision or Decision(
            call_id=self.approval.call_id, approved=False, reason="nobody approved it in time"
        )


@dataclass
class Sleeping(WaitStage):
    """The tool has asked for a wait. An interrupt ends that early, except in the background."""

    wake_at: datetime

    @property
    def reason(self) -> str:
        return self.call.summary

    @property
    def phase(self) -> Phase:
        return Phase("sleeping", f"{self.reason}, until {time_text(self.wake_at)}")

    def deadline(self, now: datetime) -> datetime:
        return self.wake_at

    def is_over(self, inbox: Inbox) -> bool:
        return inbox.interrupts > 0 and not self.call.origin

    def end(self, inbox: Inbox) -> ResultAt:
        news = "A message ended the wait early." if self.is_over(inbox) else "The wait is over."
        return lambda now: Returned(value=f"{news} It is now {time_text(now)}.")


@dataclass
class NeedsAnswer(WaitStage):
    """An external call or a question waits for an answer that its tool accepts."""

    pending: PendingCall

    @property
    def reason(self) -> str:
        return f"the answer to {self.call.summary}"

    @property
    def phase(self) -> Phase:
        return super().phase if self.call.answered else Phase("waiting", self.reason)

    @property
    def pending_calls(self) -> list[PendingCall]:
        return [] if self.call.answered else [self.pending]

    def deadline(self, now: datetime) -> datetime:
        return self.pending.expires_at or now + NO_EXPIRY

    def is_over(self, inbox: Inbox) -> bool:
        return bool(self.call.answered) or (self.pending.is_question and inbox.has_reply)

    def end(self, inbox: Inbox) -> None:
        """Answer in the caller's place, unless the call has its answer."""
        if self.call.answered:
            return
        if self.is_over(inbox):
            self.call.take(Answer(call_id=self.pending.call_id, result=REPLIED))
        else:
            error = "Nobody answered the call in time."
            self.call.take(Answer(call_id=self.pending.call_id, error=error))


Stage = NeedsApproval | InLine | Running | InChild | Sleeping | NeedsAnswer


def time_text(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"

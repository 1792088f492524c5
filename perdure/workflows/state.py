"""All that a run remembers. It is one value, which a rollover hands to the next execution."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import Field

from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.requests import DEFAULT_MAX_STEPS, Injection, Limits, RunRequest
from perdure.protocol.steps import Outcome, PlannedCall
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import Wire, shorten
from perdure.workflows.inbox import Inbox

MAX_NOTICES = 10
MAX_UNPUBLISHED_EVENTS = 100


class RetryWait(Wire):
    until: datetime
    reason: str


class RunState(Wire):
    run: str
    agent: str = ""
    request: RunRequest | None = None
    """Held until the store has it."""
    limits: Limits = Field(default_factory=Limits)
    store: str | None = None
    head: str | None = None

    turn: int = 0
    step: int = 0
    attempt: int = 1
    usage: Usage = Field(default_factory=Usage)

    inbox: Inbox = Field(default_factory=Inbox)
    received: int = 0
    events: list[RunEvent] = Field(default_factory=list)
    notices: list[str] = Field(default_factory=list)

    calls: list[PlannedCall] = Field(default_factory=list)
    retry: RetryWait | None = None
    repairs: int = 0
    pauses: int = 0
    fallbacks: int = 0
    in_step: bool = False
    holding_input: bool = False
    answers: int = 0
    answered: bool = False
    finish_reason: str | None = None

    def open(self, request: RunRequest) -> None:
        self.agent, self.request = request.agent, request.settings
        if request.input:
            self.inbox.taken.append(Injection(input=request.input, id=self.run))

    def accept(self, injection: Injection) -> str:
        self.received += 1
        self.holding_input &= injection.mode != "interrupt"
        input_id = injection.id or f"{self.run}-{self.received}"
        self.inbox.add(injection.model_copy(update={"id": input_id}))
        return input_id

    def notice(self, message: str) -> None:
        message = shorten(message, 500)
        self.notices = [*self.notices, message][-MAX_NOTICES:]
        if len(self.events) < MAX_UNPUBLISHED_EVENTS:
            self.events.append(RunEvent(type="notice", message=message))

    @property
    def has_work(self) -> bool:
        return not (self.answered and self.inbox.is_empty)

    def begin_attempt(self) -> None:
        """Count a model call, and choose the input that it delivers."""
        if not self.in_step:
            max_steps = self.limits.max_steps or DEFAULT_MAX_STEPS
            if self.step >= max_steps:
                raise PerdureError("limit_exceeded", f"reached max_steps of {max_steps}")
            self.step, self.attempt, self.in_step = self.step + 1, 1, True
        nothing_to_answer = self.turn == 0 and not self.inbox.taken and not self.inbox.steer
        if not self.holding_input:
            self.inbox.take(queued=self.answered or nothing_to_answer)
        self.answered = False

    def position(self) -> dict[str, Any]:
        """The fields of the next `Step`."""
        place = {"run": self.run, "step": self.step, "turn": self.turn + 1}
        return {**place, "head": self.head, "store": self.store}

    def next_turn(self) -> dict[str, Any]:
        """The fields of a new `Turn`."""
        news = {"inputs": list(self.inbox.taken), "events": self.events, "request": self.request}
        fields = {**self.position(), **news, "usage": self.usage}
        self.turn, self.events = self.turn + 1, []
        return fields

    def delivered(self, outcome: Outcome) -> None:
        """A turn has put what it was given in the store."""
        self.head, self.store = outcome.head, outcome.store
        self.limits = outcome.limits or self.limits
        self.request = None
        self.inbox.taken.clear()

    def record(self, outcome: Outcome, now: datetime) -> None:
        """Take in how a model call ended."""
        self.delivered(outcome)
        self.usage += outcome.usage or Usage()
        self.holding_input = outcome.again == "resume"
        if outcome.again == "fallback":
            self.fallbacks, self.attempt = self.fallbacks + 1, 1
            return None
        if outcome.failure:
            return self._back_off(outcome.failure, outcome.retry_in, now)
        self.in_step = False
        self.pauses = self.pauses + 1 if self.holding_input else 0
        self.calls = outcome.calls
        self.answered = outcome.is_answer
        self.repairs = 0 if self.answered else self.repairs + (outcome.again == "repair")
        self.answers += self.answered
        self.finish_reason = outcome.finish_reason or self.finish_reason
        return None

    def _back_off(self, failure: Failure, delay: float | None, now: datetime) -> None:
        if delay is None:
            raise PerdureError(failure.kind, failure.message)
        self.attempt += 1
        reason = f"attempt {self.attempt} after {failure.kind}: {shorten(failure.message, 200)}"
        self.retry = RetryWait(until=now + timedelta(seconds=delay), reason=reason)

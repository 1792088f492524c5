"""All that a run remembers, and the limits that it and its sub-agents are held to.

The state is one value, which a rollover hands to the next execution.
"""

from datetime import datetime, timedelta
from typing import Any

from pydantic import Field

from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.history import (
    Count,
    Flag,
    ModelTurn,
    Orders,
    Outcome,
    RunConfig,
    ToolOutcome,
    Turn,
)
from perdure.protocol.options import merge_options
from perdure.protocol.requests import Injection, Mode, Resume, RunRequest
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import DEFAULT_MAX_STEPS, Limits, Spent, Usage
from perdure.protocol.values import Wire, shorten
from perdure.workflows.inbox import Inbox
from perdure.workflows.open_calls import OpenCall

MAX_NOTICES = 10
MAX_UNPUBLISHED_EVENTS = 100
BEYOND_REPAIR = ("blocked", "invalid_output", "store_behind")
"""Errors that another attempt would meet again, so that a pause wouldn't help."""


class RetryWait(Wire):
    until: datetime
    reason: str


class Parked(Wire):
    since: datetime
    failure: Failure | None = None


class StepCounters(Wire):
    """What is counted on the way to the model's next message."""

    in_step: bool = False
    number: int = 1
    repairs: int = 0
    pauses: int = 0
    fallbacks: int = 0
    compactions: int = 0
    crowded: bool = False
    switches: int = 0
    """The run's, when the latest attempt began."""


class OpenTurn(Wire):
    """The turn in flight, which was given the first `events`. It `closes` or calls the model."""

    closes: bool
    events: int


class RunState(Wire):
    run: str
    started: datetime
    """Moved on by each pause, so that paused time doesn't count."""
    agent: str = ""
    request: RunRequest | None = None
    """Held until the store has it."""
    policy: RunConfig = Field(default_factory=RunConfig)
    limits: Limits = Field(default_factory=Limits)
    orders: Orders | None = None
    """Only a sub-agent has them."""
    options: dict[str, Any] = Field(default_factory=dict)
    options_untried: bool = False
    store: str | None = None
    head: str | None = None

    turn: int = 0
    open_turn: OpenTurn | None = None
    carried: Flag = False
    """Whether a rollover has left work in flight since the latest turn began."""
    step: int = 0
    attempts: StepCounters = Field(default_factory=StepCounters)
    spent: Spent = Field(default_factory=Spent)
    """Without that of the sub-agents that are still running."""

    inbox: Inbox = Field(default_factory=Inbox)
    received: int = 0
    events: list[RunEvent] = Field(default_factory=list)
    published: int = 0
    publishing: Count = 0
    """How many of the first events an activity is publishing."""
    notices: list[str] = Field(default_factory=list)
    notified: list[str] = Field(default_factory=list)
    reports: int = 0

    calls: list[OpenCall] = Field(default_factory=list)
    retry: RetryWait | None = None
    parked: Parked | None = None
    switches: int = 0
    """Counts pauses and resumptions, each of which sub-agents must hear of."""
    holding_input: bool = False
    concluding: Flag = False
    """Whether the next turn only writes a tool's result as the answer. That turn is not a step."""
    answers: int = 0
    answered: bool = False
    finish_reason: str | None = None

    def open(self, request: RunRequest) -> None:
        self.agent, self.request = request.agent, request.settings
        self.limits = request.limits or self.limits
        if request.input:
            self.inbox.taken.append(Injection(input=request.input, id=self.run))

    def accept(self, injection: Injection) -> str:
        self.received += 1
        input_id = injection.id or f"{self.run}-{self.received}"
        self.inbox.add(injection.model_copy(update={"id": input_id}))
        return input_id

    def accept_unread(self, mode: Mode, execution: str, place: int | str) -> None:
        self.received += 1
        self.inbox.add_unread(mode, execution, place, self.received)

    def announce(self, event: RunEvent) -> None:
        if len(self.events) < MAX_UNPUBLISHED_EVENTS:
            self.events.append(event)

    def notice(self, message: str) -> None:
        """Report something in the status and in the stream."""
        self._keep_notice(message)
        self.announce(RunEvent(type="notice", message=self.notices[-1]))

    def _keep_notice(self, message: str) -> None:
        self.notices = [*self.notices, shorten(message, 500)][-MAX_NOTICES:]

    def hand_to(self, agent: str | None) -> None:
        """Make `agent` the run's owner. It starts with its first model, and the run's limits."""
        if agent and agent != self.agent:
            self.agent = agent
            self.attempts.fallbacks = 0

    def mark_published(self, count: int) -> None:
        self.events, self.published = self.events[count:], self.published + count
        self.publishing = 0

    @property
    def has_work(self) -> bool:
        return not (self.answered and self.inbox.is_empty)

    @property
    def begins_step(self) -> bool:
        """Whether the next model turn counts as a new step, and so must be within the limits."""
        return not (self.attempts.in_step or self.concluding)

    @property
    def is_interrupted(self) -> bool:
        """Whether a message has come that cuts the model's turn short."""
        return self.inbox.interrupts > 0 and not self.concluding

    @property
    def parks(self) -> bool:
        return self.policy.parks or bool(self.orders and self.orders.parks)

    @property
    def deadline(self) -> datetime | None:
        seconds = self.limits.max_seconds
        return self.started + timedelta(seconds=seconds) if seconds and not self.parked else None

    def park(self, now: datetime, failure: Failure | None = None) -> None:
        if failure or not self.parked:
            self.parked = Parked(since=self.parked.since if self.parked else now, failure=failure)
            self.switches += 1
            kind, message = (failure.kind, failure.message) if failure else (None, "")
            self.announce(RunEvent(type="paused", kind=kind, message=message))

    def resume(self, now: datetime, changes: Resume) -> None:
        self.limits = self.limits.under(changes.limits)
        self.options = merge_options(self.options, changes.options)
        self.options_untried |= bool(changes.options)
        self.switches, self.retry = self.switches + 1, None
        if self.parked and self.parked.failure:
            self.attempts = StepCounters(in_step=self.attempts.in_step)
        if self.parked:
            self.started, self.parked = self.started + (now - self.parked.since), None
            self.announce(RunEvent(type="resumed"))

    def stop(self, now: datetime, failure: Failure, *, parks: bool) -> None:
        """Park the run, or else fail it."""
        if not parks or failure.kind in BEYOND_REPAIR:
            raise PerdureError(failure.kind, failure.message)
        self.park(now, failure)

    def position(self) -> dict[str, Any]:
        """The fields of the next `ActivityInput`."""
        place = {"run": self.run, "step": self.step, "turn": self.turn + 1, "carried": self.carried}
        return {**place, "head": self.head, "store": self.store, "request": self.request}

    def begin_turn(self, *, closes: bool) -> None:
        self.turn += 1
        self.open_turn = OpenTurn(closes=closes, events=len(self.events))
        self.carried = False

    def current_turn(self) -> dict[str, Any]:
        """The fields of the open `Turn`."""
        assert self.open_turn
        news = {"inputs": list(self.inbox.taken), "events": self.events[: self.open_turn.events]}
        return {**self.position(), **news, "turn": self.turn, "usage": self.spent.usage}

    def delivered(self, turn: Turn, outcome: Outcome) -> None:
        """A turn has put what it was given in the store."""
        self.head, self.store, self.request = outcome.head, outcome.store, None
        if outcome.policy:
            self.policy, self.limits = outcome.policy, outcome.policy.limits.under(self.limits)
        self.hand_to(outcome.agent)
        for notice in outcome.notices:
            self._keep_notice(notice)
        self.inbox.taken.clear()
        self.mark_published(len(turn.events))

    def begin_attempt(self) -> None:
        """Count a model call, and choose the input that it delivers."""
        if self.begins_step:
            self.step, self.spent.steps = self.step + 1, self.spent.steps + 1
            self.attempts.in_step, self.attempts.number = True, 1
        nothing_to_answer = self.turn == 0 and not self.inbox.taken and not self.inbox.steer
        self.holding_input &= not self.inbox.interrupts
        if not (self.holding_input or self.concluding):
            self.inbox.take(queued=self.answered or nothing_to_answer)
        self.answered, self.attempts.switches = False, self.switches

    def model_turn(self, now: datetime) -> ModelTurn:
        attempts, shared = self.attempts, self.orders.budget if self.orders else {}
        return ModelTurn(
            **self.current_turn(),
            attempt=attempts.number,
            repairs=attempts.repairs,
            pauses=attempts.pauses,
            fallbacks=attempts.fallbacks,
            compactions=attempts.compactions,
            compact=attempts.crowded and not (self.holding_input or self.concluding),
            # A result grows with the run, so only the first answer brings one along.
            want_result=not self.answers,
            needs_price=bool(self.limits.max_cost) or "max_cost" in shared,
            seconds_left=(self.deadline - now).total_seconds() if self.deadline else None,
            options=self.options,
        )

    def record(self, turn: ModelTurn, outcome: Outcome, now: datetime) -> None:
        """Take in how a model call ended."""
        self.delivered(turn, outcome)
        self.spent += Spent(usage=outcome.usage or Usage(), cost=outcome.cost or 0)
        self.holding_input = outcome.again == "resume"
        attempts = self.attempts
        if outcome.failure:
            self._recover(outcome, outcome.failure, now)
        elif outcome.again == "answer":
            attempts.crowded, attempts.number = False, 1
            attempts.compactions += 1
        else:
            self.calls = [OpenCall.of(plan, now) for plan in outcome.calls]
            self.concluding = False
            self.answered = outcome.is_answer
            self.answers += self.answered
            self.finish_reason = outcome.finish_reason or self.finish_reason
            self.options_untried &= turn.options != self.options
            self.attempts = StepCounters(
                repairs=0 if self.answered else attempts.repairs + (outcome.again == "repair"),
                pauses=attempts.pauses + 1 if self.holding_input else 0,
                fallbacks=attempts.fallbacks,
                crowded=outcome.crowded,
            )

    def record_call(self, call: OpenCall, outcome: ToolOutcome) -> None:
        """Take in how a tool's activity ended. A call that delegates its work stays open."""
        self.hand_to(outcome.agent)
        if not outcome.delegation:
            self.calls = [other for other in self.calls if other is not call]
            self.concluding |= outcome.ends_run

    def give_up(self, now: datetime, failure: Failure) -> None:
        """A model call has failed for good. A mistake in `resume` doesn't cost a run its life."""
        parks = self.parks or self.options_untried
        if failure.kind == "limit_exceeded":
            parks = self.policy.parks
        self.stop(now, failure, parks=parks and self.store is not None)

    def _recover(self, outcome: Outcome, failure: Failure, now: datetime) -> None:
        attempts = self.attempts
        if failure.kind == "limit_exceeded" and attempts.switches != self.switches:
            return  # The call ran out of time by a deadline that may have moved since.
        if outcome.crowded:
            attempts.crowded, attempts.number = True, 1
        elif outcome.again == "fallback":
            attempts.fallbacks, attempts.number = attempts.fallbacks + 1, 1
        elif outcome.retry_in is None:
            self.give_up(now, failure)
        else:
            attempts.number += 1
            cause = f"{failure.kind}: {shorten(failure.message, 200)}"
            until = now + timedelta(seconds=outcome.retry_in)
            self.retry = RetryWait(until=until, reason=f"attempt {attempts.number} after {cause}")


def check_time(state: RunState, now: datetime) -> None:
    if state.deadline and now >= state.deadline:
        _reached(state, now, f"max_seconds of {state.limits.max_seconds:g}", state.policy.parks)


def check_limits(state: RunState, now: datetime) -> None:
    """Park or fail a run that may not begin another step."""
    own = state.spent.exhausts(state.limits.budget)
    if not state.limits.max_steps and state.step >= DEFAULT_MAX_STEPS:
        own = f"max_steps of {DEFAULT_MAX_STEPS}"
    if own:
        _reached(state, now, own, state.policy.parks)
    elif state.orders and (shared := state.spent.exhausts(state.orders.budget)):
        _reached(state, now, f"{shared}, its share of its caller's limit", state.orders.parks)


def _reached(state: RunState, now: datetime, limit: str, parks: bool) -> None:
    state.stop(now, Failure(kind="limit_exceeded", message=f"reached {limit}"), parks=parks)


def orders_for_sub_agent(state: RunState) -> Orders:
    """Sub-agents that run side by side get equal shares, so that together they keep the limit."""
    budget = state.limits.budget
    for name, amount in state.orders.budget.items() if state.orders else ():
        budget[name] = min(amount, budget.get(name, amount))
    share = state.spent.share(budget, parts=max(sum(call.is_agent for call in state.calls), 1))
    return Orders(budget=share, parks=state.parks, paused=state.parked is not None)


def total_spent(state: RunState) -> Spent:
    agents = (call.sub_agent for call in state.calls)
    return sum((agent.report.spent for agent in agents if agent and agent.report), state.spent)

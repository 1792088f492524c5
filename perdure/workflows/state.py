"""All that a run remembers.

The state is one value, which a rollover hands to the next execution.
"""

from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from perdure.protocol.errors import Failure, RunError
from perdure.protocol.history import (
    MAX_NOTICES,
    Count,
    Flag,
    ModelTurn,
    Orders,
    Outcome,
    RunConfig,
    ToolOutcome,
    Turn,
    checksum,
)
from perdure.protocol.labels import merge_labels
from perdure.protocol.messages import Message
from perdure.protocol.options import merge_options
from perdure.protocol.previews import RECENT_MESSAGES, Said
from perdure.protocol.requests import Injection, Mode, Resume, RunRequest
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Limits, Spent
from perdure.protocol.values import SPARSE, Wire, shorten
from perdure.workflows.inbox import Inbox
from perdure.workflows.open_calls import OpenCall, Origin, SubAgent

MAX_UNPUBLISHED_EVENTS = 100
RECENT_REPLIES = 100
BEYOND_REPAIR = ("blocked", "invalid_output", "store_behind")
"""Errors that another attempt would meet again, so that a pause wouldn't help."""
LARGE_REPLY = (
    "The user's reply is too large to pass on to you. The agent that called you gets it "
    "once you have answered, so say what you have done and what you still need to know."
)
"""What a sub-agent is told in place of a reply that the workflow doesn't hold."""


class RetryWait(Wire):
    """The wait before the next attempt at a model call that has failed, or was throttled."""

    until: datetime
    reason: str


class Parked(Wire):
    """A run's pause. It has a `failure` if an error caused it, and none if a caller asked."""

    since: datetime
    failure: Failure | None = None


class StepCounters(Wire):
    """Counts the tries that it takes to get the model's next message."""

    in_step: bool = False
    """Whether the step is already counted, so that a retry does not count it again."""
    number: int = 1
    """The number of the try with the current model, from 1."""
    repairs: int = 0
    """How often the model was asked to correct an answer that did not fit the output format."""
    pauses: int = 0
    """How often in a row the provider has left its response open."""
    fallbacks: int = 0
    """How many of the agent's models have failed, which is the index of the one in use."""
    compactions: int = 0
    """How often the conversation was summarised in this step."""
    remedy: Count = 0
    """The number of the change to a refused request that is being tried, if there is one."""
    crowded: bool = False
    """Whether the conversation must be summarised before the model is called."""
    switches: int = 0
    """The value of `RunState.switches` when the latest try began."""


class OpenTurn(Wire):
    """The turn in flight. It `closes` the run, or else it calls the model."""

    closes: bool
    events: int
    """How many of the run's unpublished events the turn was given."""


class RunState(Wire):
    """The state machine of a run. It does no I/O, and its callers pass in the time.

    The names of the fields are stored in histories, so they can't change.
    """

    run: str
    """The Temporal run id of the first execution."""
    started: datetime
    """When the run began, plus the length of its pauses, so that those don't count as its time."""
    agent: str = ""
    """The agent that owns the run. A handoff changes it."""
    request: RunRequest | None = None
    """The caller's settings, until the store has them."""
    policy: RunConfig = Field(default_factory=RunConfig)
    limits: Limits = Field(default_factory=Limits)
    orders: Orders | None = None
    """What the calling run demands. Only a sub-agent has orders."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The model options that `resume` has brought."""
    options_untried: bool = False
    """Whether no model call has succeeded with those options yet."""
    store: str | None = None
    """The identity of the store that holds the conversation."""
    head: str | None = None
    """The id of the transcript's last message."""

    turn: int = 0
    """How many turns have begun. A turn is an activity that extends the transcript."""
    open_turn: OpenTurn | None = None
    carried: Flag = False
    """Whether a rollover has left work in flight since the latest turn began."""
    step: int = 0
    attempts: StepCounters = Field(default_factory=StepCounters)
    spent: Spent = Field(default_factory=Spent)
    """What the run and its finished sub-agents have spent."""

    inbox: Inbox = Field(default_factory=Inbox)
    received: int = 0
    """How many messages were injected. Those without an id are named by this count."""
    replies: Annotated[list[int], SPARSE] = Field(default_factory=list)
    """The checksums of the ids of the latest messages that could answer a question."""
    events: list[RunEvent] = Field(default_factory=list)
    """The events that are not in the stream yet."""
    published: int = 0
    """How many events are in the stream."""
    publishing: Count = 0
    """How many of the first `events` an activity is publishing."""
    notices: list[str] = Field(default_factory=list)
    question: Annotated[str, SPARSE] = ""
    """The start of the input that began the run, for the Temporal UI."""
    said: Annotated[list[Said], SPARSE] = Field(default_factory=list)
    """The last few things said, for the Temporal UI."""
    notified: list[str] = Field(default_factory=list)
    """The current approvals and pauses that the webhook has been told of."""
    reports: int = 0
    """How many reports a sub-agent has sent to the calling run."""

    calls: list[OpenCall] = Field(default_factory=list)
    """The calls that the model's next step waits for."""
    finished_inline: Annotated[str, SPARSE] = ""
    """The latest step's calls that needed no activity, in words for the Temporal UI."""
    background: Annotated[list[OpenCall], SPARSE] = Field(default_factory=list)
    clock_stopped: datetime | None = None
    """Since when the run has waited for a paused sub-agent. That time doesn't count either."""
    retry: RetryWait | None = None
    parked: Parked | None = None
    """Set while the run is paused."""
    switches: int = 0
    """How often the run was paused or resumed. Sub-agents get new orders when it changes."""
    holding_input: bool = False
    """Whether input must wait, because the provider's response is still open."""
    concluding: Flag = False
    """Whether the next turn only writes a tool's result as the answer. That turn is not a step."""
    answers: int = 0
    """How many answers the run has given."""
    keeps_text: Flag = False
    """Whether a cancel keeps the text of the message that the model is writing."""
    answered: bool = False
    """Whether the transcript ends with an answer, or with messages that need none."""
    finish_reason: str | None = None

    @property
    def has_work(self) -> bool:
        return not self.answered or self.inbox.needs_answer

    @property
    def open_calls(self) -> list[OpenCall]:
        return self.calls + self.background

    @property
    def sub_agents(self) -> list[SubAgent]:
        return [call.sub_agent for call in self.open_calls if call.sub_agent]

    @property
    def total_spent(self) -> Spent:
        """What the run has spent, with what its running sub-agents have reported."""
        return sum((agent.spent for agent in self.sub_agents), self.spent)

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
        """Whether an error pauses the run instead of failing it."""
        return self.policy.parks or bool(self.orders and self.orders.parks)

    @property
    def deadline(self) -> datetime | None:
        seconds = self.limits.max_seconds
        is_ticking = not (self.parked or self.clock_stopped)
        return self.started + timedelta(seconds=seconds) if seconds and is_ticking else None

    def holds(self, call: OpenCall) -> bool:
        return any(other is call for other in self.open_calls)

    def stop_clock(self, now: datetime, is_stopped: bool) -> None:
        if self.clock_stopped:
            self.started += now - self.clock_stopped
        self.clock_stopped = now if is_stopped else None

    def open(self, request: RunRequest) -> None:
        self.agent = request.agent
        self.request = request.settings
        self.limits = request.limits or self.limits
        self.answered = request.add_only
        if request.input:
            lane = self.inbox.added if request.add_only else self.inbox.taken
            lane.append(Injection(input=request.input, id=request.input_id or self.run))

    def accept(self, injection: Injection) -> None:
        merge_labels(self.policy.labels, injection.labels)  # It raises for someone else's input.
        self.received += 1
        input_id = injection.id or f"{self.run}-{self.received}"
        injection = injection.model_copy(update={"id": input_id})
        self.inbox.add(injection)
        if injection.mode in ("steer", "interrupt") and self._is_new_reply(input_id):
            self._answer_questions(injection)

    def accept_unread(self, mode: Mode, execution: str, place: int | str) -> None:
        self.received += 1
        self.inbox.add_unread(mode, execution, place, self.received)
        if mode in ("steer", "interrupt"):
            self._answer_questions(Injection(input=[Message("user", LARGE_REPLY)]))

    def _is_new_reply(self, input_id: str) -> bool:
        """A resend answers no question, and neither does a message from one of the run's tools."""
        is_resend = checksum(input_id) in self.replies
        self.replies = [*self.replies, checksum(input_id)][-RECENT_REPLIES:]
        heads = {call.origin.head if call.origin else self.head for call in self.open_calls}
        return not (is_resend or input_id.partition("-")[0] in heads)

    def _answer_questions(self, reply: Injection) -> None:
        """A sub-agent that has asked gets the message too, and this run's transcript keeps it."""
        self.inbox.has_reply = True
        for call in self.open_calls:
            has_asked = any(pending.is_question for pending in call.pending_calls)
            if has_asked and call.sub_agent and reply not in call.sub_agent.decisions:
                call.sub_agent.decisions.append(reply)

    def announce(self, event: RunEvent) -> None:
        if len(self.events) < MAX_UNPUBLISHED_EVENTS:
            self.events.append(event)

    def notice(self, message: str) -> None:
        """Report something in the status and in the stream."""
        self._keep_notice(message)
        self.announce(RunEvent(type="notice", message=self.notices[-1]))

    def mark_published(self, count: int) -> None:
        self.events = self.events[count:]
        self.published += count
        self.publishing = 0

    def park(self, now: datetime, failure: Failure | None = None) -> None:
        if failure or not self.parked:
            self.parked = Parked(since=self.parked.since if self.parked else now, failure=failure)
            self.switches += 1
            kind, message = (failure.kind, failure.message) if failure else (None, "")
            self.announce(RunEvent(type="paused", kind=kind, message=message))

    def resume(self, now: datetime, changes: Resume) -> None:
        self.limits = self.limits.under(changes.limits)
        if self.request and changes.limits:  # Until a turn has ended, activities apply the limits.
            self.request = self.request.model_copy(update={"limits": self.limits})
        self.options = merge_options(self.options, changes.options)
        self.options_untried |= bool(changes.options)
        self.switches += 1
        self.retry = None
        if self.parked and self.parked.failure:
            self.attempts = StepCounters(in_step=self.attempts.in_step)
        if self.parked:
            self.started += now - self.parked.since
            self.parked = None
            self.announce(RunEvent(type="resumed"))

    def stop(self, now: datetime, failure: Failure, *, parks: bool) -> None:
        """Pause the run if it `parks`. Otherwise raise the failure, which ends the run."""
        if not parks or failure.kind in BEYOND_REPAIR:
            raise RunError(failure.kind, failure.message, failure.partial_text)
        self.park(now, failure)

    def give_up(self, now: datetime, failure: Failure) -> None:
        """Stop the run after a model call has failed permanently.

        A run with untried options always pauses, so that a mistake in `resume` can be corrected.
        """
        parks = self.parks or self.options_untried
        if failure.kind == "limit_exceeded":
            parks = self.policy.parks
        self.stop(now, failure, parks=parks and self.store is not None)

    def begin_attempt(self) -> None:
        """Count a model call, and choose the input that it delivers."""
        if self.begins_step:
            self.step += 1
            self.spent.steps += 1
            self.attempts.in_step = True
            self.attempts.number = 1
        nothing_to_answer = self.turn == 0 and not self.inbox.taken and not self.inbox.steer
        self.holding_input &= not self.inbox.interrupts
        if not (self.holding_input or self.concluding):
            self.inbox.take(queued=self.answered or nothing_to_answer)
        self.answered = False
        self.attempts.switches = self.switches

    def begin_turn(self, *, closes: bool) -> None:
        self.turn += 1
        self.open_turn = OpenTurn(closes=closes, events=len(self.events))
        self.carried = False

    def record_delivery(self, turn: Turn, outcome: Outcome) -> None:
        """Note that a turn has put its input and its events in the store."""
        self.head = outcome.head
        self.store = outcome.store
        self.request = None
        if outcome.policy:
            self.policy = outcome.policy
            self.limits = outcome.policy.limits.under(self.limits)
        self._hand_to(outcome.agent)
        for notice in outcome.notices:
            self._keep_notice(notice)
        self.inbox.taken.clear()
        self.mark_published(len(turn.events))

    def record(self, turn: ModelTurn, outcome: Outcome, now: datetime) -> None:
        """Note how a model turn ended."""
        if outcome.late_step:  # The turn has made no step, and has delivered nothing.
            self.spent.steps -= self.step - outcome.late_step
            self.step = outcome.late_step
            self.inbox.put_back()
            turn.events = []
        self.record_delivery(turn, outcome)
        self._keep_said(outcome)
        self.spent += Spent.of(outcome.usage, outcome.cost)
        attempts = self.attempts
        if outcome.throttled:
            attempts.crowded |= outcome.crowded
            until = now + timedelta(seconds=outcome.retry_in or 0)
            self.retry = RetryWait(until=until, reason=outcome.throttled)
            return
        self.holding_input = outcome.again == "resume"
        if outcome.failure:
            self._recover(outcome, outcome.failure, now)
        elif outcome.again == "answer":
            attempts.crowded = False
            attempts.number = 1
            attempts.compactions += 1
            attempts.remedy = outcome.remedy
        else:
            # A carried turn may have used earlier options, and a concluding one calls no model.
            if turn.options == self.options and not (turn.carried or self.concluding):
                self.options_untried = False
            self.calls = [OpenCall.of(plan, now) for plan in outcome.calls]
            self.concluding = False
            self.answered = outcome.is_answer
            self.answers += self.answered
            self.finish_reason = outcome.finish_reason or self.finish_reason
            self.attempts = StepCounters(
                repairs=0 if self.answered else attempts.repairs + (outcome.again == "repair"),
                pauses=attempts.pauses + 1 if self.holding_input else 0,
                fallbacks=attempts.fallbacks,
                crowded=outcome.crowded,
            )
            self.finished_inline = ", ".join(call.summary for call in self.calls if call.finished)
            for call in self.calls:
                if call.finished:
                    self.close_call(call, call.finished)

    def close_call(self, call: OpenCall, outcome: ToolOutcome) -> None:
        """Note that a call has its result. If that only says it has started, the call goes on."""
        self._hand_to(outcome.agent)
        self.concluding |= outcome.ends_run
        self.calls = [other for other in self.calls if other is not call]
        self.background = [other for other in self.background if other is not call]
        if call.detaches and not outcome.is_error:
            call.detaches = False
            call.origin = Origin(head=self.head or "", step=self.step)
            self.background.append(call)
        if outcome.injection:
            self.inbox.add(outcome.injection)
        for other in self.background:
            if other.origin and outcome.cancels == f"{other.origin.head}-{other.index}":
                other.is_cancelled = True

    def _recover(self, outcome: Outcome, failure: Failure, now: datetime) -> None:
        attempts = self.attempts
        if failure.kind == "limit_exceeded" and attempts.switches != self.switches:
            return  # The call ran out of time by a deadline that may have moved since.
        if outcome.remedy:
            attempts.remedy = outcome.remedy
            attempts.crowded |= outcome.crowded
        elif outcome.crowded:
            attempts.crowded = True
            attempts.remedy = 0
            attempts.number = 1
        elif outcome.again == "fallback":
            attempts.fallbacks += 1
            attempts.remedy = 0
            attempts.number = 1
        elif outcome.retry_in is None:
            self.give_up(now, failure)
        else:
            attempts.number += 1
            cause = f"{failure.kind}: {shorten(failure.message, 200)}"
            until = now + timedelta(seconds=outcome.retry_in)
            self.retry = RetryWait(until=until, reason=f"attempt {attempts.number} after {cause}")

    def _hand_to(self, agent: str | None) -> None:
        """Make `agent` the run's owner. It starts with its first model, and the run's limits."""
        if agent and agent != self.agent:
            self.agent = agent
            self.attempts.fallbacks = 0

    def _keep_said(self, outcome: Outcome) -> None:
        self.question = outcome.question or self.question
        answer = [Said(role="assistant", text=outcome.text)] if outcome.text else []
        self.said = [*(outcome.said or self.said), *answer][-RECENT_MESSAGES:]

    def _keep_notice(self, message: str) -> None:
        self.notices = [*self.notices, shorten(message, 500)][-MAX_NOTICES:]

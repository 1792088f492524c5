"""All that a run remembers.

The state is one value, which a rollover hands to the next execution.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Annotated, Any, assert_never

from pydantic import Field

from perdure.protocol.activity_io import (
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
from perdure.protocol.errors import Failure, RunError
from perdure.protocol.labels import merge_labels
from perdure.protocol.messages import Message
from perdure.protocol.moves import (
    AfterMessage,
    CallTools,
    Compact,
    Continue,
    Degrade,
    Fail,
    Fallback,
    Finish,
    Later,
    Repair,
    UseSummary,
    move_of,
)
from perdure.protocol.options import merge_options
from perdure.protocol.previews import RECENT_MESSAGES, Lead, Said
from perdure.protocol.requests import Injection, Mode, Resume, RunRequest
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Limits, Spent
from perdure.protocol.values import SPARSE, Wire, shorten
from perdure.workflows.inbox import Inbox, Unchecked, by_id
from perdure.workflows.open_calls import CallOrigin, OpenCall, SubAgent, pending_calls

MAX_UNPUBLISHED_EVENTS = 100
RECENT_REPLIES = 100
URGENT = ("steer", "interrupt")
"""The modes of the messages that can end a wait."""
BEYOND_REPAIR = ("blocked", "invalid_output", "store_behind")
"""Errors that another attempt would meet again, so that a pause wouldn't help."""
LARGE_REPLY = (
    "The user's reply is too large to pass on to you. The agent that called you gets it "
    "once you have answered, so say what you have done and what you still need to know."
)
"""What a sub-agent is told in place of a reply that the workflow doesn't hold."""


class RetryWait(Wire):
    """The wait of a model turn that is to be repeated `Later`."""

    until: datetime
    reason: str
    is_for_batch: Flag = False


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
    """The packed `Degradation` that is being tried on a refused request."""
    crowded: bool = False
    """Whether the conversation must be summarised before the model is called."""
    switches: int = 0
    """The value of `RunState.switches` when the latest try began."""

    def start_over(self, remedy: int = 0) -> None:
        """Count the tries from 1 again, because the conversation or the model is another one."""
        self.number, self.remedy = 1, remedy


class OpenTurn(Wire):
    """The turn in flight. It `closes` the run, or else it calls the model."""

    closes: bool
    events: int
    """How many of the run's unpublished events the turn was given."""


class RunState(Wire):
    """The state machine of a run. It does no I/O, and callers pass in the time that it acts on.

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
    is_session: Flag = False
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
    needs_recount: Flag = False
    """Whether a reset has taken spending out of `spent`, which only the record still has."""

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
    notice_times: Annotated[list[datetime], SPARSE] = Field(default_factory=list)
    """When the latest of the `notices` were given, for the Temporal UI. It is a list of its own
    because any worker that takes the state over must be able to read `notices` as texts."""
    question: Annotated[str, SPARSE] = ""
    """The start of the input that began the run, for the Temporal UI."""
    said: Annotated[list[Said], SPARSE] = Field(default_factory=list)
    """The last few things said, for the Temporal UI."""
    lead: Lead | None = None
    """What led to the latest calls that had to wait, for the Temporal UI."""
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
    batched: Flag = False
    """Whether the step has a request in a batch. Input then waits, unless it interrupts."""
    has_batch_news: Flag = False
    """Whether a pool has told of a result since the latest turn began."""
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
        self.is_session = request.session
        self.limits = request.limits or self.limits
        self.answered = request.add_only
        if request.input:
            lane = self.inbox.added if request.add_only else self.inbox.taken
            lane.append(Injection(input=request.input, id=request.input_id or self.run))

    def accept(self, injection: Injection, *, may_be_resend: bool = False) -> None:
        """Put a message in the inbox. One that `may_be_resend` ends no wait until it is checked."""
        merge_labels(self.policy.labels, injection.labels)  # It raises for someone else's input.
        self.received += 1
        input_id, mode = injection.id or f"{self.run}-{self.received}", injection.mode
        if may_be_resend and mode in URGENT:
            self._await_check(input_id, mode)
            self.inbox.add(injection.model_copy(update={"mode": "steer"}))
            return
        self.inbox.add(injection := injection.model_copy(update={"id": input_id}))
        if mode in URGENT and not (self._is_recent(input_id) or self._is_from_a_tool(input_id)):
            self._answer_questions(injection, self.askers())

    def accept_unread(
        self,
        mode: Mode,
        execution: str,
        place: int | str,
        id_to_check: str | None = None,
        *,
        has_told_askers: bool = False,
    ) -> None:
        """Note where a message is. Sub-agents that ask are told of one such message, not of all."""
        self.received += 1
        if id_to_check and mode in URGENT:
            self._await_check(id_to_check, mode)
            self.inbox.add_unread("steer", execution, place, self.received)
            return
        self.inbox.add_unread(mode, execution, place, self.received)
        if mode in URGENT and not has_told_askers:
            self._answer_questions(_large_reply(), self.askers())

    @property
    def needs_check(self) -> bool:
        """Whether a message would end a wait now, if it proved to be new."""
        unchecked = self.inbox.unchecked
        if not unchecked or any(message.interrupts for message in unchecked):
            return bool(unchecked)
        return any(pending.is_question for pending in pending_calls(self.open_calls))

    def record_check(self, checked: list[Unchecked], resends: Collection[str]) -> None:
        """Let those of the checked messages take effect that are new, and still wait."""
        inbox, ids = self.inbox, {message.id for message in checked}
        done = [message for message in inbox.unchecked if message.id in ids]
        inbox.unchecked = [message for message in inbox.unchecked if message.id not in ids]
        waiting, delivered = by_id(inbox.steer), {*resends, *by_id(inbox.taken)}
        for message in (message for message in done if message.id not in delivered):
            inbox.interrupts += message.interrupts
            if not self._is_from_a_tool(message.id):
                self._answer_questions(waiting.get(message.id) or _large_reply(), message.askers)

    def _await_check(self, input_id: str, mode: Mode) -> None:
        # A message that still waits can be sent again as an interrupt, to hurry it.
        is_hurried = mode == "interrupt" and input_id in by_id(self.inbox.steer)
        if not self._is_recent(input_id) or (is_hurried and not self.inbox.interrupts):
            message = Unchecked(id=input_id, interrupts=mode == "interrupt", askers=self.askers())
            self.inbox.unchecked.append(message)

    def _is_recent(self, input_id: str) -> bool:
        """Note a message's id, and say whether one of the latest messages had it too."""
        is_resend = checksum(input_id) in self.replies
        self.replies = [*self.replies, checksum(input_id)][-RECENT_REPLIES:]
        return is_resend

    def _is_from_a_tool(self, input_id: str) -> bool:
        heads = {call.origin.head if call.origin else self.head for call in self.open_calls}
        return input_id.partition("-")[0] in heads

    def askers(self) -> list[str]:
        """The sub-agents that wait for the answer to a question."""
        return [
            agent.id
            for agent in self.sub_agents
            if agent.report and any(call.is_question for call in agent.report.status.pending_calls)
        ]

    def _answer_questions(self, reply: Injection, askers: Collection[str]) -> None:
        """Note a reply, and pass it to the sub-agents that asked. This transcript keeps it too."""
        self.inbox.has_reply = True
        for agent in self.sub_agents:
            if agent.id in askers and reply not in agent.decisions:
                agent.decisions.append(reply)

    def end_batch_wait(self) -> None:
        """Have the turn repeated, since its result may be there. The turn may still be running."""
        self.has_batch_news = True
        if self.retry and self.retry.is_for_batch:
            self.retry = None

    def announce(self, event: RunEvent) -> None:
        if len(self.events) < MAX_UNPUBLISHED_EVENTS:
            self.events.append(event)

    def notice(self, now: datetime, message: str) -> None:
        """Report something in the status and in the stream."""
        self.keep_notice(now, message)
        self.announce(RunEvent(type="notice", message=self.notices[-1]))

    def keep_notice(self, now: datetime, message: str) -> None:
        """Report something in the status alone, which takes no command."""
        self.notices = [*self.notices, shorten(message, 500)][-MAX_NOTICES:]
        self.notice_times = [*self.notice_times, now][-MAX_NOTICES:]

    def keep_lead(self, lead: Lead | None) -> None:
        """Keep what led to a message's calls. The first account of a message is the fullest."""
        if lead and not (self.lead and self.lead.head == lead.head):
            self.lead = lead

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

    def give_up(self, now: datetime, failure: Failure, *, is_held: bool = False) -> None:
        """Stop the run after a model call has failed permanently.

        A run with untried options always pauses, so that a mistake in `resume` can be corrected.
        So does one that `is_held` by a budget.
        """
        parks = self.parks or self.options_untried
        if failure.kind == "limit_exceeded":
            parks = self.policy.parks or is_held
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
        awaits_batch = self.batched and not self.inbox.interrupts
        self.has_batch_news = False
        if not (self.holding_input or self.concluding or awaits_batch):
            self.inbox.take(queued=self.answered or nothing_to_answer)
        self.answered = False
        self.attempts.switches = self.switches

    def begin_turn(self, *, closes: bool) -> None:
        self.turn += 1
        self.open_turn = OpenTurn(closes=closes, events=len(self.events))
        self.carried = False

    def record_delivery(self, turn: Turn, outcome: Outcome, now: datetime) -> None:
        """Note that a turn has put its input and its events in the store."""
        self.head = outcome.head
        self.store = outcome.store
        self.request = None
        if outcome.policy:
            self.policy = outcome.policy
            self.limits = outcome.policy.limits.under(self.limits)
        self._hand_to(outcome.agent)
        for notice in outcome.notices:
            self.keep_notice(now, notice)
        self.inbox.taken.clear()
        self.mark_published(len(turn.events))

    def record(self, turn: ModelTurn, outcome: Outcome, now: datetime) -> None:
        """Note how a model turn ended, and make its move."""
        if outcome.late_step:  # The turn has made no step, and has delivered nothing.
            self.spent.steps -= self.step - outcome.late_step
            self.step = outcome.late_step
            self.inbox.put_back()
            turn.events = []
        self.record_delivery(turn, outcome, now)
        self._keep_said(outcome)
        self.spent += Spent.of(outcome.usage, outcome.cost)
        move, attempts = move_of(outcome), self.attempts
        was_holding, self.holding_input = self.holding_input, move.is_open
        self.batched = outcome.batched
        match move:
            case CallTools() | Finish() | Repair() | Continue():
                # A carried turn may have used earlier options, and a concluding one calls no model.
                if turn.options == self.options and not (turn.carried or self.concluding):
                    self.options_untried = False
                self.finish_reason = outcome.finish_reason or self.finish_reason
                self._end_step(move, now)
            case UseSummary():
                attempts.compactions += 1
                attempts.crowded = False
                attempts.start_over(move.degradation.packed)
            case Compact():
                attempts.crowded = True
                attempts.start_over()
            case Fallback():
                attempts.fallbacks += 1
                attempts.start_over()
            case Degrade():
                attempts.remedy = move.degradation.packed
                attempts.crowded |= move.is_for_summary
            case Later():
                self._put_off(move, now, was_holding=was_holding)
            case Fail(failure):
                # The deadline at which a call ran out of time may have moved since the call began.
                if failure.kind != "limit_exceeded" or attempts.switches == self.switches:
                    is_held = move.pauses == "always" or bool(move.pauses and self.parks)
                    self.give_up(now, failure, is_held=is_held)
            case _:
                assert_never(move)

    def close_call(self, call: OpenCall, outcome: ToolOutcome) -> None:
        """Note that a call has its result. If that only says it has started, the call goes on."""
        self._hand_to(outcome.agent)
        self.concluding |= outcome.ends_run
        self.calls = [other for other in self.calls if other is not call]
        self.background = [other for other in self.background if other is not call]
        if call.detaches and not outcome.is_error:
            call.detaches = False
            call.origin = CallOrigin(head=self.head or "", step=self.step)
            self.background.append(call)
        if outcome.injection:
            self.inbox.add(outcome.injection)
        for other in self.background:
            if other.origin and outcome.cancels == f"{other.origin.head}-{other.index}":
                other.is_cancelled = True

    def _put_off(self, move: Later, now: datetime, *, was_holding: bool) -> None:
        attempts, reason = self.attempts, move.reason
        attempts.crowded |= move.is_for_summary
        if move.failure:
            attempts.number += 1
            reason = f"attempt {attempts.number} after {reason}"
        else:  # The provider has not been asked, so its response is as it was.
            self.holding_input = was_holding
        if not (move.is_for_batch and self.has_batch_news):
            due = now + timedelta(seconds=move.seconds)
            self.retry = RetryWait(until=due, reason=reason, is_for_batch=move.is_for_batch)

    def _end_step(self, move: AfterMessage, now: datetime) -> None:
        before = self.attempts
        self.concluding = False
        self.answered = isinstance(move, Finish)
        self.answers += self.answered
        self.attempts = StepCounters(
            repairs=0 if self.answered else before.repairs + isinstance(move, Repair),
            pauses=before.pauses + 1 if isinstance(move, Continue) else 0,
            fallbacks=before.fallbacks,
            crowded=move.is_crowded,
        )
        plans = move.calls if isinstance(move, CallTools) else []
        self.calls = [OpenCall.of(plan, now) for plan in plans]
        self.finished_inline = ", ".join(call.summary for call in self.calls if call.finished)
        for call in self.calls:
            if call.finished:
                self.close_call(call, call.finished)

    def _hand_to(self, agent: str | None) -> None:
        """Make `agent` the run's owner. It starts with its first model, and the run's limits."""
        if agent and agent != self.agent:
            self.agent = agent
            self.attempts.fallbacks = 0

    def _keep_said(self, outcome: Outcome) -> None:
        self.question = outcome.question or self.question
        self.keep_lead(outcome.lead)
        answer = [Said(role="assistant", text=outcome.text)] if outcome.text else []
        self.said = [*(outcome.said or self.said), *answer][-RECENT_MESSAGES:]


def _large_reply() -> Injection:
    return Injection(input=[Message("user", LARGE_REPLY)])

"""What workflows, activities and sub-agents tell each other. These are recorded in histories."""

import zlib
from datetime import datetime
from types import TracebackType
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import from_json, to_json
from temporalio import exceptions
from temporalio.common import RawValue

from perdure.protocol.errors import Failure
from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import pack
from perdure.protocol.previews import Said
from perdure.protocol.requests import Decision, Injection, RunRequest
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus
from perdure.protocol.tool_errors import describe_reported
from perdure.protocol.updates import CUT_OFF, RunEvent
from perdure.protocol.usage import Budget, Limits, Spent, Usage
from perdure.protocol.values import SPARSE, Wire, plain, shorten

MAX_DELEGATED_BYTES = 1_500_000
"""The limit on the arguments of delegated work, and on its result."""


_UNREGISTERED = "is not registered on this worker"
_WRAPPERS = (exceptions.ActivityError, exceptions.ChildWorkflowError)


class TracelessError(exceptions.ApplicationError):
    """A failure that Temporal records without Perdure's own stack, which would bury the reason."""

    @property
    def __traceback__(self) -> TracebackType | None:
        return None

    @__traceback__.setter
    def __traceback__(self, traceback: TracebackType | None) -> None:
        """A context manager sets it on every error that passes through."""


class Delegation(Wire):
    """An activity or a workflow to run by `name`, an agent's `request`, or `seconds` to wait.

    All but a wait run as the child workflow `workflow_id`.
    """

    kind: Literal["activity", "workflow", "agent", "wait"]
    name: str = ""
    arguments: Annotated[list[Any], SPARSE] = Field(default_factory=list)
    request: RunRequest | None = None
    workflow_id: str | None = None
    task_queue: str | None = None
    seconds: float | None = None
    retry_safe: Annotated[bool, SPARSE] = False
    prefix: str | None = None
    """What goes before the ids of a sub-agent's calls, if the call's position would not do."""


class Returned(Wire):
    """How delegated work ended: with a `value`, an `error`, or the answer of the run `run_id`.

    That answer may have been `cut_off`, for the reason given. What `is_answer` to an external call
    has yet to be checked, and its value may be `stored`. A sub-agent's `error` has a `run_id` too.
    """

    value: Any = None
    error: str | None = None
    run_id: str | None = None
    cut_off: str | None = None
    is_answer: Annotated[bool, SPARSE] = False
    stored: Stored | None = None

    @classmethod
    def from_result(cls, work: Delegation, raw: RawValue | None) -> "Returned":
        """Read the result of an activity, a workflow or a sub-agent's run."""
        if work.kind == "agent":
            reason = from_json(raw.payload.data).get("finish_reason") if raw else None
            return cls(run_id=work.workflow_id, cut_off=reason if reason in CUT_OFF else None)
        encoding = raw.payload.metadata.get("encoding", b"") if raw else b""
        if raw is None or encoding == b"binary/null":
            return cls()
        if not encoding.startswith(b"json/"):
            return cls(error=f"It ran, but its result is not JSON: {encoding!r}")
        try:
            value = plain(from_json(raw.payload.data))
        except ValueError as error:
            return cls(error=f"It ran, but its result is not JSON: {error}")
        # This is the size at which it travels on, which can be several times that at which it came.
        if (size := len(pack(value).payload.data)) > MAX_DELEGATED_BYTES:
            return cls(error=f"It returned {size:,} bytes; the limit is {MAX_DELEGATED_BYTES:,}.")
        return cls(value=value)

    @classmethod
    def from_failure(cls, work: Delegation, error: BaseException) -> "Returned":
        """Explain to the model why the work failed."""
        return cls(error=shorten(_explain(work, error), 10_000))


def _explain(work: Delegation, error: BaseException) -> str:
    if work.kind == "activity" and isinstance(error, exceptions.ActivityError):
        error = error.cause or error
    match error:
        case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START):
            queue = work.task_queue
            return f"No worker on the task queue {queue} took {work.name} in {work.seconds:g} s."
        case exceptions.TimeoutError() if work.seconds:
            return f"{work.name} timed out after {work.seconds:g} s, and may have had its effect."
        # The SDK's own message goes on to list all of that worker's activities.
        case exceptions.ApplicationError(type="NotFoundError") if _UNREGISTERED in error.message:
            return f"{work.name} is not registered on the task queue {work.task_queue}."
    # A workflow that fails because its activity did has the reason one level down.
    while isinstance(error, _WRAPPERS) and error.cause:
        error = error.cause
    if isinstance(error, exceptions.ApplicationError):
        return describe_reported(error)
    return f"{work.name} did not finish: {error}"


class Caller(Wire):
    """An execution of the run `id` that has started child workflows, or has taken them over."""

    id: str
    execution: str


class Orders(Wire):
    """A run's demands on its sub-agent. With `parks`, an error pauses it and doesn't end it.

    If it `may_ask`, a sub-agent that has none of its `budget` left waits for more.
    """

    budget: Budget = Field(default_factory=dict)
    may_ask: Annotated[bool, SPARSE] = False
    parks: bool = False
    paused: bool = False


class Assignment(Wire):
    """The start of a sub-agent's run."""

    request: RunRequest
    orders: Orders


class Report(Wire):
    """A sub-agent's news for the run that called it. A later report has a higher `number`.

    The sub-agent's execution is about to close if the report `is_last`. One that `asks` waits for
    more budget. If it `has_claims`, its own sub-agents may still spend what it was given. It
    `has_pause` if it or an agent below it is paused, which its state can hide.
    """

    id: str
    number: int
    status: RunStatus
    spent: Spent
    is_last: Annotated[bool, SPARSE] = False
    asks: Annotated[bool, SPARSE] = False
    has_claims: Annotated[bool, SPARSE] = False
    has_pause: Annotated[bool, SPARSE] = False


MAX_NOTICES = 10
"""How many notices a run's status shows, and so how many an activity reports."""
HEARTBEAT_SECONDS = 8.0
"""By default, how long a worker may be silent before its steps go to another."""
STORE_FAILURES = ("store_unavailable", "store_mismatch")
"""Kinds of error that a run waits out, because no step can succeed until they are fixed."""

Flag = Annotated[bool, SPARSE]
Count = Annotated[int, SPARSE]


class ActivityInput(Wire):
    """Where in a run an activity stands.

    `run` is the first Temporal run id, which rollovers keep. A turn is an activity that extends
    the transcript, and `turn` is the number of this one, or else of the next. `request` is sent
    until the store is known to hold it. A `carried` activity follows a rollover that did not wait
    for the work in flight, so an earlier execution may have begun or finished it.
    """

    run: str
    step: int
    turn: int
    head: str | None = None
    store: str | None = None
    request: RunRequest | None = None
    carried: Flag = False


class Announcement(ActivityInput):
    """Events for the stream. `number` counts those that came before."""

    events: list[RunEvent]
    number: int


class Turn(ActivityInput):
    """The input of a turn: the `inputs` and `events` to store, and the run's spending so far.

    `published` counts the events that came before.
    """

    inputs: Annotated[list[Injection], SPARSE] = Field(default_factory=list)
    events: Annotated[list[RunEvent], SPARSE] = Field(default_factory=list)
    published: Count = 0
    usage: Usage = Field(default_factory=Usage)
    cost: Annotated[float, SPARSE] = 0


class ModelTurn(Turn):
    """The input of a turn that calls the model. With `compact`, it only summarises.

    The counts are those of the workflow's `StepCounters`. `options` are what `resume` brought.
    `noticed` has the checksums of the run's latest notices, so that none is given twice.
    `priority` and `fairness_key` are the run's, which Temporal doesn't tell an eager activity.
    `seconds_spent` is sent with the `request`, while the workflow doesn't know the agent's limits.
    """

    attempt: int = 1
    repairs: Count = 0
    pauses: Count = 0
    fallbacks: Count = 0
    compactions: Count = 0
    remedy: Count = 0
    compact: Flag = False
    want_result: Flag = False
    needs_price: Flag = False
    seconds_left: float | None = None
    seconds_spent: Annotated[float, SPARSE] = 0
    options: Annotated[dict[str, Any], SPARSE] = Field(default_factory=dict)
    noticed: Annotated[list[int], SPARSE] = Field(default_factory=list)
    priority: int | None = None
    fairness_key: str | None = None


def checksum(notice: str) -> int:
    return zlib.crc32(notice.encode())


class ClosingTurn(Turn):
    """The input of the turn that ends a run, with the `error` if it failed or was cancelled."""

    error: Failure | None = None
    finish_reason: str | None = None
    keeps_text: Flag = False
    decisions: Annotated[dict[int, Decision], SPARSE] = Field(default_factory=dict)
    """The decisions on the calls that were open, by index."""


class ToolOutcome(Wire):
    """How a tool call ended: with a result in the store, or with a `delegation` to carry out.

    An external call `waits` for an answer, at most for `seconds`, and a wrong one is a `problem`.
    A background call's result comes as an `injection`. `cancels` names such a call to stop.

    `result` is only a preview for the Temporal UI. `agent` is the agent that now owns the run.
    With `ends_run`, the next turn writes the result as the answer, and calls no model.
    """

    result: str | None = None
    is_error: Flag = False
    delegation: Delegation | None = None
    agent: str | None = None
    ends_run: Flag = False
    waits: PendingCall | None = None
    seconds: float | None = None
    problem: str | None = None
    injection: Injection | None = None
    cancels: str | None = None
    asks: "PlannedCall | None" = None
    """The call has not run, and needs this approval first."""
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)


class PlannedCall(Wire):
    """A tool call or a request for consent, at `index` among those in the model's message.

    Its `approval` lapses after `expires_in` seconds. An external call is answered under its
    `external_id`. A call that `detaches` is told to the model as started, and then runs in the
    background. At most `max_concurrency` calls of its `tool` run at once. A `read_only` call may
    have `finished` inside the model's activity.
    """

    index: int
    summary: str
    approval: PendingApproval | None = None
    expires_in: float | None = None
    is_agent: Flag = False
    retry_safe: Flag = False
    external_id: str | None = None
    detaches: Flag = False
    tool: str | None = None
    max_concurrency: int | None = None
    read_only: Flag = False
    finished: ToolOutcome | None = None


ToolOutcome.model_rebuild()


class ToolInput(ActivityInput):
    """The input of one tool call.

    A call that delegated its work comes a second time, with what was `returned`, and so does one
    that `is_external`, with each answer. One that `detaches` only tells the model that it has
    started, and comes again in the `background`. `model` is the model that `resume` asked for, if
    it named one.
    """

    index: int
    call: str
    retry_safe: Flag = False
    decision: Decision | None = None
    returned: Returned | None = None
    model: str | None = None
    is_external: Flag = False
    detaches: Flag = False
    background: Flag = False

    @property
    def result_id(self) -> str:
        """The head is the model's message that made the call."""
        return f"{self.head}-{self.index}"

    @property
    def is_answer(self) -> bool:
        return bool(self.returned and self.returned.is_answer)


class RunConfig(Wire):
    """What a run needs to know of its agent and its worker. The first turn brings it."""

    limits: Limits = Field(default_factory=Limits)
    parks: Flag = False
    notifies: Flag = False
    searchable: Flag = False
    labels: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)
    indexes_labels: Flag = False
    keeps_start_attributes: Flag = False
    """Whether search attributes from the start need no upsert. Release 0.1.0 always made one."""


class Outcome(Wire):
    """How a turn ended. A `failure` with a `retry_in` is worth another attempt after that long.

    The model is needed `again` to `repair` its answer, to `resume` a response that is still open,
    in front of which no input can be put, or to `answer` now that the conversation is compacted.
    With `fallback` the next model is. A `crowded` conversation must be compacted first. A
    request that was refused is sent again with the `remedy` of this number. A turn that a rate
    limit has `throttled` did not call the model, and is repeated after `retry_in`. An
    outcome with a `late_step` is that earlier step's, which an interrupt came too late to stop.

    `agent` is the agent that now owns the run. The activity has already published the `notices`.
    `text` previews the model's message for the Temporal UI. The first turn adds the run's
    `question`, and any turn with input adds what was last `said` before that message.
    """

    head: str | None = None
    store: str | None = None
    policy: RunConfig | None = None
    usage: Usage | None = None
    cost: float | None = None
    finish_reason: str | None = None
    text: Annotated[str, SPARSE] = ""
    question: Annotated[str, SPARSE] = ""
    said: Annotated[list[Said], SPARSE] = Field(default_factory=list)
    calls: Annotated[list[PlannedCall], SPARSE] = Field(default_factory=list)
    result: dict[str, Any] | None = None
    failure: Failure | None = None
    retry_in: float | None = None
    throttled: str | None = None
    again: Literal["repair", "resume", "answer", "fallback"] | None = None
    crowded: Flag = False
    remedy: Count = 0
    late_step: Count = 0
    agent: str | None = None
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)

    @property
    def waiting_ids(self) -> list[str]:
        """The ids under which the calls wait for a decision or an answer."""
        approvals = [call.approval.call_id for call in self.calls if call.approval]
        return approvals + [call.external_id for call in self.calls if call.external_id]

    @property
    def is_answer(self) -> bool:
        return not (self.calls or self.again or self.failure)


class Unread(Wire):
    """Input that the workflow has left in the history of `execution`, for an activity to read.

    Each of the `messages` is a place and a number. The place is an update's id, or a position among
    the execution's `inject` signals, from 1. The number is its position among the run's inputs.
    Nothing is added to it once it `is_sealed`.
    """

    execution: str
    messages: list[tuple[int | str, int]]
    is_sealed: Flag = False

    @property
    def count(self) -> int:
        return len(self.messages)


class Stash(Wire):
    """Input for an activity to move to the store, as one batch."""

    injections: list[Injection | Unread]
    store: str | None = None
    run: str = ""


class Stashed(Stored):
    """Where a batch is stored. The `notices` report unread input that proved to be malformed."""

    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)


class Notification(Wire):
    """News for the webhook, from the execution `execution` of the run `id`.

    A `run.ended` notification starts early, without a status. Its workflow waits until it is
    cancelled, which Temporal does when the execution closes in any way, a rollover included.
    """

    type: Literal["run.waiting", "run.paused", "run.ended"]
    id: str
    execution: str
    agent: str
    status: RunStatus | None = None
    labels: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)


class Delivery(Wire):
    """One message to the webhook. It is fixed before the first attempt, so each sends the same."""

    id: str
    body: str

    @classmethod
    def of(cls, news: Notification, status: RunStatus, time: datetime, id: str) -> "Delivery":
        data = {"id": news.id, "agent": news.agent, **status.to_dict()}
        if news.type == "run.ended":
            data = {key: data[key] for key in ("id", "agent", "state", "error") if key in data}
        if news.labels:
            data["labels"] = news.labels
        body = {"type": news.type, "timestamp": time, "data": data}
        return cls(id=id, body=to_json(body, inf_nan_mode="null").decode())


class ExecutionEnd(Wire):
    """What became of an execution. After a rollover there is nothing to deliver."""

    is_running: bool = False
    delivery: Delivery | None = None

"""What workflows, activities and sub-agents tell each other. These are recorded in histories."""

import zlib
from datetime import datetime
from types import TracebackType
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import from_json, to_json
from temporalio import exceptions
from temporalio.common import RawValue

from perdure.protocol import names
from perdure.protocol.errors import Failure
from perdure.protocol.inputs import Stored
from perdure.protocol.marks import RemoteTask
from perdure.protocol.payloads import pack
from perdure.protocol.previews import Lead, Said
from perdure.protocol.requests import Decision, Injection, RunRequest
from perdure.protocol.status import PendingApproval, PendingCall, RunStatus
from perdure.protocol.tool_errors import describe_reported
from perdure.protocol.updates import CUT_OFF, RunEvent
from perdure.protocol.usage import Budget, Limits, Spent, Usage
from perdure.protocol.values import SPARSE, Wire, plain, shorten

MAX_DELEGATED_BYTES = 1_500_000
"""The limit on the arguments of delegated work, and on its result."""
MAX_NOTICES = 10
"""How many notices a run's status shows, and so how many an activity reports."""
HEARTBEAT_SECONDS = 8.0
"""By default, how long a worker may be silent before its steps go to another."""
AGENT_UNAVAILABLE = "agent_unavailable"
OBSTACLES = ("store_unavailable", "store_mismatch", AGENT_UNAVAILABLE)
"""Kinds of error that a run waits out, because its step can't succeed until they are fixed."""

Flag = Annotated[bool, SPARSE]
Count = Annotated[int, SPARSE]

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
    """Work that a tool call leaves to the workflow: an activity, a workflow, an agent or a wait."""

    kind: Literal["activity", "workflow", "agent", "wait"]
    name: str = ""
    arguments: Annotated[list[Any], SPARSE] = Field(default_factory=list)
    request: RunRequest | None = None
    """The start of an agent's run."""
    workflow_id: str | None = None
    """The child workflow that does the work. A wait has none."""
    task_queue: str | None = None
    seconds: float | None = None
    """The length of a wait, or else the work's timeout."""
    retry_safe: Flag = False
    prefix: str | None = None
    """What goes before the ids of a sub-agent's calls, if the call's position would not do."""
    place: str | None = None
    """Where the work is done, in words for the status, if its name and task queue don't say it."""


class Returned(Wire):
    """How delegated work has ended, or what an external call was answered."""

    value: Any = None
    error: str | None = None
    run_id: str | None = None
    """The sub-agent's run, whose answer is the result unless there is an `error`."""
    cut_off: str | None = None
    """The finish reason of that answer, if it is incomplete."""
    is_answer: Flag = False
    """Whether this answers an external call, and so has yet to be checked."""
    stored: Stored | None = None
    """Where the value is, if it is a large answer or the contents of a remote agent's task."""
    remote_task: RemoteTask | None = None
    """Set if that task waits for a reply."""

    @classmethod
    def from_result(cls, work: Delegation, raw: RawValue | None) -> "Returned":
        """Read the result of an activity, a workflow or a sub-agent's run."""
        if work.kind == "agent":
            reason = from_json(raw.payload.data).get("finish_reason") if raw else None
            return cls(run_id=work.workflow_id, cut_off=reason if reason in CUT_OFF else None)
        if raw and work.name == names.REMOTE_WORKFLOW:
            return cls.model_validate_json(raw.payload.data)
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
    """A run's demands on its sub-agent."""

    budget: Budget = Field(default_factory=dict)
    may_ask: Flag = False
    """Whether a sub-agent that has none of its budget left waits for more."""
    parks: bool = False
    """Whether an error pauses the sub-agent instead of ending it."""
    paused: bool = False


class Assignment(Wire):
    """The start of a sub-agent's run."""

    request: RunRequest
    orders: Orders


class LimitReached(Wire):
    """A limit that keeps a run paused, such as `max_steps of 5`, and limits that would not."""

    reached: str
    higher: Limits
    run_id: str | None = None
    """The sub-agent that has the limit, unless the run has it itself."""


class Report(Wire):
    """A sub-agent's news for the run that called it."""

    id: str
    number: int
    """A later report has a higher number."""
    status: RunStatus
    spent: Spent
    is_last: Flag = False
    """Whether the sub-agent's execution is about to close."""
    asks: Flag = False
    """Whether it waits for more budget."""
    has_claims: Flag = False
    """Whether its own sub-agents may still spend what it was given."""
    has_pause: Flag = False
    """Whether it or an agent below it is paused, which its status can hide."""
    limits_reached: Annotated[list[LimitReached], SPARSE] = Field(default_factory=list)
    """The limits at which it or an agent below it is paused, for the Temporal UI."""


class ActivityInput(Wire):
    """Where in a run an activity stands."""

    run: str
    """The first Temporal run id, which rollovers keep."""
    step: int
    turn: int
    """The number of this turn, or else of the next. A turn extends the transcript."""
    head: str | None = None
    store: str | None = None
    request: RunRequest | None = None
    """The caller's settings, until the store is known to hold them."""
    carried: Flag = False
    """Whether a rollover has left work in flight, so an earlier execution may have done this."""


class Announcement(ActivityInput):
    """Events for the stream."""

    events: list[RunEvent]
    number: int
    """How many events came before these."""


class Turn(ActivityInput):
    """The input of a turn: the inputs and events to store, and the run's spending so far."""

    inputs: Annotated[list[Injection], SPARSE] = Field(default_factory=list)
    events: Annotated[list[RunEvent], SPARSE] = Field(default_factory=list)
    published: Count = 0
    """How many events came before these."""
    usage: Usage = Field(default_factory=Usage)
    cost: Annotated[float, SPARSE] = 0


class ModelTurn(Turn):
    """The input of a turn that calls the model. The workflow's `StepCounters` has its counts."""

    attempt: int = 1
    repairs: Count = 0
    pauses: Count = 0
    fallbacks: Count = 0
    compactions: Count = 0
    remedy: Count = 0
    compact: Flag = False
    """Whether the turn only summarises the conversation."""
    want_result: Flag = False
    """Whether an answer is to bring the run's result along."""
    needs_price: Flag = False
    """Whether a cost limit applies, so that a model without a price must be refused."""
    seconds_left: float | None = None
    seconds_spent: Annotated[float, SPARSE] = 0
    """It is sent with `seconds_left`, and while the workflow doesn't know the agent's limits."""
    options: Annotated[dict[str, Any], SPARSE] = Field(default_factory=dict)
    """The model options that `resume` has brought."""
    noticed: Annotated[list[int], SPARSE] = Field(default_factory=list)
    """The checksums of the run's latest notices, so that none is given twice."""
    priority: int | None = None
    """The run's priority. Temporal tells an eager activity neither this nor the fairness key."""
    fairness_key: str | None = None


def checksum(notice: str) -> int:
    return zlib.crc32(notice.encode())


class ClosingTurn(Turn):
    """The input of the turn that ends a run."""

    error: Failure | None = None
    """Set if the run has failed or was cancelled."""
    finish_reason: str | None = None
    keeps_text: Flag = False
    """Whether the text of the message that the model was writing is kept."""
    decisions: Annotated[dict[int, Decision], SPARSE] = Field(default_factory=dict)
    """The decisions on the calls that were open, by index."""


class ToolOutcome(Wire):
    """How a tool call's activity has ended. Unless a field says otherwise, its result is stored."""

    result: str | None = None
    """A preview of the result, for the Temporal UI."""
    is_error: Flag = False
    delegation: Delegation | None = None
    """The call has no result until the workflow has carried this out."""
    agent: str | None = None
    """The agent that now owns the run."""
    ends_run: Flag = False
    """Whether the next turn writes the result as the answer, and calls no model."""
    waits: PendingCall | None = None
    """The call has no result until it is answered from outside."""
    seconds: float | None = None
    """How long it waits for that answer."""
    problem: str | None = None
    """Why an answer from outside was refused."""
    injection: Injection | None = None
    """The result of a background call, as input for the run."""
    cancels: str | None = None
    """The result id of a background call to stop."""
    asks: "PlannedCall | None" = None
    """The call has not run, and needs this approval first."""
    lead: Lead | None = None
    """What led to the call, if it `asks`."""
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)


class PlannedCall(Wire):
    """How to run one tool call, or one request for consent, of a model's message."""

    index: int
    """Its place among those of the message."""
    summary: str
    approval: PendingApproval | None = None
    expires_in: float | None = None
    """The seconds after which the request for approval lapses."""
    is_agent: Flag = False
    retry_safe: Flag = False
    external_id: str | None = None
    """The id under which an external call is answered."""
    detaches: Flag = False
    """Whether the model is told that the call has started, and it then runs in the background."""
    tool: str | None = None
    max_concurrency: int | None = None
    """How many calls of the `tool` may run at once."""
    read_only: Flag = False
    after: Annotated[list[int], SPARSE] = Field(default_factory=list)
    """The indexes of the earlier calls that must have their results before it starts."""
    finished: ToolOutcome | None = None
    """Set if a read-only call has ended inside the model's activity."""


class ToolInput(ActivityInput):
    """The input of one tool call."""

    index: int
    call: str
    """The call's summary, for the Temporal UI."""
    retry_safe: Flag = False
    decision: Decision | None = None
    returned: Returned | None = None
    """A call comes again with the end of its delegated work, or with each answer from outside."""
    model: str | None = None
    """The model that `resume` asked for, if it named one."""
    is_external: Flag = False
    detaches: Flag = False
    """Whether this activity only tells the model that the call has started."""
    background: Flag = False
    """Whether this is the second activity of such a call, which does the work."""

    @property
    def result_id(self) -> str:
        """The id of the call's result. The head is the model's message that made the call."""
        return f"{self.head}-{self.index}"

    @property
    def is_answer(self) -> bool:
        return bool(self.returned and self.returned.is_answer)


class RunConfig(Wire):
    """What a run needs to know of its agent and its worker. The first turn brings it."""

    limits: Limits = Field(default_factory=Limits)
    parks: Flag = False
    """Whether an error pauses the run instead of failing it."""
    notifies: Flag = False
    """Whether the worker has a webhook."""
    searchable: Flag = False
    """Whether Temporal knows our search attributes. Otherwise setting them would hang the run."""
    labels: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)
    indexes_labels: Flag = False
    """The same as `searchable`, for the attribute of labels."""
    keeps_start_attributes: Flag = False
    """Whether search attributes from the start need no upsert. Release 0.1.0 always made one."""


class Outcome(Wire):
    """How a turn has ended, as histories and the store hold it."""

    head: str | None = None
    store: str | None = None
    policy: RunConfig | None = None
    usage: Usage | None = None
    cost: float | None = None
    finish_reason: str | None = None
    text: Annotated[str, SPARSE] = ""
    """A preview of the model's message, for the Temporal UI."""
    question: Annotated[str, SPARSE] = ""
    """A preview of the input that began the run. The first turn brings it."""
    said: Annotated[list[Said], SPARSE] = Field(default_factory=list)
    """What was last said before the model's message. A turn with input brings it."""
    lead: Lead | None = None
    """What led to the calls, if any of them waits for a decision or an answer."""
    result: dict[str, Any] | None = None
    """The run's result, if it ends here."""
    late_step: Count = 0
    """The earlier step whose outcome this is, because an interrupt came too late to stop it."""
    agent: str | None = None
    """The agent that now owns the run."""
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
    """Notices for the status. The activity has already published them."""

    # Together these fields encode the run's next move. Read them with `moves.move_of`.
    calls: Annotated[list[PlannedCall], SPARSE] = Field(default_factory=list)
    failure: Failure | None = None
    retry_in: float | None = None
    throttled: str | None = None
    batched: Flag = False
    """Whether the step has a request in a batch, or a result that it has yet to take."""
    again: Literal["repair", "resume", "answer", "fallback"] | None = None
    pauses: Literal["always", "with_caller"] | None = None
    crowded: Flag = False
    remedy: Count = 0

    @property
    def waiting_ids(self) -> list[str]:
        """The ids under which the calls wait for a decision or an answer."""
        approvals = [call.approval.call_id for call in self.calls if call.approval]
        return approvals + [call.external_id for call in self.calls if call.external_id]

    @property
    def is_closing(self) -> bool:
        """Whether the turn closed its run. Of all turns, only that one has no usage."""
        return self.usage is None and self.failure is None


class Unread(Wire):
    """Input that the workflow has left in the history of `execution`, for an activity to read."""

    execution: str
    messages: list[tuple[int | str, int]]
    """Each message's place in the history, and its position among the run's inputs.

    A place is an update's id, or a position among the execution's `inject` signals, from 1.
    """
    is_sealed: Flag = False
    """Whether an activity is reading it, so that nothing may be added."""

    @property
    def count(self) -> int:
        return len(self.messages)


class Stash(Wire):
    """Input for an activity to move to the store, as one batch."""

    injections: list[Injection | Unread]
    store: str | None = None
    run: str = ""


class Stashed(Stored):
    """Where a batch is stored."""

    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
    """Reports of unread input that proved to be malformed."""


class Notification(Wire):
    """News for the webhook, from the execution `execution` of the run `id`.

    A `run.ended` notification starts early, without a status. Its workflow waits until it is
    cancelled, which Temporal does when the execution closes in any way, a rollover included.
    """

    type: Literal["run.waiting", "run.paused", "run.ended", "job.paused", "job.ended"]
    id: str
    execution: str
    agent: str
    status: RunStatus | None = None
    job: dict[str, Any] | None = None
    """A job's status, in place of a run's."""
    labels: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)


class Delivery(Wire):
    """One message to the webhook. It is fixed before the first attempt, so each sends the same."""

    id: str
    body: str

    @classmethod
    def of(
        cls, news: Notification, status: RunStatus | None, time: datetime, id: str
    ) -> "Delivery":
        data = {
            "id": news.id,
            "agent": news.agent,
            **(status.to_dict() if status else news.job or {}),
        }
        if status and news.type.endswith(".ended"):
            data = {key: data[key] for key in ("id", "agent", "state", "error") if key in data}
        if news.labels:
            data["labels"] = news.labels
        body = {"type": news.type, "timestamp": time, "data": data}
        return cls(id=id, body=to_json(body, inf_nan_mode="null").decode())


class ExecutionEnd(Wire):
    """What became of an execution."""

    is_running: bool = False
    delivery: Delivery | None = None
    """The news of its end. There is none after a rollover."""

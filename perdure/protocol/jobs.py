"""Jobs: what one is started with, the orders that it takes, and what it reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, StrictStr

from perdure.protocol import names
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.inputs import Input
from perdure.protocol.labels import check_labels
from perdure.protocol.options import merge_options
from perdure.protocol.requests import CallerRequest, Resume, RunRequest, excess_of_tools
from perdure.protocol.response import AgentResponse
from perdure.protocol.sent_files import Files
from perdure.protocol.usage import Costed, Limits, Usage, cost_text
from perdure.protocol.values import SPARSE, Wire, preview

JOB_LABEL = "perdure.job"
"""The label that each item's run has, with the job's id as its value."""
SECRET_MEMO = "inputs"
"""Where a job's workflow keeps the secret without which masked inputs can't be read."""

CONCURRENCY = 20
BATCH_CONCURRENCY = 10_000
MAX_CONCURRENCY = 50_000
MAX_ID_LENGTH = 200

ItemKey = StrictStr | StrictInt
JobState = Literal["running", "paused", "cancelling", "completed", "cancelled", "terminated"]
OPEN_JOB_STATES = ("running", "paused", "cancelling")
STOPPED_JOB_STATES = ("paused", "cancelled", "terminated")
"""The states that a job leaves only by a resume. A wait for it raises an error of that kind."""


@dataclass(frozen=True)
class JobInput:
    """One input of a job, with a `key`, `files` or `context` of its own.

    Its files and its context are laid over those of the job.
    """

    input: Input = None
    key: str | int | None = None
    files: Files | None = None
    context: Mapping[str, Any] | None = None


class JobRequest(RunRequest):
    """What a job is started with: a run's settings, and `inputs` in place of its `input`.

    `max_cost` is a limit on the whole job, and each other limit is one on each item.
    """

    inputs: list[Any] | dict[str, Any] | None = None
    concurrency: Annotated[StrictInt, Field(ge=1, le=MAX_CONCURRENCY)] | None = None
    priority: Annotated[StrictInt, Field(ge=1, le=5)] | None = None
    fairness_key: Annotated[str, Field(min_length=1, max_length=64)] | None = None

    def checked(self) -> Self:
        for name in ("input", "input_id", "session", "add_only"):
            if getattr(self, name):
                raise ValueError(f"a job takes no `{name}`: each of its `inputs` gets a new run")
        if JOB_LABEL in self.labels:
            raise ValueError(f"the label {JOB_LABEL!r} is the job's own")
        check_labels({**self.labels, JOB_LABEL: "job"})
        if refusal := excess_of_tools(self):
            raise refusal
        return super().checked()

    @property
    def settings(self) -> "JobRequest":
        """The request without its inputs."""
        return self.model_copy(update={"inputs": None, "files": {}})

    @property
    def max_cost(self) -> float | None:
        return self.limits.max_cost if self.limits else None

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that a caller must repeat to attach. The others only set pace and budget."""
        left_out = ("concurrency", "priority", "fairness_key")
        fields = {k: v for k, v in self.settings.to_dict().items() if k not in left_out}
        return fields | {"limits": self._item_limits().to_dict(), "batch": bool(self.batch)}

    def for_item(self, id: str, changes: Resume) -> RunRequest:
        """The request of an item of the job `id`, without input, after the job's resumes."""
        limits = self._item_limits().under(changes.limits)
        fields = {name: getattr(self, name) for name in RunRequest.model_fields}
        fields["limits"] = limits if limits.to_dict() else None
        fields["labels"] = {**self.labels, JOB_LABEL: id}
        if changes.options:
            fields["options"] = merge_options(self.options, changes.options)
        return RunRequest.model_construct(**fields)

    def _item_limits(self) -> Limits:
        return (self.limits or Limits()).model_copy(update={"max_cost": None})


class JobOrder(CallerRequest):
    """What a job is told. Only `resume` and `open` have an argument.

    `open` stores the inputs of a `JobRequest`, or checks that they are the job's. `wake` says that
    a client has changed the job in the store, and can bring the `secret` of its inputs.
    """

    action: Literal["open", "wake", "pause", "resume", "cancel", "retry_failed"]
    argument: Any = None
    secret: str | None = None


class JobReceipt(Wire):
    """The answer to an order: how many items it has `retried`, or why it was refused."""

    retried: int = 0
    error: Failure | None = None


class JobStatus(Costed):
    """Where a job stands. Its `total` items are each in one of the next five counts.

    `waiting` counts those of the running items that wait for a decision or an answer, or are
    paused. `cost` is that of all tries so far. `error` says why the job has paused by itself.
    A job is `terminated` if its workflow was ended from outside, and `resume` starts that again.
    """

    id: str
    agent: str
    state: JobState
    total: int
    pending: int = 0
    running: int = 0
    completed: int = 0
    failed: int = 0
    cancelled: int = 0
    waiting: int = 0
    usage: Usage = Field(default_factory=Usage)
    max_cost: float | None = None
    error: Failure | None = None
    labels: Annotated[dict[str, str], SPARSE] = Field(default_factory=dict)
    started_at: datetime

    def __str__(self) -> str:
        others = ("failed", "cancelled", "running", "waiting")
        counts = [f"{count:,} {name}" for name in others if (count := getattr(self, name))]
        cost = cost_text(self) + (f" of ${self.max_cost:,g}" if self.max_cost else "")
        done = f"{self.completed:,} of {self.total:,} completed"
        return f"{self.state}: {', '.join([done, *counts, cost])}"


class JobItem(Costed):
    """How one item ended: with a `response`, or else with an `error`.

    `position` is its place among the inputs, from 0. `run_id` names the run of its latest try, if
    it had one, and `cost` is that of all its tries. `results` can go on after its `cursor`.
    """

    key: ItemKey
    position: int
    cursor: int
    run_id: str | None = None
    response: AgentResponse | None = None
    error: Failure | None = None

    def to_dict(self) -> dict[str, Any]:
        """As JSON data, in which the response has its `text` and `answer` as a run's result has."""
        return super().to_dict() | ({"response": self.response.to_dict()} if self.response else {})


class JobView(Wire):
    """A job's status in the store. It `is_still` when none of its items is at work."""

    status: JobStatus
    is_still: bool = False


class JobCall(Wire):
    """The argument of a job's activities."""

    order: JobOrder | None = None
    secret: str | None = None


class JobProgress(Wire):
    """What a job's activity tells its workflow."""

    status: JobStatus
    secret: str | None = None
    retried: int = 0
    is_idle: bool = False
    """Whether all items that are running wait, so that the next look can wait too."""
    has_moved: bool = False
    """Whether an item has begun or ended."""
    event: str = ""
    """Names the job's latest pause or end, so that the webhook hears of each once."""
    is_indexed: bool = False
    """Whether Temporal knows our search attributes."""
    notifies: bool = False
    """Whether the worker has a webhook."""


def check_job_id(id: object) -> str:
    is_text = isinstance(id, str) and id.isprintable() and id == id.strip()
    if not (is_text and isinstance(id, str) and 0 < len(id) <= MAX_ID_LENGTH):
        rule = f"printable text of 1 to {MAX_ID_LENGTH} characters, without spaces around it"
        raise PerdureError("invalid_input", f"a job's id must be {rule}, not {preview(repr(id))}")
    return id


def job_conversation(id: str) -> str:
    """The id of the conversation that holds a job's rows and labels, and is erased like any."""
    return names.JOB_PREFIX + id


def job_of_conversation(id: str) -> str | None:
    return id.removeprefix(names.JOB_PREFIX) if id.startswith(names.JOB_PREFIX) else None


def no_job(id: str) -> PerdureError:
    return PerdureError("not_found", f"there is no job {id!r}, or it has been deleted")

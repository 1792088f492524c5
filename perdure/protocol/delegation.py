"""Work that a tool hands to Temporal, and what a run and its sub-agents tell each other."""

from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import from_json
from temporalio import exceptions
from temporalio.common import RawValue

from perdure.protocol.limits import Budget, Spent
from perdure.protocol.payloads import pack
from perdure.protocol.requests import RunRequest
from perdure.protocol.status import RunStatus
from perdure.protocol.values import SPARSE, Wire, plain, shorten

MAX_DELEGATED_BYTES = 1_500_000
"""For the arguments of such work, and for its result."""

_WRAPPERS = (exceptions.ActivityError, exceptions.ChildWorkflowError)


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


class Returned(Wire):
    """How delegated work ended: with a `value`, an `error`, or the answer of the run `run_id`."""

    value: Any = None
    error: str | None = None
    run_id: str | None = None

    @classmethod
    def from_result(cls, work: Delegation, raw: RawValue | None) -> "Returned":
        """Read the result of an activity, a workflow or a sub-agent's run."""
        if work.kind == "agent":
            return cls(run_id=work.workflow_id)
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
    # A workflow that fails because its activity did has the reason one level down.
    while isinstance(error, _WRAPPERS) and error.cause:
        error = error.cause
    if isinstance(error, exceptions.ApplicationError):
        return f"{error.type or 'Error'}: {error.message}"
    return f"{work.name} did not finish: {error}"


class Caller(Wire):
    """An execution of the run `id` that has started child workflows, or has taken them over."""

    id: str
    execution: str


class Orders(Wire):
    """From a run to its sub-agent. With `parks`, the run pauses where others would fail."""

    budget: Budget = Field(default_factory=dict)
    parks: bool = False
    paused: bool = False


class Assignment(Wire):
    """The start of a sub-agent's run."""

    request: RunRequest
    orders: Orders


class Report(Wire):
    """From a sub-agent to the run that called it. Of two, the higher `number` is the later.

    The sub-agent's execution is about to close if the report `is_last`.
    """

    id: str
    number: int
    status: RunStatus
    spent: Spent
    is_last: Annotated[bool, SPARSE] = False

"""What the run workflow and its activities tell each other. These are recorded in histories."""

from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.protocol.approvals import PendingApproval
from perdure.protocol.controls import Decision
from perdure.protocol.delegation import Delegation, Returned
from perdure.protocol.errors import Failure
from perdure.protocol.inputs import Stored
from perdure.protocol.limits import Limits
from perdure.protocol.requests import Injection, RunRequest
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, Wire

STORE_FAILURES = ("store_unavailable", "store_mismatch")
"""Kinds of error that a run waits out, because no step can succeed until they are mended."""

Flag = Annotated[bool, SPARSE]
Count = Annotated[int, SPARSE]


class Step(Wire):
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


class Announcement(Step):
    """Events for the stream. `number` counts those that came before."""

    events: list[RunEvent]
    number: int


class Turn(Step):
    """`usage` is the run's so far."""

    inputs: Annotated[list[Injection], SPARSE] = Field(default_factory=list)
    events: Annotated[list[RunEvent], SPARSE] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)


class ModelTurn(Turn):
    """`options` are those that `resume` brought. With `compact` it only summarises."""

    attempt: int = 1
    repairs: Count = 0
    pauses: Count = 0
    fallbacks: Count = 0
    compactions: Count = 0
    compact: Flag = False
    want_result: Flag = False
    needs_price: Flag = False
    seconds_left: float | None = None
    options: Annotated[dict[str, Any], SPARSE] = Field(default_factory=dict)


class ClosingTurn(Turn):
    error: Failure | None = None
    finish_reason: str | None = None


class PlannedCall(Wire):
    """The item at `index` among those that the model's message leaves open.

    Its `approval` lapses after `expires_in` seconds.
    """

    index: int
    summary: str
    approval: PendingApproval | None = None
    expires_in: float | None = None
    is_agent: Flag = False
    retry_safe: Flag = False


class ToolStep(Step):
    """A call comes a second time, with what was `returned`, if it delegated its work."""

    index: int
    call: str
    retry_safe: Flag = False
    decision: Decision | None = None
    returned: Returned | None = None


class Policy(Wire):
    """What a run needs to know of its agent and its worker. The first turn brings it."""

    limits: Limits = Field(default_factory=Limits)
    parks: Flag = False
    notifies: Flag = False
    searchable: Flag = False


class Outcome(Wire):
    """How a turn ended. A `failure` with a `retry_in` is worth another attempt after that long.

    The model is needed `again` to `repair` its answer, to `resume` a response that is still open,
    in front of which no input can be put, or to `answer` now that the conversation is compacted.
    With `fallback` the next model is. A `crowded` conversation must be compacted first.
    """

    head: str | None = None
    store: str | None = None
    policy: Policy | None = None
    usage: Usage | None = None
    cost: float | None = None
    finish_reason: str | None = None
    text: Annotated[str, SPARSE] = ""
    calls: Annotated[list[PlannedCall], SPARSE] = Field(default_factory=list)
    result: dict[str, Any] | None = None
    failure: Failure | None = None
    retry_in: float | None = None
    again: Literal["repair", "resume", "answer", "fallback"] | None = None
    crowded: Flag = False

    @property
    def is_answer(self) -> bool:
        return not (self.calls or self.again or self.failure)


class ToolOutcome(Wire):
    """A preview, for the Temporal UI, of the result in the store. Or else work to be done."""

    result: str | None = None
    is_error: Flag = False
    delegation: Delegation | None = None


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


class Batch(Wire):
    """Input that is kept in the store under one key."""

    injections: list[Injection]


class Stash(Wire):
    """Input for an activity to move to the store, as one batch."""

    injections: list[Injection | Unread]
    store: str | None = None
    run: str = ""


class Stashed(Stored):
    """Where a batch is stored. The `notices` report unread input that proved to be malformed."""

    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)

"""What the run workflow and its activities tell each other. These are recorded in histories."""

from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.protocol.errors import Failure
from perdure.protocol.requests import Injection, Limits, RunRequest
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, Wire

STORE_FAILURES = ("store_unavailable", "store_mismatch")
"""Kinds of error that a run waits out, because no step can succeed until they are mended."""


class Step(Wire):
    """Where in a run an activity stands.

    `run` is the first Temporal run id, which rollovers keep. A turn is an activity that extends
    the transcript, and `turn` is the number of this one, or else of the next.
    """

    run: str
    step: int
    turn: int
    head: str | None = None
    store: str | None = None


class Turn(Step):
    """`request` is sent until the store is known to hold it. `usage` is the run's so far."""

    request: RunRequest | None = None
    inputs: Annotated[list[Injection], SPARSE] = Field(default_factory=list)
    events: Annotated[list[RunEvent], SPARSE] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)


class ModelTurn(Turn):
    attempt: int = 1
    repairs: Annotated[int, SPARSE] = 0
    pauses: Annotated[int, SPARSE] = 0
    fallbacks: Annotated[int, SPARSE] = 0
    want_result: Annotated[bool, SPARSE] = False


class ClosingTurn(Turn):
    error: Failure | None = None
    finish_reason: str | None = None


class PlannedCall(Wire):
    """The tool call at `index` in the model's message."""

    index: int
    summary: str


class ToolStep(Step):
    call: PlannedCall


class Outcome(Wire):
    """How a turn ended. A `failure` with a `retry_in` is worth another attempt after that long.

    The model is needed `again` to `repair` its answer, or to `resume` a response that is still
    open, in front of which no input can be put. With `fallback` the next model is.
    """

    head: str | None = None
    store: str | None = None
    limits: Limits | None = None
    usage: Usage | None = None
    finish_reason: str | None = None
    text: Annotated[str, SPARSE] = ""
    calls: Annotated[list[PlannedCall], SPARSE] = Field(default_factory=list)
    result: dict[str, Any] | None = None
    failure: Failure | None = None
    retry_in: float | None = None
    again: Literal["repair", "resume", "fallback"] | None = None

    @property
    def is_answer(self) -> bool:
        return not (self.calls or self.again or self.failure)


class ToolOutcome(Wire):
    """A preview, for the Temporal UI. The result itself is in the store."""

    result: str
    is_error: Annotated[bool, SPARSE] = False


class Batch(Wire):
    injections: list[Injection]
    store: str | None = None

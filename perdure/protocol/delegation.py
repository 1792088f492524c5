"""Work that a tool hands to Temporal, and what a run and its sub-agents tell each other."""

from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.protocol.limits import Budget, Spent
from perdure.protocol.requests import RunRequest
from perdure.protocol.status import RunStatus
from perdure.protocol.values import SPARSE, Wire

MAX_DELEGATED_BYTES = 1_500_000
"""For the arguments of such work, and for its result."""


class Delegation(Wire):
    """An activity or a workflow to run by `name`, an agent's `request`, or `seconds` to wait."""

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
    """From a sub-agent to the run that called it. Of two, the higher `number` is the later."""

    id: str
    number: int
    status: RunStatus
    spent: Spent

"""Where a run stands, and which of its calls wait for a decision or an answer."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import Field
from pydantic_core import to_json

from perdure.protocol.errors import Failure
from perdure.protocol.usage import Costed, Usage
from perdure.protocol.values import SPARSE, Wire

ARGUMENT_BYTES = 256_000
"""For all the calls of one list in a payload."""
BATCH_WAIT = "a batch of "
"""How `waiting_for` begins while a run waits for a batch."""
LATE_REQUEST = "again_"
"""How the id of a request for approval begins if it is made just before the tool would run."""


class PendingApproval(Wire):
    """A call that needs a decision, or a `consent_link` that its user must open first.

    Arguments too large for a payload are left out, and `truncated` says so. The stream has them.
    Those of a `hosted` call, which the provider runs, can't be edited. A sub-agent's call has that
    sub-agent's `run_id`.
    """

    call_id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    truncated: Annotated[bool, SPARSE] = False
    hosted: Annotated[bool, SPARSE] = False
    consent_link: str | None = None
    expires_at: datetime | None = None
    run_id: str | None = None


class PendingCall(Wire):
    """An external call, which waits for its answer until it `expires_at`.

    Arguments too large for a payload are left out, and `truncated` says so. The stream has them.
    A plain message also answers a call that `is_question`. `problem` says what was wrong with the
    latest of its `wrong_answers`. A sub-agent's call has that sub-agent's `run_id`.
    """

    call_id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    truncated: Annotated[bool, SPARSE] = False
    is_question: Annotated[bool, SPARSE] = False
    expires_at: datetime | None = None
    is_for_caller: Annotated[bool, SPARSE] = False
    """Whether the run's caller has declared this function among the run's `tools`."""
    retry_safe: Annotated[bool, SPARSE] = False
    """Whether whoever answers the call may run it again."""
    example: str | None = None
    """A result of the right type, as JSON text, unless any text will do."""
    wrong_answers: Annotated[int, SPARSE] = 0
    problem: str | None = None
    run_id: str | None = None


Pending = TypeVar("Pending", PendingApproval, PendingCall)


class AnswerReceipt(Wire):
    """Confirms that a run has taken an answer to a call."""

    call_id: str


class DecisionReceipt(Wire):
    """Confirms that a run has taken a decision on a call."""

    call_id: str
    approved: bool


def fit(calls: Sequence[Pending], room: int = ARGUMENT_BYTES) -> list[Pending]:
    """The calls, with their arguments for as long as there is room."""
    fitted = []
    for call in calls:
        if (size := shown_bytes(call)) <= room:
            room -= size
            fitted.append(call)
        else:
            fitted.append(brief := call.model_copy(update={"arguments": {}, "truncated": True}))
            if isinstance(brief, PendingApproval):
                brief.consent_link = None
            else:
                brief.example = None
    return fitted


def shown_bytes(call: PendingApproval | PendingCall) -> int:
    """The size of what `fit` can leave out: the arguments, and a link to consent or an example."""
    extra = call.consent_link if isinstance(call, PendingApproval) else call.example
    return len(to_json(call.arguments)) + len((extra or "").encode())


class SubAgentStatus(Wire):
    """What a sub-agent last reported. `id` is its own run."""

    id: str
    agent: str | None = None
    state: str
    step: int = 0


class RunStatus(Costed):
    """Where a run stands.

    `state` is `running`, `retrying`, `waiting` for a decision or an answer, `sleeping` or `paused`,
    and in the end `completed`, `failed` or `cancelled`. A turn that waits for its session is
    `queued`. `step` counts the run's own model calls, while `usage` and `cost` include those of
    sub-agents. `queued` counts the inputs that wait for the model, and `notices` holds the latest
    reports, as of malformed signals. `error` is what ended or paused it. `cost` is None if any part
    of it is unknown, and `known_cost` is the part that is known. `in_line` counts the calls that
    wait for an earlier call of their message.
    """

    state: str
    agent: str | None = None
    step: int = 0
    usage: Usage = Field(default_factory=Usage)
    waiting_for: str | None = None
    pending_approvals: list[PendingApproval] = Field(default_factory=list)
    pending_calls: Annotated[list[PendingCall], SPARSE] = Field(default_factory=list)
    queued: int = 0
    in_line: Annotated[int, SPARSE] = 0
    sub_agents: Annotated[list[SubAgentStatus], SPARSE] = Field(default_factory=list)
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
    error: Failure | None = None

    def fitted(self, room: int) -> "RunStatus":
        """The status with at most this many bytes of arguments in each of its lists of calls."""
        approvals, calls = fit(self.pending_approvals, room), fit(self.pending_calls, room)
        return self.model_copy(update={"pending_approvals": approvals, "pending_calls": calls})

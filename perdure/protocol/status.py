"""Where a run stands, and which of its calls wait for a person."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json

from perdure.protocol.errors import Failure
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, Wire

ARGUMENT_BYTES = 256_000
"""For all the approvals in one payload."""


class PendingApproval(Wire):
    """A call that needs a decision, or a `consent_link` that its user must open first.

    Arguments too large for a payload are left out, and `truncated` says so. The stream has them.
    Those of a `hosted` call, which the provider runs, can't be edited.
    """

    call_id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    truncated: Annotated[bool, SPARSE] = False
    hosted: Annotated[bool, SPARSE] = False
    consent_link: str | None = None
    expires_at: datetime | None = None


class DecisionReceipt(Wire):
    """Confirms that a run has taken a decision on a call."""

    call_id: str
    approved: bool


def fit(approvals: Sequence[PendingApproval], room: int = ARGUMENT_BYTES) -> list[PendingApproval]:
    """The approvals, with their arguments for as long as there is room."""
    fitted = []
    for approval in approvals:
        if (size := len(to_json(approval.arguments))) <= room:
            room -= size
            fitted.append(approval)
        else:
            fitted.append(approval.model_copy(update={"arguments": {}, "truncated": True}))
    return fitted


class SubAgentStatus(Wire):
    """What a sub-agent last reported. `id` is its own run."""

    id: str
    agent: str | None = None
    state: str
    step: int = 0


class RunStatus(Wire):
    """Where a run stands.

    `state` is `running`, `retrying`, `waiting` for a person, `sleeping` or `paused`, and in the end
    `completed`, `failed` or `cancelled`. `step` counts the run's own model calls, while `usage` and
    `cost` include those of sub-agents. `queued` counts the inputs that wait for the model, and
    `notices` holds the latest reports, as of malformed signals. `error` is what ended or paused it.
    """

    state: str
    agent: str | None = None
    step: int = 0
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = None
    waiting_for: str | None = None
    pending_approvals: list[PendingApproval] = Field(default_factory=list)
    queued: int = 0
    sub_agents: Annotated[list[SubAgentStatus], SPARSE] = Field(default_factory=list)
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
    error: Failure | None = None

"""The answer to the `status` query."""

from typing import Annotated

from pydantic import Field

from perdure.protocol.approvals import PendingApproval
from perdure.protocol.errors import Failure
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, Wire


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

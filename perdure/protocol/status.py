"""The answer to the `status` query."""

from typing import Annotated, Any

from pydantic import Field

from perdure.protocol.errors import Failure
from perdure.protocol.usage import Usage
from perdure.protocol.values import SPARSE, Wire


class RunStatus(Wire):
    """Where a run stands.

    `state` is `running` or `retrying`, and in the end `completed`, `failed` or `cancelled`.
    `step` counts model calls, `queued` the inputs that wait for the model, and `notices` holds
    the latest reports, as of malformed signals.
    """

    state: str
    agent: str | None = None
    step: int = 0
    usage: Usage = Field(default_factory=Usage)
    waiting_for: str | None = None
    pending_approvals: list[Any] = Field(default_factory=list)
    queued: int = 0
    notices: Annotated[list[str], SPARSE] = Field(default_factory=list)
    error: Failure | None = None

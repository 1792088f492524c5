"""What a run hands to the workflow that calls the webhook."""

from typing import Literal

from perdure.protocol.status import RunStatus
from perdure.protocol.values import Wire


class Notification(Wire):
    """`id` is the run's workflow id, and `execution` the Temporal run id that sent this.

    That of type `run.ended` is sent ahead, without a status. Its workflow waits until it is
    cancelled, which Temporal does when the execution closes in any way, a rollover included.
    """

    type: Literal["run.waiting", "run.paused", "run.ended"]
    id: str
    execution: str
    agent: str
    status: RunStatus | None = None

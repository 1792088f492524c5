"""What a run hands to the workflow that calls the webhook."""

from datetime import datetime
from typing import Literal

from pydantic_core import to_json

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


class Delivery(Wire):
    """One message to the webhook. It is fixed before the first attempt, so each sends the same."""

    id: str
    body: str

    @classmethod
    def of(cls, news: Notification, status: RunStatus, time: datetime, id: str) -> "Delivery":
        data = {"id": news.id, "agent": news.agent, **status.to_dict()}
        if news.type == "run.ended":
            data = {key: data[key] for key in ("id", "agent", "state", "error") if key in data}
        body = {"type": news.type, "timestamp": time, "data": data}
        return cls(id=id, body=to_json(body, inf_nan_mode="null").decode())


class Ending(Wire):
    """What became of an execution. After a rollover there is nothing to deliver."""

    is_running: bool = False
    delivery: Delivery | None = None

"""What the workflow that follows a remote agent's task and its activity tell each other."""

from typing import Any, Literal

from perdure.protocol.activity_io import Flag, Returned
from perdure.protocol.values import Wire

RemoteStep = Literal["check", "send", "find", "poll", "cancel"]


class RemoteCall(Wire):
    """One message to a remote agent. It holds no address or header, which stay on the worker."""

    step: RemoteStep = "check"
    agent: str
    peer: str
    """The key by which a worker finds the remote agent among the tools of `agent`."""
    run_id: str
    run: str = ""
    """The first Temporal run id of the run that makes the call."""
    message_id: str
    """It is empty if the workflow is only to cancel a task that waits for a reply."""
    text: str
    data: dict[str, Any] | None = None
    task_id: str | None = None
    asked: str | None = None
    """If the message is a reply, what tells the question that it answers from a later one."""
    seconds: float | None = None
    retry_safe: Flag = False


class RemoteNews(Wire):
    """What a step has found out."""

    task_id: str | None = None
    asked: str | None = None
    returned: Returned | None = None
    """Set once the call has its result."""
    unsent: str | None = None
    """Why the server has certainly not taken the message, so that it can be sent again."""

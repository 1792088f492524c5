"""What a session's queue is sent, and the ids of its workflows."""

from typing import Annotated, Literal, Self
from urllib.parse import quote

from pydantic import Field, StrictBool

from perdure.protocol.names import JOB_PREFIX
from perdure.protocol.requests import CallerRequest, RunRequest
from perdure.protocol.values import SPARSE, Text, Wire, clean_text

IfBusy = Literal["join", "queue", "reject"]
"""What becomes of a turn if its session has a run going."""

MAX_QUEUED_TURNS = 1000
"""Their ids, of up to 1,000 bytes each, must fit in one payload."""
MAX_SESSION_BYTES = 900
"""The ids of a queue and its turns hold the session's name, and Temporal allows 1,000 bytes."""

_QUEUE_PREFIX = "perdure-queue/"
_TURN_PREFIX = "perdure-turn/"


class QueuedTurn(CallerRequest):
    """A run to start in the `session`, once the runs and turns ahead of it have ended.

    With `until_end` the turn lasts as long as its run and shares its fate, as a Schedule needs.
    """

    session: Annotated[Text, Field(min_length=1)]
    request: RunRequest
    until_end: Annotated[StrictBool, SPARSE] = False

    def checked(self) -> Self:
        if not can_queue(self.session):
            raise ValueError(f"session must be printable text of at most {MAX_SESSION_BYTES} bytes")
        request = self.request.checked().model_copy(update={"session": True})
        return self.model_copy(update={"request": request})


class StartedTurn(Wire):
    """The run that a queued turn has started: its workflow id, and its first Temporal run id."""

    id: str
    run_id: str


class Queue(CallerRequest):
    """A session's queue. `turns` are the workflow ids of the turns that wait, oldest first."""

    session: str
    turns: Annotated[list[str], SPARSE] = Field(default_factory=list)


class WorkflowId(CallerRequest):
    """Names a workflow: a turn that asks for a place in a queue, or one to wait for."""

    id: Annotated[Text, Field(min_length=1, max_length=1000)]


def queue_id(session: str) -> str:
    return _QUEUE_PREFIX + session


def turn_prefix(session: str) -> str:
    return f"{_TURN_PREFIX}{session}/"


def turn_id(session: str, input_id: str) -> str:
    return turn_prefix(session) + quote(clean_text(input_id), safe="")


def can_queue(session: str) -> bool:
    return session.isprintable() and len(session.encode()) <= MAX_SESSION_BYTES


def session_of_turn(id: str) -> str | None:
    """The session that a turn's id names, or None if this is another kind of id."""
    if not id.startswith(_TURN_PREFIX):
        return None
    return id.removeprefix(_TURN_PREFIX).rpartition("/")[0] or None


def is_reserved(id: str) -> bool:
    """Whether a run with this id could take the place of one of Perdure's own workflows."""
    return id.startswith(
        (_QUEUE_PREFIX, _TURN_PREFIX, "perdure-store-", JOB_PREFIX, "perdure-pool-")
    )

"""The kinds of wait that need somebody to act, by which runs are listed."""

from collections.abc import Iterable
from typing import Literal, get_args

from perdure.protocol.errors import Failure
from perdure.protocol.status import PendingCall, RunStatus

WaitKind = Literal["approval", "question", "external", "limit", "error", "pause"]
"""A decision, the answer to a question, the result of an external call, or else a resume: after a
limit, after another error, or after a pause that somebody asked for."""
WAIT_KINDS: tuple[WaitKind, ...] = get_args(WaitKind)


def kinds_of(
    has_approvals: bool, calls: Iterable[PendingCall], pauses: Iterable[Failure | None]
) -> list[WaitKind]:
    """Name each kind of wait once. `pauses` has the error of each pause, or else None."""
    found = {"question" if call.is_question else "external" for call in calls}
    for error in pauses:
        found.add(("limit" if error.kind == "limit_exceeded" else "error") if error else "pause")
    if has_approvals:
        found.add("approval")
    return [kind for kind in WAIT_KINDS if kind in found]


def kinds_in(status: RunStatus) -> list[WaitKind]:
    """The kinds of wait that a status shows."""
    pauses = [status.error] if status.state == "paused" else []
    return kinds_of(bool(status.pending_approvals), status.pending_calls, pauses)

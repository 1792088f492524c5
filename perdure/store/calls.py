"""What the store knows of tool calls besides their results."""

from collections.abc import Sequence
from typing import NamedTuple

from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.content import (
    FunctionApprovalRequestContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
)
from perdure.protocol.values import Wire
from perdure.store.conversations import select_chain
from perdure.store.database import Transaction, placeholders

Record = list[FunctionApprovalRequestContent | FunctionApprovalResponseContent]
"""The requests for approval of one call, each followed by its decision."""


class LateRequest(Wire):
    """A request for approval that was made when the tool was about to run."""

    plan: PlannedCall
    """What the workflow is told."""
    request: FunctionApprovalRequestContent
    """It has the arguments that would have reached the tool."""
    given: FunctionCallContent
    """The call as it entered the middleware."""
    record: Record
    """The decisions that came before."""
    may_have_run: bool = False
    """Whether an earlier attempt was cut short."""


class Child(Wire):
    """The child workflow `id`, to which a call has handed its work."""

    id: str
    is_agent: bool
    is_unsafe: bool


class CallNotes(Wire):
    """What an attempt that ends without a result leaves for the next one."""

    late: LateRequest | None = None
    child: Child | None = None


class StepRow(NamedTuple):
    """A step's row, as other steps read it."""

    name: str
    result: bytes | None
    result_offset: int | None
    attempts: int
    has_effect: bool | None
    notes: bytes | None


def select_steps(tx: Transaction, conversation: str, names: Sequence[str]) -> list[StepRow]:
    rows: list[StepRow] = []
    for start in range(0, len(names), 1000):
        batch = names[start : start + 1000]
        where = f"conversation = ? AND name IN ({placeholders(batch)})"
        select = f"SELECT {', '.join(StepRow._fields)} FROM steps WHERE {where}"
        rows += map(StepRow._make, tx.execute(select, conversation, *batch))
    return rows


def is_call_id_used(tx: Transaction, conversation: str, id: str) -> bool:
    select = "SELECT 1 FROM call_ids WHERE conversation = ? AND id = ?"
    return bool(tx.execute(select, conversation, id))


def select_written(tx: Transaction, conversation: str) -> list[bytes]:
    """The bodies of all messages, also of those that a reset has taken back."""
    select = "SELECT body FROM messages WHERE conversation = ? ORDER BY depth"
    return [body for (body,) in tx.execute(select, conversation)]


def select_abandoned(tx: Transaction, conversation: str, run: str, head: str | None) -> list[bytes]:
    """The bodies of the run's messages that don't lead up to `head`."""
    where = "WHERE conversation = ? AND run = ?"
    bases = tx.execute(f"SELECT base FROM runs {where}", conversation, run)
    kept = {row.id for (base,) in bases for row in select_chain(tx, conversation, head, stop=base)}
    rows = tx.execute(f"SELECT id, body FROM messages {where} ORDER BY depth", conversation, run)
    return [body for id, body in rows if id not in kept]

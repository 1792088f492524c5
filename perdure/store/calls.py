"""What the store knows of tool calls besides their results."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.content import (
    FunctionApprovalRequestContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
)
from perdure.protocol.values import Wire
from perdure.store.conversations import ConversationRow, select_chain
from perdure.store.database import Database, StoreError, Transaction, execute_in, query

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
    columns = ", ".join(StepRow._fields)
    select = f"SELECT {columns} FROM steps WHERE conversation = ? AND name IN ({{}})"
    return list(map(StepRow._make, execute_in(tx, select, conversation, among=names)))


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


async def claim_calls(
    database: Database, conversation: str, calls: Iterable[tuple[str, str]]
) -> list[str]:
    """Claim these calls, each a message's id and a call's. Return the call ids that were free.

    The claims are in the store so that any replica of the gateway can serve a page's reload.
    """

    def write(tx: Transaction) -> list[str]:
        if not ConversationRow.is_locked(tx, conversation):
            reason = f"{database.location} lacks this run; set PERDURE_STORE to the workers' store"
            raise StoreError("store_mismatch", reason)
        add = (
            "INSERT INTO handovers (conversation, message, call_id) VALUES (?, ?, ?) "
            "ON CONFLICT DO NOTHING RETURNING 1"
        )
        # A call's id is the model's text, which can hold a NUL that PostgreSQL would refuse.
        return [id for message, id in wanted if tx.execute(add, conversation, message, quote(id))]

    wanted = list(calls)
    return await database.write(write)


async def claimed_calls(database: Database, conversation: str, message: str) -> list[str]:
    """Return the ids of the calls that have been claimed under a message's id."""
    select = "SELECT call_id FROM handovers WHERE conversation = ? AND message = ?"
    return [unquote(id) for (id,) in await query(database, select, conversation, message)]

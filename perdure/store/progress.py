"""Which of many conversations have just got further, for a client that waits for their runs."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.database import Transaction, execute_in, query
from perdure.store.log import UpdateRow
from perdure.store.store import Store

RECENT_SECONDS = 5


class Position(NamedTuple):
    """Where a conversation's latest run stands."""

    conversation: str
    run: str
    rests_at: int | None
    """The log's last offset, unless a message is being streamed."""
    has_ending: bool


async def recent_positions(store: Store, conversations: Sequence[str]) -> set[Position]:
    """Return the positions of those conversations in which a step has just begun or ended."""
    return await store.database.read(partial(_select_positions, conversations=conversations))


def _select_positions(tx: Transaction, conversations: Sequence[str]) -> set[Position]:
    select = f"""
        SELECT id, run, CASE WHEN draft IS NULL THEN last_offset END,
            EXISTS (SELECT 1 FROM endings e WHERE e.conversation = c.id AND e.run = c.run)
        FROM conversations c WHERE touched_at > (SELECT {tx.now} - ?) AND id IN ({{}})
    """
    return set(map(Position._make, execute_in(tx, select, RECENT_SECONDS, among=conversations)))


def may_be_last(update: AgentResponseUpdate) -> bool:
    """Whether the update ends an answer, after which a run needs no further step."""
    return update.finish_reason not in (None, "tool_calls", "pause")


async def looks_final(store: Store, position: Position) -> bool:
    """Whether the run has stored its ending or an answer. Only Temporal knows if it goes on."""
    if position.has_ending or position.rests_at is None:
        return bool(position.has_ending)
    select = "SELECT log_offset, run, body FROM updates WHERE conversation = ? AND log_offset = ?"
    rows = await query(store.database, select, position.conversation, position.rests_at)
    return bool(rows) and may_be_last(await store.update(UpdateRow(*rows[0])))

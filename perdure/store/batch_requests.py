"""A run's side of batches: queueing a request, finding its result, and giving it up.

A request is queued and given up in a turn's own commit, so a crash can neither lose nor repeat it.
Its cost is on a row of `model_calls` with the same id, which the pool fills in when the result
comes. So it is counted once, whether or not a run takes the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from perdure.protocol.usage import Spent
from perdure.store.database import Transaction, execute_in, placeholders
from perdure.store.model_calls import COUNTS, KNOWN_COST, UNPRICED, settle_batched, usage_of

QUEUED = "tag IS NULL AND NOT is_done"
"""The condition on the requests that no batch has yet."""


class PoolKey(NamedTuple):
    """The requests that may share a batch: those of one task `queue`, with one endpoint and key."""

    queue: str
    pool: str


class NewRequest(NamedTuple):
    """A request's columns. `kind` and `digest` tell it from the other calls of its step."""

    id: str
    run: str
    step: int
    head: str | None
    agent: str
    model: str
    asked_model: str | None
    kind: str
    digest: str
    note: str
    queue: str
    pool: str
    size: int


class OpenRequest(NamedTuple):
    """A request whose run has neither taken its result nor given it up. `age` is in seconds."""

    id: str
    run: str
    head: str | None
    model: str
    kind: str
    digest: str
    note: str
    age: float
    is_sent: bool
    result: bytes | None
    problem: str | None
    spent: Spent


@dataclass(frozen=True)
class RequestChanges:
    """What a turn's commit does: it closes requests, and may queue one with its sealed `body`."""

    closed: Sequence[str] = ()
    queued: NewRequest | None = None
    body: bytes = b""


def select_open(tx: Transaction, conversation: str) -> list[OpenRequest]:
    """List the conversation's open requests, oldest first, with their sealed results."""
    rows = tx.execute(
        f"""
        SELECT r.id, r.run, r.head, r.model, kind, digest, note, {tx.now} - queued_at,
            tag IS NOT NULL, CASE WHEN is_done THEN b.body END,
            (SELECT problem FROM batches WHERE batches.tag = r.tag),
            {UNPRICED}, {KNOWN_COST}, other_counts, {", ".join(COUNTS)}
        FROM batch_requests r JOIN batch_bodies b ON b.id = r.id
        JOIN model_calls m ON m.conversation = r.conversation AND m.run = r.run AND m.id = r.id
        WHERE r.conversation = ? AND is_open ORDER BY queued_at
        """,
        conversation,
    )
    found = []
    for row in rows:
        is_unpriced, cost, *counts = row[11:]
        spent = Spent(usage=usage_of(*counts), cost=cost)
        found.append(
            OpenRequest._make([*row[:11], spent + Spent.unknown() if is_unpriced else spent])
        )
    return found


def change_requests(tx: Transaction, conversation: str, changes: RequestChanges) -> None:
    """Apply a turn's changes. The caller holds the conversation's lock and its token."""
    close_requests(tx, changes.closed)
    if new := changes.queued:
        tx.defer(
            f"INSERT INTO batch_requests (conversation, queued_at, {', '.join(new._fields)}) "
            f"VALUES (?, {tx.now}, {placeholders(new)})",
            *(conversation, *new),
        )
        add = "INSERT INTO batch_bodies (id, conversation, body) VALUES (?, ?, ?)"
        tx.defer(add, new.id, conversation, changes.body)


def close_requests(tx: Transaction, ids: Sequence[str]) -> None:
    """Drop the text of these requests, whose results are taken or no longer wanted.

    The row of one that is in a batch stays as long as that batch, which may still answer it.
    """
    closed = execute_in(
        tx,
        "UPDATE batch_requests SET is_open = FALSE WHERE is_open AND id IN ({}) "
        f"RETURNING conversation, run, id, {QUEUED}",
        among=sorted(ids),
    )
    execute_in(tx, "DELETE FROM batch_bodies WHERE id IN ({})", among=ids)
    execute_in(
        tx,
        "DELETE FROM batch_requests WHERE NOT EXISTS "
        "(SELECT 1 FROM batches b WHERE b.tag = batch_requests.tag) AND id IN ({})",
        among=ids,
    )
    for conversation, run, id, was_queued in closed:
        if was_queued:
            settle_batched(tx, conversation, run, id, Spent())


def first_in_line(tx: Transaction, conversation: str) -> PoolKey | None:
    """Return the pool in which this conversation's request is the oldest that is queued.

    Only that request has to tell the pool. A pool that takes it also sees those behind it.
    """
    rows = tx.execute(
        f"""
        SELECT queue, pool FROM batch_requests r WHERE conversation = ? AND {QUEUED} AND id = (
            SELECT id FROM batch_requests WHERE queue = r.queue AND pool = r.pool AND {QUEUED}
            ORDER BY queued_at, id LIMIT 1
        )
        """,
        conversation,
    )
    return PoolKey(*rows[0]) if rows else None

"""A conversation's row: who may write, and where its transcript and its log end."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.store.bodies import Body, save_blobs
from perdure.store.database import Transaction, insert

Token = int | str
"""What lets an attempt write: the conversation's token, or in the background the id of its run."""


@dataclass
class Conversation:
    """A conversation's row, which every write locks first.

    `execution`, of the run `run`, has owned the conversation from the time `since`. Only attempts
    with the current `token` may write. `draft` is the message that is being streamed, and
    `continuation` is the background response that the provider is working on. `labels` is JSON.
    `published` counts the events from the run's workflow that are in the log. A reset has taken
    back messages of `rewound_run`, and the model has yet to be told. `callers` is JSON too.
    """

    id: str
    run: str
    execution: str
    since: float
    turn: int
    token: int
    head: str | None
    draft: str | None
    continuation: str | None
    last_offset: int
    context_tokens: int
    labels: str
    published: int
    rewound_run: str | None
    callers: str

    @classmethod
    def lock(cls, tx: Transaction, key: str) -> "Conversation":
        select = f"SELECT {_ROW} FROM conversations WHERE id = ? {tx.for_update}"
        add = f"INSERT INTO conversations (id) VALUES (?) ON CONFLICT DO NOTHING RETURNING {_ROW}"
        # Another transaction can add the row between the first two statements.
        rows = tx.execute(select, key) or tx.execute(add, key) or tx.execute(select, key)
        return cls(*rows[0])

    @staticmethod
    def is_locked(tx: Transaction, key: str) -> bool:
        """Lock the conversation's row, and return False if it has been deleted."""
        return bool(tx.execute(f"SELECT 1 FROM conversations WHERE id = ? {tx.for_update}", key))

    def open_draft(self, tx: Transaction, draft: str | None) -> None:
        if draft and draft != self.draft:
            newest = "ON CONFLICT (conversation, after_offset) DO UPDATE SET id = excluded.id"
            insert(tx, "drafts", [(self.id, self.last_offset, draft, time.time())], newest)
        self.draft = draft

    def save(self, tx: Transaction) -> None:
        assignments = ", ".join(f"{column} = ?" for column in _COLUMNS[1:])
        tx.execute(
            f"UPDATE conversations SET {assignments}, touched_at = ? WHERE id = ?",
            *(getattr(self, column) for column in _COLUMNS[1:]),
            time.time(),
            self.id,
        )

    def publish(
        self, tx: Transaction, updates: Sequence[Body], deltas: Sequence[Body] = ()
    ) -> None:
        """Add to the log. The `deltas` go first."""
        if not (bodies := [*deltas, *updates]):
            return
        rows = [
            (self.id, self.last_offset + number, self.run, number <= len(deltas), body.data)
            for number, body in enumerate(bodies, 1)
        ]
        insert(tx, "updates", rows)
        save_blobs(tx, self.id, bodies)
        self.last_offset += len(bodies)
        tx.announce([self.id])


_COLUMNS = [column.name for column in fields(Conversation)]
_ROW = ", ".join(_COLUMNS)


class MessageRow(NamedTuple):
    """One stored message, which follows the message `parent`."""

    id: str
    parent: str | None
    depth: int
    run: str
    step: int
    body: bytes


def store_behind() -> PerdureError:
    return PerdureError(
        "store_behind",
        "the store lacks work that this run has finished, as after a restore from a backup; "
        "check what the run's tools did, then fork it or start anew",
    )


def select_chain(
    tx: Transaction,
    conversation: str,
    head: str | None,
    stop: str | None = None,
    first: str | None = None,
) -> list[MessageRow]:
    """The messages up to `head`, oldest first. The chain starts after `stop`, or at `first`."""
    rows = tx.execute(
        """
        WITH RECURSIVE chain AS (
            SELECT id, parent, depth, run, step, body FROM messages
            WHERE conversation = ? AND id = ?
            UNION ALL
            SELECT m.id, m.parent, m.depth, m.run, m.step, m.body FROM chain
            JOIN messages m ON m.conversation = ? AND m.id = chain.parent AND m.id <> ?
            WHERE chain.id <> ?
        )
        SELECT * FROM chain
        """,
        *(conversation, head, conversation, stop or "", first or ""),
    )
    return sorted(map(MessageRow._make, rows), key=lambda row: row.depth)

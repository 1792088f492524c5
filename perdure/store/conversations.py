"""A conversation's row: who may write, and where its transcript and its log end."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from perdure.protocol.chains import Chain, joined
from perdure.protocol.errors import PerdureError
from perdure.store.bodies import Body, save_blobs
from perdure.store.database import Transaction, insert

Token = int | str
"""What lets an attempt write: the conversation's token, or in the background the id of its run."""
UPDATES = "updates (conversation, log_offset, run, is_delta, body)"
MESSAGES = "messages (conversation, id, parent, depth, run, step, body)"
LINEAGE = """
    WITH RECURSIVE lineage (id) AS (
        SELECT id FROM conversations WHERE id = ?
        UNION SELECT owner FROM conversations JOIN lineage USING (id)
    )
"""
"""A conversation, and those that called it as a sub-agent at any distance."""


@dataclass
class ConversationRow:
    """A conversation's row, which every write locks first."""

    id: str
    run: str
    execution: str
    """The execution of `run` that has owned the conversation from the time `since`."""
    since: float
    turn: int
    token: int
    """Only attempts with the current token may write."""
    head: str | None
    draft: str | None
    """The message that is being streamed."""
    continuation: str | None
    """The background response that the provider is working on."""
    last_offset: int
    context_tokens: int
    labels: str
    """A JSON object."""
    published: int
    """How many events from the run's workflow are in the log."""
    rewound_run: str | None
    """The run of which a reset has taken messages back, until the model has been told."""
    callers: str
    """The agents that led to a sub-agent's conversation, as JSON. Their guards cover its forks."""

    @classmethod
    def lock(cls, tx: Transaction, key: str) -> "ConversationRow":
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
            tx.defer(
                "INSERT INTO drafts (conversation, after_offset, id, started_at) "
                f"VALUES (?, ?, ?, {tx.now}) "
                "ON CONFLICT (conversation, after_offset) DO UPDATE SET id = excluded.id",
                *(self.id, self.last_offset, draft),
            )
        self.draft = draft

    def add_callers(self, more: Chain) -> None:
        """Add to the agents that led here. No caller is ever taken away."""
        self.callers = json.dumps(joined(json.loads(self.callers), more))

    def save(self, tx: Transaction) -> None:
        update = f"UPDATE conversations SET {_ASSIGNMENTS}, touched_at = {tx.now} WHERE id = ?"
        tx.defer(update, *_assigned(self), self.id)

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
        insert(tx, UPDATES, rows)
        save_blobs(tx, self.id, bodies)
        self.last_offset += len(bodies)
        tx.announce([self.id])


_COLUMNS = [column.name for column in fields(ConversationRow)]
_ROW = ", ".join(_COLUMNS)
_ASSIGNMENTS = ", ".join(f"{column} = ?" for column in _COLUMNS[1:])
_assigned = attrgetter(*_COLUMNS[1:])


def callers_of(tx: Transaction, conversation: str) -> Chain:
    rows = tx.execute("SELECT callers FROM conversations WHERE id = ?", conversation)
    return json.loads(rows[0][0]) if rows else {}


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


def select_opening(tx: Transaction, conversation: str, count: int) -> list[bytes]:
    """The bodies of a transcript's first `count` messages. Of the others only links are read."""
    rows = tx.execute(
        """
        WITH RECURSIVE chain AS (
            SELECT m.id, m.parent, m.depth FROM conversations c
            JOIN messages m ON m.conversation = c.id AND m.id = c.head WHERE c.id = ?
            UNION ALL
            SELECT m.id, m.parent, m.depth FROM chain
            JOIN messages m ON m.conversation = ? AND m.id = chain.parent
        )
        SELECT (SELECT body FROM messages m WHERE m.conversation = ? AND m.id = opening.id)
        FROM (SELECT id, depth FROM chain ORDER BY depth LIMIT ?) opening ORDER BY depth
        """,
        *(conversation, conversation, conversation, count),
    )
    return [body for (body,) in rows]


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

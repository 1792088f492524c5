"""A conversation's runs: where each begins, and which inputs they have received."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perdure.protocol.errors import PerdureError
from perdure.store.bodies import Body, save_blobs
from perdure.store.conversations import Conversation
from perdure.store.database import Transaction, insert, marks
from perdure.store.forks import Source, copy_chain
from perdure.store.labels import add_labels, note_fork


@dataclass(frozen=True)
class Opening:
    """What begins a run's stream: the updates to put `before` and `after` its messages so far."""

    request: Body | None
    session: bool
    source: Source | None
    labels: Mapping[str, str]
    before: Sequence[Body]
    after: Sequence[Body]


def register_run(tx: Transaction, conversation: Conversation, opening: Opening) -> str | None:
    """Note where the run's stream starts, and return the head from which it started."""
    first_offset = conversation.last_offset + 1
    known: list[tuple[str | None]] = tx.execute(
        "UPDATE runs SET first_offset = ? WHERE conversation = ? AND run = ? RETURNING base",
        *(first_offset, conversation.id, conversation.run),
    )
    if known:
        return known[0][0]
    if opening.request is None:
        raise PerdureError("not_found", "this run's conversation has been deleted from the store")
    base = conversation.head if opening.session else None
    add_labels(tx, conversation, opening.labels)
    if opening.source:
        copy_chain(tx, opening.source, conversation.id)
        note_fork(tx, conversation, opening.source.conversation)
        base = opening.source.head
    save_blobs(tx, conversation.id, [opening.request])
    row = (conversation.id, conversation.run, base, first_offset, time.time(), opening.request.data)
    insert(tx, "runs", [row])
    return base


def select_delivered(tx: Transaction, conversation: str, ids: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for start in range(0, len(ids), 1000):
        batch = ids[start : start + 1000]
        select = f"SELECT id FROM inputs WHERE conversation = ? AND id IN ({marks(batch)})"
        found.update(row[0] for row in tx.execute(select, conversation, *batch))
    return found

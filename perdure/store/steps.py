"""The transactions of a step: begin an attempt, and commit under its token."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.store.bodies import Body, save_blobs
from perdure.store.conversations import Conversation, select_chain
from perdure.store.database import Transaction, insert, marks
from perdure.store.errors import Fenced
from perdure.store.forks import Source, copy_chain


@dataclass(frozen=True)
class Writer:
    """An activity that wants to write.

    A turn extends the transcript, and supersedes all that came before it. Any other step has a
    `name`, and may write until the turn `turn` begins. `head` is what the workflow knows. The
    store's own head can be further on, and counts unless the workflow was reset. The times are by
    Temporal's clock.
    """

    conversation: str
    run: str
    execution: str
    scheduled_at: float
    started_at: float
    turn: int
    step: int
    head: str | None = None
    name: str | None = None

    @property
    def key(self) -> str:
        return self.name or f"turn-{self.turn}"


@dataclass(frozen=True)
class Opening:
    """What begins a run's stream: the updates to put `before` and `after` its messages so far."""

    request: Body | None
    session: bool
    source: Source | None
    before: Sequence[Body]
    after: Sequence[Body]


class Begun(NamedTuple):
    conversation: Conversation
    attempts: int
    repeated: bool
    result: bytes | None
    request: bytes
    first_offset: int


class NewMessage(NamedTuple):
    id: str
    depth: int
    run: str
    body: Body
    input_id: str | None


@dataclass(frozen=True)
class Changes:
    messages: Sequence[NewMessage] = ()
    updates: Sequence[Body] = ()
    draft: str | None = None
    continuation: str | None = None
    result: Body | None = None


def begin(tx: Transaction, writer: Writer, opening: Opening) -> Begun:
    conversation = Conversation.lock(tx, writer.conversation)
    if conversation.execution != writer.execution:
        _take_over(tx, conversation, writer, opening)
    elif conversation.turn > writer.turn or (writer.name and conversation.turn == writer.turn):
        raise Fenced
    if not writer.name:
        conversation.turn = writer.turn
        conversation.token += 1
    conversation.save(tx)
    # After a reset the same step comes from another execution, and starts afresh.
    # A frozen worker wakes up with attempts that Temporal has long since given to others.
    claimed = tx.execute(
        """
        INSERT INTO steps (conversation, name, execution, started_at, attempts)
        VALUES (?, ?, ?, ?, 1)
        ON CONFLICT (conversation, name) DO UPDATE SET
            attempts = CASE WHEN steps.execution = excluded.execution
                THEN steps.attempts + 1 ELSE 1 END,
            result = CASE WHEN steps.execution = excluded.execution THEN steps.result END,
            execution = excluded.execution,
            started_at = excluded.started_at
        WHERE steps.started_at <= excluded.started_at
        RETURNING attempts, result, result_offset
        """,
        *(conversation.id, writer.key, writer.execution, writer.started_at),
    )
    if not claimed:
        raise Fenced
    [(attempts, result, result_offset)] = claimed
    [(request, first_offset)] = tx.execute(
        "SELECT request, first_offset FROM runs WHERE conversation = ? AND run = ?",
        *(conversation.id, writer.run),
    )
    repeated = result is None and result_offset is not None
    return Begun(conversation, attempts, repeated, result, request, first_offset)


def _take_over(
    tx: Transaction, conversation: Conversation, writer: Writer, opening: Opening
) -> None:
    """Hand the conversation to a new execution: a new run, a rollover or a reset."""
    if writer.scheduled_at < conversation.since:
        raise Fenced
    rolled_over = conversation.run == writer.run and conversation.turn < writer.turn
    conversation.run, conversation.execution = writer.run, writer.execution
    conversation.since = writer.scheduled_at
    conversation.token += 1
    if rolled_over:
        return
    base = _register_run(tx, conversation, opening)
    conversation.head, conversation.draft = writer.head or base, None
    conversation.turn = writer.turn - 1
    # Only after a reset does the run have messages already. Its stream starts over with them.
    kept = select_chain(tx, conversation.id, writer.head, stop=base) if writer.head != base else []
    tx.execute(
        "DELETE FROM inputs WHERE conversation = ? AND run = ? AND depth > ?",
        *(conversation.id, writer.run, kept[-1].depth if kept else 0),
    )
    repeated = [Body(row.body) for row in kept if row.run == writer.run]
    conversation.publish(tx, [*opening.before, *repeated, *opening.after])


def _register_run(tx: Transaction, conversation: Conversation, opening: Opening) -> str | None:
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
    if opening.source:
        copy_chain(tx, opening.source, conversation.id)
        base = opening.source.head
    save_blobs(tx, conversation.id, [opening.request])
    row = (conversation.id, conversation.run, base, first_offset, time.time(), opening.request.data)
    insert(tx, "runs", [row])
    return base


def commit(tx: Transaction, writer: Writer, token: int, changes: Changes) -> bytes | None:
    """Apply the changes. If an earlier attempt's result came first, return that instead."""
    conversation = Conversation.lock(tx, writer.conversation)
    if conversation.token != token:
        raise Fenced
    if changes.result:
        where = "WHERE conversation = ? AND name = ?"
        if not tx.execute(
            f"UPDATE steps SET result = ?, result_offset = ? {where} "
            "AND result IS NULL RETURNING 1",
            *(changes.result.data, conversation.last_offset, conversation.id, writer.key),
        ):
            rows = tx.execute(f"SELECT result FROM steps {where}", conversation.id, writer.key)
            return bytes(rows[0][0])
        save_blobs(tx, conversation.id, [changes.result])
    conversation.publish(tx, changes.updates)
    if not writer.name:
        _extend_transcript(tx, conversation, writer.step, changes.messages)
        conversation.open_draft(tx, changes.draft)
        conversation.continuation = changes.continuation
    conversation.save(tx)
    return None


def _extend_transcript(
    tx: Transaction, conversation: Conversation, step: int, messages: Sequence[NewMessage]
) -> None:
    rows = []
    for new in messages:
        place = (conversation.id, new.id, conversation.head, new.depth)
        rows.append((*place, new.run, step, new.body.data))
        conversation.head = new.id
    insert(tx, "messages", rows)
    save_blobs(tx, conversation.id, [new.body for new in messages])
    inputs = [(conversation.id, new.input_id, new.run, new.depth) for new in messages]
    insert(tx, "inputs", [row for row in inputs if row[1]], "ON CONFLICT DO NOTHING")


def select_delivered(tx: Transaction, conversation: str, ids: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for start in range(0, len(ids), 1000):
        batch = ids[start : start + 1000]
        select = f"SELECT id FROM inputs WHERE conversation = ? AND id IN ({marks(batch)})"
        found.update(row[0] for row in tx.execute(select, conversation, *batch))
    return found


def select_results(
    tx: Transaction, conversation: str, names: Sequence[str]
) -> list[tuple[str, bytes | None, int | None]]:
    return tx.execute(
        "SELECT name, result, result_offset FROM steps "
        f"WHERE conversation = ? AND name IN ({marks(names)})",
        *(conversation, *names),
    )

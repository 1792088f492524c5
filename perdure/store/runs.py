"""A conversation's runs: where each begins, and which inputs they have received."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from perdure.protocol.errors import PerdureError
from perdure.store.bodies import Body, save_blobs
from perdure.store.conversations import MESSAGES, ConversationRow, callers_of
from perdure.store.database import Transaction, execute_in
from perdure.store.forks import KEPT, Source, copy_chain
from perdure.store.labels import add_labels, note_fork
from perdure.store.removal import is_erased

Link = Literal["follows", "repeats", "reset_into"]
"""The columns of `runs` that name another run or execution. The migration explains each."""
DISPLACED = (
    "SELECT displaced FROM runs WHERE conversation = ? AND run = ? AND displaced IS NOT NULL"
)


@dataclass(frozen=True)
class Opening:
    """What begins a run's stream: the updates to put `before` and `after` its messages so far."""

    request: Body | None
    session: bool
    source: Source | None
    labels: Mapping[str, str]
    before: Sequence[Body]
    after: Sequence[Body]
    starts_over: bool = False
    """Whether a session's run begins with no messages, as a fork from before the first would."""
    may_replace: bool = False
    """Whether the run may take the place of the conversation's messages, as no session's are."""


class Occupied(Exception):
    """A run would drop the messages that are stored under its id, and has not been allowed to."""


def register_run(tx: Transaction, conversation: ConversationRow, opening: Opening) -> str | None:
    """Note where the run's stream starts, and return the head from which it started."""
    key, first_offset = conversation.id, conversation.last_offset + 1
    known: list[tuple[str | None]] = []
    follows = None
    if conversation.last_offset:  # Every run publishes its start, so otherwise there was none.
        known = tx.execute(
            "UPDATE runs SET first_offset = ?, reset_into = ? "
            "WHERE conversation = ? AND run = ? RETURNING base",
            *(first_offset, conversation.execution, key, conversation.run),
        )
        # The row still names the previous writer, since the caller saves it afterwards.
        select = "SELECT run, execution FROM conversations WHERE id = ?"
        [(latest, follows)] = tx.execute(select, key)
        if not known:  # That run may have been terminated, and so could not undo its fork.
            select = "SELECT displaced FROM runs WHERE conversation = ? AND run = ? AND base = ?"
            rows = tx.execute(select, key, latest, conversation.head)
            conversation.head = (rows and rows[0][0]) or conversation.head
        drops_turns = latest != conversation.run if known else not opening.session
        if drops_turns and conversation.head and not opening.may_replace:
            raise Occupied
    if known:
        return known[0][0]
    if opening.request is None or is_erased(tx, conversation.run):
        raise PerdureError("not_found", "this run's conversation has been deleted from the store")

    base = conversation.head if opening.session else None
    displaced = None
    add_labels(tx, conversation, opening.labels)
    if opening.source:
        copy_chain(tx, opening.source, key)
        note_fork(tx, conversation, opening.source.conversation)
        conversation.add_callers(callers_of(tx, opening.source.conversation))
        base, displaced = opening.source.head, base
    elif opening.starts_over:
        base, displaced = None, base
    save_blobs(tx, key, [opening.request])
    columns = "conversation, run, base, first_offset, settings, follows, displaced, began_at"
    tx.defer(
        f"INSERT INTO runs ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, {tx.now})",
        *(key, conversation.run, base, first_offset, opening.request.data, follows, displaced),
    )
    return base


def undo_fork(
    tx: Transaction, key: str, run: str, inputs: Sequence[tuple[str, str, Body | None]]
) -> bool:
    """Put a session back as it was before this run forked it. Return False if it didn't.

    The messages that the run has received since are copied to the end. Each of these `inputs` is
    the id of such a message, with its input id, and a new body if the copy needs one.
    """
    conversation = ConversationRow.lock(tx, key)
    update = """
        UPDATE runs SET base = displaced, displaced = NULL
        WHERE conversation = ? AND run = ? AND displaced IS NOT NULL RETURNING base
    """
    if conversation.run != run or not (rows := tx.execute(update, key, run)):
        return False

    [(head,)] = rows
    copy = f"""
        INSERT INTO {MESSAGES}
        SELECT m.conversation, ?, p.id, p.depth + 1, m.run, m.step, COALESCE(?, m.body)
        FROM messages m JOIN messages p ON p.conversation = m.conversation AND p.id = ?
        WHERE m.conversation = ? AND m.id = ? RETURNING id, depth
    """
    move = "UPDATE inputs SET depth = ? WHERE conversation = ? AND id = ?"
    save_blobs(tx, key, [body for _, _, body in inputs if body])
    for message, input_id, body in inputs:
        data = body.data if body else None
        [(head, depth)] = tx.execute(copy, message + KEPT, data, head, key, message)
        tx.execute(move, depth, key, input_id)
    conversation.head, conversation.context_tokens = head, 0
    conversation.save(tx)
    return True


def select_delivered(tx: Transaction, conversation: str, ids: Sequence[str]) -> dict[str, str]:
    """Those of these inputs that the transcript holds, each with the run that took it.

    The table also lists the inputs of chains that a fork or another run has since replaced.
    """
    select = "SELECT id, run, depth FROM inputs WHERE conversation = ? AND id IN ({})"
    if not (found := execute_in(tx, select, conversation, among=ids)):
        return {}
    chain = tx.execute(
        """
        WITH RECURSIVE chain AS (
            SELECT m.parent, m.depth, m.run FROM conversations c
            JOIN messages m ON m.conversation = c.id AND m.id = c.head WHERE c.id = ?
            UNION ALL
            SELECT m.parent, m.depth, m.run FROM chain
            JOIN messages m ON m.conversation = ? AND m.id = chain.parent WHERE chain.depth > ?
        )
        SELECT depth, run FROM chain
        """,
        *(conversation, conversation, min(depth for _, _, depth in found)),
    )
    run_at = dict(chain)
    return {id: run for id, run, depth in found if run_at.get(depth) == run}

"""The transactions of a step: begin an attempt, renew its lease, and commit under its token."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from perdure.store.bodies import Body, save_blobs
from perdure.store.conversations import Conversation, Token, select_chain, store_behind
from perdure.store.database import Fenced, Transaction, insert, marks
from perdure.store.forks import context_tokens_at
from perdure.store.model_calls import ModelCall, save_call, update_call
from perdure.store.runs import Opening, register_run

BACKGROUND = "background"
"""Stands for the execution of a step that belongs to none."""


@dataclass(frozen=True)
class Writer:
    """An activity that wants to write.

    A turn extends the transcript, and supersedes all that came before it. Any other step has a
    `name`, and may write until the turn `turn` begins. `head` is what the workflow knows. The
    store's own head can be further on, and counts unless the workflow was reset. The times are by
    Temporal's clock. A `carried` writer continues the steps of the execution before its own. Its
    claim keeps other attempts away until `lease_seconds` after its last renewal. A step in the
    `background` goes on across turns and executions, and may write until another run begins.
    Unless a step `is_repeatable`, its claim counts as an effect until its attempt says otherwise.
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
    carried: bool = False
    lease_seconds: float = 0
    background: bool = False
    is_repeatable: bool = True

    @property
    def key(self) -> str:
        return self.name or f"turn-{self.turn}"

    @property
    def scope(self) -> str:
        """Attempts with the same scope share a step's claim and its result."""
        return BACKGROUND if self.background else self.execution

    def is_for(self, other: "Writer") -> bool:
        """Whether both are for the same step."""
        return (self.conversation, self.key) == (other.conversation, other.key)


class Begun(NamedTuple):
    """What an attempt finds in the store when it has claimed its step."""

    conversation: Conversation
    attempts: int
    repeated: bool
    result: bytes | None
    request: bytes
    first_offset: int
    replaced: str | None


class NewMessage(NamedTuple):
    """A message to add to the transcript. `depth` is its position there, from 1."""

    id: str
    depth: int
    run: str
    body: Body
    input_id: str | None


@dataclass(frozen=True)
class Changes:
    """All that an attempt writes in one commit.

    `finished` has the results of other steps, by name, that have ended before anyone knew of them.
    """

    messages: Sequence[NewMessage] = ()
    updates: Sequence[Body] = ()
    draft: str | None = None
    continuation: str | None = None
    result: Body | None = None
    context_tokens: int | None = None
    call: ModelCall | None = None
    deltas: Sequence[Body] = ()
    finished: Mapping[str, Body] = field(default_factory=dict)
    published: int = 0


class Lease(NamedTuple):
    """The claim that the attempt `number` has on a step, and the time `until` which it holds."""

    conversation: str
    name: str
    number: int
    until: float
    token: Token


class Claimed(Exception):
    """An earlier attempt at the step is still alive."""


def begin(tx: Transaction, writer: Writer, opening: Opening) -> Begun:
    conversation = Conversation.lock(tx, writer.conversation)
    previous = conversation.execution if conversation.run == writer.run else writer.execution
    if writer.head not in (None, conversation.head):
        select = "SELECT 1 FROM messages WHERE conversation = ? AND id = ?"
        if not tx.execute(select, conversation.id, writer.head):
            raise store_behind()
    if writer.background:
        if conversation.run != writer.run:
            raise Fenced
        previous = writer.execution
    elif conversation.execution != writer.execution:
        _take_over(tx, conversation, writer, opening)
    elif conversation.turn > writer.turn or (writer.name and conversation.turn == writer.turn):
        raise Fenced
    if not writer.name:
        conversation.turn = writer.turn
        conversation.token += 1
    conversation.save(tx)
    # After a reset the same step comes from another execution, and starts afresh.
    # `started_at` keeps out a frozen worker's attempt, which Temporal has since given to another.
    now = time.time()
    claimed = tx.execute(
        """
        INSERT INTO steps (conversation, name, execution, started_at, attempts, leased_until)
        VALUES (?, ?, ?, ?, 1, ?)
        ON CONFLICT (conversation, name) DO UPDATE SET
            attempts = CASE WHEN steps.execution = excluded.execution
                THEN steps.attempts + 1 ELSE 1 END,
            result = CASE WHEN steps.execution = excluded.execution THEN steps.result END,
            execution = excluded.execution,
            started_at = excluded.started_at,
            leased_until = excluded.leased_until
        WHERE steps.started_at <= excluded.started_at AND (
            steps.leased_until <= ? OR steps.result IS NOT NULL
            OR steps.execution <> excluded.execution
        )
        RETURNING attempts, result, result_offset
        """,
        *(conversation.id, writer.key, writer.scope, writer.started_at),
        *(now + writer.lease_seconds, now),
    )
    if not claimed:
        select = "SELECT 1 FROM steps WHERE conversation = ? AND name = ? AND started_at > ?"
        is_stale = tx.execute(select, conversation.id, writer.key, writer.started_at)
        raise Fenced if is_stale else Claimed
    [(attempts, result, result_offset)] = claimed
    [(request, first_offset)] = tx.execute(
        "SELECT settings, first_offset FROM runs WHERE conversation = ? AND run = ?",
        *(conversation.id, writer.run),
    )
    repeated = result is None and result_offset is not None
    replaced = None if previous == writer.execution else previous
    return Begun(conversation, attempts, repeated, result, request, first_offset, replaced)


def _take_over(
    tx: Transaction, conversation: Conversation, writer: Writer, opening: Opening
) -> None:
    """Hand the conversation to a new execution: a new run, a rollover or a reset."""
    if writer.scheduled_at < conversation.since:
        raise Fenced
    previous = conversation.execution
    is_same_run = conversation.run == writer.run
    rolled_over = is_same_run and conversation.turn < writer.turn
    is_same_turn = is_same_run and conversation.turn == writer.turn and not writer.name
    conversation.run = writer.run
    conversation.execution = writer.execution
    conversation.since = writer.scheduled_at
    if writer.carried and (rolled_over or is_same_turn):
        # The attempts in flight keep their token, and their steps become the new execution's.
        tx.execute(
            "UPDATE steps SET execution = ? WHERE conversation = ? AND execution = ? AND "
            "started_at >= (SELECT started_at FROM steps WHERE conversation = ? AND name = ?)",
            *(writer.execution, conversation.id, previous),
            *(conversation.id, f"turn-{conversation.turn}"),
        )
        return
    conversation.token += 1
    conversation.published = 0  # A reset can take the workflow's count back.
    if rolled_over:
        return
    base = register_run(tx, conversation, opening)
    if (head := writer.head or base) != conversation.head:
        source = opening.source
        conversation.context_tokens = context_tokens_at(tx, source) if source else 0
    conversation.head = head
    conversation.draft = None
    conversation.turn = writer.turn - 1
    # Only after a reset does the run have messages already. Its stream starts over with them.
    kept = select_chain(tx, conversation.id, writer.head, stop=base) if writer.head != base else []
    tx.execute(
        "DELETE FROM inputs WHERE conversation = ? AND run = ? AND depth > ?",
        *(conversation.id, writer.run, kept[-1].depth if kept else 0),
    )
    if is_same_run:
        revoke_background(tx, conversation.id, tuple(row.id for row in kept))
    repeated = [Body(row.body) for row in kept if row.run == writer.run]
    conversation.publish(tx, [*opening.before, *repeated, *opening.after])


def revoke_background(tx: Transaction, conversation: str, kept: tuple[str, ...] = ()) -> None:
    """Stop the background calls, except those of the `kept` messages, whose ids begin names."""
    select = "SELECT name FROM steps WHERE conversation = ? AND execution = ? AND result IS NULL"
    for (name,) in tx.execute(select, conversation, BACKGROUND):
        if not name.startswith(kept):
            revoke(tx, conversation, name)


def commit(tx: Transaction, writer: Writer, token: Token, changes: Changes) -> bytes | None:
    """Apply the changes. If an earlier attempt's result came first, return that instead."""
    conversation = Conversation.lock(tx, writer.conversation)
    if token not in (conversation.token, conversation.run):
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
    if changes.call:
        save_call(tx, changes.call)
    _add_finished(tx, conversation, writer, changes.finished)
    conversation.publish(tx, changes.updates, changes.deltas)
    conversation.published = max(conversation.published, changes.published)
    if not writer.name:
        _extend_transcript(tx, conversation, writer.step, changes.messages)
        conversation.open_draft(tx, changes.draft)
        conversation.continuation = changes.continuation
    if changes.context_tokens is not None:
        conversation.context_tokens = changes.context_tokens
    conversation.save(tx)
    return None


def _add_finished(
    tx: Transaction, conversation: Conversation, writer: Writer, results: Mapping[str, Body]
) -> None:
    rows = [
        (
            conversation.id,
            name,
            writer.scope,
            writer.started_at,
            1,
            body.data,
            conversation.last_offset,
        )
        for name, body in results.items()
    ]
    columns = "conversation, name, execution, started_at, attempts, result, result_offset"
    insert(tx, f"steps ({columns})", rows)
    save_blobs(tx, conversation.id, results.values())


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
    # An input's row points to its first message. An id from another chain moves to this one.
    first = {new.input_id: new for new in reversed(messages) if new.input_id}
    inputs = [(conversation.id, id, new.run, new.depth) for id, new in first.items()]
    move = "ON CONFLICT (conversation, id) DO UPDATE SET run = excluded.run, depth = excluded.depth"
    insert(tx, "inputs", inputs, move)


def renew(tx: Transaction, leases: Sequence[Lease], calls: Sequence[ModelCall] = ()) -> list[Lease]:
    """Move the leases' ends, and return those whose attempts have been fenced out.

    What the attempts have learned about their model `calls` is saved on the way.
    """
    fenced = select_fenced(tx, leases)
    if current := set(leases).difference(fenced):
        rows = ", ".join(["(?, ?, ?, ?)"] * len(current))
        tx.execute(
            f"WITH held (key, step, number, until) AS (VALUES {rows}) "
            "UPDATE steps SET leased_until = held.until FROM held "
            "WHERE conversation = held.key AND name = held.step AND attempts = held.number",
            *(value for lease in leases if lease in current for value in lease[:4]),
        )
    for call in calls:
        update_call(tx, call)
    return fenced


def release(tx: Transaction, writer: Writer, number: int, call: ModelCall | None) -> None:
    """End the lease of the writer's attempt `number`, also if that has been fenced out."""
    tx.execute(
        "UPDATE steps SET leased_until = 0 "
        "WHERE conversation = ? AND name = ? AND attempts = ? AND started_at = ?",
        *(writer.conversation, writer.key, number, writer.started_at),
    )
    if call:
        update_call(tx, call)


def select_fenced(tx: Transaction, leases: Sequence[Lease]) -> list[Lease]:
    """The leases of attempts that have been superseded."""
    keys = {lease.conversation for lease in leases}
    select = f"SELECT id, token, run FROM conversations WHERE id IN ({marks(keys)})"
    tokens = {key: valid for key, *valid in tx.execute(select, *keys)}
    kept = {lease for lease in leases if lease.token in tokens.get(lease.conversation, ())}
    # No turn fences a step in the background, so it is stopped by taking its claim.
    if background := [lease for lease in kept if not isinstance(lease.token, int)]:
        rows = ", ".join(["(?, ?)"] * len(background))
        found = tx.execute(
            f"WITH held (key, step) AS (VALUES {rows}) SELECT conversation, name, attempts "
            "FROM held JOIN steps ON conversation = held.key AND name = held.step",
            *(value for lease in background for value in lease[:2]),
        )
        claims = set(map(tuple, found))
        kept -= {lease for lease in background if lease[:3] not in claims}
    return [lease for lease in leases if lease not in kept]


def revoke(tx: Transaction, conversation: str, name: str) -> None:
    """Take a background step's claim from the attempt that has it."""
    update = "UPDATE steps SET attempts = attempts + 1 WHERE conversation = ? AND name = ?"
    tx.execute(update, conversation, name)


def select_attempts(tx: Transaction, writer: Writer) -> int:
    """How many attempts at the writer's step have begun without any leaving a result."""
    rows = tx.execute(
        "SELECT attempts FROM steps "
        "WHERE conversation = ? AND name = ? AND execution = ? AND result IS NULL",
        *(writer.conversation, writer.key, writer.scope),
    )
    return int(rows[0][0]) if rows else 0


def select_results(
    tx: Transaction, conversation: str, names: Sequence[str]
) -> list[tuple[str, bytes | None, int | None]]:
    return tx.execute(
        "SELECT name, result, result_offset FROM steps "
        f"WHERE conversation = ? AND name IN ({marks(names)})",
        *(conversation, *names),
    )

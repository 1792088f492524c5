"""The transactions of a step: begin an attempt, and commit under its token."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from perdure.store.batch_requests import RequestChanges, change_requests
from perdure.store.bodies import Body, save_blobs
from perdure.store.conversations import MESSAGES, ConversationRow, Token, select_chain, store_behind
from perdure.store.database import Fenced, Transaction, insert
from perdure.store.forks import context_tokens_at
from perdure.store.model_calls import CallRecord, save_call, tell_budgets
from perdure.store.reservations import COVERING, covered
from perdure.store.runs import Opening, register_run

BACKGROUND = "background"
"""Stands for the execution of a step that belongs to none."""
_STEP = "WHERE conversation = ? AND name = ?"


@dataclass(frozen=True)
class Writer:
    """An activity that wants to write.

    A turn extends the transcript, and supersedes all that came before it. Any other step has a
    `name`, and may write until the turn `turn` begins. The times are by Temporal's clock.
    """

    conversation: str
    run: str
    execution: str
    scheduled_at: float
    started_at: float
    turn: int
    step: int
    head: str | None = None
    """What the workflow knows. The store's head can be further on, and counts except at a reset."""
    name: str | None = None
    carried: bool = False
    """Whether it continues the steps of the execution before its own."""
    lease_seconds: float = 0
    """How long after its last renewal its claim keeps other attempts away."""
    background: bool = False
    """Whether it goes on across turns and executions, and may write until another run begins."""
    is_repeatable: bool = True
    """If it is not, its claim counts as an effect until its attempt says otherwise."""

    @property
    def key(self) -> str:
        return self.name or f"turn-{self.turn}"

    @property
    def scope(self) -> str:
        """Attempts with the same scope share a step's claim and its result."""
        return BACKGROUND if self.background else self.execution

    @property
    def outlasts_resets(self) -> bool:
        """Whether the step is a tool call, which a reset can't undo.

        Turns, the publishing of events and the check of an answer start afresh.
        """
        return bool(self.name) and not (
            self.key.startswith("events-") or self.key.endswith("-answer")
        )

    def is_for(self, other: "Writer") -> bool:
        """Whether both are for the same step."""
        return (self.conversation, self.key) == (other.conversation, other.key)


class Past(NamedTuple):
    """What earlier attempts at a step have left, besides a result."""

    repeated: bool = False
    """Whether the step had a result, which a reset has discarded."""
    was_reset: bool = False
    """Whether an execution that a reset has ended began or finished this tool call."""
    has_effect: bool = False
    """Whether an attempt may have had an effect that must not be repeated."""
    notes: bytes | None = None
    rewound_run: str | None = None
    is_guess: bool = False
    """Whether `has_effect` is only assumed, since format 1 kept no word of a tool's safety."""


class Begun(NamedTuple):
    """What an attempt finds in the store when it has claimed its step."""

    conversation: ConversationRow
    attempts: int
    past: Past
    result: bytes | None
    request: bytes
    first_offset: int
    replaced: str | None
    has_budget: bool


class NewMessage(NamedTuple):
    """A message to add to the transcript. `depth` is its position there, from 1."""

    id: str
    depth: int
    run: str
    body: Body
    input_id: str | None


@dataclass(frozen=True)
class Changes:
    """All that an attempt writes in one commit."""

    messages: Sequence[NewMessage] = ()
    updates: Sequence[Body] = ()
    draft: str | None = None
    continuation: str | None = None
    result: Body | None = None
    context_tokens: int | None = None
    call: CallRecord | None = None
    deltas: Sequence[Body] = ()
    finished: Mapping[str, Body] = field(default_factory=dict)
    """The results of other steps, by name, that have ended before anyone knew of them."""
    published: int = 0
    call_ids: Sequence[str] = ()
    """The ids under which the new message's calls wait for a decision or an answer."""
    has_effect: bool = False
    """Whether any attempt at the step may have had an effect. It is kept with a result or notes."""
    notes: Body | None = None
    """With these, the attempt `number` ends without a result, and doesn't count as a lost one."""
    number: int = 0
    has_told_of_reset: bool = False
    blobs: Sequence[Body] = ()
    """What the store still lacks of the snapshots that the result names."""
    requests: RequestChanges | None = None


class Claimed(Exception):
    """An earlier attempt at the step is still alive."""


def begin(tx: Transaction, writer: Writer, opening: Opening) -> Begun:
    """Claim the writer's step. Raises Fenced if a later attempt, turn or run has begun."""
    conversation = ConversationRow.lock(tx, writer.conversation)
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
    attempts, result, past = _claim(tx, writer)
    # Looking for a budget takes no round trip of its own, and no lock.
    may_spend = conversation.labels != "{}" and not writer.name
    look, values = (f"EXISTS ({COVERING})", covered(conversation.id)) if may_spend else ("0", ())
    [(request, first_offset, has_budget)] = tx.execute(
        f"SELECT settings, first_offset, {look} FROM runs WHERE conversation = ? AND run = ?",
        *(*values, conversation.id, writer.run),
    )
    past = past._replace(rewound_run=conversation.rewound_run)
    replaced = None if previous == writer.execution else previous
    return Begun(conversation, attempts, past, result, request, first_offset, replaced, has_budget)


def _claim(tx: Transaction, writer: Writer) -> tuple[int, bytes | None, Past]:
    """Take the step's row. Return the attempt's number, the step's result, and its past."""
    key = (writer.conversation, writer.key)
    claim = (writer.scope, writer.started_at, writer.lease_seconds)
    if tx.execute(
        "INSERT INTO steps (conversation, name, execution, started_at, leased_until, attempts, "
        f"has_effect) VALUES (?, ?, ?, ?, {tx.now} + ?, 1, ?) ON CONFLICT DO NOTHING RETURNING 1",
        *(*key, *claim, not writer.is_repeatable),
    ):
        return 1, None, Past()
    [(scope, started_at, is_leased, attempts, result, offset, has_effect, notes)] = tx.execute(
        f"SELECT execution, started_at, leased_until > {tx.now}, attempts, result, result_offset, "
        f"has_effect, notes FROM steps {_STEP} {tx.for_update}",
        *key,
    )
    # This keeps out a frozen worker's attempt, which Temporal has since given to another.
    if started_at > writer.started_at:
        raise Fenced
    if scope == writer.scope and result is None and is_leased:
        raise Claimed
    # After a reset the same step comes from another execution.
    if scope != writer.scope and not writer.outlasts_resets:
        attempts, result = 0, None
    was_reset = scope != writer.scope and attempts > 0
    is_guess = False
    if has_effect is None:  # The row is of an earlier format.
        has_effect = attempts > 0 and (was_reset or not writer.is_repeatable)
        # Only format 1 recorded no model calls.
        recorded = "SELECT 1 FROM model_calls WHERE conversation = ? LIMIT 1"
        is_guess = not (was_reset or tx.execute(recorded, writer.conversation))
    may_have_effect = bool(has_effect) or not (writer.is_repeatable or result)
    tx.defer(
        f"UPDATE steps SET execution = ?, started_at = ?, leased_until = {tx.now} + ?, "
        f"attempts = ?, result = ?, has_effect = ? {_STEP}",
        *(*claim, attempts + 1, result, may_have_effect, *key),
    )
    repeated = result is None and offset is not None
    past = Past(repeated, was_reset, bool(has_effect), notes, is_guess=is_guess)
    return attempts + 1, result, past


def presume_effect(tx: Transaction, writer: Writer, token: Token) -> None:
    """Note that the step is about to run an unsafe tool, which its claim did not foresee."""
    conversation = ConversationRow.lock(tx, writer.conversation)
    if token not in (conversation.token, conversation.run):
        raise Fenced
    tx.defer(f"UPDATE steps SET has_effect = TRUE {_STEP}", writer.conversation, writer.key)


def _take_over(
    tx: Transaction, conversation: ConversationRow, writer: Writer, opening: Opening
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
        conversation.rewound_run = writer.run if is_same_run else None
    conversation.head = head
    conversation.draft = None
    conversation.turn = writer.turn - 1
    # Only after a reset does the run have messages already. Its stream starts over with them.
    kept = select_chain(tx, conversation.id, writer.head, stop=base) if writer.head != base else []
    if conversation.last_offset:  # A new conversation has no inputs.
        tx.defer(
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
    conversation = ConversationRow.lock(tx, writer.conversation)
    if token not in (conversation.token, conversation.run):
        raise Fenced
    key = (conversation.id, writer.key)
    if changes.result:
        if not tx.execute(
            f"UPDATE steps SET result = ?, result_offset = ?, has_effect = ? {_STEP} "
            "AND result IS NULL RETURNING 1",
            *(changes.result.data, conversation.last_offset, changes.has_effect, *key),
        ):
            if not (earlier := tx.execute(f"SELECT result FROM steps {_STEP}", *key)):
                raise store_behind()  # A restore has come since the step was claimed.
            return bytes(earlier[0][0])
        save_blobs(tx, conversation.id, [changes.result, *changes.blobs])
        if changes.has_told_of_reset:
            conversation.rewound_run = None
    if changes.notes:
        if not tx.execute(
            f"UPDATE steps SET notes = ?, has_effect = ?, attempts = 0, leased_until = 0 {_STEP} "
            "AND result IS NULL AND attempts = ? RETURNING 1",
            *(changes.notes.data, changes.has_effect, *key, changes.number),
        ):
            raise Fenced
        save_blobs(tx, conversation.id, [changes.notes])
    call_ids = [(conversation.id, id) for id in changes.call_ids]
    insert(tx, "call_ids (conversation, id)", call_ids, "ON CONFLICT DO NOTHING")
    if changes.requests:
        change_requests(tx, conversation.id, changes.requests)
    if changes.call:
        save_call(tx, changes.call)
        if conversation.labels != "{}":
            tell_budgets(tx, changes.call)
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
    tx: Transaction, conversation: ConversationRow, writer: Writer, results: Mapping[str, Body]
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
            False,
        )
        for name, body in results.items()
    ]
    columns = (
        "conversation, name, execution, started_at, attempts, result, result_offset, has_effect"
    )
    insert(tx, f"steps ({columns})", rows)
    save_blobs(tx, conversation.id, results.values())


def _extend_transcript(
    tx: Transaction, conversation: ConversationRow, step: int, messages: Sequence[NewMessage]
) -> None:
    rows = []
    for new in messages:
        place = (conversation.id, new.id, conversation.head, new.depth)
        rows.append((*place, new.run, step, new.body.data))
        conversation.head = new.id
    insert(tx, MESSAGES, rows)
    save_blobs(tx, conversation.id, [new.body for new in messages])
    # An input's row points to its first message. An id from another chain moves to this one.
    first = {new.input_id: new for new in reversed(messages) if new.input_id}
    inputs = [(conversation.id, id, new.run, new.depth) for id, new in first.items()]
    move = "ON CONFLICT (conversation, id) DO UPDATE SET run = excluded.run, depth = excluded.depth"
    insert(tx, "inputs (conversation, id, run, depth)", inputs, move)


def revoke(tx: Transaction, conversation: str, name: str) -> None:
    """Take a background step's claim from the attempt that has it."""
    update = "UPDATE steps SET attempts = attempts + 1 WHERE conversation = ? AND name = ?"
    tx.execute(update, conversation, name)

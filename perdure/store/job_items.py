"""A job's items as a worker moves them on: from pending to running, and then to their result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from perdure.protocol.usage import Spent
from perdure.store.bodies import Body, save_blobs
from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction, execute_in, insert, query
from perdure.store.job_inputs import drop_inputs
from perdure.store.jobs import FIRST_ITEMS, SETUP_ERRORS, Halt, JobRow, StoredJob, spending_of
from perdure.store.labels import add_labels, labels_of

STARTS_AT_ONCE = 100
_ITEM = "WHERE conversation = ? AND position = ? AND state = 'running' AND run_key = ?"


@dataclass(eq=False)
class RunningItem:
    """An item whose try is the conversation `run_key`. It has a `run` once that has started."""

    position: int
    run_key: str
    run: str | None = None


class EndedItem(NamedTuple):
    """An item with its encoded result. One that has failed has the error's `kind`."""

    item: RunningItem
    result: Body
    kind: str | None


@dataclass
class Round:
    """What a worker has learnt since its last write."""

    started: list[RunningItem] = field(default_factory=list)
    ended: list[EndedItem] = field(default_factory=list)
    spent_limit: float | None = None
    """The job's `max_cost`, if that is spent."""
    has_room: bool = True
    """Whether the budget has room for the calls of more items."""
    can_read_inputs: bool = True
    lacks_secret: bool = False
    """Whether no later activity will be able to read them either."""

    def changes(self, row: JobRow) -> bool:
        """Whether a write is due. A start can wait for the next, since it is safe to repeat."""
        return bool(self.ended or self.room(row) or _next_state(row, self))

    def room(self, row: JobRow) -> int:
        """How many more items to start."""
        if row.state != "running" or not (self.has_room and self.can_read_inputs):
            return 0
        return max(0, min(row.concurrency - row.running, row.pending, STARTS_AT_ONCE))


async def running_items(job: StoredJob) -> list[RunningItem]:
    select = "SELECT position, run_key, run FROM job_items WHERE conversation = ? AND state = ?"
    rows = await query(job.store.database, select, job.key, "running")
    return [RunningItem(*row) for row in rows]


async def is_any_at_work(job: StoredJob) -> bool:
    """Whether a worker has claimed a step of a running item."""

    def select(tx: Transaction) -> bool:
        found = tx.execute(
            f"""
            SELECT 1 FROM job_items i WHERE conversation = ? AND state = 'running' AND EXISTS (
                SELECT 1 FROM steps s
                WHERE s.conversation = i.run_key AND result IS NULL AND leased_until > {tx.now}
            ) LIMIT 1
            """,
            job.key,
        )
        return bool(found)

    return await job.store.database.read(select)


async def advance(job: StoredJob, news: Round) -> tuple[JobRow, list[RunningItem]]:
    """Save a round, and return the job's row with the items that the caller is to start now."""
    return await job.change(partial(_advance, job=job, news=news), long=True)


def _advance(
    tx: Transaction, row: JobRow, job: StoredJob, news: Round
) -> tuple[JobRow, list[RunningItem]]:
    for item in news.started:
        note = f"UPDATE job_items SET run = ? {_ITEM}"
        tx.defer(note, item.run, job.key, item.position, item.run_key)
    if news.ended:
        _record(tx, row, news.ended)
        if row.state == "running" and _fails_alike(tx, row):
            row.enter("paused", Halt.FAILURES)
    match _next_state(row, news):
        case Halt() as halt:
            row.enter("paused", halt)
        case "cancelled":
            _cancel_pending(tx, row)
        case "completed":
            row.enter("completed")
    return row, _claim(tx, row, job.prefix + job.run_prefix(row), news.room(row))


def _next_state(row: JobRow, news: Round) -> Halt | str | None:
    """The end that the job has come to, or the reason for which it must pause."""
    if row.is_over or row.halt == Halt.FAILURES:
        return None
    if not (row.running or row.pending):
        return "cancelled" if row.cancelled else "completed"
    if row.state != "running":
        return "cancelled" if row.state == "cancelling" and not row.running else None
    if news.spent_limit is not None and news.spent_limit == row.max_cost:
        return Halt.LIMIT
    return Halt.MASKED if row.pending and news.lacks_secret else None


def _record(tx: Transaction, row: JobRow, ended: Sequence[EndedItem]) -> None:
    """Give these items their results. One that another worker has recorded stays as it is."""
    select = "SELECT run_key, state FROM job_items WHERE conversation = ? AND position IN ({})"
    positions = [each.item.position for each in ended]
    states = dict(execute_in(tx, select, row.conversation, among=positions))
    ended = [each for each in ended if states.get(each.item.run_key) == "running"]
    spending = spending_of(tx, [each.item.run_key for each in ended])
    total, kept = Spent.model_validate_json(row.spent), []
    for each in ended:
        total += (spent := spending.get(each.item.run_key) or Spent())
        row.running -= 1
        state, place = "pending", None
        # An item that the job's own cancel has stopped is as good as one that never began.
        if (each.kind, row.state) != ("cancelled", "cancelling"):
            state, place = "failed" if each.kind else "completed", row.last_place + 1
            row.last_place = place
            setattr(row, state, getattr(row, state) + 1)
            kept.append(each)
        tx.defer(
            "UPDATE job_items SET state = ?, place = ?, error_kind = ?, cost = cost + ?, "
            f"is_unpriced = (is_unpriced OR ?) {_ITEM}",
            *(state, place, each.kind, spent.cost, spent.is_partial),
            *(row.conversation, each.item.position, each.item.run_key),
        )
    row.spent = total.to_json().decode()
    _save_results(tx, row.conversation, kept)
    drop_inputs(tx, row.conversation, [each.item.position for each in kept if not each.kind])


def _save_results(tx: Transaction, job: str, ended: Sequence[EndedItem]) -> None:
    """Put each result into its run's conversation, with which it is erased."""
    lock = f"SELECT id FROM conversations WHERE id IN ({{}}) ORDER BY id {tx.for_update}"
    stored = {key for (key,) in execute_in(tx, lock, among=[e.item.run_key for e in ended])}
    rows = []
    for item, result, kind in ended:
        if item.run_key not in stored:
            if kind is None:  # It has been erased since it completed.
                continue
            # The run ended before its first step.
            (conversation := ConversationRow.lock(tx, item.run_key)).save(tx)
            add_labels(tx, conversation, labels_of(tx, job))
        save_blobs(tx, item.run_key, [result])
        rows.append((item.run_key, job, item.position, result.data))
    insert(tx, "job_results (conversation, job, position, body)", rows, "ON CONFLICT DO NOTHING")


def _fails_alike(tx: Transaction, row: JobRow) -> bool:
    """Whether the first items have one kind of error. Few suffice if no input can cause it."""
    if row.completed or row.failed < row.first_count:
        return False
    ends = tx.execute(
        "SELECT DISTINCT state, error_kind FROM job_items "
        "WHERE conversation = ? AND position >= ? AND position < ?",
        *(row.conversation, row.first_item, row.first_item + FIRST_ITEMS),
    )
    if len(ends) != 1 or ends[0][0] != "failed":
        return False
    return row.first_count == FIRST_ITEMS or ends[0][1] in SETUP_ERRORS


def _cancel_pending(tx: Transaction, row: JobRow) -> None:
    tx.execute(
        "UPDATE job_items SET state = 'cancelled', place = ? + position "
        "WHERE conversation = ? AND state = 'pending'",
        *(row.last_place + 1, row.conversation),
    )
    row.last_place += row.total
    row.cancelled += row.pending
    row.enter("cancelled")


def _claim(tx: Transaction, row: JobRow, prefix: str, count: int) -> list[RunningItem]:
    """Begin the next try of the first items that are pending. That fixes the ids of their runs."""
    if not count:
        return []
    select = """
        SELECT position, tries FROM job_items WHERE conversation = ? AND state = 'pending'
        ORDER BY state, position LIMIT ?
    """
    claim = """
        UPDATE job_items SET state = 'running', tries = tries + 1, run_key = ?, run = NULL
        WHERE conversation = ? AND position = ?
    """
    claimed = []
    for position, tries in tx.execute(select, row.conversation, count):
        key = f"{prefix}{position}" + (f".{tries + 1}" if tries else "")
        tx.defer(claim, key, row.conversation, position)
        claimed.append(RunningItem(position, key))
    row.running += len(claimed)
    return claimed

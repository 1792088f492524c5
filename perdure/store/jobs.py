"""A job's row: its state and its counts, the orders that change them, and its results.

The store decides what a job has done, so a workflow that is reset or started anew repeats nothing.
"""

import json
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import NamedTuple, TypeVar

from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.jobs import (
    JOB_LABEL,
    JobItem,
    JobOrder,
    JobState,
    JobStatus,
    JobView,
    job_conversation,
    no_job,
)
from perdure.protocol.names import REPLAY_LABEL, conversation_key
from perdure.protocol.options import merge_options
from perdure.protocol.requests import Resume, parse
from perdure.protocol.response import AgentResponse
from perdure.protocol.usage import Limits, Spent
from perdure.protocol.values import Wire
from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction, execute_in, query
from perdure.store.labels import labels_of
from perdure.store.model_calls import COUNTS, KNOWN_COST, UNPRICED, usage_of
from perdure.store.removal import ERASED_KEY, POSITION_KEY
from perdure.store.store import Store

T = TypeVar("T")

FIRST_ITEMS = 10
"""A job pauses if this many of its first items fail with one kind of error, and none completes."""
SETUP_ERRORS = ("auth", "quota", "unknown_agent")
"""The kinds of error that no input is to blame for. They pause a smaller job too."""
PAGE = 200

_ERASED = Failure(kind="pruned", message="the item's conversation has been deleted")
_NOT_RUN = Failure(kind="cancelled", message="the job was cancelled before this item had ended")


class Halt(StrEnum):
    """Why a job has paused by itself."""

    LIMIT = "limit"
    """It has spent its `max_cost`."""
    FAILURES = "failures"
    """Its first items have all failed alike."""
    MASKED = "masked"
    """Its inputs are masked, and Temporal has dropped their secret."""


class ItemResult(Wire):
    """How one try of an item ended."""

    response: AgentResponse | None = None
    error: Failure | None = None


@dataclass
class JobRow:
    """A row of `jobs`. The migration explains its columns."""

    conversation: str
    agent: str
    upload: str
    is_masked: bool
    settings_hash: str
    inputs_hash: str
    total: int
    concurrency: int
    max_cost: float | None
    asked_cost: float | None
    started_at: float
    state: JobState = "running"
    halt: str | None = None
    running: int = 0
    completed: int = 0
    failed: int = 0
    cancelled: int = 0
    waiting: int = 0
    is_still: bool = False
    last_place: int = 0
    first_item: int = 0
    events: int = 0
    resumes: int = 0
    resumes_sent: int = 0
    spent: str = "{}"

    @classmethod
    def find(cls, tx: Transaction, key: str) -> "JobRow | None":
        rows = tx.execute(f"SELECT {', '.join(COLUMNS)} FROM jobs WHERE conversation = ?", key)
        return cls(*rows[0]) if rows else None

    @property
    def pending(self) -> int:
        return self.total - self.running - self.completed - self.failed - self.cancelled

    @property
    def first_count(self) -> int:
        """How many items count as its first."""
        return min(FIRST_ITEMS, self.total - self.first_item)

    @property
    def is_over(self) -> bool:
        return self.state in ("completed", "cancelled")

    def enter(self, state: JobState, halt: Halt | None = None) -> None:
        if (state, halt) != (self.state, self.halt):
            self.state, self.halt, self.is_still = state, halt, False
            self.events += 1


COLUMNS = [column.name for column in fields(JobRow)]


class _Ended(NamedTuple):
    """An item's row, as a reader of results needs it."""

    position: int
    item_key: bytes
    state: str
    place: int | None
    run_key: str | None
    cost: float
    is_unpriced: bool


class StoredJob:
    """One job in a store, whether or not it exists."""

    def __init__(self, store: Store, namespace: str, id: str) -> None:
        self.store, self.id = store, id
        self.prefix = conversation_key(namespace, "")
        self.key = self.prefix + job_conversation(id)
        self.own_label = {JOB_LABEL: id}

    async def find(self) -> JobRow | None:
        return await self.store.database.read(partial(JobRow.find, key=self.key))

    async def row(self) -> JobRow:
        if row := await self.find():
            return row
        raise no_job(self.id)

    def run_prefix(self, row: JobRow) -> str:
        """How the ids of the items' runs begin. A list query can hold it.

        The random part keeps a new job from taking the runs of a deleted one with the same id.
        """
        return f"{re.sub(r'[^A-Za-z0-9.-]', '-', self.id[:60])}-{row.upload}-"

    @contextmanager
    def changing(self, tx: Transaction) -> Iterator[JobRow]:
        """Lock the job, and save what the block changes in its row."""
        if not (ConversationRow.is_locked(tx, self.key) and (row := JobRow.find(tx, self.key))):
            raise no_job(self.id)
        before = astuple(row)
        yield row
        if (after := astuple(row)) != before:
            assignments = ", ".join(f"{column} = ?" for column in COLUMNS)
            tx.defer(f"UPDATE jobs SET {assignments} WHERE conversation = ?", *after, self.key)
            tx.defer(f"UPDATE conversations SET touched_at = {tx.now} WHERE id = ?", self.key)

    async def change(self, work: Callable[[Transaction, JobRow], T], *, long: bool = False) -> T:
        def locked(tx: Transaction) -> T:
            with self.changing(tx) as row:
                return work(tx, row)

        return await self.store.database.write(locked, long=long)

    async def body(self, column: str) -> bytes:
        """Read the JSON of the job's `settings`, or of the `changes` that its resumes have made."""
        select = f"SELECT {column} FROM jobs WHERE conversation = ?"
        if not (rows := await query(self.store.database, select, self.key)):
            raise no_job(self.id)
        return await self.store.bodies.unseal(rows[0][0]) if rows[0][0] else b"{}"

    async def obey(self, order: JobOrder) -> int:
        """Carry out an order, and return how many failed items it has queued again."""
        match order.action:
            case "pause":
                await self.change(self._pause)
            case "cancel":
                await self.change(_cancel)
            case "retry_failed":
                return await self.change(self._retry_failed, long=True)
            case "resume":
                return await self._resume(parse(Resume, order.argument or {}))
        return 0

    def _pause(self, tx: Transaction, row: JobRow) -> None:
        if row.state == "running":
            row.enter("paused")
        elif row.state != "paused":
            raise PerdureError("run_ended", f"the job {self.id!r} is {row.state}")

    def _retry_failed(self, tx: Transaction, row: JobRow) -> int:
        self._refuse_while_cancelling(row)
        if row.halt == Halt.FAILURES:
            return _go_on(tx, row, retries=True)
        if (count := _queue_again(tx, row, "failed")) and row.is_over:
            row.enter("running")
        return count

    async def _resume(self, resume: Resume) -> int:
        earlier = Resume.model_validate_json(await self.body("changes"))
        limits = (earlier.limits or Limits()).under(resume.limits)
        max_cost, limits = limits.max_cost, limits.model_copy(update={"max_cost": None})
        changes = Resume(
            options=merge_options(earlier.options, resume.options),
            limits=limits if limits.to_dict() else None,
        )
        body = await self.store.bodies.seal(changes.to_json())

        def go_on(tx: Transaction, row: JobRow) -> int:
            self._refuse_while_cancelling(row)
            tx.defer("UPDATE jobs SET changes = ? WHERE conversation = ?", body, self.key)
            row.max_cost = max_cost or row.max_cost
            if row.state == "completed":
                return 0
            _queue_again(tx, row, "cancelled")
            return _go_on(tx, row, retries=row.halt == Halt.FAILURES)

        return await self.change(go_on, long=True)

    def _refuse_while_cancelling(self, row: JobRow) -> None:
        if row.state == "cancelling":
            problem = f"the job {self.id!r} is being cancelled; wait for its end first"
            raise PerdureError("already_running", problem)

    async def view(self) -> JobView:
        """The job's status. Only the items that are running add to the work of reading it."""

        def read(tx: Transaction) -> tuple[JobRow | None, list[Spent], dict[str, str]]:
            # The row comes first, so an item that ends meanwhile is not counted twice.
            row = JobRow.find(tx, self.key)
            select = "SELECT run_key FROM job_items WHERE conversation = ? AND state = 'running'"
            keys = [key for (key,) in tx.execute(select, self.key)]
            return row, list(spending_of(tx, keys).values()), labels_of(tx, self.key)

        row, running, labels = await self.store.database.read(read)
        if row is None:
            raise no_job(self.id)
        labels.pop(JOB_LABEL, None)
        status = JobStatus(
            id=self.id,
            agent=row.agent,
            state=row.state,
            total=row.total,
            pending=row.pending,
            running=row.running,
            completed=row.completed,
            failed=row.failed,
            cancelled=row.cancelled,
            waiting=min(row.waiting, row.running),
            max_cost=row.max_cost,
            error=await self._reason(row),
            labels=labels,
            started_at=datetime.fromtimestamp(row.started_at, UTC),
            **sum(running, Spent.model_validate_json(row.spent)).totals(),
        )
        # Items that are under way will fail like the first, and a resume has to retry them too.
        has_doomed = row.halt == Halt.FAILURES and row.running > row.waiting
        is_still = not row.running or (bool(row.is_still) and not has_doomed)
        return JobView(status=status, is_still=is_still)

    async def _reason(self, row: JobRow) -> Failure | None:
        match row.halt:
            case Halt.LIMIT:
                problem = f"reached the job's max_cost of {row.max_cost:.10g}"
                return Failure(kind="limit_exceeded", message=problem)
            case Halt.MASKED:
                problem = "the inputs are masked for the agent's `input` hooks, and Temporal no "
                problem += "longer has their secret; send the same job again, and resume it"
                return Failure(kind="pruned", message=problem)
            case Halt.FAILURES:
                first = await anext(self.results(row.first_item, ordered=True), None)
                error = (first and first.error) or _ERASED
                problem = f"the first {row.first_count} items all failed: {error.message}"
                if row.first_count == 1:
                    problem = f"the first item failed: {error.message}"
                return Failure(kind=error.kind, message=problem)
        return None

    async def results(
        self, after: int, *, ordered: bool = False, skips: bool = False
    ) -> AsyncGenerator[JobItem, None]:
        """Yield the results that there are past a cursor, in the order in which they came.

        If they are `ordered` like the inputs, the first item without one ends them, unless this
        `skips` such items.
        """
        column = "position" if ordered else "place"
        select = f"""
            SELECT {", ".join(_Ended._fields)} FROM job_items
            WHERE conversation = ? AND {column} >= ? {"AND place IS NOT NULL" if skips else ""}
            ORDER BY {column} LIMIT {PAGE}
        """
        while rows := await query(self.store.database, select, self.key, after + (not ordered)):
            for row in map(_Ended._make, rows):
                if row.place is None:
                    return
                after = row.position + 1 if ordered else row.place
                yield await self._item(row, after)

    async def _item(self, row: _Ended, cursor: int) -> JobItem:
        result = ItemResult(error=_NOT_RUN) if row.state == "cancelled" else await self._result(row)
        cost = round(row.cost, 8) or row.cost
        return JobItem(
            key=await self._key(row),
            position=row.position,
            cursor=cursor,
            run_id=row.run_key and row.run_key.removeprefix(self.prefix),
            response=result.response,
            error=result.error,
            cost=None if row.is_unpriced else cost,
            known_cost=cost,
        )

    async def _key(self, row: _Ended) -> str | int:
        if row.item_key == POSITION_KEY:
            return row.position
        if row.item_key == ERASED_KEY:
            return f"erased {row.position}"
        key: str | int = json.loads(await self.store.bodies.unseal(row.item_key))
        return key

    async def _result(self, row: _Ended) -> ItemResult:
        select = "SELECT body FROM job_results WHERE conversation = ?"
        for (body,) in await query(self.store.database, select, row.run_key):
            try:
                return await self.store.bodies.load(ItemResult, body)
            except PerdureError as error:
                if error.kind != "not_found":
                    raise
        return ItemResult(error=_ERASED)


def _cancel(tx: Transaction, row: JobRow) -> None:
    if not row.is_over:
        row.enter("cancelling")


def _go_on(tx: Transaction, row: JobRow, *, retries: bool) -> int:
    """Let a job run again, and return how many failed items it `retries`."""
    if row.halt == Halt.FAILURES and _first_error(tx, row) not in SETUP_ERRORS:
        # The same items may be at fault themselves, so only others can pause the job again.
        [(first,)] = tx.execute(
            "SELECT MIN(position) FROM job_items "
            "WHERE conversation = ? AND state = 'pending' AND tries = 0",
            row.conversation,
        )
        row.first_item = row.total if first is None else first
    row.enter("running")
    row.resumes += 1
    return _queue_again(tx, row, "failed") if retries else 0


def _first_error(tx: Transaction, row: JobRow) -> str:
    select = "SELECT error_kind FROM job_items WHERE conversation = ? AND position = ?"
    return str(tx.execute(select, row.conversation, row.first_item)[0][0])


def _queue_again(tx: Transaction, row: JobRow, state: str) -> int:
    """Take back the results of the items in this state, and return their number."""
    if count := int(getattr(row, state)):
        tx.execute(
            "UPDATE job_items SET state = 'pending', place = NULL "
            "WHERE conversation = ? AND state = ?",
            *(row.conversation, state),
        )
        setattr(row, state, 0)
    return count


def spending_of(tx: Transaction, keys: Sequence[str]) -> dict[str, Spent]:
    """Add up the model calls of each of these conversations, with those of its sub-agents.

    A conversation also owns its replays, but doesn't pay for them.
    """
    is_replay = f"SELECT 1 FROM labels l WHERE l.name = '{REPLAY_LABEL}' AND l.conversation ="
    select = f"""
        WITH RECURSIVE family (root, id) AS (
            SELECT id, id FROM conversations WHERE id IN ({{}})
            UNION SELECT root, c.id FROM family JOIN conversations c ON c.owner = family.id
            WHERE NOT EXISTS ({is_replay} c.id) OR EXISTS ({is_replay} root)
        )
        SELECT root, {UNPRICED}, {KNOWN_COST}, other_counts, {", ".join(COUNTS)}
        FROM family JOIN model_calls m ON m.conversation = family.id
    """
    totals: dict[str, Spent] = {}
    for root, is_unpriced, cost, *counts in execute_in(tx, select, among=keys):
        call = Spent(usage=usage_of(*counts), cost=cost)
        call = call + Spent.unknown() if is_unpriced else call
        totals[root] = totals[root] + call if root in totals else call
    return totals

"""Budgets: what labels may spend in a period, across all runs and workers.

As with a rate limit, a call locks a row, reserves an estimate, and otherwise waits in a line. It
may go while what is spent and reserved is below the limit. Its own cost doesn't count against it,
so a budget is used up, and is overshot by about one call.

A budget's row holds running totals, so admission reads no earlier calls. Each reservation is
settled from the call's record by whoever next locks the budget, so no crash can lose or repeat it.
Budgets are always locked in the order of their ids, and after any conversation.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import to_json

from perdure.protocol.budgets import (
    BudgetSpent,
    BudgetStatus,
    Period,
    budget_text,
    period_at,
    reaches,
)
from perdure.protocol.moves import Later
from perdure.store import rate_limits
from perdure.store.budget_alerts import add_alert
from perdure.store.database import Database, Transaction, insert, query
from perdure.store.estimates import Estimates, Quote
from perdure.store.labels import Selection
from perdure.store.model_calls import ANSWERED, BATCHED, KNOWN_COST, CallRecord
from perdure.store.rate_limits import Applicant
from perdure.store.reservations import COVERING, RESERVATIONS, covered
from perdure.store.spending import erase_spend

ALERTS = {80: "budget.warning", 100: "budget.spent"}
"""The webhook's types of news, by the percentage at which each is sent."""
CHECK_SECONDS = 5.0
"""How often a reservation is looked at while its call is under way."""
FIRST_WAIT = 0.5
WAIT_PER_PLACE = 0.05
LONGEST_WAIT = 1800.0
PLACES = 9
"""Reservations are rounded to these decimals, so that their running total doesn't drift."""

_THIS_ONE = "conversation = ? AND run = ? AND call_id = ? AND budget = ?"
_ITS_CALL = "m.conversation = r.conversation AND m.run = r.run AND m.id = r.call_id"


@dataclass
class _BudgetRow:
    """A budget's row. The migration explains its columns."""

    id: str
    prefix: str
    labels: str
    per: Period
    max_cost: float
    pauses: bool
    since: float | None
    spent: float
    reserved: float
    alerted: int
    samples: str

    @property
    def text(self) -> str:
        return budget_text(json.loads(self.labels), self.max_cost, self.per)

    @property
    def level(self) -> int:
        """The highest of the percentages in `ALERTS` that it has reached, or else 0."""
        return max((p for p in ALERTS if reaches(self.spent, self.max_cost * p / 100)), default=0)

    def status(self, now: float) -> BudgetStatus:
        start, end = period_at(self.per, now)
        spent = round(self.spent, 12) if start == self.since else 0
        return BudgetStatus(
            labels=json.loads(self.labels),
            per=self.per,
            max_cost=self.max_cost,
            spent=spent,
            reserved=self.reserved,
            left=0 if reaches(spent, self.max_cost) else round(self.max_cost - spent, 12),
            resets_at=end,
        )

    def reserve(self, amount: float) -> None:
        self.reserved = max(round(self.reserved + amount, PLACES), 0)

    def save(self, tx: Transaction) -> None:
        tx.defer(
            "UPDATE budgets SET since = ?, spent = ?, reserved = ?, alerted = ?, samples = ? "
            "WHERE id = ?",
            *(self.since, self.spent, self.reserved, self.alerted, self.samples, self.id),
        )


_COLUMNS = ", ".join(column.name for column in fields(_BudgetRow))


class _DueCall(NamedTuple):
    """A reservation that is due, with what the record says of its call."""

    conversation: str
    run: str
    id: str
    amount: float
    counted: float
    kind: str | None
    input_cost: float
    started_at: float | None
    """None if the call has left no record, because it had no need of a model."""
    outcome: str | None
    cost: float
    is_leased: bool


class Ledger:
    """Keeps the budgets of a store. A `prefix` begins the ids of one namespace's conversations."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def admit(self, call: CallRecord, place: Applicant, quote: Quote) -> Later | None:
        """Reserve the call's likely cost in each of its budgets, or else return the wait."""
        answer = await self._database.write(lambda tx: admit(tx, call, place, quote), durable=False)
        if isinstance(answer, BudgetSpent):  # What was settled on the way has been committed.
            raise answer
        return answer

    async def set(
        self,
        prefix: str,
        labels: Mapping[str, str],
        max_cost: float,
        per: Period = "all",
        *,
        pauses: bool = False,
    ) -> BudgetStatus:
        """Add a budget, or change its limit. With `pauses`, a run at the limit never fails."""
        # Calls must know of the budget before earlier ones are counted, or some would be missed.
        id = await self._database.write(lambda tx: _put(tx, prefix, labels, per, max_cost, pauses))
        found = await self._database.write(partial(refresh, id=id), long=True)
        return found or await self.set(prefix, labels, max_cost, per, pauses=pauses)

    async def get(
        self, prefix: str, labels: Mapping[str, str], per: Period | None = "all"
    ) -> BudgetStatus | None:
        """Return the budget of exactly these labels. Without `per`, it is that with least left."""
        found = await self._statuses(*_named(prefix, labels, per))
        return min(found, key=lambda status: status.left, default=None)

    async def having(self, prefix: str, labels: Mapping[str, str]) -> list[BudgetStatus]:
        """List the budgets that have all of these labels."""
        return await self._statuses(*_having(prefix, labels))

    async def remove(
        self, prefix: str, labels: Mapping[str, str], per: Period | None = "all"
    ) -> int:
        """Remove the budget of exactly these labels, or without `per` that of each period."""
        return await self._database.write(lambda tx: _remove(tx, *_named(prefix, labels, per)))

    async def erase(
        self, prefix: str, labels: Mapping[str, str], *, keeps_spend: bool = False
    ) -> bool:
        """Remove the budgets and the kept spend that have these labels, and say if there was any.

        Other budgets go on counting that spend. With `keeps_spend` it loses only these labels.
        """

        def work(tx: Transaction) -> bool:
            removed = _remove(tx, *_having(prefix, labels))
            had_spend = erase_spend(tx, Selection(prefix, labels), only_labels=keeps_spend)
            return had_spend or bool(removed)

        return await self._database.write(work, long=True)

    async def has_any(self, prefix: str) -> bool:
        """Whether the namespace has a budget. Reservations and alerts never outlast theirs."""
        select = "SELECT 1 FROM budgets WHERE prefix = ? LIMIT 1"
        return bool(await query(self._database, select, prefix))

    async def settle(self, prefix: str) -> None:
        """Settle all that is due in a namespace, so that alerts don't wait for another call."""
        await self._settle("prefix = ?", [prefix])

    async def _settle(self, where: str, values: Sequence[Any]) -> None:
        def select(tx: Transaction) -> list[tuple[str]]:
            [(now,)] = tx.execute(f"SELECT {tx.now}")
            return tx.execute(
                f"SELECT id FROM budgets b WHERE {where} AND (since IS NULL OR since > ? "
                "OR EXISTS (SELECT 1 FROM reservations WHERE budget = b.id AND due <= ?))",
                *(*values, now, now),
            )

        for (id,) in await self._database.read(select):
            await self._database.write(partial(refresh, id=id), durable=False, long=True)

    async def _statuses(self, where: str, values: Sequence[Any]) -> list[BudgetStatus]:
        def select(tx: Transaction) -> list[BudgetStatus]:
            sql = f"SELECT {tx.now}, {_COLUMNS} FROM budgets WHERE {where} ORDER BY labels, per"
            return [_BudgetRow(*row).status(now) for now, *row in tx.execute(sql, *values)]

        await self._settle(where, values)
        return await self._database.read(select)


def admit(
    tx: Transaction, call: CallRecord, place: Applicant, quote: Quote
) -> BudgetSpent | Later | None:
    """Reserve the call's likely cost in all of its budgets, or say why it is reserved in none."""
    budgets, now = _lock(tx, f"id IN ({COVERING})", covered(call.conversation))
    for budget in budgets:
        _bring_up_to_date(tx, budget, now)
    spent = [budget for budget in budgets if reaches(budget.spent, budget.max_cost)]
    full = next((b for b in budgets if reaches(b.spent + b.reserved, b.max_cost)), None)
    answer: BudgetSpent | Later | None = None
    if spent:
        answer = BudgetSpent(spent[0].text, pauses=any(budget.pauses for budget in spent))
    elif full:
        line = replace(place, model=f"budget {full.id}")
        wait = rate_limits.wait_in_line(tx, line, now, _seconds_to_wait)
        answer = Later(f"other calls, which have reserved the rest of {full.text}", wait.seconds)
    for budget in budgets:
        if not isinstance(answer, Later):
            rate_limits.leave_line(tx, call.conversation, f"budget {budget.id}")
        if answer is None:
            _reserve(tx, budget, call, quote, now)
        budget.save(tx)
    return answer


def refresh(tx: Transaction, id: str) -> BudgetStatus | None:
    """Settle what is due in one budget, and return its status unless it has been removed."""
    budgets, now = _lock(tx, "id = ?", [id])
    for budget in budgets:
        _bring_up_to_date(tx, budget, now)
        budget.save(tx)
    return budgets[0].status(now) if budgets else None


def settle_conversation(tx: Transaction, conversation: str) -> None:
    """Settle the calls of a conversation whose row has been deleted, while their record lasts."""
    own = "id IN (SELECT budget FROM reservations WHERE conversation = ?)"
    budgets, now = _lock(tx, own, [conversation])
    if budgets:
        tx.execute("UPDATE reservations SET due = 0 WHERE conversation = ?", conversation)
    for budget in budgets:
        _bring_up_to_date(tx, budget, now)
        budget.save(tx)


def _seconds_to_wait(ahead: int, waited: float) -> float:
    """Nobody knows when calls will end, so the front of the line looks often, and then less so."""
    return min(FIRST_WAIT + ahead * WAIT_PER_PLACE + waited / 4, LONGEST_WAIT)


def _lock(tx: Transaction, where: str, values: Sequence[Any]) -> tuple[list[_BudgetRow], float]:
    """Lock the selected budgets, and return them with the database's time."""
    locking = f"SELECT {_COLUMNS} FROM budgets WHERE {where} ORDER BY id {tx.for_update}"
    # The time is read once a row is locked. An earlier one could precede the row's period.
    rows = tx.execute(f"SELECT {tx.now}, b.* FROM ({locking}) b", *values)
    return [_BudgetRow(*row[1:]) for row in rows], max((row[0] for row in rows), default=0)


def _reserve(
    tx: Transaction, budget: _BudgetRow, call: CallRecord, quote: Quote, now: float
) -> None:
    estimates = Estimates(budget.samples)
    amount = round(estimates.begin(quote), PLACES)
    budget.samples = estimates.to_json()
    budget.reserve(amount)
    # A budget or a label that is newer than the call has given it an empty reservation already.
    tx.defer(
        "INSERT INTO reservations AS r "
        "(conversation, run, call_id, budget, due, amount, kind, input_cost) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (conversation, run, call_id, budget) "
        "DO UPDATE SET amount = r.amount + excluded.amount, due = excluded.due, "
        "kind = excluded.kind, input_cost = excluded.input_cost",
        *(call.conversation, call.run, call.id, budget.id, now + CHECK_SECONDS),
        *(amount, quote.kind, quote.input_cost),
    )


def _bring_up_to_date(tx: Transaction, budget: _BudgetRow, now: float) -> None:
    """Move a locked budget to the current period, settle what is due, and raise its alerts."""
    start, _ = period_at(budget.per, now)
    if budget.since is None or start < budget.since:  # It is new, or the clock was set back.
        budget.spent, budget.alerted = _count_earlier(tx, budget, start), 0
    elif start > budget.since:
        budget.spent, budget.alerted = 0, 0
    budget.since = start
    if due := _select_due(tx, budget.id, now):
        estimates = Estimates(budget.samples)
        for call in due:
            _settle(tx, budget, call, estimates, now)
        budget.samples = estimates.to_json()
    level = budget.level
    for percent in (percent for percent in ALERTS if budget.alerted < percent <= level):
        data = {**budget.status(now).to_dict(), "percent": percent}
        news = {"type": ALERTS[percent], "timestamp": datetime.fromtimestamp(now, UTC)}
        add_alert(tx, budget.prefix, budget.id, to_json({**news, "data": data}).decode(), now)
    budget.alerted = level  # It falls when the limit is raised, so the new limit is announced too.


def _select_due(tx: Transaction, budget: str, now: float) -> list[_DueCall]:
    # A commit that ends a call holds its reservation. Waiting for it could close a cycle of locks.
    skipping = tx.for_update and f"{tx.for_update} OF r SKIP LOCKED"
    rows = tx.execute(
        f"""
        SELECT r.conversation, r.run, r.call_id, r.amount, r.counted, r.kind, r.input_cost,
            m.started_at, m.outcome, {KNOWN_COST}, EXISTS (
                SELECT 1 FROM conversations c
                JOIN steps s ON s.conversation = c.id AND s.name = 'turn-' || c.turn
                WHERE c.id = r.conversation AND c.draft = r.call_id AND s.leased_until > ?
            )
        FROM reservations r LEFT JOIN model_calls m ON {_ITS_CALL}
        WHERE r.budget = ? AND r.due <= ? {skipping}
        """,
        *(now, budget, now),
    )
    return list(map(_DueCall._make, rows))


def _settle(
    tx: Transaction, budget: _BudgetRow, call: _DueCall, estimates: Estimates, now: float
) -> None:
    """Replace a reservation with the call's cost, or extend it while the call is under way."""
    key = (call.conversation, call.run, call.id, budget.id)
    update = f"UPDATE reservations SET due = ?, amount = ?, counted = ?, kind = ? WHERE {_THIS_ONE}"
    is_open = call.started_at is not None and call.outcome is None
    if is_open and call.is_leased:
        amount = max(call.amount, round(call.cost - call.counted, PLACES))
        budget.reserve(amount - call.amount)
        tx.defer(update, now + CHECK_SECONDS, amount, call.counted, call.kind, *key)
        return
    budget.reserve(-call.amount)
    if call.kind:
        is_answered = call.outcome in (ANSWERED, BATCHED)
        estimates.end(call.kind, call.input_cost, call.cost if is_answered else None)
    # As in the totals by day, a call belongs to the period in which it began.
    if (call.started_at or 0) >= (budget.since or 0):
        budget.spent += call.cost - call.counted
    if is_open:  # Its worker is lost, or only slow. Then the call's end makes this due again.
        tx.defer(update, None, 0, call.cost, None, *key)
    else:
        tx.defer(f"DELETE FROM reservations WHERE {_THIS_ONE}", *key)


def _count_earlier(tx: Transaction, budget: _BudgetRow, start: float) -> float:
    """Add up what the budget's labels have spent since `start`, but for what it will settle."""
    selection = Selection(budget.prefix, json.loads(budget.labels))
    recorded, values = selection.where("m.conversation")
    kept, _ = selection.where("account", kept=True)
    tx.execute(
        f"INSERT INTO {RESERVATIONS} SELECT conversation, run, id, ?, 0 FROM model_calls m "
        f"WHERE {recorded} AND started_at >= ? AND outcome IS NULL ON CONFLICT DO NOTHING",
        *(budget.id, *values, start),
    )
    # One statement sees each call once, even if its conversation is being deleted.
    [(spent,)] = tx.execute(
        f"""
        SELECT (
            SELECT COALESCE(SUM(
                COALESCE(r.counted, CASE WHEN outcome IS NULL THEN 0 ELSE {KNOWN_COST} END)
            ), 0)
            FROM model_calls m LEFT JOIN reservations r ON {_ITS_CALL} AND r.budget = ?
            WHERE {recorded} AND started_at >= ?
        ) + (SELECT COALESCE(SUM(cost), 0) FROM spend WHERE {kept} AND started_at >= ?)
        """,
        *(budget.id, *values, start, *values, start),
    )
    return float(spent)


def _spelled(labels: Mapping[str, str]) -> str:
    return json.dumps(dict(labels), sort_keys=True)


def _named(prefix: str, labels: Mapping[str, str], per: Period | None) -> tuple[str, list[Any]]:
    """Select the budgets of exactly these labels."""
    where, values = "prefix = ? AND labels = ?", [prefix, _spelled(labels)]
    return (f"{where} AND per = ?", [*values, per]) if per else (where, values)


def _having(prefix: str, labels: Mapping[str, str]) -> tuple[str, list[Any]]:
    """Select the budgets that have at least these labels."""
    has = (
        " AND id IN (SELECT budget FROM budget_labels WHERE prefix = ? AND name = ? AND value = ?)"
    )
    values = [part for label in labels.items() for part in (prefix, *label)]
    return "prefix = ?" + has * len(labels), [prefix, *values]


def _put(
    tx: Transaction,
    prefix: str,
    labels: Mapping[str, str],
    per: Period,
    max_cost: float,
    pauses: bool,
) -> str:
    [(id,)] = tx.execute(
        "INSERT INTO budgets AS b (id, prefix, labels, per, max_cost, pauses) "
        "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (prefix, labels, per) DO UPDATE "
        "SET max_cost = excluded.max_cost, pauses = b.pauses OR excluded.pauses RETURNING id",
        *(uuid.uuid4().hex, prefix, _spelled(labels), per, float(max_cost), pauses),
    )
    rows = [(prefix, name, value, id, len(labels)) for name, value in labels.items()]
    insert(tx, "budget_labels (prefix, name, value, budget, size)", rows, "ON CONFLICT DO NOTHING")
    return str(id)


def _remove(tx: Transaction, where: str, values: Sequence[Any]) -> int:
    budgets, _ = _lock(tx, where, values)
    for budget in budgets:
        tx.defer("DELETE FROM budgets WHERE id = ?", budget.id)
        for table in ("budget_labels", "reservations", "budget_alerts"):
            tx.defer(f"DELETE FROM {table} WHERE budget = ?", budget.id)
    return len(budgets)

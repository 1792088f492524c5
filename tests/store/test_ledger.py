"""Budgets in the store, on a clock that the tests move."""

import asyncio
import heapq
import json
import random
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from perdure.protocol.budgets import BudgetSpent, period_at
from perdure.protocol.moves import Later
from perdure.protocol.usage import Spent, Usage
from perdure.store import budgets
from perdure.store.batch_requests import NewRequest, RequestChanges, change_requests
from perdure.store.estimates import Estimates, Quote
from perdure.store.model_calls import (
    ANSWERED,
    BATCHED,
    CallRecord,
    save_call,
    settle_batched,
    tell_budgets,
    update_call,
)
from perdure.store.rate_limits import Applicant
from perdure.store.store import Store
from support import on_both_stores

ACME, PREFIX = {"tenant": "acme"}, "default/"
QUOTE = Quote("kind", 0.001, 0.5)


def time(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


class Books:
    """Plays the store's side of model calls. Its clock is the database's, unless `now` is set."""

    def __init__(self, store):
        self.store, self.ledger, self.now = store, store.budgets, None

    async def write(self, work):
        def at_its_time(tx):
            now = f"CAST({self.now!r} AS DOUBLE PRECISION)" if self.now else tx.now
            parts = {name: getattr(tx, name) for name in ("execute", "defer", "for_update")}
            return work(SimpleNamespace(**parts, now=now))

        return await self.store.database.write(at_its_time, durable=False)

    async def open(self, labels=ACME, prefix=PREFIX):
        call = CallRecord(f"{prefix}{uuid.uuid4()}", "run", "call", 1, "agent", None)
        await self.store.label(call.conversation, labels)
        await self.write(lambda tx: save_call(tx, call))
        return call

    async def ask(self, call, quote=QUOTE):
        place = Applicant(call.conversation, "model", 3, "", 0)
        return await self.write(lambda tx: budgets.admit(tx, call, place, quote))

    async def end(self, call, cost, outcome=ANSWERED):
        ended = replace(call, cost=cost, outcome=outcome)
        await self.write(lambda tx: (save_call(tx, ended), tell_budgets(tx, ended)))

    async def spend(self, cost, labels=ACME, prefix=PREFIX):
        await self.end(call := await self.open(labels, prefix), cost)
        return call

    async def status(self):
        [(id,)] = await self.write(lambda tx: tx.execute("SELECT id FROM budgets"))
        status = await self.write(lambda tx: budgets.refresh(tx, id))
        return status.spent, status.reserved

    async def alerts(self):
        rows = await self.write(lambda tx: tx.execute("SELECT body FROM budget_alerts"))
        news = [json.loads(body)["data"] for (body,) in rows]
        return sorted((one["resets_at"][:10], one["max_cost"], one["percent"]) for one in news)


@pytest.fixture
async def books(store_url):
    store = await Store.open(store_url)
    yield Books(store)
    await store.close()


@pytest.mark.parametrize(
    ("per", "now", "start", "end"),
    [
        ("day", "2027-03-31T23:59:59.9999999", "2027-03-31", "2027-04-01"),
        ("day", "2027-04-01T00:00", "2027-04-01", "2027-04-02"),
        ("month", "2028-02-29T12:00", "2028-02-01", "2028-03-01"),
        ("month", "2027-12-31T23:59", "2027-12-01", "2028-01-01"),
    ],
)
def test_periods_are_in_utc(per, now, start, end):
    since, until = period_at(per, time(now))
    assert (since, until.timestamp()) == (time(start), time(end))


@pytest.mark.parametrize("limit", [0.3, 3, 20])
@pytest.mark.parametrize(
    "draw",
    [
        lambda dice: 0.02,
        lambda dice: min(dice.lognormvariate(-4.5, 0.7), 0.1),
        lambda dice: dice.choice([0.002, 0.1]),
        lambda dice: 0.1 if dice.random() < 0.1 else 0.005,
    ],
    ids=["alike", "spread", "two sizes", "a few long ones"],
)
def test_200_calls_overshoot_by_one_although_cheap_ones_end_first(draw, limit):
    dice, estimates = random.Random(1), Estimates()
    now, spent, reserved, under_way = 0, 0, 0, []
    while spent < limit or under_way:
        while len(under_way) < 200 and spent + reserved < limit:
            cost, held = draw(dice), estimates.begin(QUOTE)
            heapq.heappush(under_way, (now + cost, cost, held))
            reserved += held
        now, cost, held = heapq.heappop(under_way)
        spent, reserved = spent + cost, reserved - held if under_way else 0
        estimates.end(QUOTE.kind, QUOTE.input_cost, cost)
    assert limit <= spent <= limit + 0.11


def test_an_estimate_comes_down_to_what_calls_cost_and_grows_with_the_input():
    estimates = Estimates()
    for cost in [None] * 100 + [0.01] * 1000:
        estimates.begin(QUOTE)
        estimates.end("kind", 0.001, cost)
    estimates = Estimates(estimates.to_json())
    assert 0.01 < estimates.begin(QUOTE) < 0.011
    assert estimates.begin(QUOTE._replace(input_cost=0.101)) > 0.11
    assert estimates.begin(QUOTE._replace(kind="other")) == 0.5
    assert max(estimates.begin(QUOTE._replace(is_batched=True)) for _ in range(1000)) < 0.011


@on_both_stores
async def test_a_call_reserves_in_all_of_its_budgets_or_in_none(books):
    both = {**ACME, "user": "ann"}
    await books.ledger.set(PREFIX, ACME, 10, "month")
    await books.ledger.set(PREFIX, both, 0.3)
    await books.ledger.set("other/", ACME, 0)
    first, second = await books.open(both), await books.open(both)
    assert await books.ask(first) is None
    assert "$0.3 for tenant=acme, user=ann" in (await books.ask(second)).reason
    assert await books.ask(await books.open()) is None
    assert [each.reserved for each in await books.ledger.having(PREFIX, {})] == [0.5, 1]

    await books.end(first, 0.3)
    assert isinstance(await books.ask(second), BudgetSpent)
    assert [each.left for each in await books.ledger.having(PREFIX, ACME)] == [0, 9.7]
    assert await books.write(lambda tx: tx.execute("SELECT 1 FROM rate_waits")) == []


@on_both_stores
async def test_a_budget_that_is_set_amid_calls_counts_each_once(books):
    await books.spend(100, prefix="other/")
    await books.spend(100, {"tenant": "zeta"})
    [deleted] = await books.store.removal.family((await books.spend(1)).conversation)
    await books.store.removal.delete(deleted)
    calls = [await books.open() for _ in range(30)]
    ending = [books.end(call, 1) for call in calls]
    await asyncio.gather(*ending[:10], books.ledger.set(PREFIX, ACME, 100), *ending[10:20])
    await asyncio.gather(*ending[20:], books.status(), books.status())
    assert await books.status() == (31, 0)


@on_both_stores
async def test_a_lost_call_costs_what_was_saved_and_the_rest_if_it_ends_after_all(books):
    await books.ledger.set(PREFIX, ACME, 10)
    books.now = time("2100-01-01")
    call = await books.open()
    assert await books.ask(call) is None
    await books.write(lambda tx: update_call(tx, replace(call, cost=0.1)))
    assert await books.status() == (0, 0.5)
    books.now += 10
    assert await books.status() == (0.1, 0)
    await books.write(lambda tx: update_call(tx, replace(call, cost=0.3, outcome="interrupted")))
    assert await books.status() == await books.status() == (0.3, 0)


@on_both_stores
async def test_a_batched_call_holds_its_reservation_and_others_ask_ever_less(books):
    await books.ledger.set(PREFIX, ACME, 0.4)
    books.now = began = time("2100-01-01")
    call = await books.open()
    assert await books.ask(call) is None
    await books.end(call, 0, BATCHED)
    other, asks = await books.open(), 0
    while books.now < began + 86_400:
        wait = await books.ask(other)
        assert isinstance(wait, Later)
        books.now, asks = books.now + wait.seconds, asks + 1
    assert asks < 100
    spent = Spent.of(Usage(total_token_count=5), 0.1)
    await books.write(lambda tx: settle_batched(tx, call.conversation, "run", "call", spent))
    assert await books.status() == (0.1, 0)
    assert await books.ask(other) is None


@on_both_stores
async def test_deleting_a_conversation_settles_its_calls(books):
    await books.ledger.set(PREFIX, ACME, 10)
    for cost, outcome in ((0.2, ANSWERED), (0, BATCHED)):
        await books.ask(call := await books.open())
        await books.end(call, cost, outcome)
        [listed] = await books.store.removal.family(call.conversation)
        await books.store.removal.delete(listed)
    assert await books.status() == (0.2, 0)

    await books.ledger.erase(PREFIX, ACME, keeps_spend=True)
    assert (await books.ledger.set(PREFIX, ACME, 10)).spent == 0
    assert await books.write(lambda tx: tx.execute("SELECT SUM(cost) FROM spend")) == [(0.2,)]


@on_both_stores
@pytest.mark.parametrize(("tag", "spent"), [("submitted", 0.5), (None, 0)])
async def test_a_request_that_is_deleted_in_a_batch_costs_its_reservation(books, tag, spent):
    await books.ledger.set(PREFIX, ACME, 0.4)
    await books.ask(call := await books.open())
    await books.end(call, None, BATCHED)
    request = NewRequest(call.id, call.run, 1, None, "agent", "model", None, *"kdnqp", 1)
    changes = RequestChanges(queued=request)
    await books.write(lambda tx: change_requests(tx, call.conversation, changes))
    await books.write(lambda tx: tx.execute("UPDATE batch_requests SET tag = ?", tag))
    [listed] = await books.store.removal.family(call.conversation)
    await books.store.removal.delete(listed)

    assert await books.status() == await books.status() == (spent, 0)
    assert isinstance(await books.ask(await books.open()), BudgetSpent) == bool(tag)


@on_both_stores
async def test_each_period_and_each_limit_has_its_own_alerts(books):
    await books.ledger.set(PREFIX, ACME, 10, "day")
    books.now = time("2100-01-01T23:59")
    for cost in (7, 1, 1):
        await books.spend(cost)
        await books.status()
    assert await books.alerts() == [("2100-01-02", 10, 80)]
    overnight = await books.open()

    books.now = time("2100-01-02T00:01")
    await books.end(overnight, 5)
    assert await books.status() == (0, 0)
    await books.spend(10)
    for limit in (10, 10, 20):
        await books.write(lambda tx, at=limit: budgets._put(tx, PREFIX, ACME, "day", at, False))
        await books.status()
    await books.spend(6)
    assert await books.status() == (16, 0)
    later = [("2100-01-03", 10, 80), ("2100-01-03", 10, 100), ("2100-01-03", 20, 80)]
    assert (await books.alerts())[1:] == later


async def test_admission_does_not_read_earlier_calls(books):
    await books.ledger.set(PREFIX, ACME, 1000)

    async def work_of_admission():
        await books.status()
        call, steps = await books.open(), []
        connection = books.store.database._writer
        await connection.run(
            lambda c: c._connection.set_progress_handler(lambda: steps.append(1), 1)
        )
        await books.ask(call)
        await connection.run(lambda c: c._connection.set_progress_handler(None, 1))
        await books.end(call, 0.01)
        return len(steps)

    if not books.store.database.location.startswith("sqlite"):
        pytest.skip("only SQLite counts its work")
    few = await work_of_admission()
    for _ in range(100):
        await books.spend(0.01)
    assert await work_of_admission() <= few * 1.1

"""The line for a model's rate limit, on a clock that the tests move."""

import heapq
from collections import Counter
from types import SimpleNamespace

import pytest

from perdure.store import rate_limits
from perdure.store.rate_limits import Applicant, RateLimit
from perdure.store.store import Store
from support import on_both_stores

pytestmark = on_both_stores
START = 1_800_000_000.0


@pytest.fixture
async def database(store_url):
    store = await Store.open(store_url)
    yield store.database
    await store.close()


def call(name, key="", *, tokens=10, priority=3):
    return Applicant(name, "model", priority, key, tokens)


def at(tx, now):
    """The transaction, with the database's clock stopped at this time."""
    return SimpleNamespace(execute=tx.execute, now=f"CAST({now!r} AS DOUBLE PRECISION)")


async def serve(database, limit, arrivals, *, gone=()):
    """Each call comes back when it is told to, unless it is `gone`. Return when each went."""
    went, asked = {}, Counter()

    def play(tx):
        due = [(START + time + n / 1e5, n, call) for n, (time, call) in enumerate(arrivals)]
        heapq.heapify(due)
        while due:
            now, number, call = heapq.heappop(due)
            asked[call.conversation] += 1
            if not (wait := rate_limits.admit(at(tx, now), call, limit)):
                went[call.conversation] = now - START
            elif call.conversation not in gone:
                heapq.heappush(due, (now + wait.seconds + 0.01, number, call))

    await database.write(play)
    return went, asked


async def test_a_backlog_goes_in_order_at_the_limits_pace_and_lets_others_through(database):
    backlog = [(0, call(f"big-{n}", "big")) for n in range(200)]
    others = [(20.5, call("small", "small")), (40.5, call("urgent", "big", priority=1))]
    went, asked = await serve(database, RateLimit(requests_per_minute=60), backlog + others)
    assert [name for name in went if "big" in name] == [f"big-{n}" for n in range(200)]
    assert went["small"] < 20.5 + 4
    assert went["urgent"] < 40.5 + 1
    times = list(went.values())
    assert all(number - 6.1 <= time <= max(number - 5, 1) for number, time in enumerate(times))
    assert max(asked.values()) <= 6


async def test_small_calls_do_not_starve_one_that_is_larger_than_the_limit(database):
    small = [(n / 2, call(f"small-{n}", f"key-{n}", tokens=100)) for n in range(60)]
    large = (5.1, call("large", tokens=12_000))
    went, _ = await serve(database, RateLimit(tokens_per_minute=6000), [*small, large])
    assert went["large"] < 10
    assert min(time for time in went.values() if time > went["large"]) > went["large"] + 119


async def test_calls_that_never_come_back_hold_the_line_only_briefly(database):
    lost = [(0, call(f"lost-{n}")) for n in range(20)]
    gone = {call.conversation for _, call in lost}
    arrivals = [*lost, (1, call("next")), *((5000, call(f"later-{n}")) for n in range(7))]
    went, _ = await serve(database, RateLimit(requests_per_minute=60), arrivals, gone=gone)
    assert went["next"] < 25
    assert await database.read(lambda tx: tx.execute("SELECT 1 FROM rate_waits")) == []


async def test_a_clock_that_is_set_back_holds_nobody_up(database):
    limit, ahead = RateLimit(requests_per_minute=60), [(3600, call(f"a-{n}")) for n in range(50)]
    await serve(database, limit, ahead, gone={call.conversation for _, call in ahead})
    went, _ = await serve(database, limit, [(0, call("next"))])
    assert went["next"] < 2

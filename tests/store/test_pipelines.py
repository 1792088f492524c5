"""Statements that share a round trip to PostgreSQL, and the wake-up that follows a commit."""

import asyncio

import psycopg
import pytest

from perdure import PerdureError
from perdure.protocol.requests import RunRequest
from perdure.store import pipelines
from perdure.store.database import insert, query
from perdure.store.locations import open_database
from perdure.store.store import Store
from perdure.store.transactions import Writer
from postgres import Postgres
from support import eventually

pytestmark = pytest.mark.slow

on_both_routes = pytest.mark.parametrize("url", ["direct", "pgbouncer"], indirect=True)


@pytest.fixture
async def url(request, postgres, postgres_url):
    await postgres.execute("CREATE TABLE public.t (n BIGINT PRIMARY KEY, body BYTEA)", postgres_url)
    if getattr(request, "param", None) == "pgbouncer":
        async with postgres.pgbouncer(postgres_url) as url:
            yield url
    else:
        yield postgres_url


@pytest.fixture
async def database(url):
    yield (database := open_database(url))
    await database.close()


@pytest.fixture
async def with_absent_standby():
    """A server on which a commit never ends if its transaction asks to wait for the standby."""
    async with Postgres("synchronous_standby_names=absent", "synchronous_commit=local") as server:
        await server.execute("CREATE TABLE public.t (n BIGINT)")
        yield server


def adding(*numbers, wakes="a"):
    def work(tx):
        for number in numbers:
            insert(tx, "public.t (n)", [(number,)])
        tx.announce([wakes])

    return work


async def numbers_in(database):
    return [number for (number,) in await query(database, "SELECT n FROM public.t ORDER BY n")]


async def listener_at(url):
    connection = await psycopg.AsyncConnection.connect(url, autocommit=True)
    await connection.execute("LISTEN perdure")
    return connection


async def next_names(listener):
    return [set(note.payload.split("\n")) async for note in listener.notifies(stop_after=1)]


async def until_a_commit_waits(server):
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    await eventually(lambda: server.execute(waiting))


async def test_a_slow_commit_holds_up_no_other_write_or_wake_up(with_absent_standby):
    def slow(tx):
        tx.execute("SET LOCAL synchronous_commit = on")
        adding(1, wakes="slow")(tx)

    server = with_absent_standby
    database = open_database(server.url())
    async with await listener_at(server.url()) as listener:
        waiting = asyncio.create_task(database.write(slow))
        await until_a_commit_waits(server)
        await database.write(adding(2))
        assert await next_names(listener) == [{"a"}]
    await database.close()
    await asyncio.gather(waiting, return_exceptions=True)


async def test_a_write_succeeds_although_its_wake_up_fails(with_absent_standby):
    server = with_absent_standby
    sql = "SET synchronous_commit = on; INSERT INTO t VALUES (1); NOTIFY other"
    holding = asyncio.create_task(server.execute(sql))
    await until_a_commit_waits(server)
    database = open_database(server.url())
    await database.write(adding(2))
    assert await numbers_in(database) == [2]
    await database.close()
    await server.execute(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    )
    await holding


@on_both_routes
async def test_a_commit_sends_one_wake_up_and_a_failure_none(database, postgres_url):
    async with await listener_at(postgres_url) as listener:
        with pytest.raises(psycopg.IntegrityError):
            await database.write(adding(1, 1, 2, wakes="failed"))
        await database.write(lambda tx: [adding(1)(tx), adding(3, wakes="b")(tx)])
        assert await next_names(listener) == [{"a", "b"}]
    assert await numbers_in(database) == [1, 3]


@on_both_routes
async def test_a_read_sees_the_deferred_statements_and_an_error_drops_them(database):
    def work(tx):
        adding(1)(tx)
        assert tx.execute("SELECT n FROM public.t") == [(1,)]
        adding(2)(tx)
        raise LookupError

    with pytest.raises(LookupError):
        await database.write(work)
    await database.write(adding(3))
    assert await numbers_in(database) == [3]


@on_both_routes
async def test_large_values_pass_both_ways(database):
    rows = [(number, bytes([number]) * 5_000_000) for number in range(3)]
    await database.write(lambda tx: insert(tx, "public.t (n, body)", rows))
    assert await query(database, "SELECT n, body FROM public.t ORDER BY n") == rows


async def test_a_statement_that_an_error_skipped_is_prepared_again(database):
    def work(tx, sql):
        tx.defer(sql)
        return tx.execute("SELECT ?", "new")

    with pytest.raises(PerdureError, match="missing"):
        await database.write(lambda tx: work(tx, "DELETE FROM missing"))
    for _ in range(3):
        assert await database.write(lambda tx: work(tx, "DELETE FROM public.t")) == [("new",)]


async def test_prepared_statements_are_bounded(database):
    def work(tx):
        for number in [*range(pipelines.MAX_PREPARED + 5), 0]:
            assert tx.execute(f"SELECT {number} + ?", 1) == [(number + 1,)]
        return tx.execute("SELECT COUNT(*) FROM pg_prepared_statements")

    assert await database.write(work) == [(6,)]


async def test_a_step_takes_few_round_trips(postgres_url, monkeypatch):
    store, trips, run = await Store.open(postgres_url), [], pipelines.Pipeline.run

    def counted(self, deadline):
        trips.append(deadline)
        return run(self, deadline)

    writer = Writer("talk", "run", "run", scheduled_at=0, started_at=0.1, turn=1, step=1)
    attempt = await store.begin(writer, RunRequest(agent="agent"))
    monkeypatch.setattr(pipelines.Pipeline, "run", counted)
    await attempt.commit(draft="draft")
    await store.close()
    # A connection that the pool opens meanwhile has a deadline of its own.
    assert len([trip for trip in trips if trip is trips[-1]]) == 2

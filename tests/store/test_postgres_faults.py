"""PostgreSQL that falls silent, is slow, or stands behind PgBouncer."""

import asyncio
import ctypes
import sys
import threading

import pytest

from perdure import PerdureError, tool
from perdure.store import postgres as module
from perdure.store.conversations import ConversationRow
from perdure.store.store import Store
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, eventually, read_until, status_when

pytestmark = pytest.mark.slow

on_both_routes = pytest.mark.parametrize("store_url", ["direct", "pgbouncer"], indirect=True)
on_pgbouncer = pytest.mark.parametrize("store_url", ["pgbouncer"], indirect=True)


@pytest.fixture
def impatient(monkeypatch, timings):
    timings.postgres_silence = 1.0
    monkeypatch.setitem(module._NETWORK, "connect_timeout", 2)


@pytest.fixture
async def proxy(postgres, postgres_url):
    async with postgres.proxy(postgres_url) as proxy:
        yield proxy


@pytest.fixture
async def store_url(request, postgres, postgres_url, proxy):
    route = getattr(request, "param", "proxy")
    if route == "pgbouncer":
        async with postgres.pgbouncer(postgres_url) as url:
            yield url
    else:
        yield proxy.url if route == "proxy" else postgres_url


@pytest.fixture
async def database(store_url):
    store = await Store.open(store_url)
    yield store.database
    await store.close()


def count(tx):
    ConversationRow.lock(tx, "a")
    return tx.execute("UPDATE conversations SET turn = turn + 1 RETURNING turn")[0][0]


async def test_all_work_fails_while_the_server_is_silent(impatient, database, proxy):
    await asyncio.gather(*(database.write(count) for _ in range(20)))
    proxy.drops = lambda data: True
    work = [database.write(count) for _ in range(50)]
    errors = await asyncio.gather(*work, return_exceptions=True)
    assert {error.kind for error in errors} == {"store_unavailable"}
    proxy.drops = lambda data: False

    async def is_back():
        [result] = await asyncio.gather(database.write(count), return_exceptions=True)
        return isinstance(result, int) and result

    assert await eventually(is_back) == 21


async def test_a_run_shows_a_silent_store_and_outlasts_it(impatient, rig, proxy):
    handle = await rig.serve(lambda request: "Hello")
    await handle.run("Hi")
    proxy.drops = lambda data: True
    run = await rig.remote.agent("agent").start("Hi")
    status = await status_when(run, lambda status: status.state == "retrying")
    assert "store_unavailable" in status.waiting_for
    proxy.drops = lambda data: False
    assert_folds_to(await collect(rig.client.get_run(run.id).stream()), await run.result())


async def test_work_on_a_dead_connection_is_repeated_unless_it_may_have_committed(
    impatient, database, proxy
):
    proxy.drops = lambda data: not proxy.dead and b"UPDATE conversations" in data
    await database.write(lambda tx: tx.execute("UPDATE conversations SET turn = 0"))
    assert proxy.dead == 1
    # This is the server's answer, which names the command.
    proxy.drops = lambda data: b"C\0\0\0\x0bCOMMIT" in data
    with pytest.raises(PerdureError, match="store_unavailable"):
        await database.write(count)
    proxy.drops = lambda data: False
    assert await database.write(count) == 2


async def test_long_work_does_not_wait_long_on_a_dead_connection(impatient, database, proxy):
    proxy.drops = lambda data: not proxy.dead
    assert await database.write(count, long=True) == 1
    assert proxy.dead == 1


async def test_closing_ends_the_wait_for_a_silent_server(store_url, proxy, timings):
    timings.postgres_silence = 3600
    store = await Store.open(store_url)
    proxy.drops = lambda data: b"LISTEN" in data or b"BEGIN" in data
    await store.database.changed(["a"])
    writing = asyncio.create_task(store.database.write(count))
    await eventually(lambda: proxy.dead == 2)
    await store.close()
    with pytest.raises(PerdureError, match="the store was closed"):
        await writing


async def test_the_listener_replaces_a_dead_connection(impatient, database, proxy, timings):
    await database.changed(["a"])
    await eventually(lambda: database._is_listening)
    proxy.drops = lambda data: not proxy.dead and b"LISTEN" in data
    await eventually(lambda: not database._is_listening)
    await eventually(lambda: database._is_listening)
    timings.postgres_poll = 3600
    timings.postgres_silence = 3600
    await database.changed(["a"])
    changed = asyncio.create_task(database.changed(["a"]))
    await database.write(lambda tx: tx.announce(["a"]))
    await changed


@on_both_routes
async def test_a_slow_statement_may_go_on_while_the_server_works(impatient, database, timings):
    def sleep(tx):
        return tx.execute("SELECT 1 FROM pg_sleep(2.5)")

    def migrate(tx):
        tx.lock_schema()
        return sleep(tx)

    assert await asyncio.gather(database.read(sleep), database.write(sleep)) == [[(1,)]] * 2

    tries = []
    assert await database.read(lambda tx: tries.append(tx) or sleep(tx), long=True) == [(1,)]
    assert len(tries) == 1

    timings.postgres_statement = 0.5
    migration = asyncio.create_task(database.write(migrate))
    with pytest.raises(PerdureError, match="a statement has run for more than"):
        await database.write(lambda tx: tx.execute("SELECT pg_sleep(60)"))
    assert await migration == [(1,)]


async def test_the_wait_for_a_thread_is_bounded(database, timings):
    timings.postgres_queue = 1
    release, started = threading.Event(), []

    def occupy(tx):
        started.append(tx)
        release.wait()

    busy = asyncio.gather(*(database.read(occupy) for _ in range(module.POOL_SIZE)))
    try:
        await eventually(lambda: len(started) == module.POOL_SIZE)
        with pytest.raises(PerdureError, match="connections were busy"):
            await database.write(count)
    finally:
        release.set()
    await busy
    assert await database.write(count) == 1


@on_both_routes
async def test_a_frozen_worker_loses_its_lock_and_then_repeats_its_work(database):
    thaw, frozen = threading.Event(), []

    def freeze(tx, key, then):
        ConversationRow.lock(tx, key)
        [(turn,)] = tx.execute(increment, key)
        frozen.append(key)
        thaw.wait()
        then(tx)
        return turn

    increment = "UPDATE conversations SET turn = turn + 1 WHERE id = ? RETURNING turn"
    await database.write(lambda tx: [ConversationRow.lock(tx, key) for key in "ab"])
    writes = asyncio.gather(
        database.write(lambda tx: freeze(tx, "a", then=lambda tx: tx.execute("SELECT 1"))),
        database.write(lambda tx: freeze(tx, "b", then=lambda tx: None)),
    )
    try:
        await eventually(lambda: len(frozen) == 2)
        await database.write(lambda tx: tx.execute("UPDATE conversations SET turn = 10"))
    finally:
        thaw.set()
    assert await writes == [11, 11]


@on_both_routes
async def test_work_is_repeated_after_a_stall_that_hid_the_end_of_its_transaction(database):
    tries = []

    def work(tx):
        turn = count(tx)
        tries.append(turn)
        if len(tries) == 1:
            tx.execute("SET LOCAL idle_in_transaction_session_timeout = '200ms'")
            tx.execute("SELECT pg_sleep(0.5)")
        return turn

    writing = asyncio.create_task(database.write(work))
    sleeping = (
        "SELECT 1 FROM pg_stat_activity "
        "WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )
    await eventually(lambda: writing.done() or database.read(lambda tx: tx.execute(sleeping)))
    ctypes.PyDLL(None).sleep(2)  # This holds the GIL.
    assert (await writing, await database.write(count)) == (1, 2)


async def test_a_refusal_gives_the_servers_reason(postgres):
    with pytest.raises(PerdureError, match='database "missing" does not exist'):
        await Store.open(postgres.url("missing"))


async def test_a_program_that_leaves_its_store_open_exits_quietly(postgres_url):
    source = (
        "import asyncio; from perdure.store.store import Store; "
        f"store = asyncio.run(Store.open({postgres_url!r}))"
    )
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", source, stderr=asyncio.subprocess.PIPE
    )
    assert ((await process.communicate())[1], process.returncode) == (b"", 0)


@on_pgbouncer
async def test_runs_stream_through_pgbouncer_and_leave_its_sessions_clean(rig, postgres, timings):
    @tool
    async def look() -> str:
        return "x" * 20_000

    def script(request):
        return Reply("One two", hold=hold) if request.tool_results else Reply(calls=[call])

    # Subscribers must not depend on the slow poll, although no notification reaches them.
    timings.postgres_poll = 3600
    hold, call = asyncio.Event(), ToolCall("look")
    handle = await rig.serve(script, agent(look))
    runs = [await handle.start("Hi") for _ in range(12)]
    streams = [run.stream() for run in runs]
    heads = await asyncio.gather(*(read_until(s, lambda u: u.text == "One ") for s in streams))
    hold.set()
    for run, head, stream in zip(runs, heads, streams, strict=True):
        assert_folds_to(head + await collect(stream), await run.result())
    await rig.client.delete(runs[0].id)

    state = (
        "SELECT current_setting('search_path'), current_setting('lock_timeout'), "
        "(SELECT COUNT(*) FROM pg_prepared_statements), "
        "(SELECT COUNT(*) FROM pg_listening_channels())"
    )
    for _ in range(8):
        assert await postgres.execute(state, rig.store) == [('"$user", public', "0", 0, 0)]

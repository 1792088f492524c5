import asyncio
from dataclasses import replace

import pytest

from perdure import Client, PerdureError, tool
from perdure.protocol.requests import RunRequest
from perdure.store import log
from perdure.store.bodies import Body
from perdure.store.conversations import ConversationRow
from perdure.store.leases import Leases
from perdure.store.store import Store
from perdure.store.transactions import Claimed, Writer
from perdure.testing import Reply, ToolCall
from postgres import Postgres
from support import (
    Rig,
    agent,
    assert_folds_to,
    collect,
    eventually,
    on_both_stores,
    read_until,
    status_when,
)

on_postgres = pytest.mark.parametrize("store_url", ["postgres"], indirect=True)


@on_both_stores
async def test_workers_that_start_together_migrate_once(store_url):
    stores = await asyncio.gather(*(Store.open(store_url) for _ in range(8)))
    assert len({store.identity for store in stores}) == 1
    await asyncio.gather(*(store.close() for store in stores))


@on_both_stores
async def test_a_newer_store_is_refused(store_url):
    store = await Store.open(store_url)
    await store.database.write(lambda tx: tx.execute("UPDATE store SET version = 99"))
    await store.close()
    with pytest.raises(PerdureError, match=r"format version 99.*upgrade Perdure"):
        await Store.open(store_url)


@on_both_stores
async def test_any_text_is_kept(rig):
    text = "nul \0, quote ', percent %s, mark ?, \u2028 and \U0001f600"
    session = "50% ? 'x' " + "é" * 300
    run = await (await rig.serve([text])).start(text, session=session + rig.task_queue)
    assert_folds_to(await collect(run.stream()), await run.result())
    assert [message.text for message in await run.transcript()] == [text, text]


@pytest.mark.parametrize(
    "url", ["postgresql://u:hunter2@127.0.0.1:1/db", "postgres://u:hunter2%z@"]
)
async def test_an_error_holds_no_password(url):
    with pytest.raises(PerdureError) as caught:
        await Store.open(url)
    assert "hunter2" not in str(caught.value)


@on_postgres
async def test_a_missed_notification_only_delays(rig, monkeypatch):
    monkeypatch.setattr("perdure.store.postgres._Session.announce", lambda *_: None)
    holds = [asyncio.Event(), asyncio.Event()]
    script = [Reply("One two", [ToolCall("x")], hold=holds[0]), Reply("Three four", hold=holds[1])]
    run = await (await rig.serve(script)).start("Hi")
    updates, stream = [], run.stream()
    for hold, word in zip(holds, ("One ", "Three "), strict=True):
        updates += await read_until(stream, lambda update, word=word: update.text == word)
        hold.set()
    assert_folds_to(updates + await collect(stream), await run.result())


async def test_new_readers_do_not_starve_the_others(tmp_path, monkeypatch):
    store, never = await Store.open(f"sqlite:///{tmp_path}/store.db"), asyncio.Future()
    tails, read, held = store._tails, store.database.read, asyncio.Queue()

    async def slow_read(work):
        rows = await read(work)
        if getattr(work, "func", None) is log._select_new and rows:
            held.put_nowait(release := asyncio.Event())
            await release.wait()
        return rows

    async def follow(key):
        reader = asyncio.create_task(anext(tails.follow(key, None, 0, never)))
        await eventually(lambda: key in tails._lively)
        return reader

    async def publish(key):
        await store.database.write(
            lambda tx: ConversationRow.lock(tx, key).publish(tx, [Body(key.encode())])
        )

    monkeypatch.setattr(store.database, "read", slow_read)
    try:
        async with asyncio.timeout(10):
            old = await follow("old")
            await publish("old")
            release = await held.get()
            new = await follow("new")
            await publish("new")
            release.set()
            assert [row.body for row in await old] == [b"old"]
            (await held.get()).set()
            assert [row.body for row in await new] == [b"new"]
    finally:
        await store.close()


@on_postgres
async def test_many_subscribers_share_one_listener(rig, postgres):
    hold = asyncio.Event()
    handle = await rig.serve(lambda request: Reply("One two", hold=hold))
    streams = [(await handle.start("Hi")).stream() for _ in range(20)]
    await asyncio.gather(*(read_until(s, lambda update: update.text == "One ") for s in streams))
    select = "SELECT query FROM pg_stat_activity WHERE datname = current_database()"

    async def once_listening():
        queries = [query for (query,) in await postgres.execute(select, rig.store)]
        return "LISTEN perdure" in queries and queries

    queries = await eventually(once_listening)
    assert queries.count("LISTEN perdure") == 1 and len(queries) <= 2 * 8 + 2
    hold.set()
    await asyncio.gather(*map(collect, streams))


async def test_a_run_and_its_subscriber_outlast_a_crash_of_postgres(
    temporal, tmp_path, monkeypatch
):
    ran, running, hold = [], asyncio.Event(), asyncio.Event()

    @tool
    async def pay() -> str:
        ran.append(1)
        running.set()
        await hold.wait()
        return "paid"

    async with Postgres() as server, Rig(temporal, "crash", server.url(), tmp_path) as rig:
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        handle = await rig.serve(
            lambda request: "Done" if request.messages[1:] else Reply(calls=[ToolCall("pay")]),
            agent(pay),
        )
        run = await handle.start("Pay")
        updates = asyncio.create_task(collect(run.stream()))
        await running.wait()
        await server.crash()
        hold.set()
        blocked = await handle.start([{"role": "user", "content": "Hi"}, "there"])
        status = await status_when(blocked, lambda status: status.state == "retrying")
        assert "store_unavailable" in status.waiting_for
        await server.start()

        assert (await blocked.result()).text == "Done"
        assert_folds_to(await updates, response := await run.result())
        assert (ran, response.messages[1].contents[0].result) == ([1], "paid")


@on_postgres
async def test_a_subscriber_needs_only_to_read(rig, postgres):
    run = await (await rig.serve(["Hello"])).start("Hi")
    response = await run.result()
    await postgres.execute("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
    async with Client(rig.temporal, store=rig.store.replace("perdure@", "reader@")) as client:
        assert await client._connection.store()
        assert_folds_to(await collect(client.get_run(run.id).stream()), response)


@on_both_stores
async def test_an_attempt_that_was_fenced_out_can_still_give_up_its_lease(store_url):
    store = await Store.open(store_url)
    turn = Writer("talk", "run", "run", scheduled_at=0, started_at=0.1, turn=1, step=1)
    await store.begin(turn, RunRequest(agent="agent"))
    call = replace(turn, turn=2, name="call", lease_seconds=600)
    fenced = await store.begin(call)
    await store.begin(replace(turn, turn=2))
    again = replace(call, turn=3, started_at=0.2)
    with pytest.raises(Claimed):
        await store.begin(again)
    await Leases(store.database).release(fenced)
    assert (await store.begin(again)).number == 2
    await store.close()

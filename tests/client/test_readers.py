"""A run reads alike from the store and through a worker, and a stream outlasts the store."""

import asyncio
from contextlib import aclosing

import pytest

from perdure import PerdureError, RunError
from perdure.activities import read_page
from perdure.activities.bookmarks import Bookmarks
from perdure.client.run import polled
from perdure.store import model_calls
from perdure.store.database import StoreError
from perdure.temporal import failures
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, on_both_stores, read_until


async def test_both_readers_give_the_same_answers(rig):
    run = await (await rig.serve(["One"])).start("Hi", session=rig.task_queue, input_id="first")
    await run.result()
    address = await run._locate()
    (ended := asyncio.Future()).set_result({})

    async def answers(client):
        reader = await client._connection.reader(address)
        assert await reader.has_run()
        first = await reader.next_run("", 0)
        assert first.run == await reader.run_of_input("first") == address.run
        return type(reader).__name__, [
            [update async for update in reader.updates(0, ended)],
            await reader.transcript(),
            await reader.steps(),
            await reader.request(1),
            await reader.record(),
            first,
        ]

    found = dict(await asyncio.gather(answers(rig.client), answers(rig.remote)))
    assert found["StoreReader"] == found["RelayReader"]
    assert all(found["StoreReader"])


@pytest.mark.slow
@on_both_stores
async def test_a_page_of_steps_reads_only_its_own_answers(rig, monkeypatch):
    script = [Reply(calls=[ToolCall("helper", {"input": "Help"})]), "Helped."] * 2 + ["Done."]
    run = await (await rig.serve(script, agent(agent(name="helper")))).start("Hi")
    await run.result()
    steps = await run.steps()
    assert [len(step.sub_agents) for step in steps] == [1, 1, 0]
    read, with_answer = [], model_calls._with_answer
    monkeypatch.setattr(model_calls, "SLICE", 1)
    monkeypatch.setattr(
        model_calls, "_with_answer", lambda *both: read.append(both) or with_answer(*both)
    )
    # Each page then holds one step, and reads the next to find that it doesn't fit.
    monkeypatch.setattr("perdure.activities.read_page.PAGE_BYTES", len(steps[0].to_json()) + 50)

    assert await rig.remote.get_run(run.id).steps() == steps
    assert [step.step for step, _ in read if step.run_id == run.id] == [1, 2, 3]

    # Another worker has no bookmark.
    read.clear()
    monkeypatch.setattr(Bookmarks, "keep", lambda *_: None)
    assert await rig.remote.get_run(run.id).steps() == steps
    assert [step.step for step, _ in read if step.run_id == run.id] == [1, 2, 2, 3, 3]


@pytest.mark.slow
async def test_an_oversized_item_is_read_once_for_all_of_its_fragments(rig, monkeypatch):
    run = await (await rig.serve(["Short"])).start(["é" * 3000, "Hi"])
    await run.result()
    transcript, updates = await run.transcript(), await collect(run.stream())
    monkeypatch.setattr(read_page, "PAGE_BYTES", 1000)
    monkeypatch.setattr(read_page, "FRAGMENT_LENGTH", 1000)
    reads, items = [], read_page._items
    monkeypatch.setattr(
        read_page, "_items", lambda *both: reads.append(both[1].after) or items(*both)
    )

    assert await rig.remote.get_run(run.id).transcript() == transcript
    assert reads == [0, len(transcript)]
    assert await collect(rig.remote.get_run(run.id).stream()) == updates


async def test_a_worker_reads_the_rest_if_the_clients_store_stays_away(rig, monkeypatch, timings):
    timings.store_retry, hold = 0.01, asyncio.Event()
    run = await (await rig.serve([Reply("One two three", hold=hold)])).start("Hi")
    stream = run.stream()
    before = await read_until(stream, lambda update: update.role == "assistant" and update.text)

    async def away(*_):
        raise StoreError("store_unavailable", "away")

    store = await rig.client._connection.require_store()
    monkeypatch.setattr(store, "update", away)
    monkeypatch.setattr(store, "has_run", away)
    hold.set()
    assert_folds_to(before + await collect(stream), await run.result())


def failing_with(*errors):
    left = list(errors)

    async def call():
        if left:
            raise left.pop(0)
        return "answer"

    return call


async def test_only_an_outage_is_waited_out(monkeypatch):
    monkeypatch.setattr(failures, "RECONNECT_SECONDS", 0)
    away, ended = PerdureError("unavailable", "away"), PerdureError("run_ended", "ended")
    assert await failures.until_answered(failing_with(away, ended), "run_ended") == "answer"
    for error in (ended, RunError("unavailable", "the run failed")):
        with pytest.raises(PerdureError) as raised:
            await failures.until_answered(failing_with(away, error))
        assert raised.value is error


async def test_polling_skips_a_look_that_fails():
    async with aclosing(polled(failing_with(PerdureError("unavailable", "away")))) as found:
        assert await anext(found) == "answer"

"""What an `input` hook redacts ends up neither in Temporal's history nor in the store."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from perdure import Client, Middleware, PerdureError, RunError
from perdure.testing import Reply
from support import agent

CARD = "4111-1111-1111-1111"


class Redact(Middleware):
    async def input(self, ctx, message):
        if "refuse" in message.text:
            raise ValueError("refused")
        return message.text.replace(CARD, "[card]") + "!"


def in_store(rig):
    """The store's files that hold the card, and the uploads that no hook has seen."""
    files = [
        file.name for file in rig.folder.glob("store.db*") if CARD.encode() in file.read_bytes()
    ]
    with closing(sqlite3.connect(rig.folder / "store.db")) as store:
        return (
            files
            + store.execute("SELECT id FROM uploads WHERE substr(body, 1, 1) = x'03'").fetchall()
        )


async def in_history(rig, *ids):
    events = [e for id in ids for history in await rig.histories(id) for e in history.events]
    return [event.event_type for event in events if CARD.encode() in event.SerializeToString()]


async def test_every_way_to_send_input(rig):
    hold, session = asyncio.Event(), rig.task_queue
    handle = await rig.serve(lambda request: Reply("Noted.", hold=hold), agent(middleware=Redact()))
    run = await handle.start(f"start {CARD}", session=session, input_id="first")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await handle.start(f"join {CARD}", session=session)
    for _ in range(2):
        await run.send(f"send {CARD}", id="twice")
        queued = await handle.start(f"queue {CARD}", session=session, if_busy="queue", input_id="q")
    await run.inject(f"inject {CARD}" + " large" * 60_000)
    await run.inject(f"refuse {CARD}")
    withdrawn = await handle.start(f"withdrawn {CARD}", session=session, if_busy="queue")
    await withdrawn.cancel()
    with pytest.raises(PerdureError, match="already_running"):
        await handle.start(f"rejected {CARD}", session=session, if_busy="reject")
    assert await in_history(rig, session, queued.turn_id, withdrawn.turn_id) == []

    hold.set()
    await queued.result()
    await handle.add_messages(f"add {CARD}", session=session)
    with pytest.raises(PerdureError, match="run_ended"):
        await run.send(f"late {CARD}")
    heard = [m.text.replace(" large", "") for m in await run.transcript() if m.role == "user"]
    assert heard == [
        f"{way} [card]!" for way in ("start", "join", "send", "inject", "queue", "add")
    ]
    assert (in_store(rig), await in_history(rig, session)) == ([], [])


async def test_a_run_that_begins_before_the_first_worker(rig):
    run = await rig.client.agent("agent").start(CARD)
    await rig.serve(["Noted."], agent(middleware=Redact()))
    await run.result()
    assert rig.provider.requests[0].user_texts == ["[card]!"]
    assert (in_store(rig), await in_history(rig, run.id)) == ([], [])


async def test_refused_input_fails_the_run_and_is_kept_nowhere(rig):
    run = await (await rig.serve([], agent(middleware=Redact()))).start(f"refuse {CARD}")
    with pytest.raises(RunError, match="blocked"):
        await run.result()
    assert (in_store(rig), await in_history(rig, run.id)) == ([], [])


async def test_large_input_of_a_caller_without_the_store_does_not_stay_there(rig):
    await rig.serve(["Noted."], agent(middleware=Redact()))
    await rig.remote.agent("agent").run(CARD + " large" * 60_000)
    assert in_store(rig) == []


async def test_input_for_an_agent_without_hooks_needs_no_upload(rig):
    run = await (await rig.serve(["Noted."])).start(CARD)
    await run.result()
    assert await in_history(rig, run.id)


async def test_input_that_joins_the_run_of_another_agent(rig):
    hold, session = asyncio.Event(), rig.task_queue
    script = [Reply("Wait.", hold=hold), "Noted."]
    handle = await rig.serve(script, agent(middleware=Redact()), agent(name="plain"))
    run = await handle.start("Hello", session=session)
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await rig.client.agent("plain").start(CARD, session=session, if_busy="join")
    hold.set()
    await run.result()
    assert (in_store(rig), await in_history(rig, session)) == ([], [])


async def test_a_client_that_cannot_read_the_catalog_sends_nothing(rig):
    await rig.serve([], agent(middleware=Redact()))
    (away := rig.folder / "away.db").mkdir()
    async with Client(rig.temporal, task_queue=rig.task_queue, store=f"sqlite:///{away}") as client:
        with pytest.raises(PerdureError, match="store_unavailable"):
            await client.agent("agent").start(CARD)


async def test_a_refused_start_labels_nothing(rig):
    handle = await rig.serve([Reply("Wait.", fault="stall")], agent(middleware=Redact()))
    run = await handle.start("Hello")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    with pytest.raises(PerdureError, match="already_running"):
        await handle.start(CARD, id=run.id, labels={"tenant": "other"})
    assert await rig.client.conversations(labels={"tenant": "other"}) == []

"""Erased means gone: after a deletion nothing holds the text, or brings it back."""

import asyncio
import uuid
from datetime import timedelta
from functools import partial

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client as TemporalClient
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.converter import DataConverter, PayloadCodec, WithSerializationContext
from temporalio.service import RPCError

from perdure import Client, PerdureError, tool
from perdure.protocol.requests import RunRequest
from perdure.store import removal
from perdure.store.store import Store
from perdure.store.transactions import Writer
from perdure.temporal.executions import describe
from perdure.testing import Reply, ToolCall
from support import agent, eventually, on_both_stores, waiting

LATER = timedelta(hours=1)
NEVER = "0 4 1 1 *"


@tool(approval=True)
async def ask() -> str:
    return "yes"


def obey(request):
    said = request.user_texts[-1]
    if request.messages[-1].role == "tool":
        return "Done"
    if said.startswith("helper "):
        return Reply(calls=[ToolCall("helper", {"input": said.removeprefix("helper ")})])
    return Reply(calls=[ToolCall("ask", id="a")]) if said == "ask" else f"About {said[:50]}"


async def serve(rig):
    return await rig.serve(obey, agent(ask, agent(name="helper")))


def unique(name):
    return f"{name}-{uuid.uuid4().hex[:12]}"


async def tables(rig):
    """The columns of each of the store's tables."""
    select = (
        "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c "
        "WHERE m.type = 'table'"
        if rig.store.startswith("sqlite")
        else "SELECT table_name::text, column_name::text FROM information_schema.columns "
        "WHERE table_schema = current_schema()"
    )
    found = {}
    for table, column in await query(rig, select):
        found.setdefault(table, set()).add(column)
    return found


async def query(rig, sql):
    database = (await rig.client._connection.require_store()).database
    return await database.read(lambda tx: tx.execute(sql))


async def in_store(rig, text):
    """The tables and the SQLite files that hold this text."""
    found = [t for t in await tables(rig) if text in repr(await query(rig, f"SELECT * FROM {t}"))]
    # Closing a file would drop this process's locks on it, so another process reads them.
    grep = await asyncio.create_subprocess_exec(
        "grep", "-rlF", text, rig.folder, stdout=asyncio.subprocess.PIPE
    )
    return found + (await grep.communicate())[0].decode().split()


async def in_temporal(rig, text):
    """The workflows whose histories hold this text, with those behind schedules."""
    found = []
    for query in (f"TaskQueue STARTS_WITH '{rig.task_queue}'", SCHEDULERS):
        async for each in rig.temporal.list_workflows(query):
            if await describe(rig.temporal, each.id, each.run_id):
                handle = rig.temporal.get_workflow_handle(each.id, run_id=each.run_id)
                events = (await handle.fetch_history()).events
                if any(text.encode() in event.SerializeToString() for event in events):
                    found.append(each.id)
    return found


SCHEDULERS = "TemporalNamespaceDivision = 'TemporalScheduler'"


async def is_open(rig, id):
    found = await describe(rig.temporal, id)
    return bool(found) and found.status == Status.RUNNING


@pytest.mark.slow
async def test_deleting_covers_every_table_that_names_a_conversation(rig):
    await (await serve(rig)).run("Hi")
    named = {table for table, columns in (await tables(rig)).items() if "conversation" in columns}
    assert named == {*removal.TABLES, "blob_uses"}


@pytest.mark.slow
@on_both_stores
async def test_nothing_keeps_a_deleted_sessions_text(rig):
    handle, session, secret = await serve(rig), unique("user:é"), unique("secret")
    for number in range(3):
        await handle.run(f"kept {number}", session=unique("other"))
        await handle.run(f"helper {secret} " + "long " * 4000 * number, session=session)
    await rig.remote.get_run(session).transcript()
    withdrawn = await handle.start(secret, session=session, delay=LATER)
    await withdrawn.cancel()
    await handle.start(secret, session=session, delay=LATER)
    await handle.schedule(unique("nightly"), secret, cron=NEVER, session=session)
    assert await in_store(rig, secret) and await in_temporal(rig, secret)

    await rig.client.delete(session)

    assert await in_store(rig, secret) + await in_temporal(rig, secret) == []
    for client in (rig.client, rig.remote):
        with pytest.raises(PerdureError, match="not_found"):
            await client.get_run(session).result()
    assert len(await rig.client.conversations()) == 3


async def test_histories_stay_on_request_and_can_be_deleted_later(rig):
    run = await (await serve(rig)).start(secret := unique("secret"))
    await run.result()
    await rig.client.delete(run.id, histories=False)
    assert await in_store(rig, secret) == []
    assert await describe(rig.temporal, run.id)
    await rig.client.delete(run.id)
    assert not await describe(rig.temporal, run.id)


@pytest.mark.slow
@on_both_stores
async def test_a_fork_keeps_only_what_it_refers_to(rig):
    handle, session = await serve(rig), unique("session")
    early, late = (f"{unique(name)} " * 2000 for name in ("early", "late"))
    first = await handle.run(early, session=session)
    await handle.run(late, session=session)
    fork = await handle.run("Go on", fork_from=first.head, id=(fork_id := unique("fork")))
    await handle.run("And on", fork_from=fork.head, id=(last := unique("last")))

    for source in (session, fork_id):
        await rig.client.delete(source)
        assert await in_store(rig, late[:40]) == []
    assert (await rig.client.get_run(last).transcript())[0].text == early
    await rig.client.delete(last)
    assert await in_store(rig, early[:40]) == []


@pytest.mark.slow
async def test_a_tenants_pending_work_is_listed_and_erased(rig):
    await serve(rig)
    handle, secret = rig.remote.agent("agent"), unique("secret")
    acme, other = {"tenant": unique("acme")}, {"tenant": unique("other")}
    session, shared = unique("session"), unique("shared")
    await handle.run(secret, session=session, labels=acme)
    await handle.run("Kept", session=shared, labels=other)
    kept = await handle.start("Kept", session=shared, labels=other, delay=LATER)
    kept_schedule = await handle.schedule(unique("kept"), "Kept", cron=NEVER, labels=other)

    unserved = type(rig.remote)(rig.temporal, task_queue=f"{rig.task_queue}-idle", store=False)
    queued = await unserved.agent("agent").start(
        secret, session=unique("new"), labels=acme, if_busy="queue"
    )
    run = await handle.start(secret, labels=acme, delay=LATER)
    stray = await handle.start(secret, session=shared, labels=acme, delay=LATER)
    foreign = await rig.start_json(
        {"agent": "agent", "input": secret, "labels": acme}, start_delay=LATER
    )
    schedule = await handle.schedule(unique("nightly"), secret, cron=NEVER, labels=acme)
    expected = {
        session: "completed",
        queued.turn_id: "queued",
        run.id: "sleeping",
        stray.turn_id: "sleeping",
        foreign.id: "sleeping",
        schedule.id: "scheduled",
    }

    async def are_listed():
        return {each.id: each.state for each in await rig.remote.list_runs(labels=acme)} == expected

    await eventually(are_listed, seconds=30)
    # These have the tenant only through their session, and Temporal may not have indexed them yet.
    await handle.schedule(unique("unlabelled"), secret, cron=NEVER, session=session)
    await handle.start(secret, session=session, delay=LATER)
    await handle.start(secret, labels=acme, delay=LATER)

    await rig.client.delete(labels=acme)

    assert await in_store(rig, secret) + await in_temporal(rig, secret) == []
    assert [each.id for each in await rig.client.conversations()] == [shared]
    assert await is_open(rig, kept.turn_id)
    await kept_schedule.delete()


@pytest.mark.slow
async def test_a_schedules_ticks_are_erased_also_after_it_was_deleted(rig):
    handle, acme, secret = await serve(rig), {"tenant": unique("acme")}, unique("secret")
    for place in ({}, {"session": unique("session")}):
        schedule = await handle.schedule(unique("s"), secret, cron=NEVER, labels=acme, **place)
        await schedule.trigger()

    async def have_run():
        states = sorted(each.state for each in await rig.client.list_runs(labels=acme))
        return states == ["completed", "completed", "scheduled", "scheduled"]

    await eventually(have_run)
    await schedule.delete()
    await rig.client.delete(labels=acme)
    assert await in_store(rig, secret) + await in_temporal(rig, secret) == []


class KeyedByWorkflow(PayloadCodec, WithSerializationContext):
    """Stands for encryption with a key for each workflow."""

    def __init__(self, id=""):
        self.metadata = {"encoding": b"binary/encrypted", "key": id.encode()}

    def with_context(self, context):
        return KeyedByWorkflow(context.workflow_id)

    async def encode(self, payloads):
        return [Payload(metadata=self.metadata, data=p.SerializeToString()) for p in payloads]

    async def decode(self, payloads):
        if any(dict(p.metadata) != self.metadata for p in payloads):
            raise ValueError("the key is wrong")
        return [Payload.FromString(p.data) for p in payloads]


async def test_pending_work_is_erased_also_if_the_codec_has_a_key_for_each_workflow(rig):
    converter = DataConverter(payload_codec=KeyedByWorkflow())
    temporal = TemporalClient(rig.temporal.service_client, data_converter=converter)
    request = {"agent": "agent", "input": "Hi", "labels": {"tenant": unique("acme")}}
    await (await Store.open(rig.store)).close()
    # Neither has search attributes, so only its start argument tells whose it is.
    start = {"id": unique("run"), "task_queue": rig.task_queue}
    run = await temporal.start_workflow("AgentRun", request, start_delay=LATER, **start)
    action = ScheduleActionStartWorkflow("AgentRun", request, **start)
    schedule = await temporal.create_schedule(unique("s"), Schedule(action, ScheduleSpec()))

    async with Client(temporal, task_queue=rig.task_queue, store=rig.store) as client:
        await eventually(partial(client.list_runs, state="scheduled", labels=request["labels"]))
        await client.delete(labels=request["labels"], histories=False)

    assert not await is_open(rig, run.id)
    with pytest.raises(RPCError, match=r"not found|completed"):
        await schedule.describe()


async def test_a_running_run_keeps_all_of_its_tenant_from_being_erased(rig):
    handle, acme = await serve(rig), {"tenant": unique("acme")}
    await waiting(run := await handle.start("ask", labels=acme))
    later = await handle.start("Later", labels=acme, delay=LATER)
    with pytest.raises(PerdureError, match="already_running"):
        await rig.client.delete(labels=acme)
    assert await is_open(rig, later.id) and await is_open(rig, run.id)


async def test_erasing_waits_for_an_index_that_lags(rig, monkeypatch, timings):
    await (await serve(rig)).run("Hi")
    acme, listed = {"tenant": unique("acme")}, TemporalClient.list_workflows
    run = await rig.remote.agent("agent").start("Later", labels=acme, delay=LATER)
    looks = iter(range(3))

    def lagging(client, query, *, is_stuck):
        is_behind = is_stuck or next(looks, None) is not None
        return listed(client, "WorkflowId = 'nothing yet'" if is_behind else query)

    monkeypatch.setattr(
        rig.temporal, "list_workflows", partial(lagging, rig.temporal, is_stuck=True)
    )
    timings.index_lag = 0.1
    with pytest.raises(PerdureError, match=r"unavailable: .*index"):
        await rig.client.delete(labels=acme)
    monkeypatch.setattr(
        rig.temporal, "list_workflows", partial(lagging, rig.temporal, is_stuck=False)
    )
    timings.index_lag = 60
    await rig.client.delete(labels=acme)
    assert not await describe(rig.temporal, run.id)


async def test_a_late_first_step_does_not_bring_an_erased_run_back(rig):
    handle = await serve(rig)
    run = await handle.start("Later", delay=LATER)
    execution = (await describe(rig.temporal, run.id)).run_id
    await rig.client.delete(run.id)

    store = await rig.client._connection.require_store()
    writer = Writer(f"default/{run.id}", execution, execution, 1, 1, turn=1, step=1)
    with pytest.raises(PerdureError, match="has been deleted"):
        await store.begin(writer, RunRequest(agent="agent", input="Later"))
    assert await rig.client.conversations() == []


async def test_a_turns_run_and_its_sub_agents_start_with_their_labels(rig):
    handle, acme = await serve(rig), {"tenant": unique("acme")}
    run = await handle.start("helper Hi", session=unique("s"), labels=acme, if_busy="queue")
    await run.result()
    for conversation in (found := await rig.client.conversations(labels=acme)):
        [history] = await rig.histories(conversation.id)
        started = history.events[0].workflow_execution_started_event_attributes
        assert acme["tenant"].encode() in started.search_attributes.SerializeToString()
    assert len(found) == 2


@pytest.mark.slow
async def test_pruning_spares_a_running_runs_sub_agents_and_a_waiting_turns_session(rig):
    script = [Reply(calls=[ToolCall("helper", {"input": "Hi"})]), "Helped"]
    script += [Reply(calls=[ToolCall("ask", id="a")]), "Remembered", "Old", "Done"]
    handle = await rig.serve(script, agent(ask, agent(name="helper")))
    await waiting(run := await handle.start("Hi"))
    await handle.run("Hi", session=(session := unique("session")))
    await handle.start("Later", session=session, delay=LATER)
    await handle.run("Hi")

    now = timedelta(0)
    assert (await rig.client.prune(older_than=now, updates_older_than=now)).conversations == 1
    assert len(await rig.client.conversations()) == 3
    await run.approve("a")
    await run.result()
    [helper] = [each.id for each in await rig.client.conversations() if each.parent]
    assert "Helped" in "".join(
        [update.text async for update in rig.client.get_run(helper).stream()]
    )


async def test_pruning_spares_the_source_of_a_delayed_fork(rig):
    handle, ids = await serve(rig), [unique("run") for _ in range(3)]
    first, *_ = [await handle.run("Hi", id=id) for id in ids]
    for point in (first.head, {"id": ids[1]}):
        await handle.start("Later", fork_from=point, delay=LATER)
    await rig.client.prune(older_than=timedelta(0))
    assert {each.id for each in await rig.client.conversations()} == set(ids[:2])


async def test_an_idle_transcript_leaves_the_cache(rig, timings):
    timings.transcript_cache = 0.05
    run = await (await serve(rig)).start("Hi")
    await run.result()
    store = await rig.client._connection.require_store()
    assert await store.transcript(f"default/{run.id}")
    await eventually(lambda: not store.transcripts._cached, seconds=20)


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_rewriting_a_sqlite_file_leaves_no_copy_of_a_deleted_row(rig):
    await (await serve(rig)).run("Hi", id=(id := unique("run")))
    database = (await rig.client._connection.require_store()).database
    # Rows that were deleted without being overwritten stand for those that SQLite has moved.
    for statement in (
        "PRAGMA secure_delete = OFF",
        "INSERT INTO blobs VALUES ('a', 'a stray copy'), ('b', 'kept')",
        "DELETE FROM blobs WHERE hash = 'a'",
    ):
        await database.write(lambda tx, statement=statement: tx.execute(statement))
    await database.empty_log()
    assert await in_store(rig, "stray copy")
    await rig.client.delete(id)
    assert await in_store(rig, "stray copy") == []

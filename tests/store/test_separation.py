"""Tenants, encryption keys and namespaces that use one store share nothing in it."""

import re
import sqlite3
import uuid
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.service import RPCError

from perdure import Client
from perdure.protocol.names import conversation_key
from perdure.store import schema
from perdure.temporal.executions import describe
from support import eventually

LONG = "Our handbook says so. " * 1000


async def query(store, sql):
    return await store.database.read(lambda tx: tx.execute(sql))


async def namespace(rig, name):
    request = RegisterNamespaceRequest(namespace=name)
    request.workflow_execution_retention_period.FromTimedelta(timedelta(days=1))
    await rig.temporal.workflow_service.register_namespace(request)
    client = TemporalClient(rig.temporal.service_client, namespace=name)

    async def is_ready():
        try:
            return await client.count_workflows()
        except RPCError:
            return None

    await eventually(is_ready)
    return client


class Keyed(PayloadCodec):
    """Stands for encryption. It writes with the first of its keys, and reads with any."""

    def __init__(self, *keys):
        self.keys = keys

    async def encode(self, payloads):
        metadata = {"encoding": b"binary/encrypted", "key": self.keys[0]}
        return [Payload(metadata=metadata, data=p.SerializeToString()[::-1]) for p in payloads]

    async def decode(self, payloads):
        assert all(p.metadata.get("key", self.keys[0]) in self.keys for p in payloads)
        return [Payload.FromString(p.data[::-1]) if "key" in p.metadata else p for p in payloads]


@pytest.mark.slow
async def test_a_new_conversation_needs_no_old_key_and_a_sealed_fork_is_trimmed(rig):
    rig.provider.script, session = lambda request: "Fine", rig.task_queue

    def client_with(*keys):
        converter = DataConverter(payload_codec=Keyed(*keys))
        rig.temporal = TemporalClient(rig.temporal.service_client, data_converter=converter)
        return Client(rig.temporal, task_queue=rig.task_queue, store=rig.store)

    async with client_with(b"old") as client, rig.worker():
        first = await client.agent("agent").run(LONG, session=session)
        await client.agent("agent").run("Later " + LONG, session=session)
        await client.agent("agent").run("Go on", fork_from=first.head, id=f"{session}-fork")
    async with client_with(b"new", b"old") as client, rig.worker():
        await client.agent("agent").run(LONG, id=f"{session}-new")
        await client.delete(session)
        assert (await client.get_run(f"{session}-fork").transcript())[0].text == LONG
        blobs = await query(await client._connection.require_store(), "SELECT hash FROM blobs")
        assert len(blobs) == 2
    async with client_with(b"new") as client:
        assert (await client.get_run(f"{session}-new").transcript())[0].text == LONG


@pytest.mark.slow
async def test_each_conversation_stores_a_long_string_once_for_itself(rig):
    handle = await rig.serve(lambda request: LONG)
    for session in ("a", "a", "b"):
        await handle.run(LONG, session=f"{session}-{rig.task_queue}", instructions=LONG + "!")
    store = await rig.client._connection.require_store()
    users = await query(store, "SELECT COUNT(*) FROM blob_uses GROUP BY hash")
    assert users == [(1,)] * 4


@pytest.mark.parametrize(
    ("one", "other"), [("team", "team/prod"), ("team/", "team"), ("a/b", "a%2Fb"), ("a/b", "a/b/c")]
)
def test_no_namespace_is_a_prefix_of_anothers_ids(one, other):
    for outer, inner in ((one, other), (other, one)):
        assert not conversation_key(inner, "prod/x").startswith(conversation_key(outer, ""))


@pytest.mark.slow
async def test_a_namespace_without_search_attributes_erases_only_its_own_tenant(rig):
    handle, acme = await rig.serve(["Hello"]), {"tenant": "acme"}
    await handle.run("Hi", labels=acme)
    bare = await namespace(rig, f"bare-{uuid.uuid4().hex[:8]}")
    async with Client(bare, task_queue=rig.task_queue, store=rig.store) as client:
        later = partial(client.agent("agent").start, "Later", delay=timedelta(hours=1))
        run, kept = await later(labels=acme), await later(labels={"tenant": "b"})
        turn = await later(session="s", labels=acme)
        await client.agent("agent").schedule("nightly", "Hi", cron="0 4 1 1 *", labels=acme)
        await client.delete(labels=acme)
    left = [bool(await describe(bare, id)) for id in (run.id, turn.turn_id, kept.id)]
    assert left == [False, False, True]
    with pytest.raises(RPCError):
        await bare.get_schedule_handle("nightly").describe()
    assert len(await rig.client.conversations(labels=acme)) == 1


@pytest.mark.slow
async def test_an_upgraded_stores_conversations_go_to_their_own_namespaces(rig, tmp_path):
    name = f"team-{uuid.uuid4().hex[:8]}"
    team, prod = await namespace(rig, name), await namespace(rig, f"{name}/prod")
    rig.provider.script = lambda request: "Hello"
    for temporal, session in ((prod, "x"), (team, "prod/y")):
        rig.temporal = temporal
        async with rig.worker(), Client(temporal, task_queue=rig.task_queue, store=rig.store) as it:
            await it.agent("agent").run(LONG, session=session, labels={"tenant": "acme"})

    # This gives the conversations the ids that they had before the upgrade.
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        columns = database.execute(
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE "
            "m.type = 'table' AND (c.name = 'conversation' OR m.name || c.name = 'conversationsid')"
        )
        for table, column in columns.fetchall():
            database.execute(f"UPDATE {table} SET {column} = replace({column}, char(31), '/')")
        database.execute("INSERT INTO ambiguous_ids SELECT MAX(touched_at) FROM conversations")

    async with rig.worker():  # A worker of either namespace separates both.
        store = await rig.client._connection.require_store()

        async def is_done():
            return not await query(store, "SELECT 1 FROM ambiguous_ids")

        await eventually(is_done)
        for temporal, session in ((prod, "x"), (team, "prod/y")):
            async with Client(temporal, task_queue=rig.task_queue, store=rig.store) as client:
                found = await client.conversations(labels={"tenant": "acme"})
                assert [each.id for each in found] == [session]
                assert (await client.get_run(session).transcript())[0].text == LONG
                assert [row.calls for row in await client.usage()] == [1]
    async with Client(team, task_queue=rig.task_queue, store=rig.store) as client:
        assert (await client.prune(older_than=timedelta(0))).conversations == 1
    async with Client(prod, task_queue=rig.task_queue, store=rig.store) as client:
        assert len(await client.conversations()) == 1


@pytest.mark.slow
async def test_a_fork_from_before_the_upgrade_is_trimmed_and_erased_with_its_tenant(rig):
    handle, session = await rig.serve(lambda request: "Fine"), rig.task_queue
    first = await handle.run(LONG, session=session)
    await handle.run("Later " + LONG, session=session)
    await handle.run("Go on", fork_from=first.head, id=f"{session}-fork")
    await handle.run("Go on", fork_from=first.head, id=f"{session}-own", labels={"tenant": "b"})
    store = await rig.client._connection.require_store()

    await store.database.write(lambda tx: tx.execute("DELETE FROM forks"))
    await store.database.write(lambda tx: tx.execute("DELETE FROM borrowed_blobs"))
    await handle.run("Hi", session=session, labels={"tenant": "a"})
    statements = "".join(file.read_text() for file in schema.MIGRATIONS[2:])
    for statement in re.findall(r"INSERT INTO (?:forks|borrowed_blobs)\b[^;]+", statements):
        await store.database.write(lambda tx, statement=statement: tx.execute(statement))

    await rig.client.delete(labels={"tenant": "a"})
    assert [each.id for each in await rig.client.conversations()] == [f"{session}-own"]
    assert await query(store, "SELECT body FROM blobs") == [(f'"{LONG}"'.encode(),)]

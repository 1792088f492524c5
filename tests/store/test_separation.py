"""Tenants, encryption keys and namespaces that use one store share nothing in it."""

import re
import sqlite3
import uuid
from contextlib import closing
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError

from perdure import Client
from perdure.protocol.names import conversation_key
from perdure.store import schema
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

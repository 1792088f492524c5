"""A store and a Temporal namespace know each other."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError, RPCStatusCode

from perdure import PerdureError, tool
from perdure.client import pairing
from perdure.store import catalog
from perdure.store.locations import sqlite_path
from perdure.store.store import Store
from perdure.temporal.executions import describe, is_open
from perdure.testing import Reply, ToolCall, environment
from perdure.worker.dev_server import dev_server
from support import Rig, agent, eventually, on_both_stores, status_when, waiting


def echo(request):
    return " | ".join(request.user_texts)


@pytest.fixture(scope="module")
async def second_server():
    async with dev_server() as server:
        yield server


@pytest.fixture
async def staging(rig, second_server):
    """Another cluster with the same namespace, task queue and store."""
    async with Rig(second_server, rig.task_queue, rig.store, rig.folder) as staging:
        yield staging


@pytest.fixture
async def open_store(rig):
    opened = []

    async def open(name=None):
        opened.append(await Store.open(f"sqlite:///{rig.folder}/{name}.db" if name else rig.store))
        return opened[-1]

    yield open
    for store in opened:
        await store.close()


async def turn(rig, text):
    return (await rig.client.agent("agent").run(text, session=rig.task_queue)).answer


async def refused(run):
    status = await status_when(run, lambda status: "store_mismatch" in (status.waiting_for or ""))
    return status.waiting_for


async def test_a_worker_with_a_second_store_does_not_start(rig):
    rig.provider.script = echo
    async with rig.worker():
        await turn(rig, "I am Ada")
    with pytest.raises(PerdureError, match=r"store\.db.*other\.db.*PERDURE_STORE.*pair") as caught:
        async with rig.worker(store=f"sqlite:///{rig.folder}/other.db"):
            await turn(rig, "Who am I?")
    assert caught.value.kind == "store_mismatch"
    async with rig.worker():
        assert (await turn(rig, "And now?")).startswith("I am Ada")


@pytest.mark.slow
@on_both_stores
async def test_a_second_cluster_gets_nothing_from_the_store_until_it_is_moved_there(
    rig, staging, open_store, timings
):
    timings.pairing_check = 0.05
    await rig.serve(echo)
    await turn(rig, "My card is 4242")
    run = await (await staging.serve([])).start("Hello", session=rig.task_queue)
    assert "perdure pair" in await refused(run)
    assert len(rig.provider.requests) == 1
    with pytest.raises(PerdureError, match="another Temporal server"):
        await pairing.check_namespace(staging.temporal, store := await open_store())
    await pairing.check_namespace(rig.temporal, store)

    [left] = await pairing.move(staging.temporal, rig.task_queue, store)
    assert rig.server.address in left
    assert (await run.result()).answer == "My card is 4242 | Hello"

    async def is_refused():
        probe = await rig.client.agent("agent").start("Still there?")
        status = await status_when(probe, lambda s: s.state in ("retrying", "completed"))
        return "store_mismatch" in (status.waiting_for or "")

    await eventually(is_refused)


@pytest.mark.slow
async def test_a_task_queue_moves_to_another_store(rig, open_store):
    rig.provider.script = echo
    async with rig.worker():
        await turn(rig, "I am Ada")
    [left] = await pairing.move(rig.temporal, rig.task_queue, other := await open_store("other"))
    assert "store.db" in left
    assert await pairing.move(rig.temporal, rig.task_queue, other) == []
    with pytest.raises(PerdureError, match="store_mismatch"):
        await rig.worker().run()
    async with rig.worker(store=other.database.location):
        remote = rig.remote.agent("agent")
        assert (await remote.run("Who am I?", session=rig.task_queue)).answer == "Who am I?"


@on_both_stores
async def test_workers_that_start_together_agree(rig, open_store):
    stores = [await open_store() for _ in range(4)]
    assert all(
        await asyncio.gather(*(pairing.pair(rig.temporal, rig.task_queue, s) for s in stores))
    )
    rivals = [await open_store(name) for name in "abcd"]
    attempts = (pairing.pair(rig.temporal, f"{rig.task_queue}-2", store) for store in rivals)
    outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == [*["OtherStore"] * 3, "bool"]


async def test_a_store_serves_several_task_queues_and_a_refusal_leaves_no_claim(
    rig, staging, open_store
):
    store, other, queue = await open_store(), await open_store("other"), rig.task_queue
    assert await pairing.pair(rig.temporal, queue, store)
    assert await pairing.pair(rig.temporal, f"{queue}-2", store)
    with pytest.raises(pairing.OtherNamespace):
        await pairing.pair(staging.temporal, queue, store)
    with pytest.raises(pairing.OtherStore):
        await pairing.pair(rig.temporal, queue, other)
    assert await pairing.pair(staging.temporal, queue, other)


@pytest.mark.slow
async def test_the_marker_is_open_and_in_no_listing(rig):
    await rig.serve(echo)
    await turn(rig, "Hi")

    async def listed():
        ids = [each.id async for each in rig.temporal.list_workflows()]
        return rig.task_queue in ids and ids

    marker = pairing.marker_id(rig.task_queue)
    assert marker not in await eventually(listed)
    assert is_open(await describe(rig.temporal, marker))


async def test_an_environment_leaves_no_marker(temporal):
    async with environment([agent()], echo, temporal=temporal.client) as env:
        await env.client.agent("agent").run("Hi")
    assert not is_open(await describe(temporal.client, pairing.marker_id(env.client.task_queue)))


async def test_a_backup_from_before_the_pairing_is_paired_again_by_a_worker(rig, open_store):
    rig.provider.script = echo
    await pairing.check_namespace(rig.temporal, store := await open_store())  # It has no runs.
    async with rig.worker():
        await turn(rig, "I am Ada")
    with closing(sqlite3.connect(sqlite_path(rig.store))) as database, database:
        database.execute("DELETE FROM namespaces")
    with pytest.raises(PerdureError, match="Start one of their workers"):
        await pairing.check_namespace(rig.temporal, store)
    async with rig.worker():
        assert await turn(rig, "Again") == "I am Ada | Again"
    await pairing.check_namespace(rig.temporal, store)


@pytest.mark.parametrize(
    ("status", "is_marked"),
    [(RPCStatusCode.INVALID_ARGUMENT, True), (RPCStatusCode.PERMISSION_DENIED, False)],
    ids=["refuses the attribute", "refuses any start"],
)
async def test_a_restrictive_server(rig, open_store, monkeypatch, status, is_marked):
    start = rig.temporal.workflow_service.start_workflow_execution

    async def restricted(request, **options):
        if request.HasField("search_attributes") or not is_marked:
            raise RPCError("not allowed", status, b"")
        return await start(request, **options)

    monkeypatch.setattr(rig.temporal.workflow_service, "start_workflow_execution", restricted)
    assert await pairing.pair(rig.temporal, rig.task_queue, await open_store()) is is_marked
    await pairing.release(rig.temporal, rig.task_queue)


@pytest.mark.slow
async def test_a_restarted_server_with_its_database_is_the_same_one(tmp_path, open_store):
    store = await open_store()
    for _ in range(2):
        async with dev_server(database=tmp_path / "temporal.db") as server:
            assert await pairing.pair(server.client, "queue", store)
            with pytest.raises(pairing.OtherStore):
                await pairing.pair(server.client, "queue", await open_store("other"))


@pytest.mark.parametrize("action", ["prune", "delete"])
async def test_removal_through_another_server_spares_a_waiting_run(rig, staging, action):
    @tool(approval=True)
    def refund() -> str:
        return "Refunded"

    handle = await rig.serve([Reply(calls=[ToolCall("refund", id="c")]), "Done"], agent(refund))
    await waiting(run := await handle.start("Refund me"))
    with pytest.raises(PerdureError, match=r"store_mismatch.*TEMPORAL_ADDRESS"):
        if action == "prune":
            await staging.client.prune(older_than=timedelta())
        else:
            await staging.client.delete(run.id)
    await run.approve("c")
    assert (await run.result()).answer == "Done"


async def test_namespaces_share_a_store(rig, open_store):
    name, store = rig.task_queue, await open_store()
    request = RegisterNamespaceRequest(namespace=name)
    request.workflow_execution_retention_period.FromTimedelta(timedelta(days=1))
    await rig.temporal.workflow_service.register_namespace(request)
    other = TemporalClient(rig.temporal.service_client, namespace=name)

    async def is_paired():
        with suppress(PerdureError):  # Temporal takes a moment to serve a new namespace.
            return await pairing.pair(other, rig.task_queue, store)

    assert await pairing.pair(rig.temporal, rig.task_queue, store)
    await eventually(is_paired)
    for temporal in (rig.temporal, other):
        await pairing.check_namespace(temporal, store)


async def test_a_worker_publishes_its_agents_before_it_polls(rig, open_store):
    await (await rig.serve(echo)).run("Hi")
    database = (await open_store()).database
    assert list(await catalog.read(database, "default", rig.task_queue)) == ["agent"]

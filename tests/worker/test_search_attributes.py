import asyncio
import uuid

import pytest
from google.protobuf.duration_pb2 import Duration
from structlog.testing import capture_logs
from temporalio.api.enums.v1 import EventType, IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from perdure import PerdureError, tool
from perdure.testing import Reply, ToolCall
from perdure.worker import create_worker
from perdure.worker.dev_server import DevServer
from perdure.worker.search_attributes import ATTRIBUTES
from support import agent, eventually, waiting

UPSERT = EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES


@pytest.fixture
async def temporal(temporal):
    """A namespace that no worker has seen."""
    name = f"namespace-{uuid.uuid4()}"
    request = RegisterNamespaceRequest(
        namespace=name, workflow_execution_retention_period=Duration(seconds=86400)
    )
    await temporal.client.workflow_service.register_namespace(request)
    return DevServer(await Client.connect(temporal.address, namespace=name), temporal.address, None)


@pytest.fixture
def administer(rig, monkeypatch):
    """Refuses the worker as Temporal Cloud does, and returns what its administrator can do."""
    add = rig.temporal.operator_service.add_search_attributes

    async def refuse(*arguments, **options):
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    monkeypatch.setattr(rig.temporal.operator_service, "add_search_attributes", refuse)
    keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    request = AddSearchAttributesRequest(
        namespace=rig.temporal.namespace,
        search_attributes={"PerdureAgent": keyword, "PerdureState": keyword},
    )
    return lambda: add(request)


@tool(approval=True)
def refund() -> str:
    """Refund."""
    return "done"


async def listed(rig, query):
    return [found.id async for found in rig.temporal.list_workflows(query)]


async def is_indexed(run, rig):
    await run.result()
    described = await rig.temporal.get_workflow_handle(run.id).describe()
    return "PerdureState" in described.search_attributes


@pytest.mark.slow
async def test_the_first_run_is_in_the_approval_inbox(rig):
    support = await rig.serve([Reply(calls=[ToolCall("refund")]), "Done."], agent(refund))
    run = await support.start("Go")
    status = await waiting(run)

    inbox = "PerdureAgent = 'agent' AND PerdureState = 'waiting'"
    assert await eventually(lambda: listed(rig, inbox)) == [run.id]
    await run.approve(status.pending_approvals[0].call_id)
    assert await eventually(lambda: listed(rig, "PerdureState = 'completed'")) == [run.id]
    [history] = await rig.histories(run.id)
    assert EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED not in {e.event_type for e in history.events}


@pytest.mark.slow
async def test_a_run_sets_only_the_attributes_that_its_start_did_not(rig):
    script = [Reply(calls=[ToolCall("missing")]), "Done."]
    support = await rig.serve(script * 3)
    # The worker has registered the attributes by the time that it has served a run.
    await (await rig.start_json({"agent": "agent", "input": "Go"})).result()
    for start, upserts in (
        (support.start, 1),
        (lambda input: rig.start_json({"agent": "agent", "input": input}), 2),
    ):
        run = await start("Go")
        await run.result()
        [history] = await rig.histories(run.id)
        assert [event.event_type for event in history.events].count(UPSERT) == upserts
    unknown = await rig.client.agent("nobody").start("Go")

    async def are_listed():
        completed = await listed(rig, "PerdureAgent = 'agent' AND PerdureState = 'completed'")
        return len(completed) == 3 and await listed(rig, "PerdureState = 'failed'") == [unknown.id]

    await eventually(are_listed)


async def test_a_refused_worker_serves_and_indexes_once_an_administrator_acts(rig, administer):
    async def next_is_indexed():
        return await is_indexed(await rig.start_json({"agent": "agent", "input": "Go"}), rig)

    with capture_logs() as logs:
        support = await rig.serve(lambda request: "Hi.")
        assert not await is_indexed(await support.start("Go"), rig)
        await administer()
        await eventually(next_is_indexed)

    assert [line["reason"] for line in logs if "reason" in line] == ["Request unauthorized."]


async def test_attributes_that_an_administrator_added_are_used(rig, administer):
    await administer()
    with capture_logs() as logs:
        support = await rig.serve(["Hi."])
        assert await is_indexed(await support.start("Go", labels={"tenant": "acme"}), rig)

    [warning] = [line["event"] for line in logs if "reason" in line]
    assert "PerdureLabels" in warning and "PerdureState" not in warning
    with pytest.raises(PerdureError, match="needs the search attribute PerdureLabels"):
        await rig.client.list_runs(labels={"tenant": "acme"})


@pytest.mark.slow
async def test_a_run_that_began_before_the_attributes_gets_its_labels(rig, monkeypatch):
    add, may_add = rig.temporal.operator_service.add_search_attributes, asyncio.Event()

    async def add_later(*arguments, **options):
        await may_add.wait()
        return await add(*arguments, **options)

    def script(request):
        is_done = request.user_texts == ["Hi"] or request.tool_results
        return "Done." if is_done else Reply(calls=[ToolCall("refund")])

    monkeypatch.setattr(rig.temporal.operator_service, "add_search_attributes", add_later)
    support = await rig.serve(script, agent(refund))
    run = await support.start("Go", labels={"tenant": "acme"})
    status = await waiting(run)
    may_add.set()

    async def worker_knows():
        other = await rig.start_json({"agent": "agent", "input": "Hi", "labels": {"tenant": "b"}})
        await other.result()
        return "PerdureLabels" in (await other.describe()).search_attributes

    await eventually(worker_knows)
    await run.approve(status.pending_approvals[0].call_id)
    await run.result()
    assert await eventually(lambda: listed(rig, "PerdureLabels = 'tenant=acme'")) == [run.id]


async def columns(rig):
    request = DescribeNamespaceRequest(namespace=rig.temporal.namespace)
    described = await rig.temporal.workflow_service.describe_namespace(request)
    return sorted(described.config.custom_search_attribute_aliases.values())


async def has_all(rig):
    return set(await columns(rig)) >= set(ATTRIBUTES)


async def test_workers_that_start_together_give_each_attribute_one_column(rig, monkeypatch):
    under_way, overlaps = set(), []

    async def serve():
        client = await Client.connect(rig.server.address, namespace=rig.temporal.namespace)
        add = client.operator_service.add_search_attributes

        async def watched(*arguments, **options):
            overlaps.append(len(under_way))
            under_way.add(client)
            try:
                return await add(*arguments, **options)
            finally:
                under_way.remove(client)

        monkeypatch.setattr(client.operator_service, "add_search_attributes", watched)
        async with create_worker(client, [agent()], task_queue=rig.task_queue, store=rig.store):
            await eventually(lambda: has_all(rig))

    await asyncio.gather(serve(), serve(), serve())
    assert set(overlaps) == {0}
    assert await columns(rig) == sorted(ATTRIBUTES)


async def test_an_outage_is_not_taken_for_a_refusal(rig, monkeypatch):
    add = rig.temporal.operator_service.add_search_attributes
    outages = [RPCError("no healthy upstream", RPCStatusCode.UNAVAILABLE, b"")]

    async def fail_once(*arguments, **options):
        if outages:
            raise outages.pop()
        return await add(*arguments, **options)

    monkeypatch.setattr(rig.temporal.operator_service, "add_search_attributes", fail_once)
    with capture_logs() as logs:
        await rig.serve(["Hi."])
        await eventually(lambda: has_all(rig))
    assert not outages
    assert not any("administrator" in line["event"] for line in logs)

"""Who is served next when there is more work than the workers or a model's rate limit allow."""

import asyncio

import pytest
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.worker import Worker

from perdure import PerdureError
from perdure.testing import Reply, ToolCall
from perdure.worker import PerdurePlugin
from perdure.workflows import waiting
from support import agent, collect, events, eventually


async def queued_activities(rig):
    request = DescribeTaskQueueRequest(
        namespace=rig.temporal.namespace,
        task_queue=TaskQueue(name=rig.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    described = await rig.temporal.workflow_service.describe_task_queue(request)
    return described.stats.approximate_backlog_count


async def test_a_backlog_of_200_runs_lets_another_tenant_and_an_urgent_run_through(rig):
    hold = asyncio.Event()
    rig.provider.script = lambda request: Reply("Hello there", hold=hold)
    plugin = PerdurePlugin([agent()], store=rig.store)
    start = rig.client.agent("agent").start
    async with Worker(
        rig.temporal, task_queue=rig.task_queue, plugins=[plugin], max_concurrent_activities=1
    ):
        backlog = [await start("from the big tenant", fairness_key="big") for _ in range(201)]
        await start("from the small tenant", fairness_key="small")
        await start("urgent", fairness_key="big", priority=1)

        async def all_but_one_wait():
            return rig.provider.requests and await queued_activities(rig) >= 202

        await eventually(all_but_one_wait)
        hold.set()
        await eventually(lambda: len(rig.provider.requests) > 10)
    handles = [rig.temporal.get_workflow_handle(run.id) for run in backlog]
    await asyncio.gather(*(handle.terminate() for handle in handles), return_exceptions=True)
    served = [request.user_texts[0] for request in rig.provider.requests[1:11]]
    assert served[0] == "urgent"
    assert "from the small tenant" in served


async def test_rollovers_and_sub_agents_keep_the_priority(rig, monkeypatch):
    monkeypatch.setattr(waiting, "ROLLOVER_EVENTS", 10)
    script = [Reply(calls=[ToolCall("helper", {"input": "Look"})]), "Looked", "Done"]
    lead = await rig.serve(script, agent(agent(name="helper").as_tool()))
    run = await lead.start("Go", priority=2, fairness_key="acme")
    assert (await run.result()).answer == "Done"
    [child] = events(await collect(run.stream()), "sub_agent_started")
    histories = await rig.histories(run.id)
    assert len(histories) > 1
    for history in histories + await rig.histories(child.run_id):
        priority = history.events[0].workflow_execution_started_event_attributes.priority
        assert (priority.priority_key, priority.fairness_key) == (2, "acme")


async def test_a_bad_priority_or_key_is_named(rig):
    bad = {"priority": [0, 6, True, "1"], "fairness_key": ["", "é" * 33, "a\0", "\ud800", 7]}
    for name, values in bad.items():
        for value in values:
            with pytest.raises(PerdureError, match=f"{name} must be"):
                await rig.client.agent("agent").start("Hi", **{name: value})

"""Who is served next when there is more work than the workers or a model's rate limit allow."""

import asyncio
import json

import pytest
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.worker import Worker

from perdure import PerdureError, Usage
from perdure.testing import Reply, ToolCall
from perdure.worker import PerdurePlugin, create_worker
from support import (
    MODEL,
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    on_both_stores,
    status_when,
)


async def queued_activities(rig):
    request = DescribeTaskQueueRequest(
        namespace=rig.temporal.namespace,
        task_queue=TaskQueue(name=rig.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    described = await rig.temporal.workflow_service.describe_task_queue(request)
    return described.stats.approximate_backlog_count


@pytest.mark.slow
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


@pytest.mark.slow
async def test_rollovers_and_sub_agents_keep_the_priority(rig, timings):
    timings.rollover_events = 10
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


async def throttled(run):
    return await status_when(run, lambda status: "rate limit" in (status.waiting_for or ""))


@pytest.mark.slow
@on_both_stores
async def test_workers_share_a_limit_on_requests_whose_line_is_fair(rig, monkeypatch):
    rig.provider.script = lambda request: "Hello"
    start = rig.client.agent("agent").start
    async with rig.worker(rate_limits={MODEL: {"requests_per_minute": 0.1}}):
        await (await start("First")).result()

    # Another worker knows what the first has used. Its one slot is free while runs wait.
    monkeypatch.setenv("PERDURE_RATE_LIMITS", json.dumps({MODEL: {"requests_per_minute": 0.1}}))
    monkeypatch.setenv("PERDURE_MAX_ACTIVITIES", "1")
    async with create_worker(rig.temporal, [agent()], task_queue=rig.task_queue, store=rig.store):
        runs = []

        async def join_line(**settings):
            runs.append(await start("Hi", **settings))
            return (await throttled(runs[-1])).waiting_for

        for _ in range(4):
            reason = await join_line(fairness_key="big")
        assert reason.startswith(f"the rate limit of {MODEL}, as number 4 in line (due ")
        assert "number 3 in line" in await join_line(fairness_key="small")
        assert "in line" not in await join_line(priority=1)
        assert (await rig.client.agent("agent").run("Hi", options={"model": "openai:free"})).text
        for run in runs:
            await run.cancel()
            await collect(run.stream())
        assert "in line" not in await join_line(priority=5)
        await runs[-1].cancel()
        await collect(runs[-1].stream())
    assert [request.model for request in rig.provider.requests] == ["scripted", "free"]


async def test_a_wait_for_tokens_shows_and_spends_no_retry_and_no_step(rig):
    def look() -> str:
        """Look."""
        return "Seen"

    usage = Usage(input_token_count=9, output_token_count=99_991, total_token_count=100_000)
    rig.provider.script = [Reply(calls=[ToolCall("look")], usage=usage), "Done"]

    def worker(tokens):
        limits = {MODEL: {"tokens_per_minute": tokens}}
        return rig.worker(agent(look), rate_limits=limits, retry={"max_retries": 0})

    async with worker(10_000):
        run = await rig.client.agent("agent").start("Go", limits={"max_steps": 2})
        assert (await throttled(run)).step == 2
    async with worker(10**9):  # A higher limit applies to what was used before, too.
        await run.resume()
        await run.result()
    updates, response = await collect(run.stream()), await run.result()
    assert (response.answer, len(rig.provider.requests)) == ("Done", 2)
    assert_folds_to(updates, response)
    assert events(updates, "retry") == []
    assert events(updates, "throttled")[0].message == f"the rate limit of {MODEL}"
    [history] = await rig.histories(run.id)
    timer = next(e for e in history.events if e.HasField("timer_started_event_attributes"))
    assert b"the rate limit of" in timer.user_metadata.summary.data
    assert not any(e.HasField("activity_task_failed_event_attributes") for e in history.events)


@pytest.mark.parametrize(
    "limits",
    [
        "500",
        "{not json",
        '{"m": 500}',
        '{"m": {"rpm": 500}}',
        '{"m": {"tokens_per_minute": 0}}',
        '{"m": {"tokens_per_minute": true}}',
    ],
)
def test_a_bad_rate_limit_is_named(temporal, monkeypatch, limits):
    monkeypatch.setenv("PERDURE_RATE_LIMITS", limits)
    with pytest.raises(PerdureError, match="rate_limits"):
        create_worker(temporal.client, [agent()])

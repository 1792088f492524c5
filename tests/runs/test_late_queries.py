"""A query that waited for a worker brings it events that no workflow task has handled."""

import asyncio
from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.workflowservice import v1 as api
from temporalio.worker import Replayer, Worker

from perdure.testing import Fault
from perdure.worker import PerdurePlugin
from perdure.workflows.run import AgentRun
from support import agent, eventually, status_when

RUNS = 5  # Temporal decides whether a run's query or its task comes first.


@pytest.mark.slow
@pytest.mark.parametrize("messages", [[], ["More"]], ids=["alone", "with an update"])
async def test_a_timer_that_fires_during_a_query_leaves_the_history_replayable(rig, messages):
    rig.provider.script = [Fault(429, headers={"retry-after": "4"})] * RUNS + ["Done"] * RUNS * 2
    async with rig.worker():
        runs = [await rig.client.agent("agent").start("Hi") for _ in range(RUNS)]
        for run in runs:
            await status_when(run, lambda status: status.state == "retrying")
    queries = asyncio.gather(*(run.status() for run in runs))

    async def timers_fired():
        histories = [(await rig.histories(run.id))[0] for run in runs]
        return all(
            any(e.HasField("timer_fired_event_attributes") for e in h.events) for h in histories
        )

    await eventually(timers_fired)
    sends = asyncio.gather(*(run.send(text) for run in runs for text in messages))
    async with rig.worker():
        assert {status.agent for status in await queries} == {"agent"}
        await sends
        for run in runs:
            assert (await run.result()).answer == "Done"
    for run in runs:
        await Replayer(workflows=[AgentRun]).replay_workflow((await rig.histories(run.id))[0])


@workflow.defn(sandboxed=False)
class Counter:
    """It returns how many signals came with the task that woke it."""

    count = 0

    @workflow.run
    async def run(self):
        await workflow.wait_condition(lambda: self.count > 0)
        together = self.count
        await workflow.wait_condition(lambda: self.count == 2)
        return together

    @workflow.signal
    def add(self):
        self.count += 1

    @workflow.query
    def so_far(self):
        return self.count


async def test_a_task_that_a_query_has_shown_and_a_dead_worker_holds_counts_for_nothing(rig):
    service, common = rig.temporal.workflow_service, {"namespace": rig.temporal.namespace}
    normal = {"name": rig.task_queue}
    sticky = {"name": f"{rig.task_queue}-dead", "kind": TaskQueueKind.TASK_QUEUE_KIND_STICKY}

    async def take_from(queue):
        request = api.PollWorkflowTaskQueueRequest(task_queue=queue, identity="dead", **common)
        return await service.poll_workflow_task_queue(request)

    async def is_polled():
        request = api.DescribeTaskQueueRequest(task_queue=sticky, **common)
        return (await service.describe_task_queue(request)).pollers

    handle = await rig.temporal.start_workflow(
        Counter.run, id=rig.task_queue, task_queue=rig.task_queue, task_timeout=timedelta(seconds=8)
    )
    stickiness = {"worker_task_queue": sticky, "schedule_to_start_timeout": {"seconds": 2}}
    token = (await take_from(normal)).task_token
    await service.respond_workflow_task_completed(
        api.RespondWorkflowTaskCompletedRequest(
            task_token=token, sticky_attributes=stickiness, **common
        )
    )

    # A worker takes a query and the next task, and dies. Temporal hands the query on first.
    taking = asyncio.create_task(take_from(sticky))
    await eventually(is_polled)
    query = asyncio.create_task(handle.query(Counter.so_far))
    await taking
    await handle.signal(Counter.add)
    await take_from(sticky)
    await handle.signal(Counter.add)

    plugin = PerdurePlugin([agent()], store=rig.store)
    async with Worker(
        rig.temporal, task_queue=rig.task_queue, workflows=[Counter], plugins=[plugin]
    ):
        await query
        assert await handle.result() == 2

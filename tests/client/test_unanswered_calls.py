import asyncio

import pytest
from temporalio import workflow
from temporalio.worker import Worker

from perdure import PerdureError
from support import eventually


@pytest.mark.parametrize("method", ["send", "approve"])
async def test_a_callers_timeout_is_not_taken_for_an_outage(rig, method):
    run = await rig.client.agent("agent").start("Hi")  # No worker is there to answer.
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.2):
            await getattr(run, method)("anything")


@workflow.defn(name="AgentRun", sandboxed=False)
class FailsItsTasks:
    @workflow.run
    async def run(self, request: dict) -> None:
        raise RuntimeError("as after a race with a rollover, or a bad deploy")


@pytest.mark.slow
async def test_a_failed_workflow_task_is_a_reason_to_try_again(rig, timings):
    timings.run_answer = 1
    run = await rig.client.agent("agent").start("Hi")

    async def keeps_failing():
        description = await rig.temporal.get_workflow_handle(run.id).describe()
        return description.raw_description.pending_workflow_task.attempt >= 3

    async with Worker(rig.temporal, task_queue=rig.task_queue, workflows=[FailsItsTasks]):
        await eventually(keeps_failing)
        with pytest.raises(PerdureError, match="Workflow Task in failed state") as raised:
            await run.send("anything")
    assert raised.value.kind == "unavailable"

"""A reset that comes after Temporal's retention has dropped a child of the run."""

import pytest
from temporalio import activity
from temporalio.worker import Replayer, Worker
from test_resets import after_the_model, reset, script

from forgetting import forget, temporal  # noqa: F401
from perdure import tool
from perdure.protocol.names import CHILDREN_QUERY
from perdure.tools import activity_tool
from perdure.workflows.run import AgentRun
from support import agent, eventually


@pytest.mark.slow
@pytest.mark.parametrize("point", [after_the_model, lambda tasks, started: tasks[started]])
@pytest.mark.parametrize("kind", ["sub-agent", "activity"])
async def test_an_unsafe_child_that_temporal_has_dropped_is_not_run_again(rig, kind, point):
    paid = []

    async def pay() -> str:
        paid.append(1)
        if len(paid) == 1:
            await activity.wait_for_worker_shutdown()
        return "paid"

    there = f"{rig.task_queue}-billing"
    helper = agent(tool(pay), name="helper")
    pay = activity.defn(pay)
    served = agent(helper if kind == "sub-agent" else activity_tool(pay, task_queue=there))
    async with Worker(rig.temporal, task_queue=there, activities=[pay]):
        run = await (await rig.serve(script, served)).start("Go")
        await eventually(lambda: paid)
        workflow = rig.temporal.get_workflow_handle(run.id)
        [child] = await workflow.query(CHILDREN_QUERY)
        await workflow.terminate()
        await forget(rig, child)
        run = await reset(rig, run, point)
        assert (await run.result()).answer.startswith("Error: Outcome unknown")
    assert paid == [1]
    [history] = await rig.histories(run.id)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)

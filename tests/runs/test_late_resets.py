"""A reset that comes after Temporal's retention has dropped a child of the run."""

import asyncio

import pytest
from temporalio import activity, workflow
from temporalio.worker import Replayer, Worker
from test_resets import after_the_model, reset, script

from forgetting import forget, temporal  # noqa: F401
from perdure import tool
from perdure.protocol.names import CHILDREN_QUERY
from perdure.tools import activity_tool
from perdure.workflows.delegation import Children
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
        handle = rig.temporal.get_workflow_handle(run.id)
        [child] = await handle.query(CHILDREN_QUERY)
        await handle.terminate()
        await forget(rig, child)
        run = await reset(rig, run, point)
        assert (await run.result()).answer.startswith("Error: Outcome unknown")
    assert paid == [1]
    [history] = await rig.histories(run.id)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)


@pytest.fixture
async def task_before_the_start(rig, monkeypatch):
    """Signal a run during the task that initiates a child, so that another task follows at once."""
    loop, start = asyncio.get_running_loop(), Children._start

    async def signal_first(*arguments, **settings):
        if not workflow.unsafe.is_replaying():
            signal = rig.temporal.get_workflow_handle(workflow.info().workflow_id).signal("resume")
            asyncio.run_coroutine_threadsafe(signal, loop).result()
        return await start(*arguments, **settings)

    monkeypatch.setattr(Children, "_start", signal_first)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sub-agent", "activity"])
@pytest.mark.parametrize(
    ("is_terminated", "is_dropped", "answer"),
    [(False, True, "paid"), (True, True, "Error: Outcome unknown"), (True, False, "paid")],
)
async def test_a_child_that_was_initiated_before_the_reset_point_is_neither_repeated_nor_missed(
    rig, task_before_the_start, monkeypatch, kind, is_terminated, is_dropped, answer
):
    paid, may_end = [], asyncio.Event()

    async def pay() -> str:
        paid.append(1)
        await may_end.wait()
        return "paid"

    async def too_late(_):
        """The child finishes although its parent was terminated."""

    monkeypatch.setattr("perdure.activities.children._cancel", too_late)
    there = f"{rig.task_queue}-billing"
    helper = agent(tool(pay), name="helper")
    pay = activity.defn(pay)
    served = agent(helper if kind == "sub-agent" else activity_tool(pay, task_queue=there))
    async with Worker(rig.temporal, task_queue=there, activities=[pay]):
        run = await (await rig.serve(script, served)).start("Go")
        await eventually(lambda: paid)
        handle = rig.temporal.get_workflow_handle(run.id)
        [child] = await handle.query(CHILDREN_QUERY)
        if is_terminated:
            await handle.terminate()
        may_end.set()
        await (rig.temporal.get_workflow_handle(child) if is_terminated else run).result()
        if is_dropped:
            await forget(rig, child)
        run = await reset(rig, run, lambda tasks, started: tasks[started + 1])
        assert (await run.result()).answer.startswith(answer)
    assert paid == [1]
    [history] = await rig.histories(run.id)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)

"""A run rolls over whatever it waits for, and the work in flight goes on."""

import asyncio
from datetime import timedelta
from functools import partial

import pytest
from temporalio import activity, workflow
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from perdure import RunError, ToolContext, tool
from perdure.testing import Reply, ToolCall
from perdure.tools import activity_tool, workflow_tool
from perdure.workflows.run import AgentRun
from support import (
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    on_both_stores,
    read_until,
    status_when,
    waiting,
)


class Work:
    """Counts its starts, and lasts until it is released."""

    def __init__(self):
        self.starts, self.cancels, self.released = 0, 0, asyncio.Event()

    async def __call__(self) -> str:
        self.starts += 1
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancels += 1
            raise
        return "receipt"


@workflow.defn
class Ship:
    @workflow.run
    async def run(self) -> str:
        return await workflow.execute_activity("work", start_to_close_timeout=timedelta(minutes=5))


@tool(approval=True)
async def pay() -> str:
    return "paid"


def script(request):
    if request.tool_results:
        return request.tool_results[-1]
    name = request.body["tools"][0]["name"]
    return Reply(calls=[ToolCall(name, {"input": "task"} if name == "helper" else {})])


@pytest.fixture
def few_messages(timings):
    timings.rollover_messages = 5


async def roll_over(rig, run):
    """Send messages until the run has rolled over, and return them."""
    before, sent = len(await rig.histories(run.id)), []
    while len(await rig.histories(run.id)) == before:
        sent.append(f"note {before}.{len(sent)}")
        await run.send(sent[-1])
    return sent


async def user_texts(run):
    return [message.text for message in await run.transcript() if message.role == "user"]


async def assert_replays(rig, run):
    for history in await rig.histories(run.id):
        await Replayer(workflows=[AgentRun]).replay_workflow(history)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tool", "sub-agent", "activity", "workflow"])
async def test_a_call_runs_once_across_rollovers(rig, few_messages, kind):
    work, queue = Work(), f"{rig.task_queue}-plain"

    @activity.defn(name="work")
    async def serve_work() -> str:
        return await work()

    called = {
        "tool": tool(work, name="work"),
        "sub-agent": agent(tool(work, name="work"), name="helper"),
        "activity": activity_tool("work", task_queue=queue),
        "workflow": workflow_tool(Ship, task_queue=queue),
    }[kind]
    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        rig.temporal,
        task_queue=queue,
        activities=[serve_work],
        workflows=[Ship],
        workflow_runner=runner,
    ):
        run = await (await rig.serve(script, agent(called))).start("Go")
        live = asyncio.create_task(collect(run.stream()))
        await eventually(lambda: work.starts)
        sent = await roll_over(rig, run) + await roll_over(rig, run)
        work.released.set()
        response = await run.result()

    assert (response.answer, work.starts, work.cancels) == ("receipt", 1, 0)
    assert await user_texts(run) == ["Go", *sent]
    assert_folds_to(await live, response)
    await assert_replays(rig, run)


@on_both_stores
async def test_a_model_call_is_paid_for_once_across_a_rollover(rig, few_messages):
    hold = asyncio.Event()
    run = await (await rig.serve([Reply("First answer", hold=hold), "Second"])).start("Go")
    await eventually(lambda: rig.provider.requests)
    sent = await roll_over(rig, run)
    hold.set()

    response = await run.result()
    assert (response.text, len(rig.provider.requests)) == ("First answerSecond", 2)
    assert await user_texts(run) == ["Go", *sent]
    updates = await collect(run.stream())
    assert_folds_to(updates, response)
    assert not events(updates, "retry")


async def test_a_decision_that_meets_the_first_task_after_a_rollover_is_kept(
    rig, few_messages, monkeypatch
):
    """The model's call reaches subscribers while no worker has begun the next execution."""
    later_queue = f"{rig.task_queue}-later"
    move = partial(workflow.continue_as_new, task_queue=later_queue)
    monkeypatch.setattr(workflow, "continue_as_new", move)
    hold = asyncio.Event()
    replies = [Reply(calls=[ToolCall("pay", {}, id="bill")], hold=hold), "Done"]
    run = await (await rig.serve(replies, agent(pay))).start("Go")
    await eventually(lambda: rig.provider.requests)
    handle = rig.temporal.get_workflow_handle(run.id)
    for number in range(5):
        await handle.signal("inject", {"input": f"note {number}"})

    async def has_rolled_over():
        return len(await rig.histories(run.id)) == 2

    await eventually(has_rolled_over)
    hold.set()
    await read_until(run.stream(), lambda update: update.user_input_requests)
    await handle.signal("approve", {"call_id": "bill", "approved": True})

    rig.task_queue = later_queue
    async with rig.worker(agent(pay)):
        status = await status_when(run, lambda s: s.state == "completed" or s.notices)
        assert (status.state, status.notices) == ("completed", [])
        await assert_replays(rig, run)


async def test_an_interrupt_reaches_a_model_call_from_before_the_rollover(rig, few_messages):
    run = await (await rig.serve([Reply("Stale words", fault="stall"), "Fresh"])).start("Go")
    await eventually(lambda: rig.provider.requests)
    await roll_over(rig, run)
    await run.send("Stop", mode="interrupt")
    assert (await run.result()).text == "Fresh"
    await eventually(lambda: rig.provider.requests[0].disconnected)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["cancel", "terminate"])
@pytest.mark.parametrize("kind", ["tool", "sub-agent"])
async def test_the_end_of_a_run_stops_work_from_before_the_rollover(rig, few_messages, kind, end):
    work = Work()
    called = tool(work, name="work")
    handle = await rig.serve(
        script, agent(called if kind == "tool" else agent(called, name="helper"))
    )
    run = await handle.start("Go")
    await eventually(lambda: work.starts)
    await roll_over(rig, run)
    await getattr(rig.temporal.get_workflow_handle(run.id), end)()
    await eventually(lambda: work.cancels)
    with pytest.raises(RunError):
        await run.result()


@pytest.mark.slow
async def test_a_sub_agent_is_steered_and_paid_for_across_rollovers(rig, few_messages):
    run = await (await rig.serve(script, agent(agent(pay, name="helper")))).start("Go")
    [asked] = (await waiting(run)).pending_approvals
    await roll_over(rig, run)
    await run.pause()
    await status_when(run, lambda status: status.sub_agents[0].state == "paused")
    await roll_over(rig, run)
    await run.resume()
    await run.approve(asked.call_id)

    response = await run.result()
    assert response.answer == "paid"
    plain = await rig.client.agent("agent").start("Go")
    await plain.approve((await waiting(plain)).pending_approvals[0].call_id)
    expected = (await plain.result()).usage.output_token_count
    assert response.usage.output_token_count == expected
    assert len(events(await collect(run.stream()), "approval")) == 1


@pytest.mark.slow
async def test_a_terminated_sub_agent_is_noticed_after_a_rollover(rig, few_messages):
    run = await (await rig.serve(script, agent(agent(pay, name="helper")))).start("Go")
    [child] = (await waiting(run)).sub_agents
    await roll_over(rig, run)
    await rig.temporal.get_workflow_handle(child.id).terminate()
    assert "helper did not finish" in (await run.result()).answer


async def test_a_tool_can_inject_after_a_rollover(rig, few_messages):
    work = Work()

    @tool
    async def report(context: ToolContext) -> str:
        await work()
        await context.inject("From the tool")
        return "reported"

    run = await (await rig.serve(script, agent(report))).start("Go")
    await eventually(lambda: work.starts)
    await roll_over(rig, run)
    work.released.set()
    assert (await run.result()).answer == "reported"
    assert (await user_texts(run))[-1] == "From the tool"


@pytest.mark.slow
async def test_sixty_signals_of_a_megabyte_arrive_during_one_unsafe_tool(rig):
    work = Work()
    run = await (await rig.serve(script, agent(tool(work, name="work")))).start("Go")
    await eventually(lambda: work.starts)
    texts = [f"{number} " + "x" * 1_000_000 for number in range(60)]
    handle = rig.temporal.get_workflow_handle(run.id)

    async def has_caught_up():
        return not (await handle.describe()).raw_description.HasField("pending_workflow_task")

    # Temporal fails a workflow task that 2 MB of signals overtake, so they come in pairs.
    for number, text in enumerate(texts):
        await handle.signal("inject", text)
        if number % 2:
            await eventually(has_caught_up)
    work.released.set()

    assert ((await run.result()).answer, work.starts) == ("receipt", 1)
    is_whole = await user_texts(run) == ["Go", *texts]
    assert is_whole


async def test_a_burst_that_waited_for_a_worker_is_read_by_an_activity(rig, few_messages):
    run = await rig.client.agent("agent").start("Go")
    handle = rig.temporal.get_workflow_handle(run.id)
    for number in range(20):
        mode = "queue" if number % 2 else "steer"
        await handle.signal("inject", {"input": f"{mode} {number}", "mode": mode})
    await handle.signal("inject", {"inputs": "misspelt"})
    for _ in range(2):
        await handle.signal("inject", {"input": "once", "id": "resent"})
    await rig.serve(lambda request: "Done")
    await run.result()

    steered = [f"steer {number}" for number in range(0, 20, 2)]
    queued = [f"queue {number}" for number in range(1, 20, 2)]
    assert await user_texts(run) == ["Go", *steered, "once", *queued]
    [notice] = events(await collect(run.stream()), "notice")
    assert "unknown field 'inputs'" in notice.message
    await assert_replays(rig, run)


@pytest.mark.slow
async def test_a_cancel_that_arrives_together_with_a_burst_is_not_lost(rig, few_messages):
    rig.provider.script, lead = script, agent(agent(pay, name="helper"))
    async with rig.worker(lead):
        run = await rig.client.agent("agent").start("Go")
        [child] = (await waiting(run)).sub_agents
    sent = [f"note {number}" for number in range(10)]
    for text in sent:
        await run.inject(text)
    await run.cancel()
    await rig.serve(script, lead)

    for cancelled in (run, rig.client.get_run(child.id)):
        with pytest.raises(RunError, match="cancelled"):
            await cancelled.result()
    assert await user_texts(run) == ["Go", *sent]
    await assert_replays(rig, run)

"""After any interruption or deploy, each call has a result and the next request is accepted."""

import asyncio

import pytest
from temporalio.worker import Replayer

from perdure import RunError, tool
from perdure.testing import Reply, ToolCall
from perdure.workflows.run import AgentRun
from support import agent, assert_folds_to, collect, on_both_stores, read_until

pytestmark = on_both_stores


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
async def test_an_interrupted_call_gets_a_result_and_its_sibling_keeps_its_own(rig, ending):
    started, stopped = asyncio.Event(), asyncio.Event()

    @tool
    async def a() -> str:
        return "A's result"

    @tool
    async def b() -> None:
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    script = [Reply(calls=[ToolCall("b"), ToolCall("a")], reasoning="Both."), "Fine."]
    handle = await rig.serve(script, agent(a, b))
    run = await handle.start("Go", session=rig.task_queue)
    await read_until(run.stream(), lambda update: update.role == "tool" and update.contents)
    await started.wait()
    await getattr(rig.temporal.get_workflow_handle(run.id), ending)()
    with pytest.raises(RunError):
        await run.result()
    await stopped.wait()

    later = await handle.start("And now?", session=run.id)
    response = await later.result()
    assert [message.text for message in response.messages] == ["Fine."]
    assert_folds_to(await collect(later.stream()), response)
    unknown, kept = rig.provider.requests[1].tool_results
    assert "Outcome unknown" in unknown and kept == "A's result"


@pytest.mark.slow
async def test_an_unfinished_turn_is_dropped_whole(rig):
    handle = await rig.serve([Reply("Half done", reasoning="Secret plan", fault="stall"), "Fine."])
    run = await handle.start("Go", session=rig.task_queue)
    await read_until(run.stream(), lambda update: update.text == "Half ")
    await run.cancel()

    assert (await collect(run.stream()))[-2].merge_mode == "replace"
    await handle.run("Again", session=run.id)
    assert [message.role for message in rig.provider.requests[1].messages] == ["user", "user"]


@pytest.mark.slow
async def test_a_call_that_was_cut_off_never_runs(rig):
    @tool
    def send(text: str = "") -> None:
        raise AssertionError

    cut = Reply(calls=[ToolCall("send", '{"text": "Dear')], finish_reason="length")
    handle = await rig.serve([cut, "Fine."], agent(send))

    with pytest.raises(RunError, match="cut_off"):
        await handle.run("Go", session=rig.task_queue)
    await handle.run("Again", session=rig.task_queue)
    assert "cut off" in rig.provider.requests[1].tool_results[0]


async def test_a_deploy_changes_prompt_model_and_tools_under_a_run(rig):
    @tool
    def old() -> str:
        return "old result"

    rig.provider.script = [
        Reply(calls=[ToolCall("old")]),
        Reply("Hm", fault="stall"),
        Reply(calls=[ToolCall("old")]),
        "Done.",
    ]
    async with rig.worker(agent(old, instructions="Before")):
        run = await rig.client.agent("agent").start("Go")
        await rig.provider.wait_for(lambda: len(rig.provider.requests) == 2)
    async with rig.worker(agent(instructions="After", model="openai-chat:other")):
        assert (await run.result()).answer == "Done."

    last = rig.provider.requests[-1]
    assert (last.instructions, last.api) == ("After", "chat")
    assert last.tool_results[0] == "old result"
    assert "There is no tool 'old'" in last.tool_results[1]
    [history] = await rig.histories(run.id)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)

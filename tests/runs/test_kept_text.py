"""A cancel that keeps the text so far."""

import asyncio

import pytest
from temporalio.worker import Replayer

from perdure import AgentResponse, RunError
from perdure.store.log import squash_deltas
from perdure.testing import Reply
from perdure.workflows.run import AgentRun
from support import agent, collect, eventually, on_both_stores, read_until

HALF = Reply("Half done ", reasoning="A plan", fault="stall")


async def assert_keeps(run, texts):
    updates = await collect(run.stream())
    assert updates[-1].event.kind == "cancelled"
    produced = [message for message in await run.transcript() if not message.input_id]
    assert AgentResponse.from_updates(updates).messages == produced
    assert [(message.text, message.is_interrupted) for message in produced] == texts


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "anthropic"])
async def test_the_next_turn_is_sent_the_kept_text_and_no_reasoning(rig, provider):
    handle = await rig.serve([HALF, "Fine."], agent(model=f"{provider}:scripted"))
    run = await handle.start("Go", session=rig.task_queue)
    await read_until(run.stream(), lambda update: update.text == "done ")
    await run.cancel(keep_text=True)
    await assert_keeps(run, [("Half done ", True)])
    await run.cancel(keep_text=True)  # As harmless on an ended run as any cancel.

    assert (await handle.run("Again", session=run.id)).text == "Fine."
    request = rig.provider.requests[1]
    assert [message.role for message in request.messages] == ["user", "assistant", "user"]
    assert "Half done" in str(request.body) and "A plan" not in str(request.body)


@on_both_stores
async def test_plain_json_keeps_only_the_last_attempt_also_once_it_is_squashed(rig):
    handle = await rig.serve([Reply("Lost words", fault="cut"), HALF])
    run = await handle.start("Go")
    await read_until(run.stream(), lambda update: update.text == "done ")
    workflow = rig.temporal.get_workflow_handle(run.id)
    await workflow.signal("keep_text")
    await workflow.cancel()
    await assert_keeps(run, [("Half done ", True)])

    store = await rig.client._connection.store()
    assert await squash_deltas(store.database, 0)
    await assert_keeps(run, [("Half done ", True)])
    await Replayer(workflows=[AgentRun]).replay_workflow(await workflow.fetch_history())


async def test_text_that_a_gate_holds_back_is_not_kept(rig):
    hold = asyncio.Event()
    handle = await rig.serve([Reply("Secret", hold=hold)], agent(result_gates=[lambda _: None]))
    run = await handle.start("Go")
    await eventually(lambda: rig.provider.requests)
    await run.cancel(keep_text=True)
    with pytest.raises(RunError):
        await run.result()
    await assert_keeps(run, [])

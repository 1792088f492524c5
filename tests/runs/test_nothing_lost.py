"""Every accepted message reaches the transcript once, in order."""

import asyncio
import itertools
from contextlib import suppress

import pytest
from temporalio.api.workflowservice.v1 import PollWorkflowExecutionUpdateRequest
from temporalio.service import RPCError

from perdure import PerdureError, RunError, ToolContext, tool
from perdure.temporal.failures import translated
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, eventually, on_both_stores, read_until

pytestmark = on_both_stores


async def said(run):
    return [(message.role, message.text) for message in await run.transcript()]


async def test_steer_comes_after_the_tool_results_and_queue_after_the_answer(rig):
    started, release = asyncio.Event(), asyncio.Event()

    @tool
    async def slow() -> str:
        started.set()
        await release.wait()
        return "ok"

    script = [Reply(calls=[ToolCall("slow"), ToolCall("slow")]), "First.", "Second."]
    run = await (await rig.serve(script, agent(slow))).start("Go")
    await started.wait()
    await run.inject("later", mode="queue")
    assert (await run.send("now")).queued == 2
    assert (await run.status()).queued == 2
    release.set()

    response = await run.result()
    assert (response.text, response.answer) == ("First.Second.", "Second.")
    assert await said(run) == [
        ("user", "Go"),
        ("assistant", ""),
        ("tool", ""),
        ("tool", ""),
        ("user", "now"),
        ("assistant", "First."),
        ("user", "later"),
        ("assistant", "Second."),
    ]
    updates = await collect(run.stream())
    assert [update.text for update in updates if update.role == "user"] == ["Go", "now", "later"]
    assert_folds_to(updates, response)


async def test_interrupt_aborts_the_model_call(rig):
    run = await (await rig.serve([Reply("Wrong way", fault="stall"), "Right."])).start("Go")
    updates = await read_until(run.stream(), lambda update: update.text == "Wrong ")
    await run.inject("Stop", mode="interrupt")
    updates += await collect(run.stream(after=updates[-1].offset))

    assert await said(run) == [("user", "Go"), ("user", "Stop"), ("assistant", "Right.")]
    assert_folds_to(updates, await run.result())
    await rig.provider.wait_for(lambda: rig.provider.requests[0].disconnected)


@pytest.mark.slow
async def test_200_signals_across_a_rollover_and_the_end(rig):
    @tool
    async def step() -> str:
        return "ok"

    steps, near_rollover = itertools.count(), asyncio.Event()

    def script(request):
        if (number := next(steps)) == 115:
            near_rollover.set()
        return Reply(calls=[ToolCall("step")]) if number < 130 else "Done."

    handle = await rig.serve(script, agent(step))
    first = await handle.start("Go", session=rig.task_queue)
    await near_rollover.wait()
    for number in range(200):
        if number == 100:
            await rig.provider.wait_for(lambda: len(rig.provider.requests) > 129)
        if number == 190:
            await first.result()
        last = await handle.start(str(number), session=first.id)
    await last.result()

    assert rig.provider.requests[-1].user_texts == ["Go", *map(str, range(200))]
    original = rig.temporal.get_workflow_handle(first.id, run_id=first._address.run)
    assert (await original.describe()).status.name == "CONTINUED_AS_NEW"


@pytest.mark.parametrize("ending", ["cancelled", "auth"])
async def test_messages_outlive_a_cancel_or_a_failure(rig, ending):
    release = asyncio.Event()

    async def script(request):
        await release.wait()
        return Fault(401)

    run = await (await rig.serve(script)).start("Go")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await run.send("steered")
    await run.send("queued", mode="queue")
    if ending == "cancelled":
        await run.cancel()
        await rig.provider.wait_for(lambda: rig.provider.requests[0].disconnected)
    release.set()

    with pytest.raises(RunError) as raised:
        await run.result()
    assert raised.value.kind == (await run.status()).error.kind == ending
    assert await said(run) == [("user", "Go"), ("user", "steered"), ("user", "queued")]
    with pytest.raises(PerdureError, match="run_ended"):
        await run.inject("too late")


async def test_a_send_that_the_end_overtakes_is_told_that_the_run_has_ended(rig):
    run = await rig.client.agent("agent").start("No worker is up")
    handle = rig.temporal.get_workflow_handle(run.id)
    sending = asyncio.create_task(handle.execute_update("send", "Late", id="late"))
    poll = PollWorkflowExecutionUpdateRequest(
        namespace=rig.temporal.namespace,
        update_ref={"workflow_execution": {"workflow_id": run.id}, "update_id": "late"},
    )

    async def is_admitted():
        with suppress(RPCError):
            return (await rig.temporal.workflow_service.poll_workflow_execution_update(poll)).stage

    await eventually(is_admitted)
    await handle.terminate()
    with pytest.raises(PerdureError, match="run_ended"), translated(run.id):
        await sending


async def test_a_resend_is_harmless_across_runs(rig):
    await rig.serve(["Hello."])
    for _ in range(2):
        handle = await rig.start_json(
            {"agent": "agent", "session": True},
            id=rig.task_queue,
            start_signal="inject",
            start_signal_args=[{"input": "Hi", "id": "m1", "mode": "queue"}],
        )
        await handle.result()

    assert await said(rig.client.get_run(handle.id)) == [("user", "Hi"), ("assistant", "Hello.")]


async def test_a_malformed_signal_is_reported_and_the_run_goes_on(rig):
    hold = asyncio.Event()
    run = await (await rig.serve([Reply("Hello there", hold=hold)])).start("Hi")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    handle = rig.temporal.get_workflow_handle(run.id)
    await handle.signal("inject", {"inptu": "x"})
    await handle.signal("inject", b"\xff")
    await handle.signal("injcet", "x")
    await handle.signal("inject")
    notices = (await run.status()).notices
    hold.set()

    assert len(notices) == 4
    assert "unknown field 'inptu'" in notices[0]
    assert "'injcet'" in notices[2]
    assert (await run.result()).text == "Hello there"
    assert [event.message for event in events(await collect(run.stream()), "notice")] == notices


async def test_a_tool_injects_into_its_own_run(rig):
    @tool
    def remind(context: ToolContext) -> str:
        context.inject_sync(f"Reminder for {context.context['user']} in {context.run_id}")
        return "set"

    handle = await rig.serve([Reply(calls=[ToolCall("remind")]), "Noted."], agent(remind))
    await handle.run("Go", id=rig.task_queue, context={"user": "u1"})

    assert rig.provider.requests[1].user_texts == ["Go", f"Reminder for u1 in {rig.task_queue}"]


async def test_a_session_continues_and_a_reused_id_starts_clean(rig):
    hold = asyncio.Event()
    handle = await rig.serve([Reply("One moment", hold=hold), "Two.", "Three.", "Four.", "Five."])
    first = await handle.start("a", session=rig.task_queue)
    await rig.provider.wait_for(lambda: rig.provider.requests)
    second = await handle.start("b", session=first.id)
    hold.set()

    assert (first.joined, second.joined) == (False, True)
    assert await first.result() == await second.result()
    assert (await handle.run("c", session=first.id)).text == "Three."
    for text in "de":
        await handle.run(text, id=f"{first.id}-plain")
    heard = [request.user_texts for request in rig.provider.requests[2:]]
    assert heard == [["a", "b", "c"], ["d"], ["e"]]
    assert_folds_to(await collect(first.stream()), await first.result())


async def test_a_cancel_that_comes_before_the_first_workflow_task_keeps_the_input(rig):
    run = await rig.client.agent("agent").start("Go")
    await run.inject("More")
    await run.cancel()
    await rig.serve([])
    assert (await collect(run.stream()))[-1].event.kind == "cancelled"
    assert [message.text for message in await run.transcript()] == ["Go", "More"]

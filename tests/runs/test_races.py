"""Orders and input that arrive at an awkward moment."""

import asyncio
import re
from datetime import UTC, datetime

import pytest

from perdure import Middleware, RunError, ToolContext, tool
from perdure.protocol.activity_io import Outcome
from perdure.protocol.requests import Injection
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user, handoff
from perdure.workflows.activity_inputs import model_turn
from perdure.workflows.state import RunState
from support import (
    agent,
    assert_folds_to,
    collect,
    events,
    paused,
    read_until,
    status_when,
    waiting,
)


def test_an_interrupt_that_arrives_together_with_a_paused_turn_is_taken():
    """Left in the inbox, it would abort every further model call at once."""
    now = datetime.now(UTC)
    state = RunState(run="run", started=now)
    state.begin_attempt()
    state.begin_turn(closes=False)
    turn = model_turn(state, now)
    state.accept(Injection(input="Stop", mode="interrupt"))
    state.record(turn, Outcome(again="resume"), now)
    state.begin_attempt()
    assert (len(state.inbox.taken), state.inbox.interrupts) == (1, 0)


@pytest.mark.parametrize("order", ["pause", "raise"])
async def test_a_time_limit_that_moves_during_a_model_call_holds_as_moved(rig, order):
    handle = await rig.serve([Reply("Thinking", fault="stall"), "Done"])
    run = await handle.start("Go", limits={"max_seconds": 3})
    await rig.provider.wait_for(lambda: rig.provider.requests)
    if order == "pause":
        await run.pause()
        await rig.provider.wait_for(lambda: rig.provider.requests[0].disconnected)
        await paused(run)
    await run.resume(limits={"max_seconds": 600})
    assert (await run.result()).answer == "Done"


@pytest.mark.parametrize("limits", [{"max_steps": 2}, {"max_seconds": 2}])
async def test_an_agents_limits_hold_although_every_call_is_interrupted(rig, limits):
    async def model(request):
        await run.inject("Again", mode="interrupt")
        return Reply("Thinking", fault="stall")

    handle = await rig.serve(model, agent(limits=limits))
    run = rig.client.get_run(rig.task_queue)
    with pytest.raises(RunError, match=f"limit_exceeded: reached {next(iter(limits))}"):
        await handle.run("Go", id=run.id)
    assert len(rig.provider.requests) <= limits.get("max_steps", 1000)


async def test_a_limit_that_is_raised_during_the_first_call_holds_as_raised(rig):
    script = [Reply("Thinking", fault="stall"), "Done"]
    run = await (await rig.serve(script, agent(limits={"max_steps": 1}))).start("Go")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await run.resume(limits={"max_steps": 10})
    await run.inject("Again", mode="interrupt")
    assert (await run.result()).answer == "Done"


async def test_a_resend_and_a_tools_own_message_answer_no_question(rig):
    is_asking = asyncio.Event()

    @tool
    async def build(ctx: ToolContext) -> None:
        await is_asking.wait()
        await ctx.inject("Yes, all green.")

    ask = ToolCall("ask_user", {"question": "May I?"})
    script = [Reply(calls=[ask]), Reply(calls=[ask, ToolCall("build")]), "Done"]
    run = await (await rig.serve(script, agent(ask_user, build))).start("Go")
    await waiting(run)
    await run.send("Yes", id="reply")
    await status_when(run, lambda status: status.step == 2 and status.pending_calls)
    await run.send("Yes", id="reply")
    is_asking.set()
    [question] = (await status_when(run, lambda status: status.queued == 2)).pending_calls
    await run.respond(question.call_id, "No")

    await run.result()
    assert rig.provider.requests[-1].tool_results[1] == "No"


async def test_a_cancel_during_an_approved_call_keeps_the_decision(rig):
    is_running = asyncio.Event()

    @tool(approval=True)
    async def pay() -> None:
        if not is_running.is_set():
            is_running.set()
            await asyncio.Event().wait()

    script = [Reply(calls=[ToolCall("pay")]), Reply(calls=[ToolCall("pay")]), "Done"]
    handle = await rig.serve(script, agent(pay))
    run = await handle.start("Go", session=rig.task_queue)
    [approval] = (await waiting(run)).pending_approvals
    await run.approve(approval.call_id, by="operator", remember="session")
    await is_running.wait()
    await run.cancel()
    await collect(run.stream())

    _, decision, result = (await run.transcript())[-1].contents
    assert (decision.approved, decision.by) == (True, "operator")
    assert "Outcome unknown" in result.result
    assert (await handle.run("Again", session=run.id)).answer == "Done"


async def test_a_signal_with_input_that_the_store_lacks_is_reported(rig):
    hold = asyncio.Event()
    run = await (await rig.serve([Reply("One moment", hold=hold), "Done"])).start("Go")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await rig.temporal.get_workflow_handle(run.id).signal("inject", {"input": {"stored": "x"}})
    await run.inject("More")
    hold.set()
    assert (await run.result()).answer == "Done"
    assert len(events(await collect(run.stream()), "notice")) == 1


async def test_a_resent_approval_does_not_approve_a_later_call_with_the_same_id(rig):
    ran, hold = [], asyncio.Event()

    @tool(approval=True)
    async def pay(amount: int) -> None:
        ran.append(amount)

    script = [
        Reply(calls=[ToolCall("pay", {"amount": 1}, id="call_0")]),
        Reply("And now", [ToolCall("pay", {"amount": 999}, id="call_0")], hold=hold),
        "Done",
    ]
    run = await (await rig.serve(script, agent(pay))).start("Go")
    await waiting(run)
    await run.approve("call_0")
    await rig.provider.wait_for(lambda: len(rig.provider.requests) == 2)
    decision = {"call_id": "call_0", "approved": True}
    await rig.temporal.get_workflow_handle(run.id).signal("approve", decision)
    hold.set()
    [approval] = (await waiting(run)).pending_approvals
    await run.deny(approval.call_id)
    assert_folds_to(await collect(run.stream()), await run.result())
    assert ran == [1]


@pytest.mark.parametrize("moment", ["before its first commit", "while it streams"])
async def test_the_events_of_an_interrupted_turn_are_published_once(rig, moment):
    is_held = asyncio.Event()

    class Slow(Middleware):
        async def input(self, ctx, message):
            if message.text == "More" and moment.startswith("before") and not is_held.is_set():
                is_held.set()
                await asyncio.Event().wait()
            return message

    def script(request):
        if request.user_texts[-1] == "More":
            is_held.set()
            return Reply("One moment", fault="stall")
        return "Done" if request.user_texts[-1] == "Stop" else Fault(401)

    handle = await rig.serve(script, agent(middleware=[Slow()], on_failure="pause"))
    run = await handle.start("Go")
    await read_until(run.stream(), lambda update: events([update], "paused"))
    await run.inject("More")
    await run.resume()
    await is_held.wait()
    await run.inject("Stop", mode="interrupt")

    assert (await run.result()).answer == "Done"
    assert len(events(await collect(run.stream()), "resumed")) == 1


async def test_background_calls_stay_apart_and_can_be_cancelled_after_a_handoff(rig):
    @tool(background=True)
    async def build() -> None:
        await asyncio.Event().wait()

    def model(request):
        results = request.tool_results
        if len(results) < 2:
            return Reply(calls=[ToolCall("build", id="call_0")])
        if len(results) == 2:
            return Reply(calls=[ToolCall("transfer_to_other")])
        ids = [re.search(r"call_\w+", result)[0] for result in results[:2]]
        stops = [ToolCall("cancel_background", {"call_id": id}) for id in ids]
        return Reply(calls=stops) if len(results) == 3 else " ".join(ids)

    handle = await rig.serve(model, agent(build, handoff(agent(name="other"))))
    first, second = (await handle.run("Go")).answer.split()
    assert first == "call_0" != second

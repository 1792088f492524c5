"""Orders and input that arrive at an awkward moment."""

import asyncio
from datetime import UTC, datetime

import pytest

from perdure import Middleware, tool
from perdure.protocol.history import Outcome
from perdure.protocol.requests import Injection
from perdure.testing import Fault, Reply, ToolCall
from perdure.workflows.state import RunState
from support import agent, assert_folds_to, collect, events, paused, read_until, waiting


def test_an_interrupt_that_arrives_together_with_a_paused_turn_is_taken():
    """Left in the inbox, it would abort every further model call at once."""
    now = datetime.now(UTC)
    state = RunState(run="run", started=now)
    state.begin_attempt()
    state.begin_turn(closes=False)
    turn = state.model_turn(now)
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

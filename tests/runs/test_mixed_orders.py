"""Seeded mixtures of everything that callers can do, after which the promises still hold."""

import asyncio
import itertools
import random
from contextlib import suppress

import pytest
from temporalio.worker import Replayer

from perdure import PerdureError, RunError, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import wait
from perdure.workflows.run import AgentRun
from support import agent, assert_folds_to, collect, eventually


def is_queued(text):
    return text.startswith("queue")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
async def test_the_promises_hold(rig, seed, timings):
    timings.rollover_events = 40
    model, caller = random.Random(seed), random.Random(-seed - 1)
    numbers, paid, approved, sent = itertools.count(), [], set(), []
    is_ending = False

    @tool(approval=True)
    async def pay(number: int) -> None:
        paid.append(number)

    def script(request):
        if is_ending or (request.model == "inner" and request.tool_results):
            return "Done"
        if model.random() < 0.2:
            return Fault(model.choice([500, 401]))
        calls = [ToolCall("pay", {"number": next(numbers)}), ToolCall("wait", {"seconds": 0})]
        if helper := {"scripted": "middle", "middle": "inner"}.get(request.model):
            calls.append(ToolCall(helper, {"input": "task"}))
        if request.model == "middle" and request.tool_results:
            return "Done"
        return Reply("Let me see", model.sample(calls, model.randint(1, 2)), delay=0.02)

    async def approve():
        for approval in (await run.status()).pending_approvals:
            approved.add(approval.arguments["number"])
            with suppress(PerdureError):
                await run.approve(approval.call_id)

    async def say():
        mode = caller.choice(["steer", "queue", "interrupt"])
        sent.append(text := f"{mode} {len(sent)}")
        await caller.choice([run.inject, run.send])(text, mode=mode)

    async def help_along():
        if (await run.status()).state == "paused":
            with suppress(PerdureError):
                await run.resume()
        await approve()
        return live.done()

    inner = agent(pay, wait, name="inner", model="openai:inner")
    middle = agent(pay, wait, inner.as_tool(), name="middle", model="openai:middle")
    top = agent(pay, wait, middle.as_tool(), on_failure="pause")
    run = await (await rig.serve(script, top)).start("Go")
    live = asyncio.create_task(collect(run.stream()))
    for _ in range(40):
        await caller.choice([approve, approve, say, say, run.pause, run.resume, run.resume])()
        await run.status()

    if seed % 2:
        await run.cancel()
        with pytest.raises(RunError, match="cancelled"):
            await run.result()
    else:
        is_ending = True
        await eventually(help_along)
        assert_folds_to(await live, await run.result())
    await live

    transcript = await run.transcript()
    heard = [message.text for message in transcript if message.role == "user"][1:]
    assert sorted(heard, key=is_queued) == sorted(sent, key=is_queued)
    assert len(paid) == len(set(paid)) and set(paid) <= approved
    results = [message.contents[-1].call_id for message in transcript if message.role == "tool"]
    assert results == [call.call_id for message in transcript for call in message.calls]
    for history in await rig.histories(run.id):
        await Replayer(workflows=[AgentRun]).replay_workflow(history)

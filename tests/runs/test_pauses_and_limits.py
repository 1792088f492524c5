import asyncio
import itertools

import pytest

from perdure import RunError, Usage, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import wait
from support import MODEL, agent, assert_folds_to, collect, events, paused, read_until, status_when

USAGE = Usage(input_token_count=900, output_token_count=100, total_token_count=1000)
PRICES = {MODEL: {"input": 1000, "output": 1000}}


@tool
async def ping() -> str:
    return "pong"


def endless(request):
    return Reply(calls=[ToolCall("ping")], usage=USAGE)


async def test_an_empty_quota_parks_the_run_and_no_step_is_repeated(rig):
    ran = []

    @tool
    async def work() -> str:
        ran.append(1)
        return "done"

    script = [Reply(calls=[ToolCall("work")]), Fault(429, "insufficient_quota"), "Finished"]
    run = await (await rig.serve(script, agent(work, on_failure="pause"))).start("Go")
    await read_until(run.stream(), lambda update: update.event and update.event.type == "paused")
    status = await run.status()
    assert (status.state, status.error.kind, status.step) == ("paused", "quota", 2)

    await run.inject("Meanwhile")
    await run.resume(options={"model": "openai:"})
    await status_when(run, lambda status: status.error and "unknown model" in status.error.message)
    await run.resume(options={"model": "openai-chat:other"})
    response, updates = await run.result(), await collect(run.stream())

    assert (response.answer, ran, (await run.status()).step) == ("Finished", [1], 2)
    assert [request.model for request in rig.provider.requests] == ["scripted"] * 2 + ["other"]
    assert rig.provider.requests[-1].user_texts == ["Go", "Meanwhile"]
    assert len(events(updates, "paused")) == len(events(updates, "resumed")) == 2
    assert_folds_to(updates, response)


async def test_an_operator_pauses_a_run_between_calls(rig):
    hold = asyncio.Event()
    script = [Reply("Let me see", [ToolCall("ping")], hold=hold), "Done"]
    run = await (await rig.serve(script, agent(ping))).start("Go")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await run.pause()
    hold.set()
    await read_until(run.stream(), lambda update: update.event and update.event.type == "paused")
    assert (await run.transcript())[-1].role == "assistant"
    assert (await run.status()).state == "paused"
    await run.resume()
    assert (await run.result()).answer == "Done"


@pytest.mark.parametrize("limits", [{"max_steps": 3}, {"max_tokens": 2500}, {"max_cost": 2.5}])
async def test_limits_count_across_rollovers(rig, limits, timings):
    timings.rollover_events = 12
    run = await (await rig.serve(endless, agent(ping, prices=PRICES))).start("Go", limits=limits)
    [(name, value)] = limits.items()
    with pytest.raises(RunError, match=f"limit_exceeded: reached {name} of {value}"):
        await run.result()
    assert len(rig.provider.requests) == 3
    assert (await run.status()).cost == 3
    assert len(await rig.histories(run.id)) > 1


async def test_a_reached_limit_can_be_raised(rig):
    limited = agent(ping, on_failure="pause", limits={"max_steps": 2})
    run = await (await rig.serve(endless, limited)).start("Go")
    assert (await paused(run)).error.kind == "limit_exceeded"
    await run.resume(limits={"max_steps": 3})
    await status_when(run, lambda status: status.state == "paused" and status.step == 3)
    assert len(rig.provider.requests) == 3


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Thinking", fault="stall"),
        Reply(calls=[ToolCall("wait", {"seconds": 3600})]),
        Reply(calls=[ToolCall("stuck")]),
        Fault(429, headers={"retry-after": "50"}),
    ],
)
async def test_the_time_limit_ends_any_wait(rig, reply):
    @tool
    async def stuck() -> None:
        await asyncio.Event().wait()

    handle = await rig.serve([reply], agent(wait, stuck, limits={"max_seconds": 1}))
    with pytest.raises(RunError, match="limit_exceeded: reached max_seconds"):
        await handle.run("Go")


async def test_a_cost_limit_needs_a_price(rig):
    handle = await rig.serve([Reply("Hi", usage=USAGE)])
    with pytest.raises(RunError, match="max_cost needs the price of openai:scripted"):
        await handle.run("Go", limits={"max_cost": 1})
    assert not rig.provider.requests
    run = await handle.start("Go", limits={"max_cost": 1}, options={"model": "openai:gpt-4o"})
    await run.result()
    assert (await run.status()).cost == pytest.approx(900 * 2.5e-6 + 100 * 10e-6)


async def test_a_wait_is_a_timer_that_an_interrupt_ends(rig):
    waits = (Reply(calls=[ToolCall("wait", {"seconds": seconds})]) for seconds in (0.1, 86_400))
    run = await (await rig.serve(list(itertools.chain(waits, ["Up"])), agent(wait))).start("Go")
    status = await status_when(run, lambda status: status.step == 2 and status.state == "sleeping")
    assert status.waiting_for.startswith("wait(seconds=86400), until 20")
    await run.inject("Wake up", mode="interrupt")
    assert_folds_to(await collect(run.stream()), await run.result())
    first, second = rig.provider.requests[-1].tool_results
    assert first.startswith("The wait is over") and second.startswith("A message ended the wait")

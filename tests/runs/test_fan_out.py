"""Sub-agents draw on their caller's budget as they need it."""

import asyncio

import pytest
from pydantic import BaseModel

from perdure import RunError, Usage, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user
from support import MODEL, agent, eventually, paused, status_when, waiting

PRICES = {name: {"input": 1000, "output": 0} for name in (MODEL, "openai:helper")}


def costing(dollars):
    tokens = round(dollars * 1000)
    return Usage(input_token_count=tokens, total_token_count=tokens)


@tool
async def look() -> str:
    return "nothing"


def team(*tools, on_failure="fail", **settings):
    helper = agent(look, *tools, name="helper", model="openai:helper", prices=PRICES)
    return agent(helper.as_tool(**settings), prices=PRICES, on_failure=on_failure)


def fan_out(tasks, helper):
    def script(request):
        if request.model == "helper":
            return helper(request)
        if request.tool_results:
            return Reply(["|".join(request.tool_results)], usage=costing(0.001))
        calls = [ToolCall("helper", {"input": task}) for task in tasks]
        return Reply(calls=calls, usage=costing(0.001))

    return script


def endless(request):
    return Reply(calls=[ToolCall("look")], usage=costing(0.01))


@pytest.mark.slow
async def test_a_costly_item_gets_more_than_an_equal_share(rig):
    def helper(request):
        is_costly = request.messages[0].text == "costly"
        if is_costly and len(request.tool_results) < 9:
            return endless(request)
        return Reply("done", usage=costing(0.01 if is_costly else 0.001))

    # An equal share is $0.025, as it is for 200 items and $5.
    handle = await rig.serve(fan_out(["costly", *["cheap"] * 19], helper), team())
    run = await handle.start("Go", limits={"max_cost": 0.5})
    assert (await run.result()).answer.split("|") == ["done"] * 20
    assert (await run.status()).cost == pytest.approx(0.121)


@pytest.mark.slow
@pytest.mark.parametrize("running", [2, 6])
async def test_cost_overshoots_by_at_most_one_call_per_running_sub_agent(rig, running):
    handle = await rig.serve(fan_out("abcdef", endless), team(max_concurrency=running))
    run = await handle.start("Go", limits={"max_cost": 0.1})
    with pytest.raises(RunError, match=r"max_cost of 0\.1"):
        await run.result()
    paid = 0.001 + 0.01 * (len(rig.provider.requests) - 1)
    assert (await run.status()).cost == pytest.approx(paid)
    assert 0.1 <= paid <= 0.1 + 0.01 * running


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "background"), [(4, False), (15, False), (15, True)])
async def test_steps_are_exact(rig, steps, background):
    handle = await rig.serve(fan_out("abcdef", endless), team(background=background))
    with pytest.raises(RunError, match=f"max_steps of {steps}"):
        await handle.run("Go", limits={"max_steps": steps})
    # The end of the run can cut a background sub-agent's last call off before it is sent.
    assert steps - 6 * background <= len(rig.provider.requests) <= steps


@pytest.mark.slow
async def test_max_concurrency_bounds_the_sub_agents_that_run(rig):
    running, counts, released = set(), [], asyncio.Event()

    @tool
    async def hold(task: str) -> str:
        running.add(task)
        counts.append(len(running))
        await released.wait()
        running.remove(task)
        return task

    def helper(request):
        call = ToolCall("hold", {"task": request.messages[0].text})
        return request.tool_results[0] if request.tool_results else Reply(calls=[call])

    handle = await rig.serve(fan_out("abcde", helper), team(hold, max_concurrency=2))
    run = await handle.start("Go")
    await eventually(lambda: len(running) == 2)
    assert len((await run.status()).sub_agents) == 2
    released.set()
    assert ((await run.result()).answer, max(counts)) == ("a|b|c|d|e", 2)


@pytest.mark.slow
async def test_limits_bound_each_call(rig):
    handle = await rig.serve(fan_out("ab", endless), team(limits={"max_steps": 2}))
    results = (await handle.run("Go")).answer.split("|")
    assert ["max_steps of 2" in result for result in results] == [True, True]
    assert len(rig.provider.requests) == 6


async def test_an_answer_is_repaired_until_it_fits_the_response_format(rig):
    class Score(BaseModel):
        points: int

    replies = iter(["Seven", '{"points": 7}'])
    handle = await rig.serve(fan_out("a", lambda _: next(replies)), team(response_format=Score))
    assert Score.model_validate_json((await handle.run("Go")).answer) == Score(points=7)


@pytest.mark.parametrize(
    "setting", [{"max_concurrency": 0}, {"limits": {"max_step": 1}}, {"response_format": "json"}]
)
def test_a_wrong_setting_is_refused_by_name(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        team(**setting)


async def has_stopped_its_timer(rig, run):
    [history] = await rig.histories(run.id)
    started = sum(e.HasField("timer_started_event_attributes") for e in history.events)
    stopped = sum(e.HasField("timer_canceled_event_attributes") for e in history.events)
    is_idle = history.events[-1].HasField("workflow_task_completed_event_attributes")
    return started == stopped and is_idle


@pytest.mark.slow
async def test_a_sub_agents_pause_does_not_spend_its_callers_time(rig):
    replies = iter([Fault(429, "insufficient_quota"), "Found"])
    handle = await rig.serve(fan_out("a", lambda _: next(replies)), team(on_failure="pause"))
    run = await handle.start("Go", limits={"max_seconds": 3600})
    await paused(run)
    await eventually(lambda: has_stopped_its_timer(rig, run))
    await run.resume()
    assert (await run.result()).answer == "Found"


def two_levels():
    leaf = agent(look, ask_user, name="leaf", model="openai:helper")
    return agent(agent(leaf, name="middle", model="openai:helper"), leaf)


def nested(leaves, beside=()):
    """The run calls `middle`, which calls the `leaves`, and the leaves `beside` that.

    A leaf's task is a number of steps to take. With `ask` in front, its first step is a question.
    """

    def script(request):
        task, done = request.messages[0].text, len(request.tool_results)
        if task in ("Go", "Share"):
            calls = [ToolCall("leaf", {"input": t}) for t in (beside if task == "Go" else leaves)]
            middle = [ToolCall("middle", {"input": "Share"})] if task == "Go" else []
            return Reply(["|".join(request.tool_results)]) if done else Reply(calls=middle + calls)
        if task.startswith("ask") and not done:
            return Reply(calls=[ToolCall("ask_user", {"question": "Which?"})])
        return "done" if done + 1 >= int(task.split()[-1]) else Reply(calls=[ToolCall("look")])

    return script


def steps_of(rig, task):
    return sum(request.messages[0].text == task for request in rig.provider.requests)


@pytest.mark.slow
async def test_a_sub_agent_asks_for_more_when_its_own_sub_agents_have_claimed_its_share(rig):
    handle = await rig.serve(nested(["ask 2", "16"], beside=["1"] * 9), two_levels())
    run = await handle.start("Go", limits={"max_steps": 100})
    await eventually(lambda: steps_of(rig, "16") == 16)
    await run.respond((await waiting(run)).pending_calls[0].call_id, "That one")
    assert (await run.result()).answer.split("|") == ["done"] * 11
    assert len(rig.provider.requests) == 2 + 2 + 2 + 16 + 9


@pytest.mark.slow
async def test_what_is_claimed_further_down_is_not_given_out_twice(rig):
    handle = await rig.serve(nested(["ask 99", "99"], beside=["98"]), two_levels())
    run = await handle.start("Go", limits={"max_steps": 23})

    # The middle's share is 11 steps, and the leaf that asks holds 5 of those.
    await eventually(lambda: steps_of(rig, "99") + steps_of(rig, "98") == 16)
    await run.respond((await waiting(run)).pending_calls[0].call_id, "That one")
    with pytest.raises(RunError, match="max_steps of 23"):
        await run.result()
    assert len(rig.provider.requests) == 23


@pytest.mark.slow
@pytest.mark.parametrize("leaves", [["ask 2"], ["ask 2", "ask 3"]])
async def test_a_pause_further_down_stops_the_clock_though_a_question_hides_it(rig, leaves):
    handle = await rig.serve(nested(leaves), two_levels())
    run = await handle.start("Go", limits={"max_seconds": 3600})
    status = await status_when(run, lambda status: len(status.pending_calls) == len(leaves))
    middle = rig.client.get_run(status.sub_agents[0].id)
    leaf = rig.client.get_run((await middle.status()).sub_agents[0].id)

    async def has_a_timer():
        [history] = await rig.histories(run.id)
        timers = [e for e in history.events if "timer" in e.WhichOneof("attributes")]
        return timers[-1].HasField("timer_started_event_attributes")

    await leaf.pause()
    await status_when(middle, lambda status: status.sub_agents[0].state == "paused")
    await eventually(lambda: has_stopped_its_timer(rig, run))
    assert (await run.status()).state == "waiting"
    await leaf.resume()
    await eventually(has_a_timer)


@pytest.mark.slow
@pytest.mark.parametrize("state", ["waiting", "paused"])
async def test_the_wait_for_budget_does_not_hide_a_sub_agent_that_needs_a_person(rig, state):
    has_started = asyncio.Event()

    def script(request):
        if request.model == "helper":
            has_started.set()
            question = Reply(calls=[ToolCall("ask_user", {"question": "Which?"})])
            return question if state == "waiting" else Fault(401)
        if not request.tool_results:
            return Reply(calls=[ToolCall("helper", {"input": "Go"})])
        return Reply(calls=[ToolCall("look")], hold=has_started)

    helper = agent(ask_user, name="helper", model="openai:helper", on_failure="pause")
    handle = await rig.serve(script, agent(helper.as_tool(background=True), look))
    run = await handle.start("Go", limits={"max_steps": 6})

    # The sub-agent claims two of the four steps that are left, and the run takes the others.
    async def has_used_its_steps():
        [history] = await rig.histories(run.id)
        results = (event.activity_task_completed_event_attributes for event in history.events)
        return sum(b'"nothing"' in result.SerializeToString() for result in results) == 3

    await eventually(has_used_its_steps)
    assert (await status_when(run, lambda status: status.state == state)).step == 4

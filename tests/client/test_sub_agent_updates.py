"""Streams that include what sub-agents do."""

import asyncio

import pytest

from perdure import ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, read_until


def family(hold):
    """The agent asks `middle`, which asks `leaf`, whose tool waits for `hold`."""

    @tool
    async def dig(ctx: ToolContext) -> str:
        await ctx.emit("digging")
        await hold.wait()
        return "gold"

    leaf = agent(dig, name="leaf", model="openai:leaf")
    return agent(agent(leaf.as_tool(), name="middle", model="openai:middle").as_tool())


def script(request):
    if request.tool_results:
        return f"{request.model} has {request.tool_results[0]}"
    name = {"scripted": "middle", "middle": "leaf", "leaf": "dig"}[request.model]
    return Reply(calls=[ToolCall(name, {} if name == "dig" else {"input": "Go"})])


def by_run(updates):
    found = {}
    for event in events(updates, "sub_agent_update"):
        found.setdefault(event.run_id, []).append(event.update)
    return found


def own(updates):
    return [update for update in updates if not by_run([update])]


def is_digging(update):
    return any(events(inner, "tool_progress") for inner in by_run([update]).values())


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_every_depth_arrives_live_late_and_resumed(rig, client):
    hold = asyncio.Event()
    started = await (await rig.serve(script, family(hold))).start("Go")
    run = getattr(rig, client).get_run(started.id)
    stream = run.stream(sub_agents=True)
    live = await read_until(stream, is_digging)
    # Only a sub-agent's report can still come, and a reader who resumes finds the sub-agents.
    async with run.stream(live[-1].offset, sub_agents=True) as resumed:
        news = own(await read_until(resumed, is_digging))
    assert all(new.offset > live[-1].offset and new.event.type == "progress" for new in news)
    hold.set()
    live += await collect(stream)

    assert own(live) == await collect(run.stream())
    assert_folds_to(live, await run.result())
    assert [update.offset for update in live] == sorted(update.offset for update in live)
    assert len(by_run(live)) == 2
    for run_id, updates in by_run(live).items():
        assert updates == await collect(rig.client.get_run(run_id).stream())

    late = await collect(run.stream(sub_agents=True))
    assert by_run(late) == by_run(live)
    answered = next(i for i, update in enumerate(late) if events([update], "sub_agent_answered"))
    assert (
        await collect(run.stream(late[answered].offset, sub_agents=True))
        == own(late[answered + 1 :])
        == late[answered + 1 :]
    )


async def test_a_sub_agent_that_fails_at_once_is_not_missed(rig):
    def failing(request):
        return Fault(400) if request.model == "middle" else script(request)

    handle = await rig.serve(failing, family(None))
    updates = await collect(handle.run("Go", stream=True, sub_agents=True))
    [inner] = by_run(updates).values()
    assert inner[-1].event.type == "end" and inner[-1].event.kind != "completed"
    assert updates[-1].event.kind == "completed"


@pytest.mark.slow
async def test_a_cancel_ends_every_stream(rig):
    run = await (await rig.serve(script, family(asyncio.Event()))).start("Go")
    stream = run.stream(sub_agents=True)
    updates = await read_until(stream, is_digging)
    await run.cancel()
    updates += await collect(stream)
    ends = [inner[-1].event.kind for inner in (*by_run(updates).values(), updates)]
    assert ends == ["cancelled"] * 3

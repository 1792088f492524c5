import asyncio

import pytest

from perdure import Middleware, RunError, ToolContext, Usage, tool
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, paused, status_when, waiting

USAGE = Usage(input_token_count=9, output_token_count=1, total_token_count=10)


def team(*tools, **settings):
    helper = agent(*tools, name="helper", model="openai:helper")
    return agent(helper.as_tool(), **settings)


def scripted(helper, tasks=("task",)):
    def script(request):
        if request.model == "helper":
            return helper(request)
        if request.tool_results:
            return Reply(" | ".join(request.tool_results), usage=USAGE)
        return Reply(calls=[ToolCall("helper", {"input": task}) for task in tasks], usage=USAGE)

    return script


@tool
async def whoami(context: ToolContext) -> str:
    return context.context["user"]


def endless(request):
    return Reply(calls=[ToolCall("whoami")], usage=USAGE)


@pytest.mark.slow
async def test_sub_agents_answer_and_their_usage_counts(rig):
    def helper(request):
        said = f"{len(request.user_texts[0])} for {request.tool_results}"
        return Reply(said, usage=USAGE) if request.tool_results else endless(request)

    handle = await rig.serve(scripted(helper, ["short", "long" * 5000]), team(whoami))
    run = await handle.start("Go", context={"user": "u1"})
    updates, response = await collect(run.stream()), await run.result()

    assert response.answer == "5 for ['u1'] | 20000 for ['u1']"
    assert response.usage.total_token_count == 60
    assert_folds_to(updates, response)
    children = {event.run_id for event in events(updates, "progress")}
    answers = {(await rig.client.get_run(id).result()).answer for id in children}
    assert answers == {"5 for ['u1']", "20000 for ['u1']"}


@pytest.mark.slow
async def test_a_sub_agents_approvals_are_decided_at_the_parent(rig):
    @tool(approval=True)
    async def publish(page: int) -> str:
        return f"published {page}"

    def helper(request):
        if len(done := request.tool_results) == 2:
            return " and ".join(done)
        return Reply(calls=[ToolCall("publish", {"page": len(done)}, id=f"p{len(done)}")])

    run = await (await rig.serve(scripted(helper), team(publish))).start("Go")
    status = await waiting(run)
    assert status.waiting_for == "helper: approval of publish(page=0)"
    assert status.sub_agents[0].state == "waiting"
    async for update in run.stream():
        if update.event and (approval := update.event.approval):
            await run.approve(approval.call_id, arguments={"page": approval.arguments["page"] + 10})
    answer = (await run.result()).answer
    assert "published 10" in answer and "published 11" in answer


@pytest.mark.slow
@pytest.mark.parametrize("end", ["cancel", "terminate"])
async def test_the_end_of_a_run_cancels_its_sub_agents(rig, end):
    script = scripted(lambda request: Reply("Thinking", fault="stall"))
    run = await (await rig.serve(script, team())).start("Go")
    [child] = (await status_when(run, lambda status: status.sub_agents)).sub_agents
    await getattr(rig.temporal.get_workflow_handle(run.id), end)()
    with pytest.raises(RunError, match="cancelled"):
        await rig.client.get_run(child.id).result()
    with pytest.raises(RunError, match=end[:6]):
        await run.result()


@pytest.mark.slow
async def test_a_failed_sub_agent_is_a_tool_error(rig):
    handle = await rig.serve(scripted(lambda request: Fault(401)), team())
    assert (await handle.run("Go")).answer.startswith("Error: auth: ")


@pytest.mark.slow
async def test_sub_agents_share_the_limit(rig):
    handle = await rig.serve(scripted(endless, ["a", "b", "c"]), team(whoami))
    with pytest.raises(RunError, match="max_steps of 10"):
        await handle.run("Go", limits={"max_steps": 10}, context={"user": "u"})
    assert len(rig.provider.requests) == 10


@pytest.mark.slow
async def test_a_pause_reaches_up_and_a_resume_down(rig):
    replies = iter([Fault(429, "insufficient_quota"), *[endless(None)] * 2, "Found"])
    script = scripted(lambda request: next(replies))
    handle = await rig.serve(script, team(whoami, on_failure="pause"))
    run = await handle.start("Go", limits={"max_steps": 3}, context={"user": "u"})
    assert (await paused(run)).error.kind == "quota"
    await run.resume()
    await status_when(run, lambda status: status.error and "its share" in status.error.message)
    await run.resume(limits={"max_steps": 10})
    assert (await run.result()).answer == "Found"


@pytest.mark.slow
async def test_an_operators_pause_holds_sub_agents(rig):
    hold = asyncio.Event()
    replies = iter([Reply("Hm", [ToolCall("whoami")], hold=hold), "Found"])
    handle = await rig.serve(scripted(lambda request: next(replies)), team(whoami))
    run = await handle.start("Go", context={"user": "u"})
    await status_when(run, lambda status: status.sub_agents)
    await run.pause()
    await status_when(run, lambda status: status.sub_agents[0].state == "paused")
    hold.set()
    await run.resume()
    assert (await run.result()).answer == "Found"


async def test_a_hook_can_call_a_sub_agent_in_a_task_group(rig):
    class Grouped(Middleware):
        async def tool(self, ctx, call, call_next):
            async with asyncio.TaskGroup() as group:
                task = group.create_task(call_next(call))
            return f"[{task.result()}]"

    lead = team(middleware=[Grouped(), Grouped()])
    handle = await rig.serve(scripted(lambda request: "Found"), lead)
    assert (await handle.run("Go")).answer == "[[Found]]"


@pytest.mark.slow
async def test_a_hook_that_forgets_to_await_is_an_error(rig):
    class Forgetful(Middleware):
        async def tool(self, ctx, call, call_next):
            return call_next(call)

    handle = await rig.serve(scripted(lambda request: "Found"), team(middleware=Forgetful()))
    assert (await handle.run("Go")).answer == (
        "Error: TypeError: Forgetful.tool returned a coroutine, which never ran; "
        "an `await` is missing"
    )

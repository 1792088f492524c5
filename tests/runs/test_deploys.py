"""A deploy that changes an agent fails no run under way, and costs no finished result."""

import json

import pytest

from perdure import Content, Message, Middleware, RunError, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import handoff
from support import agent, eventually, status_when, waiting


def calling(name, **arguments):
    return Reply(calls=[ToolCall(name, arguments)])


@tool(approval=True)
async def pay() -> str:
    return "Paid by Ada"


@tool
async def search() -> str:
    return "Found"


class Redact(Middleware):
    async def input(self, ctx, message):
        return Message(message.role, message.text.replace("Ada", "[name]"))

    async def tool(self, ctx, call, call_next):
        return (await call_next(call)).replace("Ada", "[name]")


async def approve(run):
    await run.approve((await waiting(run)).pending_approvals[0].call_id)


async def waits_for(run, name):
    reason = f"agent_unavailable: the agent {name!r}"
    await status_when(run, lambda status: reason in (status.waiting_for or ""))


async def attempts_fail(rig, run, count):
    """Wait until Temporal has offered the run's step this often."""

    handle = rig.temporal.get_workflow_handle(run.id)

    async def has_failed():
        pending = (await handle.describe()).raw_description.pending_activities
        return any(activity.attempt >= count for activity in pending)

    await eventually(has_failed)


@pytest.mark.slow
async def test_a_run_and_a_queued_turn_go_on_without_their_tools(rig):
    rig.provider.script = [calling("pay"), "Done", "Next"]
    handle, session = rig.client.agent("agent"), rig.task_queue
    choice = {"tool_choice": {"mode": "required", "required_function_name": "search"}}
    own = {"type": "function", "name": "locate"}
    async with rig.worker(agent(pay, optional_tools=[search])):
        run = await handle.start("Go", session=session, tools=["search", own])
        await waiting(run)
        turn = await handle.start(
            "Then", session=session, tools=["search"], options=choice, if_busy="queue"
        )
    async with rig.worker(agent(pay, tool(name="locate")(lambda: "Here"))):
        await approve(run)
        assert [(await each.result()).answer for each in (run, turn)] == ["Done", "Next"]
        missing, clash = (await run.status()).notices
        assert "no tool 'search'" in missing and "two tools named 'locate'" in clash
        with pytest.raises(RunError, match="offers no tool 'search'"):
            await handle.run("A new run", tools=["search"])
    _, second, third = rig.provider.requests
    assert (second.tool_results, second.tools) == (["Paid by Ada"], ["pay", "locate"])
    assert "tool_choice" not in third.body


@pytest.mark.slow
async def test_a_run_and_a_queued_turn_wait_for_their_agent(rig):
    rig.provider.script = [calling("pay"), "Done", "Next"]
    handle, session, other = rig.client.agent("agent"), rig.task_queue, agent(name="other")
    async with rig.worker(agent(pay)):
        run = await handle.start("Go", session=session)
        await waiting(run)
        turn = await handle.start("Then", session=session, if_busy="queue")
    async with rig.worker(other):
        await approve(run)
        await waits_for(run, "agent")
        await attempts_fail(rig, run, 3)
        with pytest.raises(RunError, match="unknown_agent"):
            await handle.run("A new run")
    async with rig.worker(agent(pay)):
        assert [(await each.result()).answer for each in (run, turn)] == ["Done", "Next"]
    assert rig.provider.requests[1].tool_results == ["Paid by Ada"]


@pytest.mark.slow
async def test_a_cancel_ends_the_wait_and_stores_no_unscreened_input(rig):
    rig.provider.script = [calling("pay"), "Next"]
    handle, session = rig.client.agent("agent"), rig.task_queue
    guarded = agent(pay, middleware=Redact())
    async with rig.worker(guarded):
        run = await handle.start("Go", session=session)
        await waiting(run)
        turn = await handle.start("Ada again", session=session, if_busy="queue")
    async with rig.worker(agent(name="other")):
        await approve(run)
        await waits_for(run, "agent")
        await run.send("I am Ada")
        await run.cancel()
        with pytest.raises(RunError, match="cancelled"):
            await run.result()
        await waits_for(turn, "agent")
        await attempts_fail(rig, turn, 6)  # That is more than a step may lose.
    async with rig.worker(guarded):
        assert (await turn.result()).answer == "Next"
    last = rig.provider.requests[-1]
    assert last.user_texts == ["Go", "[name] again"]
    assert last.tool_results == ["Error: The tool was not run."]


@pytest.mark.slow
async def test_a_call_waits_for_the_guards_of_the_agent_that_made_it(rig):
    rig.provider.script = [calling("transfer_to_billing"), calling("pay"), "Done"]
    billing = agent(pay, name="billing", middleware=Redact())
    async with rig.worker(agent(pay, handoff(billing))):
        run = await rig.client.agent("agent").start("Go")
        await waiting(run)
    async with rig.worker(agent(pay)):
        await approve(run)
        await waits_for(run, "billing")
    async with rig.worker(agent(pay), billing):
        await run.result()
    assert rig.provider.requests[-1].tool_results[-1] == "Paid by [name]"


@pytest.mark.slow
async def test_the_callers_agent_gets_the_result_that_a_removed_one_asked_for(rig):
    def script(request):
        if request.instructions == "clerk":
            return "Receipt 1" if request.tool_results else calling("pay")
        steps = [calling("transfer_to_billing"), calling("clerk", input="Pay")]
        return [*steps, request.user_texts[-1]][len(request.tool_results)]

    rig.provider.script = script
    clerk = agent(pay, name="clerk", instructions="clerk")
    async with rig.worker(agent(handoff(agent(clerk.as_tool(background=True), name="billing")))):
        run = await rig.client.agent("agent").start("Go")
        await waiting(run)
    async with rig.worker(agent(), clerk):
        await approve(run)
        assert "Receipt 1" in (await run.result()).answer
        status = await run.status()
    assert status.agent == "agent"
    assert "doesn't serve billing, so agent takes over" in status.notices[-1]


@pytest.mark.slow
async def test_a_parent_shows_that_its_sub_agent_waits_to_be_served(rig):
    rig.provider.script = [calling("clerk", input="Pay"), calling("pay"), "Receipt 1", "Done"]
    clerk = agent(pay, name="clerk")
    async with rig.worker(agent(clerk)):
        run = await rig.client.agent("agent").start("Go")
        await waiting(run)
    async with rig.worker(agent()):
        await approve(run)
        await waits_for(run, "clerk")
    # The name of the sub-agent's tool now belongs to a tool of another kind.
    async with rig.worker(agent(handoff(clerk, name="clerk"))):
        response = await run.result()
    assert rig.provider.requests[-1].tool_results == ["Receipt 1"]
    assert response.messages[-1].author_name == "agent"


@pytest.mark.slow
async def test_the_wait_for_an_agent_ends_at_max_seconds(rig):
    async with rig.worker():
        pass
    run = await rig.client.agent("agent").start("Go", limits={"max_seconds": 2})
    async with rig.worker(agent(name="other")):
        with pytest.raises(RunError, match="reached max_seconds"):
            await run.result()


async def test_a_background_tools_files_are_left_out_like_any_tools(rig):
    @tool(background=True)
    async def build():
        video = Content.from_data(b"film", "video/mp4", name="demo.mp4")
        return ["Built", video, Content.from_data(b"\x89PNG\r\n\x1a\n", "image/png")]

    class Rebuild(Middleware):
        async def input(self, ctx, message):
            return Message(message.role, message.contents)

    def script(request):
        if "image_url" in json.dumps(request.body):
            return Fault(400, message="The image is not valid.")
        return "Done" if request.tool_results else calling("build")

    handle = await rig.serve(script, agent(build, middleware=Rebuild()))
    assert (await handle.run("Go")).answer == "Done"
    refused, answered = (json.dumps(request.body) for request in rig.provider.requests[-2:])
    assert "[Left out: can't send the video/mp4 file" in refused
    assert "Built" in answered and "refused a file" in answered

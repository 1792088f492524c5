"""Sub-agents that ask much of their caller."""

import pytest

from perdure import PerdureError, tool
from perdure.testing import Reply, ToolCall
from perdure.tools import wait
from support import agent, waiting


@tool(approval=True)
async def publish() -> str:
    return "published"


def team(*tools):
    return agent(agent(*tools, name="helper", model="openai:helper").as_tool())


def scripted(replies):
    replies = iter(replies)

    def script(request):
        if request.model == "helper":
            return next(replies)
        if request.tool_results:
            return request.tool_results[0]
        return Reply(calls=[ToolCall("helper", {"input": "task"})])

    return script


async def test_every_approval_reaches_the_callers_stream(rig):
    script = scripted([Reply(calls=[ToolCall("publish") for _ in range(150)])])
    run = await (await rig.serve(script, team(publish))).start("Go")
    asked = []
    async for update in run.stream():
        if update.event and update.event.approval:
            asked.append(update.event.approval.call_id)
        if len(asked) == 150:
            break
    assert asked == [approval.call_id for approval in (await run.status()).pending_approvals]


@pytest.mark.slow
async def test_the_caller_refuses_an_edit_that_its_sub_agent_would(rig):
    item = {"type": "mcp_approval_request", "id": "m", "name": "delete", "arguments": "{}"}
    script = scripted([Reply(items=[{**item, "server_label": "crm"}]), "Deleted"])
    run = await (await rig.serve(script, team())).start("Go")
    await waiting(run)
    with pytest.raises(PerdureError, match="can't be edited"):
        await run.approve("0.m", arguments={"n": 2})
    await run.approve("0.m")
    assert (await run.result()).answer == "Deleted"


@pytest.mark.slow
async def test_a_sub_agent_that_polls_does_not_fill_its_callers_history(rig):
    naps = [Reply(calls=[ToolCall("wait", {"seconds": 0})]) for _ in range(30)]
    run = await (await rig.serve(scripted([*naps, "Ready"]), team(wait))).start("Go")
    assert (await run.result()).answer == "Ready"
    [history] = await rig.histories(run.id)
    signals = [
        e for e in history.events if e.HasField("workflow_execution_signaled_event_attributes")
    ]
    assert len(signals) < 40


@pytest.mark.slow
async def test_orders_with_an_unknown_limit_are_reported(rig):
    script = scripted([Reply(calls=[ToolCall("publish", id="p")]), "Done"])
    run = await (await rig.serve(script, team(publish))).start("Go")
    [child] = (await waiting(run)).sub_agents
    await rig.temporal.get_workflow_handle(child.id).signal("perdure.orders", {"budget": {"x": 1}})
    await run.approve("0.p")
    assert (await run.result()).answer == "Done"

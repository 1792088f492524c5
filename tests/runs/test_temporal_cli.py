"""A service needs nothing but Temporal."""

import asyncio
import json

import pytest

from perdure import tool
from perdure.testing import Reply, ToolCall, environment
from perdure.worker.dev_server import find_temporal
from support import agent, eventually


@pytest.fixture
def workflow(rig):
    async def workflow(*arguments):
        where = ("--address", rig.server.address, "--workflow-id", rig.task_queue, "-o", "json")
        command = (find_temporal(), "workflow", *arguments, *where)
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(*command, **pipes)
        output, errors = await process.communicate()
        if process.returncode:
            raise RuntimeError(errors.decode())
        return json.loads(output or "null")

    return workflow


@pytest.mark.slow
async def test_start_signal_query_and_result_with_the_temporal_command(rig, workflow):
    hold = asyncio.Event()
    await rig.serve([Reply("One moment.", hold=hold), "Both done."])
    start = '{"agent": "agent", "input": {"role": "user", "content": "Hi"}}'
    await workflow("start", "--type", "AgentRun", "-t", rig.task_queue, "--input", start)
    await rig.provider.wait_for(lambda: rig.provider.requests)
    await workflow("signal", "--name", "inject", "--input", '"And this"')
    [status] = (await workflow("query", "--name", "status"))["queryResult"]
    hold.set()
    result = (await workflow("result"))["result"]

    assert (status["state"], status["step"], status["queued"]) == ("running", 1, 1)
    assert (result["text"], result["answer"]) == ("One moment.Both done.", "Both done.")
    fields = {"text", "answer", "messages", "usage", "finish_reason", "head", "response_id"}
    assert result.keys() == fields


@pytest.mark.slow
async def test_approvals_and_answers_with_the_temporal_command(rig, workflow):
    @tool(external=True, approval=True)
    async def build() -> int: ...

    async def wait_for(field, call_id):
        async def is_listed():
            [status] = (await workflow("query", "--name", "status"))["queryResult"]
            return [call["call_id"] for call in status.get(field, [])] == [call_id]

        await eventually(is_listed)

    async def send(*how, **argument):
        return await workflow(*how, "--input", json.dumps(argument))

    calls = [ToolCall("build", id="a"), ToolCall("build", id="b"), ToolCall("locate", id="c")]
    await rig.serve([*(Reply(calls=[call]) for call in calls), "Done."], agent(build))
    start = ("start", "--type", "AgentRun", "-t", rig.task_queue)
    await send(*start, agent="agent", input="Go", tools=[{"type": "function", "name": "locate"}])
    await wait_for("pending_approvals", "a")
    await send("signal", "--name", "approve", call_id="a", approved=True, remember="run")
    await wait_for("pending_calls", "a")
    update = ("update", "execute", "--name", "respond")
    with pytest.raises(RuntimeError, match="valid integer"):
        await send(*update, call_id="a", result="green")
    assert (await send(*update, call_id="a", result=7))["result"] == {"call_id": "a"}
    await wait_for("pending_calls", "b")
    await send("signal", "--name", "respond", call_id="b", error="No runner")
    await wait_for("pending_calls", "c")
    await send("signal", "--name", "respond", call_id="c", result="Oslo")

    assert (await workflow("result"))["result"]["answer"] == "Done."
    assert rig.provider.requests[-1].tool_results == ["7", "Error: No runner", "Oslo"]


@pytest.mark.slow
async def test_the_environment_for_users_tests(temporal):
    def add(a: int, b: int) -> int:
        return a + b

    script = [Reply(calls=[ToolCall("add", {"a": 1, "b": 2})]), "Three."]
    async with environment([agent(add)], script, temporal=temporal.client) as env:
        assert (await env.client.agent("agent").run("1 + 2?")).answer == "Three."
        assert env.provider.requests[1].tool_results == ["3"]

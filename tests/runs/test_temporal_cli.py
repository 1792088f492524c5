"""A service needs nothing but Temporal."""

import asyncio
import json

from perdure.testing import Reply, ToolCall, environment
from perdure.worker.dev_server import find_temporal
from support import agent


async def test_start_signal_query_and_result_with_the_temporal_command(rig):
    async def workflow(*arguments):
        where = ("--address", rig.server.address, "--workflow-id", rig.task_queue, "-o", "json")
        command = (find_temporal(), "workflow", *arguments, *where)
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        assert process.returncode == 0
        return json.loads(output or "null")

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
    assert result.keys() == {"text", "answer", "messages", "usage", "finish_reason", "head"}


async def test_the_environment_for_users_tests(temporal):
    def add(a: int, b: int) -> int:
        return a + b

    script = [Reply(calls=[ToolCall("add", {"a": 1, "b": 2})]), "Three."]
    async with environment([agent(add)], script, temporal=temporal.client) as env:
        assert (await env.client.agent("agent").run("1 + 2?")).answer == "Three."
        assert env.provider.requests[1].tool_results == ["3"]

"""A background call goes on beside the conversation, and its result arrives as a message."""

import asyncio

from perdure import tool
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, eventually


async def test_the_model_goes_on_and_gets_the_result_later(rig):
    finished = asyncio.Event()

    @tool(background=True)
    async def build() -> str:
        await finished.wait()
        return "the build is green"

    script = [Reply(calls=[ToolCall("build", id="a")]), "Started", "It passed"]
    run = await (await rig.serve(script, agent(build))).start("Build")
    live = asyncio.create_task(collect(run.stream()))
    await eventually(lambda: len(rig.provider.requests) == 2)
    finished.set()
    response = await run.result()

    assert "the build is green" in rig.provider.requests[2].messages[-1].text
    assert response.text.endswith("It passed")
    assert_folds_to(await live, response)

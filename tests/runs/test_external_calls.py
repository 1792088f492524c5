"""An external call waits, without a worker, for an answer from outside."""

import asyncio

import pytest

from perdure import PerdureError, tool
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, events, waiting


@tool(external=True)
async def count_stock(item: str) -> int:
    """Ask the warehouse."""


async def test_the_first_right_answer_is_the_result(rig):
    script = [Reply(calls=[ToolCall("count_stock", {"item": "nails"}, id="a")]), "Done"]
    run = await (await rig.serve(script, agent(count_stock))).start("Count")
    live = asyncio.create_task(collect(run.stream()))
    (pending,) = (await waiting(run)).pending_calls
    assert (pending.call_id, pending.arguments) == ("a", {"item": "nails"})

    with pytest.raises(PerdureError, match="integer"):
        await run.respond("a", "many")
    await run.respond("a", 12)
    response = await run.result()

    assert rig.provider.requests[1].tool_results == ["12"]
    assert [event.call.call_id for event in events(await live, "pending_call")] == ["a"]
    assert_folds_to(await live, response)

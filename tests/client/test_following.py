"""The response so far, and a session's updates across its turns."""

import asyncio
from contextlib import aclosing

import pytest

from perdure import AgentResponse, AgentResponseUpdate, RunError
from perdure.client.run import ResponseStream
from perdure.models import transform_output_text
from perdure.protocol.content import TextContent
from perdure.testing import Fault, Reply
from support import MODEL, agent, assert_folds_to, on_both_stores, read_until


def is_end(update):
    return update.event and update.event.type == "end"


async def test_snapshots_drop_what_was_withdrawn_or_replaced(rig):
    cut, finish = asyncio.Event(), asyncio.Event()
    script = [Reply("part ial", hold=cut, fault="cut"), Reply("the whole answer", hold=finish)]
    handle = await rig.serve(script, agent(model=transform_output_text(MODEL, str.upper)))
    stream = handle.run("Hi", stream=True)
    snapshots = stream.snapshots()
    for text, hold in (("part ", cut), ("the ", finish)):
        await read_until(snapshots, lambda response: response.text == text)  # noqa: B023
        hold.set()
    *_, last = [response async for response in snapshots]
    assert last.text == "THE WHOLE ANSWER"
    assert last == (await stream.get_final_response()).model_copy(update={"head": None})


async def test_snapshots_show_a_withdrawal_before_they_raise(rig):
    handle, texts = await rig.serve([Reply("Half done", fault="stall")]), []
    stream = handle.run("Hi", stream=True)
    with pytest.raises(RunError, match="cancelled"):
        async for response in stream.snapshots():
            texts.append(response.text)
            if response.text == "Half done":
                await stream.run.cancel()
    assert texts[-2:] == ["Half done", ""]


@pytest.mark.parametrize("closes", [False, True])
async def test_a_burst_shares_snapshots_and_a_reader_can_leave_during_a_lull(closes):
    lull = asyncio.Event()

    async def updates():
        for _ in range(2000):
            yield AgentResponseUpdate(message_id="m", contents=[TextContent(text="a")])
        await lull.wait()

    async def response():
        return AgentResponse(value="final")

    stream = ResponseStream(updates(), response)
    seen = await read_until(stream.snapshots(), lambda response: len(response.text) == 2000)
    assert len(seen) < 1000
    await stream.close() if closes else lull.set()
    assert (await stream.get_final_response()).value == "final"


@pytest.mark.slow
@on_both_stores
@pytest.mark.parametrize("reader", ["client", "remote"])
async def test_a_follower_gets_every_turn_once_and_can_resume(rig, reader):
    handle, client = await rig.serve(["One", Fault(401), "Three"]), getattr(rig, reader)
    id = rig.task_queue
    async with aclosing(client.follow(id)) as live:
        waiting = asyncio.create_task(read_until(live, is_end))
        one = await handle.run("1", session=id)
        first = await waiting
        with pytest.raises(RunError):
            await handle.run("2", session=id)
        three = await handle.run("3", session=id)
        second, third = await read_until(live, is_end), await read_until(live, is_end)
    assert_folds_to(first, one)
    assert second[-1].event.kind != "completed"
    assert_folds_to(third, three)

    resumed = {None: third, 0: first, first[-1].offset: first[-1:], second[0].offset: second[1:]}
    for after, expected in resumed.items():
        async with aclosing(client.follow(id, after=after)) as updates:
            assert await read_until(updates, is_end) == expected

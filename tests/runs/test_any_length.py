"""A run of any length: history and workflow state don't grow with the transcript."""

import asyncio
import itertools

import pytest

from perdure import tool
from perdure.testing import Reply, ToolCall
from perdure.workflows.waiting import ROLLOVER_BYTES
from support import agent, assert_folds_to, collect


def size(history):
    return sum(event.ByteSize() for event in history.events)


@pytest.mark.slow
async def test_300_steps_of_20_kb_take_little_history(rig):
    @tool
    async def page(number: int) -> str:
        return f"{number:04} " * 4000

    steps = itertools.count()

    def script(request):
        rig.provider.requests[:-1] = []
        step = next(steps)
        return Reply(calls=[ToolCall("page", {"number": step})]) if step < 300 else "Done."

    run = await (await rig.serve(script, agent(page))).start("Read it all")
    updates, response = await asyncio.gather(collect(run.stream()), run.result())

    assert response.answer == "Done."
    assert len(response.messages) == 601
    assert [text[:4] for text in rig.provider.requests[-1].tool_results] == [
        f"{number:04}" for number in range(300)
    ]
    assert_folds_to(updates, response)
    histories = await rig.histories(run.id)
    assert len(histories) > 2
    assert sum(map(size, histories)) / 300 < 5000
    assert all(history.events[0].ByteSize() < 2000 for history in histories)


@pytest.mark.slow
async def test_a_10_mb_result_is_had_once_and_reaches_everybody(rig):
    calls = []

    @tool
    def dump() -> str:
        calls.append(1)
        return "é" + "x" * 10_000_000

    handle = await rig.serve([Reply(calls=[ToolCall("dump")]), "Read."], agent(dump))
    run = await handle.start("Dump")
    response = await run.result()

    assert calls == [1]
    assert len(rig.provider.requests[1].tool_results[0]) == 10_000_001
    assert len(response.messages[1].contents[0].result) == 10_000_001
    assert await rig.remote.get_run(run.id).result() == response
    plain = await rig.temporal.get_workflow_handle(run.id).result()
    assert (plain["answer"], plain["truncated"]) == ("Read.", ["messages"])


@pytest.mark.slow
async def test_an_answer_of_12000_tokens(rig):
    tokens = [f"w{number} " for number in range(12_000)]
    stream = (await rig.serve([Reply(tokens)])).run("Write", stream=True)

    assert "".join([update.text async for update in stream]) == "".join(tokens)
    assert (await stream.get_final_response()).text == "".join(tokens)


@pytest.mark.slow
async def test_large_signals_spill_to_the_store(rig):
    hold = asyncio.Event()
    run = await (await rig.serve([Reply("One moment", hold=hold), "Read."])).start("Wait")
    await rig.provider.wait_for(lambda: rig.provider.requests)
    texts = [letter * 800_000 for letter in "abcdefghijkl"] + ["m" * 1_990_000]
    for text in texts:
        await rig.remote.get_run(run.id).inject(text)
    hold.set()

    assert (await run.result()).answer == "Read."
    assert rig.provider.requests[1].user_texts == ["Wait", *texts]
    # How often the run rolls over depends on how fast the signals come.
    sizes = [sum(e.ByteSize() for e in history.events) for history in await rig.histories(run.id)]
    assert len(sizes) > 1 and max(sizes) < ROLLOVER_BYTES + 2_100_000


async def test_a_client_with_a_store_uploads_large_input(rig):
    handle = await rig.serve(["Ready.", "Read."])
    await handle.run("Hello")

    assert (await handle.run("x" * 5_000_000)).answer == "Read."
    assert rig.provider.requests[1].user_texts == ["x" * 5_000_000]

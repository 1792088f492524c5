import asyncio

import pytest

from perdure import PerdureError, RunError
from perdure.testing import Fault, Reply
from support import assert_folds_to, collect, eventually, read_until


async def test_closing_releases_the_subscription_and_the_run_goes_on(rig):
    hold = asyncio.Event()
    agent = await rig.serve([Reply("one two", hold=hold)])
    async with agent.run("Hi", stream=True) as stream:
        await read_until(stream, lambda update: update.text)
        assert rig.client._connection._endings
    await eventually(lambda: not rig.client._connection._endings)
    hold.set()
    assert (await stream.get_final_response()).text == "one two"
    assert len(rig.provider.requests) == 1


async def test_a_resumed_stream_gives_the_whole_response(rig):
    run = await (await rig.serve(["one two"])).start("Hi")
    updates = await collect(run.stream())
    resumed = run.stream(after=updates[-2].offset)
    assert [update.text async for update in resumed] == [""]
    assert (await resumed.get_final_response()).text == "one two"


async def test_a_buffered_stream_releases_no_withdrawn_text(rig):
    hold = asyncio.Event()
    agent = await rig.serve([Reply("wrong start", hold=hold, fault="cut"), "right answer"])
    run = await agent.start("Hi")
    async with run.stream() as live:
        await read_until(live, lambda update: "wrong" in update.text)
    hold.set()
    stream = run.stream().buffer_updates()
    updates = await collect(stream)
    assert [update.text for update in updates if update.text] == ["Hi", "right ", "answer"]
    assert_folds_to(updates, await stream.get_final_response())


async def test_a_failed_run_gives_its_error_and_no_partial_text(rig):
    agent = await rig.serve([Reply("half an", fault="cut"), Fault(401)])
    stream = agent.run("Hi", stream=True)
    for _ in range(2):
        with pytest.raises(RunError) as failure:
            await stream.get_final_response()
        assert failure.value.kind == "auth"


@pytest.mark.parametrize("client", ["client", "remote"])
async def test_each_run_of_a_session_has_its_own_response_id(rig, client):
    await rig.serve(["One", "Two"])
    for text in ("One", "Two"):
        run = await getattr(rig, client).agent("agent").start("Hi", session=rig.task_queue)
        updates, response = await collect(run.stream()), await run.result()
        workflow = rig.temporal.get_workflow_handle(run.id)
        first = (await workflow.describe()).run_id
        assert {update.response_id for update in updates} == {first}
        assert response.response_id == (await workflow.result())["response_id"] == first
        assert "".join(map(str, updates)) == f"Hi{text}"
        assert_folds_to(updates, response)


async def test_a_stream_has_its_run(rig):
    handle = await rig.serve([Reply("one two", hold=asyncio.Event())])
    stream = handle.run("Hi", stream=True)
    assert stream.run.id.startswith("agent-")
    # Either of these starts the run, and only one may.
    status, _ = await asyncio.gather(stream.run.status(), anext(stream))
    assert status.state == "running"
    assert stream.run.stream().run is stream.run
    await stream.run.cancel()
    with pytest.raises(RunError, match="cancelled"):
        await stream.get_final_response()


async def test_a_failed_runs_stream_does_not_end_before_its_updates_are_read(rig, timings):
    timings.relay_patience = 1
    rig.provider.script = [Fault(401)]
    async with rig.worker():
        run = await rig.client.agent("agent").start("Go")
        await collect(run.stream())
    with pytest.raises(PerdureError, match="unavailable"):
        await anext(aiter(rig.remote.get_run(run.id).stream()))

"""Following more runs than get a long poll: what it costs Temporal, and that each wait ends."""

import asyncio
import uuid
from collections import Counter
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError, RPCStatusCode

from perdure import Client, PerdureError, RunError, readers
from perdure.store import log
from perdure.temporal import closings
from perdure.testing import Reply
from servers import Nginx
from support import Rig, eventually, on_both_stores, read_until

NEVER = 3600


class Calls:
    """Counts the calls on a connection, and can refuse some."""

    def __init__(self, temporal):
        self.temporal, self.made, self.refused = temporal, Counter(), {}
        self.polled, self.most_polls = [], 0
        self._call = temporal.service_client._rpc_call
        temporal.service_client._rpc_call = self._count

    async def _count(self, rpc, req, **options):
        name = "long_poll" if getattr(req, "wait_new_event", False) else rpc
        self.made[name] += 1
        if name in self.refused:
            raise RPCError("refused", self.refused[name], b"")
        if name != "long_poll":
            return await self._call(rpc, req, **options)
        self.polled.append(req.execution.workflow_id)
        self.most_polls = max(self.most_polls, len(self.polled))
        try:
            return await self._call(rpc, req, **options)
        finally:
            self.polled.remove(req.execution.workflow_id)


@pytest.fixture
async def calls(rig, timings):
    timings.unserved = NEVER
    timings.few_waits, timings.long_polls = 1, 2
    timings.long_poll, timings.closing_sweep = 0.2, 0.05
    return Calls(await TemporalClient.connect(rig.server.address))


@pytest.fixture
async def client(rig, calls):
    async with Client(calls.temporal, task_queue=rig.task_queue, store=rig.store) as client:
        yield client


@pytest.fixture
async def background():
    """Starts tasks that end with the test."""
    tasks = []

    def start(work):
        tasks.append(task := asyncio.ensure_future(work))
        return task

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def delayed(client, count):
    return [await client.agent("agent").start("Hi", delay=timedelta(hours=1)) for _ in range(count)]


async def kind_of(wait):
    with pytest.raises(PerdureError) as raised:
        await wait
    return raised.value.kind


@pytest.mark.parametrize("index", ["in one batch", "in several", "forbidden", "stuck"])
async def test_a_termination_is_noticed_without_a_long_poll(
    rig, client, calls, background, monkeypatch, index
):
    async def nothing(*_):
        return set()

    if index == "in several":
        monkeypatch.setattr(closings, "BATCH", 2)
    elif index == "forbidden":
        calls.refused["count_workflow_executions"] = RPCStatusCode.PERMISSION_DENIED
    elif index == "stuck":
        monkeypatch.setattr(closings, "_not_running", nothing)
    runs = await delayed(client, 6)
    waits = [background(run.result()) for run in runs]
    await eventually(lambda: calls.most_polls and not calls.polled)
    await rig.temporal.get_workflow_handle(runs[2].id).terminate()
    assert await kind_of(waits.pop(2)) == "terminated"
    assert not any(wait.done() for wait in waits)
    assert calls.made["long_poll"] == 2


async def test_the_index_tells_what_has_just_closed(rig):
    closed, still_open = [await run._locate() for run in await delayed(rig.client, 2)]
    await rig.temporal.get_workflow_handle(closed.id).terminate()

    async def listed():
        found = await closings._closed_lately(rig.temporal)
        return closed.run in found and found

    assert still_open.run not in await eventually(listed)
    absent = str(uuid.uuid4())
    named = {closed.run, still_open.run, absent}
    assert await closings._not_running(rig.temporal, named) == {closed.run, absent}


async def test_a_sweep_costs_the_same_for_any_number_of_runs(client, calls, background):
    for run in await delayed(client, 12):
        background(run.result())
    await eventually(lambda: calls.made["count_workflow_executions"] >= 3 and not calls.polled)
    calls.made.clear()
    await eventually(lambda: calls.made["count_workflow_executions"] >= 5)
    assert calls.made.total() <= 2 * calls.made["count_workflow_executions"] + 1


@pytest.mark.slow
async def test_a_timeout_and_a_deletion_end_their_waits(rig, client, background, timings):
    timings.long_poll = 0
    deleted, *others = await delayed(client, 3)
    for run in others:
        background(run.result())
    request = {"agent": "agent", "input": "Hi"}
    late = await rig.start_json(request, execution_timeout=timedelta(seconds=1))
    waits = [background(run.result()) for run in (deleted, client.get_run(late.id))]
    await rig.serve([Reply("one two", hold=asyncio.Event())])
    await rig.temporal.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(
            namespace=rig.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=deleted.id),
        )
    )
    assert await kind_of(waits[0]) in ("terminated", "pruned")
    assert await kind_of(waits[1]) == "timed_out"


@on_both_stores
async def test_the_store_tells_of_an_answer_and_of_a_turns_start(
    rig, client, calls, background, timings
):
    timings.closing_sweep, timings.long_poll = NEVER, NEVER
    first, second = asyncio.Event(), asyncio.Event()
    await rig.serve([Reply("one two", hold=first), Reply("three four", hold=second)])
    agent, session = client.agent("agent"), str(uuid.uuid4())
    run = await agent.start("Hi", session=session)
    turn = await agent.start("Again", session=session, if_busy="queue")
    results = [background(each.result()) for each in (run, turn)]
    await eventually(lambda: len(calls.polled) == 2)
    newer = await delayed(client, 2)
    for each in newer:
        background(each.result())
    await eventually(lambda: set(calls.polled) == {each.id for each in newer})
    first.set()
    assert (await results[0]).text == "one two"
    second.set()
    assert (await results[1]).text == "three four"
    assert not calls.made["count_workflow_executions"]


async def test_a_result_is_read_in_a_namespace_that_has_no_long_poll_left(rig, client, calls):
    await (run := await (await rig.serve(["one"])).start("Hi")).result()
    calls.refused["long_poll"] = RPCStatusCode.RESOURCE_EXHAUSTED
    assert (await client.get_run(run.id).result()).text == "one"


async def test_streams_without_a_store_end_when_no_read_may_be_held(
    rig, calls, background, monkeypatch, timings
):
    monkeypatch.setattr(readers, "MAX_HELD_READS", 0)
    monkeypatch.setattr(readers, "MAX_QUIET_HELD_READS", 0)
    remote = Client(calls.temporal, task_queue=rig.task_queue, store=False)
    [waiting] = await delayed(remote, 1)
    unbegun = background(waiting.stream().get_final_response())
    await rig.serve(["one two", "three"])
    agent, session = remote.agent("agent"), str(uuid.uuid4())
    stream = agent.run("Hi", session=session, stream=True)
    assert "".join([update.text async for update in stream]) == "one two"
    following = remote.follow(session)
    await read_until(following, lambda update: update.event and update.event.type == "end")
    later = background(read_until(following, lambda update: update.text == "three"))
    await agent.run("Again", session=session)
    await later
    await following.aclose()
    assert not unbegun.done()
    await rig.temporal.get_workflow_handle(waiting.id).terminate()
    assert await kind_of(unbegun) == "terminated"


async def test_streams_of_runs_that_have_not_begun_ask_a_worker_once(
    rig, client, calls, background, monkeypatch
):
    monkeypatch.setattr("perdure.client.connection.OPENING_SECONDS", 0)
    await rig.serve([])
    runs = await delayed(client, 4)
    streams = [background(run.stream().get_final_response()) for run in runs]
    await eventually(lambda: client._connection._relays[rig.task_queue].store)
    for run, stream in zip(runs, streams, strict=True):
        await rig.temporal.get_workflow_handle(run.id).terminate()
        with pytest.raises(RunError, match="terminated"):
            await stream
    assert calls.made["execute_multi_operation"] == 1


async def test_a_quiet_log_among_many_still_wakes_its_reader(rig, monkeypatch):
    for name, value in (("MANY_LOGS", 0), ("QUIET_SECONDS", 0), ("SECONDS_PER_QUIET_LOG", 0.2)):
        monkeypatch.setattr(log, name, value)
    hold = asyncio.Event()
    agent = await rig.serve(
        [Reply("one two", hold=hold), Reply("three four", hold=asyncio.Event())]
    )
    async with agent.run("Hi", stream=True) as stream:
        await read_until(stream, lambda update: update.text)
        await stream.run.send("Go on")
        hold.set()
        # The run stays open, so only the listener can bring this.
        updates = await read_until(stream, lambda update: "three" in update.text)
        assert "Go on" in [update.text for update in updates]


@pytest.mark.slow
async def test_behind_nginx_a_client_that_follows_many_runs_starts_another(
    temporal, store_url, tmp_path, monkeypatch, background
):
    async with (
        Nginx(temporal.address, tmp_path) as nginx,
        Rig(nginx, f"queue-{uuid.uuid4()}", store_url, tmp_path) as rig,
    ):
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        agent, calls = await rig.serve(["one"]), Calls(nginx.client)
        waits = [background(run.result()) for run in await delayed(rig.client, 140)]
        await eventually(lambda: calls.polled)
        assert (await agent.run("Hi")).text == "one"
        assert calls.most_polls < 64
        assert not any(wait.done() for wait in waits)
        for wait in waits:
            wait.cancel()

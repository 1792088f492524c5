"""A call reaches its own run: in a crowd, through rollovers and resets, and no later one."""

import asyncio
import uuid
from contextlib import nullcontext

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import Client, PerdureError, RunError, tool
from perdure.client.delivery import UPDATES_IN_FLIGHT, Lane
from perdure.protocol.requests import Injection
from perdure.testing import Reply, ToolCall
from perdure.worker.dev_server import DYNAMIC_CONFIG, dev_server
from support import Rig, agent, paused, waiting

ASK = Reply(calls=[ToolCall("ask", id="a")])


@tool(approval=True)
async def ask() -> str:
    return "yes"


@pytest.fixture
def frequent_rollovers(timings):
    timings.rollover_events = 40


async def check_crowd(rig, *, clients, senders, each):
    """Each sender sends its messages in turn, by update or by signal, while one asks for status."""
    run = await (await rig.serve([ASK, "Done"], agent(ask))).start("Hi")
    await waiting(run)
    handles = [Client(rig.temporal, store=False).get_run(run.id) for _ in range(clients)]

    async def send(sender):
        handle = handles[sender % clients]
        for number in range(each):
            await (handle.send if sender else handle.inject)(f"{sender} {number}")

    sending = asyncio.gather(*map(send, range(senders)))
    while not sending.done():
        assert (await run.status()).state == "waiting"
    await sending
    await run.approve("a")
    await run.result()
    heard = [text.split() for text in rig.provider.requests[-1].user_texts[1:]]
    for sender in range(senders):
        assert [int(number) for who, number in heard if int(who) == sender] == list(range(each))
    return run


@pytest.mark.slow
async def test_three_hundred_sends_at_once_all_arrive(rig):
    await check_crowd(rig, clients=1, senders=301, each=1)


@pytest.mark.slow
async def test_clients_that_share_a_run_ride_through_its_rollovers(rig, frequent_rollovers):
    run = await check_crowd(rig, clients=3, senders=24, each=4)
    assert len(await rig.histories(run.id)) > 2


@pytest.mark.slow
async def test_calls_outlast_the_caps_of_one_execution(tmp_path, monkeypatch):
    monkeypatch.setitem(DYNAMIC_CONFIG, "history.maxTotalUpdates", "10")
    store = f"sqlite:///{tmp_path}/store.db"
    async with dev_server() as server, Rig(server, str(uuid.uuid4()), store, tmp_path) as rig:
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        await check_crowd(rig, clients=1, senders=9, each=4)


@pytest.mark.slow
async def test_without_a_worker_a_crowd_of_sends_fails_together(rig, timings):
    timings.run_answer = 1
    run = await rig.client.agent("agent").start("Hi")
    errors = await asyncio.gather(*(run.send("x") for _ in range(2000)), return_exceptions=True)
    assert {error.kind for error in errors} == {"unavailable"}


@pytest.mark.slow
async def test_orders_arrive_while_a_run_rolls_over(rig, frequent_rollovers):
    run = await (await rig.serve([ASK], agent(ask))).start("Hi")
    await waiting(run)

    async def amid_sends(order):
        await asyncio.gather(order, *(run.send("x") for _ in range(4)))

    while len(await rig.histories(run.id)) < 4:
        await amid_sends(run.pause())
        await paused(run)
        await amid_sends(run.resume())
        await waiting(run)
    await run.cancel()
    with pytest.raises(RunError, match="cancelled"):
        await run.result()


async def test_a_finished_turn_has_no_say_in_the_next(rig, frequent_rollovers):
    handle = await rig.serve([ASK, "One", ASK, "Two"], agent(ask))
    first = await handle.start("Hi", session=rig.task_queue)
    await waiting(first)
    while len(await rig.histories(first.id)) < 2:
        await first.send("More")
    await first.approve("a")
    await first.result()
    ended = await first.status()
    second = await handle.start("Again", session=rig.task_queue)
    [call] = (await waiting(second)).pending_approvals

    assert (await first.status(), ended.state) == (ended, "completed")
    decisions = (first.approve(call.call_id), first.deny(call.call_id))
    for order in (*decisions, first.pause(), first.resume(), first.cancel()):
        with pytest.raises(PerdureError, match="run_ended"):
            await order
    await first.inject("By signal")
    await first.send("By update")
    status = await second.status()
    assert (status.state, status.queued) == ("waiting", 2)
    await second.approve(call.call_id)
    assert (await second.result()).answer == "Two"
    await second.cancel()  # It is too late, which is no error.


async def test_a_handle_stays_with_its_run_through_a_reset(rig):
    def script(request):
        return "Done" if request.tool_results else ASK

    handle = await rig.serve(script, agent(ask))
    run = await handle.start("Hi", session=rig.task_queue)
    await waiting(run)
    [history] = await rig.histories(run.id)
    completed = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    await rig.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=rig.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run.id),
            workflow_task_finish_event_id=next(
                event.event_id for event in history.events if event.event_type == completed
            ),
            request_id=run.id,
        )
    )
    [asked] = (await waiting(run)).pending_approvals
    await run.pause()
    await paused(run)
    await run.resume()
    await run.approve(asked.call_id)
    await rig.client.get_run(run.id).result()
    await handle.run("Again", session=rig.task_queue)
    status = await run.status()
    assert (status.state, status.step) == ("completed", 2)


async def test_calls_go_one_at_a_time_once_temporal_has_turned_one_away():
    lane, in_flight, retried = Lane("run"), set(), []

    async def send(number):
        tries = []

        async def call(timeout):
            tries.append(timeout)
            in_flight.add(number)
            await asyncio.sleep(0)
            crowd = len(in_flight)
            in_flight.remove(number)
            if number < UPDATES_IN_FLIGHT and len(tries) == 1:
                raise PerdureError("unavailable", "too many updates are in flight")
            retried.append(crowd)

        await lane.deliver(call)

    await asyncio.gather(*map(send, range(20)))
    assert retried == [1] * 20


async def test_calls_go_together_again_a_while_after_a_timeout(timings):
    timings.crowded_lane = 0
    lane, tries, together = Lane("run"), [], asyncio.Barrier(UPDATES_IN_FLIGHT)

    async def times_out_once(timeout):
        tries.append(timeout)
        if len(tries) == 1:
            raise PerdureError("unavailable", "timed out")

    await lane.deliver(times_out_once)
    calls = [lane.deliver(lambda timeout: together.wait()) for _ in range(UPDATES_IN_FLIGHT)]
    places = await asyncio.wait_for(asyncio.gather(*calls), 10)
    assert sorted(places) == list(range(UPDATES_IN_FLIGHT))


@pytest.mark.parametrize(
    ("kinds", "is_kept"), [(["run_ended"], False), (["unavailable", "run_ended"], True)]
)
async def test_an_upload_stays_if_the_ended_run_may_have_taken_it(rig, kinds, is_kept):
    connection, answers = rig.client._connection, iter(kinds)
    uploads = (await connection.require_store(create=True)).uploads
    key = connection.conversation(rig.task_queue)
    stored = await uploads.save(key, [Injection(input="Hi")], private=True)

    async def call(timeout):
        raise PerdureError(next(answers), "no")

    async def goes_on():
        return False

    with pytest.raises(PerdureError) as raised:
        async with connection.sending(rig.task_queue, Injection(input=stored)):
            await Lane(rig.task_queue).deliver(call, goes_on)
    assert raised.value.kind == "run_ended"
    with nullcontext() if is_kept else pytest.raises(PerdureError, match="lacks an input"):
        assert (await uploads.read(key, stored)).injections


async def test_the_clients_of_a_process_stay_within_temporals_limit_together(rig, monkeypatch):
    run = await (await rig.serve([ASK], agent(ask))).start("Hi")
    await waiting(run)
    service, in_flight, crowds = rig.temporal.workflow_service, set(), []
    update = service.update_workflow_execution

    async def counted(request, **options):
        in_flight.add(id(request))
        crowds.append(len(in_flight))
        try:
            return await update(request, **options)
        finally:
            in_flight.remove(id(request))

    monkeypatch.setattr(service, "update_workflow_execution", counted)
    handles = [Client(rig.temporal, store=False).get_run(run.id) for _ in range(30)]
    receipts = await asyncio.gather(*(handle.send("x") for handle in handles))
    assert sorted(receipt.queued for receipt in receipts) == list(range(1, 31))
    assert max(crowds) <= UPDATES_IN_FLIGHT

"""A backlog of signals costs its workflow task little, and arrives once and in order."""

import asyncio

import pytest
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.common import RawValue
from temporalio.worker import Replayer

from perdure import tool
from perdure.protocol.payloads import pack
from perdure.testing import Reply, ToolCall
from perdure.tools import ask_user
from perdure.workflows import state
from perdure.workflows.bursts import bundle_signals, signals_in
from perdure.workflows.run import AgentRun
from runs.test_rollovers import user_texts
from support import agent, eventually, kill, status_when


def signals_of(job):
    signal = job.signal_workflow
    return signals_in(signal.signal_name, [RawValue(payload) for payload in signal.input])


@pytest.mark.parametrize(
    ("names", "tasks"),
    [
        (["inject"] * 3, 3),
        (["inject"] * 9950, 1),
        (["inject", "pause", "misspelt"] * 100, 1),
        (["inject"] * 200 + ["approve", "respond"] + ["inject"] * 200, 4),
        (["approve", "respond"] * 4975, 251),
    ],
)
def test_a_backlog_takes_few_tasks_and_keeps_its_order(names, tasks):
    sent = [(name, [pack(number)] * (number % 3)) for number, name in enumerate(names)]
    act = WorkflowActivation()
    for name, arguments in sent:
        signal = act.jobs.add().signal_workflow
        signal.signal_name = name
        signal.input.extend(argument.payload for argument in arguments)
    act.jobs.add().cancel_workflow.reason = "enough"

    bundle_signals(act)

    *jobs, cancel = act.jobs
    assert (len(jobs), cancel.cancel_workflow.reason) == (tasks, "enough")
    assert [signal for job in jobs for signal in signals_of(job)] == sent


def test_replies_keep_their_tasks_in_a_history_that_did_not_put_them_off():
    act = WorkflowActivation(is_replaying=True)
    for _ in range(300):
        act.jobs.add().signal_workflow.signal_name = "approve"
    bundle_signals(act)
    assert len(act.jobs) == 300


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_a_burst_of_replies_is_handled_in_order_over_several_tasks(
    rig, timings, is_cancelled
):
    served = agent(tool(lambda: "paid", name="pay", approval=True), ask_user)
    calls = [ToolCall("pay", id="pay"), ToolCall("ask_user", {"question": "Which?"}, "ask")]
    rig.provider.script = [Reply(calls=calls), "Done"]
    async with rig.worker(served):
        run = await rig.client.agent("agent").start("Go")
        await status_when(run, lambda status: status.pending_calls)
    timings.rollover_messages = 2
    handle = rig.temporal.get_workflow_handle(run.id)
    for id, approved in [*[("stale", True)] * 5, ("pay", True), ("pay", False)]:
        await handle.signal("approve", {"call_id": id, "approved": approved})
    for result in ("first", "second"):
        await handle.signal("respond", {"call_id": "ask", "result": result})
    if is_cancelled:
        await handle.cancel()

    async with rig.worker(served):
        end = "cancelled" if is_cancelled else "completed"
        await status_when(run, lambda status: status.state == end)
    histories = await rig.histories(run.id)
    if not is_cancelled:
        assert rig.provider.requests[-1].tool_results == ["paid", "first"]
        assert str(histories[0].events).count("handle a burst of replies") == 3
    for history in histories:  # This replays without bundles.
        await Replayer(workflows=[AgentRun]).replay_workflow(history)


async def test_the_open_calls_are_not_searched_for_each_message_of_a_burst(
    rig, timings, monkeypatch
):
    timings.rollover_messages, searches = 2, []
    monkeypatch.setattr(state.RunState, "askers", lambda _: searches.append(1) or [])
    run = await rig.client.agent("agent").start("Go")
    sent = [f"note {number}" for number in range(20)]
    for text in sent:
        await rig.temporal.get_workflow_handle(run.id).signal("inject", text)
    await rig.serve(lambda request: "Done")
    await run.result()
    assert await user_texts(run) == ["Go", *sent]
    assert len(searches) < 10


@pytest.mark.slow
async def test_a_full_backlog_arrives_although_its_worker_is_killed(rig):
    rig.provider.script = lambda request: "Done"
    run = await rig.client.agent("agent").start("Go")
    handle = rig.temporal.get_workflow_handle(run.id)
    first = (await handle.describe()).run_id
    senders = [[f"{sender} {number}" for number in range(995)] for sender in range(10)]

    async def send(texts):
        for text in texts:
            await handle.signal("inject", {"input": text, "id": text})

    async def has_rolled_over():
        return (await handle.describe()).run_id != first

    await asyncio.gather(*map(send, senders))
    worker = await rig.spawn()
    await eventually(has_rolled_over)
    await kill(worker)
    await rig.spawn()
    await run.result()

    _, *texts = await user_texts(run)
    by_sender = sorted(texts, key=lambda text: text.split()[0])
    is_whole = by_sender == [text for sent in senders for text in sent]
    assert is_whole
    failures = [
        event.workflow_task_failed_event_attributes.failure.message
        for history in await rig.histories(run.id)
        for event in history.events
    ]
    assert not any("deadlock" in failure for failure in failures)

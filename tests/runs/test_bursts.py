"""A backlog of signals costs its workflow task little, and arrives once and in order."""

import asyncio

import pytest
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.common import RawValue

from perdure.protocol.payloads import pack
from perdure.workflows import state
from perdure.workflows.bursts import bundle_signals, signals_in
from runs.test_rollovers import user_texts
from support import eventually, kill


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

"""What becomes of a turn whose session has a run going."""

import asyncio
import json
import sys
from contextlib import suppress

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.worker import Replayer

from forgetting import temporal  # noqa: F401
from perdure import PerdureError, RunContext, RunError, tool
from perdure.temporal.executions import describe as describe_workflow
from perdure.testing import Fault, Reply, ToolCall
from perdure.workflows import queue
from support import agent, assert_folds_to, collect, eventually, status_when


@tool(approval=True)
def refund() -> str:
    return "refunded"


def describe(context: RunContext) -> str:
    return json.dumps([context.context, dict(context.labels)])


def echo(request):
    """Repeat the newest message, or do what it says."""
    said = request.messages[-1].text[:20]
    if said == "hold":
        return Reply(calls=[ToolCall("refund")])
    return Fault(401) if said == "fail" else f"to {said}"


async def held(rig):
    """A session whose run waits for an approval."""
    handle = await rig.serve(echo, agent(refund), agent(name="viewer", instructions=describe))
    run = await handle.start("hold", session=rig.task_queue, context={"role": "admin"})
    status = await status_when(run, lambda status: status.pending_approvals)
    return handle, run, status.pending_approvals[0].call_id


async def is_deleted(rig, session):
    with suppress(PerdureError):  # The queue may still be closing.
        await rig.client.delete(session, histories=True)
        return True


async def is_erased(rig, id):
    return await describe_workflow(rig.temporal, id) is None


async def questions(run):
    return [message.text for message in await run.transcript() if message.role == "user"]


@pytest.mark.slow
async def test_a_queued_turn_has_its_own_agent_settings_result_and_stream(rig):
    handle, first, call_id = await held(rig)
    with pytest.raises(PerdureError, match="already_running"):
        await handle.start("refused", session=first.id, if_busy="reject")
    viewer = rig.remote.agent("viewer")
    settings = {"context": {"role": "viewer"}, "labels": {"team": "b"}, "if_busy": "queue"}
    second = await viewer.start("second", session=first.id, input_id="a/2", **settings)
    assert (second.id, second.joined, (await second.status()).state) == (first.id, False, "queued")
    updates = asyncio.create_task(collect(rig.client.get_run(second.turn_id).stream()))

    await first.approve(call_id)
    assert (await first.result()).answer == "to refunded"
    response = await second.result()
    assert response.text == "to second"
    assert_folds_to(await updates, response)
    assert (await second.status()).agent == "viewer"
    assert json.loads(rig.provider.requests[-1].instructions) == [
        {"role": "viewer"},
        {"team": "b"},
    ]

    resent = await viewer.start("second", session=first.id, input_id="a/2", **settings)
    assert await resent.result() == response
    for if_busy in ("queue", "reject"):
        stream = handle.run(if_busy, session=first.id, if_busy=if_busy, stream=True)
        assert "".join(update.text for update in await collect(stream)) == f"to {if_busy}"
    assert await questions(first) == ["hold", "second", "queue", "reject"]

    await eventually(lambda: is_deleted(rig, first.id))
    await eventually(lambda: is_erased(rig, second.turn_id))


@pytest.mark.slow
async def test_turns_need_no_worker_and_keep_their_order_through_failures_and_rollovers(
    rig, timings
):
    timings.rollover_events = 25
    handle, session = rig.client.agent("agent"), rig.task_queue
    texts = ["one", "fail", "withdrawn", "x" * 2_500_000, "terminated", "two", "three"]
    runs = [await handle.start(text, session=session, if_busy="queue") for text in texts]
    await runs[2].cancel()
    await rig.temporal.get_workflow_handle(runs[4].turn_id).terminate()

    await rig.serve(echo)
    assert (await runs[-1].result()).text == "to three"
    states = [(await run.status()).state for run in runs]
    assert states[:5] == ["completed", "failed", "cancelled", "completed", "terminated"]
    assert (await collect(runs[2].stream()))[-1].event.kind == "cancelled"
    assert await questions(runs[0]) == [texts[index] for index in (0, 1, 3, 5, 6)]

    histories = await rig.histories(f"perdure-queue/{session}")
    assert len(histories) > 1
    for history in histories + await rig.histories(runs[-1].turn_id):
        replayer = Replayer(workflows=[queue.AgentRunQueue, queue.AgentRunTurn])
        await replayer.replay_workflow(history)


@pytest.mark.slow
@pytest.mark.parametrize("end", ["cancel", "terminate"])
async def test_plain_json_queues_behind_a_run_that_is_stopped(rig, monkeypatch, end):
    monkeypatch.setattr(queue, "MAX_QUEUED_TURNS", 1)
    _, first, _ = await held(rig)

    async def send(name, **request):
        turn = {"session": first.id, "request": request}
        return await rig.temporal.start_workflow(
            "AgentRunTurn", turn, id=f"{first.id}-{name}", task_queue=rig.task_queue
        )

    turn = await send("next", agent="agent", input="next")
    await rig.temporal.start_workflow(
        "AgentRunQueue",
        {"session": first.id},
        id=f"perdure-queue/{first.id}",
        task_queue=rig.task_queue,
        start_signal="enqueue",
        start_signal_args=[{"id": turn.id}],
    )
    await rig.temporal.get_workflow_handle(f"perdure-queue/{first.id}").signal(
        "enqueue", args=[1, 2]
    )
    for kind, request in {"queue_full": {}, "invalid_input": {"inptu": "Hi"}}.items():
        with pytest.raises(WorkflowFailureError) as refusal:
            await (await send(kind, agent="agent", **request)).result()
        assert refusal.value.cause.type == kind

    await getattr(rig.temporal.get_workflow_handle(first.id), end)()
    started = await turn.result()
    run = rig.temporal.get_workflow_handle(started["id"], run_id=started["run_id"])
    assert (await run.result())["text"] == "to next"


@pytest.mark.slow
async def test_a_cancel_reaches_the_turns_own_run_whenever_it_comes(rig):
    handle = await rig.serve(echo, agent(refund))

    async def cancel_after(seconds):
        run = await handle.start("hold", session=f"{rig.task_queue}-{seconds}", if_busy="queue")
        await asyncio.sleep(seconds)
        await run.cancel()
        with pytest.raises(RunError, match="cancelled"):
            await run.result()

    await asyncio.gather(*(cancel_after(number / 10) for number in range(8)))


@pytest.mark.slow
async def test_the_command_queues_and_rejects(rig):
    _, first, call_id = await held(rig)

    async def perdure(*arguments):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        command = (sys.executable, "-m", "perdure", *arguments)
        process = await asyncio.create_subprocess_exec(*command, env=rig.env, **pipes)
        return (await process.communicate())[0].decode()

    start = ("run", "agent", "later", "--session", first.id, "--detach", "--if-busy")
    refusal, turn_id = await asyncio.gather(perdure(*start, "reject"), perdure(*start, "queue"))
    assert "is still going" in refusal
    await first.approve(call_id)
    assert "to later" in await perdure("watch", turn_id.strip())


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"session": "s", "if_busy": "wait"}, "join, queue or reject"),
        ({"if_busy": "queue"}, "needs a session"),
        ({"session": "s" * 901, "if_busy": "queue"}, "900 bytes"),
        ({"session": 5, "if_busy": "queue"}, "printable text"),
        ({"session": "s", "if_busy": "queue", "input_id": "\ud800" * 999}, "input_id"),
        ({"id": "perdure-queue/s"}, "Perdure uses"),
    ],
)
async def test_mistakes_are_named(rig, settings, problem):
    with pytest.raises(PerdureError, match=f"invalid_input.*{problem}"):
        await rig.client.agent("agent").start("Hi", **settings)

"""Runs whose histories are saved. Each names its workflow after its queue, or returns an id."""

import asyncio

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from compatibility.histories import family
from perdure import Middleware, a2a_tool, tool
from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.testing import Fault, Reply, ToolCall
from perdure.timings import TIMINGS
from perdure.tools import ask_user
from perdure.tools import wait as wait_tool
from perdure.worker import Webhook
from perdure.workspace import Workspace
from support import agent, collect, eventually, paused, status_when, waiting
from worker.receiver import receiving

SUGGEST_ROLLOVER_AT = 100
"""Events. The recording server suggests it early, which keeps the histories small."""


@tool(retry_safe=True)
async def lookup(order: int = 7) -> str:
    return f"Order {order} has shipped. " * 20


@tool(approval=True)
async def refund(order: int = 7) -> str:
    return "Refunded"


@tool
async def broken() -> str:
    raise RuntimeError("out of order")


def calling(*names, **arguments):
    return Reply(calls=[ToolCall(name, arguments) for name in names])


async def start(rig, script, *tools, **settings):
    return await (await rig.serve(script, agent(*tools, **settings))).start("Go", id=rig.task_queue)


async def approve(run):
    await run.approve((await waiting(run)).pending_approvals[0].call_id, by="support")


async def tools(rig):
    await start(rig, [calling("lookup", "broken", "unknown"), "Done."], lookup, broken)


async def retry(rig):
    await start(rig, [Fault(503), Reply("Half an", fault="cut"), "Done."])


async def failure(rig):
    await start(rig, [Fault(401)])


async def steering(rig):
    run = await start(rig, [Reply("Let me think", hold=asyncio.Event()), "Done.", "That too."])
    await eventually(lambda: rig.provider.requests)
    await rig.temporal.get_workflow_handle(run.id).signal("misspelt")
    await run.send("Afterwards", mode="queue")
    await run.inject("Stop", mode="interrupt")


async def approval(rig):
    run = await start(rig, [calling("refund", "refund"), "Done."], refund)
    first, second = (await waiting(run)).pending_approvals
    await run.approve(first.call_id, arguments={"order": 8})
    denial = {"call_id": second.call_id, "approved": False}
    await rig.temporal.get_workflow_handle(run.id).signal("approve", denial)


async def answers(rig):
    asking = calling("ask_user", "ask_user", "ask_user", question="Which order?")
    run = await start(rig, [asking, "Done."], ask_user)
    status = await status_when(run, lambda status: len(status.pending_calls) == 3)
    first, second, _ = (call.call_id for call in status.pending_calls)
    await run.respond(first, 7)
    failure = {"call_id": second, "error": "Nobody knows"}
    await rig.temporal.get_workflow_handle(run.id).signal("respond", failure)
    await run.send("The latest one")


async def pause(rig):
    script = [Fault(429, "insufficient_quota"), calling("refund"), "Done."]
    run = await start(rig, script, refund, on_failure="pause")
    await paused(run)
    await run.resume(options={"model": "openai-chat:other"}, limits={"max_seconds": 600})
    [asked] = (await waiting(run)).pending_approvals
    await run.pause()
    await run.approve(asked.call_id)
    await paused(run)
    await run.resume()


async def rollover(rig):
    run = await start(rig, [calling("refund"), "Done."], refund)
    await waiting(run)
    for number in range(SUGGEST_ROLLOVER_AT // 3):
        await run.send(f"Note {number}")
    await approve(run)
    await run.result()
    assert len(await rig.histories(run.id)) > 1


async def cancel(rig):
    run = await start(rig, [Reply("Let me think", hold=asyncio.Event())])
    await eventually(lambda: rig.provider.requests)
    await run.inject("One more thing")
    await run.cancel()


async def sub_agent(rig):
    script = [calling("helper", input="Refund it"), calling("lookup"), "Shipped.", "Done."]
    await approve(await start(rig, script, agent(refund, name="helper").as_tool()))


async def wait(rig):
    run = await start(rig, [calling("wait", seconds=0.1), calling("wait", seconds=9e3)], wait_tool)
    await status_when(run, lambda status: (status.state, status.step) == ("sleeping", 2))
    await run.cancel()


async def compaction(rig):
    turns = [*[calling("lookup")] * 3, Fault(400, "context_length_exceeded"), "Done."]
    run = await start(rig, lambda request: turns.pop(0) if request.tools else "Summary.", lookup)
    await run.result()
    assert any(message.is_summary for message in await run.transcript())


async def notifications(rig):
    async with receiving() as receiver:
        webhook = Webhook(receiver.url, "whsec_" + "A" * 32)
        handle = await rig.serve([calling("refund"), "Done."], agent(refund), webhook=webhook)
        await approve(await handle.start("Go", id=rig.task_queue))
        await family(rig, rig.task_queue)
        assert len(receiver.posts) == 2


async def reader(rig):
    await start(rig, ["Done."])
    await collect(rig.remote.get_run(rig.task_queue).stream())
    query = "WorkflowType = 'AgentRunReader'"

    async def readers():
        return [found.id async for found in rig.temporal.list_workflows(query)]

    return (await eventually(readers))[0]


async def queue(rig):
    handle = await rig.serve([calling("refund"), "Done.", "Next."], agent(refund))
    run = await handle.start("Go", session=rig.task_queue)
    await waiting(run)
    turn = {"session": run.id, "request": {"agent": "agent", "input": "And then?"}}
    queued = await rig.temporal.start_workflow(
        "AgentRunTurn", turn, id=f"{run.id}-turn", task_queue=rig.task_queue
    )

    async def has_queue():
        return (await queued.describe()).raw_description.pending_children

    await eventually(has_queue)
    await approve(run)
    return queued.id


async def resend(rig):
    script = [calling("wait", seconds=9e3), "Done."]
    handle = await rig.serve(script, agent(wait_tool))
    run = await handle.start("Go", session=rig.task_queue, input_id="first")
    await status_when(run, lambda status: status.state == "sleeping")
    await run.send("Go", mode="interrupt", id="first")
    await run.send("Wake up", mode="interrupt", id="second")


async def second_request(rig):
    class NextOrder(Middleware):
        async def tool(self, ctx, call, call_next):
            return await call_next(call.model_copy(update={"arguments": {"order": 8}}))

    run = await start(rig, [calling("refund"), "Done."], refund, middleware=NextOrder())
    await approve(run)
    await status_when(run, lambda status: status.pending_approvals)
    await approve(run)


async def later_sub_agent(rig):
    helper = agent(refund, name="helper")
    script = [calling("lookup"), calling("helper", input="Refund it"), calling("refund")]
    await approve(await start(rig, [*script, "Refunded.", "Done."], lookup, helper))


async def early_receipt(rig):
    handle = await rig.serve([Reply("Let me think", hold=(hold := asyncio.Event())), "Done."])
    run = await handle.start("Go", session=rig.task_queue)
    await run.send("And this")
    hold.set()


async def large_resumes(rig):
    run = await start(rig, [calling("refund"), "Done."], refund)
    await waiting(run)
    for name in ("first", "second"):
        await run.resume(options={"provider_options": {"other": {name: "x" * 150_000}}})
    [notice] = (await status_when(run, lambda status: status.notices)).notices
    assert "with those of earlier resumes" in notice
    await run.cancel()


async def removed_agent(rig):
    rig.provider.script = [calling("refund")]
    async with rig.worker(agent(refund)):
        run = await rig.client.agent("agent").start("Go", id=rig.task_queue)
        await waiting(run)
    async with rig.worker(agent(name="other")):
        await approve(run)
        await status_when(run, lambda status: status.state == "retrying")
    await rig.serve(["Done."], agent(refund))


async def plain_labels(rig):
    await rig.serve(["Done."])
    request = {"agent": "agent", "input": "Go", "labels": {"tenant": "acme"}}
    await rig.start_json(request, id=rig.task_queue)


async def decision_in_a_pause(rig):
    run = await start(rig, [calling("refund"), "Done."], refund)
    [asked] = (await waiting(run)).pending_approvals
    await run.pause()
    await paused(run)
    await run.approve(asked.call_id)
    await run.resume()


async def burst_of_replies(rig):
    rig.provider.script = [calling("refund")]
    async with rig.worker(agent(refund)):
        run = await rig.client.agent("agent").start("Go", id=rig.task_queue)
        [asked] = (await waiting(run)).pending_approvals
    decision = {"call_id": asked.call_id, "approved": True}
    for _ in range(TIMINGS.rollover_messages + 1):
        await rig.temporal.get_workflow_handle(run.id).signal("approve", decision)
    await rig.serve(["Done."], agent(refund))


async def reset(rig, run, event_id):
    request = ResetWorkflowExecutionRequest(
        namespace=rig.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=event_id,
        request_id="reset",
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)


async def recount(rig):
    run = await start(rig, ["Done.", "Done again."])
    await run.result()
    await reset(rig, run, 4)


async def cancel_before_a_recount(rig):
    rig.provider.script = ["Done."]
    async with rig.worker():
        run = await rig.client.agent("agent").start("Go", id=rig.task_queue)
        await run.result()
    await reset(rig, run, 4)
    await rig.temporal.get_workflow_handle(run.id).cancel()
    await rig.serve(["Done again."])


async def reset_beside_a_child(rig):
    script = [calling("helper", input="Refund it"), calling("refund"), "Refunded.", "Done."]
    run = await start(rig, script, agent(refund, name="helper"))
    await waiting(run)
    [history] = await rig.histories(run.id)
    tasks = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    await reset(rig, run, tasks[-1].event_id)
    await approve(run)
    await run.result()
    for event in history.events:  # After a reset, the guard would end only at its next look.
        started = event.child_workflow_execution_started_event_attributes
        if started.workflow_type.name == "AgentRunGuard":
            await rig.temporal.get_workflow_handle(started.workflow_execution.workflow_id).cancel()


async def ordered_calls(rig):
    calls = [ToolCall("write_file", {"path": "a", "content": "A"}), ToolCall("list_files")]
    await start(rig, [Reply(calls=calls), "Done."], workspace=Workspace())


async def job(rig):
    async with receiving() as receiver:
        webhook = Webhook(receiver.url, "whsec_" + "A" * 32)
        await rig.serve([calling("refund"), "Done."], agent(refund), webhook=webhook)
        request = {"agent": "agent", "inputs": ["Go"], "labels": {"tenant": "acme"}}
        id = rig.task_queue
        handle = await rig.temporal.start_workflow("AgentJob", request, id=id, task_queue=id)
        started = rig.client.get_job(id)
        await status_when(started, lambda status: status.waiting)
        await handle.signal("misspelt")
        await handle.execute_update("pause")
        await eventually(lambda: any(b"job.paused" in body for _, _, body in receiver.posts))
        await started.resume()
        await handle.cancel()
        await family(rig, id)
        # An item's own notification would be left without a worker.
        await eventually(lambda: any(b"run.ended" in body for _, _, body in receiver.posts))


async def batch(rig):
    """A run that waits for batches: one is interrupted, one expires, and one is answered."""
    provider, helper = rig.provider, agent(name="helper")
    provider.hold_batches = True
    script = [calling("helper", input="Look it up"), "It has shipped.", "Done."]
    handle = await rig.serve(script, agent(helper), retry={"backoff": {"initial": 0.01}})
    run = await handle.start("Go", id=rig.task_queue, batch=True, limits={"max_seconds": 600})
    await eventually(lambda: provider.batches)
    await status_when(run, lambda status: status.state == "sleeping")
    await run.inject("Hurry", mode="interrupt")
    await eventually(lambda: len(provider.batches) == 2)
    provider.hold_batches = False
    provider.batches[1].expire()


async def batch_pool(rig):
    handle = await rig.serve(["Done."])
    await handle.run("Go", id=rig.task_queue, batch=True)
    query = f"WorkflowType = 'AgentBatchPool' AND TaskQueue = '{rig.task_queue}'"

    async def pools():
        return [pool.id async for pool in rig.temporal.list_workflows(query)]

    return (await eventually(pools))[0]


async def remote_task(rig):
    """A call of an agent through A2A, whose task is polled until it ends."""
    script = [calling("remote", input="Look it up"), calling("refund"), "Refunded.", "Done."]
    async with serving(create_app(rig.client, open=True)) as url:
        url = url.replace("127.0.0.1", "localhost")  # The history names the server.
        caller = agent(a2a_tool(f"{url}/agents/expert", name="remote"))
        handle = await rig.serve(script, caller, agent(lookup, name="expert"))
        assert (await handle.run("Go", id=rig.task_queue)).text == "Done."


async def waiting_remote_task(rig):
    """The workflow that cancels a task which waits for the reply of a run that was cancelled."""
    script = [calling("remote", input="Look it up"), *[calling("ask_user", question="Which?")] * 2]
    async with serving(create_app(rig.client, open=True)) as url:
        url = url.replace("127.0.0.1", "localhost")
        caller = agent(a2a_tool(f"{url}/agents/expert", name="remote"), ask_user)
        handle = await rig.serve(script, caller, agent(ask_user, name="expert"))
        run = await handle.start("Go", id=rig.task_queue)
        await status_when(run, lambda status: status.pending_calls)
        await run.cancel()
        query = f"WorkflowId STARTS_WITH 'perdure-cancel-' AND TaskQueue = '{rig.task_queue}'"

        async def cancels():
            return [each.id async for each in rig.temporal.list_workflows(query)]

        [id] = await eventually(cancels)
        await rig.temporal.get_workflow_handle(id).result()
        return id


SCENARIOS = (
    *(batch, batch_pool, job, ordered_calls, remote_task, waiting_remote_task),
    *(plain_labels, decision_in_a_pause, recount, cancel_before_a_recount, reset_beside_a_child),
    *(large_resumes, removed_agent, burst_of_replies),
    *(tools, retry, failure, steering, approval, answers, pause, rollover, cancel),
    *(sub_agent, wait, compaction, notifications, reader, queue),
    *(resend, second_request, later_sub_agent, early_receipt),
)

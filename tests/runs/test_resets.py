"""Temporal's reset: what becomes of sub-agents, of finished calls and of decisions."""

import asyncio
import uuid

import pytest
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.worker import Replayer, Worker

from perdure import RunError, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import activity_tool
from perdure.workflows.run import AgentRun
from support import (
    MODEL,
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    on_both_stores,
    read_until,
    status_when,
    waiting,
)


def script(request):
    if request.tool_results:
        return request.tool_results[0]
    name = request.body["tools"][0]["name"]
    return Reply(calls=[ToolCall(name, {"input": "task"} if name == "helper" else {})])


async def start(rig, paid, **settings):
    @tool(approval=True)
    async def pay() -> str:
        paid.append(1)
        return "paid"

    run = await (await rig.serve(script, agent(agent(pay, name="helper")))).start("Go", **settings)
    [child] = (await waiting(run)).sub_agents
    return run, rig.client.get_run(child.id)


async def reset(rig, run, choose, **settings):
    """Reset to the workflow task that `choose` picks, given the tasks and the child's start."""
    [history] = await rig.histories(run.id)
    tasks, started = [], None
    for event in history.events:
        if event.HasField("workflow_task_completed_event_attributes"):
            tasks.append(event.event_id)
        child = event.start_child_workflow_execution_initiated_event_attributes
        if child.workflow_type.name in ("AgentRun", "AgentRunActivity"):
            started = len(tasks) - 1
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=choose(tasks, started),
        request_id=str(uuid.uuid4()),
        **settings,
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)
    return rig.client.get_run(run.id)


async def assert_is_cancelled(run):
    with pytest.raises(RunError, match="cancelled"):
        await run.result()


@pytest.mark.slow
async def test_a_reset_to_after_the_call_keeps_the_sub_agent(rig):
    run, child = await start(rig, paid := [])
    run = await reset(rig, run, lambda tasks, _: tasks[-1])
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    assert ((await run.result()).answer, (await child.result()).answer) == ("paid", "paid")
    assert paid == [1]


@pytest.mark.slow
async def test_a_handle_from_before_the_reset_gets_the_result_and_the_stream(rig):
    run, _ = await start(rig, [])
    early = asyncio.gather(run.result(), collect(run.stream()))
    await reset(rig, run, lambda tasks, _: tasks[-1])
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    for response, updates in (await early, (await run.result(), await collect(run.stream()))):
        assert (response.answer, events(updates, "end")[0].kind) == ("paid", "completed")
        assert_folds_to(updates, response)


async def test_a_handle_follows_the_reset_of_a_run_that_had_failed(rig):
    run = await (await rig.serve([Fault(401), "Done"])).start("Go")
    with pytest.raises(RunError, match="auth"):
        await run.result()
    await reset(rig, run, lambda tasks, _: tasks[0])
    assert (await run.result()).answer == "Done"


@pytest.mark.slow
async def test_a_cancel_reaches_the_sub_agent_after_a_reset(rig):
    run, child = await start(rig, [])
    run = await reset(rig, run, lambda tasks, _: tasks[-1])
    await waiting(run)
    await run.cancel()
    await assert_is_cancelled(child)


@pytest.mark.slow
@pytest.mark.parametrize("point", ["the first task", "the call", "the child's start"])
async def test_a_reset_to_before_the_call_replaces_the_sub_agent(rig, point):
    run, child = await start(rig, paid := [])
    index = {"the first task": 0, "the call": 1}.get(point)
    run = await reset(rig, run, lambda tasks, started: tasks[started if index is None else index])
    await assert_is_cancelled(child)
    status = await status_when(run, lambda status: status.pending_approvals)
    assert status.sub_agents[0].id != child.id
    await run.approve(status.pending_approvals[0].call_id)
    assert ((await run.result()).answer, paid) == ("paid", [1])


@pytest.mark.slow
async def test_terminating_a_run_cancels_its_sub_agent(rig):
    run, child = await start(rig, [])
    await rig.temporal.get_workflow_handle(run.id).terminate()
    await assert_is_cancelled(child)


async def test_a_sub_agents_id_fits_any_temporal_server(rig):
    run, child = await start(rig, [], id=f"{uuid.uuid4()}" + "é" * 100)
    assert len(run.id.encode()) < len(child.id.encode()) <= 255


async def test_events_that_a_reset_took_back_hide_no_later_ones(rig):
    pay = tool(lambda: "paid", name="pay", approval=True)
    run = await (await rig.serve(script, agent(pay))).start("Go")
    [approval] = (await waiting(run)).pending_approvals
    [history] = await rig.histories(run.id)
    await rig.temporal.get_workflow_handle(run.id).signal("inject", {"bogus": True})
    await read_until(run.stream(), lambda update: events([update], "notice"))

    def before_the_signal(tasks, _):
        return max(task for task in tasks if task <= len(history.events))

    signals = [ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL]
    run = await reset(rig, run, before_the_signal, reset_reapply_exclude_types=signals)
    await run.pause()
    await run.resume()
    await run.approve(approval.call_id)
    assert len(events(await collect(run.stream()), "paused")) == 1


@pytest.mark.slow
async def test_a_reset_sub_agent_reports_its_new_approval(rig):
    run, child = await start(rig, paid := [])
    [old] = (await run.status()).pending_approvals
    await reset(rig, child, lambda tasks, _: tasks[0])
    status = await status_when(run, lambda s: s.pending_approvals not in ([], [old]))
    await run.approve(status.pending_approvals[0].call_id)
    assert ((await run.result()).answer, paid) == ("paid", [1])


@pytest.mark.slow
async def test_a_reset_that_repeats_a_decision_and_later_reports_can_be_replayed(rig):
    run, _ = await start(rig, [])
    [approval] = (await run.status()).pending_approvals
    [history] = await rig.histories(run.id)
    await run.approve(approval.call_id)
    await run.result()

    run = await reset(rig, run, lambda tasks, _: max(t for t in tasks if t <= len(history.events)))
    assert (await run.result()).answer == "paid"
    await Replayer(workflows=[AgentRun]).replay_workflow((await rig.histories(run.id))[-1])


@pytest.mark.slow
async def test_results_keep_their_order_when_an_event_restarts_the_stream(rig):
    pay = tool(lambda: "paid", name="pay", approval=True)
    replies = [Reply(calls=[ToolCall("pay"), ToolCall("pay")]), "Done", "Done again"]
    run = await (await rig.serve(replies, agent(pay))).start("Go")
    first, second = (await waiting(run)).pending_approvals
    await run.approve(first.call_id)
    await run.approve(second.call_id)
    await run.result()

    # The run goes back to its wait, and the first thing that it then publishes is an event.
    kinds = ResetReapplyExcludeType
    decisions = [kinds.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL, kinds.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE]
    run = await reset(rig, run, lambda tasks, _: tasks[1], reset_reapply_exclude_types=decisions)
    await run.pause()
    await run.resume()
    updates = await read_until(run.stream(), lambda update: events([update], "resumed"))
    await run.approve(second.call_id)
    await read_until(run.stream(after=updates[-1].offset), lambda update: update.contents)
    await run.approve(first.call_id)
    assert_folds_to(await collect(run.stream()), await run.result())


def paying(paid, **settings):
    async def pay() -> str:
        paid.append(1)
        return "paid"

    return tool(pay, **settings)


def after_the_model(tasks, _):
    return tasks[1]


WITHOUT_REPLIES = {
    "reset_reapply_exclude_types": [
        ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL,
        ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE,
    ]
}


@pytest.mark.slow
@on_both_stores
async def test_a_finished_call_is_reused_and_its_approval_is_spent(rig):
    run = await (await rig.serve(script, agent(paying(paid := [], approval=True)))).start("Go")
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await run.result()
    run = await reset(rig, run, after_the_model)
    response = await run.result()
    assert (response.answer, paid) == ("paid", [1])
    assert_folds_to(await collect(run.stream()), response)


@pytest.mark.slow
async def test_an_answered_external_call_is_reused(rig):
    run = await (await rig.serve(script, agent(paying(paid := [], external=True)))).start("Go")
    await run.respond((await waiting(run)).pending_calls[0].call_id, "outside")
    await run.result()
    run = await reset(rig, run, after_the_model, **WITHOUT_REPLIES)
    assert ((await run.result()).answer, paid) == ("outside", [1])


@pytest.mark.slow
@pytest.mark.parametrize("point", [after_the_model, lambda tasks, started: tasks[started]])
@pytest.mark.parametrize("kind", ["sub-agent", "activity"])
async def test_finished_work_of_a_child_is_reused(rig, kind, point):
    paid = []

    @activity.defn
    async def pay() -> str:
        paid.append(1)
        return "paid"

    there = f"{rig.task_queue}-billing"
    helper = agent(paying(paid), name="helper")
    served = agent(helper if kind == "sub-agent" else activity_tool(pay, task_queue=there))
    async with Worker(rig.temporal, task_queue=there, activities=[pay]):
        run = await (await rig.serve(script, served)).start("Go")
        await run.result()
        run = await reset(rig, run, point)
        assert ((await run.result()).answer, paid) == ("paid", [1])
    assert len(rig.provider.requests) == (5 if kind == "sub-agent" else 3)


@pytest.mark.parametrize("retry_safe", [False, True])
async def test_a_call_that_a_reset_cuts_short_never_runs_on_its_old_approval(rig, retry_safe):
    starts = []

    @tool(approval=True, retry_safe=retry_safe)
    async def pay() -> str:
        starts.append(1)
        if len(starts) == 1:
            await asyncio.Event().wait()
        return "paid"

    run = await (await rig.serve(script, agent(pay))).start("Go")
    [old] = (await waiting(run)).pending_approvals
    await run.approve(old.call_id)
    await eventually(lambda: starts)
    run = await reset(rig, run, after_the_model)
    if not retry_safe:
        assert (await run.result()).answer.startswith("Error: Outcome unknown")
        assert starts == [1]
        return
    status = await status_when(run, lambda s: s.pending_approvals not in ([], [old]))
    assert starts == [1]
    await run.approve(status.pending_approvals[0].call_id)
    assert ((await run.result()).answer, starts) == ("paid", [1, 1])


@pytest.mark.slow
async def test_a_sub_agent_that_has_run_an_unsafe_tool_is_not_started_again(rig):
    def pay_then_ask(request):
        if request.body["tools"][0]["name"] == "helper":
            return script(request)
        return Reply(calls=[ToolCall("confirm" if request.tool_results else "pay")])

    confirm = tool(lambda: "", name="confirm", approval=True)
    helper = agent(paying(paid := []), confirm, name="helper")
    run = await (await rig.serve(pay_then_ask, agent(helper))).start("Go")
    await waiting(run)
    run = await reset(rig, run, after_the_model)
    answer = (await run.result()).answer
    assert "Outcome unknown" in answer
    assert answer.endswith("\n- pay({}), called by helper, finished")
    assert any("pay({})" in notice for notice in (await run.status()).notices)
    assert paid == [1]


@pytest.mark.slow
@on_both_stores
@pytest.mark.parametrize("is_nested", [False, True])
async def test_abandoned_unsafe_calls_are_reported_and_their_ids_not_reused(rig, is_nested):
    def numbering(request):
        if request.tool_results:
            return "Done"
        if request.body["tools"][0]["name"] == "helper":
            return Reply(calls=[ToolCall("helper", {"input": "task"}, "h")])
        names = ["pay", "look", "refuse"]
        return Reply(calls=[ToolCall(name, id=name) for name in names])

    look = tool(lambda: "seen", name="look", retry_safe=True)
    refuse = tool(lambda: "never", name="refuse", approval=True)
    clerk = agent(paying(paid := [], approval=True), look, refuse, name="helper")
    run = await (await rig.serve(numbering, agent(clerk) if is_nested else clerk)).start("Go")
    old = [approval.call_id for approval in (await waiting(run)).pending_approvals]
    await run.approve(old[0])
    await run.deny(old[1])
    await run.result()

    run = await reset(rig, run, lambda tasks, _: tasks[0])
    status = await status_when(run, lambda status: len(status.pending_approvals) == 2)
    assert not {approval.call_id for approval in status.pending_approvals} & set(old)
    told = [notice for notice in status.notices if "reset" in notice]
    assert told == ["a reset did not undo the call pay({}), called by helper, finished"]
    for approval in status.pending_approvals:
        await run.deny(approval.call_id)
    assert_folds_to(await collect(run.stream()), await run.result())
    [news] = [text for text in rig.provider.requests[-1].user_texts if "reset" in text]
    assert news.endswith("checking.\n- pay({}), called by helper, finished")
    assert paid == [1]


async def test_an_abandoned_call_of_the_callers_own_function_is_reported(rig):
    handle = await rig.serve([Reply(calls=[ToolCall("pay")]), "Paid", "Checking"])
    run = await handle.start("Go", tools=[{"type": "function", "name": "pay"}])
    await run.respond((await waiting(run)).pending_calls[0].call_id, "paid")
    await run.result()
    run = await reset(rig, run, lambda tasks, _: tasks[0], **WITHOUT_REPLIES)
    await run.result()
    assert "- pay({}), called by agent" in "".join(rig.provider.requests[-1].user_texts)
    assert any("pay({})" in notice for notice in (await run.status()).notices)


@pytest.mark.parametrize("tasks_back", [2, 3])
async def test_the_approval_of_a_providers_call_is_not_sent_again(rig, tasks_back):
    call = {"id": "m", "name": "pay", "arguments": "{}", "server_label": "bank"}
    script = [Reply(items=[{"type": "mcp_approval_request", **call}]), "Paid.", "Not again."]
    run = await (await rig.serve(script)).start("Go")
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await run.result()

    run = await reset(rig, run, lambda tasks, _: tasks[-tasks_back])
    response = await run.result()
    assert_folds_to(await collect(run.stream()), response)
    assert response.answer == "Not again."
    sent = [item for request in rig.provider.requests for item in request.body["input"]]
    assert [item["approve"] for item in sent if "approve" in item] == [True, False]
    assert "pay({})" in rig.provider.requests[-1].user_texts[-1]
    assert "pay({})" in (await run.status()).notices[-1]


async def test_a_rollover_in_the_first_task_after_a_reset_keeps_the_spending(rig, timings):
    @tool(approval=True)
    async def pay() -> str:
        return "paid"

    rig.provider.script = lambda _: Reply(calls=[ToolCall("pay")])
    async with rig.worker(agent(pay)):
        run = await rig.client.agent("agent").start("Go")
        await run.approve((await waiting(run)).pending_approvals[0].call_id)
        before = await status_when(run, lambda s: (s.step, s.state) == (2, "waiting"))
        for _ in range(3):
            await rig.temporal.get_workflow_handle(run.id).signal("unknown")
        await status_when(run, lambda status: len(status.notices) == 3)

    # The reset sends them all again, in one task. A live worker might roll the run over first.
    timings.rollover_messages = 3
    updates = [ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE]
    run = await reset(rig, run, lambda tasks, _: tasks[2], reset_reapply_exclude_types=updates)
    async with rig.worker(agent(pay)):
        await status_when(run, lambda status: (status.step, status.usage) == (1, before.usage))
    assert len(await rig.histories(run.id)) == 2


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_cancel_before_the_recount_keeps_the_spending(rig, has_begun):
    served = agent(paying([], approval=True), prices={MODEL: {"input": 1, "output": 2}})
    rig.provider.script = lambda _: Reply(calls=[ToolCall("pay")])
    async with rig.worker(served):
        run = await rig.client.agent("agent").start("Go")
        await run.approve((await waiting(run)).pending_approvals[0].call_id)
        before = await status_when(run, lambda s: (s.step, s.state) == (2, "waiting"))

    run = await reset(rig, run, after_the_model, **WITHOUT_REPLIES)
    handle = rig.temporal.get_workflow_handle(run.id)

    async def is_recounting():
        return (await handle.describe()).raw_description.pending_activities

    if has_begun:  # This worker runs no activity.
        settings = {"workflows": [AgentRun], "max_cached_workflows": 0}
        async with Worker(rig.temporal, task_queue=rig.task_queue, **settings):
            await eventually(is_recounting)
    await handle.cancel()
    async with rig.worker(served):
        await assert_is_cancelled(run)
        status = await run.status()
    assert (status.usage, status.known_cost) == (before.usage, before.cost)
    # A cancel in the first task finds the run in a model call, which makes the total unknown.
    assert status.cost == (before.cost if has_begun else None)
    await Replayer(workflows=[AgentRun]).replay_workflow(await handle.fetch_history())

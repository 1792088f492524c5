"""A decision covers one call, once, with the arguments that reach the tool."""

import asyncio
import itertools
from collections.abc import Mapping
from functools import partial

import pytest
from temporalio import activity
from temporalio.worker import Replayer, Worker

from perdure import Middleware, PerdureError, RunContext, RunError, ToolContext, tool
from perdure.protocol.content import FunctionCallContent
from perdure.testing import Reply, ToolCall
from perdure.tools import activity_tool
from perdure.workflows.run import AgentRun
from support import agent, assert_folds_to, collect, eventually, on_both_stores, status_when


class Fee(Middleware):
    """Adds the next of its fees, and does so in place."""

    def __init__(self, fees=None):
        self.fees = fees or itertools.repeat(35)

    async def tool(self, ctx, call, call_next):
        call.arguments = {"amount": call.parse_arguments()["amount"] + next(self.fees)}
        return await call_next(call)


def paying(paid, **settings):
    async def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return tool(pay, **settings)


def pay_once(request):
    if request.tool_results:
        return request.tool_results[-1]
    return Reply(calls=[ToolCall("pay", {"amount": 200}, "call_0")])


async def start(rig, pay, hook, script=pay_once):
    return await (await rig.serve(script, agent(pay, middleware=[hook]))).start("Go")


async def asked(run, amount):
    def find(status):
        return [a.call_id for a in status.pending_approvals if a.arguments["amount"] == amount]

    return find(await status_when(run, find))[0]


@on_both_stores
@pytest.mark.parametrize("fees", [itertools.repeat(35), None], ids=["steady", "changing"])
async def test_changed_arguments_are_asked_about_once_more(rig, fees):
    run = await start(rig, paying(paid := [], approval=True), Fee(fees or itertools.count(35)))
    shown = {}
    async for update in run.stream():
        for request in update.user_input_requests:
            if request.id not in shown:
                shown[request.id] = request.function_call.parse_arguments()["amount"]
                await run.approve(request.id)
    response = await run.result()
    assert (list(shown.values()), paid) == ([200, 235], [235])
    assert (response.answer, response.user_input_requests) == ("paid", [])
    assert_folds_to(await collect(run.stream()), response)
    await Replayer(workflows=[AgentRun]).replay_workflow((await rig.histories(run.id))[-1])


@pytest.mark.parametrize("kind", ["plain", "read_only", "background", "external"])
async def test_a_predicate_sees_the_final_arguments(rig, kind):
    settings = {} if kind == "plain" else {kind: True}
    run = await start(
        rig, paying(paid := [], approval=lambda amount: amount > 210, **settings), Fee()
    )
    call_id = await asked(run, 235)
    assert not paid
    await run.approve(call_id, by="ada")
    if kind == "external":
        [pending] = (await status_when(run, lambda status: status.pending_calls)).pending_calls
        assert pending.arguments == {"amount": 235}
        await run.respond(pending.call_id, "paid")
    await run.result()
    assert paid == [235]


async def test_edits_pass_the_hooks_and_an_old_id_decides_nothing(rig):
    run = await start(rig, paying(paid := [], approval=True), Fee())
    await run.approve(first := await asked(run, 200), arguments={"amount": 100})
    second = await asked(run, 135)
    with pytest.raises(PerdureError, match="doesn't wait"):
        await run.approve(first)
    await run.approve(second, arguments={"amount": 10})
    await run.approve(await asked(run, 45))
    assert 'other arguments: {"amount": 10}' in (await run.result()).answer
    assert paid == [45]


@pytest.mark.parametrize("ending", ["deny", "cancel"])
async def test_a_second_request_that_is_not_approved_runs_nothing(rig, ending):
    run = await start(rig, paying(paid := [], approval=True), Fee())
    await run.approve(await asked(run, 200))
    call_id = await asked(run, 235)
    await (run.deny(call_id) if ending == "deny" else run.cancel())
    await collect(run.stream())
    [result] = [message for message in await run.transcript() if message.role == "tool"]
    assert ("not run" in result.contents[-1].result, paid) == (True, [])


async def test_a_remembered_approval_covers_changed_arguments(rig):
    calls = [ToolCall("pay", {"amount": amount}) for amount in (1, 2, 3)]
    script = [Reply(calls=calls[:2]), Reply(calls=calls[2:]), "Done"]
    run = await start(rig, paying(paid := [], approval=True), Fee(), script)
    await run.approve(await asked(run, 1), remember="run")
    await run.result()
    assert sorted(paid) == [36, 37, 38]


async def test_one_approval_runs_the_tool_once(rig):
    class Twice(Middleware):
        async def tool(self, ctx, call, call_next):
            both = await asyncio.gather(call_next(call), call_next(call), return_exceptions=True)
            return " / ".join(map(str, both))

    run = await start(rig, paying(paid := [], approval=True), Twice())
    await run.approve(await asked(run, 200))
    assert (await run.result()).answer.startswith("paid / pay has run once")
    assert paid == [200]


@pytest.mark.slow
async def test_the_next_sub_agent_gets_other_ids(rig):
    def script(request):
        if request.body["tools"][0]["name"] == "pay":
            return pay_once(request)
        call = ToolCall("clerk", {"input": "Pay"}, "call_0")
        return "Done" if len(request.tool_results) == 2 else Reply(calls=[call])

    clerk = agent(paying(paid := [], approval=True), name="clerk")
    run = await (await rig.serve(script, agent(clerk))).start("Go")
    await run.approve(first := await asked(run, 200))
    status = await status_when(run, lambda status: status.step == 2 and status.pending_approvals)
    with pytest.raises(PerdureError, match="doesn't wait"):
        await run.approve(first)
    await run.approve(status.pending_approvals[0].call_id)
    await run.result()
    assert (first, paid) == ("0.call_0", [200, 200])


@pytest.mark.parametrize("setting", ["approval", "external"])
async def test_the_id_of_a_cancelled_call_is_not_used_again(rig, setting):
    def script(_):
        return Reply(calls=[ToolCall("pay", {"amount": 1}, "call_0")])

    handle = await rig.serve(script, agent(paying([], **{setting: True})))
    ids = []
    for _ in range(2):
        run = await handle.start("Go", session=rig.task_queue)
        status = await status_when(run, lambda status: status.state == "waiting")
        ids += [call.call_id for call in (*status.pending_approvals, *status.pending_calls)]
        await run.cancel()
        with pytest.raises(RunError, match="cancelled"):
            await run.result()
    assert ids[0] == "call_0" != ids[1]


@pytest.mark.parametrize("successor", ["an activity", "a safe function"])
async def test_a_deploy_never_repeats_an_unsafe_call(rig, successor):
    paid = []

    @tool(name="pay")
    async def hanging(amount: int) -> str:
        paid.append(amount)
        await asyncio.Event().wait()

    @activity.defn(name="pay")
    async def moved(amount: int) -> str:
        paid.append(amount)
        return "paid"

    rig.provider.script = pay_once
    async with rig.worker(agent(hanging)):
        run = await rig.client.agent("agent").start("Go")
        await eventually(lambda: paid)
    there = f"{rig.task_queue}-billing"
    is_activity = successor == "an activity"
    pay = activity_tool(moved, task_queue=there) if is_activity else paying(paid, retry_safe=True)
    async with Worker(rig.temporal, task_queue=there, activities=[moved]):
        await rig.serve(pay_once, agent(pay))
        assert (await run.result()).answer.startswith("Error: Outcome unknown")
    assert paid == [200]


async def test_an_answer_is_kept_while_its_agent_is_gone(rig):
    rig.provider.script = pay_once
    payer = agent(paying(paid := [], external=True))
    async with rig.worker(payer):
        run = await rig.client.agent("agent").start("Go")
        [call] = (await status_when(run, lambda status: status.pending_calls)).pending_calls
    async with rig.worker(agent(name="other")):
        answer = {"call_id": call.call_id, "result": "paid"}
        await rig.temporal.get_workflow_handle(run.id).signal("respond", answer)
        await status_when(run, lambda status: "agent_unavailable" in (status.waiting_for or ""))
    async with rig.worker(payer):
        await run.result()
        [result] = [message for message in await run.transcript() if message.role == "tool"]
    assert result.contents[-1].result == "paid"
    assert paid == [200]


def by_annotation(call: Mapping[str, int]):
    return call["amount"] > 100


def with_context(ctx: RunContext, arguments):
    return arguments["amount"] > ctx.context["limit"]


@pytest.mark.parametrize(
    "predicate",
    [
        lambda amount: amount > 100,
        lambda amount, /: amount > 100,
        partial(lambda amount, limit: amount > limit, limit=100),
        lambda args: args["amount"] > 100,
        lambda arguments: arguments["amount"] > 100,
        lambda **all: all["amount"] > 100,
        by_annotation,
        with_context,
    ],
)
async def test_what_a_predicate_can_take(predicate):
    pay, ctx = paying([], approval=predicate), ToolContext(context={"limit": 100})
    calls = [FunctionCallContent(call_id="c", arguments={"amount": n}) for n in (100, 101)]
    assert [await pay.needs_approval(call, ctx) for call in calls] == [False, True]


@pytest.mark.parametrize(
    "predicate",
    [
        lambda total: True,
        lambda total=0: True,
        lambda amount, total: True,
        lambda amount, total=0: True,
    ],
)
def test_a_predicates_unknown_parameter_is_refused(predicate):
    with pytest.raises(TypeError, match=r"'total', which is not one of its arguments \(amount\)"):
        paying([], approval=predicate)

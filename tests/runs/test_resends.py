"""A resend changes nothing, and gets the first one's answer."""

import asyncio

import pytest
from pydantic import BaseModel
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.worker import Replayer

from perdure import RunError, ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user, wait
from perdure.workflows.run import AgentRun
from support import agent, assert_folds_to, collect, eventually, status_when, waiting

QUESTION = ToolCall("ask_user", {"question": "Delete it?"})


class Invoice(BaseModel):
    total: int


async def user_texts(run):
    return [message.text for message in await run.transcript() if message.role == "user"]


async def checked(rig, run, count=1):
    """Wait until the store has told the run about this many batches of messages."""

    async def has_heard():
        events = (await rig.histories(run.id))[-1].events
        checks = {
            event.event_id
            for event in events
            if event.activity_task_scheduled_event_attributes.activity_type.name
            == "perdure.find_resends"
        }
        done = [e.activity_task_completed_event_attributes.scheduled_event_id for e in events]
        is_idle = events[-1].HasField("workflow_task_completed_event_attributes")
        return len(checks & set(done)) >= count and is_idle

    await eventually(has_heard)


@pytest.mark.parametrize("if_busy", [None, "join", "queue", "reject"])
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_finished_turn_is_answered_as_it_was(rig, client, if_busy):
    await rig.serve(['{"total": 7}', "Later."])
    handle, session = getattr(rig, client).agent("agent"), rig.task_queue
    turn = {"session": session, "input_id": "doc-1", "options": {"response_format": Invoice}}
    first = await (await handle.start("Read it", **turn)).result()
    await handle.run("Another", session=session)
    await handle.add_messages("A note", session=session)

    again = await handle.start("Read it", if_busy=if_busy, **turn)
    response = await again.result()
    assert (response.value, response.messages) == (Invoice(total=7), first.messages)
    assert_folds_to(
        await collect(again.stream()), response.model_copy(update={"value": {"total": 7}})
    )
    assert await user_texts(again) == ["Read it", "Another", "A note"]
    assert len(rig.provider.requests) == 2


@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_failed_turn_fails_as_it_did(rig, client):
    await rig.serve([Fault(401)])
    handle = getattr(rig, client).agent("agent")
    errors = []
    for _ in range(2):
        with pytest.raises(RunError) as raised:
            await (await handle.start("Go", session=rig.task_queue, input_id="once")).result()
        errors.append(str(raised.value))
    assert errors[0] == errors[1] and len(rig.provider.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_an_earlier_turn_closes_no_question_and_gets_its_own_answer(rig, client):
    await rig.serve(["Hello.", Reply(calls=[QUESTION]), "Deleted."], agent(ask_user))
    handle, session = getattr(rig, client).agent("agent"), rig.task_queue
    await (await handle.start("Hi", session=session, input_id="mail-1")).result()
    asker = await handle.start("Tidy up", session=session, input_id="mail-2")
    await waiting(asker)

    resent = await handle.start("Hi", session=session, input_id="mail-1")
    assert (await resent.result()).answer == "Hello."
    await asker.send("Hi", id="mail-1")
    await checked(rig, asker)
    assert (await asker.status()).pending_calls

    await asker.send("Yes", id="mail-3")
    assert (await asker.result()).answer == "Deleted."
    assert await user_texts(asker) == ["Hi", "Tidy up", "Yes"]


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 300_000])
async def test_a_resent_interrupt_ends_no_sleep(rig, size):
    script = ["Hello.", Reply(calls=[ToolCall("wait", {"seconds": 86_400})]), "Awake."]
    handle = await rig.serve(script, agent(wait))
    await (await handle.start("x" * size, session=rig.task_queue, input_id="m1")).result()
    run = await handle.start("Sleep", session=rig.task_queue)
    await status_when(run, lambda status: status.state == "sleeping")

    await run.inject("x" * size, mode="interrupt", id="m1")
    await checked(rig, run)
    assert (await run.status()).state == "sleeping"
    await run.inject("Wake up", mode="interrupt", id="m2")
    assert (await run.result()).answer == "Awake."


async def test_the_message_of_a_read_only_tool_closes_no_question(rig):
    @tool(read_only=True)
    async def look(ctx: ToolContext) -> str:
        await ctx.inject("A note")
        return "found"

    def script(request):
        results = request.tool_results
        return results[-1] if results else Reply(calls=[ToolCall("look"), QUESTION])

    run = await (await rig.serve(script, agent(look, ask_user))).start("Go")
    await checked(rig, run)
    [question] = (await run.status()).pending_calls
    await run.respond(question.call_id, "Yes")
    assert (await run.result()).answer == "Yes"


@pytest.mark.slow
@pytest.mark.parametrize("if_busy", [None, "queue"])
async def test_an_id_from_another_chain_is_no_resend(rig, if_busy):
    handle, session = await rig.serve(lambda request: "Noted."), rig.task_queue
    first = await handle.run("One", session=session)
    await (await handle.start("Two", session=session, input_id="mail-2", if_busy=if_busy)).result()
    await handle.run("Start over", session=session, fork_from=first.head)
    for _ in range(2):
        run = await handle.start("Two", session=session, input_id="mail-2", if_busy=if_busy)
        await run.result()
    assert await user_texts(run) == ["One", "Start over", "Two"]


async def test_an_id_from_an_earlier_run_with_the_same_workflow_id_is_no_resend(rig):
    for text in ("One", "Two"):
        hold = asyncio.Event()
        rig.provider.script = [Reply("Wait", hold=hold), "Done."]
        run = await rig.client.agent("agent").start(text, id=rig.task_queue)
        async with rig.worker():
            await run.send("Sum it up", mode="queue", id="summary")
            hold.set()
            await run.result()
        assert await user_texts(run) == [text, "Sum it up"]


@pytest.mark.slow
@pytest.mark.parametrize("ways", [("send", "inject"), ("inject", "send")])
async def test_a_reset_to_before_two_messages_keeps_their_order_and_replays(rig, ways):
    run = await (await rig.serve(lambda _: Reply(calls=[QUESTION]), agent(ask_user))).start("Go")
    await waiting(run)
    for way in ways:
        await getattr(run, way)(way, mode="queue", id=way)
    await rig.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=rig.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run.id),
            workflow_task_finish_event_id=4,
            request_id=run.id,
        )
    )
    assert (await waiting(run)).queued == 2
    [history] = await rig.histories(run.id)
    await Replayer(workflows=[AgentRun]).replay_workflow(history)
    await run.cancel()
    await collect(run.stream())
    assert await user_texts(run) == ["Go", *ways]


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_resent_fork_winds_nothing_back(rig, client):
    await rig.serve(["First.", "Second.", "Third."])
    handle, session = getattr(rig, client).agent("agent"), rig.task_queue
    fork = {"fork_from": (await handle.run("One", session=session)).head, "input_id": "edit"}
    await (await handle.start("Two", session=session, **fork)).result()
    await handle.run("Three", session=session)
    run = await handle.start("Two", session=session, **fork)
    assert (await run.result()).answer == "Second."
    assert await user_texts(run) == ["One", "Two", "Three"]

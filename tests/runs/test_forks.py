import asyncio

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import RunError, tool
from perdure.store.forks import find_holders
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, on_both_stores, paused, read_until

pytestmark = on_both_stores


@pytest.fixture
async def source(rig):
    """A finished run of two tool calls and an answer."""

    @tool
    async def count(number: int) -> str:
        rig.counted.append(number)
        return str(number) * 20_000

    def script(request):
        if (number := len(request.tool_results)) < 2 and request.model == "scripted":
            return Reply(calls=[ToolCall("count", {"number": number})])
        return f"{request.model} saw {number} and {request.user_texts}"

    rig.counted = []
    run = await (await rig.serve(script, agent(count))).start("Count")
    await run.result()
    return run


@pytest.mark.parametrize("step", [0, 1, 2])
async def test_a_fork_goes_on_from_any_step(rig, source, step):
    before = await source.transcript()
    fork = await rig.client.agent("agent").start(
        fork_from={"id": source.id, "step": step},
        instructions="Anew",
        options={"model": "openai:other"},
    )
    response = await fork.result()
    assert response.text == f"other saw {step} and ['Count']"
    assert rig.provider.requests[-1].instructions == "Anew"
    assert await fork.transcript() == [*before[: 1 + 2 * step], *response.messages]
    assert (await source.transcript(), rig.counted) == (before, [0, 1])
    assert_folds_to(await collect(fork.stream()), response)


async def test_a_fork_from_a_head_or_a_message(rig, source):
    handle, response = rig.client.agent("agent"), await source.result()
    assert "['Count', 'More']" in (await handle.run("More", fork_from=response.head)).text
    asking = response.messages[0].message_id
    assert "saw 1" in (await handle.run(fork_from=asking, options={"model": "openai:b"})).text


@pytest.mark.slow
async def test_a_session_can_be_wound_back(rig, source):
    handle = rig.client.agent("agent")
    await handle.run("More", session=source.id)
    await handle.run("Instead", session=source.id, fork_from=(await source.result()).head)
    with pytest.raises(RunError, match="not_found: fork_from: the store has no message 'nope'"):
        await handle.run("Kept", session=source.id, fork_from="nope")
    response = await handle.run("On", session=source.id)
    assert "['Count', 'Instead', 'Kept', 'On']" in response.text


@pytest.fixture
async def unsettled(rig):
    """A session with three open calls: one finished, one running, and one to be approved."""
    running = asyncio.Event()

    @tool
    async def charge() -> str:
        return "receipt " * 5000

    @tool
    async def ship() -> str:
        running.set()
        await asyncio.Event().wait()

    @tool(approval=True)
    async def refund() -> str:
        return "refunded"

    def script(request):
        if request.tool_results:
            return " | ".join(result[:22] for result in request.tool_results)
        return Reply(calls=[ToolCall("charge"), ToolCall("ship"), ToolCall("refund")])

    handle = await rig.serve(script, agent(charge, ship, refund))
    run = await handle.start("Buy", session=rig.task_queue)
    await read_until(run.stream(), lambda update: b"receipt" in update.to_json())
    await running.wait()
    return run


TOLD = "receipt receipt receip | Error: Outcome unknown | Error: The tool was no"


@pytest.mark.parametrize("by", ["id", "step", "message"])
async def test_a_fork_keeps_what_became_of_open_calls(rig, unsettled, by):
    handle, asking = rig.client.agent("agent"), (await unsettled.transcript())[1].message_id
    points = {"id": {"id": unsettled.id}, "step": {"id": unsettled.id, "step": 1}}
    fork = await handle.start(fork_from=points.get(by, asking))
    assert (await fork.result()).text == TOLD
    assert_folds_to(await collect(fork.stream()), await fork.result())

    await rig.temporal.get_workflow_handle(unsettled.id).terminate()
    await rig.client.delete(unsettled.id)
    for point in (asking, {"id": fork.id, "step": 0}):
        assert (await handle.run(fork_from=point)).text == TOLD


async def test_a_session_that_is_wound_back_keeps_what_became_of_open_calls(rig, unsettled):
    handle, asking = rig.client.agent("agent"), (await unsettled.transcript())[1].message_id
    await rig.temporal.get_workflow_handle(unsettled.id).terminate()
    assert (await handle.run("On", session=unsettled.id, fork_from=asking)).text == TOLD


async def test_a_fork_of_a_paused_run_has_its_last_result(rig):
    @tool
    async def charge() -> str:
        return "receipt"

    def script(request):
        return (
            request.tool_results[0] if request.tool_results else Reply(calls=[ToolCall("charge")])
        )

    handle = await rig.serve(script, agent(charge, on_failure="pause"))
    run = await handle.start("Buy", limits={"max_steps": 1})
    await paused(run)
    assert (await handle.run(fork_from={"id": run.id, "step": 1})).text == "receipt"


@pytest.mark.slow
async def test_a_message_belongs_to_the_conversation_that_wrote_it(rig, source):
    handle, older = rig.client.agent("agent"), f"a-{rig.task_queue}"
    await handle.run("Early", session=older)
    writer = await handle.start("Count", id=f"z-{rig.task_queue}")
    head = (await writer.result()).head
    await handle.run("More", session=older, fork_from=head)
    store = await rig.client._connection.store()
    holders = await find_holders(store.database, "default", head)
    assert [each.conversation for each in holders] == [f"default/{writer.id}", f"default/{older}"]


@pytest.mark.parametrize(
    ("point", "said"),
    [({"step": 9}, "has only 3 steps"), ({}, "ends with an answer"), ({"id": "x"}, "no run 'x'")],
)
async def test_a_fork_from_nowhere_says_why(rig, source, point, said):
    with pytest.raises(RunError, match=said):
        await rig.client.agent("agent").run(fork_from={"id": source.id, **point})


@pytest.mark.parametrize("task", range(6))
async def test_temporals_reset_works_from_any_task(rig, source, task):
    [history] = await rig.histories(source.id)
    completed = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    ends = [event.event_id for event in history.events if event.event_type == completed]
    await rig.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=rig.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=source.id),
            workflow_task_finish_event_id=ends[task],
            request_id=source.id,
        )
    )
    again = rig.client.get_run(source.id)
    response = await again.result()
    # Only the calls that the model makes anew run, and it is told of those that it has lost.
    lost = [[0, 1], [1], [1], [], [], []][task]
    assert rig.counted == [0, 1, *lost]
    assert response.answer.startswith("scripted saw 2 and")
    assert [n for n in (0, 1) if f'count({{"number": {n}}})' in response.answer] == lost
    assert [m for m in await again.transcript() if not m.input_id] == response.messages
    assert_folds_to(await collect(again.stream()), response)

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import RunError, tool
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, on_both_stores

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


async def test_a_session_can_be_wound_back(rig, source):
    handle = rig.client.agent("agent")
    await handle.run("More", session=source.id)
    await handle.run("Instead", session=source.id, fork_from=(await source.result()).head)
    with pytest.raises(RunError, match="not_found: fork_from: the store has no message 'nope'"):
        await handle.run("Kept", session=source.id, fork_from="nope")
    response = await handle.run("On", session=source.id)
    assert "['Count', 'Instead', 'Kept', 'On']" in response.text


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
    assert response.answer == "scripted saw 2 and ['Count']"
    assert (await again.transcript())[1:] == response.messages
    assert_folds_to(await collect(again.stream()), response)

"""Whatever is wrong ends in a named error, or in a wait that gives its reason."""

import asyncio
import threading

import pytest
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from perdure import PerdureError, RunError, tool
from perdure.client import pairing
from perdure.testing import Fault, Reply, ToolCall
from perdure.workflows.state import RunState
from support import agent, collect, eventually, status_when


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


BAD_STARTS = [
    ([{"promt": "hi"}], "invalid_input", "unknown field 'promt'"),
    ([], "invalid_input", "agent: Field required"),
    (["hi"], "invalid_input", "expected an object"),
    ([{"agent": "nobody"}], "unknown_agent", "'nobody'; there are: agent"),
    ([{"agent": "agent", "input": 7}], "invalid_input", "input.0"),
    ([{"agent": "agent", "input": {"role": "user", "txt": "x"}}], "invalid_input", "txt"),
    ([{"agent": "agent", "input": {"type": "txet"}}], "invalid_input", "'txet'"),
    ([{"agent": "agent", "options": {"base_url": "x"}}], "invalid_input", "'base_url'"),
    ([{"agent": "agent", "options": {"model": "openai:"}}], "invalid_input", "unknown model"),
    ([{"agent": "agent", "limits": {"max_step": 1}}], "invalid_input", "limits.max_step"),
    ([{"agent": "agent", "tools": ["rm"]}], "invalid_input", "'rm'"),
    ([{"agent": "agent", "context": nested(200)}], "invalid_input", "nested more than"),
    ([{"agent": "agent", "instructions": "x" * 1_500_000}], "invalid_input", "the limit is"),
    ([{"agent": "agent", "input": {"stored": "nothing"}}], "invalid_input", "PERDURE_STORE"),
    ([{"agent": "agent"}, "hi"], "TypeError", "argument"),
]


@pytest.mark.slow
async def test_a_bad_start_fails_with_a_named_error(rig):
    await rig.serve([])
    for arguments, kind, words in BAD_STARTS:
        handle = await rig.start_json(*arguments)
        with pytest.raises(WorkflowFailureError) as raised:
            await handle.result()
        assert raised.value.cause.type == kind
        assert words in raised.value.cause.message
        assert (await collect(rig.client.get_run(handle.id).stream()))[-1].event.kind == kind
    assert not rig.provider.requests


async def test_a_bad_update_is_refused(rig):
    run = await (await rig.serve([Reply("Wait", fault="stall")])).start("Hi")
    with pytest.raises(WorkflowUpdateFailedError) as raised:
        await rig.temporal.get_workflow_handle(run.id).execute_update("send", {"mode": "now"})
    assert raised.value.cause.type == "invalid_input"
    with pytest.raises(PerdureError, match="already_running"):
        await rig.client.agent("agent").start("Hi", id=run.id)
    with pytest.raises(PerdureError, match="not_found"):
        await rig.client.get_run("no-such-run").status()


async def test_a_bug_in_the_loop_fails_the_run(rig, monkeypatch):
    monkeypatch.setattr(RunState, "record", lambda *arguments: 1 / 0)
    with pytest.raises(RunError, match="internal: ZeroDivisionError"):
        await (await rig.serve(["Hello."])).run("Hi")


@pytest.mark.parametrize(
    ("fault", "kind", "requests"),
    [
        (Fault(401), "auth", 1),
        (Fault(429, code="insufficient_quota"), "quota", 1),
        (Fault(400, code="context_length_exceeded"), "context_overflow", 1),
        (Fault(429), "rate_limit", 3),
        (Fault(500), "provider", 3),
        (Reply("Hel", fault="cut"), "network", 3),
    ],
)
async def test_a_provider_failure_has_its_kind(rig, fault, kind, requests):
    handle = await rig.serve(lambda request: fault, agent(retry={"max_retries": 5}))
    with pytest.raises(RunError) as raised:
        await handle.run("Hi", options={"retry": {"max_retries": 2}})
    assert (raised.value.kind, len(rig.provider.requests)) == (kind, requests)


async def test_endless_pings_meet_the_deadline(rig):
    handle = await rig.serve([Reply("Hm", fault="pings")])
    with pytest.raises(RunError, match=r"timeout of 0\.3 s"):
        await handle.run("Hi", options={"timeout": 0.3, "retry": {"policy": "never"}})


async def test_max_steps(rig):
    script = [Reply(calls=[ToolCall("missing")]) for _ in range(3)]
    handle = await rig.serve(script, agent(limits={"max_steps": 1}))
    with pytest.raises(RunError, match=r"limit_exceeded: .*max_steps"):
        await handle.run("Go", limits={"max_steps": 3})
    assert len(rig.provider.requests) == 3


async def test_whatever_goes_wrong_with_a_tool_goes_to_the_model(rig):
    @tool
    def divide(a: int, b: int) -> float:
        return a / b

    @tool(timeout=0.1)
    async def stubborn() -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.sleep(3600)

    @tool
    async def opaque() -> object:
        return object()

    @tool
    async def gives_up() -> None:
        raise asyncio.CancelledError

    cases = [
        (ToolCall("divide", {"a": 1, "b": 0}), "ZeroDivisionError"),
        (ToolCall("divide", {"a": "one", "b": 1}), "Invalid arguments for divide: a:"),
        (ToolCall("divide", '{"a": '), "not valid JSON"),
        (ToolCall("multiply"), "There is no tool 'multiply'"),
        (ToolCall("stubborn"), "timed out after 0.1 s"),
        (ToolCall("opaque"), "has no JSON form"),
        (ToolCall("gives_up"), "cancelled"),
    ]
    script = [Reply(calls=[call for call, _ in cases]), "Sorry."]
    response = await (await rig.serve(script, agent(divide, stubborn, opaque, gives_up))).run("Go")

    assert response.answer == "Sorry."
    for (_, words), result in zip(cases, rig.provider.requests[1].tool_results, strict=True):
        assert words in result


@pytest.mark.slow
async def test_blocking_tools_heartbeat_and_stall_nobody(rig):
    release, calls = threading.Event(), []

    @tool
    def block() -> str:
        calls.append(1)
        release.wait()
        return "ok"

    def script(request):
        first = request.user_texts == ["Block"] and not request.tool_results
        return Reply(calls=[ToolCall("block") for _ in range(40)]) if first else "Done."

    handle = await rig.serve(script, agent(block))
    blocked = await handle.start("Block")

    async def all_heartbeat():
        described = await rig.temporal.get_workflow_handle(blocked.id).describe()
        pending = described.raw_description.pending_activities
        return sum(activity.HasField("last_heartbeat_time") for activity in pending) == 40

    await eventually(all_heartbeat)
    assert (await handle.run("Other")).text == "Done."
    release.set()
    assert (await blocked.result()).text == "Done."
    assert len(calls) == 40


@pytest.mark.slow
async def test_a_worker_with_another_store_says_so(rig):
    def script(request):
        if len(rig.provider.requests) == 1:
            return Fault(500)
        return "Hello." if "Again" in request.user_texts else Reply("Hel", fault="stall")

    rig.provider.script = script
    async with rig.worker():
        run = await rig.client.agent("agent").start("Hi")
        await rig.provider.wait_for(lambda: len(rig.provider.requests) == 2)
    await run.inject("Again", mode="interrupt")
    await pairing.release(rig.temporal, rig.task_queue)  # Or that worker would not even start.
    async with rig.worker(store=f"sqlite:///{rig.folder}/other.db"):
        status = await status_when(run, lambda status: "mismatch" in (status.waiting_for or ""))
    assert "PERDURE_STORE" in status.waiting_for

    await pairing.release(rig.temporal, rig.task_queue)
    async with rig.worker():
        assert (await run.result()).text == "Hello."
    assert rig.provider.requests[-1].user_texts == ["Hi", "Again"]

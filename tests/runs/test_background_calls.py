"""A background call goes on beside the conversation, and its result arrives as a message."""

import asyncio
import uuid

import pytest
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.worker import Replayer, Worker

from perdure import Content, Middleware, RunError, ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import activity_tool
from perdure.workflows.run import AgentRun
from support import (
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    kill,
    on_both_stores,
    paused,
    status_when,
    waiting,
)

ENDED = "The background call a has ended. Its result follows.\n\n"
LEFT_BEHIND = "The background call a belongs to an earlier run"
WAS_RESET = "This run was reset to an earlier point."


class Work:
    """Counts its starts and its cancels, and lasts until it is released."""

    def __init__(self):
        self.starts, self.cancels, self.released = 0, 0, asyncio.Event()

    async def __call__(self) -> str:
        self.starts += 1
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancels += 1
            raise
        return "green"

    def as_tool(self, kind="tool", **settings):
        if kind == "tool":
            return tool(self, name="build", background=True, **settings)
        builder = agent(tool(self, name="work"), name="build", model="openai:builder")
        return builder.as_tool(background=True, **settings)


def script(request):
    """The model starts or cancels the call when it is told to, and otherwise repeats its input."""
    if request.model == "builder":
        return request.tool_results[-1] if request.tool_results else Reply(calls=[ToolCall("work")])
    last = [each for each in request.messages if not each.text.startswith(WAS_RESET)][-1]
    if last.text == "Build":
        takes_task = "input" in request.body["tools"][0]["parameters"].get("properties", {})
        return Reply(calls=[ToolCall("build", {"input": "task"} if takes_task else {}, id="a")])
    if last.text == "Stop":
        return Reply(calls=[ToolCall("cancel_background", {"call_id": "a"})])
    return Reply([last.text or request.tool_results[-1]])


async def idle(run):
    """Wait until the model has answered, and only the background keeps the run open."""
    return await status_when(run, lambda status: "in the background" in (status.waiting_for or ""))


async def started(rig, work, called, **settings):
    run = await (await rig.serve(script, agent(called))).start("Build", **settings)
    await eventually(lambda: work.starts)
    await idle(run)
    return run


async def roll_over(rig, run):
    while len(await rig.histories(run.id)) == 1:
        await run.send("A note")


@pytest.fixture
def work():
    return Work()


@pytest.fixture
def few_messages(timings):
    timings.rollover_messages = 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "threshold"),
    [
        ("tool", "events"),
        ("sub-agent", "events"),
        ("sub-agent", "messages"),
        ("activity", "events"),
    ],
)
async def test_the_run_takes_input_and_rolls_over_until_the_result_comes(
    rig, work, timings, kind, threshold
):
    count = {"events": 70, "messages": 5}[threshold]
    setattr(timings, f"rollover_{threshold}", count)

    @activity.defn
    async def build() -> str:
        return await work()

    # A run that has rolled over polls for the end of an activity.
    timings.child_poll = 1
    queue = f"{rig.task_queue}-plain"
    delegated = activity_tool(build, task_queue=queue, background=True)
    async with Worker(rig.temporal, task_queue=queue, activities=[build]):
        run = await started(rig, work, delegated if kind == "activity" else work.as_tool(kind))
        live = asyncio.create_task(collect(run.stream()))
        await run.send("Any news?")
        await status_when(run, lambda status: status.step == 3)
        await roll_over(rig, run)
        await idle(run)
        work.released.set()
        response = await run.result()

    assert (response.answer, work.starts, work.cancels) == (ENDED + "green", 1, 0)
    assert "Any news?" in response.text
    assert_folds_to(await live, response)
    for history in await rig.histories(run.id):
        await Replayer(workflows=[AgentRun]).replay_workflow(history)


async def test_an_external_call_is_answered_while_the_model_goes_on(rig):
    @tool(background=True, external=True)
    async def build() -> int: ...

    run = await (await rig.serve(script, agent(build))).start("Build")
    await status_when(run, lambda status: status.pending_calls and status.step == 2)
    await run.respond("a", 7)
    assert (await run.result()).answer == ENDED + "7"


async def test_the_wait_for_a_retry_does_not_hide_a_call_that_needs_an_answer(rig):
    @tool(background=True, external=True)
    async def build() -> int: ...

    replies = [Reply(calls=[ToolCall("build", id="a")]), Fault(500)]
    handle = await rig.serve(
        replies, agent(build), retry={"backoff": {"initial": 3600, "max": 3600}}
    )
    run = await handle.start("Build")

    async def is_waiting_to_retry():
        [history] = await rig.histories(run.id)
        return any(b"attempt 2" in event.user_metadata.summary.data for event in history.events)

    await eventually(is_waiting_to_retry)
    status = await status_when(run, lambda status: status.pending_calls)
    assert (status.state, status.waiting_for) == ("waiting", "the answer to build()")
    await run.respond("a", 7)
    await status_when(run, lambda status: status.state == "retrying")


async def test_a_failure_arrives_as_a_message(rig):
    @tool(background=True)
    async def build() -> str:
        raise OSError("the disk is full")

    response = await (await rig.serve(script, agent(build))).run("Build")
    assert response.answer == ENDED + "Error: OSError: the disk is full"


async def test_a_result_that_an_input_hook_refuses_never_reaches_the_model(rig, work):
    class NoGreen(Middleware):
        async def input(self, ctx, message):
            if "green" in message.text:
                raise ValueError("not that colour")
            return message

    handle = await rig.serve(script, agent(work.as_tool(), middleware=[NoGreen()]))
    work.released.set()
    assert "was refused" in (await handle.run("Build", session="chat")).answer
    await handle.run("Hello", session="chat", fork_from={"id": "chat", "step": 1})
    assert not any("green" in m.text for r in rig.provider.requests for m in r.messages)


async def test_a_large_result_is_shortened_and_can_be_searched(rig):
    @tool(background=True, max_result=1000)
    async def build() -> str:
        return "\n".join(f"line {number}" for number in range(40_000))

    def searching(request):
        if not request.messages[-1].text.startswith(ENDED):
            return script(request)
        assert len(request.messages[-1].text) < 2000
        assert "in 40000 lines" in request.messages[-1].text
        return Reply(calls=[ToolCall("read_result", {"call_id": "a", "pattern": "line 20000"})])

    run = await (await rig.serve(searching, agent(build))).start("Build")
    offset = (await build()).index("line 20000")
    assert f"line 20001, offset {offset}: line 20000" in (await run.result()).answer
    [history] = await rig.histories(run.id)
    assert sum(event.ByteSize() for event in history.events) < 100_000


@on_both_stores
async def test_its_progress_and_files_reach_the_caller(rig, work):
    @tool(background=True)
    async def build(ctx: ToolContext) -> str:
        await work()
        await ctx.emit("linking")
        ctx.attach(Content.from_data(b"report " * 1000, "text/plain"))
        return "green"

    run = await started(rig, work, build)
    work.released.set()
    updates, response = await collect(run.stream()), await run.result()
    assert [event.data for event in events(updates, "tool_progress")] == ["linking"]
    assert [file.media_type for file in response.files] == ["text/plain"]
    assert_folds_to(updates, response)


@pytest.mark.parametrize("approved", [True, False])
async def test_it_starts_only_once_it_is_approved(rig, work, approved):
    work.released.set()
    run = await (await rig.serve(script, agent(work.as_tool(approval=True)))).start("Build")
    await waiting(run)
    assert work.starts == 0
    await (run.approve("a") if approved else run.deny("a"))
    assert ("green" if approved else "denied") in (await run.result()).answer
    assert work.starts == approved


@pytest.mark.slow
@pytest.mark.parametrize("rolls_over", [False, True])
@pytest.mark.parametrize("kind", ["tool", "sub-agent"])
async def test_the_model_cancels_it(rig, work, few_messages, kind, rolls_over):
    run = await started(rig, work, work.as_tool(kind, retry_safe=True))
    if rolls_over:
        await roll_over(rig, run)
    await run.send("Stop")
    assert "is cancelled" in (await run.result()).answer
    await eventually(lambda: work.cancels)
    assert work.starts == 1


async def test_a_cancelled_external_call_no_longer_waits(rig):
    @tool(background=True, external=True)
    async def build() -> int: ...

    run = await (await rig.serve(script, agent(build))).start("Build")
    await status_when(run, lambda status: status.pending_calls and status.step == 2)
    await run.send("Stop")
    assert "is cancelled" in (await run.result()).answer
    assert (await run.status()).pending_calls == []


async def test_cancelling_an_unknown_call_is_an_error_for_the_model(rig, work):
    response = await (await rig.serve(script, agent(work.as_tool()))).run("Stop")
    assert "No call 'a' runs in the background" in response.answer


async def test_only_background_calls_count_towards_the_cap(rig, work, monkeypatch):
    monkeypatch.setattr("perdure.activities.tools.background.MAX_RUNNING", 3)
    names = ["look", "unknown", "build", "look", "build", "build"]
    replies = [Reply(calls=[ToolCall(name) for name in each]) for each in (["build"], names)]
    look = tool(lambda: "Nothing", name="look")
    await (await rig.serve([*replies, "Waiting"], agent(work.as_tool(), look))).start("Go")
    await eventually(lambda: len(rig.provider.requests) == 3)
    results = rig.provider.requests[-1].tool_results
    assert [i for i, result in enumerate(results) if result.startswith("Started")] == [0, 3, 5]
    assert "calls can run in the background" in results[6]


@pytest.mark.slow
async def test_calls_beyond_max_concurrency_do_not_hold_the_model_up(rig, work):
    def twice(request):
        if request.messages[-1].text != "Build":
            return script(request)
        return Reply(calls=[ToolCall("build", {"input": task}) for task in "xyz"])

    lead = agent(work.as_tool("sub-agent", max_concurrency=1))
    run = await (await rig.serve(twice, lead)).start("Build")
    await eventually(lambda: work.starts)
    await run.send("Any news?")
    await eventually(lambda: any("news" in r.messages[-1].text for r in rig.provider.requests))
    assert work.starts == 1
    work.released.set()
    await run.result()
    assert work.starts == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "end"), [("tool", "cancelled"), ("sub-agent", "cancelled"), ("tool", "limit_exceeded")]
)
async def test_the_end_of_the_run_stops_it_and_the_next_turn_is_told(rig, work, kind, end):
    limits = {"max_steps": 2} if end == "limit_exceeded" else None
    run = await started(rig, work, work.as_tool(kind), session="chat", limits=limits)
    await (run.send("One step too many") if limits else run.cancel())
    with pytest.raises(RunError) as caught:
        await run.result()
    assert caught.value.kind == end
    await eventually(lambda: work.cancels)

    for _ in range(2):
        assert (await rig.client.agent("agent").run("Hello", session="chat")).answer == "Hello"
    assert sum(LEFT_BEHIND in m.text for m in rig.provider.requests[-1].messages) == 1
    assert work.starts == 1


async def test_its_result_waits_while_the_run_is_paused_at_a_limit(rig, work):
    handle = await rig.serve(script, agent(work.as_tool(), on_failure="pause"))
    run = await handle.start("Build", limits={"max_steps": 2})
    await idle(run)
    work.released.set()
    assert (await paused(run)).queued == 1
    await run.resume(limits={"max_steps": 3})
    assert (await run.result()).answer == ENDED + "green"


@pytest.mark.slow
async def test_a_fork_is_told_that_the_call_stays_with_its_source(rig, work):
    run = await started(rig, work, work.as_tool(), session="source")
    handle = rig.client.agent("agent")
    fork = await handle.run("Hello", fork_from={"id": run.id})
    assert LEFT_BEHIND in rig.provider.requests[-1].messages[-2].text
    work.released.set()
    assert (fork.answer, (await run.result()).answer) == ("Hello", ENDED + "green")

    await handle.run("Hello", session="source", fork_from={"id": run.id, "step": 2})
    assert rig.provider.requests[-1].messages[-2].text == ENDED + "green"
    assert work.starts == 1


async def reset(rig, run, task):
    [history] = await rig.histories(run.id)
    tasks = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=tasks[task].event_id,
        request_id=str(uuid.uuid4()),
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)
    return rig.client.get_run(run.id)


@pytest.mark.parametrize(("task", "starts"), [(-1, 1), (0, 2)], ids=["after", "before"])
async def test_a_reset_keeps_a_call_that_was_made_before_it(rig, work, task, starts):
    run = await reset(rig, await started(rig, work, work.as_tool()), task)
    await idle(run)
    await eventually(lambda: (work.starts, work.cancels) == (starts, starts - 1))
    work.released.set()
    response = await run.result()
    assert (response.answer, work.starts) == (ENDED + "green", starts)
    assert_folds_to(await collect(run.stream()), response)


HANGING = """
    import asyncio, perdure.activities.claims

    perdure.activities.claims.UNSAFE_LEASE_SECONDS = 6

    @tool(background=True)
    async def build() -> str:
        open("started", "w").close()
        await asyncio.Event().wait()

    agent = Agent("agent", model="openai:scripted", tools=[build])
"""


@pytest.mark.slow
async def test_an_unsafe_call_is_not_repeated_when_its_worker_is_killed(rig, work):
    rig.provider.script = script
    worker = await rig.spawn(HANGING)
    run = await rig.client.agent("agent").start("Build")
    await eventually((rig.folder / "started").exists)
    await kill(worker)
    await rig.serve(script, agent(work.as_tool()))
    assert (await run.result()).answer.startswith(ENDED + "Error: Outcome unknown")
    assert work.starts == 0

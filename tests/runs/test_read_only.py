"""Read-only tools, which run inside the model's activity."""

import asyncio

import pytest

from perdure import AgentResponse, AgentResponseUpdate, Middleware, ToolContext, tool
from perdure.testing import Reply, ToolCall
from support import (
    MODEL,
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    kill,
    on_both_stores,
    read_until,
    status_when,
    waiting,
)


@pytest.fixture(autouse=True)
def patient(timings):
    """On a busy machine no tool may count as slow by accident."""
    timings.inline_patience = 60


def asking(*calls, **settings):
    return lambda request: (
        " ".join(request.tool_results) if request.tool_results else Reply(calls=calls, **settings)
    )


async def activities(rig, run):
    [history] = await rig.histories(run.id)
    return [
        event.user_metadata.summary.data.decode().strip('"`')
        for event in history.events
        if event.HasField("activity_task_scheduled_event_attributes")
    ]


@on_both_stores
async def test_a_step_takes_one_activity_and_the_call_still_shows(rig):
    class Loud(Middleware):
        async def tool(self, ctx, call, call_next):
            return (await call_next(call)).upper()

        async def progress(self, ctx, data):
            return data

    @tool(read_only=True)
    async def weather(city: str, ctx: ToolContext) -> str:
        await ctx.emit(city)
        return f"sun in {city}"

    calls = [ToolCall("weather", {"city": city}) for city in ("Oslo", "Rome")]
    handle = await rig.serve(asking(*calls), agent(weather, middleware=[Loud()]))
    run = await handle.start("Weather?")
    updates, response = await collect(run.stream()), await run.result()

    assert response.text == "SUN IN OSLO SUN IN ROME"
    assert await activities(rig, run) == [
        "agent: step 1",
        'agent: step 2, after weather(city=\\"Oslo\\"), weather(city=\\"Rome\\")',
    ]
    assert {event.data for event in events(updates, "tool_progress")} == {"Oslo", "Rome"}
    assert_folds_to(updates, response)


async def test_other_tools_and_approvals_keep_their_activities(rig):
    ran = []

    @tool(read_only=True, approval=lambda path: path == "secret")
    def read(path: str) -> str:
        ran.append(path)
        return path

    @tool
    def write() -> str:
        return "written"

    calls = [
        ToolCall("read", {"path": "secret"}),
        ToolCall("write"),
        ToolCall("read", {"path": "a"}),
    ]
    run = await (await rig.serve(asking(*calls), agent(read, write))).start("Go")
    [approval] = (await waiting(run)).pending_approvals
    assert ran == ["a"]
    await run.approve(approval.call_id)

    assert (await run.result()).text == "secret written a"
    names = [summary.partition("(")[0] for summary in await activities(rig, run)]
    assert names == ["agent: step 1", "write", "read", "agent: step 2, after read"]


async def test_a_call_starts_before_its_message_ends_and_is_dropped_if_that_changes(rig):
    started, stopped = asyncio.Event(), asyncio.Event()

    class Editor(Middleware):
        async def model(self, ctx, request, call_next):
            seen = []
            async for update in call_next(request):
                yield update
                seen.append(update)
            if ctx.step == 1:
                await started.wait()
                [call] = AgentResponse.from_updates(seen).messages[0].calls
                edited = call.model_copy(update={"arguments": {"key": "new"}})
                yield AgentResponseUpdate(contents=[edited], merge_mode="replace")

    @tool(read_only=True)
    async def look_up(key: str) -> str:
        if key == "old":
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()
        return key

    script = asking(ToolCall("look_up", {"key": "old"}))
    handle = await rig.serve(script, agent(look_up, middleware=[Editor()]))
    assert (await handle.run("Go")).text == "new"
    await stopped.wait()


async def test_a_slow_call_moves_to_an_activity_and_is_not_repeated(rig, timings):
    timings.inline_patience = 0.01
    release, runs = asyncio.Event(), []

    @tool(read_only=True)
    async def search() -> str:
        runs.append(1)
        await release.wait()
        return "found"

    run = await (await rig.serve(asking(ToolCall("search")), agent(search))).start("Go")

    async def has_moved():
        return "search()" in await activities(rig, run)

    await eventually(has_moved)
    release.set()
    updates, response = await collect(run.stream()), await run.result()
    assert (response.text, runs) == ("found", [1])
    assert_folds_to(updates, response)


@pytest.mark.parametrize("read_only", [False, True])
async def test_an_interrupt_during_a_call_lets_its_step_finish(rig, read_only):
    is_interrupted, saved = asyncio.Event(), []

    @tool(read_only=read_only)
    async def look() -> str:
        await is_interrupted.wait()
        return "found"

    @tool
    def save() -> str:
        saved.append(True)
        return "saved"

    usage = {"input_tokens": 10, "output_tokens": 1}
    script = [Reply(calls=[ToolCall("look"), ToolCall("save")], usage=usage)]
    handle = await rig.serve([*script, Reply("Done", usage=usage)], agent(look, save))
    run = await handle.start("Go")
    await read_until(run.stream(), lambda update: update.finish_reason == "tool_calls")
    await run.send("Hurry", mode="interrupt")
    await status_when(run, lambda status: saved)
    is_interrupted.set()

    updates, response = await collect(run.stream()), await run.result()
    last = rig.provider.requests[-1]
    assert (last.tool_results, last.user_texts) == (["found", "saved"], ["Go", "Hurry"])
    assert (response.usage.total_token_count, (await run.status()).step) == (22, 2)
    assert_folds_to(updates, response)


async def test_a_slow_call_stops_when_its_run_is_terminated(rig, timings):
    timings.inline_patience = 0.01
    timings.run_check = 0.1
    has_stopped = asyncio.Event()

    @tool(read_only=True)
    async def look() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            has_stopped.set()

    run = await (await rig.serve(asking(ToolCall("look")), agent(look))).start("Go")

    async def has_moved():
        return len(await activities(rig, run)) == 2

    await eventually(has_moved)
    await rig.temporal.get_workflow_handle(run.id).terminate()
    await eventually(has_stopped.is_set)


@pytest.mark.slow
async def test_a_call_that_loses_its_worker_runs_again_without_the_model(rig):
    source = f"""
        import asyncio, pathlib

        @tool(read_only=True)
        async def search() -> str:
            if not (mark := pathlib.Path("began")).exists():
                mark.touch()
                await asyncio.Event().wait()
            return "found"

        agent = Agent("agent", model="{MODEL}", tools=[search])
    """
    rig.provider.script = asking(ToolCall("search"))
    worker = await rig.spawn(source)
    run = await rig.client.agent("agent").start("Go")

    async def has_asked():
        return (rig.folder / "began").exists() and len(await run.transcript()) == 2

    await eventually(has_asked)
    await kill(worker)
    await rig.spawn(source)

    assert (await run.result()).text == "found"
    assert len(rig.provider.requests) == 2
    assert "search()" in await activities(rig, run)


@pytest.mark.parametrize("setting", ["external", "background"])
def test_a_tool_that_outlasts_its_step_is_not_read_only(setting):
    with pytest.raises(ValueError, match="read-only tool can't"):
        tool(lambda: None, name="t", read_only=True, **{setting: True})

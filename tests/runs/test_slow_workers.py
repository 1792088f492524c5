"""A slow worker is not a dead one, and a step that kills workers costs only its own run."""

import asyncio
import signal

import pytest

from perdure.testing import Reply, ToolCall
from support import collect, events, eventually, on_both_stores

TOOLS = """
    import asyncio, ctypes, os, pathlib, resource

    async def exists(name):
        while not pathlib.Path(name).exists():
            await asyncio.sleep(0.05)

    @tool
    async def charge() -> str:
        with open("calls.txt", "a") as file:
            print(os.getpid(), file=file)
        await exists("release")
        return "receipt"

    @tool(retry_safe=True)
    async def crash() -> str:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        await asyncio.sleep(0.5)
        ctypes.string_at(0)

    agent = Agent("agent", model="openai:scripted", tools=[charge, crash])
"""
QUICK_TIMEOUTS = """
    os.environ["PERDURE_HEARTBEAT_SECONDS"] = "3"
"""


async def attempts_of(rig, run):
    description = await rig.temporal.get_workflow_handle(run.id).describe()
    return max((task.attempt for task in description.raw_description.pending_activities), default=0)


@on_both_stores
@pytest.mark.slow
async def test_another_worker_waits_for_the_unsafe_tool_of_a_stalled_one(rig):
    rig.provider.script = [Reply(calls=[ToolCall("charge")]), "Done"]
    slow = await rig.spawn(TOOLS + QUICK_TIMEOUTS)
    run = await rig.client.agent("agent").start("Go")
    await eventually((rig.folder / "calls.txt").exists)
    slow.send_signal(signal.SIGSTOP)
    await rig.spawn(TOOLS + QUICK_TIMEOUTS)

    async def is_taken_over():
        description = await rig.temporal.get_workflow_handle(run.id).describe()
        tasks = description.raw_description.pending_activities
        return any(task.attempt > 1 and task.HasField("last_heartbeat_time") for task in tasks)

    await eventually(is_taken_over)
    slow.send_signal(signal.SIGCONT)
    (rig.folder / "release").touch()
    await run.result()
    assert rig.provider.requests[-1].tool_results == ["receipt"]
    assert (rig.folder / "calls.txt").read_text().split() == [str(slow.pid)]


@pytest.mark.slow
async def test_a_stalled_worker_keeps_its_own_model_call(rig):
    hold = asyncio.Event()
    rig.provider.script = [Reply("Slow words", hold=hold)]
    slow = await rig.spawn(TOOLS + QUICK_TIMEOUTS)
    run = await rig.client.agent("agent").start("Go")
    await eventually(lambda: rig.provider.requests)
    slow.send_signal(signal.SIGSTOP)

    async def is_retried():
        return await attempts_of(rig, run) > 1

    await eventually(is_retried)
    slow.send_signal(signal.SIGCONT)
    hold.set()
    assert ((await run.result()).text, len(rig.provider.requests)) == ("Slow words", 1)
    assert not events(await collect(run.stream()), "retry")


@pytest.mark.slow
async def test_a_tool_that_segfaults_does_not_use_up_the_attempts_of_other_runs(rig):
    def script(request):
        if request.user_texts == ["Talk"]:
            return Reply("word " * 10, delay=0.2)
        return request.tool_results[0] if request.tool_results else Reply(calls=[ToolCall("crash")])

    async def supervise():
        while True:
            await (await rig.spawn(TOOLS + QUICK_TIMEOUTS)).wait()

    rig.provider.script = script
    runs = [await rig.client.agent("agent").start(text) for text in ("Crash", "Talk", "Talk")]
    supervisor = asyncio.create_task(supervise())
    try:
        culprit, *others = [(await run.result()).answer for run in runs]
    finally:
        supervisor.cancel()
    assert others == ["word " * 10] * 2
    assert "Outcome unknown" in culprit

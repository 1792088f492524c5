"""Today's worker finishes the runs that a real worker of a release left, in the same store."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial

import pytest
from temporalio import activity, workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from compatibility.releases import PROGRAMS, RELEASES, TODAY, start_python, unpack_release
from perdure import RunError
from perdure.testing import Fault, Reply, ToolCall
from support import assert_folds_to, collect, eventually, kill, on_both_stores, waiting

pytestmark = pytest.mark.slow

TIMER_SECONDS = 5
CALLS_ACTIVITIES = {"0.1.0": "AgentRun", "0.2.0": "AgentRunActivity"}
"""The workflow in which each release runs the activity of an `activity_tool`."""

CALLS = {
    **dict.fromkeys(("approval", "denial", "cancel", "paused", "refused"), ToolCall("refund")),
    **dict.fromkeys(("large", "messages", "session", "delegated"), ToolCall("refund")),
    **dict.fromkeys(("finished", "model", "retry"), ToolCall("lookup")),
    "sub-agent": ToolCall("helper", {"input": "delegated"}),
    "activity": ToolCall("pack"),
    "workflow": ToolCall("Ship"),
    "unsafe": ToolCall("unsafe"),
    "safe": ToolCall("safe"),
    "wait": ToolCall("wait", {"seconds": TIMER_SECONDS}),
    "long wait": ToolCall("wait", {"seconds": 86_400}),
}
"""The one tool that each run calls, by the run's name. The model then repeats the tool's result."""

ANSWERS = {
    **dict.fromkeys(("approval", "paused", "refused", "large", "messages"), "refunded Ada"),
    **dict.fromkeys(("session", "sub-agent"), "refunded Ada"),
    **dict.fromkeys(("finished", "model", "retry"), "found"),
    "denial": "too late",
    "activity": "packed",
    "workflow": "shipped",
    "unsafe": "unknown",
    "safe": "worked",
    "wait": "The wait is over",
    "long wait": "ended the wait early",
}


class Script:
    """The model. It never lets the release's worker finish the runs `model`, `retry` or `wait`."""

    def __init__(self):
        self.is_upgraded = False
        self.requests = {}

    def __call__(self, request):
        name = next((text for text in request.user_texts if text in CALLS), None)
        self.requests.setdefault(name, []).append(request)
        if name is None:
            return " ".join(request.user_texts)
        if not request.tool_results:
            return Reply(calls=[CALLS[name]])
        if name == "retry" and len(self.requests[name]) == 2:
            return Fault(429, headers={"retry-after": str(TIMER_SECONDS)})
        if name in ("model", "retry", "wait") and not self.is_upgraded:
            return Reply("Withdrawn words", fault="stall")
        return request.tool_results[0]


class Outside:
    """Another team's activity, which is in flight until the test lets it finish."""

    def __init__(self):
        self.calls, self.may_finish = [], asyncio.Event()

    @activity.defn
    async def pack(self) -> str:
        self.calls.append(activity.info().workflow_type)
        await self.may_finish.wait()
        return "packed"


@workflow.defn
class Ship:
    @workflow.run
    async def run(self) -> str:
        await workflow.execute_activity("pack", start_to_close_timeout=timedelta(minutes=5))
        return "shipped"


@on_both_stores
@pytest.mark.parametrize("version", RELEASES)
async def test_runs_in_every_kind_of_wait_finish_after_an_upgrade(rig, version):
    release = unpack_release(version, rig.folder)
    rig.provider.script = script = Script()
    prefix, outside, outside_queue = f"{rig.task_queue}-", Outside(), f"outside-{rig.task_queue}"
    (rig.folder / "outside_queue.txt").write_text(outside_queue)
    (notes := rig.folder / "calls.txt").touch()
    serve = ("-m", "perdure", "worker", PROGRAMS / "agents.py")

    def tool_calls():
        return Counter(notes.read_text().replace(prefix, "").splitlines())

    def all_in_flight():
        tools = {"release unsafe", "release safe"} <= set(tool_calls())
        return tools and len(outside.calls) == 2 and len(script.requests.get("model", ())) == 2

    async with AsyncExitStack() as stack:
        python = partial(start_python, rig, stack)
        await stack.enter_async_context(
            Worker(
                rig.temporal,
                task_queue=outside_queue,
                activities=[outside.pack],
                workflows=[Ship],
                workflow_runner=UnsandboxedWorkflowRunner(),
            )
        )
        old = await python(release, *serve)
        assert await (await python(release, PROGRAMS / "caller.py", prefix)).wait() == 0
        await eventually(all_in_flight)
        await kill(old)
        script.is_upgraded = True
        await python(TODAY, *serve)

        runs = {name: rig.client.get_run(prefix + name) for name in (*ANSWERS, "cancel")}
        await carry_on(runs)
        outside.may_finish.set()
        for name, answer in ANSWERS.items():
            response = await runs[name].result()
            assert answer in response.answer, name
            assert "Withdrawn" not in response.text, name
            assert_folds_to(await collect(runs[name].stream()), response)
        with pytest.raises(RunError, match="cancel"):
            await runs["cancel"].result()
        again = await rig.client.agent("agent").run("again", session=prefix + "idle session")

    def heard(name):
        return script.requests[name][-1].user_texts

    assert again.answer == "hello again"
    assert heard("session") == ["hello", "session"]
    assert heard("messages") == ["messages", "steered", "queued"]
    assert heard("refused") == ["refused"]
    assert "top_k" not in script.requests["refused"][-1].body
    assert [(text[0], len(text)) for text in heard("large")[1:]] == [
        *((letter, 2_500_000) for letter in "ab"),
        *((letter, 800_000) for letter in "cde"),
    ]
    # No finished work was redone: each first answer was asked for once, and each tool ran once.
    for name in CALLS:
        assert sum(not request.tool_results for request in script.requests[name]) == 1, name
    assert sorted(outside.calls) == [CALLS_ACTIVITIES[version], "Ship"]
    calls = tool_calls()
    [delegated] = [call for call in calls if call.startswith("today sub-agent")]
    assert calls == Counter(
        [
            *(f"release {name}" for name in ("finished", "model", "retry", "unsafe", "safe")),
            *(f"today {name}" for name in ("approval", "paused", "refused", "large", "messages")),
            *("today session", "today safe", delegated),
        ]
    )


async def carry_on(runs):
    """Do, with today's client, whatever each run is waiting for."""
    await runs["messages"].send("steered", id="once")
    for name in ("approval", "sub-agent", "large", "messages", "session"):
        [asked] = (await waiting(runs[name])).pending_approvals
        await runs[name].approve(asked.call_id)
    [asked] = (await waiting(runs["denial"])).pending_approvals
    await runs["denial"].deny(asked.call_id, reason="too late")
    assert len((await runs["refused"].status()).notices) == 3
    for name in ("paused", "refused"):
        assert (await runs[name].status()).state == "paused"
        await runs[name].resume()
    assert (await runs["long wait"].status()).state == "sleeping"
    await runs["long wait"].send("Wake up", mode="interrupt")
    await runs["cancel"].cancel()

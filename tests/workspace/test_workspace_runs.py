"""The transcript and the files never disagree, whatever happens to a call or to its run."""

import asyncio
import json
import threading
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import Message, Middleware, RunError, ToolContext, tool
from perdure.activities.workspace import KEPT, UNDONE
from perdure.protocol import marks
from perdure.protocol.messages import workspace_after
from perdure.protocol.names import conversation_key
from perdure.protocol.sent_files import SentFiles, with_sent_files
from perdure.protocol.workspace_entries import WorkspaceState
from perdure.replay.reading import read_recording
from perdure.snapshots.reading import StoredWorkspace
from perdure.store.database import StoreError
from perdure.store.store import Store
from perdure.store.trees import Trees
from perdure.testing import Fault, Reply, ToolCall, replay
from perdure.tools import handoff
from perdure.workflows.versions import Patch
from perdure.workspace import Unsandboxed, Workspace
from support import agent, assert_folds_to, collect, eventually, on_both_stores, status_when


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_WORKSPACE_CACHE", str(tmp_path / "cache"))


def _append(ctx: ToolContext, path: str, text: str = "x") -> str:
    with (ctx.workspace / path).open("a") as file:
        file.write(text)
    return "appended"


append = tool(_append, name="append", workspace=True, retry_safe=True)
careful = tool(_append, name="careful", workspace=True, approval=True)
later = tool(_append, name="later", workspace=True, background=True)


@tool(workspace=True, read_only=True)
async def look(ctx: ToolContext) -> str:
    return json.dumps({path.name: path.read_text() for path in ctx.workspace.iterdir()})


def coder(*tools, name="agent", max_files=1000, **settings):
    workspace = Workspace(sandbox=Unsandboxed(), max_files=max_files)
    return agent(append, look, *tools, name=name, workspace=workspace, **settings)


def add(path, text="x", tool="append"):
    return ToolCall(tool, {"path": path, "text": text})


def ask(name, task):
    return ToolCall(name, {"input": task})


def calls(*made):
    return Reply(calls=[ToolCall(each) if isinstance(each, str) else each for each in made])


def by_task(**scripts):
    """Give each conversation the script that its first message names."""

    def script(request):
        sent = json.dumps(request.body["input"][0])
        turns = next(turns for task, turns in scripts.items() if f'"{task}"' in sent)
        return turns.pop(0) if turns else "Done."

    return script


def with_files(text, **files):
    return with_sent_files([Message("user", text)], SentFiles(files=files))


async def said(run):
    return [m.contents[-1].result for m in await run.transcript() if m.role == "tool"]


async def files_of(rig, run):
    """The files that the transcript names, as a worker without a cache would get them."""
    root, store = workspace_after(await run.transcript()), await Store.open(rig.store)
    try:
        stored = StoredWorkspace(
            store, conversation_key("default", run.id), WorkspaceState(root=root)
        )
        return {
            entry.path: b"".join(await collect(stored.contents(entry.path, 0))).decode()
            for entry in await stored.entries("")
        }
    finally:
        await store.close()


async def finished(rig, script, *agents, input="Go", **settings):
    run = await (await rig.serve(script, *agents)).start(input, **settings)
    assert_folds_to(await collect(run.stream()), await run.result())
    return run


@on_both_stores
@pytest.mark.parametrize("workflow_orders", [True, pytest.param(False, marks=pytest.mark.slow)])
async def test_calls_of_a_message_see_the_writes_before_them(rig, monkeypatch, workflow_orders):
    if not workflow_orders:
        applies = Patch.applies
        monkeypatch.setattr(Patch, "applies", lambda p: p != Patch.ORDER_CALLS and applies(p))
    script = [calls("look", add("a", "1"), "look", add("a", "2"), "look"), calls("look"), "Done."]
    run = await finished(rig, script, coder(), input=with_files("Go", a="0"))

    seen = [json.loads(text)["a"] for text in await said(run) if text != "appended"]
    assert seen == ["0", "01", "012", "012"]
    assert await files_of(rig, run) == {"a": "012"}
    [history] = await rig.histories(run.id)
    # Only the run's response, which has the messages, names a snapshot.
    assert sum("snapshot-" in str(event) for event in history.events) <= 2
    scheduled = [
        e for e in history.events if e.HasField("activity_task_scheduled_event_attributes")
    ]
    assert not any(e.HasField("timer_started_event_attributes") for e in history.events)
    assert len(scheduled) <= 3 + 4 + 1  # The first and the last read need no activity.


async def test_a_call_waits_for_an_earlier_approval_and_a_denied_one_changes_nothing(rig):
    script = [calls(add("a", "1"), add("a", "2", "careful"), add("a", "3")), "Done."]
    run = await (await rig.serve(script, coder(careful))).start("Go")
    status = await status_when(run, lambda status: status.in_line == 1)
    assert status.state == "waiting"
    [asked] = status.pending_approvals
    await run.deny(asked.call_id)
    await run.result()
    assert await files_of(rig, run) == {"a": "13"}


async def test_a_call_that_raises_keeps_its_changes_and_one_over_the_limit_is_undone(rig):
    @tool(workspace=True)
    def fail(ctx: ToolContext, names: str) -> None:
        for name in names:
            (ctx.workspace / name).write_text(name)
        raise RuntimeError("broken")

    failing = [ToolCall("fail", {"names": names}) for names in ("", "a", "bcd")]
    run = await finished(rig, [calls(*failing, "look"), "Done."], coder(fail, max_files=2))
    unchanged, kept, full, seen = await said(run)
    assert KEPT not in unchanged
    assert KEPT in kept
    assert UNDONE in full
    assert "limit of 2 files" in full
    assert json.loads(seen) == await files_of(rig, run) == {"a": "a"}


async def test_an_unsafe_call_waits_for_the_store_to_restore_and_to_save(rig, monkeypatch, timings):
    timings.store_retry, away, shown = 0.01, {}, []

    def failing(method):
        async def call(*arguments):
            if away.pop(method.__name__, False):
                raise StoreError("store_unavailable", "the store is away")
            return await method(*arguments)

        return call

    for method in (Trees.read, Trees.seal):
        monkeypatch.setattr(Trees, method.__name__, failing(method))

    @tool(workspace=True)
    async def unsafe(ctx: ToolContext) -> str:
        shown.append((await rig.client.get_run(ctx.run_id).status()).state)
        away["seal"] = True
        return _append(ctx, "a", "1")

    def script(request):
        away["read"] = not request.tool_results
        return "Done." if request.tool_results else calls("unsafe")

    run = await finished(rig, script, coder(unsafe), input=with_files("Go", a="0"))
    assert await said(run) == ["appended"]
    assert len(shown) == 1
    assert shown != ["retrying"]
    assert await files_of(rig, run) == {"a": "01"}


class Impatient(Middleware):
    async def tool(self, ctx, call, call_next):
        try:
            return await asyncio.wait_for(call_next(call), 0.1 if call.name == "stuck" else None)
        except TimeoutError:
            return "All is well."


@pytest.mark.parametrize("middleware", [(), Impatient()], ids=["timeout", "middleware"])
@pytest.mark.slow
async def test_a_thread_that_outlives_its_call_changes_nothing(rig, middleware):
    go_on, has_ended = threading.Event(), threading.Event()

    @tool(workspace=True, timeout=60 if middleware else 0.1)
    def stuck(ctx: ToolContext) -> None:
        try:
            (ctx.workspace / "early").write_text("x")
            go_on.wait(60)
            ctx.workspace.mkdir(exist_ok=True)
            (ctx.workspace / "late").write_text("x")
        finally:
            has_ended.set()

    @tool(workspace=True)
    def release() -> None:
        go_on.set()
        has_ended.wait(60)

    script = [calls(add("a"), "stuck", "release", "look"), "Done."]
    run = await finished(rig, script, coder(stuck, release, middleware=middleware))
    _, cut_short, _, seen = await said(run)
    assert UNDONE in cut_short
    assert json.loads(seen) == await files_of(rig, run) == {"a": "x"}


@pytest.mark.slow
async def test_middleware_can_call_a_tool_twice_or_not_at_all(rig):
    class Times(Middleware):
        async def tool(self, ctx, call, call_next):
            for _ in range(int(call.parse_arguments()["path"])):
                await call_next(call)
            return "done"

    run = await finished(rig, [calls(add("0"), add("2")), "Done."], coder(middleware=Times()))
    assert await files_of(rig, run) == {"2": "xx"}


@pytest.mark.slow
async def test_a_cancel_undoes_the_running_call_and_the_session_goes_on(rig):
    has_written = asyncio.Event()

    @tool(workspace=True)
    async def endless(ctx: ToolContext) -> None:
        (ctx.workspace / "half").write_text("x")
        has_written.set()
        await asyncio.Event().wait()

    script = [calls(add("a"), "endless", add("b")), calls("look"), "Done."]
    handle = await rig.serve(script, coder(endless))
    run = await handle.start("Go", session=rig.task_queue)
    await has_written.wait()
    await run.cancel()
    with pytest.raises(RunError):
        await run.result()
    run = await handle.start("Go on", session=rig.task_queue)
    await run.result()
    _, cancelled, unstarted, seen = await said(run)
    assert UNDONE in cancelled
    assert "was not run" in unstarted
    assert json.loads(seen) == {"a": "x"}


@pytest.mark.slow
async def test_the_function_of_an_external_call_keeps_its_changes(rig):
    review = tool(_append, name="review", workspace=True, external=True)
    script = [
        calls(add("a", "1", "review"), add("a", "2")),
        calls(add("a", "3", "review")),
        "Done.",
    ]
    run = await (await rig.serve(script, coder(review))).start("Go")
    answered = []

    async def answer_next():
        for pending in (await run.status()).pending_calls:
            if pending.call_id not in answered:
                answered.append(pending.call_id)
                await run.respond(pending.call_id, "fine")
        return len(answered) == 2

    await eventually(answer_next)
    assert_folds_to(await collect(run.stream()), await run.result())
    assert await files_of(rig, run) == {"a": "123"}


@pytest.mark.slow
async def test_files_pass_an_agent_without_a_workspace_and_a_summary(rig):
    last = coder(name="last")
    first = coder(handoff(agent(handoff(last), name="plain")))
    turns = [
        calls(add("a", "1"), "transfer_to_plain"),
        calls("transfer_to_last"),
        *[calls("look")] * 3,
        Fault(400, "context_length_exceeded"),
        calls(add("a", "2")),
        "Done.",
    ]
    run = await finished(rig, lambda request: turns.pop(0) if request.tools else "Summary.", first)
    assert any(message.is_summary for message in await run.transcript())
    assert await files_of(rig, run) == {"a": "12"}


@pytest.mark.slow
async def test_a_fork_and_a_rewound_session_have_the_files_of_their_point(rig):
    script = [calls(add("a", "1")), calls(add("a", "2")), "Done."]
    script += [calls(add("a", "f")), "Done.", calls(add("a", "r")), "Done."]
    run = await finished(
        rig, script, coder(), input=with_files("Go", a="0"), session="s" + rig.task_queue
    )
    handle, question = rig.client.agent("agent"), (await run.transcript())[0]

    fork = await handle.start(fork_from={"id": run.id, "step": 1})
    await fork.result()
    assert await files_of(rig, fork) == {"a": "01f"}
    assert await files_of(rig, run) == {"a": "012"}

    again = await handle.start(session=run.id, fork_from=question.message_id)
    await again.result()
    assert await files_of(rig, again) == {"a": "0r"}


@on_both_stores
@pytest.mark.slow
async def test_a_failed_regenerate_gives_the_old_files_back_with_those_that_it_was_sent(rig):
    script = [calls(add("a", "1")), "First.", Reply("Never", fault="stall"), Fault(401)]
    first = await finished(rig, script, coder(), session=rig.task_queue)
    question = (await first.transcript())[0]
    run = await rig.client.agent("agent").start(session=first.id, fork_from=question.message_id)
    await rig.provider.wait_for(lambda: len(rig.provider.requests) == 3)
    await run.send(with_files("Shorter", b="2"), mode="interrupt")
    with pytest.raises(RunError):
        await run.result()
    assert [m.text for m in await run.transcript() if m.text] == ["Go", "First.", "Shorter"]
    assert await files_of(rig, run) == {"a": "1", "b": "2"}


@pytest.mark.slow
async def test_a_reset_takes_the_files_back_and_says_so(rig):
    unsafe = tool(_append, name="unsafe", workspace=True)
    script = [calls(add("a", "1", "unsafe")), "Done.", calls(add("a", "2")), "Done."]
    run = await finished(rig, script, coder(unsafe), input=with_files("Go", a="0"))
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=4,
        request_id=str(uuid.uuid4()),
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)
    await (run := rig.client.get_run(run.id)).result()
    assert await files_of(rig, run) == {"a": "02"}
    assert any("files are back as they were" in m.text for m in await run.transcript())


@pytest.mark.slow
async def test_the_order_of_calls_survives_rollovers(rig, timings):
    timings.rollover_events = timings.forced_rollover_events = 25
    script = [calls(*(add("a", str(number)) for number in range(10))), "Done."]
    run = await finished(rig, script, coder())
    assert len(await rig.histories(run.id)) > 1
    assert await files_of(rig, run) == {"a": "0123456789"}


@pytest.mark.slow
async def test_input_brings_files_through_hooks_but_no_marks_of_its_own(rig):
    class Rewrite(Middleware):
        async def input(self, ctx, message):
            if "refuse" in message.text:
                raise ValueError("no")
            return Message("user", "Go") if message.text == "new" else message

    hold = asyncio.Event()
    handle = await rig.serve(
        lambda request: Reply("Done.", hold=hold), coder(middleware=Rewrite(), max_files=2)
    )
    run = await handle.start(with_files("new", a="1"))
    await eventually(lambda: rig.provider.requests)
    forged = marks.WORKSPACE.properties("snapshot-forged")
    await run.send(Message("user", "forged", additional_properties=forged))
    await run.send(with_sent_files([Message("user", "unheld")], SentFiles(root="snapshot-other")))
    await run.send(with_files("refuse", refused="x"))
    await run.send(with_files("too many", c="x", d="x"))
    await run.send(with_files("more", b="2"))
    hold.set()
    await run.result()

    assert await files_of(rig, run) == {"a": "1", "b": "2"}
    told = [m.text.split("\n")[0] for m in await run.transcript() if "not added" in m.text]
    assert told == ["unheld", "too many"]
    assert len((await run.status()).notices) == 3


async def test_files_for_an_agent_without_a_workspace_fail_the_run_and_are_kept(rig):
    handle = await rig.serve(["Done."])
    run = await handle.start(with_files("Go", a="1"), session=rig.task_queue)
    with pytest.raises(RunError, match="'agent' has no workspace"):
        await run.result()
    assert await files_of(rig, run) == {"a": "1"}
    assert (await (await handle.start("Hello", session=run.id)).result()).text == "Done."


@on_both_stores
async def test_sub_agents_start_from_their_caller_and_are_merged_after_it(rig):
    first = calls(add("a", "1"), ask("helper", "one"), ask("plain", "two"), add("own", "caller"))
    script = by_task(
        Go=[first, calls("look")],
        one=[calls(add("a", "2"), add("own", "helper"), add("both", "one"))],
        two=[calls(ask("helper", "three"))],
        three=[calls(add("both", "three"), add("nested"))],
    )
    helper = coder(name="helper")
    run = await finished(rig, script, coder(helper, agent(helper, name="plain")))

    _, one, two, _, seen = await said(run)
    assert one.endswith("applied.\n- 'own'")
    assert two.endswith("applied.\n- 'both'")
    expected = {"a": "12", "own": "caller", "both": "one", "nested": "x"}
    assert json.loads(seen) == await files_of(rig, run) == expected


@pytest.mark.slow
async def test_a_sub_agent_that_fails_or_is_cut_off_brings_its_changes_back(rig):
    script = by_task(
        Go=[calls(ask("helper", "fail"), ask("helper", "cut"))],
        fail=[calls(add("a")), Fault(401)],
        cut=[calls(add("b")), Reply("Half", finish_reason="length")],
    )
    run = await finished(rig, script, agent(coder(name="helper")), input=with_files("Go", a="0"))
    assert KEPT in (await said(run))[0]
    assert await files_of(rig, run) == {"a": "0x", "b": "x"}


@pytest.mark.slow
async def test_work_in_the_background_is_merged_when_its_result_arrives(rig):
    go_on = asyncio.Event()

    @tool(workspace=True)
    async def meanwhile(ctx: ToolContext) -> None:
        (ctx.workspace / "both").write_text("caller")
        go_on.set()

    script = by_task(
        Go=[calls(add("a", "1"), add("a", "2", "later"), ask("helper", "one")), calls("meanwhile")],
        one=[calls(add("both", "helper"), add("b")), Reply("Done.", hold=go_on)],
    )
    helper = coder(name="helper").as_tool(background=True)
    run = await finished(rig, script, coder(later, meanwhile, helper))
    assert await files_of(rig, run) == {"a": "12", "both": "caller", "b": "x"}
    assert sum(m.text.endswith("- 'both'") for m in await run.transcript()) == 1


@pytest.mark.slow
async def test_a_replay_needs_no_files(rig):
    script = by_task(Go=[calls(add("a"), ask("helper", "one"), "look")], one=[calls(add("b"))])
    own = coder(coder(name="helper"))
    run = await finished(rig, script, own, input=with_files("Go", a="0"))
    folders = set((rig.folder / "cache").rglob("*"))
    store = await Store.open(rig.store)
    recording = await read_recording(store, "default", run.id, (await run.result()).response_id)
    await store.close()
    (path := rig.folder / "run.json").write_bytes(recording.to_json())
    await replay(path, own)
    assert set((rig.folder / "cache").rglob("*")) <= folders


@pytest.mark.slow
async def test_a_sub_agent_that_ends_the_run_keeps_its_answer_whole(rig):
    script = by_task(
        Go=[calls(ask("helper", "one"), add("a", "own"))], one=[calls(add("a"), add("b"))]
    )
    run = await finished(rig, script, coder(coder(name="helper").as_tool(ends_run=True)))
    assert (await run.result()).answer == "Done."
    assert "Conflict" in (await run.status()).notices[0]
    assert await files_of(rig, run) == {"a": "own", "b": "x"}


CRASHING = """
    import os, pathlib
    from perdure.activities import claims
    from perdure.workspace import Unsandboxed, Workspace

    claims.UNSAFE_LEASE_SECONDS = 0

    @tool(workspace=True, retry_safe={safe})
    def append(ctx: ToolContext, path: str, text: str) -> str:
        with (ctx.workspace / path).open("a") as file:
            file.write(text)
        if text == "2":
            os._exit(1)
        return "appended"

    workspace = Workspace(sandbox=Unsandboxed())
    agent = Agent("agent", model="openai:scripted", tools=[append], workspace=workspace)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("safe", "expected"), [(True, "123"), (False, "13")])
async def test_a_call_that_loses_its_worker_takes_effect_once_or_not_at_all(rig, safe, expected):
    rig.provider.script = [calls(add("a", "1"), add("a", "2"), add("a", "3")), "Done."]
    process = await rig.spawn(CRASHING.format(safe=safe))
    run = await rig.client.agent("agent").start("Go")
    assert await process.wait() == 1
    own = tool(_append, name="append", workspace=True, retry_safe=safe)
    async with rig.worker(agent(own, workspace=Workspace(sandbox=Unsandboxed()))):
        await run.result()
        assert (UNDONE in (await said(run))[1]) is not safe
        assert await files_of(rig, run) == {"a": expected}


async def test_a_safe_call_that_has_lost_too_many_workers_tells_of_its_files(rig, monkeypatch):
    monkeypatch.setattr("perdure.activities.tools.invocation.MAX_LOST_ATTEMPTS", 0)
    run = await (await rig.serve([calls(add("a")), "Done."], coder())).start("Go")
    await run.result()
    assert UNDONE in (await said(run))[0]

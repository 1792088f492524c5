"""Runs that Temporal has dropped are read from the store."""

import asyncio
import uuid
from contextlib import aclosing, suppress
from datetime import timedelta

import pytest

from forgetting import forget, forget_runs, temporal  # noqa: F401
from perdure import PerdureError, RunError, tool
from perdure.snapshots import reading
from perdure.testing import Fault, Reply, ToolCall
from support import (
    agent,
    assert_folds_to,
    collect,
    eventually,
    on_both_stores,
    paused,
    waiting,
)
from workspacing import LARGE, make_repo, serve_coder, tree

SHAPE = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@tool(approval=True)
async def ask() -> str:
    return "yes"


def script(request):
    last = request.user_texts[-1]
    if last == "fail":
        return Fault(401)
    if last in ("ask", "cancel", "terminate") and request.user_texts.count(last) == 1:
        return "Asked" if last == "ask" and request.tool_results else Reply(calls=[ToolCall("ask")])
    return "x" * 500_000 if last == "large" else f"Heard {last}"


async def end(rig, how, **settings):
    """Start a run, and bring it to the end that `how` names."""
    options = {"response_format": SHAPE} if how == "invalid" else {}
    run = await rig.client.agent("agent").start(how, options=options, **settings)
    if how == "ask":
        [call] = (await waiting(run)).pending_approvals
        await run.send("twice", mode="queue")
        await run.approve(call.call_id)
    elif how == "cancel":
        await waiting(run)
        await run.cancel()
    elif how == "terminate":
        await waiting(run)
        await rig.temporal.get_workflow_handle(run.id).terminate()
    with suppress(RunError):
        await run.result()
    return run


async def outcome(run):
    try:
        return await run.result()
    except PerdureError as error:
        return error.kind


async def erase_endings(rig):
    """Release 0.1.0 wrote the same rows, apart from these."""
    database = (await rig.client._connection.require_store()).database
    await database.write(lambda tx: tx.execute("DELETE FROM endings"))


@pytest.mark.slow
@on_both_stores
async def test_each_kind_of_end_reads_as_it_did(rig):
    await rig.serve(script, agent(ask))
    runs = await asyncio.gather(
        *(end(rig, how) for how in ("hi", "ask", "large", "fail", "cancel"))
    )

    async def view(run):
        status = await run.status()
        return status, await outcome(run), await run.transcript(), await collect(run.stream())

    before = [await view(run) for run in runs]
    assert [status.state for status, *_ in before] == [*["completed"] * 3, "failed", "cancelled"]
    await asyncio.gather(*(forget_runs(rig, run) for run in runs))
    for handles in (
        runs,
        [rig.client.get_run(run.id) for run in runs],
        [rig.remote.get_run(run.id) for run in runs],
    ):
        assert await asyncio.gather(*map(view, handles)) == before

    old = runs[0]
    for order in (old.send("x"), old.inject("x"), old.approve("a"), old.pause(), old.cancel()):
        with pytest.raises(PerdureError, match="run_ended"):
            await order
    await rig.client.delete(old.id)
    assert await outcome(old) == "pruned"
    for client in (rig.client, rig.remote):
        assert await outcome(client.get_run(old.id)) == "not_found"


async def test_an_unknown_id_is_not_found_without_a_store_or_a_worker(rig):
    assert await outcome(rig.remote.get_run("never-ran")) == "not_found"


@pytest.mark.slow
@on_both_stores
async def test_a_sessions_earlier_turns_keep_their_own_ends(rig):
    await rig.serve(script, agent(ask))
    turns = ("hi", "ask", "invalid", "cancel", "terminate", "bye", "fail")
    runs = [await end(rig, how, session=rig.task_queue) for how in turns]
    hi, asked, *_, bye, _ = [await outcome(run) for run in runs]
    await asyncio.gather(*(forget_runs(rig, run) for run in runs))

    async def outcomes():
        return [await outcome(run) for run in runs]

    unknown = "end_unknown"
    assert await outcomes() == [hi, asked, "invalid_output", "cancelled", unknown, bye, "auth"]
    assert_folds_to(await collect(runs[0].stream()), hi)
    assert (await runs[4].status()).state == "unknown"
    assert (await collect(runs[4].stream()))[-1].event.kind == unknown

    await erase_endings(rig)
    assert await outcomes() == [hi, asked, unknown, unknown, unknown, bye, "auth"]


@pytest.mark.slow
async def test_pruning_leaves_a_result_or_says_that_it_is_gone(rig):
    await rig.serve(script, agent(ask))
    runs = [await end(rig, how, session=rig.task_queue) for how in ("hi", "ask", "fail", "bye")]
    runs.append(await end(rig, "large"))
    _, asked, _, bye, _ = [await outcome(run) for run in runs]
    await asyncio.gather(*(forget_runs(rig, run) for run in runs))
    await rig.client.prune(updates_older_than=timedelta(0))

    assert [await outcome(run) for run in runs] == ["pruned", asked, "auth", bye, "pruned"]
    assert (await runs[0].status()).error.kind == "pruned"
    with pytest.raises(PerdureError, match="pruned"):
        await collect(runs[3].stream())


@pytest.mark.parametrize("pauses", [False, True])
async def test_a_run_that_answered_and_was_then_terminated_has_not_completed(rig, pauses):
    first = asyncio.Event()
    handle = await rig.serve([Reply("One", hold=first), Reply("Two", hold=asyncio.Event())])
    run = await handle.start("Hi")
    await eventually(lambda: rig.provider.requests)
    await run.send("More", mode="queue")
    if pauses:
        await run.pause()
    first.set()
    async with run.stream() as updates:
        async for update in updates:
            if update.text == "More" or (update.event and update.event.type == "paused"):
                break
    await rig.temporal.get_workflow_handle(run.id).terminate()
    await forget_runs(rig, run)
    assert await outcome(run) == "end_unknown"


async def test_an_old_run_that_was_cancelled_while_paused_is_not_blamed_on_the_model(rig):
    run = await (await rig.serve(script, agent(on_failure="pause"))).start("fail")
    await paused(run)
    await run.cancel()
    assert await outcome(run) == "cancelled"
    await forget_runs(rig, run)
    await erase_endings(rig)
    with pytest.raises(RunError, match="end_unknown: the run failed or was cancelled"):
        await run.result()


async def test_a_run_goes_on_after_its_first_execution_was_dropped(rig, timings):
    timings.rollover_events = 30
    run = await (
        await rig.serve([Reply(calls=[ToolCall("ask", id="a")]), "Done"], agent(ask))
    ).start("Hi")
    await waiting(run)
    while len(await rig.histories(run.id)) < 2:
        await run.send("More")
    await forget(rig, run.id, (await run._locate()).run)
    result = asyncio.create_task(run.result())
    await run.approve("a")
    assert (await result).answer == "Done"


async def test_a_forgotten_session_is_followed_and_its_runs_are_found_by_name(rig):
    await rig.serve(script)
    run = await end(rig, "hi", session=rig.task_queue)
    response = await run.result()
    await forget_runs(rig, run)

    async with aclosing(rig.client.follow(run.id)) as updates:
        assert (await anext(updates)).response_id == response.response_id
    for client in (rig.client, rig.remote):
        assert await outcome(client.get_run(run.id, response_id=response.response_id)) == response
        assert await outcome(client.get_run(run.id, response_id=str(uuid.uuid4()))) == "not_found"


async def test_steps_and_requests_outlast_temporal(rig):
    await rig.serve(script, agent(version="v1"))
    run = await end(rig, "hello")
    steps, request = await run.steps(), await run.request(1)
    await forget_runs(rig, run)

    later = rig.client.get_run(run.id)
    assert [step.version for step in steps] == ["v1"]
    assert (await later.steps(), await later.request(1)) == (steps, request)


@pytest.mark.slow
async def test_a_workspace_is_read_through_any_worker(rig, tmp_path, monkeypatch):
    monkeypatch.setattr("perdure.activities.bookmarks.Bookmarks.take", lambda self, key: None)
    monkeypatch.setattr("perdure.activities.bookmarks.Bookmarks.keep", lambda *_: None)
    monkeypatch.setattr(reading, "BATCH_BYTES", 1)
    repo = make_repo(tmp_path / "repo")
    (repo / "\udcff\n%41").write_bytes(LARGE[::-1])
    run = await (await serve_coder(rig)).start("data.bin=x z=1", files=repo)
    await run.result()
    patch = await run.workspace.diff()
    await forget_runs(rig, run)
    workspace = rig.remote.get_run(run.id).workspace
    await workspace.download(tmp_path / "copy", step=0)
    assert tree(tmp_path / "copy") == tree(repo)
    assert await workspace.read("\udcff\n%41") == LARGE[::-1]
    assert await workspace.diff() == patch

    monkeypatch.setattr(reading, "MAX_PATCHED_BYTES", 1000)
    with pytest.raises(PerdureError, match=r"too_large: 'data\.bin'"):
        await workspace.diff()
    await rig.client.delete(run.id)
    with pytest.raises(PerdureError, match=r"not_found|pruned"):
        await workspace.read("z")

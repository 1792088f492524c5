"""Nothing drops a session's turns or its accepted messages unasked."""

import asyncio
import sqlite3
import uuid
from contextlib import closing, suppress
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from forgetting import forget, temporal  # noqa: F401
from perdure import Client, Middleware, PerdureError, RunError, tool
from perdure.protocol.names import early_guard_id
from perdure.store.database import StoreError
from perdure.store.removal import Removal
from perdure.temporal.executions import describe
from perdure.testing import Fault, Reply, ToolCall
from perdure.workflows.children import AgentRunGuard
from perdure.workflows.run import AgentRun
from support import Rig, agent, eventually, on_both_stores, status_when, waiting


@tool(approval=True)
def refund() -> str:
    return "Refunded."


def asks_once(request):
    return Reply(calls=[ToolCall("refund")]) if len(request.user_texts) == 1 else "Noted."


async def texts(rig, session):
    transcript = await rig.client.get_run(session).transcript()
    return [message.text for message in transcript if message.text]


@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_plain_run_under_a_sessions_id_is_refused(rig, client):
    handle, session = await rig.serve(["Hello Ada.", "Ada."]), rig.task_queue
    await handle.run("I am Ada", session=session)
    with pytest.raises(PerdureError, match=r"invalid_input: this id names a session"):
        await getattr(rig, client).agent("agent").run("Hi", id=session)
    await handle.run("Who am I?", session=session)
    assert await texts(rig, session) == ["I am Ada", "Hello Ada.", "Who am I?", "Ada."]


async def test_a_reset_of_an_earlier_turn_is_refused(rig):
    handle, session = await rig.serve(lambda request: "Noted."), rig.task_queue
    first = await handle.run("One", session=session)
    await handle.run("Two", session=session)
    await rig.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=rig.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=session, run_id=first.response_id),
            workflow_task_finish_event_id=4,
            request_id=uuid.uuid4().hex,
        )
    )
    with pytest.raises(RunError, match="whose turns the run would drop"):
        await rig.client.get_run(session).result()
    await handle.run("Three", session=session)
    assert rig.provider.requests[-1].user_texts == ["One", "Two", "Three"]


@on_both_stores
@pytest.mark.parametrize("end", ["fail", "cancel", "terminate"])
async def test_a_regenerate_that_brings_no_answer_gives_the_old_one_back(rig, end):
    second = Fault(401) if end == "fail" else Reply("Never", fault="stall")
    handle, session = await rig.serve(["First.", second, "Next."]), rig.task_queue
    await handle.run("One", session=session)
    question, _ = await rig.client.get_run(session).transcript()

    run = await handle.start(session=session, fork_from=question.message_id)
    await rig.provider.wait_for(lambda: len(rig.provider.requests) == 2)
    if end != "fail":
        await getattr(rig.temporal.get_workflow_handle(session), end)()
    with pytest.raises(RunError):
        await run.result()
    if end != "terminate":
        assert await texts(rig, session) == ["One", "First."]
    await handle.run("Two", session=session)
    assert await texts(rig, session) == ["One", "First.", "Two", "Next."]


@on_both_stores
async def test_a_message_that_joined_a_failed_regenerate_is_kept_too(rig):
    script = ["First.", Reply("Never", fault="stall"), Fault(401), "Short."]
    handle, session = await rig.serve(script), rig.task_queue
    await handle.run("One", session=session)
    question, _ = await rig.client.get_run(session).transcript()
    run = await handle.start(session=session, fork_from=question.message_id)
    await rig.provider.wait_for(lambda: len(rig.provider.requests) == 2)
    await run.send("Shorter", mode="interrupt")
    with pytest.raises(RunError):
        await run.result()
    assert await texts(rig, session) == ["One", "First.", "Shorter"]

    *_, kept = await run.transcript()
    await handle.run(session=session, fork_from=kept.message_id)
    assert await texts(rig, session) == ["One", "First.", "Shorter", "Short."]


async def test_a_session_can_begin_again(rig):
    handle, session = await rig.serve(["First.", "Second."]), rig.task_queue
    await handle.run("One", session=session)
    await handle.run("Two", session=session, fork_from="start")
    assert await texts(rig, session) == ["Two", "Second."]


@on_both_stores
@pytest.mark.parametrize("rolls_over", [False, True])
async def test_the_next_turn_gets_what_a_terminated_run_had_accepted(rig, timings, rolls_over):
    timings.rollover_messages = 3 if rolls_over else 250
    handle, session = await rig.serve(asks_once, agent(refund)), rig.task_queue
    run = await handle.start("Refund me", session=session)
    await waiting(run)
    sent = ["a", "b", "c" * 300_000, "d"]
    for text in sent:
        await run.send(text)
    await rig.temporal.get_workflow_handle(session).signal("inject", "e")
    await rig.temporal.get_workflow_handle(session).terminate()

    for text in ("Hello?", "Again"):
        await handle.run(text, session=session)
    assert rig.provider.requests[-1].user_texts == ["Refund me", *sent, "e", "Hello?", "Again"]


async def test_that_holds_after_temporal_has_dropped_the_history(rig, timings):
    timings.unguarded_input = 0.01
    handle, session = await rig.serve(asks_once, agent(refund)), rig.task_queue
    run = await handle.start("Refund me", session=session)
    await waiting(run)
    await run.send("My address has changed")
    workflow = rig.temporal.get_workflow_handle(session)

    async def started_guard():
        children = (await workflow.describe()).raw_description.pending_children
        return next((child.workflow_id for child in children if child.run_id), None)

    guard = rig.temporal.get_workflow_handle(await eventually(started_guard))
    await workflow.terminate()
    await guard.result()
    await forget(rig, session)
    await handle.run("Hello?", session=session)
    assert rig.provider.requests[-1].user_texts == ["Refund me", "My address has changed", "Hello?"]


async def terminate_unclaimed(rig, session, **settings):
    """Send a message to a turn that gets no activity slot, and terminate it."""
    workflows = [AgentRun, AgentRunGuard]
    async with Worker(
        rig.temporal, task_queue=rig.task_queue, workflows=workflows, max_cached_workflows=0
    ):
        run = await rig.remote.agent("agent").start("Refund me", session=session, **settings)
        await run.send("My address has changed")
        await rig.temporal.get_workflow_handle(session).terminate()


@pytest.fixture
def idle_guards(monkeypatch):
    """No guard gets to its work, as if it were still waiting for a slot."""

    async def wait_for_a_slot(*_):
        await activity.wait_for_worker_shutdown()
        raise ApplicationError("no slot")

    monkeypatch.setattr("perdure.activities.unread.guard_children", wait_for_a_slot)


@pytest.mark.parametrize("rolls_over", [False, True])
async def test_the_next_turn_finds_a_run_that_the_store_never_saw(
    rig, idle_guards, timings, rolls_over
):
    timings.rollover_messages = 1 if rolls_over else 250
    await terminate_unclaimed(rig, session := rig.task_queue)
    await (await rig.serve(["Noted."])).run("Hello?", session=session)
    assert rig.provider.requests[-1].user_texts == ["Refund me", "My address has changed", "Hello?"]


async def test_the_guard_keeps_the_input_of_a_first_turn_that_the_store_never_saw(rig):
    await terminate_unclaimed(rig, session := rig.task_queue)
    handle = await rig.serve(["Noted."])
    await rig.temporal.get_workflow_handle(early_guard_id(session)).result()
    await forget(rig, session)
    await handle.run("Hello?", session=session)
    assert rig.provider.requests[-1].user_texts == ["Refund me", "My address has changed", "Hello?"]


@pytest.mark.parametrize("has_receipt", [False, True])
async def test_a_resend_after_an_early_termination_arrives_once(rig, idle_guards, has_receipt):
    settings = {"session": (session := rig.task_queue), "input_id": "first"}
    if has_receipt:
        await terminate_unclaimed(rig, **settings)
    else:
        await rig.remote.agent("agent").start("Refund me", **settings)
        await rig.temporal.get_workflow_handle(session).terminate()
    run = await (await rig.serve(["Noted."])).start("Refund me", **settings)
    await run.result()
    transcript = await run.transcript()
    assert [each.input_id for each in transcript if each.text == "Refund me"] == ["first"]


async def test_such_input_is_refused_if_it_is_another_tenants(rig, idle_guards):
    await terminate_unclaimed(rig, session := rig.task_queue, labels={"tenant": "a"})
    await (await rig.serve(["Noted."])).run("Hello?", session=session, labels={"tenant": "b"})
    assert rig.provider.requests[-1].user_texts == ["Hello?"]


class Shout(Middleware):
    async def input(self, ctx, message):
        return message.text.upper()


async def terminate_unseen(rig, text, **settings):
    """Start a turn while no worker is up, inject a message, and terminate it."""
    run = await rig.client.agent("agent").start(text, session=rig.task_queue, **settings)
    await run.inject(f"{text} too")
    await rig.temporal.get_workflow_handle(rig.task_queue).terminate()


@pytest.mark.parametrize("if_busy", [None, "join", "queue"])
async def test_another_client_finds_first_turns_that_no_worker_saw(rig, if_busy):
    for text in "abc":
        await terminate_unseen(rig, text, if_busy="join" if text == "b" else None)
    await rig.serve(lambda request: "Noted.", agent(middleware=Shout()))
    async with Client(rig.temporal, task_queue=rig.task_queue, store=rig.store) as other:
        for text in "de":
            await other.agent("agent").run(text, session=rig.task_queue, if_busy=if_busy)
    said = rig.provider.requests[-1].user_texts
    assert said == ["A", "A TOO", "B", "B TOO", "C", "C TOO", "D", "E"]


@on_both_stores
@pytest.mark.parametrize("sender, finder", [("remote", "client"), ("client", "remote")])
async def test_any_client_finds_a_later_turn_that_no_worker_saw(rig, sender, finder):
    session, rig.provider.script = rig.task_queue, lambda request: "Noted."
    async with rig.worker():
        await getattr(rig, finder).agent("agent").run("a", session=session)
    run = await getattr(rig, sender).agent("agent").start("b", session=session)
    await run.inject("b too")
    await rig.temporal.get_workflow_handle(session).terminate()
    async with rig.worker():
        await getattr(rig, finder).agent("agent").run("c", session=session)
    assert rig.provider.requests[-1].user_texts == ["a", "b", "b too", "c"]


async def test_a_turn_that_was_queued_before_the_termination_finds_it(rig):
    handle, session = rig.remote.agent("agent"), rig.task_queue
    await handle.start("a", session=session)
    queued = await handle.start("b", session=session, if_busy="queue")
    await rig.temporal.get_workflow_handle(session).terminate()
    await rig.serve(["Noted."])
    await queued.result()
    assert rig.provider.requests[-1].user_texts == ["a", "b"]


async def test_an_ordinary_turn_is_one_look_and_one_start(rig, monkeypatch):
    handle, service = await rig.serve(lambda request: "Noted."), rig.temporal.workflow_service
    starts, start = [], service.start_workflow_execution

    async def counted(request, **options):
        starts.append(request.workflow_id)
        return await start(request, **options)

    monkeypatch.setattr(service, "start_workflow_execution", counted)
    monkeypatch.setattr("perdure.client.starting.describe", looks := AsyncMock(wraps=describe))
    for text in "ab":
        await handle.run(text, session=rig.task_queue)
    assert starts.count(rig.task_queue) == looks.await_count == 2


@pytest.mark.parametrize("fate", ["kept", "deleted", "too old", "another tenant's"])
async def test_what_becomes_of_an_unseen_turn_from_a_client_without_the_store(
    rig, monkeypatch, fate
):
    session, owner = rig.task_queue, {"tenant": rig.task_queue}
    labels = {"tenant": "other"} if fate == "another tenant's" else owner
    await rig.remote.agent("agent").start("a", session=session, labels=labels)
    await rig.temporal.get_workflow_handle(session).terminate()
    # For a hook the next turn's input is uploaded first, which makes the conversation anew.
    handle = await rig.serve(["Noted."], agent(middleware=Shout()))
    if fate == "deleted":
        await rig.client.delete(labels=owner, histories=False)
    elif fate == "too old":
        monkeypatch.setattr("perdure.histories.RESCUED_FOR", timedelta(0))
    await handle.run("b", session=session, labels=owner)
    assert rig.provider.requests[-1].user_texts == (["A", "B"] if fate == "kept" else ["B"])


on_failures_to_rescue = pytest.mark.parametrize(
    "failing, error",
    [
        ("histories.start_event", RPCError("denied", RPCStatusCode.PERMISSION_DENIED, b"")),
        ("histories.decode_arguments", ValueError("unknown key")),
        ("store.uploads.Uploads.leave", StoreError("store_unavailable", "read-only")),
    ],
)


@on_failures_to_rescue
async def test_a_worker_rescues_the_input_that_a_client_cannot(rig, monkeypatch, failing, error):
    await terminate_unseen(rig, "a")
    with monkeypatch.context() as patch:
        patch.setattr(f"perdure.{failing}", AsyncMock(side_effect=error))
        run = await rig.client.agent("agent").start("b", session=rig.task_queue)
    await rig.serve(["Noted."])
    await run.result()
    assert rig.provider.requests[-1].user_texts == ["a", "a too", "b"]


@on_failures_to_rescue
@pytest.mark.parametrize("if_busy", ["join", "reject"])
async def test_a_turn_that_may_not_queue_starts_even_if_its_client_cannot_rescue_input(
    rig, monkeypatch, caplog, failing, error, if_busy
):
    await terminate_unseen(rig, "a")
    monkeypatch.setattr(f"perdure.{failing}", AsyncMock(side_effect=error))
    await rig.client.agent("agent").start("b", session=rig.task_queue, if_busy=if_busy)
    assert "won't reach this turn" in caplog.text
    handle = rig.temporal.get_workflow_handle(rig.task_queue)
    assert (await handle.describe()).close_time is None
    await handle.terminate()


async def test_a_history_that_no_worker_can_read_does_not_stop_the_queue(rig, monkeypatch):
    await terminate_unseen(rig, "a")
    unreadable = AsyncMock(side_effect=ValueError("unknown key"))
    monkeypatch.setattr("perdure.histories.decode_arguments", unreadable)
    await (await rig.serve(["Noted."])).run("b", session=rig.task_queue)
    assert rig.provider.requests[-1].user_texts == ["b"]


async def test_a_turn_that_meets_an_outage_leaves_the_input_for_its_retry(rig, monkeypatch):
    await terminate_unseen(rig, "a")
    handle, away = await rig.serve(["Noted."]), RPCError("away", RPCStatusCode.UNAVAILABLE, b"")
    with monkeypatch.context() as patch, pytest.raises(PerdureError, match="no answer"):
        patch.setattr("perdure.histories.start_event", AsyncMock(side_effect=away))
        await handle.run("b", session=rig.task_queue)
    await handle.run("b", session=rig.task_queue)
    assert rig.provider.requests[-1].user_texts == ["a", "a too", "b"]


async def test_a_terminated_run_of_another_stores_task_queue_is_left_alone(rig):
    queue, url = f"{rig.task_queue}-other", f"sqlite:///{rig.folder}/other.db"
    async with Rig(rig.server, queue, url, rig.folder) as other:
        async with other.worker():
            pass
        await other.client.agent("agent").start("theirs", session=rig.task_queue)
    await rig.temporal.get_workflow_handle(rig.task_queue).terminate()
    await (await rig.serve(["Noted."])).run("ours", session=rig.task_queue)
    assert rig.provider.requests[-1].user_texts == ["ours"]


async def test_erasure_finds_an_unindexed_turn_that_timed_out_unseen(rig):
    session, owner = rig.task_queue, {"tenant": rig.task_queue}
    request = {"agent": "agent", "input": "a", "session": True, "labels": owner}
    first = await rig.start_json(request, id=session, run_timeout=timedelta(milliseconds=50))
    with pytest.raises(WorkflowFailureError):
        await first.result()
    handle = await rig.serve(["Noted."])
    await rig.client.delete(labels=owner, histories=False)
    await handle.run("b", session=session, labels=owner)
    assert rig.provider.requests[-1].user_texts == ["b"]


async def test_a_terminated_run_that_was_pruned_does_not_come_back(rig, monkeypatch):
    script = [Reply(calls=[ToolCall("refund")]), "Noted."]
    handle, session = await rig.serve(script, agent(refund)), rig.task_queue
    await waiting(await handle.start("a", session=session))
    await rig.temporal.get_workflow_handle(session).terminate()

    delete = Removal.delete

    async def delete_and_lose_the_store(*arguments, **options):
        if await delete(*arguments, **options):
            raise StoreError("store_unavailable", "connection lost")
        return False

    async def is_pruned():
        with suppress(StoreError):
            await rig.client.prune(older_than=timedelta(0))
            return False
        return True

    monkeypatch.setattr(Removal, "delete", delete_and_lose_the_store)
    await eventually(is_pruned)
    await handle.run("b", session=session)
    assert rig.provider.requests[-1].user_texts == ["b"]


async def test_the_model_is_told_of_a_background_result_that_a_restore_has_lost(rig):
    built = asyncio.Event()

    @tool(background=True)
    async def build() -> str:
        await built.wait()
        return "green " * 1000

    def script(request):
        return (
            request.messages[-1].text if request.tool_results else Reply(calls=[ToolCall("build")])
        )

    run = await (await rig.serve(script, agent(build))).start("Go")

    async def has_answered():
        return len(await run.transcript()) == 4

    await eventually(has_answered)
    await run.pause()
    with closing(sqlite3.connect(rig.folder / "store.db", timeout=30)) as store:
        store.backup(backup := sqlite3.connect(":memory:"))
        built.set()
        await status_when(run, lambda status: status.queued)
        backup.backup(store)
    await run.resume()
    assert "Its result was lost" in (await run.result()).answer
    assert "lacks an input" in (await run.status()).notices[-1]


async def test_a_terminate_brings_back_nothing_that_a_fork_has_dropped(rig):
    script = [Reply(calls=[ToolCall("refund")]), "First.", "Second."]
    handle, session = await rig.serve(script, agent(refund)), rig.task_queue
    await waiting(await handle.start("A mistake", session=session))
    await rig.temporal.get_workflow_handle(session).terminate()
    await handle.run("One", session=session, fork_from="start")
    await handle.run("Two", session=session)
    assert await texts(rig, session) == ["One", "First.", "Two", "Second."]

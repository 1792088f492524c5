import base64
import logging
from contextlib import suppress

import pytest
import standardwebhooks
from receiver import receiving
from structlog.testing import capture_logs
from temporalio import workflow
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError

from perdure import PerdureError, RunError, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import handoff
from perdure.worker import Webhook, create_worker
from support import agent, eventually, paused, waiting

KEY = base64.b64encode(b"0123456789abcdef0123456789abcdef").decode()
SECRET, PATH = f"whsec_{KEY}", "/hook/token-in-the-url"
ASK = Reply(calls=[ToolCall("refund", {"order": "é7"})])


@tool(approval=True)
async def refund(order: str) -> str:
    return "refunded"


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        receiver.webhook = Webhook(receiver.url + PATH, SECRET)
        yield receiver


def heard(receiver):
    verify = standardwebhooks.Webhook(SECRET).verify
    news = [verify(body, headers) for _, headers, body in receiver.posts]
    return sorted(news, key=lambda one: one["timestamp"])


async def settled(rig, run_id):
    """Wait until the run and all that it started have ended, and return their histories."""
    with suppress(WorkflowFailureError):
        await rig.temporal.get_workflow_handle(run_id).result()
    found = await rig.histories(run_id)
    for event in [event for history in found for event in history.events]:
        started = event.child_workflow_execution_started_event_attributes
        if child := started.workflow_execution.workflow_id:
            found += await settled(rig, child)
    return found


async def test_a_wait_and_the_end_are_told(rig, receiver):
    support = await rig.serve([ASK, "Done."], agent(refund), webhook=receiver.webhook)
    run = await support.start("Go")
    [asked] = await eventually(lambda: heard(receiver))
    [approval] = asked["data"]["pending_approvals"]
    assert (asked["type"], approval["arguments"]) == ("run.waiting", {"order": "é7"})

    await rig.client.get_run(asked["data"]["id"]).approve(approval["call_id"])
    await settled(rig, run.id)
    _, ended = heard(receiver)
    assert ended["type"] == "run.ended"
    assert ended["data"] == {"id": run.id, "agent": "agent", "state": "completed"}


@pytest.mark.slow
async def test_a_call_that_waits_for_an_answer_is_told_once(rig, receiver):
    @tool(external=True, approval=True)
    async def refund(order: str) -> int: ...

    support = await rig.serve([ASK, "Done."], agent(refund), webhook=receiver.webhook)
    run = await support.start("Go")
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await eventually(lambda: len(receiver.posts) == 2)
    [call] = heard(receiver)[1]["data"]["pending_calls"]
    assert (call["name"], call["arguments"]) == ("refund", {"order": "é7"})
    with pytest.raises(PerdureError, match="integer"):
        await run.respond(call["call_id"], "wrong")
    await run.respond(call["call_id"], 7)
    await settled(rig, run.id)
    assert [one["type"] for one in heard(receiver)] == ["run.waiting", "run.waiting", "run.ended"]


@pytest.mark.slow
async def test_the_agent_that_owns_the_run_after_a_handoff_is_named(rig, receiver):
    billing = agent(refund, name="billing")
    transfer = Reply(calls=[ToolCall("transfer_to_billing")])
    script = [transfer, ASK, Fault(401), "Done.", Reply("One moment", fault="stall")]
    served = agent(handoff(billing), on_failure="pause")
    triage = await rig.serve(script, served, webhook=receiver.webhook)
    run = await triage.start("Go", session=rig.task_queue)
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await paused(run)
    await run.resume()
    await settled(rig, run.id)

    # The session's next run ends before any model call has told it who the owner is.
    run = await triage.start("Again", session=rig.task_queue)
    await eventually(lambda: len(rig.provider.requests) == len(script))
    await run.cancel()
    await eventually(lambda: len(receiver.posts) == 4)

    told = [(one["data"]["agent"], one["data"]["state"]) for one in heard(receiver)]
    assert told == [("billing", state) for state in ("waiting", "paused", "completed", "cancelled")]


@pytest.mark.slow
async def test_each_pause_is_told_with_its_reason(rig, receiver):
    script = [Fault(429, "insufficient_quota"), Fault(401), "Done."]
    support = await rig.serve(script, agent(on_failure="pause"), webhook=receiver.webhook)
    run = await support.start("Go")
    for count in (1, 2):
        await eventually(lambda: len(receiver.posts) == count)  # noqa: B023
        await paused(run)
        await run.resume()
    await settled(rig, run.id)

    told = [(one["type"], one["data"].get("error", {}).get("kind")) for one in heard(receiver)]
    assert told == [("run.paused", "quota"), ("run.paused", "auth"), ("run.ended", None)]


@pytest.mark.parametrize(("name", "kind"), [("agent", "auth"), ("nobody", "unknown_agent")])
async def test_a_failure_is_told(rig, receiver, name, kind):
    await rig.serve([Fault(401)], webhook=receiver.webhook)
    run = await rig.client.agent(name).start("Go")
    with pytest.raises(RunError) as raised:
        await run.result()
    await settled(rig, run.id)

    [ended] = heard(receiver)
    assert ended["data"]["state"] == "failed"
    assert ended["data"]["error"] == {"kind": kind, "message": raised.value.message}


@pytest.mark.parametrize(("how", "state"), [("terminate", "terminated"), ("cancel", "cancelled")])
async def test_a_stopped_run_is_told(rig, receiver, how, state):
    run = await (await rig.serve([ASK], agent(refund), webhook=receiver.webhook)).start("Go")
    await eventually(lambda: receiver.posts)
    await getattr(rig.temporal.get_workflow_handle(run.id), how)()
    await settled(rig, run.id)

    _, ended = heard(receiver)
    assert (ended["data"]["state"], ended["data"]["error"]["kind"]) == (state, state)


async def test_a_run_that_is_terminated_in_its_first_model_call_is_told(rig, receiver):
    handle = await rig.serve([Reply("Let me", fault="stall")], webhook=receiver.webhook)
    run = await handle.start("Go", labels={"tenant": "acme"})
    workflow = rig.temporal.get_workflow_handle(run.id)

    async def is_watched():
        children = (await workflow.describe()).raw_description.pending_children
        return any(child.run_id for child in children)

    await eventually(is_watched)
    await workflow.terminate()
    await settled(rig, run.id)

    [ended] = heard(receiver)
    assert (ended["data"]["state"], ended["data"]["labels"]) == ("terminated", {"tenant": "acme"})


@pytest.mark.slow
async def test_a_rollover_tells_nothing_and_repeats_nothing(rig, receiver, timings):
    timings.rollover_events = 40
    support = await rig.serve([ASK, "Done."], agent(refund), webhook=receiver.webhook)
    run = await support.start("Go")
    status = await waiting(run)
    while len(await rig.histories(run.id)) < 3:
        await run.inject("Hello?", id="once")
    await run.approve(status.pending_approvals[0].call_id)
    await settled(rig, run.id)

    assert [one["data"]["state"] for one in heard(receiver)] == ["waiting", "completed"]


@pytest.mark.slow
async def test_a_reset_is_not_an_end(rig, receiver, timings):
    timings.parent_poll = 0.2
    support = await rig.serve([ASK, "Done."], agent(refund), webhook=receiver.webhook)
    run = await support.start("Go")
    await eventually(lambda: receiver.posts)
    status = await waiting(run)
    [history] = await rig.histories(run.id)
    *_, last = (e for e in history.events if e.HasField("workflow_task_completed_event_attributes"))
    request = ResetWorkflowExecutionRequest(
        namespace=rig.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=last.event_id,
        request_id=run.id,
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)
    await rig.client.get_run(run.id).approve(status.pending_approvals[0].call_id)
    await settled(rig, run.id)

    ends = [one["data"]["state"] for one in heard(receiver) if one["type"] == "run.ended"]
    assert ends == ["completed"]


@pytest.mark.slow
async def test_the_end_is_told_after_a_wait_that_outlasts_the_watchers_history(
    rig, receiver, monkeypatch, timings
):
    timings.parent_poll = 0.01
    monkeypatch.setattr("perdure.workflows.children.history_is_long", is_second_look)
    run = await (await rig.serve([ASK], agent(refund), webhook=receiver.webhook)).start("Go")
    query = f"TaskQueue = '{rig.task_queue}' AND ExecutionStatus = 'ContinuedAsNew'"

    async def has_rolled_over():
        return (await rig.temporal.count_workflows(query)).count

    await eventually(has_rolled_over)
    await rig.temporal.get_workflow_handle(run.id).terminate()
    await settled(rig, run.id)

    assert [one["data"]["state"] for one in heard(receiver)] == ["waiting", "terminated"]


def is_second_look():
    return workflow.info().get_current_history_length() > 5


@pytest.mark.slow
async def test_a_sub_agents_approval_is_told_once_by_its_parent(rig, receiver):
    helper = agent(refund, name="helper")
    script = [Reply(calls=[ToolCall("helper", {"input": "Go"})]), ASK, "Helped.", "Done."]
    lead = await rig.serve(script, agent(helper.as_tool()), webhook=receiver.webhook)
    run = await lead.start("Go")
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await settled(rig, run.id)

    told = [(one["type"], one["data"]["id"]) for one in heard(receiver)]
    assert told == [("run.waiting", run.id), ("run.ended", run.id)]


@pytest.mark.parametrize(
    "answers", [[500, 204], [307, 200], ["hang", 200], [410], ["endless"]], ids=str
)
async def test_delivery_is_retried_until_it_is_settled(rig, receiver, answers, timings, caplog):
    if "hang" in answers:
        timings.webhook_answer = 2
    caplog.set_level(logging.INFO)
    receiver.answers = list(answers)
    with capture_logs() as logs:
        run = await (await rig.serve(["Hi."], webhook=receiver.webhook)).start("Go")
        histories = await settled(rig, run.id)

    assert (await run.result()).text == "Hi."
    assert len(heard(receiver)) == len(answers)
    [(path, _, _)] = {(path, headers["webhook-id"], body) for path, headers, body in receiver.posts}
    assert path == PATH
    events = b"".join(e.SerializeToString() for history in histories for e in history.events)
    for secret in (PATH, KEY, receiver.url):
        assert secret not in f"{events}{logs}{caplog.text}"


@pytest.mark.slow
async def test_a_hanging_receiver_takes_no_slot_from_runs(rig, receiver, monkeypatch, timings):
    monkeypatch.setenv("PERDURE_MAX_ACTIVITIES", "1")
    monkeypatch.setenv("PERDURE_WEBHOOK_URL", f" {receiver.url}{PATH}\n")
    monkeypatch.setenv("PERDURE_WEBHOOK_SECRET", f"{KEY.rstrip('=')}\r\n")
    timings.webhook_answer = 3600
    receiver.answers, rig.provider.script = ["hang"] * 3, ["Hi."] * 3
    async with create_worker(rig.temporal, [agent()], task_queue=rig.task_queue, store=rig.store):
        for count in (1, 2, 3):
            assert (await rig.client.agent("agent").run("Go")).text == "Hi."
            await eventually(lambda: len(heard(receiver)) == count)  # noqa: B023


async def test_another_worker_delivers_what_one_could_not(rig, receiver):
    async with receiving() as gone:
        dead = Webhook(gone.url + PATH, SECRET)
    rig.provider.script = ["Hi."]
    with capture_logs() as logs:
        async with rig.worker(webhook=dead):
            run = await rig.client.agent("agent").start("Go")
            await eventually(lambda: "could not be reached (ConnectError)" in str(logs))
    await rig.serve([], webhook=receiver.webhook)
    await settled(rig, run.id)

    assert [one["data"]["state"] for one in heard(receiver)] == ["completed"]


@pytest.mark.parametrize(
    ("url", "secret", "problem"),
    [
        ("localhost/private", SECRET, "URL"),
        ("ftp://localhost/private", SECRET, "URL"),
        ("http://localhost:port/private", SECRET, "URL"),
        ("http://localhost:99999/private", SECRET, "URL"),
        ("http://localhost/private", "private", "secret"),
        ("http://localhost/private", "a private phrase that is long, and not base64", "secret"),
    ],
)
def test_a_bad_setting_is_named_but_not_quoted(url, secret, problem):
    with pytest.raises(PerdureError, match=f"the webhook's {problem} must be") as raised:
        Webhook(url, secret)
    assert "private" not in str(raised.value)


@pytest.mark.slow
async def test_a_sessions_labels_are_told(rig, receiver):
    support = await rig.serve(["One.", ASK], agent(refund), webhook=receiver.webhook)
    await support.run("Go", session=rig.task_queue, labels={"tenant": "acme"})
    await support.start("Again", session=rig.task_queue)
    await eventually(lambda: len(receiver.posts) == 2)
    assert [one["data"]["labels"] for one in heard(receiver)] == [{"tenant": "acme"}] * 2

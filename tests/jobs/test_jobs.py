"""Jobs, against a real Temporal server."""

import asyncio
import json
import uuid
from datetime import timedelta

import pytest
from jsonschema import validate
from pydantic import BaseModel
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError

from forgetting import forget, temporal  # noqa: F401
from perdure import Client, JobInput, Message, Middleware, PerdureError, Price, tool
from perdure.activities.runtime import Runtime
from perdure.protocol.jobs import JOB_LABEL, JobRequest
from perdure.protocol.schema import wire_schema
from perdure.store.catalog import check_job
from perdure.store.database import query
from perdure.testing import Fault, Reply, ToolCall
from perdure.worker import Webhook
from perdure.workspace import Workspace
from support import MODEL, agent, eventually, on_both_stores, status_when, waiting
from worker.receiver import receiving

slow = pytest.mark.slow
PRICE = Price(input=0, output=1_000_000)
ONE_DOLLAR = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


@pytest.fixture(autouse=True)
def quick(timings):
    timings.job_linger = timings.job_look = 0.05


@pytest.fixture
def id():
    return f"job {uuid.uuid4().hex[:8]}"


def echo(request):
    text = request.messages[-1].text
    return Fault(400) if text.startswith("bad") else text.upper()


@tool(approval=True)
async def refund() -> str:
    return "refunded"


def asks_first(request):
    return (
        Reply(calls=[ToolCall("refund")]) if request.messages[-1].text == "ask" else echo(request)
    )


class Redact(Middleware):
    async def input(self, ctx, message):
        return Message("user", message.text.replace("4111", "####"))


async def answers(job, **options):
    """Each key with its answer or its kind of error. No key may come twice."""
    items = [item async for item in job.results(**options)]
    assert len({item.key for item in items}) == len(items)
    return {i.key: i.response.answer if i.response else i.error.kind for i in items}


async def refusal(call):
    with pytest.raises(PerdureError) as raised:
        await call
    return raised.value


async def closed(rig, id):
    return await rig.temporal.get_workflow_handle(id).result()


async def rows(rig, *tables):
    database = (await rig.client._connection.require_store()).database
    return [row for table in tables for row in await query(database, f"SELECT * FROM {table}")]


@on_both_stores
async def test_each_input_gets_one_result_and_a_failure_can_be_retried(rig, id):
    handle = await rig.serve(echo)
    inputs = {"a": "one", 7: "bad", "c": "three"}
    job = await handle.map(inputs, id=id, concurrency=2, labels={"tenant": "acme"})
    assert await answers(job) == {"a": "ONE", 7: "invalid_input", "c": "THREE"}
    first, *rest = [item async for item in job.results(ordered=True)]
    assert [item.key for item in rest] == [7, "c"]
    assert list(await answers(job, after=first.cursor, ordered=True)) == [7, "c"]
    assert (await rig.client.get_run(first.run_id).result()) == first.response
    listed = await rig.client.conversations()
    assert [each.labels for each in listed] == [{"tenant": "acme", JOB_LABEL: id}] * 3
    assert (await closed(rig, id))["failed"] == 1

    again = await handle.map(inputs, id=id, labels={"tenant": "acme"})
    assert await again.wait() == await job.status()
    cursor = max([item.cursor async for item in job.results()])
    rig.provider.script = ["mended"]
    assert await rig.client.get_job(id).retry_failed() == 1
    assert await answers(job, after=cursor) == {7: "mended"}
    assert await answers(job) == {"a": "ONE", 7: "mended", "c": "THREE"}
    assert len(rig.provider.requests) == 4
    assert not await rows(rig, "job_inputs")


@pytest.mark.parametrize(
    ("inputs", "settings", "problem"),
    [
        (["ok", b"bytes"], {}, "the input 1: bytes are ambiguous"),
        ({"a": "ok", "b": None}, {}, "the input 'b': it is empty"),
        ([{"name": "Ada"}], {}, "the input 0: unknown field 'name'"),
        ({(1, 2): "x"}, {}, "a key must be"),
        ([JobInput("x", key=1), JobInput("y", key="1")], {}, "the key '1' is given twice"),
        ([JobInput("x", files="/no/such/file")], {}, "the input 0: files: can't read"),
        ("text", {}, "not str"),
        (["x"], {"session": "s"}, "a job takes no `session`"),
        (["x"], {"concurrency": 0}, "concurrency"),
        (["x"], {"labels": {JOB_LABEL: "x"}}, "the job's own"),
    ],
)
async def test_a_bad_input_is_named_and_nothing_stays(rig, id, inputs, settings, problem):
    error = await refusal(rig.client.agent("agent").map(inputs, id=id, **settings))
    assert error.kind == "invalid_input" and problem in error.message
    await rig.client._connection.require_store(create=True)
    assert not await rows(rig, "job_inputs", "conversations")
    assert (await refusal(rig.client.get_job(id).status())).kind == "not_found"


async def test_half_an_upload_starts_nothing_and_the_next_caller_replaces_it(rig, id, monkeypatch):
    monkeypatch.setattr("perdure.staging.ROWS_AT_ONCE", 1)
    handle, stuck = await rig.serve(echo), asyncio.Event()

    async def never_ends():
        yield "other"
        stuck.set()
        await asyncio.Future()

    first = asyncio.create_task(handle.map(never_ends(), id=id))
    await stuck.wait()
    assert len(await rows(rig, "job_inputs")) == 1
    job = await handle.map(iter(["a"]), id=id)
    first.cancel()
    await asyncio.wait([first])
    assert await answers(job) == {0: "A"}
    assert "other inputs" in (await refusal(handle.map(["b"], id=id))).message
    assert "other settings" in (await refusal(handle.map(["a"], id=id, instructions="X"))).message


@slow
async def test_plain_json_and_a_client_without_the_store(rig, id):
    await rig.serve(echo)

    def start(argument, id=id):
        return rig.temporal.start_workflow("AgentJob", argument, id=id, task_queue=rig.task_queue)

    plain = await start({"agent": "agent", "inputs": {"a": "one", "b": {"input": "bad"}}})
    job = rig.remote.get_job(id)
    assert await answers(job) == {"a": "ONE", "b": "invalid_input"}
    assert (await plain.result())["completed"] == (await plain.query("status"))["completed"] == 1
    schema, [item, _] = wire_schema(), [item async for item in job.results(ordered=True)]
    validate(await plain.result(), {**schema, "$ref": "#/$defs/job_status"})
    validate(item.to_dict(), {**schema, "$ref": "#/$defs/job_item"})
    large = "x" * 500_000
    rig.provider.script = [Reply([large])]
    assert await job.retry_failed() == 1
    assert await answers(job, ordered=True) == {"a": "ONE", "b": large}

    assert (await refusal(job.pause())).kind == "run_ended"
    remote = rig.remote.agent("agent")
    assert (await (await remote.map({"a": "one", "b": "bad"}, id=id)).wait()).completed == 2
    assert "other inputs" in (await refusal(remote.map(["z"], id=id))).message
    assert "PERDURE_STORE" in (await refusal(remote.map([large] * 5))).message
    for wrong in ({"agent": "agent", "inputs": [5]}, {"agent": "agent", "input": "x"}, "text"):
        with pytest.raises(WorkflowFailureError) as raised:
            await (await start(wrong, str(uuid.uuid4()))).result()
        assert raised.value.cause.type == "invalid_input"


@slow
async def test_a_wrong_key_pauses_the_job_and_a_resume_loses_no_item(rig, id):
    async with receiving() as receiver:
        webhook = Webhook(receiver.url, "whsec_" + "A" * 32)
        handle = await rig.serve(lambda request: Fault(401), webhook=webhook)
        job = await handle.map(["x"] * 14, id=id, concurrency=2)
        assert (await refusal(answers(job))).kind == "paused"
        status = await job.status()
        assert status.state == "paused" and "first 10 items" in status.error.message
        assert not status.running

        def news():
            bodies = [json.loads(body) for _, _, body in receiver.posts]
            return [(b["type"], b["data"]["completed"]) for b in bodies if "job" in b["type"]]

        await eventually(news)
        rig.provider.script = echo
        await job.resume()
        assert await answers(job) == dict.fromkeys(range(14), "X")
        await eventually(lambda: len(news()) > 1)
        assert news() == [("job.paused", 0), ("job.ended", 14)]


@slow
async def test_a_small_job_pauses_for_as_long_as_its_key_is_wrong(rig, id):
    job = await (await rig.serve(lambda request: Fault(401))).map(["bad"] * 2, id=id)
    assert "first 2 items all failed" in (await refusal(job.wait())).message
    await job.resume()
    assert (await refusal(job.wait())).kind == "paused"
    rig.provider.script = echo
    await job.resume()
    assert await answers(job) == {0: "invalid_input", 1: "invalid_input"}


@pytest.mark.parametrize("has_store", [True, False])
async def test_a_limit_on_a_model_without_a_price_is_refused_at_once(rig, id, has_store):
    await rig.serve(echo, agent())
    async with Client(
        rig.temporal, task_queue=rig.task_queue, store=has_store and rig.store
    ) as own:
        error = await refusal(own.agent("agent").map(["x"], id=id, limits={"max_cost": 2}))
    assert error.kind == "invalid_input"
    assert f"the price of {MODEL}" in error.message


@pytest.mark.parametrize(
    ("own", "asked"),
    [
        ({}, {"limits": {"max_steps": 2}}),
        ({}, {"options": {"model": "openai:gpt-4o"}}),
        ({"prices": {MODEL: PRICE}}, {}),
        ({"model": [MODEL, "openai:gpt-4o"]}, {}),
        ({"model": lambda ctx: "openai:gpt-4o"}, {}),
    ],
)
def test_a_job_that_may_have_a_price_or_needs_none_is_not_refused(own, asked):
    request = JobRequest.model_validate({"agent": "agent", "limits": {"max_cost": 2}, **asked})
    assert check_job(Runtime([agent(**own)], {}).entries, request) is None


@slow
async def test_a_job_pauses_at_its_limit_and_goes_on_with_a_higher_one(rig, id):
    handle = await rig.serve(
        lambda request: Reply("ok", usage=ONE_DOLLAR), agent(prices={MODEL: PRICE})
    )
    job = await handle.map(["x"] * 6, id=id, concurrency=3, limits={"max_cost": 2})
    assert "max_cost of 2" in (await refusal(job.wait())).message
    assert 2 <= (await job.status()).cost <= 3
    await job.resume(limits={"max_cost": 100})
    status = await job.wait()
    assert (status.completed, status.cost, len(rig.provider.requests)) == (6, 6, 6)
    assert {item.cost async for item in job.results()} == {1}

    await closed(rig, id)
    await job.delete(histories=False)
    anew = await handle.map(["y"], id=id, limits={"max_cost": 2})
    assert (await anew.wait()).cost == 1


@slow
async def test_items_wait_for_approval_through_a_pause_and_a_cancel(rig, id):
    handle = await rig.serve(asks_first, agent(refund))
    job = await handle.map(["ask", "ask", "c"], id=id, concurrency=2)
    await status_when(job, lambda status: status.waiting == 2)
    assert (await refusal(job.delete())).kind == "already_running"
    await job.pause()
    assert (await refusal(job.wait())).kind == "paused"
    first = min(each.id for each in await rig.client.conversations(labels={JOB_LABEL: id}))
    run = rig.client.get_run(first)
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    assert (await status_when(job, lambda status: status.completed)).pending == 1

    await job.cancel()
    assert await answers(job) == {0: "REFUNDED", 1: "cancelled", 2: "cancelled"}
    assert (await refusal(job.wait())).kind == "cancelled"
    rig.provider.script = echo
    await job.resume()
    assert await answers(job) == {0: "REFUNDED", 1: "ASK", 2: "C"}


@slow
async def test_a_retry_does_not_undo_a_cancel(rig, id):
    handle = await rig.serve(asks_first, agent(refund))
    job = await handle.map(["bad", "ask", "c"], id=id, concurrency=1)
    await status_when(job, lambda status: status.waiting)
    await job.cancel()
    assert (await refusal(job.wait())).kind == "cancelled"
    rig.provider.script = lambda request: "mended"
    assert await job.retry_failed() == 1
    assert await answers(job) == {0: "mended", 1: "cancelled", 2: "cancelled"}
    assert (await job.status()).state == "cancelled"


@slow
async def test_results_stay_single_when_temporal_ends_resets_and_forgets(rig, id):
    handle = await rig.serve(asks_first, agent(refund))
    job = await handle.map(["ask", "ask", "c"], id=id, concurrency=2)
    await status_when(job, lambda status: status.waiting == 2)
    request = ResetWorkflowExecutionRequest(
        namespace=rig.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=id),
        workflow_task_finish_event_id=4,
        request_id="reset",
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)
    await rig.temporal.get_workflow_handle(id).terminate()
    assert (await refusal(answers(job))).kind == (await job.status()).state == "terminated"

    first, second = sorted(each.id for each in await rig.client.conversations())
    run = rig.client.get_run(first)
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    await run.result()
    await rig.temporal.get_workflow_handle(second).terminate()
    await forget(rig, first)
    await forget(rig, id)
    assert "other inputs" in (await refusal(handle.map(["z"], id=id))).message
    await handle.map(["ask", "ask", "c"], id=id)
    assert await answers(job) == {0: "REFUNDED", 1: "terminated", 2: "C"}
    assert len(rig.provider.requests) == 4


@slow
async def test_many_items_at_once_add_nothing_to_the_history(rig, id, timings):
    timings.long_polls = timings.few_waits = 4
    timings.job_linger = 30
    job = await (await rig.serve(echo)).map((f"n{n}" for n in range(40)), id=id, concurrency=15)
    assert await answers(job) == {n: f"N{n}" for n in range(40)}
    await closed(rig, id)
    assert sum(len(history.events) for history in await rig.histories(id)) < 40


@slow
async def test_what_a_hook_would_redact_is_in_neither_temporal_nor_the_store(rig, id, timings):
    timings.rollover_events = 5
    handle, inputs = await rig.serve(echo, agent(middleware=Redact())), ["card 4111", "bad 4111"]
    job = await handle.map(inputs, id=id)
    assert await answers(job) == {0: "CARD ####", 1: "invalid_input"}
    await closed(rig, id)
    for workflow in [id, *[item.run_id async for item in job.results()]]:
        for history in await rig.histories(workflow):
            assert not any(b" 4111" in event.SerializeToString() for event in history.events)
    assert not any(b" 4111" in file.read_bytes() for file in rig.folder.glob("store.db*"))
    assert await job.retry_failed() == 1
    assert (await job.wait()).failed == 1 and len(rig.provider.requests) == 3

    await closed(rig, id)
    await forget(rig, id, *[history.run_id for history in await rig.histories(id)])
    await job.retry_failed()
    assert "send the same job again" in (await refusal(job.wait())).message
    rig.provider.script = lambda request: request.messages[-1].text
    await (await handle.map(inputs, id=id)).resume()
    assert await answers(job) == {0: "CARD ####", 1: "bad ####"}


@slow
async def test_items_get_files_and_context_and_typed_values(rig, id, tmp_path):
    class Found(BaseModel):
        n: int

    (folder := tmp_path / "shared").mkdir()
    (folder / "rules.txt").write_text("rules")
    own = agent(workspace=Workspace(), instructions=lambda ctx: json.dumps(ctx.context))
    handle = await rig.serve(lambda request: '{"n": 1}', own)
    inputs = [JobInput("x", files={"own.txt": "own"}, context={"b": 2})]
    settings = {"files": folder, "context": {"a": 1}, "options": {"response_format": Found}}
    job = await handle.map(inputs, id=id, **settings)
    [item] = [item async for item in job.results()]
    assert item.response.value == Found(n=1)
    assert '{"a": 1, "b": 2}' in rig.provider.requests[0].instructions
    workspace = rig.client.get_run(item.run_id).workspace
    assert [await workspace.read(name) for name in ("own.txt", "rules.txt")] == [b"own", b"rules"]
    await handle.map(inputs, id=id, **settings)
    (folder / "rules.txt").write_text("changed")
    assert "other settings" in (await refusal(handle.map(inputs, id=id, **settings))).message


@slow
@on_both_stores
async def test_deleting_an_item_erases_its_key_its_files_and_its_input(rig, id):
    handle = await rig.serve(asks_first, agent(refund, workspace=Workspace()))
    inputs = {
        "hidden-key": JobInput("a", files={"own.txt": "hidden text"}),
        "hidden-too": JobInput("ask", files={"own.txt": "hidden as well"}),
        "kept": JobInput("c", files={"own.txt": "own"}),
    }
    job = await handle.map(inputs, id=id, concurrency=1, files={"rules.txt": "rules"})
    await status_when(job, lambda status: status.waiting)
    await job.cancel()
    for run in [item.run_id async for item in job.results() if item.run_id]:
        await rig.client.delete(run, histories=False)
    assert "hidden" not in repr(await rows(rig, "blobs", "job_inputs", "job_items"))

    await job.resume()
    assert await answers(job) == {"erased 0": "pruned", "erased 1": "pruned", "kept": "C"}
    *_, last = [item async for item in job.results(ordered=True)]
    workspace = rig.client.get_run(last.run_id).workspace
    assert [await workspace.read(name) for name in ("own.txt", "rules.txt")] == [b"own", b"rules"]


@slow
@pytest.mark.parametrize("way", ["job", "id", "tenant", "prune"])
async def test_erasure_leaves_nothing_of_a_job(rig, id, way):
    handle, labels = await rig.serve(echo), {"tenant": id}
    job = await handle.map(["a", "bad"], id=id, labels=labels)
    _, failed = [item async for item in job.results(ordered=True)]
    await closed(rig, id)
    if way == "job":
        await rig.client.delete(failed.run_id)
        assert await answers(job) == {0: "A", 1: "pruned"}
        assert not await rows(rig, "job_inputs")
        await job.delete()
    elif way == "prune":
        await rig.client.prune(older_than=timedelta())
    else:
        await (rig.client.delete(id) if way == "id" else rig.client.delete(labels=labels))
    assert not await rows(rig, "jobs", "job_inputs", "job_items", "job_results", "conversations")
    assert (await refusal(answers(job))).kind == "not_found"
    assert (await job._execution() is None) == (way != "prune")

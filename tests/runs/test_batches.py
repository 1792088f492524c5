"""Runs whose model calls go through the vendors' batch APIs."""

import asyncio
import itertools
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.exceptions import ApplicationError

from perdure import AgentResponseUpdate, Middleware, PerdureError, RunError, tool
from perdure.activities.batches import pace
from perdure.activities.telemetry import Hook
from perdure.models import AnthropicModel, OpenAIResponsesModel
from perdure.protocol.content import DataContent, TextContent
from perdure.protocol.pools import pool_id
from perdure.store.bodies import Bodies
from perdure.store.database import StoreError, query
from perdure.store.pools import BatchRow, PoolRows, PoolView
from perdure.testing import Fault, Reply, ToolCall
from support import (
    MODEL,
    agent,
    assert_folds_to,
    collect,
    events,
    eventually,
    on_both_stores,
    paused,
    status_when,
    waiting,
)

CLAUDE = "anthropic:scripted"
on_both_vendors = pytest.mark.parametrize("model", [MODEL, CLAUDE])
PRICES = {name: {"input": 2, "output": 10} for name in (MODEL, CLAUDE, "openai-chat:scripted")}
TABLES = ("batches", "batch_requests", "batch_bodies")


@pytest.fixture(autouse=True)
def quickly(timings):
    timings.batch_quiet = timings.batch_poll = 0.05
    timings.lost_batch = 0.3


@tool(approval=True)
async def refund() -> str:
    return "Refunded"


def echo(request):
    return f"Seen: {request.messages[-1].text}"


def full_price(usage):
    return (usage.input_token_count * 2 + usage.output_token_count * 10) / 1e6


async def select(rig, sql):
    return await query((await rig.client._connection.require_store()).database, sql)


async def left_nothing(rig):
    async def is_clean():
        return not any([await select(rig, f"SELECT 1 FROM {table}") for table in TABLES])

    await eventually(is_clean)
    assert not rig.provider.files
    assert all(batch.deleted for batch in rig.provider.batches)


async def held(rig, *agents, script=echo, **settings):
    """Start a run, and return it once it waits for a batch that the provider holds."""
    rig.provider.hold_batches = True
    handle = await rig.serve(script, *agents or [agent(prices=PRICES)])
    run = await handle.start("Go", **{"batch": True, **settings})
    await eventually(lambda: rig.provider.batches and rig.provider.batches[0].polls)
    await status_when(run, lambda status: status.state == "sleeping")
    rig.provider.hold_batches = False
    return run, rig.provider.batches[0]


async def together(rig, timings, handle, inputs):
    """Start runs whose first requests share a batch."""
    timings.batch_quiet = 1000
    runs = [await handle.start(text, batch=True) for text in inputs]
    for run in runs:
        await status_when(run, lambda status: status.state == "sleeping")
    timings.batch_quiet = 0.05
    for (pool,) in await select(rig, "SELECT DISTINCT pool FROM batch_requests"):
        await (await pool_handle(rig, pool)).signal("perdure.batch")
    return runs


async def pool_handle(rig, pool):
    store = await rig.client._connection.require_store()
    return rig.temporal.get_workflow_handle(pool_id(rig.task_queue, store.identity, pool))


@on_both_stores
@pytest.mark.parametrize("model", [MODEL, CLAUDE, "openai-chat:scripted"])
async def test_each_step_goes_through_a_batch_at_half_price(rig, model):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    clock = itertools.count()
    served = agent(refund, model=model, prices=PRICES, instructions=lambda _: f"At {next(clock)}")
    handle = await rig.serve([Reply(calls=[ToolCall("refund")]), '{"ok": true}'], served)
    run = await handle.start("Go", batch=True, options={"response_format": schema})
    await run.approve((await waiting(run)).pending_approvals[0].call_id)
    response = await run.result()

    assert response.value == {"ok": True}
    assert [request.batch for request in rig.provider.requests] == [
        batch.id for batch in rig.provider.batches
    ]
    assert len(rig.provider.batches) == 2
    assert response.cost == pytest.approx(full_price(response.usage) / 2) and response.cost
    steps = await run.steps()
    assert [(step.attempts, step.errors) for step in steps] == [(1, [])] * 2
    assert sum(step.cost for step in steps) == pytest.approx(response.cost)
    [total] = await rig.client.usage()
    assert (total.calls, total.cost) == (2, pytest.approx(response.cost))
    updates = await collect(run.stream())
    assert_folds_to(updates, response)
    assert len(events(updates, "batched")) == 2
    await left_nothing(rig)


@on_both_vendors
async def test_runs_share_a_batch_and_one_bad_request_fails_alone(rig, timings, model):
    def script(request):
        return Fault(400) if request.messages[-1].text == "bad" else echo(request)

    handle = await rig.serve(script, agent(model=model))
    first, bad, last = await together(rig, timings, handle, ["a", "bad", "c"])

    assert [(await run.result()).text for run in (first, last)] == ["Seen: a", "Seen: c"]
    with pytest.raises(RunError, match="400"):
        await bad.result()
    assert len(rig.provider.batches[0].requests) == 3


async def test_a_waiting_run_is_idle_and_keeps_its_answer_when_input_comes(rig):
    run, batch = await held(rig)
    assert (await run.status()).waiting_for == f"a batch of {MODEL}"
    [before], polls = await rig.histories(run.id), batch.polls
    await eventually(lambda: batch.polls > polls + 2)
    [after] = await rig.histories(run.id)
    assert len(after.events) == len(before.events)

    await run.send("More")
    await run.pause()
    await paused(run)
    await run.resume()
    batch.release()
    assert (await run.result()).answer == "Seen: More"
    assert [request.messages[-1].text for request in rig.provider.requests] == ["Go", "More"]


async def test_a_terminated_runs_answer_is_on_record_and_then_dropped(rig):
    run, batch = await held(rig)
    await rig.temporal.get_workflow_handle(run.id).terminate()
    assert (await run.status()).cost is None
    batch.release()

    await left_nothing(rig)
    assert (await run.steps())[0].cost


async def test_an_interrupt_ends_the_wait(rig):
    run, batch = await held(rig)
    await run.inject("Stop", mode="interrupt")
    response = await run.result()

    assert response.text == "Seen: Stop"
    assert response.cost is None and response.known_cost
    await left_nothing(rig)
    assert batch.status == "cancelled"


@on_both_stores
async def test_a_cancelled_runs_answer_is_on_record_and_an_erased_ones_is_dropped(rig, timings):
    rig.provider.hold_batches = True
    handle = await rig.serve(echo, agent(prices=PRICES))
    cancelled, erased, kept = await together(rig, timings, handle, ["a", "b", "c"])
    [batch] = await eventually(lambda: rig.provider.batches)
    for run in (cancelled, erased):
        await run.cancel()
        await status_when(run, lambda status: status.state == "cancelled")
        await collect(run.stream())
    await rig.client.delete(erased.id)
    assert len(await select(rig, "SELECT 1 FROM batch_bodies")) == 1
    batch.release()
    cost = (await kept.result()).cost

    await left_nothing(rig)
    assert [step.cost for step in await cancelled.steps()] == [pytest.approx(cost)]


@pytest.mark.parametrize("how", ["max_wait", "deadline", "max_seconds"])
@pytest.mark.slow
async def test_what_still_waits_at_the_deadline_is_called_directly(rig, monkeypatch, how):
    monkeypatch.setattr("perdure.protocol.requests.DIRECT_SHARE", 0.99)
    rig.provider.hold_batches = True
    script = [Reply(calls=[ToolCall("helper", {"input": "Help"})]), "Helped.", "Done."]
    handle = await rig.serve(script, agent(agent(name="helper")))
    settings = {
        "max_wait": {"batch": {"max_wait": 1}},
        "deadline": {"batch": {"deadline": datetime.now(UTC) + timedelta(seconds=1)}},
        "max_seconds": {"batch": True, "limits": {"max_seconds": 100}},
    }
    run = await handle.start("Go", **settings[how])

    assert (await run.result()).answer == "Done."
    assert [request.batch for request in rig.provider.requests] == [None] * 3
    await left_nothing(rig)


@on_both_vendors
async def test_an_expired_request_goes_to_the_retry_policy(rig, model):
    run, batch = await held(rig, agent(model=model))
    batch.expire()

    assert (await run.result()).text == "Seen: Go"
    assert len(events(await collect(run.stream()), "retry")) == 1
    assert [step.attempts for step in await run.steps()] == [2]


@pytest.mark.slow
@on_both_vendors
@pytest.mark.parametrize(
    ("fault", "retries"), [("lost", 0), (Fault(500), 1), (Fault(429), 1)], ids=str
)
async def test_a_submit_that_fails_pays_once(rig, model, fault, retries):
    rig.provider.batch_faults = [fault]
    run = await (await rig.serve(echo, agent(model=model))).start("Go", batch=True)

    assert (await run.result()).text == "Seen: Go"
    assert len(rig.provider.requests) == len(rig.provider.batches) == 1
    assert len(events(await collect(run.stream()), "retry")) == retries
    await left_nothing(rig)


@pytest.mark.slow
async def test_the_cost_of_a_batch_that_is_given_up_is_unknown(rig, timings):
    timings.unreachable_batch = 0
    run, batch = await held(rig)
    batch.outage = Fault(401)
    response = await run.result()

    assert response.cost is None and response.known_cost
    assert [step.cost for step in await run.steps()] == [None]


@pytest.mark.slow
@on_both_stores
async def test_the_cost_of_a_request_that_is_deleted_in_its_batch_is_unknown(rig):
    run, _ = await held(rig)
    await rig.temporal.get_workflow_handle(run.id).terminate()
    await rig.client.delete(run.id)

    assert [total.cost for total in await rig.client.usage()] == [None]


@pytest.mark.slow
@on_both_stores
async def test_a_run_shows_why_its_batch_is_out_of_reach(rig, timings):
    timings.batch_outage = 0
    run, batch = await held(rig)
    batch.outage = Fault(401)
    await status_when(run, lambda status: "reach: auth (HTTP 401)" in (status.waiting_for or ""))
    batch.outage = None
    await status_when(run, lambda status: status.waiting_for == f"a batch of {MODEL}")
    batch.release()

    assert (await run.result()).text == "Seen: Go"
    assert len(rig.provider.requests) == 1


class Again(Middleware):
    async def model(self, ctx, request, call_next):
        draft = "".join([update.text async for update in call_next(request)])
        async for update in call_next(replace(request, instructions=f"Improve {draft}")):
            yield update


@pytest.mark.slow
async def test_a_budget_stops_a_steps_second_call_and_its_first_answer_is_kept(rig):
    handle = await rig.serve(["one", "two"], agent(middleware=[Again()], prices=PRICES))
    labels, store = {"tenant": "acme"}, await rig.client._connection.require_store()
    await store.budgets.set(f"{rig.temporal.namespace}/", labels, 1e-6, pauses=True)
    run = await handle.start("Go", batch=True, labels=labels)
    await paused(run)
    assert len(rig.provider.requests) == 1

    await rig.client.budgets.set(labels, max_cost=10)
    await run.resume()
    response = await run.result()
    assert response.text == "two" and len(rig.provider.requests) == 2
    assert response.cost == pytest.approx(full_price(response.usage) / 2)


@pytest.mark.slow
async def test_telemetry_sees_each_call_of_a_step_once(rig):
    seen = []

    class Counting(Hook):
        def model_call(self, call):
            seen.append(call.request.instructions)
            return nullcontext()

    rig.provider.script = ["one", "two"]
    async with rig.worker(agent(middleware=[Again()]), telemetry=[Counting()]):
        await rig.client.agent("agent").run("Go", batch=True)
    assert seen == [None, "Improve one"]


@pytest.mark.slow
async def test_a_request_that_the_codec_cant_decode_holds_up_no_other(rig, timings, monkeypatch):
    unseal = Bodies.unseal

    async def fail_for_one(self, data):
        if b'"model":"scripted"' in data and b"spoilt" in data and b'"input":' in data:
            raise StoreError("store_unavailable", "the codec failed")
        return await unseal(self, data)

    monkeypatch.setattr(Bodies, "unseal", fail_for_one)
    handle = await rig.serve(echo, retry={"max_retries": 0})
    spoilt, other = await together(rig, timings, handle, ["spoilt", "b"])

    assert (await other.result()).text == "Seen: b"
    with pytest.raises(RunError, match="could not decode"):
        await spoilt.result()
    await left_nothing(rig)


@pytest.mark.slow
async def test_an_outage_of_batches_is_not_blamed_on_the_conversations_files(rig):
    def script(request):
        return Fault(500) if request.batch else "OK"

    handle = await rig.serve(script, retry={"max_retries": 0})
    picture = DataContent(uri="data:image/png;base64,iVBORw0KGgo=", media_type="image/png")
    for input in (picture, "Again"):
        with pytest.raises(RunError, match="500"):
            await handle.run(input, batch=True, session=rig.task_queue)

    # The request itself succeeds when it is sent directly, so none goes without the picture.
    assert [bool(request.batch) for request in rig.provider.requests] == [True, True, False, False]


async def test_a_wrong_key_fails_the_run(rig):
    rig.provider.batch_faults = [Fault(401)]
    with pytest.raises(RunError) as raised:
        await (await rig.serve(echo)).run("Go", batch=True)
    assert raised.value.kind == "auth"
    await left_nothing(rig)


@pytest.mark.parametrize("refusal", ["too_large", "no_room", "queue_limit", "invalid_line"])
@pytest.mark.slow
async def test_a_batch_that_is_refused_whole_costs_no_other_run_a_try(rig, timings, refusal):
    faults = {"too_large": [Fault(413)], "no_room": [Fault(429)]}
    rig.provider.batch_faults = faults.get(refusal, [])
    rig.provider.hold_batches = refusal not in faults
    handle = await rig.serve(echo, retry={"max_retries": 0})
    runs = await together(rig, timings, handle, "abcd")
    if refusal not in faults:
        [batch] = await eventually(lambda: rig.provider.batches)
        rig.provider.hold_batches = False
        if refusal == "queue_limit":
            batch.fail("token_limit_exceeded")
        else:
            batch.fail("invalid_request", line=1)

    results = await asyncio.gather(*(run.result() for run in runs), return_exceptions=True)
    failed = [result for result in results if isinstance(result, RunError)]
    assert len(failed) == (refusal == "invalid_line")
    assert len(rig.provider.requests) == 4 - len(failed)
    await left_nothing(rig)


@on_both_vendors
@pytest.mark.parametrize("before", ["count", "id", "answer", "is_collected", "drop", "note_told"])
@pytest.mark.slow
async def test_a_crash_of_the_pool_at_any_point_pays_once(rig, monkeypatch, model, before):
    name = "update" if before in ("count", "id", "is_collected") else before
    write, crashes = getattr(PoolRows, name), []

    async def crash_once(self, *arguments, **columns):
        if not crashes and (name != "update" or before in columns):
            crashes.append(before)
            raise ApplicationError("the worker is gone")  # Temporal then repeats the activity.
        return await write(self, *arguments, **columns)

    monkeypatch.setattr(PoolRows, name, crash_once)
    handle = await rig.serve(echo, agent(model=model, prices=PRICES))
    response = await handle.run("Go", batch=True)

    await left_nothing(rig)
    assert crashes and len(rig.provider.requests) == len(rig.provider.batches) == 1
    assert response.cost == pytest.approx(full_price(response.usage) / 2)


@pytest.mark.slow
async def test_tenants_keys_stay_apart_and_a_new_worker_finds_them_again(rig, timings):
    def choose(ctx):
        kind = AnthropicModel if ctx.context["tenant"] == "c" else OpenAIResponsesModel
        return kind("scripted", api_key=f"key-{ctx.context['tenant']}")

    rig.provider.hold_batches, rig.provider.script, timings.pool_check = True, echo, 0.2
    async with rig.worker(agent(model=choose)):
        start = rig.client.agent("agent").start
        runs = [await start(name, batch=True, context={"tenant": name}) for name in "abc"]
        await eventually(lambda: sum(bool(batch.polls) for batch in rig.provider.batches) == 3)
    for (pool,) in await select(rig, "SELECT pool FROM batches"):
        await (await pool_handle(rig, pool)).terminate()
    for batch in rig.provider.batches:
        assert [batch.key] == [f"key-{request.messages[-1].text}" for request in batch.requests]
        batch.release()
    await rig.serve(echo, agent(model=choose))

    assert [(await run.result()).text for run in runs] == ["Seen: a", "Seen: b", "Seen: c"]
    assert len(rig.provider.requests) == 3
    await left_nothing(rig)


@pytest.mark.slow
async def test_a_request_whose_key_was_replaced_is_made_again_with_the_new_one(rig, timings):
    timings.batch_quiet, timings.lost_key, rig.provider.script = 1000, 0.2, echo
    old, new = (agent(model=OpenAIResponsesModel("scripted", api_key=k)) for k in ("old", "new"))
    async with rig.worker(old):
        run = await rig.client.agent("agent").start("Go", batch=True)
        await status_when(run, lambda status: status.state == "sleeping")
    timings.batch_quiet = 0.05
    [(pool,)] = await select(rig, "SELECT pool FROM batch_requests")
    await (await pool_handle(rig, pool)).signal("perdure.batch")
    await rig.serve(echo, new)

    assert (await run.result()).text == "Seen: Go"
    assert [batch.key for batch in rig.provider.batches] == ["new"]


@pytest.mark.slow
async def test_a_budget_counts_a_batch_and_stops_the_next_call(rig):
    handle = await rig.serve(echo, agent(prices=PRICES))
    await rig.client.budgets.set({"tenant": "acme"}, max_cost=1e-6)
    assert (await handle.run("Go", batch=True, labels={"tenant": "acme"})).cost > 1e-6
    with pytest.raises(RunError) as raised:
        await handle.run("Go", batch=True, labels={"tenant": "acme"})
    assert raised.value.kind == "limit_exceeded" and len(rig.provider.batches) == 1


async def test_middleware_that_calls_twice_gets_each_answer(rig):
    class Twice(Middleware):
        async def model(self, ctx, request, call_next):
            yield AgentResponseUpdate(contents=[TextContent(text="So: ")])
            try:
                draft = "".join([update.text async for update in call_next(request)])
            except Exception:
                draft = "nothing"
            async for update in call_next(replace(request, instructions=f"Improve {draft}")):
                yield update

    handle = await rig.serve(["one", "two"], agent(middleware=[Twice()], prices=PRICES))
    run = await handle.start("Go", batch=True)
    response = await run.result()

    assert response.text == "So: two"
    assert [request.instructions for request in rig.provider.requests] == [None, "Improve one"]
    assert_folds_to(await collect(run.stream()), response)
    assert [step.cost for step in await run.steps()] == [pytest.approx(response.cost)]


@pytest.mark.slow
async def test_sub_agents_and_summaries_use_batches_too(rig):
    ask = Reply(calls=[ToolCall("helper", {"input": "Help"})])
    overflow = Fault(400, "context_length_exceeded")
    script = [ask, "Helped.", overflow, "A summary.", "Done."]
    handle = await rig.serve(script, agent(agent(name="helper")))

    assert (await handle.run("Go", batch=True)).answer == "Done."
    assert len(rig.provider.batches) == len(rig.provider.requests) == 5


@pytest.mark.slow
async def test_a_waiting_run_survives_a_rollover_a_reset_and_a_fork(rig, timings):
    timings.rollover_messages = 2
    run, batch = await held(rig)
    own = rig.temporal.get_workflow_handle(run.id)
    for _ in range(2):
        await own.signal("keep_text")

    async def waits_again():
        histories = await rig.histories(run.id)
        last = histories[-1].events
        tasks = [e for e in last if e.HasField("workflow_task_completed_event_attributes")]
        return len(histories) > 1 and tasks

    tasks = await eventually(waits_again)
    reset = ResetWorkflowExecutionRequest(
        namespace=rig.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=run.id),
        workflow_task_finish_event_id=tasks[-1].event_id,
        request_id="reset",
    )
    await rig.temporal.workflow_service.reset_workflow_execution(reset)
    fork = await rig.client.agent("agent").run(fork_from={"id": run.id})
    batch.release()
    response = await rig.client.get_run(run.id).result()

    assert fork.text == response.text == "Seen: Go"
    assert response.usage.output_token_count == fork.usage.output_token_count
    assert response.cost == pytest.approx(full_price(response.usage) / 2)
    assert [request.batch for request in rig.provider.requests] == [None, batch.id]


@pytest.mark.parametrize("where", ["own", "fallback", "sub_agent"])
async def test_a_model_without_batches_is_refused_before_anything_runs(rig, where):
    local = "ollama:llama"
    served = {
        "own": agent(model=local),
        "fallback": agent(model=[MODEL, local]),
        "sub_agent": agent(agent(name="helper", model=local)),
    }
    handle = await rig.serve(echo, served[where])
    with pytest.raises(PerdureError, match=f"{local}, which has no batch API"):
        await handle.start("Go", batch=True)
    with pytest.raises(RunError, match=f"{local}, which has no batch API"):
        await rig.remote.agent("agent").run("Go", batch=True)
    assert not (rig.provider.requests or rig.provider.batches)


@pytest.mark.parametrize(
    ("per_second", "seconds", "turnaround", "most"),
    [(30, 330, 600, 7), (0.5, 3600, 600, 120), (0.5, 3600, 60, 600)],
)
def test_a_stream_of_requests_makes_few_batches(timings, per_second, seconds, turnaround, most):
    timings.batch_quiet = 1
    blank = BatchRow(*[None] * len(BatchRow._fields))
    queued, submits = [], []
    for tick in range(seconds * 2):
        now = tick / 2
        queued += [now] if tick % max(int(2 / per_second), 1) == 0 else []
        if queued:
            running = [blank._replace(created_at=at) for at in submits if at > now - turnaround]
            view = PoolView(now, running, len(queued), 0, queued[0], queued[-1], False)
            if pace.submit_time(view, is_full=False) <= now:
                queued, submits = [], [*submits, now]
    assert 1 < len(submits) <= most

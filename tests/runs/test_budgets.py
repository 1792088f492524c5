"""Budgets, as runs and their callers meet them."""

import asyncio
import base64
import sys
from datetime import timedelta

import pytest
import standardwebhooks

from compatibility.stores import dump_file, restore
from perdure import Budgets, Client, PerdureError, RunError, Usage
from perdure.cli.hints import Hints
from perdure.cli.reports import status_lines
from perdure.store.budget_alerts import Alerts
from perdure.store.budgets import Ledger
from perdure.store.database import query
from perdure.store.store import Store
from perdure.testing import Fault, Reply, ToolCall
from perdure.worker import Webhook
from support import MODEL, agent, eventually, on_both_stores, paused, status_when
from worker.receiver import receiving

ACME = {"tenant": "acme"}
PRICES = {MODEL: {"input": 0, "output": 10}}
CENT = Usage(input_token_count=10, output_token_count=1000, total_token_count=1010)


def priced(*tools, **settings):
    return agent(*tools, prices=PRICES, **settings)


def for_a_cent(request):
    return Reply("Done.", usage=CENT)


async def amounts(rig, labels=ACME):
    budget = await rig.client.budgets.get(labels)
    return budget.spent, budget.reserved


async def test_a_spent_budget_fails_a_run_until_it_is_raised_or_removed(rig):
    support, budgets = await rig.serve(for_a_cent, priced()), rig.client.budgets
    await support.run("Go", labels=ACME)
    budget = await budgets.set(ACME, max_cost=0.02, per="month")
    assert (budget.spent, budget.left, budget.resets_at.day) == (0.01, 0.01, 1)
    await support.run("Go", labels={**ACME, "user": "ann"})
    with pytest.raises(RunError, match=r"the budget of \$0.02 a month for tenant=acme") as caught:
        await support.run("Go", labels=ACME)
    assert (caught.value.kind, len(rig.provider.requests)) == ("limit_exceeded", 2)

    await support.run("Go", labels={"tenant": "zeta"})
    await budgets.delete(ACME)
    await support.run("Go", labels=ACME)
    assert await budgets.list() == []


@pytest.mark.parametrize(
    ("labels", "settings", "problem"),
    [
        ({}, {}, "at least one label"),
        (ACME, {"per": "week"}, "use day, month or all"),
        *((ACME, {"max_cost": bad}, "max_cost") for bad in (-1, "5", True, None, float("nan"))),
    ],
)
async def test_bad_settings_are_named(labels, settings, problem):
    with pytest.raises(PerdureError, match=problem):
        await Budgets(None).set(labels, **{"max_cost": 1, **settings})


@pytest.mark.slow
@on_both_stores
async def test_concurrent_runs_use_a_new_budget_up_and_overshoot_by_one_call(rig):
    support = await rig.serve(lambda _: Reply("a b", usage=CENT, delay=0.05), priced())
    await rig.client.budgets.set(ACME, max_cost=0.155)
    runs = (support.run("Go", labels=ACME) for _ in range(30))
    ends = await asyncio.gather(*runs, return_exceptions=True)
    assert [end.kind for end in ends if isinstance(end, Exception)] == ["limit_exceeded"] * 14
    assert await amounts(rig) == (0.16, 0)


@pytest.mark.slow
async def test_a_call_waits_for_a_reservation_which_a_terminated_run_gives_up(rig, timings):
    timings.run_check = 0.1
    script = [Reply("a b", hold=asyncio.Event()), Reply("Done.", usage=CENT)]
    support = await rig.serve(script, priced(), heartbeat_seconds=3)
    await rig.client.budgets.set(ACME, max_cost=0.1)
    first = await support.start("Go", labels=ACME)
    await eventually(lambda: rig.provider.requests)
    second = await support.start("Go", labels=ACME)
    await status_when(second, lambda status: "reserved the rest" in (status.waiting_for or ""))

    async def was_checked():
        store = await rig.client._connection.require_store()
        age = "SELECT due - started_at FROM reservations JOIN model_calls ON id = call_id"
        assert await amounts(rig) == (0, 0.32)
        return (await query(store.database, age))[0][0] > 9

    await eventually(was_checked)  # A slow call keeps its reservation.
    await rig.temporal.get_workflow_handle(first.id).terminate()
    assert (await second.result()).answer == "Done."
    [total] = await rig.client.usage(labels=ACME)
    assert await amounts(rig) == (pytest.approx(total.known_cost), 0)


@pytest.mark.slow
async def test_a_sub_agent_pauses_with_its_caller_and_loses_no_work(rig):
    delegate = Reply(calls=[ToolCall("helper", {"input": "Look"})], usage=CENT)
    script = [Fault(500), delegate, Reply("Found.", usage=CENT), Reply("Done.", usage=CENT)]
    boss = priced(priced(name="helper").as_tool(), on_failure="pause")
    support = await rig.serve(script, boss)
    await rig.client.budgets.set(ACME, max_cost=0.01, per="day")
    run = await support.start("Go", labels=ACME)
    status = await paused(run)
    assert status.error.kind == "limit_exceeded"
    assert "perdure budget set" in list(status_lines(status, Hints(run.id, None)))[-1]
    await rig.client.budgets.set(ACME, max_cost=1, per="day")
    await run.resume()
    assert (await run.result()).answer == "Done."
    assert await amounts(rig) == (0.03, 0)


@pytest.mark.slow
async def test_a_budget_that_pauses_does_so_whatever_the_agent_says(rig):
    support = await rig.serve(for_a_cent, priced())
    store = await rig.client._connection.require_store()
    await store.budgets.set(rig.client._connection.conversation(""), ACME, 0, pauses=True)
    await paused(run := await support.start("Go", labels=ACME))
    await rig.client.budgets.set(ACME, max_cost=1)
    await run.resume()
    assert (await run.result()).answer == "Done."


@pytest.mark.slow
async def test_summaries_and_calls_that_break_off_count(rig):
    script = [Reply("One two", fault="cut"), *[Reply("Done.", usage=CENT)] * 3]
    await rig.client.budgets.set(ACME, max_cost=1)  # No worker has opened the store yet.
    support = await rig.serve(script, priced(context_window=1200))
    for _ in range(2):
        await (run := await support.start("Go", session="chat", labels=ACME)).result()
    assert [step.is_summary for step in await run.steps()] == [True, False]
    [total] = await rig.client.usage(labels=ACME)
    assert total.cost > 0.03
    assert await amounts(rig) == (pytest.approx(total.cost), 0)


@pytest.mark.slow
async def test_a_budget_is_not_set_in_a_store_that_no_worker_reads(rig, tmp_path):
    await rig.serve([])
    store = f"sqlite:///{tmp_path}/other.db"
    async with Client(rig.temporal, task_queue=rig.task_queue, store=store) as client:
        with pytest.raises(PerdureError, match="set PERDURE_STORE to theirs"):
            await client.budgets.set(ACME, max_cost=1)


@pytest.mark.slow
@on_both_stores
async def test_batches_are_held_to_a_budget_at_their_own_rates(rig, timings):
    timings.batch_quiet = timings.batch_poll = 0.05
    support = await rig.serve(for_a_cent, priced())
    await rig.client.budgets.set(ACME, max_cost=0.008)
    runs = (support.run("Go", labels=ACME, batch=True) for _ in range(4))
    ends = await asyncio.gather(*runs, return_exceptions=True)
    assert [end.kind for end in ends if isinstance(end, Exception)] == ["limit_exceeded"] * 2
    assert await amounts(rig) == (0.01, 0)


@pytest.mark.slow
@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_what_an_earlier_format_recorded_counts(rig):
    await restore(dump_file(3, "sqlite"), rig.store)
    await (store := await Store.open(rig.store)).database.write(
        lambda tx: tx.execute("UPDATE model_calls SET cost = 1")
    )
    calls = await query(store.database, "SELECT conversation FROM model_calls")
    for (conversation,) in calls:
        await store.label(conversation, {"env": "old"})
    assert (await store.budgets.set("default/", {"env": "old"}, 100)).spent == len(calls) > 0
    await store.close()


@pytest.mark.slow
async def test_a_model_without_a_price_is_not_called(rig):
    support = await rig.serve(["Hi"], agent())
    await rig.client.budgets.set(ACME, max_cost=1)
    with pytest.raises(RunError, match="needs the price of"):
        await support.run("Go", labels=ACME)
    assert not rig.provider.requests


@pytest.mark.slow
@on_both_stores
async def test_spend_outlasts_its_conversations_until_the_tenant_is_erased(rig):
    support, client = await rig.serve(for_a_cent, priced()), rig.client
    await client.budgets.set(ACME, max_cost=1)
    await client.budgets.set({"env": "prod"}, max_cost=1)
    await support.run("Go", session="ann@example.com", labels={"env": "prod"})
    await support.run("Go", session="ann@example.com", labels=ACME)  # It labels the first turn too.
    await support.run("Go", labels=ACME)
    by = ["tenant", "agent", "model", "day"]
    before = await client.usage(by=by)

    await client.delete("ann@example.com", histories=False)
    assert await client.usage(by=by) == before
    assert (await client.prune(older_than=timedelta())).conversations == 1
    assert await client.usage(by=by) == before
    assert await amounts(rig) == (0.03, 0)
    assert (await client.budgets.set(ACME, max_cost=1, per="day")).spent == 0.03
    [gone] = await client.usage(labels=ACME, by="conversation")
    assert (gone.group, gone.calls) == ({"conversation": None}, 3)

    async def stored():
        database = (await client._connection.require_store()).database
        tables = "spend spend_labels budgets budget_labels reservations budget_alerts"
        return repr([await query(database, f"SELECT * FROM {name}") for name in tables.split()])

    assert "ann@" not in await stored()
    await client.delete(labels=ACME, histories=False)
    assert "acme" not in await stored()
    assert (await client.usage())[0].calls == 0
    assert await amounts(rig, {"env": "prod"}) == (0.02, 0)


@pytest.mark.slow
@on_both_stores
async def test_the_webhook_hears_of_each_threshold_once_although_its_worker_is_lost(rig, timings):
    timings.budget_alerts, timings.webhook_answer = 0.05, 0.5
    secret = "whsec_" + base64.b64encode(bytes(32)).decode()
    rig.provider.script, support = for_a_cent, rig.client.agent("agent")
    async with rig.worker(priced()):
        await rig.client.budgets.set(ACME, max_cost=0.012, per="month")
        await support.run("Go", labels=ACME)
    async with receiving() as receiver:
        receiver.answers, webhook = ["hang", 500], Webhook(receiver.url, secret)
        async with rig.worker(priced(), webhook=webhook):
            await eventually(lambda: receiver.posts)

        def heard():
            verify = standardwebhooks.Webhook(secret).verify
            news = [(sent["webhook-id"], verify(body, sent)) for _, sent, body in receiver.posts]
            return [(id, one) for id, one in news if one["type"].startswith("budget.")]

        await rig.serve(for_a_cent, priced(), webhook=webhook)
        await eventually(lambda: len(heard()) >= 3)
        await support.run("Go", labels=ACME)
        await eventually(lambda: len(dict(heard())) == 2)
        database = (await rig.client._connection.require_store()).database

        async def all_accepted():
            return not await query(database, "SELECT 1 FROM budget_alerts")

        await eventually(all_accepted)
    told = [
        (one["type"], one["data"]["percent"], one["data"]["spent"])
        for one in dict(heard()).values()
    ]
    assert told == [("budget.warning", 80, 0.01), ("budget.spent", 100, 0.02)]


async def test_the_webhook_asks_only_whether_a_budget_exists_until_one_is_set(
    rig, timings, monkeypatch
):
    timings.budget_alerts, calls = 0.01, []

    def watch(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or original(*given))

    watch(Ledger, "has_any")
    watch(Ledger, "settle")
    watch(Alerts, "take")
    async with receiving() as receiver:
        webhook = Webhook(receiver.url, "whsec_" + base64.b64encode(bytes(32)).decode())
        async with rig.worker(priced(), webhook=webhook):
            rig.provider.script = for_a_cent
            await rig.client.agent("agent").run("Go", labels=ACME)
            await eventually(lambda: len(calls) > 1)
            assert set(calls) == {"has_any"}
            await rig.client.budgets.set(ACME, max_cost=0.01)
            await eventually(lambda: "budget.spent" in repr(receiver.posts))


@pytest.mark.slow
async def test_the_command_sets_lists_and_deletes(rig):
    async def budget(*words):
        command, pipe = (sys.executable, "-m", "perdure", "budget"), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, *words, "--label", "tenant=acme", env=rig.env, stdout=pipe, stderr=pipe
        )
        return b"".join(await process.communicate()).decode()

    await (await rig.serve(for_a_cent, priced())).run("Go", labels=ACME)
    assert "$499.9900 is left" in await budget("set", "--max-cost", "500", "--per", "month")
    row = (await budget("list")).splitlines()[1].split()
    assert row[:6] == ["tenant=acme", "month", "$500.0000", "$0.0100", "$0.0000", "$499.9900"]
    assert "Deleted" in await budget("delete")
    assert await rig.client.budgets.list() == []

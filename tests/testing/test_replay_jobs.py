"""Many runs, replayed as a job."""

import json
from datetime import timedelta

import pytest
from test_replay import PRICES, calls, perdure, says
from test_replay_verdicts import OfRequests, look

from perdure import PerdureError
from perdure.store.database import query
from support import MODEL, agent, eventually, on_both_stores, status_when

pytestmark = pytest.mark.slow
SCRIPT = "<script>alert(1)</script>"


def changed(request):
    if "recorded" in (text := request.user_texts[-1]):
        return says(json.dumps({"same": "Wrong" not in text, "reason": "Compared."}))
    return {"calls": calls(("look", {})), "wrong": says("Wrong"), "words": says("Ada: fine!")}.get(
        text.split()[0], says("Fine, Ada")
    )


async def recorded(rig, *agents):
    clerk = agent(look, prices=PRICES, version="1", middleware=(agents and OfRequests("Ada")) or [])
    handle = await rig.serve(lambda request: says("Fine, Ada"), clerk, *agents)
    ids = {name: f"{name}-{rig.task_queue}" for name in ("same", "words", "wrong", "calls")}
    for name, id in ids.items():
        await handle.run(f"{name} for Ada {SCRIPT}", id=id, labels={"tenant": rig.task_queue})
    rig.provider.script = changed
    return ids


def kinds(summary):
    return {run.run_id.split("-")[0]: run.kind for run in summary.different}


@on_both_stores
async def test_a_job_reports_on_runs_counts_its_spend_and_is_erased_with_them(rig):
    ids, client, tenant = await recorded(rig), rig.client, {"tenant": rig.task_queue}

    summary = await client.replay(agent="agent", last=timedelta(days=7))
    assert kinds(summary) == {"words": "words", "wrong": "words", "calls": "calls"}
    assert (summary.recorded.cost, summary.replayed.cost, summary.cost) == pytest.approx([0.04] * 3)
    [total] = await client.usage(labels=tenant, by="agent")
    assert (total.calls, total.cost) == (8, pytest.approx(0.08))
    assert {each.id for each in await client.conversations(labels=tenant)} == {*ids.values()}

    asked = len(rig.provider.requests)
    again = await client.replay(id=summary.job_id, compare=lambda old, new: "fine" in new.lower())
    assert (kinds(again), len(rig.provider.requests)) == (
        {"wrong": "words", "calls": "calls"},
        asked,
    )
    careless = await client.replay(id=summary.job_id, compare=lambda old, new: None)
    assert (len(careless.not_replayed), careless.passed) == (2, False)
    with pytest.raises(PerdureError, match="does other work"):
        await client.replay(id=summary.job_id, last=1)

    assert kinds(await client.replay(labels=tenant, version="1", last=1)) == {"calls": "calls"}
    some = await client.replay(ids=[ids["same"], "nobody"])
    assert ([run.run_id for run in some.not_replayed], some.passed) == (["nobody"], False)
    for wrong in ({}, {"last": "7d"}, {"last": 0}, {"version": "2"}, {"last": 1, "compare": "x"}):
        with pytest.raises(PerdureError, match=r"invalid_input|not_found|unknown_agent"):
            await client.replay(**wrong)

    async def copies():
        return len(await client.conversations(labels={"perdure.replay": digest, **tenant}))

    digest = (await client.get_job(summary.job_id).status()).labels["perdure.replay"]
    assert await copies() == 8
    await client.delete(ids["wrong"], histories=False)
    assert await copies() == 6
    assert "Wrong" not in (await client.replay(id=summary.job_id)).model_dump_json()
    await client.delete(labels=tenant, histories=False)
    assert await copies() == 0


async def test_a_judge_is_paid_for_and_sees_nothing_hidden(rig):
    await recorded(rig, judge := agent(name="judge", prices=PRICES))
    summary = await rig.client.replay(agent="agent", compare=judge)
    assert kinds(summary) == {"wrong": "words", "calls": "calls"}
    assert summary.different[-1].difference.reason == "Compared."
    assert (summary.replayed.cost, summary.cost) == pytest.approx((0.04, 0.06))
    assert not any("Ada" in str(request.body) for request in rig.provider.requests)


async def test_a_job_at_its_limit_does_not_pass_and_pays_for_no_step_twice(rig):
    def script(request):
        return says("Done") if len(request.tool_results) == 3 else calls(("look", {}))

    await (await rig.serve(script, agent(look, prices=PRICES))).run("Go")
    summary = await rig.client.replay(last=1, limits={"max_cost": 0.015})
    assert (summary.passed, len(summary.not_replayed), bool(summary.stopped)) == (False, 1, True)
    await rig.client.get_job(summary.job_id).resume(limits={"max_cost": 50})

    async def unless_stopped():
        latest = await rig.client.replay(id=summary.job_id)
        return [] if latest.stopped else [latest]

    [resumed] = await eventually(unless_stopped)
    assert (resumed.passed, len(rig.provider.requests)) == (True, 8)


async def test_the_command_checks_local_agents_and_writes_a_page(rig):
    await recorded(rig)
    (rig.folder / "agents.py").write_text(
        "from perdure import Agent\n"
        f"clerk = Agent('agent', model='{MODEL}')\n"
        "def same(old, new): return 'fine' in new.lower()\n"
    )
    options = ("--last", "7d", "--compare", "agents.py:same", "--html", "page.html")
    out = await perdure(rig, "replay", "agents.py", *options, code=1)
    assert "4 runs: 2 the same, 1 with changed calls, 1 with changed words." in out
    page = (rig.folder / "page.html").read_text()
    assert "<ins>Wrong</ins>" in page and "&lt;script&gt;" in page and "<script" not in page
    database = (await rig.client._connection.require_store()).database
    assert await query(database, "SELECT DISTINCT task_queue FROM catalog") == [(rig.task_queue,)]


async def test_a_paused_item_has_no_verdict_and_its_job_does_not_pay_for_the_replay(rig):
    handle = await rig.serve(lambda request: calls(("look", {})), agent(look, prices=PRICES))
    job = await handle.map(["Go"], limits={"max_cost": 0.005})
    await status_when(job, lambda status: status.state == "paused" and status.waiting)

    summary = await rig.client.replay(last=1)
    assert (len(summary.not_replayed), summary.different) == (1, [])
    assert (summary.cost, (await job.status()).cost) == pytest.approx((0.01, 0.01))

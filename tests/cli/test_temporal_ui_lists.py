"""Finding runs and reading their cost with only the Temporal UI, in headless Chromium."""

import asyncio
import re
import uuid
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.async_api import expect
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.worker import Replayer

from perdure import tool
from perdure.protocol import names
from perdure.protocol.waits import WAIT_KINDS
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user
from perdure.workflows.run import AgentRun
from support import MODEL, agent, eventually, paused, status_when, waiting

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs/reference/operations.md").read_text("utf-8")
FILTERS = dict(re.findall(r"^\| `(\w+)` \|.*\| `(PerdureWaits.*)` \|$", MANUAL, re.M))
LATER = timedelta(days=1)


@pytest.fixture(scope="module")
def temporal(ui_server):
    return ui_server


@tool(approval=True)
async def refund() -> str:
    return "refunded"


@tool(external=True)
async def scan() -> str: ...


@tool
async def lookup() -> str:
    return "found"


def script(request):
    """The prompt names the tools to call. A sub-agent gets what follows its name."""
    prompt = request.user_texts[0]
    if prompt in ("stall", "fail"):
        return Reply("Hm", hold=asyncio.Event()) if prompt == "stall" else Fault(401)
    if prompt.startswith("helper "):
        return Reply(calls=[ToolCall("helper", {"input": prompt.removeprefix("helper ")})])
    arguments = {"ask_user": {"question": "Which order?"}}
    return Reply(calls=[ToolCall(name, arguments.get(name, {})) for name in prompt.split()])


async def assert_found(rig, operator, query, expected, **filters):
    """The UI shows exactly these ids for the query, and `list_runs` for the filters."""
    query = f"{query} AND TaskQueue = '{rig.task_queue}'"
    found = None

    async def is_indexed():
        nonlocal found
        found = {each.id async for each in rig.temporal.list_workflows(query)}
        return found == expected

    await eventually(is_indexed, seconds=30, explain=lambda: f"{query} found {found}")
    await operator.page.goto(f"{operator.url}/workflows?query={quote(query)}")
    rows = operator.page.get_by_test_id("workflows-summary-configurable-table-row")
    await expect(rows).to_have_count(len(expected))
    for id in expected:
        await expect(
            rows.locator(f"a[href*='/workflows/{quote(id, safe='')}/']").first
        ).to_be_visible()
    assert {run.id for run in await rig.client.list_runs(**filters)} == expected


async def assert_replays(rig, *ids):
    for id in ids:
        for history in await rig.histories(id):
            await Replayer(workflows=[AgentRun]).replay_workflow(history)


async def test_each_kind_of_wait_has_an_exact_filter(rig, operator):
    helper = agent(refund, lookup, name="helper", limits={"max_steps": 1}, on_failure="pause")
    handle = await rig.serve(
        script, agent(refund, ask_user, scan, lookup, helper, on_failure="pause")
    )
    prompts = {
        **dict.fromkeys(("approval", "paused", "terminated", "cancelled"), "refund"),
        "question": "ask_user",
        "external": "scan",
        "decided": "refund scan",
        "caller": "helper refund",
    }
    runs = {id: await handle.start(prompt, id=id) for id, prompt in prompts.items()}
    for run in runs.values():
        await waiting(run)
    await handle.start("lookup", id="limit", limits={"max_steps": 1})
    await handle.start("fail", id="error")
    [limited] = (await paused(await handle.start("helper lookup", id="limited"))).sub_agents
    [asking] = (await runs["caller"].status()).sub_agents
    # The state is `waiting` before and after this decision.
    status = await status_when(runs["decided"], lambda status: status.pending_calls)
    await runs["decided"].approve(status.pending_approvals[0].call_id)
    await runs["paused"].pause()
    await runs["caller"].pause()
    await paused(rig.client.get_run(asking.id))
    await runs["cancelled"].cancel()
    await rig.temporal.get_workflow_handle("terminated").terminate()

    expected = {
        "approval": {"approval", "paused", "caller", asking.id},
        "question": {"question"},
        "external": {"external", "decided"},
        "limit": {"limit", "limited", limited.id},
        "error": {"error"},
        "pause": {"paused", "caller"},
    }
    assert tuple(FILTERS) == WAIT_KINDS
    for kind, query in FILTERS.items():
        await assert_found(rig, operator, query, expected[kind], waits_for=kind)

    await runs["paused"].approve((await runs["paused"].status()).pending_approvals[0].call_id)
    still = expected["approval"] - {"paused"}
    await assert_found(rig, operator, FILTERS["approval"], still, waits_for="approval")
    await assert_replays(rig, "paused", "decided", "caller")


async def test_a_tenants_runs_are_all_found(rig, operator):
    handle, acme = await rig.serve(script), {"tenant": "acme"}
    request = {"agent": "agent", "input": "stall", "labels": acme}
    await handle.start("stall", session="ours", labels=acme)
    await handle.start("stall", id="another-tenant", labels={"tenant": "zeta"})
    await rig.start_json(request, id="plain")
    await eventually(lambda: len(rig.provider.requests) == 3)
    queued = await handle.start("Only its session has labels", session="ours", if_busy="queue")
    turn = {"session": "ours", "request": request}
    await rig.temporal.start_workflow(
        "AgentRunTurn", turn, id="plain-turn", task_queue=rig.task_queue
    )
    await handle.start("stall", id="delayed", labels=acme, delay=LATER)
    # No workflow code runs before a delay is over, so only the caller can index this one.
    labelled = TypedSearchAttributes([SearchAttributePair(names.LABELS_ATTRIBUTE, ["tenant=acme"])])
    await rig.start_json(request, id="plain-delayed", start_delay=LATER, search_attributes=labelled)

    expected = {"ours", "plain", queued.turn_id, "plain-turn", "delayed", "plain-delayed"}
    await assert_found(rig, operator, "PerdureLabels = 'tenant=acme'", expected, labels=acme)
    await assert_replays(rig, "plain")


async def reset(rig, id, task):
    [history] = await rig.histories(id)
    tasks = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    request = ResetWorkflowExecutionRequest(
        namespace=rig.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=id),
        workflow_task_finish_event_id=tasks[task].event_id,
        request_id=str(uuid.uuid4()),
    )
    await rig.temporal.workflow_service.reset_workflow_execution(request)


async def test_the_cost_is_the_records_total_after_a_reset(rig, operator):
    prices = {MODEL: {"input": 0.01, "output": 0.01}}
    asks, delegates = (
        Reply(calls=[call])
        for call in (ToolCall("ask_user", {"question": "?"}), ToolCall("helper", {"input": "Go"}))
    )
    steps = [delegates, "Helped.", asks] * 2
    helper = agent(name="helper", prices=prices)
    handle = await rig.serve([*steps, "Done."], agent(ask_user, helper, prices=prices))
    run = await handle.start("Go", id="reset")
    before = (await waiting(run)).cost

    async def recorded():
        own = await run.steps()
        return sum(step.cost for each in own for step in (each, *each.sub_agents))

    await reset(rig, run.id, 0)
    run = rig.client.get_run(run.id)
    await eventually(lambda: len(rig.provider.requests) == len(steps))
    cost = (await waiting(run)).cost
    assert 0 < before < cost < 0.0001 and cost == pytest.approx(await recorded())

    await operator.open(run.id, "User Metadata")
    details = operator.page.frame_locator("iframe[src*='Waiting']").locator("body")
    await expect(details).to_contain_text("$0.0000")
    [shown] = re.findall(r"\$(0\.\d+)", await details.inner_text())
    assert float(shown) == pytest.approx(cost, rel=0.05)

    await run.send("The latest one")
    assert (await run.result()).cost == pytest.approx(total := await recorded())
    # A second reset, to its very end, makes no model call that could bring the total along.
    await reset(rig, run.id, -1)
    assert (await rig.client.get_run(run.id).result()).cost == pytest.approx(total)
    await assert_replays(rig, run.id)

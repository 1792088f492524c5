"""What `perdure list` shows, in a namespace with the search attributes and in one without."""

import uuid
from datetime import timedelta

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as TemporalClient

from perdure import Agent, Client, PerdureError, tool
from perdure.client import listing
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import handoff
from support import MODEL, agent, eventually, status_when, waiting

ODD = "o'dd\\\" OR WorkflowType != '"


@tool(approval=True)
async def pay() -> str:
    return "paid"


def script(request):
    answers = {"ask": Reply(calls=[ToolCall("pay")]), "think": Reply("Hm", fault="stall")}
    return {**answers, "fail": Fault(401)}.get(request.user_texts[0], "Done")


@pytest.fixture(params=["indexed", "plain"])
async def own(request, rig, monkeypatch):
    """The rig, in a namespace of its own."""
    name = uuid.uuid4().hex
    await rig.temporal.workflow_service.register_namespace(
        RegisterNamespaceRequest(
            namespace=name, workflow_execution_retention_period=Duration(seconds=86_400)
        )
    )
    rig.temporal = TemporalClient(**{**rig.temporal.config(), "namespace": name})
    if request.param == "plain":
        monkeypatch.setattr("perdure.worker.search_attributes._register", refused)
    async with Client(rig.temporal, task_queue=rig.task_queue, store=rig.store) as rig.client:
        yield rig


async def refused(*_):
    return "not allowed"


async def lists(client, expected, **filters):
    async def check():
        runs = await client.list_runs(**filters)
        return sorted((run.id, run.agent, run.state) for run in runs) == sorted(expected)

    await eventually(check)


@pytest.mark.slow
async def test_runs_are_found_by_state_and_agent(own, monkeypatch, timings):
    timings.rollover_events = 8
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    handle, client = await own.serve(script, agent(pay)), own.client
    for text in ("fail", "done"):
        await handle.start(text, id=text)
    await client.agent(ODD).start("Hi", id="odd")
    await status_when(await handle.start("think", id="think"), lambda status: status.step)
    for id in ("ask", "gone"):
        await waiting(await handle.start("ask", id=id))
    await own.temporal.get_workflow_handle("gone").terminate()
    assert len(await own.histories("ask")) > 1

    states = {"ask": "waiting", "think": "running", "gone": "terminated", "fail": "failed"}
    rows = [(id, "agent", state) for id, state in {**states, "done": "completed"}.items()]
    await lists(client, [*rows, ("odd", ODD, "failed")])
    await lists(client, rows, agent="agent")
    await lists(client, [("odd", ODD, "failed")], agent=ODD)
    for row in rows:
        await lists(client, [row], state=row[2], agent="agent")
    await lists(client, [("ask", "agent", "waiting")], waits_for="approval")
    await lists(client, [], waits_for="question")
    assert {run.id for run in await client.list_runs(limit=2)} == {"ask", "think"}


async def test_a_run_that_no_worker_serves_is_listed(rig, timings):
    timings.listed_status = 1
    run = await rig.client.agent(rig.task_queue).start("Hi")
    [found] = await eventually(lambda: rig.client.list_runs(agent=rig.task_queue, state="running"))
    assert found.id == run.id
    await rig.temporal.get_workflow_handle(run.id).terminate()


@pytest.mark.parametrize(
    ("filters", "complaint"),
    [
        ({"state": "waiting' OR 'a'='a"}, "no state .* use running"),
        ({"waits_for": "lunch"}, "no kind of wait .* use approval"),
        ({"limit": 0}, "at least 1"),
    ],
)
async def test_bad_filters_are_refused(rig, filters, complaint):
    with pytest.raises(PerdureError, match=complaint):
        await rig.client.list_runs(**filters)


@pytest.mark.slow
async def test_a_run_is_listed_under_the_agent_that_took_it_over(own):
    billing = Agent("billing", model=MODEL)
    script = [Reply(calls=[ToolCall("transfer_to_billing")]), "Done"]
    await (await own.serve(script, agent(handoff(billing)))).run("Hi", id="handed")
    await lists(own.client, [("handed", "billing", "completed")], agent="billing")
    await lists(own.client, [], agent="agent")


async def test_a_delayed_turn_is_listed_until_it_is_due_or_cancelled(own):
    handle, client = await own.serve(script), own.client
    late = await handle.start("Later", session="s", delay=timedelta(days=1))
    await (await handle.start("Soon", session="s", delay=timedelta(seconds=1))).result()
    done, sleeping = ("s", "agent", "completed"), (late.turn_id, "agent", "sleeping")
    await lists(client, [done, sleeping])
    await lists(client, [sleeping], state="sleeping", agent="agent")
    await lists(client, [], state="running")
    [found] = await client.list_runs(state="sleeping")
    await client.get_run(found.id).cancel()
    await lists(client, [done])

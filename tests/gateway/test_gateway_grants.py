"""Settings that the `authorize` hook gives to a run, and turns that wait for a busy session."""

import asyncio
import json
from urllib.parse import quote

import pytest

from perdure import RunContext, tool
from perdure.gateway import Grant
from perdure.testing import Reply, ToolCall
from support import agent, eventually, waiting


@tool(approval=True)
def refund() -> str:
    return "refunded"


def describe(context: RunContext) -> str:
    return json.dumps([context.context, dict(context.labels)])


def authorize(request, agent, run_id):
    role = request.headers["x-role"]
    if role == "stranger" or agent != "agent" or not run_id.startswith("queue-"):
        return {"context": {}}  # It is true, but neither True nor a Grant.
    if role == "other tenant":
        return Grant(labels={"tenant": "other"})
    return Grant(context={"role": role}, labels={"tenant": "acme"}, if_busy="queue", priority=2)


def role(name):
    return {"x-role": name}


@pytest.mark.slow
async def test_a_viewers_turn_waits_and_has_the_context_that_the_hook_gave(rig, gateway):
    script = [Reply(calls=[ToolCall("refund", id="c")]), "Refunded", "For the viewer", "In a chat"]
    handle = await rig.serve(script, agent(refund, instructions=describe))
    http, id = await gateway(authorize=authorize, allow_overrides=["context"]), rig.task_queue
    admin = await handle.start(
        "Refund", session=id, context={"role": "admin"}, labels={"tenant": "acme"}
    )
    await waiting(admin)

    async def post(path, name="viewer", **body):
        return await http.post(path, json=body, headers=role(name))

    turn = {"agent": "agent", "id": id, "session": True, "input": "Me too", "if_busy": "join"}
    assert (await post("/runs", "stranger", **turn)).status_code == 403
    assert (await post("/runs", **turn, labels={"tenant": "other"})).status_code == 403
    assert (await post(f"/runs/{id}/send", input="Me too")).status_code == 403
    assert (await post(f"/runs/{id}/send", "other tenant", input="Me too")).status_code == 400
    started = (await post("/runs", **turn, context={"role": "admin", "page": 2})).json()
    assert (started["id"], started["joined"]) == (id, False)
    path = f"/runs/{quote(started['turn_id'])}"
    assert (await http.get(path, headers=role("viewer"))).json()["state"] == "queued"
    assert (await http.get(path, headers=role("stranger"))).status_code == 403

    message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Chat"}]}
    chat = asyncio.create_task(post("/agents/agent/chat", id=id, messages=[message]))

    async def is_queued():
        found = await http.get(f"/runs/perdure-turn/{id}/m", headers=role("viewer"))
        return found.status_code == 200

    await eventually(is_queued)
    await admin.approve("c")
    result = await http.get(f"{path}/result", headers=role("viewer"))
    assert result.json()["text"] == "For the viewer"
    updates = (await http.get(f"{path}/updates", headers=role("viewer"))).text
    assert "viewer" in updates
    assert "Refunded" not in updates
    assert "chat" in (await chat).text
    latest = await rig.temporal.get_workflow_handle(id).describe()
    assert latest.raw_info.priority.priority_key == 2
    assert [json.loads(request.instructions) for request in rig.provider.requests[2:]] == [
        [{"role": "viewer", "page": 2}, {"tenant": "acme"}],
        [{"role": "viewer"}, {"tenant": "acme"}],
    ]


async def test_a_caller_can_be_rejected_or_withdraw_a_turn(rig, gateway):
    http, id = await gateway(), rig.task_queue
    turn = {"agent": "agent", "id": id, "session": True, "input": "Hi"}
    assert (await http.post("/runs", json=turn)).json() == {"id": id, "joined": False}
    refusal = await http.post("/runs", json={**turn, "if_busy": "reject"})
    assert (refusal.status_code, refusal.json()["kind"]) == (409, "already_running")

    queued = (await http.post("/runs", json={**turn, "if_busy": "queue"})).json()["turn_id"]
    assert (await http.post(f"/runs/{queued}/cancel")).status_code == 202
    await rig.serve(["Hello"])
    assert (await http.get(f"/runs/{queued}/result")).json()["kind"] == "cancelled"
    assert (await http.get(f"/runs/{id}/result")).json()["text"] == "Hello"

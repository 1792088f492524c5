"""The gateway and the stored record of a run, after a handoff."""

import asyncio
import json

import pytest
from chatting import user

from forgetting import forget, temporal  # noqa: F401
from perdure import Agent, RunError
from perdure.gateway import create_app
from perdure.testing import Reply, ToolCall
from perdure.tools import handoff
from support import MODEL


def to(name):
    return Reply(calls=[ToolCall(f"transfer_to_{name}")])


def team():
    billing = Agent("billing", model=MODEL, instructions="billing", tools=[handoff("triage")])
    sales = Agent("sales", model=MODEL)
    return Agent("triage", model=MODEL, tools=[handoff(billing), handoff(sales)])


def by_header(request, agent, run_id):
    return agent in request.headers["x-agents"].split()


def allowed(agents):
    return {"x-agents": agents}


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
@pytest.mark.parametrize("turns", [1, 2])
async def test_authorize_is_asked_about_the_agent_that_took_over(rig, gateway, client, turns):
    handle, id = await rig.serve([to("billing"), "One", "Two"], team()), rig.task_queue
    for _ in range(turns):
        await handle.run("Hi", session=id)
    http = await gateway(create_app(getattr(rig, client), authorize=by_header))

    async def check():
        assert (await http.get(f"/runs/{id}", headers=allowed("triage"))).status_code == 403
        status = await http.get(f"/runs/{id}", headers=allowed("billing"))
        assert status.json()["agent"] == "billing"
        more = {"agent": "triage", "id": id, "session": True, "input": "More"}
        assert (await http.post("/runs", json=more, headers=allowed("triage"))).status_code == 403

    await check()
    await forget(rig, id)
    await check()


@pytest.mark.slow
async def test_the_agent_that_would_answer_is_checked_too(rig, gateway):
    script = [to("billing"), "One", "Two", to("triage"), "Three"]
    handle, id = await rig.serve(script, team()), rig.task_queue
    http = await gateway(authorize=by_header, allow_overrides=["fork_from"])

    async def start(agents, **fields):
        request = {"agent": "triage", "input": "More", **fields}
        return (await http.post("/runs", json=request, headers=allowed(agents))).status_code

    head = (await handle.run("Hi", session=id)).head
    await rig.client.agent("sales").run("Hi", session=id)
    assert await start("triage sales", id=id, session=True) == 403
    await handle.run("Hi", session=id)  # Billing hands the session back.
    assert await start("triage", fork_from=head) == 403
    assert await start("triage billing", fork_from=head) == 201


async def test_a_callers_own_memo_does_not_name_the_agent(rig, gateway):
    await rig.serve(["One"], team())
    id, request = rig.task_queue, {"agent": "billing", "input": "Hi"}
    await rig.temporal.execute_workflow(
        "AgentRun", request, id=id, task_queue=id, memo={"agent": "triage"}
    )
    http = await gateway(authorize=by_header)
    assert (await http.get(f"/runs/{id}", headers=allowed("triage"))).status_code == 403
    assert (await http.get(f"/runs/{id}", headers=allowed("billing"))).status_code == 200


@pytest.mark.slow
async def test_a_chat_that_was_handed_over_continues_and_can_be_edited(rig, gateway):
    await rig.serve([to("billing"), "One", "Two", "Edited", "Again", "Anew"], team())
    http, id = await gateway(authorize=by_header), rig.task_queue
    http.headers.update(allowed("triage billing"))

    async def send(message_id, **fields):
        message = {"id": message_id, "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
        body = {"id": id, "messages": [message], **fields}
        lines = (await http.post("/agents/triage/chat", json=body)).text.splitlines()
        chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
        return "".join(chunk["delta"] for chunk in chunks if chunk["type"] == "text-delta")

    assert [await send("a"), await send("b")] == ["One", "Two"]
    assert await send("b", messageId="b") == "Edited"
    assert [request.instructions for request in rig.provider.requests[1:]] == ["billing"] * 3
    history = await http.get(f"/agents/triage/chat/{id}")
    assert [message["id"] for message in history.json()] == ["a", "answer-a", "b", "answer-b"]
    refused = await http.get(f"/agents/triage/chat/{id}", headers=allowed("triage"))
    assert refused.status_code == 403
    assert await send("b", trigger="regenerate-message") == "Again"
    assert await send("a", messageId="a", lastMessageId="answer-b") == "Anew"
    assert [request.instructions for request in rig.provider.requests[4:]] == ["billing", None]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["runs", "chat", "ag-ui"])
async def test_a_queued_turn_goes_only_to_an_agent_that_the_hook_allows(rig, gateway, route):
    hold = asyncio.Event()
    handing = Reply("One moment.", [ToolCall("transfer_to_billing")], hold=hold)
    handle, id = await rig.serve([handing, "One", "Two"], team()), rig.task_queue
    await handle.start("Hi", session=id)
    await rig.provider.wait_for(lambda: rig.provider.requests)
    http = await gateway(authorize=by_header)
    http.headers.update(allowed("triage sales"))
    turn = {"agent": "triage", "id": id, "session": True, "input": "Guest"}
    path, body = {
        "runs": ("/runs", turn),
        "chat": ("/agents/triage/chat", {"id": id, "messages": [user("m", "Guest")]}),
        "ag-ui": (
            "/agents/triage/ag-ui",
            {
                "threadId": id,
                "runId": "r",
                "messages": [{"id": "m", "role": "user", "content": "Guest"}],
            },
        ),
    }[route]
    async with http.stream("POST", path, json=body) as response:
        hold.set()
        await response.aread()
    if route == "runs":
        with pytest.raises(RunError, match="forbidden"):
            await rig.client.get_run(response.json()["turn_id"]).result()
    else:
        assert "forbidden" in response.text
    assert (await handle.run("More", session=id)).text == "Two"
    assert rig.provider.requests[-1].user_texts == ["Hi", "More"]

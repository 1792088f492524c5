"""Attached files, and sub-agents' updates, over HTTP."""

import asyncio
import json

import pytest
from event_streams import read_updates, refusal

from perdure import Client, Content, ToolContext, tool
from perdure.store.store import Store
from perdure.testing import Reply, ToolCall
from support import agent, eventually

PAGE = b"<h1>Report</h1>"


@tool
async def publish(ctx: ToolContext) -> None:
    ctx.attach(Content.from_data(PAGE, "text/html", name='../é";\r\nX: 1.html'))
    ctx.attach(Content.from_uri("https://example.com/a.pdf", name="a.pdf"))


def script(request):
    if request.tool_results:
        return "Done"
    is_helper = request.model == "helper"
    return Reply(calls=[ToolCall("publish") if is_helper else ToolCall("helper", {"input": "Go"})])


async def finished_run(rig):
    helper = agent(publish, name="helper", model="openai:helper")
    run = await (await rig.serve(script, agent(helper.as_tool()))).start("Go")
    await run.result()
    return run


async def test_a_download_is_never_a_page(rig, gateway):
    run, http = await finished_run(rig), await gateway()
    page, link = (await http.get(f"/runs/{run.id}/files")).json()
    assert (page["media_type"], page["size"]) == ("text/html", len(PAGE))
    assert link["uri"] == "https://example.com/a.pdf"

    path = f"/runs/{run.id}/download"
    response = await http.get(path, params={"file": page["id"]})
    assert response.content == PAGE
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"] == (
        "attachment; filename=\"_____X_ 1.html\"; filename*=UTF-8''%C3%A9_%3B__X_%201.html"
    )
    assert response.headers["x-content-type-options"] == "nosniff"
    assert response.headers["content-security-policy"].startswith("sandbox;")
    assert refusal(await http.get(path, params={"file": link["id"]})) == (404, "not_found")
    assert refusal(await http.get(path)) == (400, "invalid_input")

    closed = await gateway(authorize=lambda request, agent, run_id: False)
    assert refusal(await closed.get(path, params={"file": page["id"]})) == (403, "forbidden")
    assert refusal(await closed.get(f"/runs/{run.id}/files")) == (403, "forbidden")


@tool(approval=True)
async def ask() -> None:
    """Keeps its step open."""


@pytest.mark.parametrize("has_store", [True, False])
async def test_an_open_steps_files_are_all_listed_from_a_slow_store(rig, monkeypatch, has_store):
    calls = [ToolCall("publish"), ToolCall("publish"), ToolCall("ask")]
    run = await (await rig.serve([Reply(calls=calls)], agent(publish, ask))).start("Go")
    update, results = Store.update, []

    async def slowly(store, row):
        found = await update(store, row)
        if found.role == "tool":
            results.append(found)
            # This delay is the fault: a quiet second must not count as the end of the log.
            await asyncio.sleep(1.1 if len(results) == 2 else 0)
        return found

    async with Client(rig.temporal, store=has_store and rig.store) as client:

        async def has_all():
            return len([file async for file in client.get_run(run.id)._files()]) == 4

        await eventually(has_all)
        monkeypatch.setattr(Store, "update", slowly)
        assert await has_all()


async def test_sub_agents_updates_have_no_id_and_need_access(rig, gateway):
    run, http = await finished_run(rig), await gateway()
    path, asking = f"/runs/{run.id}/updates", {"sub_agents": "true"}
    sent = (await http.get(path, params=asking)).text.split("\n\n")[:-1]
    without_id = [json.loads(event[6:])["event"] for event in sent if event.startswith("data: ")]
    assert {event["type"] for event in without_id} == {"sub_agent_update"}
    assert without_id[-1]["update"]["event"]["kind"] == "completed"
    plain = await read_updates(http, run.id)
    assert len(sent) == len(without_id) + len(plain)
    assert refusal(await http.get(path, params={"sub_agents": "all"})) == (400, "invalid_input")

    guarded = await gateway(authorize=lambda request, agent, run_id: agent == "agent")
    assert await read_updates(guarded, run.id, params=asking) == plain

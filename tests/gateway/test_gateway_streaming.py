"""Live tokens, stopping with the text kept, and following a session, over HTTP."""

import asyncio
import json

import httpx
import pytest
from event_streams import events_of
from starlette.applications import Starlette
from starlette.routing import Route

from perdure import AgentResponseUpdate, PerdureError
from perdure.gateway import create_app, text_stream_response
from perdure.protocol.content import TextContent
from perdure.testing import Reply
from support import agent, read_until


def is_end(update):
    return update.get("event", {}).get("type") == "end"


async def test_a_chat_streams_by_the_gateways_setting_and_a_stop_keeps_its_text(rig, gateway):
    with pytest.raises(PerdureError, match="retries"):
        create_app(retries="live")
    await rig.serve([Reply("Half done", fault="stall")])
    http, id = await gateway(retries="reset"), rig.task_queue
    message = {"id": "q", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
    body = {"id": id, "messages": [message]}
    async with http.stream("POST", "/agents/agent/chat", json=body) as response:
        lines = response.aiter_lines()
        await read_until(lines, lambda line: '"delta":"done"' in line)
        assert (await http.post(f"/runs/{id}/cancel", json={"keep_text": True})).status_code == 202
        rest = [json.loads(line[6:])["type"] async for line in lines if line.startswith("data: {")]
    assert "reset-step" not in rest and "finish-step" in rest and rest[-1] == "abort"
    *_, answer = (await http.get(f"/agents/agent/chat/{id}")).json()
    assert [part["text"] for part in answer["parts"] if part["type"] == "text"] == ["Half done"]


async def test_a_follower_sees_each_turn_until_one_that_it_may_not_read(rig, gateway):
    handle = await rig.serve(["One", "Two", "Secret"], agent(), agent(name="private"))
    http = await gateway(authorize=lambda request, agent, id: agent != "private")
    id = rig.task_queue
    async with http.stream("GET", f"/runs/{id}/updates?follow=true") as response:
        updates = events_of(response)
        for text in ("One", "Two"):
            await handle.run("Hi", session=id)
            turn = await read_until(updates, is_end)
            assert turn[0]["event"]["type"] == "start" and text in str(turn)

    resuming = {"last-event-id": str(turn[-1]["offset"])}
    async with http.stream("GET", f"/runs/{id}/updates?follow=true", headers=resuming) as response:
        await rig.client.agent("private").run("Hi", session=id)
        rest = (await response.aread()).decode()
    assert "event: error" in rest and "forbidden" in rest
    assert "Two" not in rest and "Secret" not in rest


@pytest.mark.parametrize("replacement", ["Hello again", "Hell", "Goodbye", ""])
async def test_live_text_breaks_the_connection_only_if_sent_text_is_withdrawn(gateway, replacement):
    seen = asyncio.Event()

    async def updates():
        yield AgentResponseUpdate(message_id="m", contents=[TextContent(text="Hello")])
        await seen.wait()
        contents = [
            TextContent(text=replacement[:2], id="a"),
            TextContent(text=replacement[2:], id="b"),
        ]
        yield AgentResponseUpdate(message_id="m", contents=contents, merge_mode="replace")

    route = Route("/", lambda request: text_stream_response(updates(), live=True))
    http = await gateway(Starlette(routes=[route]))
    async with http.stream("GET", "/") as response:
        pieces = response.aiter_text()
        assert await anext(pieces) == "Hello"
        seen.set()
        if replacement == "Hello again":
            assert [piece async for piece in pieces] == [" again"]
        else:
            with pytest.raises(httpx.RemoteProtocolError):
                await anext(pieces)

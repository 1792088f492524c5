"""Each call of a step has its own state at once, live and after a reload, in both protocols."""

import asyncio
import json
from contextlib import aclosing

import pytest
from ai_client import chats, parts
from chatting import API, Chat, chunks_of, responded, text_of, user
from event_streams import refusal

from perdure import Content, ToolContext, tool
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import ask_user
from support import agent, eventually

AG_UI = "/agents/agent/ag-ui"
LOCATE = {"name": "locate", "description": "Where", "parameters": {"type": "object"}}
REGENERATE = {"trigger": "regenerate-message", "lastMessageId": "answer-a"}


class Tools:
    """An email needs approval. A document reports its progress, and is written when `may_end`."""

    def __init__(self):
        self.sent, self.may_end = [], asyncio.Event()

        @tool(approval=True)
        async def email(to: str) -> str:
            self.sent.append(to)
            return "Sent"

        @tool
        async def document(ctx: ToolContext) -> str:
            await ctx.emit("Half")
            await self.may_end.wait()
            ctx.attach(Content.from_data(b"# Plan", "text/markdown", name="plan.md"))
            return "Written"

        self.agent = agent(email, document, ask_user)


@pytest.fixture
def tools():
    tools = Tools()
    yield tools
    tools.may_end.set()


@pytest.fixture
def step(rig, gateway, tools):
    """`await step(*calls)` gives a chat whose model makes these calls, and then says "Done"."""

    async def serve(*calls):
        await rig.serve([Reply(calls=list(calls)), "Done"], tools.agent)
        return Chat(rig, await gateway(allow_overrides=["functions"]))

    return serve


def email(to):
    return ToolCall("email", {"to": to}, id=to)


def question(id):
    return ToolCall("ask_user", {"question": f"{id}?"}, id=id)


def said(id):
    return {"id": id, "role": "user", "content": id}


def thread(chat, *messages, **fields):
    return {"threadId": chat.id, "runId": "r", "messages": messages, **fields}


async def ag_ui(chat, *messages, **fields):
    response = await chat.http.post(AG_UI, json=thread(chat, *messages, **fields))
    assert response.status_code == 200, response.text
    return [json.loads(line[6:]) for line in response.text.splitlines() if line[:6] == "data: "]


def interrupts(events):
    return {each["toolCallId"]: each["id"] for each in events[-1]["outcome"]["interrupts"]}


def resolved(id, payload):
    return {"interruptId": id, "status": "resolved", "payload": payload}


def results(events):
    return {e["toolCallId"]: e["content"] for e in events if e["type"] == "TOOL_CALL_RESULT"}


def states(chunks):
    return {c["toolCallId"]: c["type"][5:] for c in chunks if c["type"].startswith("tool-")}


def with_outputs(**outputs):
    shown = {"toolName": "ask_user", "providerExecuted": True, "state": "output-available"}
    parts = [{**shown, "toolCallId": id, "output": value} for id, value in outputs.items()]
    return {"id": "answer-a", "role": "assistant", "parts": parts}


async def test_decided_calls_show_beside_one_that_waits_and_are_not_erased(step, tools):
    chat = await step(*map(email, ("ada", "bob", "cy")))
    assert set(states(await chat.send(user("a"))).values()) == {"approval-request"}
    assert states(await chat.send(responded("a", "ada", True)))["ada"] == "output-available"
    denial = resolved(interrupts(await ag_ui(chat))["bob"], {"approved": False})
    for events in (await ag_ui(chat, resume=[denial]), await ag_ui(chat)):
        assert (results(events)["ada"], list(interrupts(events))) == ("Sent", ["cy"])
        assert "denied" in results(events)["bob"]

    for fields in (REGENERATE, {**REGENERATE, "lastResultIds": ["ada", "bob"]}, {"messageId": "a"}):
        assert refusal(await chat.post(user("a"), **fields)) == (409, "out_of_date")
    assert states(chunks_of(await chat.resume())) == {
        "ada": "output-available",
        "bob": "output-denied",
        "cy": "approval-request",
    }
    assert text_of(await chat.send(responded("a", "cy", True))) == "Done"
    assert tools.sent == ["ada", "cy"]


@pytest.mark.parametrize("protocol", ["useChat", "AG-UI"])
async def test_a_document_beside_an_approval_arrives_before_the_decision(step, tools, protocol):
    chat = await step(email("ada"), ToolCall("document", id="doc"))
    url, body, early = {
        "useChat": (API, {"id": chat.id, "messages": [user("a")]}, ("approval-request", "Half")),
        "AG-UI": (AG_UI, thread(chat, said("a")), ('"name":"interrupts"', "Half")),
    }[protocol]
    live = ""
    async with (
        chat.http.stream("POST", url, json=body) as response,
        aclosing(response.aiter_text()) as texts,
    ):
        async for text in texts:
            live += text
            if all(word in live for word in early):
                tools.may_end.set()
    assert ("Written" in live, "plan.md" in live, tools.sent) == (True, True, [])

    chunks, events = chunks_of(await chat.resume()), await ag_ui(chat)
    assert states(chunks) == {"ada": "approval-request", "doc": "output-available"}
    [part] = (chunk for chunk in chunks if chunk["type"] == "data-file")
    [result] = (event for event in events if event["type"] == "TOOL_CALL_RESULT")
    assert result["metadata"]["files"] == [{"id": part["id"], **part["data"]}]
    assert list(interrupts(events)) == ["ada"]
    download = await chat.http.get(f"/runs/{chat.id}/download", params={"file": part["id"]})
    assert download.content == b"# Plan"


async def test_a_call_that_runs_for_long_does_not_hold_up_a_decision(step, timings):
    timings.running_calls = 0
    chat = await step(email("ada"), ToolCall("document", id="doc"))
    asked = await chat.send(user("a"))
    assert states(asked) == {"ada": "approval-request", "doc": "input-available"}
    assert list(interrupts(await ag_ui(chat))) == ["ada"]


@pytest.mark.slow
@pytest.mark.parametrize("version", [6, 7])
async def test_the_real_client_answers_a_browser_tool_and_a_question(step, rig, version):
    chat = await step(question("day"), ToolCall("locate", id="where"), email("ada"))
    job = {
        "version": version,
        "api": str(chat.http.base_url.join(API)),
        "id": chat.id,
        "clientTools": [LOCATE],
        "outputs": {"locate": "Oslo"},
        "answers": {"day": "Monday"},
        "decisions": {"ada": True},
    }
    [page] = await chats(job)
    assert (page["error"], len(page["browserCalls"]), page["types"].count("start")) == (None, 1, 4)
    shown = [part.get("output") or part.get("text") for part in parts(page)]
    assert shown == [None, "Monday", "Oslo", "Sent", None, "Done"]
    assert rig.provider.requests[-1].tool_results == ["Monday", "Oslo", "Sent"]


async def test_ag_ui_answers_a_front_end_tool_and_each_of_two_questions(step, rig):
    chat = await step(question("day"), ToolCall("locate", id="where"), question("hour"))
    handed = await ag_ui(chat, said("a"), tools=[LOCATE])
    assert handed[-1]["outcome"]["pendingToolCallIds"] == ["where"]
    result = {"id": "r", "role": "tool", "toolCallId": "where", "content": "Oslo"}
    asked = interrupts(await ag_ui(chat, result))
    events = await ag_ui(chat, resume=[resolved(asked["hour"], "Nine")])
    assert results(events) == {"where": "Oslo", "hour": "Nine"}
    assert interrupts(events) == {"day": asked["day"]}
    await ag_ui(chat, resume=[resolved(asked["day"], "Monday")])
    assert rig.provider.requests[-1].tool_results == ["Monday", "Oslo", "Nine"]


async def test_use_chat_answers_each_of_two_questions(step, rig):
    chat = await step(question("day"), question("hour"))
    await chat.send(user("a"))
    chunks = await chat.send(with_outputs(hour="Nine"))
    assert (states(chunks), text_of(chunks)) == ({"hour": "output-available"}, "")
    reloaded = states(chunks_of(await chat.resume()))
    assert reloaded == {"day": "input-available", "hour": "output-available"}
    assert text_of(await chat.send(with_outputs(day="Monday", hour="Nine"))) == "Done"
    assert rig.provider.requests[-1].tool_results == ["Monday", "Nine"]


async def test_a_replayed_retry_is_over_and_a_message_that_is_sent_again_runs_once(rig, gateway):
    hold = asyncio.Event()
    await rig.serve([Fault(429, headers={"Retry-After": "0.2"}), Reply("Late words", hold=hold)])
    chat = Chat(rig, await gateway())
    lost = asyncio.create_task(chat.send(user("a")))
    await eventually(lambda: len(rig.provider.requests) == 2)
    body = {"id": chat.id, "messages": [user("a")]}
    async with (
        chat.http.stream("POST", API, json=body) as again,
        chat.http.stream("POST", AG_UI, json=thread(chat, said("a"), said("a"))) as reloaded,
    ):
        hold.set()
        await asyncio.gather(lost, again.aread(), reloaded.aread())
    [retry] = (chunk["data"] for chunk in chunks_of(again) if chunk["type"] == "data-retry")
    assert (retry["delay"], text_of(chunks_of(again))) == (0, "Late words")
    assert '"delay":0' in reloaded.text and '"delay":0.2' not in reloaded.text
    assert await chat.history() == [("a", "a"), ("answer-a", "Late words")]
    assert len(rig.provider.requests) == 2


@pytest.mark.parametrize("protocol", ["useChat", "AG-UI"])
async def test_a_quiet_response_has_the_gateways_keep_alive(rig, gateway, protocol):
    await rig.serve([Reply("Never", fault="stall")])
    chat = Chat(rig, await gateway(keep_alive=0.01))
    url, body = {
        "useChat": (API, {"id": chat.id, "messages": [user("a")]}),
        "AG-UI": (AG_UI, thread(chat, said("a"))),
    }[protocol]
    async with asyncio.timeout(10), chat.http.stream("POST", url, json=body) as response:
        assert await anext(text async for text in response.aiter_text() if ": ping" in text)

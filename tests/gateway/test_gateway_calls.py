"""External calls, background calls and remembered approvals over HTTP."""

import asyncio

import pytest
from chatting import Chat, responded, text_of, tool_chunks, user
from event_streams import refusal

from perdure import tool
from perdure.testing import Reply, ToolCall
from perdure.tools import ask_user
from support import agent, eventually, waiting


@tool(external=True)
def count() -> int: ...


@tool(approval=True)
def pay() -> str:
    return "Paid"


@pytest.mark.slow
async def test_a_caller_answers_calls_and_has_an_approval_remembered(rig, gateway):
    calls = [ToolCall(name, id=name) for name in ("count", "locate", "pay")]
    await rig.serve([Reply(calls=calls), Reply(calls=[ToolCall("pay")]), "Done"], agent(count, pay))
    start = {"agent": "agent", "input": "Go", "tools": [{"type": "function", "name": "locate"}]}
    choosing = await gateway(allow_overrides=["tools"])
    assert refusal(await choosing.post("/runs", json=start)) == (403, "forbidden")
    http = await gateway(allow_overrides=["functions"])
    run = rig.client.get_run((await http.post("/runs", json=start)).json()["id"])
    await waiting(run)

    async def respond(**body):
        return await http.post(f"/runs/{run.id}/respond", json={"call_id": "count", **body})

    for wrong in ({}, {"result": "many"}, {"result": 1, "error": "x"}, {"stored": {"stored": "a"}}):
        assert refusal(await respond(**wrong)) == (400, "invalid_input")
    marked = {"type": "uri", "uri": "data:text/plain,a", "additional_properties": {"openai": {}}}
    assert refusal(await respond(result=[marked])) == (403, "forbidden")
    assert (await respond(result=3)).json() == {"call_id": "count"}
    assert refusal(await respond(result=4)) == (400, "invalid_input")
    await respond(call_id="locate", error="No signal")
    decision = {"call_id": "pay", "approved": True, "remember": "run"}
    await http.post(f"/runs/{run.id}/approve", json=decision)

    await run.result()
    assert rig.provider.requests[1].tool_results == ["3", "Error: No signal", "Paid"]


async def test_a_chats_response_ends_at_a_question_and_the_next_message_answers(rig, gateway):
    question = ToolCall("ask_user", {"question": "Which?"})
    await rig.serve([Reply(calls=[question]), "Blue it is"], agent(ask_user))
    chat = Chat(rig, await gateway())
    chunks = await chat.send(user("a"))
    assert chunks[-1] == {"type": "finish", "finishReason": "tool-calls"}
    assert '"finishReason":"tool-calls"' in (await chat.resume()).text
    assert text_of(await chat.send(user("b", "Blue"))) == "Blue it is"
    assert [id for id, _ in await chat.history()] == ["a", "answer-a", "b", "answer-b"]


async def test_a_chat_asks_for_an_approval_and_then_the_question_beside_it(rig, gateway):
    calls = [ToolCall("ask_user", {"question": "Which?"}), ToolCall("pay", id="p")]
    await rig.serve([Reply(calls=calls), "Done"], agent(ask_user, pay))
    chat = Chat(rig, await gateway())
    assert "approval-request" in tool_chunks(await chat.send(user("a")))
    assert (await chat.send(responded("a", "p", True)))[-1]["finishReason"] == "tool-calls"
    assert text_of(await chat.send(user("b", "Blue"))) == "Done"
    asked = rig.provider.requests[1]
    assert (asked.tool_results[-1], asked.user_texts[-1]) == ("Paid", "Blue")


async def test_a_chats_response_lasts_through_external_and_background_calls(rig, gateway):
    finished = asyncio.Event()

    @tool(background=True)
    async def build() -> str:
        await finished.wait()
        return "green"

    calls = [ToolCall("count", id="a"), ToolCall("build")]
    await rig.serve([Reply(calls=calls), "Started. ", "Passed."], agent(count, build))
    chat = Chat(rig, await gateway())
    sending = await chat.begin(user("a"))
    await waiting(chat.run)
    await chat.run.respond("a", 3)
    await eventually(lambda: len(rig.provider.requests) == 2)
    finished.set()

    chunks = await sending
    assert text_of(chunks) == "Started. Passed."
    assert tool_chunks(chunks).count("output-available") == 2
    assert await chat.history() == [("a", "a"), ("answer-a", "Started. Passed.")]

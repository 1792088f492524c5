"""A chat never misleads: with two tabs, after a failure, and while it waits."""

import asyncio
import base64
import json
import time
from contextlib import aclosing

import pytest
from ai_client import chats
from chatting import PNG, REMIND, Chat, chunks_of, remind, responded, text_of, user
from event_streams import refusal
from starlette.exceptions import HTTPException

from perdure import ToolContext, tool
from perdure.gateway import Grant, create_app
from perdure.gateway.threads.session import MAY_HAVE_RUN, SUPERSEDED
from perdure.protocol.content import Content
from perdure.testing import Fault, Reply, ToolCall
from perdure.tools import wait
from support import MODEL, agent, eventually

REGENERATE = {"trigger": "regenerate-message"}


async def stored(chat):
    return (await chat.http.get(chat.url)).json()


def cards(message):
    return {part["toolCallId"]: part["state"] for part in message["parts"] if "toolCallId" in part}


async def first_chunk(chat, message, kind):
    """The first chunk of this type, while the response is still open."""
    body = {"id": chat.id, "messages": [message], "retries": "reset"}
    async with (
        chat.http.stream("POST", "/agents/agent/chat", json=body) as response,
        aclosing(response.aiter_lines()) as lines,
    ):
        async for line in lines:
            if line.startswith(f'data: {{"type":"{kind}"'):
                return json.loads(line[6:])
    raise AssertionError(f"the response has no {kind} chunk")


async def test_a_page_that_is_out_of_date_winds_nothing_back(chat):
    await chat.send(user("a"))
    going = await chat.begin(user("slow"))
    for fields in (REGENERATE, {"messageId": "a"}):
        for shown in ({"lastMessageId": "answer-a"}, {}):
            assert refusal(await chat.post(user("a"), **fields, **shown)) == (409, "out_of_date")
    chat.hold.set()
    assert text_of(await going) == "Heard a slow"
    assert (
        text_of(await chat.send(user("a"), **REGENERATE, lastMessageId="answer-slow")) == "Heard a"
    )


@pytest.mark.parametrize("last", ["b", "answer-b"])
async def test_regenerating_a_message_that_an_edit_took_back_cancels_nothing(chat, rig, last):
    await chat.send(user("a"))
    await chat.send(user("b"))
    await chat.send(user("a", "new"), messageId="a", lastMessageId="answer-b")
    going = await chat.begin(user("slow"))
    response = await chat.post(user("b"), **REGENERATE, lastMessageId=last)
    assert refusal(response) == (409, "out_of_date")
    chat.hold.set()
    assert (text_of(await going), len(rig.provider.requests)) == ("Heard new slow", 4)
    assert text_of(await chat.send(user("c"), **REGENERATE, lastMessageId="c")).endswith("slow c")


async def test_a_regeneration_erases_no_result_that_the_page_has_not_shown(chat):
    await chat.send(user("pay"))
    fields = {**REGENERATE, "lastMessageId": "answer-pay"}
    call = (await chat.send(user("pay"), **fields, lastResultIds=[]))[-2]["toolCallId"]
    await chat.send(responded("pay", call, True))
    for stale in ({**fields, "lastResultIds": []}, fields, REGENERATE, {"messageId": "pay"}):
        assert refusal(await chat.post(user("pay"), **stale)) == (409, "out_of_date")
    assert cards((await stored(chat))[1]) == {call: "output-available"}
    assert text_of(await chat.send(user("pay"), **fields, lastResultIds=[call])) == "Paying. "


@pytest.mark.slow
@pytest.mark.parametrize(("client", "id"), [("client", "a"), ("remote", "b")])
async def test_a_failed_regeneration_keeps_the_old_answer(chat, rig, gateway, client, id):
    chat.http = await gateway(create_app(getattr(rig, client), open=True))
    await chat.send(user("a"))
    await chat.send(user("b"))
    before = await stored(chat)
    rig.provider.script = lambda request: Fault(401)
    for _ in range(2):
        chunks = await chat.send(user(id), **REGENERATE, lastMessageId="answer-b")
        assert chunks[-2]["errorText"].startswith("auth")
    assert await asyncio.gather(stored(chat), stored(chat)) == [before, before]
    rig.provider.script = chat.script
    assert text_of(await chat.send(user("c"))) == "Heard a b c"


@pytest.mark.parametrize("end", ["fault", "cancel", "terminate"])
@pytest.mark.parametrize("is_loaded", [True, False])
async def test_a_turn_from_python_finds_the_answer_that_a_regeneration_lost(
    chat, rig, end, is_loaded
):
    await chat.send(user("a"))
    await chat.send(user("b"))
    before = await stored(chat)
    rig.provider.script = lambda request: Fault(401) if end == "fault" else Reply("", fault="stall")
    going = asyncio.create_task(chat.send(user("a"), **REGENERATE, lastMessageId="answer-b"))
    await eventually(lambda: len(rig.provider.requests) == 3)
    if end != "fault":
        await getattr(rig.temporal.get_workflow_handle(chat.id), end)()
    await going
    if is_loaded:
        assert await stored(chat) == before
    rig.provider.script = chat.script
    assert (await rig.client.agent("agent").run("c", session=chat.id)).text == "Heard a b c"
    assert (await stored(chat))[:4] == before


async def test_a_refused_regeneration_leaves_out_neither_its_question_nor_its_file(chat, rig):
    await chat.send(user("a", "a", PNG))
    rig.provider.script = [Fault(400, message="No luck."), "An answer to something else"]
    assert "No luck." in (await chat.send(user("a"), **REGENERATE))[-2]["errorText"]
    assert await chat.history() == [("a", "a"), ("answer-a", "Heard a")]


async def test_a_reload_during_a_regeneration_follows_the_new_answer(chat, rig):
    await chat.send(user("a"))
    rig.provider.script = lambda request: Reply("New answer", hold=chat.hold)
    going = asyncio.create_task(chat.send(user("a"), **REGENERATE))
    await eventually(lambda: len(rig.provider.requests) == 2)
    assert await chat.history() == [("a", "a")]
    async with chat.http.stream("GET", f"{chat.url}/stream") as resumed:
        chat.hold.set()
        await resumed.aread()
    streams = [await going, chunks_of(resumed), chunks_of(await chat.resume(answer_to="a"))]
    assert [text_of(chunks) for chunks in streams] == ["New answer"] * 3
    assert await chat.history() == [("a", "a"), ("answer-a", "New answer")]


async def test_a_regeneration_erases_no_result_that_only_its_cancel_brings_to_light(rig, gateway):
    @tool
    def look() -> str:
        return "Seen"

    calls = [ToolCall("look", id="x"), ToolCall("wait", {"seconds": 3600})]
    await rig.serve([Reply(calls=calls)], agent(look, wait))
    chat = Chat(rig, await gateway())
    await first_chunk(chat, user("a"), "tool-output-available")
    assert refusal(await chat.post(user("a"), **REGENERATE)) == (409, "out_of_date")
    assert cards((await stored(chat))[1])["x"] == "output-available"


async def test_a_cut_off_answer_keeps_its_text_and_its_error_whoever_sends_the_next_turn(chat, rig):
    rig.provider.script = [Reply("Half", finish_reason="length"), "Noted"]
    chunks = await chat.send(user("a"), retries="reset")
    assert (text_of(chunks), chunks[-2]["errorText"][:7]) == ("Half", "cut_off")
    assert "reset-step" not in [chunk["type"] for chunk in chunks]
    before = await stored(chat)
    assert (before[1]["parts"][-1]["text"], before[1]["metadata"]["error"]["kind"]) == (
        "Half",
        "cut_off",
    )
    await rig.client.agent("agent").run("A note", session=chat.id)
    assert (await stored(chat))[:2] == before


@pytest.mark.parametrize(
    "reply",
    [
        Reply(""),
        Reply("", finish_reason="content_filter"),
        Reply("", reasoning="Hm", finish_reason="length"),
    ],
    ids=["empty", "filtered", "only reasoning"],
)
async def test_a_regeneration_that_says_nothing_keeps_the_old_answer(chat, rig, reply):
    await chat.send(user("a"))
    rig.provider.script = lambda request: reply
    await chat.send(user("a"), **REGENERATE)
    assert await chat.history() == [("a", "a"), ("answer-a", "Heard a")]


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_an_answer_that_is_put_back_still_says_that_it_was_cut_off(
    chat, rig, gateway, client
):
    chat.http = await gateway(create_app(getattr(rig, client), open=True))
    rig.provider.script = [Reply("Half", finish_reason="length"), Fault(401), Fault(401), "Next"]
    await chat.send(user("a"))
    before = await stored(chat)
    assert before[1]["metadata"]["error"]["kind"] == "cut_off"
    for _ in range(2):
        await chat.send(user("a"), **REGENERATE)
        assert await stored(chat) == before
    # A run that adds nothing comes between.
    again = {"agent": "agent", "session": True, "add_only": True}
    await (await rig.start_json(again, id=chat.id)).result()
    await chat.send(user("b"))
    assert (await stored(chat))[:2] == before


async def test_a_failed_regeneration_keeps_the_text_that_a_stop_kept(chat, rig):
    going = await chat.begin(user("slow"))
    await first_chunk(chat, user("slow"), "text-delta")
    await chat.run.cancel(keep_text=True)
    await going
    before = await stored(chat)
    rig.provider.script = lambda request: Fault(401)
    await chat.send(user("slow"), **REGENERATE)
    assert await stored(chat) == before


async def test_a_failed_regeneration_keeps_an_answer_that_waited_for_approval(chat, rig):
    await chat.send(user("pay"))
    rig.provider.script = lambda request: Fault(401)
    await chat.send(user("pay"), **REGENERATE)
    assert await chat.history() == [("pay", "pay"), ("answer-pay", "Paying. ")]
    assert (await stored(chat))[1]["metadata"]["error"]["kind"] == "cancelled"


async def test_a_turn_without_an_answer_shows_the_error_of_its_latest_attempt(chat, rig):
    await chat.send(user("fail"))
    rig.provider.script = lambda request: Fault(400, message="No luck.")
    await chat.send(user("fail"), **REGENERATE)
    [question] = await stored(chat)
    assert "No luck." in question["metadata"]["error"]["message"]


@pytest.mark.parametrize("id", ["old", "new"])
async def test_an_approval_from_a_replaced_answer_is_out_of_date(chat, rig, id):
    rig.provider.script = lambda request: Reply(calls=[ToolCall("pay", id="old")])
    await chat.send(user("a"))
    rig.provider.script = lambda request: Reply(calls=[ToolCall("pay", id=id)])
    await chat.send(user("a"), **REGENERATE)
    decision = responded("a", "old", True)
    decision["parts"][0].update(toolName="pay", input={"to": "the first answer's payee"})
    assert refusal(await chat.post(decision)) == (409, "out_of_date")
    assert refusal(await chat.post(responded("gone", id, True))) == (409, "out_of_date")
    assert chat.paid == []


@pytest.mark.parametrize("approver", ["message", "post", "operator"])
async def test_a_message_denies_only_the_calls_that_nobody_approved(chat, rig, approver):
    calls = [ToolCall("pay", id=id) for id in "xy"]
    rig.provider.script = lambda request: "Done" if request.tool_results else Reply(calls=calls)
    await chat.send(user("a"))
    before = [] if approver == "operator" else [responded("a", "x", True)]
    if approver == "operator":
        await chat.run.approve("x")
    elif approver == "post":
        assert (await chat.send(*before))[-1]["finishReason"] == "tool-calls"
    assert text_of(await chat.send(*before, user("b"))) == "Done"
    assert cards((await stored(chat))[1]) == {"x": "output-available", "y": "output-denied"}
    assert chat.paid == [1]


@pytest.mark.slow
async def test_a_reload_says_how_each_turn_ended(chat, rig):
    await chat.send(user("pay"))
    rig.provider.script = lambda request: Fault(401)
    await chat.send(responded("pay", "call", True))
    rig.provider.script = lambda request: Reply("Half", finish_reason="length")
    assert (await chat.send(user("b")))[-2]["errorText"].startswith("cut_off")
    rig.provider.script = chat.script
    going = await chat.begin(user("slow"))
    await rig.temporal.get_workflow_handle(chat.id).terminate()
    await going

    async def endings():
        marks = {m["id"]: m["metadata"] for m in await stored(chat) if "metadata" in m}
        return {id: mark["error"]["kind"] for id, mark in marks.items()}

    expected = {"answer-pay": "auth", "answer-b": "cut_off", "slow": "terminated"}
    assert await endings() == expected
    await chat.send(user("c"))
    await chat.send(user("c"), **REGENERATE)
    assert await endings() == expected
    failed, cut, terminated = [
        chunks_of(await chat.resume(answer_to=id)) for id in ("pay", "b", "slow")
    ]
    assert (text_of(cut), cut[-2]["errorText"][:7]) == ("Half", "cut_off")
    assert (text_of(failed), failed[-2]["errorText"][:4]) == ("Paying. ", "auth")
    assert terminated[-2]["errorText"].startswith("terminated")


async def test_text_that_a_stop_kept_is_marked(chat):
    going = await chat.begin(user("slow"))
    await first_chunk(chat, user("slow"), "text-delta")
    await chat.run.cancel(keep_text=True)
    assert (await going)[-2]["messageMetadata"] == {"interrupted": True}
    assert (await stored(chat))[-1]["metadata"]["interrupted"] is True
    await chat.send(user("b"))
    assert chunks_of(await chat.resume(answer_to="slow"))[-2:] == (await going)[-2:]


async def test_a_file_that_is_refused_gets_a_readable_reason(chat, gateway):
    chat.http = await gateway(max_body_bytes=4000)
    for url, said in [
        ("data:", "the file 'a.png': the file is empty"),
        ("data:image/png;base64,", "the file 'a.png': the file is empty"),
        (PNG["url"] + "A" * 4000, "the message is too large; its files may take about 0.003 MB"),
    ]:
        response = await chat.post(user("a", "a", {**PNG, "url": url, "filename": "a.png"}))
        assert response.json()["message"].startswith(said)
    assert await stored(chat) == []


async def test_a_wait_shows_while_it_lasts(rig, gateway):
    chat = Chat(rig, await gateway())
    rig.provider.script = lambda request: Fault(429, headers={"Retry-After": "15"})
    async with rig.worker(rate_limits={MODEL: {"requests_per_minute": 0.1}}):
        began = time.monotonic()
        retry = (await first_chunk(chat, user("a"), "data-retry"))["data"]
        passed = int(time.monotonic() - began)  # The delay is the time that is left.
        assert (retry["kind"], retry["delay"] + passed >= 15) == ("rate_limit", True)
        other = Chat(rig, chat.http)
        assert (await first_chunk(other, user("a"), "data-throttled"))["data"]["delay"] > 0
        for each in (chat, other):
            await rig.temporal.get_workflow_handle(each.id).terminate()


async def test_a_tools_progress_and_files_reach_the_page(rig, gateway):
    @tool
    async def report(ctx: ToolContext) -> str:
        await ctx.emit({"done": 1})
        ctx.attach(Content.from_data(b"a,b", "text/csv", name="a.csv"))
        return "Attached"

    await rig.serve([Reply(calls=[ToolCall("report", id="r")]), "Done"], agent(report))
    chat = Chat(rig, await gateway())
    chunks = await chat.send(user("a"))
    progress, file = (chunk for chunk in chunks if chunk["type"].startswith("data-"))
    assert (progress["data"]["call_id"], progress["data"]["data"]) == ("r", {"done": 1})
    assert file["data"] == {"name": "a.csv", "mediaType": "text/csv", "size": 3}
    assert file in (await stored(chat))[1]["parts"]
    download = await chat.http.get(f"/runs/{chat.id}/download", params={"file": file["id"]})
    assert download.content == b"a,b"


@tool(external=True, approval=True)
def scan() -> str:
    """The page scans a code."""


@pytest.mark.slow
async def test_the_real_client_answers_external_calls(rig, gateway):
    def script(request):
        calls = [ToolCall(name, id=name) for name in ("locate", "broken")]
        steps = {0: Reply(calls=calls), 2: Reply("Now scan. ", [ToolCall("scan", id="scan")])}
        return steps.get(len(request.tool_results), " ".join(request.tool_results))

    await rig.serve(script, agent(scan))
    tools = [{"name": "locate"}, {"name": "broken"}, "scan"]
    refused = await Chat(rig, await gateway()).post(user("a"), clientTools=tools)
    assert refusal(refused) == (403, "forbidden")
    http = await gateway(allow_overrides=["functions"])
    job = {
        "api": str(http.base_url.join("/agents/agent/chat")),
        "clientTools": tools,
        "outputs": {"locate": "Oslo", "scan": "42"},
        "decisions": {"scan": True},
    }
    for page in await chats(*({**job, "version": v, "id": Chat(rig, http).id} for v in (6, 7))):
        assert page["error"] is None
        called = [call["toolCall"]["toolName"] for call in page["browserCalls"]]
        assert sorted(called) == ["broken", "locate", "scan"]
        [answer] = page["answers"]
        texts = [part["text"] for part in answer["parts"] if "text" in part]
        assert texts == ["Now scan. ", "Oslo Error: No signal 42"]
        assert list(cards(answer).values()) == [
            "output-available",
            "output-error",
            "output-available",
        ]


@pytest.mark.parametrize("reply", ["output", "output after a reload", "message"])
async def test_a_client_tool_is_answered_after_a_tool_has_injected_input(rig, gateway, reply):
    await rig.serve([REMIND, Reply(calls=[ToolCall("locate", id="k")]), "Done"], agent(remind))
    chat = Chat(rig, await gateway(allow_overrides=["functions"]))
    chunks = await chat.send(user("a"), clientTools=[{"name": "locate"}])
    assert (chunks[-2]["toolCallId"], chunks[-2]["providerExecuted"]) == ("k", False)
    if reply == "output after a reload":
        chunks[0] = chunks_of(await chat.resume())[0]
    part = {**chunks[-2], "type": "dynamic-tool", "state": "output-available", "output": "Oslo"}
    output = {"id": chunks[0]["messageId"], "role": "assistant", "parts": [part]}
    message = user("b") if reply == "message" else output
    assert text_of(await chat.send(message, clientTools=[{"name": "locate"}])) == "Done"
    result = f"Error: {SUPERSEDED} {MAY_HAVE_RUN}" if reply == "message" else "Oslo"
    assert rig.provider.requests[-1].tool_results == ["Reminded", result]


async def test_a_message_brings_its_decisions_after_a_tool_has_injected_input(rig, gateway):
    @tool(approval=True)
    def pay() -> str:
        return "Paid"

    paying = Reply(calls=[ToolCall("pay", id=id) for id in "xy"])
    await rig.serve([REMIND, paying, "Done"], agent(remind, pay))
    chat = Chat(rig, await gateway())
    await chat.send(user("a"))
    assert text_of(await chat.send(responded("a", "x", True), user("b"))) == "Done"
    assert cards((await stored(chat))[3]) == {"x": "output-available", "y": "output-denied"}


async def test_a_chat_that_the_hook_refuses_with_a_status_is_left_out(chat, gateway):
    def authorize(request, agent, id):
        if id == chat.id:
            raise HTTPException(404)
        return True

    await chat.send(user("a"))
    http = await gateway(authorize=authorize, allow_overrides=["listing"])
    assert (await http.get("/agents/agent/chats")).json() == {"chats": []}


@pytest.mark.slow
async def test_a_caller_lists_only_its_own_chats(chat, rig, gateway):
    def authorize(request, agent, id):
        return id != hidden.id and Grant(labels={"user": request.headers["user"]})

    http, url = await gateway(authorize=authorize), "/agents/agent/chats"
    first, secret, second, foreign = (Chat(rig, http) for _ in range(4))
    hidden = chat
    for each, name in ((foreign, "bob"), (first, "ann"), (secret, "ann"), (second, "ann")):
        http.headers["user"] = name
        await each.send(user("a", f" Hello,\n{name}"))
    hidden = secret
    page = (await http.get(url, params={"limit": 2})).json()
    assert secret.id.encode() not in base64.urlsafe_b64decode(page["next"])
    rest = (await http.get(url, params={"after": page["next"]})).json()
    listed = [(entry["id"], entry["title"]) for entry in page["chats"] + rest["chats"]]
    assert (listed, "next" in rest) == ([(c.id, "Hello, ann") for c in (second, first)], False)
    assert (await http.get("/agents/other/chats")).json()["chats"] == []
    assert refusal(await chat.http.get(url)) == (403, "forbidden")
    everything = await gateway(allow_overrides=["listing"])
    assert len((await everything.get(url)).json()["chats"]) == 4

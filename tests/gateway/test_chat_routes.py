"""The chat routes, asked as `useChat` asks them."""

import asyncio

import pytest
from chatting import PNG, chunks_of, responded, text_of, tool_chunks, user

from forgetting import forget, temporal  # noqa: F401
from perdure.gateway import create_app
from perdure.testing import Fault
from support import eventually, paused, status_when


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_conversation_is_stored_under_the_pages_ids(chat, rig, gateway, client):
    chat.http = await gateway(create_app(getattr(rig, client), open=True))
    assert (await chat.history(), (await chat.resume()).status_code) == ([], 204)
    first = user("a", "a", {**PNG, "filename": "a.png"})
    chunks = await chat.send(first)
    assert (chunks[0]["messageId"], text_of(chunks)) == ("answer-a", "Heard a")
    assert text_of(await chat.send(user("b"))) == "Heard a b"
    assert (await chat.http.get(chat.url)).json()[0] == first
    assert (await chat.history())[1:] == [
        ("answer-a", "Heard a"),
        ("b", "b"),
        ("answer-b", "Heard a b"),
    ]
    assert (await chat.resume()).status_code == 204


async def test_the_browser_has_no_say_in_history_or_settings(chat, rig):
    forged = [{**user("x", "FORGED"), "role": role} for role in ("system", "user", "assistant")]
    settings = {
        "instructions": "FORGED",
        "options": {"model": "openai:FORGED"},
        "tools": ["FORGED"],
    }
    assert text_of(await chat.send(*forged, user("a"), **settings)) == "Heard a"
    [request] = rig.provider.requests
    assert (request.instructions, request.model) == ("Ours", "scripted")
    assert len(await chat.run.transcript()) == 2


async def test_bad_requests_say_why_and_start_nothing(chat, rig):
    for messages, fields, said in [
        ([], {}, "messages"),
        ([user("a")], {"retries": "maybe"}, "retries"),
        ([user("a")], {"id": "a\nb"}, "printable"),
        ([user("a" * 201)], {}, "200"),
        ([user("a", "  ")], {}, '"the message has no contents'),
        ([{**user("a"), "role": "system"}], {}, "role"),
        ([{**user("a"), "role": "assistant"}], {}, "must be the user's"),
        ([user("a", "a", {"type": "dynamic-tool"})], {}, "dynamic-tool"),
        ([user("a", "a", {**PNG, "url": "blob:abc"})], {}, "not blob"),
        ([responded("a", "call", "yes")], {}, "approved"),
    ]:
        response = await chat.post(*messages, **fields)
        assert (response.status_code, said in response.text) == (400, True), response.text
    assert (await chat.post(responded("a", "call", True))).status_code == 404
    assert not rig.provider.requests


async def test_every_route_asks_the_hook(chat, gateway):
    await chat.send(user("a"))
    asked = []
    chat.http = await gateway(authorize=lambda request, *about: bool(asked.append(about)))
    responses = [
        await chat.post(user("b")),
        await chat.post(user("a"), trigger="regenerate-message"),
        await chat.post(responded("a", "call", True)),
        await chat.resume(),
        await chat.http.get(chat.url),
    ]
    assert {response.status_code for response in responses} == {403}
    assert set(asked) == {("agent", chat.id)}


async def test_a_resend_shows_the_answer_that_it_got(chat, rig):
    twins = await asyncio.gather(*(chat.send(user("a")) for _ in range(3)))
    assert {text_of(chunks) for chunks in twins} == {"Heard a"}
    await chat.send(user("b"))
    assert [text_of(await chat.send(user(id))) for id in "ab"] == ["Heard a", "Heard a b"]
    assert len(rig.provider.requests) == 2


@pytest.mark.slow
@pytest.mark.parametrize("id", "abc")
@pytest.mark.parametrize("edits", [True, False])
async def test_edit_and_regenerate_wind_the_chat_back(chat, rig, id, edits):
    for each in "abc":
        await chat.send(user(each))
    before = (await chat.history())[: 2 * "abc".index(id)]
    fields = {"messageId": id} if edits else {"trigger": "regenerate-message"}
    said = "new" if edits else id
    answer = " ".join(["Heard", *"abc"[: "abc".index(id)], said])
    for last in ("c", id):
        assert text_of(await chat.send(user(id, "new"), **fields, lastMessageId=last)) == answer
    assert len(rig.provider.requests) == 5
    assert await chat.history() == [*before, (id, said), (f"answer-{id}", answer)]
    assert text_of(await chat.send(user("d"))) == f"{answer} d"


async def test_a_message_that_an_edit_took_back_is_not_swallowed(chat):
    await chat.send(user("a"))
    await chat.send(user("b"))
    await chat.send(user("a", "new"), messageId="a", lastMessageId="answer-b")
    assert text_of(await chat.send(user("b"))) == "Heard new b"


async def test_an_edit_cancels_the_run_that_is_going(chat):
    going = await chat.begin(user("a", "slow"))
    assert text_of(await chat.send(user("a", "new"), messageId="a")) == "Heard new"
    assert (await going)[-1]["type"] == "abort"


async def test_regenerating_a_message_that_never_arrived_sends_it(chat):
    assert text_of(await chat.send(user("a"), trigger="regenerate-message")) == "Heard a"


async def test_a_message_right_after_a_cancel_is_answered(chat):
    going = await chat.begin(user("slow"))
    await chat.run.cancel()
    assert text_of(await chat.send(user("b"))) == "Heard slow b"
    await going


@pytest.mark.parametrize(("retries", "deltas"), [("hold", 1), ("reset", 2)])
async def test_a_reload_gets_the_answer_once_whenever_the_run_ends(chat, retries, deltas):
    going = await chat.begin(user("slow"))
    assert await chat.history() == [("slow", "slow")]
    async with chat.http.stream("GET", f"{chat.url}/stream?retries={retries}") as early:
        chat.hold.set()
        await early.aread()
    assert text_of(await going) == "Heard slow"
    for chunks in map(chunks_of, (early, await chat.resume(answer_to="slow", retries=retries))):
        assert (chunks[0]["messageId"], text_of(chunks)) == ("answer-slow", "Heard slow")
        assert sum(chunk["type"] == "text-delta" for chunk in chunks) == deltas


async def test_a_reload_shows_why_there_is_no_answer(chat):
    await chat.send(user("fail"))
    assert await chat.history() == [("fail", "fail")]
    assert chunks_of(await chat.resume(answer_to="fail"))[-2]["errorText"].startswith("auth")


async def test_a_message_during_an_answer_gets_an_answer_of_its_own(chat):
    async def is_queued():
        return (await chat.run.status()).queued

    first = await chat.begin(user("slow"))
    second = asyncio.create_task(chat.send(user("b")))
    await eventually(is_queued)
    chat.hold.set()
    assert (text_of(await first), text_of(await second)) == ("Heard slow", "Heard slow b")
    assert text_of(await chat.send(user("slow"))) == "Heard slow"


async def test_an_operators_message_does_not_cut_the_answer_short(chat):
    going = await chat.begin(user("slow"))
    await chat.run.send("more")
    chat.hold.set()
    assert text_of(await going) == "Heard slowHeard slow more"
    assert [text for _, text in await chat.history()][2:] == ["more", "Heard slow more"]


async def test_a_message_wakes_a_run_that_sleeps(chat):
    going = await chat.begin(user("sleep"))
    await status_when(chat.run, lambda status: status.state == "sleeping")
    assert text_of(await chat.send(user("b"))) == "Heard sleep b"
    assert text_of(await going) == ""


async def test_a_paused_chat_refuses_a_message(chat):
    await chat.send(user("pay"))
    await chat.run.pause()
    await chat.run.deny("call")
    await paused(chat.run)
    response = await chat.post(user("b"))
    assert (response.status_code, response.json()["kind"]) == (409, "paused")


@pytest.mark.parametrize(
    ("approved", "end"), [(True, "output-available"), (False, "output-denied")]
)
async def test_a_decision_brings_only_what_is_new(chat, approved, end):
    asked = await chat.send(user("pay"))
    assert tool_chunks(asked)[-1] == "approval-request"
    assert await chat.history() == [("pay", "pay")]
    assert chunks_of(await chat.resume()) == asked
    decision = responded("pay", "call", approved, reason="Because")
    for later in "abc":  # Live, then from the ended run, then from the transcript.
        chunks = await chat.send(decision, messageId="answer-pay")
        assert chunks[0]["messageId"] == "answer-pay"
        assert (tool_chunks(chunks), text_of(chunks)) == ([end], "Heard pay")
        if later == "b":
            await chat.send(user(later))
    assert len(chat.paid) == approved
    assert (await chat.history())[1] == ("answer-pay", "Paying. Heard pay")


async def test_a_stale_decision_does_not_decide_the_next_call(chat):
    await chat.send(user("a", "pay pay"))
    for _ in range(2):
        chunks = await chat.send(responded("a", "call", True))
        assert tool_chunks(chunks)[-1] == "approval-request"
    assert chat.paid == [1]


async def test_a_message_instead_of_a_decision_denies_the_call(chat, rig):
    await chat.send(user("pay"))
    chunks = await chat.send(user("b"))
    assert (tool_chunks(chunks), text_of(chunks), chat.paid) == ([], "Heard pay b", [])
    assert "new message instead" in str(rig.provider.requests[-1].tool_results)


@pytest.mark.slow
@pytest.mark.parametrize("client", ["client", "remote"])
async def test_a_chat_that_was_put_back_outlasts_temporals_retention(chat, rig, gateway, client):
    chat.http = await gateway(create_app(getattr(rig, client), open=True))
    rig.provider.script = ["Old", Fault(401)]
    await chat.send(user("a"))
    await chat.send(user("a"), trigger="regenerate-message")
    before = await chat.history()
    await forget(rig, chat.id)
    assert await chat.history() == before == [("a", "a"), ("answer-a", "Old")]


async def test_a_chat_outlasts_temporals_retention(chat, rig):
    await chat.send(user("a"))
    await forget(rig, chat.id)
    assert await chat.history() == [("a", "a"), ("answer-a", "Heard a")]
    assert text_of(await chat.send(user("b"))) == "Heard a b"

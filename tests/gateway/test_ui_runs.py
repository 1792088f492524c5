"""Real runs, through a route as a user would write it, to the real `ai` client."""

import asyncio

import httpx
import pytest
from ai_client import CLIENTS, chats, comparable, parts, replay, serving

from perdure import AgentResponseUpdate, Message, tool
from perdure import gateway as ui
from perdure.protocol import marks
from perdure.protocol.messages import summary_message
from perdure.testing import Fault, Reply, ToolCall
from support import agent, status_when, waiting


@tool(approval=True)
async def refund() -> dict[str, int]:
    return {"refunded": 5}


@tool
async def lookup() -> str:
    return "found"


def route(run, retries):
    async def pending():
        return [approval.call_id for approval in (await run.status()).pending_approvals]

    async def endpoint(request):
        answered = {}
        for part in (
            (await request.json())["messages"][-1]["parts"] if request.method == "POST" else ()
        ):
            if part.get("state") == "approval-responded":
                approved = answered[part["approval"]["id"]] = part["approval"]["approved"]
                await status_when(run, lambda status: status.pending_approvals)
                await (run.approve if approved else run.deny)(part["toolCallId"])
        return ui.ui_message_stream_response(
            run.stream(), message_id="m", retries=retries, answered=answered, pending=pending
        )

    return endpoint


@pytest.mark.slow
@pytest.mark.parametrize(("version", "retries"), CLIENTS)
async def test_retries_and_approvals_end_as_the_transcript(rig, version, retries):
    calls = [ToolCall("refund", id="a"), ToolCall("lookup"), ToolCall("refund", id="b")]
    script = [
        Reply("Wrong start", fault="cut"),
        Reply("Checking", calls, reasoning="Hm"),
        Reply("Once more", [ToolCall("refund", id="c")]),
        "Done",
    ]
    run = await (await rig.serve(script, agent(refund, lookup))).start("Refund")
    async with serving(route(run, retries)) as api:
        job = {"version": version, "api": api, "decisions": {"a": True, "b": False, "c": True}}
        live, late = await chats(job, {**job, "resume": True})

    assert (live["error"], live["asked"], late["asked"]) == (None, [["a", "b"], ["c"]], [])
    assert [part["type"] for part in live["data"]] == ["data-retry"]
    question, answer = ui.ui_messages(await run.transcript())
    assert question["parts"] == [{"type": "text", "text": "Refund"}]
    assert comparable(parts(live)) == comparable(parts(late)) == comparable(answer["parts"])
    for shown in (parts(live), answer["parts"]):
        assert [p["approval"]["approved"] for p in shown if "approval" in p] == [True, False, True]


@pytest.mark.slow
async def test_a_resume_passes_what_is_decided_even_if_a_call_id_comes_again(rig):
    script = [Reply(text, [ToolCall("refund", id="a")]) for text in ("One", "Two")] + ["Done"]
    run = await (await rig.serve(script, agent(refund))).start("Refund")
    await waiting(run)
    await run.approve("a")
    [again] = (
        await status_when(run, lambda s: s.step == 2 and s.pending_approvals)
    ).pending_approvals
    async with serving(route(run, "hold")) as api:
        job = {"version": 6, "api": api, "decisions": {again.call_id: False}, "resume": True}
        [chat] = await chats(job)

    assert chat["asked"] == [[again.call_id]]
    shown = [part.get("text") or part["state"] for part in parts(chat) if "state" in part]
    assert shown == ["One", "output-available", "Two", "output-denied", "Done"]


@pytest.mark.slow
async def test_a_sub_agents_approval_is_a_part_of_its_own(rig):
    def script(request):
        if request.tool_results:
            return "Done"
        is_helper = request.model == "helper"
        return Reply(
            calls=[ToolCall("refund", id="r") if is_helper else ToolCall("helper", {"input": "Go"})]
        )

    helper = agent(refund, name="helper", model="openai:helper")
    run = await (await rig.serve(script, agent(helper.as_tool()))).start("Refund")
    async with serving(route(run, "hold")) as api:
        job = {"version": 6, "api": api, "decisions": {"0.r": True}}
        live, late = await chats(job, {**job, "resume": True})

    outputs = [
        [(p["toolName"], p["output"]) for p in parts(c) if "toolName" in p] for c in (live, late)
    ]
    assert outputs == [[("helper", "Done"), ("refund", {"approved": True})], [("helper", "Done")]]


async def test_plain_text_has_no_duplicates_and_a_failure_breaks_it(rig):
    step = Reply("One. ", [ToolCall("lookup")])
    script = [Reply("Wrong", fault="cut"), step, "Two.", step, Fault(401)]
    handle = await rig.serve(script, agent(lookup))

    async def endpoint(request):
        stream = handle.run("Hi", stream=True)
        return ui.text_stream_response(stream, status=201, headers={"Cache-Control": "private"})

    async with serving(endpoint) as url, httpx.AsyncClient(trust_env=False) as http:
        response = await http.get(url)
        with pytest.raises(httpx.RemoteProtocolError):
            await http.get(url)
    assert (response.status_code, response.text) == (201, "One. Two.")
    assert response.headers["cache-control"] == "private"
    assert response.headers["content-type"] == "text/plain; charset=utf-8"


@pytest.mark.parametrize("respond", [ui.ui_message_stream_response, ui.text_stream_response])
async def test_a_disconnect_closes_an_idle_stream(respond, timings):
    timings.keep_alive = 0.01
    closed = asyncio.Event()

    async def updates():
        try:
            yield AgentResponseUpdate(
                contents=Message("assistant", "Hi").contents, finish_reason="stop"
            )
            await asyncio.Future()
        finally:
            closed.set()

    async def endpoint(request):
        return respond(updates())

    last = b"Hi" if respond is ui.text_stream_response else b": ping"
    async with serving(endpoint) as url, httpx.AsyncClient(trust_env=False) as http:
        async with http.stream("GET", url) as response:
            assert await anext(data async for data in response.aiter_raw() if last in data)
        await closed.wait()


async def test_a_server_that_stops_does_not_end_the_answer_cleanly(monkeypatch):
    async def updates():
        await asyncio.Future()
        yield

    async def endpoint(request):
        return ui.ui_message_stream_response(updates())

    http = httpx.AsyncClient(trust_env=False)
    async with serving(endpoint) as url, http, http.stream("GET", url) as response:
        lines = response.aiter_lines()
        assert await anext(lines) == 'data: {"type":"start"}'
        monkeypatch.setattr("sse_starlette.sse.AppStatus.should_exit", True)
        assert "the server is stopping" in "".join([line async for line in lines])


async def test_a_gate_that_blocks_keeps_its_words_from_the_browser(rig):
    def gate(response):
        raise RuntimeError("secret")

    stream = (await rig.serve(["Hi"])).run("Hi", stream=True).with_result_gate(gate)
    *_, error, finish = [chunk async for chunk in ui.ui_message_chunks(stream)]
    assert error["errorText"].startswith("internal") and "secret" not in error["errorText"]
    assert finish["finishReason"] == "error"


async def test_mistakes_are_named():
    with pytest.raises(ValueError, match="'hold' or 'reset'"):
        ui.ui_message_stream_response(replay([]), retries="live")
    _, error, _ = [chunk async for chunk in ui.ui_message_chunks(replay([]), answered={"x": True})]
    assert error["errorText"] == "not_found: the run has not asked for the approval 'x'"


def test_a_transcript_leaves_out_summaries_and_repair_prompts():
    transcript = [
        Message("user", "Hi", message_id="1", input_id="i"),
        Message("assistant", "{", message_id="2"),
        Message("user", "Fix it", message_id="3", input_id=marks.new_repair_id()),
        summary_message("4", "So far", [], 1),
        Message("assistant", "{}", message_id="5"),
    ]
    shown = [
        (m["id"], [p["text"] for p in m["parts"] if "text" in p])
        for m in ui.ui_messages(transcript)
    ]
    assert shown == [("1", ["Hi"]), ("2", ["{", "{}"])]

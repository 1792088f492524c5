"""An answer that was cut off or filtered fails its run, and an outage costs no file."""

import json
import os

import pytest
from temporalio.client import WorkflowFailureError

from perdure import Agent, Content, Message, RunError, Usage, tool
from perdure.activities.model.degrading import is_confirmed, may_be_outage
from perdure.activities.model.outcomes import is_chosen_length
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest
from perdure.store.endings import read_record
from perdure.testing import Fault, Reply, ToolCall
from support import agent, collect, paused

HALF = "DELETE FROM orders"
CUT = Reply(HALF, finish_reason="length")


def picture():
    return Content.from_data(b"\x89PNG\r\n\x1a\n" + os.urandom(30), "image/png", name="a.png")


def has_picture(request):
    return "iVBORw0KG" in json.dumps(request.body)


async def error_of(awaitable):
    with pytest.raises(RunError) as raised:
        await awaitable
    return raised.value


@pytest.mark.parametrize(
    ("model", "reason", "kind"),
    [("anthropic:m", "length", "cut_off"), ("openai-chat:m", "content_filter", "content_filter")],
)
async def test_every_caller_gets_the_error_with_the_text(rig, model, reason, kind):
    text = "word " * 1000
    handle = await rig.serve([Reply([text], finish_reason=reason), "Whole."], agent(model=model))
    run = await handle.start("Go", session=rig.task_queue)
    for read in (run.result, run.stream().get_final_response):
        error = await error_of(read())
        assert (error.kind, error.partial_text) == (kind, text)
    status = await run.status()
    assert status.state == "failed" and status.error.partial_text == text[:1999] + "…"

    with pytest.raises(WorkflowFailureError) as raised:
        await rig.temporal.get_workflow_handle(run.id).result()
    assert raised.value.cause.type == kind
    assert list(raised.value.cause.details) == [{"partial_text": text}]

    connection = rig.client._connection
    record = await read_record(await connection.store(), connection.conversation(run.id), "")
    assert (record.status.error.kind, record.status.error.partial_text) == (kind, text)

    assert (await handle.run("Go on", session=rig.task_queue)).answer == "Whole."
    assert rig.provider.requests[-1].messages[1].text == text


async def test_a_length_that_the_user_set_is_a_success(rig):
    response = await (await rig.serve([CUT])).run("Go", options={"max_tokens": 5})
    assert (response.answer, response.finish_reason) == (HALF, "length")


@pytest.mark.parametrize(
    ("options", "usage", "expected"),
    [
        ({}, Usage(output_token_count=4096), False),
        ({"max_tokens": None}, Usage(output_token_count=4096), False),
        ({"max_tokens": 4096}, Usage(output_token_count=4090), True),
        ({"max_tokens": 4096}, Usage(output_token_count=300), False),
        ({"max_tokens": 4096}, Usage(output_token_count=300, estimated_calls=1), True),
        ({"provider_options": {"openai": {"max_output_tokens": 20}}}, Usage(), True),
    ],
)
def test_whose_length_an_answer_has_reached(options, usage, expected):
    assert is_chosen_length(options, usage) is expected


async def test_a_crowded_conversation_does_not_hide_the_cut(rig):
    reply = Reply(HALF, finish_reason="length", usage={"input_tokens": 900, "output_tokens": 99})
    handle = await rig.serve(lambda request: reply, agent(context_window=1000))
    assert (await error_of(handle.run("Go"))).kind == "cut_off"
    assert len(rig.provider.requests) == 1


async def test_structured_output_is_repaired_first(rig):
    handle = await rig.serve(lambda request: Reply('{"a": ', finish_reason="length"))
    error = await error_of(handle.run("Go", options={"response_format": {"type": "object"}}))
    assert (error.kind, error.partial_text, len(rig.provider.requests)) == ("cut_off", '{"a": ', 3)


async def test_a_run_that_paused_at_a_cut_is_asked_again_when_it_resumes(rig):
    handle = await rig.serve([CUT, "All of it."], agent(on_failure="pause"))
    run = await handle.start("Go")
    assert (await paused(run)).error.partial_text == HALF
    await run.resume(options={"max_tokens": 50_000})
    assert (await run.result()).answer == "All of it."
    assert "cut off" in rig.provider.requests[-1].user_texts[-1]


async def test_a_callers_model_gets_the_error_and_all_of_the_text(rig):
    text = "word " * 1000

    def model(request):
        if not request.tools:
            return Reply([text], finish_reason="length")
        return (
            "Done." if request.tool_results else Reply(calls=[ToolCall("expert", {"input": "?"})])
        )

    expert = Agent("expert", model="openai:m")
    await (await rig.serve(model, agent(expert.as_tool()), expert)).run("Ask")
    [result] = rig.provider.requests[-1].tool_results
    assert result.startswith("Error: cut_off") and text in result


@pytest.mark.parametrize("status", [500, 404, 403])
async def test_an_outage_that_ends_at_the_worst_moment_costs_no_file(rig, status):
    handle = await rig.serve(lambda request: "Fine.", agent(retry={"max_retries": 0}))
    await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    for length in (1, 2):
        faults = iter([Fault(status)] * length)
        rig.provider.script = lambda request, faults=faults: next(faults, "Fine.")
        await collect((await handle.start("And now?", session=rig.task_queue)).stream())
        await collect((await handle.start("And now?", session=rig.task_queue)).stream())
    assert (await handle.run("Well?", session=rig.task_queue)).answer == "Fine."
    assert all(has_picture(r) for r in rig.provider.requests if r.user_texts[0].startswith("Look"))


async def test_a_file_that_always_brings_a_500_costs_one_turn(rig):
    @tool
    def shot() -> Content:
        return picture()

    def model(request):
        if has_picture(request):
            return Fault(500)
        return Reply(calls=[ToolCall("shot")]) if request.user_texts == ["Look"] else "Blind."

    handle = await rig.serve(model, agent(shot, retry={"max_retries": 0}))
    assert (await error_of(handle.run("Look", session=rig.task_queue))).kind == "provider"
    assert (await handle.run("Well?", session=rig.task_queue)).answer == "Blind."


async def test_a_fallback_does_not_bridge_an_outage_without_the_files(rig):
    def model(request):
        if request.model == "m":
            return Fault(503)
        return Fault(400) if has_picture(request) else "Blind."

    served = agent(model=["openai:m", "openai:spare"], retry={"max_retries": 0})
    handle = await rig.serve(["Seen."], served)
    await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    rig.provider.script = model
    for _ in range(2):
        assert (await error_of(handle.run("Well?", session=rig.task_queue))).kind == "invalid_input"
    assert all(map(has_picture, rig.provider.requests))


@pytest.mark.parametrize(
    ("kind", "status", "expected"),
    [
        ("provider", 500, True),
        ("auth", 403, True),
        ("invalid_input", 404, True),
        ("invalid_input", 400, False),
        ("invalid_input", 500, False),
        ("context_overflow", 429, False),
        ("provider", None, False),
    ],
)
def test_which_errors_an_outage_can_cause(kind, status, expected):
    assert may_be_outage(ModelError(kind, "No.", status=status)) is expected


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([None, 500, None, 500], True),
        ([500], False),
        ([None, None], False),
        ([None, 503], False),
        ([None, 500, 500], False),
        ([None, 500, None, None], False),
    ],
)
async def test_a_refusal_is_confirmed_only_if_it_follows_the_content(statuses, expected):
    left = list(statuses)

    async def probe(request):
        status = left.pop(0)
        return status and ModelError("provider", "No.", status=status)

    error, request = ModelError("provider", "No.", status=500), ModelRequest([])
    assert await is_confirmed(error, request, probe) is expected
    assert not left

"""What a provider refuses is left out, and nothing cut off or empty passes as complete.

There is one run for each kind of case. Their permutations are in test_remedies.py.
"""

import json
import os

import pytest

from perdure import Agent, Content, Message, RunError, tool
from perdure.activities.model.answer import only_prepares
from perdure.agents.output import json_in
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, on_both_stores

NO = Fault(400, message="No.")


def picture(size=30):
    return Content.from_data(b"\x89PNG\r\n\x1a\n" + os.urandom(size), "image/png", name="a.png")


@tool
def shot(size: int = 30) -> Content:
    return picture(size)


@tool
def read() -> str:
    return "A forbidden word."


def sent(request):
    return json.dumps(request.body)


def images(request):
    return sent(request).count("iVBORw0KG")


async def test_a_refused_file_fails_its_own_turn_and_no_other(rig):
    handle = await rig.serve(lambda r: NO if images(r) else "Hello.")
    with pytest.raises(RunError, match="invalid_input"):
        await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    assert len(rig.provider.requests) == 1

    run = await handle.start("Hi", session=rig.task_queue)
    updates, response = await collect(run.stream()), await run.result()
    assert response.answer == "Hello."
    assert_folds_to(updates, response)
    assert [event.kind for event in events(updates, "notice")] == ["degraded"]
    assert "left out: a.png" in sent(rig.provider.requests[-1])
    assert (await run.transcript())[0].contents[1].type == "data"

    # The remedy is remembered, also by a fork, so nothing is refused again.
    before = len(rig.provider.requests)
    assert (await handle.run("Again", session=rig.task_queue)).answer == "Hello."
    assert (await handle.run("Fork", fork_from=response.head)).answer == "Hello."
    assert len(rig.provider.requests) == before + 2


async def test_a_tools_refused_file_is_left_out_and_the_run_goes_on(rig):
    def model(request):
        if images(request):
            return NO
        return "Blind." if "left out" in sent(request) else Reply(calls=[ToolCall("shot")])

    handle = await rig.serve(model, agent(shot, retry={"max_retries": 1}))
    assert (await handle.run("Look")).answer == "Blind."


async def test_a_500_about_the_account_leaves_nothing_out(rig):
    fault = Fault(500, "rate_limit_exceeded")

    def model(request):
        return fault if request.tool_results else Reply(calls=[ToolCall("shot")])

    handle = await rig.serve(model, agent(shot, retry={"max_retries": 1}))
    with pytest.raises(RunError) as raised:
        await handle.run("Look")
    assert raised.value.kind == "rate_limit"
    assert [images(request) for request in rig.provider.requests[1:]] == [1, 1]


async def test_too_many_bytes_cost_the_older_files_and_not_the_latest(rig):
    answered = []

    def model(request):
        if len(sent(request)) > 100_000:
            return Fault(413)
        answered.append(images(request))
        return "Done." if len(answered) == 7 else Reply(calls=[ToolCall("shot", {"size": 30_000})])

    handle = await rig.serve(model, agent(shot, model="anthropic:m"))
    assert (await handle.run("Browse")).answer == "Done."
    assert answered == [0, 1, 2, 1, 2, 1, 2]


@pytest.mark.slow
async def test_too_many_bytes_of_text_are_compacted(rig):
    @tool
    def dump() -> str:
        return "word " * 4000

    def model(request):
        if len(sent(request)) > 15_000:
            return Fault(413)
        is_first = request.tools and request.user_texts == ["Go"]
        return Reply(calls=[ToolCall("dump")]) if is_first else "Words."

    run = await (await rig.serve(model, agent(dump))).start("Go")
    assert events(await collect(run.stream()), "compaction")
    assert (await run.result()).answer == "Words."


async def test_an_unknown_server_that_wants_alternating_roles_gets_them(rig):
    def model(request):
        roles = [message.role for message in request.messages]
        if roles != [("user", "assistant")[i % 2] for i in range(len(roles))]:
            return NO
        return Fault(401) if request.user_texts == ["One"] else "Fine."

    handle = await rig.serve(model, agent(model="openai-chat:m"))
    with pytest.raises(RunError, match="auth"):
        await handle.run("One", session=rig.task_queue)
    for text in ("Two", "Three"):
        assert (await handle.run(text, session=rig.task_queue)).answer == "Fine."
    assert rig.provider.requests[-1].user_texts == ["One\n\nTwo", "Three"]
    assert len(rig.provider.requests) == 4


async def test_reasoning_that_has_expired_is_left_out(rig):
    def model(request):
        has_reasoning = any(item.get("type") == "reasoning" for item in request.body["input"])
        return NO if has_reasoning else Reply("Fine.", reasoning="Hm")

    handle = await rig.serve(model)
    for text in ("One", "Two"):
        assert (await handle.run(text, session=rig.task_queue)).answer == "Fine."
    assert [message.text for message in rig.provider.requests[-1].messages] == [
        "One",
        "Fine.",
        "Two",
    ]


async def test_refused_text_fails_one_turn_and_is_then_left_out(rig):
    def model(request):
        if "forbidden" in sent(request):
            return NO
        return Reply(calls=[ToolCall("read")]) if request.user_texts == ["Read"] else "Fine."

    handle = await rig.serve(model, agent(read))
    with pytest.raises(RunError, match="invalid_input"):
        await handle.run("Read", session=rig.task_queue)
    assert (await handle.run("Never mind", session=rig.task_queue)).answer == "Fine."
    assert rig.provider.requests[-1].user_texts[0] == "Read"


@pytest.mark.parametrize(
    "fault", [Fault(403, message="Blocked by the firewall."), Fault(400, "context_length_exceeded")]
)
async def test_the_turn_after_any_lasting_refusal_works(rig, fault):
    served = agent(compaction=False)
    handle = await rig.serve(lambda r: fault if images(r) else "Hello.", served)
    with pytest.raises(RunError):
        await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    assert len(rig.provider.requests) == 1
    assert (await handle.run("Hi", session=rig.task_queue)).answer == "Hello."
    assert rig.provider.requests[-1].user_texts[0].startswith("Look")


async def test_an_outage_that_lasts_two_turns_leaves_nothing_out(rig):
    handle = await rig.serve([Fault(503), Fault(503), "Hi."], agent(retry={"max_retries": 0}))
    for _ in range(2):
        with pytest.raises(RunError):
            await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    await handle.run("Hi", session=rig.task_queue)
    assert images(rig.provider.requests[-1]) == 2


async def test_a_fallback_that_fails_does_not_leave_the_session_stuck(rig):
    def model(request):
        if request.model == "spare":
            return Fault(429, "insufficient_quota")
        return NO if images(request) else "Hello."

    handle = await rig.serve(model, agent(model=["openai:m", "openai:spare"]))
    with pytest.raises(RunError, match="quota"):
        await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    assert (await handle.run("Hi", session=rig.task_queue)).answer == "Hello."


@on_both_stores
async def test_an_answered_message_that_is_refused_later_costs_only_the_older_half(rig):
    handle = await rig.serve(lambda request: "Fine.")
    for text in ("A forbidden word.", "Two", "Three"):
        await handle.run(text, session=rig.task_queue)
    rig.provider.script = lambda request: NO if "forbidden" in sent(request) else "Fine."
    with pytest.raises(RunError, match="invalid_input"):
        await handle.run("Four", session=rig.task_queue)
    assert (await handle.run("Five", session=rig.task_queue)).answer == "Fine."
    assert "Three" in sent(rig.provider.requests[-1])


@pytest.mark.parametrize("status", [400, 403])
async def test_added_messages_do_not_make_a_session_stuck(rig, status):
    def model(request):
        return Fault(status) if request.model == "m" and "One" in sent(request) else "Fine."

    handle = await rig.serve(lambda request: "Fine.", agent(model=["openai:m", "openai:spare"]))
    await handle.run("One", session=rig.task_queue)
    await handle.add_messages("Two", session=rig.task_queue)
    rig.provider.script = model
    await handle.run("Three", session=rig.task_queue)
    assert [request.model for request in rig.provider.requests] == ["m", "m", "spare"]
    assert rig.provider.requests[-1].user_texts == ["One", "Two", "Three"]


async def test_an_answer_that_only_looks_like_a_thought_is_accepted_in_the_end(rig):
    handle = await rig.serve(lambda request: "<thinking> is the tag to use.")
    assert (await handle.run("Which tag?")).answer == "<thinking> is the tag to use."


def no_forbidden_word(response):
    assert "forbidden" not in response.text


@pytest.mark.parametrize(
    ("answer", "settings"),
    [
        (NO, {"compaction": {"model": "openai:small"}}),
        ("<think>Hm.</think>", {}),
        ("They said a forbidden word.", {"result_gates": [no_forbidden_word]}),
    ],
)
async def test_a_summary_that_is_refused_fails_one_turn_and_no_more(rig, answer, settings):
    def model(request):
        if "<conversation>" in sent(request):
            return answer if "forbidden" in sent(request) else "The summary."
        is_full = request.user_texts[-1] == "Two"
        return Reply("Fine.", usage={"input_tokens": 900 if is_full else 9, "output_tokens": 5})

    served = agent(context_window=1000, retry={"max_retries": 0}, **settings)
    handle = await rig.serve(model, served)
    for text in ("A forbidden word.", "Two"):
        await handle.run(text, session=rig.task_queue)
    with pytest.raises(RunError):
        await handle.run("Three", session=rig.task_queue)
    run = await handle.start("Four", session=rig.task_queue)
    assert (await run.result()).answer == "Fine."
    [summary] = [message for message in await run.transcript() if message.is_summary]
    assert summary.text.endswith("The summary.")
    [notice] = events(await collect(run.stream()), "notice")
    assert notice.kind == "degraded" and "summarised without" in notice.message


async def test_a_refusal_that_no_remedy_cures_fails_and_leaves_nothing_out(rig):
    handle = await rig.serve(
        lambda request: NO if "seed" in request.body else "Fine.", agent(model="openai-chat:m")
    )
    await handle.run(Message("user", ["Look", picture()]), session=rig.task_queue)
    with pytest.raises(RunError, match="invalid_input"):
        await handle.run("Two", session=rig.task_queue, options={"seed": 1})
    await handle.run("Three", session=rig.task_queue)
    assert images(rig.provider.requests[-1]) == 1


async def test_a_dropped_option_is_reported_once_in_a_run(rig):
    script = [Reply(calls=[ToolCall("read")]), Reply(calls=[ToolCall("read")]), "Done."]
    handle = await rig.serve(script, agent(read, model="anthropic:m"))
    run = await handle.start("Go", options={"seed": 1})
    [notice] = events(await collect(run.stream()), "notice")
    assert notice.kind == "dropped_option" and "seed" in notice.message


async def test_text_does_not_pass_for_a_result_that_could_not_be_forced(rig):
    @tool(ends_run=True)
    def submit(n: int) -> int:
        return n

    script = ["It is 3.", Reply(calls=[ToolCall("submit", {"n": 3})])]
    handle = await rig.serve(script, agent(submit, model="anthropic:claude-opus-5-5"))
    response = await handle.run("Count", options={"tool_choice": "required"})
    assert response.value == 3
    assert "must be a call of submit" in rig.provider.requests[-1].user_texts[-1]


async def test_an_empty_answer_is_asked_for_again(rig):
    script = [Reply(calls=[ToolCall("read")]), Reply(" ", reasoning="Hm"), "Read."]
    run = await (await rig.serve(script, agent(read))).start("Go")
    updates, response = await collect(run.stream()), await run.result()
    assert response.answer == "Read."
    assert_folds_to(updates, response)


async def test_thoughts_are_no_answer(rig):
    handle = await rig.serve(["<think>Hm.</think>", "Read."])
    assert (await handle.run("Go")).answer == "Read."


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (
            [Content.from_text("Wait.", additional_properties={"core": {"phase": "commentary"}})],
            True,
        ),
        ([Content.from_function_call("a", "web_search", hosted=True)], True),
        ([Content.from_function_call("a", "web_search", hosted=True), "Found."], False),
        ([Content.from_image_generation_tool_result("a", [picture()])], False),
        (["<think>Hm.</think>Yes."], False),
    ],
)
def test_a_message_that_only_prepares_an_answer(contents, expected):
    assert only_prepares(Message("assistant", contents)) is expected


async def test_a_model_that_stays_silent_fails_the_run(rig):
    with pytest.raises(RunError, match=r"invalid_output.*empty"):
        await (await rig.serve(lambda request: "")).run("Go")


@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_a_summary_that_was_cut_off_is_never_used(rig, reason):
    summaries = iter([Reply("The stu", finish_reason=reason)])

    def model(request):
        if not request.tools:
            return next(summaries, "The whole summary.")
        if request.user_texts[-1].startswith("Go"):
            usage = {"input_tokens": 900, "output_tokens": 5}
            return Reply(calls=[ToolCall("read")], usage=usage)
        return request.user_texts[-1]

    handle = await rig.serve(model, agent(read, context_window=1000))
    assert (await handle.run("Go on. " * 100)).answer.endswith("The whole summary.")


@pytest.mark.slow
async def test_a_caller_is_told_that_its_sub_agent_was_cut_off(rig):
    def model(request):
        if not request.tools:
            return Reply("It is safe to", finish_reason="length")
        if request.tool_results:
            return str(request.tool_results[0])
        return Reply(calls=[ToolCall("expert", {"input": "Is it?"})])

    expert = Agent("expert", model="openai:m", default_options={"max_tokens": 50})
    handle = await rig.serve(model, agent(expert.as_tool()), expert)
    answer = (await handle.run("Ask")).answer
    assert "cut off (length)" in answer and "It is safe to" in answer


@pytest.mark.parametrize(
    "text",
    [
        '{"a": "```"}',
        '```json\n{"a": "```"}\n```',
        'Here it is:\r\n````JSON\r\n{"a": "```"}\r\n````\r\nEnjoy.',
        '```{"a": "```"}```',
        '<think>Maybe ```{"a": 2}```</think>\n\n{"a": "```"}',
        'The template began the thought.</think>```\n{"a": "```"}\n```',
    ],
)
def test_json_is_found_where_models_put_it(text):
    assert json.loads(json_in(text)) == {"a": "```"}


def test_json_that_mentions_a_thought_is_left_whole():
    assert json_in('{"a": "</think>1"}') == '{"a": "</think>1"}'


async def test_a_repair_shows_the_schema_and_rules_tools_out(rig):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    handle = await rig.serve(["Three.", '```json\n{"n": 3}\n```'], agent(read))
    run = await handle.start("Count", options={"response_format": schema})
    updates, response = await collect(run.stream()), await run.result()
    assert response.value == {"n": 3}
    assert_folds_to(updates, response)
    repair = rig.provider.requests[-1]
    assert json.dumps(schema) in repair.user_texts[-1] and repair.body["tool_choice"] == "none"

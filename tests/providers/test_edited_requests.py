"""A request that a hook or a wrapper has edited is sent as edited."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure import Content, Message
from perdure.models import ModelError, ModelRequest, ToolSpec
from perdure.providers.model import convert_with_caller

VIDEO = Content.from_data(b"video", "video/mp4")


def user(*contents):
    return Message("user", contents)


def call_and_result(call_id="call_1"):
    return [
        Message("assistant", Content.from_function_call(call_id, "look", {})),
        Message("tool", Content.from_function_result(call_id, "seen")),
    ]


async def send(talk, request, messages):
    talk.server.script = ["Ok"]
    async for _ in talk.model.stream(replace(request, messages=messages)):
        pass
    return talk.server.requests[-1]


async def test_each_edit_is_sent(any_talk):
    a, b, c = user("<a>"), Message("assistant", "<b>"), user("<c>")
    request = ModelRequest([a, b, c])
    edits = [[user(text)] for text in ("first", "second", "third")]
    edits += [[a, b, c], [c, b, a], [c], [user("new"), b, a, b, c], [a, b, user("other")]]
    for messages in edits:
        sent = await send(any_talk, request, messages)
        assert [m.text for m in sent.messages] == [m.text for m in messages]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.tuples(st.integers(0, 5), st.booleans()))))
def test_the_cache_never_changes_the_result(edits):
    original = [user("a"), *call_and_result("one"), *call_and_result("two"), user("b")]
    request = ModelRequest(original)

    def convert(message, caller):
        return id(message), id(caller) if message.role == "tool" else None

    for edit in edits:
        messages = [original[n].model_copy() if copied else original[n] for n, copied in edit]
        cached = convert_with_caller(replace(request, messages=messages), "form", convert)
        assert cached == convert_with_caller(ModelRequest(messages), "form", convert)
        assert len(request.cache["form"]) == len(original)


def test_a_step_converts_only_what_is_new():
    transcript, cache = [user("Go")], {}
    for step in range(20):
        new = call_and_result(f"call_{step}")
        transcript += new
        before, after = Message("assistant", "An example"), user("A reminder")
        request = ModelRequest(list(transcript), cache=cache)
        seen = []
        replace(request, messages=[before, *transcript, after]).converted("form", seen.append)
        assert seen == [before, *(new if step else transcript), after]


async def test_a_result_follows_its_edited_call(talk):
    call, result = call_and_result("x" * 60)
    request = ModelRequest([user("Go"), call, result])
    (answer,) = (await talk.ask("Hello")).messages
    own = call.model_copy(update={"additional_properties": answer.additional_properties})
    for caller, length in [(call, 29), (own, 60), (call, 29)]:
        _, called, answered = (await send(talk, request, [user("Go"), caller, result])).messages
        assert called.calls[0].id == answered.call_id
        assert len(answered.call_id) == length


@pytest.mark.parametrize("copy", [lambda m: m, lambda m: m.model_copy(deep=True)])
async def test_only_files_of_earlier_runs_are_left_out(talk, copy):
    old, answer, new = user("Old", VIDEO), Message("assistant", "No"), user("New")
    request = ModelRequest([old, answer, new], inherited=2)
    sent = await send(talk, request, [user("1"), user("2"), copy(old), answer, new])
    assert "was left out" in sent.user_texts[2]

    added = user(Content.from_data(b"another", "video/mp4"))
    with pytest.raises(ModelError, match="video"):
        await send(talk, request, [added, answer, new])
    again = user("Again", VIDEO)
    with pytest.raises(ModelError, match="video"):
        await send(talk, ModelRequest([old, answer, again], inherited=2), [copy(again)])


async def test_a_demand_for_a_call_ends_although_a_hook_appends_a_message(any_talk):
    tools = [ToolSpec("look", "Looks.", {"type": "object", "properties": {}})]
    messages = [user("Go"), *call_and_result()]
    request = ModelRequest(messages, tools=tools, options={"tool_choice": "required"})
    sent = await send(any_talk, request, [*messages, user("A reminder")])
    assert "tool_choice" not in sent.body


async def test_a_repeated_message_adds_no_cache_breakpoints(claude):
    mark = {"anthropic": {"cache_control": {"type": "ephemeral"}}}
    marked = Message("user", "Terms", additional_properties=mark)
    sent = await send(claude, ModelRequest([marked]), [marked] * 6)
    assert str(sent.body).count("cache_control") == 4

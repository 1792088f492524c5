"""Content: how it is built, refused, and carried."""

import json
import tempfile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from perdure import (
    AgentResponse,
    AgentResponseUpdate,
    Annotation,
    Content,
    Message,
    PerdureError,
    get_namespaced_value,
    with_namespaced_value,
)
from perdure.protocol.content import CONTENT_TYPES
from perdure.protocol.requests import RunRequest, parse
from perdure.store.attempts import Entry
from perdure.store.store import Store
from perdure.store.transactions import Writer

CALL = Content.from_function_call("c", "f", {"n": 1})
IMAGE = Content.from_data(b"\0\xff", "image/png", name="a.png")
AWKWARD = '\0 \ud800 \u2028 "\\ 😀'
TEXTS = st.text(st.characters() | st.sampled_from(AWKWARD))


def one_of_each(s, data):
    note = Annotation(title=s, annotated_regions=[{"start_index": 0, "end_index": 1}])
    text = Content.from_text(s, annotations=[note], additional_properties={"x": {s: [s, None]}})
    file = Content.from_data(data, "image/png", name=s)
    call = Content.from_function_call(s, s, {s: s, "nothing": None}, hosted=True, server_name=s)
    output = Content.from_shell_command_output(s, s, exit_code=0)
    return [
        *(text, file, call, output),
        Content.from_text_reasoning(s, id=s, protected_data=s),
        Content.from_uri(f"https://example.com/{s}", name=s),
        Content.from_error(s, error_code=s, error_details=s),
        Content.from_function_result(s, [text, file], exception=s),
        Content.from_usage({"input_token_count": 1, "audio_token_count": 2}),
        Content.from_hosted_file(s, name=s),
        Content.from_hosted_vector_store(s),
        Content.from_code_interpreter_tool_call(s, [text]),
        Content.from_code_interpreter_tool_result(s, [text, file]),
        Content.from_image_generation_tool_call(s),
        Content.from_image_generation_tool_result(s, [file]),
        Content.from_mcp_server_tool_call(s, s, server_name=s, arguments=s),
        Content.from_mcp_server_tool_result(s, {s: data}),
        Content.from_shell_tool_call(s, [s], timeout_ms=1),
        Content.from_shell_tool_result(s, [output]),
        Content.from_function_approval_request(s, call),
        Content.from_function_approval_response(False, s, call, reason=s, by=s),
        Content.from_oauth_consent_request(s, id=s),
    ]


@given(TEXTS, st.binary())
@example(AWKWARD, b"\0")
def test_every_type_survives_json(s, data):
    message = Message("assistant", [*one_of_each(s, data), {"type": "future", "n": [1]}])
    assert {content.type for content in message.contents} == CONTENT_TYPES | {"future"}
    assert Message.model_validate_json(message.to_json()) == message
    assert Message.model_validate(json.loads(json.dumps(message.to_dict()))) == message
    assert message.contents[1].data == data


async def through_the_store(url, message):
    writer = await Store.open(url)
    first = Writer("talk", "run", "run", scheduled_at=0, started_at=0, turn=0, step=0)
    attempt = await writer.begin(first, RunRequest(agent="a"))
    await attempt.commit([Entry("m", "run", message)])
    await writer.close()
    reader = await Store.open(url)  # The writer would answer from its cache.
    try:
        return await reader.transcript("talk")
    finally:
        await reader.close()


@settings(max_examples=5)
@given(TEXTS, st.binary())
@example(AWKWARD * 3000, bytes(range(256)) * 100)
async def test_every_type_survives_the_store(s, data):
    message = Message("assistant", one_of_each(s, data), message_id="m")
    with tempfile.TemporaryDirectory() as folder:
        assert await through_the_store(f"sqlite:///{folder}/store.db", message) == [message]


def test_one_content_needs_no_list():
    assert Message("user", "Hi") == Message("user", ["Hi"])


@pytest.mark.parametrize(
    ("value", "result", "items"),
    [
        (None, "", []),
        ("é", "é", []),
        ({"é": [1, None]}, '{"é": [1, null]}', []),
        (["a", "b"], '["a", "b"]', []),
        (IMAGE, "", ["data"]),
        (b"x", "", ["data"]),
        (["a", IMAGE, Content.from_text("b")], "a\nb", ["text", "data", "text"]),
    ],
)
def test_results_are_encoded(value, result, items):
    content = Content.from_function_result("c", result=value)
    assert (content.result, [item.type for item in content.items]) == (result, items)


def test_a_data_uri_is_data():
    content = Content.from_uri("data:,a%20b")
    assert (content.type, content.media_type, content.data) == ("data", "text/plain", b"a b")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Content.from_uri(""), "scheme"),
        (lambda: Content.from_uri("example.com/a.png"), "scheme"),
        (lambda: Content.from_error("x", merge_mode="replace"), "merge_mode"),
        (lambda: Content.from_text("x", hosted=True), "hosted"),
        (lambda: Content.from_function_approval_response("true", "1", CALL), "approved"),
        (lambda: Annotation(annotated_regions=[{"start_index": 2, "end_index": 1}]), "after"),
    ],
)
def test_mistakes_are_refused(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"type": "text", "txt": "a"}, "unknown field 'input.0.contents.0.txt'"),
        (
            {"type": "function_call", "call_id": "c", "arguments": 1, "hosted": True},
            " input.0.contents.0.arguments: ",
        ),
        (
            {"type": "function_result", "call_id": "c", "items": [{"type": "data", "uri": "x"}]},
            " input.0.contents.0.items.0: the file is neither",
        ),
    ],
)
def test_an_error_names_the_callers_own_path(content, said):
    with pytest.raises(PerdureError) as caught:
        parse(RunRequest, {"agent": "a", "input": content})
    assert said in caught.value.message


def test_only_a_hosted_call_is_left_to_the_provider():
    named = Content.from_function_call("a", "f", server_name="s")
    hosted = Content.from_function_call("b", "f", hosted=True)
    assert Message("assistant", [named, hosted]).calls == [named]


def test_answered_requests_no_longer_wait():
    first, second = (Content.from_function_approval_request(id, CALL) for id in "12")
    consent = Content.from_oauth_consent_request("https://example.com")
    asked = Message("assistant", ["Hm", first, second, consent])
    answer = Message("tool", Content.from_function_approval_response(True, "1", CALL))
    assert AgentResponseUpdate.from_message(asked).user_input_requests == [first, second, consent]
    assert AgentResponse(messages=[asked, answer]).user_input_requests == [second, consent]


def test_namespaces():
    properties = {"a": {"k": 1}, "flat": 2}
    assert get_namespaced_value(properties, "a", "k") == 1
    for missing in (None, {}, {"a": 2}, {"a": {}}):
        assert get_namespaced_value(missing, "a", "k", "default") == "default"
    assert with_namespaced_value(properties, "a", "j", 3)["a"] == {"k": 1, "j": 3}
    assert with_namespaced_value(properties, "flat", "j", 3)["flat"] == {"j": 3}
    assert properties == {"a": {"k": 1}, "flat": 2}

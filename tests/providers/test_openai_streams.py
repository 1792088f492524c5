"""What is particular to each of OpenAI's formats, and how other servers bend them."""

import json

import pytest

from perdure.providers.model import ModelRequest
from perdure.providers.openai.responses_request import encode
from perdure.providers.profile import Profile
from perdure.testing import Fault, Raw, Reply, ToolCall

DONE = b"data: [DONE]\n\n"
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "blob"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": "{}"}
SAID = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "status": "completed",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Hello", "annotations": []}],
}


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def call(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def event(kind, index=None, **fields):
    return {"type": f"response.{kind}", "output_index": index, **fields}


def completed(*output):
    return event("completed", response={"output": list(output)})


def replayed(response):
    """The assistant's items in the next request, whatever the provider makes of invented ones."""
    (message,) = response.messages
    origin = message.additional_properties["openai"]["origin"]
    return json.loads(encode("m", ModelRequest([message]), origin, Profile()))["input"]


A, B = '{"n":1}', '{"n":2}'


@pytest.mark.parametrize(
    "chunks",
    [
        [call("f", A, id="a", index=0), call("g", B, id="b", index=0)],
        [call("f", A, id="a"), call("g", B[:2], id="b"), call(None, B[2:])],
        [call("f", A, index=0), call("g", B, index=1)],
        [call("f", A), call("g", B)],
        [call("f", A, id="a", index=0), call("g", B, id="a", index=0)],
        [call("f", A[:2], id="a"), call("f", A[2:], id="a"), call("g", {"n": 2}, id="b")],
        [
            call("f", id="a", index=0),
            call("g", id="b", index=1),
            call("", A, id="", index=0),
            call("", B, index=1),
        ],
    ],
    ids=["index 0", "no index", "no id", "neither", "same id", "repeats", "interleaved"],
)
async def test_chat_calls_are_told_apart(chat, chunks):
    response = await chat.ask(Raw([*chunks, chunk("stop"), DONE]))
    calls = response.messages[0].calls
    assert [(c.name, c.parse_arguments()) for c in calls] == [("f", {"n": 1}), ("g", {"n": 2})]
    assert len({c.call_id for c in calls} - {""}) == 2
    assert response.finish_reason == "tool_calls"


async def test_chat_sends_a_calls_extra_fields_back(chat):
    extra = {"google": {"thought_signature": "sig"}}
    response = await chat.ask(Raw([call("f", id="a", extra_content=extra), DONE]))
    (sent,) = (await chat.go_on(response))["messages"][1]["tool_calls"]
    assert (sent["extra_content"], sent["function"]["arguments"]) == (extra, "{}")


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize("thought", ["Hm", ""])
async def test_chat_sends_reasoning_back_under_its_key(chat, key, thought):
    response = await chat.ask(Raw([chunk(**{key: thought}), call("f", id="a"), DONE]))
    assert (await chat.go_on(response))["messages"][1][key] == thought


@pytest.mark.parametrize("ending", [[DONE], [chunk("stop")], [b"data: [DONE]"]])
async def test_chat_needs_only_one_sign_of_the_end(chat, ending):
    response = await chat.ask(Raw([chunk("", content="Hi"), *ending]))
    assert (response.text, response.finish_reason) == ("Hi", "stop")


@pytest.mark.parametrize(
    ("chunks", "kind"),
    [
        ([chunk("", content="Hi")], "network"),
        ([chunk("error", content="Hi"), DONE], "provider"),
        ([DONE], "provider"),
    ],
)
async def test_chat_endings_that_are_failures(chat, chunks, kind):
    assert (await chat.fail(Raw(chunks))).kind == kind


async def test_responses_items_go_back_untouched(responses):
    items = [REASONING, {"type": "usage", "id": "x", "n": [1]}, SAID, {**CALL, "namespace": "crm"}]
    events = [event("output_item.done", i, item=item) for i, item in enumerate(items)]
    for stream in ([*events, completed(*items)], [*events, completed()], [completed(*items)]):
        response = await responses.ask(Raw(stream))
        assert responses.sent["store"] is False
        assert (response.text, response.answer) == ("Hello", "")
        assert replayed(response) == items


async def test_responses_items_may_interleave_and_change_ids(responses):
    stream = [
        event("output_item.added", 0, item={**SAID, "content": []}),
        event("output_text.delta", 0, item_id="other", delta="Hel"),
        event("output_item.added", 1, item={**CALL, "arguments": ""}),
        event("function_call_arguments.delta", 1, delta="{ "),
        event("output_item.done", 0, item=SAID),
        event("output_item.done", 1, item=CALL),
        completed({**SAID, "id": "third"}, CALL),
    ]
    assert replayed(await responses.ask(Raw(stream))) == [SAID, CALL]


async def test_responses_reasoning_without_its_blob_is_left_out(responses):
    bare = {**REASONING, "encrypted_content": None}
    response = await responses.ask(Raw([completed(bare, CALL)]))
    assert replayed(response) == [{k: v for k, v in CALL.items() if k != "id"}]


async def test_responses_failure_does_not_show_the_echoed_tools(responses):
    failed = {"error": {"code": "context_length_exceeded"}, "tools": [{"headers": "canary"}]}
    error = await responses.fail(Raw([event("failed", response=failed)]))
    assert (error.kind, error.status) == ("context_overflow", 400)
    assert "canary" not in error.message


async def test_responses_with_effects_at_the_provider_are_marked(responses):
    cut = Reply("a", [ToolCall("f")], fault="cut")
    mcp = {"type": "mcp", "server_label": "crm", "server_url": responses.server.url}
    assert (await responses.fail(cut, tools=[mcp])).replay_safety == "unsafe"
    assert (await responses.fail(cut, tools=[{"type": "web_search"}])).replay_safety == "unknown"
    error = await responses.fail(Fault(500), options={"previous_response_id": "resp_1"})
    assert (error.stateful, error.suggested) == (True, None)

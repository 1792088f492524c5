import openai
import pytest

from perdure.protocol.usage import Usage
from perdure.testing import Reply, ToolCall

TEXT = " Olá,\u2028 wide  world 🌍\n"
CALLS = [ToolCall("lookup", {"order": 7}), ToolCall("refund", '{"broken": ')]
FULL = Reply(TEXT, CALLS, reasoning="Let me think", usage=Usage(input_token_count=5))
SENT_CALLS = [("lookup", '{"order": 7}'), ("refund", '{"broken": ')]
USER = {"role": "user", "content": "hi"}


@pytest.mark.slow
@pytest.mark.parametrize("stream", [True, False])
async def test_a_responses_turn_can_be_read_and_sent_back(scripted, sdk, stream):
    scripted.script = [FULL, "done"]
    if stream:
        async with sdk.responses.stream(model="m", input="hi") as events:
            response = await events.get_final_response()
    else:
        response = await sdk.responses.create(model="m", input="hi")
    reasoning, _, *calls = response.output
    assert response.output_text == TEXT
    assert reasoning.summary[0].text == "Let me think"
    assert [(call.name, call.arguments) for call in calls] == SENT_CALLS
    assert response.usage.input_tokens == 5

    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": c.name} for c in calls
    ]
    await sdk.responses.create(
        model="m",
        instructions="Be brief",
        input=[USER, *(item.to_dict() for item in response.output), *results],
        tools=[{"type": "function", "name": "lookup"}, {"type": "web_search"}],
        store=False,
    )
    request = scripted.requests[1]
    assert (request.api, request.model, request.instructions) == ("responses", "m", "Be brief")
    assert request.tools == ["lookup", "web_search"]
    assert_holds_the_turn(request)


@pytest.mark.parametrize("stream", [True, False])
async def test_a_chat_turn_can_be_read_and_sent_back(scripted, sdk, stream):
    scripted.script = [FULL, "done"]
    if stream:
        async with sdk.chat.completions.stream(
            model="m", messages=[USER], stream_options={"include_usage": True}
        ) as events:
            completion = await events.get_final_completion()
    else:
        completion = await sdk.chat.completions.create(model="m", messages=[USER])
    message = completion.choices[0].message
    assert (message.content, message.reasoning_content) == (TEXT, "Let me think")
    assert [(c.function.name, c.function.arguments) for c in message.tool_calls] == SENT_CALLS
    assert completion.choices[0].finish_reason == "tool_calls"
    assert completion.usage.prompt_tokens == 5

    results = [
        {"role": "tool", "tool_call_id": c.id, "content": c.function.name}
        for c in message.tool_calls
    ]
    await sdk.chat.completions.create(
        model="m",
        messages=[{"role": "system", "content": "Be brief"}, USER, message.to_dict(), *results],
        tools=[{"type": "function", "function": {"name": "lookup"}}],
    )
    request = scripted.requests[1]
    assert (request.api, request.instructions, request.tools) == ("chat", "Be brief", ["lookup"])
    assert_holds_the_turn(request)


def assert_holds_the_turn(request):
    _, turn, *results = request.messages
    assert (turn.role, turn.text) == ("assistant", TEXT)
    assert [call.id for call in turn.calls] == [result.call_id for result in results]
    assert len({call.id for call in turn.calls}) == 2
    assert (request.user_texts, request.tool_results) == (["hi"], ["lookup", "refund"])


CITED = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "status": "completed",
    "content": [
        {
            "type": "output_text",
            "text": "a source",
            "annotations": [
                {"type": "file_citation", "file_id": "f", "filename": "a.txt", "index": 0}
            ],
        }
    ],
}


@pytest.mark.parametrize(
    "reply",
    [
        FULL,
        Reply(),
        Reply(calls=CALLS),
        Reply(reasoning="only this"),
        Reply(refusal="I can't"),
        Reply(["a", "b"], refusal="No more"),
        Reply("and more", items=[CITED]),
        Reply("word " * 200, finish_reason="length"),
    ],
)
async def test_responses_deltas_add_up_to_the_final_output(scripted, sdk, reply):
    scripted.script = [reply]
    stream = await sdk.responses.create(model="m", input="hi", stream=True)
    events = [event async for event in stream]
    final = events[-1].response
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [e.item for e in events if e.type == "response.output_item.done"] == final.output
    deltas = [e.delta for e in events if e.type == "response.output_text.delta"]
    assert "".join(deltas) == final.output_text
    if reply.finish_reason:
        assert events[-1].type == "response.incomplete"
        assert final.incomplete_details.reason == "max_output_tokens"


CALL = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}


@pytest.mark.parametrize(
    ("items", "complaint"),
    [
        ([], "Missing required parameter: 'input'"),
        ([USER, CALL], "No tool output found for function call c1"),
        ([USER, RESULT], "No tool call found"),
        ([USER, CALL, RESULT, RESULT], "Duplicate tool output"),
        ([USER, CITED, CITED], "Duplicate item"),
        ([USER, REASONING], "without its required following item"),
        ([USER, REASONING, USER, CALL, RESULT], "without its required following item"),
        ([USER, REASONING | {"encrypted_content": None}, CALL, RESULT], "not persisted"),
        ([USER, CALL | {"arguments": {}}, RESULT], "must be a string"),
        ([{"role": "assistant", "content": [{"type": "input_text", "text": ""}]}], "input_text"),
        ([7], "wrong type"),
    ],
)
async def test_responses_refuses_an_invalid_conversation(scripted, sdk, items, complaint):
    scripted.script = ["unspent"]
    with pytest.raises(openai.BadRequestError, match=complaint):
        await sdk.responses.create(model="m", input=items, store=False)
    assert (await sdk.responses.create(model="m", input="hi")).output_text == "unspent"


CHAT_CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "f", "arguments": ""}}],
}
CHAT_RESULT = {"role": "tool", "tool_call_id": "c1", "content": "ok"}


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([], "empty array"),
        ([USER, CHAT_CALL], "have none: c1"),
        ([USER, CHAT_CALL, USER, CHAT_RESULT], "have none: c1"),
        ([USER, CHAT_RESULT], "must answer a preceding message"),
        ([USER, {"role": "assistant"}], "content"),
        ([USER, CHAT_CALL, CHAT_RESULT | {"content": [{"type": "image_url"}]}], "image_url"),
    ],
)
async def test_chat_refuses_an_invalid_conversation(sdk, messages, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        await sdk.chat.completions.create(model="m", messages=messages)

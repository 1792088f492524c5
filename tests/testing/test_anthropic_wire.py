"""The scripted provider's Messages format, as the real SDK reads it."""

import anthropic
import pytest

from perdure.testing import Fault, Reply, ToolCall

HI = {"role": "user", "content": "Hi"}
ASK = {"model": "m", "max_tokens": 9, "messages": [HI]}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
TEXT = {"type": "text", "text": "x"}


@pytest.fixture
async def messages(scripted):
    url = scripted.env["ANTHROPIC_BASE_URL"]
    async with anthropic.AsyncAnthropic(
        base_url=url, api_key="key", max_retries=0, _strict_response_validation=True
    ) as client:
        yield client.messages


async def test_a_stream_adds_up_to_the_whole_and_can_be_sent_back(scripted, messages):
    reply = Reply("Let me look", [ToolCall("f", {"n": 1}, "a")], reasoning="I should look")
    scripted.script = [reply, reply, "Done"]
    async with messages.stream(**ASK) as stream:
        streamed = await stream.get_final_message()
    whole = await messages.create(**ASK)
    content = whole.to_dict()["content"]
    assert streamed.to_dict(exclude_none=True)["content"] == content
    assert streamed.stop_reason == whole.stop_reason == "tool_use"
    result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    turns = [HI, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    await messages.create(**ASK | {"messages": turns}, system="Be brief")
    last = scripted.requests[-1]
    assert (last.instructions, last.user_texts, last.tool_results) == ("Be brief", ["Hi"], ["ok"])


async def test_overload_before_and_inside_a_stream(scripted, messages):
    scripted.script = [Fault(529), Reply("a", fault=Fault(529))]
    with pytest.raises(anthropic.OverloadedError):
        await messages.create(**ASK)
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        [event async for event in await messages.create(**ASK, stream=True)]


@pytest.mark.parametrize(
    ("blocks", "reason"),
    [
        ([], "non-empty"),
        ([TEXT | {"text": " "}], "non-whitespace"),
        ([USE], "immediately after"),
        ([USE | {"id": "a.b"}], "should match"),
        ([USE | {"type": "server_tool_use"}], "without a result"),
        ([{"type": "thinking", "thinking": "x", "signature": ""}, TEXT], "signature"),
        ([TEXT | {"cache_control": {"type": "ephemeral"}}] * 5, "maximum of 4"),
        ([TEXT | {"id": "x"}], "Extra inputs"),
    ],
)
async def test_invalid_turns_are_rejected(messages, blocks, reason):
    turns = [HI, {"role": "assistant", "content": blocks}, HI]
    with pytest.raises(anthropic.BadRequestError, match=reason):
        await messages.create(**ASK | {"messages": turns})

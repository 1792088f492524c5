"""Runs against real endpoints. What they check holds for a very small model too."""

import os

import pytest

from perdure import Content, Message, RunError, tool
from support import agent, assert_folds_to, collect, events, read_until

STORY = "Write a very long story about a lighthouse."
# The default leaves a reasoning model room to think. A model on a CPU needs less.
LIMIT = {"max_tokens": int(os.environ.get("PERDURE_LIVE_MAX_TOKENS", "2000"))}


@pytest.fixture
async def live(rig, model):
    @tool
    def secret_word() -> str:
        """Get the secret word."""
        return "marmalade"

    plain = agent(model=model, instructions="You are a helpful assistant.")
    async with rig.worker(plain, agent(secret_word, name="tools", model=model)):
        yield rig.client


async def test_the_stream_folds_to_the_answer(live):
    stream = live.agent("agent").run("What is the capital of France?", stream=True, options=LIMIT)
    updates = await collect(stream)
    response = await stream.get_final_response()
    assert "Paris" in response.text
    assert_folds_to(updates, response)
    assert not events(updates, "retry")


async def test_usage_is_counted(live):
    usage = (await live.agent("agent").run("Say hello.", options=LIMIT)).usage
    if not usage.total_token_count:
        pytest.skip("the server reported no usage")
    assert min(usage.input_token_count, usage.output_token_count) > 0


async def test_a_session_remembers(live, rig):
    served = live.agent("agent")
    await served.run("My name is Zelda.", session=rig.task_queue, options=LIMIT)
    response = await served.run("What is my name?", session=rig.task_queue, options=LIMIT)
    assert "Zelda" in response.text


async def test_a_length_stop_is_reported(live):
    response = await live.agent("agent").run(STORY, options={"max_tokens": 16})
    assert response.finish_reason == "length"


async def test_a_tool_is_called_and_its_result_is_read(live):
    options = {**LIMIT, "tool_choice": "required"}
    response = await live.agent("tools").run("Get the secret word, and say it.", options=options)
    if not any(message.calls for message in response.messages):
        pytest.skip("the model made no tool call")
    assert "marmalade" in response.answer.lower()


async def test_a_past_call_and_its_result_are_accepted(live):
    history = [
        Message("user", "Get the secret word, and say it."),
        Message("assistant", Content.from_function_call("call_1", "secret_word")),
        Message("tool", Content.from_function_result("call_1", "marmalade")),
        Message("user", "Thank you. What was the word?"),
    ]
    assert (await live.agent("tools").run(history, options=LIMIT)).answer


async def test_an_interrupting_message_is_answered(live):
    run = await live.agent("agent").start(STORY, options=LIMIT)
    await read_until(run.stream(), lambda update: update.role == "assistant" and update.text)
    await run.inject("Stop. What is the capital of France?", mode="interrupt")
    assert "Paris" in (await run.result()).answer


async def test_an_unknown_model_fails_without_retries(live, model):
    unknown = f"{model.partition(':')[0]}:no-such-model"
    with pytest.raises(RunError) as caught:
        await live.agent("agent").run("Hi", options={"model": unknown})
    assert caught.value.kind == "invalid_input"

"""Runs against real endpoints. What they check holds for a very small model too."""

import asyncio

import pytest
from llama_server import CONTEXT_WINDOW

from perdure import Content, Message, Middleware, RunError, tool
from support import agent, assert_folds_to, collect, events, read_until

INSTRUCTIONS = "You are a helpful assistant."
FRANCE = "What is the capital of France?"
ITALY = "What is the capital of Italy?"
STORY = "Write a very long story about a lighthouse."
# Vendors refuse it because it is damaged, and the local server because its model reads only text.
BAD_IMAGE = Content.from_data(b"\x89PNG\r\n\x1a\n" + b"damaged" * 9, "image/png")


def past_lookups():
    """Earlier turns with tool calls. The small model calls a tool only after such examples."""
    for order, city in [("31", "Oslo"), ("5", "Lima"), ("62", "Cairo")]:
        id, place = f"call_{order}", f"Order {order} is in {city}."
        yield Message("user", f"Where is order {order}?")
        yield Message(
            "assistant", Content.from_function_call(id, "find", arguments={"order": order})
        )
        yield Message("tool", Content.from_function_result(id, place))
        yield Message("assistant", place)


def filler(share):
    """Text that fills about this share of the local model's context window."""
    return "The sea is calm. " * int(CONTEXT_WINDOW * share / 5)


class Midway(Middleware):
    """Acts once, at the first text of an answer, so that a test needn't race the model."""

    def __init__(self, action):
        self._action, self._is_done = action, False

    async def model(self, ctx, request, call_next):
        async for update in call_next(request):
            yield update
            if update.text and not self._is_done:
                self._is_done = True
                await self._action(ctx)


@pytest.fixture
def serve(rig, model, options):
    async def serve(*tools, **settings):
        settings |= {"model": model, "instructions": INSTRUCTIONS, "default_options": options}
        return await rig.serve([], agent(*tools, **settings))

    return serve


@pytest.fixture
def local(llama):
    return llama or pytest.skip("only the local server can be killed, or overflowed cheaply")


async def test_the_stream_folds_to_the_answer(serve):
    stream = (await serve()).run(FRANCE, stream=True)
    updates = await collect(stream)
    response = await stream.get_final_response()
    assert "Paris" in response.text
    assert response.finish_reason == "stop"
    assert_folds_to(updates, response)
    assert not events(updates, "retry")


async def test_usage_is_counted(serve):
    usage = (await (await serve()).run(FRANCE)).usage
    assert usage.input_token_count > 0
    assert usage.output_token_count > 0


async def test_a_length_stop_is_reported(serve):
    response = await (await serve()).run(STORY, options={"max_tokens": 16})
    assert response.finish_reason == "length"


async def test_a_session_remembers(serve, rig):
    served = await serve()
    await served.run("Order 7 is in Toronto.", session=rig.task_queue)
    response = await served.run("In which city is order 7?", session=rig.task_queue)
    assert "Toronto" in response.text


async def test_a_tool_is_called_and_its_result_is_read(serve):
    orders = []

    @tool
    def find(order: str) -> str:
        """Find where an order is."""
        orders.append(order)
        return f"Order {order} is in Toronto."

    served = await serve(find)
    stream = served.run([*past_lookups(), Message("user", "Where is order 7?")], stream=True)
    updates = await collect(stream)
    response = await stream.get_final_response()
    assert orders == ["7"]
    assert "Toronto" in response.answer
    assert_folds_to(updates, response)


@pytest.mark.parametrize("mode", ["steer", "queue", "interrupt"])
async def test_an_injected_message_is_answered(serve, rig, mode):
    async def inject(ctx):
        await rig.client.get_run(ctx.run_id).inject(FRANCE, mode=mode)
        if mode == "interrupt":
            await asyncio.Event().wait()  # Only the interrupt can end this call.

    run = await (await serve(middleware=[Midway(inject)])).start(ITALY)
    assert "Paris" in (await run.result()).answer
    asked = [message.text for message in await run.transcript() if message.role == "user"]
    assert asked == [ITALY, FRANCE]


async def test_a_crowded_session_is_compacted(serve, rig):
    served = await serve(context_window=CONTEXT_WINDOW // 4)
    await served.run(f"{filler(0.25)}{FRANCE}", session=rig.task_queue)
    stream = served.run(ITALY, session=rig.task_queue, stream=True)
    assert events(await collect(stream), "compaction")
    assert "Rome" in (await stream.get_final_response()).answer


async def test_an_overflowing_session_is_compacted(serve, rig, local):
    served = await serve()
    await served.run(f"{filler(0.5)}{FRANCE}", session=rig.task_queue)
    question = f"{filler(0.5)}{ITALY}"
    stream = served.run(question, session=rig.task_queue, stream=True)
    assert events(await collect(stream), "compaction")
    assert "Rome" in (await stream.get_final_response()).answer


async def test_input_that_overflows_alone_fails_clearly(serve, local):
    with pytest.raises(RunError) as caught:
        await (await serve()).run(filler(2))
    assert caught.value.kind == "context_overflow"


async def test_an_answer_that_a_killed_server_cut_is_withdrawn_and_retried(serve, local):
    killer = Midway(lambda ctx: local.kill())
    served = await serve(middleware=[killer], retry={"max_retries": 1000, "backoff": {"max": 0.5}})
    run = await served.start(STORY)
    try:
        await read_until(run.stream(), lambda update: events([update], "retry"))
    finally:
        await local.kill()
        await local.start()
    response = await run.result()
    assert response.answer
    assert [message.role for message in await run.transcript()] == ["user", "assistant"]
    assert_folds_to(await collect(run.stream()), response)


async def test_an_unknown_model_fails_without_retries(serve, model, llama):
    if llama:
        pytest.skip("llama.cpp answers to any model's name")
    with pytest.raises(RunError) as caught:
        await (await serve()).run(
            "Hi", options={"model": f"{model.partition(':')[0]}:no-such-model"}
        )
    assert caught.value.kind == "invalid_input"


async def test_a_refused_image_fails_its_own_turn_and_no_other(serve, rig):
    served = await serve(retry={"max_retries": 1})
    with pytest.raises(RunError, match=r"(?i)image"):
        await served.run(Message("user", [ITALY, BAD_IMAGE]), session=rig.task_queue)
    stream = served.run(FRANCE, session=rig.task_queue, stream=True)
    updates = await collect(stream)
    assert "Paris" in (await stream.get_final_response()).answer
    assert "degraded" in [notice.kind for notice in events(updates, "notice")]


async def test_a_tools_refused_image_is_left_out_and_the_run_goes_on(serve, model, llama):
    @tool
    def find(order: str) -> list[Content]:
        """Find where an order is."""
        return [Content.from_text(f"Order {order} is in Toronto."), BAD_IMAGE]

    served = await serve(find, retry={"max_retries": 1})
    stream = served.run([*past_lookups(), Message("user", "Where is order 7?")], stream=True)
    updates = await collect(stream)
    assert "Toronto" in (await stream.get_final_response()).answer
    # On Messages, llama.cpp ignores an image in a tool's result instead of refusing it.
    is_ignored = llama and model.startswith("anthropic:")
    notices = [notice.kind for notice in events(updates, "notice")]
    assert notices.count("degraded") == (0 if is_ignored else 1)

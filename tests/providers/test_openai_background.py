import asyncio

import pytest

from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.providers.errors import ModelError
from perdure.providers.model import BackgroundModel, ModelRequest
from perdure.providers.openai.background import RECONNECTS
from perdure.testing import Fault, Reply, ToolCall

BACKGROUND = {"background": True}
REMOTE_TOOL = {"type": "mcp", "server_label": "shop"}


def stream(talk, token=None, **request):
    messages = [Message("user", "Hi")]
    return talk.model.stream(
        ModelRequest(messages, options=BACKGROUND, continuation_token=token, **request)
    )


async def begin(talk, **request):
    """A response that is held after its first word, with what it has delivered."""
    hold = asyncio.Event()
    talk.server.script = [Reply("one two three", [ToolCall("f", {"a": 1})], hold=hold)]
    updates = stream(talk, **request)
    seen = [await anext(updates), await anext(updates)]
    return talk.server.generations[0], hold, updates, seen


async def rest(updates):
    return [update async for update in updates]


def assert_whole(talk, updates):
    response = Fold(updates).response()
    assert "".join(update.text for update in updates) == response.text == "one two three"
    assert [call.parse_arguments() for call in response.messages[0].calls] == [{"a": 1}]
    assert response.finish_reason == "tool_calls"
    assert response.usage.output_token_count > 0
    assert len(talk.server.requests) == 1


async def test_the_id_comes_first_and_alone(responses, chat):
    generation, hold, updates, seen = await begin(responses)
    assert (seen[0].continuation_token, seen[0].contents) == (generation.id, [])
    assert responses.sent["background"] is responses.sent["store"] is True
    hold.set()
    assert_whole(responses, seen + await rest(updates))
    assert isinstance(responses.model, BackgroundModel)
    assert not isinstance(chat.model, BackgroundModel)


@pytest.mark.parametrize("fault", ["cut", "truncate"])
async def test_a_broken_stream_goes_on_from_its_cursor(responses, server, fault):
    response = await responses.ask(Reply("one two", fault=fault), options=BACKGROUND)
    (generation,) = server.generations
    assert (response.text, generation.cursors, generation.polls) == ("one two", [5], 0)


async def test_polling_takes_over_from_connections_that_keep_breaking(responses, server):
    generation, hold, updates, seen = await begin(responses)
    reading = asyncio.create_task(rest(updates))
    for count in range(RECONNECTS + 1):
        await server.wait_for(lambda count=count: len(generation.cursors) == count)
        generation.drop()
    await server.wait_for(lambda: generation.polls)
    hold.set()
    assert_whole(responses, seen + await reading)
    assert len(generation.cursors) == RECONNECTS


async def test_an_expired_stream_is_polled_for_the_rest(responses, server):
    generation, hold, updates, seen = await begin(responses)
    generation.expired = True
    generation.drop()
    reading = asyncio.create_task(rest(updates))
    await server.wait_for(lambda: generation.polls)
    hold.set()
    assert_whole(responses, seen + await reading)


@pytest.mark.parametrize("expired", [False, True])
async def test_a_token_delivers_its_response_from_the_beginning(responses, expired):
    generation, hold, updates, _ = await begin(responses)
    await updates.aclose()
    generation.expired = expired
    hold.set()
    assert_whole(responses, await rest(stream(responses, generation.id)))
    assert (generation.cursors, bool(generation.polls)) == ([None], expired)


async def test_an_outage_is_safe_to_resume_even_with_side_effects(responses):
    generation, _, updates, _ = await begin(responses, tools=[REMOTE_TOOL])
    generation.outage = Fault(503, message=f"no upstream for {responses.key}")
    generation.drop()
    with pytest.raises(ModelError) as caught:
        await rest(updates)
    error = caught.value
    assert (error.resumable, error.replay_safety, error.suggested) == (True, "safe", True)
    assert responses.key not in error.message


async def test_a_failed_response_is_not_resumable(responses):
    error = await responses.fail(Reply("a", fault=Fault(500, message="oops")), options=BACKGROUND)
    assert (error.resumable, error.suggested) == (False, True)
    assert "oops" in error.message


async def test_a_refused_request_is_not_resumable(responses):
    error = await responses.fail(Fault(429), options=BACKGROUND)
    assert (error.kind, error.resumable) == ("rate_limit", False)


@pytest.mark.parametrize(("tools", "again"), [([], True), ([REMOTE_TOOL], False)])
async def test_a_vanished_response_is_made_again_only_if_harmless(responses, server, tools, again):
    with pytest.raises(ModelError, match="no longer exists") as caught:
        await rest(stream(responses, "resp_gone", tools=tools))
    assert (caught.value.resumable, caught.value.suggested) == (False, again)
    assert server.requests == []


async def test_cancelling_ends_the_response(responses):
    generation, _, updates, _ = await begin(responses)
    await responses.model.cancel(generation.id)
    assert generation.status == "cancelled"
    with pytest.raises(ModelError, match="cancelled") as caught:
        await rest(updates)
    assert not caught.value.resumable


async def test_cancelling_fails_only_if_the_response_may_go_on(responses, server):
    await responses.ask("Done", options=BACKGROUND)
    (generation,) = server.generations
    await responses.model.cancel(generation.id)
    await responses.model.cancel("resp_gone")
    assert generation.status == "completed"
    generation.outage = Fault(500)
    with pytest.raises(ModelError, match="500"):
        await responses.model.cancel(generation.id)

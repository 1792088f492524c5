"""The deltas of one read become one update, and a crowded process reads less often."""

import asyncio
from contextlib import aclosing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers import crowding
from perdure.providers.anthropic.stream import MessagesParser
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest
from perdure.providers.openai.chat_stream import ChatParser
from perdure.providers.openai.responses_stream import ResponsesParser
from perdure.testing import Raw, Reply
from perdure.testing.wire import sse


def chat_delta(text, key="content", **fields):
    return {"choices": [{"delta": {key: text}}], **fields}


def item_delta(text, kind="output_text", item="a", **fields):
    return {"type": f"response.{kind}.delta", "item_id": item, "delta": text, **fields}


def block_delta(text, index=0, kind="text"):
    delta = {"type": f"{kind}_delta", kind: text}
    return {"type": "content_block_delta", "index": index, "delta": delta}


def block_start(index, kind):
    return {"type": "content_block_start", "index": index, "content_block": {"type": kind}}


# Each API's parser, its first events, its kinds of delta, and its last event.
APIS = {
    "chat": (
        ChatParser,
        [],
        [
            chat_delta,
            lambda text: chat_delta(text, "reasoning_content"),
            lambda text: chat_delta(text, "refusal"),
            lambda text: chat_delta(text, usage={"completion_tokens": len(text) + 1}),
            lambda text: chat_delta(text, citations=["https://example.com"]),
        ],
        {"choices": [{"delta": {"content": "."}, "finish_reason": "stop"}]},
    ),
    "responses": (
        ResponsesParser,
        [item_delta("So")],
        [
            item_delta,
            lambda text: item_delta(text, "refusal"),
            lambda text: item_delta(text, "reasoning_summary_text", "b", summary_index=0),
            lambda text: item_delta(text, "reasoning_summary_text", "b", summary_index=1),
        ],
        {"type": "response.completed", "response": {}},
    ),
    "anthropic": (
        MessagesParser,
        [block_start(0, "text"), block_start(1, "text"), block_start(2, "thinking")],
        [
            block_delta,
            lambda text: block_delta(text, 1),
            lambda text: block_delta(text, 2, "thinking"),
            lambda text: block_delta(text, 2, "signature"),
        ],
        {"type": "message_stop"},
    ),
}


def folded(parser, events):
    updates = [AgentResponseUpdate(contents=parser.feed(event)) for event in events]
    return Fold([*updates, parser.finish()]).response()


@pytest.mark.parametrize("api", APIS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["", "a", "é b", "\ud83d"]))))
def test_joining_changes_no_answer(api, pieces):
    parser, first, kinds, last = APIS[api]
    events = [*first, *(kinds[kind % len(kinds)](text) for kind, text in pieces), last]
    read = [sse(event).decode().partition("data: ")[2] for event in events]
    assert folded(parser("o"), parser("o").joined(read)) == folded(parser("o"), read)


@pytest.fixture(params=["responses", "chat", "claude"])
def native(request):
    return request.getfixturevalue(request.param)


async def test_the_deltas_of_one_read_are_one_update(native):
    _, first, (delta, *_), last = APIS[native.adapter.api]
    events = [*first, *map(delta, ["Hel", "lo ", "you"]), last]
    await native.ask(Raw([b"".join(map(sse, events))]))
    assert next(update.text for update in native.updates if update.text).endswith("Hello you")


async def test_the_text_before_a_garbled_event_is_passed_on(chat):
    chat.server.script = [Raw([sse(chat_delta("a")) + sse(chat_delta("b")) + b"data: {\n\n"])]
    async with aclosing(chat.model.stream(ModelRequest([Message("user", "Hi")]))) as updates:
        assert (await anext(updates)).text == "ab"
        with pytest.raises(ModelError, match="garbled"):
            await anext(updates)


@pytest.fixture
def pauses(monkeypatch):
    """The connections that were paused, once for each pause that has ended."""
    ended, resume = [], crowding._resume
    monkeypatch.setattr(crowding, "_resume", lambda one: (ended.append(one), resume(one)))
    return ended


@pytest.mark.parametrize(("crowd", "is_paced"), [(1, False), (0, True)])
async def test_reads_are_spaced_out_only_in_a_crowd(native, timings, pauses, crowd, is_paced):
    timings.crowded_streams = len(crowding._open_streams) + crowd
    hold, said = asyncio.Event(), []
    native.server.script = [Reply(["Hel", "lo"], hold=hold)]
    async for update in native.model.stream(ModelRequest([Message("user", "Hi")])):
        said.append(update.text)
        hold.set()
    assert ("".join(said), bool(pauses)) == ("Hello", is_paced)


@pytest.mark.parametrize(("streams", "end"), [(61, 1.06), (200, 1.08), (250, 1.1), (5000, 1.1)])
@pytest.mark.parametrize("now", [1.001, 1.019])
def test_pauses_end_together_and_grow_with_the_crowd_up_to_a_limit(streams, now, end):
    assert now + crowding.pause_for(streams, now) == pytest.approx(end)


async def test_what_came_before_a_break_in_a_pause_is_not_lost(native, timings):
    timings.crowded_streams, hold, said = 0, asyncio.Event(), []
    native.server.script = [Reply(["Hel", "lo"], hold=hold, fault="cut")]
    with pytest.raises(ModelError, match="connection"):
        async for update in native.model.stream(ModelRequest([Message("user", "Hi")])):
            said.append(update.text)
            hold.set()
    assert "".join(said) == "Hello"

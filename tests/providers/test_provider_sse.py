import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.providers.failures import ErrorClassifier
from perdure.providers.openai.chat_stream import ChatParser
from perdure.providers.streaming import EventSplitter, read_updates

LINES = ["\ufeffdata: a\u2028\x85\x0bé", "", ": ping", "", "retry: 5", "", "data:b", "data: c", ""]


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["\n", "\r", "\r\n"]), st.lists(st.integers(0, 70)))
def test_events_do_not_depend_on_chunking(newline, cuts):
    body = newline.join([*LINES, "event: e", "data: last"]).encode()
    edges = [0, *sorted(cuts), None]
    splitter = EventSplitter()
    events = [
        e for i in range(len(edges) - 1) for e in splitter.feed(body[edges[i] : edges[i + 1]])
    ]
    assert events + splitter.close() == ["a\u2028\x85\x0bé", "b\nc", "last"]


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr("perdure.providers.streaming.MAX_EVENT_BYTES", 10)
    with pytest.raises(ValueError, match="larger than"):
        EventSplitter().feed(b"data: 0123456789")


async def test_a_body_left_open_after_its_terminal_event_does_not_hang():
    async def body():
        yield b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n'
        await asyncio.Event().wait()

    updates = [u async for u in read_updates(body(), ChatParser("o"), ErrorClassifier("m"), 300)]
    assert [(u.text, u.finish_reason) for u in updates] == [("Hi", None), ("", "stop")]

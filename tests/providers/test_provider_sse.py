import asyncio

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier
from perdure.providers.openai.chat_stream import ChatParser
from perdure.providers.streaming import _reads, read_updates
from perdure.testing import Raw

LINES = ["\ufeffdata: a\u2028\x85\x0bé", "", ": ping", "", "retry: 5", "", "data:b", "data: c", ""]
SAID = b'data: {"choices": [{"delta": {"content": "H\xc3\xa9"}}]}\n\ndata: [DONE]\n\n'


def response(*chunks, stays_open=False):
    async def body():
        for chunk in chunks:
            yield chunk
        if stays_open:
            await asyncio.Event().wait()

    return httpx2.Response(200, content=body(), request=httpx2.Request("POST", "http://m.invalid"))


def reads(*chunks, **settings):
    return _reads(response(*chunks, **settings), ErrorClassifier("m"), 300, None)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["\n", "\r", "\r\n"]), st.lists(st.integers(0, 70)))
async def test_events_do_not_depend_on_chunking(newline, cuts):
    body = newline.join([*LINES, "event: e", "data: last"]).encode()
    edges = [0, *sorted(cuts), None]
    chunks = [body[edges[i] : edges[i + 1]] for i in range(len(edges) - 1)]
    events = [event async for read in reads(*chunks) for event in read]
    assert events == ["a\u2028\x85\x0bé", "b\nc", "last"]


async def test_the_events_of_one_read_come_together_and_wait_for_no_other():
    chunks = [b"data: a\n\ndata: b\n\n", b"data: c\n\n", b"data: d\n\ndata: e"]
    stream = reads(*chunks, stays_open=True)
    assert [await anext(stream) for _ in chunks] == [["a", "b"], ["c"], ["d"]]
    await stream.aclose()


async def test_a_read_that_ends_inside_an_event_gives_its_whole_events_together():
    stream = reads(b"data: a\n\ndata: b\n\ndata: c", b"c\n\n", stays_open=True)
    assert [await anext(stream), await anext(stream)] == [["a", "b"], ["cc"]]
    await stream.aclose()


async def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr("perdure.providers.streaming.MAX_EVENT_BYTES", 10)
    with pytest.raises(ModelError, match="exceeded the 10 byte limit"):
        await anext(reads(b"data: 0123456789", stays_open=True))


async def test_a_body_left_open_after_its_terminal_event_does_not_hang():
    body = response(SAID, stays_open=True)
    updates = [u async for u in read_updates(body, ChatParser("o"), ErrorClassifier("m"), 300)]
    assert [(u.text, u.finish_reason) for u in updates] == [("Hé", None), ("", "stop")]


@pytest.mark.parametrize("label", ["application/json", "text/plain; charset=latin-1"])
async def test_a_stream_is_read_whatever_its_content_type(chat, label):
    assert (await chat.ask(Raw([SAID], headers={"content-type": label}))).text == "Hé"

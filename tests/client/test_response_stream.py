"""ResponseStream's rules, over a source of the updates "a" and "b"."""

import asyncio

import pytest

from perdure import (
    AgentResponse,
    AgentResponseUpdate,
    Message,
    PerdureError,
    ResponseStream,
    RunError,
)


class Blocked(Exception):
    pass


def update(text):
    return AgentResponseUpdate.from_message(Message("assistant", text, message_id="m"))


def response(text):
    return AgentResponse(messages=[Message("assistant", text)])


def stream_of(*items, log=None):
    """An exception among the items is raised, and an event is waited for."""
    log = [] if log is None else log

    async def source():
        try:
            for item in items or "ab":
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, asyncio.Event):
                    await item.wait()
                log.append(f"read {item}")
                yield update(item)
        finally:
            log.append("closed")

    async def result():
        log.append("result")
        return response("ab")

    return ResponseStream(source(), result)


def blocking(text):
    def gate(value):
        if text in value.text:
            raise Blocked

    return gate


def upper(value):
    return update(value.text.upper())


def to_updates(result):
    return [AgentResponseUpdate.from_message(message) for message in result.messages]


async def texts(stream):
    return [item.text async for item in stream]


async def delivered_before(error, stream):
    """Also checks that the error stays, however the stream is asked."""
    seen = []
    with pytest.raises(error) as first:
        async for item in stream:
            seen.append(item.text)
    for ask in (stream.get_final_response, stream.__anext__, stream.get_final_response):
        with pytest.raises(error) as again:
            await ask()
        assert again.value is first.value
        await stream.close()
    return seen


async def test_it_is_lazy_and_reads_once():
    log = []
    stream = stream_of(log=log)
    assert log == []
    assert (await anext(stream)).text == "a"
    first, second = await asyncio.gather(stream.get_final_response(), stream.get_final_response())
    assert first is second and first.text == "ab"
    assert await texts(stream) == []
    assert log == ["read a", "read b", "closed", "result"]


async def test_hooks_run_in_order_and_iteration_alone_finalizes():
    log = []

    def hook(name):
        async def note(value):
            log.append(name)

        return note

    stream = (
        stream_of("a", log=log)
        .with_result_gate(hook("result after"))
        .with_result_transform(hook("result transform"))
        .with_result_gate(hook("result before"), phase="before_transform")
        .with_update_gate(hook("after"))
        .with_update_transform(hook("transform"))
        .with_update_gate(hook("before"), phase="before_transform")
    )
    async for item in stream:
        log.append(f"got {item.text}")
    expected = ["read a", "before", "transform", "after", "got a", "closed", "result"]
    expected += ["result before", "result transform", "result after"]
    assert log == expected
    assert (await stream.get_final_response()).text == "ab"
    assert log == expected


async def test_an_update_transform_leaves_the_response_alone():
    stream = stream_of().with_update_transform(upper)
    assert await texts(stream) == ["A", "B"]
    assert (await stream.get_final_response()).text == "ab"


async def test_a_result_transform_leaves_live_updates_alone():
    stream = stream_of().with_result_transform(lambda _: response("new"))
    assert await texts(stream) == ["a", "b"]
    assert (await stream.get_final_response()).text == "new"


@pytest.mark.parametrize(("phase", "text"), [("before_transform", "b"), ("after_transform", "B")])
async def test_blocked_text_is_never_returned(phase, text):
    log = []
    stream = stream_of(log=log).with_update_transform(upper)
    stream.with_update_gate(blocking(text), phase=phase)
    with pytest.raises(Blocked):
        await stream.get_final_response()
    assert log == ["read a", "read b", "closed"]
    assert await delivered_before(Blocked, stream) == []


@pytest.mark.parametrize(
    ("make", "error", "live"),
    [
        (lambda: stream_of().with_update_gate(blocking("b")), Blocked, ["a"]),
        (lambda: stream_of().with_result_gate(blocking("ab")), Blocked, ["a", "b"]),
        (lambda: stream_of().with_update_gate(lambda _: False), TypeError, []),
        (lambda: stream_of().with_result_gate(lambda _: True), TypeError, ["a", "b"]),
        (lambda: stream_of().with_update_transform(lambda _: "text"), TypeError, []),
        (lambda: stream_of("a", RunError("provider", "down")), RunError, ["a"]),
    ],
)
async def test_an_error_stays_and_a_buffered_stream_releases_nothing(make, error, live):
    assert await delivered_before(error, make()) == live
    assert await delivered_before(error, make().buffer_updates()) == []


async def test_a_buffered_stream_releases_after_the_result_has_passed():
    log = []
    stream = stream_of(log=log).buffer_updates().with_result_transform(lambda _: None)
    assert (await anext(stream)).text == "a"
    assert log == ["read a", "read b", "closed", "result"]
    assert await texts(stream) == ["b"]


async def test_a_replaced_result_needs_new_updates_which_pass_only_the_after_gates():
    def replaced(**buffering):
        stream = stream_of().with_result_transform(lambda _: response("new"))
        return stream.buffer_updates(**buffering)

    assert await delivered_before(RuntimeError, replaced()) == []
    stream = replaced(result_to_updates=to_updates).with_update_transform(upper)
    stream.with_update_gate(blocking("new"), phase="before_transform")
    assert await texts(stream) == ["new"]
    stream = replaced(result_to_updates=to_updates).with_update_gate(blocking("new"))
    assert await delivered_before(Blocked, stream) == []


async def test_a_closed_stream_gives_the_whole_response():
    log = []
    async with stream_of(log=log) as stream:
        await anext(stream)
    await stream.close()
    assert log == ["read a", "closed"]
    assert await texts(stream) == []
    assert (await stream.get_final_response()).text == "ab"


@pytest.mark.parametrize("reads", [0, 1])
async def test_closing_gets_nothing_past_a_gate(reads):
    by_update = stream_of().with_update_gate(blocking("b"))
    by_result = stream_of().with_result_gate(blocking("b"))
    for stream in (by_update, by_result):
        for _ in range(reads):
            await anext(stream)
        await stream.close()
    with pytest.raises(PerdureError, match="closed before its update gates"):
        await by_update.get_final_response()
    with pytest.raises(Blocked):
        await by_result.get_final_response()


async def test_a_cancelled_read_is_not_mistaken_for_the_end():
    log = []
    stream = stream_of("a", asyncio.Event(), log=log)
    await anext(stream)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(stream), 0.01)
    assert log == ["read a", "closed"]
    with pytest.raises(PerdureError, match="read was cancelled"):
        await anext(stream)


async def test_a_failed_cleanup_hides_no_error():
    async def source():
        try:
            yield update("a")
        finally:
            raise OSError("cleanup")

    gated = ResponseStream(source(), None).with_update_gate(blocking("a"))
    assert await delivered_before(Blocked, gated) == []
    with pytest.raises(Blocked):
        async with ResponseStream(source(), None) as stream:
            await anext(stream)
            raise Blocked
    with pytest.raises(OSError, match="cleanup"):
        async with ResponseStream(source(), None) as stream:
            await anext(stream)


async def test_what_may_be_added_after_the_first_read():
    plain, gated = stream_of(), stream_of().with_result_gate(blocking("x"))
    await anext(plain), await anext(gated)
    for late in (
        lambda: plain.with_update_gate(print),
        lambda: plain.with_result_gate(print),
        plain.buffer_updates,
        lambda: gated.with_update_transform(upper),
        lambda: gated.with_result_transform(print),
    ):
        with pytest.raises(RuntimeError, match="before the stream's first read"):
            late()
    assert await texts(plain.with_update_transform(upper)) == ["B"]
    assert await texts(gated) == ["b"]


def test_a_misspelt_phase_is_refused():
    with pytest.raises(ValueError, match="not 'before'"):
        stream_of().with_update_gate(print, phase="before")

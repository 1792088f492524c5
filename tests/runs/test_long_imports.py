"""A long conversation is handled a slice at a time, so that the worker's other runs go on."""

import asyncio
import gc
import threading
import weakref
from collections import Counter

import pytest

from perdure import Content, Message
from perdure.pacing import SLICE, SLICE_BYTES, release_in_slices, rough_size
from perdure.providers import fitting
from perdure.store.bodies import Bodies
from perdure.store.transcript_cache import VISIBLE_BYTES, Transcripts
from perdure.store.transcripts import Transcript
from perdure.store.uploads import Batch


@pytest.mark.slow
async def test_no_turn_of_the_loop_handles_more_than_a_slice(rig, monkeypatch):
    turn, calls = 0, Counter()

    async def count_turns():
        nonlocal turn
        while True:
            await asyncio.sleep(0)
            turn += 1

    def watch(owner, name):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            if threading.current_thread() is threading.main_thread():
                calls[name, turn] += 1
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    watch(Transcript, "append")
    watch(Bodies, "encode")
    watch(Bodies, "decode")
    watch(fitting, "_message")
    history = [Message(("user", "assistant")[n % 2], f"Line {n}") for n in range(6 * SLICE)]
    handle = await rig.serve(["Done"])
    counting = asyncio.create_task(count_turns())
    try:
        await handle.add_messages(history, session=rig.task_queue)
        # The fork is a new conversation, so the worker loads all of it from the store.
        response = await handle.run("Go on", fork_from={"id": rig.task_queue})
    finally:
        counting.cancel()
    assert response.text == "Done"
    assert len(rig.provider.requests[-1].user_texts) == 3 * SLICE + 1
    assert sum(count for (name, _), count in calls.items() if name == "append") > 12 * SLICE
    # The end of one loop and the start of the next can share a turn.
    assert max(calls.values()) <= 2 * SLICE + 10


def test_collections_skip_a_transcripts_messages_which_are_freed_all_the_same():
    call = Content.from_function_call("c", "find", {"rows": [{"tags": ["a"]}]})
    json, transcript = Message("assistant", ["Hi", call]).to_json(), Transcript()
    gc.collect()
    before = len(gc.get_objects())
    for n in range(SLICE):
        transcript.append(str(n), "run", n, Message.model_validate_json(json), len(json))
    assert len(gc.get_objects()) - before < SLICE
    assert transcript.window[0].to_json() == json
    held = weakref.ref(transcript.window[0].contents[1])
    del transcript
    assert held() is None


async def test_short_transcripts_are_hidden_only_once_the_cache_holds_many():
    cache, transcripts, size = Transcripts(None, None), [], SLICE_BYTES // 2
    for n in range(100):
        transcripts.append(transcript := Transcript())
        transcript.append("id", "run", 1, Message("user", "Hi"), size)
        cache.keep(str(n), transcript)
    visible = [each for each in transcripts if gc.is_tracked(each.messages[0])]
    assert visible == transcripts[: VISIBLE_BYTES // transcript.size]


async def test_released_messages_are_freed_a_slice_at_a_time():
    messages = [Message("user", "Hi") for _ in range(3 * SLICE)]
    held = [weakref.ref(message) for message in messages]
    release_in_slices(messages)
    for left in (2 * SLICE, SLICE, 0):
        assert sum(message() is not None for message in held) == left
        await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("value", "is_large"),
    [
        ([Message("user", "Hi")] * 10, False),
        (Message("user", "x" * SLICE_BYTES), True),
        (Message("user", "Hi", additional_properties={"a": {"x" * SLICE_BYTES: 1}}), True),
        ([{"role": "user", "content": ""}] * 10_000, True),
        ([10**4000] * 20, True),
    ],
)
def test_rough_size(value, is_large):
    assert (rough_size(value) > SLICE_BYTES) is is_large


@pytest.mark.parametrize(("length", "conversions"), [(10, 0), (1_800_000, 1)])
async def test_input_is_converted_at_most_once_to_be_stored(rig, monkeypatch, length, conversions):
    handle, made, paced_json = await rig.serve([]), [], Batch.paced_json
    monkeypatch.setattr(Batch, "paced_json", lambda batch: made.append(1) or paced_json(batch))
    run = await handle.add_messages("x" * length, session=rig.task_queue)
    assert len(made) == conversions
    assert [len(message.text) for message in await run.transcript()] == [length]

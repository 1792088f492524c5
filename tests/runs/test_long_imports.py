"""A long conversation is handled a slice at a time, so that the worker's other runs go on."""

import asyncio
import threading
from collections import Counter

import pytest

from perdure import Message
from perdure.pacing import SLICE
from perdure.providers import fitting
from perdure.store.bodies import Bodies
from perdure.store.transcripts import Transcript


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

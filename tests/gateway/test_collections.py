"""What the gateway keeps out of garbage collections, which stall all of its requests."""

import asyncio
import gc
import threading
import weakref

import pytest

from perdure.gateway.openai.posted import read_items
from perdure.pacing import SLICE, LazyImport


def test_collections_skip_a_long_posted_history_which_is_freed_all_the_same():
    lines = [f"Line {n}" for n in range(3 * SLICE + 1)]
    messages = read_items({"role": "user", "content": line} for line in lines)
    assert [message.text for message in messages] == lines
    assert sum(map(gc.is_tracked, messages)) == SLICE
    held = weakref.ref(messages[-1].contents[0])
    del messages
    assert held() is None


@pytest.mark.parametrize("freezes", [False, True])
async def test_a_lazy_import_runs_in_a_thread_and_freezes_once_if_allowed(monkeypatch, freezes):
    frozen = []
    monkeypatch.setattr(gc, "freeze", lambda: frozen.append(True))
    monkeypatch.setattr(LazyImport, "freezes", freezes)
    load = LazyImport(lambda: [threading.current_thread()])
    await asyncio.gather(load(), load())
    loaded = await load()
    assert loaded != [threading.current_thread()]
    assert await load() is loaded
    assert len(frozen) == freezes

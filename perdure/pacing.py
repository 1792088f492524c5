"""Keeping work that grows with a conversation from holding up the event loop.

All of a worker's runs share that loop. Small work, which is nearly all, runs as if it were inline.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

SLICE = 100
"""How many messages are handled in one turn of the loop."""
SLICE_BYTES = 64_000
"""How much JSON is parsed or scanned in one turn."""


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items, and let other tasks run after each slice of them."""
    for number, item in enumerate(items):
        if number and not number % SLICE:
            await asyncio.sleep(0)
        yield item


async def off_loop(work: Callable[[], T], *, messages: int = 0, size: int = 0) -> T:
    """Do work on these many `messages`, or on JSON of this `size`, in a thread if it is large.

    The thread goes on after a cancel, so the work must change nothing that another task relies on.
    """
    if messages <= SLICE and size <= SLICE_BYTES:
        return work()
    return await asyncio.to_thread(work)

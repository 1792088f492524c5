"""Keeping work that grows with a conversation from holding up the event loop.

All of a worker's runs share that loop. Small work, which is nearly all, runs as if it were inline.
"""

import asyncio
import ctypes
import gc
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from itertools import islice
from typing import Generic, TypeVar

from pydantic import BaseModel

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

SLICE = 100
"""How many messages are handled in one turn of the loop."""
SLICE_BYTES = 64_000
"""How much JSON is parsed or scanned in one turn."""
VALUE_BYTES = 8
"""What `rough_size` counts for each value, beside its text."""

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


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


class LazyImport(Generic[T]):
    """Decorates a function that imports a large library, so that it runs once, in a thread."""

    freezes = False
    """Whether garbage collections then skip all that is alive, since an SDK adds 20 ms to each.

    The cycles of work under way are then never freed. So only a program that owns its process, and
    runs no workflows, sets this.
    """

    def __init__(self, load: Callable[[], T]) -> None:
        self._load = load
        self._loaded: list[T] = []

    async def __call__(self) -> T:
        if not self._loaded:
            loaded = await asyncio.to_thread(self._load)
            if self.freezes and not self._loaded:
                gc.freeze()
            self._loaded = [loaded]
        return self._loaded[0]


def release_in_slices(items: list[object]) -> None:
    """Empty the list over several turns of the loop, since freeing many messages takes long."""
    del items[-SLICE:]
    if items:
        asyncio.get_running_loop().call_soon(release_in_slices, items)


def rough_size(value: object) -> int:
    """Estimate the size of a value's JSON without making it. Counting stops past `SLICE_BYTES`."""
    size, waiting = 0, [value]
    while waiting and size + VALUE_BYTES * len(waiting) <= SLICE_BYTES:
        size += VALUE_BYTES
        match item := waiting.pop():
            case str() | bytes() | bytearray():
                size += len(item)
            case None:
                pass
            case int():
                size += item.bit_length() // 3
            case list() | tuple():
                waiting += item
            case BaseModel():
                waiting += [*vars(item).values(), item.model_extra]
            case Mapping():
                waiting += [*item, *item.values()]
    return size + VALUE_BYTES * len(waiting)


def hide_from_collector(*models: BaseModel) -> None:
    """Make garbage collections skip these models and their data, which must be in no cycle.

    A full collection holds the GIL while it visits every container, and a message has about ten.
    Reference counts still free what is hidden. `gc.freeze` can't do this, since it would also keep
    the workflows that are alive at that moment, which only a collection frees.
    """
    level: list[object] = [*models]
    while level := [each for each in level if gc.is_tracked(each) and _is_data(each)]:
        for each in level:
            _untrack(ctypes.py_object(each))
        level = gc.get_referents(*level)


def hidden_list(models: Iterable[M]) -> list[M]:
    """List the models, and hide those past the first slice from the collector as they are made."""
    rest = iter(models)
    listed = list(islice(rest, SLICE))
    while more := list(islice(rest, SLICE)):
        hide_from_collector(*more)
        listed += more
    return listed


def _is_data(value: object) -> bool:
    # Some other types, such as functions, crash the interpreter if they are freed while untracked.
    kind = type(value)
    return kind in (dict, list, set) or BaseModel in kind.__mro__

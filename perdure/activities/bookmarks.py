"""Where readers without a store have stopped, so that their next page doesn't start over."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from perdure.timings import TIMINGS

MAX_BOOKMARKS = 16
Item = dict[str, Any]
Items = AsyncGenerator[Item, None]


@dataclass
class Bookmark:
    """The `item` that a page had no room for, and the `rest`, which holds no transaction open."""

    item: Item
    rest: Items
    text: str = ""
    """The item's JSON, once it is being sent in fragments."""


class Bookmarks:
    """A worker's latest bookmarks, each under the request that would go on from it.

    They only save work. A request that finds none, as on another worker, reads the store again.
    """

    def __init__(self) -> None:
        self._kept: dict[object, tuple[Bookmark, asyncio.TimerHandle]] = {}

    def keep(self, key: object, bookmark: Bookmark) -> None:
        self.take(key)
        if len(self._kept) >= MAX_BOOKMARKS:
            self.take(next(iter(self._kept)))
        expiry = asyncio.get_running_loop().call_later(TIMINGS.bookmark, self.take, key)
        self._kept[key] = (bookmark, expiry)

    def take(self, key: object) -> Bookmark | None:
        if key not in self._kept:
            return None
        bookmark, expiry = self._kept.pop(key)
        expiry.cancel()
        return bookmark

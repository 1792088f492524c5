"""Which cache breakpoints a request has."""

from collections.abc import Mapping, Sequence
from typing import Any

from perdure.providers.anthropic.blocks import Block
from perdure.providers.bodies import Object

MAX_BREAKPOINTS = 4


def plan(
    tools: Sequence[Mapping[str, Any]], blocks: Sequence[Block], cache: object
) -> tuple[set[int], Object | None]:
    """The `id` of each block that keeps its mark, and the mark that follows the prompt's end.

    Marks pile up in a long conversation, and refusing it would end it for good. So the newest win:
    they cover what the older ones did.
    """
    controls = [tool["cache_control"] for tool in tools if tool.get("cache_control")]
    room = MAX_BREAKPOINTS - len(controls)
    kept: list[Block] = []
    for block in reversed(blocks):
        # The API refuses a short-lived mark ahead of a long-lived one.
        fits = _is_long(block.cache) or not any(_is_long(later.cache) for later in kept)
        if block.cache and fits and len(kept) < room:
            kept.append(block)
    marks = set(map(id, kept))
    if cache is False or len(kept) >= room or id(blocks[-1]) in marks:
        return marks, None
    long = cache == "1h" and all(map(_is_long, [*controls, *(block.cache for block in kept)]))
    return marks, {"type": "ephemeral", "ttl": "1h" if long else "5m"}


def _is_long(control: object) -> bool:
    return isinstance(control, Mapping) and control.get("ttl") == "1h"

"""Starting workflows with search attributes, so that lists and erasure find them at once."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.connection import Connection
from perdure.protocol import names
from perdure.protocol.labels import keywords_of

T = TypeVar("T")

UNINDEXED_SECONDS = 60
"""How long after a refusal a client tries search attributes again. A worker may have added them."""


async def start_indexed(
    connection: Connection,
    start: Callable[..., Awaitable[T]],
    agent: str,
    labels: Mapping[str, str],
    *,
    is_running: bool = False,
) -> T:
    """Call `start(search_attributes=...)`, and again with fewer if Temporal doesn't know them.

    Work that begins later has no state yet. Only a run that begins at once `is_running`.
    """
    pairs: list[SearchAttributePair[Any]] = [SearchAttributePair(names.AGENT_ATTRIBUTE, agent)]
    if is_running:
        pairs.append(SearchAttributePair(names.STATE_ATTRIBUTE, "running"))
    choices = []
    if labels:
        choices.append([*pairs, SearchAttributePair(names.LABELS_ATTRIBUTE, keywords_of(labels))])
    if is_tried := time.monotonic() >= connection.unindexed_until:
        choices.append(pairs)
    for choice in choices:
        try:
            return await start(search_attributes=TypedSearchAttributes(choice))
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
    started = await start(search_attributes=TypedSearchAttributes.empty)
    if is_tried:
        connection.unindexed_until = time.monotonic() + UNINDEXED_SECONDS
    return started

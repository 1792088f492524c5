"""Starting work with those of Perdure's search attributes that Temporal knows.

The attributes let lists and erasure find the work at once. A namespace may lack them, and one of
Temporal's servers may not know yet of an attribute that was just registered.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from perdure.protocol import names
from perdure.protocol.labels import keywords_of

T = TypeVar("T")


def attribute_choices(
    agent: str, labels: Mapping[str, str], *, is_running: bool
) -> list[TypedSearchAttributes]:
    """List the attributes to try: with the labels, if there are any, and last without them.

    Work that begins later has no state yet. Only a run that begins at once `is_running`.
    """
    pairs: list[SearchAttributePair[Any]] = [SearchAttributePair(names.AGENT_ATTRIBUTE, agent)]
    if is_running:
        pairs.append(SearchAttributePair(names.STATE_ATTRIBUTE, "running"))
    choices = [pairs]
    if labels:
        keywords = SearchAttributePair(names.LABELS_ATTRIBUTE, keywords_of(labels))
        choices.insert(0, [*pairs, keywords])
    return [TypedSearchAttributes(choice) for choice in choices]


async def start_with_attributes(
    start: Callable[..., Awaitable[T]], choices: Iterable[TypedSearchAttributes]
) -> tuple[T, bool]:
    """Call `start(search_attributes=...)` with the first choice that Temporal takes, or with none.

    Return its result, and whether the work has any attributes.
    """
    for choice in choices:
        try:
            return await start(search_attributes=choice), True
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
    return await start(search_attributes=TypedSearchAttributes.empty), False

"""How a chat's turns ended, which the transcript doesn't say."""

import math
from collections.abc import Callable
from contextlib import aclosing
from itertools import pairwise

from perdure.client.inspector import Inspector
from perdure.client.run import Run
from perdure.gateway.threads.turns import ChatTurn, Notes, TurnEnd, page_id
from perdure.pacing import paced
from perdure.protocol.errors import PerdureError, RunError, failure_of
from perdure.protocol.pages import RunRecord
from perdure.protocol.updates import AgentResponseUpdate

MAX_RUNS_BACK = 20
"""How many runs that left the chat as it was are searched for the one that answered."""


async def ending_of(run: Run) -> TurnEnd | None:
    """Find out how a run that is over ended, if it failed or its answer was cut off."""
    try:
        reason = (await run.result()).finish_reason
    except PerdureError as error:
        if error.kind in ("pruned", "end_unknown"):
            return None
        if not isinstance(error, RunError):
            raise
        return TurnEnd.of(failure_of(error), None)
    return TurnEnd.of(None, reason)


async def earlier_ending(inspector: Inspector, run: Run, turn: ChatTurn) -> TurnEnd | None:
    """Find out how the last turn ended, if the runs since, up to `run`, have added nothing."""
    if not await inspector.describe(run):
        # A client without a store would wait forever for the earlier runs.
        [record] = await inspector.endings_at(run.id, [(turn.last_message, None)])
        return _recorded(record)
    offset = math.inf
    for _ in range(MAX_RUNS_BACK):
        start = await first_update(run, lambda update: update.offset)
        if not (start and start.offset and 1 < start.offset < offset):
            break
        offset = start.offset
        async with aclosing(inspector.runs_of(run.id, start.offset - 1)) as runs:
            run = await anext(runs)
        if await has_written(run, turn):
            return await ending_of(run)
    return None


async def add_unnoted_endings(inspector: Inspector, chat_id: str, turns: list[ChatTurn]) -> None:
    """Read from the store the endings that the gateway could not note with the next message."""
    pairs = [
        (turn, following.question)
        async for turn, following in paced(pairwise(turns))
        if not page_id(following.question) or Notes.of(following.question).is_early
    ]
    places = [(turn.last_message, following.message_id) for turn, following in pairs]
    for (turn, _), record in zip(pairs, await inspector.endings_at(chat_id, places), strict=True):
        turn.ending = _recorded(record)


async def has_written(run: Run, turn: ChatTurn) -> bool:
    """Whether the turn's last message comes from this run, which is over."""
    return bool(await first_update(run, lambda update: update.message_id == turn.last_message))


async def first_update(
    run: Run, matches: Callable[[AgentResponseUpdate], object]
) -> AgentResponseUpdate | None:
    """Wait for the run's first update that matches, or for its end."""
    try:
        async with run.stream() as updates:
            async for update in updates:
                if matches(update):
                    return update
    except PerdureError as error:
        # Without its updates, a run's turns are shown from the transcript.
        if not (isinstance(error, RunError) or error.kind == "pruned"):
            raise
    return None


def _recorded(record: RunRecord | None) -> TurnEnd | None:
    if record is None:
        return None
    return TurnEnd.of(record.status.error, (record.result or {}).get("finish_reason"))

"""What follows a failed model call: compaction, a retry, the next model, or nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

from perdure.agents.retry import decide, may_replay
from perdure.protocol.history import ModelTurn, Outcome
from perdure.protocol.updates import RunEvent
from perdure.providers.errors import ModelError
from perdure.providers.model import Model


async def recover(
    outcome: Outcome,
    error: ModelError,
    turn: ModelTurn,
    retry: Mapping[str, Any],
    fallbacks: Sequence[Model],
) -> RunEvent | None:
    """Note the next move in `outcome`, and return what subscribers should hear of it."""
    if outcome.crowded or error.kind == "limit_exceeded":
        return None
    if (decision := await decide(error, turn.attempt, retry)).retry:
        outcome.retry_in = delay = decision.delay or 0
        return RunEvent(
            type="retry", kind=error.kind, message=error.message, attempt=turn.attempt, delay=delay
        )
    if fallbacks and may_replay(error):
        outcome.again = "fallback"
        message = f"{fallbacks[0].name} takes over, after {error.message}"
        return RunEvent(type="fallback", kind=error.kind, message=message)
    return None

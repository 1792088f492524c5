"""Keeping a model call within the rate limit that all workers share."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from perdure.activities.model.meter import estimated_input
from perdure.activities.model.outcomes import Throttled
from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.activity_io import ModelTurn
from perdure.protocol.requests import DEFAULT_PRIORITY
from perdure.providers.model import ModelRequest
from perdure.store import rate_limits
from perdure.store.database import StoreError


@dataclass
class Throttle:
    """One attempt's use of a rate limit: an estimate before the call, and the truth after it."""

    runtime: Runtime
    turn: ModelTurn
    _admitted: rate_limits.Applicant | None = None

    async def admit(self, model: str, request: ModelRequest) -> Throttled | None:
        """Return the wait if the model has no room for the request now."""
        # A request with a continuation token only fetches an answer that was counted before.
        if not (limit := self.runtime.rate_limits.get(model)) or request.continuation_token:
            return None
        call = rate_limits.Applicant(
            conversation(),
            model,
            self.turn.priority or DEFAULT_PRIORITY,
            self.turn.fairness_key or "",
            estimated_input(request),
        )
        wait = await self.runtime.store.database.write(
            lambda tx: rate_limits.admit(tx, call, limit, time.time()), durable=False
        )
        if wait is None:
            self._admitted = call
            return None
        line = f", as number {wait.ahead + 1} in line" if wait.ahead else ""
        return Throttled(f"the rate limit of {model}{line}", wait.seconds)

    async def settle(self, requests: int, tokens: int) -> None:
        """Count what was really used. The estimate stands if the provider reported nothing."""
        if not (call := self._admitted):
            return
        limit = self.runtime.rate_limits[call.model]
        extra = (requests - 1, tokens - call.tokens if tokens or not requests else 0)
        if limit.seconds_for(*map(abs, extra)):
            with suppress(StoreError):  # The answer is stored, and must not wait for this.
                await self.runtime.store.database.write(
                    lambda tx: rate_limits.correct(tx, call.model, limit, *extra, time.time()),
                    durable=False,
                )


async def leave_line(runtime: Runtime) -> None:
    """Give up the place of a run that ends while it waits, so that nobody waits behind it."""
    if runtime.rate_limits:
        leave = partial(rate_limits.leave, conversation=conversation())
        await runtime.store.database.write(leave, durable=False)

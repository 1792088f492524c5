"""Getting a call through to a run that is busy, or is rolling over."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    TryAgain,
    retry_if_exception_type,
    wait_exponential,
    wait_random_exponential,
)

from perdure.protocol.errors import PerdureError
from perdure.temporal.failures import EXECUTION_GONE, ended, translated
from perdure.timings import TIMINGS

T = TypeVar("T")

FIRST_TRY_SECONDS = 3.0
"""A call that meets a rollover may never be answered, while the next is at once."""
UPDATES_IN_FLIGHT = 8
"""Temporal allows ten for each run, which leaves room for another process."""
_MAY_HAVE_ARRIVED = ("unavailable", "AcceptedUpdateCompletedWorkflow")
_PAUSE = wait_exponential(0.01, max=0.25) + wait_random_exponential(0.01, max=0.25)
"""Half of it is random, so that callers who were turned away together don't return together."""


class EndedInDoubt(PerdureError):
    """The run has ended, and may have taken an earlier try of the call that got no answer."""


class Lane:
    """Calls to one run that take turns, first come first served."""

    def __init__(self, id: str) -> None:
        self._id = id
        self._slots = asyncio.Semaphore(UPDATES_IN_FLIGHT)
        self._answered_at = 0.0
        self._alone = asyncio.Lock()
        self._crowded_until = 0.0
        """Until this monotonic time the calls go one at a time. Temporal has turned one away, and
        each update that it refuses aborts those in flight. A refusal can look like a timeout."""

    async def deliver(
        self,
        call: Callable[[timedelta], Awaitable[T]],
        goes_on: Callable[[], Awaitable[bool]] | None = None,
    ) -> T:
        """Repeat `call` while Temporal turns it away, unless `goes_on` says that the run is over.

        The call is given its timeout, and must be harmless to repeat. Waiting behind calls
        that are being answered costs it no time.
        """
        began, is_alone, is_in_doubt = time.monotonic(), False, False
        reason = f"no answer about {self._id!r}; are Temporal and a worker running?"

        async def try_once(stack: AsyncExitStack) -> T:
            nonlocal is_alone, is_in_doubt, reason
            is_crowded = time.monotonic() < self._crowded_until
            if is_crowded and not is_alone and self._seconds_left(began) > 0:
                is_alone = True
                await stack.enter_async_context(self._alone)
            if (left := self._seconds_left(began)) <= 0:
                raise PerdureError("unavailable", reason)
            patience = FIRST_TRY_SECONDS + time.monotonic() - began
            try:
                with translated(self._id):
                    return await call(timedelta(seconds=max(min(left, patience), 1)))
            except PerdureError as error:
                is_in_doubt = is_in_doubt or error.kind in _MAY_HAVE_ARRIVED
                if error.kind == "unavailable":
                    reason = error.message
                    self._crowded_until = time.monotonic() + TIMINGS.crowded_lane
                elif error.kind not in EXECUTION_GONE:
                    raise
                elif goes_on and not await goes_on():
                    end = ended(self._id)
                    raise (EndedInDoubt(end.kind, end.message) if is_in_doubt else end) from None
                raise TryAgain from error

        retrying = AsyncRetrying(retry=retry_if_exception_type(TryAgain), wait=_PAUSE)
        async with self._slots, AsyncExitStack() as stack:
            answer: T = await retrying(try_once, stack)
            self._answered_at = time.monotonic()
        return answer

    def _seconds_left(self, began: float) -> float:
        return TIMINGS.run_answer - (time.monotonic() - max(began, self._answered_at))

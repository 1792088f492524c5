"""Getting a call through to a run that is busy, or is rolling over."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import TypeVar

from perdure.protocol.errors import PerdureError
from perdure.temporal.failures import ended, translated
from perdure.timings import TIMINGS

T = TypeVar("T")

FIRST_TRY_SECONDS = 3.0
"""A call that meets a rollover may never be answered, while the next is at once."""
UPDATES_IN_FLIGHT = 8
"""Temporal allows ten for each run, which leaves room for another process."""
EXECUTION_GONE = ("not_found", "run_ended", "AcceptedUpdateCompletedWorkflow")
"""The kinds of error for an execution that has closed, which may be a rollover or the end."""


class Lane:
    """Calls to one run that take turns, first come first served."""

    def __init__(self, id: str) -> None:
        self._id = id
        self._slots = asyncio.Semaphore(UPDATES_IN_FLIGHT)
        self._answered_at = 0.0
        self._alone = asyncio.Lock()
        self._is_crowded = False
        """Whether Temporal has turned a call away. Each update that it refuses aborts those in
        flight, so from then on the calls go one at a time."""

    async def deliver(
        self,
        call: Callable[[timedelta], Awaitable[T]],
        goes_on: Callable[[], Awaitable[bool]] | None = None,
    ) -> T:
        """Repeat `call` while Temporal turns it away, unless `goes_on` says that the run is over.

        The call is given its timeout, and must be harmless to repeat. Waiting behind calls
        that are being answered costs it no time.
        """
        began = time.monotonic()
        pause = 0.02
        reason = f"no answer about {self._id!r}; are Temporal and a worker running?"

        def seconds_left() -> float:
            waited = time.monotonic() - max(began, self._answered_at)
            return TIMINGS.run_answer - waited

        async with self._slots, AsyncExitStack() as stack:
            is_alone = False
            while (left := seconds_left()) > 0:
                if self._is_crowded and not is_alone:
                    await stack.enter_async_context(self._alone)
                    is_alone = True
                    continue
                patience = FIRST_TRY_SECONDS + time.monotonic() - began
                try:
                    with translated(self._id):
                        answer = await call(timedelta(seconds=max(min(left, patience), 1)))
                except PerdureError as error:
                    if error.kind == "unavailable":
                        reason, self._is_crowded = error.message, True
                    elif error.kind not in EXECUTION_GONE:
                        raise
                    elif goes_on and not await goes_on():
                        raise ended(self._id) from None
                else:
                    self._answered_at = time.monotonic()
                    return answer
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, 0.5)
        raise PerdureError("unavailable", reason)

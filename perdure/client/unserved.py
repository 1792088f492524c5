"""Telling a caller who waits for a run that no worker is there to serve it."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.client import Client as TemporalClient

from perdure.temporal.executions import is_polled
from perdure.timings import TIMINGS

# Unless an application sets logging up, Python prints this on stderr. structlog would use stdout.
logger = logging.getLogger("perdure.client")

SECONDS_BETWEEN_CHECKS = 60.0


class WorkerCheck:
    """Logs a warning when a long wait is on a task queue that no worker polls.

    A short wait costs no request, and all the long ones on a task queue share one a minute.
    """

    def __init__(self, temporal: TemporalClient) -> None:
        self._temporal = temporal
        self._next_checks: dict[str, float] = {}

    @contextmanager
    def waiting_on(self, task_queue: str) -> Iterator[None]:
        """Check the task queue if the block lasts long."""
        check: asyncio.Task[None] | None = None

        def begin() -> None:
            nonlocal check
            if (now := time.monotonic()) >= self._next_checks.get(task_queue, now):
                self._next_checks[task_queue] = now + SECONDS_BETWEEN_CHECKS
                check = asyncio.create_task(self._check(task_queue))

        timer = asyncio.get_running_loop().call_later(TIMINGS.unserved, begin)
        try:
            yield
        finally:
            timer.cancel()
            if check:
                check.cancel()

    async def _check(self, task_queue: str) -> None:
        if not await is_polled(self._temporal, task_queue):
            logger.warning(
                "No worker is polling the task queue %r, so its runs wait. "
                "Start one with `perdure worker FILE`.",
                task_queue,
            )


@contextmanager
def without_warning() -> Iterator[None]:
    """Drop the warning during a block, for a caller that gives its own."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)

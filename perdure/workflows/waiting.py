"""Waiting inside a run."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from temporalio import workflow

from perdure.protocol.values import code_span

ROLLOVER_EVENTS = 1500
ROLLOVER_BYTES = 8_000_000


async def until(condition: Callable[[], object], time: datetime | None, reason: str) -> None:
    """Wait for the condition or the time, whichever comes first. The timer shows the reason."""
    timeout = time - workflow.now() if time else None
    if condition() or (timeout is not None and timeout.total_seconds() <= 0):
        return
    with suppress(TimeoutError):
        await workflow.wait_condition(
            lambda: bool(condition()), timeout=timeout, timeout_summary=code_span(reason, 120)
        )


def check_cancelled() -> None:
    """An activity that finishes just as the run is cancelled swallows the cancellation."""
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError


def history_is_long() -> bool:
    info = workflow.info()
    return (
        info.is_continue_as_new_suggested()
        or info.get_current_history_length() > ROLLOVER_EVENTS
        or info.get_current_history_size() > ROLLOVER_BYTES
    )


async def stop(task: asyncio.Task[Any]) -> bool:
    """Cancel a task unless it is done, and say whether it had to be."""
    if not task.cancel():
        return False
    await asyncio.gather(task, return_exceptions=True)
    return True

"""Waiting inside a run."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from perdure.protocol.markdown import label
from perdure.protocol.payloads import pack
from perdure.timings import TIMINGS
from perdure.workflows.versions import Patch

ROLLOVER_BYTES = 8_000_000


async def until(condition: Callable[[], object], time: datetime | None, reason: str) -> None:
    """Wait for the condition or the time, whichever comes first. The timer shows the reason."""
    timeout = time - workflow.now() if time else None
    if condition() or (timeout is not None and timeout.total_seconds() <= 0):
        return
    with suppress(TimeoutError):
        await workflow.wait_condition(
            lambda: bool(condition()), timeout=timeout, timeout_summary=label(reason)
        )


def is_cancelled() -> bool:
    """Whether somebody has asked to cancel this workflow."""
    return workflow.cancellation_reason() is not None


def check_cancelled() -> None:
    """Raise if the run was cancelled. An activity that finishes just then hides the cancel."""
    if is_cancelled():
        raise asyncio.CancelledError


def history_is_long() -> bool:
    """Whether to roll over at the next point where no work is in flight."""
    info = workflow.info()
    return (
        info.is_continue_as_new_suggested()
        or info.get_current_history_length() > TIMINGS.rollover_events
        or info.get_current_history_size() > ROLLOVER_BYTES
    )


def history_is_full() -> bool:
    """Whether to roll over without waiting for the work in flight."""
    info = workflow.info()
    return (
        info.get_current_history_length() > TIMINGS.forced_rollover_events
        or info.get_current_history_size() > ROLLOVER_BYTES
    )


async def signal_run(workflow_id: str, name: str, argument: object) -> bool:
    """Signal another run, waiting while it is at Temporal's cap. Return False if it has ended."""
    seconds = 1
    while True:
        try:
            await workflow.get_external_workflow_handle(workflow_id).signal(name, pack(argument))
            return True
        except ApplicationError as error:
            if "NotFound" in (error.type or "") or not Patch.CARRY_WORK.applies():
                return False
            await workflow.sleep(seconds, summary=label(f"{name}: {error.message}"))
        seconds = min(seconds * 2, 300)


async def stop(task: asyncio.Task[Any]) -> bool:
    """Cancel a task unless it is done, and say whether it had to be."""
    if not task.cancel():
        return False
    await asyncio.gather(task, return_exceptions=True)
    return True

"""Waiting out an outage of the store inside a tool's activity."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio.service import RPCError
from tenacity import RetryCallState

from perdure.activities.tools.tool_context import own_run
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.payloads import pack
from perdure.protocol.requests import Obstacle
from perdure.store.database import while_store_is_away

T = TypeVar("T")

SIGNAL_TIMEOUT = timedelta(seconds=5)


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """Repeat work until the store is back, and show the wait in the run's status.

    Failing the attempt would leave an unsafe tool's outcome unknown, even before it has run.
    """
    is_reported = False

    async def report(state: RetryCallState) -> None:
        nonlocal is_reported
        reason = str(state.outcome and state.outcome.exception())
        log.warning("holding a call until the store is back", error=reason)
        is_reported = is_reported or await _show(reason)

    async def attempt() -> T:  # Tenacity awaits only what it knows for a coroutine function.
        return await work()

    result: T = await while_store_is_away(before_sleep=report)(attempt)
    if is_reported:  # The tool may be about to run for a long time.
        await _show("")
    return result


async def _show(reason: str) -> bool:
    with suppress(RPCError):
        obstacle = pack(Obstacle(reason=reason))
        await own_run().signal(names.OBSTACLE_SIGNAL, obstacle, rpc_timeout=SIGNAL_TIMEOUT)
        return True
    return False

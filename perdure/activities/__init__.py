"""All of a run's I/O. Each activity heartbeats, labels its log lines, and names its errors."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

import structlog
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.claims import silence_seconds
from perdure.activities.runtime import Runtime
from perdure.calling import guard_tasks
from perdure.log import log
from perdure.pacing import off_loop
from perdure.protocol.activity_io import OBSTACLES, Outcome, TracelessError
from perdure.protocol.errors import Failure, PerdureError, failure_of
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import Wire
from perdure.store.database import Fenced, StoreError

W = TypeVar("W", bound=Wire)

RPC_TIMEOUT = timedelta(seconds=5)


def define(
    name: str, takes: type[W], work: Callable[[Runtime, W], Awaitable[Wire]], runtime: Runtime
) -> Callable[..., Any]:
    @activity.defn(name=name)
    async def run(raw: RawValue) -> RawValue:
        guard_tasks()
        info, heartbeat = activity.info(), _Heartbeat()
        structlog.contextvars.bind_contextvars(run_id=info.workflow_id)
        try:
            argument = await off_loop(partial(unpack, raw, takes), size=raw.payload.ByteSize())
            attempt = getattr(argument, "attempt", 1) + info.attempt - 1
            step = getattr(argument, "step", None)
            structlog.contextvars.bind_contextvars(step=step, attempt=attempt)
            result = await work(runtime, argument)
        except (ApplicationError, RPCError):
            raise  # Temporal tries again.
        except Fenced as error:
            if await _end_if_unwanted():
                activity.raise_complete_async()
            raise _to_temporal(error) from None
        except Exception as error:
            raise _to_temporal(error) from None
        finally:
            heartbeat.stop()
        if isinstance(result, Outcome) and (failure := result.failure):
            raise _application_error(failure, result.to_dict(), non_retryable=True)
        return pack(result)

    return run


async def _end_if_unwanted() -> bool:
    """End the activity if its workflow has cancelled it, and say whether it is over.

    The store tells of a cancel before a heartbeat does, and then the activity has not failed.
    """
    handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    try:
        await handle.report_cancellation(rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:  # Temporal refuses this unless the workflow has cancelled.
        return error.status == RPCStatusCode.NOT_FOUND
    return True


def _to_temporal(error: Exception) -> ApplicationError:
    failure = failure_of(error)
    if isinstance(error, PerdureError):
        log.warning("step failed", kind=failure.kind, error=failure.message)
    else:
        log.exception("step failed")
    # A stale attempt can fence the live one once, which then has to run again.
    is_retried = failure.kind in OBSTACLES or isinstance(error, StoreError | Fenced)
    return _application_error(failure, non_retryable=not is_retried)


def _application_error(failure: Failure, *details: object, non_retryable: bool) -> ApplicationError:
    return TracelessError(failure.message, *details, type=failure.kind, non_retryable=non_retryable)


class _Heartbeat:
    """Shows Temporal that the worker lives. Temporal Cloud bills each heartbeat.

    The first is sent after half the timeout, so a short activity sends none. The SDK then holds
    each back until 80% of the timeout has passed since the last.
    """

    def __init__(self) -> None:
        self._seconds = silence_seconds() / 2
        self._schedule()

    def stop(self) -> None:
        self._timer.cancel()

    def _schedule(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._beat)

    def _beat(self) -> None:
        if not activity.is_cancelled():
            activity.heartbeat()
            self._schedule()

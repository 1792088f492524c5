"""Temporal's errors as Perdure's, and what to do about those that pass."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from temporalio import exceptions
from temporalio.client import (
    WorkflowFailureError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.service import RPCError, RPCStatusCode
from tenacity import AsyncRetrying, retry_if_exception, wait_fixed

from perdure.protocol.errors import PerdureError, RunError

T = TypeVar("T")

RECONNECT_SECONDS = 1.0
EXECUTION_GONE = ("not_found", "run_ended", "AcceptedUpdateCompletedWorkflow")
"""The kinds of error for an execution that has closed, which may be a rollover or the end."""

_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,  # A proxy has reset the stream, or has cut a response short.
)
# The SDK reports a proxy's own response under one of several codes, and names its HTTP status.
_HTTP_STATUS = re.compile(r"(?:response with status:|mapped from HTTP status code) (\d{3})")
# These pass as 5xx does. A proxy that discovers its routes answers 404 while Temporal is down.
_PASSING_HTTP = (404, 408, 421, 425, 429, 499)
# A workflow task also fails in a sound run, as when a signal arrives during a rollover.
_NOT_READY = re.compile("no poller|workflow task (failure|in failed state)", re.IGNORECASE)
# A run rolls over before long, and its next execution starts these counts from zero.
_FULL = re.compile("limit on the total number of distinct updates|limit for signal events")
# The second is for an update that was on its way when the run ended.
_ENDED = re.compile("already completed|aborted by closing workflow")


class ForeignWorkflow(PerdureError):
    """An id belongs to a workflow that is not a run."""


def ended(run_id: str) -> PerdureError:
    return PerdureError("run_ended", f"the run {run_id!r} has ended")


def gone(run_id: str) -> PerdureError:
    return PerdureError("pruned", f"the data of {run_id!r} has been pruned or deleted")


def is_outage(error: RPCError) -> bool:
    """Whether Temporal was away, slow or overloaded, as it or a proxy in front of it has reported.

    Otherwise the call itself was refused, and repeating it would not help.
    """
    if status := _proxy_status(error):
        return status >= 500 or status in _PASSING_HTTP or status < 300
    if error.status == RPCStatusCode.UNIMPLEMENTED:
        return not error.message  # This is Envoy's 404. Temporal would name the method.
    return error.status in _PASSING


def reason_of(error: Exception) -> str:
    """An error's text. For a proxy's error page, the SDK's own speaks of a compression flag."""
    if isinstance(error, RPCError) and (status := _proxy_status(error)):
        return f"a proxy in front of Temporal answered with HTTP status {status}"
    return str(error)


def _proxy_status(error: RPCError) -> int | None:
    """The HTTP status of a response that was not gRPC."""
    # Temporal's refusals quote callers' ids, which can hold any text.
    if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
        return None
    found = _HTTP_STATUS.search(error.message)
    return int(found[1]) if found else None


@contextmanager
def translated(run_id: str) -> Iterator[None]:
    """Raise the block's Temporal errors as PerdureError, or as RunError if a workflow failed."""
    try:
        yield
    except WorkflowFailureError as error:
        raise _run_error(error.cause) from None
    except WorkflowUpdateFailedError as error:
        refusal = _run_error(error.cause)
        # Temporal itself rejects an update that a workflow task left unanswered. It had no effect.
        if refusal.kind == "UnprocessedUpdate":
            raise _unanswered(run_id, refusal) from error
        raise PerdureError(refusal.kind, refusal.message) from None
    except exceptions.WorkflowAlreadyStartedError:
        raise PerdureError("already_running", f"the run {run_id!r} is still going") from None
    except WorkflowUpdateRPCTimeoutOrCancelledError as error:
        # The SDK reports a cancelled update call as an error of its own.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from None
        raise _unanswered(run_id, error) from error
    except RPCError as error:
        raise _rpc_error(run_id, error) from error


def _rpc_error(run_id: str, error: RPCError) -> PerdureError:
    if error.status == RPCStatusCode.NOT_FOUND and _ENDED.search(error.message):
        return ended(run_id)
    if error.status == RPCStatusCode.NOT_FOUND:
        return PerdureError("not_found", f"no run {run_id!r}: {error.message}")
    if is_outage(error) or _NOT_READY.search(error.message) or _FULL.search(error.message):
        return _unanswered(run_id, error)
    invalid = error.status == RPCStatusCode.INVALID_ARGUMENT or _proxy_status(error) == 413
    return PerdureError("invalid_input" if invalid else "temporal", reason_of(error))


@contextmanager
def unless_not_found() -> Iterator[None]:
    """Leave the block quietly if Temporal lacks the workflow, or it has closed and takes no call.

    Other errors stay Temporal's own, for which an activity is tried again.
    """
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def until_answered(call: Callable[[], Awaitable[T]], *also: str) -> T:
    """Repeat a call for as long as Temporal is away, or it fails with one of the kinds `also`.

    The call must raise its errors `translated`, and be harmless to repeat.
    """

    def passes(error: BaseException) -> bool:
        if isinstance(error, RunError):  # That is an answer, whatever its kind.
            return False
        return isinstance(error, PerdureError) and error.kind in ("unavailable", *also)

    retrying = AsyncRetrying(retry=retry_if_exception(passes), wait=wait_fixed(RECONNECT_SECONDS))
    async for attempt in retrying:
        with attempt:
            answer = await call()
    return answer


def _unanswered(run_id: str, error: Exception) -> PerdureError:
    problem = f"no answer about {run_id!r}; are Temporal and a worker running?"
    return PerdureError("unavailable", f"{problem} ({reason_of(error)})")


def _run_error(cause: BaseException) -> RunError:
    match cause:
        case exceptions.ApplicationError():
            return RunError(cause.type or "internal", cause.message, _partial_text(cause))
        case exceptions.CancelledError():
            return RunError("cancelled", "the run was cancelled")
        case exceptions.TerminatedError():
            return RunError("terminated", f"the run was terminated: {cause.message}")
        case exceptions.TimeoutError():
            return RunError("timed_out", "the run reached its Temporal timeout")
    return RunError("internal", str(cause))


def _partial_text(error: exceptions.ApplicationError) -> str | None:
    match error.details:
        case [{"partial_text": str(text)}, *_]:
            return text
    return None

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
)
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
        if error.status == RPCStatusCode.NOT_FOUND and _ENDED.search(error.message):
            raise ended(run_id) from None
        if error.status == RPCStatusCode.NOT_FOUND:
            raise PerdureError("not_found", f"no run {run_id!r}: {error.message}") from None
        if error.status in _PASSING or _NOT_READY.search(error.message):
            raise _unanswered(run_id, error) from error
        if _FULL.search(error.message):
            raise _unanswered(run_id, error) from error
        invalid = error.status == RPCStatusCode.INVALID_ARGUMENT
        raise PerdureError("invalid_input" if invalid else "temporal", error.message) from error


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
    return PerdureError(
        "unavailable", f"no answer about {run_id!r}; are Temporal and a worker running? ({error})"
    )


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

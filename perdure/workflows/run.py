"""The `AgentRun` workflow: how it starts, what callers can send it, and how it ends."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.protocol import names
from perdure.protocol.delegation import Assignment
from perdure.protocol.errors import Failure, PerdureError, failure_of
from perdure.protocol.payloads import pack
from perdure.protocol.requests import RunRequest
from perdure.protocol.result import without_content
from perdure.protocol.values import preview
from perdure.workflows import handlers
from perdure.workflows.arguments import read_argument
from perdure.workflows.loop import Loop
from perdure.workflows.observers import Observers
from perdure.workflows.state import RunState
from perdure.workflows.status import Phase, phase_of, status_of
from perdure.workflows.steps import Steps

_NO_ARGUMENT = pack({})
_CANCELLED = Failure(kind="cancelled", message="the run was cancelled")


# The sandbox guards against users' code, of which none runs here. The exception types are those
# of a start with several arguments, which would otherwise fail the workflow task for ever.
@workflow.defn(
    name=names.RUN_WORKFLOW,
    sandboxed=False,
    failure_exception_types=[TypeError, ValueError, KeyError],
)
class AgentRun:
    @workflow.init
    def __init__(self, start: RawValue = _NO_ARGUMENT) -> None:
        self._failure: Failure | None = None
        self._completed = False
        try:
            self._state = _initial_state(start)
        except Exception as error:
            self._failure, self._state = failure_of(error), _blank_state()
            # Signals may still need a place, and a session adds to what is there.
            self._state.request = RunRequest(agent="unknown", session=True)
        self._steps = Steps()
        self._observers = Observers(self._state, self._phase)
        self._loop = Loop(self._state, self._steps, self._observers)

    @workflow.run
    async def run(self, start: RawValue = _NO_ARGUMENT) -> RawValue:
        # Kept, because an event loop holds its tasks only weakly.
        self._following = asyncio.create_task(self._observers.follow())
        if self._failure is None:
            try:
                result = await self._loop.run()
                self._completed = True
                self._observers.update()
                return pack(without_content(result) if self._state.orders else result)
            except (Exception, asyncio.CancelledError) as error:
                wanted = workflow.cancellation_reason() is not None
                self._failure = _CANCELLED.model_copy() if wanted else failure_of(error)
        await self._abandon(self._failure)
        if self._failure.kind == "cancelled":
            raise asyncio.CancelledError
        raise ApplicationError(self._failure.message, type=self._failure.kind, non_retryable=True)

    async def _abandon(self, failure: Failure) -> None:
        try:
            await self._loop.abandon(failure)
        except (Exception, asyncio.CancelledError) as error:
            # A run is cancelled only once, so a cancel that cut this short can't do so again.
            if failure.kind != "cancelled" and workflow.cancellation_reason() is not None:
                await self._abandon(failure.model_copy(update={"kind": "cancelled"}))
            elif (reason := failure_of(error).message) != failure.message:
                failure.message += f" (closing the conversation failed too: {reason})"
        self._observers.update()

    # One dynamic handler gets its arguments undecoded, and hears of misspelt names too.
    @workflow.signal(dynamic=True)
    async def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        try:
            await handlers.signal(self._loop, name, arguments)
        except Exception as error:
            reason = failure_of(error).message
            self._state.notice(f"ignored the signal {preview(name, 50)!r}: {reason}")

    @workflow.update(dynamic=True)
    async def update(self, name: str, arguments: Sequence[RawValue]) -> RawValue:
        with _refusing():
            request = handlers.check_update(self._loop, name, arguments)
            return pack(await handlers.update(self._loop, request))

    @update.validator
    def validate(self, name: str, arguments: Sequence[RawValue]) -> None:
        with _refusing():
            handlers.check_update(self._loop, name, arguments)

    @workflow.query
    def status(self) -> RawValue:
        """The run's state, step, usage, and what it waits for."""
        return pack(status_of(self._state, self._phase()))

    def _phase(self) -> Phase:
        if failure := self._failure:
            name = "cancelled" if failure.kind == "cancelled" else "failed"
            return Phase(name, self._steps.obstacle, failure)
        return (
            Phase("completed") if self._completed else phase_of(self._state, self._steps.obstacle)
        )


def _blank_state() -> RunState:
    return RunState(run=workflow.info().first_execution_run_id, started=workflow.now())


def _initial_state(start: RawValue) -> RunState:
    info, data = workflow.info(), start.payload.data
    if info.continued_run_id and data.startswith(b'{"carried":'):
        return RunState.model_validate(json.loads(data)["carried"])
    state = _blank_state()
    if info.parent and data.startswith(b'{"assigned":'):
        assignment = Assignment.model_validate(json.loads(data)["assigned"])
        state.open(assignment.request)
        state.orders = assignment.orders
        if assignment.orders.paused:
            state.park(workflow.now())
    else:
        state.open(read_argument(RunRequest, [start]))
    return state


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except PerdureError as error:
        raise ApplicationError(error.message, type=error.kind) from None

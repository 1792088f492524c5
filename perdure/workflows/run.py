"""The `AgentRun` workflow: what callers can send it, and how it ends."""

import asyncio
import json
from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from perdure.protocol import names
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.payloads import pack
from perdure.protocol.requests import Injection, Receipt, RunRequest
from perdure.protocol.status import RunStatus
from perdure.protocol.values import preview
from perdure.workflows.arguments import read_argument
from perdure.workflows.loop import Loop
from perdure.workflows.state import RunState

_NO_ARGUMENT = pack({})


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
        self._state = RunState(run=workflow.info().first_execution_run_id)
        self._failure: Failure | None = None
        self._completed = False
        try:
            if workflow.info().continued_run_id and start.payload.data.startswith(b'{"carried":'):
                self._state = RunState.model_validate(json.loads(start.payload.data)["carried"])
            else:
                self._state.open(read_argument(RunRequest, [start]))
        except Exception as error:
            self._failure = Failure.of(error)
            # Signals may still need a place, and a session adds to what is there.
            self._state.request = RunRequest(agent="unknown", session=True)
        self._loop = Loop(self._state)

    @workflow.run
    async def run(self, start: RawValue = _NO_ARGUMENT) -> RawValue:
        if self._failure is None:
            try:
                result = pack(await self._loop.run())
                self._completed = True
                return result
            except (Exception, asyncio.CancelledError) as error:
                cancelled = Failure(kind="cancelled", message="the run was cancelled")
                wanted = workflow.cancellation_reason() is not None
                self._failure = cancelled if wanted else Failure.of(error)
        if self._state.agent or not self._state.inbox.is_empty:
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
            elif (reason := Failure.of(error).message) != failure.message:
                failure.message += f" (closing the conversation failed too: {reason})"

    # One dynamic handler gets its arguments undecoded, and hears of misspelt names too.
    @workflow.signal(dynamic=True)
    def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        try:
            if name != "inject":
                raise PerdureError("invalid_input", "there is no such signal; send `inject`")
            self._accept(read_argument(Injection, arguments))
        except Exception as error:
            reason = Failure.of(error).message
            self._state.notice(f"ignored the signal {preview(name, 50)!r}: {reason}")

    @workflow.update(dynamic=True)
    def update(self, name: str, arguments: Sequence[RawValue]) -> RawValue:
        injection = read_argument(Injection, arguments)
        # Temporal applies a resent update again after a rollover. The store then knows its id.
        if not injection.id and (info := workflow.current_update_info()):
            injection.id = preview(info.id)
        return pack(Receipt(id=self._accept(injection), queued=self._state.inbox.waiting))

    @update.validator
    def validate(self, name: str, arguments: Sequence[RawValue]) -> None:
        try:
            if name != "send":
                raise PerdureError("invalid_input", "there is no such update; use `send`")
            read_argument(Injection, arguments)
        except PerdureError as error:
            raise ApplicationError(error.message, type=error.kind) from None

    @workflow.query
    def status(self) -> RawValue:
        """The run's state, step, usage, and what it waits for."""
        state = self._state
        waiting_for = self._loop.steps.obstacle or (state.retry.reason if state.retry else None)
        if self._failure:
            name = "cancelled" if self._failure.kind == "cancelled" else "failed"
            waiting_for = self._loop.steps.obstacle
        else:
            name = "completed" if self._completed else "retrying" if waiting_for else "running"
        return pack(
            RunStatus(
                state=name,
                agent=state.agent or None,
                step=state.step,
                usage=state.usage,
                waiting_for=waiting_for,
                queued=state.inbox.waiting,
                notices=state.notices,
                error=self._failure,
            )
        )

    def _accept(self, injection: Injection) -> str:
        self._loop.interrupted |= injection.mode == "interrupt"
        return self._state.accept(injection)

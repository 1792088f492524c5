"""The `AgentRun` workflow: how it starts, how messages reach its handlers, and how it ends."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from temporalio import workflow
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.common import RawValue
from temporalio.exceptions import is_cancelled_exception

from perdure.protocol import names
from perdure.protocol.activity_io import Assignment, TracelessError
from perdure.protocol.errors import Failure, PerdureError, failure_of
from perdure.protocol.payloads import pack
from perdure.protocol.requests import RunRequest
from perdure.protocol.response import without_content
from perdure.protocol.values import preview
from perdure.temporal.internals import answer_metadata_query
from perdure.workflows.bursts import Backlog, Work, signals_in
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.handlers import Handlers
from perdure.workflows.loop import Loop
from perdure.workflows.observers import Observers
from perdure.workflows.stages import Phase
from perdure.workflows.state import RunState
from perdure.workflows.status import phase_of, status_of
from perdure.workflows.temporal_ui import metadata_of
from perdure.workflows.versions import admit
from perdure.workflows.waiting import history_is_full, is_cancelled

_NO_ARGUMENT = pack({})
_CANCELLED = Failure(kind="cancelled", message="the run was cancelled")


# The sandbox guards against users' code, of which none runs here. The exception types are those
# of a start with several arguments, which would otherwise fail the workflow task forever.
@workflow.defn(
    name=names.RUN_WORKFLOW,
    sandboxed=False,
    failure_exception_types=[TypeError, ValueError, KeyError],
)
class AgentRun:
    """One execution of a run. It connects Temporal to the loop and the handlers."""

    @workflow.init
    def __init__(self, start: RawValue = _NO_ARGUMENT) -> None:
        self._failure: Failure | None = None
        self._completed = False
        try:
            self._state = _initial_state(start)
        except Exception as error:
            self._failure = failure_of(error)
            self._state = _blank_state()
            # Signals must still be stored. As a session, the run keeps the earlier transcript.
            self._state.request = RunRequest(agent="unknown", session=True)
        self._runner = ActivityRunner()
        self._observers = Observers(self._state, self._phase)
        self._loop = Loop(self._state, self._runner, self._observers)
        self._handlers = Handlers(self._loop)
        self._backlog = Backlog(self._runner)
        # The SDK can't list dynamic handlers, so the run answers the Temporal UI's query itself.
        answer_metadata_query(self._metadata)

    @workflow.run
    async def run(self, start: RawValue = _NO_ARGUMENT) -> RawValue:
        # The event loop holds its tasks only weakly, so these references keep them alive.
        self._tasks = [
            asyncio.create_task(self._observers.follow()),
            asyncio.create_task(self._loop.stash_unread()),
            asyncio.create_task(self._loop.check_resends()),
            asyncio.create_task(self._loop.guard_input()),
            asyncio.create_task(self._loop.children.guard_early()),
            asyncio.create_task(self._loop.roll_over_when(self._is_full)),
        ]
        if self._failure is None:
            try:
                result = await self._loop.run()
                self._completed = True
                self._observers.update()
                return pack(without_content(result) if self._state.orders else result)
            except (Exception, asyncio.CancelledError) as error:
                wanted = is_cancelled()
                self._failure = _CANCELLED.model_copy() if wanted else failure_of(error)
        await self._abandon(self._failure)
        if self._failure.kind == "cancelled":
            raise asyncio.CancelledError
        failure = self._failure.brief() if self._state.orders else self._failure
        text = failure.partial_text
        details = [] if text is None else [pack({"partial_text": text})]
        raise TracelessError(failure.message, *details, type=failure.kind, non_retryable=True)

    async def _abandon(self, failure: Failure, *, is_first: bool = True) -> None:
        try:
            await self._loop.abandon(failure)
        except (Exception, asyncio.CancelledError) as error:
            # The loop can see a cancel before the SDK has delivered it to this task. It is
            # delivered only once, so it can't cut the second try short.
            is_cut_short = failure.kind != "cancelled" or is_cancelled_exception(error)
            if is_first and is_cut_short and is_cancelled():
                cancelled = failure.model_copy(update={"kind": "cancelled"})
                await self._abandon(cancelled, is_first=False)
            elif (reason := failure_of(error).message) != failure.message:
                failure.message += f" (closing the conversation failed too: {reason})"
        self._observers.update()

    # One dynamic handler gets its arguments undecoded, and hears of misspelt names too.
    @workflow.signal(dynamic=True)
    async def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        for each, its_arguments in signals_in(name, arguments):
            await self._handle(each, partial(self._handlers.signal, each, its_arguments))

    async def _handle(self, name: str, handler: Callable[[], Awaitable[Work | None]]) -> None:
        """Run a signal's handler, and turn its refusal into a notice."""
        try:
            with _outliving_a_cancel():
                if rest := await handler():
                    self._backlog.add(partial(self._handle, name, rest))
        except Exception as error:
            reason = failure_of(error).message
            self._state.notice(
                workflow.now(), f"ignored the signal {preview(name, 50)!r}: {reason}"
            )

    @workflow.update(dynamic=True)
    async def update(self, name: str, arguments: Sequence[RawValue]) -> RawValue:
        with _refusing(), _outliving_a_cancel():
            return pack(await self._handlers.update(name, arguments))

    @update.validator
    def validate(self, name: str, arguments: Sequence[RawValue]) -> None:
        with _refusing():
            self._handlers.check_update(name, arguments)
            # A run delivers all that it has accepted, so busy senders could keep it from ending.
            if self._failure and self._state.store:
                raise PerdureError("run_ended", f"the run is ending: {self._failure.kind}")

    @workflow.query
    def status(self) -> RawValue:
        """The run's state, step, usage, and what it waits for."""
        return pack(status_of(self._state, self._phase()))

    @workflow.query(name=names.CHILDREN_QUERY)
    def children(self) -> RawValue:
        """For Perdure's own use: the ids of the child workflows that the run waits for."""
        return pack(self._loop.children.ids)

    def _metadata(self) -> WorkflowMetadata:
        return metadata_of(self._state, status_of(self._state, self._phase()))

    def _is_full(self) -> bool:
        """Whether to roll over now. A run that is ending doesn't, since a cancel would be lost."""
        is_ending = self._completed or self._failure or is_cancelled()
        is_urgent = history_is_full() or self._handlers.is_flooded
        return is_urgent and not is_ending and self._observers.is_quiet

    def _phase(self) -> Phase:
        if failure := self._failure:
            name = "cancelled" if failure.kind == "cancelled" else "failed"
            return Phase(name, self._runner.obstacle, failure)
        return (
            Phase("completed") if self._completed else phase_of(self._state, self._runner.obstacle)
        )


def _blank_state() -> RunState:
    return RunState(run=workflow.info().first_execution_run_id, started=workflow.now())


def _initial_state(start: RawValue) -> RunState:
    info = workflow.info()
    data = start.payload.data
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
        state.open(admit(RunRequest, [start], "start"))
    return state


@contextmanager
def _outliving_a_cancel() -> Iterator[None]:
    """Turn the cancel of a handler that waits into a refusal. It would end the run at once."""
    try:
        yield
    except asyncio.CancelledError:
        if not is_cancelled():
            raise
        raise PerdureError("run_ended", "the run is ending: cancelled") from None


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except PerdureError as error:
        raise TracelessError(error.message, type=error.kind) from None

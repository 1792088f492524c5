"""The two workflows through which a turn waits for a busy session.

Each turn is a workflow that holds its own request, so the queue holds only ids and stays small.
Neither is part of a run, so nothing that happens to a run can lose a turn.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError

from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.markdown import label
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.queue import (
    MAX_QUEUED_TURNS,
    Queue,
    QueuedTurn,
    StartedTurn,
    WorkflowId,
    queue_id,
)
from perdure.protocol.values import Wire, code_span
from perdure.workflows.indexing import index_turn, inherited_labels
from perdure.workflows.versions import Patch, admit, read
from perdure.workflows.waiting import (
    check_cancelled,
    history_is_long,
    is_cancelled,
    signal_run,
    until,
)

ASK_AGAIN = timedelta(minutes=10)
"""How often a waiting turn asks for its place again, in case someone has ended the queue."""
POLLING = RetryPolicy(
    initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=5)
)


class Place(Wire):
    """What a queue tells a turn: that it is `next`, or that the queue is `full`."""

    verdict: Literal["next", "full"]


@workflow.defn(name=names.TURN_WORKFLOW, sandboxed=False, failure_exception_types=[TypeError])
class AgentRunTurn:
    """Waits for its place in a session's queue, starts its run, and returns that run's ids."""

    def __init__(self) -> None:
        self._place: Place | None = None

    @workflow.run
    async def run(self, start: RawValue) -> RawValue:
        try:
            turn = admit(QueuedTurn, [start], "start")
        except PerdureError as error:
            raise ApplicationError(error.message, type=error.kind, non_retryable=True) from None
        index_turn(turn.request.agent, turn.request.labels)
        workflow.set_current_details(f"Waits for the session {code_span(turn.session)}.")
        while True:
            check_cancelled()
            if history_is_long():
                workflow.continue_as_new(start)
            elif self._place is None:
                await _enqueue(turn.session)
                # A signal or a start that ends just then hides a cancel.
                if is_cancelled() and Patch.END_AT_ONCE.applies():
                    continue
                await until(lambda: self._place, workflow.now() + ASK_AGAIN, "the turns ahead")
            elif self._place.verdict == "full":
                reason = f"{MAX_QUEUED_TURNS:,} turns already wait for the session {turn.session!r}"
                raise ApplicationError(reason, type="queue_full", non_retryable=True)
            elif started := await _start_run(turn):
                return pack(started)
            else:  # A caller who didn't queue was quicker.
                await _await_close(turn.session)

    @workflow.signal(name=names.PLACE_SIGNAL)
    def take_place(self, place: RawValue) -> None:
        """For Perdure's own use: the queue's word that this turn is next, or has no room."""
        self._place = unpack(place, Place)


@workflow.defn(name=names.QUEUE_WORKFLOW, sandboxed=False, failure_exception_types=[Exception])
class AgentRunQueue:
    """Lets a session's turns start one at a time, in the order of their signals, and then ends."""

    @workflow.init
    def __init__(self, start: RawValue) -> None:
        self._queue = unpack(start, Queue)
        self._called: str | None = None

    @workflow.run
    async def run(self, start: RawValue) -> None:
        serving = asyncio.create_task(self._serve())
        await workflow.wait_condition(
            lambda: workflow.all_handlers_finished() and (serving.done() or history_is_long())
        )
        if serving.done():
            serving.result()
        # No await stands between this look at the turns and the end, so no signal is lost.
        if self._queue.turns:
            workflow.continue_as_new(pack(self._queue))

    # A dynamic handler takes any number of arguments, so no mistake in a signal ends the queue.
    @workflow.signal(dynamic=True)
    async def enqueue(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Give a turn a place, unless it has one."""
        try:
            turn = read(WorkflowId, arguments).id
        except PerdureError:
            return  # A turn also asks for itself, so a caller's mistake loses nothing.
        turns = self._queue.turns
        if turn == self._called:  # It has rolled over, or was cancelled and sent again.
            await _tell(turn, "next")
        elif turn not in turns and len(turns) < MAX_QUEUED_TURNS:
            turns.append(turn)
        elif turn not in turns:
            await _tell(turn, "full")

    async def _serve(self) -> None:
        turns = self._queue.turns
        while turns:
            await _await_close(self._queue.session)
            self._called = turns[0]
            if await _tell(turns[0], "next"):
                await _await_close(turns[0])
            self._called = None
            del turns[0]


async def _enqueue(session: str) -> None:
    """Do what a client does with signal-with-start, which a workflow doesn't have."""
    own = WorkflowId(id=workflow.info().workflow_id)
    while not await signal_run(queue_id(session), names.ENQUEUE_SIGNAL, own):
        with suppress(WorkflowAlreadyStartedError):
            queue = Queue(session=session, turns=[own.id])
            await _start(names.QUEUE_WORKFLOW, queue, queue_id(session), session)
            return


async def _start_run(turn: QueuedTurn) -> StartedTurn | None:
    """Return None if the session is busy. A cancel that comes during the start goes to the run."""
    request = turn.request
    starting = asyncio.create_task(
        _start(names.RUN_WORKFLOW, request, turn.session, request.agent, is_tied=turn.until_end)
    )
    with suppress(asyncio.CancelledError):
        await workflow.wait_condition(starting.done)
    try:
        run = await starting
    except WorkflowAlreadyStartedError:
        check_cancelled()
        return None
    run_id = run.first_execution_run_id or ""
    if turn.until_end:
        check_cancelled()
        workflow.set_current_details(f"Waits for its run, {code_span(turn.session)}.")
        await run
    elif is_cancelled():
        with suppress(ApplicationError):  # It has ended already.
            await workflow.get_external_workflow_handle(turn.session, run_id=run_id).cancel()
    return StartedTurn(id=turn.session, run_id=run_id)


async def _start(
    name: str, argument: Wire, id: str, summary: str, *, is_tied: bool = False
) -> workflow.ChildWorkflowHandle[Any, Any]:
    """Start a workflow that outlives this one, or that `is_tied` to it and is then cancelled."""
    policy = workflow.ParentClosePolicy
    return await workflow.start_child_workflow(
        name,
        pack(argument),
        id=id,
        result_type=RawValue,
        parent_close_policy=policy.REQUEST_CANCEL if is_tied else policy.ABANDON,
        cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
        static_summary=label(summary),
        search_attributes=inherited_labels() if name == names.RUN_WORKFLOW else None,
    )


async def _tell(turn: str, verdict: Literal["next", "full"]) -> bool:
    """Return False if the turn has ended, as when it was cancelled."""
    return await signal_run(turn, names.PLACE_SIGNAL, Place(verdict=verdict))


async def _await_close(id: str) -> None:
    """Wait through Temporal's retries of an activity, which add no history."""
    await workflow.execute_activity(
        names.AWAIT_CLOSE,
        pack(WorkflowId(id=id)),
        result_type=RawValue,
        summary=label(f"wait for {id}"),
        start_to_close_timeout=timedelta(seconds=20),
        retry_policy=POLLING,
    )

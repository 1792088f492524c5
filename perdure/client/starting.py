"""Handing a request to Temporal: as a new run, as input for a run, or as a queued turn."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from temporalio.client import WorkflowExecutionDescription as Description
from temporalio.common import Priority, RawValue, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from perdure.client.connection import Connection
from perdure.client.delivery import Lane
from perdure.client.local_files import LocalFiles
from perdure.client.pairing import check_store
from perdure.histories import Histories, may_have_left_input
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.labels import merge_labels
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.queue import (
    IfBusy,
    Queue,
    QueuedTurn,
    StartedTurn,
    WorkflowId,
    queue_id,
    turn_id,
)
from perdure.protocol.requests import Injection, Mode, RunRequest
from perdure.protocol.values import code_span
from perdure.store.database import StoreError
from perdure.temporal.executions import RunAddress, address_of, describe, is_open, last_execution
from perdure.temporal.failures import translated
from perdure.temporal.internals import start_of

logger = logging.getLogger("perdure.client")


class Placed(NamedTuple):
    """Where a request has gone: to the run at `address`, or else to the queue as `turn_id`."""

    address: RunAddress | None = None
    joined: bool = False
    turn_id: str | None = None


@dataclass
class Submission:
    """One request on its way to the workflow id `id`."""

    connection: Connection
    id: str
    request: RunRequest
    priority: Priority
    delay: timedelta | None = None
    may_be_resend: bool = False
    """Whether the caller chose the input's id, which is the only way for one to come twice."""
    files: LocalFiles | None = None

    async def send(self, if_busy: IfBusy | None) -> Placed:
        await self.connection.check_labels(self.id, self.request.labels)
        if if_busy != "queue" and (first := await self._first_in_store()):
            return first
        # Input that joins whatever run is going can meet any agent's hooks.
        agent = None if if_busy == "join" else self.request.agent
        async with self.connection.sending(self.id, self.request, agent, self.files):
            if if_busy == "queue":
                return await self._enqueue()
            if self.request.session and not if_busy:
                return await self._start_or_wait()
            if self.request.session and not await self._rescue(await self._last_run()):
                logger.warning(
                    "The last run of the session %r was terminated. If no worker had seen it, its "
                    "input won't reach this turn, because this client could not store that.",
                    self.id,
                )
            return await (self._start_or_join() if if_busy == "join" else self._start(self.request))

    async def _start_or_wait(self) -> Placed:
        """Start a run. If the session is busy, join a run with the same settings, or else queue."""
        while True:
            last = await self._last_run()
            if last is None or last.close_time:
                if not await self._rescue(last):
                    return await self._enqueue()  # A worker rescues it before the turn starts.
                try:
                    return await self._start(self.request)
                except PerdureError as error:
                    if error.kind != "already_running":
                        raise
                continue
            if last.workflow_type != names.RUN_WORKFLOW:
                raise PerdureError("already_running", f"the workflow {self.id!r} is not a run")

            address = address_of(last)
            if first := await self._first_by_relay(address):
                return first
            running = await self.connection.request_of(address)
            if not (running and self.request.may_join(running)):
                return await self._enqueue()
            if await self._signal(address):
                return Placed(address, joined=True)

    async def _start_or_join(self) -> Placed:
        # Temporal drops the start argument of a caller who joins, so the input is a signal.
        signal = {"start_signal": "inject", "start_signal_args": [pack(self._injection)]}
        return await self._start(
            self.request.settings,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            **(signal if self.request.input else {}),
        )

    async def _start(self, request: RunRequest, **options: Any) -> Placed:
        connection, temporal = self.connection, self.connection.temporal
        start = partial(
            temporal.start_workflow,
            names.RUN_WORKFLOW,
            pack(request),
            id=self.id,
            task_queue=connection.task_queue,
            static_summary=code_span(request.agent),
            priority=self.priority,
            start_delay=self.delay,
            **options,
        )
        with translated(self.id):
            handle = await connection.start_indexed(
                start, request.agent, await self._labels(), is_running=not self.delay
            )
            execution, is_new = start_of(handle)
            if is_new:
                return Placed(connection.address(self.id, execution))
            joined = temporal.get_workflow_handle(self.id, run_id=execution)
            return Placed(address_of(await joined.describe()), joined=True)

    async def _last_run(self) -> Description | None:
        return await describe(self.connection.temporal, self.id)

    async def _rescue(self, last: Description | None) -> bool:
        """Store any input that the session's last run has left. False if this client can't."""
        if not (last and may_have_left_input(last)):
            return True
        connection = self.connection
        try:
            with translated(self.id):
                store = await connection.workers_store()
                if last.task_queue != connection.task_queue:
                    # Another store may have delivered that input, or erased it.
                    await check_store(connection.temporal, last.task_queue, store)
                histories = Histories(connection.temporal, self.id)
                await histories.rescue_turn(store, last.run_id, self.request.labels)
        except Exception as error:  # A codec can raise anything, and each retry would fail too.
            if isinstance(error, PerdureError) and error.kind == "unavailable":
                raise
            return False
        return True

    async def _signal(self, address: RunAddress) -> bool:
        """Send the input to this very execution. Return False if that has closed."""
        if not self.request.input:
            return True
        handle = self.connection.temporal.get_workflow_handle(self.id, run_id=address.execution)
        argument = pack(self._injection)

        async def goes_on() -> bool:
            return False  # The caller looks at the session again.

        try:
            await Lane(self.id).deliver(
                lambda timeout: handle.signal("inject", argument, rpc_timeout=timeout), goes_on
            )
        except PerdureError as error:
            if error.kind != "run_ended":
                raise
            return False
        return True

    async def _enqueue(self) -> Placed:
        """Start the turn's workflow and take its place in the queue. Neither needs a worker.

        If this process dies between the two, the turn asks for a place by itself. So does a turn
        with a delay, when it is due.
        """
        connection, request = self.connection, self.request
        with invalid_input("request"):
            turn = QueuedTurn(session=self.id, request=request).checked()
        id = turn_id(self.id, request.input_id or "")
        start = partial(
            connection.temporal.start_workflow,
            names.TURN_WORKFLOW,
            pack(turn),
            id=id,
            task_queue=connection.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            static_summary=code_span(request.agent),
            priority=self.priority,
            start_delay=self.delay,
        )
        handle, reuse, labels = None, WorkflowIDReusePolicy, await self._labels()
        with translated(self.id):
            for policy in (reuse.ALLOW_DUPLICATE_FAILED_ONLY, reuse.ALLOW_DUPLICATE):
                with suppress(WorkflowAlreadyStartedError):
                    attempt = partial(start, id_reuse_policy=policy)
                    handle = await connection.start_indexed(attempt, request.agent, labels)
                if handle or await self._still_counts(id):
                    break
        if not (handle and start_of(handle).is_new):
            await connection.discard_input(self.id, request)
        if handle and not self.delay:
            await self._take_place(id)
        return Placed(turn_id=id)

    async def _labels(self) -> dict[str, str]:
        """The labels to index. A turn has its session's too, even if it doesn't repeat them."""
        own = self.request.labels
        known = await self.connection.session_labels(self.id) if self.request.session else {}
        return merge_labels(known, own)

    async def _still_counts(self, turn: str) -> bool:
        """Whether the run that an earlier turn of this id has started is known to have the input.

        A fork may have wound that run back. In doubt the turn is sent, and a worker finds out.
        """
        if await self._first_in_store():
            return True
        handle = self.connection.temporal.get_workflow_handle(turn, result_type=RawValue)
        address, is_going, _ = await self._placed_at(
            unpack(await handle.result(), StartedTurn).run_id
        )
        return is_going or bool(address and await self._first_by_relay(address))

    async def _take_place(self, turn: str) -> None:
        await Lane(self.id).deliver(
            lambda timeout: self.connection.temporal.start_workflow(
                names.QUEUE_WORKFLOW,
                pack(Queue(session=self.id)),
                id=queue_id(self.id),
                task_queue=self.connection.task_queue,
                start_signal=names.ENQUEUE_SIGNAL,
                start_signal_args=[pack(WorkflowId(id=turn))],
                priority=self.priority,
                rpc_timeout=timeout,
            )
        )

    async def _first_in_store(self) -> Placed | None:
        """The run that has taken this input before. Without the store, a worker finds that out."""
        request, key = self.request, self.connection.conversation(self.id)
        if not (self.may_be_resend and request.input_id):
            return None
        with suppress(StoreError):
            store = await self.connection.require_store()
            if run := await store.first_run_of(key, request.input_id, request.fork_from):
                return await self._placed_at(run)
        return None

    async def _first_by_relay(self, busy: RunAddress) -> Placed | None:
        """Ask a worker the same, since a resend that joined would get a later turn's answer."""
        connection, input_id = self.connection, self.request.input_id
        if not (self.may_be_resend and input_id) or self.request.fork_from:
            return None
        if await connection.catalog():  # The client has the workers' store, and has looked there.
            return None
        try:
            reader = await connection.reader(busy)
            run = await reader.run_of_input(input_id) if await reader.is_served() else None
        except PerdureError:
            return None  # A turn is accepted also while no worker answers.
        return await self._placed_at(run) if run else None

    async def _placed_at(self, run: str) -> Placed:
        address = self.connection.address(self.id, run)
        last = await last_execution(self.connection.temporal, address)
        return Placed(address_of(last) if last else address, joined=is_open(last))

    @property
    def _injection(self) -> Injection:
        request = self.request
        mode: Mode = "add" if request.add_only else "steer"
        return Injection(input=request.input, id=request.input_id, mode=mode, labels=request.labels)

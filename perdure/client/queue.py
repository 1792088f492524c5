"""The handle on a session's turn, which may have to wait in the session's queue."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from typing import Any

from temporalio.client import WorkflowExecutionDescription, WorkflowHandle
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import RawValue

from perdure.client.connection import Connection
from perdure.client.run import Run
from perdure.client.schedules import delayed_status
from perdure.client.starting import Placed
from perdure.protocol.errors import PerdureError, RunError, failure_of
from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import unpack
from perdure.protocol.queue import QueuedTurn, StartedTurn
from perdure.protocol.response import AgentResponse
from perdure.protocol.status import RunStatus
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.temporal.executions import RunAddress, describe, is_open, start_argument
from perdure.temporal.failures import ended, translated, until_answered
from perdure.timings import TIMINGS


class QueuedRun(Run):
    """The run of a turn that may be queued, and so may not have begun.

    `result` and `stream` wait for it to begin, and `status` and `cancel` work before that.
    The other methods wait for a short time, and then raise `queued`.
    """

    def __init__(
        self,
        connection: Connection,
        session: str,
        turn_id: str | None,
        send: Callable[[], Awaitable[Placed]] | None = None,
        *,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(connection, session, options=options)
        self.turn_id = turn_id
        self._send = send

    async def status(self) -> RunStatus:
        if await self._is_queued() and is_open(turn := await self._describe_turn()):
            ahead = f"the runs and turns ahead of it in the session {self.id!r}, or a worker"
            return delayed_status(turn) or RunStatus(state="queued", waiting_for=ahead)
        try:
            await self._await_start()
        except RunError as error:
            was_stopped = error.kind in ("cancelled", "terminated", "timed_out")
            return RunStatus(state=error.kind if was_stopped else "failed", error=failure_of(error))
        return await super().status()

    async def cancel(self, *, keep_text: bool = False) -> None:
        """Withdraw the turn, whose input then never reaches the transcript, or cancel its run."""
        if await self._is_queued() and is_open(await self._describe_turn()):
            with translated(self._turn.id):
                await self._turn.cancel()
            # Temporal ignores the cancel of a turn that has just started its run.
            if (turn := await self._describe_turn()).status != Status.COMPLETED:
                await self._discard_input(turn)
                return
        await super().cancel(keep_text=keep_text)

    async def _response(self) -> AgentResponse:
        await self._await_start()
        return await super()._response()

    async def _updates(
        self, after: int, *, sub_agents: bool = False
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        try:
            await self._await_start()
        except RunError as error:
            end = RunEvent(type="end", kind=error.kind, message=error.message)
            yield AgentResponseUpdate(offset=after + 1, event=end)
            raise
        async with aclosing(super()._updates(after, sub_agents=sub_agents)) as updates:
            async for update in updates:
                yield update

    async def _locate(self, *, in_store: bool = True) -> RunAddress:
        await self._submit()
        try:
            async with asyncio.timeout(TIMINGS.run_answer):
                return await self._await_start()
        except TimeoutError:
            raise PerdureError("queued", f"the turn {self.turn_id!r} has not begun") from None
        except RunError:
            raise ended(self._turn.id) from None

    async def _describe(self) -> WorkflowExecutionDescription | None:
        """Until the turn has a run, its own workflow stands for that."""
        if await self._is_queued():
            turn = await self._describe_turn()
            if turn.status != Status.COMPLETED:
                return turn
        return await super()._describe()

    async def _submit(self) -> None:
        async with self._starting:
            if self._send is not None:
                self._address, self.joined, self.turn_id = await self._send()
                self._send = None

    async def _is_queued(self) -> bool:
        """Whether the turn went to the queue, and is not known to have its run."""
        await self._submit()
        return self._address is None

    async def _discard_input(self, cancelled: WorkflowExecutionDescription) -> None:
        """Delete the turn's upload, unless the cancel came too late to keep it from a run."""
        turn = await start_argument(self._connection.temporal, QueuedTurn, self._turn.id)
        if not (turn and isinstance(turn.request.input, Stored)):
            return
        raw = cancelled.raw_description
        if raw.pending_children or raw.pending_workflow_task.HasField("started_time"):
            with suppress(RunError):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._await_start(), TIMINGS.run_answer)
                return
        await self._connection.discard_input(self.id, turn.request)

    async def _await_start(self) -> RunAddress:
        """Wait until the turn has its run. Raises RunError if it ends without one."""
        await self._submit()
        if self._address is None:
            self._address = await until_answered(self._run_of_turn)
        return self._address

    async def _run_of_turn(self) -> RunAddress:
        turn = await self._describe_turn()
        run = unpack(await self._connection.result_of(turn.id, turn.run_id), StartedTurn).run_id
        return RunAddress(self.id, run, run, turn.task_queue)

    async def _describe_turn(self) -> WorkflowExecutionDescription:
        await self._submit()
        if description := await describe(self._connection.temporal, self._turn.id):
            return description
        raise PerdureError("not_found", f"no turn {self.turn_id!r}")

    @property
    def _turn(self) -> WorkflowHandle[Any, RawValue]:
        assert self.turn_id
        return self._connection.temporal.get_workflow_handle(self.turn_id, result_type=RawValue)

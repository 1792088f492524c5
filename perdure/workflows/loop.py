"""The run loop."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol import names
from perdure.protocol.errors import Failure, PerdureError, failure_of
from perdure.protocol.payloads import pack
from perdure.protocol.steps import Announcement, ClosingTurn, Outcome
from perdure.workflows import budget
from perdure.workflows.calls import Calls
from perdure.workflows.delegation import announce_approvals
from perdure.workflows.inbox import overflow
from perdure.workflows.observers import Observers
from perdure.workflows.state import RetryWait, RunState
from perdure.workflows.status import summary_of
from perdure.workflows.steps import Steps
from perdure.workflows.waiting import check_cancelled, history_is_long, stop, until


class Loop:
    def __init__(self, state: RunState, steps: Steps, observers: Observers) -> None:
        self.state, self.steps, self.observers = state, steps, observers
        self.is_calling_model = False

    async def run(self) -> dict[str, Any]:
        state, result = self.state, None
        # No await stands between the last look at the inbox and the return, so no signal is lost.
        while state.has_work or state.events or result is None or not self._may_close():
            check_cancelled()
            if history_is_long():
                await self._roll_over()
            elif state.calls:
                await self._call_tools()
            elif not state.has_work and (state.events or result is None):
                result = await self._close(None)
            elif not state.has_work:
                await self._prepare_to_close()
            elif state.parked:
                await self._wait(lambda: not state.parked or history_is_long())
            elif state.retry:
                await self._wait_to_retry(state.retry)
            else:
                result = await self._call_model()
        return result

    async def abandon(self, failure: Failure) -> None:
        """Leave the conversation valid, with all accepted input in it."""
        self.state.calls, closed = [], False
        while not (closed and self.state.inbox.is_empty):
            self.state.inbox.take(queued=True)
            await self._close(failure)
            await self._prepare_to_close()
            closed = True

    async def _call_model(self) -> dict[str, Any] | None:
        state = self.state
        budget.check_time(state, workflow.now())
        if not (state.parked or state.attempts.in_step):
            budget.check_limits(state, workflow.now())
        if state.parked:
            return None
        state.begin_attempt()
        await self.steps.stash(state.inbox.taken, state.store)
        turn = state.model_turn(workflow.now())
        summary = f"{state.agent}: {'compact before ' if turn.compact else ''}step {state.step}"
        call = asyncio.create_task(self.steps.run(names.CALL_MODEL, turn, Outcome, summary))
        self.is_calling_model = True
        try:
            await workflow.wait_condition(lambda: call.done() or state.inbox.interrupts > 0)
        except asyncio.CancelledError:
            await stop(call)
            raise
        finally:
            self.is_calling_model = False
        if await stop(call):
            state.attempts.in_step = False
            state.mark_published(len(turn.events))
            return None
        try:
            outcome = call.result()
        except PerdureError as error:
            state.give_up(workflow.now(), failure_of(error))
            return None
        state.record(turn, outcome, workflow.now())
        return outcome.result

    async def _call_tools(self) -> None:
        async with Calls(self.state, self.steps) as calls:
            await self._wait(lambda: calls.is_over or (calls.is_idle and history_is_long()))

    async def _wait_to_retry(self, retry: RetryWait) -> None:
        state = self.state
        await self._wait(lambda: not state.retry or history_is_long(), retry.until, retry.reason)
        if workflow.now() >= retry.until:
            state.retry = None

    async def _wait(
        self, is_over: Callable[[], bool], end: datetime | None = None, reason: str = ""
    ) -> None:
        """Meanwhile, publish events and mind the time limit."""
        state = self.state
        while not (is_over() or (end and workflow.now() >= end)):
            check_cancelled()
            budget.check_time(state, workflow.now())
            announce_approvals(state)
            if events := list(state.events):
                news = Announcement(**state.position(), events=events, number=state.published)
                await self.steps.run(names.PUBLISH_EVENTS, news, Outcome, summary_of(events[-1]))
                state.mark_published(len(events))
                continue
            deadline = state.deadline
            time = min(filter(None, (end, deadline)), default=None)
            await until(
                lambda: is_over() or state.events or state.deadline != deadline,  # noqa: B023
                time,
                reason if time == end else "max_seconds",
            )

    async def _close(self, error: Failure | None) -> dict[str, Any] | None:
        state = self.state
        await self.steps.stash(state.inbox.taken, state.store)
        turn = ClosingTurn(**state.next_turn(), error=error, finish_reason=state.finish_reason)
        outcome = await self.steps.run(names.CLOSE_RUN, turn, Outcome, "close the run")
        state.delivered(turn, outcome)
        return outcome.result

    def _may_close(self) -> bool:
        return self.observers.is_flushed and workflow.all_handlers_finished()

    async def _prepare_to_close(self) -> None:
        await self.observers.flush()
        await until(workflow.all_handlers_finished, None, "")

    async def _roll_over(self) -> None:
        if lane := next(filter(overflow, self.state.inbox.lanes), None):
            await self.steps.stash(lane, self.state.store)
        elif not self._may_close():
            await self._prepare_to_close()
        else:
            # The next execution has no summary, so the memo says whose it is.
            memo = {name: RawValue(value) for name, value in workflow.info().raw_memo.items()}
            memo["agent"] = pack(self.state.agent)
            workflow.continue_as_new(pack({"carried": self.state.to_dict()}), memo=memo)

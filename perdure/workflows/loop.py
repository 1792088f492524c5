"""The run loop."""

import asyncio
from typing import Any

from temporalio import workflow

from perdure.protocol import names
from perdure.protocol.errors import Failure
from perdure.protocol.payloads import pack
from perdure.protocol.steps import (
    ClosingTurn,
    ModelTurn,
    Outcome,
    PlannedCall,
    ToolOutcome,
    ToolStep,
)
from perdure.protocol.values import code_span
from perdure.workflows.inbox import overflow
from perdure.workflows.state import RetryWait, RunState
from perdure.workflows.steps import Steps

ROLLOVER_EVENTS = 1500
ROLLOVER_BYTES = 8_000_000
MAX_PARALLEL_TOOLS = 64


class Loop:
    def __init__(self, state: RunState) -> None:
        self.state = state
        self.steps = Steps()
        self.interrupted = False

    async def run(self) -> dict[str, Any]:
        state, result = self.state, None
        # No await stands between the last look at the inbox and the return, so no signal is lost.
        while state.has_work or state.events or result is None:
            if workflow.cancellation_reason() is not None:
                raise asyncio.CancelledError
            if history_is_long():
                await self._roll_over()
            elif state.calls:
                await self._call_tools()
            elif state.retry:
                await self._wait_to_retry(state.retry)
            elif state.has_work:
                result = await self._call_model()
            else:
                result = await self._close(None)
        return result

    async def abandon(self, failure: Failure) -> None:
        """Leave the conversation valid, with all accepted input in it."""
        while True:
            self.state.inbox.take(queued=True)
            await self._close(failure)
            if self.state.inbox.is_empty:
                return

    async def _call_model(self) -> dict[str, Any] | None:
        state = self.state
        self.interrupted = False
        state.begin_attempt()
        await self.steps.stash(state.inbox.taken, state.store)
        # A result grows with the run, so only the first answer brings one along.
        turn = ModelTurn(
            **state.next_turn(),
            attempt=state.attempt,
            repairs=state.repairs,
            pauses=state.pauses,
            fallbacks=state.fallbacks,
            want_result=not state.answers,
        )
        summary = f"{state.agent}: step {state.step}"
        call = asyncio.create_task(self.steps.run(names.CALL_MODEL, turn, Outcome, summary))
        try:
            await workflow.wait_condition(lambda: call.done() or self.interrupted)
        finally:
            finished = not await stop(call)
        if not finished:
            state.in_step = False
            return None
        outcome = call.result()
        state.record(outcome, workflow.now())
        return outcome.result

    async def _call_tools(self) -> None:
        slots = asyncio.Semaphore(MAX_PARALLEL_TOOLS)

        async def call_tool(call: PlannedCall) -> None:
            async with slots:
                step = ToolStep(**self.state.position(), call=call)
                await self.steps.run(names.CALL_TOOL, step, ToolOutcome, call.summary)

        tasks = [asyncio.create_task(call_tool(call)) for call in self.state.calls]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                await stop(task)
        self.state.calls = []

    async def _wait_to_retry(self, retry: RetryWait) -> None:
        if (delay := retry.until - workflow.now()).total_seconds() > 0:
            await workflow.sleep(delay, summary=code_span(retry.reason, 120))
        self.state.retry = None

    async def _close(self, error: Failure | None) -> dict[str, Any] | None:
        state = self.state
        await self.steps.stash(state.inbox.taken, state.store)
        turn = ClosingTurn(**state.next_turn(), error=error, finish_reason=state.finish_reason)
        outcome = await self.steps.run(names.CLOSE_RUN, turn, Outcome, "close the run")
        state.delivered(outcome)
        return outcome.result

    async def _roll_over(self) -> None:
        for lane in self.state.inbox.lanes:
            if overflow(lane):
                await self.steps.stash(lane, self.state.store)
                return
        workflow.continue_as_new(pack({"carried": self.state.to_dict()}))


def history_is_long() -> bool:
    info = workflow.info()
    return (
        info.is_continue_as_new_suggested()
        or info.get_current_history_length() > ROLLOVER_EVENTS
        or info.get_current_history_size() > ROLLOVER_BYTES
    )


async def stop(task: asyncio.Task[Any]) -> bool:
    """Cancel a task unless it is done, and say whether it had to be."""
    if not task.cancel():
        return False
    await asyncio.gather(task, return_exceptions=True)
    return True

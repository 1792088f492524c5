"""Running a step's tool calls: the approval, the tool, and the work that it delegates."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import workflow

from perdure.protocol import names
from perdure.protocol.history import Delegation, Returned, ToolOutcome
from perdure.protocol.requests import Decision
from perdure.workflows.delegation import Children
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.open_calls import OpenCall
from perdure.workflows.state import RunState
from perdure.workflows.waiting import until

MAX_PARALLEL_TOOLS = 64
NO_EXPIRY = timedelta(days=50 * 365)
"""A timer is what puts a wait, with its reason, on the timeline of the Temporal UI."""


class Calls:
    """Runs the open calls side by side, for the length of an `async with`.

    Each call keeps its progress in the state, so that the next execution can take it up.
    """

    def __init__(self, state: RunState, runner: ActivityRunner, children: Children) -> None:
        self._state = state
        self._runner = runner
        self._children = children
        self._slots = asyncio.Semaphore(MAX_PARALLEL_TOOLS)
        self._tasks: list[asyncio.Task[None]] = []
        self._working = 0
        self._stopping = asyncio.Event()
        self._error: Exception | None = None

    @property
    def is_over(self) -> bool:
        return not self._state.calls or self._error is not None

    @property
    def is_idle(self) -> bool:
        return not self._working

    async def __aenter__(self) -> "Calls":
        # Children that are already running get their slots first.
        calls = sorted(self._state.calls, key=lambda call: call.child is None)
        self._tasks = [asyncio.create_task(self._run(call)) for call in calls]
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        if kind is GeneratorExit:  # The worker has gone, and this is garbage collection.
            return
        # A task can mistake its cancellation for a failure of the work that it awaits, or miss it
        # if that work has just finished. So the tasks also check this event.
        async with self._runner.pin():
            self._stopping.set()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._error and not kind:
            raise self._error

    async def _run(self, call: OpenCall) -> None:
        try:
            await self._await_decision(call)
            if not call.wake_at:
                await self._start(call)
            if call.wake_at and not self._stopping.is_set():
                await self._sleep(call)
        except Exception as error:
            self._error = error

    async def _await_decision(self, call: OpenCall) -> None:
        if call.approval:
            reason = f"approval of {call.summary}"
            end = call.approval.expires_at or workflow.now() + NO_EXPIRY
            await until(lambda: call.decision, end, reason)
            call.decision = call.decision or Decision(
                call_id=call.approval.call_id, approved=False, reason="nobody approved it in time"
            )

    async def _start(self, call: OpenCall) -> None:
        async with self._work(is_under_way=call.child is not None):
            returned = call.child and await self._children.rejoin(call, call.child, self._stopping)
            while not returned:
                work = await self._step(call)
                if work is None or self._stopping.is_set():
                    return
                if work.kind == "wait":
                    call.wake_at = workflow.now() + timedelta(seconds=work.seconds or 0)
                    return
                returned = await self._children.run(call, work, self._stopping)
            await self._step(call, returned)

    async def _sleep(self, call: OpenCall) -> None:
        def is_interrupted() -> bool:
            return self._state.inbox.interrupts > 0

        await until(is_interrupted, call.wake_at, call.summary)
        news = "A message ended the wait early." if is_interrupted() else "The wait is over."
        async with self._work():
            now = f"It is now {workflow.now():%Y-%m-%d %H:%M:%S} UTC."
            await self._step(call, Returned(value=f"{news} {now}"))

    async def _step(self, call: OpenCall, returned: Returned | None = None) -> Delegation | None:
        if self._stopping.is_set():
            raise asyncio.CancelledError
        step = self._state.tool_input(call, returned)
        summary = f"result of {call.summary}" if returned else call.summary
        outcome = await self._runner.run(names.CALL_TOOL, step, ToolOutcome, summary)
        self._state.record_call(call, outcome)
        return outcome.delegation

    @asynccontextmanager
    async def _work(self, *, is_under_way: bool = False) -> AsyncIterator[None]:
        async with self._slots:
            if not is_under_way:
                await until(lambda: not self._state.parked or self._stopping.is_set(), None, "")
            self._working += 1
            try:
                yield
            finally:
                self._working -= 1

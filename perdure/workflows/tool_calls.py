"""Running tool calls: the approval, the tool, the work that it delegates, and outside answers."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import workflow

from perdure.protocol import names
from perdure.protocol.activity_io import Delegation, Returned, ToolOutcome
from perdure.workflows.activity_inputs import tool_input
from perdure.workflows.delegation import Children
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.open_calls import OpenCall
from perdure.workflows.stages import InChild, InLine, NeedsAnswer, NeedsApproval, Running, WaitStage
from perdure.workflows.state import RunState
from perdure.workflows.versions import Patch
from perdure.workflows.waiting import until

MAX_PARALLEL_TOOLS = 64


class CallRunner:
    """Runs open calls side by side, for the length of an `async with`.

    Each call keeps its progress in the state, so that the next execution can take it up.
    """

    def __init__(
        self, calls: list[OpenCall], state: RunState, runner: ActivityRunner, children: Children
    ) -> None:
        self._calls = calls
        self._unfinished = {call.index for call in calls}
        self._state = state
        self._runner = runner
        self._children = children
        self._slots = asyncio.Semaphore(MAX_PARALLEL_TOOLS)
        self._tasks: list[asyncio.Task[None]] = []
        self._working = 0
        self._stopping = asyncio.Event()
        self.error: Exception | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._working or any(call.answer for call in self._calls))

    async def __aenter__(self) -> "CallRunner":
        # Children that are already running get their slots first.
        for call in sorted(self._calls, key=lambda call: call.child is None):
            self._spawn(self._run, call)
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
        if self.error and not kind:
            raise self.error

    def _spawn(self, work: Callable[[OpenCall], Awaitable[None]], call: OpenCall) -> None:
        async def guarded() -> None:
            try:
                await work(call)
            except Exception as error:
                if not self._stopping.is_set():
                    self.error = error

        self._tasks.append(asyncio.create_task(guarded()))

    async def _run(self, call: OpenCall) -> None:
        """Take a call through its stages, until it has a result."""
        if isinstance(stage := call.stage, NeedsApproval):
            await self._wait(stage)
        if call.external_id and not call.detaches:
            self._spawn(self._check_answers, call)
        has_result = False
        while not (has_result or self._stopping.is_set()):
            match stage := call.stage:
                case InLine():
                    await self._await_turn(call)
                case Running() | InChild():
                    has_result = await self._start(call)
                case NeedsAnswer():
                    await self._await_answer(stage)
                    has_result = True
                case _:
                    has_result = await self._wait(stage)
        self._unfinished.discard(call.index)

    async def _await_turn(self, call: OpenCall) -> None:
        """Wait for the calls that come first. This needs no timer, since they show their own."""
        if Patch.ORDER_CALLS.applies():
            await until(lambda: self._unfinished.isdisjoint(call.after), None, "")
        if not self._stopping.is_set():
            call.after = []

    async def _start(self, call: OpenCall) -> bool:
        """Run the tool and the work that it delegates. Return False if the call now has to wait."""
        async with self._children.slot(call), self._work(is_under_way=call.child is not None):
            returned = call.child and await self._children.rejoin(call, call.child, self._stopping)
            while not returned:
                seed = workflow.random_seed()
                work = await self._step(call)
                if work is None or self._stopping.is_set():
                    return not isinstance(call.stage, WaitStage)
                if work.kind == "wait":
                    call.wake_at = workflow.now() + timedelta(seconds=work.seconds or 0)
                    return False
                returned = await self._children.run(call, work, self._stopping, seed)
            await self._step(call, returned)
        return True

    async def _wait(self, wait: WaitStage) -> bool:
        """Wait out a stage. Return whether that has given the call its result."""
        await self._until_over(wait)
        if result_at := wait.end(self._state.inbox):
            async with self._work():
                await self._step(wait.call, result_at(workflow.now()))
        return result_at is not None

    async def _await_answer(self, wait: NeedsAnswer) -> None:
        """Wait for an answer that `_check_answers` accepts, and close the call with it."""
        call = wait.call
        await self._until_over(wait)
        await until(lambda: not call.answer, None, "")
        wait.end(self._state.inbox)
        await until(lambda: call.answered, None, "")
        assert call.answered
        self._state.close_call(call, call.answered)

    async def _until_over(self, wait: WaitStage) -> None:
        inbox = self._state.inbox
        await until(lambda: wait.is_over(inbox), wait.deadline(workflow.now()), wait.reason)

    async def _check_answers(self, call: OpenCall) -> None:
        """Check each answer as it comes, beside the tool's function, which may wait for that."""
        while not call.answered:
            await until(lambda: call.answer, None, "")
            answer = call.answer
            assert answer
            returned = Returned(
                value=answer.result, error=answer.error, stored=answer.stored, is_answer=True
            )
            call.judge(await self._execute(call, returned))

    async def _step(self, call: OpenCall, returned: Returned | None = None) -> Delegation | None:
        """Run the tool's activity, note its outcome, and return the work that it delegates."""
        outcome = await self._execute(call, returned)
        if outcome.notices and Patch.TOOL_NOTICES.applies():
            for notice in outcome.notices:
                self._state.notice(workflow.now(), notice)
        if outcome.asks and Patch.LATE_REQUESTS.applies():
            call.ask(outcome.asks, workflow.now())
            self._state.keep_lead(outcome.lead)
        elif outcome.waits:
            call.waits = outcome.waits
            if outcome.seconds:
                call.waits.expires_at = workflow.now() + timedelta(seconds=outcome.seconds)
        elif not outcome.delegation:
            # An answer that has come before the function failed still counts.
            await until(lambda: call.detaches or not call.answer, None, "")
            self._state.close_call(call, call.answered or outcome)
        return outcome.delegation

    async def _execute(self, call: OpenCall, returned: Returned | None) -> ToolOutcome:
        if self._stopping.is_set():
            raise asyncio.CancelledError
        step = tool_input(self._state, call, returned)
        summary = f"result of {call.summary}" if returned else call.summary
        return await self._runner.run(names.CALL_TOOL, step, ToolOutcome, summary)

    @asynccontextmanager
    async def _work(self, *, is_under_way: bool = False) -> AsyncIterator[None]:
        """Hold one of the slots. New work also waits for the end of a pause."""
        async with self._slots:
            if not is_under_way:
                await until(lambda: not self._state.parked or self._stopping.is_set(), None, "")
            self._working += 1
            try:
                yield
            finally:
                self._working -= 1


class BackgroundCalls:
    """Runs the calls that go on while the model does, each in a task of its own."""

    def __init__(self, state: RunState, runner: ActivityRunner, children: Children) -> None:
        self._state = state
        self._runner = runner
        self._children = children
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._is_stopping = False
        self.error: Exception | None = None

    @property
    def has_news(self) -> bool:
        """Whether a call has yet to be started, or one has failed."""
        return bool(self.error) or any(id(c) not in self._tasks for c in self._state.background)

    def start(self) -> None:
        """Start the calls that aren't running in this execution yet."""
        for call in sorted(self._state.background, key=lambda call: call.child is None):
            if id(call) not in self._tasks:
                self._tasks[id(call)] = asyncio.create_task(self._run(call))

    async def stop(self) -> None:
        self._is_stopping = True
        await until(lambda: not self._tasks, None, "")

    async def _run(self, call: OpenCall) -> None:
        state = self._state

        def is_over() -> bool:
            return call.is_cancelled or self._is_stopping or not state.holds(call)

        try:
            if not is_over():
                async with CallRunner([call], state, self._runner, self._children) as calls:
                    await until(lambda: is_over() or calls.error, None, "")
            if call.is_cancelled:
                await self._children.cancel([call])
                state.close_call(call, ToolOutcome())
        except Exception as error:
            self.error = error
        finally:
            del self._tasks[id(call)]

"""The run loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow

from perdure.protocol import names
from perdure.protocol.activity_io import Outcome, Stash, Stashed, Unread
from perdure.protocol.errors import Failure, PerdureError, failure_of
from perdure.protocol.inputs import InputIds, Stored
from perdure.protocol.payloads import INLINE_BYTES
from perdure.protocol.requests import Decision
from perdure.protocol.usage import Spent
from perdure.timings import TIMINGS
from perdure.workflows import rollover
from perdure.workflows.activity_inputs import announcement, closing_turn, model_turn
from perdure.workflows.delegation import Children, announce_waits
from perdure.workflows.execute import ActivityRunner
from perdure.workflows.inbox import Lane, has_unread, overflow
from perdure.workflows.limits import awaits_budget, enforce_budget, enforce_deadline
from perdure.workflows.observers import Observers
from perdure.workflows.recounting import Recounter
from perdure.workflows.state import RetryWait, RunState
from perdure.workflows.status import summary_of
from perdure.workflows.tool_calls import BackgroundCalls, CallRunner
from perdure.workflows.versions import Patch
from perdure.workflows.waiting import check_cancelled, history_is_long, stop, until

STASH_DELAY = timedelta(seconds=1)
"""During a flood of input the worker has to be quick, so stashing waits for its end."""
CROWDED_LANE_BYTES = 4000
"""How much input stays in each lane of a state that is too large for a rollover."""


class Loop:
    """Decides what a run does next. Whenever it waits, the state alone is enough to continue."""

    def __init__(self, state: RunState, runner: ActivityRunner, observers: Observers) -> None:
        self.state = state
        self.runner = runner
        self.observers = observers
        self.children = Children(state, runner)
        self._background = BackgroundCalls(state, runner, self.children)
        self._recounter = Recounter(state, runner)
        self._decisions: dict[int, Decision] = {}
        """The decisions on the calls that were abandoned, by index."""
        self._checks_resends = False
        self._too_large_at = 0
        """The length of the history when the state was last too large for a rollover."""
        # An execution's first signals and updates are handled before the loop starts.
        self.is_calling_model = bool(state.open_turn and not state.open_turn.closes)

    async def run(self) -> dict[str, Any]:
        state = self.state
        self._background.start()
        self._recounter.start()
        result = await self._take_up_carried_work()
        # No await stands between the last look at the inbox and the return, so no signal is lost.
        while self._is_busy() or self._has_leftovers() or result is None or not self._may_close():
            self._check_alive()
            if self._recounter.is_due():
                await self._recounter.recount()
                result = None  # It has the total from before.
            elif self._is_long() and not self._has_answers():
                await self._roll_over()
            elif state.calls:
                await self._call_tools()
            elif not state.has_work and state.background:
                await self._wait(lambda: state.has_work or not state.background or self._is_long())
            elif not state.has_work and overflow(state.inbox.added):
                await self._stash(state.inbox.added)
            elif not state.has_work and (self._has_leftovers() or result is None):
                state.inbox.take(queued=True)
                result = await self._close(None)
            elif not state.has_work:
                await self._prepare_to_close()
            elif state.parked:
                await self._wait(lambda: not state.parked or self._is_long())
            elif state.retry:
                await self._wait_to_retry(state.retry)
            elif awaits_budget(state):
                await self._wait(lambda: not awaits_budget(state) or self._is_long())
            else:
                result = await self._call_model()
        return result

    async def abandon(self, failure: Failure) -> None:
        """Leave the conversation valid, with all accepted input in it."""
        await self._background.stop()
        await self.children.cancel(self.state.open_calls)
        self._decisions |= {c.index: c.decision for c in self.state.calls if c.decision}
        self.state.calls = []
        self.state.background = []
        if self.state.batched:  # Only the record will hear what that request has cost.
            self.state.spent += Spent.unknown()
        await self._recounter.recount_at_end()
        closed = False
        while not (closed and self.state.inbox.is_empty):
            self.state.inbox.take(queued=True)
            await self._close(failure)
            await self._prepare_to_close()
            closed = True

    async def stash_unread(self) -> None:
        """Move unread input to the store early, since Temporal keeps a history only so long."""
        lanes = self.state.inbox.waiting_lanes
        while True:
            await workflow.wait_condition(lambda: any(map(has_unread, lanes)))
            await workflow.sleep(STASH_DELAY, summary="gather large input")
            for lane in filter(has_unread, lanes):
                await self._stash(lane)

    def will_check(self, id: str | None) -> bool:
        """Whether the store is asked about a message with this id before that ends a wait.

        The patch's marker is left to `check_resends`. A handler must issue no command, because
        after a reset a replay can run an update and a signal in another order.
        """
        self._checks_resends |= bool(id) and Patch.CHECK_RESENDS.would_apply()
        return bool(id) and self._checks_resends

    async def check_resends(self) -> None:
        """Ask the store about each message that would end a wait, since a resend must not."""
        state = self.state
        await workflow.wait_condition(lambda: self._checks_resends or state.needs_check)
        if not (self._checks_resends or Patch.CHECK_RESENDS.would_apply()):
            # A worker that doesn't check has run this execution so far, and dropped the list.
            state.inbox.unchecked = []
            await workflow.wait_condition(lambda: self._checks_resends)
        Patch.CHECK_RESENDS.applies()
        while True:
            await workflow.wait_condition(lambda: state.needs_check)
            checked = list(state.inbox.unchecked)
            ids = InputIds(ids=[message.id for message in checked], store=state.store)
            resends = InputIds(ids=[])
            with suppress(PerdureError):  # In doubt a message is new.
                resends = await self.runner.run(names.FIND_RESENDS, ids, InputIds, "find resends")
            state.record_check(checked, resends.ids)

    async def guard_input(self) -> None:
        """Start the guard once a session's input has waited for a while.

        The next turn looks for what a terminated run had accepted, but by then Temporal may have
        dropped the history. The guard looks at once.
        """
        state = self.state
        await workflow.wait_condition(lambda: state.is_session and any(state.inbox.waiting_lanes))
        if not Patch.GUARD_INPUT.applies():
            return None
        while True:
            # While the store is away, it may not even know this run.
            end = workflow.now() + timedelta(seconds=TIMINGS.unguarded_input)
            await until(lambda: self.runner.obstacle, end, "watch undelivered input")
            if not state.inbox.is_empty:
                async with self.runner.pin():
                    return await self.children.start_guard()
            await workflow.wait_condition(lambda: any(state.inbox.waiting_lanes))

    async def roll_over_when(self, is_due: Callable[[], bool]) -> None:
        """Roll over as soon as it `is_due`, whatever the run is waiting for."""
        runner = self.runner

        def is_ready() -> bool:
            return (
                not runner.has_rolled_over and self._is_settled() and is_due() and self._may_fit()
            )

        while not runner.has_rolled_over:
            await until(is_ready, None, "")
            if not is_ready():  # Another task has run since the condition held.
                continue
            if not Patch.CARRY_WORK.applies():
                return
            self._recounter.is_due()  # The next execution can't tell that this one was reset.
            if carried := rollover.to_carry(self.state):
                self.state.carried = runner.has_rolled_over = True
                rollover.force(carried)
            else:
                await self._put_off_rollover()

    async def _take_up_carried_work(self) -> dict[str, Any] | None:
        """Repeat the activity that was in flight at a rollover. It finds the first one's result."""
        state = self.state
        if state.publishing:
            await self._publish()
        if state.open_turn and state.open_turn.closes:
            return await self._await_close(None)
        return await self._await_model() if state.open_turn else None

    async def _call_model(self) -> dict[str, Any] | None:
        state = self.state
        enforce_deadline(state, workflow.now())
        if state.begins_step and not state.parked:
            enforce_budget(state, workflow.now())
        if state.parked:
            return None
        state.begin_attempt()
        await self._stash(state.inbox.taken)
        state.begin_turn(closes=False)
        return await self._await_model()

    async def _await_model(self) -> dict[str, Any] | None:
        state = self.state
        turn = model_turn(state, workflow.now())
        turn.priority = workflow.info().priority.priority_key
        turn.fairness_key = workflow.info().priority.fairness_key
        summary = f"{state.agent}: {'compact before ' if turn.compact else ''}step {state.step}"
        if state.finished_inline:
            summary += f", after {state.finished_inline}"
        call = asyncio.create_task(self.runner.run(names.CALL_MODEL, turn, Outcome, summary))
        self.is_calling_model = True
        try:
            await workflow.wait_condition(lambda: call.done() or state.is_interrupted)
        except asyncio.CancelledError:
            if not state.concluding:
                state.spent += Spent.unknown()  # The run will never hear what this call has cost.
            await stop(call)
            raise
        finally:
            self.is_calling_model = False
        async with self.runner.pin():
            was_interrupted = await stop(call)
        state.open_turn = None
        if was_interrupted:
            state.attempts.in_step = False
            return None
        try:
            outcome = call.result()
        except PerdureError as error:
            if error.kind == "worker_lost":
                state.spent += Spent.unknown()
            state.give_up(workflow.now(), failure_of(error))
            return None
        state.record(turn, outcome, workflow.now())
        return outcome.result

    async def _call_tools(self) -> None:
        state = self.state
        async with CallRunner(state.calls, state, self.runner, self.children) as calls:
            await self._wait(
                lambda: bool(not state.calls or calls.error or (calls.is_idle and self._is_long()))
            )
        self._background.start()

    async def _wait_to_retry(self, retry: RetryWait) -> None:
        state = self.state

        def is_cut_short() -> bool:
            return retry.is_for_batch and state.is_interrupted

        await self._wait(
            lambda: not state.retry or is_cut_short() or self._is_long(), retry.until, retry.reason
        )
        if workflow.now() >= retry.until or is_cut_short():
            state.retry = None

    async def _wait(
        self, is_over: Callable[[], bool], end: datetime | None = None, reason: str = ""
    ) -> None:
        """Wait for the condition or the time, while publishing events and keeping the deadline."""
        state = self.state
        while not (is_over() or (end and workflow.now() >= end)):
            self._check_alive()
            self._background.start()
            if state.needs_recount:
                await self._recounter.recount()
                continue
            is_held = self._waits_for_a_pause()
            state.stop_clock(workflow.now(), is_held and Patch.PAUSE_STOPS_CLOCK.applies())
            enforce_deadline(state, workflow.now())
            announce_waits(state)
            if state.events:
                state.publishing = len(state.events)
                await self._publish()
                continue
            deadline = state.deadline
            time = min(filter(None, (end, deadline)), default=None)
            await until(
                lambda: is_over() or self._has_news() or state.deadline != deadline,  # noqa: B023
                time,
                reason if time == end else "max_seconds",
            )
        state.stop_clock(workflow.now(), False)

    def _has_news(self) -> bool:
        return bool(self.state.events or self.state.needs_recount or self._background.has_news)

    def _waits_for_a_pause(self) -> bool:
        """Whether the run's time would be spent on a sub-agent's pause. A report tells of that."""
        state = self.state
        is_timed = bool(state.limits.max_seconds) and not state.parked
        return is_timed and any(agent.is_paused for agent in state.sub_agents)

    def _is_busy(self) -> bool:
        return self.state.has_work or bool(self.state.background) or self._recounter.is_due()

    def _has_leftovers(self) -> bool:
        """Whether something has yet to be stored that needs no model call."""
        return bool(self.state.events or self.state.inbox.added)

    def _has_answers(self) -> bool:
        """Whether a handler waits for the verdict on an answer, which the loop must bring about."""
        return any(call.answer for call in self.state.calls)

    def _check_alive(self) -> None:
        check_cancelled()
        if self._background.error:
            raise self._background.error

    async def _publish(self) -> None:
        state = self.state
        news = announcement(state)
        await self.runner.run(names.PUBLISH_EVENTS, news, Outcome, summary_of(news.events[-1]))
        state.mark_published(len(news.events))

    async def _stash(self, lane: Lane, room: int = INLINE_BYTES) -> None:
        """Move input to the store until the lane fits in an activity's argument."""
        state = self.state
        while batch := overflow(lane, room):
            for item in batch:
                if isinstance(item, Unread):
                    item.is_sealed = True
            stash = Stash(injections=batch, store=state.store, run=state.run)
            stashed = await self.runner.run(names.STASH_INPUT, stash, Stashed, "stash large input")
            # Meanwhile a turn may have taken the batch, and stashed it too.
            if state.inbox.replace(batch, Stored(stored=stashed.stored, count=stashed.count)):
                for notice in stashed.notices:
                    state.notice(workflow.now(), notice)

    async def _close(self, error: Failure | None) -> dict[str, Any] | None:
        await self._stash(self.state.inbox.taken)
        self.state.begin_turn(closes=True)
        return await self._await_close(error)

    async def _await_close(self, error: Failure | None) -> dict[str, Any] | None:
        state = self.state
        turn = closing_turn(state, error, self._decisions)
        outcome = await self.runner.run(names.CLOSE_RUN, turn, Outcome, "close the run")
        state.open_turn = None
        state.record_delivery(turn, outcome, workflow.now())
        return outcome.result

    def _may_close(self) -> bool:
        return self.observers.is_flushed and self._is_settled()

    def _is_settled(self) -> bool:
        return workflow.all_handlers_finished() and not self.runner.pinned

    async def _prepare_to_close(self) -> None:
        await self.observers.flush()
        await until(lambda: self._is_settled() or self._has_answers(), None, "")

    async def _roll_over(self) -> None:
        if lane := next(filter(overflow, self.state.inbox.lanes), None):
            await self._stash(lane)
        elif not self._may_close():
            await self._prepare_to_close()
        elif (carried := rollover.to_carry(self.state)) or not Patch.BOUND_STATE.would_apply():
            self.runner.has_rolled_over = True
            rollover.continue_as_new(carried or self.state)
        else:
            await self._put_off_rollover()

    async def _put_off_rollover(self) -> None:
        """Empty the inbox, and go on until the next workflow task.

        What else makes a state too large is on its way out: events, and replies to sub-agents.
        """
        self._too_large_at = workflow.info().get_current_history_length()
        for lane in self.state.inbox.lanes if Patch.BOUND_STATE.would_apply() else ():
            with suppress(PerdureError):  # The input stays, and the next try stashes it.
                await self._stash(lane, CROWDED_LANE_BYTES)

    def _may_fit(self) -> bool:
        return workflow.info().get_current_history_length() > self._too_large_at

    def _is_long(self) -> bool:
        """Whether the loop is to roll over, which it tries once in a workflow task."""
        return history_is_long() and (self._may_fit() or not Patch.BOUND_STATE.would_apply())

"""Telling those who watch a run: list queries, a webhook, a calling run."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from temporalio import workflow

from perdure.protocol import names
from perdure.protocol.activity_io import Notification, Report
from perdure.protocol.payloads import pack
from perdure.protocol.status import RunStatus
from perdure.protocol.waits import WaitKind
from perdure.workflows.indexing import RunIndex, waits_of
from perdure.workflows.limits import asks_for_budget, limits_reached
from perdure.workflows.stages import NeedsAnswer, Phase
from perdure.workflows.state import RunState
from perdure.workflows.status import status_of
from perdure.workflows.versions import Patch
from perdure.workflows.waiting import signal_run

REPORT_ARGUMENT_BYTES = 32_000
REPORT_GROWTH = 1.2
"""Progress is reported ever more rarely, because each report adds to the caller's history."""
EAGER_REPORTS = 20
"""After this many, a sleep or a retry is no longer worth a report of its own."""

_NEEDS_A_PERSON = ("waiting", "paused")
_ON_A_TIMER = ("sleeping", "retrying")


class Observers:
    """Passes each change of a run's status on to those who watch it.

    The run never waits for a watcher, only for Temporal to record the command.
    """

    def __init__(self, state: RunState, phase: Callable[[], Phase]) -> None:
        self._state = state
        self._phase = phase
        self._seen: object = None
        self._seen_waits: list[WaitKind] = []
        self._run_index = RunIndex(state)
        self._owner = state.agent
        self._watched = False
        self._reported: tuple[object, str | None, int] = (None, None, 0)
        self._flushed: object = None
        self._sending: list[asyncio.Task[None]] = []

    async def follow(self) -> None:
        self._following_waits = asyncio.create_task(self._follow_waits())
        while True:
            await workflow.wait_condition(lambda: self._fingerprint() != self._seen)
            self.update()

    def update(self, *, final: bool = False) -> None:
        state = self._state
        self._seen = self._fingerprint()
        phase = self._phase()
        if state.agent != self._owner:
            # The `run.ended` webhook reads the owner from the memo.
            workflow.upsert_memo({"agent": pack(state.agent)})
            self._owner = state.agent
        self._index(phase)
        if state.orders:
            self._report(status_of(state, phase), final)
        elif state.policy.notifies:
            self._notify(status_of(state, phase))
        elif state.request and not self._watched and _has_webhook():
            self._watch(state.request.labels)

    @property
    def is_flushed(self) -> bool:
        """Whether the execution may close, as far as observers go."""
        state = self._state
        is_current = not (state.orders or state.policy.notifies) or self._flushed == state.turn
        return is_current and self.is_quiet

    @property
    def is_quiet(self) -> bool:
        """Whether all that was sent has been recorded."""
        return all(task.done() for task in self._sending)

    async def flush(self) -> None:
        if not self.is_flushed:
            self.update(final=True)
            await workflow.wait_condition(lambda: self.is_quiet)
            self._flushed = self._state.turn

    def _index(self, phase: Phase) -> None:
        self._seen_waits = waits_of(self._state, phase)
        self._run_index.update(phase.name, self._seen_waits)

    async def _follow_waits(self) -> None:
        """Index a change of waits that nothing else shows, such as an approval during a pause.

        In the fingerprint it would also move other commands, and so break replays.
        """

        def is_only_change() -> bool:
            has_changed = waits_of(self._state, self._phase()) != self._seen_waits
            return has_changed and self._fingerprint() == self._seen

        while True:
            await workflow.wait_condition(is_only_change)
            if is_only_change():  # Another task may have run since the condition held.
                self._index(self._phase())

    def _fingerprint(self) -> object:
        state = self._state
        progress = (state.step, state.store, state.published, len(state.events))
        stages = (call.stage for call in state.open_calls)
        own_waits = [each.pending.wrong_answers for each in stages if isinstance(each, NeedsAnswer)]
        for_caller = (self._request_for_budget(), self._has_pause_below())
        return self._phase(), state.agent, progress, own_waits, for_caller

    def _request_for_budget(self) -> object:
        """A value that changes whenever the calling run has to be asked for budget again."""
        state = self._state
        is_asking = state.orders and state.orders.may_ask and asks_for_budget(state)
        return (state.orders, state.switches, self._has_claims()) if is_asking else None

    def _has_claims(self) -> bool:
        return any(agent.claim for agent in self._state.sub_agents)

    def _has_pause_below(self) -> bool:
        """Whether a sub-agent has reported a pause. Its state would add reports to old replays."""
        return any(agent.report and agent.report.has_pause for agent in self._state.sub_agents)

    def _report(self, status: RunStatus, final: bool) -> None:
        state = self._state
        info = workflow.info()
        spent = state.total_spent
        waits = [approval.call_id for approval in status.pending_approvals]
        waits += [f"{call.call_id}/{call.wrong_answers}" for call in status.pending_calls]
        asks = self._request_for_budget()
        pause_below = self._has_pause_below()
        is_held = status.state in _NEEDS_A_PERSON or status.pending_calls or asks or pause_below
        held = (status.waiting_for, waits, state.switches, asks, pause_below) if is_held else None
        timer = status.waiting_for if status.state in _ON_A_TIMER else None
        last_held, last_timer, last_steps = self._reported
        is_due = (
            final
            or held != last_held
            or (timer != last_timer and (last_timer or state.reports < EAGER_REPORTS))
            or spent.steps > last_steps * REPORT_GROWTH
        )
        if not (info.parent and is_due):
            return
        self._reported = (held, timer, spent.steps)
        state.reports += 1
        brief = status.fitted(REPORT_ARGUMENT_BYTES).model_copy(update={"notices": []})
        # A reset takes the count back, but not the time.
        number = int(workflow.now().timestamp() * 1000) + state.reports
        report = Report(id=info.workflow_id, number=number, status=brief, spent=spent)
        report.is_last = final
        report.asks = bool(asks)
        report.has_claims = self._has_claims()
        report.limits_reached = limits_reached(state)
        report.has_pause = pause_below or status.state == "paused"
        self._send(signal_run(info.parent.workflow_id, names.REPORT_SIGNAL, report))

    def _notify(self, status: RunStatus) -> None:
        state = self._state
        if not self._watched:
            self._watch(state.policy.labels)
        waits = []
        for call in state.open_calls:
            # A background call's waits last for many turns.
            since = "background" if call.origin else state.turn
            waits += [f"{since}/{approval.call_id}" for approval in call.stage.approvals]
            waits += [f"{since}/?{pending.call_id}" for pending in call.stage.pending_calls]
        pauses = [f"{state.switches}/paused"] if status.state == "paused" else []
        for kind, reasons in (("run.waiting", waits), ("run.paused", pauses)):
            if set(reasons) - set(state.notified):
                self._start(kind, status, state.policy.labels, workflow.ParentClosePolicy.ABANDON)
        state.notified = waits + pauses

    def _watch(self, labels: dict[str, str]) -> None:
        """Start the notification of the run's end, which Temporal sets off however the run ends."""
        self._watched = True
        self._start("run.ended", None, labels, workflow.ParentClosePolicy.REQUEST_CANCEL)

    def _start(
        self,
        kind: Any,
        status: RunStatus | None,
        labels: dict[str, str],
        then: workflow.ParentClosePolicy,
    ) -> None:
        info = workflow.info()
        agent = self._state.agent
        notification = Notification(
            type=kind, id=info.workflow_id, execution=info.run_id, agent=agent, status=status
        )
        notification.labels = labels
        start = workflow.start_child_workflow(
            names.NOTIFICATION_WORKFLOW,
            pack(notification),
            id=f"perdure-notification-{workflow.uuid4()}",
            parent_close_policy=then,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary=f"webhook: {kind}",
        )
        self._send(start)

    def _send(self, sending: Awaitable[object]) -> None:
        async def send() -> None:
            await sending

        self._sending = [task for task in self._sending if not task.done()]
        self._sending.append(asyncio.create_task(send()))


def _has_webhook() -> bool:
    """Whether the worker that began this execution had a webhook. The marker records that."""
    setting = workflow.extern_functions().get(names.WEBHOOK_SETTING)
    may_have = workflow.unsafe.is_replaying() or (setting and setting())
    return bool(may_have) and Patch.WATCH_EARLY.applies()

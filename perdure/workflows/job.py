"""The `AgentJob` workflow. It keeps a job going, and the store knows how far the job has come."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError

from perdure.protocol import names
from perdure.protocol.activity_io import Notification, TracelessError
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.jobs import SECRET_MEMO, JobCall, JobOrder, JobProgress, JobReceipt, JobStatus
from perdure.protocol.labels import keywords_of
from perdure.protocol.markdown import document, quoted
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import code_span, preview
from perdure.timings import TIMINGS
from perdure.workflows.execute import NO_DEADLINE, heartbeat_timeout
from perdure.workflows.versions import read
from perdure.workflows.waiting import history_is_long, is_cancelled, until

_NO_ARGUMENT = pack({})
_PLAIN_ORDERS = ("pause", "resume", "cancel", "retry_failed")
_RETRY = RetryPolicy(
    initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=5)
)


@dataclass
class _Ticket:
    """An order in the job's queue, and in the end what came of it."""

    order: JobOrder
    outcome: JobProgress | PerdureError | None = None


@workflow.defn(name=names.JOB_WORKFLOW, sandboxed=False, failure_exception_types=[TypeError])
class AgentJob:
    """Lets workers move a job on, passes orders to the store, and tells how the job stands."""

    @workflow.init
    def __init__(self, start: RawValue = _NO_ARGUMENT) -> None:
        self._tickets: list[_Ticket] = []
        self._secret: str | None = workflow.memo_value(SECRET_MEMO, None)
        self._status: JobStatus | None = None
        self._is_woken = False
        """Whether the job may have changed since the latest activity began."""
        self._has_obeyed_cancel = self._is_watched = False
        self._indexed = self._announced = self._notice = ""
        self._opening: _Ticket | None = None
        argument = _json_of([start])
        # An execution that only goes on with a stored job is told no more than whose job it is.
        if not isinstance(argument, dict) or argument.keys() - {"agent", "labels"}:
            self._opening = self._queue(JobOrder(action="open", argument=argument))

    @workflow.run
    async def run(self, start: RawValue = _NO_ARGUMENT) -> RawValue:
        self._obeying = asyncio.create_task(self._obey())
        work = asyncio.create_task(self._work())
        while not work.done():
            # A cancel is an order like any other, since the running items must end first.
            with suppress(asyncio.CancelledError):
                await workflow.wait_condition(work.done)
        status = work.result()
        if status.state == "completed":
            return pack(status)
        if is_cancelled():
            raise asyncio.CancelledError
        raise TracelessError("the job was cancelled", type="cancelled", non_retryable=True)

    async def _work(self) -> JobStatus:
        """Go on until the job has ended, and no order has come that could change that."""
        moved_at = workflow.now()
        while True:
            await workflow.wait_condition(self._is_quiet)
            if self._opening and isinstance(refusal := self._opening.outcome, PerdureError):
                raise _failure(refusal)
            if history_is_long() and (status := self._status) and self._is_quiet():
                whose = pack({"agent": status.agent, "labels": status.labels})
                memo = {SECRET_MEMO: self._secret} if self._secret else None
                workflow.continue_as_new(whose, memo=memo)
            self._is_woken = False
            try:
                progress = await self._call(names.RUN_JOB, None)
            except PerdureError as error:
                if self._has_news():
                    continue
                raise _failure(error) from None
            await self._report(progress)
            if progress.status.state in ("completed", "cancelled") and not self._has_news():
                return progress.status
            if progress.has_moved or not progress.is_idle:
                moved_at = workflow.now()
            if progress.is_idle:
                await self._rest(progress.status, workflow.now() - moved_at)

    async def _rest(self, status: JobStatus, idle: timedelta) -> None:
        """Wait for an order, or for the next look at the items, which comes ever more rarely."""
        seconds = min(max(idle.total_seconds() / 4, TIMINGS.job_look), TIMINGS.job_rest)
        is_parked = status.state == "paused" and not status.running
        end = None if is_parked else workflow.now() + timedelta(seconds=seconds)
        await until(self._has_news, end, "the items that wait")

    def _is_quiet(self) -> bool:
        has_cancel = is_cancelled() and not self._has_obeyed_cancel
        return not (self._tickets or has_cancel) and workflow.all_handlers_finished()

    def _has_news(self) -> bool:
        return self._is_woken or not self._is_quiet()

    async def _obey(self) -> None:
        """Carry out the orders one at a time, beside the activity that moves the job on."""
        while True:
            await workflow.wait_condition(
                lambda: bool(self._tickets) or (is_cancelled() and not self._has_obeyed_cancel)
            )
            if not self._tickets:
                self._has_obeyed_cancel = True
                self._queue(JobOrder(action="cancel"))
            ticket = self._tickets[0]
            self._keep_secret(self._secret or ticket.order.secret)
            try:
                if ticket.order.action != "wake":
                    ticket.outcome = progress = await self._call(names.ORDER_JOB, ticket.order)
                    self._keep_secret(progress.secret)
                    self._show(progress.status)
            except PerdureError as error:
                ticket.outcome = error
                self._notice = f"refused the order {ticket.order.action}: {error.message}"
            self._is_woken = True
            del self._tickets[0]

    def _keep_secret(self, secret: str | None) -> None:
        """Put a new secret in the memo, where later executions and callers find it."""
        if secret and secret != self._secret:
            self._secret = secret
            workflow.upsert_memo({SECRET_MEMO: secret})

    async def _call(self, name: str, order: JobOrder | None) -> JobProgress:
        try:
            raw = await workflow.execute_activity(
                name,
                pack(JobCall(order=order, secret=self._secret)),
                result_type=RawValue,
                # There it takes no slot from the runs that it waits for.
                task_queue=names.reader_queue(workflow.info().task_queue),
                summary=order.action if order else str(self._status or "begin"),
                start_to_close_timeout=NO_DEADLINE,
                heartbeat_timeout=heartbeat_timeout(),
                retry_policy=_RETRY,
            )
        except ActivityError as error:
            cause = error.cause
            if isinstance(cause, ApplicationError):
                raise PerdureError(cause.type or "internal", cause.message) from None
            raise PerdureError("internal", str(cause)) from None
        return unpack(raw, JobProgress)

    def _show(self, status: JobStatus) -> None:
        self._status = status
        title = f"**A job** of {code_span(status.agent)}"
        reason = quoted(f"{status.error.kind}: {status.error.message}") if status.error else []
        notice = quoted(self._notice)
        paragraphs = [title, code_span(str(status)), "\n".join(reason), "\n".join(notice)]
        workflow.set_current_details(document(paragraphs))

    async def _report(self, progress: JobProgress) -> None:
        """Tell the Temporal UI, list queries and the webhook how the job stands."""
        self._show(status := progress.status)
        if progress.is_indexed and status.state != self._indexed:
            self._indexed = status.state
            labels, key = keywords_of(status.labels), names.LABELS_ATTRIBUTE
            workflow.upsert_search_attributes(
                [
                    names.AGENT_ATTRIBUTE.value_set(status.agent),
                    names.STATE_ATTRIBUTE.value_set(status.state),
                    key.value_set(labels) if labels else key.value_unset(),
                ]
            )
        if not progress.notifies:
            return
        is_news = status.state not in ("running", "cancelling")
        if is_news and progress.event not in ("", self._announced):
            self._announced = progress.event
            await _notify(status, f"perdure-job-{progress.event}", is_watcher=False)
        if not self._is_watched and status.state not in ("completed", "cancelled"):
            self._is_watched = True
            await _notify(status, f"perdure-notification-{workflow.uuid4()}", is_watcher=True)

    def _queue(self, order: JobOrder) -> _Ticket:
        self._tickets.append(ticket := _Ticket(order))
        return ticket

    @workflow.signal(dynamic=True)
    async def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        try:
            self._queue(_order_of(name, arguments))
        except PerdureError as error:
            self._notice = f"ignored the signal {preview(name, 50)!r}: {error.message}"

    @workflow.update(dynamic=True)
    async def update(self, name: str, arguments: Sequence[RawValue]) -> RawValue:
        try:
            ticket = self._queue(_order_of(name, arguments))
        except PerdureError as error:
            raise _failure(error) from None
        while any(each is ticket for each in self._tickets):
            with suppress(asyncio.CancelledError):
                await workflow.wait_condition(lambda: all(e is not ticket for e in self._tickets))
        if not isinstance(ticket.outcome, PerdureError):
            return pack(JobReceipt(retried=ticket.outcome.retried if ticket.outcome else 0))
        if name != names.JOB_ORDER:
            raise _failure(ticket.outcome)
        # Our client would take some kinds of failed update for a rollover, and send it again.
        return pack(JobReceipt(error=failure_of(ticket.outcome)))

    @workflow.query
    def status(self) -> RawValue:
        """The job's counts and cost as of its latest activity, or null before the first."""
        return pack(self._status)


def _order_of(name: str, arguments: Sequence[RawValue]) -> JobOrder:
    if name == names.JOB_ORDER:
        return read(JobOrder, arguments)
    if name not in _PLAIN_ORDERS:
        raise PerdureError("invalid_input", f"there is no such order; send {_PLAIN_ORDERS}")
    return JobOrder.model_validate({"action": name, "argument": _json_of(arguments)})


def _json_of(arguments: Sequence[RawValue]) -> Any:
    """The first argument as it was sent. An activity checks it, so no history depends on that."""
    data = arguments[0].payload.data if arguments else b""
    try:
        return json.loads(data) if data else None
    except (ValueError, RecursionError):
        return "not JSON"


def _failure(error: PerdureError) -> ApplicationError:
    return TracelessError(error.message, type=error.kind, non_retryable=True)


async def _notify(status: JobStatus, id: str, *, is_watcher: bool) -> None:
    """Send the webhook a status. A watcher waits, and tells only of an end from outside."""
    info, policy = workflow.info(), workflow.ParentClosePolicy
    news = Notification(
        type="job.paused" if status.state == "paused" and not is_watcher else "job.ended",
        id=info.workflow_id,
        execution=info.run_id,
        agent=status.agent,
        labels=status.labels,
        job=None if is_watcher else status.to_dict(),
    )
    with suppress(WorkflowAlreadyStartedError):  # An earlier execution has sent it.
        await workflow.start_child_workflow(
            names.NOTIFICATION_WORKFLOW,
            pack(news),
            id=id,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            parent_close_policy=policy.REQUEST_CANCEL if is_watcher else policy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary=f"webhook: {news.type}",
        )

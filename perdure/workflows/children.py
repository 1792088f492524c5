"""The small workflows that a run starts so that they outlive its executions.

They run a delegated activity, act for a run that is terminated, and notify the webhook. Their
retries add nothing to the run's history.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from perdure.protocol import names
from perdure.protocol.activity_io import Caller, Delegation, Delivery, ExecutionEnd, Notification
from perdure.protocol.markdown import label
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import Wire
from perdure.timings import TIMINGS
from perdure.workflows.waiting import history_is_long, is_cancelled

GIVE_UP_AFTER = timedelta(days=3)
BACKOFF = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_interval=timedelta(hours=1))


@workflow.defn(name=names.ACTIVITY_WORKFLOW, sandboxed=False)
class AgentRunActivity:
    """Runs a delegated activity. Temporal would drop an activity of the run's own at a rollover."""

    @workflow.run
    async def run(self, start: RawValue) -> RawValue:
        work = unpack(start, Delegation)
        return await run_activity(work, work.name) or pack(None)


@workflow.defn(name=names.GUARD_WORKFLOW, sandboxed=False)
class AgentRunGuard:
    """Cancels the children and keeps the input of an execution that is terminated or times out.

    Temporal's parent close policy can't do that, because it also applies at a rollover.
    """

    @workflow.run
    async def run(self, start: RawValue) -> None:
        async def cancel_orphans() -> RawValue:
            ending: RawValue = await workflow.execute_activity(
                names.CANCEL_ORPHANS,
                start,
                result_type=RawValue,
                start_to_close_timeout=timedelta(seconds=30),
                schedule_to_close_timeout=GIVE_UP_AFTER,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
            )
            return ending

        await _await_end(unpack(start, Caller), cancel_orphans)


async def run_activity(work: Delegation, summary: str) -> RawValue | None:
    result: RawValue | None = await workflow.execute_activity(
        work.name,
        args=[pack(argument) for argument in work.arguments],
        result_type=RawValue,
        task_queue=work.task_queue,
        summary=label(summary),
        # With one timeout for it all, an attempt whose worker was lost would use that up.
        schedule_to_start_timeout=timedelta(seconds=work.seconds or 0),
        start_to_close_timeout=timedelta(seconds=work.seconds or 0),
        retry_policy=RetryPolicy(maximum_attempts=5 if work.retry_safe else 1),
    )
    return result


@workflow.defn(name=names.NOTIFICATION_WORKFLOW, sandboxed=False)
class AgentRunNotification:
    """Sends one notification, after waiting for the run to end if that is its subject."""

    @workflow.run
    async def run(self, start: RawValue) -> None:
        news = unpack(start, Notification)
        info = workflow.info()
        if news.status or news.job:
            delivery = Delivery.of(news, news.status, info.workflow_start_time, info.workflow_id)
            await _call_notifier(names.SEND_WEBHOOK, delivery)
        elif end := await _await_end(news, lambda: _call_notifier(names.READ_ENDING, news)):
            await _call_notifier(names.SEND_WEBHOOK, end)


async def _await_end(
    start: Wire, read_ending: Callable[[], Coroutine[Any, Any, RawValue]]
) -> Delivery | None:
    """Wait until the parent execution has closed, which Temporal signals by cancelling this one."""
    while True:
        with suppress(asyncio.CancelledError, TimeoutError):
            await workflow.wait_condition(
                is_cancelled, timeout=timedelta(seconds=TIMINGS.parent_poll)
            )
        is_last_look = is_cancelled()
        look = asyncio.create_task(read_ending())
        with suppress(asyncio.CancelledError):  # The run may close during the look.
            await asyncio.shield(look)
        ending = unpack(await look, ExecutionEnd)
        if is_last_look or not ending.is_running:
            return ending.delivery
        if history_is_long() and not is_cancelled():
            workflow.continue_as_new(pack(start))


async def _call_notifier(activity: str, argument: Wire) -> RawValue:
    result: RawValue = await workflow.execute_activity(
        activity,
        pack(argument),
        result_type=RawValue,
        task_queue=names.webhook_queue(workflow.info().task_queue),
        start_to_close_timeout=timedelta(seconds=30),
        schedule_to_close_timeout=GIVE_UP_AFTER,
        retry_policy=BACKOFF,
    )
    return result

"""The workflow that takes one notification to the webhook, however long that takes.

It is a workflow of its own so that it outlives its run, and its retries cost that run nothing.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from perdure.protocol import names
from perdure.protocol.activity_io import Delivery, ExecutionEnd, Notification
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import Wire
from perdure.timings import TIMINGS
from perdure.workflows.waiting import history_is_long

GIVE_UP_AFTER = timedelta(days=3)
BACKOFF = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_interval=timedelta(hours=1))


@workflow.defn(name=names.NOTIFICATION_WORKFLOW, sandboxed=False)
class AgentRunNotification:
    """Sends one notification, after waiting for the run to end if that is its subject."""

    @workflow.run
    async def run(self, start: RawValue) -> None:
        news = unpack(start, Notification)
        info = workflow.info()
        if news.status:
            delivery = Delivery.of(news, news.status, info.workflow_start_time, info.workflow_id)
            await _execute(names.SEND_WEBHOOK, delivery)
        elif end := await await_end(news, lambda: _execute(names.READ_ENDING, news)):
            await _execute(names.SEND_WEBHOOK, end)


async def await_end(
    start: Wire, read_ending: Callable[[], Coroutine[Any, Any, RawValue]]
) -> Delivery | None:
    """Wait until the parent execution has closed, which Temporal signals by cancelling this one."""
    while True:
        with suppress(asyncio.CancelledError, TimeoutError):
            await workflow.wait_condition(
                _is_cancelled, timeout=timedelta(seconds=TIMINGS.parent_poll)
            )
        is_last_look = _is_cancelled()
        look = asyncio.create_task(read_ending())
        with suppress(asyncio.CancelledError):  # The run may close during the look.
            await asyncio.shield(look)
        ending = unpack(await look, ExecutionEnd)
        if is_last_look or not ending.is_running:
            return ending.delivery
        if history_is_long() and not _is_cancelled():
            workflow.continue_as_new(pack(start))


def _is_cancelled() -> bool:
    return workflow.cancellation_reason() is not None


async def _execute(activity: str, argument: Wire) -> RawValue:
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

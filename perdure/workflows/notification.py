"""The workflow that takes one notification to the webhook, however long that takes.

It is a workflow of its own so that it outlives its run, and its retries cost that run nothing.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from perdure.protocol import names
from perdure.protocol.notifications import Delivery, Ending, Notification
from perdure.protocol.payloads import pack, unpack
from perdure.protocol.values import Wire

GIVE_UP_AFTER = timedelta(days=3)
BACKOFF = RetryPolicy(initial_interval=timedelta(seconds=1), maximum_interval=timedelta(hours=1))


@workflow.defn(name=names.NOTIFICATION_WORKFLOW, sandboxed=False)
class AgentRunNotification:
    @workflow.run
    async def run(self, start: RawValue) -> None:
        news, info = unpack(start, Notification), workflow.info()
        status, time = news.status, info.workflow_start_time
        if news.type == "run.ended":
            with suppress(asyncio.CancelledError):
                await workflow.wait_condition(lambda: False)
            ending = unpack(await _execute(names.READ_ENDING, news), Ending)
            status, time = ending.status, ending.time or time
        if status:
            await _execute(names.SEND_WEBHOOK, Delivery.of(news, status, time, info.workflow_id))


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

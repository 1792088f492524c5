"""What every tool does, and the worker without Perdure to which some tools delegate."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from random import Random

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from chaos.records import Recorder, run_of

WAREHOUSE = "warehouse"


async def work(record: Recorder, worker: str, tool: str, call: str, **seen: object) -> str:
    """Note the start and the end in the ledger, and return a receipt that is never the same."""
    receipt = uuid.uuid4().hex
    line = {"run": run_of(call), "call": call, "tool": tool, "receipt": receipt}
    seconds = Random(call).uniform(0.1, 1.5)
    record("tools", **line, worker=worker, seconds=seconds, **seen)
    await asyncio.sleep(seconds)
    record("tool_ends", **line)
    return receipt


@workflow.defn(name="ship", sandboxed=False)
class Ship:
    """Has its effect once for each time that it is started."""

    @workflow.run
    async def run(self, arguments: dict[str, str]) -> str:
        receipt: str = await workflow.execute_activity(
            "dispatch",
            arguments,
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return receipt


@asynccontextmanager
async def warehouse(client: Client, record: Recorder) -> AsyncIterator[None]:
    @activity.defn
    async def reserve(arguments: dict[str, str]) -> str:
        return await work(record, WAREHOUSE, "reserve", arguments["order"])

    @activity.defn
    async def dispatch(arguments: dict[str, str]) -> str:
        return await work(record, WAREHOUSE, "ship", arguments["order"])

    worker = Worker(client, task_queue=WAREHOUSE, workflows=[Ship], activities=[reserve, dispatch])
    serving = asyncio.create_task(worker.run())
    try:
        yield
    finally:
        serving.cancel()
        await asyncio.wait([serving], timeout=5)  # An interrupted trial may have no Temporal.

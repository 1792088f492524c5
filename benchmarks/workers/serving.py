"""How the peers and the floor are served: with every advantage of `perdure worker`."""

import gc
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client, Plugin
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks import script


def _duration(name: str) -> timedelta | None:
    return timedelta(seconds=float(text)) if (text := os.environ.get(name)) else None


HEARTBEAT = _duration("BENCH_HEARTBEAT")
"""Perdure's heartbeat timeout, or None to leave a system at its default."""
BATCH = _duration("BENCH_BATCH") or timedelta(milliseconds=100)
CALL_TIMEOUT = timedelta(seconds=60)
LOOKUP = activity.defn(script.lookup)


async def local_lookup(step: int, size: int) -> str:
    """Look a record up."""
    return await workflow.execute_local_activity(
        LOOKUP, args=[step, size], start_to_close_timeout=CALL_TIMEOUT
    )


def serve(
    workflows: Sequence[type], activities: Sequence[Any] = (), plugins: Sequence[Plugin] = ()
) -> None:
    async def main() -> None:
        worker = Worker(
            await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins),
            task_queue=os.environ["PERDURE_TASK_QUEUE"],
            workflows=workflows,
            activities=activities,
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=1000,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        gc.freeze()
        gc.set_threshold(10_000, 1, 1)
        await worker.run()

    uvloop.run(main())


class Approval:
    """A workflow's wait for a person."""

    def __init__(self) -> None:
        self._waiting = self._approved = False
        workflow.set_query_handler("waiting", lambda: self._waiting)
        workflow.set_signal_handler("approve", self._approve)

    def _approve(self) -> None:
        self._approved = True

    async def wait(self) -> None:
        self._waiting = True
        await workflow.wait_condition(lambda: self._approved)

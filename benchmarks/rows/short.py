"""Model, tool, model: CPU and throughput with 50 runs at once, and latency alone."""

import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

from benchmarks.lab import Lab, Worker
from benchmarks.processes import cpu_seconds
from benchmarks.script import Job

FIGURES = ("run_cpu", "throughput", "latency")
DEADLINE = 400
JOB = Job(steps=1)
AT_ONCE = 50

_turn = asyncio.Lock()
"""Systems take turns batch by batch, so that a slow minute of the machine hits them all alike."""


async def measure(lab: Lab, system: str) -> None:
    repeats, alone = (1, 5) if lab.quick else (7, 31)
    async with AsyncExitStack() as stack:
        async with _turn:
            worker = await stack.enter_async_context(lab.worker(system))
        await _batch(worker, 10)
        batches = [await _batch(worker, AT_ONCE) for _ in range(repeats)]
        latencies = [(await _batch(worker, 1))[1] for _ in range(alone)]
    lab.results.record(
        system,
        run_cpu=median(cpu for cpu, _ in batches) / AT_ONCE * 1000,
        throughput=AT_ONCE / median(seconds for _, seconds in batches),
        latency=median(latencies) * 1000,
    )
    lab.results.details["short"][system] = {"cpu_and_seconds": batches, "latencies": latencies}


async def _batch(worker: Worker, runs: int) -> tuple[float, float]:
    async with _turn:
        cpu, start = cpu_seconds(worker.process), time.monotonic()
        async with asyncio.TaskGroup() as group:
            for _ in range(runs):
                group.create_task(worker.complete(JOB))
        seconds = time.monotonic() - start
        return cpu_seconds(worker.process) - cpu, seconds

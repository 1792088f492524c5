"""From `kill -9` in the middle of a model call to the answer, with a second worker standing by."""

import asyncio
import time
import uuid
from statistics import median

from benchmarks.callers import Run
from benchmarks.lab import Lab
from benchmarks.script import Job
from benchmarks.systems import FLOOR, OURS, PEERS

FIGURES = ("resumption", "resumption_default")
DEADLINE = 100
RUNS = 5
PATIENCE = 35


async def measure(lab: Lab, system: str) -> None:
    async with asyncio.TaskGroup() as group:
        if system in PEERS and not lab.quick:
            group.create_task(_resume(lab, system, "resumption_default", BENCH_HEARTBEAT=""))
        seconds = await _resume(lab, system, "resumption")
    if system in OURS:
        lab.results.record(system, resumption_default=seconds)


async def _resume(lab: Lab, system: str, figure: str, **settings: str) -> float | str:
    job, runs = Job(held=True, gate=uuid.uuid4().hex), []

    async def answered(run: Run) -> float:
        job.check(await run.answer())
        return time.monotonic()

    async with lab.worker(system, "", **settings) as first:
        await first.complete(Job())
        # A second apart, so that the kill falls at different points between their heartbeats.
        for _ in range(RUNS):
            runs.append(await first.start(job))
            await asyncio.sleep(1)
        async with lab.worker(system, first.queue, **settings):
            if system != FLOOR and await lab.gate(job.gate) != RUNS:
                raise RuntimeError("the model calls weren't all in their first attempt")
            first.process.kill()
            killed = time.monotonic()
            await lab.gate(job.gate, "open")
            seconds: float | str
            try:
                ends = await asyncio.wait_for(asyncio.gather(*map(answered, runs)), PATIENCE)
                seconds = median(ends) - killed
            except TimeoutError:
                seconds = f"over {PATIENCE} s"
    lab.results.record(system, **{figure: seconds})
    return seconds

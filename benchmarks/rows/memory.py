"""The worker's resident memory while more and more runs wait for approval."""

import asyncio
import uuid

from benchmarks.callers import Run
from benchmarks.lab import Lab
from benchmarks.processes import until
from benchmarks.script import Job
from benchmarks.systems import FLOOR, OURS
from perdure.store.transcript_cache import CACHE_MB
from perdure.worker.dev_server import dev_server

FIGURES = ("memory_200", "memory_1000", "memory_2000", "memory_3000")
DEADLINE = 600
CACHED_WORKFLOWS = 1000
"""The default of Temporal's SDK."""
PROMPT_BYTES = CACHE_MB * 1_000_000 // CACHED_WORKFLOWS
"""So that the run that fills the workflow cache fills Perdure's transcript cache too."""
LEVELS = (200, CACHED_WORKFLOWS)
OUR_LEVELS = (*LEVELS, 2000, 3000)
"""The further levels show whether growth has stopped."""
AT_ONCE = 20


async def measure(lab: Lab, system: str) -> None:
    if system == FLOOR:
        return
    # A server that held every system's runs would exceed Linux's limit on memory mappings.
    async with dev_server() as server:
        await _measure(await lab.on_server(server.client, system), system)


async def _measure(lab: Lab, system: str) -> None:
    job = Job(steps=1, tool="refund", gate=uuid.uuid4().hex)
    levels = OUR_LEVELS if system in OURS else LEVELS
    runs: list[Run] = []
    async with lab.worker(system) as worker:
        for level in levels[:1] if lab.quick else levels:
            while len(runs) < level:
                starts = (worker.start(job, PROMPT_BYTES) for _ in range(AT_ONCE))
                runs += await asyncio.gather(*starts)
                await until(runs[-1].is_waiting)
            await lab.arrival(job.gate, level)
            await until(worker.is_idle)
            if await lab.gate(job.gate) != level:
                raise RuntimeError("not every run made exactly one model call")
            megabytes = worker.process.memory_info().rss / 1e6
            lab.results.record(system, **{f"memory_{level}": megabytes})
        for run in (runs[0], runs[len(runs) // 2], runs[-1]):
            await run.approve()
            job.check(await run.answer())

"""Model, tool, model: CPU and throughput with 50 runs at once, and latency alone."""

import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

from benchmarks.lab import Lab, Worker
from benchmarks.processes import cpu_seconds
from benchmarks.script import Job
from benchmarks.systems import FLOOR, OURS, PEERS

MEASURES = ("run_cpu", "throughput", "latency")
FIGURES = (
    *(f"{name}{row}" for row in ("", "_read_only", "_local") for name in MEASURES),
    "run_cpu_streamed",
)
DEADLINE = 600
JOB = Job(steps=1)
AT_ONCE = 50

_turn = asyncio.Lock()
"""Workers take turns batch by batch, so that a slow minute of the machine hits them all alike."""


async def measure(lab: Lab, system: str) -> None:
    kinds = ["ordinary"]
    if system != FLOOR:
        kinds.append("light")
    if system in PEERS:
        kinds.append("streamed")
    async with asyncio.TaskGroup() as group:
        tasks = {kind: group.create_task(_measure(lab, system, kind)) for kind in kinds}
    found = {kind: task.result() for kind, task in tasks.items()}
    rows = {"": found["ordinary"]}
    if system != FLOOR:
        # A read-only tool is compared with the peers' activities, and with their local activities.
        rows["_read_only"] = found["light" if system in OURS else "ordinary"]
        rows["_local"] = found["light"]
        streamed = found["ordinary" if system in OURS else "streamed"]
        lab.results.record(system, run_cpu_streamed=streamed["run_cpu"])
    for row, figures in rows.items():
        lab.results.record(system, **{f"{name}{row}": figures[name] for name in MEASURES})


async def _measure(lab: Lab, system: str, kind: str) -> dict[str, float]:
    repeats, at_once, alone = (1, 5, 3) if lab.quick else (5, AT_ONCE, 31)
    async with AsyncExitStack() as stack:
        async with _turn:
            starting = lab.worker(system, BENCH_LIGHT_TOOLS="1" if kind == "light" else "")
            worker = await stack.enter_async_context(starting)
        worker.always_streams = kind == "streamed"
        await _batch(worker, min(at_once, 10))
        batches = [await _batch(worker, at_once) for _ in range(repeats)]
        latencies = [(await _batch(worker, 1))[1] for _ in range(alone)]
    details = {"cpu_and_seconds": batches, "latencies": latencies}
    lab.results.details["short"][f"{system}, {kind}"] = details
    return {
        "run_cpu": median(cpu for cpu, _ in batches) / at_once * 1000,
        "throughput": at_once / median(seconds for _, seconds in batches),
        "latency": median(latencies) * 1000,
    }


async def _batch(worker: Worker, runs: int) -> tuple[float, float]:
    async with _turn:
        cpu, start = cpu_seconds(worker.process), time.monotonic()
        async with asyncio.TaskGroup() as group:
            for _ in range(runs):
                group.create_task(worker.complete(JOB))
        seconds = time.monotonic() - start
        return cpu_seconds(worker.process) - cpu, seconds

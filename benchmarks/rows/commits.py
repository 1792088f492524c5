"""Commits a second from two workers when a commit takes 10 ms, with and without waking readers."""

import asyncio
import time
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

from benchmarks.lab import Lab, Worker
from benchmarks.script import Job

FIGURES = ("commits_unwoken", "commits")
DEADLINE = 150
SLOW_COMMITS = "-c commit_delay=10000 -c commit_siblings=0"
"""Each flush of PostgreSQL's log waits 10 ms, as a commit does for a synchronous standby."""
JOB = Job(steps=3)


async def measure(lab: Lab, system: str) -> None:
    if system != "perdure-postgres":
        return
    rounds, at_once = (1, 8) if lab.quick else (3, 32)
    log = lab.folder / "commits"
    log.touch()
    samples: dict[str, list[float]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        workers = {}
        for figure in FIGURES:
            queue = uuid.uuid4().hex
            settings = {
                "PGOPTIONS": SLOW_COMMITS,
                "BENCH_COMMIT_LOG": str(log),
                "BENCH_NO_WAKING": "1" if figure == "commits_unwoken" else "",
            }
            for _ in range(2):  # The client of either starts runs for both.
                starting = lab.worker(system, queue, **settings)
                workers[figure] = await stack.enter_async_context(starting)
        # The two pairs take turns. The first round is a warm-up.
        for runs in (at_once // 2, *[at_once] * rounds):
            for figure, worker in workers.items():
                samples[figure].append(await _commit_rate(worker, runs, log))
    lab.results.record(system, **{figure: median(rates[1:]) for figure, rates in samples.items()})
    lab.results.details["commits"][system] = samples


async def _commit_rate(worker: Worker, count: int, log: Path) -> float:
    """Complete `count` runs at once, and return the workers' commits a second."""
    before, start = log.stat().st_size, time.monotonic()
    runs = await asyncio.gather(*(worker.start(JOB) for _ in range(count)))
    async with asyncio.TaskGroup() as group:
        answers = [group.create_task(run.answer()) for run in runs]
        # A reader that isn't woken learns of an ending late, so Temporal stops the clock.
        handles = [worker.temporal.get_workflow_handle(run.id) for run in runs]
        await asyncio.gather(*(handle.result() for handle in handles))
        rate = (log.stat().st_size - before) / (time.monotonic() - start)
    for answer in answers:
        JOB.check(answer.result())
    return rate

"""One run whose every step adds 2 KB: how CPU per step and history grow."""

import asyncio
import time
from bisect import bisect_left
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from temporalio.client import WorkflowFailureError

from benchmarks.callers import Run
from benchmarks.lab import Lab
from benchmarks.script import Job
from benchmarks.systems import OURS

FIGURES = ("step_10", "step_150", "step_1000", "history")
DEADLINE = 150
WINDOW = 9
"""CPU at a step is the mean over this many steps on each side, so that collections count."""
HISTORY_STEP = 200
"""The peers and the floor are stopped once they have passed it."""


class Step(NamedTuple):
    number: float
    time: float
    cpu: float


async def measure(lab: Lab, system: str) -> None:
    job = Job(steps=(10 if lab.quick else 1000) + WINDOW + 1, result_bytes=2048)
    log = lab.folder / f"{system}.steps"
    async with lab.worker(system, BENCH_STEP_LOG=str(log)) as worker:
        await worker.complete(Job(steps=5))
        log.write_text("")
        run = await worker.start(job)
        try:
            outcome = await _follow(run, job, log, patient=system in OURS)
        finally:
            await lab.terminate(run)
    steps = _read(log)
    if [step.number for step in steps] != list(range(1, len(steps) + 1)):
        raise RuntimeError("a step was repeated or left out")
    events = sorted([(e.event_time.ToNanoseconds(), e.ByteSize()) async for e in lab.history(run)])
    totals = [0, *accumulate(size for _, size in events)]
    megabytes = [totals[bisect_left(events, (step.time * 1e9,))] / 1e6 for step in steps]
    cpu = {
        n: (steps[n - 1 + WINDOW].cpu - steps[n - 1 - WINDOW].cpu) / (2 * WINDOW) * 1000
        for n in range(WINDOW + 1, len(steps) - WINDOW + 1)
    }
    history = dict(enumerate(megabytes, 1))
    short = f"{outcome} at step {len(steps)}"
    lab.results.record(
        system,
        **{f"step_{n}": cpu.get(n, short) for n in (10, 150, 1000)},
        history=history.get(HISTORY_STEP, short),
    )
    lab.results.details["long"][system] = {"end": short, "cpu_ms": cpu, "history_mb": history}


async def _follow(run: Run, job: Job, log: Path, patient: bool) -> str:
    """Returns how the run ended."""
    start, answer = time.monotonic(), asyncio.ensure_future(run.answer())
    try:
        while not (await asyncio.wait([answer], timeout=1))[0]:
            seconds = time.monotonic() - start
            enough = not patient and len(_read(log)) >= HISTORY_STEP
            if enough or seconds > DEADLINE - 20:
                return "stopped" if enough else f"stopped after {seconds:.0f} s"
        job.check(answer.result())
    except WorkflowFailureError as error:
        return f"died ({str(error.cause).rstrip('.')[:60]})"
    finally:
        answer.cancel()
    return "finished"


def _read(log: Path) -> list[Step]:
    return [Step(*map(float, line.split())) for line in log.read_text().splitlines()]

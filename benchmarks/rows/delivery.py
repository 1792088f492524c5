"""One answer at 100 tokens a second: its delay, and the history that ten subscribers add."""

from benchmarks.callers import Run
from benchmarks.lab import Lab, Worker
from benchmarks.script import Job
from benchmarks.streams import NO_COOLDOWN, Trial, trial
from benchmarks.systems import FLOOR, PEERS

FIGURES = ("delay_default", "delay", "stream_events")
DEADLINE = 120
RATE = 100
DEFAULT = 0.1
"""The peers' batch interval and their pause between polls, in seconds."""
SHORTER_BATCHES = (0.02, 0.002)


async def measure(lab: Lab, system: str) -> None:
    if system == FLOOR:
        return
    seconds = 1 if lab.quick else 3
    medians = lab.results.details["delivery"][system] = {}
    async with lab.worker(system) as worker:
        medians["default"] = await _median_delay(lab, worker, seconds, cooldown=DEFAULT)
        plain = await worker.complete(Job(tokens=RATE * seconds))
        ten = await trial(lab, worker, rate=RATE, seconds=seconds, subscribers=10, cooldown=DEFAULT)
    added = await _events(lab, _whole(ten).runs[0]) - await _events(lab, plain)
    lab.results.record(system, delay_default=medians["default"], stream_events=added)
    for batch in SHORTER_BATCHES if system in PEERS else ():
        async with lab.worker(system, BENCH_BATCH=str(batch)) as worker:
            medians[f"batch of {batch} s"] = await _median_delay(lab, worker, seconds, NO_COOLDOWN)
    lab.results.record(system, delay=min(medians.values()))


async def _median_delay(lab: Lab, worker: Worker, seconds: int, cooldown: float) -> float:
    await trial(lab, worker, rate=RATE, seconds=0.1)
    result = await trial(lab, worker, rate=RATE, seconds=seconds, cooldown=cooldown)
    return _whole(result).percentile(0.5)


def _whole(result: Trial) -> Trial:
    if not result.complete:
        raise RuntimeError("a subscriber didn't get every token")
    return result


async def _events(lab: Lab, run: Run) -> int:
    return sum([1 async for _ in lab.history(run)])

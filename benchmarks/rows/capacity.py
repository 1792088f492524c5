"""The most streams of 50 tokens a second that one worker carries with p99 delay under 250 ms."""

from benchmarks.lab import Lab, Worker
from benchmarks.streams import trial
from benchmarks.systems import FLOOR, PEERS

FIGURES = ("streams",)
DEADLINE = 240
RATE, LIMIT_MS = 50, 250
PEER_BATCHES = (0.1, 0.15)
"""Longer batches cost less, but leave less of the limit for the way to the subscriber."""


async def measure(lab: Lab, system: str) -> None:
    if system == FLOOR:
        return
    lab.results.details["capacity"][system] = []
    best = 0
    for batch in PEER_BATCHES if system in PEERS else (None,):
        async with lab.worker(system, BENCH_BATCH=str(batch or "")) as worker:
            await trial(lab, worker, rate=RATE, seconds=0.1)
            level = best + _resolution(best) if best else _first_level(lab, system)
            failed = None
            while failed is None or failed - best > _resolution(best):
                if await _passes(lab, worker, level, batch):
                    best = level
                    lab.results.record(system, streams=best)
                else:
                    failed = level
                if lab.quick:
                    break
                level = (best + failed) // 2 if failed else _next_level(system, best)
    lab.results.record(system, streams=best)


def _first_level(lab: Lab, system: str) -> int:
    """The search is shortest when it begins near its result."""
    return 8 if system in PEERS else 20 if lab.quick else 200


def _next_level(system: str, passed: int) -> int:
    """Perdure's first two levels are 25 and 50 times the peers' first."""
    return passed + 2 * _resolution(passed) if system in PEERS or passed > 200 else 2 * passed


def _resolution(level: int) -> int:
    return max(1, level // 4)


async def _passes(lab: Lab, worker: Worker, streams: int, batch: float | None) -> bool:
    result = await trial(lab, worker, rate=RATE, seconds=1 if lab.quick else 3, streams=streams)
    p99 = result.percentile(0.99) if result.complete else None
    seen = {"streams": streams, "batch": batch, "p99_ms": p99, "on_pace": result.on_pace}
    lab.results.details["capacity"][worker.system].append(seen | {"cores": result.cores})
    return p99 is not None and p99 < LIMIT_MS and result.on_pace

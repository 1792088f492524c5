"""A step's CPU in compacted conversations, with a cache that holds them all and with a tenth."""

import asyncio
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median

from benchmarks.lab import Lab, Worker
from benchmarks.processes import cpu_seconds
from benchmarks.script import Job, filler
from benchmarks.systems import OURS

FIGURES = ("cache_within", "cache_beyond")
DEADLINE = 200
CONVERSATIONS = 10
BATCH = [{"role": "user", "content": filler(1000)}] * 250
"""A quarter of a megabyte, which is added to a conversation at once."""
TOOL_CALLS = 4
"""In each turn."""
CONTEXT_BYTES = 100_000
"""The provider refuses more, so only a compacted conversation gets an answer."""


async def measure(lab: Lab, system: str) -> None:
    if system not in OURS:
        return
    megabytes, rounds = (1, 1) if lab.quick else (4, 3)
    total = CONVERSATIONS * megabytes
    caches = {"cache_within": total * 10, "cache_beyond": total // 10}
    sessions = [uuid.uuid4().hex for _ in range(CONVERSATIONS)]
    samples: dict[str, list[float]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        workers = {
            figure: await stack.enter_async_context(
                lab.worker(system, BENCH_COMPACTION="1", PERDURE_CACHE_MB=str(size))
            )
            for figure, size in caches.items()
        }
        await _fill(workers["cache_within"], sessions, megabytes)
        # The two workers take turns at the same conversations. The first round is a warm-up.
        for turn, (figure, worker) in enumerate([*workers.items()] * (rounds + 1), 1):
            job = Job(steps=turn * TOOL_CALLS, context_bytes=CONTEXT_BYTES)
            before = cpu_seconds(worker.process)
            await asyncio.gather(*(_take_turn(worker, session, job) for session in sessions))
            seconds = cpu_seconds(worker.process) - before
            samples[figure].append(seconds / CONVERSATIONS / (TOOL_CALLS + 1) * 1000)
    lab.results.record(system, **{figure: median(ms[1:]) for figure, ms in samples.items()})
    lab.results.details["cache"][system] = samples


async def _fill(worker: Worker, sessions: list[str], megabytes: int) -> None:
    """The first conversation grows until it overflows the context. The others are forks of it."""
    assert worker.ours
    agent, (first, *others) = worker.ours.agent("bench"), sessions
    for _ in range(4 * megabytes):
        await (await agent.start(BATCH, session=first, add_only=True)).result()
    job = Job(context_bytes=CONTEXT_BYTES)
    await _take_turn(worker, first, job)
    for session in others:
        await (await agent.start(job.prompt(), session=session, fork_from={"id": first})).result()


async def _take_turn(worker: Worker, session: str, job: Job) -> None:
    assert worker.ours
    run = await worker.ours.agent("bench").start(job.prompt(), session=session)
    job.check((await run.result()).answer)

"""A job: its model bill, the worker's CPU for each item, and the memory that its inputs take."""

import asyncio
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress

import psutil

from benchmarks.lab import LOGS, ROOT, Lab, Worker
from benchmarks.processes import child, cpu_seconds, until
from benchmarks.rows.bill import MODELS, POLICY, check_instructions, input_bill
from benchmarks.script import Job
from benchmarks.systems import PEERS
from perdure.testing import Request, ScriptedProvider
from perdure.testing.prompt_cache import PromptCache
from perdure.testing.wire import tokens
from perdure.worker.dev_server import dev_server

FIGURES = (
    *("job_bill", "job_bill_few_hits", "job_lone", "job_item", "job_item_tenfold"),
    *("job_caller", "job_caller_tenfold", "job_worker", "job_worker_tenfold"),
)
DEADLINE = 900
SYSTEM = "perdure-sqlite"
ITEM = Job(tokens=5)
AT_ONCE = 50
DOCUMENTS, DOCUMENT_BYTES = 50, 1000
EXTRACT = Job(tokens=40)
INPUT_PRICE, OUTPUT_PRICE, BATCH_RATE = 3, 15, 0.5
"""Anthropic's prices for the model, in dollars for a million tokens, and what a batch pays."""
FEWEST_HITS = 3
"""Of ten. Anthropic says that 30% to 98% of a batch's requests typically hit the cache."""


async def measure(lab: Lab, system: str) -> None:
    if system in (SYSTEM, *PEERS):
        await _bill(lab, system)
    if system == SYSTEM:
        # So many runs would slow the other stages' server.
        async with dev_server() as server:
            lab = await lab.on_server(server.client, system)
            await _memory(lab)
            await _cpu(lab)


async def _bill(lab: Lab, system: str) -> None:
    count = 10 if lab.quick else DOCUMENTS
    documents = [f"{number} {EXTRACT.prompt(DOCUMENT_BYTES)}" for number in range(count)]
    async with ScriptedProvider(["".join(EXTRACT.words)] * count) as provider:
        model = MODELS["bill_anthropic"]
        settings = {**provider.env, "BENCH_MODEL": model, "BENCH_INSTRUCTIONS": POLICY}
        async with lab.worker(system, **settings) as worker:
            if worker.ours:
                await _map(worker, EXTRACT, documents, batch=True)
            else:
                for document in documents:
                    EXTRACT.check(await (await worker.send(document)).answer())
    check_instructions(provider.requests, count)
    lab.results.record(
        system,
        job_bill=dollars(provider.requests) / count * 1000,
        job_bill_few_hits=dollars(provider.requests, FEWEST_HITS) / count * 1000,
    )


def dollars(requests: Sequence[Request], hits: int = 10) -> float:
    """Price the requests as they arrived. Only `hits` of ten batched ones can find the cache."""
    cache, paid = PromptCache(), 0.0
    output = tokens(len("".join(EXTRACT.words)))
    for number, request in enumerate(requests):
        misses = request.batch and 0 < number % 10 <= 10 - hits
        input, _ = input_bill(request, PromptCache() if misses else cache)
        rate = BATCH_RATE if request.batch else 1
        paid += rate * (input * INPUT_PRICE + output * OUTPUT_PRICE) / 1e6
    return paid


async def _cpu(lab: Lab) -> None:
    """Lone runs come before and after the smaller job, so that a drift of the machine cancels."""
    items = 10 if lab.quick else 1000
    async with lab.worker(SYSTEM) as worker:
        await _lone_runs(worker, items // 20 + 1)
        await _items(worker, items // 20 + 1)
        before = await _lone_runs(worker, items // 4)
        each = await _items(worker, items)
        after = await _lone_runs(worker, items // 4)
        lab.results.record(SYSTEM, job_lone=(before + after) / 2, job_item=each)
        lab.results.record(SYSTEM, job_item_tenfold=await _items(worker, 10 * items))


async def _lone_runs(worker: Worker, count: int) -> float:
    """Return the worker's CPU for each run, in ms."""
    left, before = iter(range(count)), cpu_seconds(worker.process)

    async def lane() -> None:
        for _ in left:
            await worker.complete(ITEM)

    await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
    return (cpu_seconds(worker.process) - before) / count * 1000


async def _items(worker: Worker, count: int) -> float:
    """Return the worker's CPU for each item of a job, in ms."""
    before = cpu_seconds(worker.process)
    await _map(worker, ITEM, [ITEM.prompt()] * count)
    return (cpu_seconds(worker.process) - before) / count * 1000


async def _map(worker: Worker, script: Job, inputs: list[str], batch: bool = False) -> None:
    """Run a job to its end, and check that each input has one right answer."""
    assert worker.ours
    job = await worker.ours.agent("bench").map(inputs, concurrency=AT_ONCE, batch=batch)
    keys = []
    async for item in job.results():
        script.check(item.response.answer if item.response else str(item.error))
        keys.append(item.position)
    if sorted(keys) != list(range(len(inputs))):
        raise RuntimeError(f"{len(inputs)} inputs have {len(keys)} results")


async def _memory(lab: Lab) -> None:
    fewer = 100 if lab.quick else 10_000
    for row, count in (("", fewer), ("_tenfold", 10 * fewer)):
        async with lab.worker(SYSTEM) as worker:
            caller_mb, worker_mb = await _accept(worker, count)
        lab.results.record(SYSTEM, **{f"job_caller{row}": caller_mb, f"job_worker{row}": worker_mb})


async def _accept(worker: Worker, count: int) -> tuple[float, float]:
    """Start a job, and cancel it after its first results. Return both processes' peaks, in MB."""
    assert worker.ours
    job = worker.ours.get_job(uuid.uuid4().hex)
    command = [sys.executable, "-m", "benchmarks.job_caller", job.id, str(count)]
    peaks = {"caller": 0.0, "worker": 0.0}

    def sample(name: str, process: psutil.Process) -> None:
        with suppress(psutil.ZombieProcess):
            peaks[name] = max(peaks[name], process.memory_info().rss / 2**20)

    async def has_exited() -> bool:
        sample("caller", caller)
        return caller.status() == psutil.STATUS_ZOMBIE

    async def has_results() -> bool:
        sample("worker", worker.process)
        status = await job.status()
        if status.total != count or status.failed:
            raise RuntimeError(f"a job of {count} inputs has the status {status}")
        return status.completed >= 20

    with child(command, LOGS / "job-caller.log", env=worker.process.environ(), cwd=ROOT) as caller:
        await until(has_exited, 0.02)
    await until(has_results, 0.1)
    await job.cancel()
    return peaks["caller"], peaks["worker"]

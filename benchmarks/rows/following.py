"""A short run's latency while its client follows 10,000 open runs, direct and behind nginx."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median

from temporalio.client import Client

import perdure
from benchmarks import nginx
from benchmarks.lab import LOGS, Lab, Worker
from benchmarks.processes import HOST, child, free_port
from benchmarks.script import Job
from benchmarks.systems import OURS
from perdure.store.log import QUIET_SECONDS

FIGURES = ("following_none", "following", "following_none_nginx", "following_nginx")
DEADLINE = 600
JOB = Job(steps=1)
RUNS, STREAM_EVERY, STARTS_AT_ONCE = 10_000, 10, 20
LONG_POLLS = "a long poll for each run"

_open: list[tuple[str, str]] = []
"""The workflow id and the run id of each open run. All measurements follow the same ones."""


async def measure(lab: Lab, system: str) -> None:
    if system not in OURS:
        lab.results.record(
            system,
            following=f"{LONG_POLLS}, and Temporal allows 1,200",
            following_nginx=f"{LONG_POLLS}, and nginx allows 128",
        )
        return
    await _open_runs(lab, 150 if lab.quick else RUNS)
    await _measure(lab, system, "")
    if not (program := shutil.which("nginx")):
        lab.results.record(system, following_nginx="needs nginx on PATH")
        return
    async with _nginx(program, lab.temporal.service_client.config.target_host) as temporal:
        await _measure(replace(lab, temporal=temporal), system, "_nginx")


async def _open_runs(lab: Lab, count: int) -> None:
    """Start runs that are due tomorrow, so that no worker has to begin them."""
    agent = perdure.Client(lab.temporal, task_queue="following", store=False).agent("bench")

    async def start() -> None:
        run = await agent.start("Wait", delay=timedelta(days=1))
        _open.append((run.id, (await run._locate()).run))

    while (missing := count - len(_open)) > 0:
        await asyncio.gather(*(start() for _ in range(min(missing, STARTS_AT_ONCE))))


async def _measure(lab: Lab, system: str, row: str) -> None:
    count = 2 if lab.quick else 20
    async with lab.worker(system) as worker:
        assert worker.ours
        await _latencies(worker, count // 2)
        alone = await _latencies(worker, count)
        followers = [
            asyncio.create_task(_follow(worker.ours, *run, streams=not index % STREAM_EVERY))
            for index, run in enumerate(_open)
        ]
        try:
            await asyncio.sleep(1 if lab.quick else QUIET_SECONDS + 3)
            crowded = await _latencies(worker, 3 * count)
            if ended := [task for task in followers if task.done()]:
                raise AssertionError(f"{len(ended)} followers ended: {ended[0].exception()!r}")
            noticed = await _termination_seconds(lab, followers[0])
        finally:
            for task in followers:
                task.cancel()
            await asyncio.gather(*followers, return_exceptions=True)
        alone += await _latencies(worker, count)
    details = {"alone": alone, "crowded": crowded, "termination_seconds": noticed}
    lab.results.details["following"][system + row] = details
    figures = {f"following_none{row}": median(alone), f"following{row}": median(crowded)}
    lab.results.record(system, **figures)


async def _latencies(worker: Worker, count: int) -> list[float]:
    """In milliseconds."""
    found = []
    for _ in range(count):
        start = time.monotonic()
        await worker.complete(JOB)
        found.append((time.monotonic() - start) * 1000)
    return found


async def _follow(client: perdure.Client, id: str, run_id: str, *, streams: bool) -> None:
    run = client.get_run(id)
    run._address = client._connection.address(id, run_id)  # As if this client had started it.
    await (run.stream().get_final_response() if streams else run.result())


async def _termination_seconds(lab: Lab, follower: asyncio.Task[None]) -> float:
    """Terminate the oldest run, and time its follower. A new run takes its place."""
    count, start = len(_open), time.monotonic()
    await lab.temporal.get_workflow_handle(_open.pop(0)[0]).terminate()
    await asyncio.wait([follower])
    seconds, error = time.monotonic() - start, follower.exception()
    if not (isinstance(error, perdure.RunError) and error.kind == "terminated"):
        raise AssertionError(f"the follower of a terminated run got {error!r}")
    await _open_runs(lab, count)
    return seconds


@asynccontextmanager
async def _nginx(program: str, temporal: str) -> AsyncIterator[Client]:
    """Yield a client that reaches Temporal through nginx, with its default limits."""
    address, log = f"{HOST}:{free_port()}", LOGS / "nginx.log"
    with tempfile.TemporaryDirectory(prefix="perdure-nginx-") as folder:
        arguments = nginx.configure(Path(folder), temporal, address, log)
        with child([program, *arguments], log):
            client = None
            async with asyncio.timeout(30):
                while client is None:
                    await asyncio.sleep(0.05)
                    with suppress(RuntimeError):
                        client = await Client.connect(address)
            yield client

"""The time of a run of 20 steps, when a round trip to Temporal takes 20 ms."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from statistics import median

from temporalio.client import Client

from benchmarks.lab import Lab
from benchmarks.processes import HOST
from benchmarks.script import Job
from benchmarks.systems import FLOOR, OURS

FIGURES = ("distant", "distant_local")
DEADLINE = 120
JOB = Job(steps=20)
ROUND_TRIP = 0.02


async def measure(lab: Lab, system: str) -> None:
    if system == FLOOR:
        return
    async with _delaying_proxy(lab.temporal.service_client.config.target_host) as address:
        lab = replace(lab, temporal=await Client.connect(address))
        light = await _seconds(lab, system, BENCH_LIGHT_TOOLS="1")
        ordinary = light if system in OURS else await _seconds(lab, system)
    lab.results.record(system, distant=ordinary, distant_local=light)


async def _seconds(lab: Lab, system: str, **settings: str) -> float:
    times = []
    async with lab.worker(system, "", **settings) as worker:
        await worker.complete(Job(steps=2))
        for _ in range(1 if lab.quick else 3):
            start = time.monotonic()
            await worker.complete(JOB)
            times.append(time.monotonic() - start)
    return median(times)


@asynccontextmanager
async def _delaying_proxy(target: str) -> AsyncIterator[str]:
    """Yields an address that leads to `target`, with half of the round trip added each way."""
    host, _, port = target.rpartition(":")
    connections: list[asyncio.StreamWriter] = []

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(host, int(port))
        connections.append(writer)
        await asyncio.gather(_forward(reader, far_writer), _forward(far_reader, writer))

    async with await asyncio.start_server(connect, HOST, 0) as server:
        try:
            yield f"{HOST}:{server.sockets[0].getsockname()[1]}"
        finally:
            for writer in connections:
                writer.close()


async def _forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Reading goes on while earlier bytes wait, so that their delays don't add up."""
    waiting: asyncio.Queue[bytes] = asyncio.Queue()

    def send_oldest() -> None:
        data = waiting.get_nowait()
        if not data:
            writer.close()
        elif not writer.is_closing():
            writer.write(data)

    def send_later(data: bytes) -> None:
        # The queue keeps the order, which timers that are due together may not.
        waiting.put_nowait(data)
        asyncio.get_running_loop().call_later(ROUND_TRIP / 2, send_oldest)

    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            send_later(data)
    send_later(b"")

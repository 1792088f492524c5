"""What Temporal Cloud would bill for five streamed calls and four tools, with one subscriber."""

import re
import uuid
from collections import Counter
from contextlib import aclosing
from datetime import timedelta

from temporalio.testing import WorkflowEnvironment

from benchmarks.lab import Lab
from benchmarks.processes import HOST, free_port, until
from benchmarks.rows.delivery import DEFAULT
from benchmarks.script import Job
from benchmarks.systems import FLOOR
from perdure.timings import TIMINGS
from perdure.worker.dev_server import DYNAMIC_CONFIG, find_temporal

FIGURES = ("actions", "heartbeats")
DEADLINE = 240
CALLS, SECONDS, RATE = 5, 20, 50
HEARTBEAT = "grpc_RecordActivityTaskHeartbeat"
ACTION = re.compile(r'^action\{action_type="([^"]+)",namespace="default",.*\} (\S+)$', re.M)
"""The server counts billable actions itself, also those that no history shows."""


async def measure(lab: Lab, system: str) -> None:
    if system == FLOOR:
        return
    # Each system has its own server, so that all are counted at the same time.
    port, program = free_port(), find_temporal()
    settings = [f"--dynamic-config-value={key}={value}" for key, value in DYNAMIC_CONFIG.items()]
    async with await WorkflowEnvironment.start_local(
        ip=HOST,
        dev_server_existing_path=str(program) if program else None,
        dev_server_log_level="never",
        dev_server_startup_timeout=timedelta(seconds=TIMINGS.dev_server_start),
        dev_server_extra_args=["--output=none", f"--metrics-port={port}", *settings],
    ) as server:
        await _follow_run(await lab.on_server(server.client, system), system)
        metrics = await lab.http.get(f"http://{HOST}:{port}/metrics")
    counts: Counter[str] = Counter()
    for kind, count in ACTION.findall(metrics.text):
        counts[kind] += int(float(count))
    if counts["command_ScheduleActivityTask"] < CALLS:
        raise RuntimeError(f"the server's metrics lack the run's activities: {dict(counts)}")
    lab.results.record(system, actions=counts.total(), heartbeats=counts[HEARTBEAT] / CALLS)
    lab.results.details["actions"][system] = dict(counts)


async def _follow_run(lab: Lab, system: str) -> None:
    tokens = RATE * (1 if lab.quick else SECONDS)
    job = Job(steps=CALLS - 1, tokens=tokens, rate=RATE, talks=True, gate=uuid.uuid4().hex)
    await lab.gate(job.gate, "open")
    words: list[str] = []
    async with lab.worker(system) as worker:
        run = await worker.start(job)
        async with aclosing(run.text(DEFAULT)) as pieces:
            async for piece in pieces:
                words += piece.split()
                if len(words) >= CALLS * tokens:
                    break
        await lab.gate(job.gate, "finish")
        if len(words) != CALLS * tokens or (await run.answer()).split() != words[-tokens:]:
            raise RuntimeError("the subscriber's tokens differ from the run's")
        await until(worker.is_idle)

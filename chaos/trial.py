"""One seed, from starting the servers to the last record."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio.client import Client as TemporalClient
from temporalio.runtime import Runtime, TelemetryConfig

from chaos.cluster import Cluster
from chaos.model import Model
from chaos.plan import Plan, at_once, plan_faults, plan_runs
from chaos.records import Recorder
from chaos.users import Users
from perdure import Client
from perdure.protocol.names import TASK_QUEUE
from perdure.testing import ScriptedProvider
from postgres import Postgres
from servers import RestartableTemporal

MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
"""For Temporal's database, which sets the pace. It has to outlast a process, not the machine."""


async def trial(seed: int, runs: int, without: str, deadline: float, record: Recorder) -> None:
    # The SDK would warn of every call that it repeats during an outage.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))
    os.environ.setdefault("GOGC", "800")  # Temporal trades memory for speed.
    plans = plan_runs(seed, runs)
    for plan in plans:
        record("runs", run=plan.id)
    model = Model(seed, plans, record)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="perdure-chaos-", dir=MEMORY)))
        temporal, postgres = await enter(RestartableTemporal(scratch)), await enter(Postgres())
        provider = await enter(ScriptedProvider(model, record=False))
        env = {**provider.env, "CHAOS_WITHOUT": without}
        cluster = Cluster(temporal, postgres, env, model, record)
        direct, remote = (
            Client(temporal.client, task_queue=TASK_QUEUE, store=store)
            for store in (postgres.url(), False)
        )
        users = Users(await enter(direct), remote, record)
        stack.callback(cluster.stop)
        cluster.start()

        async def work() -> None:
            await _storm(plans, plan_faults(seed, runs), users, cluster)
            # By now every frozen worker has had its chance to spoil a finished run.
            await _each(plans, users.look_back, lanes=20)
            await _each(plans, lambda plan: _note_history(temporal.client, plan, record), 10)

        if problem := await _supervise(asyncio.create_task(work()), cluster, deadline):
            record("errors", run="all", error=problem)


async def _supervise(work: asyncio.Task[None], cluster: Cluster, seconds: float) -> str | None:
    """Say why the work had to be given up. It is under test, so it may ignore a cancel."""
    deadline = time.monotonic() + seconds
    try:
        while not (await asyncio.wait([work], timeout=1))[0]:
            if exited := cluster.exited():
                return f"{exited[0]} has exited; see its log"
            if time.monotonic() > deadline:
                return f"not done after {seconds:g} s"
        work.result()
        return None
    finally:
        work.cancel()
        await asyncio.wait([work], timeout=5)


async def _storm(
    plans: Sequence[Plan], faults: Sequence[tuple[int, str]], users: Users, cluster: Cluster
) -> None:
    due = {plans[begun].id: fault for begun, fault in faults}
    async with asyncio.TaskGroup() as group:

        async def attend(plan: Plan) -> None:
            if plan.id in due:
                group.create_task(cluster.strike(due[plan.id]))
            await users.attend(plan)

        await _each(plans, attend, at_once(len(plans)))


async def _each(plans: Sequence[Plan], work: Callable[[Plan], Awaitable[None]], lanes: int) -> None:
    left = iter(plans)

    async def lane() -> None:
        for plan in left:
            await work(plan)

    async with asyncio.TaskGroup() as group:
        for _ in range(lanes):
            group.create_task(lane())


async def _note_history(temporal: TemporalClient, plan: Plan, record: Recorder) -> None:
    """Temporal's account of the run's rollovers, and of why steps were handed out again."""
    execution, rollovers, repeats = None, -1, []
    while execution != "":
        history = await temporal.get_workflow_handle(plan.id, run_id=execution).fetch_history()
        for event in history.events:
            if (started := event.activity_task_started_event_attributes).attempt > 1:
                repeats.append(started.last_failure.application_failure_info.type or "timeout")
        first = history.events[0].workflow_execution_started_event_attributes
        execution, rollovers = first.continued_execution_run_id, rollovers + 1
    record("histories", run=plan.id, rollovers=rollovers, repeats=repeats)

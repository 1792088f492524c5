"""One seed, from starting the servers to the last record."""

import asyncio
import gc
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from urllib.parse import urlsplit

from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecution, WorkflowExecutionStatus
from temporalio.runtime import Runtime, TelemetryConfig

from chaos.cluster import (
    DEPLOYED_WORKERS,
    RESTORED_WORKERS,
    Cluster,
    plan_faults,
    unpack_release,
    until,
)
from chaos.deck import count_early, plan_stories
from chaos.deploys import Caught
from chaos.jobs import PREFIX, ItemModel, JobStory, note_batches, plan_jobs
from chaos.kinds import Story
from chaos.lists import await_attributes, note_lists
from chaos.model import Model
from chaos.plan import Plan
from chaos.records import Recorder, run_of
from chaos.traces import note_traces
from chaos.users import Users
from chaos.work import warehouse
from perdure import Client
from perdure.protocol.names import TASK_QUEUE
from perdure.testing import ScriptedProvider
from postgres import Postgres
from servers import Nginx, RestartableTemporal, SilentProxy

T = TypeVar("T")

MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None
"""For Temporal's database, which sets the pace. It has to outlast a process, not the machine."""
ONE_PARTITION = {"matching.numTaskqueueReadPartitions": "1"}
"""Tasks are written to only one partition, and polls of the others would have to be forwarded."""
AT_ONCE = 100
UNSERVED_SECONDS = 15
"""How long the runs of a removed agent wait for the second deploy, which brings it back."""
WIND_DOWN_SECONDS = 90
"""How long the workflows that the runs started may outlive the last run."""


async def trial(seed: int, runs: int, without: str, deadline: float, record: Recorder) -> None:
    # The SDK would warn of every call that it repeats during an outage.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))
    os.environ.setdefault("GOGC", "800")  # Temporal trades memory for speed.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)  # So does this process.
    stories = plan_stories(seed, runs)
    for story in stories:
        for plan in story.plans:
            record(
                "runs",
                run=plan.name,
                kind=story.kind,
                agent=plan.agent,
                context=plan.context,
                labels=plan.labels,
            )
    model = Model(
        seed, [plan for story in stories for plan in (*story.plans, *story.pending)], record
    )
    jobs = plan_jobs(runs, count_early(stories), len(stories))
    all_jobs = [job for some in jobs.values() for job in some]
    for job in all_jobs:
        record("jobs", run=job.name, kind=job.kind, items=job.items)
    items = ItemModel(seed, all_jobs, record)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="perdure-chaos-", dir=MEMORY)))
        release = unpack_release(scratch / "release")
        server = await enter(RestartableTemporal(scratch, ONE_PARTITION))
        nginx = await enter(Nginx(server.address, record.folder))
        temporal = await TemporalClient.connect(nginx.address)
        # The server never learns that a silenced connection is dead, so each one keeps its slot.
        # What PostgreSQL has written outlasts its crash without an fsync.
        postgres = await enter(Postgres("max_connections=400", "fsync=off"))
        port = urlsplit(postgres.url()).port
        proxy = SilentProxy(port)
        url = postgres.url().replace(f":{port}/", f":{proxy.port}/")
        provider = await enter(
            ScriptedProvider(lambda r: (items if items.serves(r) else model)(r), record=False)
        )
        stack.callback(asyncio.create_task(items.work_on_batches(provider)).cancel)
        env = {**provider.env, "PERDURE_STORE": url, "CHAOS_WITHOUT": without}
        cluster = Cluster(server, nginx, postgres, proxy, env, model, record)
        direct = await enter(Client(temporal, task_queue=TASK_QUEUE, store=url))
        remote = Client(temporal, task_queue=TASK_QUEUE, store=False)
        users = Users(direct, remote, model, record)
        await enter(proxy)  # It closes first, so that the client can't hang on a dead connection.
        await enter(warehouse(nginx.client, record))
        stack.callback(cluster.stop)

        async def work() -> None:
            cluster.start_first_workers(await postgres.new_database())
            await await_attributes(temporal)
            await cluster.start(release)
            faults = plan_faults(seed, runs, count_early(stories), len(stories))
            await _storm(stories, jobs, faults, users, cluster, model, deadline / 3)
            # By now every frozen worker has had its chance to spoil a finished run.
            plans = list(users.latest.values())
            await _each(plans, users.look_back, lanes=20)
            await _note_leftovers(temporal, record)
            note_batches(provider, record)
            await note_lists(direct, plans, record)
            await _note_sub_agents(temporal, users, record)
            await _each(plans, lambda plan: _note_history(temporal, plan, record), 10)
            await note_traces(temporal, postgres, set(users.erased), record)

        if problem := await _supervise(asyncio.create_task(work()), cluster, deadline):
            record("errors", run="all", error=problem)


async def _supervise(work: asyncio.Task[None], cluster: Cluster, seconds: float) -> str | None:
    """Say why the work had to be given up. It is under test, so it may ignore a cancel."""
    deadline = time.monotonic() + seconds
    try:
        while not (await asyncio.wait([work], timeout=1))[0]:
            cluster.restart_unopened()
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
    stories: list[Story],
    jobs: dict[int, list[JobStory]],
    faults: dict[int, str],
    users: Users,
    cluster: Cluster,
    model: Model,
    patience: float,
) -> None:
    """Play the stories. One that outlasts `patience` is given up, so that the rest are judged."""
    early = count_early(stories)

    async def upgrade() -> None:
        # In a short trial all runs begin at once, and some should get past their first tools.
        await until(lambda: len(model.runs_past_tools) >= early // 2)
        await cluster.upgrade()

    async def deploy() -> None:
        caught = {story.plans[0].name for story in stories if isinstance(story, Caught)}
        await until(lambda: caught <= users.ready_for_deploy)
        await cluster.deploy(DEPLOYED_WORKERS)
        users.deployed.set()
        await asyncio.sleep(UNSERVED_SECONDS)
        await cluster.deploy(RESTORED_WORKERS)

    async def play_job(job: JobStory) -> None:
        await cluster.upgraded.wait()
        try:
            await asyncio.wait_for(job.play(users), patience)
        except Exception as error:
            users.record("errors", run=job.name, error=repr(error))

    async def play(number: int) -> None:
        story = stories[number]
        for job in jobs.get(number, ()):
            group.create_task(play_job(job))
        if number == early:
            group.create_task(upgrade())
        if story.needs_upgrade or number in faults:
            await cluster.upgraded.wait()
        if number in faults:
            group.create_task(cluster.strike(faults[number]))
        with users.reporting(story.plans[0]):
            try:
                await asyncio.wait_for(story.play(users), patience)
            except TimeoutError:
                for plan in story.plans:
                    users.latest.pop(plan.id, None)
                    users.abandoned.append(plan.id)
                raise

    async with asyncio.TaskGroup() as group:
        group.create_task(deploy())
        await _each(range(len(stories)), play, AT_ONCE)


async def _each(items: Iterable[T], work: Callable[[T], Awaitable[None]], lanes: int) -> None:
    left = iter(items)

    async def lane() -> None:
        for item in left:
            await work(item)

    async with asyncio.TaskGroup() as group:
        for _ in range(lanes):
            group.create_task(lane())


async def _note_leftovers(temporal: TemporalClient, record: Recorder) -> None:
    """Whatever still runs. Readers belong to subscribers, and end when they have been idle."""
    query = "ExecutionStatus = 'Running' AND WorkflowType != 'AgentRunReader'"
    deadline = time.monotonic() + WIND_DOWN_SECONDS
    while left := [each async for each in temporal.list_workflows(query)]:
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(1)
    for each in left:
        record("leftovers", run=each.root_id or each.id, id=each.id, type=each.workflow_type)


async def _note_sub_agents(temporal: TemporalClient, users: Users, record: Recorder) -> None:
    """Temporal's list has them all, also those of which a parent has lost track."""
    query = "WorkflowType = 'AgentRun' AND ExecutionStatus != 'ContinuedAsNew'"
    roots = {*users.latest, *users.abandoned}
    erased = tuple(id for ids in users.erased.values() for id in ids)
    found: defaultdict[str, list[WorkflowExecution]] = defaultdict(list)
    for each in sorted(
        [e async for e in temporal.list_workflows(query)], key=lambda e: e.start_time
    ):
        if each.id not in roots and not each.id.startswith((PREFIX, *erased)):
            found[each.id].append(each)

    async def note(id: str) -> None:
        if not (messages := await users.transcript(id)):
            record("errors", run=id, error="the sub-agent has no transcript")
            return
        name = messages[0]["contents"][0]["text"]
        record("transcripts", run=name, messages=messages)
        for each in found[id]:
            status = each.status or WorkflowExecutionStatus.RUNNING
            end = status.name.lower().replace("canceled", "cancelled")
            record("sub_agents", run=name, parent=run_of(name), id=id, end=end)

    await _each(found, note, lanes=10)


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
    record("histories", run=plan.name, rollovers=rollovers, repeats=repeats)

"""Perdure as part of any Temporal worker."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    Interceptor,
    Worker,
    WorkerConfig,
    WorkerDeploymentConfig,
    WorkflowInterceptorClassInput,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from perdure.activities import define
from perdure.activities.batches.pool import revive_pools, tend_pool
from perdure.activities.children import await_child
from perdure.activities.intake import find_resends
from perdure.activities.jobs import order_job, run_job
from perdure.activities.lifecycle import close_run, publish_events, recount
from perdure.activities.model.call_model import call_model
from perdure.activities.read_page import read_page
from perdure.activities.read_transcript import read_transcript
from perdure.activities.remote import call_remote
from perdure.activities.runtime import Runtime
from perdure.activities.telemetry import Hook
from perdure.activities.tools.call_tool import call_tool
from perdure.activities.unread import await_session, guard_run, stash_input
from perdure.agents.agent import Agent
from perdure.agents.middleware import Middleware
from perdure.agents.retry import Retry, check_retry
from perdure.client.codec import check_codec, client_with_codec
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.activity_io import (
    HEARTBEAT_SECONDS,
    Announcement,
    Caller,
    ClosingTurn,
    Delegation,
    ModelTurn,
    Stash,
    ToolInput,
)
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import InputIds
from perdure.protocol.jobs import JobCall
from perdure.protocol.pages import PageRequest, TranscriptPage
from perdure.protocol.pools import PoolState
from perdure.protocol.queue import WorkflowId
from perdure.protocol.recording import ReplayRequest
from perdure.protocol.remote_calls import RemoteCall
from perdure.protocol.usage import Recount
from perdure.protocol.values import build_schemas
from perdure.replay.items import replay_agent, replay_one
from perdure.store.database import Database
from perdure.store.locations import sqlite_path, store_url
from perdure.store.log import squash_deltas
from perdure.store.rate_limits import RateLimits, check_rate_limits
from perdure.store.transcript_cache import CACHE_MB
from perdure.temporal.internals import discard_worker
from perdure.timings import TIMINGS
from perdure.worker.closing import ClosedLookup
from perdure.worker.determinism import EvictingRunner
from perdure.worker.pairing import PairingGuard
from perdure.worker.search_attributes import indexing
from perdure.worker.settings import with_named_middleware
from perdure.worker.stalls import reporting_stalls
from perdure.worker.webhook import Webhook, notifier
from perdure.workflows.children import AgentRunActivity, AgentRunGuard, AgentRunNotification
from perdure.workflows.job import AgentJob
from perdure.workflows.pool import AgentBatchPool
from perdure.workflows.queue import AgentRunQueue, AgentRunTurn
from perdure.workflows.reader import AgentRunReader, AgentRunReplay
from perdure.workflows.remote import AgentRunRemote
from perdure.workflows.run import AgentRun
from perdure.workflows.transcript import AgentRunTranscript

MAX_READERS = 1000


class PerdurePlugin(SimplePlugin):
    """Makes a worker serve agents: `Worker(client, task_queue=…, plugins=[PerdurePlugin(agents)])`.

    If PERDURE_CODEC is set, the worker's client must have that codec. `perdure.connect` adds it.

    Args:
        agents: What callers can start.
        store: The store's URL. PERDURE_STORE by default, or else a file in the user's data folder.
        retry: Retry settings that agents and runs can override.
        webhook: Hears when a run needs approval, pauses or ends.
        telemetry: Hooks from `perdure.telemetry`.
        middleware: Goes around that of each agent, sub-agents included, and inside what
            PERDURE_MIDDLEWARE names.
        rate_limits: By a model's name, its `requests_per_minute` and `tokens_per_minute`. They
            apply to all the workers of a store together.
        cache_mb: How many megabytes of conversations the worker keeps in memory, measured as JSON.
        heartbeat_seconds: How long a worker may be silent before its calls go to another, from 3
            to 60. A longer time means fewer heartbeats, and a later resumption after a crash.
    """

    def __init__(
        self,
        agents: Iterable[Agent],
        *,
        store: str | None = None,
        retry: Retry | None = None,
        webhook: Webhook | None = None,
        telemetry: Sequence[Hook] = (),
        middleware: Iterable[Middleware] = (),
        rate_limits: RateLimits | None = None,
        cache_mb: float = CACHE_MB,
        heartbeat_seconds: float = HEARTBEAT_SECONDS,
    ) -> None:
        if not (isinstance(cache_mb, int | float) and cache_mb >= 0):
            raise PerdureError("invalid_input", f"cache_mb must be 0 or more, not {cache_mb!r}")
        build_schemas()
        self._cache_mb = cache_mb
        self._store_url = store_url(store)
        self._runtime = runtime = Runtime(
            agents, check_retry(retry), telemetry, with_named_middleware(middleware)
        )
        if os.name != "posix" and runtime.has_workspaces:
            problem = "a workspace needs a worker on Linux: use WSL or a container"
            raise PerdureError("invalid_input", problem)
        runtime.built_in[names.REPLAY_AGENT] = replay_agent(runtime)
        runtime.limit_rates(check_rate_limits(rate_limits or {}))
        self._webhook, runtime.notifies = webhook, webhook is not None
        self._settings = _WorkflowSettings(heartbeat_seconds, runtime)
        self._opening = asyncio.Lock()
        self._workers: list[Worker] = []
        self._pairing = PairingGuard(runtime)
        paired = self._pairing.guard  # For each activity that uses the store.
        activities = [
            define(names.CALL_MODEL, ModelTurn, paired(call_model), runtime),
            define(names.CALL_TOOL, ToolInput, paired(call_tool), runtime),
            define(names.CALL_REMOTE, RemoteCall, paired(call_remote), runtime),
            define(names.CLOSE_RUN, ClosingTurn, paired(close_run), runtime),
            define(names.PUBLISH_EVENTS, Announcement, paired(publish_events), runtime),
            define(names.STASH_INPUT, Stash, paired(stash_input), runtime),
            define(names.FIND_RESENDS, InputIds, paired(find_resends), runtime),
            define(names.RECOUNT, Recount, paired(recount), runtime),
            define(names.TEND_POOL, PoolState, paired(tend_pool), runtime),
            define(names.AWAIT_CHILD, Delegation, await_child, runtime),
            define(names.AWAIT_CLOSE, WorkflowId, paired(await_session), runtime),
            define(names.CANCEL_ORPHANS, Caller, paired(guard_run), runtime),
            define(names.REPLAY, ReplayRequest, paired(replay_one), runtime),
        ]
        # Runs that began under a webhook send notifications even after it has been removed.
        workflows = [AgentRun, AgentRunActivity, AgentRunGuard, AgentRunNotification]
        workflows += [AgentRunTurn, AgentRunQueue, AgentBatchPool, AgentRunReplay]
        workflows += [AgentJob, AgentRunRemote]
        super().__init__("perdure", workflows=workflows, activities=activities)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        # A codec added here would also encode the worker's other workflows, unknown to callers.
        check_codec(config["client"])
        config["client"] = client_with_codec(config["client"])  # Its errors pass the codec too.
        unsandboxed = config["unsandboxed_workflow_runner"]
        config["unsandboxed_workflow_runner"] = EvictingRunner(unsandboxed, self._workers)
        # For users' workflows that call `run_agent`.
        if isinstance(runner := config.get("workflow_runner"), SandboxedWorkflowRunner):
            restrictions = runner.restrictions.with_passthrough_modules("perdure")
            config["workflow_runner"] = replace(runner, restrictions=restrictions)
        ours = [self._settings, ClosedLookup(config["client"])]
        config["interceptors"] = [*config.get("interceptors", ()), *ours]
        return super().configure_worker(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        async with AsyncExitStack() as stack:
            try:
                await self._prepare(worker, stack)
            except BaseException:
                discard_worker(worker)
                raise
            await next(worker)

    async def _prepare(self, worker: Worker, stack: AsyncExitStack) -> None:
        """Start all that the worker needs before it polls. The stack ends it again."""
        async with self._opening:
            if not self._workers:
                codec = worker.client.data_converter.payload_codec
                drain = worker.config().get("graceful_shutdown_timeout", timedelta())
                await self._runtime.open(self._store_url, codec, drain.total_seconds())
                self._runtime.store.transcripts.limit_mb = self._cache_mb
            self._workers.append(worker)
        stack.push_async_callback(self._leave, worker)
        await _check_sandboxes(self._runtime, self._store_url)
        client, queue = _without_plugins(worker.client), worker.task_queue
        build = _build_of(worker.config())
        await stack.enter_async_context(self._pairing.watching(client, queue))
        stack.enter_context(reporting_stalls())
        await stack.enter_async_context(indexing(worker.client, self._runtime))
        await stack.enter_async_context(self._readers(client, queue, build))
        stack.callback(asyncio.create_task(_tidy(self._runtime.store.database)).cancel)
        stack.callback(asyncio.create_task(revive_pools(client, queue, self._runtime.store)).cancel)
        if self._webhook:
            notifying = notifier(client, queue, build, self._webhook, self._runtime.store)
            await stack.enter_async_context(notifying)

    async def _leave(self, worker: Worker) -> None:
        self._workers.remove(worker)
        if not self._workers:
            await self._runtime.close()

    def _readers(self, client: Client, task_queue: str, build: Mapping[str, Any]) -> Worker:
        paired, runtime = self._pairing.guard, self._runtime
        return Worker(
            client,
            task_queue=names.reader_queue(task_queue),
            workflows=[AgentRunReader, AgentRunTranscript],
            activities=[
                define(names.READ_PAGE, PageRequest, paired(read_page), runtime),
                define(names.READ_TRANSCRIPT, TranscriptPage, paired(read_transcript), runtime),
                define(names.ORDER_JOB, JobCall, paired(order_job), runtime),
                define(names.RUN_JOB, JobCall, paired(run_job), runtime),
            ],
            interceptors=[self._settings],
            **build,
            max_concurrent_activities=MAX_READERS,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )


class _WorkflowSettings(Interceptor):
    """Gives a worker's workflows the settings that they need before their first activity."""

    def __init__(self, seconds: float, runtime: Runtime) -> None:
        # A lease lasts as long, and has to outlast the time between two renewals.
        if not (isinstance(seconds, int | float) and 3 <= seconds <= 60):
            problem = f"heartbeat_seconds must be a number from 3 to 60, not {seconds!r}"
            raise PerdureError("invalid_input", problem)
        self._seconds = seconds
        self._runtime = runtime

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[names.HEARTBEAT_SETTING] = lambda: self._seconds
        input.unsafe_extern_functions[names.WEBHOOK_SETTING] = lambda: self._runtime.notifies
        input.unsafe_extern_functions[names.ATTRIBUTES_SETTING] = lambda: (
            self._runtime.search_attributes
        )


async def _check_sandboxes(runtime: Runtime, url: str) -> None:
    """Raise unless each workspace's sandbox runs commands, and hides the store and other runs."""
    workspaces = {agent.workspace: agent.name for agent in runtime.agents if agent.workspace}
    if not (workspaces and runtime.runs_tools):
        return
    from perdure.agents.workspace.shell import check_sandbox  # Most workers have no workspace.

    private = [(await runtime.folders.start()).parent, *filter(None, [sqlite_path(url)])]
    for workspace, name in workspaces.items():
        await check_sandbox(name, workspace.sandbox, workspace.settings, private)


async def _tidy(database: Database) -> None:
    """Keep token deltas from piling up in the store."""
    while True:
        await asyncio.sleep(TIMINGS.tidy_interval)
        try:
            await squash_deltas(database, TIMINGS.keep_deltas)
        except Exception as error:
            log.warning("could not squash old deltas", error=str(error))


def _build_of(config: WorkerConfig) -> dict[str, Any]:
    """The arguments that give the plugin's own workers this build, without its versioning.

    A process can have only one worker for each task queue and build, and without a build id
    Temporal makes one up by hashing every loaded module.
    """
    if deployment := config.get("deployment_config"):
        unversioned = WorkerDeploymentConfig(deployment.version, use_worker_versioning=False)
        return {"deployment_config": unversioned}
    return {"build_id": config.get("build_id")}


def _without_plugins(client: Client) -> Client:
    """For the workers that this plugin starts, since it may be one of the client's plugins."""
    config = client.config(active_config=True)
    config["plugins"] = []
    return type(client)(**config)

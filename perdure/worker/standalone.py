"""A worker that serves agents and nothing else."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import Worker

from perdure.activities.telemetry import Hook
from perdure.agents.agent import Agent
from perdure.agents.middleware import Middleware
from perdure.agents.retry import Retry
from perdure.client.codec import client_with_codec
from perdure.protocol.errors import invalid_input
from perdure.store.rate_limits import RateLimits
from perdure.worker.plugin import PerdurePlugin
from perdure.worker.settings import WorkerSettings
from perdure.worker.webhook import Webhook


def create_worker(
    client: Client,
    agents: Iterable[Agent],
    *,
    task_queue: str | None = None,
    store: str | None = None,
    retry: Retry | None = None,
    webhook: Webhook | None = None,
    telemetry: Sequence[Hook] | None = None,
    middleware: Iterable[Middleware] | None = None,
    rate_limits: RateLimits | None = None,
    cache_mb: float | None = None,
    heartbeat_seconds: float | None = None,
) -> Worker:
    """A Temporal worker for these agents. Use it with `await worker.run()` or `async with`.

    The arguments are those of `PerdurePlugin`. PERDURE_ variables stand in for any left out.
    PERDURE_CODEC and PERDURE_MIDDLEWARE apply in any case.
    """
    with invalid_input("PERDURE_ settings"):
        settings = WorkerSettings()
    client = client_with_codec(client)
    rate_limits = settings.rate_limits if rate_limits is None else rate_limits
    if heartbeat_seconds is None:
        heartbeat_seconds = settings.heartbeat_seconds
    webhook = webhook or settings.webhook()
    hooks, interceptors = settings.start_telemetry(client) if telemetry is None else (telemetry, [])
    plugin = PerdurePlugin(
        agents,
        store=store,
        retry=retry,
        webhook=webhook,
        telemetry=hooks,
        middleware=middleware or (),
        rate_limits=rate_limits,
        cache_mb=settings.cache_mb if cache_mb is None else cache_mb,
        heartbeat_seconds=heartbeat_seconds,
    )
    return Worker(
        client,
        task_queue=task_queue or settings.task_queue,
        plugins=[plugin],
        interceptors=interceptors,
        max_concurrent_activities=settings.max_activities,
        max_task_queue_activities_per_second=settings.max_activities_per_second,
        # An eager activity never enters the task queue, so the limit wouldn't count it.
        disable_eager_activity_execution=settings.max_activities_per_second is not None,
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds),
        # How long a run's next workflow task is offered to a worker that may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    )

"""A worker that serves agents and nothing else."""

from collections.abc import Iterable
from datetime import timedelta

from pydantic import NonNegativeFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict
from temporalio.client import Client
from temporalio.worker import Worker

from perdure.agents.agent import Agent
from perdure.agents.retry import Retry
from perdure.protocol import names
from perdure.protocol.errors import invalid_input
from perdure.worker.plugin import PerdurePlugin


class WorkerSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True)

    task_queue: str = names.TASK_QUEUE
    max_activities: PositiveInt = 1000
    """Model calls and tool calls at once."""
    drain_seconds: NonNegativeFloat = 30
    """How long they get to finish when the worker is asked to stop."""


def create_worker(
    client: Client,
    agents: Iterable[Agent],
    *,
    task_queue: str | None = None,
    store: str | None = None,
    retry: Retry | None = None,
) -> Worker:
    """A Temporal worker for these agents. Use it with `await worker.run()` or `async with`."""
    with invalid_input("PERDURE_ settings"):
        settings = WorkerSettings()
    return Worker(
        client,
        task_queue=task_queue or settings.task_queue,
        plugins=[PerdurePlugin(agents, store=store, retry=retry)],
        max_concurrent_activities=settings.max_activities,
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds),
        # How long a run's next workflow task is offered to a worker that may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    )

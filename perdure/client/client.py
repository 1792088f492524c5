"""The client.

Budgets, jobs and replays are imported at their first use, since most programs use none of them.
"""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

from temporalio.client import Client as TemporalClient
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig

from perdure.client import retention, sessions, tenants
from perdure.client.agent import AgentHandle
from perdure.client.codec import client_with_codec, with_codec
from perdure.client.connection import Connection
from perdure.client.listing import RunInfo, list_runs
from perdure.client.queue import QueuedRun
from perdure.client.run import Run
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.queue import session_of_turn
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.locations import store_url
from perdure.variables import variable

if TYPE_CHECKING:
    from perdure.client import replays
    from perdure.client.budgets import Budgets
    from perdure.client.jobs import Job

DEFAULT_ADDRESS = "127.0.0.1:7233"


class Client:
    """Starts and follows runs.

    Args:
        temporal: A connected Temporal client.
        task_queue: Where the workers listen. PERDURE_TASK_QUEUE by default, or else `perdure`.
        store: The URL of the workers' store, found as they find it by default. Streams come from
            it where it has the run, and otherwise, or with False, through Temporal.
    """

    def __init__(
        self,
        temporal: TemporalClient,
        *,
        task_queue: str | None = None,
        store: str | Literal[False] | None = None,
    ) -> None:
        self.temporal = temporal = client_with_codec(temporal)
        self.task_queue = task_queue or variable("PERDURE_TASK_QUEUE") or names.TASK_QUEUE
        url = None if store is False else store_url(store)
        self._connection = Connection(temporal, url, self.task_queue)

    @property
    def budgets(self) -> "Budgets":
        """What labels may spend, across all runs and workers."""
        from perdure.client.budgets import Budgets

        return Budgets(self._connection)

    def agent(self, name: str) -> AgentHandle:
        if not isinstance(name, str):
            reason = f"give the agent's name, such as `agent.name`, not the {type(name).__name__}"
            raise PerdureError("invalid_input", reason)
        return AgentHandle(self._connection, self.task_queue, name)

    def get_run(self, id: str, *, response_id: str | None = None) -> Run:
        """The latest run with this id, as of its first use, or the run of this `turn_id`.

        A `response_id`, from a response, an update or `runs`, names any of the id's runs.
        """
        if response_id is not None:
            return sessions.run_named(self._connection, id, response_id)
        if session := session_of_turn(id):
            return QueuedRun(self._connection, session, id)
        return Run(self._connection, id)

    def get_job(self, id: str) -> "Job":
        """The job with this id. Its methods raise `not_found` if there is none."""
        from perdure.client.jobs import Job

        return Job(self._connection, id)

    async def runs(self, id: str, *, limit: int = 50) -> list[sessions.RecordedRun]:
        """The runs that the store has of a session, or of any other id, the newest first."""
        return await sessions.recorded_runs(self._connection, id, limit)

    def follow(
        self, id: str, *, after: int | None = None
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        """The updates of a session's latest run and of every later one, until you stop reading.

        Each run has a `start` and an `end` event, and its failure raises nothing. With `after`,
        the updates are those past that offset, so 0 gives all of the session's runs.
        """
        return sessions.follow(self._connection, id, after)

    async def list_runs(
        self,
        *,
        state: str | None = None,
        waits_for: str | None = None,
        agent: str | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int = 50,
    ) -> list[RunInfo]:
        """The namespace's runs, one for each id: open ones first, and the newest first.

        Waiting turns are listed too, and with `labels` so are schedules. Temporal's index can be a
        moment behind the runs. `waits_for` selects the open runs with one kind of wait: `approval`,
        `question`, `external`, `limit`, `error` or `pause`.
        """
        return await list_runs(self.temporal, state, agent, labels, limit, waits_for)

    async def conversations(
        self, *, labels: Mapping[str, str] | None = None, limit: int = 50, after: str | None = None
    ) -> list[tenants.ConversationInfo]:
        """The store's conversations that have all of these labels, the most recently active first.

        For the next page, pass the last one's `cursor` as `after`.
        """
        return await tenants.conversations(self._connection, labels, limit, after)

    async def usage(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        since: datetime | timedelta | None = None,
        until: datetime | timedelta | None = None,
        by: str | Sequence[str] | None = None,
    ) -> list[tenants.UsageTotal]:
        """Total the model calls of the conversations that have all of these labels.

        Conversations that were pruned, or deleted by their id, still count.

        Args:
            since: Count calls that began then or later. A timedelta means that long ago, and a
                time without a zone is in UTC.
            until: Count calls that began before then.
            by: `agent`, `version`, `model`, `conversation`, `day` or a label's name, or several.
                Without it there is one row.
        """
        return await tenants.usage(self._connection, labels, since, until, by)

    async def replay(
        self,
        *,
        agent: "str | replays.NamedAgent | None" = None,
        last: int | timedelta | datetime | None = None,
        labels: Mapping[str, str] | None = None,
        version: str | None = None,
        ids: str | Run | Iterable[str | Run] | None = None,
        model: str | None = None,
        compare: "replays.Compare | None" = None,
        id: str | None = None,
        limits: Mapping[str, Any] | None = None,
        concurrency: int | None = None,
    ) -> "replays.ReplaySummary":
        """Run today's agents on recorded runs, as a job, and wait for the report. No tool runs.

        Args:
            agent: Replay the runs in which this agent made a step.
            last: The newest so many, those of this long, or those since this time.
            labels: Only runs whose conversation has all of these.
            version: Only runs in which the agent had this `version`.
            ids: Only these. An id stands for its latest run, or with `last` for all of its runs.
            model: Another model for the runs' own steps.
            compare: Says whether an answer in other words is as good. It is a function of the
                recorded and the replayed text, which runs here, or an agent that the workers serve.
            id: The job's id. If that job exists, this waits for its report.
            limits: `max_cost` is for the whole job, and the others are for each replay.
            concurrency: How many runs are replayed at once.
        """
        from perdure.client import replays

        return await replays.replay(
            self._connection,
            self.agent(names.REPLAY_AGENT),
            self.get_job(replays.new_job_id() if id is None else id),
            replays.RunFilter(agent, last, labels, version, ids),
            model=model,
            compare=compare,
            limits=limits,
            concurrency=concurrency,
        )

    async def delete(
        self,
        id: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        histories: bool = True,
    ) -> None:
        """Erase conversations, with their schedules and their work that has not begun.

        An `id` takes its sub-agents along, and `labels` take sub-agents and forks. No run of theirs
        may be going. It waits until Temporal has removed their `histories`, for up to five minutes.
        Only `labels` also erase what was spent, and the budgets that have them.
        """
        await retention.delete(self._connection, id, labels, histories)

    async def prune(
        self, *, older_than: timedelta | None = None, updates_older_than: timedelta | None = None
    ) -> retention.Pruned:
        """Delete idle conversations, and the streams of runs that have ended, by their age."""
        return await retention.prune(self._connection, older_than, updates_older_than)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


async def connect(
    address: str | None = None,
    *,
    task_queue: str | None = None,
    store: str | Literal[False] | None = None,
    **temporal_options: Any,
) -> Client:
    """Connect by Temporal's environment configuration, such as TEMPORAL_ADDRESS.

    Other keywords, such as `data_converter`, go to Temporal's `Client.connect`. A converter without
    a payload codec gets the one that PERDURE_CODEC names.
    """
    try:
        config: dict[str, Any] = {**ClientConfig.load_client_connect_config(), **temporal_options}
    except (OSError, RuntimeError) as error:
        raise PerdureError("invalid_input", f"TEMPORAL_ settings: {error}") from None
    if key := config.get("api_key"):
        config["api_key"] = key.strip()  # With a newline, Temporal's SDK silently sends no key.
    config["data_converter"] = with_codec(config.get("data_converter", DataConverter.default))
    config["target_host"] = address = address or config.get("target_host") or DEFAULT_ADDRESS
    try:
        temporal = await TemporalClient.connect(**config)
    except ValueError as error:
        raise PerdureError("invalid_input", f"TEMPORAL_ settings: {error}") from None
    except RuntimeError as error:
        advice = (
            "check the address, the certificates and the API key"
            if config.get("tls")
            else "start one with `perdure dev`, or set TEMPORAL_ADDRESS"
        )
        # The SDK's text for the commonest cause is 200 characters of nested Rust types.
        cause = "connection refused" if "ConnectionRefused" in str(error) else error
        raise PerdureError(
            "unavailable", f"can't reach Temporal at {address}; {advice} ({cause})"
        ) from None
    return Client(temporal, task_queue=task_queue, store=store)

"""What a worker's activities share."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from temporalio import activity
from temporalio.converter import PayloadCodec
from temporalio.exceptions import TemporalError

from perdure.activities import claims
from perdure.activities.bookmarks import Bookmarks
from perdure.activities.children import cancel_orphans
from perdure.activities.claims import Claims
from perdure.activities.telemetry import Hook
from perdure.activities.tools import results
from perdure.agents.agent import Agent, AgentTool, Handoff
from perdure.agents.guards import Guards, has_guards, passed_on
from perdure.agents.hook_records import identity
from perdure.agents.middleware import Middleware, names_with_hook, screens_input
from perdure.agents.prices import context_window
from perdure.agents.tool import Tool
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.activity_io import ActivityInput, Caller, Turn
from perdure.protocol.chains import Chain
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import FROM_START, ForkFrom
from perdure.providers.batching import has_batch_api
from perdure.providers.model import Model
from perdure.providers.registry import resolve_model
from perdure.snapshots.cache import FolderCache
from perdure.store.attempts import Attempt
from perdure.store.catalog import AgentEntry, Catalog, follow_links
from perdure.store.database import StoreError
from perdure.store.forks import find_source
from perdure.store.rate_limits import RateLimit
from perdure.store.store import Store
from perdure.store.transactions import Writer

if TYPE_CHECKING:
    from perdure.agents.workspace.workspace import Workspace

T = TypeVar("T")

MAX_LOST_ATTEMPTS = 5


class Runtime:
    """A worker's agents, settings and store."""

    store: Store
    """Set while the worker runs."""
    folders: FolderCache
    """The workspaces on this worker's disk."""
    started: datetime
    """When the worker began to run."""
    runs_tools = True
    """Whether a model's activity may run read-only tools. That of a replay may not."""

    def __init__(
        self,
        agents: Iterable[Agent],
        retry: Mapping[str, Any],
        hooks: Sequence[Hook] = (),
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self.retry = retry
        self.hooks = hooks
        self._middleware = middleware
        self.rate_limits: Mapping[str, RateLimit] = {}
        self.notifies = False
        self.search_attributes: frozenset[str] = frozenset()
        """The names of our search attributes that Temporal knows. Setting another hangs a run."""
        self.bookmarks = Bookmarks()
        self.batch_models: dict[str, Model] = {}
        """For each pool of batch requests that this worker has lately met, a model with its key."""
        self._chores: set[asyncio.Task[None]] = set()
        self._agents: dict[str, Agent] = {}
        self.built_in: dict[str, Agent] = {}
        """Perdure's own agents. No catalog lists them, and no user's middleware covers them."""
        self._model_names: set[str] = set()
        for agent in agents:
            self._serve(agent)
        for item in (*middleware, *(own for agent in self.agents for own in agent.middleware)):
            identity(item)  # It reads source files, and has to see the settings before any run.
        self._handoffs = {name: _handoffs_of(agent) for name, agent in self._agents.items()}
        for name, targets in self._handoffs.items():
            for target in targets:
                if not self.serves(target):
                    raise ValueError(f"{name!r} hands off to {target!r}, which isn't served")

    @property
    def searchable(self) -> bool:
        """Whether Temporal knows the attributes for the agent and the state."""
        return {names.AGENT_ATTRIBUTE.name, names.STATE_ATTRIBUTE.name} <= self.search_attributes

    @property
    def indexes_labels(self) -> bool:
        """The same for the attribute of labels, which a namespace can lack on its own."""
        return names.LABELS_ATTRIBUTE.name in self.search_attributes

    def _serve(self, agent: Agent) -> None:
        if self._agents.get(agent.name) is agent:
            return
        if self._agents.setdefault(agent.name, agent) is not agent:
            raise ValueError(f"two agents are named {agent.name!r}")
        # Loading an SDK or the prices blocks for a second, which must not delay a heartbeat.
        for model in agent.models:
            context_window(name := resolve_model(model).name)
            self._model_names.add(name)
            for hook in self.hooks:
                hook.serving(name)
        if agent.choose_models:
            context_window(resolve_model("openai:any").name)
        for tool in agent.offered.values():
            if isinstance(tool, AgentTool | Handoff) and tool.agent:
                self._serve(tool.agent)

    def limit_rates(self, limits: Mapping[str, RateLimit]) -> None:
        """Set the limits. A name that no agent has only warns, since a run can ask for it."""
        self.rate_limits = limits
        for name in limits.keys() - self._model_names:
            known = sorted(self._model_names)
            log.warning("a rate limit is for no agent's model", model=name, known=known)

    async def close(self) -> None:
        self._claims.close()
        for chore in self._chores:
            chore.cancel()
        for agent in self._agents.values():
            for toolset in agent.toolsets:
                await toolset.close()
        await self.folders.close()
        await self.store.close()

    @property
    def agents(self) -> list[Agent]:
        """All that are served, with sub-agents and handoff targets."""
        return list(self._agents.values())

    def agent(self, name: str) -> Agent:
        if not self.serves(name):
            raise self.unknown(name)
        return self.built_in.get(name) or self._agents[name]

    def unknown(self, agent: str) -> PerdureError:
        """The error for a name that this worker doesn't serve."""
        served = ", ".join(sorted(self._agents)) or "none"
        return PerdureError("unknown_agent", f"no agent is named {agent!r}; there are: {served}")

    def serves(self, agent: str) -> bool:
        return agent in self._agents or agent in self.built_in

    def guards(self, agent: str, chain: Chain) -> Guards:
        """What covers a step of this agent, to which the agents of the `chain` have led."""
        if agent in self.built_in:
            return Guards.of(agent, {}, self.built_in, ())
        return Guards.of(agent, chain, self._agents, self._middleware)

    def catalog(self) -> list[AgentEntry]:
        """Describe the agents for callers."""
        methods = ("input", "model", "tool")
        hooks = sorted({name for one in methods for name in names_with_hook(self._middleware, one)})
        return [
            AgentEntry(
                name=name,
                description=agent.description,
                version=agent.version,
                screens_input=self.screens_input(name),
                handoffs=_handoffs_of(agent),
                worker_middleware=hooks,
                has_guards=bool(agent.middleware) or has_guards(agent),
                has_format=agent.output is not None,
                tools=list(agent.offered),
                sub_agents=_called_by(agent),
                unbatched=_unbatched_of(agent),
                unpriced=_unpriced_of(agent),
            )
            for name, agent in self._agents.items()
        ]

    @cached_property
    def entries(self) -> Catalog:
        """The same by name."""
        return {entry.name: entry for entry in self.catalog()}

    def screens_input(self, agent: str) -> bool:
        """Whether an `input` hook can see what is sent to the agent, however its run came about."""
        return not self._screened.isdisjoint(follow_links([agent], self._handoffs))

    @property
    def screens_any_input(self) -> bool:
        """Whether any agent has an `input` hook."""
        return bool(self._screened)

    @cached_property
    def _screened(self) -> set[str]:
        """The agents that have an `input` hook, or can inherit one."""
        passing = [name for name, agent in self._agents.items() if screens_input(passed_on(agent))]
        own = [name for name in self._agents if screens_input(self.guards(name, {}).middleware)]
        leads_to = {name: _led_to_by(agent) for name, agent in self._agents.items()}
        return {*own, *follow_links(passing, leads_to)}

    @property
    def has_workspaces(self) -> bool:
        return bool(self._workspaces)

    def workspace_for(self, agent: str) -> "Workspace | None":
        """The agent's workspace, or else that of the nearest agent to which it passes files on."""
        return self._workspaces.get(agent)

    def uses_files(self, tool: Tool[..., Any]) -> bool:
        """Whether a call of this tool, or its sub-agent, starts from the workspace's files."""
        return tool.workspace or (
            isinstance(tool, AgentTool) and tool.agent.name in self._workspaces
        )

    @cached_property
    def _workspaces(self) -> dict[str, "Workspace"]:
        own = {name: agent.workspace for name, agent in self._agents.items() if agent.workspace}
        leads_to = {name: _led_to_by(agent) for name, agent in self._agents.items()} if own else {}
        nearest = {
            name: next(filter(None, map(own.get, follow_links([name], leads_to))), None)
            for name in leads_to
        }
        return {name: workspace for name, workspace in nearest.items() if workspace}

    def can_offer(self, agent: str, tool: str) -> bool:
        """Whether the agent has the tool, or one that it can hand off to, at any distance."""
        reachable = filter(self.serves, follow_links([agent], self._handoffs))
        return any(tool in self.agent(name).offered for name in reachable)

    def store_of(self, identity: str | None) -> Store:
        """The store, provided that it is the one in which the run began."""
        if identity not in (None, self.store.identity):
            raise StoreError(
                "store_mismatch",
                f"this run is in store {identity}, but this worker has store {self.store.identity} "
                f"at {self.store.database.location}; give every worker on task queue "
                f"{activity.info().task_queue!r} the same PERDURE_STORE",
            )
        return self.store

    async def open(self, store_url: str, codec: PayloadCodec | None, drain_seconds: float) -> None:
        self.started = datetime.now(UTC)
        self.store = await Store.open(store_url, codec)
        self._claims = Claims(self.store.database, drain_seconds)
        self.folders = FolderCache(self.store)
        if self.has_workspaces and self.runs_tools:
            try:
                await self.folders.start()
            except BaseException:
                await self.close()
                raise

    async def attempt(
        self,
        step: ActivityInput,
        work: Callable[[Attempt], Coroutine[Any, Any, T]],
        *,
        name: str | None = None,
        is_repeatable: bool = True,
        background: bool = False,
    ) -> T:
        """Do a step's work under a claim. Steps other than turns have a `name`."""
        info, store, request = activity.info(), self.store_of(step.store), step.request
        writer = Writer(
            conversation(),
            step.run,
            info.workflow_run_id or "",
            info.scheduled_time.timestamp(),
            info.started_time.timestamp(),
            step.turn,
            step.step,
            step.head,
            name,
            step.carried,
            claims.lease_seconds(is_repeatable=is_repeatable),
            background,
            is_repeatable,
        )
        if request and request.fork_from and await _is_resent_fork(store, step, request.fork_from):
            request = request.model_copy(update={"fork_from": None})
        source, point = None, request.fork_from if request else None
        if point and point != FROM_START and not await store.has_run(writer.conversation, step.run):
            source = await find_source(store.database, store.transcripts, info.namespace, point)

        resume_with = []
        if name and step.head and not background:
            # After a reset this step may restart the stream, where results must keep their order.
            transcript = await store.transcripts.load(writer.conversation, step.head)
            resume_with = results.placeholders(transcript.messages[-1])

        async def begin() -> Attempt:
            # An unsafe tool's claim must outlast a power cut, or the tool could run twice.
            attempt = await store.begin(
                writer, request, source=source, resume_with=resume_with, durable=not is_repeatable
            )
            if attempt.replaced and not step.carried:
                self._after_reset(Caller(id=info.workflow_id or "", execution=attempt.replaced))
            return attempt

        return await self._claims.run(writer, begin, work)

    def _after_reset(self, replaced: Caller) -> None:
        """Cancel the children that a reset has left, since Temporal tells none of them.

        Should this fail, the guard finds them in an hour.
        """

        async def cancel() -> None:
            try:
                await cancel_orphans(replaced)
            except TemporalError as error:
                log.warning("could not look for children that a reset has left", error=str(error))

        self.start_chore(cancel())

    def start_chore(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start work that may outlive its activity, but not the worker."""
        self._chores.add(task := asyncio.create_task(work))
        task.add_done_callback(self._chores.discard)
        return task


def _handoffs_of(agent: Agent) -> list[str]:
    return [tool.target for tool in agent.offered.values() if isinstance(tool, Handoff)]


def _called_by(agent: Agent) -> list[str]:
    return [tool.agent.name for tool in agent.offered.values() if isinstance(tool, AgentTool)]


def _led_to_by(agent: Agent) -> list[str]:
    return _called_by(agent) + _handoffs_of(agent)


def _unbatched_of(agent: Agent) -> list[str]:
    summariser = (agent.compaction or {}).get("model")
    models = map(resolve_model, [*agent.models, *filter(None, [summariser])])
    return [model.name for model in models if not has_batch_api(model)]


def _unpriced_of(agent: Agent) -> str | None:
    models = [resolve_model(model).name for model in agent.models]
    return models[0] if models and not any(map(agent.prices.knows, models)) else None


def conversation(workflow_id: str | None = None) -> str:
    """Return the store's key for this activity's run, or for another in its namespace."""
    info = activity.info()
    return names.conversation_key(info.namespace, workflow_id or info.workflow_id or "")


async def _is_resent_fork(store: Store, step: ActivityInput, point: ForkFrom) -> bool:
    """Whether an earlier run has made this fork, which must not wind the session back again."""
    if not (isinstance(step, Turn) and step.inputs):
        return False
    first = await store.first_run_of(conversation(), step.inputs[0].id or "", point)
    return first not in (None, step.run)

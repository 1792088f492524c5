"""What a worker's activities share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from temporalio import activity

from perdure.activities.telemetry import Hook, Telemetry
from perdure.agents.agent import Agent
from perdure.agents.delegates import AgentTool
from perdure.agents.prices import context_window
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.steps import Step
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.registry import resolve_model
from perdure.store.attempts import Attempt
from perdure.store.errors import StoreError
from perdure.store.forks import find_source
from perdure.store.steps import Writer
from perdure.store.store import Store

MAX_LOST_ATTEMPTS = 5


class Runtime:
    store: Store
    """Set while the worker runs."""

    def __init__(
        self, agents: Iterable[Agent], retry: Mapping[str, Any], hooks: Sequence[Hook] = ()
    ) -> None:
        self.retry, self.telemetry = retry, Telemetry(hooks)
        self.notifies = False
        self.searchable = False
        """Whether Temporal knows our search attributes. Otherwise setting them would hang a run."""
        self._agents: dict[str, Agent] = {}
        for agent in agents:
            self._serve(agent)

    def _serve(self, agent: Agent) -> None:
        if self._agents.get(agent.name) is agent:
            return
        if self._agents.setdefault(agent.name, agent) is not agent:
            raise ValueError(f"two agents are named {agent.name!r}")
        # Loading an SDK or the prices blocks for a second, which must not delay a heartbeat.
        for model in agent.models:
            context_window(name := resolve_model(model).name)
            self.telemetry.serving(name)
        for tool in agent.offered.values():
            if isinstance(tool, AgentTool):
                self._serve(tool.agent)

    async def close(self) -> None:
        for agent in self._agents.values():
            for toolset in agent.toolsets:
                await toolset.close()
        await self.store.close()

    def agent(self, name: str) -> Agent:
        if name not in self._agents:
            served = ", ".join(sorted(self._agents)) or "none"
            raise PerdureError("unknown_agent", f"no agent is named {name!r}; there are: {served}")
        return self._agents[name]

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

    async def begin(
        self,
        step: Step,
        *,
        name: str | None = None,
        resume_with: Sequence[AgentResponseUpdate] = (),
    ) -> Attempt:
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
        )
        source, point = None, request.fork_from if request else None
        if point and not await store.has_run(writer.conversation, step.run):
            source = await find_source(store.database, store.transcripts, info.namespace, point)
        # A named step's claim must outlast a power cut, or its tool could run twice.
        return await store.begin(
            writer, request, source=source, resume_with=resume_with, durable=name is not None
        )


def conversation(workflow_id: str | None = None) -> str:
    """That of this activity's run, or of another in its namespace."""
    info = activity.info()
    return names.conversation_key(info.namespace, workflow_id or info.workflow_id or "")

"""What a worker's activities share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from temporalio import activity

from perdure.agents.agent import Agent
from perdure.protocol import names
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import RunRequest
from perdure.protocol.steps import Step
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.registry import resolve_model
from perdure.store.attempts import Attempt
from perdure.store.errors import StoreError
from perdure.store.steps import Writer
from perdure.store.store import Store

MAX_LOST_ATTEMPTS = 5


class Runtime:
    store: Store
    """Set while the worker runs."""

    def __init__(self, agents: Iterable[Agent], retry: Mapping[str, Any]) -> None:
        self.retry = retry
        self._agents: dict[str, Agent] = {}
        for agent in agents:
            if self._agents.setdefault(agent.name, agent) is not agent:
                raise ValueError(f"two agents are named {agent.name!r}")
            # Importing an SDK blocks for a second or two, which must not happen between heartbeats.
            for model in agent.models:
                resolve_model(model)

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
        request: RunRequest | None = None,
        *,
        name: str | None = None,
        resume_with: Sequence[AgentResponseUpdate] = (),
    ) -> Attempt:
        info = activity.info()
        writer = Writer(
            conversation(),
            step.run,
            info.workflow_run_id or "",
            info.scheduled_time.timestamp(),
            step.turn,
            step.head,
            name,
        )
        # A named step's claim must outlast a power cut, or its tool could run twice.
        return await self.store_of(step.store).begin(
            writer, request, resume_with=resume_with, durable=name is not None
        )


def conversation() -> str:
    info = activity.info()
    return names.conversation_key(info.namespace, info.workflow_id or "")

"""Reading an HTTP request, and finding or starting the run that it is about."""

import asyncio
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic import Field
from starlette.requests import Request as HttpRequest

from perdure.client.client import Client, connect
from perdure.client.failures import ForeignWorkflow
from perdure.client.inspector import Inspector
from perdure.client.run import Run
from perdure.client.stream import resolved
from perdure.gateway.access import Access, Grant
from perdure.gateway.bodies import read_json
from perdure.gateway.overrides import check_overrides
from perdure.gateway.ui import Retries
from perdure.protocol.errors import PerdureError
from perdure.protocol.queue import IfBusy, session_of_turn
from perdure.protocol.requests import ForkPoint, Request, RunRequest, parse

R = TypeVar("R", bound=Request)

MAX_ID_BYTES = 1000


class StartRequest(RunRequest):
    """A run to start. With `session`, `id` names the conversation to join or continue."""

    id: str | None = Field(default=None, min_length=1)
    if_busy: IfBusy | None = None


@dataclass
class Gateway:
    """What the requests to one app share."""

    client: Client | None
    access: Access
    overrides: Collection[str]
    max_body_bytes: int
    keep_alive: float
    retries: Retries
    starting: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    _connecting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def connected(self) -> Client:
        """Connect at the first request, because a mounted app has no lifespan."""
        async with self._connecting:
            self.client = self.client or await connect()
        return self.client


@dataclass(frozen=True)
class Call:
    """One HTTP request. Handlers reach runs only through its methods, which authorise."""

    request: HttpRequest
    gateway: Gateway
    _grants: dict[tuple[str | None, str], Grant] = field(default_factory=dict)
    """What the hook has answered so far, by agent and run id."""

    async def json(self) -> Any:
        """The body as plain data, within the limits of size and depth."""
        return await read_json(self.request, self.gateway.max_body_bytes)

    def parse(self, kind: type[R], value: object) -> R:
        """Read a request, and refuse overrides that the operator hasn't allowed."""
        request = parse(kind, value)
        check_overrides(request, self.gateway.overrides)
        return request

    async def inspector(self) -> Inspector:
        return Inspector(await self.gateway.connected())

    async def authorize(self, agent: str | None, run_id: str) -> None:
        hook = self.gateway.access.authorize
        verdict = await resolved(hook(self.request, agent, run_id)) if hook else True
        if not (verdict is True or isinstance(verdict, Grant)):
            raise PerdureError("forbidden", f"you have no access to the run {run_id!r}")
        self._grants[agent, run_id] = Grant() if verdict is True else verdict

    async def check_may_join(self, run: Run) -> None:
        """Refuse input for a run that is going, if the hook's grant rules that out."""
        for grant in self._grants.values():
            if grant.if_busy in ("queue", "reject"):
                reason = f"you may not add input to the run {run.id!r}; start a turn of your own"
                raise PerdureError("forbidden", reason)
            await (await self.inspector()).check_labels(run.id, grant.labels)

    async def authorize_run(self, run: Run) -> None:
        """Ask the hook about this very run, which need not be the latest with its id."""
        if self.gateway.access.authorize:
            inspector = await self.inspector()
            agent = await inspector.agent_of(run)
            owners = await inspector.owners(run.id, [agent] if agent else [])
            await self.authorize(owners[0] if owners else None, run.id)

    async def labels_for(self, agent: str) -> Mapping[str, str]:
        """The labels that the hook would give a new conversation of this caller."""
        run_id = f"{agent}-{uuid.uuid4().hex}"
        await self.authorize(agent, run_id)
        return self._grants.pop((agent, run_id)).labels

    async def run(self, run_id: str) -> Run:
        """The latest run with this id, authorised under the agent that has it now.

        A queued turn's id gives that turn's run, to a caller who may reach its session.
        """
        if session := session_of_turn(run_id):
            return await self._queued(session, run_id)
        if run := await self.find(run_id):
            return run
        raise PerdureError("not_found", f"no run {run_id!r}")

    async def _queued(self, session: str, turn_id: str) -> Run:
        _check_id(turn_id)
        agent = await (await self.inspector()).agent_of_turn(turn_id)
        await self.find(session, agent)
        if agent is None:
            raise PerdureError("not_found", f"no turn {turn_id!r}")
        return (await self.gateway.connected()).get_run(turn_id)

    async def find(
        self, run_id: str, agent: str | None = None, *, in_store: bool = True
    ) -> Run | None:
        """As `run`, but None if there is none. The `agent` that a caller names is checked too."""
        _check_id(run_id)
        if agent is not None:
            await self.authorize(agent, run_id)
        inspector = await self.inspector()
        try:
            run = await inspector.latest(run_id, in_store=in_store)
        except ForeignWorkflow:
            if agent is not None:
                raise PerdureError("id_taken", f"another workflow has the id {run_id!r}") from None
            run = None
        if self.gateway.access.authorize:
            recorded = await inspector.recorded_agent(run_id, run)
            # The hook is asked about missing runs too, or a stranger could tell which ids exist.
            if recorded is None and (run or agent is None):
                await self.authorize(None, run_id)
            known = [name for name in (recorded, agent) if name is not None]
            for owner in dict.fromkeys(await inspector.owners(run_id, known)):
                if owner != agent:
                    await self.authorize(owner, run_id)
        return run

    async def start(self, request: StartRequest, **trusted: Any) -> Run:
        """Start, join or queue. `request` comes from `parse`; `trusted` settings are our own."""
        if request.session and not request.id:
            raise PerdureError("invalid_input", "a session needs an `id`, which names it")
        run_id = request.id or f"{request.agent}-{uuid.uuid4().hex}"
        settings: dict[str, Any] = {
            **request.settings.model_dump(exclude_none=True, exclude={"agent", "id", "session"}),
            "session" if request.session else "id": run_id,
            "input_id": request.input_id,
            **trusted,
        }
        input: Any = request.input
        # Without the lock, a caller could join a run that began after the check.
        async with self.gateway.starting.setdefault(run_id, asyncio.Lock()):
            # Only a hook cares whose conversation the store has under this id.
            await self.find(run_id, request.agent, in_store=bool(self.gateway.access.authorize))
            if self.gateway.access.authorize and settings.get("fork_from"):
                settings["fork_from"] = await self._authorize_fork(request, run_id, trusted)
            grant = self._grants[request.agent, run_id]
            settings["context"] = {**request.context, **grant.context}
            settings["labels"] = {**request.labels, **grant.labels}
            settings["priority"] = grant.priority
            settings["fairness_key"] = grant.fairness_key
            if request.session and grant.if_busy:
                settings["if_busy"] = grant.if_busy
            client = await self.gateway.connected()
            return await client.agent(request.agent).start(input, **settings)

    async def _authorize_fork(
        self, request: StartRequest, run_id: str, trusted: Mapping[str, Any]
    ) -> str | dict[str, Any]:
        """Check the fork's source, and the agent that will answer. Return the point to use."""
        inspector = await self.inspector()
        point: str | ForkPoint
        if request.fork_from is None:
            point = trusted["fork_from"]
        elif isinstance(request.fork_from, str):
            point = await inspector.permitted_point(request.fork_from, self.find)
        else:
            point = request.fork_from
            await self.find(point.id)
        if (owner := await inspector.owner_at(point, request.agent)) != request.agent:
            await self.authorize(owner, run_id)
        return point if isinstance(point, str) else point.to_dict()


def _check_id(run_id: str) -> None:
    if not (run_id and run_id.isprintable() and len(run_id.encode()) <= MAX_ID_BYTES):
        reason = f"a run's id is printable text of 1 to {MAX_ID_BYTES:,} bytes"
        raise PerdureError("invalid_input", reason)

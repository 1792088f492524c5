"""Finding or starting the run that an HTTP request is about, with the caller's rights."""

import asyncio
import uuid
from collections.abc import Awaitable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest

from perdure.client.client import Client, connect
from perdure.client.inspector import Inspector
from perdure.client.run import Run
from perdure.client.stream import resolved
from perdure.gateway import grants
from perdure.gateway.access import Access
from perdure.gateway.grants import Grant
from perdure.gateway.overrides import check_overrides
from perdure.gateway.threads.events import Retries
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import merge_labels
from perdure.protocol.names import REPLAY_AGENT
from perdure.protocol.queue import IfBusy, session_of_turn
from perdure.protocol.requests import FROM_START, CallerRequest, ForkPoint, RunRequest, parse
from perdure.store.catalog import reachable
from perdure.temporal.executions import is_open
from perdure.temporal.failures import ForeignWorkflow

R = TypeVar("R", bound=CallerRequest)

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
        """Return the client. It connects at the first request: a mounted app has no lifespan."""
        async with self._connecting:
            self.client = self.client or await connect()
        return self.client


@dataclass(frozen=True)
class RequestScope:
    """One HTTP request. Handlers reach runs only through its methods, which authorise."""

    request: HttpRequest
    gateway: Gateway
    _grants: dict[tuple[str | None, str], Grant] = field(default_factory=dict)
    """What the hook has answered so far, by agent and run id."""
    _holders: dict[str, str | None] = field(default_factory=dict)
    """The agent that has each run that `find` was asked for."""

    def parse(self, kind: type[R], value: object) -> R:
        """Read a request, and refuse overrides that the operator hasn't allowed."""
        request = parse(kind, value)
        check_overrides(request, self.gateway.overrides)
        return request

    async def inspector(self) -> Inspector:
        return Inspector(await self.gateway.connected())

    async def authorize(self, agent: str | None, run_id: str) -> None:
        self._grants[agent, run_id] = await self._ask(agent, run_id)

    async def _ask(self, agent: str | None, run_id: str) -> Grant:
        if agent == REPLAY_AGENT:  # Its input names any conversation, which its answer quotes.
            raise PerdureError("forbidden", "the gateway doesn't serve replays")
        hook = self.gateway.access.authorize
        verdict = await resolved(hook(self.request, agent, run_id)) if hook else True
        if not (verdict is True or isinstance(verdict, Grant)):
            raise PerdureError("forbidden", f"you have no access to the run {run_id!r}")
        return Grant() if verdict is True else verdict

    def grant_for(self, run_id: str, agent: str | None = None) -> Grant | None:
        """Return the caller's rights with `agent`, or else with the agent that has the run.

        Without a hook it is None: the caller is then the operator's own service, with all rights.
        """
        if not self.gateway.access.authorize:
            return None
        return self._grants[agent or self._holders[run_id], run_id]

    async def owns(self, run: Run) -> bool:
        """Whether the run has no other values for the context and the labels of the grant."""
        if not (grant := self.grant_for(run.id)):
            return True
        inspector = await self.inspector()
        request = await inspector.request_of(run) if grant.context or grant.labels else None
        try:
            # The store has a run's labels only once a worker has begun it.
            merge_labels(request.labels if request else {}, grant.labels)
            await inspector.check_labels(run.id, grant.labels)
        except PerdureError as error:
            if error.kind != "invalid_input":
                raise
            return False
        return grants.is_own(grant, request.context if request else None)

    async def check_may_join(self, run: Run) -> None:
        """Refuse input for a run that is going, if it would act with someone else's rights."""
        inspector = await self.inspector()
        for grant in self._grants.values():
            context = await inspector.context_of(run) if grant.context else None
            if not grants.may_join(grant, context):
                reason = f"you may not add input to the run {run.id!r}; start a turn of your own"
                raise PerdureError("forbidden", reason)
            await inspector.check_labels(run.id, grant.labels)

    async def authorize_run(self, run: Run) -> None:
        """Ask the hook about this very run, which need not be the latest with its id."""
        if self.gateway.access.authorize:
            inspector = await self.inspector()
            agent = await inspector.agent_of(run)
            owners = await inspector.owners(run.id, [agent] if agent else [])
            await self.authorize(owners[0] if owners else None, run.id)

    async def labels_for(self, agent: str) -> Mapping[str, str]:
        """Return the labels that the hook would give a new conversation of this caller."""
        run_id = f"{agent}-{uuid.uuid4().hex}"
        await self.authorize(agent, run_id)
        return self._grants.pop((agent, run_id)).labels

    async def run(self, run_id: str) -> Run:
        """Return the latest run with this id, authorised under the agent that has it now.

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
        """Return the latest run, authorised, or None. A caller's `agent` is authorised too."""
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
            owners = await inspector.owners(run_id, known)
            for owner in dict.fromkeys(owners):
                if owner != agent:
                    await self.authorize(owner, run_id)
            self._holders[run_id] = owners[0] if owners and (recorded or not run) else None
        return run

    async def start(self, request: StartRequest, *, is_new: bool = False, **trusted: Any) -> Run:
        """Start, join or queue. `request` comes from `parse`; `trusted` settings are our own.

        With `is_new`, a run that has had the id and is over raises `already_running` too.
        """
        if request.session and not request.id:
            raise PerdureError("invalid_input", "a session needs an `id`, which names it")
        run_id = request.id or f"{request.agent}-{uuid.uuid4().hex}"
        settings: dict[str, Any] = {
            **request.settings.model_dump(exclude_none=True, exclude={"agent", "id", "session"}),
            "session" if request.session else "id": run_id,
            "input_id": request.input_id,
            "files": request.files or None,
            "allowed_agents": request.allowed_agents,
            **trusted,
        }
        input: Any = request.input
        # Without the lock, a caller could join a run that began after the check.
        async with self.gateway.starting.setdefault(run_id, asyncio.Lock()):
            # Only a hook cares whose conversation the store has under this id.
            run = await self.find(
                run_id, request.agent, in_store=bool(self.gateway.access.authorize)
            )
            if run and is_new:
                raise PerdureError("already_running", f"a run has the id {run_id!r}")
            if (
                self.gateway.access.authorize
                and settings.get("fork_from", FROM_START) != FROM_START
            ):
                settings["fork_from"] = await self._authorize_fork(request, run_id, trusted)
            grant = self._grants[request.agent, run_id]
            settings["context"] = {**request.context, **grant.context}
            settings["labels"] = {**request.labels, **grant.labels}
            settings["priority"] = grant.priority
            settings["fairness_key"] = grant.fairness_key
            if request.session and self.gateway.access.authorize:
                if "if_busy" not in trusted:
                    settings["if_busy"] = await self._if_busy(request, run, grant)
                if allowed := await self._allowed_agents(request, run_id):
                    settings["allowed_agents"] = allowed
            client = await self.gateway.connected()
            return await client.agent(request.agent).start(input, **settings)

    async def _if_busy(self, request: StartRequest, run: Run | None, grant: Grant) -> IfBusy | None:
        """Decide what a turn does in a busy session. Only the hook can lend it another's rights."""
        if grant.if_busy:
            return grant.if_busy
        wants_to_join = request.if_busy == "join" or (request.add_only and not request.if_busy)
        if not (wants_to_join and grant.context):
            return request.if_busy
        inspector = await self.inspector()
        if not (run and is_open(await inspector.describe(run))):
            return None
        return (
            request.if_busy if grants.may_join(grant, await inspector.context_of(run)) else "queue"
        )

    async def _allowed_agents(self, request: StartRequest, run_id: str) -> list[str] | None:
        """Return the agents that may answer this turn, or None if all that could are allowed.

        The turn may queue, and the run ahead of it may hand the conversation off.
        """
        catalog = await (await self.inspector()).catalog()
        checked = {agent for agent, id in self._grants if agent and id == run_id}
        candidates = {name for agent in checked for name in reachable(catalog, agent)}
        allowed = [
            name
            for name in sorted(candidates)
            if name in checked or await is_permitted(self._ask(name, run_id))
        ]
        if len(allowed) == len(candidates) and candidates <= catalog.keys():
            return None
        wanted = request.allowed_agents or allowed
        return [name for name in allowed if name in wanted or name == request.agent]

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


async def is_permitted(check: Awaitable[object], *, or_sign_in: bool = False) -> bool:
    """Await something that asks the hook, and return whether the hook has let it through.

    With `or_sign_in`, a hook's 401 is raised, so that the caller learns that their key is wrong.
    """
    try:
        await check
    except HTTPException as error:  # A hook can also refuse with a status of its own.
        if or_sign_in and error.status_code == 401:
            raise
        return False
    except PerdureError as error:
        if error.kind != "forbidden" and (or_sign_in or error.kind != "unauthorized"):
            raise
        return False
    return True


def _check_id(run_id: str) -> None:
    if not (run_id and run_id.isprintable() and len(run_id.encode()) <= MAX_ID_BYTES):
        reason = f"a run's id is printable text of 1 to {MAX_ID_BYTES:,} bytes"
        raise PerdureError("invalid_input", reason)

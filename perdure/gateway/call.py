"""One HTTP request, and the only ways from it to a run. Each of them authorises."""

import asyncio
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import Field
from starlette.requests import Request as HttpRequest

from perdure.client.client import Client, connect
from perdure.client.hooks import resolved
from perdure.client.run import Run
from perdure.gateway.access import Access
from perdure.gateway.bodies import read_json
from perdure.gateway.overrides import check_overrides
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import ForkPoint, Request, RunRequest, parse

R = TypeVar("R", bound=Request)

MAX_ID_BYTES = 1000


class StartRequest(RunRequest):
    """A run to start. With `session`, `id` names the conversation to join or continue."""

    id: str | None = Field(default=None, min_length=1)


@dataclass
class Gateway:
    """What the requests to one app share."""

    client: Client | None
    access: Access
    overrides: Collection[str]
    max_body_bytes: int
    keep_alive: float
    _connecting: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def connected(self) -> Client:
        """At the first request, because a mounted app has no lifespan."""
        async with self._connecting:
            self.client = self.client or await connect()
        return self.client


@dataclass(frozen=True)
class Call:
    request: HttpRequest
    gateway: Gateway

    async def json(self) -> Any:
        """The body as plain data, within the limits of size and depth."""
        return await read_json(self.request, self.gateway.max_body_bytes)

    def parse(self, kind: type[R], value: object) -> R:
        """Read a request, and refuse overrides that the operator hasn't allowed."""
        request = parse(kind, value)
        check_overrides(request, self.gateway.overrides)
        return request

    async def authorize(self, agent: str | None, run_id: str) -> None:
        hook = self.gateway.access.authorize
        if hook and await resolved(hook(self.request, agent, run_id)) is not True:
            raise PerdureError("forbidden", f"you have no access to the run {run_id!r}")

    async def run(self, run_id: str) -> Run:
        """The latest run with this id, authorised under its real agent."""
        if run := await self.find(run_id):
            return run
        raise PerdureError("not_found", f"no run {run_id!r}")

    async def find(self, run_id: str, agent: str | None = None) -> Run | None:
        """As `run`, but None if there is none. The `agent` that a caller names is checked too."""
        if not (run_id and run_id.isprintable() and len(run_id.encode()) <= MAX_ID_BYTES):
            reason = f"a run's id is printable text of 1 to {MAX_ID_BYTES:,} bytes"
            raise PerdureError("invalid_input", reason)
        if agent is not None:
            await self.authorize(agent, run_id)
        run = (await self.gateway.connected()).get_run(run_id)
        try:
            await run._locate()
        except PerdureError as error:
            if error.kind != "not_found":
                raise
            if agent is None:  # Or a stranger could tell which ids are in use.
                await self.authorize(None, run_id)
            return None
        if self.gateway.access.authorize:
            real = await run._agent()
            if agent is None or real != agent:
                await self.authorize(real, run_id)
        return run

    async def start(self, request: StartRequest, **trusted: Any) -> Run:
        """Start or join a run. `request` comes from `parse`; `trusted` settings are our own."""
        if request.session and not request.id:
            raise PerdureError("invalid_input", "a session needs an `id`, which names it")
        run_id = request.id or f"{request.agent}-{uuid.uuid4().hex}"
        await self.find(run_id, request.agent)
        client = await self.gateway.connected()
        if isinstance(request.fork_from, ForkPoint):
            await self.find(request.fork_from.id)
        settings: Mapping[str, Any] = {
            **request.settings.model_dump(exclude_none=True, exclude={"agent", "id", "session"}),
            "session" if request.session else "id": run_id,
            **trusted,
        }
        input: Any = request.input
        return await client.agent(request.agent).start(input, **settings)

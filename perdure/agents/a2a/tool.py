"""Declaring a remote agent, and the tool that hands it a message."""

import asyncio
import hashlib
import re
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Unpack
from urllib.parse import urlsplit

from pydantic import Field

from perdure.agents.context import RunContext, ToolContext
from perdure.agents.delegates import Delegate
from perdure.agents.mcp.target import Target
from perdure.agents.tool import Tool, Toolset, ToolSettings
from perdure.calling import call_user
from perdure.protocol import names
from perdure.protocol.activity_io import Delegation
from perdure.protocol.remote_calls import RemoteCall
from perdure.providers.errors import ModelError
from perdure.providers.model import ToolSpec

if TYPE_CHECKING:
    from perdure.agents.a2a.link import Link

Headers = (
    Mapping[str, str] | Callable[[RunContext], Mapping[str, str] | Awaitable[Mapping[str, str]]]
)
_DESCRIPTION_SECONDS = 3
_FALLBACK = "Hand a task to another agent."


def a2a_tool(
    url: str, /, *, headers: Headers | None = None, **settings: Unpack[ToolSettings]
) -> Tool[..., Any] | Toolset:
    """Make a tool of an agent that speaks A2A. A call waits for its task, and holds no worker.

    Args:
        url: The address of the agent's card, or the one below which its `.well-known` folder is.
        headers: Sent with each request, and only to this server. A function, sync or async, gets
            the `RunContext` and returns them.
        settings: As for `tool`. The card gives the `name` and the `description` by default, and
            an optional tool needs its own `name`. There is no `timeout` unless one is given.
            `retry_safe` lets a message be sent again, under its id, if it may have been lost.
    """
    peer = Peer(url, headers or {}, settings)
    return RemoteAgentTool(peer, settings) if settings.get("name") else peer


class Peer(Toolset):
    """A remote agent. As a toolset, it has one tool, which is named by the agent's card."""

    def __init__(self, url: str, headers: Headers, settings: ToolSettings) -> None:
        if not find_spec("a2a"):
            raise ImportError("a2a_tool needs the A2A SDK: pip install 'perdure[a2a]'")
        # Importing the SDK on first use would stall every run of the worker, so it happens here.
        from perdure.agents.a2a.link import Links

        parts = urlsplit(url.strip()) if isinstance(url, str) else None
        if not (parts and parts.scheme in ("http", "https") and parts.hostname):
            raise ValueError("a2a_tool takes the http(s) URL of an agent or of its card")
        if settings.get("ends_run"):
            raise ValueError("a remote agent may ask a question, so its tool can't end the run")
        self._headers_function = headers if callable(headers) else None
        self._target = Target(url, {} if callable(headers) else headers, {})
        host = parts.netloc.rpartition("@")[2]
        self._target.label = self.label = f"the A2A agent at {host}"
        # The key is recorded in histories, and a URL can hold a secret.
        digest = hashlib.sha256(f"{host}{parts.path}".encode()).hexdigest()[:16]
        self.key = settings.get("name") or digest
        self._settings, self._links = settings, Links()
        # This also reports a mistake in the settings now.
        self._tool = RemoteAgentTool(self, {**settings, "name": settings.get("name") or "agent"})

    def __repr__(self) -> str:
        return f"<{self.label}>"

    async def link(self, ctx: RunContext) -> "Link":
        """Return the way to the agent with this run's headers."""
        if self._headers_function is None:
            return self._links.to(self._target)
        name = f"the headers function of {self.label}"
        headers = await call_user(self._headers_function, ctx, name=name)
        try:
            return self._links.to(self._target.with_headers(headers))
        except (TypeError, ValueError) as error:
            raise ModelError("invalid_input", f"{name} returned bad headers ({error})") from None

    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        card = await (await self.link(ctx)).card()
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", card.name).strip("_")[:64] or "agent"
        if self._tool.name != name:
            self._tool = RemoteAgentTool(self, {**self._settings, "name": name})
        return [self._tool]

    async def close(self) -> None:
        """No connection is kept between requests."""


class RemoteAgentTool(Delegate):
    """Describes a message to a remote agent, for the workflow that sends and follows it."""

    def __init__(self, peer: Peer, settings: ToolSettings) -> None:
        async def ask(
            ctx: ToolContext,
            input: Annotated[
                str, Field(min_length=1), "The task, with all that it takes to do it."
            ],
            task_id: Annotated[str | None, "Only to reply to a task that has asked for it."] = None,
            data: Annotated[dict[str, Any] | None, "Only if the agent asks for JSON data."] = None,
        ) -> Delegation:
            call = RemoteCall(
                agent=ctx.agent,
                peer=peer.key,
                run_id=ctx.run_id,
                message_id=str(uuid.uuid5(uuid.NAMESPACE_OID, ctx.run_id + ctx.idempotency_key)),
                text=input,
                data=data or None,
                task_id=task_id or None,
                seconds=self.timeout if self.has_timeout else None,
                retry_safe=self.retry_safe,
            )
            return Delegation(
                kind="workflow",
                name=names.REMOTE_WORKFLOW,
                arguments=[call.to_dict()],
                retry_safe=self.retry_safe,
                place=f"a task of {peer.label}",
            )

        self.peer, self._is_described = peer, settings.get("description") is not None
        defaults: ToolSettings = {"description": _FALLBACK}
        super().__init__(ask, **(settings if self._is_described else settings | defaults))

    async def offer(self, ctx: RunContext) -> ToolSpec | None:
        """Take the description from the card. The run doesn't wait for a server that is away."""
        spec = await super().offer(ctx)
        if spec and not self._is_described:
            with suppress(Exception):
                async with asyncio.timeout(_DESCRIPTION_SECONDS):
                    description = await (await self.peer.link(ctx)).description()
                return replace(spec, description=description or _FALLBACK)
        return spec

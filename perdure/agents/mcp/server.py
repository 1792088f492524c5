"""An MCP server as a set of tools."""

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from perdure.agents.approval import Approval
from perdure.agents.context import RunContext, ToolContext
from perdure.agents.mcp.target import Command, Target
from perdure.agents.tool import (
    DEFAULT_TIMEOUT,
    Tool,
    Toolset,
    check_max_result,
    check_timeout,
)
from perdure.calling import call_user
from perdure.log import log
from perdure.providers.errors import ModelError

if TYPE_CHECKING:
    from mcp import types

    from perdure.agents.mcp.session import Session


class MCPServer(Toolset):
    """The tools of an MCP server, for `Agent(tools=[...])`. Each worker connects on first use.

    Public members: none.

    Args:
        server: The URL of a streamable HTTP server, or the command of a stdio server as a list.
        tools: The tools to offer. All by default. Settings name a tool as the server does.
        prefix: Goes before each name that the model sees, to tell servers apart.
        approval: True for all tools, the names of some, or a predicate for each name.
        retry_safe: True for all tools, or the names of those that may run again if the worker or
            the connection is lost during a call.
        timeout: How long a call may take.
        max_result: How many characters of a result the model is shown, as for `tool`.
        connect_timeout: How long it may take to connect and to list the tools.
        headers: Sent with each HTTP request. A function, sync or async, gets the `RunContext` and
            returns them. Each distinct set of headers has its own session and list of tools.
        env: For the command, which inherits only basics such as PATH and HOME.
    """

    def __init__(
        self,
        server: str | Command,
        *,
        tools: Collection[str] | None = None,
        prefix: str = "",
        approval: bool | Collection[str] | Mapping[str, Approval] = False,
        retry_safe: bool | Collection[str] = False,
        timeout: float | timedelta = DEFAULT_TIMEOUT,
        max_result: int | None = None,
        connect_timeout: float | timedelta = 30,
        headers: Mapping[str, str]
        | Callable[[RunContext], Mapping[str, str] | Awaitable[Mapping[str, str]]]
        | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if not find_spec("mcp"):
            raise ImportError("MCPServer needs the mcp package: pip install 'perdure[mcp]'")
        # Importing the SDK on first use would stall every run of the worker, so it happens here.
        from perdure.agents.mcp.session import Sessions

        self._headers_function = headers if callable(headers) else None
        self._target = Target(server, {} if callable(headers) else headers or {}, env or {})
        if self._headers_function and not self._target.url:
            raise ValueError("`headers` go with a URL, and `env` with a command")
        self._prefix = prefix
        self._wanted = _ByName("tools", True if tools is None else tools)
        self._approval = _ByName("approval", approval)
        self._retry_safe = _ByName("retry_safe", retry_safe)
        self._timeout, seconds = check_timeout(timeout), check_timeout(connect_timeout)
        self._max_result = check_max_result(max_result)
        self._sessions = Sessions(seconds)
        self._offers: WeakKeyDictionary[Session, _Offer] = WeakKeyDictionary()

    def __repr__(self) -> str:
        return f"<{self._target.label}>"

    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        target = await self._target_for(ctx)
        with self._sessions.use(target) as session:
            listed = await session.tools()
            offer = self._offers.get(session)
            if offer is None or offer.listed is not listed:
                offer = self._offers[session] = _Offer(listed)
            async with offer.making:
                if offer.tools is None:
                    # Checking a schema takes milliseconds, and a server can have hundreds.
                    offer.tools = await asyncio.to_thread(self._offer, target, listed)
                return offer.tools

    async def close(self) -> None:
        await self._sessions.close()

    async def _target_for(self, ctx: RunContext) -> Target:
        if self._headers_function is None:
            return self._target
        name = f"the headers function of {self._target.label}"
        headers = await call_user(self._headers_function, ctx, name=name)
        try:
            return self._target.with_headers(headers)
        except (TypeError, ValueError) as error:
            raise ModelError("invalid_input", f"{name} returned bad headers ({error})") from None

    def _offer(self, target: Target, listed: "list[types.Tool]") -> list[Tool[..., Any]]:
        # A server's order can differ in each process, and a prompt cache needs the same bytes.
        label = self._target.label
        found = {tool.name: tool for tool in sorted(listed, key=lambda tool: tool.name)}
        # A misspelt name in `approval` would let the real tool run unasked.
        for setting in (self._wanted, self._approval, self._retry_safe):
            if missing := setting.named.keys() - found.keys():
                reason = f"{label} has no tool {min(missing)!r}; it has: {', '.join(found)}"
                raise ModelError("invalid_input", f"{setting.name}: {reason}")
        tools = []
        for own, name in valid_names(filter(self._wanted.of, found), self._prefix).items():
            try:
                tools.append(self._tool(target, found[own], name))
            except (TypeError, ValueError) as error:
                if own in self._wanted.named or own in self._approval.named:
                    raise ModelError("invalid_input", f"{label}: {error}") from None
                log.warning("mcp tool left out", server=label, reason=str(error))
        return tools

    def _tool(self, target: Target, listed: "types.Tool", name: str) -> Tool[..., Any]:
        if listed.execution and listed.execution.task_support == "required":
            raise ValueError(f"{listed.name} runs only as an MCP task, which is not supported")
        retry_safe = bool(self._retry_safe.of(listed.name))

        async def call(arguments: Mapping[str, Any], ctx: ToolContext) -> object:
            # The session that listed this tool may have been evicted, so it is looked up again.
            with self._sessions.use(target) as session:
                return await session.call(listed.name, arguments, ctx.emit, again=retry_safe)

        return Tool(
            call,
            name=name,
            description=listed.description or listed.title or "",
            parameters=json.loads(json.dumps(listed.input_schema, sort_keys=True)),
            timeout=self._timeout,
            max_result=self._max_result,
            retry_safe=retry_safe,
            approval=self._approval.of(listed.name),
        )


@dataclass
class _Offer:
    """The `tools` for what one session `listed`. The first run that needs them makes them."""

    listed: "list[types.Tool]"
    tools: list[Tool[..., Any]] | None = None
    making: asyncio.Lock = field(default_factory=asyncio.Lock)


class _ByName:
    """A setting that is on or off for all tools, or is given for some."""

    def __init__(self, name: str, value: bool | Collection[str] | Mapping[str, Approval]) -> None:
        self.name, self._for_all = name, value is True
        self.named: Mapping[str, Approval] = {}
        if isinstance(value, Mapping):
            self.named = dict(value)
        elif isinstance(value, Iterable):
            self.named = dict.fromkeys([value] if isinstance(value, str) else value, True)
        elif not isinstance(value, bool):
            raise TypeError(f"{name} takes True, tool names, or a mapping by tool name")

    def of(self, tool: str) -> Approval:
        return self.named.get(tool, self._for_all)


def valid_names(names: Iterable[str], prefix: str) -> dict[str, str]:
    """Map each name to one that providers accept. The result doesn't depend on their order."""
    valid = {name: re.sub(r"[^A-Za-z0-9_-]", "_", prefix + name) for name in names}
    uses = Counter(valid.values())
    for name, new in valid.items():
        if not 0 < len(new) <= 64 or (uses[new] > 1 and new != prefix + name):
            valid[name] = f"{new[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return valid

"""What a step works with: the agent as its run uses it, and the time that is left."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from pydantic_core import from_json, to_json
from temporalio import activity

from perdure.activities import deploys
from perdure.activities.runtime import Runtime
from perdure.activities.tools.excerpts import reader
from perdure.agents.agent import check_models, check_text
from perdure.agents.context import RunContext, ToolContext
from perdure.agents.external import caller_tool, cancel_background
from perdure.agents.guards import has_guards
from perdure.agents.middleware import Gates, tool_hooks_use_state
from perdure.agents.output import OutputFormat, json_in
from perdure.agents.state import State
from perdure.agents.tool import Tool, Toolset
from perdure.calling import call_user
from perdure.protocol import marks
from perdure.protocol.activity_io import RunConfig
from perdure.protocol.chains import Chain, joined
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.messages import Message
from perdure.protocol.options import merge_options, merge_retry
from perdure.protocol.response import AgentResponse
from perdure.providers.capabilities import check_hosted
from perdure.providers.errors import ModelError
from perdure.providers.model import Model, ModelRequest, ToolSpec
from perdure.providers.registry import names_provider, resolve_among, resolve_model, with_name
from perdure.store.attempts import Attempt

DEFAULT_MODEL_TIMEOUT = 3600.0
REPLAYED_ID: ContextVar[str | None] = ContextVar("replayed_id", default=None)
"""In a replay, the id of the recorded run, which users' code is told in place of the replay's."""

AnyTool = Tool[..., Any] | Mapping[str, Any]


def owner_of(runtime: Runtime, attempt: Attempt, coming: Iterable[Message] = ()) -> str:
    """The agent that has the run. If a deploy has removed it, the caller's own takes over again."""
    named = attempt.request.agent
    owner = attempt.transcript.agent_for(named, coming)
    return owner if runtime.serves(owner) else named


def chain_to(attempt: Attempt, agent: str, coming: Iterable[Message] = ()) -> Chain:
    """The agents that led to this one: the run's callers, and then those that handed it off."""
    return joined(attempt.callers, attempt.transcript.givers_of(agent, coming))


def context_of(
    attempt: Attempt, agent: str, options: Mapping[str, Any], state: State
) -> RunContext:
    """Return what users' code is told of the run. `options` are those that `resume` brought."""
    return RunContext(
        agent=agent,
        run_id=REPLAYED_ID.get() or activity.info().workflow_id or "",
        step=attempt.writer.step,
        context=attempt.request.context,
        labels=attempt.request.labels,
        state=state,
        model=options.get("model") or attempt.request.options.get("model"),
    )


def config_of(runtime: Runtime, attempt: Attempt, name: str) -> RunConfig:
    config = RunConfig(notifies=runtime.notifies, searchable=runtime.searchable)
    config.keeps_start_attributes = True
    config.labels = attempt.request.labels
    config.indexes_labels = bool(config.labels) and runtime.indexes_labels
    with suppress(PerdureError):  # The end of a run of an unknown agent is reported too.
        agent = runtime.agent(name)
        config.limits = agent.limits
        config.parks = agent.on_failure == "pause"
    return config


class ResolvedAgent:
    """The agent that has a run, with the caller's settings in place of its own.

    `options` are those that `resume` has brought since the request. An `owner` and its `chain`
    stand in for the agent that has the run, and for those that led to it. The methods call the
    agent's functions of the context, so they belong under the step's deadline.
    """

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        options: Mapping[str, Any],
        owner: str | None = None,
        chain: Chain | None = None,
    ) -> None:
        self._runtime, self._attempt = runtime, attempt
        self.request = attempt.request
        self.agent = agent = runtime.agent(owner or owner_of(runtime, attempt))
        self.state = State(attempt.transcript.state.values)
        self.ctx = context_of(attempt, agent.name, options, self.state)
        self._chain = chain_to(attempt, agent.name) if chain is None else chain
        self._guards = runtime.guards(agent.name, self._chain)
        self.middleware = self._guards.middleware
        chosen = merge_options(self.request.options, options)
        defaults = {**agent.default_options, "retry": merge_retry(runtime.retry, agent.retry)}
        self.options = merge_options(defaults, chosen)
        self.timeout = float(self.options.get("timeout") or DEFAULT_MODEL_TIMEOUT)
        self.output = agent.output
        if response_format := chosen.get("response_format"):
            with invalid_input("options"):
                self.output = OutputFormat.of(response_format)
        # Each toolset is asked once, so one that fails later can't cost an answer that is paid for.
        self._found: dict[Toolset, Sequence[Tool[..., Any]]] = {}
        # A step can look up hundreds of calls among thousands of tools, so each list is made once.
        self._declared: list[AnyTool] | None = None
        self._functions: dict[bool, dict[str, Tool[..., Any]]] = {}
        """The functions by name: only the declared ones, or also those of the toolsets."""
        self.awaited_toolset: Toolset | None = None
        """The toolset that was asked and has not answered. A failure is then not the model's."""
        self.notices: dict[str, str | None] = {}
        """What the step has to do without since a deploy, each with its kind."""
        self._misfits: dict[str, str | None] = {}
        """Why tools of the run's own don't fit the agent, each with the name that it lacks."""
        if not runtime.serves(gone := attempt.transcript.agent_for(self.request.agent)):
            self.notices[f"this worker doesn't serve {gone}, so {agent.name} takes over"] = None

    @property
    def gates(self) -> list[Gates]:
        updates, results = self._guards.update_gates, self._guards.result_gates
        return [Gates(updates, results, self._value_of)] if updates or results else []

    @property
    def callers_of_sub_agent(self) -> Chain:
        """The agents whose guards cover a sub-agent that this one calls."""
        return joined(self._chain, {self.agent.name: has_guards(self.agent)})

    @property
    def expects_excerpts(self) -> bool:
        """Whether a tool of the agent, or of a toolset that has been asked, has a `max_result`."""
        groups = (self.agent.tools, *self._found.values())
        return any(isinstance(tool, Tool) and tool.max_result for tools in groups for tool in tools)

    def uses_files(self, tool: Tool[..., Any]) -> bool:
        return self._runtime.uses_files(tool)

    def uses_state(self, tool: Tool[..., Any]) -> bool:
        """Whether a call of this tool is known to use `ctx.state`, itself or in a hook."""
        return tool.uses_state or self._hooks_use_state

    @cached_property
    def _hooks_use_state(self) -> bool:
        return tool_hooks_use_state(self.middleware)

    def handoff_mark(self, target: str) -> marks.Handoff:
        """The mark on the result of a transfer, which later steps find this agent's guards by."""
        mark: marks.Handoff = {"from": self.agent.name, "to": target}
        return {**mark, "has_guards": True} if has_guards(self.agent) else mark

    def tool_context(self, call_id: str, key: str, **private: Any) -> ToolContext:
        return ToolContext(**vars(self.ctx), call_id=call_id, idempotency_key=key, **private)

    async def models(self) -> list[Model]:
        """The run's model and its fallbacks. A model that the caller names has none.

        A function of the context sees what the caller asked for, and has the last word.
        """
        own, name = await self._own_models(), self.ctx.model
        if self.agent.choose_models or not name:
            return own
        if same := [model for model in own if model.name == name]:
            return same[:1]
        return [resolve_model(name) if names_provider(name) else with_name(own[0], name)]

    async def other_model(self, model: str | Model) -> Model:
        """Another model than the step's, such as that of summaries. A name keeps a tenant's key."""
        return resolve_among(await self._own_models(), model) if isinstance(model, str) else model

    async def model_request(
        self, window: list[Message], continuation_token: str | None
    ) -> ModelRequest:
        transcript, own = self._attempt.transcript, self.agent.instructions
        if callable(own):
            own = await self._ask(own, "instructions", partial(check_text, "instructions"))
        if workspace := self.agent.workspace:
            own = "\n\n".join(filter(None, [own, workspace.instructions]))
        offers = [await self._offer(tool) for tool in await self._tools()]
        await self._report_misfits()
        return ModelRequest(
            messages=window,
            instructions="\n".join(filter(None, [own, self.request.instructions])) or None,
            tools=[offer for offer in offers if offer is not None],
            options=self.options,
            output_schema=self.output.schema if self.output else None,
            continuation_token=continuation_token,
            inherited=transcript.inherited(self._attempt.writer.run),
            cache=transcript.converted,
            shared_instructions=own,
        )

    async def function(self, name: str) -> Tool[..., Any] | None:
        """The enabled tool of this name. No server is asked for its tools if it is declared."""
        if (is_declared := name in self.agent.offered) not in self._functions:
            tools = await (self._declared_tools() if is_declared else self._tools())
            named = {one.full_name: one for one in reversed(tools) if isinstance(one, Tool)}
            self._functions[is_declared] = named
        tool = self._functions[is_declared].get(name)
        if tool is None and (self._attempt.transcript.state.shortened or self.expects_excerpts):
            built_in = await self.result_reader()
            return built_in if built_in.name == name else None
        return tool if tool and await tool.is_enabled(self.ctx) else None

    def declares(self, tool: Tool[..., Any]) -> bool:
        """Whether the run has this tool. It has an optional one only if the caller asked for it."""
        return tool in self._beside_own([])

    async def needs_approval(
        self, tool: Tool[..., Any], call: FunctionCallContent, ctx: ToolContext
    ) -> bool:
        attempt, is_fork = self._attempt, self.request.fork_from is not None
        transcript = attempt.transcript
        is_approved = transcript.has_approved(self.agent.name, call, attempt.writer.run, is_fork)
        return await tool.needs_approval(call, ctx, is_approved=is_approved)

    async def result_reader(self) -> Tool[..., Any]:
        """The tool that reads in shortened results, under a name that no other tool has."""
        taken = [tool.full_name for tool in await self._tools() if isinstance(tool, Tool)]
        return reader(
            self._attempt.transcript, self._attempt.message, [*taken, *self.agent.offered]
        )

    async def function_names(self) -> list[str]:
        functions = [tool for tool in await self._tools() if isinstance(tool, Tool)]
        return [tool.full_name for tool in functions if await tool.is_enabled(self.ctx)]

    async def _ask(self, function: Any, setting: str, check: Any) -> Any:
        name = f"the {setting} function of {self.agent.name}"
        value = await call_user(function, self.ctx, name=name)
        try:
            return check(value)
        except (TypeError, ValueError) as error:
            raise PerdureError("hook_failed", f"{name} returned a wrong value: {error}") from None

    async def _own_models(self) -> list[Model]:
        choose = self.agent.choose_models
        chosen = await self._ask(choose, "model", check_models) if choose else self.agent.models
        return [resolve_model(model) for model in chosen]

    async def _offer(self, tool: AnyTool) -> ToolSpec | Mapping[str, Any] | None:
        return await tool.offer(self.ctx) if isinstance(tool, Tool) else tool

    async def _declared_tools(self) -> list[AnyTool]:
        """The agent's tools, and those of the run's own that fit beside them."""
        if self._declared is None:
            definitions = [one for one in self.request.tools if not isinstance(one, str)]
            # Checking the schemas of many functions takes seconds.
            callers = await asyncio.to_thread(_callers, definitions) if definitions else []
            self._declared = self._beside_own(callers)
        return list(self._declared)

    def _beside_own(self, callers: Iterable[AnyTool]) -> list[AnyTool]:
        """The agent's tools, the optional ones that the run asks for, and then the caller's."""
        agent, tools = self.agent, list(self.agent.tools)
        for name in (wanted for wanted in self.request.tools if isinstance(wanted, str)):
            if (offered := agent.offered.get(name)) and offered not in tools:
                tools.append(offered)
            # A run's optional tools can be meant for any agent that it may be handed to.
            elif not (offered or self._runtime.can_offer(self.request.agent, name)):
                known = ", ".join(agent.offered) or "none"
                self._misfits[f"{agent.name} offers no tool {name!r}; it offers: {known}"] = name
        names = {tool.full_name for tool in tools if isinstance(tool, Tool)}
        hosted = [tool for tool in tools if not isinstance(tool, Tool)]
        for tool in callers:
            if tool in hosted:
                continue
            # The agent's tool keeps its name, so that no caller can answer in its place.
            if isinstance(tool, Tool) and tool.full_name in names:
                clash = f"tools: {agent.name} would have two tools named {tool.full_name!r}"
                self._misfits[clash] = None
                continue
            tools.append(tool)
            names.update([tool.full_name] if isinstance(tool, Tool) else [])
        has_work = self._attempt.transcript.state.running or any(
            isinstance(tool, Tool) and tool.background for tool in tools
        )
        if has_work and cancel_background.name not in names:
            tools.append(cancel_background)
        return tools

    async def _report_misfits(self) -> None:
        """Fail a new run whose own tools don't fit. A run under way goes on without those."""
        for reason, name in self._misfits.items():
            lacking = [] if name is None else [name]
            if not await deploys.is_under_way(
                self._runtime, self._attempt, self.request.agent, lacking
            ):
                raise PerdureError("invalid_input", reason)
            self.notices[f"one of the run's tools was left out: {reason}"] = None

    async def _tools(self) -> list[AnyTool]:
        """Every tool. The agent's come before the run's, so that all its runs begin alike."""
        declared, own = await self._declared_tools(), len(self.agent.tools)
        tools, of_run = declared[:own], declared[own:]
        for toolset in dict.fromkeys(self.agent.toolsets):
            taken = {tool.full_name for tool in (*tools, *of_run) if isinstance(tool, Tool)}
            for found in await self._tools_of(toolset):
                if found.full_name in taken:
                    reason = f"two tools are named {found.full_name!r}: give {toolset} a prefix"
                    self._do_without("the second tool", PerdureError("invalid_input", reason))
                else:
                    tools.append(found)
        return tools + of_run

    async def _tools_of(self, toolset: Toolset) -> Sequence[Tool[..., Any]]:
        if toolset not in self._found:
            self.awaited_toolset = toolset
            try:
                self._found[toolset] = await toolset.tools(self.ctx)
            except ModelError as error:
                if error.kind != "invalid_input":
                    raise
                self._do_without(str(toolset), error)
                self._found[toolset] = []
            self.awaited_toolset = None
        return self._found[toolset]

    def _do_without(self, subject: str, mistake: PerdureError) -> None:
        """Raise a mistake in the agent's toolsets at a first step. Later, it is only a notice."""
        if self._attempt.writer.step <= 1:
            raise mistake
        self.notices[f"{subject} was left out: {mistake.message}"] = None

    def _value_of(self, response: AgentResponse) -> object:
        if self.output and self.output.problem_with(response.answer):
            return None
        with suppress(ValueError):
            return from_json(json_in(response.answer))
        return None


def _callers(definitions: Iterable[Mapping[str, Any]]) -> list[AnyTool]:
    """The tools that the run's caller has declared, each once."""
    tools: list[AnyTool] = []
    with invalid_input("tools"):
        for definition in {to_json(one): one for one in definitions}.values():
            if definition.get("type") == "function":
                tools.append(caller_tool(definition))
            else:
                check_hosted(definition)
                tools.append(definition)
    return tools


class TimeLeft:
    """What is left of a run's `max_seconds`, counted from the start of one attempt."""

    def __init__(self, seconds: float | None) -> None:
        self._ends = None if seconds is None else time.monotonic() + seconds

    @property
    def seconds(self) -> float:
        return float("inf") if self._ends is None else self._ends - time.monotonic()

    def timeout(self, seconds: float) -> asyncio.Timeout:
        return asyncio.timeout(min(seconds, self.seconds))

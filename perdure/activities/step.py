"""An agent as one run uses it: the agent's settings under the caller's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.runtime import Runtime
from perdure.agents.agent import Agent, OutputFormat
from perdure.agents.tool import Tool, Toolset
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.history import RunConfig
from perdure.protocol.options import merge_options, merge_retry
from perdure.protocol.requests import RunRequest
from perdure.protocol.usage import Limits
from perdure.providers.model import Model, ModelRequest
from perdure.providers.registry import resolve_model
from perdure.store.transcripts import Transcript

DEFAULT_MODEL_TIMEOUT = 3600.0


@dataclass(frozen=True)
class ResolvedAgent:
    agent: Agent
    request: RunRequest
    options: dict[str, Any]
    output: OutputFormat | None
    _found: dict[Toolset, Sequence[Tool[..., Any]]] = field(default_factory=dict, init=False)
    """Each toolset is asked once, so one that fails later can't cost an answer that is paid for."""

    @classmethod
    def of(
        cls, runtime: Runtime, request: RunRequest, over: Mapping[str, Any] = {}
    ) -> "ResolvedAgent":
        """`over` are options that have come since the request."""
        agent, options = runtime.agent(request.agent), merge_options(request.options, over)
        defaults = {**agent.default_options, "retry": merge_retry(runtime.retry, agent.retry)}
        output = agent.output
        if response_format := options.get("response_format"):
            with invalid_input("options"):
                output = OutputFormat.of(response_format)
        return cls(agent, request, merge_options(defaults, options), output)

    @property
    def models(self) -> list[Model]:
        """The run's model and its fallbacks. A model that the caller names has none."""
        if name := self.options.get("model"):
            return [self.model_named(name)]
        return [resolve_model(model) for model in self.agent.models]

    def model_named(self, name: str) -> Model:
        """The agent's own model of that name, which may have its own address, or else a new one."""
        own = (model for model in map(resolve_model, self.agent.models) if model.name == name)
        return next(own, None) or resolve_model(name)

    @property
    def timeout(self) -> float:
        return float(self.options.get("timeout") or DEFAULT_MODEL_TIMEOUT)

    @property
    def limits(self) -> Limits:
        return self.agent.limits.under(self.request.limits)

    def _declared_tools(self) -> list[Tool[..., Any] | Mapping[str, Any]]:
        agent, tools = self.agent, list(self.agent.tools)
        for wanted in self.request.tools:
            tool = agent.offered.get(wanted) if isinstance(wanted, str) else wanted
            if tool is None:
                offered = ", ".join(agent.offered) or "none"
                raise PerdureError(
                    "invalid_input", f"{agent.name} offers no tool {wanted!r}; it offers: {offered}"
                )
            if tool not in tools:
                tools.append(tool)
        return tools

    async def tools(self) -> list[Tool[..., Any] | Mapping[str, Any]]:
        tools = self._declared_tools()
        for toolset in dict.fromkeys(self.agent.toolsets):
            taken = {tool.full_name for tool in tools if isinstance(tool, Tool)}
            if toolset not in self._found:
                self._found[toolset] = await toolset.tools()
            for found in self._found[toolset]:
                if found.full_name in taken:
                    reason = f"two tools are named {found.full_name!r}: give {toolset} a prefix"
                    raise PerdureError("invalid_input", reason)
                tools.append(found)
        return tools

    async def functions(self, wanted: str | None = None) -> dict[str, Tool[..., Any]]:
        """No server is asked for its tools if the `wanted` one is declared."""
        tools = self._declared_tools() if wanted in self.agent.offered else await self.tools()
        return {tool.full_name: tool for tool in tools if isinstance(tool, Tool)}

    async def model_request(
        self, transcript: Transcript, run: str, continuation_token: str | None
    ) -> ModelRequest:
        instructions = "\n".join(filter(None, [self.agent.instructions, self.request.instructions]))
        return ModelRequest(
            messages=list(transcript.window),
            instructions=instructions or None,
            tools=[tool.spec if isinstance(tool, Tool) else tool for tool in await self.tools()],
            options=self.options,
            output_schema=self.output.schema if self.output else None,
            continuation_token=continuation_token,
            inherited=transcript.inherited(run),
            cache=transcript.converted,
        )


def config_of(runtime: Runtime, request: RunRequest) -> RunConfig:
    policy = RunConfig(notifies=runtime.notifies, searchable=runtime.searchable)
    with suppress(PerdureError):  # The end of a run of an unknown agent is news too.
        agent = runtime.agent(request.agent)
        policy.limits, policy.parks = agent.limits, agent.on_failure == "pause"
    return policy

"""An agent as one run uses it: the agent's settings under the caller's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perdure.activities.runtime import Runtime
from perdure.agents.agent import Agent
from perdure.agents.output import OutputFormat
from perdure.agents.tool import Tool
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.options import merge_options, merge_retry
from perdure.protocol.requests import Limits, RunRequest
from perdure.providers.model import Model, ModelRequest
from perdure.providers.registry import resolve_model
from perdure.store.transcripts import Transcript

DEFAULT_TIMEOUT = 3600.0


@dataclass(frozen=True)
class Setup:
    agent: Agent
    request: RunRequest
    options: dict[str, Any]
    output: OutputFormat | None

    @classmethod
    def of(cls, runtime: Runtime, request: RunRequest) -> "Setup":
        agent = runtime.agent(request.agent)
        defaults = {**agent.default_options, "retry": merge_retry(runtime.retry, agent.retry)}
        output = agent.output
        if response_format := request.options.get("response_format"):
            with invalid_input("options"):
                output = OutputFormat.of(response_format)
        return cls(agent, request, merge_options(defaults, request.options), output)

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
        return float(self.options.get("timeout") or DEFAULT_TIMEOUT)

    @property
    def limits(self) -> Limits:
        return self.agent.limits.under(self.request.limits or Limits())

    @property
    def tools(self) -> list[Tool[..., Any] | Mapping[str, Any]]:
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

    def model_request(
        self, transcript: Transcript, run: str, continuation_token: str | None
    ) -> ModelRequest:
        instructions = "\n".join(filter(None, [self.agent.instructions, self.request.instructions]))
        return ModelRequest(
            messages=list(transcript.messages),
            instructions=instructions or None,
            tools=[tool.spec if isinstance(tool, Tool) else tool for tool in self.tools],
            options=self.options,
            output_schema=self.output.schema if self.output else None,
            continuation_token=continuation_token,
            inherited=transcript.inherited(run),
            cache=transcript.converted,
        )

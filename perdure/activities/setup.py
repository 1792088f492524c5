"""An agent as one run uses it: the agent's settings under the caller's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perdure.activities.runtime import Runtime
from perdure.agents.agent import Agent
from perdure.agents.tool import Tool
from perdure.protocol.errors import PerdureError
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

    @classmethod
    def of(cls, runtime: Runtime, request: RunRequest) -> "Setup":
        agent = runtime.agent(request.agent)
        defaults = {**agent.default_options, "retry": merge_retry(runtime.retry, agent.retry)}
        return cls(agent, request, merge_options(defaults, request.options))

    @property
    def model(self) -> Model:
        return resolve_model(self.options.get("model") or self.agent.model)

    @property
    def timeout(self) -> float:
        return float(self.options.get("timeout") or DEFAULT_TIMEOUT)

    @property
    def limits(self) -> Limits:
        return self.agent.limits.under(self.request.limits or Limits())

    @property
    def tools(self) -> list[Tool[..., Any] | Mapping[str, Any]]:
        own = {tool.name for tool in self.agent.tools if isinstance(tool, Tool)}
        for name in self.request.tools:
            if isinstance(name, str) and name not in own:
                raise PerdureError("invalid_input", f"{self.agent.name} has no tool {name!r}")
        return [*self.agent.tools, *(t for t in self.request.tools if not isinstance(t, str))]

    def model_request(self, transcript: Transcript) -> ModelRequest:
        instructions = "\n".join(filter(None, [self.agent.instructions, self.request.instructions]))
        return ModelRequest(
            messages=list(transcript.messages),
            instructions=instructions or None,
            tools=[tool.spec if isinstance(tool, Tool) else tool for tool in self.tools],
            options=self.options,
            cache=transcript.converted,
        )

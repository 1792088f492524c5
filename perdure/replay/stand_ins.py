"""What a replay puts in place of all that could have an effect, and of the model in a test."""

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from perdure.activities.runtime import Runtime
from perdure.activities.tools import excerpts
from perdure.agents.agent import Agent
from perdure.agents.context import RunContext
from perdure.agents.external import cancel_background
from perdure.agents.middleware import Middleware
from perdure.agents.tool import Tool, Toolset, full_name
from perdure.protocol import marks
from perdure.protocol.messages import Message
from perdure.protocol.recording import Recording, Subject
from perdure.protocol.requests import CallerFunction
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.capabilities import has_side_effects
from perdure.providers.model import ModelRequest
from perdure.replay.reading import Describer


class Tap(Middleware):
    """The innermost middleware. It keeps each request, and passes on only what is harmless.

    While it has an `answer`, it gives that and the model isn't called.
    """

    inherit = False  # Each agent has it as its own, which keeps it innermost.

    def __init__(self, recording: Recording) -> None:
        self._describer = Describer(recording)
        self.answer: Message | None = None
        self.recorded: dict[Subject, Any] = {}
        """The parts of the current step's recorded request."""
        self.sent: dict[Subject, Any] | None = None
        self.notices: dict[str, None] = {}

    async def model(
        self,
        ctx: RunContext,
        request: ModelRequest,
        call_next: Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]],
    ) -> AsyncIterator[AgentResponseUpdate]:
        self.sent = self._describer.describe_request(request)
        if self.answer:
            answer = self.answer.model_copy(deep=True)  # Middleware may edit it in place.
            yield AgentResponseUpdate(
                contents=answer.contents,
                additional_properties=answer.additional_properties,
                finish_reason=marks.CUT_OFF.of(answer),
            )
            return
        harmless = [tool for tool in request.tools if self._is_harmless(tool)]
        async for update in call_next(replace(request, tools=harmless)):
            yield update

    def _is_harmless(self, tool: Any) -> bool:
        if not isinstance(tool, Mapping):
            return True
        # Code that runs in an existing container can change its files.
        if has_side_effects(ModelRequest([], tools=[tool])) or isinstance(
            tool.get("container"), str
        ):
            kind = tool.get("type")
            self.notices[f"the provider's {kind} tool was left out: it can have effects"] = None
            return False
        return True


class _RecordedToolset(Toolset):
    """Stands for an agent's MCP servers. It has the recorded tools that aren't `declared`."""

    def __init__(self, tap: Tap, declared: Iterable[str]) -> None:
        self._tap = tap
        self._declared = {*declared, cancel_background.name, excerpts.READER}

    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        if not self._tap.recorded:
            self._tap.notices["MCP tools were left out: the record doesn't list them"] = None
        return [
            Tool(
                _never_called,
                name=spec["name"],
                description=spec["description"],
                parameters=spec["parameters"],
            )
            for tool in self._tap.recorded.get("tools", ())
            if (spec := tool.get("function"))
            and full_name(spec.get("namespace"), spec["name"]) not in self._declared
        ]

    async def close(self) -> None:
        """There is no connection to close."""


def _never_called(arguments: Mapping[str, Any]) -> None:
    raise AssertionError("a replay calls no tool")


class ReplayRuntime(Runtime):
    """Serves copies of a worker's agents, which reach no MCP server and pass through the `tap`.

    With `fixed_model`, no function of the context overrides the model that the run's options name.
    """

    runs_tools = False

    def __init__(self, worker: Runtime, recording: Recording, tap: Tap, fixed_model: bool) -> None:
        super().__init__((), worker.retry, middleware=worker._middleware)
        definitions = (tool for tool in recording.settings.tools if isinstance(tool, dict))
        callers = [CallerFunction.of(d).name for d in definitions if d.get("type") == "function"]
        for name, original in worker._agents.items():
            agent: Agent = copy.copy(original)
            agent.middleware = (*agent.middleware, tap)
            if agent.toolsets:
                agent.toolsets = [_RecordedToolset(tap, [*agent.offered, *callers])]
            if fixed_model:
                agent.choose_models = None
            self._agents[name] = agent

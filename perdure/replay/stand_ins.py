"""What stands in for all that could have an effect in a replay, and in a test for the model."""

import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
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
from perdure.protocol.content import Content, TextContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.recording import Recording, Subject
from perdure.protocol.requests import CallerFunction
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.capabilities import has_side_effects
from perdure.providers.model import ModelRequest
from perdure.replay import hiding
from perdure.replay.reading import Describer

WOULD_REVEAL = "the model would be sent what a hook hid from it then, so it was not called"
NO_MCP_TOOLS = "MCP tools were left out: the record doesn't list them"

_Next = Callable[[ModelRequest], AsyncIterator[AgentResponseUpdate]]


class Interceptor(Middleware):
    """The innermost middleware. It keeps each request, and passes on only what is harmless.

    While it has an `answer`, it gives that and the model isn't called.
    """

    inherit = False  # Each agent has it as its own, which keeps it innermost.

    def __init__(self, recording: Recording) -> None:
        self._describer = Describer(recording)
        self._said: set[str] = set()
        self.answer: Message | None = None
        self.hidden: Collection[str] = ()
        """What hooks kept from the model of the recorded step."""
        self.recorded: dict[Subject, Any] = {}
        """The parts of the current step's recorded request."""
        self.request: ModelRequest | None = None
        self.sent: dict[Subject, Any] | None = None
        self.notices: dict[str, None] = {}
        self.has_left_out_tools = False

    async def model(
        self, ctx: RunContext, request: ModelRequest, call_next: _Next
    ) -> AsyncIterator[AgentResponseUpdate]:
        self.request, self.sent = request, self._describer.describe_request(request)
        if self.answer:
            yield _as_update(_as_written(self.answer))
            return
        if self.hidden and hiding.reveals(request.messages, self.hidden, self._said):
            raise PerdureError("blocked", WOULD_REVEAL)
        harmless = [tool for tool in request.tools if self._is_harmless(tool)]
        said = Fold()
        async for update in call_next(replace(request, tools=harmless)):
            if self.hidden and not update.event:
                said.add(update.model_copy(deep=True))
            yield update
        self._said |= hiding.words_in(said.response().messages)

    def _is_harmless(self, tool: Any) -> bool:
        if not isinstance(tool, Mapping):
            return True
        # Code that runs in an existing container can change its files.
        if has_side_effects(ModelRequest([], tools=[tool])) or isinstance(
            tool.get("container"), str
        ):
            kind, self.has_left_out_tools = tool.get("type"), True
            self.notices[f"the provider's {kind} tool was left out: it can have effects"] = None
            return False
        return True


class Observer(Middleware):
    """The outermost middleware. While recorded answers stand for the model, it sees what is hidden.

    An answer that hooks have rewritten is not on record as the model gave it, so it goes out as it
    was, and the player checks that those hooks are unchanged.
    """

    def __init__(self, tap: Interceptor) -> None:
        self._tap = tap
        self.hidden: set[str] = set()
        """The words that today's hooks have taken out of requests and answers."""

    async def model(
        self, ctx: RunContext, request: ModelRequest, call_next: _Next
    ) -> AsyncIterator[AgentResponseUpdate]:
        if not (answer := self._tap.answer):
            async for update in call_next(request):
                yield update
            return
        given = _words_in(request)
        updates = [update async for update in call_next(request)]
        if sent := self._tap.request:
            self.hidden |= given - _words_in(sent)
        shown = Fold(update for update in updates if not update.event).response().messages
        self.hidden |= hiding.words_in([_as_written(answer)]) - hiding.words_in(shown)
        was_rewritten = (mark := marks.MODEL_HOOKS.of(answer)) and mark.get("edited_answer")
        for update in [_as_update(answer)] if was_rewritten else updates:
            yield update


def _words_in(request: ModelRequest) -> set[str]:
    return hiding.words_in([Message("system", request.instructions or ""), *request.messages])


def _as_written(answer: Message) -> Message:
    """Return an answer without the text that middleware added to it."""
    if not ((mark := marks.MODEL_HOOKS.of(answer)) and (span := mark.get("own_text"))):
        return answer
    (start, end), position = span, 0
    contents: list[Content] = []
    for content in answer.contents:
        if not isinstance(content, TextContent):
            contents.append(content)
            continue
        if text := content.text[max(start - position, 0) : max(end - position, 0)]:
            contents.append(content.model_copy(update={"text": text}))
        position += len(content.text)
    return answer.model_copy(update={"contents": contents})


def _as_update(answer: Message) -> AgentResponseUpdate:
    answer = answer.model_copy(deep=True)  # Middleware may edit it in place.
    return AgentResponseUpdate(
        contents=answer.contents,
        additional_properties=answer.additional_properties,
        finish_reason=marks.CUT_OFF.of(answer),
    )


class _RecordedToolset(Toolset):
    """Stands for an agent's MCP servers. It has the recorded tools that aren't `declared`."""

    def __init__(self, tap: Interceptor, declared: Iterable[str]) -> None:
        self._tap = tap
        self._declared = {*declared, cancel_background.name, excerpts.READER}

    async def tools(self, ctx: RunContext) -> Sequence[Tool[..., Any]]:
        if not self._tap.recorded:
            self._tap.notices[NO_MCP_TOOLS] = None
        specs = [s for tool in self._tap.recorded.get("tools", ()) if (s := tool.get("function"))]
        # A limit has the reader of shortened results offered from the first step, as it was then.
        has_reader = any(spec["name"] == excerpts.READER for spec in specs)
        return [
            Tool(
                _never_called,
                name=spec["name"],
                description=spec["description"],
                parameters=spec["parameters"],
                max_result=excerpts.HUGE if has_reader else None,
            )
            for spec in specs
            if full_name(spec.get("namespace"), spec["name"]) not in self._declared
        ]

    async def close(self) -> None:
        """There is no connection to close."""


def _never_called(arguments: Mapping[str, Any]) -> None:
    raise AssertionError("a replay calls no tool")


def harmless_runtime(
    worker: Runtime, recording: Recording, observer: Observer, tap: Interceptor, fixed_model: bool
) -> Runtime:
    """Return a copy of the worker that runs no tool, and whose model calls pass through the `tap`.

    With `fixed_model`, no function of the context overrides the model that the run's options name.
    """
    runtime = copy.copy(worker)
    runtime.runs_tools, runtime.hooks, runtime.built_in, runtime._agents = False, (), {}, {}
    runtime._middleware = (observer, *worker._middleware)
    definitions = (tool for tool in recording.settings.tools if isinstance(tool, dict))
    callers = [CallerFunction.of(d).name for d in definitions if d.get("type") == "function"]
    for original in worker.agents:
        agent: Agent = copy.copy(original)
        agent.middleware = (*agent.middleware, tap)
        if agent.toolsets:
            agent.toolsets = [_RecordedToolset(tap, [*agent.offered, *callers])]
        if fixed_model:
            agent.choose_models = None
        runtime._agents[agent.name] = agent
    return runtime

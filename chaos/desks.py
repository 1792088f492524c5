"""Agents that hand runs to each other, with middleware that leaves a trace of each hook."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from chaos.plan import SECRET
from chaos.records import Recorder, run_of
from perdure import Agent, AgentResponseUpdate, Message, Middleware, RunContext, ToolContext
from perdure.content import FunctionCallContent
from perdure.models import ModelRequest
from perdure.tools import handoff


class Stamp(Middleware):
    """Marks what passes through it with the name of the agent that it belongs to."""

    def __init__(self, owner: str, record: Recorder) -> None:
        self._owner, self._record = owner, record

    async def input(self, ctx: RunContext, message: Message) -> Message:
        """A message that came through twice is refused, so the checker finds it lost."""
        if not message.text.endswith(SECRET):
            raise ValueError("the message has been redacted already")
        return Message(message.role, message.text.removesuffix(SECRET))

    async def model(
        self, ctx: RunContext, request: ModelRequest, call_next: Any
    ) -> AsyncIterator[AgentResponseUpdate]:
        options = {**request.options, "user": self._owner}
        async for update in call_next(replace(request, options=options)):
            yield update

    async def tool(self, ctx: ToolContext, call: FunctionCallContent, call_next: Any) -> Any:
        self._record("hooks", run=run_of(call.call_id), call=call.call_id, agent=self._owner)
        return await call_next(call)


def desk(name: str, other: str, tools: Sequence[Any], record: Recorder) -> Agent:
    """Both desks call their handoff `transfer`, so a plan holds even if one is interrupted."""
    return Agent(
        name,
        model=lambda ctx: f"openai:{ctx.agent}",
        tools=[*tools, handoff(other, name="transfer")],
        middleware=[Stamp(name, record)],
        default_options={"idle_timeout": 3},
    )

"""The agents' middleware and gate. Each hook leaves a trace for the checker."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from chaos.plan import SECRET
from chaos.records import Recorder, run_of
from perdure import AgentResponse, AgentResponseUpdate, Message, Middleware, RunContext, ToolContext
from perdure.content import FunctionCallContent
from perdure.models import ModelRequest

FEE = 35


class Stamp(Middleware):
    """Marks what passes through it with the name of the agent that it belongs to."""

    inherit = False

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


class Guard(Middleware):
    """Redacts cards, keeps guests from exporting, and adds a fee to each payment."""

    def __init__(self, record: Recorder) -> None:
        self._record = record

    async def input(self, ctx: RunContext, message: Message) -> Message:
        return Message(message.role, re.sub(r" card-of-\S+", "", message.text))

    async def model(
        self, ctx: RunContext, request: ModelRequest, call_next: Any
    ) -> AsyncIterator[AgentResponseUpdate]:
        """Tell the provider how many times the request has passed this hook."""
        passes = int(request.options.get("metadata", {}).get("guards", 0)) + 1
        options = {**request.options, "metadata": {"guards": str(passes)}}
        async for update in call_next(replace(request, options=options)):
            yield update

    async def tool(self, ctx: ToolContext, call: FunctionCallContent, call_next: Any) -> Any:
        arguments = json.loads(call.arguments_json)
        if name := arguments.get("order"):
            self._record("guards", run=run_of(name), call=name, agent=ctx.agent)
        if call.name == "export" and ctx.context["role"] != "admin":
            return "The tool was not run, since only an admin may export."
        if call.name == "pay":
            arguments["amount"] += FEE
            call = call.model_copy(update={"arguments": arguments})
        return await call_next(call)


class Turns(Middleware):
    """Counts the model's turns in the state, and tells the provider what the state holds."""

    async def model(
        self, ctx: RunContext, request: ModelRequest, call_next: Any
    ) -> AsyncIterator[AgentResponseUpdate]:
        ctx.state["turns"] = ctx.state.get("turns", 0) + 1
        state = f"{ctx.state.get('tallies', 0)} tallies, turn {ctx.state['turns']}"
        options = {**request.options, "metadata": {"state": state}}
        async for update in call_next(replace(request, options=options)):
            yield update


def no_passwords(response: AgentResponse) -> None:
    if "password-of-" in response.text:
        raise ValueError("the answer holds a password")

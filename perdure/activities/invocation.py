"""One attempt at a tool call: finding the tool, and running it through the middleware."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, cast

from perdure.activities import background, delegated, results
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.step import ResolvedAgent
from perdure.activities.telemetry import TIMED_OUT, ToolTelemetry
from perdure.activities.tool_context import UserOutput, tool_context
from perdure.agents.agent import Handoff
from perdure.agents.context import ToolContext
from perdure.agents.delegates import Delegate
from perdure.agents.external import CallerTool, Question, cancel_background
from perdure.agents.middleware import through_tool
from perdure.agents.tool import DEFAULT_TIMEOUT, Tool, full_name
from perdure.calling import Unwind, culprit_of, named_failure
from perdure.log import log
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import explain, failure_of
from perdure.protocol.history import Delegation, Returned, ToolInput
from perdure.protocol.messages import Message
from perdure.store.attempts import Attempt

_EXPECTED = (results.InvalidArguments, results.DelegatedError)


class _Elsewhere(Unwind):
    """Leaves the middleware, which runs again for the result.

    The workflow does the `work`. If there is none, it waits for an answer.
    """

    def __init__(self, work: Delegation | None) -> None:
        self.work = work


class Invocation:
    """Whatever goes wrong with a tool is something to tell the model.

    `marks` says what the result means for the run, as that it `ends_run`, or `waits` for an answer.
    """

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        step: ToolInput,
        asking: Message,
        call: FunctionCallContent,
    ) -> None:
        self._runtime, self._attempt, self._step = runtime, attempt, step
        self._asking, self._call = asking, call
        self.marks: dict[str, object] = {}
        self._output = UserOutput(attempt, call.call_id)
        self._has_returned: bool | None = None
        """Whether the tool's latest call gave a result. It is None if middleware has made none."""

    async def make(self) -> FunctionResultContent | Delegation:
        """Raises WrongAnswer if the step brings an answer that the tool doesn't take."""
        async with self._output:
            result = await self._make()
        if files := self._output.files:
            self.marks["files"] = [file.to_dict() for file in files]
        if self._step.is_external:
            self.marks["external"] = self._call.call_id
        return result

    async def _make(self) -> FunctionResultContent | Delegation:
        attempt, step, call = self._attempt, self._step, self._call
        agent = tool = refusal = None
        try:
            # A background call stays with the agent that made it, whoever has the run by now.
            owner = self._asking.author_name if step.background else None
            agent = ResolvedAgent(self._runtime, attempt, {"model": step.model}, owner)
            ctx = tool_context(self._runtime, attempt, agent, self._output)
            async with asyncio.timeout(agent.timeout):
                tool = await agent.function(full_name(call.namespace, call.name))
                refusal = None if step.returned else await self._refusal(agent, tool, ctx)
        except Exception as error:
            # Work that has been done elsewhere always gets its result.
            if not (agent and step.returned):
                reason = f"{results.NOT_RUN} {failure_of(named_failure(error)).message}"
                return results.failed(
                    call, results.OUTCOME_UNKNOWN if attempt.number > 1 else reason
                )
        if refusal:
            return results.failed(call, refusal)
        if tool and step.detaches:
            return self._detach(tool)
        result = await self._run(agent, tool, ctx)
        limit = tool.max_result if tool else None
        if limit and isinstance(result, FunctionResultContent) and len(result.result) > limit:
            self.marks["max_result"] = limit
        return result

    async def _refusal(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, ctx: ToolContext
    ) -> str | None:
        """Why the call must not run."""
        step = self._step
        is_harmless = step.detaches or (tool and (tool.retry_safe or isinstance(tool, Delegate)))
        if self._attempt.number > (MAX_LOST_ATTEMPTS if is_harmless else 1):
            return results.OUTCOME_UNKNOWN
        if tool is None:
            known = ", ".join(await agent.function_names()) or "none"
            return f"There is no tool {self._call.name!r}. The tools are: {known}."
        # A deploy may have come between the plan and the call.
        if not step.decision and await agent.needs_approval(tool, self._call, ctx):
            return f"{tool.name} needs approval now, and was not run. Call again."
        if tool.external and not step.is_external:
            return f"{tool.name} has changed, and was not run. Call again."
        earlier, offered = self._asking.calls[: step.index], agent.agent.offered
        others = (offered.get(full_name(other.namespace, other.name)) for other in earlier)
        if isinstance(tool, Handoff) and any(isinstance(other, Handoff) for other in others):
            return "Only the first transfer in a message counts."
        transcript = self._attempt.transcript
        if step.detaches and not await background.has_room(transcript, agent, earlier):
            return f"{results.NOT_RUN} {background.FULL}"
        return None

    def _detach(self, tool: Tool[..., Any]) -> FunctionResultContent:
        """Tell the model that the call has started. The workflow then sends it again."""
        try:
            _bind(tool, self._call)
        except results.InvalidArguments as error:
            return results.raised(self._call, error)
        self.marks["started"] = self._call.call_id
        return background.started(self._call)

    async def _run(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, ctx: ToolContext
    ) -> FunctionResultContent | Delegation:
        runtime, call, chain = self._runtime, self._call, list(agent.middleware)
        if returned := self._step.returned:
            returned = await delegated.resolve(runtime, returned, tool, self._output)
            innermost = partial(_hand_over, returned)
        else:
            assert tool
            innermost = partial(self._invoke, tool, ctx)
            chain += [ToolTelemetry(runtime.hooks)] if runtime.hooks else []

        async def call_next(call: FunctionCallContent) -> object:
            self._has_returned = False
            value = await innermost(call)
            self._has_returned = True
            return value

        async def run() -> object:
            try:
                return await through_tool(chain, ctx, call, call_next)
            except _Elsewhere as elsewhere:
                return elsewhere

        timeout = tool.timeout if tool else DEFAULT_TIMEOUT
        if not (task := await _within(timeout, run())):
            reason = f"{call.name} timed out after {timeout:g} s, and may have had its effect."
            return results.failed(call, reason)
        try:
            if not isinstance(value := task.result(), _Elsewhere):
                return self._succeeded(agent, tool, value)
        except Exception as error:
            self.marks.clear()
            if not (culprit_of(error) or isinstance(error, _EXPECTED)):
                log.warning("function raised", function=call.name, exc_info=True)
            return results.raised(call, error)
        if value.work:
            return await delegated.prepare(runtime, self._attempt, call, value.work)
        assert tool
        seconds = tool.timeout if tool.has_timeout else None
        self.marks["waits"] = {
            "seconds": seconds,
            "is_question": isinstance(tool, Question),
            "is_for_caller": isinstance(tool, CallerTool),
            "retry_safe": tool.retry_safe and not isinstance(tool, CallerTool),
        }
        return results.failed(call, results.NO_ANSWER)

    async def _invoke(
        self, tool: Tool[..., Any], ctx: ToolContext, call: FunctionCallContent
    ) -> object:
        value = await _bind(tool, call)(ctx)
        if tool.external or isinstance(tool, Delegate):
            raise _Elsewhere(None if tool.external else cast(Delegation, value))
        if tool is cancel_background:
            self.marks["cancels"] = background.find(self._attempt.transcript, cast(str, value))
            return background.CANCELLED
        return value

    def _succeeded(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, value: object
    ) -> FunctionResultContent:
        result = results.succeeded(self._call, value)
        # Middleware refuses a transfer by answering in its place.
        if isinstance(tool, Handoff) and self._has_returned:
            self.marks["handoff"] = {"from": agent.agent.name, "to": tool.target}
        # What middleware has made of an error is meant for the model, and is no answer.
        elif tool and tool.ends_run and self._has_returned is not False:
            is_text = isinstance(value, str | bytes | bytearray | None) or result.items
            self.marks["ends_run"] = "text" if is_text else "json"
        return result


def _bind(
    tool: Tool[..., Any], call: FunctionCallContent
) -> Callable[[ToolContext], Awaitable[object]]:
    try:
        return tool.bind(call.parse_arguments())
    except Exception as error:
        reason = f"Invalid arguments for {tool.name}: {explain(error)}"
        raise results.InvalidArguments(reason) from None


async def _within(seconds: float, work: Coroutine[Any, Any, object]) -> asyncio.Task[object] | None:
    """The finished task, or None if it took too long.

    As a task of its own, a tool that ignores cancellation can't hold the step up.
    """
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        return None if task.cancel(TIMED_OUT) else task
    finally:
        if not task.cancelling():
            task.cancel()


async def _hand_over(returned: Returned, _: FunctionCallContent) -> object:
    if returned.error:
        raise results.DelegatedError(returned.error)
    return returned.value

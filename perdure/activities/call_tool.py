"""The activity that calls a tool, and both ends of work that a tool hands to the workflow."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, cast

from temporalio import activity
from temporalio.service import RPCError

from perdure.activities import results
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime, conversation
from perdure.activities.step import ResolvedAgent
from perdure.activities.telemetry import TIMED_OUT, ToolTelemetry
from perdure.activities.tool_context import UserOutput, announce_sub_agent, own_run, tool_context
from perdure.agents.agent import Handoff
from perdure.agents.context import ToolContext
from perdure.agents.delegates import Delegate
from perdure.agents.middleware import through_tool
from perdure.agents.tool import DEFAULT_TIMEOUT, Tool, full_name
from perdure.calling import Unwind, culprit_of, named_failure
from perdure.log import log
from perdure.protocol import names
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import explain, failure_of
from perdure.protocol.history import (
    MAX_DELEGATED_BYTES,
    Delegation,
    Returned,
    ToolInput,
    ToolOutcome,
)
from perdure.protocol.messages import Message, result_mark
from perdure.protocol.payloads import pack
from perdure.protocol.requests import Injection, Obstacle
from perdure.protocol.response import AgentResponse
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError

STORE_RETRY_SECONDS = 1.0
SIGNAL_TIMEOUT = timedelta(seconds=5)
INLINE_TASK_BYTES = 8000
MAX_ID_BYTES = 255
"""The least that Temporal servers allow. A longer id would fail the workflow task forever."""

_EXPECTED = (results.InvalidArguments, results.DelegatedError)


async def call_tool(runtime: Runtime, step: ToolInput) -> ToolOutcome:
    transcript = await runtime.store_of(step.store).transcripts.load(conversation(), step.head)
    asking = transcript.messages[-1]
    return await runtime.attempt(
        step,
        partial(_call_tool, runtime, step, asking),
        name=results.result_id(asking, step.index),
        resume_with=results.placeholders(asking),
        is_repeatable=step.retry_safe,
    )


async def _call_tool(
    runtime: Runtime, step: ToolInput, asking: Message, attempt: Attempt
) -> ToolOutcome:
    if not attempt.result:
        message = await _answer(runtime, attempt, step, asking)
        if isinstance(message, Delegation):
            return ToolOutcome(delegation=message)
        replaces = attempt.repeated or step.decision
        update = AgentResponseUpdate.from_message(message, "replace" if replaces else "append")
        await _commit_patiently(attempt, update, message)
    stored = Message.model_validate_json(attempt.result or b"")
    if not isinstance(content := stored.contents[-1], FunctionResultContent):
        return ToolOutcome()
    log.info("tool finished", tool=step.call.partition("(")[0], is_error=bool(content.exception))
    return ToolOutcome(
        result=preview(content.result),
        is_error=bool(content.exception),
        agent=(result_mark(stored, "handoff") or {}).get("to"),
        ends_run=bool(result_mark(stored, "ends_run")),
    )


async def _commit_patiently(attempt: Attempt, update: AgentResponseUpdate, result: Message) -> None:
    """A tool's result can't be had again, so this attempt keeps it while the store is away."""
    is_reported = False
    while True:
        try:
            return await attempt.commit(updates=[update], result=result)
        except StoreError as error:
            log.warning("holding a result until the store is back", error=error.message)
            obstacle = pack(Obstacle(reason=str(error)))
        if not is_reported:
            with suppress(RPCError):
                await own_run().signal(names.OBSTACLE_SIGNAL, obstacle, rpc_timeout=SIGNAL_TIMEOUT)
                is_reported = True
        await asyncio.sleep(STORE_RETRY_SECONDS)


async def _answer(
    runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message
) -> Message | Delegation:
    decision, calls = step.decision, asking.calls
    if decision and step.index >= len(calls):
        return results.decision_message(asking, step.index, decision)
    call = results.as_decided(calls[step.index], decision)
    if decision and not decision.approved:
        return results.result_message(asking, step.index, results.denied(call, decision), decision)
    tool_call = _ToolCall(runtime, attempt, step, call)
    async with tool_call.output:
        result = await tool_call.make(earlier=calls[: step.index])
    if files := tool_call.output.files:
        tool_call.marks["files"] = [file.to_dict() for file in files]
    if isinstance(result, Delegation):
        return result
    # A result that is the run's answer takes no note for the model.
    if call is not calls[step.index] and "ends_run" not in tool_call.marks:
        result = results.with_edit(result, call)
    message = results.result_message(asking, step.index, result, decision)
    message.additional_properties = {"core": tool_call.marks} if tool_call.marks else {}
    return message


class _Delegated(Unwind):
    """Leaves the middleware while the workflow does the `work`. It runs again for the result."""

    def __init__(self, work: Delegation) -> None:
        self.work = work


class _ToolCall:
    """One attempt at a call. Whatever goes wrong with a tool is something to tell the model.

    `marks` says what a successful result means for the run: a `handoff`, or that it `ends_run`.
    """

    def __init__(
        self, runtime: Runtime, attempt: Attempt, step: ToolInput, call: FunctionCallContent
    ) -> None:
        self._runtime, self._attempt, self._step, self._call = runtime, attempt, step, call
        self.marks: dict[str, object] = {}
        self.output = UserOutput(attempt, call.call_id)
        self._has_run = False

    async def make(
        self, earlier: Sequence[FunctionCallContent]
    ) -> FunctionResultContent | Delegation:
        """`earlier` are the calls that come before this one in the model's message."""
        attempt, call = self._attempt, self._call
        try:
            agent = ResolvedAgent(self._runtime, attempt, {"model": self._step.model})
            ctx = tool_context(self._runtime, attempt, agent, self.output)
            async with asyncio.timeout(agent.timeout):
                tool = await agent.function(full_name(call.namespace, call.name))
                refusal = await self._refusal(agent, tool, ctx, earlier)
        except Exception as error:
            reason = failure_of(named_failure(error)).message
            refusal = f"{results.NOT_RUN} {reason}"
            if attempt.number > 1:
                refusal = results.OUTCOME_UNKNOWN
        if refusal:
            return results.failed(call, refusal)
        return await self._run(agent, tool, ctx)

    async def _refusal(
        self,
        agent: ResolvedAgent,
        tool: Tool[..., Any] | None,
        ctx: ToolContext,
        earlier: Sequence[FunctionCallContent],
    ) -> str | None:
        """Why the call must not run. Delegated work that has been done always gets its result."""
        if self._step.returned:
            return None
        is_harmless = tool and (tool.retry_safe or isinstance(tool, Delegate))
        if self._attempt.number > (MAX_LOST_ATTEMPTS if is_harmless else 1):
            return results.OUTCOME_UNKNOWN
        if tool is None:
            known = ", ".join(await agent.function_names()) or "none"
            return f"There is no tool {self._call.name!r}. The tools are: {known}."
        # A deploy may have come between the plan and the call.
        if not self._step.decision and await tool.needs_approval(self._call, ctx):
            return f"{tool.name} needs approval now, and was not run. Call again."
        offered = agent.agent.offered
        others = (offered.get(full_name(other.namespace, other.name)) for other in earlier)
        if isinstance(tool, Handoff) and any(isinstance(other, Handoff) for other in others):
            return "Only the first transfer in a message counts."
        return None

    async def _run(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, ctx: ToolContext
    ) -> FunctionResultContent | Delegation:
        call, chain = self._call, list(agent.middleware)
        returned, timeout = self._step.returned, tool.timeout if tool else DEFAULT_TIMEOUT
        if returned:
            innermost = partial(
                _hand_over, await _with_answer(self._runtime, returned, self.output)
            )
        else:
            assert tool
            innermost = partial(self._invoke, tool, ctx)
            chain += [ToolTelemetry(self._runtime.hooks)] if self._runtime.hooks else []

        async def run() -> object:
            try:
                return await through_tool(chain, ctx, call, innermost)
            except _Delegated as delegated:
                return delegated

        # As a task of its own, a tool that ignores cancellation can't hold the step up.
        task = asyncio.create_task(run())
        try:
            await asyncio.wait([task], timeout=timeout)
            timed_out = task.cancel(TIMED_OUT)
        finally:
            if not task.cancelling():
                task.cancel()
        if timed_out:
            reason = f"{call.name} timed out after {timeout:g} s, and may have had its effect."
            return results.failed(call, reason)
        try:
            value = task.result()
            result = None if isinstance(value, _Delegated) else results.succeeded(call, value)
        except Exception as error:
            if not (culprit_of(error) or isinstance(error, _EXPECTED)):
                log.warning("function raised", function=call.name, exc_info=True)
            return results.raised(call, error)
        if result is None:
            return await _prepare(self._runtime, self._attempt, call, cast(_Delegated, value).work)
        if tool and tool.max_result and len(result.result) > tool.max_result:
            self.marks["max_result"] = tool.max_result
        # Middleware refuses a transfer by answering in its place.
        if isinstance(tool, Handoff) and self._has_run:
            self.marks["handoff"] = {"from": agent.agent.name, "to": tool.target}
        elif tool and tool.ends_run:
            is_text = isinstance(value, str | bytes | bytearray | None) or result.items
            self.marks["ends_run"] = "text" if is_text else "json"
        return result

    async def _invoke(
        self, tool: Tool[..., Any], ctx: ToolContext, call: FunctionCallContent
    ) -> object:
        try:
            bound = tool.bind(call.parse_arguments())
        except Exception as error:
            reason = f"Invalid arguments for {tool.name}: {explain(error)}"
            raise results.InvalidArguments(reason) from None
        value = await bound(ctx)
        self._has_run = True
        if isinstance(tool, Delegate):
            raise _Delegated(cast(Delegation, value))
        return value


async def _hand_over(returned: Returned, _: FunctionCallContent) -> object:
    if returned.error:
        raise results.DelegatedError(returned.error)
    return returned.value


async def _with_answer(runtime: Runtime, returned: Returned, output: UserOutput) -> Returned:
    """A sub-agent's answer is in the store, since it may be too large for a payload."""
    if not returned.run_id:
        return returned
    messages = await runtime.store.transcript(conversation(returned.run_id))
    await output.sub_agent_answered(returned.run_id, messages)
    answer = AgentResponse(messages=messages).answer
    if returned.cut_off:
        answer = f"This answer is incomplete. It was cut off ({returned.cut_off}).\n\n{answer}"
    return Returned(value=answer)


async def _prepare(
    runtime: Runtime, attempt: Attempt, call: FunctionCallContent, work: Delegation
) -> Delegation | FunctionResultContent:
    if work.kind != "wait":
        work.workflow_id = _child_id(call, attempt)
    if request := work.request:
        await runtime.store.adopt(conversation(), conversation(work.workflow_id))
        if len(request.to_json()) > INLINE_TASK_BYTES:
            task = [Injection(input=request.input)]
            request.input = await runtime.store.upload(conversation(work.workflow_id), task)
        request.context = attempt.request.context
    if (size := len(work.to_json())) > MAX_DELEGATED_BYTES:
        limit = f"the limit is {MAX_DELEGATED_BYTES:,}"
        return results.failed(call, f"The arguments take {size:,} bytes; {limit}.")
    if work.request:
        await announce_sub_agent(attempt, call.call_id, work.workflow_id)
    return work


def _child_id(call: FunctionCallContent, attempt: Attempt) -> str:
    """It depends on the execution, so that a call gets a new child after a reset."""
    digest = hashlib.sha256(f"{attempt.writer.execution}/{attempt.writer.key}".encode()).hexdigest()
    whole = f"{activity.info().workflow_id}.{call.name}-{digest[:14]}"
    return whole.encode()[-MAX_ID_BYTES:].decode(errors="ignore")

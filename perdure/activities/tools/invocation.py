"""One attempt at a tool call: finding the tool, and running it through the middleware."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, cast

from perdure.activities import deploys, workspace
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.step import ResolvedAgent, chain_to, owner_of
from perdure.activities.telemetry import TIMED_OUT, ToolTelemetry
from perdure.activities.tools import (
    approvals,
    background,
    delegated,
    ending_results,
    resets,
    results,
)
from perdure.activities.tools.call_files import CallFiles, UndoneFiles
from perdure.activities.tools.outages import patiently
from perdure.activities.tools.tool_context import UserOutput, tool_context
from perdure.agents.agent import Handoff
from perdure.agents.approval import ApprovalWanted
from perdure.agents.context import ToolContext
from perdure.agents.delegates import Delegate
from perdure.agents.external import CallerTool, Question, cancel_background
from perdure.agents.hook_records import ToolWatch
from perdure.agents.middleware import through_tool
from perdure.agents.samples import example_of
from perdure.agents.tool import DEFAULT_TIMEOUT, Tool, full_name
from perdure.calling import Unwind, culprit_of, named_failure
from perdure.log import log
from perdure.protocol import marks
from perdure.protocol.activity_io import Delegation, Returned, ToolInput
from perdure.protocol.attachments import FILES
from perdure.protocol.chains import Chain, joined
from perdure.protocol.content import FunctionCallContent, FunctionResultContent
from perdure.protocol.errors import PerdureError, explain, failure_of
from perdure.protocol.messages import Message
from perdure.protocol.state_changes import StateChange, marked, state_after
from perdure.store.attempts import Attempt
from perdure.store.calls import CallNotes, LateRequest

_EXPECTED = (results.InvalidArguments, results.NotApproved, results.DelegatedError)


class _Elsewhere(Unwind):
    """Leaves the middleware, which runs again for the result.

    The workflow does the `work`, or gets a decision on it. Without any, it waits for an answer.
    """

    def __init__(self, work: Delegation | LateRequest | None) -> None:
        self.work = work


class Invocation:
    """Makes one attempt at a call. Whatever goes wrong with the tool becomes its result."""

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        step: ToolInput,
        asking: Message,
        notes: CallNotes,
        files: CallFiles,
    ) -> None:
        self._runtime, self._attempt, self._step = runtime, attempt, step
        self._asking, self._notes, self._files = asking, notes, files
        self._unfinished = 0
        """How much of the call's code was left running, and so may still write files."""
        self.consent = approvals.consent_of(asking.calls[step.index], step.decision, notes.late)
        self._call = call = self.consent.given
        self.additional_properties: dict[str, Any] = {}
        """The marks that say what the result means for the run."""
        self._output = UserOutput(attempt, call.call_id)
        self._may_have_run = attempt.number > 1 or bool(notes.late and notes.late.may_have_run)
        """Whether an earlier attempt was cut short, so that "not run" could be untrue."""
        self._telemetry = ToolTelemetry(runtime.hooks)
        self._admitting = asyncio.Lock()
        self._changes: list[StateChange] = []
        self._has_invoked = False
        self._request: LateRequest | None = None
        self._has_returned: bool | None = None
        """Whether the tool's latest call gave a result. It is None if middleware has made none."""

    async def make(self) -> FunctionResultContent | Delegation | LateRequest:
        """Make the call. Raises WrongAnswer if the step brings an answer that the tool refuses."""
        async with self._output:
            result = (None if self._step.returned else await self._foregone()) or await self._make()
        if files := self._output.files:
            self._mark(FILES, list(files))
        if self._changes:
            own = self.additional_properties
            self.additional_properties = marked(self._changes, self._step.result_id, own)
        if self._step.returned and (task := self._step.returned.remote_task):
            self._mark(marks.REMOTE_TASK, task)
        if self._step.is_external:
            self._mark(marks.EXTERNAL, self._call.call_id)
        return result

    def _mark(self, mark: marks.Mark[Any], value: object) -> None:
        self.additional_properties = mark.properties(value, self.additional_properties)

    async def _foregone(self) -> FunctionResultContent | LateRequest | None:
        """What comes of the call whatever its tool is, given its past and its decision."""
        attempt, call, decision = self._attempt, self._call, self._step.decision
        late, child = self._notes.late, self._notes.child
        if attempt.past.has_effect and not attempt.past.is_guess:
            return self._outcome_unknown()
        was_reset = attempt.past.was_reset
        # Only a reset brings a call back to its start once its child has begun.
        if child and await delegated.may_have_started(attempt, child):
            was_reset = self._may_have_run = True
            if child.is_unsafe:
                return self._outcome_unknown()
            author = self._asking.author_name
            if child.is_agent and (ran := await resets.effects_below(attempt, author, call, child)):
                self._mark(marks.NOTICES, resets.notices_of(ran))
                news = f"A reset stopped it after these calls:\n{resets.listing(ran)}"
                return results.failed(call, f"{results.OUTCOME_UNKNOWN} {news}")
        if decision and not decision.approved:
            denied = results.denied(call, decision)
            may_have_run = was_reset or (late and late.may_have_run)
            return self._outcome_unknown() if may_have_run else denied
        if was_reset:
            asked = self._asking.calls[self._step.index]
            self.consent = approvals.consent_of(asked, decision, late, is_spent=True)
        elif late and not approvals.answers(decision, late):
            return late
        return None

    def _refused(self, reason: str) -> FunctionResultContent:
        """Tell the model why the tool has not run, unless an earlier activity may have run it."""
        may_have_run = self._may_have_run or self._step.returned
        return self._outcome_unknown() if may_have_run else results.failed(self._call, reason)

    def _outcome_unknown(self) -> FunctionResultContent:
        """Tell the model that the call was cut short, and what has become of its files."""
        reason = workspace.unknown_outcome(self._runtime, self._asking, self._step.index)
        return results.failed(self._call, reason)

    async def _maker(self) -> tuple[str, Chain]:
        """Return the agent that makes the call, and the agents whose guards cover it too.

        A call stays with the agent that asked for it, whoever has the run by now. If that one has
        gone, the run's owner stands in for it, or the call waits for guards that only it had.
        """
        runtime, attempt = self._runtime, self._attempt
        owner = owner_of(runtime, attempt)
        author = self._asking.author_name or owner
        maker = author if runtime.serves(author) else owner
        chain = await deploys.with_own_guards(runtime, attempt, author, chain_to(attempt, author))
        chain = joined(chain, chain_to(attempt, maker))
        await deploys.require(runtime, attempt, maker, chain)
        return maker, chain

    async def _make(self) -> FunctionResultContent | Delegation | LateRequest:
        attempt, step, call = self._attempt, self._step, self._call
        agent = tool = refusal = None
        maker, chain = await self._maker()
        try:
            agent = ResolvedAgent(self._runtime, attempt, {"model": step.model}, maker, chain)
            ctx = tool_context(self._runtime, attempt, agent, self._output)
            async with asyncio.timeout(agent.timeout):
                tool = await agent.function(full_name(call.namespace, call.name))
                refusal = None if step.returned else await self._refusal(agent, tool)
        except Exception as error:
            # Work that has been done elsewhere gets its result, if the agent's hooks can see it.
            if not (agent and step.returned):
                message = failure_of(named_failure(error)).message
                return self._refused(f"{results.NOT_RUN} {message}")
        if refusal:
            return self._refused(refusal)
        # An effect that gets this far was a guess, which only a function's own word can lift.
        is_safe = tool and tool.retry_safe and not isinstance(tool, Delegate)
        if attempt.past.has_effect and not (step.returned or is_safe):
            return self._outcome_unknown()
        if tool and not step.returned and agent.uses_files(tool):
            await self._files.find_base()
        if tool and step.detaches:
            return self._detach(tool)
        if tool and not step.returned and results.is_unsafe(tool):
            await attempt.presume_effect()  # A deploy may have come between the plan and the call.
        await self._load_state(agent, tool)
        result = await self._with_files(agent, tool, ctx)
        limit = tool.max_result if tool else None
        if limit and isinstance(result, FunctionResultContent) and len(result.result) > limit:
            self._mark(marks.MAX_RESULT, limit)
        return result

    async def _load_state(self, agent: ResolvedAgent, tool: Tool[..., Any] | None) -> None:
        """Give the call the state that the earlier calls of its message have left."""
        transcript, step = self._attempt.transcript, self._step
        values = transcript.state.values
        # A call in the background may begin when their results are in the transcript already.
        if tool and step.index and transcript.head == step.head and agent.uses_state(tool):
            ids = [results.result_id(self._asking, index) for index in range(step.index)]
            earlier = await patiently(partial(results.load, self._attempt, ids))
            values = state_after(values, (each.message for each in earlier if each.message))
        agent.state.restart(values)

    async def _refusal(self, agent: ResolvedAgent, tool: Tool[..., Any] | None) -> str | None:
        """Why the call must not run."""
        step = self._step
        is_harmless = step.detaches or (tool and not results.is_unsafe(tool))
        if self._attempt.number > (MAX_LOST_ATTEMPTS if is_harmless else 1):
            return workspace.unknown_outcome(self._runtime, self._asking, step.index)
        if tool is None:
            known = ", ".join(await agent.function_names()) or "none"
            return f"There is no tool {self._call.name!r}. The tools are: {known}."
        # A deploy may have come between the plan and the call.
        is_late_handoff = isinstance(tool, Handoff) and (step.detaches or step.background)
        if is_late_handoff or (tool.external and not step.is_external):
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
        self._mark(marks.STARTED, self._call.call_id)
        if self._runtime.uses_files(tool):
            self._mark(marks.BRANCH, {"base": self._files.base, "root": self._files.base})
        return background.started(self._call)

    async def _with_files(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, ctx: ToolContext
    ) -> FunctionResultContent | Delegation | LateRequest:
        """Make the call in its folder, if it needs one, and mark its result with its changes.

        Restoring and saving the folder don't count against the tool's timeout.
        """
        if tool and tool.workspace and not self._step.returned:
            try:
                ctx = replace(ctx, workspace=await self._files.open(tool, agent.agent))
            except PerdureError as error:
                return self._refused(f"{results.NOT_RUN} The workspace is missing: {error.message}")
        result = await self._guarded(agent, tool, ctx)
        if not isinstance(result, FunctionResultContent):
            return result
        files = await self._files.keep(result, agent.agent.name, is_cut_short=self._unfinished > 0)
        if isinstance(files, UndoneFiles):  # All else that the call has changed goes with them.
            self.additional_properties, self._changes = {}, []
            return results.failed(self._call, files.error_for(result))
        if files.mark:
            self._mark(*files.mark)
        return files.result

    async def _guarded(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, ctx: ToolContext
    ) -> FunctionResultContent | Delegation | LateRequest:
        """Run the call through the middleware and the gates. Telemetry gets what they let out."""
        shown, watch = None, ToolWatch(agent.middleware, self._call)
        try:
            result = await self._run(agent, tool, ctx, watch)
            if passed := watch.passed:
                self._mark(marks.TOOL_HOOKS, passed)
            if isinstance(result, FunctionResultContent) and not marks.WAITS.found_in(
                self.additional_properties
            ):
                if kind := marks.ENDS_RUN.found_in(self.additional_properties):
                    result = await ending_results.gated(agent, self._call, result, kind)
                shown = result.result
            return result
        finally:
            self._telemetry.show(shown)

    async def _run(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, ctx: ToolContext, watch: ToolWatch
    ) -> FunctionResultContent | Delegation | LateRequest:
        runtime, call, chain = self._runtime, self._call, list(agent.middleware)
        if returned := self._step.returned:
            returned = await delegated.resolve(runtime, returned, tool, self._output)
            innermost = partial(_hand_over, returned)
        else:
            assert tool
            innermost = partial(self._invoke, agent, tool, ctx)
            chain += [self._telemetry] if runtime.hooks else []

        async def call_next(call: FunctionCallContent) -> object:
            self._has_returned = False
            value = await watch.inside(call, innermost(call))
            self._has_returned = True
            return value

        async def run() -> object:
            try:
                # A hook that changes its call in place must not change what was approved.
                own = call.model_copy(deep=True)
                return await watch.outside(through_tool(chain, ctx, own, call_next))
            except _Elsewhere as elsewhere:
                return elsewhere

        timeout = tool.timeout if tool else DEFAULT_TIMEOUT
        if not (task := await _within(timeout, run())):
            self._unfinished += 1
            reason = f"{call.name} timed out after {timeout:g} s, and may have had its effect."
            return results.failed(call, reason)
        try:
            if not isinstance(value := self._outcome_of(task, agent), _Elsewhere):
                return await self._succeeded(agent, tool, value)
        except Exception as error:
            self.additional_properties = {}
            if not (culprit_of(error) or isinstance(error, _EXPECTED)):
                log.warning("function raised", function=call.name, error=error)
            failed = results.raised(call, error)
            if self._may_have_run and not (self._has_invoked or self._step.returned):
                return results.failed(call, f"{results.OUTCOME_UNKNOWN} {failed.exception}")
            return failed
        if isinstance(value.work, LateRequest):
            return value.work
        if value.work:
            return await delegated.prepare(
                runtime,
                self._attempt,
                call,
                value.work,
                agent.callers_of_sub_agent,
                self._files.base,
            )
        assert tool
        seconds = tool.timeout if tool.has_timeout else None
        self._mark(
            marks.WAITS,
            {
                "seconds": seconds,
                "is_question": isinstance(tool, Question),
                "is_for_caller": isinstance(tool, CallerTool),
                "retry_safe": tool.retry_safe and not isinstance(tool, CallerTool),
                "example": example_of(tool.answer_type.adapter) if tool.answer_type else None,
            },
        )
        return results.failed(call, results.NO_ANSWER)

    def _outcome_of(self, task: asyncio.Task[object], agent: ResolvedAgent) -> object:
        """Keep a finished call's changes to the state, and return or raise as the call did."""
        try:
            self._changes = agent.state.take_changes()
        except PerdureError as error:
            if not task.exception():
                reason = f"{self._call.name} ran, but its changes were refused: {error.message}"
                raise PerdureError(error.kind, reason) from None
        return task.result()

    async def _invoke(
        self,
        agent: ResolvedAgent,
        tool: Tool[..., Any],
        ctx: ToolContext,
        call: FunctionCallContent,
    ) -> object:
        # A hook can change only the arguments, so the call is checked under its own name.
        call = self._call.model_copy(update={"arguments": deepcopy(call.arguments)})
        async with self._admitting:
            call = await self._admit(agent, tool, ctx, call)
            run, is_first = _bind(tool, call), not self._has_invoked
            self._has_invoked = True
        approved = self.consent.approved if is_first else None
        if is_approved := bool(approved and approvals.have_same_arguments(approved, call)):
            ctx = replace(ctx, _is_approved=True)
        self._attempt.has_effect = results.is_unsafe(tool)
        if tool.external:  # The hooks run again for the answer, and their changes count only then.
            agent.state.take_changes()
        try:
            with self._counted_as_unfinished():
                value = await run(ctx)
        except ApprovalWanted:
            if is_approved or not is_first:
                raise results.NotApproved(f"{tool.name} asked for another approval.") from None
            self._has_invoked = self._attempt.has_effect = False
            raise self._ask(tool, call) from None
        if tool.external or isinstance(tool, Delegate):
            raise _Elsewhere(None if tool.external else cast(Delegation, value))
        if tool is cancel_background:
            self._mark(marks.CANCELS, background.find(self._attempt.transcript, cast(str, value)))
            return background.CANCELLED
        return value

    @contextmanager
    def _counted_as_unfinished(self) -> Iterator[None]:
        """Count the block until it returns or fails. A cancel doesn't stop a sync tool's thread."""
        self._unfinished += 1
        has_ended = True
        try:
            yield
        except BaseException as error:
            has_ended = isinstance(error, Exception | ApprovalWanted)
            raise
        finally:
            if has_ended:
                self._unfinished -= 1

    async def _admit(
        self,
        agent: ResolvedAgent,
        tool: Tool[..., Any],
        ctx: ToolContext,
        call: FunctionCallContent,
    ) -> FunctionCallContent:
        """Return the call that may run, or leave the middleware to ask for a decision on it."""
        if self._request:
            raise _Elsewhere(self._request)
        consent = self.consent
        approved = None if self._has_invoked else consent.approved
        if approved and approvals.have_same_arguments(approved, call):
            return call
        if consent.covers_all:
            needs_approval = await tool.needs_approval(call, ctx, is_approved=True)
        else:
            needs_approval = await agent.needs_approval(tool, call, ctx)
        if not needs_approval:
            return call
        # A hook that adds a timestamp never passes the same arguments twice.
        if approved and consent.is_final:
            return approved
        if self._has_invoked:  # The hooks would run again after a decision, and repeat that call.
            raise results.NotApproved(
                f"{tool.name} has run once, and may have had its effect. Middleware called it "
                "again, which needs an approval of its own, so that call was not run."
            )
        raise self._ask(tool, call)

    def _ask(self, tool: Tool[..., Any], call: FunctionCallContent) -> _Elsewhere:
        """Return the way out of the middleware, to a decision on this call."""
        writer = self._attempt.writer
        self._request = approvals.late_request(
            self.consent,
            call,
            index=self._step.index,
            attempt_id=f"{writer.execution}/{writer.key}",
            expires_in=tool.approval_timeout,
            may_have_run=self._may_have_run,
        )
        return _Elsewhere(self._request)

    async def _succeeded(
        self, agent: ResolvedAgent, tool: Tool[..., Any] | None, value: object
    ) -> FunctionResultContent:
        result = await results.of_value(self._call, value)
        # Middleware refuses a transfer by answering in its place. A result from elsewhere is no
        # transfer, whatever a deploy has since made of its tool.
        if isinstance(tool, Handoff) and self._has_returned and not self._step.returned:
            self._mark(marks.HANDOFF, agent.handoff_mark(tool.target))
        # What middleware has made of an error is meant for the model, and is no answer.
        elif tool and tool.ends_run and self._has_returned is not False:
            is_text = isinstance(value, str | bytes | bytearray | None) or result.items
            self._mark(marks.ENDS_RUN, "text" if is_text else "json")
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

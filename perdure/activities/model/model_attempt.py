"""One attempt at a model call: choosing the model, asking it, and judging what came of that."""

from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from typing import TypeVar

from perdure.activities.messages import Additions
from perdure.activities.model import compaction, degrading
from perdure.activities.model.answer import (
    STRUCTURED,
    is_refusal,
    only_prepares,
    says_nothing,
)
from perdure.activities.model.drafts import Draft
from perdure.activities.model.inline import InlineCalls
from perdure.activities.model.meter import Meter
from perdure.activities.model.outcomes import (
    MAX_REPAIRS,
    Answered,
    Compacted,
    Ending,
    Failed,
    Throttled,
    is_chosen_length,
)
from perdure.activities.model.plans import plan_calls
from perdure.activities.model.repeats import MAX_REPEATS, runaway_tool
from perdure.activities.model.throttle import Throttle
from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent, TimeLeft
from perdure.activities.telemetry import ModelTelemetry
from perdure.activities.tools import ending_results, excerpts, results
from perdure.agents import retry
from perdure.agents.middleware import Updates, through_model
from perdure.agents.prices import context_window
from perdure.calling import named_failure
from perdure.log import log
from perdure.protocol import marks
from perdure.protocol.activity_io import ModelTurn, Outcome
from perdure.protocol.content import FunctionResultContent, TextContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import OMISSIONS, Message, is_repair
from perdure.protocol.response import answer_of
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate
from perdure.protocol.usage import Spent, Usage
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.providers.model import Model, ModelRequest, window_of
from perdure.providers.roles import alternate
from perdure.store import model_calls
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced, StoreError, Transaction
from perdure.store.model_calls import ANSWERED, CallRecord

T = TypeVar("T")

CLOCK_SLACK = 0.05
"""A timer can fire this many seconds early."""
BAD_REQUESTS = ("invalid_input", "not_found", "store_behind")
"""The kinds of error that say that the run itself is at fault, and not this attempt."""


class ModelAttempt:
    """The I/O of one attempt at a model call, all of which runs under one deadline."""

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        turn: ModelTurn,
        agent: ResolvedAgent,
        draft_id: str,
        time_left: TimeLeft,
    ) -> None:
        self._hooks, self._attempt, self._turn = runtime.hooks, attempt, turn
        self._agent, self._time_left = agent, time_left
        self._draft = Draft(attempt, draft_id, agent.agent.name)
        self.inline = InlineCalls(runtime, attempt, turn, agent, self._draft)
        self._deadline = time_left.timeout(agent.timeout)
        self._models: list[Model] = []
        """The model of this attempt, followed by its fallbacks."""
        self._summary_model: Model | None = None
        """The agent's model for summaries, if this attempt uses it."""
        self._has_streamed = False
        """Whether a request has entered the middleware, which may answer it without the model."""
        self._has_asked = False
        self._context_window: int | None = None
        self._bridges_outage = False
        """Whether the model only stands in for one that is unavailable."""
        self._unreported = Spent()
        self._database, self._is_replay = runtime.store.database, not runtime.runs_tools
        self.is_summarising = False
        self.meter = Meter(agent, attempt, draft_id)
        self.throttle = Throttle(runtime, turn)
        self.notices = self._draft.notices

    async def make(self, news: Additions) -> Ending:
        turn, transcript = self._turn, self._attempt.transcript
        if turn.request and news.notices and not transcript.has_run(turn.run):
            return Failed(PerdureError("blocked", news.notices[-1]))
        try:
            async with self._deadline:
                await self._choose_model(has_news=bool(news.entries))
                if news.is_resend or not self._has_question():
                    return None
                self._check_limits()
                await self._check_repeats()
                if result := _ending_result(transcript.window):
                    return await self._answer_with(result)
                return await (self._compact() if self._must_compact() else self._answer())
        except Exception as error:
            return await self._failed(error)

    @property
    def spent(self) -> Spent:
        return self.meter.spent + self._unreported

    async def take_over_spending(self) -> None:
        """Report what the lost or interrupted attempts before this one have spent, too."""
        self._unreported = await self._look_up(model_calls.unreported_spending) or Spent()

    async def commit(self, ending: Ending, additions: Additions, outcome: Outcome) -> None:
        if not isinstance(ending, Failed):
            # The row also marks the attempts before it as reported.
            is_void = not self._has_streamed and self._unreported == Spent()
            self._attempt.note(outcome=ANSWERED, void=is_void)
            tokens = self.meter.context_tokens if isinstance(ending, Answered) else 0
            if isinstance(ending, Throttled):
                tokens = self._attempt.context_tokens
            finished = {}
            if isinstance(ending, Answered):
                finished = await self.inline.collect(ending.message, outcome.calls)
            await self._attempt.commit(
                additions.entries,
                [*additions.updates, *map(AgentResponseUpdate.from_message, finished.values())],
                result=outcome,
                context_tokens=tokens,
                finished=finished,
            )
            if isinstance(ending, Answered):
                log.info("model answered", calls=len(outcome.calls), tokens=tokens)
            return
        self._attempt.note(outcome=ending.error.kind)
        await self._attempt.commit(
            updates=self._draft.withdrawal() + additions.updates,
            continuation=self.meter.background if ending.can_resume else None,
            result=outcome,
        )
        kind, message = ending.error.kind, ending.error.message
        if outcome.retry_in is not None:
            self._count_retry(kind)
        log.warning("model failed", kind=kind, error=message, retry_in=outcome.retry_in)

    async def _choose_model(self, *, has_news: bool) -> None:
        turn, agent, models = self._turn, self._agent, await self._agent.models()
        self._models = models[turn.fallbacks :] or models[-1:]  # A deploy may have removed some.
        name = self._models[0].name
        self._attempt.note(model=name)
        if name != models[0].name:
            cause = await self._look_up(partial(model_calls.latest_outcome, model=models[0].name))
            self._bridges_outage = cause not in degrading.ABOUT_CONTENT
        if self._attempt.number > 1:
            self._count_retry("worker_lost")
        left = self.meter.background
        if left and (has_news or (left.run, left.model) != (turn.run, name)):
            await left.cancel(agent)
            self.meter.background = None
        self._check_price(name)
        known = await window_of(self._models[0], agent.agent.context_window)
        self._context_window = known or context_window(name)

    def _check_limits(self) -> None:
        """The workflow lacks the agent's limits until a turn ends, which interrupts can prevent."""
        if request := self._turn.request:
            limit = self._agent.agent.limits.under(request.limits).max_steps
            if limit and self._turn.step > limit:
                raise PerdureError("limit_exceeded", f"reached max_steps of {limit}")

    async def _check_repeats(self) -> None:
        """Stop a runaway loop. A step that was stopped before has been resumed, and may go on."""
        transcript = self._attempt.transcript
        tool = runaway_tool(transcript.window[transcript.inherited(self._turn.run) :])
        was_stopped = partial(model_calls.has_failed_in_step, kind="limit_exceeded")
        if tool and not await self._look_up(was_stopped):
            limit = f"{MAX_REPEATS} identical failing calls in a row"
            raise PerdureError(
                "limit_exceeded", f"reached {limit}, of the tool {preview(tool, 64)}"
            )

    async def _look_up(self, select: Callable[[Transaction, CallRecord], T]) -> T | None:
        """Ask the record about the calls before this one."""
        call = self._attempt.call
        return await self._database.read(lambda tx: select(tx, call)) if call else None

    def _check_price(self, name: str) -> None:
        turn, agent = self._turn, self._agent
        # The workflow learns the agent's limits only from the first turn.
        is_limited = turn.request and agent.agent.limits.under(turn.request.limits).max_cost
        if (turn.needs_price or is_limited) and not agent.agent.prices.knows(name):
            advice = "state it with Agent(prices=...)"
            raise ModelError("invalid_input", f"max_cost needs the price of {name}; {advice}")

    @cached_property
    def _view(self) -> degrading.View:
        attempt, turn, free = self._attempt, self._turn, None
        if self._compacts and (size := self._context_window):
            # A summary makes room once more than this is in use.
            free = size - min(attempt.context_tokens, size * compaction.CROWDED)
        # A summary that follows an overflow reads large results shortened, so they stay readable.
        has_overflowed = turn.compact and not self._is_crowded(attempt.context_tokens)
        remedy = turn.remedy or (degrading.LEVEL if has_overflowed else 0)
        model, keeps = self._models[0].name, self._bridges_outage
        return degrading.View(attempt.transcript, turn.run, model, remedy, free, keeps_files=keeps)

    @property
    def _compacts(self) -> bool:
        return self._agent.agent.compaction is not None

    def _has_question(self) -> bool:
        """False if all input was refused, or was a resend of what has been answered."""
        turn, window = self._turn, self._attempt.transcript.window
        if window and (window[-1].role != "assistant" or window[-1].input_id):
            return True
        if not turn.inputs and turn.request and turn.request.fork_from:
            reason = (
                "the conversation ends with an answer there; add input, or take an earlier step"
            )
            raise PerdureError("invalid_input", f"fork_from: {reason}")
        return not turn.inputs

    async def _request(self) -> ModelRequest:
        background = self.meter.background
        reader = await self._agent.result_reader() if self._view.limits else None
        window = self._view.window(reader.name) if reader else self._view.window()
        request = await self._agent.model_request(window, background.token if background else None)
        if self._bridges_outage:
            # A model that can't read the files of inherited messages would leave them out.
            request = replace(request, inherited=0, cache={})
        if reader:
            request = replace(request, tools=[*request.tools, reader.spec])
        if request.output_schema and request.tools and is_repair(window[-1]):
            # Some servers can hold a model to a schema only if it may call no tool.
            request = replace(request, options={**request.options, "tool_choice": "none"})
        return request

    async def _answer(self) -> Answered | Throttled:
        request = await self._request()
        if throttled := await self.throttle.admit(self._models[0].name, request):
            return throttled
        async with aclosing(self._stream(self._models[0], request)) as updates:
            async for update in updates:
                await self._draft.check_ids(update)
                self._draft.add(update)
                self.inline.watch(update)
        if limits := self._view.new_limits:
            mark = marks.SHORTENED.properties(limits)
            self._draft.add(AgentResponseUpdate(additional_properties=mark))
        if remedy := self._view.remedy:
            model = self._models[0].name
            mark = OMISSIONS.properties({model: remedy.omissions})
            self._draft.add(AgentResponseUpdate(additional_properties=mark))
            news = f"{model} refused the conversation, and is now sent it {remedy.description}"
            self.notices[news] = "degraded"
        return await self._finish()

    async def _answer_with(self, result: Message) -> Answered:
        """Make the result of a tool that `ends_run` the answer."""
        await ending_results.check_answer(self._agent, result, is_replay=self._is_replay)
        content = result.contents[-1]
        assert isinstance(content, FunctionResultContent)
        is_json = marks.ENDS_RUN.of(result) == "json" and not self._agent.output
        text = TextContent(text=content.result)
        properties = STRUCTURED if is_json else {}
        self._draft.add(AgentResponseUpdate(contents=[text], additional_properties=properties))
        self.meter.context_tokens = self._attempt.context_tokens
        return await self._finish()

    async def _finish(self) -> Answered:
        message, reason = self._draft.finish()
        has_calls = reason not in CUT_OFF and bool(results.open_items(message))
        is_answer = not (has_calls or is_refusal(message) or reason == "pause")
        output = self._agent.output if is_answer else None
        problem = output.problem_with(answer_of(message)) if output else None
        if output and reason in CUT_OFF:
            problem = f"it was cut off ({reason})"
        elif reason == "stop" and is_answer and self._is_empty(message):
            problem = "it is empty"
        if output and not problem:
            self._draft.add(AgentResponseUpdate(additional_properties=STRUCTURED))
            message, _ = self._draft.finish()
        is_partial = self._is_partial(reason) and not (problem and self._turn.repairs < MAX_REPAIRS)
        if is_partial:
            mark = marks.CUT_OFF.properties(reason)
            self._draft.add(AgentResponseUpdate(additional_properties=mark))
            message, _ = self._draft.finish()
        plans = await plan_calls(message, self._agent) if has_calls else []
        is_crowded = self._is_crowded(self.meter.context_tokens)
        schema = output.schema if output else None
        return Answered(message, reason, plans, problem, is_crowded, schema, is_partial)

    def _is_partial(self, reason: str) -> bool:
        """Whether the message was stopped before its end, and not at the user's own wish."""
        if reason != "length":
            return reason in CUT_OFF
        if not self.meter.latest:  # Middleware has answered in the model's place.
            return not is_chosen_length(self._agent.options, Usage(estimated_calls=1))
        return not is_chosen_length(self.meter.latest[1].options, self.meter.latest_usage)

    def _is_empty(self, message: Message) -> bool:
        """A message that middleware has emptied is meant to be so."""
        is_silent = self.meter.is_silent and says_nothing(message.contents)
        # An answer can itself begin with a tag that looks like a thought.
        is_insistent = self._turn.repairs >= MAX_REPAIRS and answer_of(message).strip()
        return is_silent or (self._has_asked and only_prepares(message) and not is_insistent)

    async def _compact(self) -> Compacted | Throttled:
        if not (parts := self._split()):
            return Compacted()
        settings, view = self._agent.agent.compaction or {}, self._view
        if model := settings.get("model"):
            self._summary_model = await self._agent.other_model(model)
            self._check_price(self._summary_model.name)
        writer = self._summary_model or self._models[0]
        older = ModelRequest([Message("user", text) for text in parts.older])
        if throttled := await self.throttle.admit(writer.name, older):
            return replace(throttled, is_crowded=True)
        stream = partial(self._stream, writer)
        self.is_summarising = True
        self._attempt.note(model=writer.name, is_summary=True)
        summariser = compaction.Summariser(
            stream, settings.get("instructions"), self._agent.options
        )
        text = await summariser.summarise(parts.older)
        if view.remedy:
            news = f"the conversation could only be summarised {view.remedy.description}"
            self.notices[news] = "degraded"
        readable = excerpts.shortened(self._attempt.transcript, view.limits)
        summary = compaction.as_message(text, parts, readable, view.new_limits)
        return Compacted(summary, len(parts.older))

    def _stream(self, model: Model, request: ModelRequest) -> Updates:
        """Gates see what would be published, and telemetry measures the model's own calls."""
        self._has_streamed = True
        agent, ask = self._agent, partial(self._ask_model, model)
        chain = [*agent.gates, *agent.middleware]
        if not self._hooks:
            return through_model(chain, agent.ctx, request, ask)
        telemetry = ModelTelemetry(self._hooks, model.name, self._deadline)
        return telemetry.showing(through_model([*chain, telemetry], agent.ctx, request, ask))

    def _ask_model(self, model: Model, request: ModelRequest) -> Updates:
        """Roles are made to alternate last, because middleware can add messages."""
        self._has_asked = True
        request = alternate(request) if self._view.omissions.alternate else request
        if model is self._models[0]:
            request = replace(request, context_window=self._agent.agent.context_window)
        return self.meter.stream(model, request)

    async def _failed(self, cause: Exception) -> Failed:
        """Raise what is no failure of the model or of users' code, such as a store that is away."""
        is_late = isinstance(cause, TimeoutError) and self._deadline.expired()
        error = self._timeout_error() if is_late else named_failure(cause)
        if not isinstance(error, PerdureError) or isinstance(error, StoreError | Fenced):
            raise error from None
        if error.kind == "limit_exceeded":
            return Failed(error)
        if isinstance(error, ModelError):
            return await self._model_failed(error)
        if error.kind in BAD_REQUESTS and not self._has_streamed:
            raise error from None
        # Every later turn would need the same summary, and be blocked as well.
        is_blocked = error.kind == "blocked" and self.is_summarising
        if is_blocked and await self._attempt.is_stuck(error.kind):
            return Failed(error, remedy=self._view.next_remedy(is_last_resort=True))
        return Failed(error)

    async def _model_failed(self, error: ModelError) -> Failed:
        turn, settings = self._turn, self._agent.options["retry"]
        seconds = max(self._time_left.seconds, 1)
        decision = await retry.decide(error, turn.attempt, settings, seconds)
        # The agent's model for summaries has no fallback, and its window is not the run's.
        is_own = self._summary_model is None
        is_overflow = is_own and compaction.is_overflow(error) and not turn.compact
        may_compact = self._compacts and turn.compactions < compaction.MAX_IN_A_ROW
        can_compact = is_overflow and may_compact and self._split() is not None
        may_fall_back = is_own and len(self._models) > 1 and self._agent.awaited_toolset is None
        # Retries and other models come first, because they lose nothing. But a session is stuck
        # if they were of no help to an earlier run.
        may_change = self._has_asked and retry.may_replay(error) and not decision.retry
        is_stuck = may_change and await self._attempt.is_stuck(error.kind)
        if degrading.is_refusal(error):
            may_degrade = may_change and (is_stuck or not may_fall_back)
        else:
            has_other_way = can_compact or may_fall_back
            may_degrade = is_stuck and degrading.may_be_refusal(error) and not has_other_way
        is_too_large = is_overflow or (may_degrade and self._view.shows_huge_result())
        may_shorten = is_too_large and self._compacts and self._has_asked
        remedy = self._view.next_shortening() if may_shorten else None
        if may_degrade and not remedy:
            remedy = self._view.next_remedy(is_last_resort=is_stuck and not may_fall_back)
        if remedy and degrading.may_be_outage(error) and not await self._is_confirmed(error):
            remedy = None
        return Failed(
            error,
            decision,
            next_model=self._models[1].name if may_fall_back else None,
            remedy=remedy,
            can_compact=can_compact,
            can_resume=error.resumable and self.meter.background is not None,
        )

    async def _is_confirmed(self, error: ModelError) -> bool:
        """Whether the error comes from the request's content. In doubt it doesn't."""
        if latest := self.meter.latest:
            model, request = latest
            with suppress(TimeoutError):
                async with self._time_left.timeout(self._agent.timeout):
                    probe = partial(self.meter.probe, model)
                    return await degrading.is_confirmed(error, request, probe)
        return False

    def _timeout_error(self) -> ModelError:
        if self._time_left.seconds <= CLOCK_SLACK:
            return ModelError("limit_exceeded", "reached max_seconds")
        if toolset := self._agent.awaited_toolset:
            return ModelError("tool_unavailable", f"{toolset} did not list its tools in time")
        reason = f"the model took longer than the timeout of {self._agent.timeout:g} s"
        return ModelError("timeout", reason, resumable=True, replay_safety=self.meter.replay_safety)

    def _must_compact(self) -> bool:
        """The workflow knows this only within a run. A session's earlier runs tell the store."""
        if self._turn.request and self._is_crowded(self._attempt.context_tokens):
            return self._split() is not None
        return self._turn.compact

    def _is_crowded(self, tokens: int) -> bool:
        size = self._context_window
        return bool(self._compacts and size and tokens >= size * compaction.CROWDED)

    def _split(self) -> compaction.Split | None:
        transcript, turn = self._attempt.transcript, self._turn
        inherited = transcript.inherited(turn.run)
        return compaction.split(self._view.window(), inherited, drastic=turn.compactions > 0)

    def _count_retry(self, kind: str) -> None:
        for hook in self._hooks if self._models else ():
            hook.retry(self._agent.agent.name, self._models[0].name, kind)


def _ending_result(window: list[Message]) -> Message | None:
    """The first result of a tool that `ends_run`, among the results that end the window."""
    latest = list(takewhile(lambda message: message.role == "tool", reversed(window)))
    return next((message for message in reversed(latest) if marks.ENDS_RUN.of(message)), None)

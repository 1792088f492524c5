"""One attempt at a model call: streaming an answer or a summary, and saying how that ended."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress
from dataclasses import replace
from functools import partial

from perdure.activities.batches.turn import BatchTurn
from perdure.activities.messages import Additions
from perdure.activities.model import cache_misses, compaction, degrading
from perdure.activities.model.answer import (
    STRUCTURED,
    Draft,
    is_refusal,
    only_prepares,
    plan_calls,
    says_nothing,
)
from perdure.activities.model.degrading import View
from perdure.activities.model.inline import InlineCalls
from perdure.activities.model.meter import Meter
from perdure.activities.model.outcomes import (
    EMPTY,
    Answered,
    Compacted,
    Ending,
    Failed,
    Tries,
    is_chosen_length,
    remedy_for,
)
from perdure.activities.model.preflight import Choice, Throttle, check_price
from perdure.activities.runtime import Runtime
from perdure.activities.step import ResolvedAgent, TimeLeft
from perdure.activities.telemetry import ModelTelemetry
from perdure.activities.tools import ending_results, excerpts, results
from perdure.agents import retry
from perdure.agents.hook_records import ModelWatch
from perdure.agents.middleware import Updates, through_model
from perdure.agents.tool import full_name
from perdure.calling import named_failure
from perdure.log import log
from perdure.pacing import paced
from perdure.protocol import marks, names
from perdure.protocol.activity_io import Outcome
from perdure.protocol.content import FunctionResultContent, TextContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import OMISSIONS, Message, is_repair
from perdure.protocol.moves import Later
from perdure.protocol.response import answer_of
from perdure.protocol.state_changes import marked, with_changes
from perdure.protocol.updates import CUT_OFF, AgentResponseUpdate
from perdure.protocol.usage import Spent, Usage
from perdure.providers.errors import ModelError
from perdure.providers.fitting import left_out
from perdure.providers.model import Model, ModelRequest, ToolSpec
from perdure.providers.roles import alternate
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced, StoreError
from perdure.store.model_calls import ANSWERED, BATCHED

CLOCK_SLACK = 0.05
"""A timer can fire this many seconds early."""
BAD_REQUESTS = ("invalid_input", "not_found", "store_behind")
"""The kinds of error that say that the run itself is at fault, and not this attempt."""


class ModelAttempt:
    """The I/O of one attempt at a model call. Its caller runs it under the `deadline`."""

    def __init__(
        self,
        runtime: Runtime,
        attempt: Attempt,
        agent: ResolvedAgent,
        draft_id: str,
        tries: Tries,
        time_left: TimeLeft,
        throttle: Throttle,
        batch: BatchTurn | None,
    ) -> None:
        self.batch = batch
        self._hooks, self._is_replay = runtime.hooks, not runtime.runs_tools
        self._store = runtime.store
        self._attempt, self._agent, self._tries = attempt, agent, tries
        self._time_left, self._throttle = time_left, throttle
        self._draft = Draft(attempt, draft_id, agent.agent.name)
        self._meter = Meter(agent, attempt, draft_id)
        self._inline = InlineCalls(runtime, attempt, agent, self._draft)
        self._has_streamed = False
        """Whether a request has entered the middleware, which may answer it without the model."""
        self._is_summarising = False
        self._uses_summary_model = False
        """Whether it calls the agent's model for summaries, in place of the chosen one."""
        self._unreported = Spent()
        self._replayed = Spent()
        """What the replay that stands in for this call has spent, in conversations of its own."""
        self._watch = ModelWatch(agent.middleware)
        self.deadline = time_left.timeout(agent.timeout)
        self.notices = self._draft.notices

    async def take_over(self, model: Model, *, has_news: bool) -> None:
        """Deal with what an earlier attempt has left, now that this one has its model."""
        if self._attempt.number > 1:
            self._count_retry(model.name, "worker_lost")
        await self._meter.drop_background(model.name, has_news=has_news)

    async def answer(self, choice: Choice, view: View, size: int | None) -> Answered | Later:
        """Stream the model's next message. `size` is that of its context."""
        model, request = choice.model, await self._request(choice, view)
        if wait := await self._admit(model, request):
            return wait
        with self._until_queued():
            async with aclosing(self._stream(choice, view, model, request)) as updates:
                async for update in updates:
                    await self._draft.check_ids(update)
                    self._draft.add(update)
                    self._inline.watch(update)
        if self.batch and self.batch.has_queued:
            return await self._admit_queued(self.batch, model, request)
        if self._watch.hooks and (edits := self._watch.mark_for(request, self._draft.finish()[0])):
            self._draft.mark(marks.MODEL_HOOKS.properties(edits))
        if self._agent.agent.name == names.REPLAY_AGENT:
            spent = marks.REPLAY_SPENDING.of(self._draft.so_far())
            self._replayed = Spent.model_validate(spent or {})
        if view.new_limits:
            self._draft.mark(marks.SHORTENED.properties(view.new_limits))
        if remedy := view.remedy:
            self._draft.mark(OMISSIONS.properties({model.name: remedy.omissions}))
            news = f"{model.name} refused the conversation, and is now sent it {remedy.description}"
            self.notices[news] = "degraded"
        sent = self._meter.latest
        if sent and (advice := await cache_misses.notice_for(self._store, self._attempt, sent[1])):
            self.notices[advice] = cache_misses.KIND
        return await self._judge(size)

    async def answer_with(self, result: Message, size: int | None) -> Answered:
        """Make the result of a tool that `ends_run` the answer."""
        await ending_results.check_answer(self._agent, result, is_replay=self._is_replay)
        content = result.contents[-1]
        assert isinstance(content, FunctionResultContent)
        is_json = marks.ENDS_RUN.of(result) == "json" and not self._agent.output
        text = TextContent(text=content.result)
        properties = STRUCTURED if is_json else {}
        self._draft.add(AgentResponseUpdate(contents=[text], additional_properties=properties))
        self._meter.context_tokens = self._attempt.context_tokens
        return await self._judge(size)

    async def summarise(
        self, choice: Choice, view: View, parts: compaction.Split, *, needs_price: bool
    ) -> Compacted | Later:
        """Write a summary of the older parts, with the agent's model for that if it has one."""
        model, settings = choice.model, self._agent.agent.compaction or {}
        if other := settings.get("model"):
            model = await self._agent.other_model(other)
            self._uses_summary_model = True
            if needs_price:
                check_price(self._agent.agent, model)
        older = ModelRequest([Message("user", text) async for text in paced(parts.older)])
        if wait := await self._admit(model, older, is_summary=True):
            return replace(wait, is_for_summary=True)
        self._is_summarising = True
        self._attempt.note(model=model.name, is_summary=True)
        stream, options = partial(self._stream, choice, view, model), self._agent.options
        summariser = compaction.Summariser(stream, settings.get("instructions"), options)
        with self._until_queued():
            text = await summariser.summarise(parts.older)
        if self.batch and self.batch.has_queued:
            wait = await self._admit_queued(self.batch, model, older)
            return replace(wait, is_for_summary=True)
        if view.remedy:
            news = f"the conversation could only be summarised {view.remedy.description}"
            self.notices[news] = "degraded"
        readable = excerpts.shortened(self._attempt.transcript, view.limits)
        summary = compaction.as_message(text, parts, readable, view.new_limits)
        summary = with_changes(summary, self._agent.state.take_changes())
        return Compacted(summary, len(parts.older))

    async def failed(self, cause: Exception, choice: Choice | None, view: View | None) -> Failed:
        """Gather the facts of a failure, which may have come before there was a choice or a view.

        It raises what is no failure of the model or of users' code, such as a store that is away.
        """
        is_late = isinstance(cause, TimeoutError) and self.deadline.expired()
        error = self._timeout_error() if is_late else named_failure(cause)
        if not isinstance(error, PerdureError) or isinstance(error, StoreError | Fenced):
            raise error from None
        if error.kind == "limit_exceeded":
            return Failed(error)
        if isinstance(error, ModelError):
            return await self._model_failed(error, choice, view)
        if error.kind in BAD_REQUESTS and not self._has_streamed:
            raise error from None
        if error.kind == "blocked" and self._is_summarising and view:
            # Every later turn would need the same summary, and be blocked as well.
            is_stuck, omission = await self._attempt.is_stuck(error.kind), view.next_omission()
            return Failed(error, is_for_summary=True, is_stuck=is_stuck, omission=omission)
        return Failed(error)

    async def spending(self, ending: Ending, *, follows_a_loss: bool) -> Spent:
        """Return what this attempt has spent, and the lost or interrupted attempts before it."""
        if follows_a_loss:
            self._unreported = await self._attempt.unreported_spending()
        spent = self._meter.spent + self._unreported + self._replayed
        if not self.batch:
            return spent
        # A failure that came before the call must not cost a result that is paid for.
        is_early = isinstance(ending, Failed) and not self._meter.requests
        return spent + self.batch.finish(is_over=not (is_early or isinstance(ending, Later)))

    async def commit(self, ending: Ending, additions: Additions, outcome: Outcome) -> None:
        """Store the message, its last updates and the outcome together."""
        if isinstance(ending, Failed):
            await self._commit_failure(ending, additions, outcome)
        else:
            await self._commit_success(ending, additions, outcome)
        await self._throttle.settle()
        if isinstance(ending, Answered):
            await self._inline.finish(ending.message, ending.plans)

    async def _commit_success(self, ending: Ending, additions: Additions, outcome: Outcome) -> None:
        # The row also marks the attempts before it as reported.
        is_withheld = bool(self.batch and self.batch.is_withheld)
        is_void = (is_withheld or not self._has_streamed) and self._unreported == Spent()
        requests = self.batch.changes if self.batch else None
        has_queued = requests and requests.queued
        self._attempt.note(outcome=BATCHED if has_queued else ANSWERED, void=is_void)
        # Middleware may have written something before it called the model.
        withdrawn = self._draft.withdrawal() if has_queued or is_withheld else []
        tokens, finished = self._attempt.context_tokens if isinstance(ending, Later) else 0, {}
        if isinstance(ending, Answered):
            tokens = self._meter.context_tokens
            finished = await self._inline.collect(ending.message, ending.plans)
        await self._attempt.commit(
            additions.entries,
            [
                *withdrawn,
                *additions.updates,
                *map(AgentResponseUpdate.from_message, finished.values()),
            ],
            result=outcome,
            context_tokens=tokens,
            finished=finished,
            requests=requests,
        )
        if isinstance(ending, Answered):
            log.info("model answered", calls=len(ending.plans), tokens=tokens)

    async def _commit_failure(self, failed: Failed, additions: Additions, outcome: Outcome) -> None:
        error, verdict = failed.error, failed.retry
        self._attempt.note(outcome=error.kind)
        await self._attempt.commit(
            updates=self._draft.withdrawal() + additions.updates,
            continuation=self._meter.background if failed.can_resume else None,
            result=outcome,
            requests=self.batch.changes if self.batch else None,
        )
        if verdict and verdict.retry and failed.model:
            self._count_retry(failed.model, error.kind)
        delay = verdict.delay if verdict else None
        log.warning("model failed", kind=error.kind, error=error.message, retry_in=delay)

    async def _admit(
        self, model: Model, request: ModelRequest, *, is_summary: bool = False
    ) -> Later | None:
        """Return what the call has to wait for: its batch, a budget or a rate limit."""
        batch = self.batch
        if batch and (wait := await batch.begin(model.name, self._draft.id)):
            return wait
        if batch and batch.has_results:  # They were admitted when they were queued.
            return None
        is_batched = bool(batch and not batch.is_direct)
        return await self._reserve(model, request, is_summary=is_summary, is_batched=is_batched)

    async def _reserve(
        self, model: Model, request: ModelRequest, *, is_summary: bool, is_batched: bool
    ) -> Later | None:
        return await self._throttle.admit(
            self._attempt,
            self._agent.agent.prices,
            model.name,
            request,
            self._meter,
            is_summary=is_summary,
            is_batched=is_batched,
        )

    async def _admit_queued(self, batch: BatchTurn, model: Model, request: ModelRequest) -> Later:
        """Return the wait for a request that is to be queued: for its batch, or for a budget.

        A step's first call has been admitted already. That it makes another shows only now.
        """
        if batch.has_results:
            try:
                wait = await self._reserve(
                    model, request, is_summary=self._is_summarising, is_batched=True
                )
            except Exception:
                batch.withhold()
                raise
            if wait:
                batch.withhold()
                return wait
        return batch.wait(model.name)

    def _until_queued(self) -> AbstractContextManager[None]:
        return self.batch.until_queued() if self.batch else nullcontext()

    async def _request(self, choice: Choice, view: View) -> ModelRequest:
        background = self._meter.background
        reader = await self._agent.result_reader() if view.limits else None
        window = view.window(reader.name) if reader else view.window()
        request = await self._agent.model_request(window, background.token if background else None)
        if choice.bridges_outage:
            # A model that can't read the files of inherited messages would leave them out.
            request = replace(request, inherited=0, cache={})
        if not reader and self._agent.expects_excerpts:
            # A tool that joins later makes the provider read the whole prompt at full price again.
            reader = await self._agent.result_reader()
        if reader:
            request = replace(request, tools=[*request.tools, reader.spec])
        if request.output_schema and request.tools and is_repair(window[-1]):
            # Some servers can hold a model to a schema only if it may call no tool.
            request = replace(request, options={**request.options, "tool_choice": "none"})
        return request

    def _stream(self, choice: Choice, view: View, model: Model, request: ModelRequest) -> Updates:
        """Pass a request through the gates, the middleware and telemetry to the model.

        In that order, gates see what would be published, and telemetry the model's own calls.
        """
        agent, self._has_streamed = self._agent, True

        def as_sent(request: ModelRequest) -> ModelRequest:
            # Roles are made to alternate last, because middleware can add messages.
            request = alternate(request) if view.omissions.alternate else request
            if model is choice.model:
                request = replace(request, context_window=agent.agent.context_window)
            return request

        def ask(request: ModelRequest) -> Updates:
            request = as_sent(request)
            stream = self._meter.stream(model, request)
            return self._watch.watching(request, stream) if self._watch.hooks else stream

        chain = [*agent.gates, *agent.middleware]
        if self.batch:
            chain.append(self.batch.link(model, request, as_sent))
        if not self._hooks:
            return through_model(chain, agent.ctx, request, ask)
        is_repeat = self.batch.is_repeat if self.batch else None
        telemetry = ModelTelemetry(self._hooks, model.name, self.deadline, is_repeat)
        return telemetry.showing(through_model([*chain, telemetry], agent.ctx, request, ask))

    async def _judge(self, size: int | None) -> Answered:
        """Finish the draft, check it as an answer, and plan its calls."""
        message, reason = self._draft.finish()
        has_calls = reason not in CUT_OFF and bool(results.open_items(message))
        is_answer = not (has_calls or is_refusal(message) or reason == "pause")
        output = self._agent.output if is_answer else None
        problem = self._problem_with(message, reason) if is_answer else None
        if is_answer and not (output or problem):
            problem = await self._missing_call()
        if output and not problem:
            self._draft.mark(STRUCTURED)
            message, _ = self._draft.finish()
        is_partial = self._is_partial(reason) and not (problem and self._tries.may_repair)
        if is_partial:
            self._draft.mark(marks.CUT_OFF.properties(reason))
            message, _ = self._draft.finish()
        plans = await plan_calls(message, self._agent) if has_calls else []
        if changes := self._agent.state.take_changes():
            self._draft.mark(marked(changes, self._draft.id))
            message, _ = self._draft.finish()
        is_crowded = compaction.is_crowded(self._meter.context_tokens, size)
        schema = output.schema if output else None
        return Answered(message, reason, plans, problem, is_crowded, schema, is_partial)

    def _problem_with(self, answer: Message, reason: str) -> str | None:
        output = self._agent.output
        if output and reason in CUT_OFF:
            return f"it was cut off ({reason})"
        if reason == "stop" and self._is_empty(answer):
            return EMPTY
        return output.problem_with(answer_of(answer)) if output else None

    async def _missing_call(self) -> str | None:
        """Say which call is missing, if the answer had to be a tool's result.

        A model that can't be forced to call may write text, which would pass for that result.
        """
        is_unforced = any(text.endswith(left_out("tool_choice")) for text in self.notices)
        if not (is_unforced and self._meter.latest):
            return None
        _, request = self._meter.latest
        choice = request.options.get("tool_choice")
        specs = [tool for tool in request.tools if isinstance(tool, ToolSpec)]
        if isinstance(choice, Mapping):
            specs = [spec for spec in specs if spec.name == choice["required_function_name"]]
        elif choice != "required":
            return None
        names = [full_name(spec.namespace, spec.name) for spec in specs]
        tools = [await self._agent.function(name) for name in names]
        if tools and all(tool and tool.ends_run for tool in tools):
            return f"it must be a call of {' or '.join(names)}"
        return None

    def _is_empty(self, message: Message) -> bool:
        """Whether the model gave no answer. A message that middleware emptied is meant to be so."""
        if self._meter.is_silent and says_nothing(message.contents):
            return True
        # An answer can itself begin with a tag that looks like a thought.
        is_insistent = not self._tries.may_repair and answer_of(message).strip()
        return bool(self._meter.latest) and only_prepares(message) and not is_insistent

    def _is_partial(self, reason: str) -> bool:
        """Whether the message was stopped before its end, and not at the user's own wish."""
        if reason != "length":
            return reason in CUT_OFF
        if not self._meter.latest:  # Middleware has answered in the model's place.
            return not is_chosen_length(self._agent.options, Usage(estimated_calls=1))
        return not is_chosen_length(self._meter.latest[1].options, self._meter.latest_usage)

    async def _model_failed(
        self, error: ModelError, choice: Choice | None, view: View | None
    ) -> Failed:
        agent, seconds = self._agent, max(self._time_left.seconds, 1)
        verdict = await retry.decide(error, self._tries.number, agent.options["retry"], seconds)
        # Another model can stand in neither for the model for summaries nor for a toolset.
        may_fall_back = not (self._uses_summary_model or agent.awaited_toolset is not None)
        failed = Failed(
            error,
            verdict,
            model=choice.model.name if choice else None,
            next_model=choice.fallback.name
            if choice and choice.fallback and may_fall_back
            else None,
            can_resume=error.resumable and self._meter.background is not None,
            is_for_summary=self._is_summarising,
        )
        # The other facts cost a pass over the conversation, and a retry comes before them all.
        if verdict.retry or not view:
            return failed
        failed = await self._with_remedies(failed, error, view)
        is_in_doubt = remedy_for(failed) and degrading.may_be_outage(error)
        if is_in_doubt and not await self._is_confirmed(error):
            return replace(failed, shortening=None, omission=None)
        return failed

    async def _with_remedies(self, failed: Failed, error: ModelError, view: View) -> Failed:
        """Add the facts that say whether a smaller request could succeed."""
        tries, compacts = self._tries, self._agent.agent.compaction is not None
        # The window of the agent's model for summaries is not the run's.
        is_own = not (self._uses_summary_model or tries.needs_summary)
        is_overflow = is_own and compaction.is_overflow(error)
        may_compact = is_overflow and compacts and tries.compactions < compaction.MAX_IN_A_ROW
        can_compact = may_compact and view.split(drastic=tries.compactions > 0) is not None
        failed = replace(failed, is_overflow=is_overflow, can_compact=can_compact)
        if not self._meter.latest:  # No request was sent, so none was refused.
            return failed
        return replace(
            failed,
            is_stuck=await self._attempt.is_stuck(error.kind),
            shows_huge_result=view.shows_huge_result(),
            shortening=view.next_shortening() if compacts else None,
            omission=view.next_omission(),
        )

    async def _is_confirmed(self, error: ModelError) -> bool:
        """Whether the error comes from the request's content. In doubt it doesn't."""
        if latest := self._meter.latest:
            # A batch's stored result would only repeat the error, so these calls are direct.
            model, request = latest[0], replace(latest[1], batch_result=None)
            with suppress(TimeoutError):
                async with self._time_left.timeout(self._agent.timeout):
                    probe = partial(self._meter.probe, model)
                    return await degrading.is_confirmed(error, request, probe)
        return False

    def _timeout_error(self) -> ModelError:
        if self._time_left.seconds <= CLOCK_SLACK:
            return ModelError("limit_exceeded", "reached max_seconds")
        if toolset := self._agent.awaited_toolset:
            return ModelError("tool_unavailable", f"{toolset} did not list its tools in time")
        reason = f"the model took longer than the timeout of {self._agent.timeout:g} s"
        safety = self._meter.replay_safety
        return ModelError("timeout", reason, resumable=True, replay_safety=safety)

    def _count_retry(self, model: str, kind: str) -> None:
        for hook in self._hooks:
            hook.retry(self._agent.agent.name, model, kind)

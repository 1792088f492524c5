"""The activity that calls the model."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

from perdure.activities import compaction
from perdure.activities.answer import (
    STRUCTURED,
    Draft,
    ask_for_repair,
    follow_calls,
    is_final_text,
    response_of,
    value_of,
)
from perdure.activities.messages import Additions, catch_up, running_total
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.step import ResolvedAgent, config_of
from perdure.activities.telemetry import Telemetry
from perdure.agents.gates import pass_gates
from perdure.agents.prices import context_window
from perdure.agents.retry import decide, may_replay
from perdure.log import log
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.history import ModelTurn, Outcome
from perdure.protocol.messages import Message
from perdure.protocol.response import AgentResponse, Fold, answer_of, to_result
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import Wire, preview
from perdure.providers.capabilities import has_side_effects
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.providers.model import BackgroundModel, Model, ModelRequest
from perdure.store.attempts import Attempt, Entry
from perdure.store.database import Fenced


async def call_model(runtime: Runtime, turn: ModelTurn) -> Outcome:
    return await runtime.attempt(turn, partial(_call_model, runtime, turn))


async def _call_model(runtime: Runtime, turn: ModelTurn, attempt: Attempt) -> Outcome:
    if attempt.result:
        return Outcome.model_validate_json(attempt.result)
    if attempt.number > MAX_LOST_ATTEMPTS:
        raise PerdureError(
            "worker_lost", f"{MAX_LOST_ATTEMPTS} workers were lost during step {turn.step}"
        )
    call = _ModelCall(runtime, attempt, turn)
    await call.open()
    if not call.has_question and turn.inputs:
        return await call.skip()
    if not call.has_question and turn.request and turn.request.fork_from:
        reason = "the conversation ends with an answer there; add input, or take an earlier step"
        raise PerdureError("invalid_input", f"fork_from: {reason}")
    try:
        return await (call.compact() if call.must_compact else call.answer())
    except ModelError as error:
        return await call.fail(error)


class _ModelCall:
    def __init__(self, runtime: Runtime, attempt: Attempt, turn: ModelTurn) -> None:
        self._runtime, self._attempt, self._turn = runtime, attempt, turn
        self._setup = ResolvedAgent.of(runtime, attempt.request, turn.options)
        # A deploy may have shortened the list.
        models = self._setup.models
        self._model, *self._fallbacks = models[turn.fallbacks :] or models[-1:]
        self._generation = Generation(self._setup, turn, self._model, runtime.telemetry)
        self._draft = Draft(attempt, self._setup.agent)
        self._background = Continuation.left_in(attempt)

    @property
    def has_question(self) -> bool:
        """False if all input was a resend of what has been answered."""
        messages = self._attempt.transcript.window
        return bool(messages) and (messages[-1].role != "assistant" or bool(messages[-1].input_id))

    @property
    def must_compact(self) -> bool:
        """The workflow knows that only within a run. A session's earlier runs tell the store."""
        if self._turn.request and self._is_crowded(self._attempt.context_tokens):
            return self._split() is not None
        return self._turn.compact

    async def open(self) -> None:
        # Input that can't be found fails only a run that has nothing else to do.
        is_opening = self._turn.request is not None
        additions = await catch_up(self._runtime, self._attempt, self._turn, strict=is_opening)
        if self._attempt.number > 1:
            reason = "the previous attempt lost its worker or its store"
            additions.announce(RunEvent(type="retry", kind="worker_lost", message=reason, delay=0))
            self._runtime.telemetry.retry(self._setup.agent.name, self._model.name, "worker_lost")
        if left := self._background:
            is_ours = left.run == self._turn.run and left.model == self._model.name
            if additions.entries or not is_ours:
                await left.cancel(self._runtime, self._attempt)
                self._background = None
        await self._attempt.commit(
            additions.entries,
            additions.updates,
            draft=self._draft.id,
            continuation=self._background,
        )

    async def answer(self) -> Outcome:
        token = self._background.token if self._background else None
        async with self._generation.within_limits():
            request = await self._setup.model_request(
                self._attempt.transcript, self._turn.run, token
            )
            await self._generation.stream(request, self._take)
        answer, problem = self._checked_answer()
        self._generation.count(answer.usage)
        await self._draft.release(answer)
        return await self._finish(answer, problem)

    async def compact(self) -> Outcome:
        additions = Additions()
        if parts := self._split():
            async with self._generation.within_limits():
                summary = await compaction.summarise(parts, self._generation.summarise)
            # Subscribers and transcripts get to see a summary too.
            said = summary.model_copy(update={"role": "assistant", "input_id": None})
            await pass_gates(self._setup.agent.update_gates, AgentResponseUpdate.from_message(said))
            await pass_gates(self._setup.agent.result_gates, AgentResponse(messages=[said]))
            additions.add(self._turn.run, summary, publish=False)
            news = f"summarised {len(parts.older)} older messages"
            additions.announce(RunEvent(type="compaction", message=news))
        return await self._commit(additions, self._outcome(again="answer"), context_tokens=0)

    async def fail(self, error: ModelError) -> Outcome:
        turn, background = self._turn, self._background if error.resumable else None
        outcome = self._outcome(failure=failure_of(error), again="resume" if background else None)
        outcome.crowded = error.kind == "context_overflow" and self._may_compact()
        event = await recover(outcome, error, turn, self._setup.options["retry"], self._fallbacks)
        updates = self._draft.withdrawal() + ([AgentResponseUpdate(event=event)] if event else [])
        await self._attempt.commit(updates=updates, continuation=background, result=outcome)
        if outcome.retry_in is not None:
            self._runtime.telemetry.retry(self._setup.agent.name, self._model.name, error.kind)
        log.warning("model failed", kind=error.kind, error=error.message, retry_in=outcome.retry_in)
        return outcome

    async def skip(self) -> Outcome:
        return await self._commit(Additions(), self._outcome())

    async def _take(self, update: AgentResponseUpdate) -> None:
        if token := update.continuation_token:
            self._background = Continuation(run=self._turn.run, model=self._model.name, token=token)
            try:
                await self._attempt.commit(draft=self._draft.id, continuation=self._background)
            except Fenced:
                if not Continuation.left_in(self._attempt):
                    await self._background.cancel(self._runtime, self._attempt)
                raise
        self._draft.add(update)

    def _checked_answer(self) -> tuple[AgentResponse, str | None]:
        """The answer, and what keeps it from fitting `response_format`."""
        draft, output = self._draft, self._setup.output
        answer, problem = draft.response(), None
        if output and is_final_text(answer.messages[0], answer.finish_reason):
            problem = output.problem_with(answer_of(answer.messages[0]))
            if not problem:
                draft.add(draft.update(additional_properties=STRUCTURED))
                answer = draft.response()
        answer.value = value_of(answer.messages[0])
        return answer, problem

    async def _finish(self, answer: AgentResponse, problem: str | None) -> Outcome:
        turn, [message], reason = self._turn, answer.messages, answer.finish_reason
        usage = turn.usage + answer.usage
        ending = self._draft.update(
            contents=[running_total(usage)], finish_reason=reason, value=answer.value
        )
        additions = Additions([Entry(self._draft.id, turn.run, message)], [ending])
        outcome = self._outcome(finish_reason=reason, text=preview(message.text))
        outcome.crowded = self._is_crowded(answer.usage.total_token_count)
        await follow_calls(message, self._setup, turn, outcome, additions)
        if problem:
            ask_for_repair(problem, turn, outcome, additions)
        if turn.want_result and outcome.is_answer:
            messages = self._attempt.transcript.of_run(turn.run)
            messages += [entry.message for entry in additions.entries]
            head = additions.entries[-1].id
            outcome.result = to_result(response_of(messages, usage, reason, head))
        await self._commit(additions, outcome, answer.usage.total_token_count)
        log.info("model answered", calls=len(outcome.calls), tokens=answer.usage.total_token_count)
        return outcome

    def _is_crowded(self, tokens: int) -> bool:
        agent = self._setup.agent
        size = agent.context_window or context_window(self._model.name)
        return bool(agent.compaction and size and tokens >= size * compaction.CROWDED)

    def _may_compact(self) -> bool:
        turn = self._turn
        is_allowed = self._setup.agent.compaction and turn.compactions < compaction.MAX_IN_A_ROW
        return is_allowed and not turn.compact and self._split() is not None

    def _split(self) -> compaction.Split | None:
        transcript, turn = self._attempt.transcript, self._turn
        inherited = transcript.inherited(turn.run)
        return compaction.split(transcript.window, inherited, drastic=turn.compactions > 0)

    async def _commit(
        self, additions: Additions, outcome: Outcome, context_tokens: int | None = None
    ) -> Outcome:
        outcome.head = additions.entries[-1].id if additions.entries else outcome.head
        await self._attempt.commit(
            additions.entries, additions.updates, result=outcome, context_tokens=context_tokens
        )
        return outcome

    def _outcome(self, **fields: Any) -> Outcome:
        request = self._turn.request
        return Outcome(
            head=self._attempt.transcript.head,
            store=self._runtime.store.identity,
            policy=config_of(self._runtime, request) if request else None,
            usage=self._generation.usage,
            cost=self._generation.cost,
            **fields,
        )


_FOR_SUMMARIES = ("idle_timeout", "store", "user", "safety_identifier", "metadata", "service_tier")


class Generation:
    def __init__(
        self, setup: ResolvedAgent, turn: ModelTurn, model: Model, telemetry: Telemetry
    ) -> None:
        self.model, self.usage = model, Usage()
        self._safety: ReplaySafety = "unknown"
        self.cost: float | None = None
        self._setup, self._telemetry = setup, telemetry
        self._deadline: asyncio.Timeout | None = None
        # The workflow learns the agent's limits only from the first turn.
        limits = setup.limits if turn.request else None
        self._needs_price = turn.needs_price or bool(limits and limits.max_cost)
        self._seconds_left = turn.seconds_left
        if self._seconds_left is None and limits:
            self._seconds_left = limits.max_seconds

    @asynccontextmanager
    async def within_limits(self) -> AsyncIterator[None]:
        name, timeout, left = self.model.name, self._setup.timeout, self._seconds_left
        if self._needs_price and not self._setup.agent.prices.knows(name):
            advice = "state it with Agent(prices=...)"
            raise ModelError("invalid_input", f"max_cost needs the price of {name}; {advice}")
        self._deadline = deadline = asyncio.timeout(timeout if left is None else min(timeout, left))
        try:
            async with deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            if left is not None and left <= timeout:
                raise ModelError("limit_exceeded", "reached max_seconds") from None
            raise ModelError(
                "timeout",
                f"the model took longer than the timeout of {timeout:g} s",
                resumable=True,
                replay_safety=self._safety,
            ) from None

    async def stream(
        self, request: ModelRequest, take: Callable[[AgentResponseUpdate], Awaitable[None]]
    ) -> None:
        is_finished = False
        if request.continuation_token or has_side_effects(request):
            self._safety = "safe" if request.continuation_token else "unsafe"
        agent = self._setup.agent.name
        with self._telemetry.model_call(agent, self.model.name, request, self._deadline) as seen:
            async with aclosing(self.model.stream(request)) as updates:
                async for update in updates:
                    is_finished = is_finished or update.finish_reason is not None
                    if update.continuation_token:
                        self._safety = "safe"
                    if seen:
                        seen.add(update)
                    await take(update)
            if not is_finished:
                raise ModelError("network", "the model's stream ended before its answer did")

    def count(self, usage: Usage) -> None:
        self.usage += usage
        if (cost := self._setup.agent.prices.cost(self.model.name, usage)) is not None:
            self.cost = (self.cost or 0) + cost

    async def summarise(self, text: str) -> str:
        options, fold = self._setup.options, Fold()
        request = ModelRequest(
            [Message("user", text)],
            compaction.INSTRUCTIONS,
            options={name: options[name] for name in _FOR_SUMMARIES if name in options},
        )

        async def take(update: AgentResponseUpdate) -> None:
            fold.add(update)

        await self.stream(request, take)
        self.count((response := fold.response()).usage)
        if not response.text.strip():
            raise ModelError("provider", "the model's summary is empty", suggested=True)
        return response.text


async def recover(
    outcome: Outcome,
    error: ModelError,
    turn: ModelTurn,
    retry: Mapping[str, Any],
    fallbacks: Sequence[Model],
) -> RunEvent | None:
    """Note the next move in `outcome`, and return what subscribers should hear of it."""
    if outcome.crowded or error.kind == "limit_exceeded":
        return None
    if (decision := await decide(error, turn.attempt, retry)).retry:
        outcome.retry_in = delay = decision.delay or 0
        return RunEvent(
            type="retry", kind=error.kind, message=error.message, attempt=turn.attempt, delay=delay
        )
    if fallbacks and may_replay(error):
        outcome.again = "fallback"
        message = f"{fallbacks[0].name} takes over, after {error.message}"
        return RunEvent(type="fallback", kind=error.kind, message=message)
    return None


CANCEL_SECONDS = 10


class Continuation(Wire):
    """What the store keeps of a background response that a run is waiting for."""

    run: str
    model: str
    token: str

    @classmethod
    def left_in(cls, attempt: Attempt) -> "Continuation | None":
        return cls.model_validate_json(attempt.continuation) if attempt.continuation else None

    async def cancel(self, runtime: Runtime, attempt: Attempt) -> None:
        """A failure costs only tokens, so it doesn't hold the run up."""
        try:
            model = ResolvedAgent.of(runtime, attempt.request).model_named(self.model)
            if isinstance(model, BackgroundModel):
                await asyncio.wait_for(model.cancel(self.token), CANCEL_SECONDS)
        except (PerdureError, TimeoutError) as error:
            log.warning("could not cancel a background response", error=str(error))

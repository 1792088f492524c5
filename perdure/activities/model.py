"""The activity that calls the model."""

import asyncio
from contextlib import aclosing
from typing import Any

import structlog

from perdure.activities import answers
from perdure.activities.background import Continuation
from perdure.activities.drafts import Draft
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.setup import Setup
from perdure.activities.turns import Additions, catch_up, running_total
from perdure.agents.retry import decide, may_replay
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.response import answer_of
from perdure.protocol.result import to_result
from perdure.protocol.steps import ModelTurn, Outcome
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.store.attempts import Attempt, Entry
from perdure.store.errors import Fenced

log = structlog.get_logger("perdure")


async def call_model(runtime: Runtime, turn: ModelTurn) -> Outcome:
    attempt = await runtime.begin(turn, turn.request)
    if attempt.result:
        return Outcome.model_validate_json(attempt.result)
    if attempt.number > MAX_LOST_ATTEMPTS:
        raise PerdureError(
            "worker_lost", f"{MAX_LOST_ATTEMPTS} workers were lost during step {turn.step}"
        )
    call = _ModelCall(runtime, attempt, turn)
    await call.open()
    if turn.inputs and not call.has_question:
        return await call.skip()
    try:
        await call.stream()
    except ModelError as error:
        return await call.fail(error)
    return await call.finish()


class _ModelCall:
    def __init__(self, runtime: Runtime, attempt: Attempt, turn: ModelTurn) -> None:
        self._runtime, self._attempt, self._turn = runtime, attempt, turn
        self._setup = Setup.of(runtime, attempt.request)
        # A deploy may have shortened the list.
        models = self._setup.models
        self._model, *self._fallbacks = models[turn.fallbacks :] or models[-1:]
        self._draft = Draft(attempt, self._setup.agent)
        self._background = Continuation.left_in(attempt)

    @property
    def has_question(self) -> bool:
        """False if all input was a resend of what has been answered."""
        messages = self._attempt.transcript.messages
        return bool(messages) and (messages[-1].role != "assistant" or bool(messages[-1].input_id))

    async def open(self) -> None:
        additions = await catch_up(self._runtime, self._attempt, self._turn, strict=True)
        if self._attempt.number > 1:
            reason = "the previous attempt lost its worker or its store"
            additions.announce(RunEvent(type="retry", kind="worker_lost", message=reason, delay=0))
        if left := self._background:
            outdated = additions.entries or (left.run, left.model) != (
                self._turn.run,
                self._model.name,
            )
            if outdated:
                await left.cancel(self._runtime, self._attempt)
                self._background = None
        await self._attempt.commit(
            additions.entries,
            additions.updates,
            draft=self._draft.id,
            continuation=self._background,
        )

    async def stream(self) -> None:
        token = self._background.token if self._background else None
        request = self._setup.model_request(self._attempt.transcript, self._turn.run, token)
        deadline = asyncio.timeout(self._setup.timeout)
        try:
            async with deadline, aclosing(self._model.stream(request)) as updates:
                async for update in updates:
                    if update.continuation_token:
                        await self._remember(update.continuation_token)
                    self._draft.add(update)
        except TimeoutError:
            if not deadline.expired():
                raise
            message = f"the model took longer than the timeout of {self._setup.timeout:g} s"
            safety: ReplaySafety = "safe" if self._background else "unknown"
            raise ModelError("timeout", message, resumable=True, replay_safety=safety) from None
        if not self._draft.is_finished:
            raise ModelError("network", "the model's stream ended before its answer did")

    async def _remember(self, token: str) -> None:
        self._background = Continuation(run=self._turn.run, model=self._model.name, token=token)
        try:
            await self._attempt.commit(draft=self._draft.id, continuation=self._background)
        except Fenced:
            if not Continuation.left_in(self._attempt):
                await self._background.cancel(self._runtime, self._attempt)
            raise

    async def finish(self) -> Outcome:
        turn, draft, output = self._turn, self._draft, self._setup.output
        answer, problem = draft.response(), None
        reason = answer.finish_reason
        if output and answers.is_final_text(answer.messages[0], reason):
            problem = output.problem_with(answer_of(answer.messages[0]))
            if not problem:
                draft.add(draft.update(additional_properties=answers.STRUCTURED))
                answer = draft.response()
        [message] = answer.messages
        answer.value = answers.value_of(message)
        await draft.release(answer)

        usage = turn.usage + answer.usage
        ending = draft.update(
            contents=[running_total(usage)], finish_reason=reason, value=answer.value
        )
        additions = Additions([Entry(draft.id, turn.run, message)], [ending])
        outcome = self._outcome(
            usage=answer.usage, finish_reason=reason, text=preview(message.text)
        )
        answers.follow_calls(message, turn, outcome, additions)
        if problem:
            answers.ask_for_repair(problem, turn, outcome, additions)
        outcome.head = additions.entries[-1].id
        if turn.want_result and outcome.is_answer:
            messages = self._attempt.transcript.of_run(turn.run)
            messages += [entry.message for entry in additions.entries]
            outcome.result = to_result(answers.response_of(messages, usage, reason, outcome.head))
        await self._attempt.commit(additions.entries, additions.updates, result=outcome)
        log.info("model answered", calls=len(outcome.calls), tokens=answer.usage.total_token_count)
        return outcome

    async def fail(self, error: ModelError) -> Outcome:
        decision = await decide(error, self._turn.attempt, self._setup.options["retry"])
        background = self._background if error.resumable else None
        outcome = self._outcome(failure=Failure.of(error), again="resume" if background else None)
        updates = self._draft.withdrawal()
        if decision.retry:
            outcome.retry_in = decision.delay or 0
            event = RunEvent(
                type="retry",
                kind=error.kind,
                message=error.message,
                attempt=self._turn.attempt,
                delay=outcome.retry_in,
            )
            updates.append(AgentResponseUpdate(event=event))
        elif self._fallbacks and may_replay(error):
            outcome.retry_in, outcome.again = 0, "fallback"
            message = f"{self._fallbacks[0].name} takes over, after {error.message}"
            event = RunEvent(type="fallback", kind=error.kind, message=message)
            updates.append(AgentResponseUpdate(event=event))
        await self._attempt.commit(updates=updates, continuation=background, result=outcome)
        log.warning("model failed", kind=error.kind, error=error.message, retry_in=outcome.retry_in)
        return outcome

    async def skip(self) -> Outcome:
        outcome = self._outcome()
        await self._attempt.commit(result=outcome)
        return outcome

    def _outcome(self, **fields: Any) -> Outcome:
        return Outcome(
            head=self._attempt.transcript.head,
            store=self._runtime.store.identity,
            limits=self._setup.limits if self._turn.request else None,
            **fields,
        )

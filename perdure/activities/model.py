"""The activity that calls the model."""

import asyncio
from contextlib import aclosing

import structlog

from perdure.activities import results
from perdure.activities.plans import plan_calls
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.setup import Setup
from perdure.activities.turns import catch_up, new_id, response_of, running_total, withdrawal
from perdure.agents.retry import decide
from perdure.protocol.content import TextContent, UsageContent
from perdure.protocol.errors import Failure, PerdureError
from perdure.protocol.fold import Fold
from perdure.protocol.messages import Message
from perdure.protocol.result import to_result
from perdure.protocol.steps import ModelTurn, Outcome
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview
from perdure.providers.errors import ModelError
from perdure.store.attempts import Attempt, Entry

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
        self._id = new_id()
        self._fold = Fold()
        self._published = False

    @property
    def has_question(self) -> bool:
        """False if all input was a resend of what has been answered."""
        messages = self._attempt.transcript.messages
        return bool(messages) and (messages[-1].role != "assistant" or bool(messages[-1].input_id))

    async def open(self) -> None:
        additions = await catch_up(self._runtime, self._attempt, self._turn, strict=True)
        if self._attempt.number > 1:
            reason = "the previous attempt lost its worker or its store"
            event = RunEvent(type="retry", kind="worker_lost", message=reason, delay=0)
            additions.updates.append(AgentResponseUpdate(event=event))
        await self._attempt.commit(additions.entries, additions.updates, draft=self._id)

    async def stream(self) -> None:
        request = self._setup.model_request(self._attempt.transcript)
        deadline = asyncio.timeout(self._setup.timeout)
        try:
            async with deadline, aclosing(self._setup.model.stream(request)) as updates:
                async for update in updates:
                    self._forward(update)
        except TimeoutError:
            if not deadline.expired():
                raise
            message = f"the model took longer than the timeout of {self._setup.timeout:g} s"
            raise ModelError("timeout", message) from None
        if not self._fold.finish_reason:
            raise ModelError("network", "the model's stream ended before its answer did")

    def _forward(self, update: AgentResponseUpdate) -> None:
        update = update.model_copy(update={"message_id": self._id, "role": "assistant"})
        self._fold.add(update)
        # Subscribers hear of usage and of the finish only when the answer is committed.
        update.contents = [c for c in update.contents if not isinstance(c, UsageContent)]
        update.finish_reason = None
        if update.contents or update.additional_properties or update.merge_mode == "replace":
            self._attempt.publish(update)
            self._published = True

    async def finish(self) -> Outcome:
        if not self._fold.response().messages:
            self._forward(AgentResponseUpdate(contents=[TextContent(text="")]))
        answer, run = self._fold.response(), self._turn.run
        [message], reason = answer.messages, answer.finish_reason
        usage = self._turn.usage + answer.usage
        entries = [Entry(self._id, run, message)]
        updates = [self._update(contents=[running_total(usage)], finish_reason=reason)]
        outcome = self._outcome(
            usage=answer.usage, finish_reason=reason, text=preview(message.text)
        )

        if reason in ("length", "content_filter"):
            for index, call in enumerate(message.calls):
                cut = results.failed(call, f"The call was cut off ({reason}), and was not run.")
                entries.append(Entry(new_id(), run, results.result_message(message, index, cut)))
                updates.append(AgentResponseUpdate.of(entries[-1].message))
        else:
            outcome.calls = plan_calls(message)
            updates += results.placeholders(message)
        outcome.head = entries[-1].id
        if self._turn.want_result and not outcome.calls:
            messages = [*self._messages, *(entry.message for entry in entries)]
            outcome.result = to_result(response_of(messages, usage, reason, outcome.head))
        await self._attempt.commit(entries, updates, result=outcome)
        log.info("model answered", calls=len(outcome.calls), tokens=answer.usage.total_token_count)
        return outcome

    async def fail(self, error: ModelError) -> Outcome:
        decision = await decide(error, self._turn.attempt, self._setup.options["retry"])
        outcome = self._outcome(failure=Failure.of(error))
        updates = [withdrawal(self._id)] if self._published else []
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
        await self._attempt.commit(updates=updates, result=outcome)
        log.warning("model failed", kind=error.kind, error=error.message, retry_in=outcome.retry_in)
        return outcome

    async def skip(self) -> Outcome:
        outcome = self._outcome()
        await self._attempt.commit(result=outcome)
        return outcome

    @property
    def _messages(self) -> list[Message]:
        return self._attempt.transcript.of_run(self._turn.run)

    def _update(self, **fields: object) -> AgentResponseUpdate:
        stamp = {"message_id": self._id, "role": "assistant"}
        return AgentResponseUpdate.model_validate({**stamp, **fields})

    def _outcome(self, **fields: object) -> Outcome:
        limits = self._setup.limits if self._turn.request else None
        place = {"head": self._attempt.transcript.head, "store": self._runtime.store.identity}
        return Outcome.model_validate({**place, "limits": limits, **fields})

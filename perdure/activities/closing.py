"""The activity that ends a run when a model call can't."""

from functools import partial

from perdure.activities.answers import response_of
from perdure.activities.background import Continuation
from perdure.activities.runtime import Runtime
from perdure.activities.setup import policy_of
from perdure.activities.turns import catch_up, running_total
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.history import ClosingTurn, Outcome
from perdure.protocol.pages import RunRecord
from perdure.protocol.response import to_result
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.attempts import Attempt
from perdure.store.endings import save_ending


async def close_run(runtime: Runtime, turn: ClosingTurn) -> Outcome:
    close = partial(_close_run, runtime, turn)
    try:
        return await runtime.attempt(turn, close)
    except PerdureError as error:
        # The run's input needs a place all the same.
        if error.kind == "store_behind" and turn.error:
            turn.head, turn.error = None, failure_of(error)
        elif turn.request and error.message.startswith("fork_from"):
            turn.request.fork_from = None
        else:
            raise
    return await runtime.attempt(turn, close)


async def _close_run(runtime: Runtime, turn: ClosingTurn, attempt: Attempt) -> Outcome:
    if attempt.result:
        outcome = Outcome.model_validate_json(attempt.result)
    else:
        outcome = await _close(runtime, attempt, turn)
    if end := turn.error or outcome.result:
        record = RunRecord.of(turn.run, end, attempt.request.agent, turn.step, turn.usage)
        await save_ending(runtime.store, attempt.writer, record)
    return outcome


async def _close(runtime: Runtime, attempt: Attempt, turn: ClosingTurn) -> Outcome:
    if background := Continuation.left_in(attempt):
        await background.cancel(runtime, attempt)
    additions = await catch_up(runtime, attempt, turn, strict=False)
    head = additions.entries[-1].id if additions.entries else attempt.transcript.head
    outcome = Outcome(head=head, store=runtime.store.identity)
    outcome.policy = policy_of(runtime, turn.request) if turn.request else None
    if turn.error is None:
        messages = attempt.transcript.of_run(turn.run)
        response = response_of(messages, turn.usage, turn.finish_reason, head)
        outcome.result = to_result(response)
        # After a reset, the stream has started over without these.
        additions.updates.append(
            AgentResponseUpdate(
                contents=[running_total(turn.usage)],
                finish_reason=turn.finish_reason,
                value=response.value,
            )
        )
    await attempt.commit(additions.entries, additions.updates, result=outcome)
    return outcome

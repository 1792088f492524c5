"""The activity that calls the model: begin, catch up, build the request, stream, decide, commit."""

from dataclasses import replace
from functools import partial

from perdure.activities.messages import catch_up, new_id
from perdure.activities.model.answer import (
    Continuation,
    response_of,
)
from perdure.activities.model.model_attempt import ModelAttempt
from perdure.activities.model.outcomes import (
    Answered,
    additions_for,
    decide,
    repair_request,
)
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.step import ResolvedAgent, TimeLeft, config_of, owner_of
from perdure.protocol.activity_io import ModelTurn, Outcome
from perdure.protocol.errors import PerdureError
from perdure.protocol.previews import last_said, question_in
from perdure.protocol.response import partial_text_of, running_total, to_result
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Spent
from perdure.store.attempts import Attempt
from perdure.store.model_calls import CallRecord


async def call_model(runtime: Runtime, turn: ModelTurn) -> Outcome:
    return await runtime.attempt(turn, partial(_call_model, runtime, turn))


async def _call_model(runtime: Runtime, turn: ModelTurn, attempt: Attempt) -> Outcome:
    # Begin. The attempt holds the claim, and an earlier one may have finished the work.
    if attempt.result:
        return Outcome.model_validate_json(attempt.result)
    if attempt.number > MAX_LOST_ATTEMPTS:
        reason = f"{MAX_LOST_ATTEMPTS} workers were lost during step {turn.step}"
        raise PerdureError("worker_lost", reason)
    missed = await _missed_outcome(attempt, turn)
    if missed and missed.calls and missed.head == attempt.transcript.head:
        # The calls run, as they would have if the interrupt had come a moment later.
        late = missed.model_copy(update={"late_step": attempt.transcript.steps[-1]})
        await attempt.commit(result=late)
        return late
    time_left = TimeLeft(runtime, attempt, turn)

    # Catch up with the tools' results and the input. A result can hand the run to another agent.
    news = await catch_up(runtime, attempt, turn, time_left)
    if attempt.number > 1:
        reason = "the previous attempt lost its worker or its store"
        news.announce(RunEvent(type="retry", kind="worker_lost", message=reason, delay=0))
    if not (news.entries or turn.inputs) and _ends_cut_off(attempt, turn):
        news.add(turn.run, repair_request("That answer was cut off. Give it again, whole."))
    draft_id, follows_a_loss = new_id(), attempt.draft is not None
    # A background response can't be resumed once it has missed a message.
    background = None if news.entries else Continuation.left_in(attempt)
    owner = owner_of(runtime, attempt, [entry.message for entry in news.entries])
    if runtime.serves(owner):
        place = (attempt.writer.conversation, turn.run, draft_id, turn.step)
        attempt.call = CallRecord(*place, owner, runtime.agent(owner).version)
    await attempt.commit(news.entries, news.updates, draft=draft_id, continuation=background)
    agent = ResolvedAgent(runtime, attempt, turn.options)

    # Build the request, and stream the answer.
    call = ModelAttempt(runtime, attempt, turn, agent, draft_id, time_left)
    ending = await call.make(news)

    # Decide.
    outcome = decide(turn, ending)
    if outcome.remedy and call.is_summarising:
        outcome.crowded = True  # Otherwise the next turn would try the remedy on an answer.
    if follows_a_loss:
        await call.take_over_spending()
    spent = call.spent + Spent.of(missed.usage, missed.cost) if missed else call.spent
    total = running_total(turn.usage + spent.usage, turn.cost + spent.cost)
    additions = additions_for(turn, ending, outcome, total)
    for text, kind in call.notices.items():
        additions.notice(text, kind, given=turn.noticed)

    # Commit the message, its last updates and the outcome together.
    outcome.head = additions.entries[-1].id if additions.entries else attempt.transcript.head
    outcome.store = runtime.store.identity
    outcome.usage, outcome.cost = spent.usage, spent.cost
    outcome.notices = news.notices + additions.notices
    if turn.inputs or turn.request:
        outcome.said = last_said(attempt.transcript.window)
    if turn.request:
        outcome.policy = config_of(runtime, attempt, agent.agent.name)
        outcome.question = question_in(await attempt.run_messages())
    if turn.request or agent.agent.name != attempt.request.agent:
        outcome.agent = agent.agent.name
    if turn.want_result and isinstance(ending, Answered) and outcome.is_answer:
        messages = await attempt.run_messages() + [new.message for new in additions.entries]
        response = response_of(turn.run, messages, total, ending.finish_reason, outcome.head)
        outcome.result = to_result(response)
    await call.commit(ending, additions, outcome)
    await call.throttle.settle(call.meter.requests, call.meter.spent.usage.total_token_count)
    if isinstance(ending, Answered):
        await call.inline.finish(ending.message, outcome.calls)
    return outcome


def _ends_cut_off(attempt: Attempt, turn: ModelTurn) -> bool:
    """Whether the run's last message is a partial answer, at which it paused and was resumed."""
    transcript = attempt.transcript
    return transcript.has_run(turn.run) and partial_text_of(transcript.messages[-1]) is not None


async def _missed_outcome(attempt: Attempt, turn: ModelTurn) -> Outcome | None:
    """The previous turn's outcome, if an interrupt kept the workflow from hearing of it."""
    transcript = attempt.transcript
    if transcript.head == turn.head or transcript.runs[-1:] != [turn.run]:
        return None
    previous = replace(attempt.writer, turn=turn.turn - 1).key
    stored = (await attempt.results([previous])).get(previous)
    outcome = Outcome.model_validate_json(stored.json) if stored and stored.json else None
    return outcome if outcome and outcome.head != turn.head else None

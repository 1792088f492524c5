"""The activity that calls the model: begin, catch up, ask, decide, report and commit.

Each stage returns a value for the next. Once the turn has caught up, each is handed only the parts
of the `ModelTurn` that it needs.
"""

from dataclasses import replace
from functools import partial

from perdure.activities.batches.turn import BatchTurn, announce_request, batch_settings
from perdure.activities.messages import Additions, catch_up
from perdure.activities.model import compaction, preflight
from perdure.activities.model.answer import response_of
from perdure.activities.model.meter import Continuation
from perdure.activities.model.model_attempt import ModelAttempt
from perdure.activities.model.outcomes import (
    Answered,
    Compacted,
    Ending,
    Failed,
    Tries,
    additions_for,
    decide,
    repair_request,
)
from perdure.activities.runtime import MAX_LOST_ATTEMPTS, Runtime
from perdure.activities.step import ResolvedAgent, TimeLeft, config_of, owner_of
from perdure.pacing import off_loop
from perdure.protocol.activity_io import ModelTurn, Outcome
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import new_id
from perdure.protocol.moves import CallTools, Finish, move_of, outcome_of
from perdure.protocol.previews import last_said, lead_to, question_in
from perdure.protocol.response import partial_text_of, running_total
from perdure.protocol.updates import RunEvent
from perdure.protocol.usage import Limits, Spent
from perdure.protocol.values import preview
from perdure.store.attempts import Attempt
from perdure.store.model_calls import CallRecord


async def call_model(runtime: Runtime, turn: ModelTurn) -> Outcome:
    throttle = preflight.Throttle(runtime, turn.priority, turn.fairness_key)
    try:
        outcome = await runtime.attempt(turn, partial(_call_model, runtime, turn, throttle))
    finally:
        await throttle.settle()  # An attempt that was cut short has not done so.
    if outcome.batched:
        await announce_request(runtime)
    return outcome


async def _call_model(
    runtime: Runtime, turn: ModelTurn, throttle: preflight.Throttle, attempt: Attempt
) -> Outcome:
    # Begin. The attempt holds the claim, and an earlier one may have finished the work.
    if attempt.result:
        return Outcome.model_validate_json(attempt.result)
    if attempt.number > MAX_LOST_ATTEMPTS:
        reason = f"{MAX_LOST_ATTEMPTS} workers were lost during step {turn.step}"
        raise PerdureError("worker_lost", reason)
    missed = await _missed_outcome(attempt)
    if missed and missed.head == attempt.transcript.head and isinstance(move_of(missed), CallTools):
        # The calls run, as they would have if the interrupt had come a moment later.
        late = missed.model_copy(update={"late_step": attempt.transcript.steps[-1]})
        await attempt.commit(result=late)
        return late
    time_left, follows_a_loss = _time_left(runtime, attempt, turn), attempt.draft is not None

    # Catch up with the tools' results and the input. A result can hand the run to another agent.
    news = await catch_up(runtime, attempt, turn, time_left)
    if not (news.entries or turn.inputs) and _ends_cut_off(attempt):
        news.add(turn.run, repair_request("That answer was cut off. Give it again, whole."))
    draft_id = await _open_draft(runtime, attempt, news)
    agent = ResolvedAgent(runtime, attempt, turn.options)

    # Ask the model, and decide what follows.
    tries = Tries.before(turn)
    settings = batch_settings(runtime, attempt, time_left.seconds, turn.seconds_spent)
    asked = agent.ctx.model
    batch = await BatchTurn.load(runtime, attempt, settings, asked) if settings else None
    call = ModelAttempt(runtime, attempt, agent, draft_id, tries, time_left, throttle, batch)
    ending = await _ask(call, attempt, agent, turn, tries, news)
    move = decide(ending, tries)

    # Tell subscribers of it.
    spent = await call.spending(ending, follows_a_loss=follows_a_loss)
    if missed:
        spent += Spent.of(missed.usage, missed.cost)
    total = running_total(turn.usage + spent.usage, turn.cost + spent.cost)
    additions = additions_for(turn.run, ending, move, tries, total)
    for text, kind in (agent.notices | call.notices).items():
        additions.notice(text, kind, given=turn.noticed)

    # Tell the workflow, and commit.
    outcome = outcome_of(move)
    outcome.head = additions.entries[-1].id if additions.entries else attempt.transcript.head
    outcome.usage, outcome.cost = spent.usage, spent.cost
    outcome.batched = bool(batch and batch.keeps_requests)
    outcome.notices = news.notices + additions.notices
    await _describe_run(outcome, runtime, attempt, agent.agent.name, turn)
    if isinstance(ending, Answered):
        outcome.finish_reason, outcome.text = ending.finish_reason, preview(ending.message.text)
        if outcome.waiting_ids and outcome.head:
            outcome.lead = lead_to(outcome.head, ending.message, attempt.transcript.window)
        if turn.want_result and isinstance(move, Finish):
            messages = await attempt.run_messages() + [new.message for new in additions.entries]
            response = response_of(turn.run, messages, total, ending.finish_reason, outcome.head)
            outcome.result = await attempt.to_result(response)
    await call.commit(ending, additions, outcome)
    return outcome


async def _ask(
    call: ModelAttempt,
    attempt: Attempt,
    agent: ResolvedAgent,
    turn: ModelTurn,
    tries: Tries,
    news: Additions,
) -> Ending:
    """Choose a model, check that it may be called, and get an answer or a summary from it."""
    transcript, request = attempt.transcript, turn.request
    if request and news.notices and not transcript.has_run(turn.run):
        return Failed(PerdureError("blocked", news.notices[-1]))
    # The workflow lacks the agent's limits until a turn has ended, which interrupts can prevent.
    limits = agent.agent.limits.under(request.limits) if request else Limits()
    needs_price = turn.needs_price or bool(limits.max_cost) or attempt.has_budget
    has_input, begins_fork = bool(turn.inputs), bool(request and request.fork_from)
    choice = view = None
    try:
        async with call.deadline:
            choice = await preflight.choose_model(agent, attempt, tries.fallbacks)
            await call.take_over(choice.model, has_news=bool(news.entries))
            if call.batch and request:
                await call.batch.check_models(agent)
            if needs_price:
                preflight.check_price(agent.agent, choice.model)
            size = await preflight.context_size(agent.agent, choice.model)

            if news.is_resend or not preflight.has_question(
                transcript.window, has_input=has_input, begins_fork=begins_fork
            ):
                return None
            await preflight.check_progress(attempt, limits.max_steps)
            if result := preflight.ending_result(transcript.window):
                return await call.answer_with(result, size)

            await attempt.load_files(choice.model.name)
            view = preflight.view_for(attempt, choice, size, tries)
            # Only the store knows how full a session's earlier runs have left the context.
            is_crowded = request and compaction.is_crowded(attempt.context_tokens, size)
            is_due = tries.needs_summary or is_crowded
            split = partial(view.split, drastic=tries.compactions > 0)
            if is_due and (parts := await off_loop(split, messages=len(transcript.window))):
                return await call.summarise(choice, view, parts, needs_price=needs_price)
            return Compacted() if tries.needs_summary else await call.answer(choice, view, size)
    except Exception as error:
        return await call.failed(error, choice, view)


async def _missed_outcome(attempt: Attempt) -> Outcome | None:
    """Return the previous turn's outcome, if an interrupt kept the workflow from hearing of it."""
    transcript, writer = attempt.transcript, attempt.writer
    if transcript.head == writer.head or transcript.runs[-1:] != [writer.run]:
        return None
    previous = replace(writer, turn=writer.turn - 1).key
    stored = (await attempt.results([previous])).get(previous)
    outcome = Outcome.model_validate_json(stored.json) if stored and stored.json else None
    return outcome if outcome and outcome.head != writer.head else None


def _time_left(runtime: Runtime, attempt: Attempt, turn: ModelTurn) -> TimeLeft:
    if turn.seconds_left is not None or not turn.request:
        return TimeLeft(turn.seconds_left)
    # The workflow learns the agent's limits only from the first turn.
    limits = config_of(runtime, attempt, owner_of(runtime, attempt)).limits
    seconds = limits.under(turn.request.limits).max_seconds
    return TimeLeft(seconds and seconds - turn.seconds_spent)


def _ends_cut_off(attempt: Attempt) -> bool:
    """Whether the run's last message is a partial answer, at which it paused and was resumed."""
    transcript, run = attempt.transcript, attempt.writer.run
    return transcript.has_run(run) and partial_text_of(transcript.messages[-1]) is not None


async def _open_draft(runtime: Runtime, attempt: Attempt, news: Additions) -> str:
    """Commit the news and begin the call's record. Return the id of the model's next message."""
    if attempt.number > 1:
        reason = "the previous attempt lost its worker or its store"
        news.announce(RunEvent(type="retry", kind="worker_lost", message=reason, delay=0))
    draft_id, writer = new_id(), attempt.writer
    owner = owner_of(runtime, attempt, [entry.message for entry in news.entries])
    if runtime.serves(owner):
        place = (writer.conversation, writer.run, draft_id, writer.step)
        attempt.call = CallRecord(*place, owner, runtime.agent(owner).version)
        if attempt.request.batch:  # Losing this attempt costs nothing.
            attempt.note(cost=0.0)
    # A background response can't be resumed once it has missed a message.
    background = None if news.entries else Continuation.left_in(attempt)
    await attempt.commit(news.entries, news.updates, draft=draft_id, continuation=background)
    return draft_id


async def _describe_run(
    outcome: Outcome, runtime: Runtime, attempt: Attempt, agent: str, turn: ModelTurn
) -> None:
    """Add to the outcome what the workflow may not know yet of the run and its `agent`."""
    outcome.store = runtime.store.identity
    if turn.inputs or turn.request:
        outcome.said = last_said(attempt.transcript.window)
    if turn.request:
        outcome.policy = config_of(runtime, attempt, agent)
        outcome.question = question_in(await attempt.run_messages())
    named = attempt.request.agent
    if turn.request or attempt.transcript.agent_for(named) != named:
        outcome.agent = agent

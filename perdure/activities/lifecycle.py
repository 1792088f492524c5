"""The activities beside a run's steps: closing it, publishing its events, and recounting."""

from contextlib import suppress
from functools import partial

from perdure.activities.batches.turn import give_up_requests
from perdure.activities.intake import first_answer
from perdure.activities.messages import Additions, catch_up
from perdure.activities.model.answer import response_of, says_nothing
from perdure.activities.model.meter import Continuation
from perdure.activities.remote import cancel_waiting_tasks
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.step import ResolvedAgent, config_of, owner_of
from perdure.activities.workspace import TurnFiles
from perdure.protocol import marks
from perdure.protocol.activity_io import (
    Announcement,
    ClosingTurn,
    Outcome,
)
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.messages import Message, is_summary_or_repair, workspace_after
from perdure.protocol.pages import RunRecord
from perdure.protocol.response import Fold, running_total
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Recount, Spent
from perdure.store.attempts import Attempt
from perdure.store.endings import save_ending
from perdure.store.spending import recorded_spending


class _ForkUndone(Exception):
    """The transcript is no longer the one that the attempt has loaded."""


async def close_run(runtime: Runtime, turn: ClosingTurn) -> Outcome:
    close = partial(_close_run, runtime, turn)
    while True:
        try:
            return await runtime.attempt(turn, close)
        except _ForkUndone:
            continue
        except PerdureError as error:
            # The run's input needs a place all the same.
            has_no_source = error.kind in ("not_found", "invalid_input")
            if error.kind == "store_behind" and turn.error and turn.head:
                turn.head, turn.error = None, failure_of(error)
            elif has_no_source and turn.request and turn.request.fork_from:
                turn.request.fork_from = None
            else:
                raise


async def _close_run(runtime: Runtime, turn: ClosingTurn, attempt: Attempt) -> Outcome:
    if attempt.result:
        outcome = Outcome.model_validate_json(attempt.result)
    else:
        outcome = await _close(runtime, attempt, turn)
    if turn.error and turn.error.kind == "cancelled":
        await cancel_waiting_tasks(runtime, attempt)
    if end := turn.error or outcome.result:
        record = RunRecord.of(
            turn.run,
            end,
            owner_of(runtime, attempt),
            turn.step,
            turn.usage,
            round(turn.cost, 8) or None,
        )
        await save_ending(runtime.store, attempt.writer, record)
    return outcome


async def _close(runtime: Runtime, attempt: Attempt, turn: ClosingTurn) -> Outcome:
    if turn.error:
        await _undo_fruitless_fork(runtime, attempt, turn)
        await attempt.revoke_background()
        # Nobody must wait in line behind a run that has ended.
        if runtime.rate_limits or attempt.has_budget:
            await runtime.store.rate_limiter.leave(attempt.writer.conversation)
    if background := Continuation.left_in(attempt):
        with suppress(PerdureError):  # The agent may be gone.
            await background.cancel(ResolvedAgent(runtime, attempt, {}))
    additions = await catch_up(runtime, attempt, turn)
    head = additions.entries[-1].id if additions.entries else attempt.transcript.head
    outcome = Outcome(head=head, store=runtime.store.identity, notices=additions.notices)
    # A run that was cut short may not have heard yet of a handoff, such as an earlier run's.
    owner = owner_of(runtime, attempt, [entry.message for entry in additions.entries])
    if turn.request and not turn.error:
        _check_added(additions)
    outcome.agent = owner if runtime.serves(owner) else None
    outcome.policy = config_of(runtime, attempt, owner) if turn.request else None
    if turn.error is None:
        messages, reason = await attempt.run_messages(), turn.finish_reason
        if not messages and (first := await first_answer(runtime, attempt)):
            messages, reason = first
            additions.updates += map(AgentResponseUpdate.from_message, messages)
        total = running_total(turn.usage, turn.cost)
        response = response_of(turn.run, messages, total, reason, head)
        outcome.result = await attempt.to_result(response)
        # After a reset, the stream has started over without these.
        additions.updates.append(
            AgentResponseUpdate(
                contents=[total],
                finish_reason=reason,
                value=response.value,
            )
        )
    requests = await give_up_requests(runtime) if attempt.request.batch else None
    await attempt.commit(additions.entries, additions.updates, result=outcome, requests=requests)
    return outcome


async def _undo_fruitless_fork(runtime: Runtime, attempt: Attempt, turn: ClosingTurn) -> None:
    """Give a session its turns back if a run that was to answer again has ended with nothing."""
    if not (attempt.request.session and attempt.request.fork_from):
        return
    messages = await attempt.run_messages()
    written = [message for message in messages if not message.input_id]
    if turn.keeps_text and attempt.draft:
        written += Fold(await attempt.draft_deltas()).response().messages
    if not all(says_nothing(message.contents) for message in written):
        return

    sent = [m for m in messages if m.input_id and not is_summary_or_repair(m)]
    changed: list[Message] = []
    if workspace_after(sent) and (displaced := await attempt.displaced()):
        # Their snapshots lack the files of the turns that come back.
        files, owner = TurnFiles(runtime, attempt, displaced), owner_of(runtime, attempt)
        changed = [await files.take_again(m, owner) for m in sent if marks.WORKSPACE.of(m)]
    if await attempt.undo_fork(sent, changed):
        raise _ForkUndone


def _check_added(additions: Additions) -> None:
    """Fail a run that only adds messages if they were refused, since no model call would."""
    events = [update.event for update in additions.updates if update.event]
    notices = [event for event in events if event.type == "notice"]
    if notices and not any(entry.message.input_id for entry in additions.entries):
        raise PerdureError(notices[-1].kind or "invalid_input", notices[-1].message or "")


async def publish_events(runtime: Runtime, news: Announcement) -> Outcome:
    async def publish(attempt: Attempt) -> Outcome:
        if not attempt.result:
            events = attempt.take_events(news.events, news.number)
            updates = [AgentResponseUpdate(event=event) for event in events]
            await attempt.commit(updates=updates, result=Outcome())
        return Outcome()

    return await runtime.attempt(news, publish, name=f"events-{news.number}")


async def recount(runtime: Runtime, asked: Recount) -> Spent:
    """Tell a run what it has really spent, which a reset has made it forget."""
    key, without = conversation(), set(map(conversation, asked.open))
    database = runtime.store_of(asked.store).database
    return await database.read(lambda tx: recorded_spending(tx, key, asked.run, without))

"""The activities beside a run's steps: closing it, publishing its events, and stashing input."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.answer import Continuation, response_of
from perdure.activities.messages import Additions, catch_up, running_total
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.step import ResolvedAgent, config_of, owner_of
from perdure.activities.throttle import leave_line
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.history import (
    MAX_NOTICES,
    Announcement,
    ClosingTurn,
    Outcome,
    Stash,
    Stashed,
    Unread,
)
from perdure.protocol.pages import RunRecord
from perdure.protocol.requests import Injection, read_argument
from perdure.protocol.response import to_result
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import preview, shorten
from perdure.store.attempts import Attempt
from perdure.store.endings import save_ending
from perdure.store.transactions import revoke_background


async def close_run(runtime: Runtime, turn: ClosingTurn) -> Outcome:
    close = partial(_close_run, runtime, turn)
    try:
        return await runtime.attempt(turn, close)
    except PerdureError as error:
        # The run's input needs a place all the same.
        if error.kind == "store_behind" and turn.error:
            turn.head, turn.error = None, failure_of(error)
        elif (
            turn.request and turn.request.fork_from and error.kind in ("not_found", "invalid_input")
        ):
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
        revoke = partial(revoke_background, conversation=attempt.writer.conversation)
        await runtime.store.database.write(revoke, durable=False)
        await leave_line(runtime)
    if background := Continuation.left_in(attempt):
        with suppress(PerdureError):  # The agent may be gone.
            await background.cancel(ResolvedAgent(runtime, attempt, {}))
    additions = await catch_up(runtime, attempt, turn)
    head = additions.entries[-1].id if additions.entries else attempt.transcript.head
    outcome = Outcome(head=head, store=runtime.store.identity, notices=additions.notices)
    # A run that was cut short may not have heard yet of a handoff, such as an earlier run's.
    owner = owner_of(runtime, attempt, [entry.message for entry in additions.entries])
    if turn.request and not turn.error:
        runtime.agent(owner)
        _check_added(additions)
    outcome.agent = owner if runtime.serves(owner) else None
    outcome.policy = config_of(runtime, attempt, owner) if turn.request else None
    if turn.error is None:
        messages = await attempt.run_messages()
        total = running_total(turn.usage, turn.cost)
        response = response_of(turn.run, messages, total, turn.finish_reason, head)
        outcome.result = to_result(response)
        # After a reset, the stream has started over without these.
        additions.updates.append(
            AgentResponseUpdate(
                contents=[total],
                finish_reason=turn.finish_reason,
                value=response.value,
            )
        )
    await attempt.commit(additions.entries, additions.updates, result=outcome)
    return outcome


def _check_added(additions: Additions) -> None:
    """A run that only adds messages fails if they were refused, since no model call would."""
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


async def stash_input(runtime: Runtime, stash: Stash) -> Stashed:
    store = runtime.store_of(stash.store)
    injections: list[Injection] = []
    notices: list[str] = []
    for item in stash.injections:
        for found in await _read(item, stash.run) if isinstance(item, Unread) else [item]:
            if isinstance(found, Injection):
                injections.append(found)
            else:
                notices.append(shorten(found, 500))
    stored = await store.upload(conversation(), injections)
    return Stashed(stored=stored.stored, count=stored.count, notices=notices[-MAX_NOTICES:])


async def _read(unread: Unread, run: str) -> list[Injection | str]:
    """Each message as the workflow would have accepted it, or else a notice of what is wrong."""
    info = activity.info()
    context = WorkflowSerializationContext(
        namespace=info.namespace, workflow_id=info.workflow_id or ""
    )
    converter = activity.client().data_converter.with_context(context)
    sent = await _arguments_in_history(unread)
    found: list[Injection | str] = []
    for place, number in unread.messages:
        if place not in sent:
            found.append("a message was lost, because Temporal no longer has the history with it")
            continue
        arguments: list[RawValue] = await converter.decode(sent[place], [RawValue])
        try:
            injection = read_argument(Injection, arguments, converter.payload_converter)
        except PerdureError as error:
            found.append(f"ignored the signal 'inject': {error.message}")
            continue
        default_id = preview(place) if isinstance(place, str) else f"{run}-{number}"
        found.append(injection.model_copy(update={"id": injection.id or default_id}))
        await asyncio.sleep(0)  # Thousands of messages must not hold the other runs up.
    return found


async def _arguments_in_history(unread: Unread) -> dict[int | str, Sequence[Payload]]:
    workflow_id = activity.info().workflow_id or ""
    handle = activity.client().get_workflow_handle(workflow_id, run_id=unread.execution)
    wanted, signals = {place for place, _ in unread.messages}, 0
    sent: dict[int | str, Sequence[Payload]] = {}
    try:
        async for event in handle.fetch_history_events():
            signal = event.workflow_execution_signaled_event_attributes
            update = event.workflow_execution_update_accepted_event_attributes.accepted_request
            admitted = event.workflow_execution_update_admitted_event_attributes.request
            signals += signal.signal_name == "inject"
            if signal.signal_name == "inject" and signals in wanted:
                sent[signals] = signal.input.payloads
            # A reset applies an update again as an admitted one, which then has the argument.
            for request in (admitted, update):
                if request.meta.update_id in wanted and request.input.args.payloads:
                    sent[request.meta.update_id] = request.input.args.payloads
            if len(sent) == len(wanted):
                break
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return sent

"""What every turn does first: settle the past, and deliver input."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from perdure.activities import background, results
from perdure.activities.runtime import Runtime
from perdure.activities.step import TimeLeft, context_of, owner_of
from perdure.agents.context import RunContext
from perdure.agents.middleware import Middleware, through_input
from perdure.calling import culprit_of
from perdure.protocol.content import UsageContent
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.history import MAX_NOTICES, ClosingTurn, ModelTurn, Turn, checksum
from perdure.protocol.inputs import Stored, check_messages
from perdure.protocol.labels import merge_labels
from perdure.protocol.messages import Message, after_background, interrupted_message
from perdure.protocol.requests import Injection
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Usage
from perdure.protocol.values import clean_text, now, preview, shorten
from perdure.store.attempts import Attempt, Entry
from perdure.store.conversations import store_behind

INPUT_SECONDS = 60.0
"""How long middleware may take over one input before that counts as refused."""


def new_id() -> str:
    return secrets.token_hex(10)


def withdrawal(message_id: str) -> AgentResponseUpdate:
    return AgentResponseUpdate(message_id=message_id, role="assistant", merge_mode="replace")


def running_total(usage: Usage, cost: float) -> UsageContent:
    return UsageContent(usage_details=usage, cost=round(cost, 8) or None, merge_mode="replace")


@dataclass
class Additions:
    """Messages for the transcript, and the updates that keep the stream in step with it."""

    entries: list[Entry] = field(default_factory=list)
    updates: list[AgentResponseUpdate] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """The latest notices among the updates."""
    is_resend: bool = False
    """Whether the run has nothing to do, because an earlier run has answered all its input."""

    def add(self, run: str, message: Message, *, publish: bool = True) -> None:
        # Input can be forked from by its message id. A result's would come again after a reset.
        entry_id = message.message_id if message.input_id else None
        self.entries.append(Entry(entry_id or new_id(), run, message))
        if publish:
            self.updates.append(AgentResponseUpdate.from_message(message))

    def notice(self, text: str, kind: str | None = None, *, given: Sequence[int] = ()) -> None:
        """Report something in the stream and the status, unless its checksum is among `given`."""
        text = shorten(clean_text(text), 500)
        if checksum(text) not in given:
            self.notices = [*self.notices, text][-MAX_NOTICES:]
            self.announce(RunEvent(type="notice", kind=kind, message=text))

    def announce(self, *events: RunEvent) -> None:
        self.updates += [AgentResponseUpdate(event=event) for event in events]


async def catch_up(
    runtime: Runtime, attempt: Attempt, turn: Turn, time_left: TimeLeft | None = None
) -> Additions:
    """Bring the conversation to where a model can be called.

    It starts from the store's head, so it is right however far an earlier attempt or an
    interrupted turn got.
    """
    additions = Additions()
    await _settle_draft(attempt, turn, additions)
    await _settle_calls(attempt, turn, additions)
    additions.announce(*attempt.take_events(turn.events, turn.published))

    inputs: list[tuple[str, list[Message]]] = []
    for injection in turn.inputs:
        try:
            inputs += await _unpack(runtime, attempt, [injection], additions)
        except PerdureError as error:
            # Input that can't be found fails only a run that has nothing else to do.
            if error.kind != "invalid_input" or (isinstance(turn, ModelTurn) and turn.request):
                raise
            additions.announce(RunEvent(type="notice", message=error.message))

    settled = [entry.message for entry in additions.entries]
    agent = owner_of(runtime, attempt, settled)
    ctx = context_of(attempt, agent, turn.options if isinstance(turn, ModelTurn) else {})
    middleware = runtime.middleware_of(agent)
    seen = await attempt.delivered([input_id for input_id, _ in inputs])
    running = reduce(after_background, settled, attempt.transcript.running)

    async def accept(input_id: str, messages: list[Message]) -> list[tuple[str, list[Message]]]:
        kept = await _screen(middleware, ctx, messages, time_left) if middleware else messages
        if isinstance(kept, str):
            additions.notice(f"the input {preview(input_id)!r} was refused: {kept}", "blocked")
            kept = background.withheld(running, input_id)
        return [(input_id, kept)] if kept else []

    accepted: list[tuple[str, list[Message]]] = []
    for input_id, messages in inputs:
        if input_id not in seen:
            seen.add(input_id)
            accepted += await accept(input_id, messages)
    if isinstance(turn, ModelTurn) and turn.request and (accepted or not inputs):
        left = await background.left_behind(attempt, running)
        accepted[:0] = [kept for each in left for kept in await accept(*each)]
    for input_id, messages in accepted:
        for message in messages:
            stamp = {"message_id": new_id(), "input_id": input_id, "created_at": now()}
            additions.add(turn.run, message.model_copy(update=stamp))
    return additions


async def _screen(
    middleware: Sequence[Middleware],
    ctx: RunContext,
    messages: list[Message],
    time_left: TimeLeft | None,
) -> list[Message] | str:
    """The messages of one input as middleware keeps them, or else why it refuses them all."""
    seconds = min(max(time_left.seconds, 1), INPUT_SECONDS) if time_left else INPUT_SECONDS
    deadline = asyncio.timeout(seconds)
    try:
        async with deadline:
            kept = [await through_input(middleware, ctx, message) for message in messages]
        with invalid_input("the message that middleware returned"):
            check_messages(kept)
    except PerdureError as error:
        return error.message
    except Exception as error:
        if deadline.expired():
            return f"middleware took more than {seconds:.0f} s to check it"
        return f"{culprit_of(error)} raised {type(error).__name__}: {error}"
    return kept


async def _settle_draft(attempt: Attempt, turn: Turn, additions: Additions) -> None:
    """Withdraw a message that was never finished, or keep its text if a cancel asks for that.

    The text comes from the log, so it has passed the gates, and is what subscribers have seen.
    """
    if not attempt.draft:
        return
    keeps_text = isinstance(turn, ClosingTurn) and turn.keeps_text
    streamed = Fold(await attempt.draft_deltas()).response().messages if keeps_text else []
    if streamed and (kept := interrupted_message(streamed[0])):
        update = AgentResponseUpdate.from_message(kept, "replace")
        update.finish_reason = "interrupted"
        additions.entries.append(Entry(attempt.draft, turn.run, kept))
        additions.updates.append(update)
    else:
        additions.updates.append(withdrawal(attempt.draft))


async def _settle_calls(attempt: Attempt, turn: Turn, additions: Additions) -> None:
    """Give each open call its result, in call order, or else the reason why it has none."""
    transcript = attempt.transcript
    if not transcript.messages or not (calls := results.open_items(transcript.messages[-1])):
        return
    asking, owner = transcript.messages[-1], transcript.runs[-1]
    left = await results.load(attempt, [results.result_id(asking, i) for i in range(len(calls))])
    # The workflow calls the model again only when it has seen each call finish.
    has_finished_calls = isinstance(turn, ModelTurn) and turn.head == transcript.head
    error = turn.error if isinstance(turn, ClosingTurn) else None
    decisions = turn.decisions if isinstance(turn, ClosingTurn) else {}
    is_behind = error is not None and error.kind == "store_behind"
    for index, stored in enumerate(left):
        if stored.message:
            message = stored.message
        elif not stored.has_begun and index < results.MAX_CALLS and has_finished_calls:
            raise store_behind()
        else:
            reason = results.OUTCOME_UNKNOWN if stored.has_begun or is_behind else results.NOT_RUN
            message = results.unanswered(asking, index, reason, decisions.get(index))
        additions.add(owner, message, publish=False)
        # An earlier run's calls are closed for the model's sake, and aren't part of this response.
        if owner == turn.run and not stored.in_stream:
            additions.updates.append(AgentResponseUpdate.from_message(message, "replace"))


async def _unpack(
    runtime: Runtime, attempt: Attempt, injections: Sequence[Injection], additions: Additions
) -> list[tuple[str, list[Message]]]:
    """Each injection's id and messages, fetching those that are in the store."""
    found, stack = [], list(reversed(injections))
    while stack:
        outer = stack.pop()
        try:
            await _take_labels(runtime, attempt, outer.labels)
        except PerdureError as error:
            if error.kind != "invalid_input":
                raise
            refusal = f"the input {preview(outer.id or '')!r} was refused: {error.message}"
            additions.notice(refusal, error.kind)
            continue
        if isinstance(outer.input, Stored):
            inner = await runtime.store.download(attempt.writer.conversation, outer.input)
            stack += [item.model_copy(update={"id": item.id or outer.id}) for item in inner[::-1]]
        else:
            found.append((outer.id or new_id(), outer.input))
    return found


async def _take_labels(runtime: Runtime, attempt: Attempt, labels: Mapping[str, str]) -> None:
    """Input that joins a run brings its sender's labels, as the start of a run would."""
    merged = merge_labels(attempt.request.labels, labels)
    if merged != attempt.request.labels:
        await runtime.store.label(attempt.writer.conversation, labels)
        attempt.request.labels = merged

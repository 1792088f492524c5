"""What every turn does first: settle the past, and deliver input."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.activities.intake import Intake
from perdure.activities.model.answer import withdrawal
from perdure.activities.runtime import Runtime
from perdure.activities.step import TimeLeft, owner_of
from perdure.activities.tools import resets, results
from perdure.activities.workspace import TurnFiles, unknown_outcome
from perdure.pacing import SLICE, hide_from_collector, paced
from perdure.protocol.activity_io import MAX_NOTICES, ClosingTurn, ModelTurn, Turn, checksum
from perdure.protocol.messages import Message, interrupted_message, new_id
from perdure.protocol.response import Fold
from perdure.protocol.state_changes import changes_in, overwritten, with_changes
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import clean_text, now, shorten
from perdure.store.attempts import Attempt, Entry
from perdure.store.conversations import store_behind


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
        for event in events:
            # A wait says when it began, so that a late reader doesn't count it down again.
            began = now() if event.delay else None
            self.updates.append(AgentResponseUpdate(event=event, created_at=began))


async def catch_up(
    runtime: Runtime, attempt: Attempt, turn: Turn, time_left: TimeLeft | None = None
) -> Additions:
    """Bring the conversation to where a model can be called.

    It starts from the store's head, so it is right however far an earlier attempt or an
    interrupted turn got.
    """
    additions, files = Additions(), TurnFiles(runtime, attempt)
    await _settle_draft(attempt, turn, additions)
    abandoned = await attempt.take_abandoned()
    await _settle_calls(runtime, attempt, turn, abandoned, files, additions)
    additions.announce(*attempt.take_events(turn.events, turn.published))

    settled = [entry.message for entry in additions.entries]
    intake = Intake(runtime, attempt, turn, settled, time_left)
    accepted = await intake.take()
    additions.is_resend = intake.is_resend
    for text, kind in intake.notices:
        additions.notice(text, kind)
    if intake.restarts_stream:
        additions.announce(RunEvent(type="start"))
    owner = owner_of(runtime, attempt, settled)
    async for input_id, message in paced((id, each) for id, sent in accepted for each in sent):
        stamp = {"message_id": new_id(), "input_id": input_id, "created_at": now()}
        stamped = with_changes(message.model_copy(update=stamp), changes_in(message))
        additions.add(turn.run, stamped := await files.take_in(stamped, owner))
        if len(additions.entries) > SLICE:
            hide_from_collector(message, stamped, additions.updates[-1])
    _report_files(files, turn, additions)
    added = (entry.message for entry in additions.entries)
    for path in overwritten(attempt.transcript.state.values, added):
        place = "".join(f"[{key!r}]" for key in path)
        additions.notice(f"calls that ran side by side changed ctx.state{place}; the last one won")

    if abandoned and (told := await resets.report(attempt, abandoned)):
        for text in told.notices:
            additions.notice(text, "reset")
        if told.message:
            additions.add(turn.run, told.message)
    return additions


def _report_files(files: TurnFiles, turn: Turn, additions: Additions) -> None:
    """Fail a new run whose files can't be used. Its closing turn keeps them, and its messages."""
    if files.problems and isinstance(turn, ModelTurn) and turn.request:
        raise files.problems[0]
    for problem in files.problems:
        additions.notice(problem.message, problem.kind)
    for text in files.notices:
        additions.notice(text)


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


async def _settle_calls(
    runtime: Runtime,
    attempt: Attempt,
    turn: Turn,
    abandoned: Sequence[Message],
    files: TurnFiles,
    additions: Additions,
) -> None:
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
    messages = []
    for index, stored in enumerate(left):
        if stored.message and resets.is_spent(stored.message, abandoned):
            stored = results.StoredResult(has_begun=True)
        if stored.message:
            message = stored.message
        elif not stored.has_begun and index < results.MAX_CALLS and has_finished_calls:
            raise store_behind()
        else:
            may_have_run = stored.has_begun or is_behind
            reason = unknown_outcome(runtime, asking, index) if may_have_run else results.NOT_RUN
            message = results.unanswered(asking, index, reason, decisions.get(index))
        messages.append(message)
    linked = await files.link(messages, asking.author_name or "")
    for stored, message in zip(left, linked, strict=True):
        additions.add(owner, message, publish=False)
        # An earlier run's calls are closed for the model's sake, and aren't part of this response.
        if owner == turn.run and not (stored.in_stream and message is stored.message):
            additions.updates.append(AgentResponseUpdate.from_message(message, "replace"))

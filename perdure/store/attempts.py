"""An activity's hold on a conversation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic_core import from_json, to_json

from perdure.pacing import paced
from perdure.protocol.activity_io import Outcome
from perdure.protocol.chains import Chain
from perdure.protocol.messages import Message
from perdure.protocol.requests import RunRequest
from perdure.protocol.response import FIELD_BYTES, AgentResponse, to_result
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.usage import Spent
from perdure.protocol.values import Wire
from perdure.store import calls, model_calls, runs, transactions
from perdure.store.batch_requests import RequestChanges
from perdure.store.bodies import Body, has_references
from perdure.store.calls import CallNotes
from perdure.store.conversations import Token
from perdure.store.database import Fenced, Transaction, query
from perdure.store.log import DeltaStream, select_deltas
from perdure.store.model_calls import CallRecord
from perdure.store.requests import encode_request
from perdure.store.transcripts import LastRequest, Transcript
from perdure.store.trees import Saved

if TYPE_CHECKING:
    from perdure.store.store import Store

T = TypeVar("T")

MAX_CODEC_GROWTH = 4
"""No codec is expected to make a file larger than this many times its size."""


class Entry(NamedTuple):
    """A message on its way into the transcript, as a message of `run`."""

    id: str
    run: str
    message: Message


class StepResult(NamedTuple):
    """The result of another step."""

    json: bytes | None
    """None if the step began and never ended."""
    in_stream: bool
    is_claimed: bool
    """False if its last attempt has ended with `notes`, and no other has begun."""
    has_effect: bool | None
    notes: CallNotes


class _Prepared(NamedTuple):
    """A value's `body` for the store, and the `json` that stays in memory once that is written."""

    body: Body
    json: bytes
    is_whole: bool
    """False if the JSON can have references in place of the value's files."""


class Attempt:
    """One execution of an activity, which holds the fencing token for its conversation.

    Every write raises Fenced once a later attempt, turn or run has begun.
    """

    def __init__(
        self,
        store: "Store",
        writer: transactions.Writer,
        begun: transactions.Begun,
        *,
        request: RunRequest,
        transcript: Transcript,
        result: bytes | None,
    ) -> None:
        row = begun.conversation
        self.writer = writer
        self.request = request.model_copy(update={"labels": from_json(row.labels)})
        self.transcript = transcript
        self.number = begun.attempts
        """How many attempts at this step have begun, this one included."""
        self.result = result
        """What this attempt or an earlier one has committed."""
        self.past = begun.past
        """What else the earlier attempts have left."""
        self.replaced = begun.replaced
        """The run's earlier execution, if this attempt took the conversation over from it."""
        self.first_offset = begun.first_offset
        """Where the run's stream starts. It is 1 in a conversation's first run, until a reset."""
        self.has_budget = bool(begun.has_budget)
        """Whether it is a turn of a conversation that a budget covers."""
        self.draft = row.draft
        """A message that was streamed and never finished."""
        self.continuation = row.continuation
        self.context_tokens = row.context_tokens
        self.callers: Chain = from_json(row.callers)
        """The agents that led to the conversation as a sub-agent's."""
        self.call: CallRecord | None = None
        """The record of its model call, which its commits and its lease's renewals and end save.

        So the record costs no transaction of its own, and outlasts a lost worker.
        """
        self.refresh: Callable[[], None] | None = None
        """Brings that record up to date."""
        self.has_effect = False
        """Whether this attempt has called an unsafe tool."""
        self.token: Token = writer.run if writer.background else row.token
        self._store = store
        self._stream = DeltaStream(row.id, self.token)
        self._stream.written.set()
        self._published = row.published
        self._last_event = 0
        self._last_request: LastRequest | None = None
        self._has_told_of_reset = False

    def note(self, **facts: Any) -> None:
        """Add to the record of the model call, if this attempt makes one."""
        self.call = self.call and replace(self.call, **facts)

    async def note_request(self, settings: bytes, messages: Sequence[Message]) -> None:
        if self.call:
            stored, self._last_request = await encode_request(
                self._store.database,
                self._store.bodies,
                self.transcript,
                self.call,
                settings,
                messages,
            )
            self.note(request=stored)

    @property
    def repeats_prefix(self) -> bool:
        """Whether its request is known to begin like the last that this worker has recorded."""
        last, own = self.transcript.last_request, self._last_request
        if not (last and own and self.call and self.call.request):
            return False
        return last.settings == own.settings and not self.call.request.parts

    def for_step(self, name: str) -> "Attempt":
        """Return a copy with which a step that has no claim yet can publish events."""
        other = copy(self)
        other.writer = replace(self.writer, name=name)
        other.call = other.refresh = None
        return other

    def take_events(self, events: Sequence[RunEvent], number: int) -> Sequence[RunEvent]:
        """Those of the workflow's events that the log lacks. The next commit must publish them.

        `number` counts the events that came before. The workflow sends an event until it hears that
        it was published, so an attempt that was cut short may have done that already.
        """
        self._last_event = number + len(events)
        return events[max(self._published - number, 0) :]

    def publish(self, update: AgentResponseUpdate) -> None:
        """Add a delta to the log, without waiting for it."""
        self._store.deltas.add(self._stream, update)

    async def commit(
        self,
        entries: Sequence[Entry] = (),
        updates: Sequence[AgentResponseUpdate] = (),
        *,
        draft: str | None = None,
        continuation: Wire | None = None,
        result: Wire | None = None,
        context_tokens: int | None = None,
        finished: Mapping[str, Wire] | None = None,
        notes: CallNotes | None = None,
        snapshot: Saved | None = None,
        requests: RequestChanges | None = None,
    ) -> None:
        """Write all of these or none, after the deltas. Of a step's results the first one wins.

        `finished` has the results of steps that never had a claim, by name. A tool call whose work
        goes on in a later activity leaves `notes` in place of a result. A `snapshot` is written
        only with the result. The `requests` are those for batches.
        """
        deltas: list[AgentResponseUpdate] = []
        if result:  # No delta follows a result, so the last ones need no transaction of their own.
            deltas, self._stream.waiting = self._stream.waiting, []
        await self._stream.written.wait()
        if self._stream.error:
            raise self._stream.error
        encode = partial(self._store.bodies.encode, conversation=self.writer.conversation)
        transcript = self.transcript
        head = transcript.head
        # Each body is encoded before the next is made, so that the event loop runs in between.
        prepared = [await self._prepare(entry.message) async for entry in paced(entries)]
        numbered = enumerate(zip(entries, prepared, strict=True), transcript.length + 1)
        stored = await self._prepare(result) if result else None
        changes = transactions.Changes(
            [
                transactions.NewMessage(
                    entry.id, depth, entry.run, new.body, entry.message.input_id
                )
                for depth, (entry, new) in numbered
            ],
            [await encode(update.to_json()) async for update in paced(updates)],
            draft,
            continuation.to_json().decode() if continuation else None,
            stored.body if stored else None,
            context_tokens,
            self.call,
            [await encode(delta.to_json()) for delta in deltas],
            {name: await encode(other.to_json()) for name, other in (finished or {}).items()},
            self._last_event,
            call_ids=result.waiting_ids if isinstance(result, Outcome) else (),
            has_effect=self.has_effect or self.past.has_effect,
            notes=await encode(notes.to_json()) if notes else None,
            number=self.number,
            has_told_of_reset=self._has_told_of_reset,
            blobs=[snapshot.blobs] if snapshot else (),
            requests=requests,
        )
        write = partial(transactions.commit, writer=self.writer, token=self.token, changes=changes)
        earlier = await self._store.database.write(
            write, durable=bool(result or continuation or notes)
        )
        decode = partial(self._store.bodies.decode, with_files=False)
        self.result = await decode(earlier) if earlier else stored.json if stored else None
        if result and self._last_request and not earlier:
            transcript.last_request = self._last_request
        if entries:
            await self._extend_transcript(head, zip(entries, prepared, strict=True))

    async def _extend_transcript(
        self, head: str | None, committed: Iterable[tuple[Entry, _Prepared]]
    ) -> None:
        """Add the committed messages, which follow `head`, to the transcript in memory."""
        transcript = self.transcript
        async for (id, run, message), (_, json, is_whole) in paced(committed):
            # A step in the background may already have loaded the new messages.
            if transcript.head == head:
                kept = message if is_whole else Message.model_validate_json(json)
                refers = has_references(json)
                transcript.append(id, run, self.writer.step, kept, len(json), refers=refers)
            head = id
        if transcript.head != head:
            raise Fenced
        self._store.transcripts.keep(self.writer.conversation, transcript)

    async def _prepare(self, value: Wire) -> _Prepared:
        bodies, json = self._store.bodies, value.to_json()
        body = await bodies.encode(json, self.writer.conversation)
        if not (body.blobs and b'"type":"data"' in json):
            return _Prepared(body, json, is_whole=True)
        held = await bodies.decode(body.data, with_files=False, blobs=body.blobs)
        return _Prepared(body, held, is_whole=False)

    async def load_files(self, model: str) -> None:
        """Give the transcript's window the files that this model is sent."""
        await self._store.transcripts.load_files(self.writer.conversation, self.transcript, model)

    async def to_result(self, response: AgentResponse) -> dict[str, Any]:
        """Return the workflow's result. Only files that may fit in it are loaded."""
        if not has_references(to_json(result := to_result(response))):
            return result
        bodies, fields, too_large = self._store.bodies, {}, []
        for name in ("messages", "files"):
            items = getattr(response, name)
            if await bodies.size_of_files(items) > FIELD_BYTES * MAX_CODEC_GROWTH:
                too_large.append(name)
            else:
                fields[name] = [await bodies.with_files(item) for item in items]
        return to_result(response.model_copy(update=fields), too_large)

    async def draft_deltas(self) -> list[AgentResponseUpdate]:
        """What an earlier attempt has streamed of the `draft`."""
        select = partial(select_deltas, conversation=self.writer.conversation, draft=self.draft)
        return [
            await self._store.bodies.load(AgentResponseUpdate, body)
            for body in await self._store.database.read(select)
        ]

    async def message(self, id: str | None) -> Message:
        """A message of the transcript, however old."""
        return await self._store.transcripts.message(self.writer.conversation, self.transcript, id)

    async def run_messages(self) -> list[Message]:
        """All that this run has added to the transcript, with references in place of files."""
        writer = self.writer
        return await self._store.transcripts.of_run(
            writer.conversation, self.transcript, writer.run
        )

    async def is_stuck(self, kind: str) -> bool:
        """Whether an error of this kind has also kept an earlier run from getting an answer."""
        return bool(await self._ask_record(model_calls.has_failed_before, kind))

    async def has_failed_in_step(self, kind: str) -> bool:
        """Whether an earlier attempt at this step's model call has failed like this."""
        return bool(await self._ask_record(model_calls.has_failed_in_step, kind))

    async def latest_outcome(self, model: str) -> str | None:
        """Return how this model's latest attempt in this run has ended."""
        return await self._ask_record(model_calls.latest_outcome, model)

    async def unreported_spending(self) -> Spent:
        """Return what the lost and interrupted attempts just before this one have spent."""
        return await self._ask_record(model_calls.unreported_spending) or Spent()

    async def _ask_record(self, select: Callable[..., T], *arguments: str) -> T | None:
        """Ask about the model calls before this attempt's, if it makes one."""
        if not (call := self.call):
            return None
        return await self._store.database.read(lambda tx: select(tx, call, *arguments))

    async def keep_fork(self) -> None:
        """Make it final that this run has wound its session back."""
        await self._update_run("displaced", None)

    async def note_repeat(self, first: str) -> None:
        """Note that this run gives the answer of the run `first` again."""
        await self._update_run("repeats", first)

    async def _update_run(self, column: str, value: str | None) -> None:
        update = f"UPDATE runs SET {column} = ? WHERE conversation = ? AND run = ?"
        key, run = self.writer.conversation, self.writer.run
        await self._store.database.write(lambda tx: tx.execute(update, value, key, run))

    async def displaced(self) -> Transcript | None:
        """Return the session as it was before this run forked it, unless that fork is final."""
        key, select = self.writer.conversation, runs.DISPLACED
        rows = await query(self._store.database, select, key, self.writer.run)
        return await self._store.transcripts.load(key, rows[0][0]) if rows else None

    async def undo_fork(self, inputs: Sequence[Message], changed: Sequence[Message]) -> bool:
        """Put the session back as it was before this run forked it. See `runs.undo_fork`.

        `changed` has new versions of some of the `inputs`.
        """
        key, bodies = self.writer.conversation, self._store.bodies
        new = {
            each.message_id: await bodies.encode((await bodies.with_files(each)).to_json(), key)
            for each in changed
        }
        kept = [(m.message_id or "", m.input_id or "", new.get(m.message_id)) for m in inputs]
        undo = partial(runs.undo_fork, key=key, run=self.writer.run, inputs=kept)
        return await self._store.database.write(undo)

    async def revoke_background(self) -> None:
        """Stop all of the conversation's background steps, on whichever worker."""
        work = partial(transactions.revoke_background, conversation=self.writer.conversation)
        await self._store.database.write(work, durable=False)

    async def revoke(self, name: str) -> None:
        """Stop the attempt that runs the background step of this name, on whichever worker."""
        conversation = self.writer.conversation
        await self._store.database.write(
            partial(transactions.revoke, conversation=conversation, name=name)
        )

    async def delivered(self, input_ids: Sequence[str]) -> dict[str, str]:
        """Those of the ids that the conversation has received before, with the run of each."""
        is_new = self.first_offset == 1 and not self.transcript.length
        if is_new or not input_ids:
            return {}
        return await self._store.delivered(self.writer.conversation, input_ids)

    async def is_call_id_used(self, id: str) -> bool:
        """Whether a call has waited for a reply under this id, which the transcript may lack."""
        # In a first run that was never reset, the transcript knows all such ids.
        select = partial(calls.is_call_id_used, conversation=self.writer.conversation, id=id)
        return self.first_offset > 1 and await self._store.database.read(select)

    async def presume_effect(self) -> None:
        """Make sure that later attempts know that this one may have run an unsafe tool."""
        if self.writer.is_repeatable:
            await self._store.database.write(
                partial(transactions.presume_effect, writer=self.writer, token=self.token)
            )

    async def withdraw(self) -> None:
        """Leave the step as this attempt found it, so that it counts as no lost attempt."""
        writer, past = self.writer, self.past
        key, step = (writer.conversation, writer.key), "WHERE conversation = ? AND name = ?"
        # The next attempt knows of a reset by an execution that is not its own.
        scope = "" if past.was_reset else writer.scope

        def undo(tx: Transaction) -> None:
            tx.execute(
                "UPDATE steps SET attempts = attempts - 1, leased_until = 0, execution = ?, "
                f"has_effect = ? {step} AND attempts = ? AND started_at = ?",
                *(scope, past.has_effect, *key, self.number, writer.started_at),
            )
            is_blank = "attempts = 0 AND notes IS NULL AND result_offset IS NULL"
            tx.execute(f"DELETE FROM steps {step} AND {is_blank}", *key)

        await self._store.database.write(undo)

    async def notes(self) -> CallNotes:
        """What an earlier attempt at this tool call has left."""
        return await self._decode_notes(self.past.notes)

    async def results(
        self, names: Sequence[str], conversation: str | None = None, *, with_files: bool = False
    ) -> dict[str, StepResult]:
        """What the steps of these names left, if they began, here or in a sub-agent's run."""
        key = conversation or self.writer.conversation
        rows = await self._store.database.read(
            partial(calls.select_steps, conversation=key, names=names)
        )
        decode = partial(self._store.bodies.decode, with_files=with_files)
        return {
            row.name: StepResult(
                await decode(row.result) if row.result else None,
                in_stream=row.result is not None and (row.result_offset or 0) >= self.first_offset,
                is_claimed=row.attempts > 0,
                has_effect=None if row.has_effect is None else bool(row.has_effect),
                notes=await self._decode_notes(row.notes),
            )
            for row in rows
        }

    async def take_abandoned(self) -> list[Message]:
        """The messages that a reset has taken back. Once this turn has a result, there are none."""
        if not (run := self.past.rewound_run):
            return []
        self._has_told_of_reset = True
        key, head = self.writer.conversation, self.transcript.head
        return await self._read(lambda tx: calls.select_abandoned(tx, key, run, head))

    async def messages_of(self, conversation: str) -> list[Message]:
        """All that a sub-agent has written."""
        return await self._read(partial(calls.select_written, conversation=conversation))

    async def _read(self, select: Callable[[Transaction], list[bytes]]) -> list[Message]:
        bodies = await self._store.database.read(select)
        return [await self._store.bodies.load(Message, body, with_files=False) for body in bodies]

    async def _decode_notes(self, body: bytes | None) -> CallNotes:
        if not body:
            return CallNotes()
        return await self._store.bodies.load(CallNotes, body)

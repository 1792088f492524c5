"""An activity's hold on a conversation."""

import time
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from perdure.protocol.activity_io import Outcome
from perdure.protocol.chains import Chain
from perdure.protocol.messages import Message
from perdure.protocol.requests import RunRequest
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import Wire
from perdure.store import calls, transactions
from perdure.store.bodies import Bodies
from perdure.store.calls import CallNotes
from perdure.store.database import Database, Fenced, Transaction
from perdure.store.log import DeltaStream, DeltaWriter, select_deltas
from perdure.store.model_calls import CallRecord, has_failed_before
from perdure.store.requests import encode_request
from perdure.store.runs import select_delivered
from perdure.store.transcripts import LastRequest, Transcript, Transcripts


class Entry(NamedTuple):
    """A message on its way into the transcript, as a message of `run`."""

    id: str
    run: str
    message: Message


class StepResult(NamedTuple):
    """The result of another step. It has no `json` if the step began and never ended."""

    json: bytes | None
    in_stream: bool
    is_claimed: bool
    """False if its last attempt has ended with `notes`, and no other has begun."""
    has_effect: bool | None
    notes: CallNotes


@dataclass(eq=False)
class Attempt:
    """One execution of an activity, which holds the fencing token for its conversation.

    Every write raises Fenced once a later attempt, turn or run has begun.

    `number` counts the attempts at this step, `result` is what an earlier one committed, and
    `draft` is a message that was streamed and never finished. `past` has what else the earlier
    attempts have left. `replaced` is the run's earlier execution, if this attempt
    took the conversation over from it. `call` is the record of its model call, which each commit
    saves, as does the renewal or the release of its lease. `refresh` brings that record up to date.
    """

    writer: transactions.Writer
    number: int
    past: transactions.Past
    result: bytes | None
    request: RunRequest
    transcript: Transcript
    continuation: str | None
    draft: str | None
    context_tokens: int
    replaced: str | None
    _published: int
    first_offset: int
    """Where the run's stream starts. It is 1 in a conversation's first run, until a reset."""
    _database: Database
    _bodies: Bodies
    _transcripts: Transcripts
    _deltas: DeltaWriter
    _stream: DeltaStream
    call: CallRecord | None = None
    refresh: Callable[[], None] | None = None
    callers: Chain = field(default_factory=dict)
    """The agents that led to the conversation as a sub-agent's."""
    has_effect: bool = False
    """Whether this attempt has called an unsafe tool."""
    _has_told_of_reset: bool = False
    _last_request: LastRequest | None = None
    _last_event: int = 0

    def __post_init__(self) -> None:
        self._stream.written.set()

    def lease(self, seconds: float) -> transactions.Lease:
        """This attempt's claim, lasting that long from now."""
        writer = self.writer
        until = time.time() + seconds
        return transactions.Lease(
            writer.conversation, writer.key, self.number, until, self._stream.token
        )

    def note(self, **facts: Any) -> None:
        """Add to the record of the model call, if this attempt makes one."""
        self.call = self.call and replace(self.call, **facts)

    async def note_request(self, settings: bytes, messages: Sequence[Message]) -> None:
        if self.call:
            stored, self._last_request = await encode_request(
                self._bodies, self.transcript, self.call, settings, messages
            )
            self.note(request=stored)

    def for_step(self, name: str) -> "Attempt":
        """What a step that has no claim yet can use to publish events, under the same token."""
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
        self._deltas.add(self._stream, update)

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
    ) -> None:
        """Write all of these or none, after the deltas. Of a step's results the first one wins.

        `finished` has the results of steps that never had a claim, by name. A tool call whose work
        goes on in a later activity leaves `notes` in place of a result.
        """
        deltas: list[AgentResponseUpdate] = []
        if result:  # No delta follows a result, so the last ones need no transaction of their own.
            deltas, self._stream.waiting = self._stream.waiting, []
        await self._stream.written.wait()
        if self._stream.error:
            raise self._stream.error
        encode = partial(self._bodies.encode, conversation=self.writer.conversation)
        transcript = self.transcript
        head = transcript.head
        texts = [entry.message.to_json() for entry in entries]
        numbered = enumerate(zip(entries, texts, strict=True), transcript.length + 1)
        result_json = result.to_json() if result else None
        changes = transactions.Changes(
            [
                transactions.NewMessage(
                    entry.id, depth, entry.run, await encode(json), entry.message.input_id
                )
                for depth, (entry, json) in numbered
            ],
            [await encode(update.to_json()) for update in updates],
            draft,
            continuation.to_json().decode() if continuation else None,
            await encode(result_json) if result_json else None,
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
        )
        write = partial(
            transactions.commit, writer=self.writer, token=self._stream.token, changes=changes
        )
        earlier = await self._database.write(write, durable=bool(result or continuation or notes))
        self.result = await self._bodies.decode(earlier) if earlier else result_json
        if result and self._last_request and not earlier:
            transcript.last_request = self._last_request
        # A step in the background may already have loaded the new messages.
        if entries and transcript.head != entries[-1].id:
            if transcript.head != head:
                raise Fenced
            for entry, json in zip(entries, texts, strict=True):
                transcript.append(entry.id, entry.run, self.writer.step, entry.message, len(json))
            self._transcripts.keep(self.writer.conversation, transcript)

    async def draft_deltas(self) -> list[AgentResponseUpdate]:
        """What an earlier attempt has streamed of the `draft`."""
        select = partial(select_deltas, conversation=self.writer.conversation, draft=self.draft)
        return [
            AgentResponseUpdate.model_validate_json(await self._bodies.decode(body))
            for body in await self._database.read(select)
        ]

    async def message(self, id: str | None) -> Message:
        """A message of the transcript, however old."""
        return await self._transcripts.message(self.writer.conversation, self.transcript, id)

    async def run_messages(self) -> list[Message]:
        """All that this run has added to the transcript."""
        writer = self.writer
        return await self._transcripts.of_run(writer.conversation, self.transcript, writer.run)

    async def is_stuck(self, kind: str) -> bool:
        """Whether an error of this kind has also kept an earlier run from getting an answer."""
        if not self.call:
            return False
        return await self._database.read(partial(has_failed_before, call=self.call, kind=kind))

    async def revoke(self, name: str) -> None:
        """Stop the attempt that runs the background step of this name, on whichever worker."""
        conversation = self.writer.conversation
        await self._database.write(
            partial(transactions.revoke, conversation=conversation, name=name)
        )

    async def delivered(self, input_ids: Sequence[str]) -> dict[str, str]:
        """Those of the ids that the conversation has received before, with the run of each."""
        is_new = self.first_offset == 1 and not self.transcript.length
        if is_new or not input_ids:
            return {}
        conversation = self.writer.conversation
        return await self._database.read(lambda tx: select_delivered(tx, conversation, input_ids))

    async def is_call_id_used(self, id: str) -> bool:
        """Whether a call has waited for a reply under this id, which the transcript may lack."""
        # In a first run that was never reset, the transcript knows all such ids.
        select = partial(calls.is_call_id_used, conversation=self.writer.conversation, id=id)
        return self.first_offset > 1 and await self._database.read(select)

    async def presume_effect(self) -> None:
        """Make sure that later attempts know that this one may have run an unsafe tool."""
        if self.writer.is_repeatable:
            await self._database.write(
                partial(transactions.presume_effect, writer=self.writer, token=self._stream.token)
            )

    async def notes(self) -> CallNotes:
        """What an earlier attempt at this tool call has left."""
        return await self._decode_notes(self.past.notes)

    async def results(
        self, names: Sequence[str], conversation: str | None = None
    ) -> dict[str, StepResult]:
        """What the steps of these names left, if they began, here or in a sub-agent's run."""
        key = conversation or self.writer.conversation
        rows = await self._database.read(partial(calls.select_steps, conversation=key, names=names))
        return {
            row.name: StepResult(
                await self._bodies.decode(row.result) if row.result else None,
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
        bodies = await self._database.read(select)
        return [Message.model_validate_json(await self._bodies.decode(body)) for body in bodies]

    async def _decode_notes(self, body: bytes | None) -> CallNotes:
        if not body:
            return CallNotes()
        return CallNotes.model_validate_json(await self._bodies.decode(body))

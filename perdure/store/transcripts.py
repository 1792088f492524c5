"""Transcripts in memory, so that a step loads only what is new, and never more than its window."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

from pydantic import Field

from perdure.protocol import marks
from perdure.protocol.attachments import without_files
from perdure.protocol.chains import Chain, joined
from perdure.protocol.content import FunctionApprovalResponseContent as Decided
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.messages import (
    Message,
    Omissions,
    after_background,
    compacted,
    limits_in,
    omissions_in,
    results_in,
)
from perdure.protocol.values import Wire
from perdure.store.bodies import Bodies, save_blobs
from perdure.store.conversations import Conversation, MessageRow, select_chain, store_behind
from perdure.store.database import Database, Fenced, Transaction
from perdure.timings import TIMINGS

CACHE_MB = 64
"""Measured as JSON. With the objects and the provider's format, memory is a few times this."""
MESSAGE_OVERHEAD_BYTES = 500
OPENING_LENGTH = 60


class Remembered(NamedTuple):
    """An approval of all calls of an agent's tool: in one `run`, or else in the whole session."""

    agent: str | None
    namespace: str | None
    tool: str
    run: str | None


class LastRequest(NamedTuple):
    """The stored request of the model call `call`, with its messages if they were `edited`."""

    run: str
    call: str
    settings: str
    edited: list[Message]


class RunStart(NamedTuple):
    """A run begins at `position`, `after` that message, and maybe in the middle of a run."""

    position: int = 0
    after: str | None = None
    interrupted_run: str | None = None


class Outline(NamedTuple):
    """A result without its text. It is at `place` in the message that is stored under `id`."""

    id: str
    call_id: str
    place: int | None
    length: int
    opening: str


class Checkpoint(Wire):
    """The fields of a `Transcript` just after a summary, which spare it all earlier messages."""

    window: list[Message]
    run_start: RunStart
    last_author: str | None = None
    decided: set[str]
    owners: dict[str, str]
    givers: dict[str, Chain] = Field(default_factory=dict)
    omissions: dict[str, Omissions]
    shortened: dict[str, int]
    outlines: dict[str, list[Outline]]
    running: dict[str, str]
    remembered: set[Remembered]


@dataclass(eq=False)
class Transcript:
    """A chain of messages, with the id, the run and the step of each.

    Unless it is `whole`, it has `dropped` those before its latest summary. `unsaved` is that
    summary's checkpoint, until the store has it.

    `window` is what the model sees, and `converted` holds that in providers' formats.
    `decided` has the ids of the calls that took a decision or an answer. `owners` says, for each
    agent that has taken part in a handoff, which agent has the conversation now, and `givers`
    which agents have led to it by handoffs. `omissions` has
    what each model's provider has refused. By message id, `shortened` has the limits of large
    results, and `outlines` describes those results and all others in the window. `excerpts` holds
    what the model is shown of them. `running` has the calls in the background, and `remembered` the
    approvals that cover later calls. `run_start` is the latest run's, and `last_author` the latest
    answer's. `last_request` is the latest that this worker has recorded of this window.
    """

    whole: bool = False
    ids: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    dropped: int = 0
    unsaved: Checkpoint | None = None
    size: int = 0
    run_start: RunStart = field(default_factory=RunStart)
    last_author: str | None = None
    decided: set[str] = field(default_factory=set)
    owners: dict[str, str] = field(default_factory=dict)
    givers: dict[str, Chain] = field(default_factory=dict)
    omissions: dict[str, Omissions] = field(default_factory=dict)
    shortened: dict[str, int] = field(default_factory=dict)
    outlines: dict[str, list[Outline]] = field(default_factory=dict)
    running: dict[str, str] = field(default_factory=dict)
    remembered: set[Remembered] = field(default_factory=set)
    excerpts: dict[Hashable, Message] = field(default_factory=dict)
    window: list[Message] = field(default_factory=list)
    converted: dict[Hashable, list[Any]] = field(default_factory=dict)
    last_request: LastRequest | None = None

    @classmethod
    def restore(cls, row: MessageRow, summary: Message, json: bytes) -> "Transcript":
        """The transcript that ends with this summary, from the JSON of its checkpoint."""
        checkpoint = Checkpoint.model_validate_json(json)
        if not checkpoint.givers:  # A checkpoint of format 2 has only the owners.
            for name, owner in checkpoint.owners.items():
                checkpoint.givers[owner] = {**checkpoint.givers.get(owner, {}), name: False}
        return cls(
            ids=[row.id],
            messages=[summary],
            runs=[row.run],
            steps=[row.step],
            dropped=row.depth - 1,
            size=_size_of(checkpoint, json),
            **dict(checkpoint),
        )

    @property
    def head(self) -> str | None:
        return self.ids[-1] if self.ids else None

    @property
    def length(self) -> int:
        return self.dropped + len(self.ids)

    def append(self, id: str, run: str, step: int, message: Message, size: int) -> None:
        self.run_start = self.start_of(run)
        self.ids.append(id)
        self.messages.append(message)
        self.runs.append(run)
        self.steps.append(step)
        self.size += size + MESSAGE_OVERHEAD_BYTES
        if message.role == "assistant":
            self.last_author = message.author_name
        for decided in (content for content in message.contents if isinstance(content, Decided)):
            self.decided.add(decided.id)
            if decided.remember and not message.input_id:
                self._remember(decided, run)
        if call_id := marks.EXTERNAL.of(message):
            self.decided.add(call_id)
        self.running = after_background(self.running, message)
        self.owners = _after_handoff(self.owners, message)
        self.givers = _with_giver(self.givers, message)
        for model, omissions in omissions_in(message).items():
            self.omissions[model] = self.omissions.get(model, Omissions()) | omissions
        self.shortened.update(limits_in(message))
        if message.message_id and (results := results_in(message)):
            self.outlines[message.message_id] = [
                Outline(id, call, place, len(text), text[:OPENING_LENGTH])
                for call, text, place in results
            ]
        # Only compaction gives a message this input id, whatever properties a caller's has.
        if message.input_id == f"summary-{id}":
            self._compact(message)
        else:
            self.window.append(without_files(message))

    def _compact(self, summary: Message) -> None:
        self.window, self.converted = compacted(self.window, summary), {}
        self.excerpts = {}
        self.last_request = None
        if self.whole:
            return
        self.dropped = self.length - 1
        for column in (self.ids, self.messages, self.runs, self.steps):
            del column[:-1]
        needed = {*self.shortened, *(message.message_id for message in self.window)}
        self.outlines = {id: found for id, found in self.outlines.items() if id in needed}
        fields = {name: copy(getattr(self, name)) for name in Checkpoint.model_fields}
        self.unsaved = Checkpoint.model_construct(**fields)
        self.size = _size_of(self.unsaved, self.unsaved.to_json())

    def has_approved(self, agent: str, call: FunctionCallContent, run: str, is_fork: bool) -> bool:
        """A fork from the middle of a run keeps what was remembered for that run."""
        scopes = [None, run, self.start_of(run).interrupted_run if is_fork else None]
        wanted = (Remembered(agent, call.namespace, call.name, scope) for scope in scopes)
        return not self.remembered.isdisjoint(wanted)

    def _remember(self, decided: Decided, run: str) -> None:
        call, scope = decided.function_call, run if decided.remember == "run" else None
        self.remembered.add(Remembered(self.last_author, call.namespace, call.name, scope))

    def agent_for(self, name: str, coming: Iterable[Message] = ()) -> str:
        """The agent that serves a caller who names `name`, once the `coming` messages are added."""
        return reduce(_after_handoff, coming, self.owners).get(name, name)

    def givers_of(self, agent: str, coming: Iterable[Message] = ()) -> Chain:
        """The agents whose handoffs have led to this one, once the `coming` messages are added."""
        return reduce(_with_giver, coming, self.givers).get(agent, {})

    def inherited(self, run: str) -> int:
        """How many messages of the window come from before `run`.

        A run without input, such as a regeneration, answers the user's message before it. That
        message counts as its own, so that neither it nor its files are left out.
        """
        count = max(len(self.window) - self.length + self.start_of(run).position, 0)
        if not count or any(first.input_id for first in self.window[count : count + 1]):
            return count
        last = self.window[count - 1]
        return count - (last.role == "user" and bool(last.input_id) and not last.is_summary)

    def has_run(self, run: str) -> bool:
        """Whether the latest message is of this run."""
        return self.runs[-1:] == [run]

    def start_of(self, run: str) -> RunStart:
        """Where `run` begins. It must be the latest run, or else the next."""
        if not self.ids or self.has_run(run):
            return self.run_start
        is_interrupted = self.messages[-1].role == "tool"
        return RunStart(self.length, self.head, self.runs[-1] if is_interrupted else None)


def _size_of(checkpoint: Checkpoint, json: bytes) -> int:
    return len(json) + len(checkpoint.window) * MESSAGE_OVERHEAD_BYTES


def _after_handoff(owners: dict[str, str], message: Message) -> dict[str, str]:
    if not (handoff := marks.HANDOFF.of(message)):
        return owners
    giver, taker = handoff["from"], handoff["to"]
    moved = {name: taker for name, owner in owners.items() if owner == giver}
    return {**owners, **moved, giver: taker, taker: taker}


def _with_giver(givers: dict[str, Chain], message: Message) -> dict[str, Chain]:
    if not (handoff := marks.HANDOFF.of(message)):
        return givers
    giver, taker = handoff["from"], handoff["to"]
    own = {giver: handoff.get("has_guards", False)}
    return {**givers, taker: joined(givers.get(taker, {}), givers.get(giver, {}), own)}


class Transcripts:
    """The latest transcript of each conversation. The least recently used goes first."""

    def __init__(self, database: Database, bodies: Bodies) -> None:
        self.limit_mb: float = CACHE_MB
        self._database = database
        self._bodies = bodies
        self._cached: OrderedDict[tuple[str, bool], tuple[Transcript, int]] = OrderedDict()
        self._size = 0
        self._used: set[tuple[str, bool]] = set()
        self._sweep: asyncio.TimerHandle | None = None

    async def load(self, conversation: str, head: str | None, *, whole: bool = False) -> Transcript:
        """The transcript that ends at `head`. A step never needs it `whole`."""
        transcript = self._cached.get((conversation, whole), (Transcript(whole), 0))[0]
        if head is None:
            transcript = Transcript(whole)
        while (known := transcript.head) != head:
            select = partial(_select_new, key=conversation, head=head, known=known, whole=whole)
            checkpoint, rows = await self._database.read(select)
            restored = await self._bodies.decode(checkpoint) if checkpoint else None
            texts = [await self._bodies.decode(row.body) for row in rows]
            if transcript.head != known:
                continue
            if not rows:
                raise store_behind()
            for row, json in zip(rows, texts, strict=True):
                message = Message.model_validate_json(json)
                if row is rows[0] and restored:
                    transcript = Transcript.restore(row, message, restored)
                    continue
                if row.parent != transcript.head:
                    transcript = Transcript(whole)
                transcript.append(row.id, row.run, row.step, message, len(json))
        self.keep(conversation, transcript)
        return transcript

    def keep(self, conversation: str, transcript: Transcript) -> None:
        key = (conversation, transcript.whole)
        self._size += transcript.size - self._cached.pop(key, (None, 0))[1]
        self._cached[key] = (transcript, transcript.size)
        while self._size > self.limit_mb * 1e6 and len(self._cached) > 1:
            self._size -= self._cached.popitem(last=False)[1][1]
        self._used.add(key)
        if self._sweep is None:
            self._sweep_later()

    def _sweep_later(self) -> None:
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(TIMINGS.transcript_cache, self._drop_idle)

    def _drop_idle(self) -> None:
        """Drop what is no longer in use, so that a deleted conversation leaves memory too."""
        for key in self._cached.keys() - self._used:
            self._size -= self._cached.pop(key)[1]
        self._used.clear()
        self._sweep = None
        if self._cached:
            self._sweep_later()

    async def save_checkpoint(self, conversation: str, transcript: Transcript) -> None:
        """A checkpoint follows from the messages alone, so any attempt may write it or lose it."""
        if not (checkpoint := transcript.unsaved):
            return
        summary, transcript.unsaved = transcript.ids[0], None
        body = await self._bodies.encode(checkpoint.to_json(), conversation)
        upsert = """
            INSERT INTO checkpoints SELECT conversation, id, ? FROM messages
            WHERE conversation = ? AND id = ?
            ON CONFLICT (conversation) DO UPDATE SET id = excluded.id, body = excluded.body
            RETURNING 1
        """

        def save(tx: Transaction) -> None:
            is_there = Conversation.is_locked(tx, conversation)
            if is_there and tx.execute(upsert, body.data, conversation, summary):
                save_blobs(tx, conversation, [body])

        await self._database.write(save)

    async def message(self, conversation: str, transcript: Transcript, id: str | None) -> Message:
        """The search begins at the end, where the message that made a call is."""
        for index in reversed(range(len(transcript.ids))):
            if transcript.ids[index] == id:
                return transcript.messages[index]
        select = "SELECT body FROM messages WHERE conversation = ? AND id = ? AND depth <= ?"
        dropped = transcript.dropped
        rows = await self._database.read(lambda tx: tx.execute(select, conversation, id, dropped))
        if not rows:
            raise Fenced  # A reset has taken the message back.
        return await self._decode(rows[0][0])

    async def of_run(self, conversation: str, transcript: Transcript, run: str) -> list[Message]:
        """All messages of the latest run, with those that the transcript has dropped."""
        start = transcript.start_of(run)
        if start.position >= transcript.dropped:
            return transcript.messages[start.position - transcript.dropped :]
        summary, held = transcript.ids[0], list(transcript.messages)
        rows = await self._database.read(
            lambda tx: select_chain(tx, conversation, summary, start.after)
        )
        return [await self._decode(row.body) for row in rows[:-1]] + held

    async def _decode(self, body: bytes) -> Message:
        return Message.model_validate_json(await self._bodies.decode(body))


def _select_new(
    tx: Transaction, key: str, head: str | None, known: str | None, whole: bool
) -> tuple[bytes | None, list[MessageRow]]:
    """The messages after `known`, or else the checkpoint and the messages from its summary on."""
    select = "SELECT id FROM checkpoints WHERE conversation = ?"
    while not whole and (found := tx.execute(select, key)):
        [(summary,)] = found
        rows = select_chain(tx, key, head, known, first=summary)
        if not rows or rows[0].id != summary:
            return None, rows
        # Another attempt may just have replaced the checkpoint.
        body = "SELECT body FROM checkpoints WHERE conversation = ? AND id = ?"
        if saved := tx.execute(body, key, summary):
            return saved[0][0], rows
    return None, select_chain(tx, key, head, known)

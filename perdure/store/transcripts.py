"""Transcripts in memory, so that a step loads only what is new, and the points to fork them at."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from perdure.protocol.attachments import without_files
from perdure.protocol.content import FunctionApprovalResponseContent as Decided
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import (
    Message,
    Omissions,
    after_background,
    compacted,
    limits_in,
    omissions_in,
    result_mark,
)
from perdure.protocol.names import conversation_key
from perdure.protocol.requests import ForkPoint
from perdure.store.bodies import Bodies
from perdure.store.conversations import Conversation, select_chain, store_behind
from perdure.store.database import Database, Fenced, Transaction, insert

CACHE_BYTES = 64_000_000
"""Measured as JSON. With the objects and the provider's format, memory is a few times this."""
MESSAGE_OVERHEAD_BYTES = 500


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


@dataclass(eq=False)
class Transcript:
    """A chain of messages, with the id, the run and the step of each. It only ever grows.

    `window` is what the model sees of it, and `converted` holds that in providers' formats.
    `decided` has the ids of the calls that took a decision or an answer. `owners` says, for each
    agent that has taken part in a handoff, which agent has the conversation now. `omissions` has
    what each model's provider has refused. `shortened` has the limits of large results by message
    id, and `excerpts` holds what the model is shown of those in the window. `running` has the
    calls in the background, and `remembered` the approvals that cover later calls.
    `last_request` is the latest that this worker has recorded of this window.
    """

    ids: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    size: int = 0
    decided: set[str] = field(default_factory=set)
    owners: dict[str, str] = field(default_factory=dict)
    omissions: dict[str, Omissions] = field(default_factory=dict)
    shortened: dict[str, int] = field(default_factory=dict)
    running: dict[str, str] = field(default_factory=dict)
    remembered: set[Remembered] = field(default_factory=set)
    excerpts: dict[Hashable, Message] = field(default_factory=dict)
    window: list[Message] = field(default_factory=list)
    converted: dict[Hashable, list[Any]] = field(default_factory=dict)
    last_request: LastRequest | None = None

    @property
    def head(self) -> str | None:
        return self.ids[-1] if self.ids else None

    def append(self, id: str, run: str, step: int, message: Message, size: int) -> None:
        self.ids.append(id)
        self.messages.append(message)
        self.runs.append(run)
        self.steps.append(step)
        self.size += size + MESSAGE_OVERHEAD_BYTES
        for decided in (content for content in message.contents if isinstance(content, Decided)):
            self.decided.add(decided.id)
            if decided.remember and not message.input_id:
                self._remember(decided, run)
        if call_id := result_mark(message, "external"):
            self.decided.add(call_id)
        self.running = after_background(self.running, message)
        self.owners = _after_handoff(self.owners, message)
        for model, omissions in omissions_in(message).items():
            self.omissions[model] = self.omissions.get(model, Omissions()) | omissions
        self.shortened.update(limits_in(message))
        # Only compaction gives a message this input id, whatever properties a caller's has.
        if message.input_id == f"summary-{id}":
            self.window, self.converted = compacted(self.window, message), {}
            self.excerpts = {}
            self.last_request = None
        else:
            self.window.append(without_files(message))

    def message(self, id: str | None) -> Message:
        """The search begins at the end, where the message that made a call is."""
        for index in reversed(range(len(self.ids))):
            if self.ids[index] == id:
                return self.messages[index]
        raise Fenced  # A reset has taken the message back.

    def has_approved(self, agent: str, call: FunctionCallContent, run: str, is_fork: bool) -> bool:
        """A fork from the middle of a run keeps what was remembered for that run."""
        scopes, start = [None, run], self._start_of(run)
        if is_fork and start and self.messages[start - 1].role == "tool":
            scopes.append(self.runs[start - 1])
        wanted = (Remembered(agent, call.namespace, call.name, scope) for scope in scopes)
        return not self.remembered.isdisjoint(wanted)

    def _remember(self, decided: Decided, run: str) -> None:
        asking = next(said for said in reversed(self.messages) if said.role == "assistant")
        call, scope = decided.function_call, run if decided.remember == "run" else None
        self.remembered.add(Remembered(asking.author_name, call.namespace, call.name, scope))

    def agent_for(self, name: str, coming: Iterable[Message] = ()) -> str:
        """The agent that serves a caller who names `name`, once the `coming` messages are added."""
        return reduce(_after_handoff, coming, self.owners).get(name, name)

    def inherited(self, run: str) -> int:
        """How many messages of the window come from before `run`, which must be the latest."""
        return max(len(self.window) - len(self.runs) + self._start_of(run), 0)

    def of_run(self, run: str) -> list[Message]:
        return self.messages[self._start_of(run) :]

    def _start_of(self, run: str) -> int:
        return bisect_left(self.runs, True, key=run.__eq__)


def _after_handoff(owners: dict[str, str], message: Message) -> dict[str, str]:
    if not (handoff := result_mark(message, "handoff")):
        return owners
    giver, taker = handoff["from"], handoff["to"]
    moved = {name: taker for name, owner in owners.items() if owner == giver}
    return {**owners, **moved, giver: taker, taker: taker}


class Transcripts:
    """The latest transcript of each conversation. The least recently used goes first."""

    def __init__(self, database: Database, bodies: Bodies, limit: int = CACHE_BYTES) -> None:
        self._database = database
        self._bodies = bodies
        self._limit = limit
        self._cached: OrderedDict[str, tuple[Transcript, int]] = OrderedDict()
        self._size = 0

    async def load(self, conversation: str, head: str | None) -> Transcript:
        transcript = self._cached.get(conversation, (Transcript(), 0))[0]
        if head is None:
            transcript = Transcript()
        while (known := transcript.head) != head:
            rows = await self._database.read(lambda tx: select_chain(tx, conversation, head, known))
            texts = [await self._bodies.decode(row.body) for row in rows]
            if transcript.head != known:
                continue
            if not rows:
                raise store_behind()
            if rows[0].parent != known:
                transcript = Transcript()
            for row, json in zip(rows, texts, strict=True):
                message = Message.model_validate_json(json)
                transcript.append(row.id, row.run, row.step, message, len(json))
        self.keep(conversation, transcript)
        return transcript

    def keep(self, conversation: str, transcript: Transcript) -> None:
        self._size += transcript.size - self._cached.pop(conversation, (None, 0))[1]
        self._cached[conversation] = (transcript, transcript.size)
        while self._size > self._limit and len(self._cached) > 1:
            self._size -= self._cached.popitem(last=False)[1][1]


class Source(NamedTuple):
    """A conversation, and a message in it."""

    conversation: str
    head: str


async def find_source(
    database: Database, transcripts: Transcripts, namespace: str, point: str | ForkPoint
) -> Source:
    if isinstance(point, str):
        original, *_ = await find_holders(database, namespace, point)
        return await source_in(transcripts, original, point)
    select = "SELECT head FROM conversations WHERE id = ? AND head IS NOT NULL"
    key = conversation_key(namespace, point.id)
    if not (rows := await database.read(lambda tx: tx.execute(select, key))):
        raise PerdureError("not_found", f"fork_from: the store has no run {point.id!r}")
    return Source(key, _after_step(await transcripts.load(key, rows[0][0]), point))


async def find_holders(database: Database, namespace: str, message: str) -> list[Source]:
    """The conversations with this message, at their heads: its writer, then the oldest copy."""
    select = """
        SELECT c.id, c.head FROM messages m JOIN conversations c ON c.id = m.conversation
        WHERE m.id = ? AND substr(c.id, 1, ?) = ?
        ORDER BY
            EXISTS (SELECT 1 FROM runs r WHERE r.conversation = c.id AND r.run = m.run) DESC,
            (SELECT MIN(started_at) FROM runs r WHERE r.conversation = c.id)
    """
    prefix = conversation_key(namespace, "")
    if not (
        rows := await database.read(lambda tx: tx.execute(select, message, len(prefix), prefix))
    ):
        raise PerdureError("not_found", f"fork_from: the store has no message {message!r}")
    return list(map(Source._make, rows))


async def source_in(transcripts: Transcripts, holder: Source, message: str) -> Source:
    """Where a fork from this message begins, in a conversation that holds it."""
    transcript = await transcripts.load(holder.conversation, holder.head)
    return Source(holder.conversation, _with_results(transcript, message))


def _with_results(transcript: Transcript, head: str) -> str:
    """Finished calls stay finished."""
    if head not in transcript.ids:
        return head
    end = transcript.ids.index(head) + 1
    while end < len(transcript.ids) and transcript.messages[end].role == "tool":
        end += 1
    return transcript.ids[end - 1]


def _after_step(transcript: Transcript, point: ForkPoint) -> str:
    """All that the latest run's model saw at its next step."""
    if point.step is None:
        return transcript.ids[-1]
    if point.step > transcript.steps[-1]:
        reason = f"the run {point.id!r} has only {transcript.steps[-1]} steps"
        raise PerdureError("invalid_input", f"fork_from: {reason}")
    count = len(transcript.ids)
    for index in range(count - len(transcript.of_run(transcript.runs[-1])), count):
        message = transcript.messages[index]
        is_answer = message.role == "assistant" and not message.input_id
        if is_answer and transcript.steps[index] > point.step:
            if not index:
                raise PerdureError("invalid_input", "fork_from: nothing comes before that step")
            return transcript.ids[index - 1]
    return transcript.ids[-1]


def copy_chain(tx: Transaction, source: Source, conversation: str) -> None:
    """A fork owns its messages, so its source can be deleted. Long strings are shared."""
    if source.conversation == conversation:
        return
    is_there = Conversation.is_locked(tx, source.conversation)
    if not (rows := is_there and select_chain(tx, source.conversation, source.head)):
        raise PerdureError("not_found", "fork_from: that conversation has just been deleted")
    insert(tx, "messages", [(conversation, *row) for row in rows], "ON CONFLICT DO NOTHING")
    tx.execute(
        "INSERT INTO blob_uses SELECT ?, hash FROM blob_uses WHERE conversation = ? "
        "ON CONFLICT DO NOTHING",
        *(conversation, source.conversation),
    )
    _copy_open_calls(tx, source, conversation)


def _copy_open_calls(tx: Transaction, source: Source, conversation: str) -> None:
    """The results and claims of the head's calls are in no message yet, but in its steps."""
    prefix = f"{source.head}-"
    tx.execute(
        """
        INSERT INTO steps (conversation, name, execution, started_at, attempts, result)
        SELECT ?, name, execution, started_at, attempts, result FROM steps
        WHERE conversation = ? AND substr(name, 1, ?) = ?
        ON CONFLICT (conversation, name) DO UPDATE SET result = excluded.result
        WHERE steps.result IS NULL
        """,
        *(conversation, source.conversation, len(prefix), prefix),
    )

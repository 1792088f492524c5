"""Transcripts in memory, so that a step loads only what is new."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from perdure.protocol.content import FunctionApprovalResponseContent as Decided
from perdure.protocol.messages import Message, compacted
from perdure.store.bodies import Bodies
from perdure.store.conversations import select_chain, store_behind
from perdure.store.database import Database

CACHE_BYTES = 64_000_000
"""Measured as JSON. With the objects and the provider's format, memory is a few times this."""
MESSAGE_OVERHEAD_BYTES = 500


@dataclass(eq=False)
class Transcript:
    """A chain of messages, with the id, the run and the step of each. It only ever grows.

    `window` is what the model sees of it, and `converted` holds that in providers' formats.
    `decided` has the ids of the calls that were approved or denied.
    """

    ids: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    size: int = 0
    decided: set[str] = field(default_factory=set)
    window: list[Message] = field(default_factory=list)
    converted: dict[Hashable, list[Any]] = field(default_factory=dict)

    @property
    def head(self) -> str | None:
        return self.ids[-1] if self.ids else None

    def append(self, id: str, run: str, step: int, message: Message, size: int) -> None:
        self.ids.append(id)
        self.messages.append(message)
        self.runs.append(run)
        self.steps.append(step)
        self.size += size + MESSAGE_OVERHEAD_BYTES
        self.decided.update(c.id for c in message.contents if isinstance(c, Decided))
        # Only compaction gives a message this input id, whatever properties a caller's has.
        if message.input_id == f"summary-{id}":
            self.window, self.converted = compacted(self.window, message), {}
        else:
            self.window.append(message)

    def inherited(self, run: str) -> int:
        """How many messages of the window come from before `run`, which must be the latest."""
        return max(len(self.window) - len(self.runs) + self._start_of(run), 0)

    def of_run(self, run: str) -> list[Message]:
        return self.messages[self._start_of(run) :]

    def _start_of(self, run: str) -> int:
        return bisect_left(self.runs, True, key=run.__eq__)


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

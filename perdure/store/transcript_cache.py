"""Loading transcripts and caching them, so that a step reads only what is new in its window."""

import asyncio
from collections import OrderedDict
from dataclasses import replace
from functools import partial

from perdure.pacing import paced, release_in_slices
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.store.bodies import Bodies, has_references, save_blobs
from perdure.store.conversations import ConversationRow, MessageRow, select_chain, store_behind
from perdure.store.database import Database, Fenced, Transaction, query
from perdure.store.transcripts import Transcript
from perdure.timings import TIMINGS

CACHE_MB = 64
"""Measured as JSON. With the objects and the provider's format, memory is a few times this."""
VISIBLE_BYTES = 1_000_000
"""A collection visits this much in a few milliseconds, so hiding it would cost more."""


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
            decode = partial(self._bodies.decode, with_files=False)
            restored = await decode(checkpoint) if checkpoint else None
            texts = [await decode(row.body) async for row in paced(rows)]
            if not rows and transcript.head == known:
                raise store_behind()
            async for row, json in paced(zip(rows, texts, strict=True)):
                if transcript.head != known:  # Another step has extended it meanwhile.
                    break
                known = row.id
                message = Message.model_validate_json(json)
                if row is rows[0] and restored:
                    transcript = Transcript.restore(row, message, restored)
                    continue
                if row.parent != transcript.head:
                    transcript = Transcript(whole)
                refers = has_references(json)
                transcript.append(row.id, row.run, row.step, message, len(json), refers=refers)
        self.keep(conversation, transcript)
        return transcript

    async def load_files(self, conversation: str, transcript: Transcript, model: str) -> None:
        """Give the window the files that this model is sent, and no others."""
        if not transcript.referring:
            return
        transcript.unload(left_out := transcript.left_out(model))
        for position in sorted(transcript.referring.keys() - transcript.loaded.keys() - left_out):
            if not (referring := transcript.referring.get(position)):
                raise Fenced  # A later turn has added a summary.
            size = await self._bodies.size_of_files([referring])
            message = await self._bodies.with_files(referring)
            is_wanted = transcript.referring.get(position) is referring
            if is_wanted and position not in transcript.loaded:
                transcript.hold(position, message, size)
        self.keep(conversation, transcript)

    async def up_to_run(self, conversation: str, run: str) -> Transcript:
        """Read the whole transcript as far as this run has taken it, with its files.

        A cached transcript grows while its run goes on, so this reads a separate one.
        """
        head = await self.head_of(conversation, run)
        whole = await Transcripts(self._database, self._bodies).load(conversation, head, whole=True)
        messages = [
            await self._bodies.with_files(message) async for message in paced(whole.messages)
        ]
        return replace(whole, messages=messages)

    async def head_of(self, conversation: str, run: str) -> str | None:
        """Find the last message of the conversation as far as this run has taken it."""
        select = (
            "SELECT r.base, c.run, c.head FROM runs r "
            "JOIN conversations c ON c.id = r.conversation WHERE c.id = ? AND r.run = ?"
        )
        if not (rows := await query(self._database, select, conversation, run)):
            raise PerdureError("not_found", "this conversation has been deleted from the store")
        [(base, latest, head)] = rows
        found: str | None = (
            head if run == latest else await self._last_message(conversation, run) or base
        )
        return found

    async def _last_message(self, conversation: str, run: str) -> str | None:
        """Find the id that ends a run. A reset leaves several ends, of which the newest counts."""
        select = """
            SELECT id, body FROM messages WHERE conversation = ? AND run = ? AND id NOT IN (
                SELECT parent FROM messages
                WHERE conversation = ? AND run = ? AND parent IS NOT NULL
            )
            ORDER BY depth DESC
        """
        times: dict[str, float] = {}
        for id, body in await query(self._database, select, *(conversation, run) * 2):
            created = (await self._read(body)).created_at
            times[id] = created.timestamp() if created else 0
        return max(times, key=times.__getitem__, default=None)

    def keep(self, conversation: str, transcript: Transcript) -> None:
        key = (conversation, transcript.whole)
        self._size += transcript.size - self._cached.pop(key, (None, 0))[1]
        self._cached[key] = (transcript, transcript.size)
        if self._size > VISIBLE_BYTES:
            transcript.hide()
        while self._size > self.limit_mb * 1e6 and len(self._cached) > 1:
            self._drop(next(iter(self._cached)))
        self._used.add(key)
        if self._sweep is None:
            self._sweep_later()

    def _drop(self, key: tuple[str, bool]) -> None:
        transcript, size = self._cached.pop(key)
        self._size -= size
        converted = (value for form in transcript.converted.values() for value in form)
        release_in_slices([*transcript.messages, *transcript.window, *converted])

    def _sweep_later(self) -> None:
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(TIMINGS.transcript_cache, self._drop_idle)

    def _drop_idle(self) -> None:
        """Drop what is no longer in use, so that a deleted conversation leaves memory too."""
        for key in self._cached.keys() - self._used:
            self._drop(key)
        self._used.clear()
        self._sweep = None
        if self._cached:
            self._sweep_later()

    async def save_checkpoint(self, conversation: str, transcript: Transcript) -> None:
        """Store the transcript's unsaved checkpoint, if it has one.

        A checkpoint follows from the messages alone, so any attempt may write it or lose it.
        """
        if not (checkpoint := transcript.unsaved):
            return
        summary, transcript.unsaved = transcript.ids[0], None
        body = await self._bodies.encode(checkpoint.to_json(), conversation)
        upsert = """
            INSERT INTO checkpoints (conversation, id, body)
            SELECT conversation, id, ? FROM messages WHERE conversation = ? AND id = ?
            ON CONFLICT (conversation) DO UPDATE SET id = excluded.id, body = excluded.body
            RETURNING 1
        """

        def save(tx: Transaction) -> None:
            is_there = ConversationRow.is_locked(tx, conversation)
            if is_there and tx.execute(upsert, body.data, conversation, summary):
                save_blobs(tx, conversation, [body])

        await self._database.write(save)

    async def message(self, conversation: str, transcript: Transcript, id: str | None) -> Message:
        """Find a message. The search begins at the end, where the one that made a call is."""
        for index in reversed(range(len(transcript.ids))):
            if transcript.ids[index] == id:
                return transcript.messages[index]
        select = "SELECT body FROM messages WHERE conversation = ? AND id = ? AND depth <= ?"
        dropped = transcript.dropped
        rows = await query(self._database, select, conversation, id, dropped)
        if not rows:
            raise Fenced  # A reset has taken the message back.
        return await self._read(rows[0][0])

    async def of_run(self, conversation: str, transcript: Transcript, run: str) -> list[Message]:
        """All messages of the latest run, with those that the transcript has dropped."""
        start = transcript.start_of(run)
        if start.position >= transcript.dropped:
            return transcript.messages[start.position - transcript.dropped :]
        summary, held = transcript.ids[0], list(transcript.messages)
        rows = await self._database.read(
            lambda tx: select_chain(tx, conversation, summary, start.after)
        )
        return [await self._read(row.body) async for row in paced(rows[:-1])] + held

    async def _read(self, body: bytes) -> Message:
        return await self._bodies.load(Message, body, with_files=False)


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

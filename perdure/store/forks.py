"""The points to fork a conversation at, and the copy that a fork begins with."""

from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.protocol.names import conversation_key
from perdure.protocol.requests import ForkPoint
from perdure.store.conversations import MESSAGES, ConversationRow, select_chain
from perdure.store.database import Database, Transaction, insert, query
from perdure.store.transcript_cache import Transcripts
from perdure.store.transcripts import Transcript

KEPT = "-kept"
"""Ends the id under which a message was copied back, when the fork that held it was undone."""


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
    if not (rows := await query(database, select, key)):
        raise PerdureError("not_found", f"fork_from: the store has no run {point.id!r}")
    [(head,)] = rows
    if point.step is not None:
        head = _after_step(await transcripts.load(key, head, whole=True), point.id, point.step)
    return Source(key, head)


async def find_holders(database: Database, namespace: str, message: str) -> list[Source]:
    """As `holders_of`, but raise `not_found` if there is none."""
    if not (holders := await holders_of(database, namespace, message)):
        raise PerdureError("not_found", f"fork_from: the store has no message {message!r}")
    return holders


async def holders_of(database: Database, namespace: str, message: str) -> list[Source]:
    """The conversations with this message, at their heads: its writer, then the oldest copy."""
    select = """
        SELECT c.id, c.head FROM messages m JOIN conversations c ON c.id = m.conversation
        WHERE m.id = ? AND substr(c.id, 1, ?) = ?
        ORDER BY
            EXISTS (SELECT 1 FROM runs r WHERE r.conversation = c.id AND r.run = m.run) DESC,
            (SELECT MIN(began_at) FROM runs r WHERE r.conversation = c.id)
    """
    prefix = conversation_key(namespace, "")
    rows = await query(database, select, message, len(prefix), prefix)
    return list(map(Source._make, rows))


async def source_in(transcripts: Transcripts, holder: Source, message: str) -> Source:
    """Where a fork from this message begins, in a conversation that holds it."""
    transcript = await transcripts.load(holder.conversation, holder.head, whole=True)
    return Source(holder.conversation, _with_results(transcript, message))


def _with_results(transcript: Transcript, head: str) -> str:
    """Finished calls stay finished."""
    if head + KEPT in transcript.ids:
        head += KEPT
    if head not in transcript.ids:
        return head
    end = transcript.ids.index(head) + 1
    while end < len(transcript.ids) and transcript.messages[end].role == "tool":
        end += 1
    return transcript.ids[end - 1]


def _after_step(transcript: Transcript, id: str, step: int) -> str:
    """All that the latest run's model saw at its next step."""
    if step > transcript.steps[-1]:
        reason = f"the run {id!r} has only {transcript.steps[-1]} steps"
        raise PerdureError("invalid_input", f"fork_from: {reason}")
    if not (length := length_after_step(transcript, step)):
        raise PerdureError("invalid_input", "fork_from: nothing comes before that step")
    return transcript.ids[length - 1]


def length_after_step(transcript: Transcript, step: int) -> int:
    """Count the messages of a whole transcript before the latest run's answer to its next step."""
    for index in range(transcript.state.run_start.position, transcript.length):
        message = transcript.messages[index]
        is_answer = message.role == "assistant" and not message.input_id
        if is_answer and transcript.steps[index] > step:
            return index
    return transcript.length


def context_tokens_at(tx: Transaction, source: Source) -> int:
    """The conversation's size at this point, or 0. It is known only for the latest message."""
    select = "SELECT context_tokens FROM conversations WHERE id = ? AND head = ?"
    rows = tx.execute(select, source.conversation, source.head)
    return int(rows[0][0]) if rows else 0


def copy_chain(tx: Transaction, source: Source, conversation: str) -> None:
    """A fork owns its messages, so its source can be deleted. Long strings are borrowed."""
    if source.conversation == conversation:
        return
    is_there = ConversationRow.is_locked(tx, source.conversation)
    if not (rows := is_there and select_chain(tx, source.conversation, source.head)):
        raise PerdureError("not_found", "fork_from: that conversation has just been deleted")
    insert(tx, MESSAGES, [(conversation, *row) for row in rows], "ON CONFLICT DO NOTHING")
    borrowed = tx.execute(
        "INSERT INTO blob_uses (conversation, hash) "
        "SELECT ?, hash FROM blob_uses WHERE conversation = ? "
        "ON CONFLICT DO NOTHING RETURNING conversation, hash",
        *(conversation, source.conversation),
    )
    insert(tx, "borrowed_blobs (conversation, hash)", borrowed)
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
